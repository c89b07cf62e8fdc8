"""A reader who has only the printed card, and uses nothing of eprc."""

import json
import operator
import re

import numpy as np
import pandas as pd

SIGNS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
WORDS = {"up to": operator.le, "below": operator.lt, "above": operator.gt, "from": operator.ge}


def entries(text):
    """The table's entries: a column or "together", and the text and the points of each of its rows."""
    head, *lines = text.split("\n\n")[1].splitlines()
    if not head.startswith("column"):
        return []
    start, end, found = head.index("value"), head.index("points"), []
    for line in lines:
        name, value, points = line[:start].strip(), line[start:end].rstrip(), line[end : end + 6].strip()
        if name:
            found.append((name, []))
        if value.startswith("  "):
            found[-1][1][-1][0] += value[1:]
        else:
            found[-1][1].append([value, int(points) if points else None])
    return found


def in_band(text, value, column):
    if pd.isna(value):
        return text == "blank" or "(also blank" in text
    text = re.sub(r" \(also .*\)$", "", text)
    if text == "blank" or text.startswith("any"):
        return False
    if bounds := re.findall(
        r"(up to|below|above|from) (-?[\d.]+)", re.sub(r"^([-\d.]+) or more", r"from \1", text)
    ):
        return all(WORDS[word](value, float(number)) for word, number in bounds)
    if ends := re.fullmatch(r'"(.*)" to "(.*)"', text):
        levels = list(column)
        return value in levels[levels.index(ends[1]) : levels.index(ends[2]) + 1]
    return value in json.loads(f"[{text}]")


def band_points(bands, value, levels):
    named = [points for text, points in bands if in_band(text, value, levels)]
    rest = [points for text, points in bands if text.startswith("any") or text.endswith("new)")]
    (points,) = named or rest
    return points


def meets(text, row):
    name, sign, rest = re.match(
        r"(?:[-\d.]+ <=? )?(\w+) (not in|\S+) (.*?)(?: \(also blank\))?$", text
    ).groups()
    value = row[name]
    if pd.isna(value):
        return rest == "missing" or text.endswith("(also blank)")
    if sign == "is":
        return rest == "not missing"
    if sign in SIGNS:
        lower = re.match(r"([-\d.]+) (<=?) ", text)
        return SIGNS[sign](value, float(rest)) and (not lower or SIGNS[lower[2]](float(lower[1]), value))
    return (value in json.loads(f"[{rest.strip('{}')}]")) == (sign in ("=", "in"))


def totals_by_hand(card, X, levels=()):
    """Each row's total, and the total at which it is flagged. `levels` is the order of an ordered column."""
    text, totals = str(card), np.zeros(len(X), int)
    for name, bands in entries(text):
        for at, row in enumerate(X.to_dict("records")):
            if name != "together":
                totals[at] += band_points(bands, row[name], levels)
            elif all(meets(part.removeprefix("and "), row) for part, _ in bands):
                totals[at] += bands[0][1]
    return totals, int(re.search(r"^Flag at (-?\d+) or more\.$", text, re.MULTILINE)[1])


def printed_risks(card):
    """The risk in per cent that the card prints under each total."""
    strips = re.findall(r"^total (.*)\nrisk (.*)$", str(card), re.MULTILINE)
    return {
        int(total): float(risk.rstrip("%"))
        for totals, risks in strips
        for total, risk in zip(totals.split(), risks.split(), strict=True)
    }
