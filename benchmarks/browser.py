"""A real Chromium that asks nothing of any other machine."""

import os
import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

PATH = os.environ.get("MSR_BATCH_BROWSER") or shutil.which("chromium")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@contextmanager
def chromium():
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=PATH, args=QUIET) as browser,
    ):
        yield browser


def settle(page):
    """Until the viewer has its counts, and has loaded every tile."""
    page.wait_for_function("""() => document.querySelector("#classes tr, #scale-words:not(:empty)")
        && document.images.length && [...document.images].every((image) => image.complete)""")
