"""Tasks that fit a network of the tuned scorer to examples, and that try it on a sample of the job."""

import numpy as np

from msr_batch.engine.records import Record
from msr_batch.grid import Rect, neighbourhoods
from msr_batch.scorers.tuned import training
from msr_batch.scorers.tuned.examples import Examples, example_pixels
from msr_batch.scorers.tuned.network import Network
from msr_batch.scorers.tuned.scorer import TunedScorer
from msr_batch.stages.workspace import Workspace

_NEIGHBOURHOOD = 256  # chips this near each other, in the network's pixels, are read together


def fit(
    workspace: Workspace, examples: Examples, start: Network | None, steps: int, seed: int, upright: bool
) -> Record:
    chips, pixels = examples.chips, examples.blank_pixels()
    for octave, members in neighbourhoods(chips["octave"], chips["corner"], _NEIGHBOURHOOD):
        pixels[members] = example_pixels(workspace.octave(octave), examples.beta, chips["corner"][members])
    return {"weights": np.frombuffer(training.fit(examples, pixels, start, steps, seed, upright), np.uint8)}


def sample_scores(workspace: Workspace, scorer: TunedScorer, crops: np.ndarray) -> Record:
    """A row for each network, of its scores in the cores of these crops."""
    parts = []
    for octave, core in zip(crops["octave"].tolist(), crops["core"].tolist(), strict=True):
        image = workspace.octave(octave)
        cells = scorer.lattice.covering(Rect(*core).clip(image.bounds(1)))
        parts.append([scorer.answer(network, image, cells)[0].ravel() for network in scorer.networks])
    return {"scores": np.hstack(parts)}
