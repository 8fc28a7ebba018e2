"""Paths and URLs, for fsspec and for GDAL, from one set of settings."""

import os
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import fsspec


def is_url(location: str) -> bool:
    return "://" in location


def absolute(location: str | os.PathLike[str]) -> str:
    """A location that means the same to a worker with another working folder."""
    text = os.fspath(location)
    return text.rstrip("/") if is_url(text) else str(Path(text).expanduser().absolute())


def storage_options(location: str) -> dict[str, Any] | None:
    if not location.startswith("s3://"):
        return None
    anonymous = os.environ.get("AWS_NO_SIGN_REQUEST", "").upper() in {"YES", "TRUE", "ON", "1"}
    # Other processes write to the bucket, so a remembered listing would be stale.
    return {"anon": anonymous, "endpoint_url": _endpoint(), "use_listings_cache": False}


def filesystem(location: str) -> fsspec.AbstractFileSystem:
    protocol = urlsplit(location).scheme if is_url(location) else "file"
    return fsspec.filesystem(protocol, **storage_options(location) or {})


def read_bytes(location: str) -> bytes:
    return filesystem(location).cat_file(location)


def write_bytes(location: str, content: bytes) -> None:
    """Write a whole file or nothing."""
    if is_url(location):
        filesystem(location).pipe_file(location, content)
        return
    partial = Path(f"{location}.{uuid.uuid4().hex}.partial")
    partial.parent.mkdir(parents=True, exist_ok=True)
    try:
        partial.write_bytes(content)
        partial.replace(location)
    finally:
        partial.unlink(missing_ok=True)


def remove(location: str) -> None:
    with suppress(FileNotFoundError):
        filesystem(location).rm_file(location)


def gdal_path(location: str) -> str:
    if location.startswith("s3://"):
        return "/vsis3/" + location.removeprefix("s3://")
    return f"/vsicurl/{location}" if location.startswith(("http://", "https://")) else location


def from_gdal_path(path: str) -> str:
    return (
        path.replace("/vsis3/", "s3://", 1) if path.startswith("/vsis3/") else path.removeprefix("/vsicurl/")
    )


def gdal_options() -> dict[str, Any]:
    options: dict[str, Any] = {
        "GDAL_HTTP_MAX_RETRY": 4,
        "GDAL_HTTP_RETRY_DELAY": 0.5,
        "GDAL_HTTP_MERGE_CONSECUTIVE_RANGES": "YES",
    }
    if endpoint := _endpoint():
        # GDAL does not read AWS_ENDPOINT_URL, and would go to AWS.
        parts = urlsplit(endpoint)
        options["AWS_S3_ENDPOINT"] = parts.netloc + parts.path.rstrip("/")
        options["AWS_HTTPS"] = "YES" if parts.scheme == "https" else "NO"
        options["AWS_VIRTUAL_HOSTING"] = "FALSE"
    return options


def _endpoint() -> str | None:
    """The custom S3 endpoint, whether it was given in the AWS tools' way or in GDAL's."""
    url = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    host = os.environ.get("AWS_S3_ENDPOINT")
    if url or not host or is_url(host):
        return url or host
    return f"{'http' if os.environ.get('AWS_HTTPS', '').upper() == 'NO' else 'https'}://{host}"
