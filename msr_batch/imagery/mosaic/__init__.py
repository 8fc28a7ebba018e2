"""Files that are tiles of one image: which belong together, and how they are read as one."""
