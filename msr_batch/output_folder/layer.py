"""Read a result's GeoParquet, which is one file or a folder of parts."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq
import pyproj

from msr_batch import storage
from msr_batch.detections.parquet import FORMAT_VERSION
from msr_batch.errors import OutputError, explained

if TYPE_CHECKING:
    from geopandas import GeoDataFrame


class Layer:
    """Its rows are in the order of the parts' names."""

    def __init__(self, location: str) -> None:
        self.location = location

    @cached_property
    def parts(self) -> list[str]:
        if not storage.retried(self.location, lambda: storage.filesystem(self.location).isdir(self.location)):
            return [self.location]
        names = (name for name in storage.list_folder(self.location) if name[0] not in "._")
        return [f"{self.location}/{name}" for name in names if name.endswith(".parquet")]

    @cached_property
    def schema(self) -> pa.Schema:
        if not self.parts:
            raise OutputError(f"{self.location} is a folder with no Parquet files in it")
        with self._opened(self.parts[0]) as file:
            schema = file.schema_arrow
        metadata = schema.metadata or {}
        if json.loads(metadata.get(b"msr_batch", "{}")).get("version", 0) > FORMAT_VERSION:
            raise OutputError(f"a newer msr-batch wrote {self.location}; upgrade to read it")
        if b"geo" not in metadata:
            raise OutputError(
                f"{self.parts[0]} is not GeoParquet: it has no geo metadata, as when another program has "
                "saved it as a plain table; save it as GeoParquet, or run again"
            )
        return schema

    @cached_property
    def crs(self) -> pyproj.CRS | None:
        crs = json.loads(self.schema.metadata[b"geo"])["columns"]["geometry"].get("crs", "OGC:CRS84")
        return crs and pyproj.CRS.from_user_input(crs)

    def batches(self, columns: Sequence[str] | None = None, rows: int = 2**15) -> Iterator[pa.Table]:
        """Only one is in memory at a time."""
        for part in self.parts:
            with self._opened(part) as file:
                for batch in file.iter_batches(rows, columns=columns, use_threads=False):
                    yield pa.Table.from_batches([batch])

    def read(self, columns: Sequence[str] | None = None) -> pa.Table:
        empty = self.schema.empty_table()
        return pa.concat_tables([empty if columns is None else empty.select(columns), *self.batches(columns)])

    def frame(self, rows: pa.Table) -> GeoDataFrame:
        import geopandas

        geometry = geopandas.GeoSeries.from_wkb(rows["geometry"].to_numpy(), crs=self.crs)
        rows = rows.drop_columns({"bbox"} & set(rows.column_names))  # which only speeds up queries
        return geopandas.GeoDataFrame(rows.to_pandas(), geometry=geometry)

    @contextmanager
    def _opened(self, part: str) -> Iterator[pq.ParquetFile]:
        with explained(OutputError, f"cannot read {part}"):
            file = storage.retried(part, lambda: storage.filesystem(part).open(part))
        with file, explained(OutputError, f"cannot read {part}"):
            yield pq.ParquetFile(file, pre_buffer=False)
