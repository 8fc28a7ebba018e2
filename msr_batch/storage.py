"""Paths and URLs, for fsspec and for GDAL, from one set of settings."""

import os
import posixpath
import random
import re
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote, urlsplit

import fsspec

from msr_batch import outages
from msr_batch.engine.pulse import pulse
from msr_batch.errors import MsrBatchError, SettingsError
from msr_batch.locations import shown

ESCAPED = "/vsicached?file="  # GDAL opens the percent-encoded path that follows
_PAUSES = (0.2, 0.6, 2.0)  # seconds before each further attempt


def is_url(location: str) -> bool:
    return "://" in location


def is_http(location: str) -> bool:
    return location.startswith(("http://", "https://"))


def absolute(location: str | os.PathLike[str]) -> str:
    """A location that means the same to a worker with another working folder. With slashes, always."""
    text = re.sub(r"^file://(/(?=[A-Za-z]:/))?", "", os.fspath(location))
    if re.match(r"s3://[^/]*[:@]", text):
        advice = "give the keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, not in the URL"
        raise SettingsError(f"{shown(text)}: {advice}")
    if is_http(text):
        text = quote(text, safe="%/:=&?~#+!$,;'@()*[]")  # what is quoted already may be signed
    return text.rstrip("/") if is_url(text) else Path(text).expanduser().absolute().as_posix()


def with_slashes(name: str) -> str:
    return name if is_url(name) else name.replace(os.sep, "/")


def legible(name: str) -> str:
    """Bytes of a file's name that are not UTF-8 are shown as Latin-1."""
    return re.sub("[\udc80-\udcff]", lambda byte: chr(ord(byte[0]) - 0xDC00), name)


def beside(location: str, name: str) -> str:
    """What a name means in a file at `location`."""
    if is_url(name) or Path(name).is_absolute():
        return name
    if not is_url(location):
        return with_slashes(os.path.normpath(Path(location).parent / name))
    scheme, mark, path = shown(location).partition("://")
    return scheme + mark + posixpath.normpath(f"{posixpath.dirname(path)}/{name}")


def name_of(location: str) -> PurePosixPath:
    return PurePosixPath(shown(location).replace("\\", "/"))


def suffix(location: str) -> str:
    return name_of(location).suffix.lower()


def storage_options(location: str) -> dict[str, Any] | None:
    if is_http(location):
        return {"encoded": True, "client_kwargs": {"trust_env": True}}
    if not location.startswith("s3://"):
        return None
    return {
        "anon": os.environ.get("AWS_NO_SIGN_REQUEST", "").upper() in {"YES", "TRUE", "ON", "1"},
        "requester_pays": os.environ.get("AWS_REQUEST_PAYER", "").lower() == "requester",
        "endpoint_url": endpoint(),
        "use_listings_cache": False,  # other processes write to the bucket
        "config_kwargs": {"retries": {"total_max_attempts": 3}},  # `retried` does the longer waiting
    }


def filesystem(location: str) -> fsspec.AbstractFileSystem:
    protocol = urlsplit(location).scheme if is_url(location) else "file"
    return fsspec.filesystem(protocol, **storage_options(location) or {})


def server_of(location: str) -> str:
    """Its name in messages."""
    if location.startswith("s3://"):
        return f"S3 at {shown(url)}" if (url := endpoint()) else "S3"
    return "{}://{}".format(*urlsplit(shown(location))[:2])


def retried[T](location: str, attempt: Callable[[], T]) -> T:
    """Networks fail for a moment, and each client library names that differently. Disks do not."""
    if not is_url(location):
        return attempt()
    server = server_of(location)
    for pause in _PAUSES:
        try:
            return outages.ridden_out(server, attempt)
        except FileNotFoundError, PermissionError, MsrBatchError:
            raise
        except Exception:
            time.sleep(pause * random.uniform(0.5, 1.5))
    return outages.ridden_out(server, attempt)


def exists(location: str) -> bool:
    return retried(location, lambda: filesystem(location).exists(location))


def list_folder(location: str) -> list[str]:
    """The names in it, in order."""
    try:
        paths = retried(location, lambda: filesystem(location).ls(location, detail=False))
    except FileNotFoundError:
        return []
    return sorted(PurePosixPath(path).name for path in paths)


def read_bytes(location: str) -> bytes:
    return retried(location, lambda: filesystem(location).cat_file(location))


def read_lines(location: str) -> Iterator[tuple[int, str]]:
    """Those of a text file that are neither blank nor a comment, with their numbers."""
    lines = (line.strip() for line in read_bytes(location).decode("utf-8-sig").splitlines())
    return ((number, line) for number, line in enumerate(lines, 1) if line and not line.startswith("#"))


def write_bytes(location: str, content: bytes) -> None:
    if is_url(location):
        retried(location, lambda: filesystem(location).pipe_file(location, content))
        return
    with writing(location) as path:
        path.write_bytes(content)


@contextmanager
def writing(location: str) -> Iterator[Path]:
    """A local path to write to. The whole file then appears at `location`, or nothing does."""
    if is_url(location):
        with TemporaryDirectory() as folder:
            yield (path := Path(folder, name_of(location).name))
            retried(location, lambda: filesystem(location).put_file(str(path), location))
        return
    target = Path(location)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".partial-{uuid.uuid4().hex}{target.suffix}")
    try:
        yield partial
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def remove(location: str) -> None:
    with suppress(FileNotFoundError):
        retried(location, lambda: filesystem(location).rm_file(location))


def gdal_path(location: str) -> str:
    """The name under which GDAL fetches it itself."""
    if is_http(location):
        return f"/vsicurl/{location}"
    if legible(location) != location and not location.startswith("/vsi"):  # rasterio takes only UTF-8
        return ESCAPED + quote(os.fsencode(location))
    return re.sub(r"^(s3|gs|az)://", r"/vsi\1/", location)


def gdal_options() -> dict[str, Any]:
    """For the files that GDAL fetches itself: those that a mosaic names by /vsis3/."""
    options: dict[str, Any] = {"GDAL_HTTP_MAX_RETRY": 4, "GDAL_HTTP_RETRY_DELAY": 0.5}
    if pulse.get():  # in a task, where the files have been read before: pauses that add up to over 5 minutes
        options |= {"GDAL_HTTP_MAX_RETRY": 8, "GDAL_HTTP_RETRY_DELAY": 1}
        options["GDAL_HTTP_RETRY_CODES"] = "0,429,500,502,503,504"  # 0 is no reply at all
    if url := endpoint():
        # GDAL does not read AWS_ENDPOINT_URL, and would go to AWS.
        parts = urlsplit(url)
        options["AWS_S3_ENDPOINT"] = parts.netloc + parts.path.rstrip("/")
        options["AWS_HTTPS"] = "YES" if parts.scheme == "https" else "NO"
        options["AWS_VIRTUAL_HOSTING"] = "FALSE"
    return options


def endpoint() -> str | None:
    """The custom S3 endpoint, whether it was given in the AWS tools' ways or in GDAL's."""
    if url := os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL"):
        return url
    if host := os.environ.get("AWS_S3_ENDPOINT"):
        scheme = "http" if os.environ.get("AWS_HTTPS", "").upper() == "NO" else "https"
        return host if is_url(host) else f"{scheme}://{host}"
    config = Path(os.environ.get("AWS_CONFIG_FILE", "~/.aws/config")).expanduser()
    return _configured_endpoint(config, os.environ.get("AWS_PROFILE")) if config.is_file() else None


@cache
def _configured_endpoint(config: Path, profile: str | None) -> str | None:
    from botocore.configloader import load_config
    from botocore.configprovider import ConfiguredEndpointProvider

    settings = load_config(str(config))
    chosen = settings["profiles"].get(profile or "default", {})
    return ConfiguredEndpointProvider(settings, chosen, "s3").provide()
