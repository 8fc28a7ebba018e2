"""Start or reach a Dask cluster, and hand a job to its workers."""

import logging
import os
import signal
import sys
import threading
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.machinery import ModuleSpec

import cv2
import dask
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster, Worker, WorkerPlugin
from distributed.system import MEMORY_LIMIT
from rasterio.env import set_gdal_config
from threadpoolctl import threadpool_limits

from msr_batch.config import JobSettings
from msr_batch.errors import SettingsError
from msr_batch.job.workspace import Job, Workspace

_WORKER_MEMORY = 2**30
_GDAL_CACHE = 192 * 2**20
_LOCAL_CONFIG = {
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.work-stealing-interval": "50ms",
    "distributed.admin.large-graph-warning-threshold": "1GB",
    # Dask's default hands freed memory back at once, so that every image buffer is paged in anew.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 2**28,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 2**25,
}


class JobPlugin(WorkerPlugin):
    """The scheduler gives this to every worker, also to one that joins later."""

    def __init__(self, job: Job) -> None:
        self.name = f"msr-batch-{uuid.uuid4().hex}"
        self._job = job

    def setup(self, worker: Worker) -> None:
        self.workspace = Workspace(self._job)
        # Dask runs a task on each core already.
        self._restore = ExitStack()
        self._restore.callback(cv2.setNumThreads, cv2.getNumThreads())
        self._restore.enter_context(threadpool_limits(1, user_api="blas"))
        cv2.setNumThreads(1)
        if "GDAL_CACHEMAX" not in os.environ:
            set_gdal_config("GDAL_CACHEMAX", _GDAL_CACHE)

    def teardown(self, worker: Worker) -> None:
        self._restore.close()


@contextmanager
def connect(settings: JobSettings, client: Client | None, most_workers: int) -> Iterator[Client]:
    """The user's cluster is left running. A local one has at most `most_workers`, unless they asked."""
    if client is not None:
        yield client
    elif settings.scheduler:
        try:
            remote = Client(settings.scheduler, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise SettingsError(f"cannot reach the scheduler {settings.scheduler}: {error}") from None
        with remote:
            yield remote
    else:
        fitting = max(min(CPU_COUNT, MEMORY_LIMIT // _WORKER_MEMORY, most_workers), 1)
        with (
            _local_cluster(settings.workers or fitting) as cluster,
            Client(cluster, set_as_default=False) as local,
        ):
            yield local


@contextmanager
def _local_cluster(workers: int) -> Iterator[LocalCluster]:
    with dask.config.set(_LOCAL_CONFIG), _caller_undisturbed():
        with _deaf_to_ctrl_c():
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                memory_limit=0,  # tasks hold no results that Dask could spill, so pausing would only hang
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",  # the default listens on every interface
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.CRITICAL,
            )
        with cluster:
            yield cluster


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """Workers that start meanwhile stay deaf, so they are stopped in order and print no tracebacks."""
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            restore.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_IGN))
        yield


@contextmanager
def _caller_undisturbed() -> Iterator[None]:
    """Keep workers from running the user's script again, and take back the variables that Dask sets."""
    main = sys.modules["__main__"]
    spec = getattr(main, "__spec__", None)
    variables = {
        name: os.environ.get(name) for name in dask.config.get("distributed.nanny.pre-spawn-environ")
    }
    main.__spec__ = ModuleSpec("__main__", None)  # multiprocessing does not import a module of this name
    try:
        yield
    finally:
        main.__spec__ = spec
        for name, value in variables.items():
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value
