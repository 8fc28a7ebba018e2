"""`--min-score`: one number for every class, or numbers by class, as in `0.3,ship=0.5`."""

from collections.abc import Mapping
from math import isfinite
from typing import Any

from msr_batch.options import as_names

_OTHERS = "*"


def as_min_score(value: Any) -> float | str:
    """A number, or else text, which is how a profile and a report store it."""
    if isinstance(value, Mapping):
        value = [score if name == _OTHERS else f"{name}={score}" for name, score in value.items()]
    others, named = split_min_score(",".join(as_names(value)))
    if not named and others is not None:
        return others
    return ",".join(
        [str(others)] * (others is not None) + [f"{name}={score}" for name, score in named.items()]
    )


def split_min_score(value: float | str | None) -> tuple[float | None, dict[str, float]]:
    """The score for the classes that are not named, if one is given, and the scores of those that are."""
    if not isinstance(value, str):
        return value, {}
    scores = dict[str, float]()
    for name, _, number in (part.rpartition("=") for part in value.split(",")):
        try:
            score = float(number)
        except ValueError:
            score = float("nan")
        if not isfinite(score):
            raise ValueError("give a number, or numbers by class as in 0.3,ship=0.5")
        if (name := name.strip() or _OTHERS) in scores:
            raise ValueError(
                "give one number, with a decimal point" if name == _OTHERS else f"{name} is named twice"
            )
        scores[name] = score
    return scores.pop(_OTHERS, None), scores
