"""Run the peers and msr-batch on one scene, one after another, and print what each cost and found."""

import argparse
import os
import subprocess
import tempfile
import venv
from pathlib import Path

import numpy as np
from measure import command, read_labels, read_output, timed

from msr_batch.detections.boxes import match

HERE = Path(__file__).parent
PEERS = ("sahi", "supervision")
OURS = {
    "exhaustive": ["--recall", "1"],
    "default": [],
    "budget": ["--scorer", "msr", "--budget", "0.3"],
    "profile": ["--recall", "0.95"],
}
COLUMNS = (
    "run",
    "seconds",
    "x SAHI",
    "GB, all",
    "GB, largest",
    "F1",
    "precision",
    "lost",
    "share",
    "recall",
    "reported",
)


def arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene", type=Path, help="with COCO labels beside it, as scenes.py writes them")
    parser.add_argument("model", type=Path)
    parser.add_argument("--min-score", default="0.5")
    parser.add_argument(
        "--runs", nargs="+", choices=[*PEERS, *OURS], default=[*PEERS, "exhaustive", "default"]
    )
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--fit-on", type=Path, help="another scene, whose profile the run `profile` uses")
    parser.add_argument(
        "--exhaustive", type=Path, help="the output of an earlier --recall 1, to compare with"
    )
    parser.add_argument("--peer-env", type=Path, default=HERE / ".peers", help="made if it does not exist")
    parser.add_argument("--keep", type=Path, help="a new folder in which to keep the outputs")
    options = parser.parse_args()
    if "profile" in options.runs and not options.fit_on:
        parser.error("the run `profile` needs --fit-on")
    return options


def run_peer(name, options, folder):
    python = options.peer_env / "bin" / "python"
    if not python.exists():
        venv.create(options.peer_env, with_pip=True)
        subprocess.run(
            [python, "-m", "pip", "install", "-qr", HERE / "peers" / "requirements.txt"], check=True
        )
    out = folder / f"{name}.npy"
    peer = [
        python,
        HERE / "peers" / f"run_{name}.py",
        options.scene,
        options.model,
        options.min_score,
        out,
    ]
    cost = timed(peer, os.environ | {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false"})
    return cost, np.load(out)[:, :4], None


def run_ours(scene, flags, options, out):
    detector = ["--detector", options.model, "--min-score", options.min_score]
    cost = timed(command("run", scene, *detector, *flags, "--out", out))
    return cost, *read_output(out)


def runs(options, folder):
    for name in (name for name in (*PEERS, *OURS) if name in options.runs):
        if name in PEERS:
            yield name, run_peer(name, options, folder)
            continue
        flags = OURS[name]
        if name == "profile":
            run_ours(options.fit_on, [], options, folder / "fitted")
            flags = [*flags, "--profile", folder / "fitted" / "profile"]
        for seed in range(options.seeds if name in ("default", "profile") else 1):
            yield name, run_ours(options.scene, [*flags, "--seed", seed], options, folder / f"{name}-{seed}")


def row(name, run, labels, earlier):
    cost, boxes, report = run
    true, found = match(boxes, labels)
    cells = [
        name,
        f"{cost.seconds:.1f}",
        f"{earlier['sahi'][0].seconds / cost.seconds:.2f}" if "sahi" in earlier else "",
    ]
    cells += [f"{cost.memory / 1e9:.2f}", f"{cost.largest / 1e9:.2f}"]
    cells += [f"{2 * true.sum() / (len(boxes) + len(labels)):.4f}", f"{true.mean():.4f}"]
    if not report or "exhaustive" not in earlier:
        return cells + [""] * 4
    everything = earlier["exhaustive"][1]
    findable, recall = match(everything, labels)[1], report["recall"]
    cells += [f"{(findable & ~found).sum() / findable.sum():.2%}", f"{report['detector_share']:.1%}"]
    return [
        *cells,
        f"{match(everything, boxes)[0].mean():.4f}",
        "{estimate:.3f} ({lower:.3f} to {upper:.3f})".format(**recall),
    ]


def main():
    options, earlier = arguments(), {}
    labels = read_labels(options.scene.with_suffix(".json"))
    if options.exhaustive:
        earlier["exhaustive"] = None, *read_output(options.exhaustive)
    if options.keep:
        options.keep.mkdir(parents=True)  # an old one would be resumed, and look fast
    print(
        f"{options.scene.name}, {os.cpu_count()} cores\n\n| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|"
    )
    with tempfile.TemporaryDirectory() as scratch:
        for name, run in runs(options, options.keep or Path(scratch)):
            earlier[name] = run
            print(f"| {' | '.join(row(name, run, labels, earlier))} |", flush=True)


if __name__ == "__main__":
    main()
