"""This machine's NVIDIA GPUs, found without starting CUDA."""

import os
import subprocess
from contextlib import suppress
from itertools import takewhile


def visible_gpus() -> list[str]:
    """As CUDA_VISIBLE_DEVICES names them. If the user has set that, only theirs."""
    if (chosen := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        names = (name.strip() for name in chosen.split(","))
        return list(takewhile(lambda name: name and not name.startswith("-"), names))  # as CUDA reads it
    with suppress(OSError, subprocess.SubprocessError):
        listing = ["nvidia-smi", "--query-gpu=index", "--format=csv,noheader"]
        return subprocess.run(listing, capture_output=True, text=True, check=True, timeout=30).stdout.split()
    return []
