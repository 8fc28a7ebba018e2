"""Fit the network to examples, in seconds on one core."""

from math import prod

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from msr_batch.scorers.tuned import gradients, network
from msr_batch.scorers.tuned.examples import BORDER, Examples
from msr_batch.scorers.tuned.gradients import LAYERS, SHAPES, WINDOW
from msr_batch.scorers.tuned.network import CELL, CHANNELS, Network, sigmoid
from msr_batch.scorers.tuned.scales import turns_for

_OBJECTS, _EMPTY, _UNSEEN = 28, 20, 16  # examples in one step
_EPOCHS = 3
_RATE = 0.03
_MOMENTUM = 0.9
_DECAY = 0.1
_ZOOM = 0.15
_CUT = 40  # the pixels that a window may need once it is zoomed
_MINING = 0.65  # an example is drawn in proportion to this power of its error


def fit(
    examples: Examples, pixels: np.ndarray, start: Network | None, steps: int, seed: int, upright: bool
) -> bytes:
    """Weights for the examples, whose chips hold `pixels`. Each epoch dwells on what the last got wrong."""
    rng = np.random.default_rng(seed)
    optimiser = _Muon(pixels, start, rng, tied=not upright and turns_for(examples.beta) == 1)
    for epoch, numbers in enumerate(np.array_split(np.arange(steps), _EPOCHS)):
        belief = _belief(optimiser.layers, pixels) if epoch or start else np.full(examples.empty.shape, 0.5)
        for step, (chips, places, targets, sizes) in zip(
            numbers, _draw(examples, belief, len(numbers), rng), strict=True
        ):
            zooms = np.exp(rng.uniform(-_ZOOM, _ZOOM, len(chips)))
            windows = _windows(pixels, chips, places, zooms, upright, rng)
            (logits, logs), backward = gradients.forward(optimiser.layers, windows)
            misjudged = (logs - np.log(sizes / zooms / network.USUAL_SIZE)).clip(-0.3, 0.3)
            slopes = np.array([sigmoid(logits) - targets, targets * misjudged], np.float32)
            optimiser.step(backward(slopes / len(chips)), _RATE * min((step + 1) / 20, 1 - step / steps))
    return network.to_bytes(optimiser.layers)


def _belief(layers: list[np.ndarray], pixels: np.ndarray) -> np.ndarray:
    current = Network(1, LAYERS, 1, network.to_bytes(layers))
    inner = slice(BORDER - current.halo, current.halo - BORDER)
    groups = (pixels[first : first + 16, inner, inner] for first in range(0, len(pixels), 16))
    return sigmoid(np.concatenate([current.outputs(group, 1)[0] for group in groups]))


def _draw(examples: Examples, belief: np.ndarray, steps: int, rng: np.random.Generator) -> zip:
    """For each step, the chip, place, target and size of each example."""

    def pick(odds: np.ndarray, count: int) -> np.ndarray:
        odds = odds.ravel().astype(float) + 1e-12
        return rng.choice(len(odds), (steps, count), p=odds / odds.sum())

    x, y = (examples.object_xy // CELL).astype(int).T
    error = np.maximum(examples.targets - belief[examples.object_chips, y, x], 0)
    objects = pick(examples.weights * examples.targets * (error + 0.02) ** _MINING, _OBJECTS)
    # Objects are rare, so an unseen cell that looks plain will do as an empty one, and it adds variety.
    plain, odds = examples.empty | (examples.unseen & (belief <= 0.5)), (belief + 1e-4) ** _MINING
    cells = np.hstack([pick(examples.empty * odds, _EMPTY), pick(plain * odds, _UNSEEN)])
    chip, y, x = np.unravel_index(cells, belief.shape)

    shifts = rng.uniform(-0.5, 0.5, (steps, _OBJECTS + _EMPTY + _UNSEEN, 2)) * CELL
    shifts[:, _OBJECTS:] /= 2
    places = np.hstack([examples.object_xy[objects], (np.stack([x, y], axis=2) + 0.5) * CELL]) + shifts
    targets = np.hstack([examples.targets[objects], np.zeros(cells.shape)]).astype(np.float32)
    sizes = np.hstack([examples.sizes[objects], np.ones(cells.shape)])
    return zip(np.hstack([examples.object_chips[objects], chip]), places, targets, sizes, strict=True)


def _windows(
    pixels: np.ndarray,
    chips: np.ndarray,
    places: np.ndarray,
    zooms: np.ndarray,
    upright: bool,
    rng: np.random.Generator,
) -> np.ndarray:
    """Windows around the places, zoomed out. Each is mirrored, tinted and, unless `upright`, turned."""
    count = len(chips)
    x, y = (np.rint(places).astype(int) + BORDER - _CUT // 2).T
    rows = sliding_window_view(pixels.reshape(*pixels.shape[:2], -1), (_CUT, _CUT * CHANNELS), axis=(1, 2))
    stack = rows[chips, y, x * CHANNELS].reshape(-1, _CUT, CHANNELS)

    scales = zooms * rng.choice([-1, 1], (2, 1, count))
    scales[1] = np.abs(scales[1]) if upright else scales[1]
    steps = np.arange(WINDOW)[:, None] - (WINDOW - 1) / 2
    across, down = (scales * steps + (_CUT - 1) / 2).astype(np.float32)
    down += np.arange(count) * _CUT
    maps = np.empty((2, WINDOW, WINDOW, count), np.float32)
    maps[0], maps[1] = across, down[:, None]
    if not upright:
        maps[..., 1::2] = maps[..., 1::2].transpose(0, 2, 1, 3)
    map_x, map_y = maps.reshape(2, -1, count)
    windows = np.array(cv2.split(cv2.remap(stack, map_x, map_y, cv2.INTER_LINEAR)), np.float32)

    grey = windows.mean(axis=0)
    saturation, gain = np.exp(rng.normal(0, [[0.25], [0.15]], (2, count))).astype(np.float32)
    windows += grey * (1 / saturation - 1)
    windows *= saturation * gain * rng.normal(1, 0.02, (3, 1, count)).astype(np.float32)
    return network.normalise(windows).reshape(CHANNELS, WINDOW, WINDOW, count)


def _twins(index: int) -> np.ndarray:
    """For each weight of a layer, the places of the four that must be equal if no turn is to matter.

    Hidden channels come in fours, each a quarter turn of the one before. Colours and outputs do not turn.
    """
    side, _, width, _ = LAYERS[index]
    places, twins = np.arange(prod(SHAPES[index])).reshape(SHAPES[index]), []
    for turn in range(4):
        twin = network.turned(places, side, turn)
        if index > 0:
            twin[:-1] = np.roll(twin[:-1].reshape(-1, 4, width), turn, axis=1).reshape(-1, width)
        if index < len(LAYERS) - 1:
            twin = np.roll(twin.reshape(len(twin), -1, 4), turn, axis=2).reshape(twin.shape)
        twins.append(twin)
    return np.array(twins)


class _Muon:
    """Momentum whose every step is made orthogonal, which gets far in few steps."""

    def __init__(
        self, pixels: np.ndarray, start: Network | None, rng: np.random.Generator, tied: bool
    ) -> None:
        self._twins = [_twins(index) for index in range(len(LAYERS))] if tied else []
        # Neighbouring pixels are much alike, so the first layer learns from whitened ones.
        sample = network.normalise(pixels[rng.choice(len(pixels), 256), BORDER:-BORDER, BORDER:-BORDER])
        rows = gradients.kernel_columns(sample.transpose(3, 1, 2, 0), 0)[:, ::7].T.astype(float)
        products = rows.T @ rows / len(rows)
        if tied:  # the whitening must not tell turns apart either
            orders = self._twins[0][:, :-1, 0] // LAYERS[0].width
            products = np.mean([products[np.ix_(order, order)] for order in orders], axis=0)
        variances, axes = np.linalg.eigh(products)
        self._whitening = (axes / np.sqrt(np.abs(variances) + 0.02) @ axes.T).astype(np.float32)
        self._momenta = [np.zeros(shape, np.float32) for shape in SHAPES]
        if start:
            self.layers = start.matrices()
        else:
            self.layers = [
                rng.normal(0, (2 / rows) ** 0.5, (rows, columns)).astype("f4") for rows, columns in SHAPES
            ]
            self.layers[0][:-1] = self._whitening @ self.layers[0][:-1]
            self.layers[-1] *= 0.1
            # A mean of four draws has half their spread.
            self.layers = [layer * (1 + tied) for layer in self._tied(self.layers)]

    def _tied(self, matrices: list[np.ndarray]) -> list[np.ndarray]:
        pairs = zip(matrices, self._twins, strict=False)
        return [matrix.take(twins).mean(axis=0) for matrix, twins in pairs] or matrices

    def step(self, slopes: list[np.ndarray], rate: float) -> None:
        for index, (layer, gradient, momentum) in enumerate(
            zip(self.layers, self._tied(slopes), self._momenta, strict=True)
        ):
            if index == 0:
                gradient[:-1] = self._whitening @ gradient[:-1]
            momentum *= _MOMENTUM
            momentum += gradient
            change = _orthogonal(gradient + _MOMENTUM * momentum)
            if index == 0:
                change[:-1] = self._whitening @ change[:-1]
            layer *= np.float32(1 - rate * _DECAY)
            layer -= np.float32(rate) * change


def _orthogonal(tall: np.ndarray) -> np.ndarray:
    """The matrix with its singular values brought near 1, by Newton-Schulz iteration on its small side."""
    tall = tall / (np.linalg.norm(tall) + np.float32(1e-12))
    gram, factor = tall.T @ tall, None
    for step in range(4):
        change = 2.0315 * gram @ gram - 4.775 * gram
        change.flat[:: len(change) + 1] += 3.4445
        factor = change if factor is None else factor @ change
        gram = change @ gram @ change if step < 3 else gram
    return tall @ factor
