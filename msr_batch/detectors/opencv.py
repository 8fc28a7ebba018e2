"""What the detectors that OpenCV brings have in common."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from types import MappingProxyType
from typing import Any

import cv2

from msr_batch.config import DetectorOptions

# The thesis's search for people: chapter 5, and 4.5 for the contrast.
THESIS = MappingProxyType(
    {"octaves": 1000, "octave_step": 0.96, "beta": 0.15, "contrast": "clahe+he", "merge_iou": 0.3}
)


def contrib(name: str) -> Any:
    if not hasattr(cv2, name):
        raise ValueError(
            f"this OpenCV has no {name}, as happens when another package installs its own. Mend it with: "
            "pip uninstall -y opencv-python opencv-python-headless && "
            "pip install --force-reinstall --no-deps opencv-contrib-python-headless"
        )
    return getattr(cv2, name)


def cpu_only(options: DetectorOptions) -> None:
    if options.device not in ("cpu", "auto"):
        raise ValueError("it runs on the CPU only")


@contextmanager
def as_file(content: bytes, suffix: str) -> Iterator[str]:
    """For libraries that load only from a path."""
    with TemporaryDirectory() as folder:
        (path := Path(folder, f"model{suffix}")).write_bytes(content)
        yield str(path)
