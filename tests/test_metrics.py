import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics as reference
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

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
        (([0, 1, 1], [0, 1, 1]), {"pos_label": "1"}, "not among the labels"),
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


def test_the_interval_of_recall_is_the_binomial_one():
    rare, flagged = np.arange(500) < 100, np.arange(500) % 10 < 7
    recall = bootstrap_intervals(rare, flagged, confidence=0.9).loc["recall"]
    assert list(recall) == pytest.approx([0.7, *stats.binom.ppf([0.05, 0.95], 100, 0.7) / 100], abs=0.011)


def test_resamples_are_paired():
    rare, flagged = np.arange(50) < 10, np.arange(50) % 2 == 0
    first, opposite = (bootstrap_metrics(rare, y_pred, n_resamples=20) for y_pred in (flagged, ~flagged))
    assert first.recall.nunique() > 1 and np.allclose(first.recall + opposite.recall, 1)
