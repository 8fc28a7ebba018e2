"""The small pictures that the report shows, made by the workers."""

from collections.abc import Iterator

import cv2
import numpy as np

from msr_batch.detections import shapes
from msr_batch.detections.chips import chip_rect
from msr_batch.engine.records import Record
from msr_batch.engine.task import Task
from msr_batch.grid import Rect
from msr_batch.job.planning import Stored
from msr_batch.job.scoring import stored_scores
from msr_batch.job.search import Search
from msr_batch.job.strategy import Outcome
from msr_batch.job.workspace import Workspace
from msr_batch.report.atlas import BOX_COLOUR, Atlas, Chip, Pictures, jpeg

_GALLERY, _CHIP = 16, 128


def take_pictures(search: Search, outcome: Outcome) -> Pictures:
    job, found = search.job, outcome.detections
    counts = np.bincount(found["scene"], minlength=len(job.scenes))
    shown = {number: scene for number, scene in enumerate(job.scenes) if number not in search.skipped}
    atlas = Atlas(
        {number: part for number, scene in shown.items() if (part := scene.wanted(scene.bounds)).area}, counts
    )
    tasks = []
    for stored in search.stored(outcome.scored):
        tiles = (job.octaves[tile.octave] for tile in stored[1])
        if places := {
            each.scene: atlas.places[each.scene]
            for each in tiles
            if each.scale == 1 and each.scene in atlas.places
        }:
            tasks.append(
                Task(
                    sketch,
                    (stored, {scene: (place.part, place.scale) for scene, place in places.items()}),
                    None,
                )
            )
    galleries = dict(_galleries(outcome))
    cutting = [Task(cut_chips, (chosen,), None) for chosen in galleries.values()]
    chips = {}
    for index, record in search.runner.stream("report", [*tasks, *cutting]):
        if index >= len(tasks):
            name = list(galleries)[index - len(tasks)]
            chips[name] = [Chip(each, record[str(n)].tobytes()) for n, each in enumerate(galleries[name])]
            continue
        for n, (scene, *corners) in enumerate(record["places"].tolist()):
            atlas.paste(scene, Rect(*corners), record[f"pixels {n}"], record[f"scores {n}"])
    return Pictures(atlas, outcome.scored.ranking, {name: chips[name] for name in galleries})


def _galleries(outcome: Outcome) -> Iterator[tuple[str, np.ndarray]]:
    found = outcome.detections
    order = np.argsort(-found["score"], kind="stable")
    yield "surest", found[order[:_GALLERY]]
    yield "least sure", found[order[_GALLERY:][::-1][:_GALLERY]]
    yield "audit", outcome.selection.audit_only[:_GALLERY] if outcome.selection else found[:0]


def sketch(workspace: Workspace, stored: Stored, places: dict[int, tuple[Rect, float]]) -> Record:
    """For each tile of full resolution, its part of the atlas: pixels, and the best score under each."""
    record, rows, lattice = {}, list[tuple[int, ...]](), stored[3]
    for number, cells, scores, _ in stored_scores(workspace, *stored):
        octave = workspace.job.octaves[number]
        if octave.scale != 1 or octave.scene not in places:
            continue
        part, scale = places[octave.scene]
        if not (rect := lattice.pixels(cells).clip(part).scale(scale)).area:
            continue
        reach = np.ceil(1 / scale / np.array(lattice.stride_xy)).astype(int)
        best = cv2.dilate(
            np.nan_to_num(scores.astype(np.float32), nan=-np.inf), np.ones(reach[::-1], np.uint8)
        )
        x, y = (
            (
                (np.arange(rect[axis], rect[axis + 2]) + 0.5) / scale // lattice.stride_xy[axis] - cells[axis]
            ).astype(int)
            for axis in (0, 1)
        )
        record[f"scores {len(rows)}"] = (
            best.take(y, 0, mode="clip").take(x, 1, mode="clip").clip(-6e4).astype(np.float16)
        )
        record[f"pixels {len(rows)}"] = workspace.octave(number).read(scale, rect).pixels
        rows.append((octave.scene, *rect))
    return record | {"places": np.array(rows, int).reshape(-1, 5)}


def cut_chips(workspace: Workspace, found: np.ndarray) -> Record:
    """A JPEG of each, with its outline."""
    record, corners = {}, shapes.corners(found)
    for index in np.argsort(found["scene"], kind="stable").tolist():
        image = workspace.octave(int(workspace.job.octaves.first_of(found["scene"][index])))
        around = chip_rect(found["box"][index], image.bounds(1))
        zoom = _CHIP / max(around.width, around.height)
        rect = around.scale(scale := min(zoom, 1))
        chip = cv2.resize(
            image.read(scale, rect).pixels,
            (max(round(around.width * zoom), 1), max(round(around.height * zoom), 1)),
            interpolation=cv2.INTER_CUBIC,
        )
        cv2.polylines(
            chip,
            [np.rint((corners[index] - around[:2]) * zoom).astype(np.int32, order="C")],
            True,
            BOX_COLOUR,
            1,
            cv2.LINE_AA,
        )
        record[str(index)] = np.frombuffer(jpeg(chip), np.uint8)
    return record
