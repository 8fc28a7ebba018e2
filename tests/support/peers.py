"""Run a script of this folder in the environment that has PyTorch, Ultralytics and transformers."""

import os
import subprocess
from pathlib import Path

import pytest


def run_with_peers(script, folder, *arguments):
    if not (python := os.environ.get("MSR_BATCH_ULTRALYTICS")):
        pytest.skip("MSR_BATCH_ULTRALYTICS does not name a Python that has Ultralytics and transformers")
    here = Path(__file__).parent
    env = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": str(folder)}
    env |= {"HF_HUB_OFFLINE": "1", "HF_HOME": str(folder), "HF_HUB_CACHE": str(folder / "hub")}
    env |= {"PYTHONPATH": str(here.parents[1]), "OMP_NUM_THREADS": "1"}
    subprocess.run([python, here / script, *arguments], cwd=folder, env=os.environ | env, check=True)
