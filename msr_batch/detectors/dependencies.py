"""The code and files that a function loads: to tell when its answers may change, and to load it afresh."""

import ast
import hashlib
import importlib
import os
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.metadata import distributions
from importlib.util import cache_from_source, find_spec, resolve_name
from pathlib import Path
from typing import Any

# Compiled libraries open these unseen, and a function may put it off until its first call.
_WEIGHTS = (
    *(".bin", ".caffemodel", ".ckpt", ".engine", ".h5", ".joblib", ".keras", ".npy", ".npz", ".onnx"),
    *(".pb", ".pkl", ".pt", ".pth", ".safetensors", ".tflite", ".torchscript", ".weights", ".xml"),
)
_LARGEST_READ = 2**29
_NOT_FOLLOWED = {"__main__", "__mp_main__", "msr_batch", *sys.stdlib_module_names}
_OPENED: ContextVar[dict[str, bool] | None] = ContextVar("opened", default=None)  # and whether to write
_IMPORTED: dict[str, _Import] = {}
_BROUGHT_IN: dict[str, set[str]] = {}  # the modules that loading each detector has imported
_FOLDERS: list[str] = []  # that were added to the path


@dataclass
class _Import:
    """What a module of the user's may have taken in since this process imported it."""

    path: Path
    data: set[Path] = field(default_factory=set)
    stamps: dict[Path, Any] = field(default_factory=dict)


@dataclass
class Dependencies:
    modules: dict[str, Path] = field(default_factory=dict)  # the user's own
    installed: set[str] = field(default_factory=set)
    data: set[Path] = field(default_factory=set)

    def contents(self) -> Any:
        return file_contents({*self.modules.values(), *self.data}), _versions(self.installed)

    def add_source(self, code: bytes, folder: Path, package: str = "") -> None:
        """By reading it, since an import may lie inside a function, or have been done before."""
        for node in ast.walk(ast.parse(code)):
            if isinstance(node, ast.Import):
                self.add_modules(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.level <= len(package and package.split(".")):
                base = resolve_name("." * node.level + (node.module or ""), package)
                self.add_modules(f"{base}.{alias.name}" for alias in node.names)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                self.add_weights(node.value, folder)

    def add_weights(self, text: str, folder: Path) -> None:
        if text.lower().endswith(_WEIGHTS):
            self.data |= {path for base in (folder, Path.cwd()) if _stamp(path := base / text)}

    def add_modules(self, names: Iterable[str]) -> None:
        for spec in (spec for name in names for spec in _specs(name)):
            if spec.name in self.modules or not (spec.has_location and spec.origin):
                continue
            if _is_installed(spec.origin):
                self.installed.add(spec.name.partition(".")[0])
                continue
            self.modules[spec.name] = path = Path(spec.origin)
            with suppress(OSError, SyntaxError, ValueError):  # it is compiled, or fails when it is imported
                self.add_source(path.read_bytes(), path.parent, spec.parent or "")


@contextmanager
def watching(detector: str, folder: str | None = None) -> Iterator[Dependencies]:
    """Load the user's code within this, from `folder` too, and add what is known of it."""
    _listen()
    _forget_stale(folder)
    if folder:
        _allow_imports_from(folder)
    found, before, opened = Dependencies(), set(sys.modules), dict[str, bool]()
    token = _OPENED.set(opened)
    try:
        yield found
    finally:  # also after an error, which the user will mend in a module that is imported by now
        _OPENED.reset(token)
        new = ((name, _file_of(name)) for name in set(sys.modules) - before)
        brought_in = _BROUGHT_IN.setdefault(detector, set())
        brought_in |= {name for name, file in new if file and not _is_installed(file)}
        found.add_modules(brought_in)
        found.data |= {Path(file) for file, written in opened.items() if not written and _is_data(file)}
        found.data.update(*(_IMPORTED[name].data for name in found.modules if name in _IMPORTED))
        stamps = {path: _stamp(path) for path in (*found.modules.values(), *found.data)}
        for name, path in found.modules.items():
            known = _IMPORTED.setdefault(name, _Import(path))
            known.data, known.stamps = known.data | found.data, stamps | known.stamps


def file_contents(paths: Iterable[Path]) -> list[tuple[str, str]]:
    return sorted((path.name, _content(path)) for path in paths if path.is_file())


def _content(path: Path) -> str:
    if (status := path.stat()).st_size > _LARGEST_READ:
        return f"{status.st_size} {status.st_mtime_ns}"
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _versions(packages: set[str]) -> list[str]:
    """A package's name need not be its distribution's, which lists its files."""
    starts = [f"\n{name}{end}" for name in packages for end in "/."]
    listings = ((each, f"\n{each.read_text('RECORD')}") for each in (distributions() if packages else ()))
    owners = (each for each, text in listings if any(start in text for start in starts))
    return sorted({f"{each.name} {each.version}" for each in owners})


def _specs(name: str) -> Iterator[ModuleSpec]:
    """Of each module along a dotted name, without importing any."""
    first, *rest = name.split(".")
    if first in _NOT_FOLLOWED:
        return
    with suppress(ImportError, ValueError, KeyError):
        spec = find_spec(first)
        while spec:
            yield spec
            if not (rest and (places := spec.submodule_search_locations)):
                return
            spec = PathFinder.find_spec(f"{spec.name}.{rest.pop(0)}", list(places))


def _forget_stale(folder: str | None) -> None:
    """A worker outlives its jobs, and would go on with the code and weights that it first imported."""
    importlib.invalidate_caches()
    stale = {
        path
        for name, known in list(_IMPORTED.items())
        for path, stamp in known.stamps.items()
        if _stamp(path) != stamp or (path == known.path and _has_namesake(name, path, folder))
    }
    for name, known in list(_IMPORTED.items()):
        if stale & known.stamps.keys():
            _IMPORTED.pop(name, None)
            module = sys.modules.pop(name, None)
            parent, _, child = name.rpartition(".")
            if module and getattr(sys.modules.get(parent), child, None) is module:
                delattr(sys.modules[parent], child)
            with suppress(OSError):  # Python takes an edit within the same second for none
                Path(cache_from_source(known.path)).unlink()


def _has_namesake(name: str, path: Path, folder: str | None) -> bool:
    first = name.partition(".")[0]
    homes = [Path(folder, first), Path(folder, f"{first}.py")] if folder else []
    return any(map(Path.exists, homes)) and not any(map(path.is_relative_to, homes))


def _allow_imports_from(folder: str) -> None:
    """After what is installed, but before the folders of earlier jobs."""
    if folder in _FOLDERS or folder not in sys.path:
        _FOLDERS[:] = dict.fromkeys([folder, *_FOLDERS])
        sys.path[:] = [*(each for each in sys.path if each not in _FOLDERS), *_FOLDERS]


@cache
def _listen() -> None:
    """Once, since a hook cannot be removed."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and (opened := _OPENED.get()) is not None and not isinstance(arguments[0], int):
            file = str(Path(os.fsdecode(arguments[0])).absolute())
            opened[file] = opened.get(file, False) or bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))

    sys.addaudithook(hook)


def _file_of(module: str) -> str | None:
    return getattr(sys.modules.get(module), "__dict__", {}).get("__file__")  # so that a lazy one sleeps on


def _is_data(file: str) -> bool:
    system = file.startswith(("/proc/", "/sys/", "/dev/", "/etc/")) or _is_installed(file)
    return not system and not file.endswith(".pyc") and Path(file).is_file() and not _is_module(file)


def _is_module(file: str) -> bool:
    """Its source is opened only when it has to be compiled. A model's configuration may be Python too."""
    return file.endswith(".py") and any(_file_of(name) == file for name in list(sys.modules))


def _is_installed(file: str) -> bool:
    return file.startswith(_library_folders()) or f"{os.sep}site-packages{os.sep}" in file


@cache
def _library_folders() -> tuple[str, ...]:
    return tuple(f"{folder}{os.sep}" for folder in (sysconfig.get_path("stdlib"), *site.getsitepackages()))


def _stamp(path: Path) -> Any:
    with suppress(OSError, ValueError):
        status = path.stat()
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return None
