import sqlite3
from contextlib import closing
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import StratifiedKFold
from sklearn.utils.estimator_checks import parametrize_with_checks

import eprc
from eprc import PatternRules
from eprc.example import machines, orders
from eprc.patterns.cover import plain_cover

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def mixed(n_rows, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "amount": random.lognormal(5, 1, n_rows).round(2),
            "age": random.integers(18, 80, n_rows),
            "shop": random.choice(list("abcdefgh"), n_rows),
            "web": random.random(n_rows) < 0.4,
            "flag": random.integers(0, 2, n_rows),
            "grade": pd.Categorical(random.choice(list("WXYZ"), n_rows), list("WXYZ"), ordered=True),
            "income": np.where(random.random(n_rows) < 0.1, np.nan, random.normal(50, 10, n_rows)),
        }
    )
    odds = -6 + 1.5 * (np.log(X.amount) - 5) + 2 * X.shop.isin(["a", "b"]) + X.web + 2 * X.income.isna()
    odds += X.flag + (X.grade >= "Y") + 1.5 * X.age.between(30, 45)
    return X, (random.random(n_rows) < 1 / (1 + np.exp(-odds))).astype(int).to_numpy()


def reached(model, X, y):
    flagged, rare = model.rare_score(X) > 0, np.asarray(y) == model.pos_label_
    return pd.Series(
        {"alert_rate": flagged.mean(), "recall": flagged[rare].mean(), "precision": rare[flagged].mean()}
    )


def said(model):
    return " ".join(model.cautions())


@pytest.fixture(scope="module")
def train():
    return mixed(8000)


@pytest.fixture(scope="module")
def fresh():
    return mixed(60_000, 1)


@pytest.fixture(scope="module")
def budgeted(train):
    return PatternRules(alert_budget=0.05, existing=["amount > 2000", 'shop = "h" and age > 77']).fit(*train)


@parametrize_with_checks([PatternRules(max_patterns=3, cv=2)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_a_row_is_flagged_exactly_when_a_printed_rule_holds(budgeted, fresh):
    X, schema = fresh[0][:3000], budgeted.patterns_.schema
    fired = [plain_cover(eprc.parse_pattern(text, schema), schema.rows(X)) for text in budgeted.rules_.rule]
    assert (np.any(fired, axis=0) == budgeted.predict(X)).all()
    assert all(text in str(budgeted.card()) for text in budgeted.rules_.rule)
    with closing(sqlite3.connect(":memory:")) as database:
        X.to_sql("data", database)
        assert (pd.read_sql(budgeted.to_sql(), database).prediction == budgeted.predict(X)).all()


@pytest.mark.parametrize(
    "goal", [{}, {"alert_budget": 0.2}, {"min_recall": 1.0}, {"min_precision": 1.0}, {"costs": (5, 1)}]
)
def test_planted_rules_are_found_and_nothing_else(goal):
    X, _ = mixed(4000)
    y = ((X.amount > 500) & X.web) | ((X.shop == "c") & (X.age <= 30))
    model = PatternRules(**goal).fit(X, y)
    assert set(model.rules_.rule) == {"amount > 500 and web = true", 'age <= 30 and shop = "c"'}
    assert "goal" not in said(model) and model.operating_point_.precision == pytest.approx(1, abs=0.02)


def test_two_rules_come_near_the_best_pair_of_all():
    X, y = machines(1500)
    cuts = {"heat": [45, 50, 70, 75], "vibration": [5, 6, 7]}
    sides = [[mask for cut in cuts[name] for mask in (X[name] > cut, X[name] <= cut)] for name in cuts]
    covers, rare = [(a & b).to_numpy() for a in sides[0] for b in sides[1]], (y == "failed").to_numpy()
    best = max(2 * ((a | b) & rare).sum() / ((a | b).sum() + rare.sum()) for a, b in combinations(covers, 2))
    point = reached(model := PatternRules(2, 2, cuts=cuts).fit(X, y), X, y)
    assert 2 / (1 / point.recall + 1 / point.precision) >= 0.98 * best
    ends = {
        (c.column, end) for c in model.patterns_.conditions for end in (c.low, c.high) if np.isfinite(end)
    }
    assert all(end in cuts[name] for name, end in ends)


@pytest.mark.parametrize(
    ("goal", "figure", "low", "high"),
    [
        ({"alert_budget": 0.03}, "alert_rate", 0.025, 0.033),
        ({"min_recall": 0.9}, "recall", 0.87, 0.96),
        ({"min_precision": 0.6}, "precision", 0.55, 0.72),
    ],
)
def test_goals_and_estimates_hold_on_new_rows(train, fresh, goal, figure, low, high):
    model = PatternRules(**goal).fit(*train)
    later = reached(model, *fresh)
    assert low <= later[figure] <= high and "goal" not in said(model)
    assert np.allclose(model.operating_point_[later.index], later, atol=0.1)


def test_dearer_misses_flag_more(train):
    rates = [PatternRules(costs=(cost, 1)).fit(*train).operating_point_.alert_rate for cost in (1, 20)]
    assert 3 * rates[0] < rates[1]


def test_existing_rules_always_fire_and_use_up_budget(budgeted, train, fresh):
    (X, y), rules = train, budgeted.rules_
    own = (X.amount > 2000) | ((X.shop == "h") & (X.age > 77))
    assert budgeted.predict(X)[own].all() and 0.04 < budgeted.predict(X).mean() <= 0.05
    assert rules.existing.tolist() == [True, True] + [False] * (len(rules) - 2)
    assert rules.added_rows.sum() == budgeted.predict(X).sum() and rules.added_rows[:2].sum() == own.sum()
    assert rules.precision[0] == pytest.approx(y[X.amount > 2000].mean())
    later = budgeted.patterns_.evaluate(*fresh)
    assert abs(np.average(rules.precision - later.precision, weights=rules.rows)) < 0.06


def test_goals_that_cannot_be_met_are_said(train):
    X, y = train
    crowded = PatternRules(alert_budget=0.01, existing="age > 70").fit(X, y)
    assert crowded.rules_.rule.tolist() == ["age > 70"] and "existing rules alone flag" in said(crowded)
    with pytest.warns(UserWarning, match="is not met"):
        precise = PatternRules(3, min_precision=0.99).fit(X[["age", "web", "shop"]], y)
    assert reached(precise, X, y).precision > 2 * y.mean() and "Caution: The goal" in str(precise.card())
    noise = PatternRules(3, min_recall=0.98).fit(X[:2000], np.random.default_rng(0).permutation(y[:2000]))
    assert "nearly everyone" in said(noise) and "chance" in said(noise)


@pytest.mark.parametrize("direction", [1, -1])
def test_monotone_columns_never_take_a_flag_away(train, direction):
    X, y = train[0][:3000], train[1][:3000]
    scales = {"age": range(0, 100, 5), "flag": [-1, 0, 1, 2], "web": [False, True], "grade": list("WXYZ")}
    model = PatternRules(monotone=dict.fromkeys(scales, direction)).fit(X, y)
    for name, steps in scales.items():
        scores = [model.rare_score(X.assign(**{name: step})) for step in steps]
        assert (direction * np.diff(scores, axis=0) >= 0).all()
    with pytest.raises(ValueError, match="against monotone"):
        PatternRules(monotone={"age": direction}, existing="30 < age <= 40").fit(X, y)


def test_value_catches_the_money():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"amount": random.lognormal(4, 1.5, 40_000), "risky": random.random(40_000) < 0.03})
    y = random.random(40_000) < np.where(X.risky, 0.15, 0.03)
    models = [PatternRules(alert_budget=0.03).fit(X[:10_000], y[:10_000], value=v) for v in (None, "amount")]
    money, flags = (X.amount * y)[10_000:], [model.predict(X[10_000:]) for model in models]
    by_rows, by_value = (money[flagged].sum() / money.sum() for flagged in flags)
    assert by_value > 2 * by_rows and by_value > 0.33 and flags[1].mean() < 0.034
    assert "value caught" in models[1].card().note and "value_caught" not in models[0].rules_
    with pytest.raises(ValueError, match="value"):
        PatternRules().fit(X.assign(amount=-X.amount), y, value="amount")


def test_entities_cannot_be_memorised():
    random = np.random.default_rng(0)
    customer = np.repeat(np.arange(300), 12)
    X = pd.DataFrame(random.normal(size=(300, 4))[customer] + random.normal(0, 0.01, (3600, 4)))
    y = (random.random(300) < 0.1)[customer]
    model = PatternRules(alert_budget=0.1).fit(X, y, groups=customer)
    assert not len(model.patterns_) and "chance" in said(model)
    X, y, customer = X[:1200], y[:1200], customer[:1200]  # too few rare customers to be sure
    model = PatternRules(alert_budget=0.1).fit(X, y, groups=customer)
    assert model.operating_point_.precision < 0.3 < reached(model, X, y).precision and "chance" in said(model)
    assert all(len(set(customer[matched & y])) >= 3 for matched in model.patterns_.matches(X).T)


def test_a_weak_signal_gets_a_short_list():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(6000, 20))).add_prefix("x")
    model = PatternRules(alert_budget=0.05).fit(X, random.random(6000) < np.where(X.x0 > 1.6, 0.18, 0.05))
    assert model.patterns_.lengths.sum() <= 10 and all("x0" in rule for rule in model.rules_.rule)


def test_a_large_table_keeps_its_budget_exactly():
    X, y = eprc.example.sensors(50_000, 6)
    model = PatternRules(4, alert_budget=0.005, cv=2).fit(X, y)
    assert 0.004 < model.predict(X).mean() <= 0.005


def test_editing_keeps_estimates_honest(budgeted, train):
    X, y = train
    same = budgeted.edit(X, y)
    pd.testing.assert_frame_equal(same.rules_, budgeted.rules_)
    edited = budgeted.edit(X, y, add="age <= 25", drop=0)
    assert edited.existing == ['age > 77 and shop = "h"'] and edited.rules_.rule[1] == "age <= 25"
    assert edited.patterns_.is_rare.all() and "is not met" in said(edited)
    assert edited.rules_.precision.iloc[-1] < edited.patterns_.quality("confidence")[-1]
    keep = np.arange(len(budgeted.patterns_)) != 2
    adjusted = budgeted.adjust(X[budgeted.needed_columns_], y, keep=keep)
    assert (adjusted.patterns_.weights == budgeted.patterns_.weights[keep]).all()
    assert adjusted.rules_.added_rows.sum() == adjusted.predict(X).sum() < budgeted.predict(X).sum()


def test_refresh_changes_little_and_only_for_a_gain():
    X, y = orders(40_000)
    past = X.paid_at < "2025-06-01"
    model = PatternRules(existing="amount > 3000").fit(X[past], y[past], groups="customer", time="paid_at")
    summer, autumn = X.paid_at.between("2025-06-01", "2025-09-01"), X.paid_at >= "2025-09-01"
    assert list(model.refresh(X[summer], y[summer]).patterns_) == list(model.patterns_)
    assert list(model.refresh(X[autumn], y[autumn], 0).patterns_) == list(model.patterns_)
    renamed = X[autumn].replace({"goods": {"gift card": "voucher"}})
    new = model.refresh(renamed, y[autumn], max_changes=1)
    (added,) = set(new.rules_.rule) - set(model.rules_.rule)
    assert 'goods = "voucher"' in added and new.rules_.rule[0] == "amount > 3000"
    assert len(set(model.rules_.rule) - set(new.rules_.rule)) <= 1


def test_refresh_brings_a_broken_budget_back(budgeted, fresh):
    X, y = fresh[0][:10_000], fresh[1][:10_000]
    dearer = X.assign(amount=X.amount * 1.4)
    assert budgeted.predict(dearer).mean() > 0.07
    assert budgeted.refresh(dearer, y, 4).predict(dearer).mean() < 0.055


def test_saving_loses_nothing(budgeted, fresh, tmp_path):
    budgeted.save(tmp_path / "rules.json")
    loaded = eprc.load_model(tmp_path / "rules.json")
    assert str(loaded.card()) == str(budgeted.card()) and loaded.existing == budgeted.existing
    assert (loaded.rare_score(fresh[0]) == budgeted.rare_score(fresh[0])).all()
    assert loaded.edit(*fresh, drop=0).rules_.existing.sum() == 1


def test_many_classes_need_pos_label(train):
    X, y = (
        train[0][:2000],
        np.where(train[1][:2000], "bad", np.where(train[0].age[:2000] > 60, "old", "young")),
    )
    with pytest.raises(ValueError, match="pos_label"):
        PatternRules().fit(X, y)
    assert set(PatternRules(3, pos_label="bad").fit(X, y).predict(X)) == {"bad", "young"}


def test_users_text_stays_text():
    X = pd.DataFrame({"<b>kind": ["<script>\x1b"] * 10 + ["plain"] * 90, "n": np.arange(100.0) % 7})
    card = PatternRules().fit(X, ["<i>"] * 10 + ["ok"] * 90).card()
    assert "<script" not in card._repr_html_() and "<i>" not in card._repr_html_() and "\x1b" not in str(card)


def test_a_rule_out_on_pecarn(data_folder):
    X, y = eprc.datasets.load_case("pecarn")
    train, test = next(StratifiedKFold(3, shuffle=True, random_state=0).split(X, y))
    point = reached(
        PatternRules(min_recall=0.98).fit(X.iloc[train], y.iloc[train]), X.iloc[test], y.iloc[test]
    )
    assert point.recall >= 0.95 and point.alert_rate < 0.9


def test_with_no_room_for_new_rules_the_existing_ones_stand_as_written():
    X, y = eprc.example.machines()
    model = PatternRules(max_patterns=0, existing=["heat > 70", "vibration > 6"]).fit(X, y)
    flagged = (X.heat > 70) | (X.vibration > 6)
    assert ((model.predict(X) == "failed") == flagged).all()
    assert model.operating_point_["recall"] == pytest.approx(flagged[y == "failed"].mean())
    with pytest.raises(ValueError, match="max_patterns"):
        PatternRules(max_patterns=0).fit(X, y)
