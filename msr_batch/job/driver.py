"""Run a job from its checked request to its files."""

from typing import TYPE_CHECKING

from msr_batch import storage
from msr_batch.job.cluster import connect
from msr_batch.job.request import Request
from msr_batch.job.runner import running
from msr_batch.job.search import Search
from msr_batch.job.strategy import search_job
from msr_batch.job.summary import summarise
from msr_batch.report.result import Result
from msr_batch.selection.profile import Profile

if TYPE_CHECKING:
    from distributed import Client

_SLICES_PER_WORKER = 8  # fewer would not repay the start of another process


def run_job(request: Request, client: "Client | None") -> Result:
    job, settings = request.job, request.settings
    slices = sum(int(request.rules.grid.count_xy(octave.extent_xy).prod()) for octave in job.octaves)
    with (
        connect(settings, client, -(-slices // _SLICES_PER_WORKER)) as connected,
        running(job, connected, settings.quiet) as runner,
    ):
        search = Search(request, runner)
        outcome = search_job(search)

    from msr_batch.detections.parquet import to_geoparquet
    from msr_batch.report.page import to_html

    detections = to_geoparquet(outcome.findings.detections, job.scenes, request.labels)
    result = Result(settings.out, summarise(search, outcome))
    # The report goes first and comes back last, so that one never stands beside another run's detections.
    storage.remove(f"{job.out}/report.json")
    storage.write_bytes(f"{job.out}/detections.parquet", detections)
    storage.write_bytes(
        f"{job.out}/profile", Profile(settings=settings.reusable(), fitted=outcome.fitted).to_bytes()
    )
    storage.write_bytes(f"{job.out}/report.html", to_html(result.report).encode())
    storage.write_bytes(f"{job.out}/report.json", result.to_json().encode())
    return result
