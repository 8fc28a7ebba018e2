"""The report in a real browser."""

import os
import shutil

import cv2
import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from support.scenes import SQUARES, ground, planted_scene, write

from msr_batch.detections.sightings import DETECTION
from msr_batch.grid import Rect
from msr_batch.report.atlas import Atlas, Pictures
from msr_batch.report.page import to_html
from msr_batch.scorers.ranking import Ranking, histogram

MARKUP = "<img src=x onerror=alert(1)></script><b>$$x$$"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def visit():
    """Opens a page offline, and fails on any error, dialog or request."""
    if not (path := os.environ.get("MSR_BATCH_BROWSER") or shutil.which("chromium")):
        pytest.skip("there is no chromium")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=QUIET) as browser,
    ):

        def visit(out):
            page, page.faults = browser.new_page(offline=True, viewport={"width": 1200, "height": 1000}), []
            page.on("pageerror", lambda error: page.faults.append(error))
            page.on("dialog", lambda dialog: page.faults.append(dialog.message) or dialog.dismiss())
            page.on(
                "request",
                lambda request: request.url.endswith("report.html") or page.faults.append(request.url),
            )
            page.goto(f"file://{out}/report.html")
            page.wait_for_function("window.Bokeh?.documents[0]?.is_idle")
            return page

        yield visit


def picture(page):
    page.wait_for_timeout(300)
    return cv2.imdecode(
        np.frombuffer(page.locator(".bk-Figure").first.screenshot(), np.uint8), cv2.IMREAD_COLOR
    )


def test_the_map_has_layers_zooms_and_keeps_names_as_text(run, visit, tmp_path):
    def find(rgb):
        stats = cv2.connectedComponentsWithStats((rgb[..., 0] > 200).astype(np.uint8))[2][1:]
        return [(x, y, x + width, y + height, 0.9, 0) for x, y, width, height, _ in stats]

    find.labels, name = [MARKUP], MARKUP.replace("/", "") + ".tif"
    planted_scene(tmp_path / name, 1024, 20, side=40)
    write(tmp_path / "calm.tif", ground(1024, 1024))
    result = run(tmp_path, detector=find, scorer="msr", budget=0.1)
    page = visit(result.out)
    assert all(
        text in page.inner_text("body")
        for text in (MARKUP, name, "20 objects", "95% interval", "msr-batch run")
    )
    views = [picture(page)]
    for layer in ("saliency", "searched", "detections"):
        page.click(f"input[name={layer}]")
        views.append(picture(page))
    page.click("input[name=detections]")

    # Bokeh's own scales say where the first box and its scene are on the screen.
    x, y = page.evaluate("""() => {
        const view = Bokeh.index.find_one(Bokeh.documents[0].get_model_by_name("map"))
        const {x, y} = Bokeh.documents[0].get_model_by_name("detections").data_source.data
        const corner = view.el.getBoundingClientRect()
        return [corner.x + view.frame.x_scale.compute(x[0]), corner.y + view.frame.y_scale.compute(y[0])]
    }""")
    page.mouse.move(x, y)
    page.get_by_text(MARKUP, exact=True).and_(page.locator(".bk-tooltip-row-value *")).wait_for(timeout=5000)
    page.mouse.wheel(0, -600)
    views.append(picture(page))
    assert len({view.tobytes() for view in views}) == len(views)
    assert not page.faults and not page.locator("img[src=x]").count()
    assert "<img src=x" not in result._repr_html_() and result.plot().collections


def test_a_run_with_no_detections_has_a_report(run, visit, tmp_path):
    page = visit(run(write(tmp_path / "calm.tif", ground(700, 500)), detector=SQUARES).out)
    assert "found nothing" in page.inner_text("body") and picture(page).std() > 10 and not page.faults


def test_the_page_stays_small_for_the_worst_job(run, tmp_path):
    report, rng = run(planted_scene(tmp_path / "scene.tif", 300, 2)[0]).report, np.random.default_rng(0)
    report["scenes"] = [report["scenes"][0] | {"source": f"{number}" + "<" * 900} for number in range(10_000)]
    found = np.zeros(10**6, DETECTION)
    found["scene"], found["turned"], found["score"] = np.arange(10**6) // 5000, np.nan, rng.random(10**6)
    found["box"] = np.tile(rng.uniform(0, 3000, (10**6, 2)), 2) + np.array([0, 0, 9, 9])
    atlas = Atlas(
        dict.fromkeys(range(10_000), Rect(0, 0, 3000, 3000)), np.bincount(found["scene"], minlength=10_000)
    )
    atlas.pixels[:], atlas.scores[:] = (
        rng.integers(0, 256, atlas.pixels.shape),
        rng.random(atlas.scores.shape),
    )
    pictures = Pictures(
        atlas, Ranking.of(histogram(atlas.scores)), dict.fromkeys(["surest", "least sure", "audit"], ())
    )
    assert len(to_html(report, pictures, found, found[::20], {}).encode()) < 9e6
