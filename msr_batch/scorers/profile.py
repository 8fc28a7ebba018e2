"""The profile: a run's settings and fitted scorer, in a file that holds only data."""

import base64
import io
import zipfile
from math import prod
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, TypeAdapter, field_validator

from msr_batch import storage
from msr_batch.crops.cutting import HALF_PHASE, Cropping
from msr_batch.errors import SettingsError
from msr_batch.grid import PHASE
from msr_batch.locations import shown
from msr_batch.scorers.tuned.network import CELL, Layer, Network, shapes_of, to_bytes, window_of
from msr_batch.scorers.tuned.scales import BETAS

FORMAT_VERSION = 2
_LARGEST = 2**22
_EPOCH = (1980, 1, 1, 0, 0, 0)  # so that equal profiles are equal files
_LARGEST_WINDOW = 128
_TYPICAL_MSR = 0.8  # around an object, as the networks of version 1 saw it


class Fitted(BaseModel):
    """What the pilot and the fit arrived at."""

    model_config = ConfigDict(frozen=True, defer_build=True, ser_json_bytes="base64", val_json_bytes="base64")

    networks: tuple[Network, ...]  # finest first
    cropping: Cropping
    detector: str  # its fingerprint

    @property
    def weights(self) -> bytes:
        return b"".join(network.weights for network in self.networks)

    @field_validator("networks")
    @classmethod
    def _runnable(cls, networks: tuple[Network, ...]) -> tuple[Network, ...]:
        betas = [network.beta for network in networks]
        if not betas or betas != [beta for beta in BETAS if beta in betas]:
            raise ValueError(f"must each have their own beta, in the order {BETAS}")
        if not all(map(_is_whole, networks)):
            raise ValueError("must be as their layers describe them")
        return networks

    @field_validator("cropping")
    @classmethod
    def _possible(cls, cropping: Cropping) -> Cropping:
        if min(cropping) < 0 or cropping.phase not in (HALF_PHASE, PHASE):
            raise ValueError("is out of range")
        return cropping


def _is_whole(network: Network) -> bool:
    layers, weights = network.layers, np.frombuffer(network.weights, "<f4")
    return (
        1 <= network.turns <= 4
        and all(min(layer[:3]) > 0 for layer in layers)
        and prod(layer.stride for layer in layers) == CELL
        and window_of(layers) in range(CELL, _LARGEST_WINDOW + 1, 2)
        and layers[-1].width == 2
        and len(weights) == sum(map(prod, shapes_of(layers)))
        and bool(np.isfinite(np.append(weights, network.offset)).all())
    )


def _from_version_1(fitted: dict[str, Any]) -> Fitted:
    """Its one network also saw MSR, to no gain. A typical value of that goes into the first biases."""
    layers = (4, 2, 16, -1), (3, 2, 24, 0), (3, 2, 48, 0), (3, 1, 64, 0), (1, 1, 2, 1)
    kernel, biases, rest = np.split(
        np.frombuffer(base64.urlsafe_b64decode(fitted["weights"]), "<f4"), [1024, 1040]
    )
    colour, msr = np.split(kernel.reshape(16, 4, 16), [3], axis=1)
    weights = to_bytes([colour, biases + _TYPICAL_MSR * msr.sum(axis=(0, 1)), rest])
    network = Network(fitted["beta"], tuple(Layer(*each) for each in layers), 4, weights)
    return Fitted(networks=(network,), cropping=fitted["cropping"], detector=fitted["detector"])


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
            stored = TypeAdapter(dict[str, Any]).validate_json(text)
            if stored["version"] > FORMAT_VERSION:
                raise SettingsError(f"a newer msr-batch wrote the profile {path}; upgrade to read it")
            if stored["version"] == 1:
                return cls(
                    settings=stored["settings"], fitted=stored["fitted"] and _from_version_1(stored["fitted"])
                )
            return cls.model_validate_json(text)
        except SettingsError:
            raise
        except FileNotFoundError:
            raise SettingsError(f"cannot open the profile {path}: no such file") from None
        except OSError as error:
            raise SettingsError(f"cannot open the profile {path}: {error}") from None
        except Exception:  # zipfile, zlib and pydantic each have their own
            raise SettingsError(f"{path} is not a profile that msr-batch wrote, or it is damaged") from None
