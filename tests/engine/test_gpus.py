"""Which GPU each local worker gets, by its environment."""

import os

import pytest

from msr_batch.config import ClusterOptions
from msr_batch.engine.cluster import connect
from msr_batch.engine.gpus import visible_gpus


@pytest.mark.parametrize(
    ("chosen", "gpus"),
    [(None, ["0", "1"]), ("3, GPU-8f2a", ["3", "GPU-8f2a"]), ("", []), ("2,-1,0", ["2"])],
)
def test_the_users_choice_comes_before_the_drivers_list(chosen, gpus, tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 0; echo 1")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if chosen is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", chosen)
    assert visible_gpus() == gpus


def test_workers_take_the_gpus_in_turn(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,2")
    with connect(ClusterOptions(workers=3), None, 3, gpus=visible_gpus()) as client:
        assert sorted(client.run(os.getenv, "CUDA_VISIBLE_DEVICES").values()) == ["2", "5", "5"]
        assert set(client.nthreads().values()) == {2}
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "5,2"
