"""Fixtures for the status page, in headless Chromium."""

import os
import shutil

import pytest

# Chromium would otherwise call its makers.
_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.*",
]


@pytest.fixture(scope="module")
def browser():
    """By module: while Playwright runs, no other event loop can run in this thread."""
    from playwright.sync_api import expect, sync_playwright

    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert chromium, "install chromium, or name it in CHROMIUM"
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=_QUIET)
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """A tab. No script may fail in it, and nothing may break its security policy."""
    page, faults = browser.new_page(viewport={"width": 1200, "height": 900}), []
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda line: "Failed to load" in line.text or faults.append(line.text))
    yield page
    page.close()
    assert not faults


@pytest.fixture
def expect():
    from playwright.sync_api import expect

    return expect
