"""The detections that an export holds: a run's, corrected by verdicts and then filtered."""

from collections.abc import Iterator, Sequence
from itertools import chain, count

import numpy as np
import pyarrow as pa

from msr_batch.class_names import numbers_of
from msr_batch.config import ExportSettings
from msr_batch.detections.parquet import boxes_of, turned_corners_of
from msr_batch.errors import SettingsError
from msr_batch.min_scores import split_min_score
from msr_batch.report.result import Result
from msr_batch.reviews.applying import COLUMN, reviewed
from msr_batch.reviews.verdicts import Verdict

_METRES = "length_m"


class Chosen:
    def __init__(self, result: Result, settings: ExportSettings, verdicts: Sequence[Verdict] = ()) -> None:
        self.result, self.report, self.layer, self.settings = result, result.report, result.layer(), settings
        self.verdicts = () if settings.no_reviews else verdicts
        self.schema = self.layer.schema
        if self.verdicts:
            self.schema = self.schema.append(pa.field(COLUMN, pa.string()))
        self.class_ids = self._class_ids()
        self._least, named = split_min_score(settings.min_score)
        self._least_of = {
            label: score for name, score in named.items() for label in self._meant(name, "--min-score")
        }
        asked = {label for name in settings.classes or () for label in self._meant(name, "--classes")}
        self.classes = [label for label in self.class_ids if label in asked or not settings.classes]
        sizes = filter(None, (settings.min_size, settings.max_size))
        if any(size.endswith("m") for size in sizes) and _METRES not in self.schema.names:
            raise SettingsError(f"{result.out} has no sizes in metres; give pixels, as in 20px")

    def batches(self) -> Iterator[pa.Table]:
        """None is empty."""
        tables = self.layer.batches()
        if self.verdicts:
            empty = self.layer.schema.empty_table()
            tables = reviewed(lambda: chain([empty], self.layer.batches()), self.verdicts, self.report)
        return filter(len, (rows.filter(self._kept(rows)) for rows in tables if len(rows)))

    def notes(self) -> list[str]:
        least, named = split_min_score(self.report["settings"]["min_score"])
        run = {label: score for name, score in named.items() for label in self._meant(name, "--min-score")}
        pairs = ((self._least_of.get(label, self._least), run.get(label, least)) for label in self.classes)
        floors = [kept for asked, kept in pairs if asked is not None and kept is not None and asked < kept]
        return (
            [f"the run kept nothing under {max(floors):g}; a lower --min-score needs a new run"]
            if floors
            else []
        )

    def _kept(self, rows: pa.Table) -> np.ndarray:
        coded, settings = rows["label"].combine_chunks().dictionary_encode(), self.settings
        labels, which = coded.dictionary.to_pylist(), coded.indices.to_numpy()
        others = -np.inf if self._least is None else self._least
        kept = (
            rows["score"].to_numpy() >= np.array([self._least_of.get(each, others) for each in labels])[which]
        )
        if self.verdicts:  # what a person has confirmed needs no score
            kept |= rows[COLUMN].is_valid().to_numpy()
        if settings.classes:
            kept &= np.isin(labels, self.classes)[which]
        # A length that is unknown is NaN, and passes.
        if settings.min_size:
            kept &= ~np.less(*_lengths(rows, settings.min_size))
        if settings.max_size:
            kept &= ~np.greater(*_lengths(rows, settings.max_size))
        return kept

    def _class_ids(self) -> dict[str, int]:
        """The detector's own numbers, so that every run has the same. A reviewer's new classes follow."""
        ids = {name: int(number) for number, name in self.report["labels"].items()}
        ids |= {
            each["label"]: int(each["label"]) for each in self.report["classes"] if each["label"] not in ids
        }
        given = {
            each.new_label or each.label for each in self.verdicts if each.kind in ("relabelled", "drawn")
        }
        ids |= zip(sorted(given - ids.keys()), count(max(ids.values(), default=-1) + 1))
        return dict(sorted(ids.items(), key=lambda pair: pair[1]))

    def _meant(self, name: str, flag: str) -> list[str]:
        if name.isdecimal() and not self.report["labels"]:
            return [name]  # which the detector may have, though it found none
        labels = {number: label for label, number in self.class_ids.items()}
        return [labels[number] for number in numbers_of(name, labels, flag)]


def _lengths(rows: pa.Table, limit: str) -> tuple[np.ndarray, float]:
    """The longer side of each and the limit, in the limit's unit."""
    if limit.endswith("m"):
        return rows[_METRES].to_numpy(), float(limit[:-1])
    if "corners" in rows.column_names:
        return np.linalg.norm(np.diff(turned_corners_of(rows), axis=1), axis=2).max(axis=1), float(limit[:-2])
    box = boxes_of(rows)
    return (box[:, 2:] - box[:, :2]).max(axis=1), float(limit[:-2])
