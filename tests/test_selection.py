from math import ceil

import numpy as np
import pytest
from oracles import labelled, matches, random_table

import eprc
from eprc.patterns import scores


@pytest.fixture(scope="module", params=range(4))
def case(request):
    X, y = random_table(request.param, 70, n_classes=2 + request.param % 2)
    table = eprc.Table.from_data(X, y)
    patterns = eprc.ForestMiner(n_trees=12, max_features=2, random_state=0)(table)
    covers = matches(patterns, X).T
    entries = list(zip(patterns, patterns.labels.tolist(), covers, strict=True))

    def badness(entry):
        pattern, label, cover = entry
        own = y == label
        return -(cover & own).sum() / (cover | own).sum(), -cover[own].mean(), len(pattern)

    return X, y, table, patterns, sorted(entries, key=badness)


def best(ranked, label, percent):
    own = [(pattern, label) for pattern, other, _ in ranked if other == label]
    return set(own[: ceil(len(own) * percent / 100)])


def test_by_class_and_best_k(case):
    _, _, table, patterns, ranked = case
    labels = range(len(table.classes))
    for percent in (0, 10, 35, 100):
        by_class = set().union(
            *(best(ranked, label, 100 if label == table.rare else percent) for label in labels)
        )
        assert labelled(eprc.ByClass(percent / 100)(patterns, table)) == by_class
        best_k = set().union(*(best(ranked, label, percent) for label in labels))
        assert labelled(eprc.BestK(percent / 100)(patterns, table)) == best_k


def test_best_pattern(case):
    X, y, table, patterns, ranked = case
    expected = [next(label for _, label, cover in ranked if cover[row]) for row in range(len(y))]
    voted = eprc.PBC4cipVote()(eprc.BestPattern()(patterns, table), table)
    assert scores.predict(voted, X).tolist() == expected


def test_covering(case):
    _, y, table, patterns, ranked = case
    left, expected = set(range(len(y))), set()
    for pattern, label, cover in ranked:
        if new := left & set(np.flatnonzero(cover & (y == label))):
            expected.add((pattern, label))
            left -= new
    assert labelled(eprc.Covering()(patterns, table)) == expected


def test_closed_and_maximal(case, monkeypatch):
    _, _, table, patterns, ranked = case
    closed, maximal = set(), set()
    for pattern, label, cover in ranked:
        narrower = [
            rows
            for other, own, rows in ranked
            if own == label and other != pattern and other.implies(pattern)
        ]
        if not narrower:
            maximal.add((pattern, label))
        if not any((rows == cover).all() for rows in narrower):
            closed.add((pattern, label))
    assert maximal < closed < labelled(patterns)
    for block in (2048, 70, 3):
        monkeypatch.setattr("eprc.refine.selection.BLOCK", block)
        assert labelled(eprc.Closed()(patterns, table)) == closed
        assert labelled(eprc.Maximal()(patterns, table)) == maximal


def test_a_gap_is_narrower_than_no_range_and_no_category(case):
    texts = ["amount is missing", "amount is not missing", "amount > 0", "amount >= 0", "amount <= -1"]
    texts += ["shop is missing", "shop is not missing", 'shop != "a"', 'shop in {"b", "c"}']
    patterns = eprc.PatternSet.from_patterns(texts, case[2], [0] * len(texts))
    kept = eprc.Maximal()(patterns, case[2])
    assert list(map(str, kept)) == [texts[at] for at in (0, 2, 4, 5, 8)]


def test_a_measure_may_be_a_function(case):
    _, _, table, patterns, _ = case
    smallest = eprc.BestK(1e-6, measure=lambda a, b, c, d: -a)(patterns, table)
    assert sorted(smallest.support) == sorted(
        patterns.support[patterns.labels == label].min() for label in set(patterns.labels)
    )


def test_the_advice_follows_the_bands_of_the_paper():
    advice = [eprc.ByImbalance().advice(ratio) for ratio in (5.3, 5.4, 9.2, 20, 30, 100, 500)]
    most, half = eprc.BestK(0.8), eprc.BestK(0.5)
    assert advice == [most, half, eprc.ByClass(0.1), most, half, most, most]


def test_a_percentage_is_not_taken_for_a_share():
    with pytest.raises(ValueError, match="from 0 to 1"):
        eprc.ByClass(majority=10)


def test_votes_follow_their_formulas(case):
    X, y, table, patterns, _ = case
    covers, labels = matches(patterns, X), patterns.labels
    own = y[:, None] == labels
    support, background = (covers & own).sum(0) / own.sum(0), (covers & ~own).sum(0) / (~own).sum(0)
    pbc4cip, caep = (
        scores.class_scores(vote(patterns, table), X) for vote in (eprc.PBC4cipVote(), eprc.CAEPVote())
    )
    for label in table.classes:
        share = support * (labels == label)
        assert np.allclose(pbc4cip[:, label], (y != label).mean() * (covers @ share) / share.sum())
        raw = covers @ (share * support / (support + background))
        assert np.allclose(caep[:, label], raw / np.quantile(raw[y == label], 0.5, method="lower"))


def test_selection_by_class_keeps_the_mined_weights_and_so_loses_no_rare_row():
    X, y = eprc.example.machines(1200, share=0.1)
    full, mined, selected = (
        eprc.PBC4cipClassifier(30, max_features=1, random_state=0, **settings).fit(X[:300], y[:300])
        for settings in [
            {},
            {"selection": eprc.ByClass(0.05)},
            {"selection": eprc.ByClass(0.05), "weights_from": "selected"},
        ]
    )
    before = dict(zip(full.patterns_, full.patterns_.weights, strict=True))
    assert set(mined.patterns_) == set(selected.patterns_) < set(before)
    assert np.allclose(mined.patterns_.weights, [before[pattern] for pattern in mined.patterns_])
    assert (mined.rare_score(X) >= full.rare_score(X) - 1e-12).all()

    outside = [(y[:300] != label).mean() for label in selected.classes_]
    assert np.allclose(np.bincount(selected.patterns_.labels, selected.patterns_.weights), outside)
    with pytest.raises(ValueError, match="weights_from"):
        eprc.PBC4cipClassifier(weights_from="before").fit(X, y)
