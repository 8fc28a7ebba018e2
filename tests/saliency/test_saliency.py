from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from support.scenes import ground, plant, scene_of, write

from msr_batch.grid import Lattice, Octave, Rect
from msr_batch.imagery.raster import Patch
from msr_batch.imagery.reader import OctaveReader, Reader
from msr_batch.saliency.contrast import CONTRASTS
from msr_batch.saliency.entropy import Entropy
from msr_batch.scorers.protocol import window_means
from msr_batch.scorers.saliency import RandomScorer, SaliencyScorer
from msr_batch.scorers.saliency_method import METHODS, SaliencyMethod
from msr_batch.scorers.tuned.gradients import LAYERS, SHAPES
from msr_batch.scorers.tuned.network import Network, to_bytes
from msr_batch.scorers.tuned.scorer import TunedScorer, UprightScorer

PEOPLE = Lattice((8, 16), (64, 128))


def saliency(grey, bounds):
    return METHODS["msr"].saliency(np.dstack([grey] * 3), None, bounds, bounds)


@dataclass
class InMemory:
    """An image that is scored at beta 1."""

    grey: np.ndarray
    cover: np.ndarray | None = None

    @property
    def octave(self):
        return Octave(0, 1, self.bounds(1))

    def bounds(self, scale):
        return Rect(0, 0, *self.grey.shape[::-1])

    def read(self, scale, rect):
        return Patch(np.dstack([self.grey[rect.yx]] * 3), None if self.cover is None else self.cover[rect.yx])

    def scores(self):
        return (
            SaliencyScorer(SaliencyMethod("msr", 1), (32, 32))
            .score(self, self.bounds(1).scale(1 / 32))
            .windows.astype(float)
        )


def noise(shape, level, spread, seed=0):
    return np.random.default_rng(seed).normal(level, spread, shape).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("shape", [(64, 64), (256, 256), (75, 201)])
def test_one_block_is_equations_3_4_and_3_5(shape):
    """h is a 3 x 3 mean that wraps around; g is a Gaussian of sigma 2, cut at 6 px."""
    grey = noise(shape, 100, 20)
    grey[20:30, 30:45] = 240
    spectrum = np.fft.fft2(grey)
    log_amplitude = np.log(np.abs(spectrum))
    shifts = [np.roll(log_amplitude, (y, x), (0, 1)) for y in (-1, 0, 1) for x in (-1, 0, 1)]
    residual = log_amplitude - np.mean(shifts, axis=0)
    squares = np.abs(np.fft.ifft2(np.exp(residual + 1j * np.angle(spectrum)))) ** 2
    bounds = Rect(0, 0, *shape[::-1])
    expected = ndimage.gaussian_filter(squares, 2, radius=6)
    np.testing.assert_allclose(saliency(grey, bounds).raw, expected, rtol=2e-3)


def random_networks(*betas):
    rng = np.random.default_rng(0)
    weights = to_bytes([rng.normal(0, shape[0] ** -0.5, shape) for shape in SHAPES])
    return tuple(Network(beta, LAYERS, 2, weights) for beta in betas)


@pytest.mark.parametrize(
    "scorer",
    [
        *(SaliencyScorer(SaliencyMethod("msr", 0.5, contrast)) for contrast in CONTRASTS),
        *(SaliencyScorer(SaliencyMethod(method, 1)) for method in ("sr", "lc", "ft")),
        *(SaliencyScorer(SaliencyMethod(method, 0.75)) for method in ("pft", "itti", "gbvs")),
        SaliencyScorer(SaliencyMethod("entropy", 1, entropy=Entropy("lab", 16, 0.5, 64, 0))),
        SaliencyScorer(SaliencyMethod("msr", 0.25), (100, 100)),
        SaliencyScorer(SaliencyMethod("msr", 0.3125), (16, 16)),
        SaliencyScorer(SaliencyMethod("msr", 0.25), (40, 96), PEOPLE),
        UprightScorer(random_networks(0.25), PEOPLE),
        RandomScorer(1, 0.25),
        *(TunedScorer(random_networks(*betas), PEOPLE) for betas in ([1], [0.5], [0.0625], [1, 0.25])),
    ],
    ids=str,
)
def test_scores_are_the_same_for_any_tile(tmp_path, scorer):
    pixels = plant(ground(1500, 1111), [(500, 500, 530, 520), (1015, 80, 1035, 100)])
    pixels[900:, :400] = 0
    scene = scene_of(write(tmp_path / "scene.tif", pixels, nodata=0))
    image = OctaveReader(Reader.open(scene), Octave(0, 1, scene.bounds))
    cells = scorer.lattice.covering(scene.bounds)
    whole = scorer.score(image, cells).windows
    assert np.isnan(whole[-1, 0]) and len(np.unique(whole)) > 10
    for part in cells.split(*scorer.lattice.covering(Rect(0, 0, 864, 608))[2:]):
        np.testing.assert_allclose(scorer.score(image, part).windows, whole[part.yx], rtol=1e-3, atol=1e-5)


def test_even_texture_shows_no_seam_at_the_edges_of_blocks_or_of_the_image():
    grey = noise((1536, 1536), 100, 10) + np.linspace(0, 60, 1536).astype(np.uint8)
    bounds = Rect(0, 0, 1536, 1536)
    energy = saliency(grey, bounds).energy
    for axis in (0, 1):
        lines = energy.mean(axis=axis)
        assert np.abs(lines / lines.mean() - 1).max() < 0.15


def test_an_object_scores_alike_wherever_it_lies_among_the_blocks():
    peaks = []
    for x in range(256, 512, 32):
        grey = noise((512, 768), 60, 3)
        grey[234:246, x + 10 : x + 22] = 200
        peaks.append(InMemory(grey).scores().max())
    assert min(peaks) > 0.8 * max(peaks)


def test_empty_water_does_not_outrank_an_object_in_another_block():
    grey = noise((512, 1536), 40, 1)
    grey[:, 1024:] = noise((512, 512), 40, 12)
    grey[234:246, 1290:1302] = 160
    scores = InMemory(grey).scores()
    assert scores[7, 40] == scores.max() > 5 * scores[:, :24].max()


def test_one_glint_does_not_set_the_scale():
    grey = noise((512, 1024), 60, 3)
    grey[234:246, 202:214] = 120
    before = InMemory(grey).scores()[7, 6]
    grey[300, 900] = grey[200, 260] = 255
    assert InMemory(grey).scores()[7, 6] == pytest.approx(before, rel=0.15)


def test_nodata_has_no_score_and_its_edge_is_not_salient():
    y, x = np.mgrid[:640, :640]
    cover = np.where(x + y > 500, 255, 0).astype(np.uint8)
    scores = InMemory(noise((640, 640), 180, 4) & cover, cover).scores()
    assert np.isnan(scores[:7, :7]).all()
    along_edge = np.s_[:16, :16]
    assert np.nanmax(scores[along_edge]) < 1.15 * np.median(scores[12:16, 12:16])
    unmasked = InMemory(noise((640, 640), 180, 4) & cover).scores()
    assert unmasked[along_edge].max() > 1.5 * np.nanmax(scores[along_edge])


@given(st.integers(1, 8), st.integers(0, 5), st.integers(0, 99))
def test_window_means_are_plain_means_of_valid_pixels(half_stride, reach, seed):
    rng, stride = np.random.default_rng(seed), 2 * half_stride
    valid = rng.random((37, 50)) < 0.8
    values, held = rng.random(valid.shape, np.float32) * valid, Rect(0, 0, 50, 37)
    centres = Lattice((stride, stride)).centres(held.scale(1 / stride))
    means = window_means(values, valid, held, centres, np.full(2, stride + 2 * reach))
    for y, x in np.ndindex(means.shape):
        window = Rect(x, y, x + 1, y + 1).scale(stride).grow(reach).clip(held).yx
        assert means[y, x] == pytest.approx(values[window].sum() / max(valid[window].sum(), 1), abs=1e-5)
