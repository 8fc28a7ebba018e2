import numpy as np
import pytest

from msr_batch.crops.cutting import Look, make_crops
from msr_batch.crops.framing import with_room
from msr_batch.scorers.tuned import gradients, training
from msr_batch.scorers.tuned.examples import BORDER, STORED, Examples, Objects
from msr_batch.scorers.tuned.gradients import LAYERS, SHAPES
from msr_batch.scorers.tuned.network import USUAL_SIZE, Network, normalise, to_bytes
from msr_batch.scorers.tuned.scales import betas_for, taught_to
from msr_batch.search.tuning import fitting_cost, scoring_cost

CELLS = np.mgrid[4:64:8, 4:64:8].reshape(2, -1).T


@pytest.fixture
def layers():
    rng = np.random.default_rng(0)
    return [rng.normal(0, (2 / shape[0]) ** 0.5, shape) for shape in SHAPES]


def squares(halves, beta, labels=0, taught=True):
    """Examples of a square in each of CELLS, and their boxes at `beta`."""
    box = np.hstack([CELLS * 8 + 4 - halves, CELLS * 8 + 4 + halves])
    searched = make_crops(0, *[[[0, 0, 512 / beta, 512 / beta]]] * 2, Look.SLICE)
    objects = Objects(np.zeros(64, int), box / beta, np.ones(64), np.broadcast_to(labels, 64))
    return Examples.choose(searched, objects, np.broadcast_to(taught, 64), beta, 0), box


def test_gradients_equal_finite_differences(layers):
    rng = np.random.default_rng(1)
    windows, slopes = rng.normal(size=(3, 32, 32, 3)), rng.normal(size=(2, 3))
    outputs, backward = gradients.forward(layers, windows)
    for index, gradient in enumerate(backward(slopes)):
        nudge = 1e-8 * rng.normal(size=gradient.shape)
        nudged = [layer + nudge if number == index else layer for number, layer in enumerate(layers)]
        change = (slopes * (gradients.forward(nudged, windows)[0] - outputs)).sum()
        assert change == pytest.approx((gradient * nudge).sum(), rel=1e-4)


@pytest.mark.parametrize("turns", [1, 4])
def test_onnxruntime_scores_each_cell_as_numpy_scores_its_window(layers, turns):
    image = np.random.default_rng(1).integers(0, 256, (184, 56, 3), np.uint8)
    windows = np.array([image[y : y + 32, x : x + 32] for y in range(0, 160, 8) for x in range(0, 32, 8)])
    windows = normalise(windows.transpose(3, 1, 2, 0))
    expected = [gradients.forward(layers, np.rot90(windows, turn, (1, 2)))[0] for turn in range(turns)]
    outputs = Network(1, LAYERS, turns, to_bytes(layers)).outputs(image[None], turns)
    np.testing.assert_allclose(outputs, np.mean(expected, axis=0).reshape(2, 1, 20, 4), atol=1e-3)


@pytest.mark.parametrize("beta", [1, 0.25])
def test_a_fit_learns_where_objects_are_and_how_large(beta):
    rng = np.random.default_rng(0)
    image = rng.integers(40, 90, (512 + 2 * BORDER,) * 2 + (3,), np.uint8)
    examples, box = squares(halves := rng.choice([4, 10], (64, 1)), beta)
    for x0, y0, x1, y1 in box + BORDER:
        image[y0:y1, x0:x1] = 220
    pixels = np.array([image[y : y + STORED, x : x + STORED] for x, y in examples.chips["corner"]])
    network = Network(beta, LAYERS, 1, training.fit(examples, pixels, None, 200, 0, False))
    inner = slice(BORDER - network.halo, network.halo - BORDER)
    logits, logs = network.outputs(image[None, inner, inner], 1)[:, 0]
    assert (logits[*CELLS.T[::-1]] > 0).all() and (logits > 0).mean() < 0.03
    np.testing.assert_allclose(np.exp(logs[*CELLS.T[::-1]]) * USUAL_SIZE, 2 * halves[:, 0], rtol=0.2)
    # At a fine scale, one pass stands for four turns.
    assert np.allclose(network.outputs(image[None, inner, inner], 4)[0, 0], logits, atol=0.01) == (beta == 1)


def test_an_object_of_a_rare_class_weighs_more():
    examples, _ = squares(4, 1, labels=np.arange(64) < 2)
    common, rare = np.unique(examples.weights)
    assert (examples.weights == rare).sum() == 2 and rare > 5 * common


def test_an_object_of_another_network_is_neither_an_object_nor_empty():
    every, half = squares(4, 1)[0], squares(4, 1, taught=np.arange(64) < 32)[0]
    assert len(half.targets) == 32 and (half.empty == every.empty).all() and not half.empty.all()


@pytest.mark.parametrize(
    ("counts", "betas"),
    [
        ({3: 1}, (1,)),
        ({16: 90, 70: 10}, (0.5,)),
        ({16: 99, 150: 1}, (0.5,)),
        ({2000: 9}, (0.0625,)),
        ({16: 90, 150: 10}, (0.5, 0.25)),
        ({12: 10, 80: 80, 300: 10}, (0.5, 0.25, 0.125)),
        ({12: 20, 600: 20}, (0.5, 0.0625)),
    ],
)
def test_each_size_of_object_is_scored_at_its_own_scale(counts, betas):
    sizes = np.repeat(list(counts), list(counts.values()))
    assert betas_for(sizes) == betas
    taught = np.array([taught_to(beta, betas, sizes) for beta in betas])
    assert (taught.sum(axis=0) == 1).all() and taught.any(axis=1).all()


def test_a_larger_object_gets_a_larger_crop():
    selected = np.zeros((21, 21), bool)
    selected[10, 10] = True
    cells = [with_room(selected, np.full((21, 21), size), 16, 16).sum() for size in (14, 90, 170)]
    assert cells == [1, 3 * 3, 7 * 7]


def test_two_sizes_cost_as_much_as_both_alone():
    small, large = np.full(60, 14), np.full(40, 150)
    both = np.append(small, large)
    assert scoring_cost(both) == pytest.approx(scoring_cost(small) + scoring_cost(large))
    assert (
        fitting_cost(both, 900, 900, 100)
        > fitting_cost(small, 900, 900, 100)
        > fitting_cost(small, 90, 300, 100)
    )
