"""Sources, bands and stretch, and the Zarr pyramid."""
