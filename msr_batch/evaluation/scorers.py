"""Measure each way of selecting against one exhaustive run of the detector, or against the labels alone."""

from collections.abc import Sequence
from itertools import chain, compress, product

import numpy as np

from msr_batch.config import Settings
from msr_batch.detections import boxes, shapes
from msr_batch.detections.merge import merge
from msr_batch.engine.task import Task
from msr_batch.errors import SettingsError
from msr_batch.evaluation.flawless import flawless_windows
from msr_batch.evaluation.measures import needed_shares
from msr_batch.evaluation.tables import Tables, Variant, variant_of
from msr_batch.scorers.saliency import surveyor
from msr_batch.scorers.tuned.examples import Objects
from msr_batch.scorers.tuned.scales import betas_for
from msr_batch.search.crop_log import CropLog
from msr_batch.search.slices import Slices
from msr_batch.search.tuning import examples_for, start_fits, steps_for
from msr_batch.search.window_scores import WindowScores
from msr_batch.stages.cropping import Wanted, count_windows
from msr_batch.stages.scoring import Batch, Scored, Tile, batches

_FOLDS = 3


class ScorerComparison:
    def __init__(
        self, scores: WindowScores, tables: Tables, flawless: bool, budgets: Sequence[float]
    ) -> None:
        self.scores, self.tables, self.flawless, self.budgets = scores, tables, flawless, budgets
        self.octaves, self.slicing = scores.job.octaves, scores.request.slicing

    def run(self, variants: list[Settings], resolutions: Sequence[float]) -> None:
        scores, lattice = self.scores, self.slicing.lattice
        self.slices = Slices(scores.score(surveyor(variants[0], lattice), scores.batches), self.slicing)
        if self.flawless:
            self.octave, self.box, self.matched = flawless_windows(self.tables.labels, self.octaves, lattice)
            self.matching = np.arange(len(self.matched))
        else:
            self._detect()
        all_tiles = list(chain(*scores.batches))
        for settings, resolution in product(variants, resolutions):
            tiles = [tile for tile in all_tiles if self.octaves[tile.octave].scale <= resolution + 1e-9]
            before = self._scoring_work()
            if settings.fits_scorer:
                scored = self._cross_validated(settings, tiles)
            else:
                scored = scores.score(surveyor(settings, lattice), list(batches(tiles, scores.job.tile_size)))
            variant = variant_of(settings) | {"resolution": resolution}
            self._measure(variant, scored, self._scoring_work() - before)

    def _detect(self) -> None:
        """Before merging, a per-window detector's answers do not depend on which other windows were run."""
        log = CropLog(self.scores.request, self.scores.runner)
        findings = log.findings(log.run("detecting", self.slices.everything))
        self.found = findings.detections if self.slicing.packs else findings.sightings
        self.octave, self.box = findings.in_octave(self.found)
        found, labels = self._objects(self.found)
        self.matching, self.matched = self.tables.evaluation.matching.pairs(found, labels)
        blank = dict.fromkeys(("scorer", "beta", "contrast", "resolution"))
        self._add_detection(blank, 1.0, findings.detections)

    def _objects(self, found: np.ndarray) -> tuple:
        names = [self.scores.request.labels.get(label, str(label)) for label in found["label"].tolist()]
        box = np.where(shapes.is_point(found)[:, None], np.tile(boxes.centres(found["box"]), 2), found["box"])
        return self.tables.objects(found["scene"], box, names)

    def _add_detection(self, variant: Variant, wsr: float, found: np.ndarray) -> None:
        detections, labels = self._objects(found)
        self.tables.detection(variant, wsr, detections, found["score"], labels)

    def _scoring_work(self) -> float:
        return self.scores.runner.work["saliency"] + self.scores.runner.work["scoring"]

    def _measure(self, variant: Variant, scored: Scored, scoring: float) -> None:
        scores, rules = self.scores, self.scores.rules
        shares = scores.ranks(scored, self.octave, self.box)
        shares[self.octaves.scales[self.octave] > variant["resolution"] + 1e-9] = np.nan
        needed = needed_shares(shares[self.matching], self.matched, len(self.tables.labels))
        self.tables.tradeoff(variant, needed, self.budgets)

        thresholds = np.array([-np.inf, *map(scored.ranking.threshold, self.budgets)])
        tasks = [Task(count_windows, (each, thresholds), None) for each in scores.stored(scored)]
        rows = np.concatenate([record["counts"] for record in scores.runner.run("planning", tasks)])
        scales, which = np.unique(self.octaves.scales[rows[:, 0]], return_inverse=True)
        counts = np.zeros((len(scales), len(thresholds)), int)
        np.add.at(counts, which, rows[:, 1:])
        self.tables.octaves(variant, scales[::-1], counts[::-1], self.budgets)
        if self.flawless:
            return

        detecting, everything = scores.runner.work["detecting"], self.slices.everything
        for wsr, threshold, windows in zip(self.budgets, thresholds[1:], counts.sum(axis=0)[1:], strict=True):
            kept = self.found[shares <= wsr + 1e-12]
            if self.slicing.packs:
                wanted = Wanted(threshold, threshold, rules.usual_cropping())
                crops = scores.crops_for(scored, wanted, everything[:0])
                work = self.slicing.cost(crops) / (self.slicing.cost(everything) or 1)
            else:
                kept, pixels = merge(kept, rules.merging), windows * np.prod(self.slicing.lattice.stride_xy)
                work = pixels / boxes.area(everything["core"].astype(float)).sum()
            self._add_detection(variant, wsr, kept)
            row = variant | {"wsr": wsr, "detector_share": float(work), "seconds_without": detecting}
            times = {"seconds_scoring": scoring, "estimated_seconds_with": scoring + work * detecting}
            self.tables.evaluation.tables["time"].append(row | times)

    def _cross_validated(self, settings: Settings, tiles: list[Tile]) -> Scored:
        """Each third of the scenes, or of the tiles of few scenes, is scored by a fit to the others."""
        scores, side = self.scores, self.scores.job.tile_size
        by_scene = len(scores.job.scenes) >= _FOLDS

        def fold(octave: np.ndarray, rects: np.ndarray) -> np.ndarray:
            diagonal = 0 if by_scene else (boxes.centres(rects) // side).sum(axis=1).astype(int)
            return (self.octaves.scenes[octave] + diagonal) % _FOLDS

        crops, fits, among = self.slices.everything, [], list[Batch]()
        folds = fold(np.array([tile.octave for tile in tiles]), np.array([tile.rect for tile in tiles]))
        for held_out in np.unique(folds).tolist():
            taught = fold(self.octave, self.box) != held_out
            if not taught.any():
                raise SettingsError(
                    "tuned is cross-validated, and needs objects in three or more scenes or tiles"
                )
            searched = crops[fold(crops["octave"], crops["core"]) != held_out]
            box = self.box[taught]
            objects = Objects(self.octave[taught], box, np.ones(len(box)), np.zeros(len(box), int))
            examples = examples_for(betas_for(np.sqrt(boxes.area(box))), searched, objects, settings.seed)
            steps = steps_for(len(box), len(self.slices))
            own = list(batches(list(compress(tiles, folds == held_out)), side))
            fits.append((start_fits(scores, examples, searched, None, steps), len(own)))
            among += own
        kind, lattice = self.slicing.tuned_scorer, self.slicing.lattice
        scorers = [scorer for fitting, count in fits for scorer in [kind(fitting(), lattice)] * count]
        return scores.score_each(scorers, among, {})
