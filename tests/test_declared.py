"""What users declare about their columns, and what a fit says about them, from Python to the file and SQL."""

import sqlite3
from contextlib import closing

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import eprc

MODELS = [
    eprc.PatternScorecard(),
    eprc.PatternRules(),
    eprc.PBC4cipClassifier(10, random_state=0),
    eprc.CEPClassifier(),
]
every_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
N = 600


def assert_ships(model, X, folder):
    """The saved model and its SQL score as the model does."""
    model.save(folder / "model.json")
    loaded = eprc.load_model(folder / "model.json")
    assert loaded.get_params() == model.get_params()
    assert_array_equal(loaded.rare_score(X), model.rare_score(X))
    with closing(duckdb.connect()) as database:
        database.register("data", X)
        assert_array_equal(database.sql(loaded.to_sql("data", "duckdb")).df()["prediction"], model.predict(X))
    return loaded


@every_model
def test_declared_words_are_blanks(model, tmp_path):
    random = np.random.default_rng(0)
    gaps = pd.DataFrame(
        {
            "sign": random.choice(["yes", "no"], N),
            "score": random.integers(3, 16, N),
            "dose": random.random(N),
            "ward": random.integers(1, 4, N),
        }
    ).mask(random.random((N, 4)) < 0.1)
    y = ((gaps["sign"].isna() & (gaps["ward"] != 1)) | (gaps["score"] < 5) | (gaps["dose"] < 0.05)).astype(
        int
    )
    X = gaps.assign(score=gaps["score"].astype("Int64").astype("string")).fillna(
        {"sign": "Unknown", "score": "unknown", "dose": -999, "ward": -999}
    )
    plain = clone(model).set_params(kinds={"ward": "category"}, require=["ward is missing"]).fit(gaps, y)
    model = clone(plain).set_params(blanks=["unknown", -999]).fit(X, y)
    assert list(model.patterns_) == list(plain.patterns_) and {"sign", "score"} <= set(model.needed_columns_)
    assert_array_equal(model.rare_score(X), plain.rare_score(gaps))
    edited = assert_ships(model, X, tmp_path).edit(X, y, add="dose is missing")
    assert_array_equal(edited.rare_score(X), plain.edit(gaps, y, add="dose is missing").rare_score(gaps))


@every_model
def test_ordered_levels_are_saved_and_survive_an_edit(model, tmp_path):
    random = np.random.default_rng(0)
    decade, grades = random.integers(0, 12, N), ["low", "mid", "high"]
    X = pd.DataFrame(
        {"age": [f"[{10 * d}-{10 * d + 10})" for d in decade], "grade": random.choice(grades, N)}
    )
    model = clone(model).set_params(kinds={"age": "ordered", "grade": grades})
    if "monotone" in model.get_params():
        model.set_params(monotone={"age": 1, "grade": 1})
    loaded = assert_ships(model.fit(X, (decade >= 9).astype(int)), X, tmp_path)
    assert_array_equal(loaded.predict(X), decade >= 9)
    schema = loaded.edit(X, (decade >= 9).astype(int), add='grade = "high"').patterns_.schema
    assert schema["grade"].categories == tuple(grades) and schema["age"].categories[-1] == "[110-120)"


def test_a_dask_table_takes_blanks_and_levels():
    level = np.random.default_rng(0).choice(["5", "10", "20", "n/k"], N)
    frame = dd.from_pandas(pd.DataFrame({"level": level, "y": level == "20"}), 3)
    card = eprc.PatternScorecard(kinds={"level": "ordered"}, blanks="n/k").fit(frame[["level"]], frame["y"])
    assert card.patterns_.schema["level"].categories == ("5", "10", "20")


@every_model
def test_a_duration_is_seconds_and_a_time_of_day_is_hours(model, tmp_path):
    random = np.random.default_rng(0)
    seconds, minutes = random.integers(0, 200_000, N), random.integers(0, 1440, N)
    clock = pd.Timestamp("2024-01-01") + pd.to_timedelta(minutes, "min")
    X, y = (
        pd.DataFrame({"wait": pd.to_timedelta(seconds, "s"), "clock": clock.time}),
        (seconds > 190_000) | (minutes < 90),
    )
    numbers = pd.DataFrame({"wait": seconds, "clock": minutes / 60})
    model = clone(model).set_params(kinds={"clock": "number"}).fit(X, y)
    assert (
        list(model.patterns_) == list(clone(model).fit(numbers, y).patterns_)
        and len(model.needed_columns_) == 2
    )
    assert_array_equal(assert_ships(model, X, tmp_path).rare_score(X.astype(str)), model.rare_score(numbers))


def test_sqlite_reads_a_clock_and_refuses_a_bare_number():
    X = pd.DataFrame({"clock": [f"{minute // 60:02}:{minute % 60:02}" for minute in range(0, 1440, 5)]})
    model = eprc.PatternRules(1, existing=["clock <= 2.25"], kinds={"clock": "number"}).fit(
        X, X["clock"] <= "02:15"
    )
    with closing(sqlite3.connect(":memory:")) as database:
        X.to_sql("data", database)
        assert_array_equal(pd.read_sql(model.to_sql(), database)["prediction"], X["clock"] <= "02:15")
        database.execute("UPDATE data SET clock = 9000")
        with pytest.raises(sqlite3.Error, match="should hold times"):
            database.execute(model.to_sql()).fetchall()


@every_model
def test_a_fit_says_what_to_doubt(model):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.random((N, 3)) < 0.05).add_prefix("flag")
    y, X["noise"] = X.any(axis=1), random.random(N)
    assert "nearly perfect" in " ".join(clone(model).fit(X, y).cautions())
    assert not clone(model).fit(X, y ^ (random.random(N) < 0.05)).cautions()
    X["merchant_id"] = random.integers(0, 40, N)
    said = " ".join(clone(model).fit(X, X["merchant_id"].isin([3, 17, 30])).cautions())
    assert "single values of 'merchant_id'" in said


def test_a_fit_says_which_of_three_classes_it_took_as_rare():
    x = np.random.default_rng(0).random((N, 1))
    y = np.select([x[:, 0] < 0.05, x[:, 0] < 0.3], ["fraud", "error"], "ok")
    assert "'fraud' was taken as the rare one" in " ".join(eprc.CEPClassifier().fit(x, y).cautions())
    assert "was taken" not in " ".join(eprc.CEPClassifier(pos_label="fraud").fit(x, y).cautions())


def test_version_numbers_in_a_file_are_no_dates(tmp_path):
    (tmp_path / "a.csv").write_text("app_version,y\n" + "2021.1.3,0\n10.11.12,0\n2022.2.1,1\n" * 20)
    frame = eprc.read_table(tmp_path / "a.csv")
    assert len(eprc.Table.from_data(frame[["app_version"]], frame["y"]).schema["app_version"].categories) == 3
