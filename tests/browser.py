"""A real browser, and what tests need to know of a plot in it."""

import contextlib
import importlib.util
import shutil

import pytest

if HAS_PLAYWRIGHT := bool(importlib.util.find_spec("playwright")):
    from playwright.sync_api import expect, sync_playwright
else:
    expect = None

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")
needs_browser = pytest.mark.skipif(
    not (BROWSER and HAS_PLAYWRIGHT), reason="install chromium and playwright to test in a browser"
)
_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-gpu",
]
_PATIENCE_MS = 120_000


@contextlib.contextmanager
def browser_page():
    """Gives a new page. An error in a script of ours fails the test."""
    expect.set_options(timeout=_PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=BROWSER, args=_QUIET)
        page = browser.new_page(viewport={"width": 1200, "height": 1500})
        page.set_default_timeout(_PATIENCE_MS)
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    # anywidget runs our script from a blob, and a report is a file. The host's are from its server.
    ours = [error.stack for error in errors if "blob:" in error.stack or "file:" in error.stack]
    assert not ours, ours


def centre_of(element):
    box = element.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def point_in(scope, configuration):
    """Where on the page a configuration's point is."""
    halo = scope.locator(f'.point[data-id="{configuration}"] .halo').filter(visible=True)
    halo.evaluate("halo => halo.scrollIntoView({block: 'nearest'})")
    return centre_of(halo)


def smallest_text_px(scope):
    """The height on the page of the plot's smallest text."""
    # In one call, since a resize replaces the elements.
    heights = "f => [...f.querySelectorAll('text')].map((t) => t.getBoundingClientRect().height)"
    return min(scope.locator(".frame").filter(visible=True).evaluate(heights))
