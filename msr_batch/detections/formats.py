"""Write a layer of detections, batch by batch, in the formats that GIS programs and spreadsheets read."""

import csv
import json
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import shapely
from pyproj import CRS

from msr_batch.detections.georeference import is_on_earth
from msr_batch.errors import SettingsError
from msr_batch.imagery.places.antimeridian import TURN, near
from msr_batch.imagery.places.georeference import LON_LAT, reproject

Batches = Iterable[pa.Table]
_ONLY_IN_PARQUET = ("bbox", "outline_px")
_FORMULA = frozenset("=+-@\t\r")


def check_geojson(crs: str | None) -> None:
    if crs and not is_on_earth(crs):
        raise SettingsError("GeoJSON holds only places on Earth, and the scenes' CRS has none; use gpkg")


def write_parquet(path: Path, schema: pa.Schema, batches: Batches, crs: CRS | None) -> None:
    geo = json.loads(schema.metadata[b"geo"])
    geo["columns"]["geometry"].pop("bbox", None)  # which was that of all rows
    geo["columns"]["geometry"]["geometry_types"] = _kinds(schema)
    schema = schema.with_metadata(schema.metadata | {b"geo": json.dumps(geo)})
    with pq.ParquetWriter(path, schema, compression="zstd") as writer:
        for rows in batches:
            writer.write_table(rows)


def write_geojson(path: Path, schema: pa.Schema, batches: Batches, crs: CRS | None) -> None:
    """Its coordinates can only be longitude and latitude, so what has none gets no geometry."""
    check_geojson(wkt := crs.to_wkt() if crs else None)

    def on_globe(shapes: np.ndarray) -> np.ndarray:
        if not wkt:
            return np.full(len(shapes), None)
        points, owner = shapely.get_coordinates(shapes, return_index=True)
        points = np.column_stack(reproject(wkt, LON_LAT, *points.T))
        lost = ~np.isfinite(points).all(axis=1)  # such as past the edge of a geostationary disk
        shapes[owner[lost]] = None
        return _parted(shapely.set_coordinates(shapes, points[~np.isin(owner, owner[lost])]))

    options = {"RFC7946": "YES", "COORDINATE_PRECISION": "9"}
    _write_with_gdal(
        path, schema, batches, on_globe, "Unknown", driver="GeoJSON", crs="EPSG:4326", layer_options=options
    )


def _parted(shapes: np.ndarray) -> np.ndarray:
    """The same from -180 to 180 degrees, in two parts where one lies across the antimeridian."""
    points, owner = shapely.get_coordinates(shapes, return_index=True)
    firsts = points[np.searchsorted(owner, owner), 0]
    points[:, 0] = firsts + near(points[:, 0] - firsts, 0)
    wests = shapely.bounds(shapely.set_coordinates(shapes, points))[:, 0]
    points[:, 0] -= (wests[owner] + 180) // TURN * TURN
    shapes = shapely.set_coordinates(shapes, points)
    for index in np.unique(owner[points[:, 0] > 180]):
        whole = shapely.make_valid(shapes[index])
        west, east = (whole & shapely.box(x, -90, x + TURN, 90) for x in (-180, 180))
        shapes[index] = west | shapely.transform(east, lambda points: points - (TURN, 0))
    return shapes


def write_geopackage(path: Path, schema: pa.Schema, batches: Batches, crs: CRS | None) -> None:
    kinds = _kinds(schema)
    kind = (
        kinds[0] if len(kinds) == 1 else "MultiPolygon" if kinds == ["MultiPolygon", "Polygon"] else "Unknown"
    )

    def promoted(shapes: np.ndarray) -> np.ndarray:
        single = shapely.get_type_id(shapes) == shapely.GeometryType.POLYGON
        shapes[single] = shapely.multipolygons(shapes[single, None])
        return shapes

    change = promoted if kind == "MultiPolygon" else None
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # that pixels have no CRS
        _write_with_gdal(path, schema, batches, change, kind, driver="GPKG", crs=crs and crs.to_wkt())


def write_csv(path: Path, schema: pa.Schema, batches: Batches, crs: CRS | None) -> None:
    name = crs.to_string() if crs and crs.to_authority() else ""
    with table_writer(path, [*_flat(schema.empty_table()).column_names, "crs"]) as write_rows:
        for rows in batches:
            columns = _flat(rows).to_pydict()
            columns["geometry"] = shapely.to_wkt(shapely.from_wkb(columns["geometry"]), rounding_precision=-1)
            write_rows(zip(*columns.values(), [name] * len(rows), strict=True))


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    with table_writer(path, header) as write_rows:
        write_rows(rows)


@contextmanager
def table_writer(path: Path, header: Sequence[str]) -> Iterator[Callable[[Iterable[Sequence[Any]]], None]]:
    """A spreadsheet would run text that starts like a formula, so that gets an apostrophe."""

    def as_text(row: Sequence[Any]) -> list[Any]:
        return [
            f"'{each}" if isinstance(each, str) and each.lstrip(" ")[:1] in _FORMULA else each for each in row
        ]

    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(as_text(header))
        yield lambda rows: table.writerows(map(as_text, rows))


def _kinds(schema: pa.Schema) -> list[str]:
    """A reviewer may have drawn boxes, whatever the detector gave."""
    kinds = json.loads(schema.metadata[b"geo"])["columns"]["geometry"]["geometry_types"]
    return sorted({*kinds, *["Polygon"] * ("review" in schema.names)})


def _write_with_gdal(
    path: Path,
    schema: pa.Schema,
    batches: Batches,
    change: Callable[[np.ndarray], np.ndarray] | None,
    kind: str,
    **options: Any,
) -> None:
    import pyogrio

    failures: list[BaseException] = []

    def flattened() -> Iterator[pa.RecordBatch]:
        try:
            for rows in map(_flat, batches):
                if change:
                    shapes = shapely.to_wkb(change(shapely.from_wkb(rows["geometry"].to_numpy())))
                    rows = _with_column(rows, "geometry", pa.array(shapes, pa.binary()))
                yield from rows.to_batches()
        except BaseException as error:  # which GDAL would swallow, Ctrl-C included
            failures.append(error)

    stream = pa.RecordBatchReader.from_batches(_flat(schema.empty_table()).schema, flattened())
    pyogrio.write_arrow(stream, path, "detections", geometry_name="geometry", geometry_type=kind, **options)
    if failures:
        raise failures[0]


def _flat(rows: pa.Table) -> pa.Table:
    """Lists are no field type in most programs."""
    rows = rows.select([name for name in rows.column_names if name not in _ONLY_IN_PARQUET])
    for name in [field.name for field in rows.schema if pa.types.is_list(field.type)]:
        text = [row and " ".join(f"{value:.2f}" for value in row) for row in rows[name].to_pylist()]
        rows = _with_column(rows, name, pa.array(text, pa.string()))
    return rows.replace_schema_metadata()


def _with_column(rows: pa.Table, name: str, values: pa.Array) -> pa.Table:
    return rows.set_column(rows.column_names.index(name), name, values)
