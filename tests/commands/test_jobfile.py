"""Job files, as people save and type them."""

import pytest

from msr_batch import MsrBatchError
from msr_batch.config import Settings
from msr_batch.jobfile import with_job_file

CLEAN = """sources: [a.tif, b.tif]
detector: hog
out: results
budget: 0.2
no_audit: true
classes: [no]
bands: 3,2,1
stride: 8x16
"""
TYPED = """# Mine

  Sources :
    - a.tif
    - 'b.tif'
  DETECTOR:   hog
  --out: results # here
  budget: .2
  no-audit: Yes
  classes: no
  bands: [3, 2, 1]
  stride: 8 x 16
  recall:
"""


def read(tmp_path, content, **flags):
    (tmp_path / "job.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return Settings.parse(**with_job_file(None, {"config": tmp_path / "job.yaml", **flags}))


@pytest.mark.parametrize("content", [TYPED, "\ufeff" + CLEAN.replace("\n", "\r\n"), CLEAN.encode("utf-16")])
def test_other_ways_of_saving_and_typing_read_the_same(tmp_path, content):
    settings = read(tmp_path, content)
    assert settings == read(tmp_path, CLEAN)
    assert (settings.classes, settings.bands, settings.stride, settings.no_audit) == (
        ("no",),
        (3, 2, 1),
        (8, 16),
        True,
    )


def test_flags_override_the_file_and_a_goal_replaces_its_goal(tmp_path):
    settings = read(tmp_path, CLEAN + "workers: 3", recall=0.9, sources="c.tif", scheduler="there")
    assert (settings.recall, settings.budget, settings.no_audit, settings.workers) == (0.9, None, False, None)
    assert settings.sources == ["c.tif"] and read(tmp_path, CLEAN, budget=0.3).no_audit


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("detector", "detecter"), "did you mean detector"),
        (CLEAN + "budget: 0.3", "line 9 sets budget a second time"),
        (CLEAN + "cluster:\n  workers: 2", "not more settings"),
        (CLEAN + "seed:3\nworkers: 2", "line"),
        ("", "a name, a colon"),
        ("out: résultats".encode("cp1252"), "UTF-8"),
    ],
)
def test_a_mistake_is_named(tmp_path, content, message):
    with pytest.raises(MsrBatchError, match=message):
        read(tmp_path, content)
