"""Hand a job to a cluster. Its driver is a task there, which Dask starts again if its worker dies."""

import time
import uuid
from contextlib import suppress
from typing import Any

from msr_batch.commands.run import run_job
from msr_batch.engine.cluster import Client, connect, detach
from msr_batch.engine.lease import Lease
from msr_batch.engine.runner import running
from msr_batch.engine.status import Status, read_status
from msr_batch.engine.worker import expect_answers
from msr_batch.errors import MsrBatchError, SettingsError
from msr_batch.request import Request, read_request
from msr_batch.sections.dividing import to_start_with

_START = 60  # seconds to wait for the driver's first sign of life


def submit_job(values: dict[str, Any], client: Client | None) -> Status:
    if client is None and not values.get("scheduler"):
        raise SettingsError("submit needs --scheduler: a local cluster would stop with this command")
    request, submission = read_request(values | {"quiet": True}, client), uuid.uuid4().hex
    out = request.job.out
    with connect(request.settings, client, 0) as connected:
        # The workers are checked now, while the user is still here to be told.
        with Lease(out, submission) as lease, running(to_start_with(request), connected, True, lease.watch):
            lease.hand_over()
        driver = detach(connected, f"msr-batch-{submission}", _drive, request, submission)
        deadline = time.monotonic() + _START
        while (status := read_status(out)).state == "submitted" and time.monotonic() < deadline:
            if driver.status == "error":
                raise SettingsError(f"the cluster could not start the job: {driver.exception()}")
            time.sleep(0.1)
    return status


def _drive(request: Request, submission: str, client: Client) -> None:
    expect_answers(request.job)
    with suppress(MsrBatchError):  # the status has it
        run_job(request, client, submission)
