"""What is kept of a section's search: all that the outputs need."""

import json
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from msr_batch.detections.shelf import Chunk, Shelf, renumbered
from msr_batch.detections.storing import restored, stored
from msr_batch.engine.records import Records
from msr_batch.sections.witness import Witness

_LEAST_KEPT = 0.5  # of its objects, or what it may have missed would be too large a share of the rest


@dataclass(frozen=True)
class Finished:
    shelf: Shelf
    searched: np.ndarray  # rectangles
    audit_only: np.ndarray
    facts: dict[str, Any]  # of its search
    scenes: dict[int, list[dict[str, Any]]]  # and of each file of each scene
    profile: bytes
    witnesses: list[Witness]
    share_kept: float = 1  # of its objects, where some scenes have left the job

    def renumbered(self, numbers: np.ndarray) -> Finished:
        shelf, moved = self.shelf.renumbered(numbers), numbers.tolist()
        return replace(
            self,
            shelf=shelf,
            searched=renumbered(self.searched, numbers),
            audit_only=renumbered(self.audit_only, numbers),
            scenes={moved[old]: files for old, files in self.scenes.items() if moved[old] >= 0},
            witnesses=[
                each._replace(scene=moved[each.scene]) for each in self.witnesses if moved[each.scene] >= 0
            ],
            share_kept=self.share_kept * (len(shelf) / len(self.shelf) if len(self.shelf) else 1),
        )

    def among(self, numbers: np.ndarray) -> Finished | None:
        """In a later job, if it is of use there. A scene that could not be read is tried again."""
        unread = [number for number, files in self.scenes.items() if files[0]["error"]]
        kept = self.renumbered(np.where(np.isin(np.arange(len(numbers)), unread), -1, numbers))
        return kept if kept.scenes and (self.facts["exhaustive"] or kept.share_kept >= _LEAST_KEPT) else None

    def save(self, records: Records, key: str) -> None:
        chunks = [(record, scenes.tolist()) for record, scenes in self.shelf.chunks]
        text = json.dumps(
            [self.facts, list(self.scenes.values()), chunks, [each.scene for each in self.witnesses]]
        )
        arrays = {"counts": self.shelf.counts, "searched": self.searched}
        arrays |= {
            "text": np.frombuffer(text.encode(), np.uint8),
            "profile": np.frombuffer(self.profile, np.uint8),
        }
        arrays |= stored("sample", self.shelf.sample) | stored("audit_only", self.audit_only)
        for number, (_, crop, seen) in enumerate(self.witnesses):
            arrays |= {f"crop {number}": crop, f"seen {number}": seen}
        records.save(key, arrays)

    @classmethod
    def find(cls, records: Records, key: str) -> Finished | None:
        if (record := records.find(key)) is None:
            return None
        facts, scenes, listed, witnessed = json.loads(record["text"].tobytes())
        chunks = tuple(Chunk(name, np.array(numbers)) for name, numbers in listed)
        if not all(records.find(chunk.record) for chunk in chunks):  # one may be there, but cut short
            return None
        return cls(
            Shelf(chunks, record["counts"], restored(record, "sample")),
            record["searched"],
            restored(record, "audit_only"),
            facts,
            dict(enumerate(scenes)),
            record["profile"].tobytes(),
            [Witness(scene, record[f"crop {n}"], record[f"seen {n}"]) for n, scene in enumerate(witnessed)],
        )
