"""What the search promises: the user's limits on random tables, and cards that an expert can read."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold

from eprc import PatternRules, PatternScorecard
from eprc.datasets import load_case
from eprc.example import machines
from eprc.patterns.bands import to_bands
from eprc.patterns.conditions import OneOf

pytestmark = pytest.mark.filterwarnings("ignore")
GRADES = list("ABCDE")


def random_table(random, n_rows, n_classes=2):
    """Columns of every kind, whose effects are wavy, so that no limit holds by luck."""
    X = pd.DataFrame(
        {
            "debt": np.where(random.random(n_rows) < 0.1, np.nan, random.lognormal(0, 1, n_rows)),
            "age": random.integers(18, 90, n_rows),
            "heat": random.normal(size=n_rows),
            "flag": random.integers(2, size=n_rows),
            "web": random.random(n_rows) < 0.4,
            "shop": random.choice(list("abcdef"), n_rows),
            "grade": pd.Categorical(random.choice(GRADES, n_rows), GRADES, ordered=True),
        }
    )
    ranks = X.astype({"shop": "category"}).apply(lambda c: c.cat.codes if c.dtype == "category" else c)
    ranks = ranks.astype(float).rank(pct=True).fillna(0.9).to_numpy()
    scores = random.gumbel(size=(n_classes, n_rows)) - np.linspace(0, 3, n_classes)[:, None]
    for own in scores[1:]:
        waves = np.sin(random.uniform(2, 9, 7) * ranks + random.uniform(0, 6, 7))
        own += waves.sum(axis=1) - waves.sum(axis=1).mean() + waves[:, 0] * waves[:, 1]
    return X, scores.argmax(axis=0)


def random_settings(random, seed):
    budget = {"alert_budget": 0.004} if seed % 3 == 1 else {}
    return {"teacher": bool(seed % 2), "max_patterns": int(random.integers(3, 10)), "cv": 2, **budget}


@pytest.mark.parametrize("seed", range(8))
def test_no_score_ever_moves_against_monotone(seed):
    random = np.random.default_rng(seed)
    X, y = random_table(random, 1200, 3 if seed > 5 else 2)
    sweeps = {
        "debt": np.geomspace(1e-3, 1e3, 150),
        "age": np.arange(0, 120),
        "flag": np.arange(-1, 3),
        "web": np.array([False, True]),
        "grade": pd.Categorical(GRADES, GRADES, ordered=True),
    }
    monotone = {name: int(random.choice([-1, 1])) for name in sweeps}
    require = ["debt is missing and heat > 0"] if seed % 4 == 0 else None
    model = PatternScorecard(monotone=monotone, require=require, **random_settings(random, seed)).fit(X, y)
    assert {condition.column for condition in model.patterns_.conditions} & set(monotone)
    for name, steps in sweeps.items():
        rows = X.iloc[np.arange(60).repeat(len(steps))].assign(
            **{name: steps[np.tile(np.arange(len(steps)), 60)]}
        )
        for card in (model, model.shorten(len(model.patterns_) // 2)):
            assert (monotone[name] * np.diff(card.rare_score(rows).reshape(60, -1)) >= 0).all(), name


@pytest.mark.parametrize("seed", range(6))
def test_cuts_signs_points_and_conditions_are_kept(seed):
    random = np.random.default_rng(seed)
    X, y = random_table(random, 1200)
    cuts = {"age": random.choice(np.arange(25, 80), 3).tolist(), "heat": [-0.37, 0.81]}
    most, budget = int(random.choice([1, 3, 5, 12])), int(random.integers(2, 10))
    limits = {"cuts": cuts, "signs": "positive", "max_points": most, "max_conditions": budget}
    model = PatternScorecard(**limits, **random_settings(random, seed)).fit(X, y)
    card = model.patterns_
    assert card.is_rare.all() and 0 < card.lengths.sum() <= budget and card.weights.min() >= 1
    assert all(model.shorten(size + 1).patterns_.weights.max() <= most for size in range(len(card)))
    for condition in card.conditions:
        if condition.column in cuts:
            assert {condition.low, condition.high} <= {-np.inf, np.inf, *cuts[condition.column]}
    assert all(band.points <= most for block in to_bands(card).blocks for band in block.bands)
    assert roc_auc_score(y, model.rare_score(X)) > 0.6
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), rel=0.02)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"monotone": {"shop": 1}}, "monotone needs a column"),
        ({"monotone": {"dept": 1}}, "Did you mean 'debt'"),
        ({"monotone": {"debt": 2}}, "must be \\+1, -1 or 0"),
        ({"monotone": ["debt"]}, "must be a dictionary"),
        ({"cuts": {"age": []}}, "finite numbers"),
        ({"cuts": {"age": ["old"]}}, "finite numbers"),
        ({"cuts": {"shop": [1]}}, "cuts needs a column"),
        ({"signs": "negative"}, "signs"),
        ({"max_points": 0}, "max_points"),
        ({"max_columns": 0}, "max_columns"),
        ({"max_combinations": -1}, "max_combinations"),
        ({"max_conditions": 1, "require": ["age > 50 and heat > 0"]}, "max_conditions is 1"),
        ({"cuts": {"age": [40]}, "require": ["age > 50"]}, "keep to cuts"),
        ({"monotone": {"age": 1}, "require": ["30 < age <= 60"]}, "against monotone"),
    ],
    ids=str,
)
def test_a_limit_that_cannot_hold_is_named(settings, message):
    with pytest.raises(ValueError, match=message):
        PatternScorecard(**settings).fit(*random_table(np.random.default_rng(0), 300))


def with_noise(random, n_rows, **columns):
    return pd.DataFrame(columns | {f"noise{at}": random.normal(size=n_rows) for at in range(6)})


@pytest.mark.parametrize(
    ("rule", "digits", "rates"),
    [("amount > 900", 2, (0, 1)), ("amount > 937.5", 2, (0.01, 0.9)), ("amount >= 850", -1, (0.02, 0.6))],
)
def test_a_sharp_limit_is_one_line_with_its_own_cut(rule, digits, rates):
    random = np.random.default_rng(0)
    X = with_noise(random, 12_000, amount=random.uniform(0, 1000, 12_000).round(digits))
    y = random.random(len(X)) < np.where(X.eval(rule), *rates[::-1])
    for model in (PatternScorecard(), PatternRules()):
        assert [str(line) for line in model.fit(X, y).patterns_] == [rule]


@pytest.mark.parametrize("n_rows", [2500, 8000])
def test_one_smooth_column_gets_a_few_mostly_round_cuts_and_noise_next_to_nothing(n_rows):
    random = np.random.default_rng(0)
    X = with_noise(random, n_rows, age=random.uniform(18, 90, n_rows))
    card = PatternScorecard().fit(X, random.random(n_rows) < expit(X.age / 12 - 8)).patterns_
    on_age = np.array([all(part.column == "age" for part in line) for line in card])
    assert 2 <= on_age.sum() <= 5 and card.weights[~on_age].sum() <= 0.1 * card.weights.sum()
    assert np.mean([part.low % 5 == 0 for part in card[on_age].conditions]) >= 0.6


def test_whole_numbers_flags_and_numbered_categories_read_well():
    random = np.random.default_rng(0)
    years = random.integers(1, 11, 6000)
    X = pd.DataFrame({"GCS": random.integers(3, 16, 6000), "flag": random.integers(2, size=6000)})
    X["worked"] = [f"{count} years" for count in years]
    y = random.random(6000) < expit(2 * (X.GCS <= 10) + X.flag - 0.25 * years - 3)
    card = PatternScorecard().fit(X, y).patterns_
    assert {"GCS <= 10", "flag = 1"} <= set(map(str, card.conditions))
    assert card.is_rare[card.lengths == 1].all()
    sets = [
        sorted(int(text.split()[0]) for text in part.values)
        for part in card.conditions
        if isinstance(part, OneOf)
    ]
    assert sets and all((np.diff(counts) == 1).all() for counts in sets)


def test_a_line_needs_several_entities():
    random = np.random.default_rng(0)
    customer = np.arange(400).repeat(15)
    X = with_noise(
        random, 6000, town=np.where(customer < 2, "Odd", random.choice(list("abc"), 400)[customer])
    )
    y = (random.random(6000) < expit(1.5 * X.noise0 - 4)) | (customer < 2)
    assert "Odd" in str(list(PatternScorecard().fit(X, y).patterns_))
    card = PatternScorecard().fit(X, y, groups=customer).patterns_
    assert all(len(set(customer[matched & y])) >= 3 for matched in card.matches(X).T[card.is_rare])
    assert 'town = "Odd"' not in map(str, card.conditions)


def test_a_protective_line_does_not_single_out_one_entity():
    who = np.arange(1200) // 12
    X = pd.DataFrame({"x": np.random.default_rng(0).random(1200) + (who < 6), "odd": who == 6})
    card = PatternScorecard(4).fit(X, who <= 6, groups=who).patterns_
    assert {condition.column for condition in card.conditions} == {"x"}


def test_a_sharp_rule_with_a_stray_row_stays_one_line():
    X, _ = machines()
    y = (X.heat > 70) & (X.vibration > 5) | (X.heat == X.heat.min())
    assert [str(line) for line in PatternScorecard().fit(X, y).patterns_] == ["heat > 70 and vibration > 5"]


def test_resamples_find_a_real_line_again_and_seldom_a_forced_one():
    random = np.random.default_rng(0)
    X = with_noise(random, 600, dose=random.uniform(0, 10, 600))
    real = PatternScorecard().fit(X, X.dose > 9).fitted_.found_again
    forced = PatternScorecard(teacher=True).fit(X, np.arange(600) < 25).fitted_.found_again
    assert real.min() > 0.99 and forced.mean() < 0.3


def test_value_moves_the_budget_to_the_money():
    random = np.random.default_rng(0)
    X = with_noise(random, 40_000, amount=random.lognormal(4, 1.3, 40_000), risk=random.normal(size=40_000))
    y = random.random(len(X)) < expit(X.risk - 4)
    old, new = slice(15_000), slice(15_000, None)
    worth = (expit(X.risk - 4) * X.amount)[new]

    def caught(**value):
        flagged = PatternScorecard(alert_budget=0.02).fit(X[old], y[old], **value).predict(X[new])
        assert flagged.mean() < 0.024
        return worth[flagged].sum()

    assert caught(value="amount") > max(0.75 * worth.nlargest(500).sum(), 1.5 * caught())


def test_a_bedside_card_for_abdominal_injury(data_folder):
    X, y = load_case("pecarn")
    scores = []
    for train, test in StratifiedKFold(3, shuffle=True, random_state=0).split(X, y):
        model = PatternScorecard(signs="positive", max_points=5, max_conditions=8).fit(
            X.iloc[train], y.iloc[train]
        )
        scores.append(roc_auc_score(y.iloc[test], model.rare_score(X.iloc[test])))
    assert np.mean(scores) >= 0.86


@pytest.mark.parametrize(("columns", "combinations"), [(10, 4), (3, 1), (5, 0)])
def test_the_card_has_the_form_that_experts_sign(columns, combinations):
    random = np.random.default_rng(columns)
    X = pd.DataFrame(random.random((5000, 14))).add_prefix("x")
    odds = np.sin(9 * X).sum(axis=1) / 2 + 3 * ((X.x0 > 0.7) & (X.x1 > 0.7)) - 4
    model = PatternScorecard(max_columns=columns, max_combinations=combinations, cv=2)
    card = model.fit(X, random.logistic(size=5000) < odds).patterns_
    assert card.is_rare.all() and len(model.needed_columns_) == columns
    assert min(combinations, 1) <= (card.lengths > 1).sum() <= combinations
    for block in to_bands(card).blocks:
        moves = np.sign(np.diff([band.points for band in block.bands]))
        assert min(band.points for band in block.bands) == 0 and np.count_nonzero(np.diff(moves)) <= 1


def test_columns_that_only_add_up_seldom_get_a_combination():
    counts = []
    for seed in range(4):
        random = np.random.default_rng(seed)
        X = pd.DataFrame(random.integers(3, size=(3000, 5))).add_prefix("x")
        card = PatternScorecard().fit(X, random.logistic(size=3000) < 0.8 * X.sum(axis=1) - 7).patterns_
        counts.append((card.lengths > 1).sum())
    assert np.count_nonzero(counts) <= 1


@pytest.mark.parametrize("make", [PatternScorecard, PatternRules])
def test_risky_whole_numbers_are_found_beside_a_risky_tail(make):
    random = np.random.default_rng(0)
    code = np.where(
        random.random(8000) < 0.03, random.choice([17, 230, 371], 8000), random.integers(1, 500, 8000)
    )
    y = random.random(8000) < np.where(np.isin(code, [17, 230, 371]) | (code > 470), 0.6, 0.005)
    model = make().fit(pd.DataFrame({"amount": code}), y)
    flagged = model.predict(pd.DataFrame({"amount": [17, 230, 371, 9000, 16, 231, 100]}))
    assert flagged.tolist() == [True] * 4 + [False] * 3


@pytest.mark.parametrize("make", [PatternScorecard, PatternRules])
@pytest.mark.parametrize("risky", ["ab", "cdef"])
def test_a_new_category_goes_with_most_of_the_rows(make, risky):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"shop": random.choice(list("abcdef"), 3000), "big": random.random(3000) < 0.1})
    model = make().fit(X, X.shop.isin(list(risky)) & X.big)
    assert model.predict(pd.DataFrame({"shop": ["new"], "big": True}))[0] == (len(risky) > 3)


def test_the_rare_class_is_served_before_the_others():
    X = pd.DataFrame(np.random.default_rng(0).random((4000, 9))).add_prefix("x")
    y = np.select(
        [X[f"x{at}"] > 0.96 for at in range(7)] + [(X.x7 > 0.8) & (X.x8 > 0.8)], [*"abcdefg", "wanted"], "ok"
    )
    card = PatternScorecard(4, pos_label="wanted").fit(X, y).patterns_
    assert card.is_rare[0] and {part.column for part in card[card.is_rare].conditions} == {"x7", "x8"}


@pytest.mark.parametrize("make", [PatternScorecard, PatternRules])
@pytest.mark.parametrize(
    ("limits", "said"),
    [
        ({"monotone": {"dose": -1}}, True),
        ({"cuts": {"dose": [900]}}, True),
        ({"monotone": {"dose": 1}}, False),
    ],
)
def test_limits_that_disable_the_best_column_are_named(make, limits, said):
    random = np.random.default_rng(0)
    X = with_noise(random, 600, dose=random.uniform(0, 10, 600))
    model = make(2, cv=2, **limits).fit(X, random.logistic(size=600) < X.dose - 9)
    assert any("'dose' predicts best alone" in text for text in model.cautions()) == said


@pytest.mark.parametrize("make", [PatternScorecard, PatternRules])
def test_the_intervals_of_the_estimates_hold_on_new_rows(make):
    X_new, y_new = machines(30_000, random_state=99)
    held = []
    for seed in range(8):
        model = make(8).fit(*machines(1500, random_state=seed))
        flagged, rare, ends = model.predict(X_new) == "failed", y_new == "failed", model.operating_interval_
        for name, figure in {"recall": flagged[rare].mean(), "precision": rare[flagged].mean()}.items():
            held.append(ends.low[name] <= figure <= ends.high[name] < ends.low[name] + 0.35)
    assert sum(held) >= 12


def test_a_bedside_rule_out_leaves_a_quarter_of_the_children_out(data_folder):
    X, y = load_case("pecarn")
    flagged, rare = np.zeros(len(y), bool), np.asarray(y) == 1
    for train, test in StratifiedKFold(4, shuffle=True, random_state=0).split(X, y):
        model = PatternScorecard(signs="positive", max_points=5, max_conditions=8, min_recall=0.95)
        flagged[test] = model.fit(X.iloc[train], y.iloc[train]).rare_score(X.iloc[test]) > 0
    assert flagged[rare].mean() >= 0.92 and flagged[~rare].mean() <= 0.75
