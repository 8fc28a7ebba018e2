"""Start a cluster of a size that suits a job."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from msr_batch.engine.cluster import connect
from msr_batch.engine.flights import Watched
from msr_batch.engine.gpus import visible_gpus
from msr_batch.engine.lease import Lease
from msr_batch.engine.runner import Runner, running
from msr_batch.request import Request
from msr_batch.stages.workspace import Job

if TYPE_CHECKING:
    from msr_batch.engine.cluster import Client

_SLICES_PER_WORKER = 8  # fewer would not repay the start of another process
_IN_THREADS = 100  # slices; so small a job would not repay the start of any
_GPU_WORKERS = 4  # for each GPU: enough to read while one runs the model. Each holds a copy of that.


@contextmanager
def started(request: Request, client: Client | None, lease: Lease, first: Job) -> Iterator[Runner]:
    """The workers are given `first`, which is the request's job or a part of it."""
    settings, job, slicing = request.settings, request.job, request.slicing
    depth = 1 if slicing.packs else len(job.octaves) // len(job.scenes)
    most = -(-slicing.slices * depth // _SLICES_PER_WORKER)
    gpus = visible_gpus() if settings.device == "cuda" else []
    most = min(most, _GPU_WORKERS * max(len(gpus), 1)) if settings.device in ("cuda", "mps") else most
    in_threads = request.suits_threads and slicing.slices <= _IN_THREADS
    assert job.recipe is not None
    detector = Watched(job.recipe.name, (settings.detector_ms or 0) / 1000 * request.call.batch_size)
    with (
        connect(settings, client, most, in_threads, gpus) as connected,
        running(first, connected, settings.quiet, lease.watch, detector, lease.status.job) as runner,
    ):
        runner.forecast(slicing.slices * (settings.budget or 1))  # until the search has a plan
        yield runner
