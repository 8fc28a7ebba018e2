import numpy as np
import pytest

from msr_batch.crops.cutting import Look, make_crops
from msr_batch.scorers.tuned import network, training
from msr_batch.scorers.tuned.examples import BORDER, STORED, Examples
from msr_batch.scorers.tuned.scorer import beta_for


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


def test_a_fit_learns_where_objects_are_and_how_large():
    rng = np.random.default_rng(0)
    image = rng.integers(40, 90, (512 + 2 * BORDER,) * 2 + (4,), np.uint8)
    cells, halves = np.mgrid[4:64:8, 4:64:8].reshape(2, -1).T, rng.choice([4, 10], (64, 1))
    box = np.hstack([cells * 8 + 4 - halves, cells * 8 + 4 + halves])
    for x0, y0, x1, y1 in box + BORDER:
        image[y0:y1, x0:x1, :3] = 220
    searched = make_crops(0, [[0, 0, 512, 512]], [[0, 0, 512, 512]], Look.SLICE)
    examples = Examples.choose(searched, np.zeros(64, int), box, np.ones(64), 1, 0)
    pixels = np.array([image[y : y + STORED, x : x + STORED] for x, y in examples.chips["corner"]])
    weights, inner = training.fit(examples, pixels, None, 200, 0, False), BORDER - network.HALO
    logits, logs = network.outputs(weights, image[None, inner:-inner, inner:-inner])[:, 0]
    assert (logits[*cells.T[::-1]] > 0).all() and (logits > 0).mean() < 0.03
    np.testing.assert_allclose(np.exp(logs[*cells.T[::-1]]) * network.USUAL_SIZE, 2 * halves[:, 0], rtol=0.2)


def test_larger_objects_are_scored_at_a_coarser_scale():
    assert [beta_for(np.array([size])) for size in (3, 16, 80, 2000)] == [1, 0.5, 0.25, 0.0625]
