"""Drop live-widget outputs from notebooks, so that the site shows each widget's first picture."""

import sys

import nbformat

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


def still_widgets(path: str) -> None:
    """Rewrite one notebook without its widget views, widget state and progress bars."""
    notebook = nbformat.read(path, as_version=nbformat.NO_CONVERT)
    notebook.metadata.pop("widgets", None)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [
                output
                for output in cell.outputs
                if WIDGET_VIEW not in output.get("data", {}) and output.get("name") != "stderr"
            ]
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        still_widgets(argument)
