"""Each column type of the databases that CI runs, against `predict` on what the database's driver returns."""

import warnings

import numpy as np
import pandas as pd
import pytest
from databases import connect

import eprc
from eprc.export.sql import to_sql
from eprc.patterns.scores import rare_score

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# By database, the types that can hold each kind of value.
FLAGS = {
    "sqlite": "BOOLEAN, INTEGER, REAL",
    "duckdb": "BOOLEAN, TINYINT",
    "postgres": "BOOLEAN, BIT(1), SMALLINT",
    "mysql": "BOOLEAN, BIT(1), ENUM('1','0')",
}
WHOLE = {
    "sqlite": "INTEGER, NUMERIC, REAL, TEXT",
    "duckdb": "TINYINT, UINTEGER, BIGINT, HUGEINT, DECIMAL(6,2), REAL, DOUBLE, VARCHAR, ENUM('30','20','10')",
    "postgres": "SMALLINT, INTEGER, BIGINT, NUMERIC(6,2), REAL, DOUBLE PRECISION, TEXT, CHAR(5)",
    "mysql": "TINYINT, BIGINT UNSIGNED, INT ZEROFILL, DECIMAL(6,2), FLOAT, DOUBLE, BIT(8), CHAR(5), "
    "ENUM('30','20','10'), SET('30','20','10')",
}
FRACTIONS = {
    "sqlite": "REAL, NUMERIC, TEXT",
    "duckdb": "REAL, DOUBLE, DECIMAL(6,2), VARCHAR",
    "postgres": "REAL, DOUBLE PRECISION, NUMERIC, VARCHAR(9), JSONB",
    "mysql": "FLOAT, FLOAT(6,2), DOUBLE, DECIMAL(6,2), VARCHAR(9), VARBINARY(9), JSON",
}
WORDS = {
    "sqlite": "TEXT, BLOB",
    "duckdb": "VARCHAR, BLOB, ENUM('c','b','a')",
    "postgres": 'TEXT, VARCHAR(5), CHAR(5), NAME, "char", letter',
    "mysql": "TEXT, VARCHAR(5), CHAR(5) CHARSET latin1, VARBINARY(5), BLOB, ENUM('c','b','a'), SET('c','b','a')",
}
DAYS = ["2024-01-31", "2024-02-01"]
TIMES = ["01:15:00", "13:00:00"]
UUIDS = [f"{digit * 8}-0000-4000-8000-000000000000" for digit in "ab"]
OTHERS = {
    "sqlite": {"DATE": DAYS, "TIME": TIMES},
    "duckdb": {"DATE": DAYS, "TIME": TIMES, "UUID": UUIDS},
    "postgres": {"DATE": DAYS, "TIME": TIMES, "UUID": UUIDS},
    "mysql": {"DATE": DAYS, "TIME": TIMES, "YEAR": ["2023", "2024"]},
}


@pytest.fixture(scope="module", params=list(FLAGS))
def database(request, tmp_path_factory):
    with connect(request.param, tmp_path_factory.mktemp("database")) as database:
        if request.param == "postgres":
            database.run("CREATE TYPE letter AS ENUM ('c', 'b', 'a')")
        yield database


def model(values, texts):
    X = pd.DataFrame({"x": values})
    kinds = {"x": "number"} if X.x.dtype.kind in "ifm" else {} if X.x.dtype == bool else {"x": "category"}
    table = eprc.Table.from_data(X, X.index == 0, pos_label=True, kinds=kinds)
    return eprc.PatternSet.from_patterns(texts, table, [True] * len(texts)).reweigh(
        2 ** np.arange(len(texts))
    )


def stored(database, kind, values):
    """Make a table whose column x is of a type, and give it as the driver returns it."""
    quote = "" if kind.startswith("BIT") and database.dialect == "mysql" else "'"
    rows = ", ".join(f"({quote}{value}{quote}, {n})" for n, value in enumerate(values))
    database.run('DROP TABLE IF EXISTS "data"')
    database.run(f'CREATE TABLE "data" (x {kind}, n INTEGER)')
    database.run(f'INSERT INTO "data" VALUES {rows}')
    if database.dialect == "duckdb":
        return database.connection.sql('SELECT * FROM "data"').df()
    with warnings.catch_warnings(action="ignore"):
        return pd.read_sql('SELECT * FROM "data" ORDER BY n', database.connection)


def scores(database, patterns):
    return database.query(to_sql(patterns, "data", database.dialect))["score"].tolist()


def agree(database, types, values, patterns, expected):
    found = {}
    for kind in types.split(", "):
        read = stored(database, kind, values)
        found[kind, "query"] = scores(database, patterns)
        if kind.startswith("BIT") and database.dialect == "mysql":  # whose driver leaves it as bytes
            read = read.assign(x=read.x.map(ord))
        found[kind, "predict"] = rare_score(patterns, read).tolist()
    assert {key: got for key, got in found.items() if got != expected} == {}


@pytest.mark.parametrize(
    ("no", "yes"),
    [(False, True), (0, 1), ("0", "1"), ("f", "t"), ("N", "Y"), ("no", "yes"), ("FALSE", "TRUE")],
)
def test_a_flag_in_any_spelling(database, no, yes):
    text = {bool: "x = true", int: "x > 0", str: f'x = "{yes}"'}[type(yes)]
    agree(database, FLAGS[database.dialect], [0, 1, 0], model([yes, no, no], [text]), [0, 1, 0])


def test_whole_numbers_as_measurements_and_as_codes(database):
    types, values = WHOLE[database.dialect], [10, 20, 30]
    agree(database, types, values, model(values, ["x > 10", "x >= 30"]), [0, 1, 3])
    agree(database, types, values, model(pd.Categorical(values), ["x = 20", "x != 10"]), [0, 3, 2])


def test_a_fraction_is_the_decimal_that_it_shows(database):
    values = [0.7, 1.1, 1.2]  # in single precision the first lies below itself, and the second above
    patterns = model(values, ["x > 1.1", "x >= 1.1", "x < 0.7", "x <= 0.7"])
    agree(database, FRACTIONS[database.dialect], values, patterns, [8, 2, 3])


def test_words(database):
    values = ["a", "b", "c"]
    agree(database, WORDS[database.dialect], values, model(values, ['x = "b"', 'x != "a"']), [0, 3, 2])


def test_other_types_are_categories_by_their_text_and_no_numbers(database):
    for kind, values in OTHERS[database.dialect].items():
        stored(database, kind, values)
        assert scores(database, model(values, [f'x = "{values[1]}"'])) == [0, 1], kind
        if kind != "YEAR":
            with pytest.raises(Exception, match="column x should hold numbers"):
                scores(database, model([1, 2], ["x > 1"]))


def test_a_type_that_cannot_hold_the_categories_stops_the_query(database):
    cases = dict.fromkeys(["BOOLEAN", "INTEGER"], (0, 1))
    cases |= {"BYTEA": ["ja"], "JSONB": ['"ja"'], "INET": ["::1"]} if database.dialect == "postgres" else {}
    for kind, values in cases.items():
        stored(database, kind, values)
        with pytest.raises(Exception, match="column x should hold text"):
            scores(database, model(["ja", "nein"], ['x = "ja"']))


def test_times_of_day_and_durations(database):
    clock = "TIME, INTERVAL, TEXT" if database.dialect in ("duckdb", "postgres") else "TIME, TEXT"
    X = pd.DataFrame({"x": TIMES})
    table = eprc.Table.from_data(X, [True, False], pos_label=True, kinds={"x": "number"})
    agree(
        database, clock, TIMES, eprc.PatternSet.from_patterns(["x > 1.25"], table, [True]).reweigh(1), [0, 1]
    )
    if database.dialect != "sqlite":  # which has no such type
        kind, spans = "TIME" if database.dialect == "mysql" else "INTERVAL", ["24:00:00", "26:00:00"]
        agree(database, kind, spans, model(pd.to_timedelta(spans), ["x > 86400"]), [0, 1])
