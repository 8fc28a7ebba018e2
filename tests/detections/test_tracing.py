import cv2
import numpy as np
import pytest
import shapely

from msr_batch.detections.predictions import from_rows, with_masks
from msr_batch.detections.tracing import valid


def traced(mask, box=(0, 0, 1, 1)):
    return with_masks(from_rows(np.array([[*box, 1, 0]], float)), [mask])["outline"][0]


def squares_of(mask):
    y, x = np.nonzero(mask)
    return shapely.union_all(shapely.box(x, y, x + 1, y + 1))


@pytest.mark.parametrize("blur", [0.1, 1, 3])
def test_any_mask_gives_a_valid_outline_within_a_pixel_of_its_edge(blur):
    for seed in range(8):
        noise = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(30, 40)), None, blur)
        outline, exact = (
            traced(noise > np.median(noise), (0, 0, 40, 30)),
            squares_of(noise > np.median(noise)),
        )
        assert outline.is_valid and outline.geom_type in ("Polygon", "MultiPolygon")
        assert shapely.hausdorff_distance(outline.boundary, exact.boundary) <= 1
        assert outline.area == pytest.approx(exact.area, rel=0.05)


def test_corners_and_holes_stay_and_a_mask_may_pass_its_box():
    mask = np.zeros((64, 64), np.float32)
    mask[10:50, 5:64], mask[20:30, 20:21] = 0.9, 0.4
    for box in [(5, 10, 64, 50), (30, 30, 40, 40), (0, 0, 2, 2), (100, 100, 120, 120)]:
        outline = traced(mask, box)
        assert outline.equals(squares_of(mask > 0.5)) and shapely.get_num_coordinates(outline) == 10


def test_patches_lie_at_their_origins_and_an_empty_one_leaves_the_box():
    found = from_rows(np.array([[0, 0, 9, 9, 1, 0]] * 3, float))
    patches = [np.ones((1, 1), np.uint8), np.zeros((0, 4), bool), np.full((2, 3), 255, np.uint8)]
    first, second, third = with_masks(found, patches, np.array([[1, 2], [0, 0], [5, 6]]))["outline"]
    assert first.equals(shapely.box(1, 2, 2, 3)) and second is None and third.equals(shapely.box(5, 6, 8, 8))
    assert len(with_masks(found[:0], np.empty((0, 8, 8)))) == 0


def test_repair_keeps_both_sides_of_a_ring_that_crosses_itself():
    [repaired] = valid(np.array([shapely.Polygon([(0, 0), (4, 4), (4, 0), (0, 4)])]))
    assert repaired.is_valid and repaired.area == 8
