"""Decode each kind of file as a `Raster`."""
