"""Stages, cluster and checkpoints: the only package that imports Dask."""
