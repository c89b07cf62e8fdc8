import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics as reference
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

import eprc
from eprc.estimates.intervals import share_by_bin
from eprc.evaluation import (
    bootstrap_intervals,
    bootstrap_metrics,
    metrics_from_counts,
    rare_class_metrics,
    rare_scores,
)


@pytest.mark.parametrize("seed", range(10))
def test_metrics_equal_scikit_learns_with_tied_scores(seed):
    random = np.random.default_rng(seed)
    rare = np.arange(80) < 12
    score = (random.normal(size=80) + rare).round(seed % 3)
    flagged = score > 0.5
    expected = {
        "weighted_accuracy": reference.balanced_accuracy_score(rare, flagged),
        "accuracy": reference.accuracy_score(rare, flagged),
        "major_accuracy": reference.recall_score(~rare, ~flagged),
        "recall": reference.recall_score(rare, flagged),
        "precision": reference.precision_score(rare, flagged),
        "f_measure": reference.f1_score(rare, flagged),
        "specificity": reference.recall_score(~rare, ~flagged),
        "negative_predictive_value": reference.precision_score(~rare, ~flagged),
        "roc_auc": reference.roc_auc_score(rare, score),
        "average_precision": reference.average_precision_score(rare, score),
    }
    for other, label in [("ok", "fraud"), (1, 0), (False, True), (2.0, 10.0)]:
        measured = rare_class_metrics(np.where(rare, label, other), np.where(flagged, label, other), score)
        assert measured == pytest.approx(expected)


@pytest.mark.parametrize(
    ("counts", "printed"), [((107, 646, 131, 3116), (63.89, 21.59)), ((4, 6, 9, 953), (65.07, 34.78))]
)
def test_counts_give_the_papers_figures(counts, printed):
    measured = metrics_from_counts(*counts)
    assert (100 * measured["weighted_accuracy"], 100 * measured["f_measure"]) == pytest.approx(
        printed, abs=0.01
    )


def test_undefined_metrics_are_nan():
    nothing_flagged = rare_class_metrics([0, 0, 1], [0, 0, 0])
    assert np.isnan(nothing_flagged["precision"]) and nothing_flagged["f_measure"] == 0
    nothing_rare = rare_class_metrics([0, 0], [0, 1], [0.1, 0.9], pos_label=1)
    assert np.isnan([nothing_rare["recall"], nothing_rare["roc_auc"]]).all()
    assert nothing_rare["major_accuracy"] == 0.5


def test_the_rarest_of_three_classes_stands_against_the_rest():
    measured = rare_class_metrics(pd.Series(list("aaabbc"), dtype="category"), list("bbcaac"))
    assert (measured["recall"], measured["precision"], measured["major_accuracy"]) == (1, 0.5, 0.8)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (([0, 1, None], [0, 1, 1]), {}, "1 of 3 labels are missing"),
        (([0, 1, 1], [0, 1]), {}, "3 labels and 2 predictions"),
        ((["a", "b", "b"], [0, 1, 1]), {}, "both be text"),
        (([0, 1, 1], [0, 1, 1]), {"pos_label": "1"}, "not one of the labels"),
        (([0, 0], [0, 0]), {}, "fewer than two classes"),
        (([0, 1], [0, 1], [0.5, np.nan]), {}, "no NaN"),
    ],
)
def test_bad_input_is_explained(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        rare_class_metrics(*arguments, **options)


@pytest.mark.parametrize("model", [LogisticRegression(), GaussianNB()])
@pytest.mark.parametrize("labels", ["aabbbb", "bbaaaa", "ccaabb"])
def test_scores_favour_the_named_class(model, labels):
    X = np.array([[0.0], [1], [5], [6], [10], [11]])
    score = rare_scores(model.fit(X, list(labels)), X, labels[0])
    assert score[:2].min() > score[2:].max()


def test_weights_and_value_count_as_they_should():
    random = np.random.default_rng(0)
    rare, weights, value = np.arange(80) < 12, random.random(80) * (np.arange(80) % 9 > 0), random.random(80)
    score = (random.normal(size=80) + rare).round(1)
    measured = rare_class_metrics(rare, score > 0.5, score, sample_weight=weights, value=value)
    expected = {
        "precision": reference.precision_score(rare, score > 0.5, sample_weight=weights),
        "roc_auc": reference.roc_auc_score(rare, score, sample_weight=weights),
        "average_precision": reference.average_precision_score(rare, score, sample_weight=weights),
        "value_caught": np.average(score > 0.5, weights=weights * value * rare),
    }
    assert {name: measured[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize(("hits", "n"), [(70, 100), (3, 5), (19, 20), (20, 20)])
def test_the_interval_of_recall_is_wilsons(hits, n):
    rare, flagged = np.arange(400) < n, np.arange(400) < hits
    recall = bootstrap_intervals(rare, flagged, confidence=0.9).loc["recall"]
    assert list(recall) == pytest.approx([hits / n, *stats.binomtest(hits, n).proportion_ci(0.9, "wilson")])


def test_no_interval_lacks_width_and_an_undefined_figure_has_none():
    rare = np.arange(400) < 20
    for flagged in (rare, ~rare, rare & False, rare | True):
        ends = bootstrap_intervals(rare, flagged, flagged, value=np.ones(400), n_resamples=200)
        assert (ends.high > ends.low).equals(ends.estimate.notna())
        assert ends.low.isna().equals(ends.estimate.isna())


def world(random, n_rare, n_other, gap, hidden, size):
    """Entities of about `size` rows each, which share their class and most of their score."""
    entity = np.repeat(np.arange(n_rare + n_other), random.integers(1, 2 * size, n_rare + n_other))
    level = random.normal(
        gap * (np.arange(n_rare + n_other) < n_rare) * (random.random(n_rare + n_other) > hidden)
    )
    score = level[entity] + random.normal(0, 0.2, len(entity))
    return (entity < n_rare, score > 1.8, score), entity if size > 1 else None


@pytest.mark.parametrize(
    ("n_rare", "gap", "hidden", "size"), [(5, 1.5, 0, 1), (5, 3.5, 0, 1), (20, 4, 0.15, 1), (10, 2.5, 0, 5)]
)
def test_intervals_hold_the_truth_with_few_rare_rows(n_rare, gap, hidden, size):
    random = np.random.default_rng(0)
    rows, _ = world(random, n_rare * 400, 200 * 400, gap, hidden, 1)
    truth, held = pd.Series(rare_class_metrics(*rows)), []
    for _ in range(100):
        rows, groups = world(random, n_rare, 200, gap, hidden, size)
        ends = bootstrap_intervals(*rows, groups=groups, n_resamples=400)
        held.append(truth.between(ends.low, ends.high) | ends.estimate.isna())
    assert np.mean(held, axis=0).min() >= (0.9 if size == 1 else 0.85)  # ten entities are too few for 0.95


def test_copies_within_an_entity_and_fractional_weights_bring_no_evidence():
    (rare, flagged, score), _ = world(np.random.default_rng(1), 12, 200, 2, 0, 1)
    once, copies = bootstrap_intervals(rare, flagged, score), np.repeat(np.arange(212), 12)
    for other in (
        bootstrap_intervals(rare[copies], flagged[copies], score[copies], groups=copies),
        bootstrap_intervals(rare, flagged, score, sample_weight=np.full(212, 12.5)),
    ):
        np.testing.assert_allclose(other, once, atol=0.03)


@pytest.mark.parametrize(
    ("n_entities", "rate", "alike"), [(10, 0.3, 1), (40, 0.05, 0.5), (40, 0.9, 0.5), (200, 0.01, 0)]
)
def test_the_interval_of_a_share_holds_the_truth_among_entities(n_entities, rate, alike):
    random = np.random.default_rng(0)
    units = np.repeat(np.arange(500 * n_entities), random.geometric(0.15, 500 * n_entities))
    own = random.random(units.max() + 1)[units]
    hit = np.where(random.random(len(units)) < alike, own, random.random(len(units))) < rate
    _, low, high = share_by_bin(hit, units // n_entities, 500, units=units)
    assert ((low <= rate) & (rate <= high)).mean() >= 0.87  # a sample may miss every entity that is all hits


def test_entities_whose_rows_are_independent_widen_little():
    (rare, flagged, score), _ = world(np.random.default_rng(0), 300, 9000, 2, 0, 1)
    alone, grouped = (
        bootstrap_intervals(rare, flagged, score, groups=groups, n_resamples=300)
        for groups in (None, np.random.default_rng(0).integers(30, size=len(rare)))
    )
    assert ((grouped.high - grouped.low) / (alone.high - alone.low)).between(0.7, 1.4).all()


@pytest.mark.parametrize("grouped", [False, True])
def test_a_whole_weight_is_so_many_rows(grouped):
    random = np.random.default_rng(2)
    (rare, flagged, score), groups = world(random, 12, 100, 2, 0, 3)
    columns = {"y_true": rare, "y_pred": flagged, "score": score, "value": random.random(len(rare))}
    columns |= {"groups": groups} if grouped else {}
    weights = random.integers(0, 20, len(rare))
    repeated = bootstrap_intervals(**{name: values.repeat(weights) for name, values in columns.items()})
    np.testing.assert_allclose(bootstrap_intervals(**columns, sample_weight=weights), repeated, atol=0.01)
    billions = bootstrap_intervals(**columns, sample_weight=weights * 10**7)
    assert ((billions.high - billions.low).max() < 0.001) != grouped


def test_no_alert_among_many_unequal_entities_is_a_narrow_interval():
    groups = np.repeat(np.arange(1000), np.ceil(np.random.default_rng(0).lognormal(1, 1.5, 1000)).astype(int))
    rare = groups < 500
    assert bootstrap_intervals(rare, rare & False, groups=groups, pos_label=True).loc["recall", "high"] < 0.01


def test_resamples_are_paired():
    rare, flagged = np.arange(50) < 10, np.arange(50) % 2 == 0
    better = flagged | (np.arange(50) == 1)
    gain = bootstrap_metrics(rare, better, n_resamples=50) - bootstrap_metrics(rare, flagged, n_resamples=50)
    assert (gain.recall > 0).all() and gain.recall.nunique() > 1 and np.allclose(gain.specificity, 0)


def test_one_figure_has_one_interval_wherever_it_is_shown():
    random = np.random.default_rng(0)
    who = np.repeat(np.arange(200), np.ceil(random.lognormal(1.5, 1, 200)).astype(int))
    x = random.normal(size=200)[who] + random.normal(size=len(who))
    X = pd.DataFrame({"x": x, "who": np.where(who < 10, np.nan, who), "half": np.arange(len(who)) % 2})
    y = (x + random.normal(size=len(who)) > 2.5).astype(int)
    model = eprc.PatternRules(1, existing=["x > 1.5"], ban=["half"]).fit(X, y, groups="who")
    model = model.adjust(X, y, keep=np.arange(len(model.patterns_)) == 0)
    watched = model.monitor(X, y, by="half").figures.set_index(["period", "figure"]).sort_index()
    for period, rows in [("all", X["half"] >= 0), ("1", X["half"] == 1)]:
        line = model.patterns_.evaluate(X[rows], y[rows], groups="who").iloc[0]
        ends = bootstrap_intervals(y[rows], model.predict(X[rows]), groups=X["who"][rows])
        for name in ("precision", "recall"):
            expected = pytest.approx([line[f"{name}_low"], line[f"{name}_high"]])
            assert list(ends.loc[name, ["low", "high"]]) == expected
            assert list(watched.loc[[(period, name)], ["low", "high"]].iloc[0]) == expected
        assert watched.loc[[(period, "alert rate")], "high"].item() == pytest.approx(line["firing_rate_high"])
