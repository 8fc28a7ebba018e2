"""Large jobs, on `dask scheduler` and `dask worker` processes. SCENES is the folder that scenes.py wrote."""

import os
import shutil
import threading
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import psutil
import rasterio
from measure import command, print_row, read_output, run_parts, timed
from mosaics import write_vrt
from never_slower import draw
from processes import Processes
from proxy import Proxy
from s3 import s3_server, use_dummy_keys

from msr_batch import storage
from msr_batch.grid import Rect

CHEAP = Path(__file__).with_name("cheap.py")
SLEEPING = f"{CHEAP.with_name('never_slower.py')}:find"


def repeated(scene, width, height, path):
    """A VRT that repeats a scene, with its overviews."""
    with rasterio.open(scene) as file:
        step = file.width, file.height
    parts = [(str(scene.absolute()), rect) for rect in Rect(0, 0, width, height).split(*step)]
    return write_vrt(path, width, height, parts, 3, "2 4 8")


@contextmanager
def cluster(folder, workers, *options):
    """Gives a function that runs a job there, and prints its seconds and each process's peak memory."""
    with Processes(folder / f"cluster-{workers}") as processes:
        for _ in range(workers):
            processes.add_worker("--no-nanny", *options)
        processes.connect(workers).close()
        peaks, stop = np.zeros(1 + workers), threading.Event()

        def watch():
            while not stop.wait(0.25):
                np.maximum(
                    peaks,
                    [psutil.Process(each.pid).memory_info().rss for each in processes.started],
                    out=peaks,
                )

        def run(name, *arguments):
            peaks[:], out = 0, folder / name
            cost = timed(command("run", *arguments, "--scheduler", processes.address, "--out", out))
            report = read_output(out)[1]
            memory = f"GB of client, scheduler, workers: {(np.append(cost.own, peaks) / 1e9).round(2)}"
            stages = {stage: round(seconds, 1) for stage, seconds in report["stage_seconds"].items()}
            print_row(name, cost.seconds, f"{report['detections']} detections", memory, stages)
            return report

        (watcher := threading.Thread(target=watch)).start()
        try:
            yield run
        finally:
            stop.set()
            watcher.join()


def gigapixels(options, folder):
    """Scenes of 1 and 10 Gpx, and the plan for one of 1 Tpx."""
    scene, way = options.scenes / "aircraft.tif", ["--detector", f"{CHEAP}:white_spots", "--scorer", "msr"]
    with cluster(folder, 2) as run:
        for size, side in ((1, 31_744), (10, 100_352)):
            run(
                f"{size} Gpx",
                repeated(scene, side, side, folder / f"{size}.vrt"),
                *way,
                "--budget",
                0.001,
                "--no-audit",
            )
    huge = repeated(scene, 1_000_000, 1_000_000, folder / "huge.vrt")
    print_row("plan, 1 Tpx", timed(command("plan", huge, *way)).seconds)


def many(options, folder):
    """10,000 and 100,000 small images."""
    with rasterio.open(options.scenes / "aircraft.tif") as file:
        pixels = file.read(window=((0, 2560), (0, 2560))).transpose(1, 2, 0)
    parts = Rect(0, 0, 2560, 2560).split(256, 256)
    images = [cv2.imencode(".jpg", pixels[rect.yx])[1].tobytes() for rect in parts]
    with cluster(folder, 2) as run:
        for count in (10_000, 100_000):
            (scenes := folder / str(count)).mkdir()
            for number in range(count):
                (scenes / f"{number}.jpg").write_bytes(images[number % len(images)])
            run(
                f"{count} images",
                scenes,
                "--detector",
                f"{CHEAP}:white_spots",
                "--input-size",
                256,
                "--recall",
                1,
            )


def crowded(options, folder):
    """2 and 20 million detections, in one scene."""
    with cluster(folder, 2) as run:
        for millions, side in ((2, 11_264), (20, 35_840)):
            scene = write_vrt(folder / f"{millions}.vrt", side, side)
            run(f"{millions} million", scene, "--detector", f"{CHEAP}:crowd", "--recall", 1)


def busy(options, folder):
    """A run that skips, on 64 slots, with a detector that takes 1 s by sleeping."""
    os.environ["MS"] = "1000"
    draw(scene := folder / "scene.tif", 40_960, 1, 0)
    with cluster(folder, 2, "--nthreads", 32) as run:
        report = run("64 slots", scene, "--detector", SLEEPING, "--input-size", 256, "--detector-ms", 1000)
    print_row(
        "share in the detector", sum(report["canvases"].values()) / 64 / report["seconds"], report["plan"]
    )


def nightly(options, folder):
    """100 scenes of 17 Mpx, and then one more, with a detector that takes 0.1 s by sleeping."""
    os.environ["MS"] = "100"
    draw(scene := folder / "scene.tif", 4096, 1, 0)
    (scenes := folder / "scenes").mkdir()
    with cluster(folder, 2) as run:
        for numbers in (range(1, 101), [0]):
            for number in numbers:
                shutil.copy(scene, path := scenes / f"{number}.tif")
                with rasterio.open(path, "r+") as file:
                    file.transform *= rasterio.Affine.translation(0, 5000 * number)
            run("out", scenes, "--detector", SLEEPING)


def workers(options, folder):
    """One worker against two, with the model; and 64 slots with a detector that sleeps for 0.5 s."""
    scene = repeated(options.scenes / "aircraft.tif", 8192, 8192, folder / "part.vrt")
    for count in (1, 2):
        with cluster(folder, count) as run:
            run(f"{count} workers", scene, "--detector", options.model, "--recall", 1)
    with cluster(folder / "1 workers", 2, "--nthreads", 32) as run:
        report = run(
            "64 slots",
            write_vrt(folder / "blank.vrt", 30_720, 30_720),
            "--detector",
            f"{CHEAP}:sleeper",
            "--recall",
            1,
        )
    print_row("busy while detecting", 0.5 * report["slices"] / 64 / report["stage_seconds"]["detecting"])


def remote(options, folder):
    """The default run on region, from S3 with 30 ms added to each request."""
    use_dummy_keys()
    scene = options.scenes / "region.tif"
    with s3_server(folder) as os.environ["AWS_ENDPOINT_URL"]:
        storage.filesystem("s3://").mkdir("imagery")
        storage.filesystem("s3://").put(str(scene), "imagery/region.tif")
        with Proxy(os.environ["AWS_ENDPOINT_URL"], delay=0.03) as proxy:
            arguments = ["--detector", options.model, "--min-score", 0.5, "--out", folder / "out"]
            cost = timed(
                command("run", "s3://imagery/region.tif", *arguments),
                os.environ | {"AWS_ENDPOINT_URL": proxy.url},
            )
    print_row(
        cost.seconds, f"{proxy.counts['requests']} requests", proxy.counts["bytes"] / scene.stat().st_size
    )


if __name__ == "__main__":
    run_parts([gigapixels, many, crowded, busy, nightly, workers, remote], __doc__, "scenes", "model")
