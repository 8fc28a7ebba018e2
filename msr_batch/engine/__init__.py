"""Run tasks on Dask, keep their records, and hold an output. It knows nothing of imagery or recall."""
