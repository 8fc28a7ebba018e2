"""Verdicts, and their files in the output folder.

Each sitting writes a file of its own, so that two people never overwrite each other.
"""

import json
import os
import time
import uuid
from datetime import UTC, datetime
from typing import Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from msr_batch import storage
from msr_batch.errors import OutputError, explained

FORMAT_VERSION = 1
FOLDER = "reviews"
_ENDING = ".verdicts.jsonl"
Kind = Literal["right", "wrong", "relabelled", "drawn", "withdrawn"]


class Verdict(BaseModel):
    """It names a place and not a row, so that it outlives the run that it was given on."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    key: str  # of those that share one, the latest holds
    kind: Kind
    source: str
    file: str | None = None  # where the source was, should a later run name it differently
    box: tuple[float, float, float, float]  # in the source's pixels
    corners: tuple[float, ...] | None = None  # if the box is turned
    label: str  # the detector's, or that of a drawn object
    new_label: str | None = None
    geometry: str | None = None  # of a drawn object, as WKT
    crs: str | None = None
    size_m: tuple[float, float] | None = None  # its sides on the ground
    time: AwareDatetime = Field(default_factory=lambda: datetime.now(UTC))


def read_verdicts(out: str) -> list[Verdict]:
    """Those that hold, the latest first."""
    with explained(OutputError, f"cannot read {out}/{FOLDER}"):
        names = [name for name in storage.list_folder(f"{out}/{FOLDER}") if name.endswith(_ENDING)]
    given = [verdict for name in names for verdict in _read(f"{out}/{FOLDER}/{name}")]
    latest = {verdict.key: verdict for verdict in sorted(given, key=lambda verdict: verdict.time)}
    holding = (verdict for verdict in latest.values() if verdict.kind != "withdrawn")
    return sorted(holding, key=lambda verdict: verdict.time, reverse=True)


def _read(location: str) -> list[Verdict]:
    with explained(OutputError, f"cannot read the verdicts in {location}"):
        head, *lines = filter(bytes.strip, storage.read_bytes(location).splitlines())
        if json.loads(head)["version"] > FORMAT_VERSION:
            raise OutputError(f"a newer msr-batch wrote {location}; upgrade to read it")
        return list(map(Verdict.model_validate_json, lines))


class Sitting:
    """The file of one opening of the viewer. It appears with the first verdict."""

    def __init__(self, out: str) -> None:
        name = f"{time.strftime('%Y-%m-%d-%H%M%S', time.gmtime())}-{uuid.uuid4().hex[:8]}{_ENDING}"
        self._location = f"{out}/{FOLDER}/{name}"
        self._content = json.dumps({"version": FORMAT_VERSION}).encode() + b"\n"

    def save(self, verdict: Verdict) -> None:
        """The whole file is replaced, since S3 cannot append and a crash must leave no half line."""
        content = self._content + verdict.model_dump_json(exclude_none=True).encode() + b"\n"
        with (
            explained(OutputError, f"cannot save the verdict in {self._location}"),
            storage.writing(self._location) as path,
            path.open("wb") as file,
        ):
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        self._content = content
