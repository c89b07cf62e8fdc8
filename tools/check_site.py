"""Serve a built site, and fail if its search misleads or if it reads badly on a phone."""

import shutil
import sys
from collections.abc import Iterator
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from typing import Any

from playwright.sync_api import Page, sync_playwright

PHONE = 390
PHONE_HEIGHT = 700  # what a phone's browser leaves of its screen
SMALLEST_TYPE = 11  # px
# The card is a table, whose cells can wrap. Nothing in it may scroll sideways or be set in small type.
LEGIBLE = """(card, smallest) => card.querySelector('table') !== null && [card, ...card.querySelectorAll('*')].every(
    part => part.scrollWidth <= part.clientWidth + 1 && parseFloat(getComputedStyle(part).fontSize) >= smallest)"""
SEARCHES = {
    "monotone": "eprc.PatternScorecard",
    "to_sql": "to_sql",
    "ByClass": "eprc.ByClass",
    "min_recall": "eprc.",
}


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *arguments: Any) -> None:
        """Requests are not worth a line each."""


def search_problems(page: Page, address: str) -> Iterator[str]:
    """Names whose API entry is not the search's first result."""
    for query, entry in SEARCHES.items():
        page.goto(address)
        page.locator("#quarto-search input").fill(query)
        first = page.locator(".search-result-link").first.get_attribute("href") or ""
        if "reference/api.html" not in first or entry not in first.partition("#")[2]:
            yield f"A search for {query} puts {first} first"


def front_page_problems(page: Page, address: str) -> Iterator[str]:
    """What a visitor with a phone would miss."""
    page.goto(address)
    link = page.locator("main a[href*='01_tutorial']").first.bounding_box()
    if not link or link["y"] + link["height"] > PHONE_HEIGHT:
        yield "The front page's first screen has no link to the tutorial"
    card = page.locator(".cell-output").first
    if not card.evaluate(LEGIBLE, SMALLEST_TYPE):
        yield "The front page's card is cut, or in small type"


def problems(page: Page, site: Path, address: str) -> list[str]:
    """What is wrong, a line for each."""
    found = list(search_problems(page, address))
    page.set_viewport_size({"width": PHONE, "height": PHONE_HEIGHT})
    found += front_page_problems(page, address)
    for name in sorted(path.relative_to(site).as_posix() for path in site.rglob("*.html")):
        page.goto(f"{address}/{name}")
        if (width := page.evaluate("document.documentElement.scrollWidth")) > PHONE:
            found.append(f"{name} is {width} px wide on a screen of {PHONE}")
    return found


if __name__ == "__main__":
    site = Path(sys.argv[1])
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=site))
    Thread(target=server.serve_forever, daemon=True).start()
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=offline)
        wrong = problems(browser.new_page(), site, f"http://127.0.0.1:{server.server_port}")
    sys.exit("\n".join(wrong) or None)
