"""Forecast what is left from what each widening found: the tail of the yield curve."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

# The objects ranked below a share s are taken to go as s ** -slope - 1.
# A slope of -1 is a scorer that knows nothing, and a steep one has found all there is.
_SLOPES = np.arange(-0.95, 5, 0.1)
_PRIOR = np.exp(-0.5 * np.square((_SLOPES - 1.15) / 0.4))
_REACH = 3  # steps that began at less than a third of the present share say little about the tail


@dataclass(frozen=True)
class Step:
    start: float  # shares of all windows
    stop: float
    found: int
    cluster: float


class Forecast:
    def __init__(self, steps: Sequence[Step]) -> None:
        """The first step starts at 0, and cannot be used."""
        self.share, self.cluster = steps[-1].stop, 1.0
        if len(steps) == 1:  # which took everything
            return
        recent = [step for step in steps[1:-2] if step.start * _REACH >= self.share] + list(steps[1:][-2:])
        found = np.array([step.found for step in recent])
        self.cluster = float(np.average([step.cluster for step in recent], weights=found + 1e-9))
        spans = np.array([_below(step.start) - _below(step.stop) for step in recent])
        # Each cluster counts as one piece of evidence, and no amount makes the curve's form certain.
        evidence = found / max(self.cluster, found.sum() / 200)
        likelihood = evidence @ np.log(spans / spans.sum(axis=0))
        belief = _PRIOR * np.exp(likelihood - likelihood.max())
        self._belief = belief / belief.sum()
        self._scale = (found.sum() + self.cluster / 2) / spans.sum(axis=0)
        self._noise = self.cluster / (found.sum() + self.cluster / 2)

    def missing(self, share: float, caution: float = 0) -> float:
        """The objects ranked below `share`, plus `caution` standard deviations."""
        if share == 1:
            return 0.0
        means = self._scale * _below(share)
        mean = self._belief @ means
        variance = (
            self._belief @ (np.square(means - mean) + self._noise * np.square(means)) + self.cluster * mean
        )
        return float(mean + caution * np.sqrt(variance))


def _below(share: float) -> np.ndarray:
    return (share**-_SLOPES - 1) / _SLOPES
