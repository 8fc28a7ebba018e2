"""`--skip-unreadable`, for a file that opened and then failed in the middle of a job."""

import dataclasses
from collections.abc import Mapping

from msr_batch.digest import digest
from msr_batch.errors import SourceError
from msr_batch.request import Request


def without_unreadable(
    request: Request, failed: Mapping[str, str], skipped: dict[int, str], error: SourceError
) -> tuple[Request, dict[int, str]]:
    """The request to go on with, and why each of its scenes is skipped. Raises if the job cannot go on."""
    scenes = request.job.scenes
    lost = {
        number: why[0]
        for number, scene in enumerate(scenes)
        if all(why := [failed.get(file.source.location, "") for file in scene.files])
    }
    has_gaps = any(scene.without(failed) is not scene for scene in scenes)
    wanted = (number for number, scene in enumerate(scenes) if scene.wanted(scene.bounds).area)
    if not has_gaps and (len(lost) <= len(skipped) or all(number in lost for number in wanted)):
        raise error
    if not request.settings.skip_unreadable:
        what = "tile" if has_gaps else "scene"
        raise SourceError(f"{error} (--skip-unreadable finishes without that {what})") from None
    return _without_tiles(request, failed) if has_gaps else request, lost


def _without_tiles(request: Request, failed: Mapping[str, str]) -> Request:
    """They become gaps. What was stored of their mosaics no longer serves."""
    scenes, copies, unopened = [], [], dict(request.unopened)
    for old, copy in zip(request.job.scenes, request.job.copies, strict=True):
        scenes.append(new := old.without(failed))
        if new is not old:
            sources = (tile.source for tile in old.tiles if tile.source.location in failed)
            unopened |= {source.name: failed[source.location] for source in sources}
            copy = copy and dataclasses.replace(copy, path=copy.path[:-8] + digest(copy, new.fingerprint)[:8])
        copies.append(copy)
    job = dataclasses.replace(request.job, scenes=tuple(scenes), copies=tuple(copies))
    return dataclasses.replace(request, job=job, unopened=unopened)
