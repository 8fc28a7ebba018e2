"""What `run` returns."""

import io
import json
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from msr_batch import storage
from msr_batch.errors import without_secrets
from msr_batch.report.words import headline

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True, repr=False)
class Result:
    out: str
    report: dict[str, Any]  # as in report.json
    _location: str = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_location", storage.absolute(self.out))

    @property
    def detections(self) -> "pa.Table":
        import pyarrow.parquet as pq

        return pq.read_table(io.BytesIO(storage.read_bytes(f"{self._location}/detections.parquet")))

    def to_json(self) -> str:
        return json.dumps(self.report, indent=2, allow_nan=False)

    def __repr__(self) -> str:
        files = f"Wrote detections.parquet and report.html to {without_secrets(self.out)}"
        return "\n".join([*headline(self.report), files])
