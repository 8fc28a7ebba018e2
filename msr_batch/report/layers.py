"""The layers of the report's map, as the page's script reads them."""

import base64
from typing import Any

import numpy as np

from msr_batch.imagery.encoding import jpeg
from msr_batch.report.locating import Located
from msr_batch.report.pictures import Pictures
from msr_batch.report.words import tail

_MOST_FILES = 2000  # that are named. Only mosaics have more, and their detections have coordinates.


def data_url(content: bytes, kind: str = "jpeg") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def images(pictures: Pictures) -> dict[str, str | None]:
    return {
        "imagery": data_url(jpeg(pictures.atlas.pixels, 72)),
        "saliency": data_url(jpeg(pictures.atlas.saliency(pictures.ranking), 50)),
        "searched": data_url(pictures.shade(), "png") if pictures.unsearched.any() else None,
    }


def vectors(pictures: Pictures, located: Located, classes: list[int]) -> dict[str, Any]:
    """Columns of binary numbers, which are smaller than text and far quicker to write."""
    drawn, rings, atlas = pictures.drawn, pictures.rings, pictures.atlas
    steps = (2**16 - 1) // max(atlas.scores.shape)  # to a pixel of the atlas
    order = np.argsort(classes)
    columns = {
        "points": (np.rint(rings.points_xy * steps).clip(0, 2**16 - 1), "Uint16"),
        "lengths": (rings.lengths, "Uint32"),
        "owners": (rings.owners, "Uint16"),
        "class": (order[np.searchsorted(classes, drawn["label"], sorter=order)], "Uint16"),
        "score": (drawn["score"], "Float32"),
        "file": (located.file, "Uint16"),
        "centre": (np.rint(located.centre_xy), "Int32"),
        "size": (np.rint(located.size_xy).clip(0, 2**16 - 1), "Uint16"),
        "microdegrees": (np.rint(np.nan_to_num(located.lon_lat, nan=999) * 1e6), "Int32"),
    }
    return {
        "steps": steps,
        "files": [tail(name, 60) for name in located.files[:_MOST_FILES]],
        "scenes": [[tail(pictures.scenes[n].name, 60), *place.frame] for n, place in atlas.places.items()],
        "columns": {
            name: [kind, base64.b64encode(values.astype(kind.lower()).tobytes()).decode()]
            for name, (values, kind) in columns.items()
        },
    }
