"""New categories, new blanks, and the names that a model keeps."""

import io
import json
import pickle
import re
from dataclasses import replace
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from random_models import worst_case
from sklearn.base import clone

import eprc
from eprc.baselines import C45Classifier, PNruleClassifier
from eprc.cli import main
from eprc.patterns import scores
from eprc.patterns.conditions import OneOf
from eprc.patterns.unseen import needed_schema, oriented

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

RANDOM, N = np.random.default_rng(0), 1200
X = pd.DataFrame(
    {
        "pulse": RANDOM.integers(30, 180, N).astype(float),
        "age": RANDOM.integers(18, 90, N),
        "country": RANDOM.choice(["US", "GB", "FR"], N, p=[0.85, 0.1, 0.05]),
    }
)
y = (X.pulse > 170).astype(int)
MINERS = [
    eprc.CEPClassifier(),
    eprc.CAEPClassifier(),
    eprc.EPRCClassifier(n_splits=2, random_state=0),
    eprc.PBC4cipClassifier(10, random_state=0),
    eprc.PatternClassifier(),
]
GOALS = [eprc.PatternScorecard(4), eprc.PatternRules(3)]


def each(models):
    return pytest.mark.parametrize("model", models, ids=lambda model: type(model).__name__)


def copies(model, folder):
    """The model, and what comes back from its file and from its pickle."""
    model.save(folder / "model.json")
    return model, eprc.load_model(folder / "model.json"), pickle.loads(pickle.dumps(model))


# New categories


@each(MINERS + GOALS)
def test_a_written_rule_is_literal(model, tmp_path):
    new = pd.DataFrame({"pulse": 60, "age": 40, "country": ["KP", "FR", "US"]})
    for one in copies(clone(model).set_params(require=['country != "US"']).fit(X, y), tmp_path):
        line = [str(pattern) for pattern in one.patterns_].index('country != "US"')
        assert one.patterns_.matches(new)[:, line].tolist() == [True, True, False]


@each(MINERS)
@pytest.mark.parametrize("risky", ["US", "FR"])
def test_in_a_mined_condition_a_new_category_goes_with_most_rows(model, risky):
    model = clone(model).fit(X, (X.country == risky) & (X.age > 80))
    listed = [eprc.Pattern([one]) for one in model.patterns_.conditions if isinstance(one, OneOf)]
    alone = eprc.PatternSet.from_patterns(listed, eprc.Table.from_data(X, y))
    assert listed
    assert_array_equal(alone.matches(X[:1].assign(country="KP"))[0], alone.matches(X).mean(axis=0) > 0.5)


def test_a_side_that_holds_unlisted_categories_is_never_named():
    rows = pd.DataFrame({"shop": ["web"] * 700 + [f"no. {n // 2}" for n in range(500)]})
    rows.loc[:39, "shop"] = [f"once {n}" for n in range(40)]
    table = eprc.Table.from_data(rows, y, kinds={"shop": "category"})
    patterns = eprc.PatternSet.from_patterns(['shop = "web"', 'shop != "web"'], table)
    assert table.schema["shop"].pooled
    assert_array_equal(oriented(patterns, table).matches(rows), patterns.matches(rows))


@each(MINERS)
def test_a_level_that_was_never_seen_scores_like_its_neighbours(model):
    levels = ["0", "I", "II", "III", "IV", "V", "VI"]
    stage = pd.Categorical(np.random.default_rng(1).choice(["I", "II", "IV", "V"], N), levels, ordered=True)
    model = clone(model).set_params(pos_label=True).fit(pd.DataFrame({"stage": stage}), stage == "V")
    assert model.predict(pd.DataFrame({"stage": levels})).tolist() == [False] * 5 + [True] * 2


# New blanks


@each(GOALS)
@pytest.mark.parametrize(
    ("settings", "flagged"),
    [
        ({}, 0),
        ({"min_recall": 0.95}, 1),
        ({"unknown": "worst"}, 1),
        ({"min_recall": 0.95, "unknown": "typical"}, 0),
    ],
)
def test_a_blank_is_the_worst_under_a_goal_of_recall(model, settings, flagged, tmp_path):
    model, blank = clone(model).set_params(**settings).fit(X, y), X[:1].assign(pulse=np.nan)
    everything = np.ones(len(model.patterns_), bool)
    changed = model.edit(X, y, add="pulse > 175"), model.refresh(X, y, 0), model.adjust(X, y, keep=everything)
    for one in (*copies(model, tmp_path), *changed):
        assert one.predict(blank).tolist() == [flagged]
        assert one.unknown_columns(blank).tolist() == [("pulse",)]


@pytest.mark.parametrize(
    "dtype", [bool, "category", pd.CategoricalDtype([False, True], ordered=True)], ids=str
)
def test_a_blank_flag_or_level_is_filled_in_too(dtype):
    rules = eprc.PatternRules(1, min_recall=0.9).fit(pd.DataFrame({"sign": y.astype(bool).astype(dtype)}), y)
    assert rules.predict(pd.DataFrame({"sign": [None, False]})).tolist() == [1, 0]


def test_the_fill_follows_a_change_of_goal(tmp_path):
    blank = X[:1].assign(pulse=np.nan)
    for card in copies(eprc.PatternScorecard(4).fit(X, y), tmp_path):
        careful = card.at(min_recall=0.95)
        assert [one.predict(blank)[0] for one in (card, careful, careful.at(alert_budget=0.1))] == [0, 1, 0]
        assert careful.predict_proba(blank)[0, 1] == careful.predict_proba(X)[:, 1].max()


@each(GOALS)
def test_a_blank_can_be_refused(model, tmp_path):
    blank = X[:2].assign(pulse=[np.nan, 60])
    for one in copies(clone(model).set_params(unknown="error").fit(X, y), tmp_path):
        assert one.predict(blank[1:]).tolist() == [0]
        assert one.unknown_columns(blank).tolist() == [("pulse",), ()]
        with pytest.raises(ValueError, match="'pulse' has blanks"):
            one.predict(blank)
    with pytest.raises(ValueError, match="unknown must be"):
        clone(model).set_params(unknown="best").fit(X, y)


@pytest.mark.parametrize("kind", ["bands", "rules", "card", "three classes"])
@pytest.mark.parametrize("seed", range(8))
def test_no_real_values_score_more_than_the_worst(seed, kind):
    patterns, rows = worst_case(seed, kind)
    score = scores.rare_score(patterns, rows)
    cells, blank = rows.to_numpy(), rows.isna().to_numpy()
    fits = ((cells[:, None] == cells) | blank[:, None]).all(axis=2) & ~blank.any(axis=1)
    highest = np.where(fits, score, -np.inf).max(axis=1)
    assert (score >= highest).all()
    if kind == "bands":
        assert_array_equal(score, highest)
    if kind == "rules":
        assert_array_equal(score > 0, highest > 0)


@each(MINERS[:1] + GOALS)
def test_unknown_columns_names_the_needed_columns_that_were_filled_in(model):
    training = X.assign(gappy=X.age.mask(X.age < 30), unused=X.age % 2)
    rules = ["pulse > 170", 'country = "FR" and gappy > 88']
    model = clone(model).set_params(require=rules, ban=["age", "unused"]).fit(training, y)
    new = pd.DataFrame(
        {"pulse": [60, None, None, 60], "country": ["KP", "US", " ", None], "gappy": None, "unused": None},
        list("abcd"),
    )
    expected = {"a": (), "b": ("pulse",), "c": ("pulse", "country"), "d": ("country",)}
    assert model.unknown_columns(new).to_dict() == expected
    assert model.unknown_columns(dd.from_pandas(new, 2)).compute().to_dict() == expected


def test_the_command_marks_the_rows_whose_blank_was_filled_in(tmp_path, capsys):
    rules = eprc.PatternRules(2, min_recall=0.9, existing=['country = "FR" and age > 88']).fit(X, y)
    rules.save(tmp_path / "model.json")
    (tmp_path / "new.csv").write_text("pulse,age,country\n60,40,KP\n,40,US\n60,,\n")
    assert main(["predict", str(tmp_path / "model.json"), str(tmp_path / "new.csv")]) == 0
    scored = pd.read_csv(io.StringIO(capsys.readouterr().out), keep_default_na=False)
    assert scored.unknown_columns.tolist() == ["", "pulse", "age, country"]
    assert scored.prediction.tolist() == [0, 1, 1]


# Names


def visits(seed, first=0, n=3000):
    random = np.random.default_rng(seed)
    doctor = np.where(random.random(n) < 0.05, random.integers(2, size=n), random.integers(2, 200, n) + first)
    rows = {"doctor": [f"Dr{k}x" for k in doctor], "ward": [f"Ward{k}x" for k in random.integers(3, size=n)]}
    return pd.DataFrame(rows).assign(z=random.normal(size=n)), doctor < 2


def names_in(model, folder):
    model.save(folder / "model.json")
    held = (folder / "model.json").read_bytes() + pickle.dumps(model)
    return {name.decode() for name in re.findall(rb"(?i)(?:dr|ward)\d+x", held)}


@each(GOALS)
def test_a_rule_on_two_doctors_keeps_two_names(model, tmp_path):
    rows, labels = visits(0)
    model = clone(model).set_params(kinds={"doctor": "category"}).fit(rows, labels)
    model.reasons(rows), model.to_sql(), str(model.card())
    assert_array_equal(model.predict(rows), labels)
    for one in (model, model.refresh(rows, labels, 0), model.edit(rows, labels)):
        assert {name.title() for name in names_in(one, tmp_path)} == {"Dr0X", "Dr1X"}
        assert one.columns_.categories["doctor"] == 200
    more = model.edit(rows, labels, add='doctor = "Dr7x"')
    assert "Dr7x" in names_in(more, tmp_path)
    keep = np.array(["Dr7x" not in str(line) for line in more.patterns_])
    fewer = more.adjust(rows, labels, keep=keep).set_params(require=None)
    assert "Dr7x" not in names_in(fewer, tmp_path) and fewer.monitor(rows).moved == []


@each([C45Classifier(), PNruleClassifier()])
def test_a_pickled_baseline_holds_no_value_of_a_column_that_it_does_not_use(model):
    rows = visits(0)[0]
    model = pickle.loads(pickled := pickle.dumps(clone(model).fit(rows, rows.z > 2)))
    assert (
        not re.search(rb"(?i)(dr|ward)\d+x", pickled) and (model.predict(rows) == (rows.z > 2)).mean() > 0.99
    )


def test_rows_that_differ_only_in_forgotten_names_are_no_copies():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({name: random.choice(list("abcdefgh"), 300) for name in "pqrstuv"})
    rows = pd.concat([rows, rows[:50]])
    model = eprc.CEPClassifier(max_length=1, max_background=0).fit(rows, rows.p == "a")
    assert model.needed_columns_ == ["p"]
    assert model.patterns_.labelled(rows, rows.p == "a").n_units(slice(None)) == 300


def test_forgetting_names_changes_no_match():
    codes = ["7", "007", "4", "4.0", "", *"abcdefghij"]
    rows = pd.DataFrame({"code": codes * 80})
    table = eprc.Table.from_data(rows, y)
    column = replace(table.schema["code"], categories=tuple(codes))
    table = replace(table, schema=replace(table.schema, columns=(column,)))
    patterns = eprc.PatternSet.from_patterns(['code in {"7", "4"}', 'code != "a"'], table)
    short = replace(patterns, schema=needed_schema(patterns.schema, patterns.conditions))
    new = pd.DataFrame({"code": [*codes, "A ", "?", None, "z"]})
    assert short.schema["code"].categories == ("7", "007", "4", "4.0", "", "a")
    assert_array_equal(short.matches(new), patterns.matches(new))


def test_monitor_tells_new_names_from_those_that_the_model_forgot(tmp_path):
    fitted = eprc.PatternRules(2, kinds={"doctor": "category"}).fit(*visits(0))
    for model in copies(fitted, tmp_path):
        assert (
            model.monitor(
                visits(1)[0].map(lambda cell: cell.upper() if isinstance(cell, str) else cell)
            ).moved
            == []
        )
        rows = visits(1, first=100)[0]
        new = model.monitor(rows).figures.set_index("figure").loc["new values"]
        truth = (~rows.doctor.isin(visits(0)[0].doctor)).mean()
        assert new.moved and new.training == 0 and 0.9 * truth < new.share <= truth


# Files of version 2

OLD = Path(__file__).parent / "fixtures" / "models" / "v2" / "unseen"
EXPECTED = json.loads((OLD / "expected.json").read_text("utf-8"))


@pytest.mark.parametrize("name", ["card", "rules", "forest"])
def test_a_version_2_model_keeps_its_scores_on_new_respelt_and_blank_values(name, tmp_path):
    rows = pd.DataFrame(EXPECTED["rows"])
    for model in copies(eprc.load_model(OLD / f"{name}.json"), tmp_path):
        assert model.rare_score(rows).tolist() == EXPECTED[name]
    assert (OLD / f"{name}.json").read_text("utf-8").count('"Dr') > len(names_in(model, tmp_path))


def test_only_the_users_own_rule_changes_in_a_version_2_model():
    model = eprc.load_model(OLD / "written.json")
    new = pd.DataFrame(EXPECTED["rows"])[:3].assign(city=["Lugano", "Chur", "Bern"])
    assert str(model.patterns_[0]) == 'city != "Bern"'
    assert model.patterns_.matches(new)[:, 0].tolist() == [True, True, False]
