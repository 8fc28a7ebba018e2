"""Stable names for values, the same on every machine and in every process."""

import dataclasses
import hashlib
import json
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np


def digest(*values: Any) -> str:
    text = json.dumps(values, default=_plain, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def _plain(value: Any) -> Any:
    if isinstance(value, bytes):
        return hashlib.sha256(value).hexdigest()
    if isinstance(value, np.ndarray):
        return [value.dtype.descr, value.shape, value.tobytes()]
    if isinstance(value, FunctionType):
        return value.__qualname__
    if isinstance(value, np.generic):
        return value.item()
    return [type(value).__name__, *(getattr(value, field.name) for field in dataclasses.fields(value))]


# Of msr-batch itself, as it was when this process imported it. A version number may cover several states.
OWN_CODE = digest(sorted(digest(path.read_text("utf-8")) for path in Path(__file__).parent.rglob("*.py")))
