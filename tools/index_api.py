"""Add each name and parameter of the API page to a built site's search, as an entry with that name for its title.

Quarto indexes a page by its top sections. Those of the API page are so long that any short page outranks them.
"""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path

PAGE = Path(__file__).parent.parent / "nbs/reference/api.md"
ADDRESS = "reference/api.html"


def named_texts(page: str) -> Iterator[tuple[str, str, str]]:
    """Each documented name, the path of the entry that holds it, and its description. Parameters come last."""
    entries = re.findall(
        r"^#{3,4} (\S+)\n(.*?)(?=^#{2,4} |\Z)", re.sub(r"(?s)```.*?```", "", page), re.M | re.S
    )
    for path, body in entries:
        yield path.rpartition(".")[2], path, body.strip().partition("\n\n")[0]
    for path, body in entries:
        for names, text in re.findall(r"^- `(.*?)`(.*(?:\n  .*)*)", body, re.M):
            for name in names.split(", "):
                yield name, path, f"{name}{text}"


def search_entries(page: str) -> list[dict[str, str]]:
    """The entries, in the form of Quarto's search.json."""
    return [
        {
            "objectID": f"{path}:{name}",
            "href": f"{ADDRESS}#{path}",
            "title": name,
            "section": path,
            "text": text.replace("`", ""),
        }
        for name, path, text in named_texts(page)
    ]


if __name__ == "__main__":
    index = Path(sys.argv[1], "search.json")
    others = [own for own in json.loads(index.read_bytes()) if not own["href"].startswith(ADDRESS)]
    others.append({"objectID": ADDRESS, "href": ADDRESS, "title": "API reference", "section": "", "text": ""})
    index.write_text(json.dumps(search_entries(PAGE.read_text(encoding="utf-8")) + others), encoding="utf-8")
