"""Time each feature on a small and a large input, through Python and through the command, beside a floor.

DATA is the benchmark data, and MODEL an ONNX detector. The inputs are mosaics of the photos of people.
Python's seconds are on a running cluster, and the command's are of the whole process.
"""

import shutil
import warnings
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path

import cv2
import numpy as np
import rasterio
import yaml
import zarr
from measure import command, print_row, run_parts, stopwatch, timed

import msr_batch
from msr_batch.config import SALIENCY_METHODS, ClusterOptions, DetectorOptions
from msr_batch.detectors import find_detector
from msr_batch.engine.cluster import connect
from msr_batch.grid import Rect
from msr_batch.options import flag
from msr_batch.output_folder.names import EXPORTS

SIDES = {"4 Mpx": 2048, "38 Mpx": 6144}
CHEAP = Path(__file__).with_name("cheap.py")
SPOTS = {"detector": f"{CHEAP}:white_spots", "recall": 1}
_OUTS = count()


def mosaic(options, side):
    pixels, paths = np.empty((side, side, 3), np.uint8), sorted((options.data / "people/images").iterdir())
    for number, rect in enumerate(Rect(0, 0, side, side).split(1024, 1024)):
        pixels[rect.yx] = cv2.resize(cv2.imread(str(paths[number]), cv2.IMREAD_COLOR_RGB), (1024, 1024))
    return pixels


def write(path, pixels, driver="GTiff", corner=(0, 0), **layout):
    transform = rasterio.Affine(0.5, 0, 500_000, 0, -0.5, 5_000_000) * rasterio.Affine.translation(*corner)
    place = {"crs": "EPSG:32631", "transform": transform}
    with rasterio.open(
        path, "w", driver, *pixels.shape[1::-1], pixels.shape[2], dtype=pixels.dtype, **place, **layout
    ) as file:
        file.write(pixels.transpose(2, 0, 1))
    return path


def cog(folder, pixels):
    return write(folder / "cog.tif", pixels, "COG", compress="jpeg", overview_resampling="average")


def decode(path):
    if path.suffix == ".zarr":
        return zarr.open_array(path)[:]
    with warnings.catch_warnings(action="ignore"), rasterio.open(path) as file:
        return file.read()


@contextmanager
def timer(folder):
    """Gives a function that prints a row: the floor's seconds, Python's, and the command's if asked for."""
    with connect(ClusterOptions(), None, 64) as client:
        warm = write(folder / "warm.tif", np.zeros((4096, 1024, 3), np.uint8))
        msr_batch.run(warm, client=client, out=folder / "warm", quiet=True, tile_size=512, **SPOTS)

        def row(name, floor, source, function=msr_batch.run, verb=None, suffix="", **settings):
            def out():
                return folder / f"{next(_OUTS)}{suffix}"

            cells = [stopwatch(lambda: function(source, client=client, out=out(), quiet=True, **settings))[0]]
            if verb:
                flags = [word for key, value in settings.items() for word in (flag(key), value)]
                cells.append(timed(command(verb, source, *flags, "--out", out())).seconds)
            print_row(name, floor, *cells)

        yield row


def sources(options, folder):
    """An exhaustive run with a free detector. The floor is one decoding on one core."""
    with timer(folder) as row:
        for size, side in SIDES.items():
            pixels = mosaic(options, side)
            zarr.create_array(folder / f"{side}.zarr", data=pixels, chunks=(512, 512, 3))
            for suffix in ("jpg", "png"):
                cv2.imwrite(str(folder / f"photo.{suffix}"), pixels[..., ::-1])
            paths = {
                "COG": cog(folder, pixels),
                "striped TIFF": write(folder / "stripes.tif", pixels),
                "16-bit TIFF": write(folder / "deep.tif", pixels.astype("u2") * 16, tiled=True),
                "JPEG": folder / "photo.jpg",
                "PNG": folder / "photo.png",
                "Zarr": folder / f"{side}.zarr",
            }
            for name, path in paths.items():
                floor = stopwatch(partial(decode, path))[0]
                row(f"{name}, {size}", floor, path, verb="run" if name == "COG" else None, **SPOTS)
            row(f"NumPy, {size}", 0, pixels, **SPOTS)


def cut(pixels, folder, side, **layout):
    folder.mkdir()
    for rect in Rect(0, 0, *pixels.shape[1::-1]).split(side, side):
        write(folder / f"{rect.y0}_{rect.x0}.tif", pixels[rect.yx], corner=rect[:2], tiled=True, **layout)
    return folder


def deliveries(options, folder):
    """The same for tiles, band files, a zip, an excluded half and an enlargement."""
    with timer(folder) as row:
        for size, side in SIDES.items():
            floor = stopwatch(partial(decode, scene := cog(folder, pixels := mosaic(options, side))))[0]
            (bands := folder / f"bands-{side}").mkdir()
            for number, band in enumerate(("B04", "B03", "B02")):
                write(bands / f"T31TCJ_20240601_{band}.tif", pixels[..., [number]], tiled=True)
            tiles = cut(pixels, folder / f"tiles-{side}", 1000)
            for name, path in (
                ("tiles", tiles),
                ("bands", bands),
                ("zip", shutil.make_archive(tiles, "zip", tiles)),
            ):
                row(f"{name}, {size}", floor, path, verb="run", **SPOTS)
            row(f"exclude, {size}", floor, scene, verb="run", exclude=f"0,0,{side // 2},{side},px", **SPOTS)
            row(f"zoom 2, {size}", floor, scene, verb="run", zoom=2, **SPOTS)


def scorers(options, folder):
    """A run whose threshold selects nothing. The floor is one decoding on one core."""
    with timer(folder) as row:
        for size, side in SIDES.items():
            floor = stopwatch(partial(decode, scene := cog(folder, mosaic(options, side))))[0]
            for scorer in (*SALIENCY_METHODS, "random"):
                nothing = {"detector": SPOTS["detector"], "threshold": 1e9, "no_audit": True}
                row(f"{scorer}, {size}", floor, scene, scorer=scorer, **nothing)


def detectors(options, folder):
    """An exhaustive run at one scale. The floor is the detector alone, on two cores."""
    cv2.setNumThreads(1)
    with timer(folder) as row:
        for size, side in SIDES.items():
            scene = cog(folder, pixels := mosaic(options, side))
            for spec in (str(options.model), "cfar", "hog", "cascade"):
                detector, canvas = find_detector(spec, DetectorOptions()).load(), pixels[:640, :640].copy()
                if spec in ("hog", "cascade"):
                    call, calls = partial(detector.classify, canvas, None, 0), (side / 540) ** 2
                else:
                    call, calls = partial(detector.detect, canvas[None], 0.5), (side / 512) ** 2
                floor = min(stopwatch(call)[0] for _ in range(3)) * calls / 2
                row(f"{Path(spec).name}, {size}", floor, scene, detector=spec, recall=1, octaves=1)


def formats(options, folder):
    """Exports of few and of many detections, and the command. The floor is reading them into GeoPandas."""
    with connect(ClusterOptions(), None, 64) as client:
        for side in (256, 2048):
            scene, out = write(folder / "scene.tif", mosaic(options, 2048)[:side, :side]), folder / str(side)
            result = msr_batch.run(
                scene, detector=f"{CHEAP}:crowd", recall=1, out=out, client=client, quiet=True
            )
            floor = min(stopwatch(result.to_geodataframe)[0] for _ in range(2))
            for name in (name for name in EXPORTS if name != "chips" or side == 256):
                times = (
                    stopwatch(partial(msr_batch.export, out, name))[0],
                    timed(command("export", out, "--format", name)).seconds,
                )
                print_row(f"{name}, {result.report['detections']}", floor, *times)


def commands(options, folder):
    """The other commands, and a job file. The floor is one decoding on one core."""
    with timer(folder) as row:
        for size, side in SIDES.items():
            floor = stopwatch(partial(decode, scene := cog(folder, mosaic(options, side))))[0]
            (labels := folder / "cog.txt").write_text("0 0.5 0.5 0.02 0.02")
            row(f"ingest, {size}", floor, scene, msr_batch.ingest, "ingest", ".zarr")
            row(f"saliency, {size}", floor, scene, msr_batch.write_saliency, "saliency", ".tif")
            row(f"evaluate, {size}", floor, scene, msr_batch.evaluate, "evaluate", labels=labels)
            (job := folder / "job.yaml").write_text(yaml.dump(SPOTS))
            row(f"job file, {size}", floor, scene, verb="run", config=job)
            planned = stopwatch(partial(msr_batch.plan, scene, **SPOTS))[0]
            print_row(f"plan, {size}", floor, planned, timed(command("plan", scene, "--config", job)).seconds)
        print_row(
            "status",
            0,
            stopwatch(partial(msr_batch.status, folder / "warm"))[0],
            timed(command("status", folder / "warm")).seconds,
        )


if __name__ == "__main__":
    run_parts([sources, deliveries, scorers, detectors, formats, commands], __doc__, "data", "model")
