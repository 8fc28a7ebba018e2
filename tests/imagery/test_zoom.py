"""`--zoom`."""

import cv2
import numpy as np
import pytest
from support.scenes import boxes_of, ground, plant

from msr_batch import MsrBatchError


@pytest.mark.parametrize("zoom", [2.5, 0.5])
def test_a_photo_is_resized_for_the_detector_and_boxes_are_in_its_own_pixels(run, tmp_path, zoom):
    def of_that_size(rgb):
        stats = cv2.connectedComponentsWithStats((rgb[..., 0] > 165).astype(np.uint8))[2][1:]
        return [
            (x, y, x + w, y + h, 0.9, 0) for x, y, w, h, _ in stats if abs(w - 20 * zoom) < 2 > abs(h - w)
        ]

    boxes = [(40, 60, 60, 80), (300, 200, 320, 220), (580, 380, 600, 400)]
    cv2.imwrite(str(photo := tmp_path / "photo.png"), plant(ground(600, 400), boxes)[..., ::-1])
    found = boxes_of(run(photo, detector=of_that_size, zoom=zoom, overlap=64))
    np.testing.assert_allclose(sorted(found.tolist()), boxes, atol=0.5)


def test_only_one_scale_can_be_given(run):
    with pytest.raises(MsrBatchError, match="--gsd or --zoom"):
        run("a.tif", zoom=2, gsd=1)
