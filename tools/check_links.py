"""Fail if a built site has a broken link or anchor, or loads anything from another host.

Links to other sites are not followed.
"""

import sys
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit


class Page(HTMLParser):
    """The anchors that a page offers, and the addresses that it uses with their tags."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.anchors: set[str | None] = set()
        self.addresses: set[tuple[str, str]] = set()
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.anchors |= {value for name, value in attrs if name == "id" or (tag, name) == ("a", "name")}
        self.addresses |= {(tag, value) for name, value in attrs if name in ("href", "src") and value}


def fault(tag: str, address: str, path: Path, site: Path, pages: dict[Path, Page]) -> str:
    """What is wrong with one address on the page at `path`, if anything."""
    parts = urlsplit(address)
    if parts.scheme or parts.netloc:
        return "loaded from another host" if parts.netloc and tag != "a" else ""
    target = (path.parent / unquote(parts.path)).resolve() if parts.path else path
    target = target / "index.html" if target.is_dir() else target
    if not target.is_relative_to(site) or not target.exists():
        return "no such file in the site"
    if parts.fragment and target in pages and unquote(parts.fragment) not in pages[target].anchors:
        return "no such anchor"
    return ""


def problems(site: Path) -> list[str]:
    """What is wrong, a line for each."""
    site = site.resolve()
    pages = {path: Page(path) for path in sorted(site.rglob("*.html"))}
    found = [] if site / "index.html" in pages else ["index.html is missing"]
    for path, page in pages.items():
        for tag, address in sorted(page.addresses):
            if wrong := fault(tag, address, path, site, pages):
                found.append(f"{path.relative_to(site)}: {address}: {wrong}")
    return found


if __name__ == "__main__":
    sys.exit("\n".join(problems(Path(sys.argv[1]))) or None)
