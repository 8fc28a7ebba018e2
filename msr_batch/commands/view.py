"""`msr-batch view`: serve a finished run to a browser on this machine."""

import os
import warnings
from typing import Any

from rasterio.env import set_gdal_config
from rasterio.errors import NotGeoreferencedWarning

from msr_batch.errors import SettingsError
from msr_batch.report.result import Result
from msr_batch.viewer.answers import Answers
from msr_batch.viewer.server import Viewer

_GDAL_CACHE = 128 * 2**20  # its own choice is a twentieth of the machine's memory


def view_run(result: Result, port: int = 0, evaluation: Any = None) -> Viewer:
    """Port 0 is any that is free. `evaluation` is the output of `evaluate`, if that is not the run's own."""
    if not 0 <= port < 2**16:
        raise SettingsError(f"--port must be 0 to 65535, not {port}")
    if "GDAL_CACHEMAX" not in os.environ:
        set_gdal_config("GDAL_CACHEMAX", _GDAL_CACHE)
    # For good: each reading thread silences it for a moment, and would restore it under another.
    warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)
    answers = Answers(result, evaluation and os.fspath(evaluation))
    try:
        return Viewer(answers, port)
    except BaseException:
        answers.close()
        raise
