"""Where the files of a run lie in its scenes, going by its report."""

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from msr_batch.detections.parquet import boxes_of
from msr_batch.report.result import readable_files
from msr_batch.reviews.verdicts import Verdict


class Sources:
    def __init__(self, report: dict[str, Any]) -> None:
        self.entries = readable_files(report)
        self.names = [entry["source"] for entry in self.entries]
        scenes: dict[str, int] = {}
        own = [scenes.setdefault(each.get("mosaic") or each["source"], len(scenes)) for each in self.entries]
        self.scenes, self.scene_names = np.array(own, np.int32), list(scenes)
        self.offsets = np.array([entry.get("offset", (0, 0)) for entry in self.entries], float).reshape(-1, 2)
        files = [entry["files"][0] for entry in self.entries]
        uses = Counter(files)
        self._by_file = {file: number for number, file in enumerate(files) if uses[file] == 1}
        self._by_name = {name: number for number, name in enumerate(self.names)}

    def of(self, verdict: Verdict) -> int | None:
        """None if this run did not search that file."""
        return self._by_name.get(verdict.source, self._by_file.get(verdict.file))

    def place(self, rows: pa.Table | pa.RecordBatch) -> tuple[np.ndarray, np.ndarray]:
        """The number of each row's file, or -1 if it is none of the run's, and its box in the scene."""
        numbers = np.asarray(pc.index_in(rows["source"], pa.array(self.names, pa.string())).fill_null(-1))
        return numbers, boxes_of(rows) + np.tile(self.offsets[numbers], 2)
