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
from msr_batch.report.words import counted, duration, headline, of_readable, recall_in_words


def to_html(
    report: dict[str, Any],
    pictures: Pictures,
    found: np.ndarray,
    searched: np.ndarray,
    labels: Mapping[int, str],
) -> str:
    names = [scene["source"] for scene in report["scenes"]]
    plots: dict[str, Any] = {"map": scene_map(pictures, found, searched, names, labels)}
    if report["audit"]:
        plots["curve"] = work_curve(report)
    script, places = components(plots)
    galleries = {
        name: [
            {
                "image": data_url(image),
                "label": labels.get(int(row["label"]), str(row["label"])),
                "score": row["score"],
                "scene": names[row["scene"]],
            }
            for row, image in chips
        ]
        for name, chips in pictures.galleries.items()
    }
    readable = [scene for scene in report["scenes"] if scene["status"] != "unreadable"]
    areas = [scene["width"] * scene["height"] for scene in readable]
    template, library = _parts()
    return template.render(
        report,
        headline=headline(report),
        of_readable=of_readable(report),
        library=library,
        script=script,
        places=places,
        galleries=galleries,
        mapped=len(pictures.atlas.places),
        most_boxes=MOST_BOXES,
        pixels=sum(areas),
        share_searched=np.average([scene["share_searched"] for scene in readable], weights=areas),
        listed=sorted(
            report["scenes"],
            key=lambda scene: (not scene["error"], not scene.get("flagged"), -scene["detections"]),
        ),
    )


@cache
def _parts() -> tuple[jinja2.Template, str]:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("msr_batch.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    pages.filters |= {"counted": counted, "recall": recall_in_words, "duration": duration}
    return pages.get_template("page.html"), Resources(
        mode="inline", components=["bokeh"], log_level="warn"
    ).render_js()
