"""Real scheduler and worker processes, with scenes and results on S3, while things break."""

import os
import shutil
import signal
import subprocess
import sys
import uuid
from contextlib import ExitStack

import pytest
from processes import Processes, kill, wait_for
from proxy import Proxy
from support.scenes import DETECTORS, SQUARES, planted_scene, same_boxes

import msr_batch
from msr_batch import storage
from msr_batch.engine import lease, status

SLOW = {"detector": f"{DETECTORS}:slow", "input_size": 256, "recall": 1}
SLICES = 81
RECHECKED = 2 * 16  # a task for each worker


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    files, name = storage.filesystem("s3://"), f"faults-{uuid.uuid4().hex}"
    scene, boxes = planted_scene(
        tmp_path_factory.mktemp("scene") / "scene.tif", 1700, 400, side=8, spacing=64
    )
    files.mkdir(name)
    files.put(str(scene), f"{name}/scene.tif")
    return f"s3://{name}", boxes, scene


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    with Processes(folder, env={"CALL_LOG": str(folder / "calls")}) as processes:
        processes.add_worker()
        processes.add_worker("--resources", "GPU=1")
        with processes.connect(2) as processes.client:
            yield processes


@pytest.fixture
def calls(cluster):
    """The process of each call of the detector."""
    cluster.client.wait_for_workers(2)
    (log := cluster.folder / "calls").write_text("")
    return lambda: log.read_text().split()


@pytest.fixture
def job(bucket):
    return {"sources": f"{bucket[0]}/scene.tif", "out": f"{bucket[0]}/{uuid.uuid4().hex}", "quiet": True}


def ended(out):
    return wait_for(lambda: not (state := msr_batch.status(out)).is_live and state)


def test_a_worker_killed_in_any_stage_changes_nothing(cluster, bucket, job, run, monkeypatch, tmp_path):
    scene, _ = planted_scene(tmp_path / "large.tif", 3000, 400, side=8, spacing=64)
    job["sources"] = f"{bucket[0]}/large.tif"
    storage.filesystem("s3://").put(str(scene), job["sources"])
    settings, stages, watch = (
        {"detector": SQUARES, "input_size": 128, "tile_size": 2048, "detector_ms": 500},
        [],
        lease.Lease.watch,
    )
    undisturbed, client = run(scene, **settings), cluster.client

    chosen = {"pyramid", "audit", "fitting", "scoring", "report"}  # one of each kind of task

    def kill_once(lease, stage, *progress):
        if stage in chosen and stage not in stages:
            stages.append(stage)
            processing = wait_for(client.processing)
            busy = max(processing, key=lambda address: len(processing[address]))
            os.kill(client.run(os.getpid, workers=[busy])[busy], signal.SIGKILL)
            wait_for(lambda: busy not in client.nthreads())
        watch(lease, stage, *progress)

    monkeypatch.setattr(lease.Lease, "watch", kill_once)
    result = msr_batch.run(scheduler=cluster.address, **job, **settings)
    assert set(stages) == chosen
    assert result.detections.drop_columns(["source", "id"]).equals(
        undisturbed.detections.drop_columns(["source", "id"])
    )
    assert result.report["recall"] == undisturbed.report["recall"] and not result.report["exhaustive"]


def test_a_submitted_job_outlives_its_client_and_the_worker_that_drives_it(cluster, bucket, job, calls):
    assert msr_batch.submit(scheduler=cluster.address, **job, **SLOW).state == "running"
    with pytest.raises(msr_batch.MsrBatchError, match="another job"):
        msr_batch.run(scheduler=cluster.address, **job, **SLOW)
    wait_for(lambda: len(calls()) > 20)
    os.kill(msr_batch.status(job["out"]).process[1], signal.SIGKILL)
    assert "Finished.\nFound 400 objects" in str(ended(job["out"]))
    assert (
        same_boxes(msr_batch.open_result(job["out"]), bucket[1])
        and len(calls()) <= SLICES + 4 * 16 + RECHECKED
    )


def test_a_cancelled_job_and_a_killed_client_both_continue(cluster, bucket, job, calls):
    msr_batch.submit(scheduler=cluster.address, **job, **SLOW)
    wait_for(calls)
    assert msr_batch.cancel(job["out"]).state == "cancelled"
    assert not storage.exists(f"{job['out']}/report.json")

    flags = f"--detector {SLOW['detector']} --input-size 256 --recall 1 --out {job['out']}"
    flags += f" --scheduler {cluster.address}"
    with subprocess.Popen(
        [sys.executable, "-m", "msr_batch", "run", job["sources"], *flags.split()]
    ) as process:
        wait_for(lambda: msr_batch.status(job["out"]).is_live)
        process.kill()
    assert msr_batch.status(job["out"]).state == "died"
    assert same_boxes(msr_batch.run(scheduler=cluster.address, **job, **SLOW), bucket[1])
    assert len(calls()) <= SLICES + 4 * 16 + RECHECKED


def test_the_detector_is_kept_to_workers_with_a_resource(cluster, job, calls, monkeypatch):
    monkeypatch.setattr("msr_batch.engine.cluster._GRACE", 0)
    settings = job | SLOW | {"scheduler": cluster.address, "input_size": 640}
    with pytest.raises(msr_batch.MsrBatchError, match="no worker has the resource TPU"):
        msr_batch.submit(resource="TPU", **settings)
    msr_batch.run(resource="GPU", **settings)
    pinned = cluster.client.run(
        lambda dask_worker: "GPU" in dask_worker.state.total_resources and os.getpid()
    )
    assert set(calls()) == {str(max(pinned.values()))}


def test_two_jobs_on_one_cluster_do_not_mix(cluster, bucket, job):
    other = job | {
        "out": f"{job['out']}-other",
        "detector": lambda rgb: [(300, 300, 310, 310, 1, 7)],
        "recall": 1,
    }
    msr_batch.submit(scheduler=cluster.address, **other)
    assert same_boxes(msr_batch.run(scheduler=cluster.address, detector=SQUARES, **job), bucket[1])
    assert ended(other["out"]).state == "finished"
    assert set(msr_batch.open_result(other["out"]).detections["label"].to_pylist()) == {"7"}


@pytest.mark.parametrize(
    ("spoil", "mend", "message"),
    [
        (
            "import msr_batch as m; m.old, m.__version__ = m.__version__, '0.0'",
            "import msr_batch as m; m.__version__ = m.old",
            "has msr-batch 0.0",
        ),
        (
            # Should the check fail, the proxy keeps the requests on our own server.
            "import os; os.environ['https_proxy'] = os.environ.pop('AWS_ENDPOINT_URL')",
            "import os; os.environ['AWS_ENDPOINT_URL'] = os.environ.pop('https_proxy')",
            "would go to AWS",
        ),
    ],
    ids=["version", "endpoint"],
)
def test_an_unfit_worker_is_named_before_any_work(cluster, job, calls, spoil, mend, message):
    address = min(cluster.client.nthreads())
    cluster.client.run(exec, spoil, {}, workers=[address])
    try:
        with pytest.raises(msr_batch.MsrBatchError, match=f"{address} {message}"):
            msr_batch.run(scheduler=cluster.address, **job, **SLOW)
    finally:
        cluster.client.run(exec, mend, {}, workers=[address])
    assert not calls()


def test_a_killed_scheduler_is_noticed_and_the_job_continues_on_another(
    cluster, bucket, job, calls, tmp_path, monkeypatch
):
    with Processes(tmp_path, env=cluster.env) as doomed:
        doomed.add_worker()
        msr_batch.submit(scheduler=doomed.address, **job, **SLOW)
        wait_for(lambda: len(calls()) > 20)
        kill(doomed.scheduler)
        monkeypatch.setattr(status, "_SILENCE", 6)
        assert ended(job["out"]).state in ("failed", "died")
    assert same_boxes(msr_batch.run(scheduler=cluster.address, **job, **SLOW), bucket[1])
    assert len(calls()) <= SLICES + 2 * 16 + RECHECKED


def test_one_request_in_twenty_fails_or_is_cut_short(s3, bucket, job, monkeypatch):
    with Proxy(s3, spoilt=0.05) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        result = msr_batch.run(detector=SQUARES, input_size=256, recall=1, tile_size=1024, workers=2, **job)
        assert same_boxes(result, bucket[1]) and min(proxy.counts["failed"], proxy.counts["cut short"]) > 3


def as_root(*command):
    if os.geteuid() or not shutil.which(command[0]) or subprocess.run(command).returncode:
        pytest.skip(f"this needs root and {command[0]}")


def test_a_full_disk_fails_the_job_and_freeing_it_lets_it_finish(run, bucket, tmp_path):
    as_root("mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", str(tmp_path))
    try:
        for spare in (40_000, 500_000, 1_500_000):
            (tmp_path / "ballast").unlink(missing_ok=True)
            (tmp_path / "ballast").write_bytes(bytes(max(shutil.disk_usage(tmp_path).free - spare // 3, 0)))
            with pytest.raises(msr_batch.MsrBatchError, match="No space left"):
                run(bucket[2], recall=1, out=tmp_path / "out")
            assert not (tmp_path / "out/report.json").exists()
        (tmp_path / "ballast").unlink()
        assert same_boxes(run(bucket[2], recall=1, out=tmp_path / "out"), bucket[1])
    finally:
        subprocess.run(["umount", "-l", tmp_path], check=True)


def test_scheduler_and_workers_on_separate_networks_and_disks(s3, bucket, job, tmp_path):
    """Each has a namespace of its own, on a bridge that leads nowhere else."""
    name = f"msr{os.getpid() % 10**5}"
    as_root("ip", "link", "add", name, "type", "bridge")
    with ExitStack() as stack:

        def ip(command):
            subprocess.run(["ip", *command.split()], check=True)

        def host(number):
            ip(f"netns add {name}-{number}")
            stack.callback(ip, f"netns del {name}-{number}")
            ip(f"link add {name}-{number} master {name} up type veth peer name eth0 netns {name}-{number}")
            for command in (f"addr add 198.18.77.{number}/24 dev eth0", "link set eth0 up", "link set lo up"):
                ip(f"-n {name}-{number} {command}")
            hidden = ["sh", "-c", f'mount -t tmpfs tmpfs {bucket[2].parent} && exec "$@"', "sh"]
            return {
                "host": f"198.18.77.{number}",
                "prefix": ["ip", "netns", "exec", f"{name}-{number}", *hidden],
            }

        stack.callback(ip, f"link del {name}")
        ip(f"addr add 198.18.77.1/24 dev {name}")
        ip(f"link set {name} up")
        door = stack.enter_context(Proxy(s3, host="198.18.77.1"))
        apart = stack.enter_context(Processes(tmp_path, env={"AWS_ENDPOINT_URL": door.url}, **host(2)))
        for number in (3, 4):
            apart.add_worker("--no-nanny", **host(number))
        client = stack.enter_context(apart.connect(2))
        detector = shutil.copy(DETECTORS, bucket[2].parent)
        assert same_boxes(msr_batch.run(client=client, detector=f"{detector}:squares", **job), bucket[1])
        with pytest.raises(msr_batch.MsrBatchError, match=r"198\.18\.77\.\d:\d+ cannot read .*scene\.tif"):
            msr_batch.run(client=client, detector=SQUARES, **job | {"sources": bucket[2]})
        with pytest.raises(msr_batch.MsrBatchError, match=r"198\.18\.77\.\d:\d+ cannot write"):
            msr_batch.run(client=client, detector=SQUARES, **job | {"out": bucket[2].parent / "out"})
