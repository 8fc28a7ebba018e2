"""Raise the recall of a finished job: its search is replayed from its records, and then goes on."""

from typing import Any

from msr_batch.config import OF_ONE_RUN
from msr_batch.digest import digest
from msr_batch.engine.records import Records
from msr_batch.request import Request
from msr_batch.search.audit import Goal


class GoalHistory:
    """`chain` holds the goals of the earlier runs that this one builds on, and then its own."""

    def __init__(self, request: Request) -> None:
        self._records = Records(request.job.out)
        settings, fitted = request.settings, request.profile and request.profile.fitted
        shaping = settings.model_dump(exclude={*OF_ONE_RUN, "recall", "confidence"} - {"seed"})
        self._key = "goals-" + digest(
            request.job.pixels_digest(), request.detector, shaping, fitted and fitted.weights
        )
        self._chain: list[Any] = []
        if settings.target_recall is not None:
            own: list[Any] = [settings.target_recall, settings.confidence]
            lower = [
                chain
                for chain in self._records.read_note(self._key) or []
                if _is_below(Goal(*chain[-1]), Goal(*own))
            ]
            base: list[Any] = max(lower, key=lambda chain: chain[-1][0], default=[])
            self._chain = self._records.first_choice(f"{self._key}-{digest(own)}", [*base, own])
        self.chain = [Goal(*goal) for goal in self._chain]

    def finish(self) -> None:
        finished = self._records.read_note(self._key) or []
        if self._chain and self._chain not in finished:
            self._records.write_note(self._key, [*finished, self._chain])


def _is_below(first: Goal, second: Goal) -> bool:
    """A fine goal does not build on a search whose shortcuts it would not allow."""
    surer = (first.confidence or 0) <= (second.confidence or 0) or second.recall == 1
    return first != second and first.is_fine == second.is_fine and first.recall <= second.recall and surer
