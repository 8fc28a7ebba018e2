"""A scene at lower resolutions: its own overviews, or a pyramid in Zarr."""
