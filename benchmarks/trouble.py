"""Does a job end with the detections of an undisturbed one, when things go wrong?

Each part is a default run on a real scheduler, with the scene and the output on S3. The detector sleeps.
"""

import argparse
import os
import tempfile
import threading
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import rasterio
from distributed import Client, LocalCluster
from measure import print_row, stopwatch
from processes import Processes, kill, wait_for
from proxy import Proxy
from s3 import s3_server, use_dummy_keys

import msr_batch
from msr_batch import storage


def write_scene(path, side):
    rng = np.random.default_rng(0)
    pixels = cv2.resize(rng.integers(60, 100, (side // 64, side // 64, 3), np.uint8), (side, side))
    for x, y in np.argwhere(rng.random((side // 96, side // 96)) < 0.15) * 96:
        pixels[y + 8 : y + 24, x + 8 : x + 24] = 250
    place = {"crs": "EPSG:32631", "transform": rasterio.Affine(0.5, 0, 500_000, 0, -0.5, 5_000_000)}
    with rasterio.open(path, "w", "COG", side, side, 3, dtype="uint8", **place) as file:
        file.write(pixels.transpose(2, 0, 1))
    return path


def sleeping_detector(seconds, folder):
    """It counts its calls in `folder`. The first to find a file named `hang` there never returns."""

    def detect(rgb):
        with (folder / "calls").open("a") as calls:
            calls.write(".")
        try:
            (folder / "hang").rename(folder / "hung")
        except FileNotFoundError:
            time.sleep(seconds)
        else:
            threading.Event().wait()
        stats = cv2.connectedComponentsWithStats((rgb[..., 0] > 200).astype(np.uint8))[2][1:]
        return [(x, y, x + width, y + height, 0.9, 0) for x, y, width, height, area in stats if area > 8]

    return detect


class Job:
    def __init__(self, folder, side, sleep, **settings):
        self.folder, self.bucket = folder, f"s3://trouble-{uuid.uuid4().hex}"
        (files := storage.filesystem(self.bucket)).mkdir(self.bucket)
        files.put(str(write_scene(folder / "scene.tif", side)), f"{self.bucket}/scene.tif")
        self.settings = {"detector": sleeping_detector(sleep, folder), "input_size": 256, "quiet": True}
        self.settings |= settings
        self.renew()

    def renew(self):
        (self.folder / "calls").write_text("")
        self.out = f"{self.bucket}/{uuid.uuid4().hex}"

    def calls(self):
        return (self.folder / "calls").stat().st_size

    def run(self, **settings):
        result = msr_batch.run(f"{self.bucket}/scene.tif", out=self.out, **self.settings | settings)
        self.slices = result.report["slices"]
        return result.detections


@contextmanager
def meanwhile(action):
    """Calls it with an event, which is set on leaving."""
    (thread := threading.Thread(target=action, args=[ended := threading.Event()])).start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def after_calls(job, count, action):
    def when_due(ended):
        wait_for(lambda: job.calls() >= count or ended.is_set(), 3600)
        action()

    return meanwhile(when_due)


@contextmanager
def cluster(job, *options):
    with Processes(job.folder / uuid.uuid4().hex) as processes:
        workers = [processes.add_worker(*options) for _ in range(2)]
        processes.connect(2).close()
        yield processes, workers


def undisturbed(job, proxy, options):
    with cluster(job) as (processes, _):
        return job.run(
            scheduler=processes.address
        ), f"{job.calls()} calls of the detector, for {job.slices} slices"


def outage(job, proxy, options):
    with cluster(job) as (processes, _), after_calls(job, 40, lambda: proxy.go_away(options.outage)):
        found = job.run(scheduler=processes.address)
    return found, f"{proxy.counts['turned away']} requests turned away in {options.outage:g} s"


def hung_task(job, proxy, options):
    with cluster(job) as (processes, _), after_calls(job, 40, (job.folder / "hang").touch):
        found = job.run(scheduler=processes.address)
    return found, "one call never returned" if (job.folder / "hung").exists() else "NO CALL HUNG"


def from_zero(job, proxy, options):
    addresses, sizes = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}, [0]

    def count(ended):
        while not ended.wait(0.1):
            sizes.extend({len(adaptive.scheduler.workers)} - {sizes[-1]})

    def take_all_away():
        wait_for(lambda: adaptive.scheduler.workers)
        adaptive.scale(0)

    with (
        LocalCluster(
            n_workers=0, threads_per_worker=1, memory_limit=0, silence_logs=50, **addresses
        ) as adaptive,
        Client(adaptive, set_as_default=False) as client,
        meanwhile(count),
    ):
        adaptive.adapt(minimum=0, maximum=3)
        with after_calls(job, 40, take_all_away):
            found = job.run(client=client)
        wait_for(lambda: not sizes[-1])
    return found, f"workers: {' '.join(map(str, sizes))}"


def retired_workers(job, proxy, options):
    lifetime = ["--lifetime", f"{options.lifetime}s", "--lifetime-stagger", "2s", "--lifetime-restart"]
    with cluster(job, *lifetime) as (processes, _):
        found = job.run(scheduler=processes.address)
    return found, f"{(processes.folder / '0/log').read_text().count('Remove worker')} workers left"


def killed_workers(job, proxy, options):
    def replace(ended):
        while not ended.wait(options.lifetime):
            for worker in workers[-2:]:
                kill(worker)
                workers.append(processes.add_worker("--no-nanny"))

    with cluster(job, "--no-nanny") as (processes, workers), meanwhile(replace):
        return job.run(scheduler=processes.address), f"{len(workers) - 2} workers killed"


PARTS = {part.__name__: part for part in (outage, hung_task, from_zero, retired_workers, killed_workers)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=7680, help="of the scene, in pixels")
    parser.add_argument("--sleep", type=float, default=0.3, help="seconds for each call of the detector")
    parser.add_argument("--outage", type=float, default=60, help="seconds")
    parser.add_argument("--lifetime", type=float, default=20, help="of a worker, in seconds")
    parser.add_argument("--recall", type=float, help="1 for a run with no long task, which a fit is")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    options = parser.parse_args()
    use_dummy_keys()
    with tempfile.TemporaryDirectory() as folder, s3_server(Path(folder)) as url, Proxy(url) as proxy:
        os.environ["AWS_ENDPOINT_URL"] = proxy.url
        # With its cost given, no clock shapes the plan.
        job = Job(
            Path(folder), options.side, options.sleep, detector_ms=1000 * options.sleep, recall=options.recall
        )
        tables = []
        for part in (undisturbed, *map(PARTS.get, options.only)):
            job.renew()
            seconds, (found, what) = stopwatch(lambda: part(job, proxy, options))  # noqa: B023
            tables.append(found)
            verdict = "the same" if found.equals(tables[0]) else "DIFFERENT"
            print_row(part.__name__, f"{seconds:.0f} s", f"{len(found)} detections", verdict, what)
    raise SystemExit(not all(table.equals(tables[0]) for table in tables))
