"""The time left, and the name by which a process is known to live."""

from types import SimpleNamespace

import psutil
import pytest

from msr_batch.engine.progress import Progress
from msr_batch.engine.status import Status, process_name


class Job:
    def __init__(self, quiet=True):
        self.now, self.shown = 0, []
        self.progress = Progress(quiet, lambda *figures: self.shown.append(figures), lambda: self.now)

    def stage(self, name, tasks, seconds, **kind):
        self.progress.begin(name, tasks)
        for _ in range(tasks):
            self.now += seconds
            self.progress.advance(1, **kind)
            self.progress.show()
        return self.shown[-1][1:]


def test_the_time_left_is_that_of_the_whole_job_and_the_share_never_falls():
    (job := Job()).progress.forecast(100)
    assert job.stage("saliency", 5, 1) == (0, None)
    assert job.stage("audit", 20, 2, detects=True) == pytest.approx((0.2, 160))
    job.progress.forecast(400)  # of a quicker copy
    assert job.stage("detecting", 100, 0.5, detects=True)[1] == pytest.approx(150)
    assert job.stage("detecting", 299, 0.5, detects=True)[0] > 0.98
    shares = [share for _, share, _ in job.shown]
    assert shares == sorted(shares) and shares[-1] < 1


def test_reused_work_does_not_set_the_pace():
    (job := Job()).progress.forecast(100)
    job.stage("detecting", 60, 0.01, detects=True, reused=True)
    assert job.stage("detecting", 10, 3, detects=True)[1] == pytest.approx(90)


def test_a_log_gets_lines(capsys):
    (job := Job(quiet=False)).progress.forecast(100)
    job.stage("audit", 3, 4, detects=True)
    assert capsys.readouterr().err == "3% done, about 6 min left: audit\n"


def test_the_status_shows_the_same_figures():
    status = Status(stage="audit", done=0.2, seconds_left=7200, started=0, beat=600)
    assert str(status) == "Running for 10 min, 20% done, about 2.0 h left: audit."


def test_a_live_process_is_not_gone_when_the_boot_time_of_windows_drifts(monkeypatch):
    monkeypatch.setattr("msr_batch.engine.status.os", SimpleNamespace(name="nt"))
    status, boot = Status(process=process_name()), psutil.boot_time()
    monkeypatch.setattr(psutil, "boot_time", lambda: boot + 1)
    assert not status.is_gone
    assert status.model_copy(update={"process": (*status.process[:2], 1.0)}).is_gone
