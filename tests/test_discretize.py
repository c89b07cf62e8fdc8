from collections import Counter
from decimal import Decimal
from math import log2

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eprc.mine.items import discretize
from eprc.table import Table
from eprc.table.bins import MISSING, bin_table, cuts_between


def cut(low, high):
    return float(cuts_between(np.array([low], float), np.array([high], float))[0])


@given(st.lists(st.floats(allow_nan=False, min_value=None), min_size=2, max_size=2, unique=True))
def test_a_cut_is_finite_and_separates_its_neighbours(ends):
    low, high = sorted(ends)
    if high > -1e308:
        assert low <= cut(low, high) < high and np.isfinite(cut(low, high))


@given(st.integers(-5000, 5000), st.integers(1, 3000), st.integers(-9, 6))
def test_a_cut_is_the_shortest_decimal(start, gap, power):
    def digits(number):
        return len(Decimal(number).normalize().as_tuple().digits) if number else 0

    low, high = (float(Decimal(end).scaleb(power)) for end in (start, start + gap))
    shortest = min(map(digits, [*range(start + 1, start + gap), 10 * start + 5]))
    assert low < cut(low, high) < high
    assert digits(repr(cut(low, high)) if cut(low, high) else 0) == shortest


@given(st.integers(1, 5000), st.integers(1, 20))
def test_a_cut_means_the_same_in_single_precision(start, gap):
    low, high = np.float32(start / 100), np.float32((start + gap) / 100)
    assert low < np.float32(cut(low, high)) < high


def entropy(rows):
    return -sum(n / len(rows) * log2(n / len(rows)) for n in Counter(label for _, label in rows).values())


def textbook_mdl(rows):
    """The greatest value below each cut."""
    n, places = len(rows), [i for i in range(1, len(rows)) if rows[i - 1][0] < rows[i][0]]
    if not places:
        return []
    left_over, at = min(
        (round((i * entropy(rows[:i]) + (n - i) * entropy(rows[i:])) / n, 10), i) for i in places
    )
    parts = rows, rows[:at], rows[at:]
    k = [len({label for _, label in part}) for part in parts]
    delta = log2(3 ** k[0] - 2) - (k[0] * entropy(rows) - k[1] * entropy(parts[1]) - k[2] * entropy(parts[2]))
    if entropy(rows) - left_over <= (log2(n - 1) + delta) / n + 1e-9:
        return []
    return [*textbook_mdl(parts[1]), rows[at - 1][0], *textbook_mdl(parts[2])]


@pytest.mark.parametrize("seed", range(12))
def test_mdl_follows_the_textbook(seed):
    random = np.random.default_rng(seed)
    y = random.integers(0, 2 + seed % 2, 150)
    x = (random.normal(size=150) + 3 * y * random.choice([-1, 1], 150)).round(1)
    x[:10] = np.nan
    cuts = discretize(Table.from_data(x[:, None], y), min_columns=0)["x0"]
    expected = textbook_mdl(sorted(zip(x[10:], y[10:], strict=True)))
    assert expected and [x[x <= point].max() for point in cuts] == expected


def test_the_fallback_cuts_the_most_telling_columns():
    X = np.random.default_rng(0).random((200, 5))
    y = np.isin(np.arange(200), np.argsort(X[:, 3])[[-12, -20]])
    table = Table.from_data(X, y)
    assert not any(map(len, discretize(table, min_columns=0).values()))
    assert [name for name, cuts in discretize(table, min_columns=1).items() if len(cuts)] == ["x3"]


def test_codes_agree_with_the_cuts_and_keep_a_perfect_split():
    x = np.random.default_rng(0).normal(size=5000)
    y = x > 2.3
    x[:3], y[:3] = [np.nan, np.inf, -np.inf], [False, True, False]
    bins = bin_table(Table.from_data(x[:, None], y))
    codes = bins.codes[0]
    assert codes[0] == MISSING and (codes[1:] == np.searchsorted(bins.cuts[0], x[1:])).all()
    assert codes[1:][~y[1:]].max() < codes[y].min()
