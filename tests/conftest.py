import os
from pathlib import Path

import pytest
from distributed import Client, LocalCluster
from hypothesis import settings
from support.scenes import SQUARES

import msr_batch

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_configure():
    """No test may reach a cloud: dummy keys, no metadata look-ups, and an endpoint on loopback."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "CPL_AWS_"))]:
        del os.environ[name]
    os.environ.update(
        AWS_ACCESS_KEY_ID="testing",
        AWS_SECRET_ACCESS_KEY="testing",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    )


@pytest.fixture(scope="session", autouse=True)
def s3():
    """One server for all tests, which starts before any worker so that all of them use it."""
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    os.environ["AWS_ENDPOINT_URL"] = "http://{}:{}".format(*server.get_host_and_port())
    yield os.environ["AWS_ENDPOINT_URL"]
    server.stop()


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
        return msr_batch.run(sources, client=client, **usual | settings)

    return run


@pytest.fixture(scope="session")
def data():
    if "MSR_BATCH_DATA" not in os.environ:
        pytest.skip("MSR_BATCH_DATA does not name a folder of real data")
    return Path(os.environ["MSR_BATCH_DATA"])
