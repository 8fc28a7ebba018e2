"""Megapixels a second on one core, for opening a scene and making its pyramid, MSR and window scores."""

import sys
import tempfile
import time

from msr_batch.config import JobSettings
from msr_batch.engine.cluster import connect
from msr_batch.engine.runner import running
from msr_batch.request import read_request
from msr_batch.scorers.saliency import surveyor
from msr_batch.search.crop_log import Search


def survey(scene, client):
    with tempfile.TemporaryDirectory() as out:
        started = time.perf_counter()
        request = read_request({"sources": scene, "detector": "cfar", "out": out})
        with running(request.job, client, quiet=True) as runner:
            Search(request, runner).score(surveyor(request.settings, None))
        speed = request.job.octaves[0].bounds().area / 1e6 / (time.perf_counter() - started)
    return speed, {stage: round(seconds, 2) for stage, seconds in runner.seconds.items()}


if __name__ == "__main__":
    with connect(JobSettings(sources=sys.argv[1:], out=".", workers=1), None, 1) as client:
        survey(sys.argv[1], client)  # so that the worker's imports are not counted
        for scene in sys.argv[1:]:
            speed, stages = survey(scene, client)
            print(f"{scene}: {speed:.0f} Mpx/s, {stages}")
