"""The keyword arguments that editors show. Run this file to write `msr_batch/keywords.py` anew."""

import inspect
import json
import os
import pydoc
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

import pytest

import msr_batch
from msr_batch import config, options

GENERATED = Path(msr_batch.__file__).with_name("keywords.py")
HEAD = '''\
"""The settings as keyword arguments. `python tests/commands/test_keywords.py` writes this from config.py."""

from collections.abc import Callable, Iterable, Mapping
from datetime import date
from os import PathLike
from typing import Any, Literal, Protocol, TypedDict

type Many[T] = str | T | Iterable[T]  # one, several, or text as on the command line


class Shapes(Protocol):
    """A GeoDataFrame, a GeoSeries or a shapely geometry."""

    @property
    def __geo_interface__(self) -> Any: ...


type Area = PathLike[str] | Many[float | str] | Many[Shapes]
'''
FOR_ARRAYS = {"beta", "contrast", "seed", "bands", "stretch", "nodata", *config.EntropyOptions.model_fields}
# What a validator takes, where that is more than it gives.
TAKEN = {
    config.as_area: "Area",
    config.as_areas: "Area | Iterable[Area]",
    config.as_dates: "Many[date | str | None]",
    config.as_min_score: "Many[float] | Mapping[str, float] | Mapping[int, float]",
    config._class_names: "PathLike[str] | Many[str] | Mapping[int, str]",
    config._stretch: "Many[float]",
    options._size: "Many[int]",
}


def accepted(kind, metadata=()):
    """As source code, the types that may be given for a setting of this type."""
    validators = [getattr(each, "func", None) for each in metadata]
    origin, parts = get_origin(kind), get_args(kind)
    if taken := next(filter(None, map(TAKEN.get, validators)), None):
        return taken
    if options.as_text in validators:
        return f"{accepted(kind)} | PathLike[str]"
    if origin is Annotated:
        return accepted(parts[0], parts[1:])
    if origin in (Union, UnionType):
        return " | ".join(map(accepted, parts))
    if origin is tuple:
        return f"Many[{'str' if 'Literal' in accepted(parts[0]) else accepted(parts[0])}]"
    if origin is Literal:  # a longer list is left to the docs
        return f"Literal{json.dumps(parts)}" if len(parts) < 8 else "str"
    return {NoneType: "None", Callable: "Callable[..., Any]"}.get(origin or kind) or kind.__name__


def declared(settings):
    fields = (each for each in settings.model_fields.items() if each[0] != "sources")
    return {f"{name}: {accepted(field.annotation, field.metadata)}" for name, field in fields}


def generate():
    job = declared(config.JobSettings) | {"config: str | PathLike[str] | None"}
    run, evaluation, maps = map(declared, (config.Settings, config.EvaluateSettings, config.MapSettings))
    arrays = {line for line in maps if line.split(":")[0] in FOR_ARRAYS}
    classes = {  # what each extends, and what it holds
        "OfJob": ([], job),
        "OfPixels": ([], arrays & run & evaluation),
        "OfSearch": (["OfJob", "OfPixels"], run & evaluation | job),
        "OfRun": (["OfSearch"], run),
        "OfEvaluation": (["OfSearch"], evaluation),
        "OfExport": (
            [],
            {each for each in declared(config.ExportSettings) if not each.startswith(("format", "out"))},
        ),
        "OfArray": (["OfPixels"], arrays),
        "OfMaps": (["OfJob", "OfArray"], maps),
    }
    text = HEAD
    for name, (bases, lines) in classes.items():
        text += f"\n\nclass {name}({', '.join(bases) or 'TypedDict'}, total=False):\n"
        text += "".join(
            f"    {line}\n" for line in sorted(lines.difference(*(classes[base][1] for base in bases)))
        )
    return text


def test_the_keywords_are_those_of_the_settings():
    assert GENERATED.read_text() == generate(), "run `python tests/commands/test_keywords.py`"


def test_help_shows_each_keyword_with_its_default_and_meaning():
    shown = inspect.signature(msr_batch.run).parameters
    assert set(shown) == {*config.Settings.model_fields, "client", "config"}
    assert shown["tile_size"].default == 4096 and shown["tile_size"].annotation is int
    assert config.Settings.model_fields["budget"].description in pydoc.render_doc(msr_batch.run)
    assert set(inspect.signature(msr_batch.saliency_map).parameters) == {"image", "scorer", *FOR_ARRAYS}


USES = """\
from pathlib import Path
import msr_batch
from distributed import Client
msr_batch.run("a.tif", detector="m.onnx", out=Path("o"), format="gpkg", min_score=0.5, aoi=(0, 0, 9, 9, "px"))
msr_batch.run(["a.tif"], detector=lambda image: [], client=Client(), format=["csv"], input_size=(64, 128))
msr_batch.submit(config=Path("job.yaml"), bands=(3, 2, 1), stretch="shared", classes="ship", budget=None)
msr_batch.evaluate("a.tif", labels=Path("l.json"), scorer=["msr", "sr"], budget=0.2, out="o")
msr_batch.write_saliency("a.tif", scorer="itti", format="png", out="o")
msr_batch.saliency_map([[0]], "msr", beta=0.25)
msr_batch.run("a.tif", recal=0.9)  # wrong
msr_batch.plan("a.tif", workers="many")  # wrong
msr_batch.ingest("a.tif", detector="hog")  # wrong
"""


def test_a_type_checker_takes_the_documented_uses_and_no_misspelling(tmp_path):
    pytest.importorskip("mypy")
    assert GENERATED.with_name("py.typed").exists()
    # Without the rest of the package and what it imports, which would take a minute.
    for name in ("__init__.py", "keywords.py"):
        (tmp_path / "msr_batch").mkdir(exist_ok=True)
        (tmp_path / "msr_batch" / name).write_text(GENERATED.with_name(name).read_text())
    (tmp_path / "uses.py").write_text(USES)
    command = [sys.executable, "-m", "mypy", "--no-site-packages", "--ignore-missing-imports", "uses.py"]
    said = subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": ""}, capture_output=True, text=True
    ).stdout
    assert "keywords.py" not in said
    refused = {int(line.split(":")[1]) for line in said.splitlines() if line.startswith("uses.py")}
    assert refused == {number for number, line in enumerate(USES.splitlines(), 1) if "wrong" in line}, said


if __name__ == "__main__":
    GENERATED.write_text(generate())
