"""The published site, in a real browser."""

import re
import shlex
import time
import xml.etree.ElementTree as ET
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect
from support import observatory
from support.browser import downloaded_csv, drag, plotted, strict_page
from support.observatory import BROKE_AT, FIXED_AT, HOSTILE, SLOW_NIGHT, SLOWER_AT
from support.stores import commit_id
from support.toy import Toy

from stepwatch.report.links import file_name, incident_path


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    toy = Toy(tmp_path_factory.mktemp("site"))
    commits = observatory.build(toy)
    toy.stepwatch("publish")
    folder = toy.folder / "stepwatch-site"
    (incident,) = toy.json("detect")["incidents"]
    facts = {"commits": commits, "incident": incident, "trials": toy.logged("trial")}
    return SimpleNamespace(toy=toy, folder=folder, url=folder.as_uri(), **facts)


def benchmark_url(site, name, view=""):
    return f"{site.url}/benchmark.html?project=loader&name={file_name(name)}{view}"


@contextmanager
def served(toy, folder):
    server = toy.start("serve", "--port", "0", "--out", folder)
    try:
        yield server.stdout.readline().split()[1]
    finally:
        server.terminate()
        server.communicate()


def test_the_front_page_tells_all_without_javascript(site, browser):
    with strict_page(browser, java_script_enabled=False) as page:
        page.goto(f"{site.url}/index.html")
        assert page.inner_text("h1") == "3 open regressions in 2 projects."
        card = page.locator("article", has_text="time_work")
        for text in ("2.0× slower", "10 ms → 20 ms", site.commits[5][:10], HOSTILE, "render"):
            assert text in card.inner_text()
        assert card.locator("svg .after").count() == 1
        assert "--project loader" in page.locator("article", has_text="time_odd").inner_text()
        assert "Fixed" in page.inner_text(".rows")

        tiles = page.locator(".group", has_text="cpu-1").locator("li").all()
        assert {t.locator("b").inner_text(): t.locator(".status").inner_text() for t in tiles} == {
            "time_featurize": "Regressed",
            "time_odd": "Failing",
            "time_load": "Improved",
            **dict.fromkeys(["time_merge", "time_decode", "time_tokenize"], "Steady"),
            "time_stream": "Skipped",
            "time_unwritten": "Never measured",
        }


def test_a_search_is_restored_and_a_quiet_runner_is_called_out_later(site, page):
    page.goto(f"{site.url}/index.html")
    assert page.locator(".notice:visible").count() == 0
    page.get_by_role("searchbox").fill("RENDER")
    assert page.locator("article:visible h3").all_inner_texts() == ["suite.time_work"]
    page.get_by_role("searchbox").clear()
    page.get_by_role("searchbox").blur()
    page.keyboard.press("/")
    page.keyboard.type("gpu stream")
    page.clock.set_fixed_time(time.time() + 5 * 86_400)
    page.reload()
    assert page.locator(".grid li:visible b").all_inner_texts() == ["time_stream"]
    page.get_by_role("searchbox").clear()
    assert "gpu-1 has gone quiet. It last measured loader 5 days ago" in page.inner_text("main")
    page.get_by_role("link", name="Runners").click()
    runner = page.locator(".runner", has_text="gpu-1")
    for text in ("Card 80GB", "80 GB", "Gone quiet", "±"):
        expect(runner).to_contain_text(text, use_inner_text=True)


def test_an_incident_shows_the_culprit_the_trail_and_the_flame_graph(site, page):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(f"{site.url}/index.html")
    page.locator("article").get_by_role("link", name="time_work").click()
    assert page.url == f"{site.url}/{incident_path('toy', site.incident['id'])}"
    assert plotted(page)[0][0]["y"] == pytest.approx([0.01, 0.01, 0.02, 0.02])

    assert "--project" not in page.inner_text(".actions")
    visited = {r["revision"][:10] for t in site.trials for r in t["rounds"].values()}
    assert set(page.locator(".trail .rev").all_inner_texts()) == visited
    assert page.inner_text(".guilty .rev") == site.commits[5][:10]
    assert page.inner_text(".diff .added").split() == ["+", "redraw()"]

    frame = page.locator(".flame").get_by_role("button", name="render")
    expect(frame).to_have_class("more suspect")
    assert "0 → 10 calls" in frame.get_attribute("title")
    assert frame.bounding_box()["width"] > 100
    page.get_by_role("button", name="Before").click()
    assert frame.bounding_box()["width"] == 0
    page.go_back()
    expect(frame).to_be_visible()
    page.get_by_role("button", name="After").press("Tab")
    page.keyboard.press("ArrowDown")
    expect(page.locator(".flame li li > button").first).to_be_focused()
    page.keyboard.press("Tab")
    assert page.locator(".flame :focus").count() == 0

    page.get_by_role("button", name="Copy report").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == page.text_content(".report pre")


def test_a_benchmark_has_cpu_beside_gpu_with_levels_events_and_phases(site, page):
    page.goto(benchmark_url(site, "weights.Load.time_load"))
    traces, layout = plotted(page)
    titles = page.locator("figure:has(.stage) figcaption > b").all_inner_texts()
    assert sorted(titles) == ["device='cpu' · cpu-1", "device='cuda' · gpu-1"]
    named = {trace["name"]: trace["x"] for trace in reversed(traces) if "name" in trace}
    assert named.pop("measured") == [*range(observatory.NIGHTS)]
    assert named == {"changes": [SLOWER_AT, FIXED_AT], "hardware": [25], "dependencies": [5]}
    levels = [traces[0]["y"][night] for night in (0, SLOWER_AT, FIXED_AT)]
    assert levels == pytest.approx([0.12, 0.32, 0.12], rel=0.05)
    assert {"v2.0", "<b>calls</b>"} <= {each["text"] for each in layout["annotations"]}
    bars, layout = plotted(page, 3)
    assert (layout["barmode"], [each["name"] for each in bars]) == (
        "stack",
        ["read", "apply", "other"],
    )
    assert bars[1]["y"][SLOWER_AT] == pytest.approx(0.3, rel=0.1)
    assert sum(each["y"][SLOW_NIGHT] for each in bars) == pytest.approx(0.12, rel=0.03)


def test_a_slow_night_shows_in_what_was_measured_and_not_in_the_level(site, page):
    page.goto(benchmark_url(site, "weights.Load.time_load", "&machine=cpu-1&p.how='mmap'"))
    assert plotted(page)[0][1]["y"][SLOW_NIGHT] > 0.16
    for name in ("Log", "Date"):
        page.get_by_role("button", name=name).click()
    page.reload()
    traces, layout = plotted(page)
    true = [0.32 if SLOWER_AT <= night < FIXED_AT else 0.12 for night in range(observatory.NIGHTS)]
    assert traces[0]["y"] == pytest.approx(true, rel=0.03)
    assert (layout["yaxis"]["type"], layout["xaxis"]["type"]) == ("log", "date")


def test_a_dragged_range_gives_a_bisect_command_that_works(site, page):
    page.goto(f"{site.url}/benchmark.html?project=toy&name={file_name('suite.time_work')}")
    drag(page, 0.8, 2.2)
    command = shlex.split(page.inner_text(".range code"))
    assert command[:3] == ["stepwatch", "bisect", f"{site.commits[4]}..{site.commits[5]}"]
    page.reload()
    assert shlex.split(page.inner_text(".range code")) == command

    assert site.toy.json(*command[1:])["culprits"][0]["revision"] == site.commits[5]


def test_failures_are_reached_by_keyboard_and_stay_text(site, page):
    view = f"&from={commit_id(1)}"
    page.goto(benchmark_url(site, "text.time_odd", view))
    traces, _ = plotted(page)
    assert next(t["x"] for t in traces if t.get("name") == "failed")[0] == BROKE_AT
    page.locator(".stage").focus()
    page.keyboard.press("Home")
    page.keyboard.press("Shift+ArrowRight")
    assert f"Change {BROKE_AT}" in page.inner_text(".inspector")
    assert f"failed (exception): ValueError: {HOSTILE}" in page.inner_text(".inspector")
    link = page.get_attribute(".inspector .rev", "href")
    assert link == observatory.COMMIT_URL + commit_id(BROKE_AT)
    assert HOSTILE in page.text_content(".failures pre")
    assert HOSTILE in page.inner_text("pre.card")
    words = shlex.split(page.inner_text(".range code"))
    assert words[-2:] == ["--project", "loader"]
    assert words[4].replace("\\", "") == f"^text.time_odd({HOSTILE!r})$"


def test_many_parameters_are_narrowed_and_download_as_csv(site, page):
    page.goto(benchmark_url(site, "weights.Shards.time_merge"))
    expect(page.locator(".legend:has(+ .stage) li")).to_have_count(4)
    page.get_by_role("button", name="all", exact=True).click()
    expect(page.locator(".legend:has(+ .stage) li")).to_have_count(12)
    rows = [row for row in downloaded_csv(page) if row["metric"] == "value"]
    assert len(rows) == 12 * observatory.NIGHTS
    assert "shards=8, kind='=1+1'" in {row["params"] for row in rows}
    assert all(0.005 < float(row["value"]) < 0.1 for row in rows)


def test_growth_is_drawn_log_log_with_its_exponent(site, page):
    page.goto(benchmark_url(site, "text.Featurize.time_featurize"))
    (last, first), layout = plotted(page, 1)
    assert layout["xaxis"]["type"] == layout["yaxis"]["type"] == "log"
    assert last["x"] == [10, 100, 1000]
    assert [last["y"][2], first["y"][2]] == pytest.approx([10, 0.1], rel=0.1)
    assert float(page.inner_text("b:has-text('exponent')").split()[1]) == pytest.approx(2, abs=0.02)


def test_compare_and_releases_judge_by_changes_and_not_by_a_slow_night(site, page):
    page.goto(f"{site.url}/releases.html?q=cpu+mmap")
    page.get_by_label("Measured", exact=True).last.select_option(label="commits on cpu-1 · e")
    row = page.locator("tbody tr")
    expect(row).to_have_count(1)
    tones = [cell.get_attribute("class") for cell in row.locator("td").all()]
    assert tones == [None, None, None, "worse", "better", None]

    row.locator(".worse a").click()
    expect(page.locator(".totals li").first).to_have_text("1 worse")
    assert "× slower" in page.inner_text("tbody tr")
    page.get_by_role("button", name="Swap").click()
    expect(page.locator("tbody tr")).to_contain_text("× faster")
    page.locator("select[aria-label=Before]").select_option(commit_id(SLOW_NIGHT))
    page.reload()
    expect(page.locator(".totals li")).to_contain_text(["0 worse", "0 better", "20 unchanged"])


def test_every_page_fits_a_phone_in_the_dark_below_a_sub_path(site, browser):
    (site.toy.folder / "index.html").write_text("")
    phone = {"viewport": {"width": 360, "height": 700}, "color_scheme": "dark"}
    pages = sorted(path.name for path in site.folder.glob("*.html"))
    pages.append(incident_path("toy", site.incident["id"]))
    pages[0] += f"?project=loader&name={file_name('text.time_odd')}"
    with served(site.toy, site.toy.folder) as address, strict_page(browser, **phone) as page:
        assert address.startswith("http://127.0.0.1:")
        for each in pages:
            page.goto(f"{address}stepwatch-site/{each}")
            page.wait_for_selector(".plot .point" if each.startswith(("ben", "inc")) else "h1")
            assert page.evaluate("document.documentElement.scrollWidth") == 360, each
            assert page.locator("main img").count() == 0
        expect(page.locator("body")).to_have_css("color-scheme", "dark")
        page.get_by_role("button", name="light and dark").click()
        page.reload()
        expect(page.locator("body")).to_have_css("color-scheme", "light")


def test_the_feed_and_the_badge_are_well_formed(site):
    feed = ET.parse(site.folder / "feed.xml")
    links = [link.get("href") for link in feed.findall("{*}entry/{*}link")]
    pages = {path.relative_to(site.folder) for path in site.folder.glob("incidents/*/*")}
    assert sorted(links) == sorted(f"https://example.invalid/site/{page}" for page in pages)
    assert any(HOSTILE in each.text for each in feed.findall("{*}entry/{*}summary"))
    assert "3 regressions" in ET.parse(site.folder / "badge.svg").getroot().get("aria-label")


def test_a_site_without_regressions_does_not_look_healthy_once_its_runner_is_dead(store, page):
    for index in range(8):
        store.write(index, {HOSTILE: 1.0, "time_a": store.noisy(1)}, machine="a&b")
    store.toy.stepwatch("publish", "--results", store.folder)
    folder = store.toy.folder / "stepwatch-site"
    page.goto((folder / "index.html").as_uri())
    assert page.inner_text("h1") == "No open regression in 8 revisions."
    expect(page.locator(".verdict")).to_have_class("verdict good stale")
    page.get_by_role("link", name=HOSTILE).click()
    assert plotted(page)[0][0]["y"] == [1] * 8
    assert page.inner_text("h1") == HOSTILE


def test_two_revisions_within_a_gradual_change_differ_by_their_share_of_it(store, page):
    for index in range(50):
        store.write_suite(index, first=1.02 ** min(max(index - 10, 0), 30))
    store.toy.stepwatch("publish")
    folder = store.toy.folder / "stepwatch-site"
    page.goto(f"{(folder / 'compare.html').as_uri()}?a={commit_id(15)}&b={commit_id(30)}")
    expect(page.locator("tbody tr").first).to_contain_text(re.compile(r"3[3-6] % slower"))
