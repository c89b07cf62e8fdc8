"""Prepare a copy of nbs/ for Quarto: the reading order, the API page, and nbdev's pass over each notebook."""

import json
import os
import re
import shutil
import symtable
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from nbdev.serve import proc_nbs

ROOT = Path(__file__).parent.parent
PAGES = (".ipynb", ".md")
API_SETTINGS = "---\ntitle: API reference\nbody-classes: api\ntoc-depth: 3\nfrom: markdown-smart\n---\n\n"


def is_page(path: Path) -> bool:
    """Whether the site takes a file, given by its path inside nbs/."""
    return not any(part[0] in "._" for part in path.parts)


def list_internals(nbs: Path) -> str:
    """A table for each folder of the plumbing, with each notebook's title and summary."""
    folders: dict[str, list[str]] = {}
    for path in sorted(filter(is_page, (path.relative_to(nbs) for path in nbs.glob("internals/**/*.ipynb")))):
        opening = "".join(json.loads((nbs / path).read_text(encoding="utf-8"))["cells"][0]["source"])
        title, summary = (" ".join(re.findall(rf"^{mark} (.*)", opening, re.M)) for mark in "#>")
        summary = re.sub(r"\[(.*?)\]\(.*?\)", r"\1", summary)  # its links start from another folder
        folder = ".".join(["eprc", *path.parts[1:-1]])
        folders.setdefault(folder, []).append(f"| [{title}](../{path.as_posix()}) | {summary} |")
    return "\n\n".join(
        "\n".join([f"## {name}", "", "| | |", "|--|----|", *rows]) for name, rows in sorted(folders.items())
    )


def reading_order(nbs: Path) -> Any:
    """The sidebar with its patterns expanded. Every page but the internals must stand in it exactly once."""
    sidebar = yaml.safe_load((nbs / "sidebar.yml").read_text(encoding="utf-8"))
    paths = [path.relative_to(nbs) for path in nbs.rglob("*") if path.suffix in PAGES]
    pages = sorted(path for path in paths if is_page(path) and path.parts[0] != "internals")
    listed = []
    for part in sidebar["website"]["sidebar"]["contents"]:
        if "contents" in part:
            part["contents"] = [p.as_posix() for glob in part["contents"] for p in pages if p.match(glob)]
        listed += part.get("contents", [part.get("href")])
    if astray := [page.as_posix() for page in pages if listed.count(page.as_posix()) != 1]:
        raise SystemExit(f"nbs/sidebar.yml must list each page once, and does not list these once: {astray}")
    return sidebar


def for_site(cells: list[Any]) -> Iterator[Any]:
    """A notebook's cells, all open but for the kernels. An import follows those, so the open code runs."""
    module = re.search(r"^#\| default_exp (\S+)", "\n".join("".join(cell["source"]) for cell in cells), re.M)
    for cell in cells:
        source = "".join(cell["source"]).replace("](../CHANGELOG.md)", "](reference/changelog.md)")
        code, exported = re.subn(r"^#\| exports?\n", "", source, flags=re.M)
        if not (exported and module and cell["cell_type"] == "code"):
            yield cell | {"source": source}
        elif not re.search(r"^@kernel", code, re.M):
            yield cell | {"source": f"#| classes: exported\n{code}"}
        else:
            names = ", ".join(sorted(defined_names(code)))
            yield cell | {"source": f'#| code-fold: true\n#| code-summary: "Show the compiled code"\n{code}'}
            line = f"from eprc.{module[1].removesuffix('.__init__')} import {names}"
            yield cell | {"id": f"{cell['id']}-names", "source": line, "outputs": []}


def defined_names(code: str) -> set[str]:
    """The names that a cell defines or imports at its top level."""
    symbols = symtable.symtable(code, "cell", "exec").get_symbols()
    return {symbol.get_name() for symbol in symbols if symbol.is_assigned() or symbol.is_imported()}


def api_for_site(page: str) -> str:
    """The API page with short headings, whose anchors are the full names."""
    page = re.sub(r"^### (\S+\.(\w+))$", r"### \2 {#\1}", page.partition("# API reference\n")[2], flags=re.M)
    return API_SETTINGS + re.sub(r"^#### (\S+\.(\w+\.\w+))$", r"#### `\2` {#\1}", page, flags=re.M)


def stage(work: Path) -> None:
    """Leave what Quarto needs in work/_proc."""
    nbs = shutil.copytree(ROOT / "nbs", work / "nbs", ignore=shutil.ignore_patterns(".*", "__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", work)
    shutil.copy(ROOT / "CHANGELOG.md", nbs / "reference/changelog.md")
    (nbs / "sidebar.yml").write_text(yaml.safe_dump(reading_order(nbs)), encoding="utf-8")
    api = nbs / "reference/api.md"
    api.write_text(api_for_site(api.read_text(encoding="utf-8")), encoding="utf-8")
    index = nbs / "reference/internals.md"
    index.write_text(f"{index.read_text(encoding='utf-8')}\n{list_internals(nbs)}\n", encoding="utf-8")
    for path in nbs.rglob("*.ipynb"):
        notebook = json.loads(path.read_text(encoding="utf-8"))
        notebook["cells"] = list(for_site(notebook["cells"]))
        path.write_text(json.dumps(notebook), encoding="utf-8")
    os.chdir(work)
    # nbdev names each page without its number, which would give two pages the same file.
    for path in proc_nbs(n_workers=0).rglob("*.ipynb"):
        text = re.sub(r"output-file: \S+\.html", "", path.read_text(encoding="utf-8"), count=1)
        path.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    stage(Path(sys.argv[1]).resolve())
