"""What a person said of a run's detections: how it is stored, and how it corrects them."""
