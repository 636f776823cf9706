"""A revision has one value, and a change one size: on every page, and in `detect --json`."""

import re
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect
from support.browser import downloaded_csv, plotted
from support.stores import commit_id, write_nights
from support.toy import Toy

from stepwatch.report.links import file_name, incident_path
from stepwatch.report.wording import quantity

NIGHTS, STEP_AT, EASED_AT, CREEP = 50, 10, 40, range(16, 36)
RELEASES = (0, STEP_AT - 1, STEP_AT, 25, EASED_AT - 1, NIGHTS - 1)
STEPPED, CREEPING = "time_0", "time_1"


def cost(name, commit, night=None):
    if name == STEPPED:
        return 0.015 if commit >= EASED_AT else 0.03 if commit >= STEP_AT else 0.01
    return 0.2 * 1.02 ** (sum(each <= commit for each in CREEP) * (name == CREEPING))


def slowness(night):
    return 1.6 if 7 <= night < 13 or night >= NIGHTS - 3 else 1


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    """A step that is partly taken back, creep in another row, and a runner with slow spells."""
    toy = Toy(tmp_path_factory.mktemp("story"))
    store = toy.root / "store"
    write_nights(store, NIGHTS, cost, slowness, width=6, tags=lambda x: [f"v{x}"] * (x in RELEASES))
    toy.stepwatch("publish", "--results", store)
    report = toy.json("detect", "--results", store)
    changes = [each for each in report["changes"] if each["cause"] == "code"]
    url = (toy.folder / "stepwatch-site").as_uri()
    return SimpleNamespace(url=url, changes=changes, incidents=report["incidents"])


def charted(page, story, name):
    """A row's levels and what was measured, by revision."""
    page.goto(f"{story.url}/benchmark.html?name={file_name(name)}")
    traces, _ = plotted(page)
    revisions = [*map(commit_id, range(NIGHTS))]
    return [dict(zip(revisions, trace["y"], strict=True)) for trace in traces[:2]]


def compared(page, url, name, before, after):
    page.goto(f"{url}/compare.html?a={before}&b={after}&q={name}&show=all")
    row = page.locator("tbody tr")
    return row.locator(".levels").inner_text(), row.locator("td").nth(1).inner_text().strip()


def printed(*levels):
    return " → ".join(quantity(each, "seconds") for each in levels)


def size_of(ratio):
    factor = max(ratio, 1 / ratio)
    return f"{factor:.1f}×" if factor > 1.995 else f"{abs(ratio - 1) * 100:.0f} %"


@pytest.mark.parametrize("name", [STEPPED, CREEPING, "time_2"])
def test_chart_hover_csv_and_tile_give_the_true_level_whatever_the_runner_did(story, page, name):
    levels, measured = charted(page, story, name)
    nights = range(NIGHTS)
    # Along creep, the errors of twenty nights add up to about 7 %.
    leeway = 0.15 if name == CREEPING else 0.06
    assert [*levels.values()] == pytest.approx([cost(name, x) for x in nights], rel=leeway)
    assert [*measured.values()] == pytest.approx([cost(name, x) * slowness(x) for x in nights], 0.1)
    level, stored = (printed(each[commit_id(NIGHTS - 1)]) for each in (levels, measured))
    hover = page.inner_text(".legend:has(+ .stage)")
    assert re.search(rf"level {level}\s+measured {stored}", hover)
    assert {row["revision"]: float(row["value"]) for row in downloaded_csv(page)} == levels
    page.goto(f"{story.url}/index.html")
    assert page.inner_text(f".grid li:has-text('{name}') p > :last-child") == level


def test_chart_and_compare_page_give_each_change_as_the_json_does(story, page):
    found = sorted((x["benchmark"], x["kind"], x["gradual"]) for x in story.changes)
    step, fix = ((STEPPED, kind, False) for kind in ("regression", "improvement"))
    assert found == [fix, step, (CREEPING, "regression", True)]
    for change in story.changes:
        name, ends = change["benchmark"], (change["before"], change["after"])
        levels, _ = charted(page, story, name)
        assert [levels[end] for end in ends] == pytest.approx(change["levels"], rel=1e-9)
        in_the_table = page.locator("td:has(> strong)").all_inner_texts()
        values, verdict = compared(page, story.url, name, *ends)
        assert values == printed(*change["levels"])
        assert verdict.startswith(size_of(change["ratio"]))
        assert "(" in verdict
        assert any(text.startswith(verdict) for text in in_the_table)


def test_an_incident_gives_the_charts_levels_and_what_is_left_today(story, page):
    alarms = [each for each in story.incidents if each["alarms"]]
    assert sorted(each["benchmarks"] for each in alarms) == [[STEPPED], [CREEPING]]
    for incident in alarms:
        (name,), now = incident["benchmarks"], incident["now"]
        levels, _ = charted(page, story, name)
        was, then, today = (
            levels[x] for x in (incident["before"], incident["after"], now["revision"])
        )
        assert (today, today / was) == pytest.approx((now["value"], now["ratio"]), rel=1e-9)
        left = f"{size_of(now['ratio'])} slower"
        assert compared(page, story.url, name, incident["before"], now["revision"])[1].startswith(
            left
        )

        page.goto(f"{story.url}/index.html")
        card = page.locator(f"[data-incident='{incident['id']}'] .size")
        assert left in card.locator("strong").inner_text()
        assert printed(was, today) in card.inner_text()
        page.goto(f"{story.url}/{incident_path('toy', incident['id'])}")
        assert left in page.inner_text("h1")
        assert printed(was, today) in page.inner_text(".summary .size")
        assert printed(was, then) in page.inner_text("#series + div")


@pytest.mark.parametrize("against", ["previous", "first"])
def test_the_heat_map_divides_the_charts_levels(story, page, against):
    for name in (STEPPED, CREEPING, "time_2"):
        levels, _ = charted(page, story, name)
        page.goto(f"{story.url}/releases.html?q={name}&against={against}")
        cells = page.locator("tbody td")
        expect(cells).to_have_count(len(RELEASES))
        for place, (night, text) in enumerate(zip(RELEASES, cells.all_inner_texts(), strict=True)):
            base = RELEASES[max(place - 1, 0) * (against == "previous")]
            before, after = (levels[commit_id(each)] for each in (base, night))
            assert text.strip().endswith(printed(after))
            is_changed = cost(name, base) != cost(name, night)
            assert (size_of(after / before) in text) == is_changed


def test_the_runners_slow_spells_are_on_its_own_page(story, page):
    page.goto(f"{story.url}/runners.html")
    assert int(re.search(r"(\d+) % longer", page.inner_text(".speed"))[1]) == pytest.approx(
        60, abs=6
    )


def test_exact_counts_are_printed_as_they_are(toy, page):
    toy.suite("import toy\ndef track_it():\n    return toy.COST\n")
    counts = (5, 47, 263, 264, 0)
    commits = [toy.commit(count) for count in counts]
    toy.stepwatch("run", *commits)
    toy.stepwatch("publish")
    url = (toy.folder / "stepwatch-site").as_uri()
    page.goto(f"{url}/benchmark.html?name={file_name('suite.track_it')}")
    assert plotted(page)[0][0]["y"] == [*counts]
    assert "measured" not in page.inner_text(".legend:has(+ .stage)")
    said = [
        compared(page, url, "track_it", commits[a], commits[b])
        for a, b in ((0, 1), (0, 2), (2, 3), (2, 4), (4, 0))
    ]
    assert said == [
        ("5 → 47", "9.4× higher"),
        ("5 → 263", "52.6× higher"),
        ("263 → 264", "Within the threshold"),
        ("263 → 0", "lower"),
        ("0 → 5", "higher"),
    ]
