"""`report.html`: one file that opens offline."""

from typing import Any

import jinja2

from msr_batch.report.words import counted, headline, recall_in_words


def to_html(report: dict[str, Any]) -> str:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("msr_batch.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    pages.filters |= {"counted": counted, "recall": recall_in_words}
    return pages.get_template("page.html").render(report, headline=headline(report))
