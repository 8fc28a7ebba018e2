"""The settings of a job. Flags and Python arguments both fill this one object."""

import difflib
import os
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from msr_batch.errors import SettingsError

DEFAULT_RECALL = 0.99
_GOALS = ("recall", "budget", "threshold")
_TILE_STEP = 512


def _text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _several(value: Any) -> Any:
    return [value] if isinstance(value, str | os.PathLike) else value


def _numbers(value: Any) -> Any:
    return value.replace(",", " ").split() if isinstance(value, str) else value


Location = Annotated[str, BeforeValidator(_text), Field(min_length=1)]
Contrast = Literal["none", "stretch", "he", "ahe", "clahe", "clahe+he"]
Band = Annotated[int, Field(ge=1)]


def _option(metavar: str | None, description: str, default: Any = None, **limits: Any) -> Any:
    return Field(default, title=metavar, description=description, **limits)


class JobSettings(BaseModel):
    """What every job needs."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    sources: Annotated[list[Location], BeforeValidator(_several), Field(min_length=1)]
    out: Location = _option("DIR", "Where to write: a path or an s3:// URL.", ...)
    workers: int | None = _option("N", "Local worker processes. One for each core by default.", ge=1, le=1024)
    scheduler: str | None = _option("ADDRESS", "Use this Dask scheduler instead of a local cluster.")
    tile_size: int = _option(
        "PX", "Side of the tile that one task owns.", 4096, ge=512, le=16384, multiple_of=_TILE_STEP
    )
    quiet: bool = _option(None, "Show no progress.", False)

    @model_validator(mode="after")
    def _one_cluster(self) -> Self:
        if self.workers and self.scheduler:
            raise ValueError("give --workers or --scheduler, not both")
        return self

    @classmethod
    def parse(cls, **values: Any) -> Self:
        try:
            return cls(**{name: value for name, value in values.items() if value is not None})
        except ValidationError as error:
            raise SettingsError(cls._explain(error.errors()[0])) from None

    @classmethod
    def _explain(cls, problem: Any) -> str:
        message = problem["msg"].removeprefix("Value error, ")
        if not problem["loc"]:
            return message
        name = problem["loc"][0]
        if problem["type"] == "extra_forbidden":
            close = difflib.get_close_matches(name, cls.model_fields, n=1)
            return f"unknown setting {name}" + (f"; did you mean {close[0]}?" if close else "")
        shown = "SOURCE" if name == "sources" else flag(name)
        if problem["type"] == "missing":
            return f"{shown} is required"
        return f"{shown} {problem['input']!r:.80}: {message[0].lower()}{message[1:]}"


_OF_ONE_RUN = {*JobSettings.model_fields, "detector", "profile", "seed", "no_audit", "store_maps"}


class Settings(JobSettings):
    """What `run` takes."""

    detector: Annotated[str | Callable[..., Any], BeforeValidator(_text)] = _option(
        "SPEC", "model.onnx, file.py:function, package.module:function, or cfar.", ...
    )
    min_score: float | None = _option("S", "Drop weaker detections. Each detector has its own default.", ge=0)

    recall: float | None = _option(
        "R",
        f"Share of an exhaustive run's detections to find; 1 runs it. [default: {DEFAULT_RECALL}]",
        gt=0,
        le=1,
    )
    budget: float | None = _option("SHARE", "Instead, select this share of the windows.", gt=0, le=1)
    threshold: float | None = _option("K", "Instead, select the windows that score at least this.")
    confidence: float | None = _option(
        "P", "Go on until the recall is met with this confidence.", ge=0.5, lt=1
    )
    no_audit: bool = _option(None, "Run the selected windows only, and leave recall unknown.", False)
    scorer: Literal["tuned", "msr", "random"] = _option(None, "How windows are scored.", "tuned")
    profile: Location | None = _option("PATH", "Reuse the scorer and settings that an earlier run saved.")
    seed: int = _option("N", "For the pilot, the fitting and the audit.", 0, ge=0)

    input_size: int | None = _option(
        "PX", "Side of the detector's input. The model's own, or else 640.", ge=64, le=4096
    )
    overlap: int | None = _option("PX", "Between slices. A fifth of the input by default.", ge=0)
    margin: int | None = _option(
        "PX", "Around selected windows. The pilot chooses by default.", ge=0, multiple_of=16
    )
    batch_size: int = _option("N", "Canvases in one call of the detector.", 1, ge=1, le=256)
    merge_iou: float = _option("IOU", "Boxes that overlap this much are one object.", 0.5, gt=0, le=1)
    class_blind: bool = _option(None, "Merge boxes even if their classes differ.", False)
    octaves: int = _option("N", "Scales to search, from full resolution down.", 1, ge=1, le=100)
    octave_step: float = _option("F", "Scale of each octave against the one before.", 0.5, ge=0.1, lt=1)
    bands: Annotated[tuple[Band, ...] | None, BeforeValidator(_numbers)] = _option(
        "R,G,B", "One band or three, counted from 1. The file's own colours by default."
    )

    beta: float = _option("F", "MSR works on each octave resized by this.", 0.25, ge=0.02, le=1)
    window: int = _option("PX", "Side of the window that MSR is averaged over.", 64, ge=8, le=1024)
    contrast: Contrast = _option(None, "Contrast normalisation before MSR.", "none")
    store_maps: bool = _option(None, "Store the pyramid, saliency and scores of small scenes too.", False)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        goals = [flag(name) for name in _GOALS if getattr(self, name) is not None]
        if len(goals) > 1:
            raise ValueError(f"give only one of {' and '.join(goals)}")
        if self.profile and not goals:
            return self  # the profile may bring one, and then all this is checked again
        if self.no_audit and self.target_recall is not None:
            raise ValueError("--no-audit goes with --budget or --threshold: a recall needs the audit")
        if self.confidence is not None and self.target_recall is None:
            raise ValueError(f"--confidence goes with --recall, not with {goals[0]}")
        if self.bands is not None and len(self.bands) not in (1, 3):
            raise ValueError("--bands takes one band or three")
        return self

    @field_validator("beta")
    @classmethod
    def _whole_tiles(cls, beta: float) -> float:
        """Every tile must start on a whole pixel of the saliency map."""
        return round(beta * _TILE_STEP) / _TILE_STEP

    def reusable(self) -> dict[str, Any]:
        """The settings that the user chose and that a profile carries to other jobs."""
        return self.model_dump(exclude_unset=True, exclude=_OF_ONE_RUN)

    def over(self, saved: dict[str, Any]) -> Self:
        """With the saved settings where the user gave none. A goal replaces the saved goal whole."""
        given = {name: getattr(self, name) for name in self.model_fields_set}
        dropped = _OF_ONE_RUN | ({*_GOALS, "confidence"} if given.keys() & _GOALS else set())
        return self.parse(
            **{name: value for name, value in saved.items() if name not in dropped}
            | given
            | {"profile": None}
        ).model_copy(update={"profile": self.profile})

    @property
    def target_recall(self) -> float | None:
        fixed = self.budget is not None or self.threshold is not None
        return None if fixed else self.recall or DEFAULT_RECALL


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
