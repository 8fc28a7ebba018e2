"""How soon `msr-batch view` shows a run in Chromium: python viewer.py OUT [--detections 1000000]

OUT is a finished run, and is not changed. With --detections, that many random ones take the place of its own.
"""

import argparse
import json
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import shapely
from browser import chromium, settle
from measure import command, print_row, stopwatch

SCREEN = {"width": 1920, "height": 1080}
WATCH_FRAMES = """() => {
    window.frames_ = []
    const tick = (time) => { frames_.push(time); requestAnimationFrame(tick) }
    requestAnimationFrame(tick)
}"""


def with_random_detections(out, folder, count, outlines):
    """A copy of a run of one scene, with the columns that the viewer reads."""
    report, rng = json.loads((out / "report.json").read_text()), np.random.default_rng(0)
    for name in ("searched.parquet", "scenes.zarr"):
        (folder / name).symlink_to((out / name).absolute())
    scene, names = report["scenes"][0], np.array(["car", "truck", "bus"])
    report["classes"] = [{"label": name, "detections": count // 3} for name in names.tolist()]
    (folder / "report.json").write_text(json.dumps(report | {"detections": count}))
    writer = None
    for start in range(0, count, 2**16):
        size = min(count - start, 2**16)
        corner = rng.uniform(0, [scene["width"] - 24, scene["height"] - 24], (size, 2))
        box = np.hstack([corner, corner + rng.uniform(8, 24, (size, 2))])
        columns = {"source": [scene["source"]] * size, "label": rng.choice(names, size)}
        columns |= {"score": rng.uniform(0.25, 1, size)}
        columns |= dict(zip(("x_min", "y_min", "x_max", "y_max"), box.T, strict=True))
        if outlines:
            turn = np.linspace(0, 2 * np.pi, 32, endpoint=False)
            circle = (np.column_stack([np.cos(turn), np.sin(turn)]) + 1) / 2
            points = corner[:, None] + circle * (box[:, 2:] - corner)[:, None]
            columns["outline_px"] = shapely.to_wkb(shapely.polygons(points))
        table = pa.table(columns, metadata=pq.read_schema(out / "detections.parquet").metadata)
        writer = writer or pq.ParquetWriter(folder / "detections.parquet", table.schema, compression="zstd")
        writer.write_table(table)
    writer.close()
    return folder


@contextmanager
def served(out):
    with psutil.Popen(command("view", str(out), "--no-browser"), stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server, server.stdout.readline().split()[-1]
        finally:
            server.terminate()


def jump(page, scene, x, y, zoom):
    page.evaluate(
        """(place) => new Promise((done) => {
            addEventListener("hashchange", done, {once: true})
            location.hash = place
        })""",
        f"scene={scene}&x={x}&y={y}&zoom={zoom}",
    )
    settle(page)


def pan(page, drags):
    """The milliseconds between frames, while the map is dragged."""
    page.evaluate("frames_.length = 0")
    for _ in range(drags):
        page.mouse.move(1700, 700)
        page.mouse.down()
        page.mouse.move(700, 400, steps=40)
        page.mouse.up()
    return np.diff(page.evaluate("frames_"))


def measure(out, browser, views):
    page, rng = browser.new_page(viewport=SCREEN), np.random.default_rng(0)
    started = time.perf_counter()
    with served(out) as (server, url):
        page.goto(url)
        settle(page)
        print_row("From the command to the whole first view, s", time.perf_counter() - started)
        print_row("The server's processor time for that, s", sum(server.cpu_times()[:2]))
        frames = page.request.post(f"{url}run").json()["frames"]
        sizes = np.diff(np.reshape(frames, (-1, 2, 2)), axis=1)[:, 0]
        places = [(scene, *rng.uniform(0, sizes[scene])) for scene in rng.integers(len(sizes), size=views)]
        seconds = [stopwatch(lambda place=place: jump(page, *place, 0))[0] for place in places]
        print_row(f"Median of {views} full-resolution views, s", np.median(seconds))
        print_row("The slowest of them, s", max(seconds))
        page.evaluate(WATCH_FRAMES)
        for zoom in (0, -1, -3):
            jump(page, 0, *sizes[0] / 3, zoom)
            gaps = pan(page, 3)
            figures = f"{np.median(gaps):.0f}, {np.percentile(gaps, 95):.0f}, {gaps.max():.0f}"
            print_row(
                f"Between frames, panning at {2.0**zoom:.1%}: median, 95th percentile, most, ms", figures
            )
            print_row("Then until all tiles are there, s", stopwatch(lambda: settle(page))[0])
        page.click("[data-tab=review]")
        page.click("[data-queue=random]")
        page.wait_for_selector("#card:visible")
        settle(page)
        assert not page.inner_text("#alerts")
        status = Path(f"/proc/{server.pid}/status").read_text()
        print_row("The server's peak memory, MB", int(status.partition("VmHWM:")[2].split()[0]) // 1024)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--detections", type=int)
    parser.add_argument("--outlines", action="store_true", help="of 32 points, for the random detections")
    parser.add_argument("--views", type=int, default=20)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        out = options.out
        if options.detections:
            out = with_random_detections(out, Path(folder), options.detections, options.outlines)
        measure(out, browser, options.views)
