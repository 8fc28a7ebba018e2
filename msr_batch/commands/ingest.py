"""`msr-batch ingest`: the pyramid stage alone, with every level."""

from typing import Any

from msr_batch import storage
from msr_batch.config import JobSettings, SceneOptions
from msr_batch.digest import digest
from msr_batch.engine.cluster import Client, connect
from msr_batch.engine.records import Records
from msr_batch.engine.runner import running
from msr_batch.errors import OutputError, SettingsError
from msr_batch.grid import Octaves
from msr_batch.imagery.describing import describe
from msr_batch.imagery.levels import pyramid
from msr_batch.imagery.sources.finding import find_sources
from msr_batch.stages.pyramids import build_pyramids, levels_from
from msr_batch.stages.workspace import Copy, Job


def ingest_job(values: dict[str, Any], client: Client | None) -> str:
    settings = JobSettings.parse(**values)
    source, *others = find_sources(settings.sources)
    if others:
        raise SettingsError(f"ingest takes one scene, not {len(others) + 1}")
    scene = describe(source, SceneOptions(bands=(1,), stretch=(0, 1), nodata="none"))
    out = storage.absolute(settings.out)
    copy, records, files = Copy(out, "", levels_from(0, scene.header)), Records(out), storage.filesystem(out)

    origin = digest(scene.fingerprint, settings.tile_size)
    if files.exists(out) and files.ls(out):
        attributes = copy.open("r").attrs if files.exists(f"{out}/.zgroup") else {}
        if attributes.get("origin") != origin:
            other = "something other than this scene's pyramid"
            raise OutputError(f"{settings.out} holds {other}; choose another --out")
    copy.open().attrs["origin"] = origin

    job = Job(out, settings.tile_size, (scene,), (copy,), Octaves())
    tiles = scene.header.bounds().scale(1 / settings.tile_size).area
    with connect(settings, client, tiles) as connected, running(job, connected, settings.quiet) as runner:
        build_pyramids(runner, job)
    pyramid.finish(copy.open())
    files.rm(records.folder, recursive=True)  # other Zarr readers would warn of it
    return settings.out
