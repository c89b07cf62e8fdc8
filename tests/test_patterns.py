import pickle
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import holds, matches, random_table
from scipy import stats
from sklearn import metrics

from eprc.core.runs import first_of_each_run
from eprc.patterns import PatternSet, scores
from eprc.patterns.conditions import Missing, OneOf, Pattern, Range, implies, intersect
from eprc.patterns.parsing import parse_pattern
from eprc.quality import MEASURES
from eprc.table import Table

TEXTS = [
    "amount > 0.5",
    "amount >= 0.5 and visits < 3",
    "-1 <= amount < 1 and shop != 'a'",
    "visits = 2",
    "amount is missing",
    "amount is not missing and online = false",
    "shop in {'a', 'never seen'} and size is not missing",
    "shop not in {'a', 'b'}",
    "shop is missing",
    "size >= 'large'",
]
NUMERIC = [
    Range("c", 1, 3),
    Range("c", low=2),
    Range("c", high=2),
    Range("c", 2, 2, True),
    Range("c", 1, 2, False, False),
]
NOMINAL = [OneOf("c", values, negated) for values in ("a", "ab", "bc") for negated in (False, True)]


@pytest.mark.parametrize(("conditions", "values"), [(NUMERIC, np.arange(0, 4.1, 0.5)), (NOMINAL, "abcd")])
def test_intersection_and_implication_agree_with_the_values(conditions, values):
    def allowed(condition):
        return {value for value in [*values, None] if condition is not None and holds(condition, value)}

    for first, second in product([*conditions, Missing("c"), Missing("c", True)], repeat=2):
        assert allowed(intersect(first, second)) == allowed(first) & allowed(second)
        assert implies(first, second) == (allowed(first) <= allowed(second))


@pytest.mark.parametrize("seed", range(6))
def test_matching_and_counting_equal_the_cell_by_cell_way(seed):
    X, y = random_table(seed, 130)
    weights = np.random.default_rng(seed).uniform(1, 3, 130)
    patterns = PatternSet.from_patterns(TEXTS, Table.from_data(X, y, weights))
    expected = matches(patterns, X)
    assert (patterns.counts.T == [expected[y == label].sum(axis=0) for label in (0, 1)]).all()
    assert np.allclose(patterns.mass.T, [(weights * (y == label)) @ expected for label in (0, 1)])
    new, _ = random_table(seed + 100, 70)
    new.loc[:5, "shop"], new.loc[6:7, "amount"] = ["never seen", "other"] * 3, [np.inf, -np.inf]
    typical = new.copy()
    for column in patterns.schema.columns:
        typical[column.name] = new[column.name].where(new[column.name].notna() | column.gaps, column.typical)
    assert (patterns.matches(new) == matches(patterns, typical)).all()
    assert patterns.matches(new[:0]).shape == (0, len(TEXTS))


def test_rows_in_many_blocks():
    X, y = random_table(0, 130)
    patterns = PatternSet.from_patterns(TEXTS, Table.from_data(X, y))
    long = Table.from_data(pd.concat([X] * 1100), np.tile(y, 1100))
    assert len(list(patterns.covers(long))) > 2
    assert (patterns.recount(long).counts == 1100 * patterns.counts).all()
    assert (scores.rare_score(patterns, long) == np.tile(scores.rare_score(patterns, X), 1100)).all()


@pytest.mark.parametrize("voters", ["all", "first", 0.4])
def test_scores_add_up_the_right_voters(voters):
    X, y = random_table(1, 130, n_classes=3)
    patterns = PatternSet.from_patterns(TEXTS, Table.from_data(X, y))
    patterns = replace(patterns, voters=voters, start=np.array([0.1, 0, -0.1]))
    expected = np.tile(patterns.start, (130, 1))
    for row, matched in enumerate(map(np.flatnonzero, matches(patterns, X))):
        for label in range(3):
            own = [p for p in (matched[:1] if voters == "first" else matched) if patterns.labels[p] == label]
            expected[row, label] += patterns.weights[
                own[: -(-2 * len(own) // 5)] if voters == 0.4 else own
            ].sum()
    assert np.allclose(scores.class_scores(patterns, X), expected, atol=1e-12)


names = st.text(max_size=8) | st.sampled_from(["and", "TRUE", "a > b", "2nd", "x`y", "é", "inf"])
numbers = st.floats(allow_nan=False, allow_infinity=False)
categories = st.text(max_size=6) | st.integers() | st.booleans() | numbers
ranges = st.builds(
    lambda name, ends, closed: Range(name, *sorted(ends), *closed),
    names,
    st.lists(numbers, min_size=2, max_size=2, unique=True).filter(
        lambda ends: abs(ends[0] - ends[1]) > 1e-6 * abs(ends[0]) + 1e-9
    ),
    st.tuples(st.booleans(), st.booleans()),
)
conditions = (
    ranges
    | st.builds(lambda name, low: Range(name, low=low), names, numbers)
    | st.builds(lambda name, high: Range(name, high=high), names, numbers)
    | st.builds(OneOf, names, st.lists(categories, min_size=1, max_size=3).map(tuple), st.booleans())
    | st.builds(Missing, names, st.booleans())
)


@given(st.lists(conditions, min_size=1, max_size=4, unique_by=lambda condition: condition.column))
def test_every_printed_pattern_parses_back(parts):
    assert parse_pattern(str(Pattern(parts))) == Pattern(parts)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("amuont > 1", "Did you mean 'amount'"),
        ("amount > 'high'", "finite number"),
        ("amount > 1e999", "finite number"),
        ("amount > 2 and amount < 1", "No row can match"),
        ("shop > 1", "is nominal"),
        ("shop = 'A'", "Did you mean 'a'"),
        ("shop = a", "double quotes"),
        ("size > 'huge'", "No value"),
        ("online = 'maybe'", "true or false"),
        ("amount > 1 or visits > 1", "two patterns"),
        ("shop in {'a'", "the end"),
        ('shop = "a\\q"', "backslash"),
        ("", "expected a name"),
        ("__import__('os').getcwd()", "no column"),
    ],
)
def test_mistakes_in_a_written_pattern_are_named(text, message):
    with pytest.raises(ValueError, match=message):
        PatternSet.from_patterns([text], Table.from_data(*random_table(0)))


def test_measures_agree_with_other_libraries():
    a, b, c, d = 12, 30, 8, 150
    truth, flagged = np.repeat([1, 0, 1, 0], [a, b, c, d]), np.repeat([1, 1, 0, 0], [a, b, c, d])
    expected = {
        "jaccard": metrics.jaccard_score(truth, flagged),
        "growth_rate": metrics.class_likelihood_ratios(truth, flagged)[0],
        "confidence": metrics.precision_score(truth, flagged),
        "laplace": 13 / 44,
        "support_difference": metrics.balanced_accuracy_score(truth, flagged, adjusted=True),
        "wracc": np.cov(truth, flagged, bias=True)[0, 1],
        "lift": (12 / 42) / 0.1,
        "odds_ratio": stats.fisher_exact([[a, b], [c, d]]).statistic,
        "relative_risk": stats.contingency.relative_risk(a, a + b, c, c + d).relative_risk,
        "strength": 0.36 / (0.6 + 1 / 6),
        "cosine": metrics.pairwise.cosine_similarity([truth], [flagged]).item(),
        "phi": metrics.matthews_corrcoef(truth, flagged),
        "chi_square": stats.chi2_contingency([[a, b], [c, d]], correction=False).statistic,
    }
    assert {
        name: float(measure(*np.array([a, b, c, d], float))) for name, measure in MEASURES.items()
    } == pytest.approx(expected)
    corners = np.array(list(product([0.0, 3.0], repeat=4))).T
    assert not any(np.isnan(measure(*corners)).any() for measure in MEASURES.values())


@given(st.lists(st.lists(st.integers(0, 2), max_size=3)))
def test_repeated_runs_are_found(runs):
    offsets, items = (
        np.cumsum([0, *map(len, runs)]),
        np.array([item for run in runs for item in run], np.int64),
    )
    assert first_of_each_run(offsets, items).tolist() == [runs.index(run) for run in runs]


def test_a_set_slices_joins_pickles_and_shows_text_as_text():
    X, y = random_table(0)
    table = Table.from_data(X.rename(columns={"shop": "<script>$"}), np.array(["<b>", "ok"])[y])
    patterns = PatternSet.from_patterns(
        ["`<script>$` = 'a' and amount > 0", "visits > 2", "online = true"], table
    )
    assert list((patterns[::-1] + patterns).unique()) == list(patterns)[::-1]
    assert pickle.loads(pickle.dumps(patterns)).to_frame().equals(patterns.to_frame())
    assert patterns.to_frame().pattern.tolist() == list(map(str, patterns))
    assert list(patterns[:0].to_frame()) == list(patterns.to_frame())
    assert "<script>" not in patterns._repr_html_() and "<b>" not in patterns._repr_html_()
