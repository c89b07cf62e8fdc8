"""Drop live-widget outputs from notebooks, so that the site shows each widget's still picture."""

import json
import sys
from pathlib import Path

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


def still_widgets(path: str) -> None:
    """Rewrite one notebook without its widget views, widget state and standard error."""
    notebook = json.loads(Path(path).read_text(encoding="utf-8"))
    notebook["metadata"].pop("widgets", None)
    for cell in notebook["cells"]:
        for output in list(cell.get("outputs", [])):
            forms = output.get("data", {})
            blank = forms.pop(WIDGET_VIEW, None) and forms.keys() <= {"text/plain"}
            if blank or output.get("name") == "stderr":
                cell["outputs"].remove(output)
    text = json.dumps(notebook, indent=1, sort_keys=True, ensure_ascii=False)
    Path(path).write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        still_widgets(argument)
