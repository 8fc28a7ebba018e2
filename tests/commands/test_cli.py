"""The command, in its own process, as a user meets it."""

import json
import os
import re
import signal
import subprocess
import sys
import time

import psutil
import pytest
from support.scenes import DETECTORS, SQUARES, ground, planted_scene, write

COMMAND = [sys.executable, "-m", "msr_batch"]


def call(*arguments, cwd, command=COMMAND, **options):
    return subprocess.run(
        [*command, *map(str, arguments)], cwd=cwd, capture_output=True, text=True, **options
    )


def imported(arguments, cwd):
    done = call(*arguments, cwd=cwd, command=[sys.executable, "-X", "importtime", "-m", "msr_batch"])
    timing = re.compile(r"^import time:.*\| +(\S+).*\n", re.MULTILINE)
    return done.returncode, timing.sub("", done.stderr), set(timing.findall(done.stderr))


def test_help_imports_nothing_heavy(tmp_path):
    status, _, modules = imported(["run", "--help"], tmp_path)
    assert status == 0 and "click" in modules and not modules & {"numpy", "distributed", "cv2", "rasterio"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.tif --detector cfar", "missing.tif: no such file"),
        ("text.tif --detector cfar", "cannot open text.tif"),
        ("empty --detector cfar", "holds no images"),
        ("scene.tif --detector missing.onnx", "missing.onnx: no such file"),
        ("scene.tif --detector text.onnx", "cannot use the model text.onnx"),
        ("scene.tif --detector mine.py:nothing", "defines no nothing"),
        ("scene.tif --detector yolo", "unknown detector yolo"),
        ("scene.tif", "--detector is required"),
        ("scene.tif --detector cfar --recall 99", "--recall '99'"),
        ("scene.tif --detector cfar --min-score 50", "from 0 to 1"),
        ("scene.tif --detector cfar --recall 0.9 --budget 0.1", "only one of"),
        ("scene.tif --detector cfar --no-audit", "--no-audit goes with"),
        ("scene.tif --detector cfar --overlap 640", "at most 608"),
        ("scene.tif --detector cfar --budgte 0.1", "--budget"),
        ("scene.tif --detector cfar --resource GPU", "--resource goes with"),
        ("scene.tif --detector cfar --profile text.tif", "not a profile"),
    ],
)
def test_a_mistake_gets_one_line_before_a_cluster_starts(tmp_path, arguments, message):
    write(tmp_path / "scene.tif", ground(64, 64))
    (tmp_path / "empty").mkdir()
    for name in ("text.tif", "text.onnx", "mine.py"):
        (tmp_path / name).write_text("'not what its name says'")
    status, errors, modules = imported(["run", *arguments.split(), "--out", "out"], tmp_path)
    assert status != 0 and "distributed" not in modules and not (tmp_path / "out").exists()
    assert message in errors and errors.count("\n") == 1


def test_the_demo_finds_what_it_planted(tmp_path):
    done = call("demo", cwd=tmp_path, check=True)
    found, planted, others = map(
        int, re.search(r"found (\d+) of the (\d+) planted ships, and (\d+)", done.stdout).groups()
    )
    assert "synthetic" in done.stdout and found >= 0.99 * planted > 0 and others <= 2
    assert json.loads((tmp_path / "msr-demo/report.json").read_text())["detector_share"] < 0.7


def test_a_script_needs_no_main_guard(tmp_path):
    planted_scene(tmp_path / "scene.tif", 1024, 5)
    script = (
        f"import msr_batch\nprint(msr_batch.run('scene.tif', detector={SQUARES!r}, out='out', workers=2))"
    )
    (tmp_path / "script.py").write_text(script)
    done = call("script.py", cwd=tmp_path, command=[sys.executable], check=True)
    assert done.stdout.count("Found 5 objects") == 1 and "Traceback" not in done.stderr


def test_it_runs_inside_an_event_loop_as_in_a_notebook(tmp_path):
    planted_scene(tmp_path / "scene.tif", 512, 5)
    cell = f"async def cell():\n    print(msr_batch.run('scene.tif', detector={SQUARES!r}, out='out'))"
    done = call(
        "-c",
        f"import asyncio, msr_batch\n{cell}\nasyncio.run(cell())",
        cwd=tmp_path,
        command=[sys.executable],
    )
    assert "Found 5 objects" in done.stdout


def test_a_scheduler_is_used_and_left_running(client, tmp_path):
    planted_scene(tmp_path / "scene.tif", 512, 5)
    arguments = (
        "run",
        "scene.tif",
        "--detector",
        SQUARES,
        "--out",
        "out",
        "--scheduler",
        client.scheduler.address,
    )
    assert "Found 5 objects" in call(*arguments, cwd=tmp_path, check=True).stdout
    assert client.submit(abs, -1).result() == 1


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_leaves_no_process_and_continues_where_it_stopped(tmp_path, stop):
    planted_scene(tmp_path / "scene.tif", 2048, 40)
    log = tmp_path / "calls"
    log.touch()
    arguments = f"run scene.tif --detector {DETECTORS}:slow --input-size 256 --workers 2 --out out".split()
    env = os.environ | {"CALL_LOG": str(log)}
    process = psutil.Popen(
        [*COMMAND, *arguments],
        cwd=tmp_path,
        env=env,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while len(log.read_text().split()) < 80:
        assert process.poll() is None
        time.sleep(0.05)
    family = [process, *process.children(recursive=True)]
    listening = {
        link.laddr.ip for each in family for link in each.net_connections() if link.status == "LISTEN"
    }
    os.killpg(process.pid, stop)
    errors = process.communicate(timeout=60)[1].decode()

    assert listening == {"127.0.0.1"}
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in psutil.wait_procs(family, timeout=3)[1])
    assert stop == signal.SIGKILL or (process.returncode == 130 and "Traceback" not in errors)
    assert not (tmp_path / "out/detections.parquet").exists()
    assert "Found 40 objects" in call(*arguments, cwd=tmp_path, env=env, check=True).stdout
    # 121 slices, and at most the two tasks that were running.
    assert (
        len(log.read_text().split()) <= 121 + 2 * 3 * 16
    )  # each worker: the task that was cut off, and two rechecks
