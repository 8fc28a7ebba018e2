"""The settings of each command. Flags, job files and Python arguments all fill these objects."""

import re
from collections.abc import Callable, Mapping
from importlib.metadata import entry_points
from math import isfinite
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from msr_batch.imagery.places.area_text import as_area, as_areas
from msr_batch.imagery.sources.dates import as_dates
from msr_batch.min_scores import as_min_score
from msr_batch.options import (
    Location,
    Options,
    Size,
    as_list,
    as_names,
    as_text,
    as_words,
    flag,
    lowered,
    option,
)

DEFAULT_RECALL = 0.99
GOALS = ("recall", "budget", "threshold")
SALIENCY_METHODS = ("msr", "sr", "pft", "lc", "ft", "itti", "gbvs", "entropy")
WITHOUT_MAP = ("tuned", "random")
WITHOUT_BETA = (*WITHOUT_MAP, "sr")  # these choose their own scale, or need none
SCORER_PLUGINS = "msr_batch.scorers"
MOST_ZOOM = 16
_TILE_STEP = 512
_SR_THRESHOLD = 3


def _bands(value: Any) -> tuple[int | str, ...]:
    return tuple(int(word) if word.isdecimal() else word for word in as_words(value))


def _stretch(value: Any) -> Any:
    words = as_words(value)
    if words in (["shared"], ["none"]):
        return words[0]
    if len(words) != 2 or not -1e300 < float(words[0]) < float(words[1]) < 1e300:
        raise ValueError("give LOW,HIGH, or shared, or none")
    return float(words[0]), float(words[1])


def _nodata(value: Any) -> Any:
    if lowered(value) == "none":
        return "none"
    try:
        number = float(value)
    except TypeError, ValueError:
        raise ValueError("give one number, or none") from None
    return number if isfinite(number) else None  # which is nodata anyway


def _length(value: Any) -> str:
    if not (parts := re.fullmatch(r"(\d*\.?\d+) ?(px|m)", str(value).strip().lower())):
        raise ValueError("give pixels or metres, as in 20px or 7.5m")
    return "".join(parts.groups())


def _class_names(value: Any) -> list[str]:
    """A name in a list may hold a comma."""
    if isinstance(value, Mapping):
        value = [value.get(number, number) for number in range(max(value, default=-1) + 1)]
    names = [str(as_text(name)).strip() for name in as_list(value)]
    return [name.strip() for name in names[0].rstrip(",").split(",")] if len(names) == 1 else names


def _among(*built_in: str) -> BeforeValidator:
    def check(value: Any) -> str:
        if (name := lowered(value)) not in built_in and value not in entry_points(group=SCORER_PLUGINS).names:
            raise ValueError(
                f"must be one of {', '.join([*built_in, *entry_points(group=SCORER_PLUGINS).names])}"
            )
        return name if name in built_in else value

    return BeforeValidator(check)


_Word, _Words = BeforeValidator(lowered), BeforeValidator(as_words)
Contrast = Annotated[Literal["none", "stretch", "he", "ahe", "clahe", "clahe+he"], _Word]
Format = Literal["parquet", "geojson", "gpkg", "csv", "coco", "coco-results", "yolo", "chips", "annotated"]
LayoutName = Literal[
    "yolov8", "yolov8-obb", "end2end", "end2end-obb", "yolov5", "yolox", "yolox-decoded",
    "rtdetr", "dfine", "rfdetr", "mmdeploy", "torchvision",
]  # fmt: skip
ScorerName = Annotated[str, _among("tuned", *SALIENCY_METHODS, "random")]
# Rounded so that every tile starts on a whole pixel of the saliency map.
Beta = Annotated[
    float, Field(ge=0.02, le=1), AfterValidator(lambda beta: round(beta * _TILE_STEP) / _TILE_STEP)
]
Share = Annotated[float, Field(gt=0, le=1)]
MinScoreSetting = Annotated[float | str, BeforeValidator(as_min_score)]
DetectorSpec = Annotated[str | Callable[..., Any], BeforeValidator(as_text)]
_BETA = "Resize the image by this for saliency. [default: 0.25; 1 for itti, gbvs and entropy]"
_CONTRASTS = "none, stretch, he, ahe, clahe or clahe+he"
_FORMATS = "geojson, gpkg, csv, coco, coco-results, yolo, chips or annotated"
_METHODS = ", ".join(SALIENCY_METHODS)


class ClusterOptions(Options):
    heading = "Cluster"
    workers: int | None = option("N", "Local worker processes. One for each core by default.", ge=1, le=1024)
    scheduler: str | None = option("ADDRESS", "Use this Dask scheduler instead of a local cluster.")
    resource: str | None = option("NAME", "Run the detector only on workers with this resource, such as GPU.")
    tile_size: int = option(
        "PX",
        "Side of the part of a scene that one task reads.",
        4096,
        ge=512,
        le=16384,
        multiple_of=_TILE_STEP,
    )
    quiet: bool = option(None, "Show no progress.", False)

    @model_validator(mode="after")
    def _one_cluster(self) -> Self:
        if self.workers and self.scheduler:
            raise ValueError("give --workers or --scheduler, not both")
        return self


class ViewOptions(Options):
    heading = "Imagery"
    bands: Annotated[tuple[int | str, ...], BeforeValidator(_bands)] | None = option(
        "R,G,B", "Band numbers from 1, names, or all. The file's own colours by default."
    )
    stretch: Annotated[tuple[float, float] | Literal["shared", "none"], BeforeValidator(_stretch)] | None = (
        option(
            "LOW,HIGH",
            "The values that become 0 and 255; shared measures one for all scenes; none gives raw values.",
        )
    )
    nodata: Annotated[float | Literal["none"] | None, BeforeValidator(_nodata)] = option(
        "V", "Treat this value as nodata too. A flat collar counts as nodata unless you give none."
    )
    gsd: float | None = option("METRES", "Resample to pixels of this size on the ground.", gt=0)
    zoom: float | None = option(
        "F", "Instead, resize each scene by this. It needs no georeference.", ge=1 / 1024, le=MOST_ZOOM
    )
    skip_unreadable: bool = option(None, "Finish without scenes that cannot be read, and list them.", False)

    @model_validator(mode="after")
    def _one_scale(self) -> Self:
        if self.gsd and self.zoom:
            raise ValueError("give --gsd or --zoom, not both")
        return self


class SceneOptions(ViewOptions):
    heading = "Imagery"
    aoi: Annotated[str, BeforeValidator(as_area)] | None = option(
        "AREA", "Search only here: a vector file, or west,south,east,north with an optional CRS or px."
    )
    exclude: Annotated[tuple[str, ...], BeforeValidator(as_areas)] | None = option(
        "AREA", "Leave this out, such as land or earlier detections. Given as for --aoi.", many=True
    )
    dates: Annotated[str, BeforeValidator(as_dates)] | None = option(
        "FROM/TO", "Only the STAC items of these dates, such as 2024-06 or 2024-06-01/2024-08-15."
    )
    height: float | None = option(
        "METRES", "Height of the ground, for scenes with RPCs. Their own offset by default."
    )


class DetectorOptions(Options):
    heading = "Detector"
    min_score: MinScoreSetting | None = option(
        "S",
        "Drop weaker detections: 0.3, or by class as in 0.3,ship=0.5. Each detector has its own default.",
        many=True,
    )
    names: Annotated[tuple[str, ...], BeforeValidator(_class_names), Field(min_length=1)] | None = option(
        "NAME,...", "Names for the model's classes, or prompts for a zero-shot one: coco, a list or a file."
    )
    classes: Annotated[tuple[str, ...], BeforeValidator(as_names)] | None = option(
        "NAME,...", "Keep only these classes, by name or number.", many=True
    )
    input_size: Size | None = option("WxH", "Size of a slice. The model's own, or else 640.")
    stride: Size | None = option("XxY", "Step of a sliding-window detector, such as hog.")
    overlap: int | None = option(
        "PX",
        "Overlap of slices, kept if given. A fifth of a slice by default, or less where that pays.",
        ge=0,
    )
    octaves: int = option("N", "How many scales to search, from full resolution down.", 1, ge=1, le=1000)
    octave_step: float = option("F", "Each of those scales against the one before.", 0.5, ge=0.1, lt=1)
    merge_iou: float = option("IOU", "Boxes that overlap this much are one object.", 0.5, gt=0, le=1)
    class_blind: bool = option(None, "Merge boxes even if their classes differ.", False)
    device: Annotated[Literal["cpu", "cuda", "mps", "auto"], _Word] = option(
        "NAME", "cpu, cuda, mps for Apple's GPU, or auto for a GPU if there is one.", "cpu"
    )
    batch_size: int | None = option(
        "N", "Inputs in one call of the model. [default: 1; 16 on cuda]", ge=1, le=256
    )
    layout: Annotated[LayoutName, _Word] | None = option(
        "NAME", "Layout of an ONNX model's output, such as yolov8, where that is unclear."
    )
    channel_order: Annotated[Literal["rgb", "bgr"], _Word] | None = option("NAME", "rgb or bgr, for ONNX.")
    pixel_scale: float | None = option("F", "An ONNX model gets pixels divided by this, usually 255.", gt=0)
    mean: Annotated[tuple[float, ...], _Words] | None = option("R,G,B", "Then this is subtracted.")
    std: Annotated[tuple[Annotated[float, Field(gt=0)], ...], _Words] | None = option(
        "R,G,B", "Then they are divided by this."
    )


class EntropyOptions(Options):
    heading = "The entropy method"
    space: Annotated[Literal["grey", "rgb", "lab", "hsv"], _Word] = option(
        "NAME", "grey, rgb, lab or hsv.", "lab"
    )
    patch: int = option("PX", "Side of a patch.", 16, ge=4, le=128)
    sigma: float = option("F", "Histograms that differ by less than this count as alike.", 0.7, gt=0)
    samples: int = option("N", "Patches that each is compared with.", 256, ge=1, le=4096)


class JobSettings(ClusterOptions):
    """What every job needs. `ingest` needs no more."""

    heading = "Job"
    sources: Annotated[
        list[Any], BeforeValidator(lambda value: list(map(as_text, as_list(value)))), Field(min_length=1)
    ]
    out: Location = option("DIR", "Where to write: a path or an s3:// URL.", ...)


class MapSettings(JobSettings, ViewOptions, EntropyOptions):
    """What `saliency` takes."""

    heading = "Saliency"
    scorer: Annotated[str, _among(*SALIENCY_METHODS)] = option("NAME", f"One of {_METHODS}.", "msr")
    beta: Beta | None = option("F", _BETA)
    contrast: Contrast = option("NAME", f"Before saliency: {_CONTRASTS}.", "none")
    seed: int = option("N", "For the entropy method's sample.", 0, ge=0)
    format: Annotated[Literal["tif", "zarr", "png"], _Word] = option(
        "NAME", "tif, zarr or png, if --out is a folder and not a file with one of those endings.", "tif"
    )


class WindowOptions(Options):
    heading = "Windows"
    window: Size | None = option(
        "WxH", "Saliency is averaged over this. A sliding-window detector's own, or else 64."
    )
    single_scale: bool = option(None, "Use the saliency of full resolution for every scale.", False)
    seed: int = option("N", "For every random choice, such as the slices to check.", 0, ge=0)


class ResultOptions(Options):
    heading = "Results"
    format: Annotated[tuple[Format, ...], _Words] = option(
        "NAME,...", f"Write these too: {_FORMATS}.", (), many=True
    )
    merge_scenes: bool = option(None, "Merge the objects that overlapping scenes both show.", False)
    store_maps: bool = option(None, "Store the pyramid, saliency and scores of small scenes too.", False)


class ExportSettings(Options):
    """What `export` takes."""

    heading = "Export"
    format: Annotated[tuple[Format, ...], _Words] = option(
        "NAME,...", f"{_FORMATS}; or parquet, with --out.", ..., many=True, min_length=1
    )
    out: Location | None = option("PATH", "A new file or folder to write. Beside the results by default.")
    min_score: MinScoreSetting | None = option(
        "S", "Leave out weaker detections: 0.5, or by class as in 0.5,ship=0.7.", many=True
    )
    classes: Annotated[tuple[str, ...], BeforeValidator(as_names)] | None = option(
        "NAME,...", "Keep only these classes, by name or number.", many=True
    )
    min_size: Annotated[str, BeforeValidator(_length)] | None = option(
        "LENGTH", "Leave out what is shorter than this, such as 20px or 7.5m."
    )
    max_size: Annotated[str, BeforeValidator(_length)] | None = option("LENGTH", "And what is longer.")
    no_reviews: bool = option(None, "Ignore the verdicts that were given in the viewer.", False)
    input_size: Size | None = option(
        "WxH", "For yolo: the size of a tile. That of the run's slices by default."
    )
    labels: Location | None = option("FILE", "For coco-results: use the ids of this COCO file of labels.")


# What a profile does not carry to other jobs.
OF_ONE_RUN = {
    *JobSettings.model_fields,
    *ResultOptions.model_fields,
    "detector",
    "profile",
    "seed",
    "no_audit",
}
OF_ONE_RUN |= {"aoi", "exclude", "dates", "height", "skip_unreadable", "device", "batch_size", "detector_ms"}


class Settings(JobSettings, SceneOptions, DetectorOptions, WindowOptions, EntropyOptions, ResultOptions):
    """What `run`, `submit` and `plan` take."""

    heading = "Search"
    detector: DetectorSpec = option(
        "SPEC", "model.onnx, model.pt, hf:NAME, file.py:function, module:function, hog, cascade or cfar.", ...
    )
    recall: Share | None = option(
        "R",
        f"Find this share of what running every slice would; 1 runs every slice. [default: {DEFAULT_RECALL}]",
    )
    budget: Share | None = option("SHARE", "Instead, search the most promising share of the area.")
    threshold: float | None = option("K", "Instead, search where --scorer gives at least this.")
    confidence: float | None = option(
        "P", "Check more slices, until the recall is met with this confidence.", ge=0.5, lt=1
    )
    no_audit: bool = option(None, "With --budget or --threshold: do not check what was missed.", False)
    precision: Annotated[Literal["auto", "exact", "int8", "bfloat16", "float16"], _Word] = option(
        "NAME", "auto tries a quicker copy of the model: int8, bfloat16 or float16. exact never does.", "auto"
    )
    detector_ms: float | None = option(
        "MS",
        "Milliseconds that one slice takes on one core, for choosing shortcuts. Estimated by default.",
        gt=0,
    )
    scorer: ScorerName = option(
        "NAME",
        f"What chooses the places to skip: tuned, {_METHODS} or random. If given, skipping is always tried.",
        "tuned",
    )
    profile: Location | None = option("PATH", "Reuse an earlier run's settings, and what it learnt.")
    margin: int | None = option(
        "PX",
        "Room around each place that is cut out for the detector. Chosen by trial by default.",
        ge=0,
        multiple_of=16,
    )
    beta: Beta | None = option("F", _BETA)
    contrast: Contrast = option("NAME", f"Before saliency: {_CONTRASTS}.", "none")

    @model_validator(mode="before")
    @classmethod
    def _original_rule(cls, values: dict[str, Any]) -> dict[str, Any]:
        if lowered(values.get("scorer")) == "sr" and not values.keys() & {*GOALS, "confidence"}:
            return values | {"threshold": _SR_THRESHOLD}
        return values

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        goals = [flag(name) for name in GOALS if getattr(self, name) is not None]
        if len(goals) > 1:
            raise ValueError(f"give only one of {' and '.join(goals)}")
        if self.precision not in ("auto", "exact") and self.target_recall in (None, 1):
            raise ValueError(f"--precision {self.precision} goes with a --recall under 1")
        if self.profile and not goals:
            return self  # the profile may bring one, and then all this is checked again
        if self.no_audit and self.target_recall is not None:
            raise ValueError("--no-audit goes with --budget or --threshold: a recall must be checked")
        if self.confidence is not None and self.target_recall is None:
            raise ValueError(f"--confidence goes with --recall, not with {goals[0]}")
        return self

    def reusable(self) -> dict[str, Any]:
        """The settings that the user chose and that a profile carries to other jobs."""
        of_one_run = OF_ONE_RUN | ({"precision"} if self.precision != "exact" else set())  # of its processor
        return {name: value for name, value in self.given().items() if name not in of_one_run}

    def over(self, saved: Mapping[str, Any]) -> Self:
        """With a profile's settings where the user gave none."""
        kept = {name: value for name, value in saved.items() if name not in OF_ONE_RUN}
        return self.parse(**overridden(kept, self.given()) | {"profile": None})

    @property
    def fits_scorer(self) -> bool:
        return self.scorer == "tuned"

    @property
    def target_recall(self) -> float | None:
        fixed = self.budget is not None or self.threshold is not None
        return None if fixed else self.recall or DEFAULT_RECALL


class EvaluateSettings(JobSettings, SceneOptions, DetectorOptions, WindowOptions, EntropyOptions):
    """What `evaluate` takes."""

    heading = "Evaluation"
    labels: Location = option(
        "PATH", "COCO, YOLO, Pascal VOC, a vector layer or masks: a file or a folder.", ...
    )
    detector: DetectorSpec = option("SPEC", "As for run, or flawless, which finds every label.", "flawless")
    results: Location | None = option("DIR", "Score this finished run instead.")
    iou: Share = option("IOU", "A detection finds a label that it overlaps this much.", 0.5)
    distance: float = option("PX", "A detected point finds a labelled point within this.", 10, gt=0)
    scorer: Annotated[tuple[ScorerName, ...], BeforeValidator(as_names)] = option(
        "NAME,...", f"Each of these: tuned, {_METHODS}, random.", ("msr",), many=True, min_length=1
    )
    beta: Annotated[tuple[Beta, ...], _Words] | None = option("F,...", "With each of these.", many=True)
    contrast: Annotated[tuple[Contrast, ...], _Words] | None = option(
        "NAME,...", f"And each of these: {_CONTRASTS}.", many=True
    )
    resolution: Annotated[tuple[Share, ...], _Words] = option(
        "F,...", "And starting at each of these scales.", (1,), many=True, min_length=1
    )
    budget: Annotated[tuple[Share, ...], _Words] = option(
        "SHARE,...", "The shares of the windows to tabulate results for.", (0.2, 0.3), many=True, min_length=1
    )


def overridden(saved: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """A goal that is given replaces the saved goal whole, and so do a cluster and a scale."""
    dropped: set[str] = set()
    if given.keys() & GOALS:
        dropped |= {*GOALS, "confidence", *["no_audit"] * ("recall" in given)}
    for rivals in ({"workers", "scheduler"}, {"gsd", "zoom"}):
        dropped |= rivals if given.keys() & rivals else set()
    return {name: value for name, value in saved.items() if name not in dropped} | dict(given)
