import os
from pathlib import Path
from unittest import mock

import pytest
from distributed import Client, LocalCluster
from hypothesis import settings
from s3 import s3_server, use_dummy_keys
from support.scenes import SQUARES

import msr_batch
from msr_batch.search import policy

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


# How NumPy's RuntimeWarnings begin. Dask and GDAL use that class too, for what is no fault of ours.
NUMPY_WARNINGS = (
    *(f"{what} encountered" for what in ("invalid value", "divide by zero", "overflow")),
    *("Mean of empty slice", "All-NaN", "Degrees of freedom"),
)


def pytest_configure(config):
    filters = [f"error:{start}:RuntimeWarning" for start in NUMPY_WARNINGS]
    for each in filters:
        config.addinivalue_line("filterwarnings", each)
    os.environ["PYTHONWARNINGS"] = ",".join(filters)  # for workers, and commands in their own process
    use_dummy_keys()
    os.environ["MPLBACKEND"] = "agg"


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


@pytest.fixture(scope="session")
def client(s3):
    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **addresses) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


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
