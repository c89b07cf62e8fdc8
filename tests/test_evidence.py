from dataclasses import replace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from random_models import random_model
from scipy.stats import binomtest

import eprc
from eprc.evidence import pattern_ids
from eprc.patterns.conditions import OneOf
from eprc.patterns.cover import plain_cover

X, y = eprc.example.payments()
TABLE = eprc.Table.from_data(X, y)
PATTERNS = eprc.PatternSet.from_patterns(
    ["amount > 700", "device is missing", "amount > 5000"], TABLE, ["fraud"] * 3
)


def share(part, whole):
    return part / whole if whole else np.nan


@pytest.mark.parametrize("seed", range(6))
def test_figures_equal_a_count_by_hand(seed):
    patterns, X, y = random_model(seed)
    rare, worth = y == patterns.classes[patterns.rare], np.arange(len(X)) % 7
    table, rows = patterns.evaluate(X, y, value=worth), patterns.schema.rows(X)
    taken = {label: np.zeros(len(X), bool) for label in patterns.classes.tolist()}
    for pattern, entry in zip(patterns, table.to_dict("records"), strict=True):
        cover, own = plain_cover(pattern, rows), y == entry["label"]
        new = cover & ~taken[entry["label"]]
        so_far = taken[entry["label"]] = taken[entry["label"]] | cover
        hits = int((cover & own).sum())
        expected = {
            "rows": cover.sum(),
            f"rows_{entry['label']}": hits,
            "firing_rate": cover.mean(),
            "precision": share(hits, cover.sum()),
            "recall": hits / own.sum(),
            "lift": share(hits, cover.sum()) / own.mean(),
            "rate_with": share((cover & rare).sum(), cover.sum()),
            "rate_without": share((~cover & rare).sum(), (~cover).sum()),
            "value": worth @ (cover & rare),
            "value_caught": worth @ (cover & rare) / (worth @ rare),
            "added_value": worth @ (new & rare) / (worth @ rare),
            "cumulative_value_caught": worth @ (so_far & rare) / (worth @ rare),
            "added_rows": new.sum(),
            "added_hits": (new & own).sum(),
            "added_precision": share((new & own).sum(), new.sum()),
            "cumulative_recall": so_far[own].mean(),
            "cumulative_precision": share((so_far & own).sum(), so_far.sum()),
        }
        for name, trials in (("precision", cover.sum()), ("recall", own.sum())):
            ends = binomtest(hits, int(trials)).proportion_ci(method="wilson") if trials else (np.nan, np.nan)
            expected[f"{name}_low"], expected[f"{name}_high"] = ends
        assert {name: entry[name] for name in expected} == pytest.approx(expected, nan_ok=True)


def test_on_the_training_rows_it_is_the_training_table():
    frame = PATTERNS[:2].to_frame()
    assert_frame_equal(PATTERNS[:2].evaluate(X, y)[frame.columns], frame)


@pytest.mark.parametrize(("precision", "firing_rate"), [(0.05, 0.1), (0.3, 0.02), (0.95, 0.005)])
def test_the_interval_for_lift_holds_the_truth_often_enough(precision, firing_rate):
    random, n_samples, n_rows = np.random.default_rng(0), 300, 2000
    fired = random.random(n_samples * n_rows) < firing_rate
    labels = random.random(len(fired)) < np.where(fired, precision, 0.01)
    rows = pd.DataFrame({"fired": fired})
    patterns = eprc.PatternSet.from_patterns(["fired = true"], eprc.Table.from_data(rows, labels), [True])
    table = patterns.evaluate(rows, labels, by=np.arange(len(rows)) // n_rows)
    truth = precision / (firing_rate * precision + (1 - firing_rate) * 0.01)
    assert ((table["lift_low"] <= truth) & (truth <= table["lift_high"])).mean() >= 0.94


@pytest.mark.parametrize("n_groups", [3, 20])
def test_each_group_is_evaluated_as_if_alone(n_groups):
    patterns, X, y = random_model(3, n_patterns=4)
    X["branch"] = np.where(np.arange(len(X)) % n_groups, np.arange(len(X)) % n_groups, np.nan)
    table = patterns.evaluate(X, y, by="branch")
    assert len(table) == 4 * n_groups
    for group, entries in table.fillna({"group": 0}).groupby("group"):
        own = X["branch"].fillna(0) == group
        alone = patterns.evaluate(X[own], y[own]).drop(columns="p_holm")  # which corrects for all the groups
        assert_frame_equal(entries.drop(columns=["group", "p_holm"]).reset_index(drop=True), alone)


@pytest.mark.parametrize(
    "convert", [lambda days: days, lambda days: days.astype(str), lambda days: days.tz_localize("Asia/Tokyo")]
)
def test_dates_are_grouped_by_period(convert):
    table = PATTERNS[:1].evaluate(
        X.assign(day=convert(pd.date_range("2024-01-29", periods=24))), y, by="day", period="M"
    )
    assert table["group"].astype(str).tolist() == ["2024-01", "2024-02"] and table["rows"].tolist() == [2, 3]


def test_without_labels_there_are_firing_rates_alone():
    table = PATTERNS.evaluate(X)
    assert table["firing_rate"].tolist() == [5 / 24, 3 / 24, 0] and table["added_rows"].tolist() == [5, 2, 0]
    assert not {"precision", "recall", "lift", "rows_fraud"} & set(table)


def test_what_cannot_be_measured_is_undefined():
    empty = PATTERNS.evaluate(X, y).iloc[2]
    assert empty["rows"] == empty["recall"] == 0
    assert empty[["precision", "precision_low", "lift", "lift_high", "confidence"]].isna().all()
    honest = PATTERNS.evaluate(X[6:], y[6:]).iloc[0]
    assert honest["precision"] == 0 and honest[["recall", "lift", "lift_low"]].isna().all()
    assert PATTERNS.evaluate(X[:0], y[:0])["rows"].tolist() == [0, 0, 0]
    assert PATTERNS.evaluate(X[:0], y[:0], by="place").empty
    assert list(PATTERNS[:0].evaluate(X, y)) == list(PATTERNS.evaluate(X, y))


def test_a_whole_weight_is_so_many_rows():
    patterns, X, y = random_model(0)
    weights = np.arange(len(X)) % 4
    repeated, who = np.repeat(np.arange(len(X)), weights), np.arange(len(X)) // 5
    for groups, of_repeated in [(None, None), (who, who[repeated])]:
        assert_frame_equal(
            patterns.evaluate(X, y, sample_weight=weights, groups=groups),
            patterns.evaluate(X.iloc[repeated], y[repeated], groups=of_repeated),
        )


def test_class_weights_bring_no_new_evidence():
    balanced = PATTERNS.evaluate(X, y, sample_weight=np.where(y == "fraud", 2, 2 / 3))
    names = ["rows_fraud", "recall", "recall_low", "recall_high"]
    assert_frame_equal(balanced[names], PATTERNS.evaluate(X, y)[names])


@pytest.mark.parametrize("by", [None, "rank", "t", "shop's.name\\"])
def test_tallies_of_parts_add_up_to_the_whole(by):
    patterns, X, y = random_model(1)
    weights = np.r_[np.ones(50), np.linspace(0, 2, 150)]
    options = {"by": by, "value": "worth", "confidence": 0.9}
    whole = X.assign(y=y.astype(int), weight=weights, worth=np.arange(200.0))
    parts = dd.from_pandas(whole, npartitions=1).repartition(divisions=[0, 1, 50, 199])
    found, expected = (
        patterns.evaluate(rows, rows["y"], sample_weight=rows["weight"], **options) for rows in (parts, whole)
    )
    assert_frame_equal(found, expected, check_dtype=False)


def test_another_spelling_of_a_category_means_that_category():
    written = [eprc.Pattern([OneOf("place", (value,))]) for value in ("abroad", " Abroad", "moon")]
    patterns = eprc.PatternSet.from_patterns(written, TABLE)
    assert patterns.evaluate(X)["rows"].tolist() == [(X["place"] == "abroad").sum()] * 2 + [0]


def test_ids_depend_on_the_conditions_alone():
    texts = [
        "amount > 700",
        "amount >= 700",
        "amount <= 700",
        'place = "home"',
        'place != "home"',
        "place is missing",
    ]
    patterns = eprc.PatternSet.from_patterns(texts, TABLE)
    ids = pattern_ids(patterns)
    assert len(set(ids)) == len(texts)
    assert pattern_ids(replace(patterns, labels=1 - patterns.labels)[::-1].reweigh(7)) == ids[::-1]
    assert pattern_ids(PATTERNS)[1] == "p0be4f569a19e"  # users keep ids, so no release may change them


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": y.str.upper()}, "'FRAUD' is not one of the classes"),
        ({"y": y[:5]}, "24 rows but y has 5"),
        ({"y": y[:5], "sample_weight": [0] + [1] * 23}, "24 rows but y has 5"),
        ({"by": "plaec"}, "Did you mean 'place'"),
        ({"by": ["place", "channel"]}, "one column"),
        ({"period": "M"}, "period needs by"),
        ({"by": "amount", "period": "M"}, "needs dates"),
        ({"by": "place", "period": "M"}, "needs dates"),
        ({"sample_weight": [-1] * 24}, "not negative"),
        ({"value": [np.nan] + [1] * 23}, "value"),
        ({"value": "amont"}, "Did you mean 'amount'"),
        ({"confidence": 95}, "confidence must be"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        PATTERNS.evaluate(X, **options)


def test_too_many_entries_are_refused():
    with pytest.raises(ValueError, match="coarser groups"):
        PATTERNS[[0] * 50_000].evaluate(X, by="amount")
