"""The command line. It imports little, so that help and mistakes are answered at once."""

import signal
import sys
from collections.abc import Callable
from typing import Any, Literal, get_args, get_origin

import click

import msr_batch
from msr_batch.config import JobSettings, Settings, flag
from msr_batch.errors import MsrBatchError


def _options_of(settings: type[JobSettings]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """One option for each setting. Values stay text here: the settings object checks them."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        # Options for the cluster matter least, so they are listed last.
        fields = sorted(
            settings.model_fields.items(), key=lambda f: (not f[1].is_required(), f[0] in _SHARED)
        )
        for name, field in reversed(fields):
            if name == "sources":
                continue
            choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
            note = "required" if field.is_required() else f"default: {field.default}"
            command = click.option(
                flag(name),
                default=None,
                is_flag=field.annotation is bool,
                metavar="NAME" if choices else field.title,
                help=f"{field.description} "
                + (f"One of {', '.join(choices)}. " if choices else "")
                + ("" if field.default is None or field.default is False else f"[{note}]"),
            )(command)
        return click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")(command)

    return decorate


_SHARED = set(JobSettings.model_fields)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(msr_batch.__version__)
def commands() -> None:
    """Run an object detector over giga-pixel imagery, on only the windows that matter."""


@commands.command()
@_options_of(Settings)
def run(**settings: Any) -> None:
    """Find objects in images, folders or patterns."""
    # A switch that is absent must not override a profile.
    click.echo(msr_batch.run(**{name: value or None for name, value in settings.items()}))


@commands.command()
@_options_of(JobSettings)
def ingest(**settings: Any) -> None:
    """Copy one scene into a full Zarr pyramid, for later runs."""
    click.echo(f"Wrote {msr_batch.ingest(**settings)}")


@commands.command()
@click.option("--out", default="msr-demo", metavar="DIR", show_default=True, help="Where to write.")
def demo(out: str) -> None:
    """Make a synthetic coast, and find its ships."""
    from msr_batch.demo import run_demo

    for line in run_demo(out):
        click.echo(line)


def main() -> None:
    # Stop the workers on `kill` as on Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(commands.main(prog_name="msr-batch", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
    except click.ClickException as error:
        _fail(error.format_message(), 2)
    except (MsrBatchError, OSError) as error:
        _fail(str(error), 1)
    except click.Abort:
        _fail("stopped; the same command continues from here", 130)


def _fail(message: str, status: int) -> None:
    click.echo(f"msr-batch: {message}", err=True)
    sys.exit(status)
