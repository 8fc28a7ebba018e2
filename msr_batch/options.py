"""What all settings share: how values are typed, and how a mistake in one is explained."""

import difflib
import os
import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from msr_batch.errors import SettingsError
from msr_batch.locations import as_shown


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def option(
    metavar: str | None, description: str, default: Any = None, *, many: bool = False, **limits: Any
) -> Any:
    """A flag that takes `many` can also be repeated."""
    return Field(default, title=metavar, description=description, json_schema_extra={"many": many}, **limits)


def as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | set | range | Iterator) else [value]


def as_names(value: Any) -> list[str]:
    """Parted by commas, since a name may hold spaces."""
    return [name.strip() for each in as_list(value) for name in str(each).split(",") if name.strip()]


def as_words(value: Any) -> list[str]:
    return [word.lower() for name in as_names(value) for word in name.split()]


def lowered(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _size(value: Any) -> int | tuple[int, int]:
    sides = re.split(r"\s*[x×, ]\s*", ",".join(as_words(value)).replace(",x,", ","))  # noqa: RUF001
    if len(sides) > 2 or not all(side.isdecimal() and 0 < int(side) <= 4096 for side in sides):
        raise ValueError("give pixels from 1 to 4096: one number, or width and height as in 64x128")
    return int(sides[0]) if len(set(sides)) == 1 else (int(sides[0]), int(sides[1]))


def pair(size: int | tuple[int, int]) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else size


Location = Annotated[str, BeforeValidator(as_text), Field(min_length=1)]
Size = Annotated[int | tuple[int, int], BeforeValidator(_size)]


class Options(BaseModel):
    """A group of settings. Those of a command inherit from several."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)
    heading: ClassVar[str] = "Options"

    @classmethod
    def parse(cls, **values: Any) -> Self:
        try:
            return cls(**{name: value for name, value in values.items() if value is not None})
        except ValidationError as error:
            # A misspelt key also leaves the right one missing.
            problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
            raise SettingsError(cls._explain(problem)) from None

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in self if name in self.model_fields_set}

    def with_defaults(self, defaults: Mapping[str, Any]) -> Self:
        known = {name: value for name, value in defaults.items() if name in type(self).model_fields}
        return self.parse(**known | self.given())

    @classmethod
    def _explain(cls, problem: Any) -> str:
        message = problem["msg"].removeprefix("Value error, ")
        if not problem["loc"]:
            return message
        name = problem["loc"][0]
        if problem["type"] == "extra_forbidden":
            return f"unknown setting {name}{suggestion(name, cls.model_fields)}"
        shown = "SOURCE" if name == "sources" else flag(name)
        if problem["type"] == "missing":
            return f"{shown} is required"
        return f"{shown} {as_shown(repr(problem['input'])):.80}: {message[0].lower()}{message[1:]}"


def suggestion(name: str, known: Any) -> str:
    close = difflib.get_close_matches(name, list(known), n=1)
    return f"; did you mean {close[0]}?" if close else ""
