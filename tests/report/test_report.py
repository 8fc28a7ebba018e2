"""The report in a real browser."""

import base64
import json
import re
import shutil
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest
import shapely
from pyproj import Transformer
from support.scenes import DETECTORS, TRANSFORM, camouflage, ground, plant, planted_scene, scatter, write

from msr_batch.report.colours import CLASS_COLOURS

pytestmark = pytest.mark.usefixtures("unstored")
MARKUP = "<img src=x onerror=alert(1)></script><b>$$x$$\"'"


def view_of(page):
    return np.array(page.get_attribute("#map", "viewBox").split(), float)


def picture(page):
    return cv2.imdecode(np.frombuffer(page.locator("#map").screenshot(), np.uint8), cv2.IMREAD_COLOR)


def rings_in(path):
    return [np.array(ring.split(), float).reshape(-1, 2) for ring in re.findall(r"M([^h]+)h", path)]


def drawn(page, kind="outline"):
    """The rings on the map, in its pixels."""
    scale = float(re.search(r"[\d.]+", page.get_attribute("#detections", "transform"))[0])
    paths = page.locator(f"#detections path[class='{kind}']").all()
    return [ring * scale for path in paths for ring in rings_in(path.get_attribute("d"))]


def lit(page):
    """Which pixels of the map are not darkened."""
    content = base64.b64decode(page.get_attribute("#searched", "href").split(",")[1])
    return cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_GRAYSCALE) > 0


def on_screen(page, x, y):
    script = "([x, y]) => new DOMPoint(x, y).matrixTransform(map.getScreenCTM()).toJSON()"
    place = page.evaluate(script, [float(x), float(y)])
    return place["x"], place["y"]


def copied(page, name):
    page.click(f"[data-copy={name}]")
    return page.evaluate("navigator.clipboard.readText()")


def overflows(page):
    script = (
        "[...document.querySelectorAll('html, .scroll')].some(each => each.scrollWidth > each.clientWidth)"
    )
    return page.evaluate(script)


def test_classes_have_a_key_and_names_stay_text(run, visit, tmp_path):
    def find(rgb):
        stats = cv2.connectedComponentsWithStats((rgb[..., 0] > 200).astype(np.uint8))[2][1:]
        return [(x, y, x + w, y + h, 0.9, int(rgb[y, x, 1] < 100)) for x, y, w, h, _ in stats]

    find.labels, name = [MARKUP, "boat", "absent"], MARKUP.replace("/", "") + ".tif"
    boxes = scatter(768, 768, 12, side=40)
    write(tmp_path / name, plant(plant(ground(768, 768), boxes), boxes[:4], (250, 50, 50)))
    write(tmp_path / "calm.tif", ground(768, 768))
    (tmp_path / "torn.tif").write_text("no image")
    result = run(tmp_path, detector=find, scorer="msr", budget=0.2, skip_unreadable=True)
    page = visit(result.out)
    assert page.inner_text("h1") == f"12 objects in {name} and 2 more files"
    assert name in page.title() and result.report["started"][:10] in page.title()
    assert [label.strip() for label in page.locator("label:has([data-class])").all_inner_texts()] == [
        f"{MARKUP} (8)",
        "boat (4)",
    ]
    groups = page.locator("#detections g").all()
    assert [group.get_attribute("stroke") for group in groups] == list(CLASS_COLOURS[:2])
    assert re.search(
        r"torn.tif\s+Not searched: .*unreadable\s+unknown", page.inner_text("#scenes"), re.DOTALL
    )
    assert "that could be read" in page.inner_text(".cards") and "absent\t0" in page.inner_text("#classes")

    views = [picture(page)]
    for switch in ("[data-class='1']", "[name=detections]", "[name=searched]", "[name=saliency]"):
        page.click(switch)
        views.append(picture(page))
    assert len({view.tobytes() for view in views}) == len(views) and page.is_visible("#saliency-key")
    page.click("#classes a")
    assert page.inner_text("#what") == MARKUP and MARKUP[-8:] in page.inner_text("#file")
    assert not page.locator("img[src=x]").count()
    assert "<img src=x" not in result._repr_html_() and result.plot().collections
    page.set_viewport_size({"width": 500, "height": 900})
    assert not overflows(page)


def test_the_map_zooms_within_limits_and_gives_coordinates(run, visit, tmp_path):
    scene, boxes = planted_scene(tmp_path / "scene.tif", 768, 5, side=20)
    page = visit(run(scene).out)
    assert not page.locator(".note").count() and "100%" not in page.inner_text(".cards")
    assert "reduced" not in page.inner_text("body") and not page.is_visible("[name=searched]")
    x, y = boxes[0, :2] + 10
    page.mouse.click(*on_screen(page, x, y))
    lon, lat = Transformer.from_crs(32631, 4326, always_xy=True).transform(*TRANSFORM * (x, y))
    assert copied(page, "place") == f"{lat:.6f}, {lon:.6f}"
    assert page.inner_text("#pixel") == f"At pixel {x}, {y}" and "20 \u00d7 20 px" in page.inner_text(
        "#score"
    )

    whole = view_of(page)
    page.click("[aria-label='Zoom out']")
    page.mouse.move(*on_screen(page, 384, 384))
    page.mouse.wheel(0, 50)
    page.wait_for_function("scrollY > 0")
    assert (view_of(page) == whole).all()
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    page.wait_for_selector("#map.zoomed")
    page.click("[aria-label='Zoom in']")
    page.mouse.move(*on_screen(page, 384, 384))
    page.mouse.down()
    page.mouse.move(5000, 5000)
    page.mouse.up()
    assert view_of(page)[:2].tolist() == [0, 0] and view_of(page)[3] < 300

    chip = page.locator(".gallery a").last
    chip.click()
    place = np.array(page.inner_text("#place").split(","), float)
    assert np.allclose(place, np.array(chip.locator(".quiet").inner_text().split(","), float), 0, 1e-5)
    x, y = map(int, re.findall(r"\d+", page.inner_text("#pixel")))
    assert page.evaluate("([x, y]) => document.elementFromPoint(x, y).id", on_screen(page, x, y)) == "imagery"

    page.set_viewport_size({"width": 500, "height": 900})
    page.click("[aria-label='Show everything']")
    (left, top), (right, bottom) = on_screen(page, 0, 0), on_screen(page, 768, 768)
    assert right - left == pytest.approx(bottom - top) and left > 0 and right < 500 and not overflows(page)
    *stages, total = map(float, re.findall(r"([\d.]+) s\t", page.inner_text("#times")))
    assert sum(stages) == pytest.approx(total)


def test_the_check_shows_as_many_misses_as_it_counts(run, visit, tmp_path):
    pixels, boxes = ground(2304, 2304), scatter(2304, 2304, 200)
    camouflage(pixels, boxes[140:])
    scene = write(tmp_path / "scene.tif", plant(pixels, boxes[:140]))
    result = run(scene, detector=f"{DETECTORS}:squares_and_camouflage", scorer="msr", budget=0.1)
    page, missed = visit(result.out), result.report["audit"]["missed"]
    assert 0 < missed == page.locator("#audit a").count()
    assert f"had missed {missed}." in page.inner_text("#missed") and page.is_visible("#curve")
    assert "detector itself misses are not counted" in page.inner_text(".cards")
    assert "reduced 1.2 times" in page.inner_text("body") and " view " in copied(page, "view")

    shade, rings = lit(page), np.rint(drawn(page)).astype(int)
    assert len(rings) == result.report["detections"] and shade.mean() < 0.8
    assert all(shade[y0:y1, x0:x1].all() for (x0, y0), _, (x1, y1), _ in rings)


def test_a_shortcut_that_looks_everywhere_is_not_called_skipping(run, visit, tmp_path):
    scene = write(tmp_path / "scene.tif", plant(ground(6144, 6144), scatter(6144, 6144, 2700, 40, 101)))
    result = run(scene, input_size=640)
    page = visit(result.out)
    cards = page.inner_text(".cards")
    assert "overlap by only" in cards and "All of the imagery" in cards and "skipp" not in cards
    assert "took shortcuts" in page.inner_text("#missed") and not page.locator("#curve").count()


def test_an_unchecked_run_in_an_area(run, visit, tmp_path):
    scene, _ = planted_scene(tmp_path / "scene.tif", 1024, 40)
    result = run(scene, aoi="400,300,900,700,px", scorer="msr", budget=0.2, no_audit=True)
    page = visit(result.out)
    assert all(text in page.inner_text(".cards") for text in ("Unknown", "--no-audit", "chosen part"))
    assert "interval" not in page.inner_text("body")
    corners = np.column_stack(result.detections.select(["x_min", "y_min"]).columns)
    on_map = np.rint([ring[0] for ring in drawn(page)])
    assert len(corners) and sorted(on_map.tolist()) == sorted((corners - (400, 300)).clip(0).tolist())


def test_what_lies_outside_the_area_is_dark(run, visit, tmp_path):
    areas = {"aoi": "POLYGON((40 0,240 0,40 200,40 0)),px", "exclude": "60,20,80,40,px"}
    page = visit(run(write(tmp_path / "scene.tif", ground(256, 256)), **areas).out)
    assert lit(page)[[10, 90, 110, 30], [10, 90, 110, 30]].tolist() == [True, True, False, False]


def test_oriented_boxes_are_drawn_turned(run, visit, tmp_path):
    hull = cv2.boxPoints(((150, 120), (90, 24), 30))
    pixels = cv2.fillPoly(ground(300, 300), [np.rint(hull).astype(np.int32)], (250, 240, 230))
    page = visit(run(write(tmp_path / "scene.tif", pixels), detector=f"{DETECTORS}:ships").out)
    (ring,) = drawn(page)
    assert shapely.Polygon(ring).hausdorff_distance(shapely.Polygon(hull)) < 3


def test_outlines_are_drawn_with_their_holes(run, visit, tmp_path):
    def rings(rgb):
        x, y, width, height = cv2.boundingRect((mask := rgb[..., 0] > 200).astype(np.uint8))
        return {"boxes": [[x, y, x + width, y + height]], "scores": [0.9], "labels": [0], "masks": mask[None]}

    pixels = cv2.circle(ground(256, 256), (120, 130), 50, (250, 240, 230), 20)
    page = visit(run(write(tmp_path / "scene.tif", pixels), detector=rings).out)
    radii = sorted(np.hypot(*(ring - (120.5, 130.5)).T).mean() for ring in drawn(page))
    assert radii == pytest.approx([40, 60], abs=1.5)
    assert len(rings_in(page.get_attribute(".chip path", "d"))) == 2


def test_points_are_dots_and_numbers_are_called_classes(run, visit, tmp_path):
    def centres(rgb):
        points = cv2.connectedComponentsWithStats((rgb[..., 0] > 200).astype(np.uint8))[3][1:] + 0.5
        return {"points": points, "scores": [0.9] * len(points), "labels": [33, 33, 2]}

    scene, boxes = planted_scene(tmp_path / "scene.tif", 256, 3)
    result = run(scene, detector=centres)
    assert "3 objects (2 of class 33, 1 of class 2)" in str(result) and "--names" in str(result)
    page = visit(result.out)
    dots = np.rint(np.vstack(drawn(page, "outline dot")))
    assert sorted(dots.tolist()) == sorted((boxes[:, :2] + 8).tolist()) and not drawn(page)
    assert "--names" in page.inner_text(".note") and "class 33" in page.inner_text("#classes")


def test_of_many_scenes_those_with_detections_are_on_the_map(run, visit, tmp_path):
    for number in range(260):
        pixels = plant(ground(64, 64, number), [(20, 20, 36, 36)] * (number >= 258))
        cv2.imwrite(str(tmp_path / f"{number:03}.png"), pixels)
    page = visit(run(tmp_path, input_size=64, recall=1).out)
    assert "256 scenes, and leaves out 4" in page.inner_text("body") and len(drawn(page)) == 2
    assert page.locator("#scenes tr").count() == 261 and page.locator("#scenes a").count() == 256
    page.click("#scenes a:has-text('259.png')")
    left, top, width, height = view_of(page)
    x, y = max(drawn(page), key=lambda ring: ring[0, 0]).mean(axis=0)
    assert left < x < left + width and top < y < top + height and height < 400
    page.mouse.click(*on_screen(page, x, y))
    assert page.inner_text("#file").endswith("259.png") and page.inner_text("#place") == "28, 28"


def test_a_run_with_no_detections_has_a_report(run, visit, tmp_path):
    page = visit(run(write(tmp_path / "calm.tif", ground(700, 500))).out)
    assert "found nothing" in page.inner_text("body") and picture(page).std() > 5
    page.click("#map")
    assert not page.is_visible("#chosen") and not page.locator(".gallery").count()


def test_the_copied_command_runs_from_another_folder(run, visit, tmp_path, monkeypatch):
    (folder := tmp_path / "Ann's  $HOME").mkdir()
    monkeypatch.chdir(folder)
    planted_scene(folder / "the scene.tif", 300, 3)
    shutil.copy(DETECTORS, "mine.py")
    run("the scene.tif", detector="mine.py:squares", out="out")
    command = copied(visit(folder / "out"), "repeat")
    shutil.rmtree("out")
    subprocess.run(command, shell=True, cwd=tmp_path, check=True, capture_output=True)
    assert json.loads(Path("out/report.json").read_text())["detections"] == 3
