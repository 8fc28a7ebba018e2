"""Show the detector the places that look like nothing it has seen.

A fitted scorer is blind to what its examples lacked, and no random sample finds one place among thousands.
"""

from math import ceil

import numpy as np

from msr_batch.detections import boxes
from msr_batch.engine.task import Task
from msr_batch.search import policy
from msr_batch.search.state import Search
from msr_batch.stages.novelty import distances, unusual_patches

_MOST_COMPARED = 4096  # patches


def probe_unfamiliar(search: Search) -> None:
    scores, slices = search.scores, search.slices
    shown = slices.whole(np.setdiff1d(np.arange(len(slices)), search.undrawn))
    near = scores.by_batch(search.survey.batches, shown["octave"], shown["core"])
    parts = zip(scores.stored(search.survey), near, strict=True)
    tasks = [Task(unusual_patches, (stored, shown[held]), None) for stored, held in parts]
    patches = np.concatenate([record["patches"] for record in search.runner.run("saliency", tasks)])
    familiar, patches = patches[patches["shown"]], patches[~patches["shown"]]
    rare, salient = (
        max(ceil(share * len(slices)), policy.FEWEST_PROBED) for share in (policy.UNFAMILIAR, policy.SALIENT)
    )
    chosen = patches[[*_farthest(patches, familiar, rare), *np.argsort(-patches["saliency"])[:salient]]]
    under = slices.under(chosen["octave"], np.tile(boxes.centres(chosen["rect"]), 2))[1]
    search.run_whole("unfamiliar places", np.intersect1d(under, search.undrawn))


def _farthest(patches: np.ndarray, familiar: np.ndarray, count: int) -> list[int]:
    """Each that is chosen becomes familiar, so that one kind of place does not take them all."""
    familiar, chosen = familiar[:: len(familiar) // _MOST_COMPARED + 1], list[int]()
    parts = np.array_split(patches, len(patches) // _MOST_COMPARED + 1)
    gaps = np.concatenate([distances(part, familiar).min(axis=1, initial=1) for part in parts])
    among = np.argsort(-gaps, kind="stable")[: max(_MOST_COMPARED, 2 * count)]
    patches, gaps = patches[among], gaps[among]
    for _ in range(min(count, len(among))):
        chosen.append(best := int(gaps.argmax()))
        gaps = np.minimum(gaps, distances(patches, patches[[best]])[:, 0])
    return among[chosen].tolist()


def follow_surprises(search: Search) -> None:
    """Run the neighbours of each whole slice that holds objects which the scorer would have skipped."""
    while True:
        findings = search.findings
        slices = search.slices.holding(findings, findings.detections)
        whole = ~np.isin(slices, search.order)
        ranks = search.scores.ranks(search.scored, *findings.in_octave(findings.detections[whole]))
        low = ranks > max(policy.LOW_RANK, policy.LOW_FACTOR * np.median(ranks) if len(ranks) else 0)
        surprising = search.slices.whole(np.flatnonzero(np.bincount(slices[whole][low]) >= policy.SURPRISES))
        around = search.slices.under(surprising["octave"], surprising["rect"])[1]
        if not len(around := np.intersect1d(around, search.undrawn)):
            return
        search.run_whole("unfamiliar places", around)
