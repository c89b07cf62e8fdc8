from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from random_models import random_model

import eprc
from eprc.explain import NO_MATCH, explain, reasons, strongest
from eprc.explain.facts import NO_REASON, possible_reasons
from eprc.patterns.conditions import Pattern
from eprc.patterns.cover import pack, plain_cover
from eprc.patterns.scores import rare_score

X, y = eprc.example.payments()
TEXTS = ['amount > 500 and place = "abroad"', "device is missing", 'channel = "shop"', 'place != "home"']
CARD = eprc.PatternSet.from_patterns(TEXTS, eprc.Table.from_data(X, y)).reweigh([5, 3, 4, 1])


@pytest.mark.parametrize("voters", ["all", "first", 0.5])
@pytest.mark.parametrize("seed", range(6))
def test_contributions_add_up_to_the_score_on_every_row(seed, voters):
    patterns, X, _ = random_model(seed, voters=voters)
    for top in (None, 2):
        lines = explain(patterns, X, top)
        np.testing.assert_allclose(
            lines.groupby("row")["contribution"].sum(), rare_score(patterns, X), atol=1e-12
        )
        assert lines["position"].is_monotonic_increasing
        assert (
            lines["position"][lines["id"] == "none"].tolist()
            == np.flatnonzero(~patterns.matches(X).any(axis=1)).tolist()
        )


@pytest.mark.parametrize("seed", range(6))
def test_the_lines_are_the_matches_under_the_ids_of_evaluate(seed):
    patterns, X, _ = random_model(seed, voters="all")
    lines, known = explain(patterns, X).dropna(subset="label"), patterns.evaluate(X)
    rows, matched = np.nonzero(patterns.matches(X))
    expected = known.iloc[matched].assign(row=rows)
    names = ["row", "id", "pattern", "label"]
    assert sorted(lines[names].to_numpy().tolist()) == sorted(expected[names].to_numpy().tolist())


@pytest.mark.parametrize("seed", range(6))
def test_top_is_the_head_of_the_full_explanation(seed):
    patterns, X, _ = random_model(seed)
    full, short = (explain(patterns, X, top).dropna(subset="label") for top in (None, 2))
    assert short.to_numpy().tolist() == full.groupby("row").head(2).to_numpy().tolist()


@pytest.mark.parametrize("seed", range(12))
def test_reasons_are_true_of_the_row_and_leave_out_no_column_that_raises_its_risk(seed):
    patterns, X, _ = random_model(seed, voters="all")
    possible, rows = possible_reasons(patterns), patterns.schema.rows(X)
    true = [plain_cover(reason.pattern, rows) for reason in possible]
    matched, worth = patterns.matches(X), np.where(patterns.is_rare, 1, -1) * patterns.weights
    filled = rows.filled_in(condition.column for condition in patterns.conditions)
    for row, (text, short) in enumerate(zip(reasons(patterns, X, 999), reasons(patterns, X, 2), strict=True)):
        held, blanks = {}, [name for name in filled if filled[name][row]]
        for reason, cover in zip(possible, true, strict=True):
            if cover[row]:
                held.setdefault(reason.column or reason.pattern, reason.text(blanks))
        assert text == ("; ".join(held.values()) or NO_REASON)
        assert short == ("; ".join(list(held.values())[:2]) or NO_REASON)
        raising = [patterns[at] for at in np.flatnonzero(matched[row] & (worth > 0))]
        missed = [patterns[at] for at in np.flatnonzero(~matched[row] & (worth < 0))]
        failed = {c.column for line in missed for c in line if not plain_cover(Pattern([c]), rows)[row]}
        expected = failed | {line if len(line) > 1 else line.conditions[0].column for line in raising}
        assert set(held) == expected or patterns.start is not None  # a card sums each column's lines


def test_a_missed_protective_line_gives_the_condition_that_failed():
    texts = [
        '100 < amount <= 500 and place = "home"',
        "device is missing",
        "amount <= 700",
        'channel = "phone"',
    ]
    card = eprc.PatternSet.from_patterns(texts, eprc.Table.from_data(X, y), ["ok", "fraud", "ok", "ok"])
    rows = X[:4].assign(amount=[900, 600, 50, 300], place=["home", "abroad", "home", "home"], device="new")
    rows = rows.assign(device=[None, "new", "new", "new"], channel=["phone", "phone", "web", "phone"])
    assert reasons(card.reweigh([40, 5, 30, 50]), rows).tolist() == [
        "amount > 500 (+40); device is missing (+5)",
        'amount > 500 (+40); place = "abroad" (+40)',
        'amount <= 100 (+40); channel = "web" (+50)',  # nearly every row misses the phone's line
        NO_REASON,
    ]


def test_a_large_model_gives_only_the_side_of_a_cut_that_it_holds_against_a_row():
    texts = ['place = "home"'] * 40 + ['place = "abroad" and amount <= 500'] * 40 + ["amount > 700"]
    votes = eprc.PatternSet.from_patterns(texts, eprc.Table.from_data(X, y), ["ok"] * 80 + ["fraud"])
    assert {str(reason.pattern) for reason in possible_reasons(votes)} == {
        "amount > 700",
        'place = "abroad"',
        'place != "home"',
    }


def test_rules_have_no_figures_and_a_decision_list_keeps_its_order():
    rules = CARD[[1, 0]].reweigh([40, 90])
    row = X[:1].assign(amount=900, place="abroad", device=None)
    assert reasons(rules, row)[0] == f"{TEXTS[0]}; {TEXTS[1]}"
    assert reasons(replace(rules, voters="first"), row)[0] == f"{TEXTS[1]}; {TEXTS[0]}"


def test_the_kernel_agrees_with_a_sort():
    random = np.random.default_rng(0)
    matched, labels = random.random((30, 150)) < 0.15, random.integers(3, size=30, dtype=np.int32)
    points, toward = random.integers(-3, 9, 30), random.integers(-1, 2, (3, 150))
    for row, best in enumerate(strongest(pack(matched), labels, points, toward, 4)):
        ranked = sorted(np.flatnonzero(matched[:, row]), key=lambda p: -points[p] * toward[labels[p], row])
        assert best.tolist() == [*ranked, -1, -1, -1, -1][:4]


def test_a_line_shows_the_rows_own_values_and_index():
    rows = X[1:3].assign(amount=np.float32([80.1, 3]), place=["abroad", "home"]).set_axis(["a", "a"])
    assert explain(CARD, rows)[
        ["row", "position", "pattern", "values", "contribution"]
    ].to_numpy().tolist() == [
        ["a", 0, "device is missing", "device is missing", 3],
        ["a", 0, 'place != "home"', 'place = "abroad"', 1],
        ["a", 1, NO_MATCH, "", 0],
    ]
    assert (
        explain(CARD, rows.assign(amount=np.float32(780.1)))["values"][0]
        == 'amount = 780.1, place = "abroad"'
    )
    assert reasons(CARD, rows).index.tolist() == ["a", "a"]


def test_rows_in_later_blocks_are_explained_alike():
    many = pd.concat([X] * 3000, ignore_index=True)
    assert reasons(CARD, many).tolist() == reasons(CARD, X).tolist() * 3000
    assert explain(CARD, many)["values"].tolist() == explain(CARD, X)["values"].tolist() * 3000


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_no_rows_no_patterns_and_arrays():
    assert list(explain(CARD, X[:0])) == list(explain(CARD, X)) and reasons(CARD, X[:0]).empty
    assert explain(CARD[:0], X)["pattern"].tolist() == [NO_MATCH] * 24
    assert reasons(CARD[:0], X).tolist() == [NO_REASON] * 24
    pd.testing.assert_frame_equal(explain(CARD, X.to_numpy()), explain(CARD, X))


def test_an_explanation_too_long_to_hold_is_refused_and_top_helps():
    patterns, many = CARD[[3] * 3000], pd.concat([X[:2]] * 500)
    with pytest.raises(ValueError, match="set top="):
        explain(patterns, many)
    assert explain(patterns, many, top=1)["contribution"].tolist() == [1, 2999] * 1000
