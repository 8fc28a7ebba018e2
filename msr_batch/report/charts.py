"""The report's map and curve, in Bokeh. Users' text appears only in tooltips, which Bokeh escapes."""

import base64
from collections.abc import Mapping
from typing import Any

import numpy as np
from bokeh import models
from bokeh.plotting import figure
from bokeh.transform import linear_cmap

from msr_batch.detections import shapes
from msr_batch.report.atlas import BOX_COLOUR, Pictures, jpeg

MOST_BOXES = 40_000
_FIRST_COLOUR = "#{:02x}{:02x}{:02x}".format(*BOX_COLOUR)
_CLASS_COLOURS = [_FIRST_COLOUR, "#00e5ff", "#ff5ca8", "#7dff6b", "#ff8f3d", "#c9a7ff"]
_BLUE, _GREY = "#1668b3", "#8894a0"
_LONGEST_NAME = 200


def data_url(content: bytes, kind: str = "jpeg") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def scene_map(
    pictures: Pictures, found: np.ndarray, searched: np.ndarray, names: list[str], labels: Mapping[int, str]
) -> models.Plot:
    atlas = pictures.atlas
    height, width = atlas.scores.shape
    ranges: Any = {axis: models.DataRange1d(range_padding=0.01) for axis in ("x_range", "y_range")}
    plot: Any = figure(
        **ranges,
        height=640,
        sizing_mode="stretch_width",
        match_aspect=True,
        tools="pan,zoom_in,zoom_out,reset",
        x_axis_type=None,
        y_axis_type=None,
        background_fill_color="#171e26",
        outline_line_color=None,
        min_border=0,
        name="map",
    )
    plot.add_tools(wheel := models.WheelZoomTool(zoom_on_axis=False))
    plot.toolbar.logo, plot.toolbar.active_scroll = None, wheel

    def image(url: str, **style: Any) -> Any:
        return plot.image_url([url], 0, 0, width, height, **style)

    image(data_url(jpeg(atlas.pixels, 72)))
    layers = {
        "saliency": image(data_url(jpeg(pictures.saliency(), 50)), global_alpha=0.85, visible=False),
        "searched": image(data_url(pictures.shade(searched), "png")),
    }
    left, top, right, bottom = np.array([place.frame for place in atlas.places.values()]).reshape(-1, 4).T
    scenes = [names[scene][-_LONGEST_NAME:] for scene in atlas.places]
    edges = {"left": left, "top": -top, "right": right, "bottom": -bottom}
    frames = models.ColumnDataSource(edges | {"scene": scenes})
    outlines = plot.quad("left", "right", "top", "bottom", source=frames, fill_alpha=0, line_alpha=0)
    layers["detections"] = boxes = _boxes(plot, pictures, atlas.shown(found, MOST_BOXES))

    present = set(boxes.data_source.data["label"].tolist())
    classes = {str(label): labels.get(label, str(label))[:_LONGEST_NAME] for label in present}
    formatters: Any = {"@label": models.CustomJSHover(args={"names": classes}, code="return names[value]")}

    def hover(layer: Any, *tooltips: tuple[str, str], **style: Any) -> None:
        plot.add_tools(models.HoverTool(renderers=[layer], tooltips=list(tooltips), visible=False, **style))

    hover(boxes, ("class", "@label{name}"), ("score", "@score{0.000}"), formatters=formatters)
    if len(scenes) > 1:
        hover(outlines, ("scene", "@scene"), point_policy="follow_mouse", attachment="above")
    for name, layer in layers.items():
        layer.name = name  # the page's switches find them by it
    return plot


def _boxes(plot: Any, pictures: Pictures, found: np.ndarray) -> Any:
    corners = pictures.atlas.corners(found)
    along, across = corners[:, 1] - corners[:, 0], corners[:, 3] - corners[:, 0]
    x, y = corners.mean(axis=1).T
    columns = {"x": x, "y": -y, "score": found["score"]}
    columns["width"], columns["height"] = np.hypot(*along.T), np.hypot(*across.T)
    columns["angle"] = np.where(shapes.is_turned(found), -found["turned"][:, 4], 0)
    colours = np.unique(found["label"], return_inverse=True)[1] % len(_CLASS_COLOURS)
    source = models.ColumnDataSource(
        {name: values.astype(np.float32) for name, values in columns.items()}
        | {"label": found["label"].copy(), "colour": colours.astype(np.uint8)}
    )
    colour = linear_cmap("colour", _CLASS_COLOURS, -0.5, len(_CLASS_COLOURS) - 0.5)
    return plot.rect(
        "x", "y", "width", "height", "angle", source=source, fill_alpha=0, line_color=colour, line_width=1.6
    )


def work_curve(report: dict[str, Any]) -> models.Plot:
    """How much had been found after each step of the search."""
    recall, share = report["recall"], report["detector_share"]
    work, found = zip((0, 0), *report["curve"], (share, recall["estimate"]), strict=True)
    plot: Any = figure(
        height=280,
        sizing_mode="stretch_width",
        toolbar_location=None,
        tools="",
        outline_line_color=None,
        x_axis_label="Detector work, against running every slice",
        y_axis_label="Recall",
        y_range=models.Range1d(start=0, end=1.05),
    )
    plot.line([0, 1], [0, 1], color=_GREY, line_dash="dashed", legend_label="Slice after slice")
    plot.line(work, found, color=_BLUE, line_width=2, legend_label="The search, step by step")
    plot.scatter(work[1:], found[1:], color=_BLUE, size=4)
    plot.segment(share, recall["lower"], share, recall["upper"], color="#d1265b", line_width=2)
    plot.scatter([share], [recall["estimate"]], color="#d1265b", size=11, legend_label="This run")
    plot.legend[0].update(location="bottom_right", border_line_color=None)
    for axis in plot.axis:
        axis.formatter = models.NumeralTickFormatter(format="0%")
        axis.update(axis_label_text_font_style="normal", minor_tick_line_color=None)
    return plot
