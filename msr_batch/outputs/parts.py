"""Write a large result as a folder of GeoParquet parts, which the workers encode."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from msr_batch.detections.parquet import Layout, write_detections
from msr_batch.detections.shelf import Chunk
from msr_batch.engine.records import Record
from msr_batch.engine.runner import Runner
from msr_batch.engine.task import Task
from msr_batch.imagery.scene import Scene
from msr_batch.sections.searching import Searched
from msr_batch.stages.workspace import Workspace


def write_parts(folder: Path, job: Searched, runner: Runner) -> None:
    """A chunk holds neighbours, so a reader that filters by `bbox` can leave most parts alone."""
    scenes, chunks = job.request.job.scenes, job.shelf.chunks
    layout = Layout.of(job.shelf.sample, scenes)

    def tasks() -> Iterator[Task]:
        for record, numbers in chunks:
            kept = numbers >= 0
            chunk = Chunk(record, np.where(kept, kept.cumsum() - 1, -1))
            yield Task(encode, (chunk, [scenes[n] for n in numbers[kept]], job.request.labels, layout), None)

    folder.mkdir()
    for index, record in runner.stream("writing", tasks(), len(chunks)):
        (folder / f"part-{index:05}.parquet").write_bytes(record["content"].tobytes())


def encode(
    workspace: Workspace, chunk: Chunk, scenes: Sequence[Scene], labels: dict[int, str], layout: Layout
) -> Record:
    with TemporaryDirectory() as folder:
        write_detections(f"{folder}/part", chunk.load(workspace.records), scenes, labels, layout)
        return {"content": np.fromfile(f"{folder}/part", np.uint8)}
