"""`report.html`: one file that opens offline."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import jinja2
import numpy as np
from bokeh.embed import components
from bokeh.resources import Resources

from msr_batch.report.atlas import Pictures
from msr_batch.report.charts import MOST_BOXES, data_url, scene_map, work_curve
from msr_batch.report.words import counted, duration, headline, of_readable, recall_in_words, scene_names


def to_html(
    report: dict[str, Any],
    pictures: Pictures,
    found: np.ndarray,
    searched: np.ndarray,
    labels: Mapping[int, str],
) -> str:
    scenes = report["scenes"]
    names = scene_names(report)
    plots: dict[str, Any] = {"map": scene_map(pictures, found, searched, names, labels)}
    if report["audit"]:
        plots["curve"] = work_curve(report)
    script, places = components(plots)

    def shown(row: np.void, image: bytes) -> dict[str, Any]:
        label = labels.get(int(row["label"]), str(row["label"]))
        return {"image": data_url(image), "label": label, "score": row["score"], "scene": names[row["scene"]]}

    readable = [scene for scene in scenes if scene["status"] != "unreadable"]
    areas = [scene["width"] * scene["height"] for scene in readable]
    template, library = _parts()
    return template.render(
        report,
        headline=headline(report),
        of_readable=of_readable(report),
        library=library,
        script=script,
        places=places,
        galleries={name: [shown(*chip) for chip in chips] for name, chips in pictures.galleries.items()},
        mapped=len(pictures.atlas.places),
        images=len(names),
        most_boxes=MOST_BOXES,
        pixels=sum(areas),
        share_searched=np.average([scene["share_searched"] for scene in readable], weights=areas),
        listed=sorted(scenes, key=lambda row: (not row["error"], not row.get("flagged"), -row["detections"])),
    )


@cache
def _parts() -> tuple[jinja2.Template, str]:
    loader = jinja2.PackageLoader("msr_batch.report", ".")
    pages = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    pages.filters |= {"counted": counted, "recall": recall_in_words, "duration": duration}
    library = Resources(mode="inline", components=["bokeh"], log_level="warn").render_js()
    return pages.get_template("page.html"), library
