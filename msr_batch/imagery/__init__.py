"""Read scenes. `scene` describes one, `reader` reads any part of it, and each format is a `raster`."""
