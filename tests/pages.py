"""Pages in a real browser."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

OFFLINE = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync"  # noqa: E501


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFFLINE.split())


@contextmanager
def opened(browser, path):
    """The page on a phone's screen. It must fit, draw every picture, fetch nothing and log nothing."""
    address, events = Path(path).resolve().as_uri(), []
    with browser.new_page(viewport={"width": 360, "height": 740}, offline=True) as page:
        page.on("console", lambda message: events.append(message.text))
        page.on("pageerror", lambda error: events.append(error))
        page.on("request", lambda request: request.url.startswith(("data:", address)) or events.append(request.url))
        page.goto(address)
        assert page.evaluate("[...document.images].every(image => image.hidden || image.naturalWidth && image.alt)")
        page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        yield page
    assert not events
    assert Path(path).stat().st_size < 5e6


def assert_keys_move(page, part):
    """The first slider changes its card's `part`, and the last slider shares the screen with what it moves."""
    card = page.locator(".card").first
    card.locator("input").press("Home")
    before, value = card.locator(f".view {part}").screenshot(), card.locator("output").inner_text()
    page.keyboard.press("End")
    assert card.locator(f".view {part}").screenshot() != before
    assert card.locator("output").inner_text() != value
    assert page.locator(".mover").last.bounding_box()["height"] < page.viewport_size["height"] - 200
