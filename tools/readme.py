"""Write README.md from nbs/index.ipynb, with links that work in the repository."""

import re
from pathlib import Path
from typing import Any

import nbformat

ROOT = Path(__file__).parent.parent


def markdown(cell: Any) -> str:
    """One cell as Markdown. A code cell is followed by what it printed."""
    if cell.cell_type == "markdown":
        return re.sub(r"\]\((?!https?://|#)", "](nbs/", cell.source).replace("nbs/../", "")
    if cell.source.startswith("#| hide"):
        return ""
    code, printed = cell.source, ""
    for output in cell.outputs:
        printed += output.get("text") or output.data["text/plain"]
        if output.output_type == "execute_result":  # a script, unlike a notebook, must print its last line
            code = re.sub(r"(.+)\Z", r"print(\1)", code)
    return f"```python\n{code}\n```" + (f"\n\n```text\n{printed.rstrip()}\n```" if printed else "")


if __name__ == "__main__":
    cells = nbformat.read(ROOT / "nbs/index.ipynb", as_version=4).cells
    parts = ["<!-- Generated from nbs/index.ipynb by `make export`. -->", *filter(None, map(markdown, cells))]
    (ROOT / "README.md").write_text("\n\n".join(parts) + "\n", encoding="utf-8")
