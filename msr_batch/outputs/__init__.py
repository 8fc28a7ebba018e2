"""A run's files: what they say, and writing them without harm to the user's own."""
