from functools import partial

import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from msr_batch.crops.canvas import map_back
from msr_batch.crops.cutting import slice_crops
from msr_batch.crops.packing import pack
from msr_batch.detections import boxes, shapes
from msr_batch.detections.merge import Merging, merge
from msr_batch.detections.predictions import from_rows
from msr_batch.detections.sightings import SIGHTING
from msr_batch.grid import Octave, Octaves, Rect, SliceGrid

OCTAVE = Octave(0, 1, Rect(0, 0, 1200, 900))


def sightings_by(detect, size=256, overlap=64):
    """`detect` gives a detector's rows for a slice's rectangle."""
    grid, extent = SliceGrid((size, size), overlap), OCTAVE.extent_xy
    crops = slice_crops(grid, 0, np.indices(grid.count_xy(extent)).reshape(2, -1).T, extent)
    found = [np.empty(0, SIGHTING)]
    for number, placed in enumerate(pack(crops, grid.size_xy)):
        [rect] = placed["rect"]
        rows = detect(rect)
        rows[:, :4] -= np.tile(rect[:2], 2)
        found.append(map_back(from_rows(rows), placed, number, Octaves([OCTAVE]), [None]))
    return np.concatenate(found)


def sightings_of(objects, labels=0, scores=0.9, overlap=64):
    """What a flawless detector reports on each slice: the part of each object that it is shown."""

    def detect(rect):
        rows = np.empty((len(objects), 6))
        rows[:, :4], rows[:, 4], rows[:, 5] = (
            boxes.intersection(np.array(objects, float), rect),
            scores,
            labels,
        )
        return rows[boxes.area(rows[:, :4]) > 0]

    return sightings_by(detect, overlap=overlap)


def moorings(rng, length):
    """Rows of ships side by side, at any heading, some of them staggered."""
    width, ships = length / rng.uniform(4, 12), []
    for _ in range(40):
        degrees, first = rng.uniform(0, 180), rng.uniform(0, OCTAVE.extent_xy)
        step = (width + rng.uniform(3, 12)) * (1j + rng.uniform(-1, 1)) * np.exp(1j * np.radians(degrees))
        centres = first + np.arange(rng.integers(2, 9))[:, None] * [step.real, step.imag]
        row = shapely.polygons([cv2.boxPoints((centre, (length, width), degrees)) for centre in centres])
        berth = shapely.box(*shapely.total_bounds(row))
        if berth.within(shapely.box(*OCTAVE.bounds())) and not shapely.intersects(berth, ships).any():
            ships += list(row)
    return np.array(ships, object)


def ships_in(rect, ships, turned):
    parts, rows = shapely.intersection(ships, shapely.box(*rect)), []
    for part in parts[shapely.area(parts) >= 40]:
        (x, y), (w, h), degrees = cv2.minAreaRect(shapely.get_coordinates(part).astype(np.float32))
        oriented = [x - w / 2, y - h / 2, x + w / 2, y + h / 2, 0.7, 0, np.radians(degrees)]
        rows.append(oriented if turned else [*part.bounds, 0.7, 0])
    return np.reshape(rows, (-1, 6 + turned))


@given(st.integers(0, 9999), st.sampled_from([20, 60, 150, 500]), st.sampled_from([32, 64]))
def test_objects_of_any_size_come_back_once_and_whole_in_any_order(seed, largest, overlap):
    rng, objects = np.random.default_rng(seed), []
    for _ in range(60):
        corner = rng.integers(0, [1190, 890])
        box = np.concatenate([corner, np.minimum(corner + rng.integers(6, largest, 2), OCTAVE.extent_xy)])
        if not any(boxes.area(boxes.intersection(box, np.array(other))) for other in objects):
            objects.append(box.tolist())
    sightings = sightings_of(objects, overlap=overlap)
    merged = merge(sightings, Merging(0.5))
    assert sorted(merged["box"].tolist()) == sorted(objects)
    assert merge(rng.permutation(sightings), Merging(0.5)).tobytes() == merged.tobytes()


def test_neighbours_whose_boxes_overlap_on_a_seam_stay_apart():
    objects = [[150, 100, 290, 140], [160, 125, 300, 165], [200, 105, 220, 120]]
    assert sorted(merge(sightings_of(objects), Merging(0.5))["box"].tolist()) == objects


@pytest.mark.parametrize("turned", [False, True], ids=["upright", "oriented"])
@pytest.mark.parametrize("overlap", [32, 64, 128])
@pytest.mark.parametrize("length", [40, 80, 150, 300])
def test_ships_side_by_side_come_back_apart_and_whole_at_any_heading(turned, overlap, length):
    for seed in range(6):
        ships = moorings(rng := np.random.default_rng(seed), length)
        sightings = sightings_by(partial(ships_in, ships=ships, turned=turned), 512, overlap)
        merged = merge(sightings, Merging(0.5))
        truth, found = ships if turned else shapely.envelope(ships), shapely.polygons(shapes.corners(merged))
        shared = shapely.area(shapely.intersection(truth[:, None], found))
        right = shared / (shapely.area(truth)[:, None] + shapely.area(found) - shared) > (
            0.7 if turned else 0.9
        )
        assert len(found) == len(truth) and right.any(axis=0).all() and right.any(axis=1).all()
        assert merge(rng.permutation(sightings), Merging(0.5)).tobytes() == merged.tobytes()


def test_pieces_are_joined_where_slices_only_abut():
    objects = [[200, 100, 300, 140], [240, 150, 600, 400]]
    assert merge(sightings_of(objects, overlap=0), Merging(0.5))["box"].tolist() == objects


IN_MARGIN = [234, 100, 250, 116]  # of the first slice. The second, from 192, owns the place.


@pytest.mark.parametrize(
    ("in_margin", "by_owner", "expected"),
    [
        ([*IN_MARGIN, 0.99, 0], [], [IN_MARGIN]),
        ([*IN_MARGIN, 0.6, 0], [], []),
        ([234, 100, 256, 116, 0.99, 0], [], []),
        ([*IN_MARGIN, 0.99, 0], [230, 90, 290, 130, 0.7, 0], [[230, 90, 290, 130]]),
        ([*IN_MARGIN, 0.99, 0], [235, 100, 251, 116, 0.7, 1], [[235, 100, 251, 116]]),
        ([*IN_MARGIN, 0.99, 0], [230, 90, 290, 130, 0.7, 1], [[230, 90, 290, 130], IN_MARGIN]),
    ],
    ids=["sure", "unsure", "cut", "part of the owner's", "named otherwise", "on another class"],
)
def test_a_box_in_a_margin_stays_if_it_is_sure_and_the_owner_missed_it(in_margin, by_owner, expected):
    rows = {(0, 0): in_margin, (192, 0): by_owner}
    sightings = sightings_by(lambda rect: np.array(rows.get(tuple(rect[:2]), []), float).reshape(-1, 6))
    assert merge(sightings, Merging(0.5))["box"].tolist() == expected


@pytest.mark.parametrize(
    ("second", "scores", "label", "stays"),
    [
        ([10, 10, 40, 50], [0.9, 0.3], 0, False),
        ([25, 0, 85, 60], [0.9, 0.55], 0, False),
        ([-20, -20, 80, 80], [0.9, 0.3], 0, False),
        ([10, 10, 40, 50], [0.3, 0.3], 0, True),
        ([10, 10, 40, 50], [0.99, 0.65], 0, True),
        ([10, 10, 40, 50], [0.9, 0.3], 1, True),
        ([10, 10, 22, 22], [0.9, 0.3], 0, True),
        ([35, 0, 95, 60], [0.9, 0.3], 0, True),
    ],
    ids=["inside", "half on", "around", "as sure", "sure enough", "other class", "far smaller", "beside"],
)
def test_only_a_weak_second_box_for_an_object_goes_wherever_the_seams_lie(second, scores, label, stays):
    for shift in range(20, 280, 13):
        objects = np.array([[0, 0, 60, 60], second]) + shift
        merged = merge(sightings_of(objects, [0, label], scores), Merging(0.5))
        assert sorted(merged["box"].tolist()) == sorted(objects[: 1 + stays].tolist()), shift


def test_a_weak_oriented_neighbour_stays_although_the_upright_boxes_overlap():
    rows = np.array([[50, 95, 150, 105, 0.9, 0, 0.8], [65, 95, 165, 105, 0.3, 0, 0.8]])
    sightings = sightings_by(lambda rect: rows[: 0 if rect[:2].any() else 2].copy())
    assert len(merge(sightings, Merging(0.5))) == 2


def test_classes_merge_only_when_asked():
    sightings = sightings_of([[200, 100, 240, 140], [201, 100, 241, 140]], labels=[0, 1])
    assert merge(sightings, Merging(0.5))["label"].tolist() == [0, 1]
    assert len(merge(sightings, Merging(0.5, class_blind=True))) == 1


@given(st.integers(0, 999))
def test_the_spatial_index_finds_the_pairs_that_a_double_loop_does(seed):
    rng = np.random.default_rng(seed)
    corners, groups = rng.integers(0, 200, (40, 2)), rng.integers(0, 3, 40)
    box = np.hstack([corners, corners + rng.integers(1, 50, (40, 2))])
    touching = (box[:, None, :2] <= box[None, :, 2:]).all(axis=2) & (
        box[None, :, :2] <= box[:, None, 2:]
    ).all(axis=2)
    expected = np.nonzero(touching & (groups[:, None] == groups))
    np.testing.assert_array_equal(boxes.touching_pairs(box, box, groups, groups), expected)


@pytest.mark.parametrize("overlap", [32, 128])
@pytest.mark.parametrize(("length", "degrees", "apart"), [(80, 45, 15), (160, 45, 22), (200, 120, 22)])
def test_long_rows_of_slanted_objects_keep_every_column(overlap, length, degrees, apart):
    centres = [(x, y) for y in range(110, 790, length + 10) for x in range(110, 1090, apart)]
    ships = shapely.polygons([cv2.boxPoints((centre, (length, 8), degrees)) for centre in centres])
    merged = merge(sightings_by(partial(ships_in, ships=ships, turned=False), 512, overlap), Merging(0.5))
    assert len(merged) == len(ships)
    assert boxes.iou(shapely.bounds(ships)[:, None], merged["box"]).max(axis=1).min() > 0.9
