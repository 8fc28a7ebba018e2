"""What a finished search hands to the outputs."""

from dataclasses import dataclass

import numpy as np

from msr_batch.crops.coverage import searched_rects
from msr_batch.detections.sightings import as_detections
from msr_batch.search.audit import Verdict
from msr_batch.search.merging import merge_on_workers
from msr_batch.search.state import Search
from msr_batch.stages.scoring import Scored


@dataclass(frozen=True)
class Selection:
    """How a run that skipped windows went."""

    window_share: float
    verdict: Verdict | None
    audited_scenes: np.ndarray  # of each slice of the audit
    audit_only: np.ndarray  # the detections that the audit counts as the search's misses


@dataclass
class Outcome:
    detections: np.ndarray
    searched: np.ndarray  # rectangles
    scored: Scored
    selection: Selection | None  # None if every slice was searched


def of_every_slice(search: Search) -> Outcome:
    """Runs those that are left."""
    crops = search.slices.everything
    found = merge_on_workers(search, search.log.run("detecting", crops, fetch=False))
    return Outcome(found, searched_rects(crops, search.request.job.octaves), search.survey, None)


def of_selection(search: Search, share: float, verdict: Verdict | None) -> Outcome:
    both, ranking = search.result(), search.scored.ranking
    selection = Selection(
        float(ranking.share(ranking.threshold(share))),
        verdict,
        search.slices.scenes[search.order[: len(verdict.sample.misses) if verdict else 0]],
        as_detections(verdict.audit.missed if verdict else both.detections[:0]),
    )
    searched = searched_rects(both.crops, search.request.job.octaves)
    return Outcome(as_detections(both.detections), searched, search.scored, selection)
