"""Scores for windows: from saliency, from chance, and from a network fitted to the detector."""
