import base64
import json
import zipfile
from dataclasses import replace
from math import prod

import numpy as np
import pytest

from msr_batch.crops.cutting import Cropping
from msr_batch.errors import SettingsError
from msr_batch.scorers.profile import Fitted, Profile
from msr_batch.scorers.tuned.gradients import LAYERS, SHAPES
from msr_batch.scorers.tuned.network import Layer, Network, shapes_of

OTHER_LAYERS = Layer(8, 4, 5, 0), Layer(3, 2, 2, 1)
OTHER = Network(0.5, OTHER_LAYERS, 1, np.ones(sum(map(prod, shapes_of(OTHER_LAYERS))), "<f4").tobytes())


def saved(path, *networks):
    fitted = Fitted.model_construct(networks=networks, cropping=Cropping(16), detector="any")
    path.write_bytes(Profile(settings={}, fitted=fitted, calibration={"scales": [1.5]}).to_bytes())
    return str(path)


def test_a_profile_describes_its_own_networks(tmp_path):
    networks = OTHER, replace(OTHER, beta=0.125, turns=4, offset=-2.5)
    profile = Profile.read(saved(tmp_path / "profile", *networks))
    assert profile.fitted.networks == networks and profile.calibration == {"scales": [1.5]}
    outputs = profile.fitted.networks[0].outputs(np.full((1, 32, 24, 3), 128, np.uint8), 1)
    np.testing.assert_allclose(outputs, np.full((2, 1, 3, 2), 3 * 3 * 5 + 1))


@pytest.mark.parametrize(
    "change",
    [
        {"beta": 0.3},
        {"turns": 0},
        {"offset": np.nan},
        {"weights": OTHER.weights[4:]},
        {"layers": ()},
        {"layers": (Layer(8, 2, 5, 0), OTHER_LAYERS[1])},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_network_that_cannot_run_is_refused(tmp_path, change):
    with pytest.raises(SettingsError, match="damaged"):
        Profile.read(saved(tmp_path / "profile", replace(OTHER, **change)))


def test_a_network_of_version_1_loses_only_its_msr_input(tmp_path):
    rng = np.random.default_rng(0)
    first, *others = (rng.normal(size=shape).astype("<f4") for shape in [(65, 16), *SHAPES[1:]])
    weights = base64.urlsafe_b64encode(b"".join(each.tobytes() for each in (first, *others))).decode()
    fitted = {"beta": 0.25, "contrast": "none", "cropping": [32, 16], "detector": "any", "weights": weights}
    with zipfile.ZipFile(tmp_path / "profile", "w") as archive:
        archive.writestr("profile.json", json.dumps({"version": 1, "settings": {}, "fitted": fitted}))
    (network,) = Profile.read(str(tmp_path / "profile")).fitted.networks
    assert (network.beta, network.layers, network.turns) == (0.25, LAYERS, 4)
    colour, (migrated, *rest) = rng.normal(size=(16, 3)), network.matrices()
    with_msr = np.column_stack([colour, np.full(16, 0.8)])
    np.testing.assert_allclose(np.append(colour, 1) @ migrated, np.append(with_msr, 1) @ first, atol=1e-4)
    assert all((new == old).all() for new, old in zip(rest, others, strict=True))
