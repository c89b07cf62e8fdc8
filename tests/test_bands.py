"""Bands and the printed card, against the patterns that they are made from."""

import re
from copy import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from by_hand import meets, printed_risks, totals_by_hand
from scipy.special import expit, logit

from eprc import PatternRules, PatternScorecard, load_model
from eprc.explain import reasons
from eprc.patterns import PatternSet
from eprc.patterns.bands import to_bands
from eprc.patterns.scores import rare_score
from eprc.patterns.unseen import with_fills
from eprc.table import Table

LINES = [
    *("debt > 2", "debt > 5", "debt <= 3", "debt >= 5", "debt < 1", "debt = 4", "2 < debt <= 7", "3 <= debt < 6"),
    *("debt is missing", "debt is not missing", "age > 3", "age <= 6", "age = 5", "flag = 1", "flag = 0"),
    *('town = "a"', 'town in {"b", "c"}', 'town not in {"a", "d"}', 'town != "h"', "town is missing"),
    *('grade in {"D", "E", "F"}', 'grade in {"A", "B"}', 'grade = "C"', 'kind = "x"', 'kind != "y"', "owner = true"),
    *('debt > 4 and town = "a"', 'age <= 5 and kind != "x"', "debt is missing and flag = 1 and owner = false"),
]  # fmt: skip


def loans(n_rows, seed, strange=False):
    """Rows with gaps in debt and town. Strange ones have gaps everywhere, new categories, and values between cuts."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "debt": random.integers(0, 18, n_rows) / 2,
            "age": random.integers(0, 9, n_rows) * 1.0,
            "flag": random.integers(0, 2 + strange, n_rows) * 1.0,
            "town": random.choice(list("abcdefgh" + "z" * strange), n_rows),
            "grade": random.choice(list("ABCDEF" + "Z" * strange), n_rows),
            "kind": random.choice(list("xyw" + "z" * strange), n_rows),
            "owner": pd.array(random.random(n_rows) < 0.5, "boolean"),
        }
    )
    for name in X if strange else ("debt", "town"):
        X[name] = X[name].mask(random.random(n_rows) < 0.15)
    return X if strange else X.astype({"grade": pd.CategoricalDtype(list("ABCDEF"), ordered=True)})


X, STRANGE = loans(400, 0), loans(400, 1, strange=True)
TABLE = Table.from_data(X, np.arange(400) % 5 == 0)


def card_of(points, start=0):
    lines = PatternSet.from_patterns(list(points), TABLE, [worth > 0 for worth in points.values()])
    return replace(lines.reweigh(np.abs(list(points.values()))), start=np.array([0.0, start]))


def random_card(seed):
    random = np.random.default_rng(seed)
    texts = random.choice(LINES, random.integers(1, 14), replace=False).tolist()
    return card_of({text: random.choice([-3, -2, 1, 2, 3, 5]) for text in texts}, random.integers(-9, 3))


@pytest.mark.parametrize("seed", range(40))
def test_each_row_is_in_one_band_and_the_bands_add_up_to_its_score(seed):
    card = random_card(seed)
    bands, rows = to_bands(card), card.schema.rows(STRANGE)
    total = sum(card.matches(rows)[:, part.line] * part.points for part in bands.combinations)
    for block in bands.blocks:
        column, values = card.schema[block.column], rows.values(card.schema.positions[block.column])
        assert (
            sum(part.holds(values, column) for band in block.bands for part in band.conditions) == 1
        ).all()
        assert min(band.points for band in block.bands) == 0
        where = block.locate(rows)
        total += np.array([band.points for band in block.bands])[where]
        assert (where[STRANGE[block.column].isna()] == block.blank).all()
        assert (where[STRANGE[block.column].isin(["z", "Z"])] == block.new).all()
        for at, band in enumerate(block.bands):
            counted = np.bincount(TABLE.labels[block.locate(TABLE) == at], minlength=2)
            assert band.counts is None or band.counts.tolist() == counted.tolist()
    assert (total == rare_score(card, rows) + bands.offset).all()
    assert ((total >= bands.flag_at) == (rare_score(card, rows) > 0)).all()


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ({"debt > 2": 5, "debt > 5": 11}, {"up to 2": 0, "above 2, up to 5": 5, "above 5": 16}),
        ({"debt <= 3": -4, "debt is missing": 2}, {"up to 3": 0, "above 3": 4, "blank": 6}),
        ({"flag = 1": 3}, {"1": 3, "any other value": 0}),
        ({"debt is missing": 3}, {"any value": 0, "blank": 3}),
        ({'grade in {"D", "E", "F"}': 2, 'grade = "F"': 1}, {'"A" to "C"': 0, '"D", "E"': 2, '"F"': 3}),
    ],
)
def test_bands_are_named_as_a_reader_would_and_have_their_rows(lines, expected):
    (block,) = to_bands(card_of(lines)).blocks
    assert {band.text: band.points for band in block.bands} == expected
    assert sum(band.counts for band in block.bands).tolist() == [320, 80]


def test_votes_that_are_not_whole_have_bands_too():
    (block,) = to_bands(card_of({"age > 3": 0.25, "age > 5": 0.5})).blocks
    assert [band.points for band in block.bands] == [0, 0.25, 0.75]


RISK = 0.05 + 0.3 * (X.age > 5) + 0.2 * (X.town == "a") + 0.2 * X.debt.isna() + 0.2 * (X.grade > "C")
Y = pd.Series((np.random.default_rng(2).random(400) < 0.7 * RISK).astype(int), name="default")


@pytest.fixture(scope="module")
def model():
    return PatternScorecard(3).fit(X, Y)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(12))
def test_the_printed_card_applied_by_hand_is_the_prediction(seed, model):
    edited = (
        copy(model)
        .set_params(unknown="worst" if seed % 2 else "typical")
        .edit(X, Y, add=[str(line) for line in random_card(seed) if line not in set(model.patterns_)])
    )
    totals, flag_at = totals_by_hand(edited.card(), STRANGE, "ABCDEF")
    assert (totals - edited.card().offset == edited.rare_score(STRANGE)).all()
    assert ((totals >= flag_at) == edited.predict(STRANGE)).all()


def test_the_printed_risks_and_the_risk_table_are_on_the_printed_totals(model):
    (totals, flag_at), risks = totals_by_hand(model.card(), X, "ABCDEF"), printed_risks(model.card())
    line = np.polyfit(totals, logit(model.predict_proba(X)[:, 1]), 1)
    assert flag_at in risks and 3 < len(risks) <= 24
    assert list(risks.values()) == pytest.approx(100 * expit(np.polyval(line, list(risks))), abs=0.51)
    table = model.risk_table(X, Y, max_bands=99)
    assert table.set_index("band").rows.to_dict() == pd.Series(totals).astype(str).value_counts().to_dict()


@pytest.mark.filterwarnings("ignore:Patterns name single values")
def test_a_long_list_of_categories_keeps_to_the_page():
    towns = pd.DataFrame({"town": np.repeat([f"Town number {at}" for at in range(30)], 20)})
    line = "town in {" + ", ".join(f'"Town number {at}"' for at in range(12)) + "}"
    model = PatternScorecard(1, require=line).fit(towns, (towns.index < 240) & (towns.index % 2 == 0))
    assert max(map(len, str(model.card()).splitlines())) <= 96
    totals, flag_at = totals_by_hand(model.card(), towns)
    assert ((totals >= flag_at) == (towns.index < 240)).all()


def test_a_rule_says_where_a_blank_meets_it():
    rules = PatternRules(2, require=["age <= 6 and debt > 2", "age > 7"]).fit(X, Y)
    assert rules.card().table["also if blank"].fillna("").tolist() == ["age", ""]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("unknown", ["typical", "worst"])
@pytest.mark.parametrize("seed", range(15))
def test_a_rows_reasons_are_its_bands_and_combinations_and_add_up_to_its_total(seed, unknown):
    card = random_card(seed)
    card = card[(card.lengths == 1) | card.is_rare]
    card = replace(card, schema=with_fills(card.schema, card, unknown))
    totals = rare_score(card, STRANGE) + to_bands(card).offset
    for row, text, total in zip(
        STRANGE[:80].to_dict("records"), reasons(card, STRANGE, 99), totals, strict=False
    ):
        given = re.findall(r"(?:^|; )(.*?) \(\+(\d+)\)", text)
        points = [int(figure) for _, figure in given]
        assert sum(points) == total
        alone = [re.search("|".join(X), fact)[0] for fact, _ in given if " and " not in fact]
        assert len(alone) == len(set(alone))
        for part in (part for fact, _ in given for part in fact.split(" and ")):
            name = re.search("|".join(X), part)[0]
            if pd.isna(row[name]):
                assert part == f"{name} {'is missing' if card.schema[name].gaps else 'was blank'}"
            elif " from " in part:
                assert part[-9] <= row[name] <= part[-2]
            else:
                assert meets(part, row)


def test_a_users_words_replace_a_condition_and_claim_no_value_of_a_blank():
    card = card_of(
        {"age > 3": 5, "age > 6": 4, "debt is missing": 3, "flag = 1": 2, "age > 7 and flag = 1": 1}
    )
    rows = X[:3].assign(age=[5, 8, np.nan], debt=[np.nan, 1, 1], flag=[1, 1, 0])
    assert reasons(card, rows).tolist() == [
        "3 < age <= 6 (+5); debt is missing (+3); flag = 1 (+2)",
        "age > 6 (+9); flag = 1 (+2); age > 7 and flag = 1 (+1)",
        "age was blank (+5)",
    ]
    assert reasons(
        card, rows, wording={"age": "Too old", "debt": "Debt too high", "flag": "Flagged"}
    ).tolist() == [
        "Too old; debt is missing; Flagged",
        "Too old; Flagged; Too old and Flagged",
        "age was blank",
    ]
    assert reasons(
        card, rows, 2, wording={"age": "Age {band}: {points}", "debt is missing": "No file"}
    ).tolist() == [
        "Age above 3, up to 6: 5; No file",
        "Age above 6: 9; flag = 1 (+2)",
        "Age blank: 5",
    ]
    with pytest.raises(ValueError, match="Did you mean 'debt'"):
        reasons(card, rows, wording={"debts": "Debt"})
    with pytest.raises(ValueError, match="must be text"):
        reasons(card, rows, wording={"debt": None})


@pytest.mark.parametrize("learner", [PatternScorecard, PatternRules])
def test_the_card_names_its_target_after_an_edit_and_from_its_file(learner, tmp_path):
    learner(2).fit(X, Y).edit(X, Y.to_numpy(), drop=[0]).save(tmp_path / "model.json")
    assert "for default = 1" in load_model(tmp_path / "model.json").card().instruction
    assert "for class 1" in learner(2).fit(X, Y.to_numpy()).card().instruction


def test_a_band_that_holds_nearly_everyone_is_the_last_reason():
    card = card_of({"age > 0": 40, "flag = 1": 2, "debt > 5": 3})
    row = X[:1].assign(age=5, flag=1, debt=6)
    assert reasons(card, row)[0] == "debt > 5 (+3); flag = 1 (+2); age > 0 (+40)"
