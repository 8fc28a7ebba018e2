"""Which package may import which, and what the suite itself must notice."""

import ast
from pathlib import Path

import numpy as np
import pytest

import msr_batch

ROOT = Path(msr_batch.__file__).parent


def imports():
    """Each package or top-level module of ours, with each that it imports: ours or another's."""
    for path in ROOT.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                for alias in node.names:
                    name = f"{getattr(node, 'module', 'msr_batch')}.{alias.name}".removeprefix("msr_batch.")
                    yield path.relative_to(ROOT).parts[0], name.removeprefix("msr_batch.").split(".")[0]


def importers(*names):
    return {importer for importer, imported in imports() if imported in names}


def test_the_engine_imports_no_other_package_of_ours():
    packages = {path.parent.name for path in ROOT.glob("*/__init__.py")}
    assert {"imagery", "search"} < packages
    assert "engine" not in importers(*packages - {"engine"})


def test_only_the_engine_imports_dask():
    assert importers("dask", "distributed") == {"engine"}


def test_the_commands_are_on_top():
    assert importers("commands") == {"__init__.py", "cli.py", "commands"}


def test_a_warning_of_numpy_is_an_error_here_and_on_the_workers(client):
    with pytest.raises(RuntimeWarning):
        np.mean([])
    with pytest.raises(RuntimeWarning):
        client.submit(np.log, 0).result()
