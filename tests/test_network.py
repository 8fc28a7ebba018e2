import numpy as np
import pytest

from msr_batch.selection.tuned import network
from msr_batch.selection.tuned.scorer import beta_for


@pytest.fixture
def layers():
    rng = np.random.default_rng(0)
    return [rng.normal(0, (2 / shape[0]) ** 0.5, shape) for shape in network.SHAPES]


def test_gradients_equal_finite_differences(layers):
    rng = np.random.default_rng(1)
    windows, slopes = rng.normal(size=(4, 32, 32, 3)), rng.normal(size=(2, 3))
    outputs, backward = network.forward(layers, windows)
    for index, gradient in enumerate(backward(slopes)):
        nudge = 1e-8 * rng.normal(size=gradient.shape)
        nudged = [layer + nudge if number == index else layer for number, layer in enumerate(layers)]
        change = (slopes * (network.forward(nudged, windows)[0] - outputs)).sum()
        assert change == pytest.approx((gradient * nudge).sum(), rel=1e-4)


def test_onnxruntime_scores_each_cell_as_numpy_scores_its_window(layers):
    image = np.random.default_rng(1).integers(0, 256, (184, 56, 4), np.uint8)
    windows = np.array([image[y : y + 32, x : x + 32] for y in range(0, 160, 8) for x in range(0, 32, 8)])
    expected = network.forward(layers, network.normalise(windows.transpose(3, 1, 2, 0)))[0].reshape(
        2, 1, 20, 4
    )
    np.testing.assert_allclose(network.outputs(network.to_bytes(layers), image[None]), expected, atol=1e-3)


def test_larger_objects_are_scored_at_a_coarser_scale():
    assert [beta_for(np.array([size])) for size in (3, 16, 80, 2000)] == [1, 0.5, 0.25, 0.0625]
