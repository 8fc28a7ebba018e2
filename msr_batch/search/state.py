"""The state of a job's search: how windows are scored and cropped, what was run, and the audit's slices."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from msr_batch.crops.cutting import Cropping, Look, in_block_order
from msr_batch.crops.findings import Findings
from msr_batch.engine.runner import Runner
from msr_batch.request import Request
from msr_batch.scorers.profile import Fitted
from msr_batch.scorers.protocol import Scorer
from msr_batch.scorers.saliency import surveyor
from msr_batch.search import policy
from msr_batch.search.audit import Audit, Ranked, Sample
from msr_batch.search.comparing import Comparison
from msr_batch.search.crop_log import NO_CROPS, CropLog
from msr_batch.search.drift import Drift, log_odds
from msr_batch.search.plan import Plan
from msr_batch.search.slices import Slices
from msr_batch.search.window_scores import WindowScores
from msr_batch.stages.cropping import Wanted
from msr_batch.stages.scoring import Batch


class Search:
    """Only its own methods change it. It starts with the pyramids and the saliency of every window.

    The audit's slices are kept out of the search, which runs them again packed: that measures packing.
    """

    def __init__(self, request: Request, runner: Runner, skipped: Mapping[int, str]) -> None:
        self.request, self.settings, self.runner = request, request.settings, runner
        self.scores, self.log = WindowScores(request, runner, skipped), CropLog(request, runner)
        self.survey = self.scored = self.scores.score(surveyor(self.settings, request.slicing.lattice))
        self.slices, self.rng = (
            Slices(self.survey, request.slicing),
            np.random.default_rng(self.settings.seed),
        )
        self.order = self.rng.permutation(len(self.slices))
        self.cropping = request.rules.usual_cropping(self.settings.margin)
        self.fitted, self.notes = request.profile.fitted if request.profile else None, list[str]()
        if self.fitted and self.fitted.detector != request.detector:
            self.drop_fit("the profile was made with another detector, so only its settings were used")
        self.done = self._audited = self._settled = NO_CROPS
        self.drawn, self.plan = 0, Plan()  # the first slices of `order` are the audit's
        self._follow_hints = self.settings.target_recall is not None
        self._findings = self.log.findings(self.done)
        self.packing = {"checked": 0, "lost": 0, "gained": 0}
        self.trace: list[tuple[float, int]] = []  # the canvases run and the objects found, after each step

    @property
    def skipped(self) -> dict[int, str]:
        """Why, for each scene that could not be read."""
        return {**self.scores.skipped, **self.log.unread}

    def note(self, *notes: str) -> None:
        self.notes += notes

    def use_plan(self, plan: Plan) -> None:
        self.plan = plan
        self.runner.forecast(plan.selected or self.slices_left)
        if plan.copy != self.log.copy:
            self.log.use_copy(plan.copy)

    def forget_crops(self, slices_too: bool) -> None:
        """Go on with the whole slices alone, or with the exact ones."""
        if slices_too:  # nothing else will come back to those that have left `order`
            self.run_whole("detecting", np.setdiff1d(np.arange(len(self.slices)), self.order), exact=True)
        crops = self.log.crops[self.done]
        self.done = self.done[(crops["look"] == Look.SLICE) & (crops["exact"] | (not slices_too))]
        self._findings, self.scored = self.log.findings(self.done), self.survey
        self.runner.forecast(self.slices_left)

    def use_fit(self, fitted: Fitted) -> None:
        slicing, self.fitted = self.request.slicing, fitted
        self.use_draft(slicing.tuned_scorer(fitted.networks, slicing.lattice), None, fitted.cropping)

    def use_draft(self, scorer: Scorer, only: list[Batch] | None, cropping: Cropping) -> None:
        self.scored = self.scores.score(scorer, only)
        self.cropping = cropping if self.settings.margin is None else self.cropping

    def drop_fit(self, why: str) -> None:
        self.fitted, self.scored = None, self.survey
        self.note(why)

    def mark_progress(self) -> None:
        self.trace.append((self.log.work, len(self.findings.detections)))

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
            self._findings = self.log.findings(self.done)
        return self._findings

    def counts(self) -> np.ndarray:
        return np.bincount(
            self.slices.holding(self.findings, self.findings.detections), minlength=len(self.slices)
        )

    def run(self, stage: str, crops: np.ndarray) -> None:
        """Second looks that are due go along, so that they need no round of their own."""
        due = self.log.looks_due(self.findings, self.cropping.phase, self._follow_hints)
        numbers = self.log.run(stage, in_block_order(np.concatenate([crops, due])))
        self.done = np.union1d(self.done, numbers)

    def cover(self, inputs: np.ndarray, last: bool) -> Findings:
        """Until the `last` of them have run, a box in a margin needs no second look: its input is to come."""
        self._follow_hints = False
        self.run("detecting", inputs)
        self._follow_hints = last
        return self.settle()

    def look_again(self) -> None:
        self.run("second looks", self.log.crops[:0])

    def run_whole(self, stage: str, chosen: np.ndarray, exact: bool = False) -> None:
        """They leave the slices that the audit draws from."""
        self.done = np.union1d(self.done, self.log.run(stage, self.slices.whole(chosen, exact)))
        self.order = self.order[~np.isin(self.order, chosen)]

    @property
    def undrawn(self) -> np.ndarray:
        return self.order[self.drawn :]

    def crops_for(self, share: float, sure: float = 0) -> np.ndarray:
        """Crops for the best `share` of all windows. The best `sure` of them are cropped as objects."""
        crops, threshold = self.log.crops[:0], self.scored.ranking.threshold
        packs = self.request.slicing.packs
        sure *= self.scored.scorer.is_fitted and packs
        for part, is_sure in ((sure, True), (share, False)):
            if part:
                lag = policy.MARGIN_LAG if self._follow_hints and packs and part < 1 else 1
                wanted = Wanted(threshold(part), threshold(part / lag), self.cropping, is_sure)
                earlier = np.concatenate([self.log.crops[self.done], crops])
                crops = np.concatenate([crops, self.scores.crops_for(self.scored, wanted, earlier)])
        return crops

    def widen(self, share: float, sure: float = 0) -> None:
        self.run("detecting", self.crops_for(share, sure))
        self.look_again()  # so that what this step finds is counted for it
        self.mark_progress()

    @property
    def slices_left(self) -> float:
        """What giving up would cost, in the canvases of this search."""
        return self.plan.fallback or self.log.cost(self.slices.everything) - self.log.whole_work

    def price(self, share: float) -> float:
        """In slices. The workers cut the crops, which a widening to this share then uses."""
        return self.log.cost(self.crops_for(share))

    def draw(self, size: int) -> None:
        """Run the audit's slices, without yet looking at what they hold."""
        numbers = self.log.run("audit", self.slices.whole(self.order[:size]))
        self._audited, self.drawn = np.union1d(self._audited, numbers), max(size, self.drawn)

    def places(self, findings: Findings, found: np.ndarray, size: int) -> np.ndarray:
        """For each box, the place of its slice in an audit of this size, or -1."""
        place = np.full(len(self.slices), -1)
        place[self.order[:size]] = np.arange(size)
        return place[self.slices.holding(findings, found)]

    def sample(self, size: int) -> Sample:
        self.draw(size)
        drawn = self.log.findings(self._audited)
        places = self.places(drawn, drawn.detections, size)
        found = drawn.detections[places >= 0]
        return Sample(
            size,
            places[places >= 0],
            found["label"],
            *drawn.in_octave(found),
            max(len(drawn.candidates) - len(drawn.detections), 0),
        )

    def ranked(self, size: int) -> Ranked:
        sample = self.sample(size)
        return Ranked(sample.slices, self.scores.ranks(self.scored, sample.octave, sample.box))

    def compared(self, exact: Findings, other: Findings, places: np.ndarray) -> Comparison:
        """In the slices at these places in the audit."""
        return Comparison(
            exact, other, lambda each, found: np.isin(self.places(each, found, self.drawn), places)
        )

    def audit(self, size: int) -> Audit:
        self.draw(size)
        alone, both = self.settle(), self.result()
        seen = self.compared(both, alone, np.arange(size))
        self.packing, found = seen.counts, seen.found
        ranks = self.scores.ranks(self.scored, *both.in_octave(found[seen.skipped]))
        return Audit(
            self.places(both, found, size),
            ranks,
            found["label"],
            seen.skipped,
            seen.disturbed,
            seen.invented,
            self._drift(alone, seen.drops, size),
            Counter(alone.detections["label"].tolist()),
            found[seen.skipped | seen.disturbed],
        )

    def _drift(self, findings: Findings, drops: np.ndarray, size: int) -> Drift:
        found = findings.candidates
        crops, slices = self.log.crops[found["crop"]], self.slices.holding(findings, found)
        open_ = ~(crops["exact"] & (crops["look"] == Look.SLICE)) & ~np.isin(slices, self.order[:size])
        open_ &= self.request.slicing.packs & ~np.isin(slices, self._settled)
        return Drift(
            drops, log_odds(found[open_], findings.rules.min_score), found["label"][open_], slices[open_]
        )

    def lift_scores(self, by: float) -> None:
        self.log.lift += by
        self._findings = self.log.findings(self.done)

    def settle_exactly(self, slices: np.ndarray) -> None:
        self.run_whole("exact recheck", slices, exact=True)
        self._settled = np.union1d(self._settled, slices)

    def spend_audit(self, size: int) -> None:
        self.run_whole("audit", self.order[:size], exact=True)
        self.drawn = max(self.drawn - size, 0)

    def result(self) -> Findings:
        """Of the search and the audit together."""
        alone = self.settle()
        if np.isin(self._audited, self.done).all():
            return alone
        both = self.log.settle(
            self.log.findings(self.done, self._audited), self.cropping.phase, follow_hints=False
        )
        self._audited = np.setdiff1d(both.numbers, self.done)
        return both

    def settle(self) -> Findings:
        """Take all the second looks that are due."""
        self._findings = self.log.settle(self.findings, self.cropping.phase, self._follow_hints)
        self.done = self._findings.numbers
        return self._findings
