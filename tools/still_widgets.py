"""Drop live-widget outputs from notebooks, so that the site shows each widget's still picture."""

import sys

import nbformat

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


def still_widgets(path: str) -> None:
    """Rewrite one notebook without its widget views, widget state and progress bars."""
    notebook = nbformat.read(path, as_version=nbformat.NO_CONVERT)
    notebook.metadata.pop("widgets", None)
    for cell in notebook.cells:
        for output in list(cell.get("outputs", [])):
            forms = output.get("data", {})
            blank = forms.pop(WIDGET_VIEW, None) and forms.keys() <= {"text/plain"}
            if blank or output.get("name") == "stderr":
                cell.outputs.remove(output)
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        still_widgets(argument)
