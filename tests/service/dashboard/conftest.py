import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.processes import PATIENCE_SECONDS, Service
from tests.support.programs import require_program


@pytest.fixture(scope="module")
def browser():
    """Not for the session: while Playwright runs, no other test can start an event loop."""
    how = "`apt-get install chromium`, or put Chromium or Google Chrome on the PATH"
    program = require_program("chromium", "chromium-browser", "google-chrome", install=how)
    expect.set_options(timeout=PATIENCE_SECONDS * 1000 / 3)
    with sync_playwright() as playwright:
        # A click waits for frames, and an emulated GPU can be slow to give the first.
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])


@pytest.fixture(scope="session")
def service(shop_model):
    """Apart from the API tests' own, whose items would get into the lists."""
    with Service(shop_model) as running:
        yield running


@pytest.fixture
def page(browser):
    """A tab that fails its test on a script error, or on anything that the CSP had to block."""
    problems = []

    def on_console(message):
        # The browser also logs each 4xx, and some tests ask for one.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            problems.append(message.text)

    with browser.new_context(viewport={"width": 1440, "height": 1000}) as context:
        page = context.new_page()
        page.on("pageerror", problems.append)
        page.on("console", on_console)
        yield page
    assert problems == []
