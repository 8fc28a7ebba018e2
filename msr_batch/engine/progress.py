"""One bar for a whole job, with the time left, from the caller's forecast and the pace so far."""

import sys
import time
from collections.abc import Callable

from tqdm import tqdm

from msr_batch.engine.status import rough_duration

Watch = Callable[[str, float, float | None], None]  # the stage, the share of the job, and the seconds left
_FIRST_LINE, _BETWEEN_LINES = 10, 30  # seconds; a log gets lines in the place of the bar
_ENOUGH = 0.02  # of a forecast, to know its pace


class Progress:
    """A detector's work is counted in the sizes of its tasks."""

    def __init__(self, quiet: bool, watch: Watch, clock: Callable[[], float] = time.monotonic) -> None:
        self._watch, self._clock, on_screen = watch, clock, sys.stderr.isatty()
        self._bar = tqdm(
            total=1,
            bar_format="{percentage:3.0f}% {bar:24} {elapsed} gone{desc}",
            leave=False,
            disable=quiet or not on_screen,
            miniters=0,
            mininterval=0.2,
            delay=0.3,
        )
        self._next_line = float("inf") if quiet or on_screen else clock() + _FIRST_LINE
        self.share, self._shown_at = 0.0, clock()
        self._ahead: float | None = None  # the detector's work that is still to come
        self._pace: float | None = None  # the job's seconds for each unit of that
        self._paced_from: float | None = None
        self._paced = 0.0
        self.begin("starting", 1)

    def close(self) -> None:
        self._bar.close()

    def forecast(self, work: float) -> None:
        self._ahead, self._paced_from, self._paced = work, None, 0

    def begin(self, stage: str, total: float) -> None:
        self._stage, self._total, self._done, self._began = stage, total, 0.0, self._clock()

    def advance(self, size: float, detects: bool = False, reused: bool = False) -> None:
        self._done = min(self._done + size, self._total)
        if detects and self._ahead is not None:
            self._ahead = max(self._ahead - size, 0)
            if reused:  # which says nothing of the pace
                self._paced_from, self._paced = self._clock(), 0
                return
            self._paced_from = self._began if self._paced_from is None else self._paced_from
            self._paced += size
            if self._pace is None or self._paced > _ENOUGH * self._ahead:
                self._pace = (self._clock() - self._paced_from) / self._paced

    def seconds_left(self) -> float | None:
        """Unknown until the work that was forecast has begun."""
        in_stage = (self._clock() - self._began) * (self._total / self._done - 1) if self._done else None
        if self._ahead is None:
            return in_stage
        if self._pace is None:
            return None
        return self._ahead * self._pace or in_stage

    def show(self, trouble: str = "") -> None:
        """Raises if the run must stop."""
        now, left = self._clock(), self.seconds_left()
        passed, self._shown_at = now - self._shown_at, now
        if left and not trouble:  # at a pace that would end on time, so that it never goes back
            self.share = min(self.share + (1 - self.share) * passed / (passed + left), 0.99)
        stage = f"{self._stage}, {trouble}" if trouble else self._stage
        detail = f" {self._done / self._total:.0%}" if left is None and self._done and not trouble else ""
        self._bar.desc = (f", about {rough_duration(left)} left" if left else "") + f": {stage}{detail}"
        self._bar.update(self.share - self._bar.n)
        if now > self._next_line:
            self._next_line = now + _BETWEEN_LINES
            print(f"{self.share:.0%} done{self._bar.desc}", file=sys.stderr, flush=True)
        self._watch(stage, self.share, left)
