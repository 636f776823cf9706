"""Compare and Releases: what they open on, and the numbers behind their verdicts."""

import random
import re

import pytest
from playwright.sync_api import expect
from support.fleet_store import ANCIENT, COMMITS, FIT, RELEASES, SLOW_NIGHT, TQDM_AT, true_value

SECONDS = {"s": 1, "ms": 1e-3}


def test_a_bisection_changes_neither_the_headline_nor_what_the_pages_open_on(fleet, page):
    page.goto(f"{fleet.url}/index.html")
    assert page.inner_text("h1") == fleet.headline_before
    assert "of 3 series" in page.inner_text(".group:has-text('on laptop') li:has-text('time_fit')")
    page.get_by_role("link", name="Releases").click()
    expect(page.locator(".heat thead th")).to_have_text(
        [re.compile(f"^{x}") for x in ("Series", *RELEASES)]
    )
    page.get_by_role("link", name="Compare", exact=True).click()
    expect(page.locator("h1")).to_have_text("Compare 2.0 with 2.1")
    options = page.locator("select[aria-label=Before] option").all_inner_texts()
    assert [text.split()[0] for text in options] == sorted([*RELEASES, "1.2"], reverse=True)


def test_a_release_is_compared_with_the_commit_that_has_another_releases_tag(fleet, page):
    page.goto(f"{fleet.url}/compare.html?a=1.0&b={fleet.main[TQDM_AT + 2].id}")
    expect(page.locator(".totals li").first).to_have_text("1 worse")
    assert page.inner_text(".command code").endswith("compare 1.0 2.0 --releases --env py311")


@pytest.mark.parametrize("seed", range(3))
def test_the_numbers_beside_a_verdict_are_the_true_levels_and_bear_it_out(fleet, page, seed):
    chance = random.Random(seed)
    page.goto(f"{fleet.url}/compare.html?q=time_fit&show=all")
    page.get_by_role("combobox", name="Measured").select_option(label="main on fast · py311")
    expect(page.locator("h1")).to_contain_text(fleet.main[-1].id[:10])
    address = page.url
    for _ in range(4):
        ends = chance.sample([SLOW_NIGHT, chance.randrange(ANCIENT, SLOW_NIGHT), COMMITS - 1], 2)
        page.goto(f"{address}&a={fleet.main[ends[0]].id}&b={fleet.main[ends[1]].id}")
        for row in FIT.rows():
            line = page.locator("tbody tr", has_text=row.params[0])
            said = re.findall(r"([\d.]+) (m?s)", line.locator(".levels").inner_text())
            before, after = (float(number) * SECONDS[unit] for number, unit in said)
            assert after / before == pytest.approx(
                true_value(row, ends[1]) / true_value(row, ends[0]), rel=0.03
            )
            verdict = line.locator(".status").inner_text()
            assert ("slower" in verdict, "faster" in verdict) == (
                after > before * 1.05,
                before > after * 1.05,
            )
            if factor := re.match(r"([\d.]+)×", verdict):
                assert float(factor[1]) == pytest.approx(max(after / before, before / after), 0.04)
