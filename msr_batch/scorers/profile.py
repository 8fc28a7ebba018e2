"""The profile: a run's settings and fitted scorer, in a file that holds only data."""

import io
import zipfile
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, field_validator

from msr_batch import storage
from msr_batch.config import Contrast
from msr_batch.crops.cutting import HALF_PHASE, Cropping
from msr_batch.errors import SettingsError
from msr_batch.grid import PHASE
from msr_batch.locations import shown
from msr_batch.scorers.tuned import network
from msr_batch.scorers.tuned.scorer import BETAS

FORMAT_VERSION = 1
_LARGEST = 2**22
_EPOCH = (1980, 1, 1, 0, 0, 0)  # so that equal profiles are equal files


class Fitted(BaseModel):
    """What the pilot and the fit arrived at."""

    model_config = ConfigDict(frozen=True, defer_build=True, ser_json_bytes="base64", val_json_bytes="base64")

    beta: float
    contrast: Contrast
    cropping: Cropping
    detector: str  # its fingerprint
    weights: bytes = Field(repr=False)

    @field_validator("beta")
    @classmethod
    def _known(cls, beta: float) -> float:
        if beta not in BETAS:
            raise ValueError(f"must be one of {BETAS}")
        return beta

    @field_validator("cropping")
    @classmethod
    def _possible(cls, cropping: Cropping) -> Cropping:
        if min(cropping) < 0 or cropping.phase not in (HALF_PHASE, PHASE):
            raise ValueError("is out of range")
        return cropping

    @field_validator("weights")
    @classmethod
    def _whole(cls, weights: bytes) -> bytes:
        if len(weights) != 4 * network.PARAMETERS or not np.isfinite(np.frombuffer(weights, "<f4")).all():
            raise ValueError(f"must be {network.PARAMETERS} finite numbers")
        return weights


class Profile(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    version: int = FORMAT_VERSION
    settings: dict[str, Any]
    fitted: Fitted | None
    calibration: dict[str, Any] | None = None

    def to_bytes(self) -> bytes:
        """Zipped, so that damage is noticed."""
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            archive.writestr(
                zipfile.ZipInfo("profile.json", _EPOCH), self.model_dump_json(), zipfile.ZIP_DEFLATED
            )
        return content.getvalue()

    @classmethod
    def read(cls, path: str) -> Self:
        """`path` is a profile, or the output folder that holds one."""
        location, path = storage.absolute(path), shown(str(path))
        try:
            files = storage.filesystem(location)
            location += "/profile" if files.isdir(location) else ""
            with (
                files.open(location) as file,
                zipfile.ZipFile(file) as archive,
                archive.open("profile.json") as entry,
            ):
                text = entry.read(_LARGEST)
            if TypeAdapter(dict[str, Any]).validate_json(text)["version"] > FORMAT_VERSION:
                raise SettingsError(f"a newer msr-batch wrote the profile {path}; upgrade to read it")
            return cls.model_validate_json(text)
        except SettingsError:
            raise
        except FileNotFoundError:
            raise SettingsError(f"cannot open the profile {path}: no such file") from None
        except OSError as error:
            raise SettingsError(f"cannot open the profile {path}: {error}") from None
        except Exception:  # zipfile, zlib and pydantic each have their own
            raise SettingsError(f"{path} is not a profile that msr-batch wrote, or it is damaged") from None
