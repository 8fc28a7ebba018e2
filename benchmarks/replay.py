"""Replay the recall control many times, on cached scores and detections or on made-up ones.

With no arguments it replays synthetic scenes. Given the output of a `--recall 1` run and those of
default runs on the same scene, it replays that scene with each of their scorers in turn.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import zarr
from measure import read_output

from msr_batch.crops.cutting import Cropping, cover
from msr_batch.detections.boxes import area, centres
from msr_batch.grid import Rect, SliceGrid
from msr_batch.scorers.ranking import Ranking, histogram
from msr_batch.search.audit import Audit, GiveUp, Goal, Ranked
from msr_batch.search.control import reach_recall
from msr_batch.search.recall import Recall

SHARES = np.geomspace(1e-4, 1, 17)
PILOT = 64
EXACT = Recall(1, 1, 1)  # of a run that gave up


@dataclass(frozen=True)
class Cache:
    slices: int
    windows: int
    places: np.ndarray  # each object's slice
    ranks: np.ndarray  # and the share of windows that selects it
    costs: np.ndarray  # of searching each of SHARES, against an exhaustive run

    def cost(self, share):
        return float(np.interp(share, SHARES, self.costs, left=0))


class Replay:
    """A search on which a selected object is always found."""

    def __init__(self, cache, rng):
        self.cache, self.windows, self.share = cache, cache.windows, 0.0
        self.order, self.audited = rng.permutation(cache.slices)[PILOT:], 0

    @property
    def population(self):
        return len(self.order)

    def _places(self):
        place = np.full(self.cache.slices, self.cache.slices)
        place[self.order] = np.arange(self.population)
        return place[self.cache.places]

    def counts(self):
        found = (self.cache.ranks <= self.share) | (self._places() == self.cache.slices)
        return np.bincount(self.cache.places[found], minlength=self.cache.slices)

    def widen(self, share, sure=0):
        self.share = share

    @property
    def slices_left(self):
        return self.population - self.audited

    def price(self, share):
        return (self.cache.cost(share) - self.cache.cost(self.share)) * self.cache.slices

    def audit(self, size):
        self.audited, places = size, self._places()
        ranks, none = self.cache.ranks[places < size], np.zeros(np.count_nonzero(places < size), bool)
        skipped = ranks > self.share
        return Audit(places[places < size], ranks[skipped], none.astype(int), skipped, none)

    def ranked(self, size):
        self.audited, places = size, self._places()
        return Ranked(places[places < size], self.cache.ranks[places < size])

    @property
    def drawn(self):
        return self.audited

    def spend_audit(self, size):
        self.order, self.audited = self.order[size:], 0


def replay(cache, goal, seed):
    """The true recall, the reported one, the detector's share, and whether the run says that it widened."""
    search = Replay(cache, np.random.default_rng([seed, 1]))
    if isinstance(verdict := reach_recall(search, goal), GiveUp):
        return 1.0, EXACT, 1 + cache.cost(search.share), True
    found = int(search.counts().sum() + verdict.sample.misses.sum())
    share = cache.cost(search.share) + 1 - (search.population - search.audited) / cache.slices
    return (
        found / len(cache.ranks),
        Recall.of(found, verdict.sample.missing(verdict.forecast_missing)),
        share,
        bool(verdict.notes),
    )


def statistics(caches, goal, runs):
    """`caches` gives a cache for each seed."""
    truth, reported, shares, widened = zip(
        *(replay(caches(seed), goal, seed) for seed in range(runs)), strict=True
    )
    truth, (lower, upper) = np.array(truth), np.array([(each.lower, each.upper) for each in reported]).T
    return {
        "mean recall": truth.mean(),
        "met": np.mean(truth >= goal.recall),
        "over twice the allowance": np.mean(1 - truth > 2 * (1 - goal.recall)),
        "interval holds": np.mean((lower <= truth) & (truth <= upper)),
        "median width": np.median(upper - lower),
        "median share": np.median(shares),
        "widened": np.mean(widened),
    }


def synthetic(seed, slices, objects, cluster=1.0, hidden=0.0, hidden_places=100):
    """Objects in clusters of uneven size that share much of their rank, and some that no scorer sees."""
    rng = np.random.default_rng([seed, 0])
    groups = round(objects / cluster)
    odds = rng.lognormal(0, 1, groups)
    group = rng.choice(groups, objects, p=odds / odds.sum()) if cluster > 1 else np.arange(objects)
    places = rng.integers(slices, size=groups)[group]
    # The median object ranks about where it would under a flawless scorer, and the last far lower.
    ranks = np.minimum(
        rng.lognormal(0, 0.9, groups)[group] * rng.lognormal(0, 0.8, objects) * objects / slices / 512, 1
    )
    count = round(hidden * objects)
    places[:count] = rng.choice(slices, hidden_places, replace=False)[np.arange(count) % hidden_places]
    ranks[:count] = rng.random(count)
    return Cache(slices, 256 * slices, places, ranks, np.minimum(2.2 * SHARES**0.7, 1.1))


SYNTHETIC = {
    "clustered": {"slices": 3000, "objects": 8000, "cluster": 20},
    "sparse": {"slices": 20_000, "objects": 600},
    "5% hidden in 100 places": {"slices": 3000, "objects": 4000, "cluster": 4, "hidden": 0.05},
}


def cached(exhaustive, selective):
    """The detections of one run, ranked by the scores that another stored."""
    boxes, report = read_output(exhaustive)[0], read_output(selective)[1]
    scene, grid = report["scenes"][0], SliceGrid((640, 640), 128)
    [folder] = (Path(selective) / "scenes.zarr" / scene["store"]).glob(f"{report['scorer']}-*")
    scores = zarr.open_array(folder / "scores/1/scores", mode="r")[:].astype(np.float16)
    extent, ranking = np.array([scene["width"], scene["height"]]), Ranking.of(histogram(scores))
    stride, cells = round(scene["width"] / scores.shape[1]), Rect(0, 0, *scores.shape[::-1])
    x, y = (centres(boxes) // stride).astype(int).T
    column, row = grid.owner_xy(centres(boxes), extent).T
    plans = (
        cover(
            scores >= ranking.threshold(share), cells, stride, Cropping(**report["cropping"]), grid, 0, extent
        )
        for share in SHARES
    )
    costs = np.array([area(crops["rect"]).sum() / 640**2 / report["slices"] for crops in plans])
    places = row * grid.count_xy(extent)[0] + column
    return Cache(report["slices"], ranking.windows, places, ranking.share(scores[y, x].astype(float)), costs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("exhaustive", nargs="?")
    parser.add_argument("selective", nargs="*")
    parser.add_argument("--runs", type=int, default=1000)
    options = parser.parse_args()
    scenes = {name: lambda seed, shape=shape: synthetic(seed, **shape) for name, shape in SYNTHETIC.items()}
    if options.exhaustive:
        caches = [cached(options.exhaustive, out) for out in options.selective]
        scenes = {options.exhaustive: lambda seed: caches[seed % len(caches)]}
    for name, caches_of in scenes.items():
        for goal in (Goal(0.99), Goal(0.95), Goal(0.99, 0.95)):
            figures = statistics(caches_of, goal, options.runs)
            print(name, goal, *(f"{key} {value:.4f}" for key, value in figures.items()), sep="; ", flush=True)


if __name__ == "__main__":
    main()
