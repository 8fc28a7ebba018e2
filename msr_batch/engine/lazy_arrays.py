"""Work chunk by chunk on an array that the user holds in Dask."""

from collections.abc import Callable
from typing import Any

import dask
import dask.array as da


def deferred(function: Callable[..., Any]) -> Callable[..., Any]:
    """Its calls wait until their result is computed."""
    return dask.delayed(function)


def as_chunk(result: Any, shape: tuple[int, ...], dtype: Any) -> Any:
    """A deferred result as a lazy array."""
    return da.from_delayed(result, shape, dtype)


def of_each_chunk(function: Callable[..., Any], array: da.Array) -> tuple[Any, ...]:
    return dask.compute(*map(deferred(function), array.to_delayed().ravel()))
