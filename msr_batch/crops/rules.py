"""What counts as a detection, and how much a crop's lack of context may change that."""

from dataclasses import dataclass
from typing import Any

from msr_batch.crops.cutting import HALF_PHASE, Cropping
from msr_batch.detections.merge import Merging
from msr_batch.grid import PHASE, SliceGrid

# A crop's edge that touches an object can lower, or raise, its score's odds by these factors.
HIDING, INVENTING = 4.7, 27.0
FLICKER = 3.0


@dataclass(frozen=True)
class Rules:
    grid: SliceGrid
    min_score: float
    merging: Merging

    @property
    def context(self) -> int:
        """The room around an object that the exhaustive run can be counted on to give."""
        return max(int(self.grid.margin_xy.min()), PHASE)

    @property
    def enough_room(self) -> int:
        """With this much around its centre, an object scores about as it does in a slice."""
        return 7 * self.context // 8

    def usual_cropping(self, margin: int | None = None) -> Cropping:
        """Where no pilot has chosen one."""
        margin = self.context if margin is None else margin
        return Cropping(margin, HALF_PHASE if margin % PHASE else PHASE)

    def score_at(self, odds: Any) -> Any:
        """The score whose odds are these times those of `min_score`."""
        score = self.min_score
        return score / (score + (1 - score) / odds) if 0 < score < 1 else score

    @property
    def lowest_score(self) -> float:
        """Weaker boxes could not become detections with any amount of context."""
        return self.score_at(1 / HIDING)

    @property
    def flickers_below(self) -> float:
        return self.score_at(FLICKER)
