"""Run an object detector over giga-pixel imagery, on only the windows that matter.

Each function takes the options of the command of its name, under the same names, and `config` for a job file.
With no `client`, a local cluster is started and stopped. Imports wait until a function is called.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from msr_batch.errors import MsrBatchError

if TYPE_CHECKING:
    from msr_batch.commands.plan import Estimate
    from msr_batch.engine.cluster import Client
    from msr_batch.engine.status import Status
    from msr_batch.evaluation.outcome import Evaluation
    from msr_batch.report.result import Result

__all__ = [
    "MsrBatchError",
    "cancel",
    "evaluate",
    "export",
    "ingest",
    "open_result",
    "plan",
    "run",
    "saliency_map",
    "status",
    "submit",
    "write_saliency",
]
__version__ = "0.1.0"


def run(sources: Any = None, *, client: Client | None = None, **settings: Any) -> Result:
    """Find objects in one scene or many, and write the results to `out`. `detector` may be a function."""
    from msr_batch.request import read_request

    request = read_request(_values(sources, settings), has_client=client is not None)
    from msr_batch.commands.run import run_job

    return run_job(request, client)


def submit(sources: Any = None, *, client: Client | None = None, **settings: Any) -> Status:
    """Hand a run to the cluster of `scheduler` or `client`, and return once it has started."""
    from msr_batch.commands.submit import submit_job

    return submit_job(_values(sources, settings), client)


def status(out: Any) -> Status:
    """How the last job that wrote to `out` is doing."""
    from msr_batch.engine.status import read_status

    return read_status(out)


def cancel(out: Any) -> Status:
    """Stop the job that writes to `out`. Its finished work is kept."""
    from msr_batch.engine.status import cancel_job

    return cancel_job(out)


def plan(sources: Any = None, *, client: Client | None = None, **settings: Any) -> Estimate:
    """The size and likely time of a run, without running it."""
    from msr_batch.commands.plan import estimate_job

    return estimate_job(_values(sources, settings), client)


def open_result(out: Any) -> Result:
    """The result of a finished run."""
    from msr_batch.engine.status import refuse_unfinished
    from msr_batch.report.result import Result

    refuse_unfinished(out)
    return Result.open(out)


def export(results: Any, format: Any, out: Any = None) -> list[str]:
    """Write a finished run's detections in other formats, beside them or to the new file `out`."""
    from msr_batch.commands.export import export_results

    return export_results(open_result(results), format, out)


def evaluate(sources: Any = None, *, client: Client | None = None, **settings: Any) -> Evaluation:
    """Measure selection, a finished run or saliency maps against labels, and write tables and plots."""
    from msr_batch.commands.evaluate import evaluate_job

    return evaluate_job(_values(sources, settings), client)


def ingest(sources: Any = None, *, client: Client | None = None, **settings: Any) -> str:
    """Copy one scene into a full Zarr pyramid at `out`, which `run` then takes as a source."""
    from msr_batch.commands.ingest import ingest_job

    return ingest_job(_values(sources, settings), client)


def write_saliency(sources: Any = None, *, client: Client | None = None, **settings: Any) -> list[str]:
    """`msr-batch saliency`: write each scene's map as a COG, Zarr or PNG. Gives their locations."""
    from msr_batch.commands.saliency import write_maps

    return write_maps(_values(sources, settings), client)


def saliency_map(image: Any, scorer: str = "msr", **settings: Any) -> Any:
    """The map of a NumPy array or a DataArray, of the same height and width. It is lazy if they are."""
    from msr_batch.commands.saliency_of_array import map_of_array

    return map_of_array(image, settings | {"scorer": scorer})


def _values(sources: Any, settings: dict[str, Any]) -> dict[str, Any]:
    from msr_batch.jobfile import with_job_file

    return with_job_file({"sources": sources, **settings})
