"""Top-down saliency: a small network fitted to the detector's own answers."""
