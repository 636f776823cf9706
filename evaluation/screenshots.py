"""Screenshots of a published site.

    python evaluation/screenshots.py SITE OUT [PAGE...] [--looks light dark phone] [--height N]

A PAGE is an address within the site. By default: each kind of page, with the first incident and
the first benchmark of the front page.
"""

import argparse
import re
import shutil
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

LOOKS = {
    "light": {"viewport": {"width": 1280, "height": 800}, "color_scheme": "light"},
    "dark": {"viewport": {"width": 1280, "height": 800}, "color_scheme": "dark"},
    "phone": {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True},
}
ALL_DRAWN = """() => document.querySelector('h1, [role=alert]')
    && !document.querySelector('#chart:empty')
    && [...document.querySelectorAll('.plot')].every((plot) => plot.data)"""


def usual_pages(page: Page, site: Path) -> list[str]:
    page.goto((site / "index.html").as_uri())
    links = [page.query_selector(f"a[href^={start}]") for start in ("incidents", "benchmark")]
    linked = [link.get_attribute("href") for link in links if link]
    return ["index.html", *linked, "compare.html", "releases.html", "runners.html"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("site", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("pages", nargs="*")
    parser.add_argument("--looks", nargs="+", choices=LOOKS, default=list(LOOKS))
    parser.add_argument("--height", type=int, default=3000, help="the most pixels of a page")
    arguments = parser.parse_args()
    site = arguments.site.resolve()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for look in arguments.looks:
            page = browser.new_page(**LOOKS[look])
            page.on("pageerror", lambda error: print("error:", error))
            for number, address in enumerate(arguments.pages or usual_pages(page, site)):
                page.goto(f"{site.as_uri()}/{address}")
                page.wait_for_function(ALL_DRAWN)
                path = arguments.out / f"{number}-{re.split('[./]', address)[0]}-{look}.png"
                clip = {"x": 0, "y": 0, **page.viewport_size, "height": arguments.height}
                page.screenshot(path=path, full_page=True, clip=clip)
                print(path)
            page.close()


if __name__ == "__main__":
    main()
