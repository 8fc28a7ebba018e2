import shutil
from contextlib import ExitStack

import pytest
from support.scenes import ground, plant, write
from support.viewing import BOXES, NAME, shaded

import msr_batch


@pytest.fixture(scope="session")
def finished(client, tmp_path_factory):
    """40 squares with scores of 0.50 to 0.89, every fourth of the second class, and a calm photo."""
    folder, pixels = tmp_path_factory.mktemp("viewed"), ground(1536, 1536)
    for number, box in enumerate(BOXES):
        plant(pixels, [box], (250, 50 + number, 255 * (number % 4 == 3)))
    photo = write(folder / "photo.tif", ground(700, 500, seed=1), crs=None, transform=None)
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
