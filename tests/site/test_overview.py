"""The front page, and that every view says the same of each incident."""

import shlex
import time
import xml.etree.ElementTree as ET

import pytest
from playwright.sync_api import expect
from support.browser import strict_page, wait_for_charts
from support.fleet_store import DAY, FIT, TQDM_AT
from support.stores import EPOCH, HOUR, AsvStore
from support.toy import sleeping

from stepwatch.report.links import incident_path

SECTIONS = {"open": "open", "retired": "unfixed", "fixed": "fixed", "improved": "fixed"}


def found(page):
    visible = page.locator("[data-incident]:visible").all()
    return {each.get_attribute("data-incident") for each in visible}


def test_page_report_feed_and_json_agree_on_every_incident(fleet, page):
    feed = ET.parse(fleet.folder / "feed.xml").findall("{*}entry")
    entries = {each.findtext("{*}id").rpartition(":")[2]: each for each in feed}
    incidents = fleet.report["incidents"]
    assert {each["status"] for each in incidents} == {*SECTIONS}
    assert entries.keys() == {each["id"] for each in incidents}
    for incident in incidents:
        page.goto(f"{fleet.url}/{incident_path('toy', incident['id'])}")
        entry, report = entries[incident["id"]], page.text_content(".report pre")
        summary, on_page = entry.findtext("{*}summary"), page.inner_text(".summary")
        statuses = {
            page.get_attribute(".crumbs .status", "data-incident-status"),
            entry.find("{*}category[@scheme]").get("term"),
        }
        assert statuses == {incident["status"]}
        ratio = incident["ratio"]
        factor = max(ratio, 1 / ratio)
        size = f"{factor:.1f}×" if factor > 1.995 else f"{abs(ratio - 1) * 100:.0f} %"
        wanted = [f"{size} {'slower' if ratio > 1 else 'faster'}"]
        wanted += [incident[key][:10] for key in ("fixed_at", "eased_at") if incident[key]]
        if incident["now"]:
            wanted += [page.inner_text(".today > span"), f"at {incident['now']['revision'][:10]}"]
        for text in (on_page, report, summary):
            assert [each for each in wanted if each not in text] == []
        for course in filter(None, page.locator(".course").all_inner_texts()):
            assert f"`{course}`" in report

    page.goto(f"{fleet.url}/index.html")
    for incident in (each for each in incidents if each["status"] != "improved"):
        listed = f"#{SECTIONS[incident['status']]} [data-incident='{incident['id']}']"
        assert page.locator(listed).count() == 1


def test_a_row_that_was_fixed_says_that_it_regressed_again(fleet, page):
    (fixed,) = (each for each in fleet.report["incidents"] if each["status"] == "fixed")
    assert (fixed["now"]["regressed_again"], fixed["now"]["later"]) == (
        True,
        pytest.approx(3, 0.05),
    )
    assert fixed["releases"] == ["1.1", "2.0"]
    page.goto(f"{fleet.url}/index.html")
    assert "regressed again since" in page.inner_text(f"[data-incident='{fixed['id']}']")
    page.locator(f"[data-incident='{fixed['id']}'] a").click()
    assert "regressed again by 3.0×" in page.inner_text("tr:has-text('fast · py311')")


def test_a_report_tells_a_noisy_row_from_a_level_one(toy, page):
    toy.suite("""
        import os, toy
        def track_it(row):
            with open(os.environ["TRACE"], "a+") as file:
                calls = file.tell()
                file.write("." * (row == "noisy"))
            return {"hit": toy.COST, "level": 1, "noisy": toy.COST + 9 * (calls * 7 % 5)}[row]
        track_it.params = ["hit", "level", "noisy"]
        track_it.max_rounds = 3
    """)
    toy.stepwatch("run", toy.commit(10), toy.commit(30))
    toy.stepwatch("publish")
    (incident,) = toy.json("detect")["incidents"]
    page.goto((toy.folder / "stepwatch-site" / incident_path("toy", incident["id"])).as_uri())
    level, noisy = (f"`suite.track_it({name!r})`" for name in ("level", "noisy"))
    assert f"No change found in {level}. Too noisy to tell: {noisy}." in page.text_content(
        ".report pre"
    )


def test_a_shared_search_opens_on_incidents_tiles_and_commits(fleet, page):
    hit = {x["after"] for x in fleet.report["changes"] if x["params"].get("bar") == "'tqdm'"}
    wanted = {x["id"] for x in fleet.report["incidents"] if x["after"] in hit and x["ratio"] > 1}
    page.goto(f"{fleet.url}/index.html?q=tqdm")
    assert found(page) == wanted
    expect(page.locator("article:visible").first).to_be_in_viewport()
    assert set(page.locator(".grid li:visible b").all_inner_texts()) == {"time_fit"}
    page.locator(".grid li:visible a").first.click()
    wait_for_charts(page)
    assert all("bar='tqdm'" in x for x in page.locator("figcaption > b").all_inner_texts())

    page.go_back()
    for words in ("refresh the bar", fleet.main[TQDM_AT].id[:8]):
        page.get_by_role("searchbox").fill(words)
        expect(page.locator("#revisions .rev")).to_have_text([fleet.main[TQDM_AT].id[:10]])
        assert len(found(page)) == 1
    page.get_by_role("searchbox").fill("no such thing")
    expect(page.locator(".empty")).to_be_visible()
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("tqdm")
    assert found(page) == wanted


def test_cards_give_the_other_rows_and_can_be_sorted_and_new_ones_stand_out(fleet, page):
    page.goto(f"{fleet.url}/index.html")
    assert "solver='aXb', model='y|z'" in page.inner_text("article:has(h3:has-text('rich'))")
    assert page.locator("article:has(.new:visible) .rev").all_inner_texts() == ["1.2", "2.0"]
    page.get_by_role("button", name="Newest first").click()
    page.reload()
    days = page.locator("article .day").all_inner_texts()
    assert (len(days), days) == (3, sorted(days, reverse=True))
    page.clock.set_fixed_time(time.time() + 8 * DAY / 1000)
    page.reload()
    assert page.locator(".new:visible").count() == 0


def test_a_retired_runner_raises_no_banner_and_counts_no_benchmark_twice(fleet, browser):
    with strict_page(browser, viewport={"width": 360, "height": 700}) as page:
        page.clock.set_fixed_time(time.time() + 20 * DAY / 1000)
        page.goto(f"{fleet.url}/index.html")
        assert page.inner_text(".verdict p").startswith("8 benchmarks on 3 runners")
        quiet = page.locator(".quiet strong").all_inner_texts()
        assert sorted(text.split()[0] for text in quiet) == ["fast", "laptop", "slow"]
        expect(page.locator("article .size").first).to_be_in_viewport()
        retired = page.locator("details .grid .status").all_text_contents()
        assert set(retired) == {"No longer measured"}
        tile = page.locator(".group:has-text('on fast') li:has-text('time_fit')")
        assert (tile.locator(".name").text_content(), tile.locator(".drawn").inner_text()) == (
            FIT.name,
            "bar='tqdm' · 1 of 3 series",
        )
        cut = "(all) => all.filter((each) => each.scrollWidth > each.clientWidth).length"
        assert page.locator(".grid .name > *").evaluate_all(cut) == 0


def test_a_runners_noise_is_that_of_late(store, page):
    for index in range(150):
        noise = 0.11 if index >= 120 else 0.02
        store.write(index, {f"time_{i}": store.noisy(1 + i, noise) for i in range(8)})
    store.toy.stepwatch("publish")
    page.goto((store.toy.folder / "stepwatch-site/runners.html").as_uri())
    assert float(page.inner_text("td strong").strip("± %")) == pytest.approx(11, abs=2.5)


def test_stores_with_no_config_have_their_own_titles_and_feeds(toy):
    feeds = []
    for name, first in (("alpha/results", 0), ("beta", 100), ("beta", 90)):
        store = AsvStore(toy.root / name)
        for index in range(first, first + 3):
            store.write_suite(index, started=EPOCH + len(feeds) * 1000 * HOUR + index)
        toy.stepwatch("publish", "--results", store.folder)
        feed = ET.parse(toy.folder / "stepwatch-site/feed.xml")
        feeds.append((feed.findtext("{*}title").split()[-1], feed.findtext("{*}id")))
    assert [title for title, _ in feeds] == ["alpha", "beta", "beta"]
    assert feeds[0][1] != feeds[1][1] == feeds[2][1]


def test_the_commands_of_a_script_name_it(bare, page):
    commits = [bare.commit(sleeping(seconds)) for seconds in (0.01, 0.01, 0.1)]
    (bare.repo / "my job.py").write_text("import toy\ntoy.work()\n")
    bare.stepwatch("run", commits[0], commits[2], "--script", "my job.py", "-b", "time_work")
    bare.logged("batch")
    bare.stepwatch("publish", "--results", bare.results, "--out", bare.root / "site")
    page.goto((bare.root / "site/index.html").as_uri())
    _, *words = shlex.split(page.inner_text("article .command code"))
    assert bare.json(*words)["culprits"][0]["revision"] == commits[2]
    page.locator(".grid a[href]").first.click()
    page.locator("select[aria-label=From]").select_option(commits[0])
    assert shlex.split(page.inner_text(".range code"))[-2:] == ["--script", "my job.py"]
