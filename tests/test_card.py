"""The fitted card: its print, its goals, its edits, its risk table, value and refresh."""

import dataclasses
import re

import numpy as np
import pandas as pd
import pytest
from by_hand import totals_by_hand
from scipy.optimize import minimize
from scipy.special import log_expit
from scipy.stats import binomtest
from sklearn.model_selection import GroupKFold

from eprc import PatternScorecard, load_model
from eprc.estimates.goals import percent, platt
from eprc.estimates.ranking import ScoreCounts
from eprc.example import machines

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def payments(n_rows, seed=0, risky_shop=None):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "amount": random.lognormal(5, 1, n_rows).round(2),
            "age": random.integers(18, 80, n_rows),
            "shop": random.choice([*"abcdef", risky_shop or "g"], n_rows),
            "web": random.random(n_rows) < 0.3,
            "night": random.random(n_rows) < 0.2,
        }
    )
    odds = -4.5 + 1.5 * (X.age < 30) + 1.5 * X.web + 1.5 * X.night + 3 * (X.shop == risky_shop)
    return X, np.where(random.logistic(size=n_rows) < odds, "fraud", "ok")


X, y = payments(4000)
X_new, y_new = payments(30_000, seed=1)


@pytest.fixture(scope="module")
def model():
    return PatternScorecard().fit(X, y)


@pytest.fixture(scope="module")
def smooth():
    return PatternScorecard(6).fit(*machines(2000))


def test_platt_scaling_equals_a_direct_fit():
    counts = ScoreCounts(np.array([9, 4, 0, -7]), np.array([8.0, 5, 3, 0]), np.array([1.0, 20, 300, 900]))
    hits = counts.rare * 17 / 18 + counts.other / 1223

    def loss(line):
        odds = line[0] * counts.scores + line[1]
        return -(hits @ log_expit(odds) + (counts.rare + counts.other - hits) @ log_expit(-odds))

    assert dataclasses.astuple(platt(counts)) == pytest.approx(minimize(loss, [0, 0]).x, rel=1e-3)


def test_a_small_share_is_not_shown_as_none_nor_a_large_one_as_all():
    shares = [0, 1, 0.5, 0.1, 0.0123, 0.00042, 0.99996]
    assert list(map(percent, shares)) == ["0%", "100%", "50%", "10%", "1.2%", "0.042%", "99.996%"]


def test_the_printed_card_gives_every_score(model, smooth):
    for own, rows in ((model, X), (smooth, machines()[0])):
        totals, flag_at = totals_by_hand(own.card(), rows)
        assert (totals - flag_at + 1 == own.rare_score(rows)).all()


def test_lines_on_one_column_sit_together_with_their_own_figures():
    lines = [
        "age > 60",
        "web = true",
        "age <= 29",
        "amount > 300",
        "night = true and web = true",
        "age <= 20",
    ]
    model = PatternScorecard(6, require=lines).fit(X, y)
    frame = model.card().to_frame()[1:]
    for column in ("age", "web"):
        assert (np.diff(np.flatnonzero(frame.pattern.str.contains(column))) == 1).all()
    assert [text for text in frame.pattern if "age" in text] == ["age <= 20", "age <= 29", "age > 60"]
    for at, line in frame.iterrows():
        matched = model.patterns_.matches(X)[:, at]
        assert line.pattern == str(model.patterns_[at])
        assert line.rate_with == pytest.approx((y[matched] == "fraud").mean())
        assert line.rate_without == pytest.approx((y[~matched] == "fraud").mean())


def test_no_control_character_reaches_the_terminal():
    evil = "\x1b[2J\r\x9b\u202e"
    rows = pd.DataFrame({f"kind{evil}": [f"a{evil}"] * 10 + [f"b{evil}"] * 90, f"same{evil}": 1})
    text = str(PatternScorecard().fit(rows, [f"x{evil}"] * 10 + ["ok"] * 90).card())
    assert "kind\\x1b" in text and all(letter.isprintable() or letter == "\n" for letter in text)


def test_with_weights_the_card_says_what_its_share_is_of():
    weights = np.where(X.web, 5.5, 1.0)
    model = PatternScorecard(4).fit(X, y, weights)
    share = percent(np.average(model.predict(X) == "fraud", weights=weights))
    assert f"flags {share} of the rows' total sample weight" in model.card().note
    assert "weight" not in model.calibrate(X_new, y_new).card().note


@pytest.mark.parametrize(
    ("goal", "share", "reason"),
    [
        ({"alert_budget": 1e-5}, 0, "No row is flagged.*next score would flag.*alert_budget"),
        ({"min_precision": 0.99}, 0, "No row is flagged.*not met.*min_precision"),
        ({"costs": (1, 1000)}, 0, "No row is flagged.*likely enough"),
        ({"costs": (1e6, 1)}, 1, "Every row is flagged.*likely enough"),
        ({"min_recall": 1}, 1, "Every row is flagged.*min_recall"),
        ({"min_precision": 0.001}, 1, "Every row is flagged.*meets the goal"),
    ],
    ids=str,
)
def test_a_goal_that_flags_nobody_or_everybody_is_said_with_the_reason(goal, share, reason, model, tmp_path):
    with pytest.warns(UserWarning, match=reason):
        moved = model.shorten(2).at(**goal)
    moved.save(tmp_path / "card.json")
    assert (moved.predict(X) == "fraud").mean() == share and model.cautions() == []
    for shown in (moved, load_model(tmp_path / "card.json")):
        for text in (" ".join(shown.cautions()), str(shown.card()), shown.card()._repr_html_()):
            assert re.search(reason, " ".join(text.split()))


def test_figures_from_training_rows_are_not_called_estimates():
    one_entity = np.where(y == "fraud", -1, np.arange(len(y)))
    model = PatternScorecard(1, require="web = true").fit(X, y, groups=one_entity)
    assert "Estimated" not in model.card().note and "No rows could be held out" in model.cautions()[0]


def test_the_fitted_card_is_never_changed(model):
    card, before = model.fitted_, (str(model.card()), model.get_params(), model.predict_proba(X).tolist())
    model.at(min_recall=0.5), model.shorten(1), model.calibrate(X_new, y_new), model.edit(X, y, drop=0)
    model.refresh(X, y, 0), model.adjust(X, y, keep=np.arange(card.size) > 0, threshold=3)
    assert model.fitted_ is card
    assert before == (str(model.card()), model.get_params(), model.predict_proba(X).tolist())
    with pytest.raises(dataclasses.FrozenInstanceError):
        card.shift = 0


def test_a_budget_chosen_on_other_rows_survives_later_changes(smooth, tmp_path):
    rows, later = machines(3000, random_state=1), machines(3000, random_state=2)
    smooth.adjust(*rows, keep=np.arange(len(smooth.patterns_)) != 1, alert_budget=0.08).save(tmp_path / "m")
    chosen = load_model(tmp_path / "m")
    for changed, judged in [(chosen, rows), (chosen.shorten(4), rows), (chosen.calibrate(*later), later)]:
        flagged = (changed.predict(judged[0]) == "failed").mean()
        assert changed.alert_budget == 0.08 and 0 < flagged <= 0.08
        assert changed.operating_point_.alert_rate == pytest.approx(flagged)


def test_a_threshold_set_by_hand_keeps_its_probability(smooth):
    rows, score = machines(3000, random_state=1), smooth.rare_score(machines(3000, random_state=1)[0])
    moved = smooth.at(min_recall=0.9).at().adjust(*rows, threshold=12.5)
    assert ((moved.predict(rows[0]) == "failed") == (score > 12.5)).all()
    for changed in (moved.shorten(3), moved.calibrate(*rows)):
        assert changed.threshold_ == pytest.approx(moved.threshold_, rel=0.1)
    assert moved.threshold_ > 1.5 * smooth.threshold_


@pytest.mark.parametrize("max_bands", [2, 5, 500])
def test_the_risk_table_equals_counts_by_hand(smooth, max_bands):
    rows, labels = machines(8000, random_state=1)
    table, score = smooth.risk_table(rows, labels, max_bands=max_bands), smooth.rare_score(rows)
    assert table.rows.sum() == len(rows) and len(table) <= max_bands
    for band in table.itertuples():
        inside = (score >= band.lowest_score) & (score <= band.highest_score)
        test = binomtest((labels[inside] == "failed").sum(), inside.sum())
        assert (band.rare_rows, band.rows) == (test.k, test.n)
        assert ((smooth.predict(rows[inside]) == "failed") == band.flagged).all()
        assert band.predicted == pytest.approx(smooth.predict_proba(rows[inside])[:, 0].mean())
        wilson = test.proportion_ci(method="wilson")
        assert (band.observed_low, band.observed_high) == pytest.approx(wilson, abs=0.02 + 1 / test.n)


def test_the_risk_table_counts_an_entity_once(model):
    rows = np.repeat(np.arange(3000), 6)
    single = model.risk_table(X_new[:3000], y_new[:3000])
    repeated = model.risk_table(X_new.iloc[rows], y_new[rows], groups=rows)
    assert np.allclose(single.observed_high, repeated.observed_high)


def test_groups_and_time_need_no_splitter(tmp_path):
    random = np.random.default_rng(0)
    own = pd.DataFrame(random.normal(size=(300, 4)).round(2)).add_prefix("x")
    who = random.permutation(np.repeat(np.arange(300), 10))
    rows = own.iloc[who].assign(
        who=who, noise=random.random(3000), day=pd.date_range("2024", periods=3000, freq="h")
    )
    labels = (random.random(300) < 0.1)[who]
    for model in (
        PatternScorecard(teacher=True).fit(rows, labels, groups="who"),
        PatternScorecard(teacher=True).fit(rows.drop(columns="who"), labels, groups=who, time="day"),
        PatternScorecard(teacher=True, cv=GroupKFold(3)).fit(rows, labels, groups="who", time="day"),
    ):
        assert model.curve_.roc_auc.iloc[-1] < 0.7 and "who" not in model.needed_columns_
    assert dataclasses.astuple(model.training_)[:3] == (3000, ("2024-01-01", "2024-05-04T23:00:00"), 300)


def test_value_is_caught_within_a_budget_of_rows(tmp_path):
    def caught(model):
        return X_new.amount[(y_new == "fraud") & (model.predict(X_new) == "fraud")].sum()

    rows, labels = payments(12_000, seed=2)
    plain, valued = (PatternScorecard(alert_budget=0.05).fit(rows, labels, value=v) for v in (None, "amount"))
    assert caught(valued) > 1.1 * caught(plain) and (valued.predict(rows) == "fraud").mean() <= 0.05
    share = caught(valued) / X_new.amount[y_new == "fraud"].sum()
    assert valued.operating_point_.value_caught == pytest.approx(share, abs=0.1)
    assert "value caught" in valued.card().note and "value_caught" not in plain.operating_point_
    valued.save(tmp_path / "card.json")
    exact = load_model(tmp_path / "card.json").calibrate(X_new, y_new)
    assert exact.operating_point_.value_caught == pytest.approx(
        caught(exact) / X_new.amount[y_new == "fraud"].sum()
    )


def test_a_bad_or_absent_value_is_an_error():
    with pytest.raises(ValueError, match="negative"):
        PatternScorecard().fit(X, y, value=X.amount - 100)
    with pytest.raises(ValueError, match="fitted with value"):
        PatternScorecard(2).fit(X, y, value=X.amount).refresh(X, y)


def test_refresh_changes_no_line_without_cause(model):
    for seed in (2, 3):
        rows, labels = payments(4000, seed)
        fresh = model.refresh(rows, labels)
        assert set(fresh.patterns_) == set(model.patterns_)
        assert fresh.predict_proba(rows)[:, 0].mean() == pytest.approx((labels == "fraud").mean())


def test_refresh_refits_the_points_unless_the_rows_are_few():
    model = PatternScorecard(3, require=["web = true", "night = true", "age <= 29"]).fit(X, y)
    few = [model.refresh(X_new[at : at + 150], y_new[at : at + 150], 0) for at in range(0, 1200, 150)]
    assert sum((fresh.patterns_.weights == model.patterns_.weights).all() for fresh in few) >= 6
    fresh = model.refresh(X_new.assign(web=X_new.web.to_numpy()[::-1])[:4000], y_new[:4000], 0)
    points = fresh.card().to_frame().set_index("pattern").points
    assert points["web = true"] <= 3 and points["night = true"] == pytest.approx(15, abs=4)


@pytest.mark.parametrize("max_changes", [0, 1])
def test_refresh_finds_a_new_risk_with_few_changes(max_changes, tmp_path):
    model = PatternScorecard(3, alert_budget=0.1, require="amount > 300").fit(X, y)
    model.save(tmp_path / "card.json")
    rows, labels = payments(5000, seed=4, risky_shop="new")
    fresh = load_model(tmp_path / "card.json").refresh(rows, labels, max_changes)
    assert set(fresh.patterns_) == set(model.refresh(rows, labels, max_changes).patterns_)
    old, new = set(model.patterns_), set(fresh.patterns_)
    assert len(old - new) <= len(new - old) == max_changes and len(new) <= 3
    assert "amount > 300" in map(str, new) and ('"new"' in str(new)) == bool(max_changes)
    assert (fresh.predict(rows) == "fraud").mean() <= 0.1 and fresh.training_.rows == 5000


def test_refresh_on_the_training_rows_does_not_flatter_the_card():
    noise, labels = np.random.default_rng(0).normal(size=(400, 20)), np.arange(400) % 16 == 0
    lines = PatternScorecard(teacher=True).fit(noise, labels)
    assert lines.refresh(noise, labels).curve_.roc_auc.iloc[-1] < 0.65


def test_refresh_on_later_rows_is_not_held_to_the_old_estimates():
    days, random = pd.date_range("2024", periods=6000, freq="h"), np.random.default_rng(0)
    rows = pd.DataFrame({"web": random.random(6000) < 0.2, "day": days})
    labels = random.random(6000) < np.where(rows.web, np.where(rows.index < 3000, 0.2, 0.6), 0.05)
    old = PatternScorecard().fit(rows[:3000], labels[:3000], time="day")
    assert old.refresh(rows[3000:], labels[3000:]).operating_point_.precision == pytest.approx(0.6, abs=0.06)


BEDSIDE = {
    "signs": "positive",
    "max_points": 4,
    "max_conditions": 4,
    "monotone": {"age": -1},
    "cuts": {"age": [29, 50]},
}


def test_a_bedside_card_is_a_total_to_reach_and_stays_one():
    model = PatternScorecard(**BEDSIDE).fit(X, y)
    later = payments(4000, seed=4, risky_shop="new")
    edited = model.edit(X, y, drop=[0, 1], add="amount > 300")
    for card in (model, model.shorten(2), model.at(min_recall=0.9), edited, model.refresh(*later)):
        (totals, needed), lines = totals_by_hand(card.card(), X), card.patterns_
        assert ((totals >= needed) == (card.predict(X) == "fraud")).all()
        assert lines.is_rare.all() and lines.weights.max() <= 4 and lines.lengths.sum() <= 4
        assert (card.rare_score(X.assign(age=X.age + 7)) <= card.rare_score(X)).all()
    totals = pd.Series(totals_by_hand(model.card(), X)[0]).astype(int).astype(str).value_counts()
    assert model.risk_table(X, y, max_bands=99).set_index("band").rows.to_dict() == totals.to_dict()


@pytest.mark.parametrize(
    ("line", "setting"),
    [
        ("age > 50", "monotone|signs"),
        ("age <= 40", "cuts"),
        (
            "amount > 9 and night = true and shop = 'a' and web = true and age <= 29".replace("'", '"'),
            "max_conditions",
        ),
    ],
)
def test_a_written_line_that_breaks_a_setting_is_refused(line, setting):
    with pytest.raises(ValueError, match=setting):
        PatternScorecard(**BEDSIDE, require=line).fit(X, y)
    with pytest.raises(ValueError, match=setting):
        PatternScorecard(1, 1, **BEDSIDE).fit(X, y).edit(X, y, add=line)


def test_refresh_spends_the_budget_and_leaves_no_line_at_zero():
    model = PatternScorecard(alert_budget=0.02).fit(*machines(4000))
    rows, labels = machines(4000, random_state=1)
    fresh = model.refresh(rows.assign(heat=rows.heat.to_numpy()[::-1]), labels)
    assert fresh.patterns_.weights.min() >= 1 and 0.015 <= fresh.operating_point_.alert_rate <= 0.02


def test_switching_a_line_off_keeps_the_goal_unless_a_threshold_is_set(smooth):
    rows, keep = machines(2000), np.arange(len(smooth.patterns_)) != 0
    budgeted = smooth.at(alert_budget=0.05)
    edited = budgeted.adjust(*rows, keep=keep)
    assert edited.alert_budget == 0.05 and 0 < (edited.predict(rows[0]) == "failed").mean() <= 0.05
    by_hand = budgeted.adjust(*rows, keep=keep, threshold=0)
    assert by_hand.alert_budget is None and (by_hand.patterns_.start == budgeted.patterns_.start).all()
