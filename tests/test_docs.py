import importlib
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import eprc

ROOT = Path(__file__).parent.parent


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
    page = tool("api_page").expand_api((ROOT / "nbs/reference/api.qmd").read_text(encoding="utf-8"))
    names = [f"eprc.{name}" for name in dir(eprc) if callable(getattr(eprc, name))]
    for module in (eprc.plots, eprc.widgets, eprc.baselines):
        names += [f"{module.__name__}.{name}" for name in module.__all__ if callable(getattr(module, name))]
    assert [name for name in names if f"{{#{name}}}" not in page] == []
    assert "`max_patterns` · int, default=10\n:   " in page
    assert not re.search(r"^\s*-{4,}$| at 0x", page, re.M)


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
