"""Real Chromium. An error on its console, or a request to another host, fails the test."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright


@contextmanager
def chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        yield browser
        browser.close()


@contextmanager
def strict_page(browser, **options):
    problems = []

    def check(request):
        if not request.url.startswith(("file:", "data:", "blob:", "http://127.0.0.1:")):
            problems.append(request.url)

    with browser.new_context(**options) as context:
        page = context.new_page()
        page.on("console", lambda note: note.type == "error" and problems.append(note.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        page.on("request", check)
        yield page
    assert problems == []


def plotted(page, index=0):
    """The traces and the layout of a chart, once it is drawn."""
    plot = f"document.querySelectorAll('.plot')[{index}]"
    page.wait_for_function(f"Boolean({plot}?.data)", polling=100)
    return page.evaluate(f"JSON.parse(JSON.stringify([{plot}.data, {plot}.layout]))")
