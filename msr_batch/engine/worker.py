"""What a worker holds for a job, and the check that it is fit to work on it."""

import asyncio
import shutil
import uuid
from collections.abc import Iterable
from contextlib import AbstractContextManager, ExitStack, closing
from pathlib import Path
from typing import Any, Protocol

from botocore.exceptions import BotoCoreError
from distributed import Worker, WorkerPlugin, get_worker

import msr_batch
from msr_batch import outages, storage
from msr_batch.digest import OWN_CODE, digest
from msr_batch.engine.records import Record, Records
from msr_batch.engine.status import runs_folder
from msr_batch.engine.supervising import Hung, Limits, Supervisor
from msr_batch.engine.task import Task
from msr_batch.errors import ClusterError, MsrBatchError, OutputError, TakenOver, explained
from msr_batch.signing import signed_if_refused

_PLACES_CHECKED = 8
_STORAGE = "the storage"


class WorkerJob(Protocol):
    """Sent to each worker once, so that a task carries only indices."""

    @property
    def out(self) -> str: ...

    @property
    def resource(self) -> str | None: ...

    def inputs(self) -> Iterable[str]:
        """The files that every worker must be able to read."""

    def workspace(self, scratch: Path) -> AbstractContextManager[Any]:
        """Every task's first argument. Its `check_detector()` raises if this worker cannot detect.

        Its `within(job)` gives one for an inner job.
        """


class InnerJob(WorkerPlugin):
    """Workers hold a part of a large job only while it is worked on."""

    def __init__(self, job: WorkerJob) -> None:
        self.name, self.job = f"msr-batch-inner-{uuid.uuid4().hex}", job
        self._outer = self._own = None

    def workspace(self, outer: Any) -> Any:
        if outer is not self._outer:
            self._own, self._outer = outer.within(self.job), outer
        return self._own


class WorkerSetup(WorkerPlugin):
    """The scheduler gives this to every worker once, also to one that joins later."""

    def __init__(self, job: WorkerJob, submission: str | None = None) -> None:
        self.name = f"msr-batch-{digest(job.out)}"  # a run that continues replaces what a killed one left
        self.token, self.job = uuid.uuid4().hex, job
        self._run = submission or self.token  # a driver that Dask starts again need not doubt its records
        self._version, self._code, self._endpoint = msr_batch.__version__, OWN_CODE, storage.endpoint()
        self.marker = f"{runs_folder(job.out)}/{self.token}.marker"

    def setup(self, worker: Worker) -> None:
        # Beside the workers' own folders, so that all on one machine share it.
        self._scratch, self._closing = Path(worker.local_directory).parent / self.name, ExitStack()
        self._closing.callback(shutil.rmtree, self._scratch, ignore_errors=True)
        self.open_workspace()
        self.supervisor = self._closing.enter_context(closing(Supervisor()))
        self.records, self._checked = Records(self.job.out, self._run), False
        self._worker = f"the worker {worker.name} at {worker.address}"
        self._detects = not self.job.resource or self.job.resource in worker.state.total_resources

    def open_workspace(self) -> None:
        self.workspace = self._closing.enter_context(self.job.workspace(self._scratch))

    def teardown(self, worker: Worker) -> None:
        self._closing.close()

    def perform(self, task: Task, inner: InnerJob | None) -> Record:
        if not self._checked:  # it has joined a job that is under way, perhaps during an outage
            expect_answers(self.job)
            self.check()
        # Zarr does not wait for a server, so its task starts again.
        outages.answered.add(_STORAGE)
        workspace = inner.workspace(self.workspace) if inner else self.workspace
        try:
            return outages.ridden_out(_STORAGE, lambda: task.run(workspace, self.records))
        except (OSError, BotoCoreError) as error:  # a source's errors have their own kind by now
            raise OutputError(f"cannot write to {self.job.out}: {error}") from None

    def check(self) -> None:
        if self._checked:
            return
        out, inputs = self.job.out, {each.rpartition("/")[0]: each for each in self.job.inputs()}
        if (version := msr_batch.__version__) != self._version:
            raise ClusterError(f"{self._worker} has msr-batch {version}, and the client has {self._version}")
        if self._code != OWN_CODE:
            raise ClusterError(f"{self._worker} has another build of msr-batch than the client; restart it")
        if self._endpoint and not storage.endpoint() and any(each[:5] == "s3://" for each in (out, *inputs)):
            raise ClusterError(f"{self._worker} would go to AWS; give it AWS_ENDPOINT_URL, as the client has")
        advice = "use S3, or a disk that all workers share"
        for location in list(inputs.values())[:_PLACES_CHECKED]:
            with explained(ClusterError, f"{self._worker} cannot read {location} ({advice})", location):
                _touch(location)
        with explained(ClusterError, f"{self._worker} cannot write to {out}"):
            if not storage.exists(self.marker):
                raise ValueError(f"it does not see that folder as the client does; {advice}")
            storage.write_bytes(probe := f"{self.marker}-{uuid.uuid4().hex}", b"")
            storage.remove(probe)
        if self._detects:
            try:
                self.workspace.check_detector()
            except MsrBatchError as error:
                raise ClusterError(f"{self._worker}: {error}") from None
        self._checked = True


def expect_answers(job: WorkerJob) -> None:
    """Its servers have answered another process, so this one waits for them too."""
    folders = {job.out, *(each.rpartition("/")[0] for each in job.inputs())}
    outages.answered.update(storage.server_of(each) for each in folders if storage.is_url(each))


def _touch(location: str) -> None:
    files = storage.filesystem(location)
    if storage.retried(location, lambda: signed_if_refused(location, files.info))["type"] == "file":
        storage.retried(
            location, lambda: signed_if_refused(location, lambda url: files.cat_file(url, start=0, end=1))
        )


async def check_worker(name: str, dask_worker: Worker) -> str | None:
    """What is wrong with it, if anything."""
    try:
        await asyncio.to_thread(dask_worker.plugins[name].check)  # type: ignore[attr-defined]
    except MsrBatchError as error:
        return str(error)
    return None


class Call:
    """Hides a task from Dask, which would otherwise search it for keys and rebuild its dataclasses."""

    def __init__(self, setup: WorkerSetup, inner: str | None, task: Task, limits: Limits) -> None:
        self._inner = inner
        self._name, self._token, self._task, self._limits = setup.name, setup.token, task, limits

    def __call__(self) -> Record | MsrBatchError:
        worker, task = get_worker(), self._task
        setup: Any = worker.plugins.get(self._name)
        inner: Any = self._inner and worker.plugins.get(self._inner)

        def report(server: str | None) -> None:
            worker.log_event(self._token, {"key": worker.get_current_task(), "server": server})

        try:
            if not setup or setup.token != self._token or (self._inner and not inner):
                raise TakenOver("another job has taken over this output")
            return setup.supervisor.run(
                lambda: setup.perform(task, inner), task.detects, self._limits, report
            )
        except MsrBatchError as error:
            if isinstance(error, Hung) and self._name in worker.plugins:
                setup.open_workspace()  # the thread that was left behind may hold the detector's lock
            # Raised, Dask would log it, and its cause may not pickle.
            bare = type(error)(str(error))
            vars(bare).update(vars(error))
            return bare
