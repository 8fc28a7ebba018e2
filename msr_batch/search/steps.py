"""Decide how a job is searched: everywhere, to a recall, or to a budget."""

from dataclasses import dataclass, field

import numpy as np

from msr_batch.crops.coverage import searched_rects
from msr_batch.crops.cutting import HALF_PHASE, Cropping
from msr_batch.crops.findings import compare
from msr_batch.detections.sightings import as_detections
from msr_batch.grid import PHASE
from msr_batch.scorers.profile import Fitted
from msr_batch.scorers.saliency import surveyor
from msr_batch.search.control import (
    TOO_SMALL,
    ScanEverything,
    Verdict,
    audit_share,
    first_audit,
    reach_recall,
)
from msr_batch.search.crop_log import Search
from msr_batch.search.earlier_goals import Goals
from msr_batch.search.merging import gather
from msr_batch.search.pilot import run_pilot
from msr_batch.search.slices import Slices
from msr_batch.search.state import JobGround
from msr_batch.search.tuning import tune
from msr_batch.stages.scoring import Scored

# Below these many slices, a pilot and a fit, or else just the rounds, cost more than they can save.
_SMALL_TO_FIT, _SMALL = 256, 48
# A profile no longer fits if this share of the audit's objects rank low: outside the best 3% of the
# windows, and outside ten times as many windows as there are objects.
_STRANGERS, _LOW_RANK, _LOW_FACTOR = 0.25, 0.03, 10


@dataclass(frozen=True)
class Selection:
    """How a run that skipped windows went."""

    cropping: Cropping
    window_share: float
    verdict: Verdict | None
    packing: dict[str, int]
    audited_scenes: np.ndarray  # of each slice of the audit
    audit_only: np.ndarray  # the detections that the search had missed
    trace: list[tuple[float, int]]


@dataclass
class Outcome:
    detections: np.ndarray
    searched: np.ndarray  # rectangles
    slices: Slices
    scored: Scored
    selection: Selection | None  # None if every slice was searched
    fitted: Fitted | None
    notes: list[str] = field(default_factory=list)


def search_job(search: Search) -> Outcome:
    return _Strategy(search).run()


def usual_cropping(search: Search, margin: int | None) -> Cropping:
    """Where no pilot has chosen one."""
    margin = search.rules.context if margin is None else margin
    return Cropping(margin, HALF_PHASE if margin % PHASE else PHASE)


class _Strategy:
    def __init__(self, search: Search) -> None:
        self.search, self.settings = search, search.request.settings
        self.goals, profile = Goals(search), search.request.profile
        self.goal = self.goals.chain[0] if self.goals.chain else None
        self.rng = np.random.default_rng(self.settings.seed)
        self.survey = search.score(surveyor(self.settings, search.rules.sliding))
        self.slices = Slices(self.survey, search.rules, search.job.octaves)
        self.ground = JobGround(search, self.slices, self.rng)
        self.ground.scored, self.ground.cropping = self.survey, usual_cropping(search, self.settings.margin)
        self.fitted, self.notes = profile.fitted if profile else None, list[str]()
        if self.fitted and self.fitted.detector != search.detector:
            self.fitted = None
            self.notes.append("the profile's scorer was fitted to another detector, so it was not used")
        if len(self.goals.chain) > 1:
            earlier = self.goals.chain[-2].recall
            self.notes.append(f"went on from the run for a recall of {earlier:g}, whose work is counted")

    def run(self) -> Outcome:
        selection, search = None, self.search
        if len(self.slices) and self.settings.budget != 1 and not (self.goal and self.goal.recall == 1):
            try:
                selection = self._select()
            except ScanEverything as reason:
                self.notes.append(f"scanned everything, because {reason}")
        if selection:
            findings = self.ground.result()
            found, crops, scored = as_detections(findings.detections), findings.crops, self.ground.scored
        else:
            crops, scored = self.slices.everything, self.survey
            found = gather(search, search.run("detecting", crops, fetch=False))
        self.goals.finish()
        searched = searched_rects(crops, search.job.octaves)
        return Outcome(found, searched, self.slices, scored, selection, self.fitted, self.notes)

    def _select(self) -> Selection | None:
        ground, settings, verdict = self.ground, self.settings, None
        self._choose_scorer()
        ranking = ground.scored.ranking
        for goal in self.goals.chain:
            if goal.recall == 1:
                return None
            verdict = reach_recall(ground, goal, verdict)
        if verdict:
            share = verdict.share
            self.notes += [f"widened the search, because {note}" for note in verdict.notes]
        else:
            share = settings.budget or float(ranking.share(settings.threshold or 0))
            if settings.no_audit:
                ground.widen(share)
            else:
                verdict = audit_share(ground, share)
        both = ground.result()
        return Selection(
            ground.cropping,
            float(ranking.share(ranking.threshold(share))),
            verdict,
            ground.packing,
            self.slices.scenes[ground.order[: len(verdict.sample.misses) if verdict else 0]],
            as_detections(both.detections[~compare(both, ground.findings)[0]]),
            ground.trace,
        )

    def _choose_scorer(self) -> None:
        self._unless_small(_SMALL)
        if self.settings.scorer != "tuned":
            return
        if self.fitted and self.settings.margin is None:
            self.ground.cropping = self.fitted.cropping
        if not (self.fitted and self._profile_holds(self.fitted)):
            self._unless_small(_SMALL_TO_FIT)
            self._fit()

    def _unless_small(self, slices: int) -> None:
        if self.goal and len(self.slices) < slices:
            raise ScanEverything(TOO_SMALL)

    def _profile_holds(self, fitted: Fitted) -> bool:
        self.ground.scored = self.search.score(fitted.scorer(self.search.rules.sliding))
        if not self.goal:
            return True
        audit, size = first_audit(self.ground, self.goal)
        occupied = len(audit.ranks) * self.ground.population / size / self.ground.windows
        low = audit.ranks > max(_LOW_RANK, _LOW_FACTOR * occupied)
        if low.sum() <= _STRANGERS * len(low) or len(set(audit.slices[low].tolist())) < 3:
            return True
        self.notes.append(
            f"the profile's scorer ranked {low.sum()} of {len(low)} audited objects low, so it was not used"
        )
        self.fitted = None
        self.ground.spend_audit(size)
        return False

    def _fit(self) -> None:
        ground, goal = self.ground, self.goal
        run_pilot(ground, goal, self.rng)
        if not len(ground.findings.detections):
            self.notes.append("the pilot found nothing to fit a scorer to, so MSR chose the windows")
            ground.scored = self.survey
            return
        ground.trace.append((self.search.work, len(ground.findings.detections)))
        scorer, notes = tune(ground, self.rng, goal)
        self.notes += notes
        self.fitted = Fitted(
            beta=scorer.inputs.beta,
            contrast=self.settings.contrast,
            cropping=ground.cropping,
            detector=self.search.detector,
            weights=scorer.weights,
        )
        ground.scored = self.search.score(scorer)
