"""From selected windows to detector inputs, and from the detector's boxes to findings."""
