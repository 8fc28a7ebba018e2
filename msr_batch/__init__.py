"""Run an object detector over giga-pixel imagery, on only the windows that matter."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from msr_batch.errors import MsrBatchError

if TYPE_CHECKING:
    from distributed import Client

    from msr_batch.report.result import Result

__all__ = ["MsrBatchError", "ingest", "run"]
__version__ = "0.1.0"


def run(sources: Any, *, client: Client | None = None, **settings: Any) -> Result:
    """Find objects in one scene or many, and write the results to `out`.

    Takes the options of `msr-batch run` under the same names, such as `detector`, `out` and `min_score`.
    `detector` may also be a function. With no `client`, a local cluster is started and stopped.
    """
    from msr_batch.job.request import read_request

    request = read_request(sources, settings, has_client=client is not None)
    from msr_batch.job.driver import run_job

    return run_job(request, client)


def ingest(sources: Any, *, client: Client | None = None, **settings: Any) -> str:
    """Copy one scene into a full Zarr pyramid at `out`, which `run` then takes as a source."""
    from msr_batch.config import JobSettings
    from msr_batch.job.ingest import ingest_job

    return ingest_job(JobSettings.parse(sources=sources, **settings), client)
