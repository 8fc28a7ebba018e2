"""Run a job file on workers that SLURM starts. It needs dask-jobqueue and cryptography.

    python deploy/slurm.py workflows/laptop.yaml --interface ib0 --jobs 4 --cores 32

The scheduler listens on that interface alone. Other users share such a network, so it also asks for
certificates, which are made for this run. The sources and the output must be on S3 or a shared disk.
"""

import argparse

from dask_jobqueue import SLURMCluster
from distributed import Client

import msr_batch

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("config")
parser.add_argument("--interface", required=True, help="the cluster's internal network")
parser.add_argument("--jobs", type=int, default=4)
parser.add_argument("--cores", type=int, default=32, help="of each job")
options = parser.parse_args()

with (
    SLURMCluster(
        cores=options.cores,
        processes=options.cores,
        memory=f"{2 * options.cores} GB",
        walltime="04:00:00",
        interface=options.interface,
        security=True,
        shared_temp_directory=".",
        scheduler_options={"dashboard_address": "127.0.0.1:0"},
        worker_extra_args=[
            *("--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--memory-limit", "0"),
            *(
                "--lifetime",
                "230m",
                "--lifetime-stagger",
                "5m",
            ),  # to leave before the wall time, and be replaced
        ],
    ) as cluster,
    Client(cluster) as client,
):
    cluster.adapt(minimum_jobs=options.jobs, maximum_jobs=options.jobs)
    client.wait_for_workers(1)  # however long the queue is
    print(msr_batch.run(config=options.config, client=client))
