"""Seeded awkward tables, and pattern sets on them that use every kind of condition and vote."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from eprc.patterns import PatternSet
from eprc.patterns.conditions import Missing, OneOf, Pattern, Range
from eprc.patterns.unseen import with_fills
from eprc.table import Table

CUTS = [-1e300, -2.5, -1e-7, 0.0, 7e-6, 0.1, 0.3, 1.0, 2.0, 16777217.0, 1e9 + 0.1, 2.0**53, 1e22]
TEXTS = ["it's", 'say "hi"', "back\\slash", "end\\", "", " ", "007", "7", "a", "A", "naïve ☃", "two\nlines"]
TEXTS += ["'; DROP TABLE t; --", "*/ /*", "100%", "${x}", "NaN", "?", ":name"]
SHOP = "shop's.name\\"
LABELS = [["ok", "it's fraud"], [0, 1], [True, False], [1.0, 2.0, 10.0], ["b\\", "a", "d", "c"], [-1, 1]]


def awkward_table(random, n_rows, shop=SHOP):
    """Rows with gaps, infinities, values on and beside every cut, and names that need quoting."""
    near = [np.nextafter(cut, side) if cut else cut for cut in CUTS for side in (-np.inf, cut, np.inf)]
    numbers = [*near, np.inf, -np.inf, -0.0, *[np.nan] * 4]

    def draw(values):
        return [values[at] for at in random.integers(len(values), size=n_rows)]

    return pd.DataFrame(
        {
            'a "quoted" > name': draw(numbers),
            "select": np.array(draw([x for x in numbers if not 1e38 < abs(x) < np.inf]), np.float32),
            "2nd `try`": pd.array(draw([-3, 0, 1, 2, 3, 16777217, 2**53 + 1, None]), "Int64"),
            shop: pd.array(draw([*TEXTS, None, None]), "string"),
            "t": pd.array(draw([True, False, None]), "boolean"),
            "Größe */ %s": pd.Categorical(draw([10, 20, 30, -1, None])),
            "rank": pd.Categorical(draw(["low", "mid", "high", None]), ["low", "mid", "high"], ordered=True),
        }
    )


def random_condition(random, column):
    negated = bool(random.integers(2))
    if random.random() < 0.2:
        return Missing(column.name, negated)
    if column.kind != "numeric":
        chosen = random.choice(
            len(column.categories), random.integers(1, len(column.categories)), replace=False
        )
        return OneOf(column.name, tuple(column.categories[at] for at in chosen), negated)
    low, high = sorted(random.choice(CUTS, 2, replace=False).tolist())
    low, high = [(low, high), (-np.inf, high), (low, np.inf), (low, low)][
        random.choice(4, p=[0.3, 0.3, 0.3, 0.1])
    ]
    included = (negated and low > -np.inf) or low == high, bool(random.integers(2)) or high in (low, np.inf)
    return Range(column.name, low, high, *included)


def random_model(seed, n_patterns=12, voters=None, n_rows=200, shop=SHOP):
    """A pattern set, with new rows and labels for it. Weights are small whole numbers (many ties) or fractions."""
    random, labels = np.random.default_rng(seed), LABELS[seed % len(LABELS)]
    X, y = (
        awkward_table(random, 300, shop),
        [labels[at] for at in random.integers(len(labels), size=300 + n_rows)],
    )
    table = Table.from_data(X.replace({shop: {"A": "a"}}), y[:300])
    assert len(table.schema.used) == X.shape[1]
    columns = table.schema.columns
    written = [
        Pattern(
            random_condition(random, columns[at])
            for at in random.choice(7, random.integers(1, 4), replace=False)
        )
        for _ in range(n_patterns)
    ]
    patterns = PatternSet.from_patterns(written, table, [y[at % 300] for at in range(n_patterns)])
    size = n_patterns + len(labels)
    values = random.integers(-1, 3, size) * 1.0 if random.random() < 0.5 else random.normal(0.3, 1, size)
    start = values[n_patterns:] if random.random() < 0.6 else None
    voters = voters or ("first" if random.random() < 0.25 else "all")
    patterns = replace(patterns.reweigh(values[:n_patterns]), start=start, voters=voters)
    return patterns, awkward_table(random, n_rows, shop), np.array(y[300:], object)


VALUES = {"pulse": np.arange(35, 180, 15.0), "age": [20, 40, 50, 85], "country": ["US", "GB", "FR", "KP"]}
CONDITIONS = [
    ["pulse <= 50", "pulse > 140", "80 < pulse < 110", "pulse = 65"],
    ["age > 80", "age < 40", "age >= 40"],
    ['country = "GB"', 'country != "US"', 'country not in {"GB", "US", "FR"}'],
]


def worst_case(seed, kind, unknown="worst"):
    """Random lines that count a blank as the worst, and rows with every mix of values and blanks."""
    random = np.random.default_rng(seed)
    lengths = random.integers(1, 2 if kind == "bands" else 4, 8)
    texts = [" and ".join(random.choice(CONDITIONS[at]) for at in random.permutation(3)[:n]) for n in lengths]
    n_classes = 3 if kind == "three classes" else 2
    X = pd.DataFrame({name: random.choice(values[:-1], 90) for name, values in VALUES.items()})
    table = Table.from_data(X, np.arange(90) % n_classes, pos_label=1)
    labels = np.ones(8, int) if kind == "rules" else random.integers(n_classes, size=8)
    patterns = PatternSet.from_patterns(texts, table, labels.tolist()).reweigh(random.integers(1, 9, 8))
    patterns = patterns[patterns.lengths > 1] if kind == "rules" else patterns
    rows = pd.DataFrame(product(*([*values, None] for values in VALUES.values())), columns=list(VALUES))
    return replace(patterns, schema=with_fills(patterns.schema, patterns, unknown)), rows
