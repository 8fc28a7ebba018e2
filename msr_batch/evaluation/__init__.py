"""Labels, and the measures that compare selection and detections with them."""
