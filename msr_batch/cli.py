"""The command line. It imports little, so that help and mistakes are answered at once."""

import atexit
import gc
import inspect
import signal
import sys
from collections.abc import Callable
from itertools import groupby
from typing import Any

import click

import msr_batch
from msr_batch.config import EvaluateSettings, ExportSettings, JobSettings, MapSettings, Settings
from msr_batch.errors import MsrBatchError
from msr_batch.jobfile import with_job_file
from msr_batch.locations import as_shown
from msr_batch.options import Options, flag


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(msr_batch.__version__)
def commands() -> None:
    """Run an object detector over giga-pixel imagery, on only the windows that matter."""


class _JobCommand(click.Command):
    """Has one option for each setting, listed by group. Values stay text: the settings object checks them."""

    def __init__(self, settings: type[Options], **details: Any) -> None:
        super().__init__(**details)
        self.params += [
            click.Argument(["sources"], nargs=-1, metavar="SOURCE..."),
            click.Option(["--config"], metavar="FILE", help="A job file in YAML. Flags override it."),
        ]
        self._headings: dict[str | None, str] = {"config": JobSettings.heading}
        groups = [group for group in settings.__mro__ if issubclass(group, Options)]
        for group in sorted(groups, key=lambda group: (group is not JobSettings, group.heading == "Cluster")):
            for name in inspect.get_annotations(group):
                if name in group.model_fields and name != "sources":
                    self.params.append(_option(name, group.model_fields[name]))
                    self._headings[name] = group.heading

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, options in groupby(self.params[1:], lambda option: self._headings[option.name]):
            with formatter.section(heading):
                formatter.write_dl([row for option in options if (row := option.get_help_record(ctx))])


def _option(name: str, field: Any) -> click.Option:
    shown = ",".join(map(str, field.default)) if isinstance(field.default, tuple) else field.default
    note = "required" if field.is_required() else f"default: {shown}"
    return click.Option(
        [flag(name)],
        default=None,
        is_flag=field.annotation is bool,
        multiple=field.json_schema_extra["many"],
        metavar=field.title,
        help=field.description + ("" if shown in (None, "") or shown is False else f" [{note}]"),
    )


def _add_job(name: str, settings: type[Options], function: Callable[..., Any], summary: str) -> None:
    """Make a command of a function, and print what it returns."""

    def callback(**values: Any) -> None:
        # A switch that is absent must not override a job file or a profile.
        click.echo(function(**{name: value or None for name, value in values.items()}))

    commands.add_command(_JobCommand(settings, name=name, callback=callback, help=summary))


def _run(sources: Any, **settings: Any) -> Any:
    """Unlike Python, the command has no use for results that are not kept."""
    Settings.parse(**(values := with_job_file(sources, settings)))
    return msr_batch.run(**values)


def _saliency(**settings: Any) -> str:
    first, *others = msr_batch.write_saliency(**settings)
    return f"Wrote {first}" + f" and {len(others)} more" * bool(others)


def _ingest(**settings: Any) -> str:
    return f"Wrote {msr_batch.ingest(**settings)}"


_MEASURES = "Measure selection, a finished run or saliency maps against labels."
_add_job("run", Settings, _run, "Find objects in images, folders, patterns, lists or STAC items.")
_add_job("submit", Settings, msr_batch.submit, "Hand a run to a cluster, and return.")
_add_job("plan", Settings, msr_batch.plan, "Say how large a run is and how long it may take.")
_add_job("evaluate", EvaluateSettings, msr_batch.evaluate, _MEASURES)
_add_job("saliency", MapSettings, _saliency, "Write saliency maps as COG, Zarr or PNG.")
_add_job("ingest", JobSettings, _ingest, "Copy one scene into a full Zarr pyramid, for later runs.")


@commands.command()
@click.argument("out")
def status(out: str) -> int:
    """Show a job's progress, result or failure. Exits with 1 if it has stopped unfinished."""
    click.echo(state := msr_batch.status(out))
    return int(not state.is_live and state.state != "finished")


@commands.command()
@click.argument("out")
def cancel(out: str) -> None:
    """Stop a job. Its finished work is kept."""
    click.echo(msr_batch.cancel(out))


@commands.command(
    params=[click.Argument(["results"]), *(_option(*each) for each in ExportSettings.model_fields.items())]
)
def export(results: str, **values: Any) -> None:
    """Write a finished run's detections in another format, filtered and with its verdicts applied."""
    settings: dict[str, Any] = {name: value or None for name, value in values.items()}
    click.echo(f"Wrote {', '.join(msr_batch.export(results, **settings))}")


@commands.command()
@click.argument("results")
@click.option("--port", default=0, metavar="N", help="The port on 127.0.0.1. Any free one by default.")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@click.option(
    "--evaluation", metavar="DIR", help="An output of evaluate, to show its misses and false alarms."
)
def view(results: str, port: int, no_browser: bool, evaluation: str | None) -> None:
    """Look at a finished run at full resolution in a browser, and correct it."""
    import webbrowser
    from contextlib import suppress

    with suppress(KeyboardInterrupt), msr_batch.view(results, port=port, evaluation=evaluation) as viewer:
        click.echo(f"{viewer}\nEach verdict is saved at once. Ctrl-C stops the viewer.")
        if not no_browser:
            webbrowser.open(viewer.url)
        viewer.wait()


@commands.command()
@click.option("--out", default="msr-demo", metavar="DIR", show_default=True, help="Where to write.")
def demo(out: str) -> None:
    """Make a synthetic coast, and find its ships."""
    from msr_batch.commands.demo import run_demo

    for line in run_demo(out):
        click.echo(line)


def main() -> None:
    # Stop the workers on `kill` as on Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    atexit.register(gc.freeze)  # or Python would spend a while collecting garbage on its way out
    try:
        sys.exit(commands.main(prog_name="msr-batch", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
    except click.ClickException as error:
        _fail(error.format_message(), 2)
    except (MsrBatchError, OSError) as error:
        _fail(as_shown(str(error)), 1)
    except click.Abort:
        _fail("stopped; the same command continues from here", 130)


def _fail(message: str, status: int) -> None:
    click.echo(f"msr-batch: {message}", err=True)
    sys.exit(status)
