"""The tutorial, the workbench and the widgets in a real JupyterLab, driven by mouse and keyboard."""

import json
import os
import posixpath
import re
import secrets
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

playwright = pytest.importorskip("playwright.sync_api")
pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="there is no chromium on PATH")
expect = playwright.expect

ROOT, TUTORIAL = Path(__file__).parent.parent, "nbs/guide/01_tutorial.ipynb"
PATIENCE = 180  # seconds; on a fresh machine the tutorial's first fit waits for the compiler
MORE_CELLS = [
    """import eprc
rows, labels = eprc.example.machines(1500, share=0.1)
rows.index = [f"m{number}" for number in rows.index[::-1]]
written = ["heat > 70 and vibration > 5", "heat <= 50", "vibration > 6", "vibration <= 4", "heat > 80"]
five_lines = eprc.PatternScorecard(5, require=written).fit(rows, labels)
eprc.explore(five_lines, rows, labels)""",
    """three = labels.mask((labels == "working") & (rows["heat"].to_numpy() < 55), "idle")
three_classes = eprc.PBC4cipClassifier(5, max_depth=3, random_state=0, pos_label="failed").fit(rows, three)
eprc.explore(three_classes, rows, three).set(label="idle")""",
    """# with no font that has Japanese
from unittest.mock import patch
with patch("eprc.plots.look._families_for", return_value=([], False)):
    japanese = eprc.widgets.measures(rows, labels.replace({"failed": "故障"}))
japanese""",
    "eprc.widgets.threshold(rows, labels, max_patterns=3)",
    "eprc.widgets.mixing(rows, labels)",
    """import time
from eprc.core.progress import progress
from eprc.widgets.panel import Panel, slider
for _ in progress(range(15), "Dawdling"):
    time.sleep(0.4)""",
    "Panel(lambda figure, wait: time.sleep(wait) or {}, wait=slider([0, 1.5], 0))",
]


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """The address that `make lab` opens, in a private copy of the notebooks, served on the loopback interface."""
    tmp_path = tmp_path_factory.mktemp("lab")
    shutil.copytree(ROOT / "nbs", tmp_path / "checkout/nbs")
    notebook = json.loads((ROOT / TUTORIAL).read_text(encoding="utf-8"))
    for cell in notebook["cells"]:
        cell.get("outputs", []).clear()
    blank = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
    notebook["cells"] += [blank | {"id": f"more{at}", "source": code} for at, code in enumerate(MORE_CELLS)]
    (tmp_path / "checkout" / TUTORIAL).write_text(json.dumps(notebook))
    arguments = shlex.split(re.search(r"\tjupyter lab (.*)", (ROOT / "Makefile").read_text())[1])
    settings = tmp_path / "config/lab/user-settings/@jupyterlab"
    for name, values in {
        "notebook-extension/tracker": {"windowingMode": "none"},
        "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    }.items():
        (settings / name).parent.mkdir(parents=True)
        (settings / f"{name}.jupyterlab-settings").write_text(json.dumps(values))
    token = secrets.token_hex()
    private = {f"JUPYTER_{name.upper()}_DIR": str(tmp_path / name) for name in ("config", "data", "runtime")}
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"]
    with (tmp_path / "log").open("w") as log:
        server = subprocess.Popen(
            [sys.executable, "-m", "jupyterlab", *arguments, *options, "--LabApp.extension_manager=readonly"],
            cwd=tmp_path / "checkout",
            env=os.environ | private | {"JUPYTER_TOKEN": token, "IPYTHONDIR": str(tmp_path / "ipython")},
            stdout=log,
            stderr=log,
        )
    try:
        deadline = time.monotonic() + PATIENCE
        while not (found := re.search(r"http://127\.0\.0\.1:[1-9]\d*", (tmp_path / "log").read_text())):
            assert server.poll() is None and time.monotonic() < deadline, (tmp_path / "log").read_text()
            time.sleep(0.2)
        yield f"{found[0]}/lab/tree/{TUTORIAL}?token={token}"
    finally:
        server.terminate()
        server.wait(30)


@pytest.fixture(scope="module")
def page(lab):
    """The tutorial with all its cells run, in a browser that can resolve no name but the loopback address."""
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=offline)
        page = browser.new_page(viewport={"width": 1400, "height": 1100})
        page.set_default_timeout(PATIENCE * 1000)
        expect.set_options(timeout=30_000)
        page.goto(lab)
        page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
        )
        page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells').then(() => null)")
        assert page.locator("[data-mime-type$='jupyter.error'], .ansi-red-fg").all_inner_texts() == []
        page.set_default_timeout(30_000)
        yield page
        browser.close()


def cell_with(page, text):
    return page.locator(".jp-CodeCell", has_text=text).first


@pytest.fixture
def workbench(page):
    """The workbench of a card of five lines, as it opens."""
    workbench = cell_with(page, "five_lines").locator(".eprc-workbench")
    workbench.get_by_role("button", name="Undo all changes").click()
    expect(workbench).to_contain_text("The model is unchanged.")
    return workbench


def test_the_tutorial_prints_no_warning(page):
    assert page.locator("[data-mime-type$='jupyter.stderr']").all_inner_texts() == []


def test_the_tutorials_workbench_hands_back_what_it_shows(page):
    workbench = page.locator(".eprc-workbench").first
    headline, picture = workbench.locator("b", has_text="rows flagged"), workbench.locator("img")
    expect(workbench).to_contain_text("The model is unchanged.")
    drawn, size = (
        picture.get_attribute("src"),
        int(re.search(r"of (\d+) patterns on", workbench.inner_text())[1]),
    )

    workbench.get_by_role("checkbox").nth(1).click()  # the first is "reverse"
    expect(workbench).to_contain_text(f"{size - 1} of {size} patterns on")
    expect(picture).not_to_have_attribute("src", drawn)

    workbench.get_by_label("alert budget").select_option(label="2%")
    expect(headline).to_contain_text(re.compile(r"flagged \(([01](\.\d+)?|2)%\)"))
    alerts, cell = (
        re.search(r"([\d,]+) of", headline.inner_text())[1],
        cell_with(page, "edited = workbench.model"),
    )
    cell.locator(".cm-content").click()
    page.keyboard.press("Control+Enter")
    expect(cell).to_contain_text(f"{size - 1} patterns flag {alerts} patients")


def test_a_threshold_dragged_while_the_kernel_is_busy_is_the_one_released(page, workbench):
    handle, ticks = workbench.locator(".noUi-handle"), workbench.get_by_role("checkbox")
    ticks.evaluate_all("ticks => ticks.slice(1, 4).forEach(tick => tick.click())")
    box = handle.bounding_box()
    page.mouse.move(box["x"] + 5, box["y"] + 5)
    page.mouse.down()
    page.mouse.move(box["x"] + 60, box["y"] + 5)
    released = int(workbench.locator(".widget-readout").inner_text().replace("−", "-"))
    page.mouse.up()
    expect(workbench).to_contain_text(f"2 of 5 patterns on, flagging at {released} or more.")


def test_a_typed_threshold_is_used(page, workbench):
    workbench.locator(".widget-readout").fill("7")
    page.keyboard.press("Enter")
    expect(workbench).to_contain_text("flagging at 7 or more.")


def test_rows_open_beside_their_pattern_with_pages_and_the_users_index(workbench):
    workbench.get_by_role("button", name="Rows", exact=True).nth(2).click()
    rows, hide = workbench.locator(".eprc-rows"), workbench.get_by_role("button", name="Hide")
    first = rows.locator("tbody th").first
    expect(first).to_have_text(re.compile(r"^m\d+$"))
    assert 0 < rows.bounding_box()["y"] - hide.bounding_box()["y"] < 80
    name = first.inner_text()
    rows.get_by_role("button", name="Next").click()
    expect(first).not_to_have_text(name)
    hide.click()
    workbench.get_by_label("row", exact=True).fill(name)
    workbench.get_by_label("row", exact=True).press("Enter")
    expect(workbench).to_contain_text(f"Row {name} is")


def test_a_narrow_window_leaves_the_patterns_room(page, workbench):
    page.set_viewport_size({"width": 1024, "height": 768})
    page.wait_for_function("bench => bench.offsetWidth < 800", arg=workbench.element_handle())
    widths = workbench.locator(".eprc-pattern > :last-child").evaluate_all(
        "all => all.map(one => one.offsetWidth)"
    )
    page.set_viewport_size({"width": 1400, "height": 1100})
    assert len(widths) == 6 and min(widths) > 220


def test_weights_against_have_their_sign_and_an_explanation_names_both_classes(page):
    workbench = cell_with(page, "three_classes").locator(".eprc-workbench")
    expect(workbench.locator(".eprc-figures").nth(1)).to_contain_text("idle-0.")
    expect(workbench).to_contain_text(re.compile("the lead of failed over (idle|working)"))


def test_a_widget_redraws_and_its_levels_follow_its_goal(page):
    cell = cell_with(page, "eprc.widgets.threshold(rows")
    cell.get_by_label("goal").select_option(label="min_recall")
    expect(cell.locator(".widget-readout")).to_have_text("90%")
    drawn = cell.locator("img").get_attribute("src")
    cell.locator(".noUi-handle").press("ArrowRight")
    expect(cell.locator(".widget-readout")).to_have_text("95%")
    expect(cell.locator("img")).not_to_have_attribute("src", drawn)


def test_a_widget_says_that_it_is_working(page):
    cell = cell_with(page, "wait=slider")
    cell.locator(".noUi-handle").press("ArrowRight")
    expect(cell.locator(".jp-OutputArea")).to_contain_text("Working…")
    expect(cell.locator(".jp-OutputArea")).not_to_contain_text("Working…")


def test_a_progress_bar_shows_and_then_leaves_nothing(page):
    cell = cell_with(page, "Dawdling")
    cell.locator(".cm-content").click()
    page.keyboard.press("Control+Enter")
    output = cell.locator(".jp-OutputArea")
    expect(output).to_contain_text(re.compile(r"Dawdling: +\d+%"))
    expect(output).not_to_contain_text("Dawdling")
    assert output.locator("[data-mime-type]").count() == 0


def test_a_menu_is_as_wide_as_its_longest_choice(page):
    spare_room = """menu => {
        const pen = document.createElement('canvas').getContext('2d'), style = getComputedStyle(menu);
        pen.font = `${style.fontSize} ${style.fontFamily}`;
        const longest = Math.max(...[...menu.options].map(option => pen.measureText(option.text).width));
        return menu.clientWidth - parseFloat(style.paddingLeft) - parseFloat(style.paddingRight) - longest;
    }"""
    rooms = [menu.evaluate(spare_room) for menu in cell_with(page, "widgets.mixing").locator("select").all()]
    assert len(rooms) == 3 and min(rooms) > -1


def test_the_browser_draws_the_text_that_no_font_here_has(page):
    image = cell_with(page, "japanese").locator("img")
    assert image.evaluate("image => image.decode().then(() => image.naturalWidth)") > 500
    assert "故障" in image.evaluate("image => fetch(image.src).then(answer => answer.text())")


def test_every_link_of_the_tutorial_opens(page):
    links = page.locator(".jp-NotebookPanel").first.locator(
        ".jp-RenderedMarkdown a:not(.jp-InternalAnchorLink)"
    )
    cells = json.loads((ROOT / TUTORIAL).read_text(encoding="utf-8"))["cells"]
    prose = "".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")
    targets = re.findall(r"\]\(([^)#]+)", prose)
    assert len(targets) == links.count() > 0
    for at, target in enumerate(targets):
        if "://" not in target:
            links.nth(at).click()
            opened = "path => jupyterapp.shell.currentWidget?.context?.path === path"
            page.wait_for_function(opened, arg=posixpath.normpath(f"nbs/guide/{target}"), timeout=60_000)
            page.evaluate("jupyterapp.shell.currentWidget.context.ready")
            expect(page.locator(".jp-Document h1:visible").first).not_to_contain_text("ten-minute")
            assert page.locator(".jp-Dialog").all_inner_texts() == []
            page.evaluate(
                "path => jupyterapp.commands.execute('docmanager:open', {path}).then(() => null)", TUTORIAL
            )
