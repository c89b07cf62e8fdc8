"""Write nbs/reference/api.md from its outline, with a signature and docstring for each line `@ eprc.name`.

The page is plain Markdown, so that it reads the same in JupyterLab, in the repository and on the site.
"""

import doctest
import inspect
import pkgutil
import re
import textwrap
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from docstring_parser import DocstringStyle, parse

ROOT = Path(__file__).parent.parent
OUTLINE = ROOT / "tools/api_outline.md"
HEADINGS = {"param": "Parameters", "attribute": "Attributes", "returns": "Returns", "raises": "Raises"}


def signature(name: str, value: Any) -> str:
    """How something is called, without its annotations."""
    whole = inspect.signature(value)
    kept = [p.replace(annotation=p.empty) for p in whole.parameters.values() if p.name != "self"]
    text = str(whole.replace(parameters=kept, return_annotation=whole.empty))
    return name + re.sub(r"<function (\w+) at \w+>", r"\1", text)


def prose(text: str | None) -> str:
    """A docstring's words as Markdown, with nothing outside backticks taken for a tag or a formula."""
    return re.sub(
        r"(`+).*?\1|[<$*]", lambda found: found[0] if found[1] else "\\" + found[0], text or "", flags=re.S
    )


def example(path: str, text: str) -> str:
    """A docstring's example as a program that runs when copied, with what it prints in comments."""
    module, _, name = path.rpartition(".")
    steps = doctest.DocTestParser().get_examples(text)
    lines = (
        []
        if any(re.search(rf"import .*\b{name}\b", step.source) for step in steps)
        else [f"from {module} import {name}\n"]
    )
    for step in steps:
        printed = step.want and not step.source.startswith("print(")
        lines += [
            f"print({step.source.strip()})\n" if printed else step.source,
            textwrap.indent(step.want, "# "),
        ]
    return "".join(lines)


def docstring(path: str, value: Any) -> Iterator[str]:
    """The paragraphs of a numpydoc docstring, its entries as lists."""
    body, _, examples = (inspect.getdoc(value) or "").partition("Examples\n--------\n")
    parsed, last = parse(body, DocstringStyle.NUMPYDOC), None
    yield prose(parsed.description)
    for entry in parsed.meta:
        if (heading := HEADINGS.get(entry.args[0], entry.args[0].title())) != last:
            yield f"**{heading}**"
        last, names = heading, getattr(entry, "arg_name", None) or getattr(entry, "return_name", None)
        written = re.search(rf"^{re.escape(names)} : (.*)$", body, re.M) if names else None
        kind = written[1] if written else getattr(entry, "type_name", None)
        term = " · ".join(filter(None, [names and f"`{names}`", prose(kind)]))
        text = prose(entry.description)
        yield "- " + "  \n  ".join(filter(None, [term, text.replace("\n", "\n  ")])) if term else text
    if examples:
        yield f"**Example**\n\n```python\n{example(path, examples)}```"


def source_link(value: Any) -> str:
    """A link to the notebook that exports something."""
    source = Path(inspect.getfile(inspect.unwrap(value))).read_text(encoding="utf-8")
    found = re.search(r"File to edit: \S*?nbs/(\S+\.ipynb)", source)
    return f"[Its notebook](../{found[1]})" if found else ""


def members(value: Any) -> dict[str, Any]:
    """What a class defines, with what it inherits from eprc's classes that have no entry of their own."""
    bases = [base for base in getattr(value, "__mro__", ()) if base.__module__.startswith("eprc.")]
    own = [base for base in bases if base is value or base.__name__ not in ("PatternModel", "SearchModel")]
    return {name: member for base in reversed(own) for name, member in vars(base).items()}


def entry(path: str) -> Iterator[str]:
    """The paragraphs for one function or class, and for the public members of a class."""
    value = pkgutil.resolve_name(path)
    yield f"### {path}"
    if not (inspect.isclass(value) and issubclass(value, BaseException)):
        yield f"```python\n{signature(path, value)}\n```"
    yield from docstring(path, value)
    yield source_link(value)
    for member, own in members(value).items():
        is_property = isinstance(own, property | cached_property)
        documented = is_property or inspect.isfunction(own) or isinstance(own, classmethod)
        if documented and own.__doc__ and not member.startswith("_") and not member.endswith("_request"):
            yield f"#### {path}.{member}"
            if not is_property:
                yield f"```python\n{signature(member, getattr(value, member))}\n```"
            yield from docstring(path, own if is_property else getattr(value, member))


def api_page() -> str:
    """The outline with every marked line expanded."""
    outline = OUTLINE.read_text(encoding="utf-8")
    page = re.sub(r"^@ (\S+)$", lambda line: "\n\n".join(["", *entry(line[1]), ""]), outline, flags=re.M)
    notice = f"<!-- Generated from {OUTLINE.relative_to(ROOT).as_posix()} by `make export`. -->"
    return re.sub(r"\n{3,}", "\n\n", f"{notice}\n\n{page}").rstrip() + "\n"


if __name__ == "__main__":
    (ROOT / "nbs/reference/api.md").write_text(api_page(), encoding="utf-8")
