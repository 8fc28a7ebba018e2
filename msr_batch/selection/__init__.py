"""Window scores, the tuned scorer, recall control and packing."""
