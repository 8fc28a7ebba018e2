"""The settings as keyword arguments. `python tests/commands/test_keywords.py` writes this from config.py."""

from collections.abc import Callable, Iterable, Mapping
from datetime import date
from os import PathLike
from typing import Any, Literal, Protocol, TypedDict

type Many[T] = str | T | Iterable[T]  # one, several, or text as on the command line


class Shapes(Protocol):
    """A GeoDataFrame, a GeoSeries or a shapely geometry."""

    @property
    def __geo_interface__(self) -> Any: ...


type Area = PathLike[str] | Many[float | str] | Many[Shapes]


class OfJob(TypedDict, total=False):
    config: str | PathLike[str] | None
    out: str | PathLike[str]
    quiet: bool
    resource: str | None
    scheduler: str | None
    tile_size: int
    workers: int | None


class OfPixels(TypedDict, total=False):
    bands: Many[int | str] | None
    nodata: float | Literal["none"] | None
    patch: int
    samples: int
    seed: int
    sigma: float
    space: Literal["grey", "rgb", "lab", "hsv"]
    stretch: Many[float] | None


class OfSearch(OfJob, OfPixels, total=False):
    aoi: Area | None
    batch_size: int | None
    channel_order: Literal["rgb", "bgr"] | None
    class_blind: bool
    classes: Many[str] | None
    dates: Many[date | str | None] | None
    detector: str | Callable[..., Any] | PathLike[str]
    device: Literal["cpu", "cuda", "mps", "auto"]
    exclude: Area | Iterable[Area] | None
    gsd: float | None
    height: float | None
    input_size: Many[int] | None
    layout: str | None
    mean: Many[float] | None
    merge_iou: float
    min_score: Many[float] | Mapping[str, float] | Mapping[int, float] | None
    names: PathLike[str] | Many[str] | Mapping[int, str] | None
    octave_step: float
    octaves: int
    overlap: int | None
    pixel_scale: float | None
    single_scale: bool
    skip_unreadable: bool
    std: Many[float] | None
    stride: Many[int] | None
    window: Many[int] | None
    zoom: float | None


class OfRun(OfSearch, total=False):
    beta: float | None
    budget: float | None
    confidence: float | None
    contrast: Literal["none", "stretch", "he", "ahe", "clahe", "clahe+he"]
    detector_ms: float | None
    format: Many[str]
    margin: int | None
    merge_scenes: bool
    no_audit: bool
    precision: Literal["auto", "exact", "int8", "bfloat16", "float16"]
    profile: str | PathLike[str] | None
    recall: float | None
    scorer: str
    store_maps: bool
    threshold: float | None


class OfEvaluation(OfSearch, total=False):
    beta: Many[float] | None
    budget: Many[float]
    contrast: Many[str] | None
    distance: float
    iou: float
    labels: str | PathLike[str]
    resolution: Many[float]
    results: str | PathLike[str] | None
    scorer: Many[str]


class OfExport(TypedDict, total=False):
    classes: Many[str] | None
    input_size: Many[int] | None
    labels: str | PathLike[str] | None
    max_size: str | None
    min_score: Many[float] | Mapping[str, float] | Mapping[int, float] | None
    min_size: str | None
    no_reviews: bool


class OfArray(OfPixels, total=False):
    beta: float | None
    contrast: Literal["none", "stretch", "he", "ahe", "clahe", "clahe+he"]


class OfMaps(OfJob, OfArray, total=False):
    format: Literal["tif", "zarr", "png"]
    gsd: float | None
    scorer: str
    skip_unreadable: bool
    zoom: float | None
