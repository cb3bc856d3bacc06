import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.dashboard import PHONE, WIDE
from tests.support.processes import PATIENCE_SECONDS, Service
from tests.support.programs import require_program
from tests.support.shop import writable_copy


@pytest.fixture(scope="module")
def browser():
    """Not for the session: while Playwright runs, no other test can start an event loop."""
    how = "`apt-get install chromium-headless-shell`, or put Chromium or Chrome on the PATH"
    program = require_program(
        "chromium-headless-shell", "chromium", "chromium-browser", "google-chrome", install=how
    )
    expect.set_options(timeout=PATIENCE_SECONDS * 1000 / 3)
    with sync_playwright() as playwright:
        # A click waits for frames, and an emulated GPU can be slow to give the first.
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])


@pytest.fixture(scope="session")
def service(shop_model, tmp_path_factory):
    """Apart from the API tests' own, whose items would get into the lists."""
    own_copy = writable_copy(shop_model, tmp_path_factory.mktemp("dashboard") / "model")
    with Service(own_copy) as running:  # experiments and versions are written into it
        running.model_dir = own_copy
        yield running


@pytest.fixture
def screen():
    return WIDE


@pytest.fixture
def page(browser, screen):
    """A tab that fails its test on a script error, or on anything that the CSP had to block."""
    problems = []

    def on_console(message):
        # The browser also logs each 4xx, and some tests ask for one.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            problems.append(message.text)

    with browser.new_context(viewport=screen, has_touch=screen == PHONE) as context:
        page = context.new_page()
        page.on("pageerror", problems.append)
        page.on("console", on_console)
        yield page
    assert problems == []
