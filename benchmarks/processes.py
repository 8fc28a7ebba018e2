"""A Dask cluster of real `dask scheduler` and `dask worker` processes, each in a folder of its own."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from distributed import Client


class Processes:
    def __init__(self, folder, host="127.0.0.1", prefix=(), env=None, options=()):
        """`prefix` goes before the scheduler's command."""
        self.folder, self.env, self.started = Path(folder), os.environ | (env or {}), []
        self.folder.mkdir(exist_ok=True)
        file = self.folder / "scheduler.json"
        addresses = ["--host", host, "--port", "0", "--dashboard-address", f"{host}:0", "--no-dashboard"]
        self.scheduler = self._start(prefix, "scheduler", *addresses, "--scheduler-file", file, *options)
        self.address = wait_for(
            lambda: file.exists() and file.read_text() and json.loads(file.read_text())["address"]
        )

    def add_worker(self, *options, host="127.0.0.1", prefix=(), env=None):
        addresses = ["--host", host, "--dashboard-address", f"{host}:0", "--no-dashboard"]
        usual = ["--nthreads", "1", "--memory-limit", "0", "--local-directory", "."]
        return self._start(prefix, "worker", self.address, *addresses, *usual, *options, env=env)

    def connect(self, workers):
        client = Client(self.address, set_as_default=False)
        client.wait_for_workers(workers, timeout=90)
        return client

    def _start(self, prefix, *arguments, env=None):
        (home := self.folder / str(len(self.started))).mkdir()
        with (home / "log").open("w") as log:
            command = [*prefix, sys.executable, "-m", "dask", *map(str, arguments)]
            self.started.append(
                subprocess.Popen(
                    command, cwd=home, env=self.env | (env or {}), stderr=log, start_new_session=True
                )
            )
        return self.started[-1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.started:
            kill(process)


def kill(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(condition)
        time.sleep(0.05)
    return value
