"""Fill an evaluation's tables and curves, for one set of labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from msr_batch.class_names import folded
from msr_batch.config import WITHOUT_BETA, Settings
from msr_batch.evaluation import measures
from msr_batch.evaluation.classes import pair_classes
from msr_batch.evaluation.measures import GroupedBoxes
from msr_batch.evaluation.outcome import Evaluation
from msr_batch.scorers.saliency_method import SaliencyMethod

Variant = dict[str, Any]  # the scorer, beta, contrast and resolution
_ALL = "all"
_RATES = np.linspace(0, 1, 400) ** 2  # of selection, along a curve


def variant_of(settings: Settings) -> Variant:
    beta = None if settings.scorer in WITHOUT_BETA else SaliencyMethod.of(settings.scorer, settings).beta
    return {"scorer": settings.scorer, "beta": beta and round(beta, 3), "contrast": settings.contrast}


def name_of(variant: Variant) -> str:
    plain = {"contrast": "none", "resolution": 1}
    told = ((key, value) for key, value in variant.items() if value not in (None, plain.get(key)))
    return ", ".join(f"{key} {value:.3g}" if key in ("beta", "resolution") else value for key, value in told)


class Tables:
    def __init__(
        self, evaluation: Evaluation, labels: np.ndarray, scenes: int, known: dict[int, str], blind: bool
    ) -> None:
        self.evaluation, self.labels = evaluation, labels
        self._scenes, self._known, self._blind = scenes, known, blind
        self._found: set[str] = set()  # so far: a selection's few classes must pair as all of them do

    def objects(
        self, scene: np.ndarray, box: np.ndarray, names: Sequence[str]
    ) -> tuple[GroupedBoxes, GroupedBoxes]:
        """The detections and the labels, in groups that correspond."""
        labels = self.labels
        if self._blind:
            return GroupedBoxes(box, scene), GroupedBoxes(labels["box"], labels["scene"])
        self._found.update(names)
        pairs, note = pair_classes(labels["name"], self._found, self._known)
        if note and note not in self.evaluation.problems:
            self.evaluation.problems.insert(0, note)
        classes = [*map(folded, names), *(pairs[folded(name)] for name in labels["name"])]
        ours, theirs = np.split(np.unique(classes, return_inverse=True)[1] * self._scenes, [len(names)])
        return GroupedBoxes(box, ours + scene), GroupedBoxes(labels["box"], theirs + labels["scene"])

    def tradeoff(self, variant: Variant, needed: np.ndarray, budgets: Sequence[float]) -> None:
        findable = ~np.isnan(needed) & ~self.labels["ignored"]
        classes = sorted(set(self.labels["name"][findable]))
        members = [(name, findable & (self.labels["name"] == name)) for name in classes if len(classes) > 1]
        for name, chosen in [(_ALL, findable), *members]:
            objects = int(chosen.sum())
            for wsr in budgets:
                lost = float(measures.sfnr(needed[chosen], wsr)) if objects else None
                lower, upper = (None, None) if lost is None else measures.wilson(lost, objects)
                row = {"class": name, "objects": objects, "wsr": wsr, "sfnr": lost}
                self.evaluation.tables["tradeoff"].append(variant | row | {"lower": lower, "upper": upper})
            if objects and (chosen is findable or len(classes) <= 8):
                label = name_of(variant) + f": {name}" * (chosen is not findable)
                self.evaluation.add_curve("tradeoff", label, _RATES, measures.sfnr(needed[chosen], _RATES))

    def detection(
        self, variant: Variant, wsr: float, found: GroupedBoxes, scores: np.ndarray, labels: GroupedBoxes
    ) -> tuple[np.ndarray, np.ndarray]:
        """Marks the false detections, and the missed labels."""
        ignored = self.labels["ignored"]
        verdicts, missed = measures.judge(found, scores, labels, ignored, self.evaluation.matching)
        kinds, counted = labels.group // self._scenes, int((~ignored).sum())
        rows = []
        for kind in np.unique(kinds[~ignored]).tolist():
            own, objects = found.group // self._scenes == kind, int(((kinds == kind) & ~ignored).sum())
            rows.append(self._row(self.labels["name"][kinds == kind][0], objects, verdicts[own], scores[own]))
        mean_ap = float(np.mean([row["ap"] for row in rows])) if rows else None
        rows = [self._row(_ALL, counted, verdicts, scores) | {"ap": mean_ap}, *rows * (len(rows) > 1)]
        self.evaluation.tables["detection"] += [variant | {"wsr": wsr} | row for row in rows]
        label = "no selection" if variant else "the run"
        if wsr < 1 and name_of(variant):
            label = f"{name_of(variant)} at {wsr:.0%} searched"
        true, false = measures.running_counts(verdicts, scores)
        fppi, tpr = np.append(0, false) / self._scenes, np.append(0, true) / max(counted, 1)
        self.evaluation.add_curve("detection", label, fppi, tpr)
        return verdicts == 0, missed

    def _row(self, name: str, objects: int, verdicts: np.ndarray, scores: np.ndarray) -> dict[str, Any]:
        hits, others = int((verdicts == 1).sum()), int((verdicts == 0).sum())
        best, threshold = measures.best_f1(verdicts, scores, objects)
        return {
            "class": name,
            "objects": objects,
            "tpr": hits / max(objects, 1),
            "fppi": others / self._scenes,
            "precision": hits / max(hits + others, 1),
            "ap": measures.average_precision(*measures.running_counts(verdicts, scores), max(objects, 1)),
            "found": hits,
            "missed": objects - hits,
            "false_alarms": others,
            "f1": 2 * hits / max(hits + others + objects, 1),
            "best_f1": best,
            "best_min_score": threshold,
        }

    def octaves(
        self, variant: Variant, scales: np.ndarray, counts: np.ndarray, budgets: Sequence[float]
    ) -> None:
        """`counts` has, for each of `scales`, all its windows and those that each budget selects."""
        for column, wsr in enumerate(budgets, 1):
            rows = zip(scales.tolist(), counts[:, 0].tolist(), counts[:, column].tolist(), strict=True)
            self.evaluation.tables["octaves"] += [
                variant | {"wsr": wsr, "scale": scale, "windows": windows, "selected": selected}
                for scale, windows, selected in rows
            ]
        self.evaluation.curves["octaves"].setdefault("all windows", [scales.tolist(), counts[:, 0].tolist()])
        label = f"{name_of(variant)} at {budgets[0]:.0%} searched"
        self.evaluation.add_curve("octaves", label, scales, counts[:, 1])


def add_saliency(evaluation: Evaluation, variant: Variant, curves: list[np.ndarray]) -> None:
    """From each image's precision and recall."""
    precision, recall = np.mean(curves, axis=0)
    best = int(np.argmax(scores := measures.f_measure(precision, recall)))
    row = {"max_f": float(scores[best]), "precision": float(precision[best]), "recall": float(recall[best])}
    evaluation.tables["saliency"].append(variant | {"images": len(curves)} | row)
    evaluation.add_curve("saliency", name_of(variant), recall, precision)
