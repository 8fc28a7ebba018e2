"""`--exclude`, and the forms that an area can have."""

import json
import shlex
import time
from pathlib import Path

import geopandas
import numpy as np
import pytest
import shapely
from support.scenes import SQUARES, ground, plant, planted_scene, same_boxes, scatter, scene_of, write
from support.stac import stac_server

import msr_batch
from msr_batch import storage
from msr_batch.config import SceneOptions, Settings
from msr_batch.imagery.describing import describe_all
from msr_batch.imagery.places.area import Area

WEST = shapely.box(500_000, 4_999_000, 500_120, 5_000_000)  # the first 240 columns
PACKED = {"scorer": "msr", "budget": 0.9, "no_audit": True}


def placed(path, **options):
    return describe_all([scene_of(path).source], SceneOptions.parse(**options))[0][0]


@pytest.mark.parametrize("way", [{}, PACKED], ids=["exhaustive", "packed"])
def test_areas_are_left_out_and_the_command_says_so(run, tmp_path, way):
    scene, boxes = planted_scene(tmp_path / "scene.tif", 768, 40)
    west = geopandas.GeoDataFrame(geometry=[WEST], crs=32631).to_crs(4326)
    result = run(scene, exclude=[west, (0, 0, 768, 150, "px")], **way)
    assert same_boxes(result, boxes[(boxes[:, :2] > (240, 150)).all(axis=1)])
    out = Path(result.out)
    report = json.loads((out / "report.json").read_text())
    words = shlex.split(report["command"])
    typed = [words[index + 1] for index, word in enumerate(words) if word == "--exclude"]
    assert typed == report["settings"]["exclude"] and len(typed) == 2
    assert placed(scene, exclude=typed).excluded.area == pytest.approx(768**2 - 528 * 618)
    assert "exclude" not in Settings.parse(sources="a", out="b", detector="c", exclude=typed).reusable()
    assert (out / "scenes.zarr").exists() or not way


def test_no_piece_of_an_excluded_object_is_left_and_one_that_only_touches_is_whole(run, tmp_path):
    boxes = [(60, 40, 330, 70), (190, 120, 460, 150)]  # longer than a slice
    scene = write(tmp_path / "scene.tif", plant(ground(600, 200), boxes))
    for area in ({"exclude": "0,0,215,200,px"}, {"aoi": "215,0,600,200,px"}):
        assert same_boxes(run(scene, **area), boxes[1:])


def test_what_is_left_out_is_not_given_to_the_detector(run, tmp_path):
    scene, _ = planted_scene(tmp_path / "scene.tif", 1024, 10)
    assert run(scene, aoi="0,0,1024,300,px", exclude="300,0,1024,1024,px").report["slices"] == 4
    with pytest.raises(msr_batch.MsrBatchError, match="--exclude leaves nothing"):
        run(scene, aoi=WEST, exclude="0,0,300,1024,px")


def test_last_years_detections_leave_only_the_new_ones(run, tmp_path):
    boxes = scatter(512, 512, 20)
    years = [
        write(tmp_path / f"{count}.tif", plant(ground(512, 512), boxes[:count])) for count in (0, 15, 20)
    ]
    found = None
    for scene, new in zip(years, (boxes[:0], boxes[:15], boxes[15:]), strict=True):
        result = run(scene, exclude=found)
        assert same_boxes(result, new)
        found = f"{result.out}/detections.parquet"


def test_detections_in_pixels_apply_to_their_own_scene(run, tmp_path):
    boxes, nowhere = scatter(300, 300, 2), {"crs": None, "transform": None}
    scenes = [write(tmp_path / f"{n}.tif", plant(ground(300, 300), [boxes[n]]), **nowhere) for n in (0, 1)]
    found = f"{run(scenes).out}/detections.parquet"
    write(scenes[0], plant(ground(300, 300), boxes), **nowhere)
    assert same_boxes(run(scenes, exclude=found), boxes[1:])


def test_thousands_of_polygons(tmp_path):
    x, y = np.mgrid[:100, :100].reshape(2, -1) * 2.5
    squares = geopandas.GeoSeries(shapely.box(x, y, x + 1, y + 1), crs=32631).translate(500_000, 4_999_750)
    scene = placed(write(tmp_path / "scene.tif", ground(500, 500)), exclude=squares.to_crs(4326))
    assert scene.area is None and scene.share_wanted == pytest.approx(1 - 40_000 / 500**2)


def test_an_area_from_python_or_a_server(s3, tmp_path):
    scene, metres = write(tmp_path / "scene.tif", ground(300, 100)), geopandas.GeoSeries([WEST], crs=32631)
    degrees = metres.to_crs(4326)
    storage.filesystem("s3://").mkdir("areas")
    for name in ("a.geojson", "a.gpkg", "a.shp"):
        degrees.to_file(tmp_path / name)
    for path in tmp_path.glob("a.*"):
        storage.filesystem("s3://").pipe_file(f"areas/{path.name}", path.read_bytes())
    remote = [f"s3://areas/a.{ending}" for ending in ("geojson", "gpkg", "shp")]
    local = WEST, degrees[0], metres, degrees.to_frame("outline"), metres.to_crs("+proj=laea")
    with stac_server(tmp_path) as server:
        for aoi in (*local, *remote, f"{server.url}/a.geojson"):
            assert placed(scene, aoi=aoi).area.area == pytest.approx(240 * 100, rel=1e-3)
    with pytest.raises(msr_batch.MsrBatchError, match="feature 2 is a Point"):
        Area.read(SceneOptions.parse(aoi=[WEST, shapely.Point(1, 2)]).aoi)


def test_submit_takes_a_geometry(client, tmp_path):
    scene, boxes = planted_scene(tmp_path / "scene.tif", 300, 6)
    settings = {"detector": SQUARES, "input_size": 256, "out": tmp_path / "out", "aoi": WEST}
    msr_batch.submit(scene, client=client, **settings)
    while (status := msr_batch.status(tmp_path / "out")).state in ("submitted", "running"):
        time.sleep(0.1)
    assert status.state != "failed" and same_boxes(
        msr_batch.open_result(tmp_path / "out"), boxes[boxes[:, 0] < 232]
    )
