"""What an evaluation gives: tables, curves and problems with the labels, as files and as text."""

import io
import json
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from msr_batch.detections.formats import write_table
from msr_batch.evaluation.measures import Matching
from msr_batch.output_folder.names import wrote

FORMAT_VERSION = 1
_PLOTS = {
    "tradeoff": ("Share of the windows searched", "Share of the objects lost by skipping"),
    "detection": ("False alarms per image", "Recall: share of the labels found"),
    "octaves": ("Scale", "Windows"),
    "saliency": ("Recall", "Precision"),
}
_VARIANT = {name: name for name in ("scorer", "beta", "contrast", "resolution")}
# The columns that are printed, and their headings. The files keep the short names that programs read.
_PRINTED = {
    "tradeoff": _VARIANT | {
        "class": "class", "objects": "objects", "wsr": "searched", "sfnr": "lost", "lower": "at least",
        "upper": "at most",
    },
    "detection": _VARIANT | {
        "wsr": "searched", "class": "class", "objects": "labels", "found": "found", "missed": "missed",
        "false_alarms": "false alarms", "tpr": "recall", "precision": "precision", "f1": "F1", "ap": "AP",
        "best_f1": "best F1", "best_min_score": "at --min-score",
    },
    "saliency": _VARIANT | {
        "images": "images", "max_f": "best F", "precision": "precision", "recall": "recall",
    },
}  # fmt: skip
_SHARES = ("wsr", "sfnr", "lower", "upper", "tpr", "precision", "recall", "f1", "ap", "best_f1", "max_f")
_POINTS, _ROWS_SHOWN, _PROBLEMS_SHOWN = 400, 24, 5


@dataclass(repr=False)
class Evaluation:
    out: str
    problems: list[str]
    tables: dict[str, list[dict[str, Any]]] = field(default_factory=lambda: defaultdict(list))
    curves: dict[str, dict[str, list[list[float]]]] = field(default_factory=lambda: defaultdict(dict))
    layers: dict[str, pa.Table] = field(default_factory=dict)  # by the name of their file
    matching: Matching = field(default_factory=Matching)

    def add_curve(self, plot: str, name: str, x: np.ndarray, y: np.ndarray) -> None:
        kept = np.unique(np.linspace(0, len(x) - 1, _POINTS).round().astype(int)) if len(x) else slice(None)
        self.curves[plot][name] = np.array([x[kept], y[kept]]).tolist()

    def write_tables(self, folder: Path) -> None:
        for name, rows in self.tables.items():
            write_table(folder / f"{name}.csv", list(rows[0]), (list(row.values()) for row in rows))
        for name, curves in self.curves.items():
            (folder / f"{name}.png").write_bytes(_plot(name, curves))
        for name, layer in self.layers.items():
            pq.write_table(layer, folder / name, compression="zstd")

    def to_json(self) -> str:
        content: dict[str, Any] = {"problems": self.problems, "tables": self.tables, "curves": self.curves}
        content |= self.matching._asdict()
        return json.dumps({"version": FORMAT_VERSION} | content, allow_nan=False)

    def __repr__(self) -> str:
        lines = []
        for name, headings in _PRINTED.items():
            if rows := self.tables.get(name):
                lines += [*_aligned(rows[:_ROWS_SHOWN], headings), *["..."] * (len(rows) > _ROWS_SHOWN), ""]
        lines += [f"Note: {problem}." for problem in self.problems[:_PROBLEMS_SHOWN]]
        if len(self.problems) > _PROBLEMS_SHOWN:
            lines.append(f"evaluation.json lists all {len(self.problems)} notes.")
        files = [*(f"{name}.csv" for name in self.tables), *(f"{name}.png" for name in self.curves)]
        return "\n".join([*lines, wrote([*files, *self.layers, "evaluation.json"], self.out)])


def _aligned(rows: list[dict[str, Any]], headings: dict[str, str]) -> list[str]:
    def cell(name: str, value: Any) -> str:
        return "" if value is None else f"{value:.1%}" if name in _SHARES else str(value)

    # The share searched says little of a finished run, whose rows have no scorer.
    names = [name for name in headings if name in rows[0] and (name != "wsr" or "scorer" in rows[0])]
    cells = [[headings[name] for name in names], *([cell(name, row[name]) for name in names] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in cells]


def _plot(name: str, curves: dict[str, list[list[float]]]) -> bytes:
    from matplotlib.figure import Figure

    figure, content = Figure((8, 5), layout="constrained"), io.BytesIO()
    axes = figure.subplots()
    for index, (label, (x, y)) in enumerate(curves.items()):
        line = ("-", "--", ":", "-.")[index // 10 % 4]  # the colours repeat after ten
        axes.plot(x, y, label=label.replace("$", r"\$"), linestyle=line, marker="o" * (len(x) == 1))
    axes.set(xlabel=_PLOTS[name][0], ylabel=_PLOTS[name][1])
    axes.set(**{"yscale": "symlog"} if name == "octaves" else {"ylim": (-0.01, 1.01)})
    axes.grid(alpha=0.3)
    axes.legend(fontsize="small", ncols=1 + len(curves) // 16)
    figure.savefig(content, format="png", dpi=120)
    return content.getvalue()
