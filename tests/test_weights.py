"""A whole weight of k acts as k equal rows."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.base import clone

import eprc
from eprc.table import Table
from eprc.table.folds import make_folds

MODELS = [
    eprc.PatternScorecard(),
    eprc.PatternRules(),
    eprc.EPRCClassifier(n_splits=2, random_state=0),
    eprc.CEPClassifier(max_background=0.3),
]


def summarised(n_rows=3000):
    """Rows, their labels, and the same as a table of counts."""
    random = np.random.default_rng(0)
    X = pd.DataFrame({"band": random.integers(1, 6, n_rows), "shop": random.choice(list("abcd"), n_rows)})
    y = pd.Series(np.where(random.random(n_rows) < np.where(X.band == 5, 0.25, 0.02), "fraud", "ok"))
    cells = X.assign(y=y).value_counts().reset_index()
    return X, y, (cells[["band", "shop"]], cells["y"], cells["count"])


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_a_table_of_counts_gives_the_model_of_its_rows(model):
    X, y, counted = summarised()
    whole, short = clone(model).fit(X, y), clone(model).fit(*counted)
    assert len(whole.patterns_) and short.pos_label_ == "fraud" and short.training_.rows == len(X)
    assert_frame_equal(short.patterns_.to_frame(), whole.patterns_.to_frame())
    assert_allclose(short.rare_score(X), whole.rare_score(X))
    assert_frame_equal(
        short.edit(*counted[:2], add='shop = "a"', sample_weight=counted[2]).patterns_.to_frame(),
        whole.edit(X, y, add='shop = "a"').patterns_.to_frame(),
    )


def test_counts_may_sum_to_billions():
    X, y, (cells, labels, counts) = summarised()
    table = Table.from_data(cells, labels, counts * 10**6)
    assert_array_equal(table.counts, y.value_counts().sort_index() * 10**6)
    assert len(table) < 110_000 and table.n_units(np.arange(len(table))) == table.unit_weights.sum() == 3e9
    for _, test in make_folds(table, 3, 0):
        assert_allclose(np.bincount(table.kept[test], table.weights[test]), counts * 10**6 / 3, rtol=0.5)
    card = eprc.PatternScorecard().fit(cells, labels, counts * 10**6)
    assert_array_equal(card.patterns_.counts.sum(axis=1), card.patterns_.matches(X).sum(axis=0) * 10**6)
    assert card.predict_proba(X[X.band == 5])[:, 0].mean() == pytest.approx(
        (y[X.band == 5] == "fraud").mean(), abs=0.02
    )


@pytest.mark.parametrize("scale", [1, 10**6])
def test_the_weights_of_distinct_rows_are_copies(scale):
    random = np.random.default_rng(0)
    table = Table.from_data(
        random.integers(0, 20, (500, 6)), np.arange(500) < 50, random.integers(1, 6, 500) * scale
    )
    assert len(table) == table.unit_weights.sum() == 500


def test_a_surveys_weights_bring_no_evidence_even_to_its_commonest_rows():
    random = np.random.default_rng(0)
    X, y = random.geometric(0.5, (3000, 11)), random.random(3000) < 0.1
    table = Table.from_data(X, y, random.integers(10**4, 10**5, 3000))
    assert len(table) == 3000 and table.unit_weights.sum() <= 3000


def test_class_weights_change_no_count_and_no_rare_class():
    X, y, _ = summarised()
    by_class = np.where(y == "fraud", 50, 1)
    table = Table.from_data(X, y, by_class, sure=True)
    assert_array_equal(table.counts, y.value_counts().sort_index())
    assert table.rare == 0 and table.unit_weights.sum() == len(X)
    assert Table.from_data(X, y, by_class * (1 + np.arange(len(X)) % 3), sure=True).rare == 0
    assert Table.from_data([[0], [1], [2], [3]], [0, 1, 1, 1], [9000, 5, 7, 2], sure=True).rare == 1


def test_evidence_on_counts_is_that_of_the_rows_also_in_dask():
    X, y, (cells, labels, counts) = summarised()
    patterns = eprc.PatternSet.from_patterns(["band > 4", 'shop = "a"'], Table.from_data(X, y))
    parts = [dd.from_pandas(part, 3) for part in (cells, labels, counts)]
    for rows, classes, weights in [(cells, labels, counts), parts]:
        assert_frame_equal(patterns.evaluate(rows, classes, sample_weight=weights), patterns.evaluate(X, y))
        assert_frame_equal(patterns.evaluate(rows, sample_weight=weights), patterns.evaluate(X))
    card = eprc.PatternScorecard().fit(*parts)
    assert card.pos_label_ == "fraud" and card.training_.rows == len(X) and len(card.patterns_)
    assert_array_equal(card.patterns_.counts.sum(axis=1), card.patterns_.matches(X).sum(axis=0))


def test_metrics_and_the_risk_table_take_counts_too():
    X, y, (cells, labels, counts) = summarised()
    card = eprc.PatternScorecard().fit(X, y)
    assert_frame_equal(card.risk_table(cells, labels, sample_weight=counts), card.risk_table(X, y))
    assert_frame_equal(
        eprc.evaluation.bootstrap_intervals(labels, card.predict(cells), sample_weight=counts),
        eprc.evaluation.bootstrap_intervals(y, card.predict(X)),
    )
