"""The fitting task: read the examples' pixels, and fit the tuned scorer's network to them."""

import numpy as np

from msr_batch.engine.records import Record
from msr_batch.grid import neighbourhoods
from msr_batch.scorers.tuned import training
from msr_batch.scorers.tuned.examples import Examples, example_pixels
from msr_batch.scorers.tuned.scorer import Inputs
from msr_batch.stages.workspace import Workspace

_NEIGHBOURHOOD = 1024  # chips this near each other, in the network's pixels, are read together


def fit(
    workspace: Workspace,
    examples: Examples,
    inputs: Inputs,
    start: bytes | None,
    steps: int,
    seed: int,
    upright: bool,
) -> Record:
    chips, pixels = examples.chips, examples.blank_pixels()
    for octave, members in neighbourhoods(chips["octave"], chips["corner"], _NEIGHBOURHOOD):
        pixels[members] = example_pixels(workspace.octave(octave), inputs, chips["corner"][members])
    return {"weights": np.frombuffer(training.fit(examples, pixels, start, steps, seed, upright), np.uint8)}
