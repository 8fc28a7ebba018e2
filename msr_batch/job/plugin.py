"""What a worker holds for a job, and the check that it is fit to work on it."""

import asyncio
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import cv2

# Dask would import this beside a running task's own imports, which Python 3.11 may not survive.
import distributed.protocol.numpy  # noqa: F401
from botocore.exceptions import BotoCoreError
from distributed import Worker, WorkerPlugin, get_worker
from rasterio.env import set_gdal_config
from threadpoolctl import threadpool_limits

import msr_batch
from msr_batch import storage
from msr_batch.digest import OWN_CODE, digest
from msr_batch.errors import ClusterError, MsrBatchError, OutputError, TakenOver, explained
from msr_batch.imagery.remote import BlockCache
from msr_batch.imagery.source import is_gdal_name
from msr_batch.job.records import Record
from msr_batch.job.status import runs_folder
from msr_batch.job.task import Task
from msr_batch.job.workspace import Job, Workspace

_GDAL_CACHE = 192 * 2**20
_PLACES_CHECKED = 8


@contextmanager
def one_thread() -> Iterator[None]:
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with threadpool_limits(1, user_api="blas"):
            yield
    finally:
        cv2.setNumThreads(threads)


class JobPlugin(WorkerPlugin):
    """The scheduler gives this to every worker once, also to one that joins later."""

    def __init__(self, job: Job) -> None:
        self.name = f"msr-batch-{digest(job.out)}"  # a run that continues replaces what a killed one left
        self.token, self._job = uuid.uuid4().hex, job
        self._version, self._code, self._endpoint = msr_batch.__version__, OWN_CODE, storage.endpoint()
        self.marker = f"{runs_folder(job.out)}/{self.token}.marker"

    def setup(self, worker: Worker) -> None:
        # Beside the workers' own folders, so that all on one machine share it.
        self._scratch = Path(worker.local_directory).parent / self.name
        self.workspace, self._checked = Workspace(self._job, BlockCache(self._scratch), self.token), False
        self._worker = f"the worker {worker.name} at {worker.address}"
        self._detects = not self._job.resource or self._job.resource in worker.state.total_resources
        self._restore = ExitStack()
        self._restore.enter_context(one_thread())  # Dask runs a task on each core already
        if "GDAL_CACHEMAX" not in os.environ:
            set_gdal_config("GDAL_CACHEMAX", _GDAL_CACHE)

    def teardown(self, worker: Worker) -> None:
        self._restore.close()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def check(self) -> None:
        if self._checked:
            return
        job = self._job
        if (version := msr_batch.__version__) != self._version:
            raise ClusterError(f"{self._worker} has msr-batch {version}, and the client has {self._version}")
        if self._code != OWN_CODE:
            raise ClusterError(f"{self._worker} has another build of msr-batch than the client; restart it")
        # A web server has no folders to ask for.
        sources = (
            each.source
            for each in job.scenes
            if not (each.source.is_zarr and storage.is_http(each.source.location))
        )
        parts = {
            part.rpartition("/")[0]: part
            for source in sources
            for part in source.parts
            if not is_gdal_name(part)
        }
        if (
            self._endpoint
            and not storage.endpoint()
            and any(each.startswith("s3://") for each in (job.out, *parts))
        ):
            raise ClusterError(f"{self._worker} would go to AWS; give it AWS_ENDPOINT_URL, as the client has")
        advice = "use S3, or a disk that all workers share"
        for part in list(parts.values())[:_PLACES_CHECKED]:
            with explained(ClusterError, f"{self._worker} cannot read {part} ({advice})"):
                _touch(part)
        with explained(ClusterError, f"{self._worker} cannot write to {job.out}"):
            if not storage.exists(self.marker):
                raise ValueError(f"it does not see that folder as the client does; {advice}")
            storage.write_bytes(probe := f"{self.marker}-{uuid.uuid4().hex}", b"")
            storage.remove(probe)
        if self._detects and job.recipe and job.recipe.options.device != "cpu":
            try:
                self.workspace.detector  # noqa: B018
            except MsrBatchError as error:
                raise ClusterError(f"{self._worker}: {error}") from None
        self._checked = True


def _touch(location: str) -> None:
    files = storage.filesystem(location)
    if storage.retried(location, lambda: files.info(location))["type"] == "file":
        storage.retried(location, lambda: files.cat_file(location, start=0, end=1))


async def check_worker(name: str, dask_worker: Worker) -> str | None:
    """What is wrong with it, if anything."""
    try:
        await asyncio.to_thread(dask_worker.plugins[name].check)  # type: ignore[attr-defined]
    except MsrBatchError as error:
        return str(error)
    return None


class Call:
    """Hides a task from Dask, which would otherwise search it for keys and rebuild its dataclasses."""

    def __init__(self, plugin: JobPlugin, task: Task) -> None:
        self._name, self._token, self._task = plugin.name, plugin.token, task

    def __call__(self) -> Record | MsrBatchError:
        plugin: Any = get_worker().plugins.get(self._name)
        try:
            if not plugin or plugin.token != self._token:
                raise TakenOver("another job has taken over this output")
            plugin.check()
            try:
                return self._task.run(plugin.workspace)
            except (OSError, BotoCoreError) as error:  # a source's errors have their own kind by now
                raise OutputError(f"cannot write to {plugin.workspace.job.out}: {error}") from None
        except MsrBatchError as error:
            # Raised, Dask would log it, and its cause may not pickle.
            bare = type(error)(str(error))
            vars(bare).update(vars(error))
            return bare
