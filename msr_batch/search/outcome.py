"""What a finished search hands to the outputs."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from msr_batch.crops.coverage import searched_rects
from msr_batch.detections.shelf import Shelf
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


@dataclass(frozen=True)
class Outcome:
    shelf: Shelf
    searched: np.ndarray  # rectangles
    scored: Scored
    selection: Selection | None  # None if every slice was searched


def of_every_slice(search: Search) -> Outcome:
    """Runs those that are left."""
    crops = search.slices.everything
    found = merge_on_workers(search, search.log.run("detecting", crops, fetch=False))
    return _outcome(search, found, crops, search.survey, None)


def of_selection(search: Search, share: float, verdict: Verdict | None) -> Outcome:
    both, ranking = search.result(), search.scored.ranking
    selection = Selection(
        float(ranking.share(ranking.threshold(share))),
        verdict,
        search.slices.scenes[search.order[: len(verdict.sample.misses) if verdict else 0]],
        _readable(search, as_detections(verdict.audit.missed if verdict else both.detections[:0])),
    )
    return _outcome(search, [as_detections(both.detections)], both.crops, search.scored, selection)


def _outcome(
    search: Search,
    found: Iterable[np.ndarray],
    crops: np.ndarray,
    scored: Scored,
    selection: Selection | None,
) -> Outcome:
    job = search.request.job
    shelf = Shelf.of((_readable(search, part) for part in found), job.scenes, search.log.records)
    return Outcome(shelf, _readable(search, searched_rects(crops, job.octaves)), scored, selection)


def _readable(search: Search, rows: np.ndarray) -> np.ndarray:
    """A scene that has failed half way is left out whole."""
    return rows[~np.isin(rows["scene"], list(search.log.unread))]
