import os
import pickle
import re
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import brier_score_loss, precision_score, recall_score, roc_auc_score
from sklearn.model_selection import GroupKFold, TimeSeriesSplit
from sklearn.utils.estimator_checks import parametrize_with_checks

from eprc import PatternScorecard, load_model
from eprc.example import machines
from eprc.patterns.conditions import Missing, OneOf, Pattern, Range
from eprc.patterns.cover import plain_cover
from eprc.patterns.parsing import parse_pattern

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def mixed(n_rows, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "amount": random.lognormal(5, 1, n_rows).round(2),
            "age": random.integers(18, 80, n_rows),
            "shop": random.choice(list("abcdefgh"), n_rows),
            "web": random.random(n_rows) < 0.4,
            "grade": pd.Categorical(random.choice(list("XYZ"), n_rows), list("XYZ"), ordered=True),
            "income": np.where(random.random(n_rows) < 0.1, np.nan, random.normal(50, 10, n_rows)),
        }
    )
    odds = -4 + 1.2 * (np.log(X.amount) - 5) + 1.5 * X.shop.isin(["a", "b"]) + X.web + X.income.isna()
    return X, np.where(random.random(n_rows) < 1 / (1 + np.exp(-odds)), "fraud", "ok")


@pytest.fixture(scope="module")
def fitted():
    X, y = mixed(3000)
    return PatternScorecard().fit(X, y), X, y


@pytest.fixture(scope="module")
def fresh():
    return mixed(40_000, seed=1)


def texts(model):
    return [str(pattern) for pattern in model.patterns_]


THRESHOLD = "predict compares the rare class's probability with threshold_, and not with the others"


@parametrize_with_checks(
    [PatternScorecard()],
    expected_failed_checks=lambda _: {"check_classifiers_train": THRESHOLD},
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_users_text_stays_text_in_a_notebook():
    X = pd.DataFrame({"<b>kind": ["<script>"] * 10 + ["plain"] * 90})
    html = PatternScorecard().fit(X, ["<i>"] * 10 + ["ok"] * 90).card()._repr_html_()
    assert "&lt;b&gt;kind" in html and not re.search("<script|<b>|<i>", html)


@pytest.mark.parametrize("teacher", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_the_card_is_honest_to_read(seed, teacher):
    X, y = mixed(1500, seed)
    X["copy"] = X["amount"]
    card = PatternScorecard(7, 2, teacher=teacher, random_state=seed).fit(X, y).patterns_
    assert 0 < len(card) <= 7 and card.lengths.max() <= 2 and (card.weights >= 1).all()
    matched, rows, rare = card.matches(X), card.schema.rows(X), y == "fraud"
    assert (card.counts[:, 0] == rare @ matched.astype(int)).all()
    assert card.is_rare.all() and len({column.tobytes() for column in matched.T}) == len(card)
    for pattern, own in zip(card, matched.T, strict=True):
        for condition in pattern:
            assert plain_cover(Pattern(set(pattern) - {condition}), rows).sum() > own.sum()


@pytest.mark.parametrize("noise", [0, 0.005])
@pytest.mark.parametrize(
    "truth",
    ["amount > 400 and web = true", "30 < age <= 36", 'age > 60 and shop in {"a", "c"}', "income is missing"],
)
def test_one_planted_pattern_gives_a_card_of_nothing_else(truth, noise, fitted, fresh):
    X, schema = fitted[1], fitted[0].patterns_.schema
    planted = parse_pattern(truth, schema)
    y = plain_cover(planted, schema.rows(X)) ^ (np.random.default_rng(0).random(len(X)) < noise)
    model = PatternScorecard().fit(X, y)
    assert len(model.patterns_) <= 2 and set(model.needed_columns_) == {part.column for part in planted}
    assert (model.predict(fresh[0]) == plain_cover(planted, schema.rows(fresh[0]))).mean() > 0.995


def test_a_small_pure_group_is_found_with_its_true_counts():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"device": random.choice(["a", "b"], 200).astype(object), "size": random.random(200)})
    X.loc[:4, "device"] = None
    model = PatternScorecard().fit(X, np.arange(200) < 10)
    place = list(model.patterns_).index(Pattern([Missing("device")]))
    assert model.patterns_.counts[place].tolist() == [0, 5]
    assert np.isfinite(model.predict_proba(X)).all()


@pytest.mark.parametrize("teacher", [False, True])
def test_extreme_values_give_finite_cuts(teacher):
    values = np.r_[np.linspace(1e-6, 7e-6, 180), np.linspace(8e-6, 9e-6, 17), 1e300, np.inf, np.inf]
    X, y = pd.DataFrame({"rate": values, "level": np.tile([-np.inf, np.inf], 100)}), np.arange(200) >= 180
    model = PatternScorecard(teacher=teacher).fit(X, y)
    assert roc_auc_score(y, model.rare_score(X)) == 1
    assert not re.search("inf|nan", " ".join(texts(model)))


def test_random_labels_mostly_give_an_empty_card_that_predicts_the_base_rate():
    X, labels = mixed(200)[0], np.arange(200) < 10
    draws = [np.random.default_rng(seed).permutation(labels) for seed in range(12)]
    empty = [y for y in draws if not len(PatternScorecard().fit(X, y).patterns_)]
    assert len(empty) >= 9
    with pytest.warns(UserWarning, match="No pattern was found.*teacher=True"):
        model = PatternScorecard().fit(X, empty[0])
    assert np.allclose(model.predict_proba(X)[:, 1], 0.05) and not model.predict(X).any()
    assert "has no lines" in str(model.card()) and len(model.curve_) == 1


@pytest.mark.parametrize("n_rare", [1, 2, 3])
def test_very_few_rare_rows_fit_with_a_warning(n_rare):
    X = mixed(200)[0]
    with pytest.warns(UserWarning, match=f"only {n_rare} of the rows"):
        model = PatternScorecard().fit(X, X.amount.rank(ascending=False) <= n_rare)
    assert np.allclose(model.predict_proba(X).sum(axis=1), 1)


def test_a_table_with_nothing_to_use_gives_the_base_rate():
    model = PatternScorecard().fit(pd.DataFrame({"same": [1.0] * 50}), np.arange(50) < 5)
    assert np.allclose(model.predict_proba(pd.DataFrame({"same": [1.0]})), [[0.9, 0.1]])


def test_probabilities_hold_on_new_rows(fitted, fresh):
    chance, rare = fitted[0].predict_proba(fresh[0])[:, 0], fresh[1] == "fraud"
    assert chance.mean() == pytest.approx(rare.mean(), rel=0.15)
    assert brier_score_loss(rare, chance) < 0.9 * rare.var()
    for part in np.array_split(np.argsort(chance), 4):
        assert chance[part].mean() == pytest.approx(rare[part].mean(), rel=0.25, abs=0.01)


GOALS = [{}, {"alert_budget": 0.02}, {"min_recall": 0.9}, {"min_precision": 0.35}, {"costs": (4, 1)}]


@pytest.mark.parametrize("goal", GOALS, ids=str)
def test_a_goal_is_met_and_reported(goal, fitted, fresh):
    (model, X, y), (X_new, y_new) = fitted, fresh
    before, moved = model.predict(X), model.at(**goal)
    assert (model.predict(X) == before).all()
    flagged, point = moved.predict(X_new) == "fraud", moved.operating_point_
    assert (flagged == (moved.predict_proba(X_new)[:, 0] >= moved.threshold_)).all()
    assert np.allclose(moved.predict_proba(X_new), model.predict_proba(X_new))
    assert point.alert_rate == pytest.approx((moved.predict(X) == "fraud").mean())
    assert point.recall == pytest.approx(recall_score(y_new == "fraud", flagged), abs=0.06)
    assert point.precision == pytest.approx(precision_score(y_new == "fraud", flagged), abs=0.12)
    assert 0 < point.alert_rate <= goal.get("alert_budget", 1)
    assert point.recall >= goal.get("min_recall", 0) and point.precision >= goal.get("min_precision", 0)
    if "costs" in goal or not goal:
        assert moved.threshold_ == pytest.approx(0.2 if goal else (y == "fraud").mean(), rel=0.1)


def test_a_validation_set_gives_exact_figures(fitted, fresh):
    (_, X, y), (X_new, y_new) = fitted, fresh
    model = PatternScorecard(min_recall=0.8).fit(X, y, validation=fresh)
    rare, flagged = y_new == "fraud", model.predict(X_new) == "fraud"
    assert model.operating_point_.recall == pytest.approx(recall_score(rare, flagged))
    assert model.operating_point_.precision == pytest.approx(precision_score(rare, flagged))
    assert recall_score(rare, flagged) >= 0.8 > recall_score(rare, model.rare_score(X_new) > 1)
    assert model.patterns_.class_counts.sum() == len(X)
    for size, auc in model.curve_.roc_auc.items():
        assert auc == pytest.approx(roc_auc_score(rare, model.shorten(size).rare_score(X_new)))


def test_splitters_and_groups_are_used():
    X, y = mixed(900)
    weights = (np.arange(900) % 7 > 0).astype(int)
    by_time = PatternScorecard(cv=TimeSeriesSplit(2)).fit(X, y, weights)
    assert by_time.fitted_.held_out[0].rare.sum() == weights[300:] @ (y[300:] == "fraud")
    assert len(PatternScorecard(cv=GroupKFold(3)).fit(X, y, groups=np.arange(900) // 30).patterns_)
    with pytest.raises(ValueError, match="every class"):
        PatternScorecard(cv=[(np.flatnonzero(y == "ok"), np.flatnonzero(y != "ok"))]).fit(X, y)
    with pytest.raises(ValueError, match="also trains on"):
        PatternScorecard(cv=[(np.arange(900), np.arange(900))]).fit(X, y)


def test_shorter_cards_are_the_first_lines_and_can_grow_back(fitted):
    model, X, _ = fitted
    assert texts(model.shorten(2)) == texts(model)[:2]
    assert (model.shorten(2).shorten(len(model.patterns_)).rare_score(X) == model.rare_score(X)).all()
    assert model.curve_.roc_auc[0] == 0.5 < model.curve_.roc_auc[1] < model.curve_.roc_auc.iloc[-1]


@pytest.mark.parametrize("teacher", [False, True])
def test_a_weight_is_a_number_of_copies(teacher):
    X, y = mixed(500)
    weights = np.random.default_rng(0).integers(0, 4, 500)
    rows = np.random.default_rng(1).permutation(np.repeat(np.arange(500), weights))
    weighted = PatternScorecard(teacher=teacher).fit(X, np.where(weights, y, y[::-1]), weights)
    repeated = PatternScorecard(teacher=teacher).fit(X.iloc[rows], y[rows])
    assert texts(weighted) == texts(repeated)
    assert np.allclose(weighted.predict_proba(X), repeated.predict_proba(X))
    assert weighted.patterns_.class_counts.sum() == weights.sum()


def test_renaming_the_labels_changes_no_line(fitted):
    model, X, y = fitted
    renamed = PatternScorecard().fit(X, y == "fraud")
    assert texts(renamed) == texts(model) and (renamed.rare_score(X) == model.rare_score(X)).all()


def test_the_same_seed_gives_the_same_card_in_another_process():
    code = "import eprc.example as e, eprc; print(eprc.PatternScorecard().fit(*e.machines()).card())"
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    other = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=True
    )
    state = pickle.dumps(np.random.get_state())
    assert other.stdout.strip() == str(pickle.loads(pickle.dumps(PatternScorecard().fit(*machines()))).card())
    assert state == pickle.dumps(np.random.get_state())


@pytest.mark.parametrize("teacher", [False, True])
@pytest.mark.parametrize("sizes", [(180, 14, 6), (100, 40, 30, 20, 10)])
def test_every_class_is_modelled(sizes, teacher):
    y = np.repeat(list("abcde")[: len(sizes)], sizes)
    X = 6 * pd.get_dummies(y).astype(float) + np.random.default_rng(0).normal(size=(200, len(sizes)))
    model = PatternScorecard(teacher=teacher).fit(X, y)
    predicted, chance = model.predict(X), model.predict_proba(X)
    assert recall_score(y, predicted, average=None).min() > 0.8 and np.allclose(chance.sum(axis=1), 1)
    assert ((predicted == y[-1]) == (chance[:, -1] >= model.threshold_)).all()
    assert (model.card().to_frame().pattern == "start").sum() == len(sizes)


def test_banned_required_and_edited_patterns(fitted):
    model, X, y = fitted
    wanted = Pattern([OneOf("shop", ("a",)), Range("age", 40.0)])
    steered = PatternScorecard(4, ban=["amount"], require=[wanted]).fit(X, y)
    assert steered.patterns_[0] == wanted and len(steered.patterns_) <= 4
    assert "amount" not in str(steered.card())
    edited = model.at(alert_budget=0.05).edit(X, y, add=wanted, drop=0)
    assert set(edited.patterns_) == set(model.patterns_[1:]) | {wanted}
    assert 0 < (edited.predict(X) == "fraud").mean() <= 0.05
    assert edited.predict_proba(X)[:, 0].mean() == pytest.approx((y == "fraud").mean())


def test_an_edit_does_not_turn_training_figures_into_estimates():
    """On noise, a forced card looks good on its own rows only, before an edit and after it."""
    random = np.random.default_rng(0)
    X, y = random.normal(size=(400, 20)), np.arange(400) % 16 == 0
    model = PatternScorecard(teacher=True).fit(X, y)
    for edited in (model.edit(X, y), model.edit(X, y, drop=-1, add="x3 > 1").edit(X, y)):
        assert roc_auc_score(y, edited.rare_score(X)) > 0.85
        assert edited.curve_.roc_auc.iloc[-1] == pytest.approx(model.curve_.roc_auc.iloc[-1], abs=0.05)
        assert edited.operating_point_.balanced_accuracy < 0.65


def test_an_edit_gets_the_credit_for_a_pattern_that_works():
    X, _ = machines()
    y = (X.heat > 70) & (X.vibration > 4.5)
    model = PatternScorecard(1, max_length=1).fit(X, y)
    edited = model.edit(X, y, drop=0, add="heat > 70 and vibration > 4.5")
    assert model.operating_point_.precision < 0.7 and edited.operating_point_.precision == 1


@pytest.mark.parametrize(("n_rows", "n_merchants"), [(3000, 500), (60_000, 6000)])
def test_of_many_categories_only_one_that_matters_is_named(n_rows, n_merchants):
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {"amount": random.normal(size=n_rows), "merchant": random.integers(n_merchants, size=n_rows)}
    )
    y = random.logistic(size=n_rows) < 1.5 * X.amount - 5
    X.loc[:19, "merchant"], y[:15] = -1, True
    conditions = PatternScorecard().fit(X.astype({"merchant": "category"}), y).patterns_.conditions
    assert {value for part in conditions if part.column == "merchant" for value in part.values} == {-1}


@pytest.mark.parametrize("case", ["plain", "weights", "validation", "gaps", "three classes"])
def test_a_budget_smaller_than_the_top_tie_is_used(case, tmp_path):
    (X, y), checked = machines(4000), machines(3000, random_state=2)
    weights = 1 + np.arange(len(y)) % 3 if case == "weights" else None
    if case == "gaps":
        X.loc[::7, "vibration"], X.loc[::90, "heat"] = np.nan, np.inf
    if case == "three classes":
        y = y.where((y == "failed") | (X.heat > 55), "cold")
    options = {"validation": checked} if case == "validation" else {}
    model = PatternScorecard(3, alert_budget=0.008).fit(X, y, weights, **options)
    rows, labels = checked if options else (X, y)
    flagged = model.predict(rows) == "failed"
    assert len(model.patterns_) == 3 and model.patterns_.weights[-1] == 1
    assert 0.004 < np.average(flagged, weights=weights) <= 0.008
    assert model.operating_point_.alert_rate == pytest.approx(np.average(flagged, weights=weights))
    assert (labels[flagged] == "failed").mean() > 0.3
    model.save(tmp_path / "card.json")
    assert (load_model(tmp_path / "card.json").rare_score(X) == model.rare_score(X)).all()


def test_tallies_of_parts_give_the_counts_and_threshold_of_the_whole(fresh):
    X, y = fresh
    kept = (y == "fraud") | (np.arange(len(y)) % 10 == 0)
    model = PatternScorecard(alert_budget=0.03, pos_label="fraud").fit(
        X[kept], y[kept], np.where(y[kept] == "ok", 10, 1)
    )
    whole = model.recount(model.tally(X[y == "ok"], y[y == "ok"]) + model.tally(X[y != "ok"], y[y != "ok"]))
    assert (whole.patterns_.counts[:, 1] == whole.patterns_.matches(X[y == "ok"]).sum(axis=0)).all()
    assert whole.operating_point_.alert_rate == pytest.approx((whole.predict(X) == "fraud").mean())
    assert whole.operating_point_.alert_rate <= 0.03


@pytest.mark.parametrize("shape", [(300_000, 30), (2000, 3000)], ids=["long", "wide"])
def test_large_tables_need_little_memory(shape, fitted):
    X = pd.DataFrame(np.random.default_rng(0).random(shape))
    y = (X[7] > 0.8) & (X[shape[1] - 1] > 0.8)
    tracemalloc.start()
    model = PatternScorecard().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * X.memory_usage().sum()
    assert (model.predict(X) == y).mean() > 0.998 and model.patterns_.class_counts.sum() == len(X)


@pytest.mark.parametrize(
    "settings",
    [
        {"max_patterns": 0},
        {"max_patterns": 61},
        {"max_length": 1.5},
        {"alert_budget": 5},
        {"costs": (1, 0)},
        {"costs": 3},
        {"cv": 1},
        {"teacher": "yes"},
        {"min_recall": 0.5, "min_precision": 0.5},
        {"max_patterns": 1, "require": ["heat > 70", "heat <= 50"]},
    ],
    ids=str,
)
def test_a_bad_setting_is_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        PatternScorecard(**settings).fit(*machines())
