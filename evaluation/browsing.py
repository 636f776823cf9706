"""What a visitor of a published site waits for.

    python evaluation/browsing.py SITE [--trials N]

The site is served on loopback without compression. Each trial starts a browser profile with an
empty cache, stays on the front page for three seconds, and opens two benchmarks. Another profile
goes straight to a benchmark. A chart counts as usable once it has been drawn and the page has
answered a frame later.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import Browser, Page, sync_playwright

BYTES_WITHOUT_PLOTLY = """() => ['navigation', 'resource']
    .flatMap((kind) => performance.getEntriesByType(kind))
    .filter(({name}) => !name.includes('plotly'))
    .reduce((sum, each) => sum + each.transferSize, 0)"""
NOTE_WHEN_READY = """(function look() {
    const ready = document.querySelector('.plot .js-line, .totals');
    requestAnimationFrame(ready ? () => (window.readyAt = performance.now()) : look);
})()"""


def seconds_until_ready(page: Page, address: str) -> float:
    page.goto(address, wait_until="commit")
    return page.wait_for_function("window.readyAt", polling=200).json_value() / 1000


def trial(browser: Browser, home: str) -> dict[str, float]:
    with browser.new_context() as context:
        page = context.new_page()
        page.add_init_script(NOTE_WHEN_READY)
        page.goto(home)
        figures = {"front page, kB before plotly": page.evaluate(BYTES_WITHOUT_PLOTLY) / 1000}
        links = page.eval_on_selector_all(".grid a[href]", "links => links.map((a) => a.href)")
        page.wait_for_timeout(3000)
        figures["first chart, s"] = seconds_until_ready(page, links[0])
        figures["another chart, s"] = seconds_until_ready(page, links[-1])
        figures["comparison, s"] = seconds_until_ready(page, f"{home}compare.html")
    with browser.new_context() as context:
        page = context.new_page()
        page.add_init_script(NOTE_WHEN_READY)
        figures["chart from a direct link, s"] = seconds_until_ready(page, links[0])
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("site", type=Path)
    parser.add_argument("--trials", type=int, default=5)
    arguments = parser.parse_args()
    command = [sys.executable, "-m", "stepwatch", "serve", "--port", "0", "--out", arguments.site]
    server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    try:
        words = server.stdout.readline().split()
        if not words:
            sys.exit(f"There is no site at {arguments.site}. Build it with `stepwatch publish`.")
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            trials = [trial(browser, words[1]) for _ in range(arguments.trials)]
    finally:
        server.terminate()
    print("| | median | worst |")
    for name in trials[0]:
        figures = [each[name] for each in trials]
        print(f"| {name} | {statistics.median(figures):.3g} | {max(figures):.3g} |")


if __name__ == "__main__":
    main()
