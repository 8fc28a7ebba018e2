import gc
import os
from pathlib import Path
from unittest import mock

import dask
import pytest
from hypothesis import settings
from s3 import s3_server, use_dummy_keys
from support.scenes import SQUARES
from threadpoolctl import threadpool_limits

import msr_batch
from msr_batch import request
from msr_batch.config import ClusterOptions
from msr_batch.engine.cluster import connect
from msr_batch.search import policy
from msr_batch.slicing import canvases

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


# How NumPy's RuntimeWarnings begin. Dask and GDAL use that class too, for what is no fault of ours.
NUMPY_WARNINGS = (
    *(f"{what} encountered" for what in ("invalid value", "divide by zero", "overflow")),
    *("Mean of empty slice", "All-NaN", "Degrees of freedom"),
)
# Tests run side by side. Idle threads that spin, Dask's profiler and handing memory back only slow them.
THRIFTY = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
}


def pytest_configure(config):
    filters = [f"error:{start}:RuntimeWarning" for start in NUMPY_WARNINGS]
    for each in filters:
        config.addinivalue_line("filterwarnings", each)
    os.environ["PYTHONWARNINGS"] = ",".join(filters)  # for workers, and commands in their own process
    use_dummy_keys()
    os.environ |= THRIFTY | {"MPLBACKEND": "agg"}
    dask.config.refresh()
    threadpool_limits(1)
    gc.set_threshold(20_000)


@pytest.fixture(scope="session", autouse=True)
def s3(tmp_path_factory):
    """One server for all tests, which starts before any worker so that all of them use it."""
    with s3_server(tmp_path_factory.mktemp("s3")) as os.environ["AWS_ENDPOINT_URL"]:
        yield os.environ["AWS_ENDPOINT_URL"]


@pytest.fixture(scope="session", autouse=True)
def short_fits():
    """Drawn squares are learnt in a few steps."""
    with mock.patch.multiple(
        policy, FIRST_STEPS=100, FEWEST_STEPS=200, STEPS_PER_OBJECT=0, STEPS_PER_SLICE=0
    ):
        yield


@pytest.fixture(scope="session", autouse=True)
def few_tasks():
    """With detectors that cost nothing, small tasks at the end of a round are most of its work."""
    with mock.patch.object(canvases, "ROUNDS_LEFT", 1):
        yield


@pytest.fixture(scope="session")
def client(s3):
    with connect(ClusterOptions(workers=2), None, 2) as client:
        yield client


@pytest.fixture
def unstored(monkeypatch):
    """As in a job of many scenes, small ones get no Zarr store, which takes longer than their search."""
    monkeypatch.setattr(request, "_FEW_SCENES", 0)


@pytest.fixture
def run(client, tmp_path_factory):
    """Run on the shared cluster, by default into a new folder, with a small input to be quick."""

    def run(sources, **settings):
        usual = {"detector": SQUARES, "input_size": 256, "out": tmp_path_factory.mktemp("out"), "quiet": True}
        usual["detector_ms"] = 500  # as if it were slow enough for every shortcut to pay
        return msr_batch.run(sources, client=client, **usual | settings)

    return run


@pytest.fixture(scope="session")
def data():
    if "MSR_BATCH_DATA" not in os.environ:
        pytest.skip("MSR_BATCH_DATA does not name a folder of real data")
    return Path(os.environ["MSR_BATCH_DATA"])


@pytest.fixture(scope="module")
def chromium():
    import browser  # slow to import, and few tests need it

    if not browser.PATH:
        pytest.skip("there is no chromium")
    with browser.chromium() as launched:
        yield launched
