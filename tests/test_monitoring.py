import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import eprc
from eprc.example import orders

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

MODELS = {
    "rules": eprc.PatternRules(5, alert_budget=0.03),
    "card": eprc.PatternScorecard(alert_budget=0.03),
    "forest": eprc.PBC4cipClassifier(n_trees=10, random_state=0),
    "emerging": eprc.CAEPClassifier(),
}


def calm(n_rows, seed):
    X, y = orders(n_rows * 3 // 2 + 50, seed)
    before = X.paid_at < "2025-09-01"
    return X[before], y[before]


@pytest.fixture(scope="module")
def fitted():
    return {
        name: model.fit(*calm(10_000, 0), groups="customer", time="paid_at") for name, model in MODELS.items()
    }


@pytest.fixture(scope="module")
def fresh():
    return calm(30_000, 1)


@pytest.mark.parametrize("name", MODELS)
def test_fresh_rows_are_quiet_at_any_size(fitted, fresh, name):
    (X, y), model = fresh, fitted[name]
    for rows in (1, 5, 200, len(X)):
        assert model.monitor(X[:rows], y[:rows]).moved == []
    assert model.monitor(X, y, period="W").moved == []


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(
    ("column", "fault", "told"),
    [
        ("amount", lambda values: np.nan, "gaps"),
        ("amount", lambda values: values * 100, ""),
        ("amount", lambda values: values / 2.2, "above"),
        ("goods", lambda values: None, "gaps"),
        ("goods", lambda values: values.str[:2], "new values"),
    ],
)
def test_a_broken_column_is_named_first(fitted, fresh, name, column, fault, told):
    X = fresh[0][:500]
    first, *rest = fitted[name].monitor(X.assign(**{column: fault(X[column])})).moved
    assert first.startswith(f"Column {column!r}") and told in first
    assert not any(sentence.startswith("Column") for sentence in rest)


def test_the_figures_are_plain_counts(fitted, fresh):
    (X, y), model = fresh, fitted["rules"]
    X = X.assign(amount=X.amount.where(X.paid_at < "2025-07-01"))
    found, flagged, month = (
        model.monitor(X, y, by="paid_at", period="M"),
        model.predict(X) == "fraud",
        X.paid_at.dt.month,
    )
    summary, rare = found.summary.iloc[1:-1], (y == "fraud").to_numpy()
    assert np.allclose(summary.alert_rate, pd.Series(flagged).groupby(month.to_numpy()).mean())
    assert np.allclose(summary.precision, pd.Series(rare[flagged]).groupby(month.to_numpy()[flagged]).mean())
    assert np.allclose(summary.recall, pd.Series(flagged[rare]).groupby(month.to_numpy()[rare]).mean())
    assert (summary.moved > 0).tolist() == [False] * 6 + [True] * 2 and "2025-07" in found.moved[0]
    lines = found.figures.query("kind == 'line' and period == 'all'")
    assert np.allclose(lines.share, model.patterns_.matches(X).mean(axis=0))
    assert "The alert rate" in str(found) and "<table" in found._repr_html_()


def test_a_fall_in_recall_needs_labels():
    X, y = orders(40_000, 2)
    late, model = X.paid_at >= "2025-09-01", eprc.PatternRules(3).fit(*calm(25_000, 0))
    assert model.monitor(X[late]).moved == []
    assert [sentence[:10] for sentence in model.monitor(X[late], y[late]).moved] == ["The recall"]


def test_dask_gives_the_same(fitted, fresh):
    dd = pytest.importorskip("dask.dataframe")
    X, model = fresh[0].assign(y=fresh[1])[:6000].sample(frac=1, random_state=0), fitted["rules"]
    parts = dd.from_pandas(X.reset_index(drop=True), npartitions=3)
    for options in ({}, {"period": "M"}, {"by": "delivery"}):
        pd.testing.assert_frame_equal(
            model.monitor(parts, parts.y, **options).figures, model.monitor(X, X.y, **options).figures
        )


def clustered(n_customers, n_each, seed):
    random = np.random.default_rng(seed)
    customer = np.repeat(np.arange(n_customers), n_each)
    X = pd.DataFrame(
        {"income": random.normal(size=n_customers)[customer], "noise": random.normal(size=len(customer))}
    )
    X["town"] = random.choice(list("abcdef"), n_customers)[customer]
    risk = 0.01 + 0.4 * (X.income > 1.3) + 0.3 * ((X.town == "a") & (X.noise > 0))
    return X.assign(customer=[f"c{seed}-{one}" for one in customer]), random.random(len(X)) < risk


def test_repeated_entities_are_quiet():
    model = eprc.PatternRules(3).fit(*clustered(150, 40, 0), groups="customer")
    for seed in range(1, 9):
        assert model.monitor(clustered(30, 40, seed)[0].drop(columns="customer")).moved == []
        assert model.monitor(*clustered(8, 600, seed)).moved == []
    X = clustered(30, 40, 1)[0]
    assert model.monitor(X.assign(income=X.income * 1000)).moved[0].startswith("Column 'income'")


def test_weights_for_a_class_or_for_a_sample_are_both_quiet(fresh):
    X, y = calm(12_000, 0)
    rare = (y == "fraud").to_numpy()
    kept = rare | (np.arange(len(y)) % 5 == 0)
    stressed = eprc.PatternRules(3, pos_label="fraud").fit(X, y, np.where(rare, 20, 1))
    sampled = eprc.PatternRules(3, pos_label="fraud").fit(X[kept], y[kept], np.where(rare, 1, 5)[kept])
    for model in (stressed, sampled):
        assert model.monitor(fresh[0]).moved == []
        assert "'amount'" in model.monitor(fresh[0].assign(amount=fresh[0].amount * 4)).moved[0]


def test_the_profile_follows_the_model(fitted, fresh, tmp_path):
    (X, y), card, forest = fresh, fitted["card"], fitted["forest"]
    for model in (
        card.at(alert_budget=0.1),
        card.shorten(2),
        forest.adjust(X[:3000], y[:3000], threshold=0.001),
    ):
        model.save(tmp_path / "model.json")
        loaded = eprc.load_model(tmp_path / "model.json")
        found = loaded.monitor(X[loaded.needed_columns_])
        assert found.moved == [] and abs(found.summary.alert_rate.diff().iloc[-1]) < 0.03


def test_clear_refusals(fitted, fresh):
    X, model = fresh[0], fitted["rules"]
    with pytest.raises(ValueError, match="no rows"):
        model.monitor(X[:0])
    with pytest.raises(ValueError, match="amount"):
        model.monitor(X.drop(columns="amount"))
    with pytest.raises(ValueError, match="period"):
        model.monitor(X, by="paid_at")
    old = Path(__file__).parent / "fixtures/models/PatternScorecard.json"
    with pytest.raises(ValueError, match="version 1"):
        eprc.load_model(old).monitor(X)


def test_compare_by_hand():
    X, y = eprc.example.payments()
    X.index += 100
    lists = (
        ["amount > 500", 'place = "abroad"', "device is missing"],
        ["amount > 700", 'place = "abroad"', 'channel = "phone"'],
    )
    old, new = (eprc.PatternRules(3, require=rules).fit(X, y) for rules in lists)
    found = eprc.compare(old, new, X, y)
    assert found.lines.status.tolist() == ["changed", "kept", "dropped", "added"]
    assert found.lines.new.tolist() == ["amount > 700", 'place = "abroad"', "", 'channel = "phone"']
    assert found.gained.tolist() == [109, 116, 122] and found.lost.tolist() == [102, 107, 112]
    assert found.alerts.rare_rows.to_dict() == {"old": 6, "new": 5, "kept": 5, "gained": 0, "lost": 1}
    assert re.search(r"was +\[amount > 500\]\nnow +\[amount > 700\]", str(found))
    assert "rare_rows" not in eprc.compare(old, new, X).alerts
    with pytest.raises(ValueError, match="flags 'ok'"):
        eprc.compare(old, eprc.PatternRules(pos_label="ok").fit(X, y), X)


def test_compare_models_of_different_kinds(fitted, fresh):
    X, (card, forest) = fresh[0][:2000], (fitted["card"], fitted["forest"])
    found = eprc.compare(card, forest, X)
    assert (found.lines.new != "").sum() == len(forest.patterns_) and "<table" in found._repr_html_()
    assert (
        len(found.gained) - len(found.lost)
        == (forest.rare_score(X) > 0).sum() - (card.rare_score(X) > 0).sum()
    )


def test_compare_shows_a_cards_points_signs_and_threshold(fitted, fresh):
    X, card = fresh[0], fitted["card"]
    stricter = eprc.compare(card, card.at(alert_budget=0.005), X)
    totals = [
        re.search(r"at (\d+) or more", str(one.card()))[1] for one in (card, card.at(alert_budget=0.005))
    ]
    assert "flags at {} or more, and the new one at {} or more".format(*totals) in str(stricter)
    assert set(stricter.bands.status) == {"kept"} and len(stricter.lost) > 0

    shorter = card.shorten(3)
    found = eprc.compare(card, shorter, X)
    repointed = card.patterns_.weights[:3] != shorter.patterns_.weights
    assert repointed.any() and ((found.lines.status[:3] == "changed") == repointed).all()
    for side, model in (("old", card), ("new", shorter)):
        printed = model.card().table.points.dropna()
        assert sorted(found.bands[f"{side}_weight"].dropna()) == sorted(printed)
    assert re.search(r" was .*\n +now .*\d +[+-]\d", str(found))

    lines = eprc.compare(card, fitted["forest"], X[:500]).lines
    assert ((lines.new_weight < 0) == (lines.label != "fraud"))[lines.new != ""].all()


def test_compare_and_monitor_count_the_money_and_wait_for_late_labels(fresh):
    old, new = (
        eprc.PatternRules(0, existing=[f"amount > {cut}"]).fit(*calm(3000, 0), value="amount")
        for cut in (300, 500)
    )
    X, y = fresh
    known, fraud, flagged = X.paid_at < "2025-07-15", y == "fraud", X.amount > 300
    late = y.where(known)
    alerts = eprc.compare(old, new, X, late).alerts
    assert alerts.flagged_value["lost"] == pytest.approx(X.amount[flagged & (X.amount <= 500)].sum())
    assert alerts.value_caught["old"] == pytest.approx(
        X.amount[flagged & fraud & known].sum() / X.amount[fraud & known].sum()
    )
    assert alerts.precision["old"] == pytest.approx(fraud[flagged & known].mean())

    found = old.monitor(X, late, by="paid_at", period="M")
    july, august = found.summary.loc["2025-07"], found.summary.loc["2025-08"]
    rows = X.paid_at.dt.month == 7
    assert (july["rows"], july.labelled, august.labelled) == (rows.sum(), (rows & known).sum(), 0)
    assert july.precision == pytest.approx(fraud[rows & known & flagged].mean()) and pd.isna(august.precision)
    assert july.missed_value == pytest.approx(X.amount[rows & known & fraud & ~flagged].sum())
    assert f"{X.amount[flagged].sum():,.0f}" in str(found) and found.moved == []
    assert old.monitor(X, [None] * len(X)).summary.labelled["all"] == 0
    parts = pytest.importorskip("dask.dataframe").from_pandas(X.assign(y=late), npartitions=3)
    pd.testing.assert_frame_equal(
        old.monitor(parts, parts.y, by="paid_at", period="M").summary, found.summary
    )
    assert "labelled" not in old.monitor(X, y).summary


def test_a_band_that_is_split_is_not_paired_with_a_stranger():
    X, y = eprc.example.machines(3000, share=0.1)
    steps = [["vibration > 5", "vibration > 7"], ["vibration > 4", "vibration > 5", "vibration > 7"]]
    old, new = (eprc.PatternScorecard(len(lines), require=lines).fit(X, y) for lines in steps)
    bands = eprc.compare(old, new, X).bands
    assert bands.status[:3].tolist() == ["dropped", "added", "added"] and (bands.old == bands.new)[3:].all()
