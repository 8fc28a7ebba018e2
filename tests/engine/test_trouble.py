"""Outages, hangs, crashes and clusters that start from nothing. Minutes of patience are cut to seconds."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing

import pytest
from distributed import Client, LocalCluster
from processes import Processes, kill, wait_for
from proxy import Proxy
from s3 import free_port
from trouble import Job, after_calls, meanwhile

import msr_batch
from msr_batch import outages, storage
from msr_batch.engine import flights, lease, pulse
from msr_batch.engine.supervising import Hung, Limits, Supervisor

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
IN_THREADS = {"threads_per_worker": 1, "processes": False, "worker_dashboard_address": "127.0.0.1:0"}


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(storage, "_PAUSES", ())
    monkeypatch.setattr(outages, "_PAUSE", 0.1)
    monkeypatch.setattr(flights, "_LOOK", 0.1)
    options = storage.storage_options
    once = {"config_kwargs": {"retries": {"total_max_attempts": 1}}}
    monkeypatch.setattr(
        storage, "storage_options", lambda location: (given := options(location)) and given | once
    )


@pytest.fixture(scope="module")
def threads():
    """Workers in this process, which share its short patience."""
    with (
        LocalCluster(n_workers=2, memory_limit=0, **LOOPBACK | IN_THREADS) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def usual(threads, tmp_path_factory):
    job = Job(tmp_path_factory.mktemp("job"), 768, 0, recall=1)
    found = job.run(client=threads)
    assert len(found) > 3
    return job, found


@pytest.fixture
def job(usual):
    usual[0].renew()
    return usual[0]


@pytest.fixture
def proxy(s3, monkeypatch):
    with Proxy(s3) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        yield proxy


def in_each_stage(monkeypatch, action):
    """Gives the list of the stages that are shown."""
    shown, watch = [], lease.Lease.watch

    def watching(held, stage, *progress):
        if stage.partition(",")[0] not in [each.partition(",")[0] for each in shown]:
            action()
        shown.append(stage)
        watch(held, stage, *progress)

    monkeypatch.setattr(lease.Lease, "watch", watching)
    return shown


def test_an_outage_in_each_stage_is_waited_for_and_told(threads, usual, job, proxy, monkeypatch, capfd):
    shown = in_each_stage(monkeypatch, lambda: proxy.go_away(0.5))
    assert job.run(client=threads).equals(usual[1])
    assert {"pyramid", "saliency", "detecting", "writing"} <= {stage.partition(",")[0] for stage in shown}
    assert any(f", waiting for S3 at {proxy.url}" in stage for stage in shown)
    assert f"S3 at {proxy.url} does not answer; waiting" in capfd.readouterr().err
    assert msr_batch.status(job.out).state == "finished"


def test_an_outage_that_lasts_fails_the_job_and_skips_no_scene(threads, job, proxy, monkeypatch, tmp_path):
    monkeypatch.setattr(outages, "_PATIENCE", 0.3)
    in_each_stage(monkeypatch, lambda: proxy.go_away(60))
    scenes = [f"{job.bucket}/scene.tif", job.folder / "scene.tif"]
    with pytest.raises(outages.Outage, match="has not answered for"):
        msr_batch.run(scenes, out=tmp_path, client=threads, skip_unreadable=True, **job.settings)


def test_a_wrong_endpoint_and_a_missing_file_are_not_waited_for(job, monkeypatch):
    monkeypatch.setattr(outages, "announce", pytest.fail)
    with pytest.raises(msr_batch.MsrBatchError, match="absent"):
        msr_batch.run(f"{job.bucket}/absent.tif", out=job.out, **job.settings)
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    with pytest.raises(msr_batch.MsrBatchError, match="Could not connect"):
        job.run()


def test_a_hung_task_is_run_on_another_worker(threads, usual, job, monkeypatch):
    monkeypatch.setattr(flights, "_STALLED", 0.3)
    (job.folder / "hang").touch()
    assert job.run(client=threads).equals(usual[1]) and not (job.folder / "hang").exists()
    wait_for(lambda: not any(threads.run(lambda dask_worker: dask_worker.state.executing_count).values()), 20)


def test_a_detector_that_always_hangs_fails_the_job(threads, job, monkeypatch):
    monkeypatch.setattr(flights, "_STALLED", 0.2)
    monkeypatch.setattr(flights, "_HUNG", 0.4)

    def stuck(rgb):
        threading.Event().wait()

    with pytest.raises(
        msr_batch.MsrBatchError, match=r"the detector .*stuck hangs at \(.*scene.tif.*no sign of life"
    ):
        job.run(client=threads, detector=stuck)


def compute(seconds):
    started = time.monotonic()
    while time.monotonic() < started + seconds:
        sum(range(1000))


def steps():
    for _ in range(8):
        time.sleep(0.05)
        pulse.alive()


@pytest.mark.parametrize(
    ("work", "detects", "hangs"),
    [
        (steps, True, False),
        (lambda: compute(0.3), True, False),
        (lambda: compute(1), False, False),
        (lambda: time.sleep(60), True, True),
        (lambda: time.sleep(60), False, True),
    ],
    ids=[
        "many slow calls",
        "one call that computes",
        "our own long work",
        "a call that waits",
        "a read that waits",
    ],
)
def test_slow_work_is_told_from_a_hang(work, detects, hangs):
    with closing(Supervisor()) as supervisor:
        try:
            supervisor.run(work, detects, Limits(0.02, 0.06, 0.14), lambda server: None)
        except Hung:
            assert hangs
        else:
            assert not hangs


def test_an_adaptive_cluster_starts_from_zero_and_survives_a_return_to_it(usual, job):
    with (
        LocalCluster(n_workers=0, memory_limit=0, **LOOPBACK | IN_THREADS) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        cluster.adapt(minimum=0, maximum=2, interval="100ms")
        with after_calls(job, 3, lambda: cluster.scale(0)):
            assert job.run(client=client).equals(usual[1])
        assert any(event.get("action") == "remove-worker" for _, event in client.get_events("all"))


def test_a_crash_names_the_detector_and_the_signal_and_a_lost_scheduler_is_one_line(job, tmp_path):
    def crashing(rgb):
        os.kill(os.getpid(), signal.SIGSEGV)

    with Processes(tmp_path, env={"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "0"}) as processes:
        processes.add_worker()
        with pytest.raises(
            msr_batch.MsrBatchError, match=r"the detector .*crashing keeps .* in .*scene.tif.*SIGSEGV"
        ):
            job.run(scheduler=processes.address, detector=crashing, input_size=768)

        (tmp_path / "slow.py").write_text("import time\ndef find(rgb):\n    time.sleep(60)\n")
        flags = ["--detector", f"{tmp_path}/slow.py:find", "--scheduler", processes.address, "--quiet"]
        words = [
            sys.executable,
            "-m",
            "msr_batch",
            "run",
            job.folder / "scene.tif",
            "--out",
            tmp_path / "out",
        ]

        def kill_scheduler(ended):
            wait_for(lambda: ended.is_set() or (tmp_path / "out/records/score").exists())
            kill(processes.scheduler)

        with meanwhile(kill_scheduler):
            done = subprocess.run([*words, *flags], capture_output=True, text=True)
    assert done.stderr.startswith("msr-batch: lost the scheduler") and done.stderr.count("\n") == 1
