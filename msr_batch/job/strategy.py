"""Decide how a job is searched: everywhere, to a recall, or to a budget."""

from dataclasses import dataclass, field

import numpy as np

from msr_batch.grid import PHASE
from msr_batch.job.ground import JobGround
from msr_batch.job.pilot import run_pilot
from msr_batch.job.search import Search
from msr_batch.job.slices import Slices
from msr_batch.job.tuning import tune
from msr_batch.selection.control import Goal, ScanEverything, Verdict, audit_share, first_audit, reach_recall
from msr_batch.selection.crops import HALF_PHASE, Cropping
from msr_batch.selection.findings import Findings
from msr_batch.selection.msr_scorer import MsrScorer, RandomScorer
from msr_batch.selection.profile import Fitted

# Below these many slices, a pilot and a fit, or else just the rounds, cost more than they can save.
_SMALL_TO_FIT, _SMALL = 256, 48
# A profile no longer fits if this share of the audit's objects rank low: outside the best 3% of the
# windows, and outside ten times as many windows as there are objects.
_STRANGERS, _LOW_RANK, _LOW_FACTOR = 0.15, 0.03, 10


@dataclass
class Outcome:
    findings: Findings
    slices: int
    exhaustive: bool = False
    scorer: str | None = None
    cropping: Cropping | None = None
    window_share: float = 1
    verdict: Verdict | None = None
    packing: dict[str, int] | None = None
    fitted: Fitted | None = None
    notes: list[str] = field(default_factory=list)


def search_job(search: Search) -> Outcome:
    return _Strategy(search).run()


class _Strategy:
    def __init__(self, search: Search) -> None:
        self.search, self.settings = search, search.request.settings
        target, profile = self.settings.target_recall, search.request.profile
        self.goal = None if target is None else Goal(target, self.settings.confidence)
        self.rng = np.random.default_rng(self.settings.seed)
        self.survey = search.score(
            MsrScorer(self.settings.beta, self.settings.window, self.settings.contrast)
        )
        self.slices = Slices(self.survey, search.rules.grid, search.job.octaves)
        self.ground = JobGround(search, self.slices, self.rng)
        margin = search.rules.context if self.settings.margin is None else self.settings.margin
        self.ground.cropping = Cropping(margin, margin, HALF_PHASE if margin % PHASE else PHASE)
        self.outcome = Outcome(
            self.ground.findings, len(self.slices), fitted=profile.fitted if profile else None
        )
        if self.outcome.fitted and self.outcome.fitted.detector != search.detector:
            self.outcome.fitted = None
            self.outcome.notes.append(
                "the profile's scorer was fitted to another detector, so it was not used"
            )

    def run(self) -> Outcome:
        if len(self.slices) and 1 not in (self.settings.recall, self.settings.budget):
            try:
                return self._select()
            except ScanEverything as reason:
                self.outcome.notes.append(f"scanned everything, because {reason}")
        self.outcome.findings = self.search.findings(self.search.run("detecting", self.slices.crops))
        self.outcome.exhaustive = True
        return self.outcome

    def _select(self) -> Outcome:
        ground, settings, outcome = self.ground, self.settings, self.outcome
        self._choose_scorer()
        if self.goal:
            outcome.verdict = reach_recall(ground, self.goal)
            share = outcome.verdict.share
            outcome.notes += [f"widened the search, because {note}" for note in outcome.verdict.notes]
        else:
            share = settings.budget or float(ground.scored.ranking.share(settings.threshold or 0))
            if settings.no_audit:
                ground.widen(share)
            else:
                outcome.verdict = audit_share(ground, share)
        ranking = ground.scored.ranking
        outcome.findings, outcome.window_share = (
            ground.result(),
            float(ranking.share(ranking.threshold(share))),
        )
        outcome.scorer, outcome.cropping = ground.scored.scorer.name, ground.cropping
        outcome.packing = ground.packing if outcome.verdict else None
        return outcome

    def _choose_scorer(self) -> None:
        ground, settings, fitted = self.ground, self.settings, self.outcome.fitted
        tuned = settings.scorer == "tuned"
        self._unless_small(_SMALL)
        if tuned and fitted and settings.margin is None:
            ground.cropping = fitted.cropping
        if settings.scorer == "random":
            ground.scored = self.search.score(RandomScorer(settings.seed, settings.beta))
        elif not tuned:
            ground.scored = self.survey
        elif not (fitted and self._profile_holds(fitted)):
            self._unless_small(_SMALL_TO_FIT)
            self._fit()

    def _unless_small(self, slices: int) -> None:
        if self.goal and len(self.slices) < slices:
            raise ScanEverything("the job is too small for selection to pay")

    def _profile_holds(self, fitted: Fitted) -> bool:
        self.ground.scored = self.search.score(fitted.scorer)
        if not self.goal:
            return True
        audit, size = first_audit(self.ground, self.goal)
        occupied = len(audit.ranks) * self.ground.population / size / self.ground.windows
        low = audit.ranks > max(_LOW_RANK, _LOW_FACTOR * occupied)
        if low.sum() <= _STRANGERS * len(low) or len(set(audit.slices[low].tolist())) < 3:
            return True
        self.outcome.notes.append(
            f"the profile's scorer ranked {low.sum()} of {len(low)} audited objects low, so it was not used"
        )
        self.outcome.fitted = None
        self.ground.spend_audit(size)
        return False

    def _fit(self) -> None:
        ground, goal = self.ground, self.goal
        run_pilot(ground, goal, self.rng)
        if not len(ground.findings.detections):
            self.outcome.notes.append("the pilot found nothing to fit a scorer to, so MSR chose the windows")
            ground.scored = self.survey
            return
        scorer, notes = tune(ground, self.rng, goal.audit_size(ground.population, np.inf) if goal else 0)
        self.outcome.notes += notes
        inputs, detector = scorer.inputs, self.search.detector
        self.outcome.fitted = Fitted(
            beta=inputs.beta,
            contrast=self.settings.contrast,
            cropping=ground.cropping,
            detector=detector,
            weights=scorer.weights,
        )
        ground.scored = self.search.score(scorer)
