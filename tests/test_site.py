"""The published site, in a real browser."""

import shutil
import urllib.request

import pytest
from playwright.sync_api import sync_playwright
from support.toy import SUITE, write_files

HOSTILE = "</script><img src=x onerror=alert(1)>"


@pytest.fixture
def page():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page()
        problems = []
        page.on("console", lambda note: note.type == "error" and problems.append(note.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("request", lambda r: r.url.startswith("http") and problems.append(r.url))
        yield page
        browser.close()
    assert problems == []


def test_the_site_opens_with_the_regression_and_leads_to_its_chart(toy, page):
    commits = [toy.commit(10), toy.commit(10), toy.commit(20, message=HOSTILE)]
    toy.stepwatch("run", *commits)
    toy.stepwatch("publish")
    page.goto((toy.folder / "stepwatch-site/index.html").as_uri())
    assert page.inner_text("h1") == "1 open regression in 3 revisions."
    card = page.locator("article").first
    assert HOSTILE in card.inner_text()
    assert "2.0× slower" in card.inner_text()

    card.get_by_role("link", name="suite.time_work").click()
    page.wait_for_selector(".plot .point")
    drawn = "document.querySelector('.plot').data[0].y"
    assert page.evaluate(drawn) == pytest.approx([10, 10, 20])
    page.locator(".plot .point").last.hover(force=True)
    assert HOSTILE in page.text_content(".hovertext")
    page.get_by_role("button", name="calls").click()
    calls = page.evaluate(drawn)
    assert calls[2] - calls[0] == 10
    assert page.locator("img").count() == 0


def test_parameters_and_failures_stay_text(toy, page):
    toy.suite(f"""
        import toy
        def track_odd(name):
            assert toy.COST < 20, name
            return 1
        track_odd.params = [{HOSTILE!r}]
    """)
    toy.stepwatch("run", toy.commit(10), toy.commit(20), status=3)
    toy.stepwatch("publish", "--out", "site")
    page.goto((toy.folder / "site/index.html").as_uri())
    page.locator("article a").first.click()
    page.wait_for_selector(".legendtext")
    assert HOSTILE in page.text_content(".legendtext")
    assert f"AssertionError: {HOSTILE}" in page.inner_text("summary")
    assert page.locator("img").count() == 0


def test_publish_replaces_only_its_own_folder(toy):
    toy.commit()
    toy.suite(SUITE)
    toy.stepwatch("run")
    write_files(toy.folder, {"mine/notes.txt": "keep"})
    assert "did not write" in toy.error("publish", "--out", "mine", status=2)
    assert (toy.folder / "mine/notes.txt").read_text() == "keep"

    toy.stepwatch("publish")
    write_files(toy.folder, {"stepwatch-site/stale.html": ""})
    toy.stepwatch("publish")
    assert not (toy.folder / "stepwatch-site/stale.html").exists()

    server = toy.start("serve", "--port", "0")
    try:
        address = server.stdout.readline().split()[1]
        assert address.startswith("http://127.0.0.1:")
        assert b"Nothing to compare yet" in urllib.request.urlopen(address).read()
    finally:
        server.terminate()
        server.communicate()
