"""A benchmark's page: its commands and files match its charts, whatever is selected."""

import random
import re
import shlex
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect
from support import fleet_store
from support.browser import downloaded_csv, drag, plotted, redrawn, wait_for_charts
from support.fleet_store import ANCIENT, FIT, OLD_SOLVE, SECOND_PARAMETER_AT, SOLVE, TQDM_AT

from stepwatch.report.links import file_name

ROWS = [row for each in (FIT, OLD_SOLVE, SOLVE, *fleet_store.PLAIN) for row in each.rows()]


def visit(page, fleet, benchmark, **view):
    query = {"project": "toy", "name": file_name(benchmark.name)}
    query |= {re.sub("^p_", "p.", key).rstrip("_"): value for key, value in view.items()}
    page.goto(f"{fleet.url}/benchmark.html?{urlencode(query, doseq=True)}")
    wait_for_charts(page)


def command(page):
    """Its range, the rows that it selects in the suite, and its other flags."""
    _, verb, ends, flag, pattern, *rest = shlex.split(page.inner_text(".range code"))
    assert (verb, flag) == ("bisect", "--bench")
    return ends.split(".."), {row.label for row in ROWS if re.search(pattern, row.label)}, rest


def titles(page):
    return page.locator("figure:has(.stage) figcaption > b").all_inner_texts()


def ends_of_chart(page, index):
    """As a reader finds them: with Home and End."""
    chart, labels = page.locator("figure:has(.stage)").nth(index), []
    for key in ("Home", "End"):
        chart.locator(".stage").press(key)
        labels.append(chart.locator(".inspector .rev").inner_text())
    return labels


def label_of(fleet, name):
    tags = {fleet.main[TQDM_AT + 2].id: "2.0", fleet.main[TQDM_AT - 5].id: "1.1"}
    return tags.get(name, name[:10])


def rows_in_chart(page, index, benchmark):
    """From its title and its legend, which between them name every parameter."""
    chart = page.locator("figure:has(.stage)").nth(index)
    names = chart.locator(".legend:has(+ .stage) li > span:not(.glyph)").all_text_contents()
    said = [f"{titles(page)[index]} {name}" for name in names]
    return {
        row.label
        for row in benchmark.rows()
        if any(all(f"{k}={v}" in text for k, v in benchmark.named(row).items()) for text in said)
    }


@pytest.mark.parametrize("seed", range(8))
def test_the_command_and_the_csv_are_those_of_the_charts(fleet, page, seed):
    chance = random.Random(seed)
    benchmark = chance.choice([FIT, SOLVE])
    filters = {
        f"p_{name}": chance.sample(values, chance.randint(1, 2))
        for name, values in zip(benchmark.param_names, benchmark.params, strict=True)
        if chance.random() < 0.7
    }
    view = {"branch": "main", "machine": ["fast", "slow"], "env": chance.choice(["py311", "*"])}
    visit(page, fleet, benchmark, **view, **filters, scale="linear")
    index = chance.randrange(len(titles(page)))
    machine, env = titles(page)[index].split(" · ")[-2:]
    low, high = plotted(page, index)[1]["xaxis"]["range"]
    start = chance.uniform(low + (high - low) * 0.3, high - 3)
    drag(page, start, min(start + chance.choice([1.2, 3, 15]), high - 0.1), index)

    index = [title.split(" · ")[-2:] for title in titles(page)].index([machine, env])
    ends, rows, flags = command(page)
    assert [label_of(fleet, each) for each in ends] == ends_of_chart(page, index)
    assert ends[0] != ends[1]
    assert (rows, flags) == (rows_in_chart(page, index, benchmark), ["--env", env])
    assert [page.input_value(f"select[aria-label={x}]") for x in ("From", "To")] == ends
    assert f"a={ends[0]}&b={ends[1]}" in page.get_attribute(".range a", "href")

    in_file = [row for row in downloaded_csv(page) if row["metric"] == "value" and row["value"]]
    traces = [trace for i in range(len(titles(page))) for trace in plotted(page, i)[0]]
    levels = [y for trace in traces if trace["mode"] == "lines+markers" for y in trace["y"]]
    measured = [y for trace in traces if trace.get("name") == "measured" for y in trace["y"]]
    assert [float(row["value"]) for row in in_file] == levels
    assert [float(row["measured"]) for row in in_file] == pytest.approx(measured, rel=1e-6)


def test_a_tight_drag_round_a_step_gives_that_step_and_back_undoes_it(fleet, page):
    visit(page, fleet, FIT, branch="main", machine="fast", env="py311", p_bar="tqdm")
    layout, step = plotted(page)[1]["xaxis"], TQDM_AT - ANCIENT
    assert fleet.main[TQDM_AT].id[:10] in layout["ticktext"][layout["tickvals"].index(step)]
    drag(page, step - 0.8, step + 0.3)
    ends = [fleet.main[TQDM_AT - 1].id, fleet.main[TQDM_AT].id]
    assert command(page)[:2] == (ends, {f"{FIT.name}('tqdm')"})
    with redrawn(page):
        page.get_by_role("button", name="'rich'", exact=True).click()
    assert len(command(page)[1]) == 2
    with redrawn(page):
        page.go_back()
    assert command(page)[:2] == (ends, {f"{FIT.name}('tqdm')"})
    with redrawn(page):
        page.go_back()
    assert plotted(page)[1]["xaxis"]["range"] == layout["range"]


def test_a_range_follows_to_another_environment_by_date_and_says_so(fleet, page):
    visit(page, fleet, FIT, branch="main", machine="fast", env="py311", p_bar="'rich'")
    drag(page, 29.6, 36.4)
    with redrawn(page):
        page.get_by_role("combobox", name="Environment").select_option("py312")
    assert command(page)[0] == [fleet.main[39].id, fleet.main[47].id]
    expect(page.locator(".range .notice")).to_contain_text("not measured on fast · py312")


def test_an_unknown_end_gives_no_command(fleet, page):
    visit(page, fleet, FIT, branch="main", from_="0123456789", to=fleet.main[40].id)
    assert "0123456789 was not measured" in page.inner_text(".notice")
    assert page.locator(".range code").count() == 0


def test_a_filter_draws_nothing_else_and_outlasts_a_change_of_environment(fleet, page):
    visit(page, fleet, FIT, branch="main", machine="fast", env="py312", p_bar="'tqdm'")
    assert (titles(page), page.inner_text(".empty p")) == ([], "No series here has bar='tqdm'.")
    with redrawn(page):
        page.get_by_role("combobox", name="Environment").select_option("py311")
    assert titles(page) == ["bar='tqdm' · fast · py311"]


def test_rows_from_before_a_second_parameter_are_drawn_only_by_themselves(fleet, page):
    place = {"branch": "main", "machine": "fast", "env": "py311"}
    visit(page, fleet, SOLVE, **place, p_model="'x'")
    assert {row["params"].count("=") for row in downloaded_csv(page)} == {2}
    with redrawn(page):
        page.get_by_role("combobox", name="Parameters").select_option("solver")
    assert rows_in_chart(page, 0, OLD_SOLVE) == {row.label for row in OLD_SOLVE.rows()}


def test_rows_that_have_nothing_in_the_range_get_no_command(fleet, page):
    ends = {"from_": fleet.main[45].id, "to": fleet.main[59].id}
    visit(page, fleet, SOLVE, machine="fast", env="py311", shape="solver", **ends)
    assert "nothing in this range" in page.inner_text(".notice")
    assert (titles(page), page.locator(".range").count()) == ([], 0)
    visit(page, fleet, SOLVE, machine="fast", env="py311", to=ends["to"])
    assert command(page)[0] == [fleet.main[SECOND_PARAMETER_AT].id, ends["to"]]


def test_a_tile_opens_on_its_series_and_that_narrowing_is_no_filter(fleet, page):
    page.goto(f"{fleet.url}/index.html")
    page.locator(".group:has-text('on slow') a:has-text('time_solve')").click()
    wait_for_charts(page)
    assert f"{SOLVE.name}('aXb', 'y|z')" in rows_in_chart(page, 0, SOLVE)
    for machine in ("old", "slow"):
        with redrawn(page):
            page.get_by_role("button", name=machine, exact=True).click()
    assert titles(page) == ["old · py38"]


def test_a_machine_that_lacks_the_environment_is_named_and_not_drawn(fleet, page):
    visit(page, fleet, FIT, branch="main", machine=["fast", "slow"], env="py312")
    assert titles(page) == ["fast · py312"]
    assert page.inner_text(".notice") == "slow has measured nothing in py312."


def test_a_late_patch_release_does_not_turn_the_date_axis_back(fleet, page):
    visit(page, fleet, FIT, branch="toy releases", p_bar="'tqdm'", axis="date")
    traces, _ = plotted(page)
    (line,) = (each for each in traces if each["mode"] == "lines+markers")
    assert (len(line["x"]), line["x"]) == (5, sorted(line["x"]))
    assert traces[1]["x"][0] > line["x"][-1]
    assert traces[1]["y"] == pytest.approx(line["y"][:1], rel=0.05)


def test_a_commit_is_found_by_its_subject_in_a_menu_that_gives_dates(fleet, page):
    visit(page, fleet, FIT, branch="main", machine="fast", env="py311")
    page.get_by_label("Find a revision: From").fill("refresh BAR")
    expect(page.locator(".matches:visible button")).to_have_text(
        [re.compile(rf"{fleet.main[TQDM_AT].id[:10]} · \d{{4}}-\d\d-\d\d · Refresh the bar")]
    )
    with redrawn(page):
        page.keyboard.press("Enter")
    assert command(page)[0] == [fleet.main[TQDM_AT].id, fleet.main[-1].id]


def test_a_failure_to_load_plotly_is_not_blamed_on_the_data(fleet, browser):
    with browser.new_context() as context:
        page = context.new_page()
        page.route("**/plotly.min.js", lambda route: route.abort())
        page.goto(f"{fleet.url}/benchmark.html?project=toy&name={file_name(FIT.name)}")
        expect(page.get_by_role("alert").first).to_contain_text("plotly.min.js did not load")
        assert downloaded_csv(page)
