"""Outlines, points, key points, ids and measures, as a run writes them."""

import json

import geopandas
import numpy as np
import pyarrow.parquet as pq
import pyproj
import pytest
import shapely
from rasterio import Affine
from shapely import affinity
from support import outlines
from support.outlines import disc, draw, ell, ious, ring
from support.scenes import TRANSFORM, ground, plant, scatter, scene_of, write

from msr_batch.detections.parquet import write_detections
from msr_batch.detections.sightings import DETECTION, with_details

pytestmark = pytest.mark.usefixtures("unstored")
MASKS, POINTS, POSES = (f"{outlines.__file__}:{name}" for name in ("masks", "points", "poses"))
BOTH_WAYS = pytest.mark.parametrize(
    "way", [{"recall": 1}, {"scorer": "msr", "budget": 0.15}], ids=["all", "selected"]
)
FEW = [disc(200, 210, 90), ring(420, 400, 330), ell(90, 480, 120, 30), disc(420, 400, 60)]


def drawn(path, shapes, side=640, **options):
    return write(path, draw(ground(side, side), shapes), **options)


def in_pixels(result):
    return shapely.from_wkb(result.detections["outline_px"].to_numpy())


def on_map(shapes):
    return [affinity.affine_transform(shape, TRANSFORM.to_shapely()) for shape in shapes]


def assert_each_once(truth, found, least=0.95):
    assert len(found) == len(truth) and ious(truth, np.asarray(found)).min() >= least
    assert shapely.is_valid(found).all()


@BOTH_WAYS
def test_shapes_across_seams_and_tile_corners_come_out_once(run, tmp_path, way):
    large = [ring(1024, 1024, 900), disc(1024, 1024, 200), ell(3072, 1024, 900), disc(2048, 3072, 900)]
    large += [ring(4096, 4096, 400), ell(600, 2400, 600, 30)]
    places = scatter(4400, 4400, 40, spacing=330)[:, :2] + 50
    small = [(disc, ring, ell)[number % 3](x, y, 80) for number, (x, y) in enumerate(places)]
    truth = large + [each for each in small if not shapely.dwithin(each, large, 3).any()]
    result = run(drawn(tmp_path / "scene.tif", truth, 4400), detector=MASKS, tile_size=1024, **way)
    layer = result.to_geodataframe()
    assert (result.report["scenes"][0]["share_searched"] < 0.8) == ("budget" in way)
    assert_each_once(on_map(truth), layer.geometry)
    assert_each_once(truth, in_pixels(result))
    assert set(layer.geom_type) == {"Polygon"} and layer.exterior.is_ccw.all()
    assert np.abs(shapely.bounds(in_pixels(result)) - layer.loc[:, "x_min":"y_max"].to_numpy()).max() <= 1


@pytest.mark.parametrize("way", [{"octaves": 2}, {"gsd": 0.25}], ids=str)
def test_outlines_are_in_the_files_pixels_at_any_scale(run, tmp_path, way):
    pixels = draw(ground(640, 640) // 8, FEW[:3])
    pixels[pixels[..., 1] == 230] = 255  # resampling would blend the reds that tell neighbours apart
    result = run(
        write(tmp_path / "scene.tif", pixels), detector=f"{outlines.__file__}:bright", recall=1, **way
    )
    assert_each_once(FEW[:3], in_pixels(result), 0.93)
    assert_each_once(on_map(FEW[:3]), result.to_geodataframe().geometry, 0.93)


def test_in_a_mosaic_outlines_and_key_points_are_in_their_files_pixels(run, tmp_path):
    pixels = draw(ground(640, 640), FEW)
    for x in (0, 320):
        write(tmp_path / f"{x}.tif", pixels[:, x : x + 320], transform=TRANSFORM * Affine.translation(x, 0))
    result = run(tmp_path, detector=MASKS, recall=1)
    shifts = [320 * name.endswith("320.tif") for name in result.detections["source"].to_pylist()]
    assert_each_once(FEW, list(map(affinity.translate, in_pixels(result), shifts, strict=True)))
    assert_each_once(on_map(FEW), result.to_geodataframe().geometry)
    posed = run(tmp_path, detector=POSES, recall=1).to_geodataframe().query("x_max - x_min == 60")
    assert posed["keypoints"].item().tolist() == [70, 370, 1, 130, 430, 1] and "outline_px" not in posed


def test_overlapping_scenes_and_an_area_go_by_the_outlines(run, tmp_path):
    pixels = draw(ground(640, 640), truth := [ring(300, 300, 200), disc(300, 300, 130), disc(80, 80, 60)])
    write(tmp_path / "a.tif", pixels)
    write(tmp_path / "b.tif", pixels[:, 150:], transform=TRANSFORM * Affine.translation(150.3, 0))
    geopandas.GeoSeries(on_map([shapely.box(140, 0, 640, 640)]), crs=32631).to_file(
        area := tmp_path / "area.gpkg"
    )
    result = run(
        [tmp_path / "a.tif", tmp_path / "b.tif"], detector=MASKS, recall=1, merge_scenes=True, aoi=area
    )
    assert_each_once(on_map(truth[:2]), result.to_geodataframe().geometry)


@BOTH_WAYS
def test_points_come_out_once_and_the_audit_matches_them(run, tmp_path, way):
    truth = np.vstack([scatter(3000, 3000, 150, side=10) + 30, [0, 0, 10, 10]])
    result = run(write(tmp_path / "scene.tif", plant(ground(3000, 3000), truth)), detector=POINTS, **way)
    layer = result.to_geodataframe()
    assert sorted(layer[["x_min", "y_max"]].values.tolist()) == sorted((truth[:, :2] + 5).tolist())
    assert (layer.geometry.x == 500_000 + layer["x_max"] / 2).all() and layer["area_m2"].isna().all()
    if "budget" in way:
        assert (
            result.report["scenes"][0]["share_searched"] < 0.8 and result.report["recall"]["estimate"] > 0.98
        )


def written(path, found, scenes):
    write_detections(str(path), found, scenes, {})
    return geopandas.read_parquet(path)


def detections(shapes, scene=0):
    found = with_details(np.zeros(len(shapes), DETECTION))
    found["scene"], found["box"], found["turned"], found["outline"] = (
        scene,
        shapely.bounds(shapes),
        np.nan,
        shapes,
    )
    return found


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:32631", TRANSFORM * Affine.rotation(30)),
        ("EPSG:3857", Affine(1, 0, 0, 0, -1, 9e6)),
        ("EPSG:2263", Affine(2, 0, 1e6, 0, -3, 2e5)),
        ("EPSG:4326", Affine(1e-5, 0, 179.9995, 0, -1e-5, 60)),
    ],
)
def test_areas_and_lengths_are_in_metres_on_the_ground(tmp_path, crs, transform):
    scene = scene_of(write(tmp_path / "scene.tif", ground(200, 200), crs=crs, transform=transform))
    found = detections([ring(60, 60, 80), shapely.box(10, 120, 190, 130), shapely.box(5, 5, 10, 100)])
    found["outline"][2] = None
    layer, geod = written(tmp_path / "found.parquet", found, [scene]), pyproj.Geod(ellps="WGS84")
    places = layer.to_crs(4326).geometry
    assert layer["area_m2"].tolist() == pytest.approx(
        [geod.geometry_area_perimeter(each)[0] for each in places], 1e-3
    )
    sides = [max(geod.line_lengths(*each.exterior.xy)) for each in places[1:]]
    assert layer["length_m"][1:].tolist() == pytest.approx(sides, 1e-3)


def test_an_id_depends_only_on_its_own_detection(tmp_path):
    scenes = [scene_of(write(tmp_path / name, ground(64, 64))) for name in ("a.tif", "b.tif")]
    shapes = [disc(20, 20, 10), disc(20, 20, 10), disc(21, 20, 10), disc(20, 20, 10)]
    alone, both = detections(shapes), np.concatenate([detections(shapes), detections(shapes, 1)])
    alone["label"][3] = both["label"][7] = 5
    both["box"] += 0.01
    first = written(tmp_path / "alone.parquet", alone, scenes[1:])
    second = written(tmp_path / "both.parquet", both, scenes)
    assert second["id"].is_unique and second["id"][4:].tolist() == first["id"].tolist()
    assert first["class_id"].tolist() == [0, 0, 0, 5]


def test_readers_can_filter_by_the_bbox_column(tmp_path):
    scene, path = scene_of(drawn(tmp_path / "scene.tif", FEW)), tmp_path / "found.parquet"
    layer = written(path, detections(FEW), [scene])
    assert [
        list(row.values()) for row in pq.read_table(path)["bbox"].to_pylist()
    ] == layer.bounds.values.tolist()
    assert geopandas.read_parquet(path, bbox=on_map(FEW)[2].bounds)["id"].tolist() == [layer["id"][2]]
    assert json.loads(pq.read_schema(path).metadata[b"msr_batch"]) == {"version": 2}
