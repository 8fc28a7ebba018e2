"""Targets at known places on the map, read back from each format by another reader."""

import csv
import json
import sqlite3
from pathlib import Path

import cv2
import geopandas
import numpy as np
import pyproj
import pytest
import shapely
from pycocotools.coco import COCO
from rasterio import Affine
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC
from support.scenes import DETECTORS, TRANSFORM, boxes_of, ground, plant, planted_scene, write

import msr_batch
from msr_batch import storage
from msr_batch.search.recall import stands_out

pytestmark = pytest.mark.usefixtures("unstored")
BOX, MIDDLE = (200, 100, 240, 120), (220, 110)
PIXELS = plant(ground(400, 300), [BOX])
TURNED = Affine.translation(500_000, 5_000_000) * Affine.rotation(30) * Affine.scale(2, -2)
MARS = "+proj=eqc +R=3396190"
TRANSFORMS = {
    "north up": ("EPSG:32631", TRANSFORM),
    "rotated": ("EPSG:32631", TURNED),
    "south up": ("EPSG:32733", Affine(2, 0, 400_000, 0, 2, 7_000_000)),
    "degrees": ("EPSG:4326", Affine(1e-5, 0, -70, 0, -1e-5, -33)),
    "northing first": ("EPSG:31467", Affine(1, 0, 3_500_000, 0, -1, 5_400_000)),
    "past 180 degrees": ("EPSG:4326", Affine(1e-5, 0, 190, 0, -1e-5, 50)),
}


def from_geopackage(path):
    with sqlite3.connect(path) as database:
        return [shapely.from_wkb(blob[40:]) for [blob] in database.execute("select geom from detections")]


def features(out):
    return json.loads(Path(out, "detections.geojson").read_text())["features"]


def centre(polygon):
    return polygon.centroid.coords[0]


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_target_is_within_a_pixel_in_every_format(run, tmp_path, name):
    crs, transform = TRANSFORMS[name]
    result = run(
        write(tmp_path / "scene.tif", PIXELS, crs=crs, transform=transform), format="geojson,gpkg,csv,coco"
    )
    out, layer = Path(result.out), geopandas.read_parquet(f"{result.out}/detections.parquet")
    [row], [feature] = csv.DictReader((out / "detections.csv").open()), features(out)
    ring = shapely.geometry.shape(feature["geometry"])
    assert layer.crs == crs == row["crs"] == geopandas.read_file(out / "detections.gpkg").crs
    assert ring.exterior.is_ccw and layer.geometry[0].exterior.is_ccw and abs(ring.bounds[0]) <= 180
    x, y = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(*centre(ring))
    places = [
        centre(each)
        for each in (
            layer.geometry[0],
            *from_geopackage(out / "detections.gpkg"),
            shapely.from_wkt(row["geometry"]),
        )
    ]
    for place in [*places, (x + 360 * (name == "past 180 degrees"), y)]:
        np.testing.assert_allclose(~transform * place, MIDDLE, atol=0.1)
    assert COCO(out / "detections.coco.json").anns[1]["bbox"] == [200, 100, 40, 20]


def test_control_points_and_rpcs(run, tmp_path):
    points = [GroundControlPoint(y, x, *TURNED * (x, y)) for x in (0, 400) for y in (0, 300)]
    result = run(write(tmp_path / "gcps.tif", PIXELS, transform=None, gcps=points))
    np.testing.assert_allclose(centre(result.to_geodataframe().geometry[0]), TURNED * MIDDLE, atol=0.1)

    def terms(*first):
        return [*first, *[0] * (20 - len(first))]

    # A slanted view: ground that is 100 m higher appears 20 px further right.
    scales = {
        "height_off": 0,
        "height_scale": 100,
        "lat_off": 45,
        "lat_scale": 0.01,
        "long_off": 7,
        "long_scale": 0.01,
    }
    image = {"line_off": 150, "line_scale": 200, "samp_off": 200, "samp_scale": 200}
    sums = {
        "line_num_coeff": terms(0, 0, -1),
        "samp_num_coeff": terms(0, 1, 0, 0.1),
        "line_den_coeff": terms(1),
        "samp_den_coeff": terms(1),
    }
    scene = write(
        tmp_path / "rpcs.tif", PIXELS, transform=None, crs=None, rpcs=RPC(**scales, **image, **sums)
    )
    # In a bucket, they are in a file beside the scene.
    write(
        tmp_path / "bare.tif",
        PIXELS,
        transform=None,
        crs=None,
        rpcs=RPC(**scales, **image, **sums),
        profile="BASELINE",
    )
    storage.filesystem("s3://").mkdir("rpcs")
    for name in ("bare.tif", "bare.RPB"):
        storage.write_bytes(f"s3://rpcs/{name}", (tmp_path / name).read_bytes())
    for source, height in ((scene, None), ("s3://rpcs/bare.tif", 300)):
        result, shift = run(source, height=height), (height or 0) / 5
        expected = 7 + (219.5 - 200 - shift) / 20_000, 45 - (109.5 - 150) / 20_000
        np.testing.assert_allclose(centre(result.to_geodataframe().geometry[0]), expected, atol=0.2 / 20_000)
        assert result.report["scenes"][0]["rpc_height"] == (height or 0)


def test_geojson_parts_a_box_at_the_antimeridian(run, tmp_path):
    x, y = pyproj.Transformer.from_crs(4326, 32660, always_xy=True).transform(180, 50)
    scene = write(
        tmp_path / "scene.tif", PIXELS, crs="EPSG:32660", transform=Affine(1, 0, x - 220, 0, -1, y + 110)
    )
    [feature] = features(run(scene, format="geojson").out)
    parts = shapely.geometry.shape(feature["geometry"]).geoms
    assert sorted(round(centre(part)[0]) for part in parts) == [-180, 180] and all(
        part.area < 1e-6 for part in parts
    )


def test_mars_stays_on_mars(run, tmp_path):
    mars = write(tmp_path / "mars.tif", PIXELS, crs=MARS)
    layer = geopandas.read_file(f"{run(mars, format='gpkg').out}/detections.gpkg")
    assert layer.crs.ellipsoid.semi_major_metre == 3396190 and centre(layer.geometry[0]) == TRANSFORM * MIDDLE
    with pytest.raises(msr_batch.MsrBatchError, match="only places on Earth"):
        run(mars, format="geojson")
    with pytest.raises(msr_batch.MsrBatchError, match="cannot share a map"):
        run([mars, write(tmp_path / "earth.tif", PIXELS)])


def test_scenes_in_several_systems_make_one_layer_and_can_be_merged(run, tmp_path):
    place = pyproj.Transformer.from_crs(32631, 4326, always_xy=True).transform(*TRANSFORM * MIDDLE)
    x, y = pyproj.Transformer.from_crs(4326, 32632, always_xy=True).transform(*place)
    write(tmp_path / "a.tif", PIXELS)
    write(
        tmp_path / "b.tif",
        PIXELS[:, :225],
        crs="EPSG:32632",
        transform=Affine(0.5, 0, x - 110, 0, -0.5, y + 55),
    )
    cv2.imwrite(str(tmp_path / "c.png"), PIXELS)
    layer = run(tmp_path).to_geodataframe()
    assert (
        layer.crs == 4326
        and layer.georeferenced.tolist() == [True, True, False]
        and layer.geometry[2] is None
    )
    assert all(polygon.contains(shapely.Point(place)) for polygon in layer.geometry[:2])
    assert [Path(name).stem for name in run(tmp_path, merge_scenes=True).to_geodataframe().source] == [
        "a",
        "c",
    ]


def test_a_photo_stays_in_pixels_and_names_stay_text(run, tmp_path, monkeypatch):
    def find(rgb):
        return [(20, 10, 60, 30, 1, 0)]

    find.labels = ['=HYPERLINK("x"),\n1']
    monkeypatch.chdir(tmp_path)
    cv2.imwrite("@photo.png", PIXELS[:200, :200])
    result = run("@photo.png", detector=find, format="csv,geojson,chips")
    layer, out = result.to_geodataframe(), Path(result.out)
    assert (
        layer.crs is None and layer.total_bounds.tolist() == [20, 10, 60, 30] and not layer.georeferenced[0]
    )
    assert features(out)[0]["geometry"] is None and features(out)[0]["properties"]["label"] == find.labels[0]
    for name in ("detections.csv", "scenes.csv", "chips/index.csv"):
        [row] = csv.DictReader((out / name).open(newline=""))
        assert row["source"] == "'@photo.png" and row.get("label", "'=").startswith("'=")
    np.testing.assert_array_equal(cv2.imread(str(out / "chips/0000000.png")), PIXELS[:52, 8:72])


def test_exports_replace_only_their_own_files_and_never_go_stale(run, tmp_path):
    scene, out = write(tmp_path / "scene.tif", PIXELS), tmp_path / "out"
    run(scene, out=out)
    (out / "detections.gpkg").write_text("mine")
    for attempt in (
        lambda: msr_batch.export(out, "gpkg"),
        lambda: run(scene, out=out, format="gpkg"),
        lambda: msr_batch.export(out, "csv", scene),
    ):
        with pytest.raises(msr_batch.MsrBatchError, match="exists"):
            attempt()
    msr_batch.export(out, ["geojson", "chips", "csv", "coco"])
    assert len(features(out)) == 1
    run(scene, out=out, min_score=0.95)
    assert (
        not features(out)
        and not list(out.glob("chips/*.png"))
        and (out / "detections.gpkg").read_text() == "mine"
    )


def test_the_searched_area_holds_the_detections_and_matches_the_table(run, tmp_path):
    scene, _ = planted_scene(tmp_path / "scene.tif", 1500, 6)
    result = run(scene, scorer="msr", budget=0.03, no_audit=True)
    searched, [row] = (
        result.searched(),
        csv.DictReader(Path(result.out, "scenes.csv").read_text().splitlines()),
    )
    assert result.to_geodataframe().centroid.within(searched.union_all()).all() and row["detections"] == "6"
    assert 0.03 <= searched.union_all().area / 750**2 == pytest.approx(float(row["share_searched"]), abs=1e-5)
    assert float(row["share_searched"]) < 0.2 and run(scene).report["scenes"][0]["share_searched"] == 1


def test_a_scene_with_more_misses_than_the_rest_is_flagged():
    scenes = np.repeat(np.arange(10), 8)
    assert np.flatnonzero(stands_out(scenes, (scenes == 3) & (np.arange(80) % 2 == 0), 11)).tolist() == [3]
    assert not stands_out(scenes, np.arange(80) % 4 == 0, 11).any()


@pytest.mark.parametrize(
    "way", [{}, {"scorer": "msr", "budget": 0.3, "no_audit": True}], ids=["exhaustive", "packed"]
)
def test_turned_boxes_stay_turned_and_side_by_side_ships_stay_apart(run, tmp_path, way):
    ships = [((x + 14 * n, 215 - 14 * n), (90, 10), 45) for x in (215, 600) for n in range(3)]
    ships.append(((620, 700), (500, 14), -20))  # longer than a slice
    pixels = ground(1000, 900)
    for ship in ships:
        cv2.fillPoly(pixels, [np.rint(cv2.boxPoints(ship) - 0.5).astype(np.int32)], (250, 250, 250))
    result = run(
        write(tmp_path / "scene.tif", pixels), detector=f"{DETECTORS}:ships", format="coco,gpkg,yolo", **way
    )
    layer = result.to_geodataframe()
    assert len(layer) == len(ships) and (np.ptp(boxes_of(result).reshape(-1, 2, 2), axis=1) > 60).all()
    for ship in ships:
        planted = shapely.Polygon([TRANSFORM * tuple(point) for point in cv2.boxPoints(ship).tolist()])
        assert (layer.intersection(planted).area / layer.union(planted).area).max() > 0.75
    tiles = [path.read_text().splitlines() for path in Path(result.out).glob("yolo/labels/*/*")]
    assert all(tiles) and {len(line.split()) for lines in tiles for line in lines} == {9}
