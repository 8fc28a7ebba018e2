"""The workflows, notebooks and deployment files, and the commands in the docs."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import nbformat
import numpy as np
import pytest
import yaml
from click.testing import CliRunner
from nbclient import NotebookClient
from processes import kill, wait_for
from rasterio import Affine
from s3 import free_port
from support.models import write_yolo
from support.scenes import DETECTORS, TRANSFORM, ground, plant, write

import msr_batch
from msr_batch import storage
from msr_batch.cli import commands
from msr_batch.config import Settings
from msr_batch.options import flag

ROOT = Path(__file__).parent.parent
PIXELS = plant(ground(400, 300) // 2, [(96, 96, 112, 112)], (255, 255, 0))
PATH = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


@pytest.fixture
def desk(client, tmp_path, monkeypatch):
    """A folder and buckets with what the examples name. Gives a function that runs a command there."""
    monkeypatch.chdir(tmp_path)
    for folder in ("photos", "sar", "labels"):
        Path(folder).mkdir()
    for name in ("scene.tif", "monday.tif", "tuesday.tif"):
        write(name, PIXELS)
    write(
        "sar/sea.tif",
        plant(np.random.default_rng(0).gamma(4, 20, (300, 300)).astype("f4"), [(90, 90, 110, 110)], 9000),
    )
    Path("tiles").mkdir()
    for x in (0, 200):
        write(f"tiles/{x}.tif", PIXELS[:, x : x + 200], transform=TRANSFORM * Affine.translation(x, 0))
    cv2.imwrite("photos/scene.png", PIXELS[..., ::-1])
    write_yolo(Path("model.onnx"))
    Path("labels/scene.txt").write_text("0 0.26 0.3467 0.04 0.0533")
    Path("tonight.txt").write_text("monday.tif\ntuesday.tif")
    shutil.copytree(ROOT / "workflows", "workflows")
    files = storage.filesystem("s3://")
    for bucket in ("my-imagery", "my-results"):
        files.rm(bucket, recursive=True) if files.exists(bucket) else None
        files.makedirs(bucket, exist_ok=True)
    write("west.tif", PIXELS[:, :200], transform=TRANSFORM * Affine.translation(0.3, 0))
    for name, key in (
        ("scene.tif", "survey/a.tif"),
        ("west.tif", "survey/b.tif"),
        ("model.onnx", "model.onnx"),
    ):
        files.put(name, f"my-imagery/{key}")

    def call(line):
        name, *words = shlex.split(
            line.replace("tcp://scheduler:8786", client.scheduler.address), comments=True
        )[1:]
        on_cluster = ["--scheduler", client.scheduler.address] * (
            name not in ("status", "cancel", "export") and "--workers" not in words
        )
        return CliRunner().invoke(commands, [name, *words, *on_cluster], catch_exceptions=False)

    yield call
    # A cancelled job goes on writing until it notices, and the next test empties the buckets.
    wait_for(lambda: not any(client.processing().values()))


@pytest.mark.parametrize(
    ("name", "found", "export"),
    [
        ("laptop", 1, "gpkg"),
        ("aerial-on-s3", 1, "gpkg"),
        ("sar-ships", 1, "geojson"),
        ("nightly", 2, "csv"),
        ("people", 0, "coco.json"),
    ],
)
def test_a_workflow_runs(desk, name, found, export):
    if name == "nightly":
        desk("msr-batch run --config workflows/laptop.yaml")
    stricter = "--min-score 0.9" * (name == "aerial-on-s3")
    assert f"Found {found} object" in desk(f"msr-batch run --config workflows/{name}.yaml {stricter}").output
    assert storage.exists(
        f"{yaml.safe_load(Path(f'workflows/{name}.yaml').read_text())['out']}/detections.{export}"
    )


PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMAND = re.compile(r"^    (?:\.venv/bin/)?(msr-batch (?!demo)(?!.*DATA).*)$", re.MULTILINE)
PYTHON = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if COMMAND.search(page.read_text()) or PYTHON.search(page.read_text())],
    ids=lambda page: page.name,
)
def test_the_examples_of_a_page_run(desk, client, page, monkeypatch):
    for line in COMMAND.findall(page.read_text()):
        assert desk(line).exit_code == 0, line
    run, names = msr_batch.run, {}
    monkeypatch.setattr(
        msr_batch, "run", lambda *sources, **settings: run(*sources, **settings, client=client)
    )
    for code in PYTHON.findall(page.read_text()):
        if not re.search(r"import (torch|sahi)|from (torchvision|sahi)", code):
            exec(code, names)


def test_the_reference_has_every_command_and_option_and_links_lead_somewhere():
    reference = (ROOT / "docs/reference.md").read_text()
    names = [
        *(f"`{name}" for name in commands.commands),
        *(f"`{flag(name)}" for name in Settings.model_fields if name != "sources"),
    ]
    assert not [name for name in names if name not in reference]
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), (page, target)
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor else []
            assert not anchor or anchor in [
                re.sub(r"[^\w-]", "", each.lower().replace(" ", "-")) for each in headings
            ]


@pytest.mark.parametrize("path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs_and_draws(path, tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND")
    notebook = NotebookClient(nbformat.read(path, 4), resources={"metadata": {"path": tmp_path}}).execute()
    assert any(
        "image/png" in output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ())
    )


def run_as_processes(services, job, replacements, env):
    """Gives what the job printed. Each service is kept to loopback, since here no container does that."""

    def words(command):
        for old, new in replacements.items():
            command = [word.replace(old, new) for word in command]
        return command

    started = [
        subprocess.Popen(words(each), env=os.environ | PATH | env, start_new_session=True)
        for each in services
    ]
    try:
        return subprocess.run(
            words(job), env=os.environ | PATH | env, capture_output=True, text=True, check=True, timeout=120
        ).stdout
    finally:
        for process in started:
            kill(process)


def test_the_compose_files_commands_run(desk):
    if not shutil.which("minio"):
        pytest.skip("there is no minio")
    compose, port, store = (
        yaml.safe_load((ROOT / "deploy/compose.yaml").read_text()),
        free_port(),
        f"127.0.0.1:{free_port()}",
    )
    services = compose["services"]
    assert compose["networks"]["default"]["internal"] and not any(
        "ports" in service for service in services.values()
    )
    env = {
        **services["s3"]["environment"],
        **services["job"]["environment"],
        "AWS_ENDPOINT_URL": f"http://{store}",
    }
    env = {name: "a test secret" if value.startswith("${") else value for name, value in env.items()}
    scheduler = [
        word.replace("scheduler", "127.0.0.1") if place > 1 else word
        for place, word in enumerate(services["scheduler"]["command"])
    ]
    running = [
        services["s3"]["entrypoint"] + services["s3"]["command"],
        scheduler,
        services["worker"]["command"],
    ]
    replacements = {
        "//scheduler": "//127.0.0.1",
        "8786": str(port),
        "s3:9000": store,
        "/store": "store",
        "/data/": "",
    }
    assert "Found 1 object" in run_as_processes(running, services["job"]["command"], replacements, env)


def test_the_kubernetes_files_commands_run_but_for_the_gpu(desk):
    job, gpus, _ = (
        each["spec"] for each in yaml.safe_load_all((ROOT / "deploy/kubernetes.yaml").read_text())
    )
    cluster, port = job["cluster"]["spec"], free_port()
    assert cluster["scheduler"]["service"]["type"] == "ClusterIP"
    scheduler, *workers, runner = (
        pod["spec"]["containers"][0]["args"]
        for pod in (cluster["scheduler"], cluster["worker"], gpus["worker"], job["job"])
    )
    loopback, address = ["--host=127.0.0.1", "--dashboard-address=127.0.0.1:0"], f"tcp://127.0.0.1:{port}"
    running = [[*scheduler, *loopback, f"--port={port}"], *([*worker, *loopback] for worker in workers)]
    replacements = {"$(DASK_SCHEDULER_ADDRESS)": address, "=cuda": "=cpu"}
    assert "in 2 scenes" in run_as_processes(
        running, runner, replacements, {"DASK_SCHEDULER_ADDRESS": address}
    )


def test_the_slurm_example_runs_with_a_stand_in_for_sbatch(desk, tmp_path):
    for name, script in {
        "sbatch": 'setsid bash -c "$(cat "$1")" >log 2>&1 & echo $!',
        "scancel": 'kill -9 -- -"$1"',
    }.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{script}")
        (tmp_path / name).chmod(0o755)
    Path("job.yaml").write_text(f"sources: scene.tif\ndetector: {DETECTORS}:squares\nout: out")
    example = [
        sys.executable,
        str(ROOT / "deploy/slurm.py"),
        "job.yaml",
        "--interface=lo",
        "--jobs=1",
        "--cores=1",
    ]
    assert "Found 1 object" in run_as_processes(
        [], example, {}, {"PATH": f"{tmp_path}{os.pathsep}{PATH['PATH']}"}
    )
