import dataclasses
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from random_models import random_model
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import StratifiedKFold

import eprc
from eprc.export.format import MODELS, PARTS, SavedColumn
from eprc.models.loading import ModelFileError, load_model
from eprc.table.columns import Column

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

FIXTURES = Path(__file__).parent / "fixtures" / "models"
VERSION_1 = [name for name in MODELS if name != "PatternRules"]
X, y = eprc.example.machines(300, share=0.1)
X["site"] = np.random.default_rng(0).choice(np.array(["north", "süd", "it's", None]), len(X))
X["serial"] = [f"no. {row}" for row in range(len(X))]
FOREST = eprc.ForestMiner(5, max_depth=3, random_state=1)
EXAMPLES = [
    eprc.CEPClassifier(max_background=0.2, ban=["site"]),
    eprc.CAEPClassifier(min_growth=np.inf, quantile=0.3, pos_label="working"),
    eprc.EPRCClassifier(n_splits=2, boost=np.int64(2), random_state=0, require=["heat >= 80"]),
    eprc.PBC4cipClassifier(5, eprc.BestK(0.5, "lift", per_row=True), random_state=0),
    eprc.PatternClassifier(FOREST, (eprc.Generate(False), eprc.BestPattern()), eprc.CAEPVote(0.2)),
    eprc.PatternScorecard(4, costs=(20, 1), teacher=False, monotone={"heat": 1}, cuts={"heat": [60, 70.5]}),
    eprc.PatternRules(3, min_recall=0.5, existing=["heat > 85"], kinds={"site": "category"}),
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def reloaded(model, path):
    model.save(path)
    return load_model(path)


@pytest.mark.parametrize("model", EXAMPLES, ids=lambda model: type(model).__name__)
def test_a_loaded_model_is_the_whole_model(model, path):
    model = clone(model).fit(X, y, sample_weight=1 + np.arange(len(X)) % 3)
    loaded, text = reloaded(model, path), path.read_text("utf-8")
    assert type(loaded) is type(model) and loaded.get_params() == model.get_params()
    assert set(vars(loaded)) == set(vars(model))
    assert_array_equal(loaded.decision_function(X), model.decision_function(X), strict=True)
    assert_array_equal(loaded.predict(X), model.predict(X), strict=True)
    assert_frame_equal(loaded.patterns_.to_frame(), model.patterns_.to_frame(), check_exact=True)
    assert_frame_equal(loaded.columns_, model.columns_)
    assert_frame_equal(loaded.explain(X[:20]), model.explain(X[:20]))
    assert_array_equal(loaded.edit(X, y, drop=0).rare_score(X), model.edit(X, y, drop=0).rare_score(X))
    json.loads(text, parse_constant=pytest.fail)
    loaded.save(path)
    assert path.read_text("utf-8") == text


def test_later_files_are_read_as_the_training_file_was(path):
    table = path.with_name("table.csv")
    X.assign(heat=X["heat"].mask(y == "failed", -999)).to_csv(table, sep=";", decimal=",", index=False)
    rows = eprc.read_table(table, missing=["-999,0"])
    model = eprc.CEPClassifier().fit(rows, y)
    assert reloaded(model, path).reading_ == model.reading_
    assert eprc.read_table(table, like=load_model(path))["heat"].isna().sum() == 30


def test_the_file_has_every_field_of_a_column():
    assert {field.name for field in dataclasses.fields(Column)} <= set(SavedColumn.__struct_fields__)


def test_tuning_is_restored(path):
    model = eprc.EPRCClassifier(n_splits=2, random_state=0).fit(X, y)
    loaded = reloaded(model, path)
    assert_frame_equal(loaded.tuning_results_, model.tuning_results_, check_exact=True)
    assert all(
        getattr(loaded, name) == getattr(model, name)
        for name in ("boost_", "rare_threshold_", "major_threshold_")
    )


@pytest.mark.parametrize("labels", [y, y.mask(X["heat"] < 45, "cold")], ids=["two classes", "three classes"])
def test_a_loaded_scorecard_can_be_shortened_and_given_another_goal(labels, path):
    model = eprc.PatternScorecard(5, teacher=False).fit(X, labels).shorten(1)
    loaded = reloaded(model, path)
    assert_frame_equal(loaded.curve_, model.curve_)
    for change in (
        lambda m: m,
        lambda m: m.shorten(2),
        lambda m: m.at(min_recall=0.5),
        lambda m: m.calibrate(X, labels),
    ):
        ours, theirs = reloaded(change(loaded), path), change(model)
        assert_array_equal(ours.predict_proba(X), theirs.predict_proba(X))
        assert ours.threshold_ == theirs.threshold_ and str(ours.card()) == str(theirs.card())


@pytest.mark.parametrize("seed", range(12))
def test_every_kind_of_condition_label_and_vote_comes_back(seed, path):
    patterns, rows, _ = random_model(seed, voters=0.5 if seed == 7 else None)
    model = eprc.PatternClassifier(lambda table: patterns, vote=lambda *_: patterns).fit(
        *random_model(seed)[1:]
    )
    loaded = reloaded(model, path)
    assert list(loaded.patterns_) == list(patterns)
    assert loaded.patterns_.schema == model.patterns_.schema
    assert_array_equal(loaded.patterns_.matches(rows), patterns.matches(rows))
    assert_array_equal(loaded.predict(rows), model.predict(rows), strict=True)
    assert_array_equal(loaded.rare_score(rows), model.rare_score(rows))


def test_a_model_of_an_array_stays_unnamed(path):
    model = eprc.CAEPClassifier().fit(X.iloc[:, :2].to_numpy(), y)
    assert not hasattr(reloaded(model, path), "feature_names_in_")
    assert_array_equal(load_model(path).predict(X.iloc[:, :2]), model.predict(X.iloc[:, :2]))


def test_every_public_part_can_be_saved(path):
    public = {name for name in dir(eprc) if name[0].isupper() and "__call__" in vars(getattr(eprc, name))}
    assert public - {"RowVote"} == set(PARTS)  # that one predicts with a function, so `save` refuses it
    model = eprc.PatternClassifier().fit(X, y).set_params(steps=[getattr(eprc, name)() for name in PARTS])
    assert reloaded(model, path).steps == model.steps


def odds(a, b, c, d):
    return a / (b + 1)


@pytest.mark.parametrize(
    "model",
    [
        eprc.PatternClassifier(steps=[lambda patterns, table: patterns[:3]]),
        eprc.PBC4cipClassifier(5, eprc.ByClass(measure=odds)),
        eprc.PatternScorecard(2, cv=StratifiedKFold(2), teacher=False),
        eprc.PatternScorecard(2, cv=list(StratifiedKFold(2).split(X, y)), teacher=False),
    ],
    ids=["step", "measure", "splitter", "folds"],
)
def test_a_model_with_the_users_own_code_predicts_but_says_it_cannot_be_refitted(model, path):
    loaded = reloaded(reloaded(model.fit(X, y), path), path)
    with pytest.raises(ValueError, match="cannot be refitted"):
        loaded.fit(X, y)
    assert_array_equal(loaded.rare_score(X), model.rare_score(X))


SAVE_ALL = """
import sys, eprc
X, y = eprc.example.payments()
X = X.assign(twin=X["place"], a=1, b=2, c=3)
shared = {"ban": {"a", "b", "c"}, "random_state": 0}
models = [eprc.PBC4cipClassifier(20, n_jobs=int(sys.argv[1]), **shared), eprc.EPRCClassifier(**shared)]
models += [eprc.PatternScorecard(**shared), eprc.PatternRules(**shared), eprc.CEPClassifier(), eprc.CAEPClassifier()]
for model in [*models, eprc.PatternClassifier(steps=[lambda patterns, table: patterns])]:
    model.fit(X, y).save(type(model).__name__)
"""


def test_files_are_the_same_whatever_the_hash_seed_or_threads(tmp_path):
    files = []
    for number in "12":
        (tmp_path / number).mkdir()
        settings = os.environ | {"PYTHONHASHSEED": number}
        subprocess.run(
            [sys.executable, "-c", SAVE_ALL, number], cwd=tmp_path / number, env=settings, check=True
        )
        files.append([(tmp_path / number / name).read_bytes() for name in MODELS])
    assert files[0] == files[1]


def test_a_failed_save_leaves_the_old_file(path):
    class Mine(eprc.CEPClassifier):
        pass

    path.write_text("old")
    with pytest.raises(NotFittedError):
        eprc.CEPClassifier().save(path)
    with pytest.raises(TypeError, match="A Mine cannot be saved"):
        Mine().fit(X, y).save(path)
    with pytest.raises(TypeError, match="Only labels that are text"):
        eprc.CEPClassifier().fit(X, pd.to_datetime(y.map({"failed": "2024", "working": "2025"}))).save(path)
    assert path.read_text() == "old" and list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("file", [*VERSION_1, *(f"v{number}/{name}" for number in (2, 3) for name in MODELS)])
def test_files_of_every_version_still_open_and_predict_as_they_did(file):
    expected = json.loads((FIXTURES / file).with_name("expected.json").read_text("utf-8"))
    model, rows, name = load_model(FIXTURES / f"{file}.json"), pd.DataFrame(expected["rows"]), Path(file).name
    assert type(model).__name__ == name and len(set(expected[name]["predict"])) > 1
    assert model.predict(rows).tolist() == expected[name]["predict"]
    assert model.rare_score(rows).tolist() == expected[name]["rare_score"]
    if name == "PatternScorecard":
        np.testing.assert_allclose(model.predict_proba(rows), expected[name]["predict_proba"], rtol=1e-12)


@pytest.mark.parametrize("file", ["CEPClassifier", "v2/CEPClassifier"])
@pytest.mark.parametrize(
    "cut", [0.7, 1.1]
)  # in single precision the first lies below itself, and the second above
def test_an_old_file_reads_single_precision_as_the_decimal_that_it_shows(file, cut, path):
    saved = json.loads((FIXTURES / f"{file}.json").read_text("utf-8"))
    saved["patterns"] = [saved["patterns"][0] | {"conditions": [{"column": "amount", ">": cut}]}]
    path.write_text(json.dumps(saved), "utf-8")
    rows = pd.DataFrame(json.loads((FIXTURES / file).with_name("expected.json").read_text("utf-8"))["rows"])
    near = np.nextafter(np.float32(cut), np.float32([0, cut, 2]))
    assert load_model(path).transform(rows[:3].assign(amount=near)).ravel().tolist() == [0, 0, 1]


def version_1(name):
    """A fixture's model, its rows, those of them that it was trained on, and some labels for those."""
    rows = pd.DataFrame(json.loads((FIXTURES / "expected.json").read_text("utf-8"))["rows"])
    model = load_model(FIXTURES / f"{name}.json")
    return model, rows, rows[:24], np.resize(model.classes_, 24)


@pytest.mark.parametrize("name", VERSION_1)
def test_a_version_1_model_is_whole_and_keeps_its_scores_when_saved_again(name, path):
    old, rows, training, labels = version_1(name)
    odd = pd.concat([rows, rows.assign(amount=np.nan, place="ABROAD", channel="post")])
    again = reloaded(old, path)
    assert json.loads(path.read_text("utf-8"))["version"] == 3 and again.training_.rows == 24
    assert_array_equal(again.rare_score(odd), old.rare_score(odd))
    assert len(reloaded(again.edit(training, labels, add="500 < amount <= 700"), path).explain(rows))
    if name == "PatternScorecard":
        assert_array_equal(again.at(min_recall=0.8).rare_score(odd), old.rare_score(odd))
        assert_array_equal(again.shorten(1).shorten(3).rare_score(odd), old.rare_score(odd))
        assert len(again.curve_) == 4


@pytest.mark.parametrize("name", VERSION_1)
def test_a_version_1_model_is_brought_up_to_date_by_its_rows(name, path):
    old, _, training, labels = version_1(name)
    new = reloaded(eprc.upgrade_model(old, training, labels), path)
    recall = name == "PatternScorecard"  # whose goal makes a blank the worst
    filled = training.assign(amount=1e6 if recall else new.columns_.typical["amount"])
    assert_array_equal(new.rare_score(training), old.rare_score(training))
    assert_array_equal(new.rare_score(training.assign(amount=np.nan)), new.rare_score(filled))
    assert_array_equal(
        new.rare_score(training.assign(place=training.place.str.upper())), old.rare_score(training)
    )
    assert new.monitor(training).moved == [] and old.profile_ is None


@pytest.mark.parametrize(
    "model",
    [
        eprc.PatternScorecard(1, 1),
        eprc.PatternRules(1, 1),
        eprc.CEPClassifier(max_length=1, max_background=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_the_file_keeps_no_value_that_it_does_not_need(model, tmp_path):
    random, source = np.random.default_rng(0), tmp_path / "secret folder.csv"
    rows = pd.DataFrame(
        {
            "heat": X["heat"],
            "who": [f"secret{n}" for n in random.integers(60, size=len(X))],
            "customer_id": random.integers(77_700, 77_760, len(X)),
            "mail": [f"secret{row}@example.org" for row in range(len(X))],
            "faith": random.choice(["secret one", "secret two", "SECRET ONE"], len(X)),
            "wage": random.choice([77_700.25, 77_700.75], len(X)),
            "ward": random.choice(["secret a", "secret b"], len(X)),
        }
    )
    rows.to_csv(source, index=False)
    model = clone(model).set_params(ban="ward").fit(eprc.read_table(source), rows.heat > 75, groups="who")
    loaded = reloaded(model, tmp_path / "model.json")
    assert model.needed_columns_ == ["heat"] and loaded.cautions() == model.cautions()
    assert not re.search(r"secret|\b777\d\d\b", (tmp_path / "model.json").read_text("utf-8"), re.IGNORECASE)
    assert loaded.training_ == model.training_ and loaded.training_.version == eprc.__version__
    edited = loaded.edit(rows, rows.heat > 75, add='faith = "secret two"')
    assert (rows.faith == "secret two").sum() in edited.patterns_.counts.sum(axis=1)


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"[1]",
        b"null",
        b'{"format": "other"}',
        b"\x80\x04K\x01.",
        b"a,b\n1,2",
        b'{"a":' + b"[" * 100_000,
        b'{"format": "\xff"}',
    ],
    ids=lambda data: repr(data[:12]),
)
def test_a_foreign_file_is_refused(data, path):
    path.write_bytes(data)
    with pytest.raises(ModelFileError, match="not an eprc model file"):
        load_model(path)


def test_a_file_cut_short_anywhere_is_refused(path):
    data = (FIXTURES / "CEPClassifier.json").read_bytes()
    for length in range(1, len(data) - 1, 37):
        path.write_bytes(data[:length])
        with pytest.raises(ModelFileError, match="cut short"):
            load_model(path)


def changed(name, place, value, path):
    """A fixture with the value at one place in its JSON replaced."""
    node = saved = json.loads((FIXTURES / f"{name}.json").read_text("utf-8"))
    for key in place[:-1]:
        node = node[key]
    node[place[-1]] = value
    path.write_text(json.dumps(saved))
    return path


CONDITION = ("patterns", 0, "conditions")


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (("version",), 4, "newer format version 4"),
        (("voters",), "first", "voters must be"),
        (("voters",), 0.5, "voters must be"),
        (("patterns", 0, "rows"), [0, 0], "not the card's"),
        (("classes", 0, "start"), 77, "not the card's"),
        (("card", "intercept"), 3.5, "base rate"),
        (("version",), 0, "no version 0"),
        (("model",), "load_model", "not a model or a part"),
        (("model",), "EPRCClassifier", "damaged"),
        (("parameters", "ban"), {"part": "read_table", "parameters": {}}, "not a model or a part"),
        (("parameters", "memory"), "folder", "may not set"),
        (("parameters", "colour"), 1, "colour"),
        (("rare",), "nobody", "is not a class"),
        (("classes", 0, "label"), "zzz", "not in order"),
        (("classes", 0, "label"), 1, "different types"),
        (("columns", 1, "name"), "amount", "same name"),
        (("patterns", 0, "label"), 7, "is not a class"),
        (("patterns", 0, "rows"), [1], "lacks a class's count"),
        (("patterns", 0, "rows"), [99, 99], "more rows than"),
        (("patterns", 0, "weight"), "1", r"\$.patterns\[0\].weight"),
        (("patterns", 0, "weight"), 1e308, "weight"),
        (("patterns", 0, "weight"), 99, "not the card's"),
        (("card", "sizes"), [], "lacks one of its sizes"),
        (("card",), None, "card belongs"),
        (CONDITION, [], "length >= 1"),
        (CONDITION, [{"column": "amount"}], "exactly one test"),
        (CONDITION, [{"column": "amount", ">": 1, ">=": 2}], "exactly one test"),
        (CONDITION, [{"column": "amount", "=>": 1}], "unknown field"),
        (CONDITION, [{"column": "amount", ">": 2, "<": 1}], "does not suit"),
        (CONDITION, [{"column": "place", ">": 1}], "does not suit"),
        (CONDITION, [{"column": "place", "in": ["moon"]}], "does not suit"),
        (CONDITION, [{"column": "plaice", "missing": True}], "no column 'plaice'"),
        (CONDITION, [{"column": "amount", ">": 1}, {"column": "amount", "<": 2}], "twice"),
    ],
)
def test_a_file_that_contradicts_itself_is_refused(place, value, message, path):
    with pytest.raises(ModelFileError, match=message):
        load_model(changed("PatternScorecard", place, value, path))


@pytest.mark.parametrize(
    ("name", "place", "value", "message"),
    [
        ("PatternScorecard", ("voters",), "first", "voters must be"),
        ("PatternRules", ("voters",), "first", "voters must be"),
        ("CEPClassifier", ("voters",), 0.5, "voters must be"),
        ("PBC4cipClassifier", ("voters",), "first", "voters must be"),
        ("PatternRules", ("patterns", 0, "label"), "ok", "every rule must flag"),
        ("PatternRules", ("classes", 0, "start"), 1, "every rule must flag"),
        ("PatternRules", ("model",), "CEPClassifier", "damaged"),
        ("PatternScorecard", ("columns", 0, "typical"), None, "lacks its typical"),
        ("PatternScorecard", ("columns", 0, "typical"), "high", "not one of the values"),
        ("PatternScorecard", ("columns", 1, "typical"), "moon", "not one of the values"),
        ("PatternScorecard", ("columns", 1, "categories", 0), "HOME", "category twice"),
        ("PatternScorecard", ("roles", "time"), "never", "names no column"),
        ("PatternScorecard", ("profile", "columns"), {}, "lacks a column"),
        ("PatternScorecard", ("card", "goal", "min_recall"), 0.5, "one goal"),
    ],
)
def test_a_version_2_file_that_contradicts_itself_is_refused(name, place, value, message, path):
    with pytest.raises(ModelFileError, match=message):
        load_model(changed(f"v2/{name}", place, value, path))


def places(node, above=()):
    """Every place in some JSON, with only the first member of each list."""
    members = (
        node.items() if isinstance(node, dict) else enumerate(node[:1]) if isinstance(node, list) else ()
    )
    for key, value in members:
        yield (*above, key)
        yield from places(value, (*above, key))


@pytest.mark.parametrize(
    "file", ["PatternScorecard", "v2/PatternScorecard", "v2/PatternRules", "v2/PatternClassifier"]
)
def test_any_one_wrong_value_is_refused_or_leaves_a_model_that_works(file, path):
    rows = pd.DataFrame(json.loads((FIXTURES / file).with_name("expected.json").read_text("utf-8"))["rows"])
    refused = 0
    for place in places(json.loads((FIXTURES / f"{file}.json").read_text("utf-8"))):
        for value in (None, -1, 10**30, [], {}):
            try:
                model = load_model(changed(file, place, value, path))
            except ModelFileError:
                refused += 1
            else:
                assert np.isfinite(model.rare_score(rows)).all(), (place, value)
    assert refused > 200
