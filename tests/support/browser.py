"""Real Chromium. An error on its console, or a request to another host, fails the test."""

import csv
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


def drag(page, start, end, chart=0):
    """Across a chart, between two values of its axis."""
    low, high = plotted(page, chart)[1]["xaxis"]["range"]
    area = page.locator(".plot").nth(chart).locator(".nsewdrag").first
    area.scroll_into_view_if_needed()
    box = area.bounding_box()
    left, right = (box["x"] + box["width"] * (x - low) / (high - low) for x in (start, end))
    with redrawn(page):
        page.mouse.move(left, box["y"] + 100)
        page.mouse.down()
        page.mouse.move(right, box["y"] + 100, steps=3)
        page.mouse.up()


@contextmanager
def redrawn(page):
    """Wait for the page that an action draws in place of this one."""
    heading = page.wait_for_selector("h1")
    yield
    page.wait_for_function("(old) => !old.isConnected", arg=heading, polling=50)
    wait_for_charts(page)


def wait_for_charts(page):
    drawn = "[...document.querySelectorAll('.plot')].every((plot) => plot.data)"
    page.wait_for_function(f"document.querySelector('h1') && {drawn}", polling=50)


def downloaded_csv(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    with open(download.value.path(), newline="") as file:
        return list(csv.DictReader(file))
