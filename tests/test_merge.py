import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from msr_batch.detections import boxes
from msr_batch.detections.merge import Merging, merge
from msr_batch.detections.sightings import SIGHTING
from msr_batch.grid import Octave, Octaves, Rect, SliceGrid
from msr_batch.selection.canvas import map_back
from msr_batch.selection.crops import slice_crops
from msr_batch.selection.packing import pack

OCTAVE = Octave(0, 1, Rect(0, 0, 1200, 900))


def sightings_of(objects, labels=None):
    """What a flawless detector reports on each slice: the part of each object that it is shown."""
    grid, extent = SliceGrid((256, 256), 64), OCTAVE.extent_xy
    crops = slice_crops(grid, 0, np.indices(grid.count_xy(extent)).reshape(2, -1).T, extent)
    found = [np.empty(0, SIGHTING)]
    for number, placed in enumerate(pack(crops, grid.size_xy)):
        [crop] = placed
        parts = boxes.intersection(np.array(objects, float), crop["rect"]) - np.tile(crop["rect"][:2], 2)
        rows = np.column_stack([parts, np.full(len(parts), 0.9), labels or np.zeros(len(parts))])
        found.append(map_back(rows[boxes.area(parts) > 0], placed, number, Octaves([OCTAVE]), [None]))
    return np.concatenate(found)


@given(st.integers(0, 9999), st.sampled_from([20, 60, 150, 500]))
def test_objects_of_any_size_come_back_once_and_whole_in_any_order(seed, largest):
    rng, objects = np.random.default_rng(seed), []
    for _ in range(60):
        corner = rng.integers(0, [1190, 890])
        box = np.concatenate([corner, np.minimum(corner + rng.integers(6, largest, 2), OCTAVE.extent_xy)])
        if not any(boxes.area(boxes.intersection(box, np.array(other))) for other in objects):
            objects.append(box.tolist())
    sightings = sightings_of(objects)
    merged = merge(sightings, Merging(0.5))
    assert sorted(merged["box"].tolist()) == sorted(objects)
    assert merge(rng.permutation(sightings), Merging(0.5)).tobytes() == merged.tobytes()


def test_neighbours_whose_boxes_overlap_on_a_seam_stay_apart():
    objects = [[150, 100, 290, 140], [160, 125, 300, 165], [200, 105, 220, 120]]
    assert sorted(merge(sightings_of(objects), Merging(0.5))["box"].tolist()) == objects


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
