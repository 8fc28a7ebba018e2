"""Outlines, points and key points, from predictions to merged objects."""

import io

import numpy as np
import pytest
import shapely
from support.outlines import blobs, disc, draw, ell, ious, ring

from msr_batch.crops.canvas import map_back
from msr_batch.crops.cutting import slice_crops
from msr_batch.crops.packing import pack
from msr_batch.detections import boxes, shapes
from msr_batch.detections.merge import Merging, merge
from msr_batch.detections.predictions import from_points, from_rows, with_keypoints, with_masks
from msr_batch.detections.sightings import SIGHTING, concatenate, is_cut
from msr_batch.detections.storing import restored, stored
from msr_batch.engine.records import same_answers
from msr_batch.grid import Octave, Octaves, Rect, SliceGrid

SIDE, MERGING = 900, Merging(0.5)
OCTAVES = Octaves([Octave(0, 1, Rect(0, 0, SIDE, SIDE))])


def slices(overlap):
    grid, extent = SliceGrid((256, 256), overlap), OCTAVES.extents[0]
    crops = slice_crops(grid, 0, np.indices(grid.count_xy(extent)).reshape(2, -1).T, extent)
    return list(pack(crops, grid.size_xy))


def sightings_by(predict, overlap=64):
    """`predict` gives the predictions for a slice's rectangle."""
    parts = (
        map_back(predict(Rect(*placed["rect"][0])), placed, number, OCTAVES, [None])
        for number, placed in enumerate(slices(overlap))
    )
    return concatenate([np.empty(0, SIGHTING), *parts])


def segment(rgb):
    found, masks = blobs(rgb)
    return with_masks(from_rows(np.c_[found, np.tile([0.9, 0], (len(found), 1))]), masks)


def sightings_of(truth, overlap=64):
    pixels = draw(np.zeros((SIDE, SIDE, 3), np.uint8), truth)
    return sightings_by(lambda rect: segment(pixels[rect.yx]), overlap)


def scattered(seed):
    """Large ones first, so that small ones lie in their holes and corners."""
    rng, truth = np.random.default_rng(seed), []
    for size in np.geomspace(800, 50, 60) * rng.uniform(0.8, 1, 60):
        x, y = rng.uniform(size / 2, SIDE - size / 2, 2)
        shape = [disc(x, y, size), ring(x, y, size), ell(x, y, size, rng.uniform(0, 360))][rng.integers(3)]
        if shape.within(shapely.box(0, 0, SIDE, SIDE)) and not shapely.dwithin(shape, truth, 3).any():
            truth.append(shape)
    return truth


def assert_each_once(truth, merged):
    found = merged["outline"]
    assert len(found) == len(truth) and ious(truth, found).min() >= 0.95
    assert shapely.is_valid(found).all() and {each.geom_type for each in found} == {"Polygon"}
    assert shapely.get_num_interior_rings(found).sum() == shapely.get_num_interior_rings(truth).sum()


@pytest.mark.parametrize("overlap", [0, 16, 64])
def test_discs_rings_and_ells_come_out_once_and_whole(overlap):
    for seed in range(4):
        truth = scattered(seed)
        assert_each_once(truth, merge(sightings_of(truth, overlap), MERGING))


@pytest.mark.parametrize("overlap", [0, 64])
def test_neighbours_that_touch_stay_apart(overlap):
    seeds = shapely.multipoints(np.random.default_rng(overlap).uniform(0, SIDE, (24, 2)))
    fields = shapely.get_parts(shapely.voronoi_polygons(seeds)) & shapely.box(0, 0, SIDE, SIDE)
    assert_each_once(list(fields), merge(sightings_of(fields, overlap), MERGING))


@pytest.mark.parametrize("overlap", [0, 64])
def test_a_seam_leaves_no_vertex(overlap):
    truth = shapely.box(100, 120, 800, 700) - shapely.box(200, 230, 600, 520)
    [found] = merge(sightings_of([truth], overlap), MERGING)["outline"]
    assert found.equals(truth) and shapely.get_num_coordinates(found) == 10


def test_an_object_is_cut_until_all_of_it_has_been_seen():
    pieces = sightings_of([disc(224, 224, 300)])
    assert len(pieces) == 4
    assert not is_cut(merge(pieces, MERGING)).any()
    assert is_cut(merge(pieces[:3], MERGING)).tolist() == [True]


def test_a_mask_that_runs_over_two_packed_crops_is_cut_between_them():
    placed = np.concatenate(slices(0)[:2])
    placed["rect"] = placed["core"] = [[0, 0, 64, 64], [512, 256, 576, 320]]
    placed["at"] = [[0, 0], [64, 0]]
    canvas = draw(
        np.zeros((64, 128, 3), np.uint8), [shapely.box(40, 10, 64, 30), shapely.box(64, 20, 90, 50)]
    )
    found = map_back(segment(canvas.clip(0, 200)), placed, 0, OCTAVES, [None, None])
    assert found["box"].tolist() == [[40, 10, 64, 30], [512, 276, 538, 306]]
    assert shapely.equals(found["outline"], shapely.box(*found["box"].T)).all()


@pytest.mark.parametrize("overlap", [16, 64])
def test_points_of_a_crowd_are_merged_by_distance(overlap):
    rng = np.random.default_rng(0)
    truth = np.mgrid[3:SIDE:11, 3:SIDE:23].reshape(2, -1).T.astype(float)

    def predict(rect):
        seen = truth[boxes.holds(np.array(rect), truth)] - rect[:2]
        seen = (seen + rng.uniform(-1.5, 1.5, seen.shape)).clip(0, 256)
        return from_points(np.c_[seen, rng.uniform(0.3, 1, len(seen)), np.zeros(len(seen))])

    merged = merge(sightings_by(predict, overlap), MERGING)
    i, _ = shapely.STRtree(merged["outline"]).query(shapely.points(truth), "dwithin", 2.2)
    assert (
        shapes.is_point(merged).all() and len(merged) == len(truth) and i.tolist() == list(range(len(truth)))
    )


def test_each_key_point_comes_from_the_piece_that_shows_it():
    box, joints = np.array([20, 30, 500, 90]), np.array([[30.0, 40], [250, 60], [490, 80]])

    def predict(rect):
        part, shown = boxes.intersection(box, np.array(rect)), boxes.holds(np.array(rect), joints)
        found = from_rows(np.array([[*part - np.tile(rect[:2], 2), 0.9, 0]]))
        pose = np.c_[(joints - rect[:2]) * shown[:, None], np.where(shown, 0.9, 0.1)]
        return with_keypoints(found, pose[None])[: int(boxes.area(part) > 0)]

    [found] = merge(sightings_by(predict), MERGING)
    assert found["keypoints"].tolist() == np.c_[joints, [0.9] * 3].tolist() and found["outline"] is None


def test_records_hold_them_without_pickling_and_notice_other_masks():
    found = sightings_of([ring(200, 200, 150)])
    found["outline"][1], found["outline"][2], found["keypoints"][2] = None, shapely.Point(1, 2), np.eye(3)
    np.savez(file := io.BytesIO(), allow_pickle=False, **stored("seen", found))
    record = dict(np.load(io.BytesIO(file.getvalue())))
    again = restored(record, "seen", np.array([2, 1, 0]))[::-1]
    assert again["outline"].tolist() == found["outline"][:3].tolist()
    assert again["keypoints"][0] is None and again["keypoints"][2].tolist() == np.eye(3).tolist()
    found["outline"][0] = shapely.segmentize(found["outline"][0], 1)
    assert same_answers(record, stored("seen", found))
    found["outline"][0] = found["outline"][0].convex_hull
    assert not same_answers(record, stored("seen", found))
