"""Start a cluster of a size that suits a job."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from msr_batch.engine.cluster import connect
from msr_batch.engine.lease import Lease
from msr_batch.engine.runner import Runner, running
from msr_batch.request import Request

if TYPE_CHECKING:
    from msr_batch.engine.cluster import Client

_SLICES_PER_WORKER = 8  # fewer would not repay the start of another process
_IN_THREADS = 100  # slices; so small a job would not repay the start of any
_GPU_WORKERS = 4  # enough to read while one runs the model; each holds its own copy on the GPU


@contextmanager
def started(request: Request, client: "Client | None", lease: Lease) -> Iterator[Runner]:
    settings, job, slicing = request.settings, request.job, request.slicing
    depth = 1 if slicing.packs else len(job.octaves) // len(job.scenes)
    most = -(-slicing.slices * depth // _SLICES_PER_WORKER)
    most = min(most, _GPU_WORKERS) if settings.device == "cuda" else most
    with (
        connect(settings, client, most, request.suits_threads and slicing.slices <= _IN_THREADS) as connected,
        running(request.job, connected, settings.quiet, lease.watch) as runner,
    ):
        yield runner
