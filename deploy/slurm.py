"""Run a job file on workers that SLURM starts. It needs dask-jobqueue and cryptography.

    python deploy/slurm.py workflows/laptop.yaml --interface ib0 --jobs 4 --cores 32

The scheduler listens on that interface alone. Other users share such a network, so it also asks for
certificates, which are made for this run. The sources and the output must be on S3 or a shared disk.
"""

import argparse
import threading
from math import ceil

from dask_jobqueue import SLURMCluster
from distributed import Client

import msr_batch
from msr_batch import tls

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("config")
parser.add_argument("--interface", required=True, help="the cluster's internal network")
parser.add_argument("--jobs", type=int, default=4)
parser.add_argument("--cores", type=int, default=32, help="of each job")
parser.add_argument("--minutes", type=float, default=240, help="the wall time of each job")
options = parser.parse_args()
tls.dask_setup()


def replace_ended_jobs(cluster, client, ended):
    """`cluster.adapt` would do this, but it never notices the end of a job that has several workers."""
    started = set()
    while not ended.wait(2):
        names = (worker["name"] for worker in client.scheduler_info(-1)["workers"].values())
        working = {name.rpartition("-")[0] if options.cores > 1 else name for name in names}
        if gone := started - working:
            cluster.sync(cluster.scale_down, gone)
            cluster.scale(jobs=options.jobs)
        started = working


def run_to_the_end(client):
    """A run gives up after ten minutes without workers. The next one continues its work."""
    while True:
        client.wait_for_workers(1)  # however long the queue is
        try:
            return msr_batch.run(config=options.config, client=client)
        except msr_batch.MsrBatchError as error:
            if "has had no worker" not in str(error):
                raise


with (
    SLURMCluster(
        cores=options.cores,
        processes=options.cores,
        memory=f"{2 * options.cores} GB",
        walltime=f"{ceil(options.minutes)}:00",
        interface=options.interface,
        security=True,
        shared_temp_directory=".",
        scheduler_options={"dashboard_address": "127.0.0.1:0"},
        worker_extra_args=[
            *("--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--memory-limit", "0"),
            *("--preload", "msr_batch.tls", "--preload-nanny", "msr_batch.tls"),
            *("--lifetime", f"{0.95 * options.minutes:f}m"),  # to leave in order, before the wall time
        ],
    ) as cluster,
    Client(cluster) as client,
):
    cluster.scale(jobs=options.jobs)
    threading.Thread(target=replace_ended_jobs, args=(cluster, client, ended := threading.Event())).start()
    try:
        print(run_to_the_end(client))
    finally:
        ended.set()
