"""The report of a huge job."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import shapely
from hypothesis import given
from hypothesis import strategies as st
from support.scenes import planted_scene, scene_of

from msr_batch.detections.sightings import DETECTION, with_details
from msr_batch.grid import Rect
from msr_batch.imagery.encoding import jpeg
from msr_batch.outputs.pictures import to_draw
from msr_batch.report.atlas import CHIP_SIDE, Atlas
from msr_batch.report.colours import CLASS_COLOURS
from msr_batch.report.page import to_html
from msr_batch.report.pictures import Chip, Pictures
from msr_batch.scorers.ranking import Ranking, histogram


def test_the_page_stays_small_for_the_worst_job(run, tmp_path):
    path, rng, count = planted_scene(tmp_path / "scene.tif", 300, 2)[0], np.random.default_rng(0), 10**6
    report, scene = run(path).report, scene_of(path)
    scene = replace(scene, header=replace(scene.header, width=500, height=500))
    report["scenes"] = [report["scenes"][0] | {"source": f"{number}" + "<" * 900} for number in range(10**5)]
    found = with_details(np.zeros(count, DETECTION))
    found["scene"], found["turned"], found["score"] = np.arange(count) // 5000, np.nan, rng.random(count)
    found["box"] = np.tile(rng.uniform(0, 400, (count, 2)), 2) + np.array([0, 0, 90, 90])
    found["outline"] = shapely.Point(45, 45).buffer(45)
    atlas = Atlas(dict.fromkeys(range(10**5), scene.bounds), np.bincount(found["scene"], minlength=10**5))
    atlas.pixels[:] = rng.integers(0, 256, atlas.pixels.shape, np.uint8)
    atlas.scores[:] = rng.random(atlas.scores.shape)
    chips = [Chip(found[:1], Rect(0, 0, 99, 99), jpeg(atlas.pixels[:CHIP_SIDE, :CHIP_SIDE], 88))] * 16
    pictures = Pictures(
        [scene] * 10**5,
        atlas,
        Ranking.of(histogram(atlas.scores)),
        to_draw(atlas, found, found[:1]),
        rng.random(atlas.scores.shape) < 0.01,
        dict.fromkeys(["surest", "least sure"], chips) | {"audit": []},
        {0: CLASS_COLOURS[0]},
    )
    assert len(to_html(report, pictures).encode()) < 9.5e6


RECTS = st.lists(st.lists(st.integers(0, 40), min_size=4, max_size=4), max_size=8)


@given(RECTS)
def test_the_shade_is_what_no_rectangle_covers(rects):
    atlas, searched = Atlas({0: Rect(5, 5, 45, 35)}, np.zeros(1)), np.zeros(len(rects), DETECTION)
    searched["box"] = np.sort(np.reshape(rects, (-1, 2, 2)), axis=1).reshape(-1, 4)
    expected = np.ones((35, 45), bool)
    for x0, y0, x1, y1 in searched["box"].astype(int):
        expected[y0:y1, x0:x1] = False
    assert (
        atlas.unsearched([SimpleNamespace(area=None, excluded=None)], searched, searched[:0])[:-1, :-1]
        == expected[5:, 5:]
    ).all()
