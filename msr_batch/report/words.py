"""A report in plain sentences, for the terminal and the page."""

from math import ceil, floor
from typing import Any

from msr_batch.min_scores import split_min_score

_CLASSES_NAMED = 5
NAMES_HINT = "the model's classes have only numbers; name them with --names"
STAGES = {
    "ingest": "Copying the imagery",
    "pyramid": "Making overviews",
    "saliency": "Measuring what stands out",
    "audit": "Checking random slices",
    "quicker copy": "Making the quicker copy",
    "pilot": "Running slices to learn from",
    "fitting": "Learning where to look",
    "scoring": "Rating the imagery",
    "unfamiliar places": "Trying unusual places",
    "planning": "Choosing places",
    "detecting": "Detecting",
    "second looks": "Looking again at cut objects",
    "exact recheck": "Rechecking with the original model",
    "merging": "Merging duplicates",
    "writing": "Writing the detections",
    "report": "Making these pictures",
}


def scene_names(report: dict[str, Any]) -> list[str]:
    """The report has a row for each tile of a mosaic."""
    return list(dict.fromkeys(row.get("mosaic") or row["source"] for row in report["scenes"]))


def headline(report: dict[str, Any]) -> list[str]:
    classes = sorted(
        (each for each in report["classes"] if each["detections"]), key=lambda each: -each["detections"]
    )
    named = [
        f"{entry['detections']:,} {'of ' * entry['label'].isdecimal()}{class_name(entry['label'])}"
        for entry in classes[:_CLASSES_NAMED]
    ]
    kinds = f" ({', '.join(named + ['...'] * (len(classes) > _CLASSES_NAMED))})" if len(classes) > 1 else ""
    scenes, files = len(scene_names(report)), len(report["scenes"])
    found = f"{counted(report['detections'], 'object')}{kinds} in {counted(scenes, 'scene')}"
    found += f" ({counted(files, 'file')})" * (files > scenes)
    lines = [f"Found {found} in {duration(report['seconds'])}."]
    notes = [f"Note: {note}." for note in [*report["notes"], *[NAMES_HINT] * lacks_names(report)]]
    if not report["slices"]:
        return [*lines, "There was nothing to search: only nodata, or scenes smaller than a window.", *notes]
    if report["exhaustive"]:
        return [*lines, f"Every slice{of_readable(report)} was searched.", *notes]
    everything = f"what running every slice{of_readable(report)} would find"
    recall = f"That is {recall_in_words(report['recall'])} of {everything}."
    return [
        *lines,
        recall if report["audit"] else "How many were missed is unknown, because of --no-audit.",
        savings(report),
        *notes,
    ]


def min_score(setting: float | str) -> str:
    usual, by_class = split_min_score(setting)
    others = ", ".join(f"{score:g} for {class_name(name)}" for name, score in by_class.items())
    return f"{usual:g}" + f" ({others})" * bool(others)


def class_name(label: str) -> str:
    return f"class {label}" if label.isdecimal() else label


def lacks_names(report: dict[str, Any]) -> bool:
    """A detector that gives only class 0 needs no name for it."""
    found = {each["label"] for each in report["classes"] if each["detections"]}
    return bool(found - {"0"}) and all(map(str.isdecimal, found))


def savings(report: dict[str, Any]) -> str:
    work = f"The detector saw {percent(report['detector_share'])} as many pixels as if it had run every slice"
    return f"Shortcuts: {'; '.join(shortcuts(report))}. {work}."


def shortcuts(report: dict[str, Any]) -> list[str]:
    plan, used = report.get("plan", {"skips": True}), []  # 0.1.0 could only skip
    if plan["skips"]:
        used.append("skipping what looked empty")
    if plan.get("thin"):
        used.append(f"slices of {plan['input_size'][0]} px that overlap by only {plan['overlap']} px")
    if plan.get("precision", "exact") != "exact":
        used.append(f"a quicker copy of the model, in {plan['precision']}")
    return used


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


def percent(share: float) -> str:
    """A little is never called nothing."""
    return "under 1%" if 0 < share < 0.005 else f"{share:.0%}"


def tail(name: str, length: int) -> str:
    """The end of a path says most."""
    return name if len(name) <= length else f"\N{HORIZONTAL ELLIPSIS}{name[1 - length :]}"
