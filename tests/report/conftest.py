import pytest


@pytest.fixture
def visit(chromium):
    """Opens a run's report offline. The test fails on any error, dialog or request of the page."""
    faults = []
    with chromium.new_context(offline=True, viewport={"width": 1200, "height": 1000}) as context:
        context.grant_permissions(["clipboard-read"])

        def visit(out):
            page = context.new_page()
            page.on("pageerror", lambda error: faults.append(error))
            page.on("console", lambda message: faults.append(message.text))
            page.on("dialog", lambda dialog: faults.append(dialog.message) or dialog.dismiss())
            page.on(
                "request", lambda request: request.url.endswith("report.html") or faults.append(request.url)
            )
            page.goto(f"file://{out}/report.html")
            return page

        yield visit
    assert not faults
