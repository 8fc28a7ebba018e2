"""Box geometry, merging, georeferencing and writers."""
