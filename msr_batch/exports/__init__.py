"""A finished run in the formats of `--format`. Each is written in batches, to bound its memory."""
