"""Run the peers and msr-batch on one scene, one after another, and print what each cost and found."""

import argparse
import os
import subprocess
import tempfile
import venv
from pathlib import Path

import numpy as np
from measure import command, loss, read_labels, read_output, timed

from msr_batch.detections.boxes import match

HERE = Path(__file__).parent
PEERS = ("sahi", "sahi-openvino", "supervision")
OURS = {
    "exhaustive": ["--recall", "1"],
    "default": [],
    "exact": ["--precision", "exact"],
    "float16": ["--precision", "float16"],
    "budget": ["--scorer", "msr", "--budget", "0.3"],
    "profile": [],
    "profile-tuned": ["--scorer", "tuned"],  # fitted even where looking everywhere would be quicker
    "profile-exact": ["--precision", "exact"],
}
COLUMNS = (
    "run",
    "seconds",
    "x SAHI",
    "GB, all",
    "GB, largest",
    "F1",
    "lost",
    "gained less lost",
    "share",
    "stated",
    "plan",
)


def arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene", type=Path, help="with COCO labels beside it, as scenes.py writes them")
    parser.add_argument("model", type=Path)
    parser.add_argument("--min-score", default="0.5")
    parser.add_argument(
        "--runs", nargs="+", choices=[*PEERS, *OURS], default=["sahi", "exhaustive", "default"]
    )
    parser.add_argument("--openvino", type=Path, help="the folder of Ultralytics' export, for sahi-openvino")
    parser.add_argument("--label", help="the class that the labels are of, if the model has several")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--batch-size", default="4", help="for SAHI")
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
    model = options.openvino if name == "sahi-openvino" else options.model
    peer = [
        python,
        HERE / "peers" / f"run_{name.partition('-')[0]}.py",
        options.scene,
        model,
        options.min_score,
        out,
        *[options.device, options.batch_size] * name.startswith("sahi"),
    ]
    cost = timed(peer, os.environ | {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false"})
    return cost, None if options.label else np.load(out)[:, :4], None


def run_ours(scene, flags, options, out):
    detector = ["--detector", options.model, "--min-score", options.min_score, "--device", options.device]
    cost = timed(command("run", scene, *detector, *flags, "--out", out))
    return cost, read_output(out, options.label)[0], out


def runs(options, folder):
    for name in (name for name in (*PEERS, *OURS) if name in options.runs):
        if name in PEERS:
            yield name, run_peer(name, options, folder)
            continue
        flags = OURS[name]
        if name.startswith("profile"):
            run_ours(options.fit_on, flags, options, folder / f"{name}-fitted")
            flags = [*flags, "--profile", folder / f"{name}-fitted"]
        for seed in range(1 if name in ("exhaustive", "budget") or "exact" in name else options.seeds):
            yield name, run_ours(options.scene, [*flags, "--seed", seed], options, folder / f"{name}-{seed}")


def row(name, run, labels, earlier, min_score):
    cost, boxes, out = run
    speed = f"{earlier['sahi'][0].seconds / cost.seconds:.2f}" if "sahi" in earlier else ""
    f1 = "" if boxes is None else f"{2 * match(boxes, labels)[0].sum() / (len(boxes) + len(labels)):.4f}"
    cells = [name, f"{cost.seconds:.1f}", speed, f"{cost.memory / 1e9:.2f}", f"{cost.largest / 1e9:.2f}", f1]
    if not out or "exhaustive" not in earlier:
        return cells + [""] * 5
    report = read_output(out)[1]
    cells += [f"{share:.2%}" for share in loss(earlier["exhaustive"][2], out, min_score)]
    stated = "{estimate:.3f} ({lower:.3f} to {upper:.3f})".format(**report["recall"])
    return [*cells, f"{report['detector_share']:.1%}", stated, " ".join(map(str, report["plan"].values()))]


def main():
    options, earlier = arguments(), {}
    labels = read_labels(options.scene.with_suffix(".json"))
    if options.exhaustive:
        earlier["exhaustive"] = None, None, options.exhaustive
    if options.keep:
        options.keep.mkdir(parents=True)  # an old one would be resumed, and look fast
    print(
        f"{options.scene.name}, {os.cpu_count()} cores\n\n| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|"
    )
    with tempfile.TemporaryDirectory() as scratch:
        for name, run in runs(options, options.keep or Path(scratch)):
            earlier[name] = run
            print(f"| {' | '.join(row(name, run, labels, earlier, float(options.min_score)))} |", flush=True)


if __name__ == "__main__":
    main()
