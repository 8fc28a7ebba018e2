"""Check a job's settings, scenes, detector and output, all before its work starts."""

import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from math import ceil, lcm
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np

from msr_batch import storage
from msr_batch.class_names import labels_of, names_from, numbers_of
from msr_batch.config import ClusterOptions, Settings
from msr_batch.crops.rules import MinScore, Rules
from msr_batch.detections.merge import Merging
from msr_batch.detectors import find_detector
from msr_batch.detectors.protocol import Detector, WindowDetector
from msr_batch.digest import digest
from msr_batch.errors import SettingsError
from msr_batch.grid import PHASE, Lattice, Octave, Octaves, SliceGrid
from msr_batch.imagery.describing import describe_all
from msr_batch.imagery.reader import SMALL_SCENE, needs_ingest
from msr_batch.imagery.scene import Scene
from msr_batch.imagery.sources.finding import find_sources
from msr_batch.imagery.sources.left_out import LeftOut
from msr_batch.imagery.sources.source import Source
from msr_batch.imagery.sources.stac.narrowing import Narrowing
from msr_batch.min_scores import split_min_score
from msr_batch.output_folder.manifest import claim
from msr_batch.output_folder.names import outputs_of
from msr_batch.scorers.profile import Profile
from msr_batch.scorers.saliency_method import OWN_SCALES, USUAL_BETA
from msr_batch.slicing.canvases import Canvases
from msr_batch.slicing.protocol import Slicing
from msr_batch.slicing.windows import WindowRules, Windows
from msr_batch.stages.detecting import DetectorCall
from msr_batch.stages.pyramids import copy_of
from msr_batch.stages.workspace import Copy, Job

if TYPE_CHECKING:
    from msr_batch.engine.cluster import Client

_FEW_SCENES = 16
_OPENED_ON_WORKERS = 2000  # files; fewer would not repay the start of a cluster
_SMALLEST_CANVAS, _COLUMN = 64, 512
_GPU_BATCH = 16


@dataclass(frozen=True)
class Request:
    typed: Settings  # as the user gave them
    chosen: Settings  # with those of the profile
    settings: Settings  # and with the detector's defaults
    job: Job
    slicing: Slicing
    call: DetectorCall
    labels: dict[int, str]
    detector_defaults: dict[str, Any]
    suits_threads: bool
    is_open: bool  # whether the model can be looked into
    precisions: tuple[str, ...]  # of the copies that may be tried, the quickest first
    takes_any_size: bool
    profile: Profile | None
    unopened: dict[str, str]  # why, for the name of each source that was skipped
    left_out: LeftOut
    started: float
    folder: str | None  # that relative names are from

    def stores_maps(self, octave: Octave) -> bool:
        large = octave.bounds().area >= SMALL_SCENE and self.slicing.packs  # or there are dozens, much alike
        wanted = octave.scale == 1 or self.settings.store_maps or large
        return wanted and self.job.scenes[octave.scene].area is None

    @property
    def detector(self) -> str:
        """Its name in profiles."""
        assert self.job.recipe is not None
        return digest(self.job.recipe.fingerprint, self.call.classes)

    @property
    def rules(self) -> Rules:
        return self.slicing.rules


def read_request(
    values: dict[str, Any],
    client: Client | None = None,
    outputs: Iterable[str] | None = None,
    failed: Mapping[str, str] = MappingProxyType({}),
) -> Request:
    """Claims `outputs`, or else those of a run. Sources at the `failed` locations are left unopened."""
    started = time.time()
    typed = Settings.parse(**values)
    profile = Profile.read(typed.profile) if typed.profile else None
    chosen = typed.over(profile.settings) if profile else typed
    if chosen.names:  # so that a profile needs no file beside it
        chosen = chosen.model_copy(update={"names": names_from(chosen.names)})
    remote = check_cluster(chosen, client is not None)
    recipe = find_detector(chosen.detector, chosen)
    detector = recipe.load("cpu" if remote else None)  # a GPU may be the workers' alone
    settings = with_detector_defaults(chosen, dict(detector.defaults))
    if settings.device == "auto" and not remote:
        settings = settings.model_copy(update={"device": detector.device})
    labels = labels_of(detector, chosen.names)

    out, outputs = storage.absolute(settings.out), outputs_of(settings.format) if outputs is None else outputs
    if not all(isinstance(source, str) for source in settings.sources):
        claim(out, outputs)  # arrays are stored there
    left_out = LeftOut()
    sources = find_sources(
        settings.sources, settings.bands, out, left_out, Narrowing(settings.aoi, settings.dates)
    )
    scenes, unopened = _described([each for each in sources if each.location not in failed], settings, client)
    unopened |= {each: failed[each.location] for each in sources if each.location in failed}
    slicing = _slicing(settings, detector, labels, scenes)
    call = _call(settings, detector, labels, slicing.rules, scenes)
    _check_layer(settings, scenes)
    claim(out, outputs)

    copies = tuple(_copy(scene, out, settings, len(scenes)) for scene in scenes)
    job = Job(
        out,
        settings.tile_size,
        tuple(scenes),
        copies,
        slicing.octaves,
        recipe.with_contents(detector),
        settings.resource,
    )
    names: dict[str, Any] = {
        "sources": [storage.legible(each) if isinstance(each, str) else "ARRAY" for each in typed.sources]
    }
    # The recipe has the user's function or model in a form that can be pickled.
    names |= {} if isinstance(typed.detector, str) else {"detector": recipe.name}
    typed, chosen, settings = (each.model_copy(update=names) for each in (typed, chosen, settings))
    skipped = {source.name: why for source, why in unopened.items()}
    return Request(
        typed,
        chosen,
        settings,
        job,
        slicing,
        call,
        labels,
        dict(detector.defaults),
        detector.suits_threads,
        getattr(detector, "is_open", False),
        _precisions(settings, detector),
        getattr(detector, "takes_any_size", False) and not settings.input_size,
        profile,
        skipped,
        left_out,
        started,
        _folder(),
    )


def _precisions(settings: Settings, detector: Detector) -> tuple[str, ...]:
    possible = {
        "cpu": ("int8", "bfloat16") * getattr(detector, "is_open", False),
        "cuda": ("float16",) * getattr(detector, "has_float16", False),
    }
    return tuple(name for name in possible.get(settings.device, ()) if settings.precision in ("auto", name))


def _described(
    sources: list[Source], settings: Settings, client: Client | None
) -> tuple[list[Scene], dict[Source, str]]:
    if len(sources) < _OPENED_ON_WORKERS:
        return describe_all(sources, settings)
    from msr_batch.engine.cluster import connect  # slow to import
    from msr_batch.engine.spreading import spread

    with connect(settings, client, len(sources)) as connected:
        return describe_all(sources, settings, spread=partial(spread, connected, "opening", settings.quiet))


def _folder() -> str | None:
    with suppress(FileNotFoundError):  # it has been removed
        return storage.legible(storage.absolute("."))
    return None


def check_cluster(settings: ClusterOptions, has_client: bool) -> bool:
    """Gives whether the cluster is the user's own."""
    if has_client and (settings.workers or settings.scheduler):
        raise SettingsError("give a client, workers or a scheduler, but only one of them")
    if settings.resource and not (has_client or settings.scheduler):
        raise SettingsError("--resource goes with --scheduler: local workers have none")
    return has_client or bool(settings.scheduler)


def with_detector_defaults(settings: Settings, defaults: dict[str, Any]) -> Settings:
    """A detector's beta and contrast are those that suit MSR."""
    unsuited = ["beta"] * (settings.scorer in OWN_SCALES) + ["contrast"] * (
        settings.scorer != "msr" and not settings.fits_scorer
    )
    return settings.with_defaults({name: value for name, value in defaults.items() if name not in unsuited})


def _min_score(settings: Settings, detector: Detector, labels: dict[int, str]) -> MinScore:
    (usual, named), (low, high) = split_min_score(settings.min_score), detector.score_range
    by_class = {n: score for name, score in named.items() for n in numbers_of(name, labels, "--min-score")}
    scores = MinScore(detector.min_score if usual is None else usual, tuple(sorted(by_class.items())))
    if odd := [score for score in scores.all if not low <= score <= high]:
        raise SettingsError(f"--min-score {odd[0]:g}: this detector's scores run from {low:g} to {high:g}")
    return scores


def _slicing(
    settings: Settings, detector: Detector, labels: dict[int, str], scenes: Sequence[Scene]
) -> Slicing:
    min_score, side = _min_score(settings, detector, labels), min(detector.size_xy)
    merging = Merging(settings.merge_iou, settings.class_blind, isinstance(detector, WindowDetector))
    if isinstance(detector, WindowDetector):
        if settings.overlap is not None or settings.margin is not None:
            raise SettingsError(
                "a per-window detector has no --overlap or --margin; --stride spaces its windows"
            )
        across, down = (
            ceil(_COLUMN / lcm(PHASE, stride)) * lcm(PHASE, stride) for stride in detector.stride_xy
        )
        if max(across, down) > settings.tile_size:
            raise SettingsError(f"this --stride needs a --tile-size of at least {max(across, down)} px")
        rules = WindowRules(SliceGrid((across, down), 0), min_score, merging)
        octaves = _octaves(scenes, settings, detector.size_xy)
        return Windows(rules, octaves, Lattice(detector.stride_xy, detector.size_xy))
    if settings.stride:
        raise SettingsError("--stride is for per-window detectors; --overlap spaces the slices of this one")
    if side < _SMALLEST_CANVAS:
        raise SettingsError(f"--input-size must be at least {_SMALLEST_CANVAS} px, or go with --stride")
    if settings.overlap is not None and settings.overlap > side - PHASE:
        raise SettingsError(
            f"--overlap {settings.overlap}: with an input of {side} px it can be at most {side - PHASE}"
        )
    grid = SliceGrid(detector.size_xy, side // 5 if settings.overlap is None else settings.overlap)
    return Canvases(Rules(grid, min_score, merging), _octaves(scenes, settings, (PHASE, PHASE)), Lattice())


def _call(
    settings: Settings, detector: Detector, labels: dict[int, str], rules: Rules, scenes: Sequence[Scene]
) -> DetectorCall:
    raw, channels = settings.stretch == "none", detector.channels or scenes[0].view.channels
    if raw and not detector.takes_raw:
        raise SettingsError("--stretch none: this detector takes only 8-bit pixels")
    if odd := next((scene for scene in scenes if scene.view.channels != channels), None):
        raise SettingsError(
            f"the detector takes {channels} bands, and {odd.name} gives {len(odd.view.bands)}; see --bands"
        )
    dtype = np.result_type(*{scene.header.dtype for scene in scenes}).name if raw else "uint8"
    batch_size = settings.batch_size or (1 if settings.device == "cpu" else _GPU_BATCH)
    classes = {number for name in settings.classes or () for number in numbers_of(name, labels, "--classes")}
    return DetectorCall(
        rules.lowest_score,
        float(rules.min_score.all.min()),
        tuple(sorted(classes)) or None,
        batch_size,
        dtype,
    )


def _check_layer(settings: Settings, scenes: Sequence[Scene]) -> None:
    """So that the results cannot fail to be written after all the work."""
    if (
        "geojson" in settings.format
        or len({g.crs_wkt for scene in scenes if (g := scene.header.georeference)}) > 1
    ):
        from msr_batch.detections.formats import check_geojson
        from msr_batch.detections.georeference import layer_crs

        crs = layer_crs(scenes)
        check_geojson(crs if "geojson" in settings.format else None)


def _octaves(scenes: Sequence[Scene], settings: Settings, least_xy: tuple[int, int]) -> Octaves:
    octaves = []
    for number, scene in enumerate(scenes):
        for step in range(settings.octaves):
            octave = Octave(number, settings.octave_step**step, scene.bounds)
            if step and (np.multiply(scene.bounds[2:], octave.scale) < least_xy).any():
                break
            octaves.append(octave)
    return Octaves(octaves)


def _copy(scene: Scene, out: str, settings: Settings, scenes: int) -> Copy | None:
    """A store for each of many small scenes would cost more than the search, and so would one for an area."""
    small = scene.header.bounds().area < SMALL_SCENE and scenes > _FEW_SCENES and not settings.store_maps
    if small or (scene.area is not None and not (scene.area.area and needs_ingest(scene.header))):
        return None
    return copy_of(scene, f"{out}/scenes.zarr", settings.beta or USUAL_BETA, settings.tile_size)
