"""A running job as the recall control sees it: a search that can be widened, and audited."""

from math import sqrt

import numpy as np

from msr_batch.crops.cutting import Cropping, in_block_order
from msr_batch.crops.findings import Findings, compare
from msr_batch.crops.second_looks import second_looks
from msr_batch.search.control import Audit, Ranked
from msr_batch.search.crop_log import NO_CROPS, Search
from msr_batch.search.slices import Slices
from msr_batch.stages.cropping import Wanted
from msr_batch.stages.scoring import Scored

_CLEARLY = 2.33  # standard deviations
_GAINS_ALLOWED = 0.01
# An object in a crop's margin nearly always gives a hint, so a window there must rank this much higher.
_MARGIN_LAG = 4


class JobGround:
    """The audit's slices are kept out of the search, which runs them again packed: that measures packing."""

    scored: Scored
    cropping: Cropping

    def __init__(self, search: Search, slices: Slices, rng: np.random.Generator) -> None:
        self.search, self.slices = search, slices
        self.order = rng.permutation(len(slices))
        self.done = self._audited = NO_CROPS
        self._follow_hints = search.request.settings.target_recall is not None
        self._findings = search.findings(self.done)
        self.packing = {"checked": 0, "lost": 0, "gained": 0}
        self.trace: list[tuple[float, int]] = []  # the canvases run and the objects found, after each step

    @property
    def windows(self) -> int:
        return self.scored.ranking.windows

    @property
    def population(self) -> int:
        return len(self.order)

    @property
    def findings(self) -> Findings:
        """Of the search alone."""
        if len(self._findings.numbers) != len(self.done):
            self._findings = self.search.findings(self.done)
        return self._findings

    def counts(self) -> np.ndarray:
        return np.bincount(self.slices.holding(self.findings), minlength=len(self.slices))

    def run(self, stage: str, crops: np.ndarray) -> None:
        """Second looks that are due go along, so that they need no round of their own."""
        due = second_looks(self.findings, self.cropping.phase, self._follow_hints)
        numbers = self.search.run(stage, in_block_order(np.concatenate([crops, due])))
        self.done = np.union1d(self.done, numbers)

    def look_again(self) -> None:
        self.run("second looks", self.search.crops[:0])

    def run_whole(self, stage: str, chosen: np.ndarray) -> None:
        self.done = np.union1d(self.done, self.search.run(stage, self.slices.whole(chosen)))
        self.order = self.order[~np.isin(self.order, chosen)]

    def plan(self, share: float, sure: float = 0) -> np.ndarray:
        """Crops for the best `share` of all windows. The best `sure` of them are cropped as objects."""
        crops, threshold = self.search.crops[:0], self.scored.ranking.threshold
        sliding = self.search.rules.sliding
        sure *= self.scored.scorer.name == "tuned" and not sliding
        for part, is_sure in ((sure, True), (share, False)):
            if part:
                lag = _MARGIN_LAG if self._follow_hints and not sliding and part < 1 else 1
                wanted = Wanted(threshold(part), threshold(part / lag), self.cropping, is_sure)
                earlier = np.concatenate([self.search.crops[self.done], crops])
                crops = np.concatenate([crops, self.search.plan(self.scored, wanted, earlier)])
        return crops

    def widen(self, share: float, sure: float = 0) -> None:
        self.run("detecting", self.plan(share, sure))
        self.look_again()  # so that what this step finds is counted for it
        self.trace.append((self.search.work, len(self.findings.detections)))

    @property
    def slices_left(self) -> float:
        return self.search.cost(self.slices.everything) - self.search.whole_work

    def cost(self, share: float) -> float:
        return self.search.cost(self.plan(share))

    def draw(self, size: int) -> None:
        """Run the audit's slices, without yet looking at what they hold."""
        numbers = self.search.run("audit", self.slices.whole(self.order[:size]))
        self._audited = np.union1d(self._audited, numbers)

    def _places(self, findings: Findings, size: int) -> np.ndarray:
        """For each detection, the place of its slice in the audit, or -1."""
        place = np.full(len(self.slices), -1)
        place[self.order[:size]] = np.arange(size)
        return place[self.slices.holding(findings)]

    def ranked(self, size: int) -> Ranked:
        self.draw(size)
        drawn = self.search.findings(self._audited)
        places = self._places(drawn, size)
        found = drawn.detections[places >= 0]
        return Ranked(places[places >= 0], self.search.ranks(self.scored, *drawn.in_octave(found)))

    def audit(self, size: int) -> Audit:
        self.draw(size)
        alone, both = self.settle(), self.result()
        places = self._places(both, size)
        matched, kept = compare(both, alone)
        found, missed = both.detections[places >= 0], ~matched[places >= 0]
        searched = alone.searched(*both.in_octave(found))
        lost, gained = missed & searched, int((~kept & (self._places(alone, size) >= 0)).sum())
        self.packing = {"checked": int(searched.sum()), "lost": int(lost.sum()), "gained": gained}
        excess = gained - int(lost.sum())
        invented = excess > _GAINS_ALLOWED * searched.sum() + _CLEARLY * sqrt(gained + lost.sum())
        flicker = np.flatnonzero(lost & (found["score"] < both.rules.flickers_below))
        # Boxes at the threshold come and go. They are a loss only if clearly more go than come.
        balanced = len(flicker) - gained <= _CLEARLY * sqrt(len(flicker) + gained)
        lost[flicker[: None if balanced else gained]] = False
        ranks = self.search.ranks(self.scored, *both.in_octave(found))
        return Audit(places[places >= 0], ranks, found["label"], missed & ~searched, lost, excess * invented)

    def spend_audit(self, size: int) -> None:
        self.run_whole("audit", self.order[:size])

    def result(self) -> Findings:
        """Of the search and the audit together."""
        alone = self.settle()
        if np.isin(self._audited, self.done).all():
            return alone
        both = self.search.settle(
            self.search.findings(self.done, self._audited), self.cropping.phase, follow_hints=False
        )
        self._audited = np.setdiff1d(both.numbers, self.done)
        return both

    def settle(self) -> Findings:
        """Take all the second looks that are due."""
        self._findings = self.search.settle(self.findings, self.cropping.phase, self._follow_hints)
        self.done = self._findings.numbers
        return self._findings
