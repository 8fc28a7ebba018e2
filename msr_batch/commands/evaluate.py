"""`msr-batch evaluate`: choose what the labels and options allow to be measured, and run it as a job."""

import dataclasses
from collections.abc import Iterator
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from msr_batch import storage
from msr_batch.config import WITHOUT_BETA, WITHOUT_MAP, EvaluateSettings, ExportSettings, Settings
from msr_batch.detections import boxes
from msr_batch.engine.lease import Lease
from msr_batch.engine.status import refuse_unfinished
from msr_batch.errors import OutputError, SettingsError, SourceError, explained
from msr_batch.evaluation.labels import read_labels
from msr_batch.evaluation.measures import Matching
from msr_batch.evaluation.mistakes import missed_layer
from msr_batch.evaluation.outcome import Evaluation
from msr_batch.evaluation.tables import Tables
from msr_batch.exports.chosen import Chosen
from msr_batch.exports.marks import marks_of
from msr_batch.imagery.describing import describe_all
from msr_batch.imagery.sources.finding import find_sources
from msr_batch.imagery.sources.source import Source
from msr_batch.imagery.sources.stac.narrowing import Narrowing
from msr_batch.output_folder.manifest import claim
from msr_batch.output_folder.names import EVALUATION, MISTAKES, STORE
from msr_batch.output_folder.replacing import replacing
from msr_batch.report.result import Result, readable_files
from msr_batch.request import Request, read_request, with_detector_defaults

if TYPE_CHECKING:
    from msr_batch.engine.cluster import Client

_SWEPT = {"scorer", "beta", "contrast", "resolution", "budget", "labels", "results", "iou", "distance"}


def evaluate_job(values: dict[str, Any], client: Client | None) -> Evaluation:
    evaluation = _score_run(values) if values.get("results") else _measure(values, client)
    out, trouble = storage.absolute(evaluation.out), f"cannot write to {evaluation.out}"
    with explained(OutputError, trouble), replacing(out, EVALUATION) as new:
        evaluation.write_tables(new.folder)
        evaluation.problems[:0] = new.notes()
        (new.folder / "evaluation.json").write_bytes(evaluation.to_json().encode())
    return evaluation


def _score_run(values: dict[str, Any]) -> Evaluation:
    refuse_unfinished(values["results"])
    result = Result.open(values["results"])
    searched = {entry["files"][0]: entry for entry in readable_files(result.report)}
    placing = {name: result.report["settings"].get(name) for name in ("aoi", "exclude", "height")}
    settings = EvaluateSettings.parse(**{"sources": list(searched)} | placing | values)
    if "detector" in settings.model_fields_set:
        raise SettingsError("give --results or --detector, not both")
    headers_only = settings.model_copy(update={"bands": (1,), "stretch": (0, 1), "gsd": None, "zoom": None})
    named = find_sources(settings.sources, narrowing=Narrowing(settings.aoi, settings.dates))
    sources = [_as_searched(source, searched) for source in named]
    if strangers := {source.name for source in sources} - {entry["source"] for entry in searched.values()}:
        raise SettingsError(f"the run in {result.out} did not search {min(strangers)}")
    scenes, _ = describe_all(sources, headers_only)
    places = {file.source.name: (n, file.corner_xy) for n, scene in enumerate(scenes) for file in scene.files}
    labels = read_labels(settings.labels, scenes, boxes_of_masks=True)
    chosen = Chosen(
        result, ExportSettings.parse(format="parquet", min_score=settings.min_score, classes=settings.classes)
    )
    claim(storage.absolute(settings.out), EVALUATION)

    table = pa.concat_tables([chosen.schema.empty_table(), *chosen.batches()])
    table = table.filter(pc.is_in(table["source"], pa.array(list(places))))
    known = {int(number): name for number, name in result.report["labels"].items()}
    matching = Matching(settings.iou, settings.distance)
    evaluation = Evaluation(settings.out, [*chosen.notes(), *labels.problems], matching=matching)
    tables = Tables(evaluation, labels.objects, len(scenes), known, settings.class_blind)
    marks = marks_of(table, places)
    found, labelled = tables.objects(marks["scene"].astype(int), marks["box"], marks["label"].tolist())
    false, missed = tables.detection(
        {}, float(result.report["window_share"]), found, marks["score"], labelled
    )
    layers = missed_layer(labels.objects[missed], scenes, chosen.layer), table.filter(false)
    evaluation.layers = dict(zip(MISTAKES, layers, strict=True))
    return evaluation


def _as_searched(source: Source, entries: dict[str, Any]) -> Source:
    """With the run's name for it, and the date that a catalogue may have given it."""
    if not (entry := entries.get(source.location)):
        return source
    return dataclasses.replace(source, name=entry["source"], date=entry.get("date"))


def _no_detector(window: np.ndarray) -> list[Any]:
    """Lends its input size and stride to the flawless detector, and is never called."""
    return []


def _measure(values: dict[str, Any], client: Client | None) -> Evaluation:
    """It starts again without a scene that proves unreadable, so that no table counts part of one."""
    settings, failed = EvaluateSettings.parse(**values), dict[str, str]()
    while True:
        try:
            return _measure_without(settings, client, failed)
        except SourceError as error:
            if not (settings.skip_unreadable and error.source) or error.source in failed:
                raise
            failed[error.source] = str(error)


def _measure_without(settings: EvaluateSettings, client: Client | None, failed: dict[str, str]) -> Evaluation:
    flawless = settings.detector == "flawless"
    shared = {name: value for name, value in settings.given().items() if name not in _SWEPT}
    shared |= {"detector": _no_detector} if flawless else {}
    shared |= {"beta": max(settings.beta or [0]) or None}
    request = read_request(shared, client, [*EVALUATION, STORE], failed)
    wants_objects = "detector" in settings.model_fields_set
    labels = read_labels(settings.labels, request.job.scenes, wants_objects)
    variants = list(_variants(settings, request))
    if labels.masks and not wants_objects and (odd := set(WITHOUT_MAP) & set(settings.scorer)):
        raise SettingsError(f"--scorer {min(odd)} has no map to compare with masks; give a --detector too")
    if (
        flawless
        and (settings.stride or "tuned" in settings.scorer)
        and not boxes.area(labels.objects["box"]).all()
    ):
        raise SettingsError("points have no size, which tuned and --stride need; give a --detector too")
    if (lowest := min(settings.resolution)) < request.job.octaves.scales.min():
        raise SettingsError(f"--resolution {lowest:g} is below the coarsest octave; give more --octaves")

    from msr_batch.commands.starting import started
    from msr_batch.evaluation.saliency_maps import compare_maps
    from msr_batch.evaluation.scorers import ScorerComparison
    from msr_batch.search.window_scores import WindowScores

    problems = [*request.unopened.values(), *labels.problems]
    evaluation = Evaluation(settings.out, problems, matching=Matching(settings.iou, settings.distance))
    with Lease(request.job.out) as lease, started(request, client, lease, request.job) as runner:
        scores = WindowScores(request, runner, {})
        if labels.masks:
            compare_maps(scores, labels.masks, variants, evaluation)
        if len(labels.objects):
            scenes = len(request.job.scenes)
            tables = Tables(evaluation, labels.objects, scenes, request.labels, settings.class_blind)
            ScorerComparison(scores, tables, flawless, settings.budget).run(variants, settings.resolution)
    return evaluation


def _variants(settings: EvaluateSettings, request: Request) -> Iterator[Settings]:
    """Each once: chance has no beta or contrast, and the tuned scorer chooses its own beta."""
    asked = product(settings.scorer, settings.beta or [None], settings.contrast or [None])
    for scorer, beta, contrast in dict.fromkeys(
        (scorer, None if scorer in WITHOUT_BETA else beta, None if scorer == "random" else contrast)
        for scorer, beta, contrast in asked
    ):
        given = request.chosen.given() | {"scorer": scorer, "beta": beta, "contrast": contrast}
        yield with_detector_defaults(Settings.parse(**given), request.detector_defaults)
