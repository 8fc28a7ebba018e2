"""The viewer in a real browser."""

import re

import cv2
import numpy as np
import pytest
from browser import settle
from playwright.sync_api import expect
from support.scenes import ground, plant, write
from support.viewing import BOXES, MARKUP, NAME

from msr_batch.reviews.verdicts import read_verdicts

MARKER = ".leaflet-overlay-pane path >> nth=1"
expect.set_options(timeout=20_000)


@pytest.fixture
def visit(chromium, view):
    """The test fails on any error or dialog of the page, and on a request that is not for the viewer."""
    faults = []
    with chromium.new_context(viewport={"width": 1000, "height": 700}) as context:
        context.grant_permissions(["clipboard-read", "clipboard-write"])

        def visit(out, place="", fails=False):
            page, viewer = context.new_page(), view(out)
            if not fails:
                page.on("pageerror", lambda error: faults.append(error))
                page.on("console", lambda message: faults.append(message.text))
            page.on("dialog", lambda dialog: faults.append(dialog.message) or dialog.dismiss())
            page.on(
                "request", lambda request: request.url.startswith(viewer.url) or faults.append(request.url)
            )
            page.goto(viewer.url + place)
            settle(page)
            page.viewer = viewer
            return page

        yield visit
    assert not faults


def middle(page, right=0, down=0, of="#map"):
    area = page.locator(of).bounding_box()
    return area["x"] + area["width"] / 2 + right, area["y"] + area["height"] / 2 + down


def colour_at(page, x, y):
    settle(page)
    picture = page.screenshot(clip={"x": x, "y": y, "width": 1, "height": 1})
    return cv2.imdecode(np.frombuffer(picture, np.uint8), cv2.IMREAD_COLOR)[0, 0, ::-1].tolist()


def fact(page, name):
    return page.locator(f"#facts dt:text-is('{name}') + dd")


def test_lists_lead_to_the_pixels_and_the_address_keeps_the_place(finished, visit):
    page = visit(finished)
    expect(page.locator("#classes tr")).to_have_text(["square3030", f"{MARKUP}1010"])
    expect(page.locator(".caption")).to_have_text([NAME, "photo.tif"])
    page.fill("#min-score", "0.7")
    page.uncheck("#classes input >> nth=0")
    expect(page.locator("#classes tr")).to_have_text(["square1515", f"{MARKUP}55"])
    page.check("[name=searched]")
    page.click("[data-tab=detections]")
    expect(page.locator("#listed b")).to_have_text(["0.73", "0.77", "0.81", "0.85", "0.89"])
    page.click("#listed button >> nth=1")
    x, y = BOXES[27, :2] + 12
    expect(page.locator("#card-title")).to_have_text(MARKUP)
    expect(fact(page, "Size")).to_have_text("24 \u00d7 24 px, 12.0 \u00d7 12.0 m")
    expect(fact(page, "File")).to_contain_text(NAME)
    assert colour_at(page, *middle(page, of=MARKER)) == [250, 77, 255]
    fact(page, "EPSG:32631").locator("button").click()
    assert (
        page.evaluate("navigator.clipboard.readText()") == f"{500_000 + x / 2:.2f}, {5_000_000 - y / 2:.2f}"
    )

    page.wait_for_url("**/#*selected=*")
    again = visit(finished, "#" + page.url.partition("#")[2])
    expect(fact(again, "Score")).to_have_text("0.770")
    expect(again.locator("#classes tr")).to_have_text(["square015", f"{MARKUP}15"])
    assert colour_at(again, *middle(again, of=MARKER)) == [250, 77, 255] and again.is_checked(
        "[name=searched]"
    )

    again.click("[data-tab=scenes]")
    expect(again.locator("#scene-list span")).to_have_text([NAME, "photo.tif"])
    again.fill("#find", "PHOTO")
    expect(again.locator("#scene-list span")).to_have_text(["photo.tif"])
    again.click("#scene-list button")
    expect(again.locator("#scale-words")).to_contain_text(" px")
    again.click("#close")
    again.mouse.click(*middle(again))
    expect(again.locator("#facts dt")).to_have_text(["File", "Pixel x, y"])
    pixel = fact(again, "Pixel x, y").inner_text().replace("Copy", "").split(",")
    assert list(map(int, pixel)) == pytest.approx([350, 250], abs=2)
    assert not page.locator("img[src=x]").count() + again.locator("img[src=x]").count()


def test_the_queues_are_worked_by_keyboard(out, visit):
    page = visit(out)
    page.click("[data-tab=review]")
    page.click("[data-queue=unsure]")
    for key, score in (("w", 50), ("r", 51), ("2", 52), ("n", 53), ("b", 54), ("c", 53)):
        expect(fact(page, "Score")).to_have_text(f"0.{score}0")
        page.keyboard.press(key)
    page.keyboard.type("rower\n")  # whose letters are no verdicts
    expect(page.locator("#counts")).to_contain_text("1 right, 1 wrong, 2 of another class")
    expect(fact(page, "Score")).to_have_text("0.540")
    page.keyboard.press("b")
    expect(fact(page, "Detected as")).to_have_text(MARKUP)
    page.keyboard.press("u")
    expect(page.locator("#counts")).to_contain_text("1 of another class")
    given = [(each.kind, each.new_label, each.box) for each in read_verdicts(str(out))]
    kinds = [("wrong", None), ("right", None), ("relabelled", MARKUP)]
    assert given[::-1] == [(*kind, tuple(box)) for kind, box in zip(kinds, BOXES, strict=False)]

    page.click("[data-tab=layers]")
    page.fill("#min-score", "0.84")
    page.click("[data-tab=review]")
    page.click("[data-queue=random]")
    score = "0.530"
    for key in "rrwrwr":
        expect(fact(page, "Score")).not_to_have_text(score)
        score = fact(page, "Score").inner_text()
        page.keyboard.press(key)
    expect(page.locator("#precision")).to_have_text("67%")
    expect(page.locator("#queue-words")).to_contain_text("None is left")


def test_a_missed_object_is_drawn_and_a_verdict_that_is_not_saved_says_so(out, visit):
    page = visit(out, "#scene=1&x=100&y=100&zoom=1", fails=True)
    before = colour_at(page, *middle(page, 20))
    page.keyboard.press("d")
    page.mouse.move(*middle(page, 40, 60))
    page.mouse.down()
    page.mouse.move(*middle(page), steps=2)
    page.mouse.up()
    expect(page.locator("#classes tr").first).to_have_text("square131")
    expect(fact(page, "Origin")).to_contain_text("Drawn")
    [drawn] = read_verdicts(str(out))
    assert drawn.source.endswith("photo.tif") and drawn.box == pytest.approx((100, 100, 120, 130), abs=0.5)
    assert before != colour_at(page, *middle(page, 20)) == [255, 214, 0]
    page.viewer.close()
    page.keyboard.press("u")
    expect(page.locator("#fault")).to_contain_text("NOT saved")


def test_a_run_with_an_area_no_detections_and_lost_scenes_says_what_it_cannot_show(run, visit, tmp_path):
    scene = write(tmp_path / "calm.tif", plant(ground(2000, 2000), [(0, 0, 20, 20)]))
    (tmp_path / "broken.tif").write_text("no image")
    result = run(tmp_path, aoi="1000,1000,1400,1400,px", skip_unreadable=True, recall=1)
    page = visit(result)
    expect(page).to_have_url(re.compile(r"x=1[12]\d\d\."))
    expect(page.locator("[name=saliency]")).to_be_disabled()
    page.click("[data-tab=review]")
    page.click("[data-queue=random]")
    expect(page.locator("#precision-words")).to_contain_text("no detections")
    page.click("[data-tab=scenes]")
    expect(page.locator("#scene-list button:disabled")).to_contain_text("cannot open")
    scene.unlink()
    page = visit(result)
    expect(page.locator("#problems")).to_contain_text("calm.tif")
    assert colour_at(page, *middle(page))[0] > 2 * colour_at(page, *middle(page))[1]
