"""The tutorial in a real JupyterLab, driven by mouse and keyboard."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

playwright = pytest.importorskip("playwright.sync_api")
pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="there is no chromium on PATH")

TUTORIAL = Path(__file__).parent.parent / "nbs/guide/01_tutorial.ipynb"
PATIENCE = 180  # seconds; on a fresh machine the tutorial's first fit waits for the compiler


@pytest.fixture
def lab(tmp_path):
    """The address of the tutorial, without its outputs, in a private JupyterLab on the loopback interface."""
    notebook = json.loads(TUTORIAL.read_text(encoding="utf-8"))
    for cell in notebook["cells"]:
        cell.get("outputs", []).clear()
    (tmp_path / TUTORIAL.name).write_text(json.dumps(notebook))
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
            [sys.executable, "-m", "jupyterlab", *options, "--LabApp.extension_manager=readonly"],
            cwd=tmp_path,
            env=os.environ | private | {"JUPYTER_TOKEN": token, "IPYTHONDIR": str(tmp_path / "ipython")},
            stdout=log,
            stderr=log,
        )
    try:
        deadline = time.monotonic() + PATIENCE
        while not (found := re.search(r"http://127\.0\.0\.1:[1-9]\d*", (tmp_path / "log").read_text())):
            assert server.poll() is None and time.monotonic() < deadline, (tmp_path / "log").read_text()
            time.sleep(0.2)
        yield f"{found[0]}/lab/tree/{TUTORIAL.name}?token={token}"
    finally:
        server.terminate()
        server.wait(30)


@pytest.fixture
def page():
    """A page in a browser that can resolve no name but the loopback address."""
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=offline)
        page = browser.new_page(viewport={"width": 1400, "height": 1100})
        page.set_default_timeout(PATIENCE * 1000)
        yield page
        browser.close()


def run_all(page, address):
    page.goto(address)
    page.wait_for_function(
        "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
    )
    page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells').then(() => null)")
    assert page.locator("[data-mime-type$='jupyter.error'], .ansi-red-fg").all_inner_texts() == []


def test_the_tutorial_runs_and_its_widgets_answer(lab, page):
    expect = playwright.expect
    expect.set_options(timeout=30_000)
    run_all(page, lab)

    workbench = page.locator(".eprc-workbench")
    headline, picture = workbench.locator("b", has_text="rows flagged"), workbench.locator("img")
    expect(workbench).to_contain_text("The model is unchanged.")
    before, drawn = headline.inner_text(), picture.get_attribute("src")
    size = int(re.search(r"of (\d+) patterns on", workbench.inner_text())[1])

    workbench.get_by_role("checkbox").nth(1).click()  # the first is "reverse"
    expect(workbench).to_contain_text(f"{size - 1} of {size} patterns on")
    expect(picture).not_to_have_attribute("src", drawn)

    workbench.get_by_label("alert budget").select_option(label="2%")
    expect(headline).to_contain_text(re.compile(r"flagged \(([01]\.\d|2\.0)%\)"))
    assert headline.inner_text() != before
    alerts = headline.inner_text().split()[0]

    workbench.get_by_text("Explain a row").click()
    workbench.get_by_role("button", name="Next missed row").click()
    expect(workbench).to_contain_text("is hypothyroid, and is predicted negative")

    cell = page.locator(".jp-CodeCell", has_text="edited = workbench.model")
    cell.locator(".cm-content").click()
    page.keyboard.press("Control+Enter")
    expect(cell).to_contain_text(f"{size - 1} patterns flag {alerts} patients")

    stage = page.locator(".jp-CodeCell", has_text="eprc.widgets.selection")
    drawn = stage.locator("img").get_attribute("src")
    stage.locator(".noUi-handle").press("ArrowRight")
    expect(stage.locator(".widget-readout")).to_have_text("20%")
    expect(stage.locator("img")).not_to_have_attribute("src", drawn)
