"""A report in plain sentences, for the terminal and the page."""

from math import ceil, floor
from typing import Any

_CLASSES_NAMED = 5


def headline(report: dict[str, Any]) -> list[str]:
    classes = sorted(report["classes"], key=lambda entry: -entry["detections"])
    named = [f"{entry['detections']:,} {entry['label']}" for entry in classes[:_CLASSES_NAMED]]
    kinds = f" ({', '.join(named + ['...'] * (len(classes) > _CLASSES_NAMED))})" if len(classes) > 1 else ""
    found = f"{counted(report['detections'], 'object')}{kinds} in {counted(len(report['scenes']), 'scene')}"
    lines = [f"Found {found} in {duration(report['seconds'])}."]
    notes = [f"Note: {note}." for note in report["notes"]]
    if not report["slices"]:
        return [*lines, "There was nothing to search: only nodata, or scenes smaller than a window.", *notes]
    work = f"The detector did {report['detector_share']:.0%} of an exhaustive run's work."
    if report["exhaustive"]:
        lines.append(
            f"Every slice{of_readable(report)} was searched."
            + f" {work}" * (report["detector_share"] > 1.005)
        )
    elif report["audit"]:
        lines += [work, f"Recall{of_readable(report)}: {recall_in_words(report['recall'])}."]
    else:
        lines += [work, "Recall: unknown, as there was no audit."]
    return lines + notes


def of_readable(report: dict[str, Any]) -> str:
    return " in the scenes that could be read" * any(scene["error"] for scene in report["scenes"])


def recall_in_words(recall: dict[str, Any]) -> str:
    if recall["estimate"] is None:
        return "unknown"
    if recall["lower"] == 1:
        return "100%"
    lower, upper = floor(recall["lower"] * 1000) / 1000, ceil(recall["upper"] * 1000) / 1000
    return f"about {recall['estimate']:.1%} (95% interval {lower:.1%} to {upper:.1%})"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 3 * length:
            return f"{seconds / length:,.1f} {unit}"
    return f"{seconds:.1f} s"
