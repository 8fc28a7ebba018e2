"""Run a job from its checked request to its files."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from msr_batch.engine.cluster import connect
from msr_batch.engine.runner import Runner, running
from msr_batch.engine.status import Lease
from msr_batch.errors import Outdated, SourceError
from msr_batch.outputs.pictures import take_pictures
from msr_batch.outputs.publish import publish
from msr_batch.report.result import Result
from msr_batch.request import Request
from msr_batch.search.crop_log import Search
from msr_batch.search.steps import search_job

if TYPE_CHECKING:
    from msr_batch.engine.cluster import Client

_SLICES_PER_WORKER = 8  # fewer would not repay the start of another process
_IN_THREADS = 100  # slices; so small a job would not repay the start of any
_GPU_WORKERS = 4  # enough to read while one runs the model; each holds its own copy on the GPU


def run_job(request: Request, client: "Client | None", submission: str | None = None) -> Result:
    with Lease(request.job.out, submission) as lease:
        with started(request, client, lease) as runner:
            skipped, notes = dict[int, str](), list[str]()
            while True:
                try:
                    search = Search(request, runner, skipped)
                    outcome = search_job(search)
                    if request.settings.merge_scenes:
                        from msr_batch.detections.across_scenes import without_repeats

                        outcome.detections = without_repeats(
                            outcome.detections, request.job.scenes, request.rules.merging
                        )
                    pictures = take_pictures(search, outcome)
                    outcome.notes += notes
                    break
                except Outdated as change:
                    search.forget_answers()
                    notes = [f"{change} in this folder, so none of them was reused"]
                except SourceError as error:
                    skipped = _with_unreadable(request, runner, skipped, error)
        lease.confirm()
        result = publish(search, outcome, pictures)
        lease.status.message = str(result)
    return result


@contextmanager
def started(request: Request, client: "Client | None", lease: Lease) -> Iterator[Runner]:
    settings, octaves = request.settings, request.job.octaves
    most = -(
        -request.slices
        * (len(octaves) // len(request.job.scenes) if request.rules.sliding else 1)
        // _SLICES_PER_WORKER
    )
    most = min(most, _GPU_WORKERS) if settings.device == "cuda" else most
    with (
        connect(settings, client, most, request.suits_threads and request.slices <= _IN_THREADS) as connected,
        running(request.job, connected, settings.quiet, lease.watch) as runner,
    ):
        yield runner


def _with_unreadable(
    request: Request, runner: Runner, skipped: dict[int, str], error: SourceError
) -> dict[int, str]:
    """The scenes to go on without."""
    scenes = request.job.scenes
    failed = {
        number: why
        for number, scene in enumerate(scenes)
        if (why := runner.unreadable.get(scene.source.location))
    }
    wanted = (number for number, scene in enumerate(scenes) if scene.wanted(scene.bounds).area)
    if len(failed) <= len(skipped) or all(number in failed for number in wanted):
        raise error
    if not request.settings.skip_unreadable:
        raise SourceError(f"{error} (--skip-unreadable finishes without that scene)") from None
    return failed
