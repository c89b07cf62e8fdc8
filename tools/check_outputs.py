"""Fail if a notebook that is meant for reading holds output on standard error, which Jupyter paints red."""

import json
import sys
from pathlib import Path


def problems(path: Path) -> list[str]:
    """What one notebook wrote to standard error. The internals may show a warning on purpose."""
    cells = [] if "internals" in path.parts else json.loads(path.read_bytes())["cells"]
    return [
        f"{path}, cell {cell['id']}, wrote to standard error: {''.join(output['text']).strip()}"
        for cell in cells
        for output in cell.get("outputs", [])
        if output.get("name") == "stderr"
    ]


if __name__ == "__main__":
    paths = [
        own
        for given in map(Path, sys.argv[1:])
        for own in (given.rglob("*.ipynb") if given.is_dir() else [given])
    ]
    sys.exit("\n".join(line for path in paths for line in problems(path)) or None)
