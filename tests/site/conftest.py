from types import SimpleNamespace

import pytest
from playwright.sync_api import expect
from support import fleet_store
from support.browser import chromium, strict_page
from support.toy import Toy

expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with strict_page(browser) as page:
        yield page
        assert page.locator("main img").count() == 0


@pytest.fixture(scope="session")
def fleet(tmp_path_factory):
    """The site of a generated store, after a bisection."""
    toy = Toy(tmp_path_factory.mktemp("fleet"))
    history = fleet_store.build(toy)
    headline = toy.stepwatch("detect").stdout.splitlines()[0]
    fleet_store.visit(toy, history)
    toy.stepwatch("publish")
    folder = toy.folder / "stepwatch-site"
    facts = {"folder": folder, "url": folder.as_uri(), "report": toy.json("detect")}
    return SimpleNamespace(toy=toy, headline_before=headline, **facts, **vars(history))
