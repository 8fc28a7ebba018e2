"""All that differs between a detector of boxes and a per-window detector."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from msr_batch.crops.findings import Findings
from msr_batch.crops.rules import Rules
from msr_batch.engine.records import Record
from msr_batch.grid import Lattice, Octaves
from msr_batch.scorers.tuned.scorer import TunedScorer


class Assignment(NamedTuple):
    """What one task is given."""

    crops: np.ndarray
    canvases: float
    function: Callable[..., Record]
    argument: Any


@dataclass(frozen=True)
class Slicing(ABC):
    packs: ClassVar[bool]  # whether crops share an input, so that their margins can change the answers
    findings: ClassVar[type[Findings]]
    tuned_scorer: ClassVar[type[TunedScorer]]
    rules: Rules
    octaves: Octaves
    lattice: Lattice  # of the windows that are scored

    @property
    @abstractmethod
    def slices(self) -> int:
        """At most, since some may hold only nodata."""

    @abstractmethod
    def cost(self, crops: np.ndarray) -> float:
        """In slices."""

    @abstractmethod
    def assignments(self, crops: np.ndarray, slots: int, batch_size: int) -> Iterator[Assignment]: ...

    @abstractmethod
    def whole(self, slices: np.ndarray) -> np.ndarray:
        """The crops that search these slices as the exhaustive run does."""

    @abstractmethod
    def in_slice_octave(self, findings: Findings, found: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each of their boxes, the octave whose slices count it, and its box there."""
