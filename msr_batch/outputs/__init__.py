"""Make the files of a finished search."""
