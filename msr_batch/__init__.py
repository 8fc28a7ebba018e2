"""Run an object detector over giga-pixel imagery, on only the windows that matter.

Each function takes the options of the command of its name, under the same names, and `config` for a job file.
With no `client`, a local cluster is started and stopped. Slow imports wait until a function is called.
"""

from __future__ import annotations

import atexit
import shutil
import tempfile
from collections.abc import Callable
from inspect import Parameter, getdoc, signature
from os import PathLike
from typing import TYPE_CHECKING, Any, Unpack

from msr_batch.config import EvaluateSettings, ExportSettings, JobSettings, MapSettings, Settings
from msr_batch.errors import MsrBatchError
from msr_batch.jobfile import with_job_file
from msr_batch.keywords import Many, OfArray, OfEvaluation, OfExport, OfJob, OfMaps, OfRun

if TYPE_CHECKING:
    from msr_batch.commands.plan import Estimate
    from msr_batch.engine.cluster import Client
    from msr_batch.engine.status import Status
    from msr_batch.evaluation.outcome import Evaluation
    from msr_batch.report.result import Result
    from msr_batch.viewer.server import Viewer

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
    "view",
    "write_saliency",
]
__version__ = "0.1.0"
_Path = str | PathLike[str]


def _spelt_out[Function](
    settings: type[JobSettings | ExportSettings], keywords: type
) -> Callable[[Function], Function]:
    """Show each of `**settings` to `help` and to notebooks, which do not look into its type."""

    def describe(function: Any) -> Any:
        own, fields = signature(function), settings.model_fields
        *shown, _ = own.parameters.values()
        function.__doc__ = f"{getdoc(function)}\n"
        for name, kind in sorted(keywords.__annotations__.items()):
            default = fields[name].default if name in fields and not fields[name].is_required() else None
            shown.append(Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=kind))
            function.__doc__ += f"\n{name}: {fields[name].description if name in fields else 'A job file.'}"
        function.__signature__ = own.replace(parameters=shown)
        return function

    return describe


@_spelt_out(Settings, OfRun)
def run(sources: Any = None, *, client: Client | None = None, **settings: Unpack[OfRun]) -> Result:
    """Find objects in one scene or many. `detector` may be a function, or an Ultralytics model.

    Without `out`, the results are kept in a temporary folder until Python exits.
    """
    from msr_batch.request import read_request

    request = read_request(_with_out(with_job_file(sources, settings)), client)
    from msr_batch.commands.run import run_job

    return run_job(request, client)


def _with_out(values: dict[str, Any]) -> dict[str, Any]:
    if "out" in values:
        return values
    folder = tempfile.mkdtemp(prefix="msr-batch-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return values | {"out": folder}


@_spelt_out(Settings, OfRun)
def submit(sources: Any = None, *, client: Client | None = None, **settings: Unpack[OfRun]) -> Status:
    """Hand a run to the cluster of `scheduler` or `client`, and return once it has started."""
    from msr_batch.commands.submit import submit_job

    return submit_job(with_job_file(sources, settings), client)


def status(out: _Path) -> Status:
    """How the last job that wrote to `out` is doing."""
    from msr_batch.engine.status import read_status

    return read_status(out)


def cancel(out: _Path) -> Status:
    """Stop the job that writes to `out`. Its finished work is kept."""
    from msr_batch.engine.status import cancel_job

    return cancel_job(out)


@_spelt_out(Settings, OfRun)
def plan(sources: Any = None, *, client: Client | None = None, **settings: Unpack[OfRun]) -> Estimate:
    """The size and likely time of a run, without running it."""
    from msr_batch.commands.plan import estimate_job

    return estimate_job(with_job_file(sources, settings), client)


def open_result(out: _Path) -> Result:
    """The result of a finished run."""
    from msr_batch.engine.status import refuse_unfinished
    from msr_batch.report.result import Result

    refuse_unfinished(out)
    return Result.open(out)


@_spelt_out(ExportSettings, OfExport)
def export(
    results: _Path, format: Many[str], out: _Path | None = None, **settings: Unpack[OfExport]
) -> list[str]:
    """Write a finished run's detections in other formats, beside them or to the new file or folder `out`."""
    from msr_batch.commands.export import export_results

    return export_results(open_result(results), format, out, **settings)


def view(results: _Path | Result, *, port: int = 0, evaluation: _Path | None = None) -> Viewer:
    """Serve a finished run on this machine until `close()`. A notebook shows it, and a browser its `url`."""
    from msr_batch.commands.view import view_run

    return view_run(
        open_result(results) if isinstance(results, str | PathLike) else results, port, evaluation
    )


@_spelt_out(EvaluateSettings, OfEvaluation)
def evaluate(
    sources: Any = None, *, client: Client | None = None, **settings: Unpack[OfEvaluation]
) -> Evaluation:
    """Measure selection, a finished run or saliency maps against labels, and write tables and plots."""
    from msr_batch.commands.evaluate import evaluate_job

    return evaluate_job(with_job_file(sources, settings), client)


@_spelt_out(JobSettings, OfJob)
def ingest(sources: Any = None, *, client: Client | None = None, **settings: Unpack[OfJob]) -> str:
    """Copy one scene into a full Zarr pyramid at `out`, which `run` then takes as a source."""
    from msr_batch.commands.ingest import ingest_job

    return ingest_job(with_job_file(sources, settings), client)


@_spelt_out(MapSettings, OfMaps)
def write_saliency(
    sources: Any = None, *, client: Client | None = None, **settings: Unpack[OfMaps]
) -> list[str]:
    """`msr-batch saliency`: write each scene's map as a COG, Zarr or PNG. Gives their locations."""
    from msr_batch.commands.saliency import write_maps

    return write_maps(with_job_file(sources, settings), client)


@_spelt_out(MapSettings, OfArray)
def saliency_map(image: Any, scorer: str = "msr", **settings: Unpack[OfArray]) -> Any:
    """The map of a NumPy array or a DataArray, of the same height and width. It is lazy if they are."""
    from msr_batch.commands.saliency_of_array import map_of_array

    return map_of_array(image, {**settings, "scorer": scorer})
