"""What a pixel's values mean: the bands to use, their stretch, and the fill around the ground."""
