"""What the page can ask about one run. Places are on the sheet."""

from contextlib import suppress
from typing import Annotated, Any, Literal

import numpy as np
import shapely
from pydantic import Field, FiniteFloat, NonNegativeInt, StringConstraints, validate_call

from msr_batch import storage
from msr_batch.detections import boxes
from msr_batch.errors import OutputError, SettingsError, SourceError
from msr_batch.imagery.encoding import jpeg, png
from msr_batch.imagery.places.georeference import Georeference
from msr_batch.locations import shown
from msr_batch.output_folder.layer import Layer
from msr_batch.report.colours import SALIENCY_COLOURS, rgb
from msr_batch.report.result import Result
from msr_batch.report.words import class_name, headline
from msr_batch.reviews import precision
from msr_batch.viewer.drawing import Overlay
from msr_batch.viewer.imagery import Imagery
from msr_batch.viewer.objects import Classes, Objects, batches_of
from msr_batch.viewer.places import coordinates, metres_per_pixel
from msr_batch.viewer.reviewing import OPEN, STATES, WRONG, Filter, Queue, Reviewing
from msr_batch.viewer.saliency import Saliency
from msr_batch.viewer.sheet import TILE, Sheet, Tile, touching

_MARKS = {"missed": "#ffffff", "false_alarms": "#ff3b30"}  # the layers of `evaluate`
_REJECTED = (150, 156, 166)
_LISTED, _CAPTIONS = 100, 48
Box = tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
Label = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
Name = Literal["detections", "drawn", "missed", "false_alarms"]
Answer = dict[str, Any] | None


class Answers:
    def __init__(self, result: Result, evaluation: str | None) -> None:
        self._result, self._classes = result, Classes(result.report)
        self._sheet = sheet = Sheet(result.report)
        if not len(sheet.frames):
            raise OutputError(
                f"none of the scenes of {result.out} could be read, so there is nothing to show"
            )
        self._review = Reviewing(result, sheet, self._classes)
        self._searched = Objects(batches_of(result.layer("searched")), sheet, self._classes).box
        files = {name: f"{storage.absolute(evaluation or result.location)}/{name}.parquet" for name in _MARKS}
        self._marks = {
            name: Objects(batches_of(Layer(file), outlines=False), sheet, self._classes)
            for name, file in files.items()
            if storage.exists(file)
        }
        if evaluation and not self._marks:
            raise OutputError(f"{evaluation} holds no missed.parquet; `evaluate --results` writes it")
        self._imagery, self._saliency = Imagery(result, sheet), Saliency(result, sheet)

    def close(self) -> None:
        self._imagery.close()
        for each in (self._review.found, *self._marks.values()):
            each.close()

    def run(self) -> Answer:
        """What never changes."""
        report, scores, frames = self._result.report, self._review.found.score, self._sheet.frames
        start = self._searched if report["settings"].get("aoi") and len(self._searched) else frames
        return {
            "name": storage.name_of(shown(self._result.location)).name,
            "headline": headline(report),
            "tile": TILE,
            "frames": frames.tolist(),
            "start": [*start[:, :2].min(axis=0).tolist(), *start[:, 2:].max(axis=0).tolist()],
            "scores": [float(scores.min()), float(scores.max())] if len(scores) else [0, 1],
            "saliency": self._saliency.exists and SALIENCY_COLOURS,
            "skips": report.get("plan", {"skips": not report["exhaustive"]})["skips"],
            "marks": {
                name: {"count": len(each), "colour": _MARKS[name]} for name, each in self._marks.items()
            },
            "unmatched": self._review.unmatched,
        }

    def imagery(self, tile: Tile) -> tuple[bytes, bool]:
        """Full resolution is sent without loss."""
        pixels, is_sound = self._imagery.tile(tile)
        return jpeg(pixels, 95) if tile.zoom else png(pixels), is_sound

    @validate_call
    def overlay(
        self, name: str, tile: Tile, chosen: Filter, density: Annotated[int, Field(ge=1, le=2)]
    ) -> bytes:
        overlay = Overlay(tile, self._sheet, 1 if name == "searched" else density)
        if name == "searched":  # a detection may reach past the area that was searched for its centre
            overlay.shade_but(self._searched, self._review.found.box)
        elif name == "detections":
            self._draw_detections(overlay, chosen)
        elif name in self._marks:
            box = self._marks[name].box
            reach = overlay.reach + boxes.OUTWARD * np.nanmax(box[:, 2:] - box[:, :2], initial=0) / 2
            overlay.encircle(box[self._rows(name, chosen, reach)], rgb(_MARKS[name]))
        return png(self._saliency.tile(tile) if name == "saliency" else overlay.finished())

    @validate_call
    def view(self, box: Box, chosen: Filter, zoom: int = 0, surest_first: bool = False) -> Answer:
        """Counts, the first detections and the scenes in a part of the sheet."""
        review, classes, frames = self._review, self._classes, self._sheet.frames
        drawn, kept = review.drawn, review.shown(Filter(min_score=chosen.min_score)) & (review.state != WRONG)
        inside = kept & touching(review.found.box, box)
        labels = (
            (review.label[kept], drawn.label[drawn.file >= 0]),
            (
                review.label[inside],
                drawn.label[touching(drawn.box, box)],
            ),
        )
        total, here = (np.bincount(np.concatenate(each), minlength=len(classes.names)) for each in labels)
        rows = np.flatnonzero(inside & ~np.isin(review.label, chosen.hidden))
        scores = review.found.score[rows] * (-1 if surest_first else 1)
        first = np.argpartition(scores, _LISTED)[:_LISTED] if len(rows) > _LISTED else np.arange(len(rows))
        scenes = np.flatnonzero(touching(frames, box)).tolist()
        x, y = boxes.centres(np.array(box)).tolist()
        file = self._sheet.file_at(x, y)
        return {
            "classes": [
                {"name": name, "shown": class_name(name), "colour": colour, "total": all_of, "here": in_view}
                for name, colour, all_of, in_view in zip(
                    classes.names, classes.colours, total.tolist(), here.tolist(), strict=False
                )
            ],
            "listed": [
                self._brief("detections", row) for row in rows[first[np.argsort(scores[first])]].tolist()
            ],
            "count": len(rows),
            "captions": [(scene, self._sheet.sources.scene_names[scene]) for scene in scenes]
            if len(scenes) <= _CAPTIONS and len(frames) > 1
            else [],
            "unopened": any(self._imagery.is_unshown(scene, zoom) for scene in scenes[:_LISTED]),
            "metres": None if file is None else metres_per_pixel(*self._on_ground(file, x, y)),
            "problems": [problem for scene in scenes if (problem := self._imagery.problems.get(scene))][:3],
        }

    @validate_call
    def scenes(self, containing: str = "") -> Answer:
        """The files whose names hold some text: unreadable ones first, then those with most detections."""
        places = dict(zip(self._sheet.sources.names, self._sheet.files.tolist(), strict=True))
        entries = [
            each for each in self._result.report["scenes"] if containing.lower() in each["source"].lower()
        ]
        entries.sort(key=lambda each: (not each["error"], -each["detections"]))
        told = ("source", "status", "error", "detections", "share_searched")
        listed = [
            {name: each.get(name) for name in told} | {"box": places.get(each["source"])}
            for each in entries[:_LISTED]
        ]
        return {"count": len(entries), "listed": listed}

    @validate_call
    def at(
        self, x: FiniteFloat, y: FiniteFloat, reach: FiniteFloat, layers: list[Name], chosen: Filter
    ) -> Answer:
        """The object nearest to a click, or else the place itself."""
        near, point = [], np.array([x, y])
        for name in layers:
            rows = self._rows(name, chosen, np.tile(point, 2) + boxes.OUTWARD * reach)
            distances = np.hypot(*(boxes.centres(self._objects(name).box[rows]) - point).T)
            near += [(distances.min(), name, int(rows[distances.argmin()]))] if len(rows) else []
        if near:
            return self.object(*min(near)[1:])
        file = self._sheet.file_at(x, y)
        return None if file is None else {"box": [x, y, x, y], **self._place(file, x, y)}

    @validate_call
    def object(self, layer: Name, number: NonNegativeInt) -> Answer:
        objects = self._objects(layer, number)
        file, box = int(objects.file[number]), objects.box[number]
        x, y = boxes.centres(box).tolist()
        metres = metres_per_pixel(*self._on_ground(file, x, y))
        sides = np.diag(box[2:] - box[:2])
        if objects.is_turned:
            sides = np.diff(shapely.get_coordinates(objects.shapes(np.array([number])))[:3], axis=0)
        size = "{:.0f} \N{MULTIPLICATION SIGN} {:.0f} px".format(*np.hypot(*sides.T))
        if metres:
            size += ", {:.1f} \N{MULTIPLICATION SIGN} {:.1f} m".format(*np.hypot(*(sides * metres).T))
        detected = class_name(self._classes.names[objects.label[number]])
        more = {"box": box.tolist(), "size": size if sides.any() else None, "detected": detected}
        return self._brief(layer, number) | more | self._place(file, x, y)

    @validate_call
    def next(self, queue: Queue, chosen: Filter, skipped: list[NonNegativeInt]) -> Answer:
        row = self._review.next_in(queue, chosen, [row for row in skipped if row < len(self._review.found)])
        return None if row is None else self.object("detections", row)

    @validate_call
    def progress(self, chosen: Filter) -> Answer:
        review = self._review
        scores, is_right, population = review.sample(chosen)
        counts = dict(zip(STATES, np.bincount(review.state, minlength=len(STATES)).tolist(), strict=True))
        measured, best = (
            precision.precision_of(is_right, population),
            precision.best_threshold(scores, is_right),
        )
        return {
            "counts": counts | {"drawn": int((review.drawn.file >= 0).sum())},
            "sample": len(scores),
            "population": population,
            "needed": [min(precision.FEWEST_FOR_PRECISION, population), precision.FEWEST_FOR_THRESHOLD],
            "precision": measured and measured._asdict(),
            "threshold": best and best._asdict(),
        }

    @validate_call
    def judge(
        self,
        layer: Literal["detections", "drawn"],
        number: NonNegativeInt,
        kind: Literal["right", "wrong", "relabelled", "withdrawn"],
        label: Label | None = None,
    ) -> Answer:
        """It answers once the verdict is stored."""
        self._objects(layer, number)
        if kind == "relabelled" and not label:
            raise SettingsError("name the class")
        if layer == "detections":
            self._review.judge(number, kind, label)
        elif kind != "right":
            self._review.redraw(number, label if kind == "relabelled" else None)
        return self.object(layer, number) if self._objects(layer).file[number] >= 0 else None

    @validate_call
    def draw(self, box: Box, label: Label) -> Answer:
        file = self._sheet.file_at(*boxes.centres(np.array(box)))
        if file is None:
            raise SettingsError("draw the box on a scene")
        georeference = self._imagery.georeference(int(self._sheet.sources.scenes[file]))
        return self.object("drawn", self._review.draw(file, np.array(box), label, georeference))

    def _draw_detections(self, overlay: Overlay, chosen: Filter) -> None:
        """A confirmed one has a thick line, and a wrong one is grey and crossed out."""
        review, colours = self._review, list(map(rgb, self._classes.colours))
        styles = [(_REJECTED, 2), *((colour, width) for colour in colours for width in (2, 4))]
        rows = self._rows("detections", chosen, overlay.reach)
        state = review.state[rows]
        kinds = np.where(state == WRONG, 0, 1 + 2 * review.label[rows] + (state != OPEN))
        overlay.outline(review.found, rows, kinds, styles)
        overlay.cross(review.found.box[rows[state == WRONG]], _REJECTED)
        rows = self._rows("drawn", chosen, overlay.reach)
        overlay.outline(review.drawn, rows, 2 + 2 * review.drawn.label[rows], styles)

    def _objects(self, layer: str, having: int | None = None) -> Objects:
        objects = {"detections": self._review.found, "drawn": self._review.drawn, **self._marks}.get(layer)
        if objects is None or not (having is None or (having < len(objects) and objects.file[having] >= 0)):
            raise SettingsError("this run has no such object")
        return objects

    def _rows(self, layer: str, chosen: Filter, box: Any) -> np.ndarray:
        """Those that are shown there."""
        objects = self._objects(layer)
        rows = np.flatnonzero(touching(objects.box, box))
        if layer == "detections":
            return rows[self._review.shown(chosen, rows)]
        return rows[chosen.passes(objects.label[rows], objects.score[rows])]

    def _brief(self, layer: str, number: int) -> dict[str, Any]:
        objects, review, is_found = self._objects(layer), self._review, layer == "detections"
        label, score = (review.label if is_found else objects.label)[number], float(objects.score[number])
        return {
            "layer": layer,
            "number": number,
            "label": class_name(self._classes.names[label]),
            "colour": self._classes.colours[label],
            "score": None if np.isnan(score) else score,
            "verdict": STATES[review.state[number]] if is_found and review.state[number] else None,
            "file": self._sheet.sources.names[objects.file[number]],
        }

    def _place(self, file: int, x: float, y: float) -> dict[str, Any]:
        pixel = "{:.0f}, {:.0f}".format(*np.floor([x, y] - self._sheet.files[file, :2]))
        lines = [*coordinates(*self._on_ground(file, x, y)), ("Pixel x, y", pixel)]
        return {"file": self._sheet.sources.names[file], "coordinates": lines}

    def _on_ground(self, file: int, x: float, y: float) -> tuple[Georeference | None, float, float]:
        """With the place in its scene."""
        scene, georeference = int(self._sheet.sources.scenes[file]), None
        with suppress(SourceError):  # the map says so
            georeference = self._imagery.georeference(scene)
        return georeference, x - self._sheet.frames[scene, 0], y - self._sheet.frames[scene, 1]
