import shutil
from contextlib import ExitStack

import cv2
import numpy as np
import pytest
from support.scenes import ground, plant, write
from support.viewing import BOXES, MARKUP, NAME

import msr_batch


def shaded(rgb):
    """Blue says which class a square is, and green what its score is."""
    stats = cv2.connectedComponentsWithStats((rgb[..., 0] > 200).astype(np.uint8))[2][1:]
    return [(x, y, x + w, y + h, rgb[y, x, 1] / 100, rgb[y, x, 2] > 0) for x, y, w, h, _ in stats]


@pytest.fixture(scope="session")
def finished(client, tmp_path_factory):
    """40 squares with scores of 0.50 to 0.89, every fourth of the second class, and a calm photo."""
    folder, pixels = tmp_path_factory.mktemp("viewed"), ground(1536, 1536)
    for number, box in enumerate(BOXES):
        plant(pixels, [box], (250, 50 + number, 255 * (number % 4 == 3)))
    photo = write(folder / "photo.tif", ground(700, 500, seed=1), crs=None, transform=None)
    shaded.labels = ["square", MARKUP]
    settings = {"input_size": 256, "scorer": "msr", "budget": 0.3, "quiet": True, "client": client}
    return msr_batch.run(
        [write(folder / NAME, pixels), photo], detector=shaded, out=folder / "out", **settings
    )


@pytest.fixture
def out(finished, tmp_path):
    """A copy, to give verdicts on."""
    return shutil.copytree(finished.out, tmp_path / "out")


@pytest.fixture
def view():
    with ExitStack() as stack:
        yield lambda *result, **options: stack.enter_context(msr_batch.view(*result, **options))
