"""Each saliency method against a plain reading of its equations, or against OpenCV."""

import cv2
import numpy as np
import pytest
from scipy import ndimage
from support.scenes import ground, plant

import msr_batch
from msr_batch.saliency import gbvs, itti
from msr_batch.saliency.contrast import CONTRASTS
from msr_batch.saliency.entropy import BINS, Entropy
from msr_batch.saliency.features import GABORS

PHOTO = plant(ground(96, 80), [(50, 20, 70, 44)], (220, 40, 30))
GREY = cv2.cvtColor(PHOTO, cv2.COLOR_RGB2GRAY)


def map_of(method, image=PHOTO, **settings):
    return msr_batch.saliency_map(image, method, **{"beta": 1} | settings)


def test_lc_is_the_mean_distance_from_every_other_pixel():
    expected = [np.abs(GREY - float(value)).mean() for value in GREY.ravel()]
    np.testing.assert_allclose(map_of("lc").ravel(), expected, rtol=1e-4)


def test_ft_is_the_distance_of_a_blurred_pixel_from_the_mean_in_lab():
    lab = cv2.cvtColor(np.float32(PHOTO / 255), cv2.COLOR_RGB2Lab)
    binomial = np.outer(*[np.array([1, 4, 6, 4, 1]) / 16] * 2)
    blurred = ndimage.convolve(lab, binomial[..., None], mode="mirror")
    np.testing.assert_allclose(
        map_of("ft"), np.linalg.norm(blurred - lab.mean(axis=(0, 1)), axis=2), atol=0.01
    )


def test_pft_is_the_inverse_of_the_phase_alone():
    squares = np.abs(np.fft.ifft2(np.exp(1j * np.angle(np.fft.fft2(GREY))))) ** 2
    np.testing.assert_allclose(map_of("pft"), ndimage.gaussian_filter(squares, 2, radius=6), rtol=5e-3)


def test_sr_works_at_64_px_and_agrees_with_opencv():
    image = plant(ground(512, 512), [(300, 100, 340, 150), (80, 380, 130, 410)])
    ours, theirs = (
        map_of("sr", image),
        cv2.saliency.StaticSaliencySpectralResidual_create().computeSaliency(image)[1],
    )
    assert np.corrcoef(ours.ravel(), theirs.ravel())[0, 1] > 0.85
    small = cv2.resize(image, (64, 64), interpolation=cv2.INTER_AREA)
    assert np.corrcoef(cv2.resize(ours, (64, 64)).ravel(), map_of("msr", small).ravel())[0, 1] > 0.99


def test_sr_selects_what_is_three_times_its_mean(run, tmp_path):
    cv2.imwrite(str(tmp_path / "photo.png"), image := plant(ground(512, 512), [(300, 100, 340, 150)]))
    report = run(tmp_path / "photo.png", scorer="sr", window=32, no_audit=True).report
    cells = map_of("sr", image).reshape(16, 32, 16, 32).mean(axis=(1, 3))
    assert report["settings"]["threshold"] == 3 and report["detections"] == 1
    assert report["window_share"] == pytest.approx((cells >= 3 * cells.mean()).mean(), abs=0.01)


def equilibrium(weights):
    walk = weights / weights.sum(axis=1, keepdims=True)
    return np.linalg.matrix_power(walk, 4096)[0]


def test_gbvs_gives_the_equilibria_of_its_two_markov_chains():
    feature = np.random.default_rng(0).random((6, 8), np.float32)
    nodes = list(np.ndindex(feature.shape))

    def graph(weight, sigma):
        return np.array(
            [
                [weight(a, b) * np.exp(-np.sum(np.subtract(a, b) ** 2) / 2 / (sigma * 8) ** 2) for b in nodes]
                for a in nodes
            ]
        )

    lifted = feature.astype(float) + gbvs.FLOOR
    active = equilibrium(
        graph(lambda a, b: abs(np.log(lifted[a] / lifted[b])), gbvs.ACTIVATION_SIGMA)
    ).reshape(6, 8)
    np.testing.assert_allclose(gbvs.activate(feature), active, rtol=1e-3)
    gathered = equilibrium(graph(lambda a, b: active[b], gbvs.NORMALISATION_SIGMA))
    np.testing.assert_allclose(gbvs.concentrate(np.float32(active)).ravel(), gathered, rtol=1e-3)


def test_itti_is_its_42_feature_maps_combined():
    image = plant(ground(512, 512), [(300, 100, 340, 150)], (220, 40, 30))
    intensity = image.mean(axis=2)
    r, g, b = np.moveaxis(image / intensity[..., None], 2, 0) * (intensity > intensity.max() / 10)
    red, green, blue, yellow = np.maximum(
        [r - (g + b) / 2, g - (r + b) / 2, b - (r + g) / 2, (r + g - abs(r - g)) / 2 - b], 0
    )

    def levels(values):
        result = [values]
        for _ in range(8):
            result.append(
                ndimage.convolve(result[-1], np.outer(*[np.array([1, 4, 6, 4, 1]) / 16] * 2), mode="mirror")[
                    ::2, ::2
                ]
            )
        return result

    def promoted(values):
        values = (values - values.min()) / np.ptp(values)
        peaks = values[(values == ndimage.maximum_filter(values, 3)) & (values > 0.1) & (values < 1)]
        return values * (1 - (peaks.mean() if len(peaks) else 0)) ** 2

    def across_scales(pyramid):
        maps = (
            np.abs(pyramid[c] - cv2.resize(pyramid[c + d], pyramid[c].shape))
            for c in (2, 3, 4)
            for d in (3, 4)
        )
        return sum(promoted(each).reshape(32, len(each) // 32, 32, -1).mean(axis=(1, 3)) for each in maps)

    oriented = (
        [np.abs(ndimage.correlate(level, kernel, mode="mirror")) for level in levels(intensity)]
        for kernel in GABORS
    )
    conspicuous = (
        across_scales(levels(intensity)),
        across_scales(levels(red - green)) + across_scales(levels(blue - yellow)),
        sum(promoted(across_scales(pyramid)) for pyramid in oriented),
    )
    expected = cv2.resize(sum(map(promoted, conspicuous)) / 3, (512, 512))
    np.testing.assert_allclose(itti.itti(image, True).raw, expected, atol=0.01)


@pytest.mark.parametrize(
    ("space", "code"),
    [
        ("grey", cv2.COLOR_RGB2GRAY),
        ("rgb", None),
        ("lab", cv2.COLOR_RGB2Lab),
        ("hsv", cv2.COLOR_RGB2HSV_FULL),
    ],
)
def test_entropy_is_equations_1_to_3(space, code):
    method, bands = (
        Entropy(space, 16, 0.6, 12, seed=3),
        np.atleast_3d(PHOTO if code is None else cv2.cvtColor(PHOTO, code)),
    )
    places = list(np.ndindex(5, 6))

    def shares(values, y, x, bins):
        return np.histogram(values[16 * y : 16 * y + 16, 16 * x : 16 * x + 16], bins, (0, 256))[0] / 256

    def saliency(here):
        own, total = shares(GREY, *here, 256), 0
        for other in (places[index] for index in method.sampled(30)):
            roots = [
                np.sqrt([shares(band, *each, BINS) for each in (here, other)])
                for band in np.moveaxis(bands, 2, 0)
            ]
            distance = np.mean([np.sum((a - b) ** 2) / 2 for a, b in roots])
            total += (1 - np.exp(-distance / 0.6**2)) / (
                max(np.hypot(*np.subtract(here, other)), 1) / np.hypot(5, 6)
            )
        return -np.sum(own[own > 0] * np.log2(own[own > 0])) * total / 12

    np.testing.assert_allclose(method.of_patches(PHOTO).ravel(), list(map(saliency, places)), rtol=1e-3)


@pytest.mark.parametrize(("name", "limit"), [("ahe", 1), ("clahe", 0.3)])
def test_local_equalisation_blends_the_clipped_curves_of_the_nearest_cells(name, limit):
    grey = cv2.cvtColor(plant(ground(192, 128), [(50, 20, 90, 44)]), cv2.COLOR_RGB2GRAY)
    bins, expected = grey.astype(int) * 96 // 256, np.zeros(grey.shape)
    for row, column in np.ndindex(2, 3):
        shares = (
            np.bincount(bins[64 * row : 64 * row + 64, 64 * column : 64 * column + 64].ravel(), minlength=96)
            / 4096
        )
        clipped = np.minimum(shares, 1 / 96 + limit * (1 - 1 / 96))
        down, across = (
            np.interp(np.arange(64 * n), np.arange(n) * 64 + 31.5, np.eye(n)[k])
            for n, k in ((2, row), (3, column))
        )
        expected += np.outer(down, across) * 255 * np.cumsum(clipped + (1 - clipped.sum()) / 96)[bins]
    np.testing.assert_allclose(CONTRASTS[name](grey), expected, atol=2)


def test_stretch_and_equalisation_are_equations_4_6_and_a_3():
    np.testing.assert_allclose(
        CONTRASTS["stretch"](GREY), (GREY - GREY.min()) / np.ptp(GREY) * 255, atol=0.51
    )
    np.testing.assert_allclose(
        CONTRASTS["he"](GREY), 255 * np.bincount(GREY.ravel()).cumsum()[GREY] / GREY.size, atol=2
    )
