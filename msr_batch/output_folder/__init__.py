"""Which files in `--out` are msr-batch's own, and how they are replaced without harm to the user's."""
