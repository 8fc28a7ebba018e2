"""Start or reach a Dask cluster, and keep count of its workers."""

import logging
import os
import re
import signal
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from importlib.machinery import ModuleSpec
from pkgutil import resolve_name
from typing import Any

import cloudpickle
import dask
from dask.system import CPU_COUNT
from distributed import Client, Future, LocalCluster, Nanny, fire_and_forget, get_worker, worker_client
from distributed.system import MEMORY_LIMIT
from distributed.utils import silence_logging_cmgr

import msr_batch
from msr_batch import tls
from msr_batch.config import ClusterOptions
from msr_batch.errors import ClusterError, SettingsError, explained

_OWN_CLUSTER = "msr-batch"
_WORKER_MEMORY = 2**30
_RECOUNT = 2  # seconds
_GRACE = 10  # seconds
_PATIENCE = 600  # seconds without any worker, as while a batch queue starts them
_PATIENCE_FOR_RESOURCE = 60  # and with workers, but with none left that has the resource
_DEATH = re.compile(r"Worker process \d+ (?:was killed by signal (\d+)|(exited with status \d+))")
# Python would search all modules for garbage, again and again as it imports them, and once more as it ends.
_LESS_COLLECTING = "import atexit, gc; gc.freeze(); gc.set_threshold(20_000); atexit.register(gc.freeze)"
_LOCAL_CONFIG = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.work-stealing-interval": "50ms",
    "distributed.admin.large-graph-warning-threshold": "1GB",
    # Dask's default hands freed memory back at once, so that every image buffer is paged in anew.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 2**28,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 2**25,
}


class _GpuNanny(Nanny):
    """They take the GPUs in turn. A worker that is started again keeps its own."""

    def __init__(self, scheduler: str, gpus: Sequence[str], name: int, **options: Any) -> None:
        super().__init__(
            scheduler, name=name, env={"CUDA_VISIBLE_DEVICES": gpus[name % len(gpus)]}, **options
        )


class Workers:
    """They may come and go."""

    def __init__(self, client: Client, resource: str | None) -> None:
        self._client, self.resource = client, resource
        self.may_grow = getattr(client.cluster, "name", None) != _OWN_CLUSTER
        self.able: list[str] = []  # the addresses of those that can run the detector
        self._slots = 0
        self._counted_at, self._able_at = -float("inf"), time.monotonic()

    def slots(self) -> int:
        now = time.monotonic()
        if now - self._counted_at > _RECOUNT or not self._slots:
            workers = {name: each for name, each in self._present().items() if each["status"] != "paused"}
            self._able_at = now if workers and not self._slots else self._able_at
            self._slots, self._counted_at = sum(worker["nthreads"] for worker in workers.values()), now
            needed = {self.resource} - {None}
            self.able = [name for name, worker in workers.items() if needed <= set(worker["resources"])]
            self._able_at = now if self.able else self._able_at
            if now - self._able_at > (_PATIENCE_FOR_RESOURCE if self._slots else _PATIENCE):
                raise self._lack()
        return self._slots

    def _present(self) -> dict[str, Any]:
        with explained(ClusterError, "lost the scheduler"):
            if not self._client.scheduler or self._client.status != "running":
                raise OSError("its connection has closed")
            return self._client.sync(self._client.scheduler.identity, n_workers=-1)["workers"]

    def wait(self, meanwhile: Callable[[], None]) -> None:
        """Until one can run the detector. The first workers of a new cluster may be of another kind."""
        deadline, demand = float("inf"), None
        while not (self.slots() and self.able):
            if demand is None:  # an adaptive cluster starts no worker until it has a task
                needs = {self.resource: 0.01} if self.resource else None
                demand = self._client.submit(int, key=f"msr-batch-start-{uuid.uuid4().hex}", resources=needs)
            deadline = min(deadline, time.monotonic() + _GRACE) if self._slots else deadline
            if time.monotonic() > deadline:
                raise self._lack()
            meanwhile()
            time.sleep(0.2)

    def cause_of_death(self, nanny: str | None) -> str | None:
        """Of this nanny's last worker. Only its log tells, and that is out of reach until it has another."""
        deadline = time.monotonic() + 3 * _GRACE
        while nanny and time.monotonic() < deadline:
            with suppress(Exception):
                if heirs := [name for name, worker in self._present().items() if worker["nanny"] == nanny]:
                    (log,) = self._client.get_worker_logs(workers=heirs[:1], nanny=True).values()
                    deaths = [found for _, line in log if (found := _DEATH.search(line))]
                    return _ending(*deaths[0].groups()) if deaths else None
            time.sleep(0.2)
        return None

    def _lack(self) -> ClusterError:
        if not self._slots:
            minutes = _PATIENCE // 60
            return ClusterError(f"the cluster has had no worker that is not paused for {minutes} minutes")
        name = self.resource
        return ClusterError(f"no worker has the resource {name}; start one with --resources {name}=1")


def _ending(signal_number: str | None, status: str | None) -> str:
    if not signal_number:
        return f"it {status}"
    name = {int(each): each.name for each in signal.Signals}.get(int(signal_number), signal_number)
    return f"it was killed by the signal {name}" + "; is memory short?" * (name == "SIGKILL")


def check_versions(client: Client) -> None:
    """With a function that every worker has, since one may lack msr-batch."""
    with explained(ClusterError, "lost the scheduler"):
        versions = client.run(resolve_name, "msr_batch:__version__", on_error="return")
    for address, version in sorted(versions.items()):
        if version != msr_batch.__version__ and not isinstance(version, OSError):  # that one is leaving
            has = f"has msr-batch {version}" if isinstance(version, str) else "cannot import msr-batch"
            raise ClusterError(f"the worker at {address} {has}, and the client has {msr_batch.__version__}")


def local_workers(settings: ClusterOptions, most: int) -> int:
    return settings.workers or max(min(CPU_COUNT, MEMORY_LIMIT // _WORKER_MEMORY, most), 1)


@contextmanager
def connect(
    settings: ClusterOptions,
    client: Client | None,
    most_workers: int,
    in_threads: bool = False,
    gpus: Sequence[str] = (),
) -> Iterator[Client]:
    """The user's cluster is left running. A local one has at most `most_workers`, unless they asked."""
    if client is not None:
        yield client
    elif settings.scheduler:
        if settings.scheduler.startswith("tls://"):
            tls.dask_setup()
        with explained(SettingsError, f"cannot reach the scheduler {settings.scheduler}"):
            remote = Client(settings.scheduler, timeout=10, set_as_default=False)
        with silence_logging_cmgr(logging.CRITICAL), remote:  # a lost scheduler is told in one line
            yield remote
    else:
        workers, in_threads = local_workers(settings, most_workers), in_threads and not settings.workers
        with (
            _local_cluster(workers, in_threads, gpus) as cluster,
            Client(cluster, set_as_default=False) as local,
        ):
            yield local


@contextmanager
def _local_cluster(workers: int, in_threads: bool, gpus: Sequence[str]) -> Iterator[LocalCluster]:
    on_gpus: dict[str, Any] = {"worker_class": _GpuNanny, "gpus": gpus} if gpus and not in_threads else {}
    with dask.config.set(_LOCAL_CONFIG), _caller_undisturbed():
        with _deaf_to_ctrl_c():
            cluster = LocalCluster(
                name=_OWN_CLUSTER,
                n_workers=1 if in_threads else workers,
                # With a GPU, one thread decodes while the other waits for the model.
                threads_per_worker=workers if in_threads else 2 if gpus else 1,
                processes=not in_threads,
                protocol="tcp://",  # Dask's own for threads would look up the machine's outward address
                worker_dashboard_address="127.0.0.1:0" if in_threads else None,
                memory_limit=0,  # tasks hold no results that Dask could spill, so pausing would only hang
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",  # the default listens on every interface
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.CRITICAL,
                preload=[] if in_threads else [_LESS_COLLECTING],
                **on_gpus,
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
    set_by_dask = dask.config.get("distributed.nanny.pre-spawn-environ")
    variables = {name: os.environ.get(name) for name in set_by_dask}
    main.__spec__ = ModuleSpec("__main__", None)  # multiprocessing does not import a module of this name
    try:
        yield
    finally:
        main.__spec__ = spec
        for name, value in variables.items():
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value


def detach(client: Client, key: str, function: Callable[..., None], *arguments: Any) -> Future:
    """Run a function on a worker, with a client as its last argument. It outlives this process."""
    future = client.submit(_with_client, cloudpickle.dumps((function, arguments)), key=key, priority=10)
    fire_and_forget(future)
    return future


def worker_is_leaving() -> bool:
    """Whether this is a task whose worker is closing, so that Dask will start it again on another."""
    with suppress(ValueError):
        return get_worker().status.name.startswith("clos")
    return False


def _with_client(pickled: bytes) -> None:
    function, arguments = cloudpickle.loads(pickled)
    with worker_client() as client:
        function(*arguments, client)
