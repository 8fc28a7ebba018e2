"""What `run` returns."""

import base64
import json
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, Any, Self

from msr_batch import storage
from msr_batch.errors import OutputError, explained
from msr_batch.output_folder.names import RUN, wrote
from msr_batch.report.words import headline

if TYPE_CHECKING:
    import pyarrow as pa
    from geopandas import GeoDataFrame
    from matplotlib.axes import Axes

    from msr_batch.output_folder.layer import Layer
    from msr_batch.viewer.server import Viewer

FORMAT_VERSION = 1  # of report.json


def readable_files(report: dict[str, Any]) -> list[dict[str, Any]]:
    """Those of its `scenes`, which has an entry for each tile of a mosaic."""
    return [entry for entry in report["scenes"] if entry["status"] != "unreadable"]


@dataclass(frozen=True, repr=False)
class Result:
    out: str  # as the user gave it
    report: dict[str, Any]  # as in report.json
    location: str

    @classmethod
    def open(cls, out: Any) -> Self:
        location = storage.absolute(out)
        with explained(OutputError, f"{out} holds no finished run: report.json"):
            report = json.loads(storage.read_bytes(f"{location}/report.json"))
            if report["version"] > FORMAT_VERSION:
                raise OutputError(f"a newer msr-batch wrote {out}; upgrade to read it")
        return cls(str(out), report, location)

    @property
    def detections(self) -> pa.Table:
        return self.layer().read()

    def layer(self, name: str = "detections") -> Layer:
        """`detections` or `searched`, to read in batches or by columns."""
        from msr_batch.output_folder.layer import Layer

        return Layer(f"{self.location}/{name}.parquet")

    def to_geodataframe(self) -> GeoDataFrame:
        return self._frame("detections")

    def searched(self) -> GeoDataFrame:
        """The area that the detector looked at, as rectangles."""
        return self._frame("searched")

    def plot(self, ax: Axes | None = None) -> Axes:
        """The detections over the searched area, in the layer's coordinates."""
        from matplotlib import pyplot

        ax = ax or pyplot.subplots(figsize=(9, 7))[1]
        layers = self.searched(), self.to_geodataframe()
        searched, found = (layer[layer.geometry.notna()] for layer in layers)
        if len(searched):
            searched.plot(ax=ax, color="#c9dcea")
        if len(found):
            found.plot(ax=ax, facecolor="none", edgecolor="#d1265b", linewidth=1.5)
        if not any(scene.get("georeferenced") for scene in self.report["scenes"]):
            ax.yaxis.set_inverted(True)
        ax.set_title(headline(self.report)[0], parse_math=False)
        return ax

    def view(self, **options: Any) -> Viewer:
        """The run at full resolution, to look at and review. It takes the options of `msr_batch.view`."""
        from msr_batch import view

        return view(self, **options)

    def to_supervision(self, source: str | None = None) -> Any:
        """One file's detections as `supervision.Detections`. A run of one scene needs no `source`."""
        from msr_batch.exports.for_supervision import to_supervision

        return to_supervision(self, source)

    def to_json(self) -> str:
        return json.dumps(self.report, indent=2, allow_nan=False)

    def _frame(self, name: str) -> GeoDataFrame:
        layer = self.layer(name)
        return layer.frame(layer.read())

    def __repr__(self) -> str:
        return "\n".join([*headline(self.report), wrote(self.report.get("files", RUN), self.out)])

    def _repr_html_(self) -> str:
        picture = base64.b64encode(storage.read_bytes(f"{self.location}/overview.jpg")).decode()
        lines = "<br>".join(map(escape, repr(self).splitlines()))
        # The classes keep a notebook from reading dollar signs in a name as mathematics.
        return (
            f'<p class="tex2jax_ignore mathjax_ignore">{lines}</p>'
            f'<img alt="The detections; skipped areas are dark" src="data:image/jpeg;base64,{picture}">'
        )
