"""The functions that run on workers. Each reads its own pixels, and returns a small record."""
