"""The run that the viewer's tests look at, and ways to ask a viewer with no browser."""

import json

import cv2
import numpy as np
import requests

from support.scenes import scatter

MARKUP = "<img src=x onerror=alert(1)></script><b>"
NAME = MARKUP.replace("/", "") + ".tif"
BOXES = scatter(1536, 1536, 40, side=24)
ALL = {}  # as a filter


def shaded(rgb):
    """Blue says which class a square is, and green what its score is."""
    stats = cv2.connectedComponentsWithStats((rgb[..., 0] > 200).astype(np.uint8))[2][1:]
    return [(x, y, x + w, y + h, rgb[y, x, 1] / 100, rgb[y, x, 2] > 0) for x, y, w, h, _ in stats]


shaded.labels = ["square", MARKUP]


def ask(viewer, question, **values):
    response = requests.post(viewer.url + question, json=values)
    assert response.ok, response.text
    return response.json()


def tile(viewer, layer, zoom=0, column=0, row=0, **chosen):
    """RGB or RGBA."""
    query = {"with": json.dumps({"chosen": chosen, "density": 1})}
    response = requests.get(f"{viewer.url}{layer}/{zoom}/{column}/{row}", query)
    assert response.ok, response.text
    image = cv2.imdecode(np.frombuffer(response.content, np.uint8), cv2.IMREAD_UNCHANGED)
    return image[..., [2, 1, 0, 3][: image.shape[2]]]


def whole(viewer, layer, side, **chosen):
    """The sheet's corner at full resolution."""
    numbers = range(-(-side // 512))
    rows = [np.hstack([tile(viewer, layer, 0, x, y, **chosen) for x in numbers]) for y in numbers]
    return np.vstack(rows)[:side, :side]


def at(viewer, x, y, layers=("detections", "drawn")):
    return ask(viewer, "at", x=float(x), y=float(y), reach=1, layers=layers, chosen=ALL)
