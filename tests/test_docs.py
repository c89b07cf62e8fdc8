import ast
import importlib
import json
import re
import shutil
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest

import eprc

ROOT = Path(__file__).parent.parent
PAGES = [
    page for folder in ("guide", "book", "howto") for page in sorted((ROOT / "nbs" / folder).glob("*.ipynb"))
]
LESSONS = [page for page in PAGES if page.parent.name == "book"]
EVERY_PAGE = [
    page
    for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("nbs/**/*.md"), *ROOT.glob("nbs/**/*.ipynb")])
    if ".ipynb_checkpoints" not in page.parts
]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
each_lesson = pytest.mark.parametrize("page", LESSONS, ids=lambda page: page.stem)


@pytest.fixture
def tool(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools")
    return importlib.import_module


@pytest.mark.parametrize(
    ("html", "fault"),
    [
        ('<a href="b/c%20d.html#there">', None),
        ('<p id="here"><a href="#here"><a href="./"><a href="https://example.org/x">', None),
        (f'<img src="data:image/png;base64,{"A" * 400}">', None),
        ('<a href="gone.html">', "no such file"),
        ('<img src="gone.png">', "no such file"),
        ('<a href="../">', "no such file"),
        ('<a href="b/c%20d.html#nowhere">', "no such anchor"),
        ('<script src="https://example.org/x.js"></script>', "another host"),
    ],
)
def test_the_link_checker(tool, tmp_path, html, fault):
    (tmp_path / "b").mkdir()
    (tmp_path / "b/c d.html").write_text('<h2 id="there"><a href="../index.html">')
    (tmp_path / "index.html").write_text(html)
    assert [fault in line for line in tool("check_links").problems(tmp_path)] == [True] * bool(fault)


def test_the_api_page_has_every_public_name(tool):
    page = tool("api_page").api_page()
    names = [f"eprc.{name}" for name in dir(eprc) if callable(getattr(eprc, name))]
    for module in (eprc.plots, eprc.widgets, eprc.baselines):
        names += [f"{module.__name__}.{name}" for name in module.__all__ if callable(getattr(module, name))]
    assert [name for name in names if f"### {name}\n" not in page] == []
    assert "- `n_trees` · int, default=150" in page
    assert not re.search(r"^\s*-{4,}$| at 0x", page, re.M)


def test_the_examples_of_the_api_page_run_when_copied(tool, capsys):
    page = tool("api_page").api_page()
    examples = re.findall(r"\*\*Example\*\*\n\n```python\n(.*?)```", page, re.S)
    assert len(examples) > 5
    for example in examples:
        exec(example, {})
        assert capsys.readouterr().out, example


def test_the_search_has_an_entry_for_each_name_and_parameter(tool):
    entries = tool("index_api").search_entries(tool("api_page").api_page())
    found = {(entry["title"], entry["href"].partition("#")[2]) for entry in entries}
    assert {("to_sql", "eprc.export.sql.to_sql"), ("monotone", "eprc.PatternScorecard")} <= found


def cells_of(page):
    return [cell | {"source": "".join(cell["source"])} for cell in json.loads(page.read_bytes())["cells"]]


def links_in(prose):
    """The files that some Markdown links to, outside code."""
    targets = re.findall(r"\]\(([^)#\s]+)", re.sub(r"(?s)```.*?```|`[^`\n]*`", "", prose))
    return [target for target in targets if "://" not in target]


def test_every_link_names_a_file_that_jupyterlab_opens():
    broken = []
    for page in EVERY_PAGE:
        if page.suffix == ".md":
            prose = page.read_text(encoding="utf-8")
        else:
            prose = "\n".join(cell["source"] for cell in cells_of(page) if cell["cell_type"] == "markdown")
        for link in links_in(prose):
            target = (page.parent / link).resolve()
            if target not in EVERY_PAGE:
                broken.append(f"{page.relative_to(ROOT)}: {link}")
    assert broken == []


@pytest.mark.parametrize(("page", "following"), list(pairwise(LESSONS)), ids=lambda page: page.stem[:2])
def test_a_lesson_ends_with_a_link_to_the_next(page, following):
    last = cells_of(page)[-1]
    assert last["cell_type"] == "markdown" and links_in(last["source"])[-1:] == [following.name]


def open_code(page, tool):
    """The cells of code that the site shows without a click."""
    cells = [cell for cell in tool("stage_docs").for_site(cells_of(page)) if cell["cell_type"] == "code"]
    hidden = re.compile(r"^#\| (code-fold|hide|default_exp|echo: false)\b", re.M)
    return [cell for cell in cells if not hidden.search(cell["source"])]


@each_page
def test_the_open_code_of_a_page_is_a_whole_program(page, tool):
    program = "\n".join(cell["source"] for cell in open_code(page, tool))
    compile(program, page.name, "exec")
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--select", "F821", "-"]
    result = subprocess.run(command, input=program, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def test_a_lesson_with_a_folded_kernel_runs_when_copied(tool):
    page = ROOT / "nbs/book/04_items.ipynb"
    program = "\n".join(cell["source"] for cell in open_code(page, tool))
    assert "@kernel" in page.read_text(encoding="utf-8") and "@kernel" not in program
    exec(program, {"__name__": "__main__"})


@each_lesson
def test_a_lesson_asserts_each_exercise_and_its_examples_show_something(page):
    cells = [
        own for own in cells_of(page) if own["cell_type"] == "code" and not own["source"].startswith("#|")
    ]
    exercises = [
        at for at, cell in enumerate(cells) if re.search(r"^panel = .*widgets\.", cell["source"], re.M)
    ]
    assert exercises
    for start, stop in pairwise([*exercises, None]):
        answers = [cell["source"] for cell in cells[start + 1 : stop]]
        assert any("panel" in answer and "assert " in answer for answer in answers), cells[start]["source"]
    defines = ast.FunctionDef | ast.ClassDef | ast.Import | ast.ImportFrom
    examples = [cell for cell in cells if not isinstance(ast.parse(cell["source"]).body[-1], defines)]
    assert [cell["source"] for cell in examples if not cell["outputs"]] == []


def test_standard_error_is_found_in_a_notebook_and_none_is_stored(tool, tmp_path):
    problems, path = tool("check_outputs").problems, tmp_path / "page.ipynb"
    path.write_text(
        json.dumps({"cells": [{"id": "a", "outputs": [{"name": "stderr", "text": ["Careful"]}]}]})
    )
    assert "Careful" in problems(path)[0]
    assert [line for page in PAGES for line in problems(page)] == []


def test_a_page_outside_the_reading_order_stops_the_build(tool, tmp_path):
    shutil.copy(ROOT / "nbs/sidebar.yml", tmp_path)
    (tmp_path / "stray.md").touch()
    with pytest.raises(SystemExit, match="stray"):
        tool("stage_docs").reading_order(tmp_path)


def test_the_build_refuses_without_quarto(tmp_path):
    command = [shutil.which("bash"), ROOT / "tools/build_docs.sh"]
    result = subprocess.run(command, env={"PATH": str(tmp_path)}, capture_output=True, text=True)
    assert result.returncode == 1 and "needs Quarto" in result.stderr


def test_a_widget_leaves_its_still_and_a_progress_bar_nothing(tool, tmp_path):
    stills, path = tool("still_widgets"), tmp_path / "page.ipynb"
    live = {stills.WIDGET_VIEW: {"model_id": "1"}, "text/plain": "widget"}
    outputs = [{"data": live}, {"data": live | {"image/png": "AA=="}}]
    path.write_text(json.dumps({"metadata": {}, "cells": [{"outputs": outputs}]}))
    stills.still_widgets(path)
    kept = json.loads(path.read_text())["cells"][0]["outputs"]
    assert kept == [{"data": {"text/plain": "widget", "image/png": "AA=="}}]
