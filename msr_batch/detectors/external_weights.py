"""Take the weights that lie beside an ONNX file into it, so that the model can be sent to workers whole."""

from collections.abc import Iterator
from functools import cache
from pathlib import PureWindowsPath
from typing import Any

from msr_batch import storage

_SIGN = b"\x0a\x08location"  # the key that names their file
_MOST_BYTES = 2**31 - 1  # in one protobuf message


def with_weights(model: bytes, location: str) -> bytes:
    if _SIGN not in model:
        return model
    import onnx  # slow to import, and most models need none of it

    @cache
    def read(name: str) -> bytes:
        if (path := PureWindowsPath(name)).anchor or ".." in path.parts or storage.is_url(name):
            raise ValueError(f"its weights, {name}, are not in its own folder")
        try:
            return storage.read_bytes(storage.absolute(storage.beside(location, name)))
        except FileNotFoundError:
            raise ValueError(f"its weights are in {name}, which is not beside it") from None

    parsed, size = onnx.load_from_string(model), len(model)
    for tensor in _external(parsed):
        place = onnx.external_data_helper.ExternalDataInfo(tensor)
        content, start = read(place.location), place.offset or 0
        stop = start + place.length if place.length else len(content)
        if not start <= stop <= len(content):
            raise ValueError(f"its weights, {place.location}, are cut short")
        if (size := size + stop - start) > _MOST_BYTES:
            raise ValueError("it has over 2 GB of weights; wrap it in a function")
        tensor.raw_data, tensor.data_location = content[start:stop], onnx.TensorProto.DEFAULT
        del tensor.external_data[:]
    return parsed.SerializeToString()


def _external(message: Any) -> Iterator[Any]:
    """Such tensors at any depth: branches, loops and functions have their own."""
    if getattr(message, "external_data", None):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from _external(part)
