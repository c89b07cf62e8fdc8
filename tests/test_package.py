import os
import re
import shutil
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

import eprc


def python(code, **options):
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True, **options
    ).stdout


def test_every_public_name_loads():
    assert all(getattr(eprc, name) is not None for name in dir(eprc))
    assert set(eprc.__all__) <= set(dir(eprc)) and "PatternScorecard" in eprc.__all__


def test_the_names_of_the_api_page_are_reached_from_a_bare_import():
    page = (Path(__file__).parent.parent / "tools/api_outline.md").read_text(encoding="utf-8")
    first = ["eprc.evidence", "eprc.explain", "eprc.export.sql", "eprc.models.base", "eprc.workbench"]
    names = [*first, *re.findall(r"^@ (.*)", page, re.M)]
    assert python(f"import eprc; print(len([{', '.join(names)}]))").strip() == str(len(names))


def test_no_modules_import_each_other_in_a_circle():
    graph = grimp.build_graph("eprc", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules - {"eprc"}}
    assert len(list(TopologicalSorter(imports).static_order())) >= len(imports) > 100


def test_fitting_loads_no_plotting_or_development_library():
    code = (
        "import sys, eprc; eprc.PatternScorecard, eprc.EPRCClassifier, eprc.load_model; print(*sys.modules)"
    )
    assert not {"matplotlib", "ipywidgets", "nbdev", "fastcore", "dask", "sqlglot"} & set(
        python(code).split()
    )


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    """A file stands where each cache folder would go, which stops the superuser too."""
    shutil.copytree(
        Path(eprc.__file__).parent, tmp_path / "eprc", ignore=shutil.ignore_patterns("__pycache__")
    )
    blocked = tmp_path / "eprc" / "core" / "__pycache__"
    blocked.touch()
    environment = os.environ | dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    code = "import eprc.core.runs as r; print(r.__file__, r.first_of_each_run(r.np.arange(4), r.np.array([7, 8, 7])))"
    assert (
        python(code, cwd=tmp_path, env=environment).strip() == f"{tmp_path / 'eprc' / 'core/runs.py'} [0 1 0]"
    )
