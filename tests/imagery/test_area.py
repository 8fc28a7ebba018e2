"""`--aoi` and `--gsd`."""

import json

import geopandas
import numpy as np
import pytest
import rasterio
import shapely
from support.scenes import boxes_of, ground, plant, planted_scene, same_boxes, write

import msr_batch
from msr_batch.imagery.places.area import Area

TRIANGLE = shapely.Polygon([(100, 100), (905.5, 100), (100, 905.5)])


def inside(boxes, shape):
    return boxes[shapely.contains_xy(shape, *((boxes[:, :2] + boxes[:, 2:]) / 2).T)]


@pytest.mark.parametrize(
    "way", [{}, {"scorer": "msr", "budget": 0.5, "no_audit": True}], ids=["exhaustive", "packed"]
)
def test_an_area_limits_the_results_and_the_reading(run, tmp_path, way):
    scene, boxes = planted_scene(tmp_path / "scene.tif", 4096, 700)
    write(scene, plant(ground(4096, 4096), boxes), compress="deflate", zlevel=1)
    with rasterio.open(scene) as file, scene.open("r+b") as content:
        content.seek(int(file.get_tag_item("BLOCK_OFFSET_12_3", "TIFF", 1)))
        content.write(bytes(999))  # reading this block fails
    on_map = shapely.transform(TRIANGLE, lambda points: points * (0.5, -0.5) + (500_000, 5_000_000))
    geopandas.GeoSeries([on_map], crs=32631).to_crs(4326).to_file(tmp_path / "area.geojson")
    result = run(scene, aoi=tmp_path / "area.geojson", **way)
    assert same_boxes(result, inside(boxes, TRIANGLE)) and result.report["detections"] > 8
    assert result.report["slices"] < 20
    with pytest.raises(msr_batch.MsrBatchError, match=r"cannot read .*scene\.tif at \(\d+, \d+"):
        run(scene, **way)


def test_a_box_in_degrees_metres_or_pixels(run, tmp_path):
    scene, boxes = planted_scene(tmp_path / "scene.tif", 1024, 40)
    metres = 500_000, 4_999_760, 500_240, 5_000_000
    degrees = geopandas.GeoSeries([shapely.box(*metres)], crs=32631).to_crs(4326).total_bounds
    for aoi in (degrees, metres, "500000, 4999760, 500240, 5000000, epsg:32631", "0 0 480 480 px"):
        assert same_boxes(run(scene, aoi=aoi), inside(boxes, shapely.box(0, 0, 480, 480)))
    with pytest.raises(msr_batch.MsrBatchError, match="touches no scene"):
        run(scene, aoi=degrees[[1, 0, 3, 2]])


def test_an_area_across_the_antimeridian(run, tmp_path):
    boxes = [(100, 100, 120, 120), (480, 100, 500, 120), (560, 100, 580, 120)]
    place = {"crs": "EPSG:4326", "transform": rasterio.Affine(0.001, 0, 179.5, 0, -0.001, 10)}
    scene = write(tmp_path / "scene.tif", plant(ground(900, 300), boxes), **place)
    assert same_boxes(run(scene, aoi="179.9,9,-179.9,11"), boxes[1:])


@pytest.mark.parametrize(
    ("crs", "transform", "gsd", "size"),
    [
        ("EPSG:32631", (0.5, 0, 500_000, 0, -0.5, 5e6), 1, (40, 20)),
        ("EPSG:32631", (0.5, 0, 500_000, 0, -0.5, 5e6), 0.3, (133, 67)),
        ("EPSG:4326", (1e-5, 0, 10, 0, -1e-5, 60), 1, (45, 45)),  # a degree of longitude is half as long here
        ("EPSG:3857", (1, 0, 0, 0, -1, 8_399_738), 1, (40, 20)),  # and so is this map's metre
    ],
)
def test_the_detector_sees_the_asked_resolution_and_boxes_stay_in_the_sources_pixels(
    run, tmp_path, crs, transform, gsd, size
):
    def measure(rgb):
        y, x = np.nonzero(rgb[..., 0] > 165)
        return (
            [(x.min(), y.min(), x.max() + 1, y.max() + 1, (np.ptp(x) + 1) * 1000 + np.ptp(y) + 1, 0)]
            if len(x)
            else []
        )

    scene = write(
        tmp_path / "scene.tif",
        plant(ground(300, 200), [(100, 60, 180, 100)]),
        crs=crs,
        transform=rasterio.Affine(*transform),
    )
    result = run(scene, detector=measure, gsd=gsd, input_size=512)
    np.testing.assert_allclose(divmod(result.detections["score"][0].as_py(), 1000), size, atol=1.1)
    np.testing.assert_allclose(boxes_of(result), [(100, 60, 180, 100)], atol=1)


def ring(x, side=100):
    return [[x, 0], [x + side, 0], [x + side, side], [x, side], [x, 0]]


def polygon(*rings, kind="Polygon"):
    return {"type": kind, "coordinates": rings}


def feature(geometry, kind="Feature"):
    return {"type": kind, "properties": None, "geometry": geometry}


def with_second(path, second):
    first = feature(polygon(ring(0)))
    collection = {"type": "FeatureCollection", "features": [first, second]}
    path.write_text(
        "\n".join(map(json.dumps, [first, second] if path.suffix == ".geojsonl" else [collection]))
    )
    return str(path)


HOLED = [[200, 0], [300, None], [300, 100], [200, 100], [200, 0]]
READABLE = {
    "type in another case": feature(polygon(ring(200), kind="POLYGON"), "feature"),
    "no type": {"geometry": polygon(ring(200))},
    "bare geometry": polygon(ring(200)),
    "open ring": feature(polygon(ring(200)[:-1])),
    "numbers as text, and heights": feature(polygon([[str(x), str(y), 5] for x, y in ring(200)])),
    "parts that overlap": feature(polygon([ring(200)], [ring(220, 50)], kind="MultiPolygon")),
    "collection": feature({"type": "GeometryCollection", "geometries": [polygon(ring(200))]}),
}
UNREADABLE = {
    "null coordinate": feature(polygon(HOLED)),
    "in one part": feature(polygon([ring(400)], [HOLED], kind="MultiPolygon")),
    "in a hole": feature(polygon(ring(150, 300), HOLED)),
    "null part": feature(polygon([ring(400)], None, kind="MultiPolygon")),
    "NaN": feature(polygon([[x, np.nan if y is None else y] for x, y in HOLED])),
    "too few brackets": feature(polygon(*ring(200))),
    "line": feature(polygon(*ring(200), kind="LineString")),
    "point": feature(polygon(200, 0, kind="Point")),
    "misspelt": feature(polygon(ring(200), kind="Poligon")),
    "flat": feature(polygon([[200, 0], [300, 0], [400, 0]])),
    "null geometry": feature(None),
    "no geometry": {"type": "Feature", "Geometry": polygon(ring(200))},
}


@pytest.mark.parametrize("name", READABLE)
def test_a_feature_with_one_meaning_is_read(tmp_path, name):
    area = Area.read(with_second(tmp_path / "area.geojson", READABLE[name]))
    assert shapely.union_all(area.shapes).equals(shapely.box(0, 0, 100, 100) | shapely.box(200, 0, 300, 100))


@pytest.mark.parametrize("file", ["area.geojson", "area.geojsonl"])
@pytest.mark.parametrize("name", UNREADABLE)
def test_any_other_feature_is_refused_by_its_number(tmp_path, name, file):
    with pytest.raises(msr_batch.MsrBatchError, match=r"area\.geojsonl?: feature 2 "):
        Area.read(with_second(tmp_path / file, UNREADABLE[name]))


@pytest.mark.parametrize("second", [None, shapely.Point(3, 45), shapely.box(45, 100, 45.1, 100.1)])
def test_so_it_is_in_other_formats(tmp_path, second):
    geopandas.GeoSeries([shapely.box(3, 45, 3.1, 45.1), second], crs=4326).to_file(tmp_path / "area.gpkg")
    with pytest.raises(msr_batch.MsrBatchError, match="feature 2 "):
        Area.read(str(tmp_path / "area.gpkg"))
