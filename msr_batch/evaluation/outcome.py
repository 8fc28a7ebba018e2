"""What an evaluation gives: tables, curves and problems with the labels, as files and as text."""

import io
import json
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from msr_batch.detections.formats import write_table
from msr_batch.locations import shown

FORMAT_VERSION = 1
_PLOTS = {
    "tradeoff": ("Window selection rate (WSR)", "Objects lost to selection (SFNR)"),
    "detection": ("False positives per image", "True positive rate"),
    "octaves": ("Scale of the octave", "Windows"),
    "saliency": ("Recall", "Precision"),
}
_POINTS, _ROWS_SHOWN, _PROBLEMS_SHOWN = 400, 24, 5


@dataclass(repr=False)
class Evaluation:
    out: str
    problems: list[str]
    tables: dict[str, list[dict[str, Any]]] = field(default_factory=lambda: defaultdict(list))
    curves: dict[str, dict[str, list[list[float]]]] = field(default_factory=lambda: defaultdict(dict))

    def add_curve(self, plot: str, name: str, x: np.ndarray, y: np.ndarray) -> None:
        kept = np.unique(np.linspace(0, len(x) - 1, _POINTS).round().astype(int)) if len(x) else slice(None)
        self.curves[plot][name] = np.array([x[kept], y[kept]]).tolist()

    def write_tables(self, folder: Path) -> None:
        for name, rows in self.tables.items():
            write_table(folder / f"{name}.csv", list(rows[0]), (list(row.values()) for row in rows))
        for name, curves in self.curves.items():
            (folder / f"{name}.png").write_bytes(_plot(name, curves))

    def to_json(self) -> str:
        content = {"problems": self.problems, "tables": self.tables, "curves": self.curves}
        return json.dumps({"version": FORMAT_VERSION} | content, allow_nan=False)

    def __repr__(self) -> str:
        lines = []
        for rows in filter(None, map(self.tables.get, ("tradeoff", "detection", "saliency"))):
            lines += [*_aligned(rows[:_ROWS_SHOWN]), *["..."] * (len(rows) > _ROWS_SHOWN), ""]
        lines += [f"Note: {problem}." for problem in self.problems[:_PROBLEMS_SHOWN]]
        if len(self.problems) > _PROBLEMS_SHOWN:
            lines.append(f"evaluation.json lists all {len(self.problems)} notes.")
        return "\n".join([*lines, f"Wrote tables and plots to {shown(self.out)}"])


def _aligned(rows: list[dict[str, Any]]) -> list[str]:
    def cell(value: Any) -> str:
        return f"{value:.3f}" if isinstance(value, float) else "" if value is None else str(value)

    cells = [list(rows[0]), *([cell(value) for value in row.values()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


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
