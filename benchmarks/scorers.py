"""Detector share against objects lost, for each scorer, from a cached exhaustive run.

An object counts as found if a crop answers for its centre, so no detector runs. The tuned scorer is fitted
by the product's own pilot, with the cached boxes for a detector. Shares are of the crops alone.
"""

import argparse
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
from measure import read_labels, read_output

from msr_batch.crops.canvas import map_back
from msr_batch.detections import boxes
from msr_batch.detections.predictions import from_rows
from msr_batch.detections.sightings import SIGHTING
from msr_batch.engine.cluster import connect
from msr_batch.engine.runner import running
from msr_batch.request import read_request
from msr_batch.scorers.saliency import RandomScorer
from msr_batch.search.pilot import first_cropping, run_pilot
from msr_batch.search.state import Search
from msr_batch.search.tuning import tune
from msr_batch.slicing import canvases
from msr_batch.stages.cropping import Wanted

LOSSES = (0.1, 0.05, 0.02, 0.01)


def cached_detector(known):
    def detect(workspace, work, call):
        crops, found = np.concatenate(work[0]), [np.empty(0, SIGHTING)]
        for number, index in zip(*boxes.touching_pairs(crops["rect"], known), strict=True):
            crop = crops[number]
            if boxes.holds(crop["rect"], boxes.centres(known[index])):
                box = known[index] + np.tile(crop["at"] - crop["rect"][:2], 2)
                rows = from_rows(np.array([[*box, 1, 0]]))
                found.append(map_back(rows, crops[[number]], number, workspace.job.octaves, [None]))
        return call.record(workspace, found)

    return detect


def shares(search, scored, cropping, objects, slices):
    """For each of LOSSES, the detector's share."""
    curve, centres = [(1, 0)], boxes.centres(objects)
    ranks = search.scores.ranks(scored, np.zeros(len(objects), int), objects)
    for share in np.quantile(ranks, [0.2, 0.4, 0.6, 0.75, 0.85, 0.92, 0.96, 0.98, 0.99, 0.995]):
        threshold = scored.ranking.threshold(share)
        crops = search.scores.crops_for(scored, Wanted(threshold, threshold, cropping), search.log.crops[:0])
        held = boxes.touching_pairs(np.tile(centres, 2), crops["core"])[0]
        curve.append((1 - len(np.unique(held)) / len(objects), search.log.cost(crops) / slices))
    lost, cost = np.array(sorted(curve)).T
    return np.interp(np.log(LOSSES), np.log(lost + 1e-5), cost)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene", type=Path)
    parser.add_argument("exhaustive", help="the output of --recall 1 on it")
    options = parser.parse_args()
    known = read_output(options.exhaustive)[0]
    objects = known[boxes.match(known, read_labels(options.scene.with_suffix(".json")))[0]]
    print(f"| {options.scene.stem} | {' | '.join(f'{loss:.0%} lost' for loss in LOSSES)} |")
    with (
        tempfile.TemporaryDirectory() as out,
        mock.patch.object(canvases, "detect", cached_detector(known)),
    ):
        request = read_request({"sources": options.scene, "detector": "cfar", "out": out})
        with (
            connect(request.settings, None, 64) as client,
            running(request.job, client, quiet=True) as runner,
        ):
            search = Search(request, runner, {})
            scored = {"random": search.scores.score(RandomScorer(0, 0.25)), "msr": search.survey}
            run_pilot(search)
            cropping = first_cropping(search.findings)
            search.use_fit(tune(search, None))
            scored["tuned"] = search.scored
            for name, each in scored.items():
                row = shares(search, each, cropping, objects, len(search.slices))
                print(f"| {name} | {' | '.join(f'{share:.0%}' for share in row)} |", flush=True)


if __name__ == "__main__":
    main()
