"""The exported SQL, run in the databases of databases.py."""

import unicodedata
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import sqlglot
from databases import connect
from random_models import SHOP, random_model, worst_case
from test_bands import STRANGE, random_card

import eprc
from eprc.export.dialects import DIALECTS
from eprc.export.sql import to_sql
from eprc.patterns import pattern_ids
from eprc.patterns.conditions import Pattern, Range
from eprc.patterns.scores import predict, rare_score
from eprc.patterns.unseen import with_fills

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module", params=list(DIALECTS))
def database(request, tmp_path_factory):
    with connect(request.param, tmp_path_factory.mktemp("database")) as database:
        yield database


def check(database, model, X, table="data", **options):
    """Hold the query to Python's scores and predictions, and give its result."""
    patterns, found = (
        getattr(model, "patterns_", model),
        database.query(to_sql(model, table, database.dialect, **options)),
    )
    added = found.iloc[:, list(found).index("n") + 1 :]
    assert added.iloc[:, 0].tolist() == rare_score(patterns, X).tolist()
    if database.real or patterns.classes.dtype != bool:
        assert added.iloc[:, 1].tolist() == predict(patterns, X).tolist()
    if options.get("reasons"):
        assert found["reasons"].tolist() == list(
            eprc.explain.reasons(patterns, X, wording=options.get("wording"))
        )
    return found


def written(X, texts, weights=1):
    table = eprc.Table.from_data(
        X, np.arange(len(X)) == 0, pos_label=True, kinds=dict.fromkeys(X.select_dtypes("number"), "number")
    )
    return eprc.PatternSet.from_patterns(texts, table, [True] * len(texts)).reweigh(weights)


def as_version_1(patterns):
    old = {"typical": None, "gaps": True, "pooled": True, "matching": "exact"}
    columns = tuple(replace(column, **old) for column in patterns.schema.columns)
    return replace(patterns, schema=replace(patterns.schema, columns=columns))


@pytest.mark.parametrize("seed", range(12))
def test_random_models_on_awkward_tables_score_exactly_as_in_python(database, seed):
    if not database.real and seed > 3:
        pytest.skip("a few translations are enough")
    shop = (
        SHOP.replace(".", " ") if database.dialect == "bigquery" else SHOP
    )  # where no column's name has a dot
    patterns, X, _ = random_model(seed, n_patterns=[12, 60, 3, 12, 0][seed % 5], n_rows=100, shop=shop)
    patterns = as_version_1(patterns) if seed % 4 == 3 else patterns
    X = X if database.has_infinity else X.replace([np.inf, -np.inf], np.nan)
    database.load(X)
    reasons = len(patterns) < 60
    names = list(check(database, patterns, X, reasons=reasons))
    own = X.columns.str.lower() if database.dialect == "trino" else X.columns
    assert names == [*own, "n", "score", "prediction", *["reasons"] * reasons, "unknown_columns"]


@pytest.fixture(scope="module")
def fitted():
    X, y = eprc.example.machines(400)
    X["site"] = np.random.default_rng(0).choice(np.array(["north", "south", "it's", None]), len(X))
    models = [
        eprc.PatternScorecard(),
        eprc.CEPClassifier(),
        eprc.CAEPClassifier(),
        eprc.EPRCClassifier(random_state=0),
    ]
    models += [eprc.PBC4cipClassifier(5, choice, random_state=0) for choice in (None, eprc.BestPattern())]
    return X, [model.fit(X, y) for model in models]


def test_every_kind_of_fitted_model(database, fitted):
    X, models = fitted
    X = X.assign(heat=X.heat.where(X.index % 9 > 0))  # training had no such gaps
    database.load(X)
    for model in models:
        assert model.to_sql("data", database.dialect) == to_sql(model, "data", database.dialect)
        check(database, model, X)


@pytest.mark.parametrize("unknown", ["typical", "worst"])
def test_reasons_give_bands_blanks_and_the_users_words_as_in_python(database, unknown):
    wording = {"age": "It's 100% {band} \\ #0001", "town": "Łódź", "debt is missing": "No file"}
    database.load(STRANGE[:100])
    for seed in (3, 6, 11):
        card = random_card(seed)
        card = replace(card, schema=with_fills(card.schema, card, unknown))
        check(database, card, STRANGE[:100], reasons=True, wording=wording if seed % 2 else None)
    with pytest.raises(ValueError, match="reasons=True"):
        to_sql(card, wording=wording)


def test_a_card_gives_its_probability_and_reasons_and_states_its_sum_once(database, fitted):
    X, (card, cep, *_) = fitted
    database.load(X)
    found = check(database, card, X, probability=True, reasons=True)
    assert np.allclose(found["probability"].astype(float), card.predict_proba(X)[:, 0], rtol=1e-12)
    query = to_sql(card, "data", database.dialect, probability=True, reasons=True)
    assert [query.count(name) for name in pattern_ids(card.patterns_)] == [1] * len(card.patterns_)
    with pytest.raises(ValueError, match="Only a PatternScorecard"):
        to_sql(cep, probability=True)


@pytest.mark.parametrize("voters", ["all", "first"])
def test_more_patterns_than_an_expression_may_be_deep(database, voters):
    if not database.real:
        pytest.skip("this is about the real database's limits")
    X = pd.DataFrame({"x": np.linspace(0, 1, 20)})
    count = min(1200, DIALECTS[database.dialect].most_conditions)
    patterns = written(X, [Pattern([Range("x", high=at / count)]) for at in range(count)], 1 / 3)
    database.load(X)
    check(database, replace(patterns, voters=voters), X)


def test_cut_points_are_read_to_the_last_bit(database):
    random = np.random.default_rng(0)
    cuts = [
        float(f"{random.integers(10 ** random.integers(1, 18))}e{random.integers(-30, 12)}")
        for _ in range(200)
    ]
    cuts += [0.002877, 0.005754, 0.011227, 0.023859]  # each lies nearly halfway between two doubles
    X = pd.DataFrame({"x": cuts})
    database.load(X)
    check(database, written(X, [Pattern([Range("x", cut, cut, True)]) for cut in set(cuts)]), X)


def test_codes_stored_as_floats_with_nan_and_codes_that_mix_text_and_numbers(database):
    X = pd.DataFrame(
        {"branch": pd.Categorical([10, 20, 30_000_000, None] * 2), "code": [1, "a", 2, None] * 2}
    )
    texts = ["branch != 20", "branch is missing", 'code in {1, "a"}', "code != 2", "branch = 30000000"]
    patterns, new = (
        written(X, texts, [1, 2, 4, 8, 16]),
        X.assign(branch=[10, 20, 3e7, np.nan, np.nan, 5, 20, 10]),
    )
    database.load(new.astype({"code": "string"}))
    check(database, patterns, new)


def test_codes_that_lost_their_zeros_in_a_column_of_numbers_stop_the_query(database):
    X = pd.DataFrame({"zip": ["02134", "94110", "94110"]})
    patterns, new = written(X, ['zip = "02134"']), pd.DataFrame({"zip": ["02134", "2134", "94110"]})
    database.load(new)
    check(database, patterns, new)
    database.load(new.astype("int64"))
    with pytest.raises(Exception, match="column zip should hold codes as text"):
        database.query(to_sql(patterns, "data", database.dialect))


def test_other_spellings_match_and_only_blanks_count_as_typical(database):
    cities = ["Bern", "Genève", "Geneve", "Нижний Новгород", "İzmir", "Bern", "Bern"]
    X = pd.DataFrame({"city": cities * 2})
    patterns = written(X, [f'city = "{city}"' for city in cities[:5]], [1, 2, 4, 8, 16])
    spellings = [
        str,
        " {}\t".format,
        "{}\xa0".format,
        str.upper,
        str.lower,
        lambda text: unicodedata.normalize("NFD", text),
    ]
    spellings += [str.swapcase] * (database.dialect != "postgres")  # whose test server knows only ASCII
    new = pd.DataFrame(
        {"city": [*(spell(city) for spell in spellings for city in cities), "Lugano", "", None]}
    )
    database.load(new)
    scores = check(database, patterns, new)["score"]
    assert scores[7:12].tolist() == [1, 2, 4, 8, 16] and scores[-3:].tolist() == [0, 1, 1]


@pytest.mark.parametrize("kind", ["rules", "card", "three classes"])
@pytest.mark.parametrize("unknown", ["worst", "typical"])
def test_blanks_are_filled_in_and_marked_as_in_python(database, kind, unknown):
    patterns, rows = worst_case(1, kind, unknown)
    database.load(rows)
    expected = [", ".join(rows.columns[blank]) for blank in rows.isna().to_numpy()]
    assert check(database, patterns, rows)["unknown_columns"].tolist() == expected


@pytest.mark.parametrize("name", ["pulse", "country"])
def test_a_blank_stops_the_query_of_a_model_that_refuses_it(database, name):
    patterns, rows = worst_case(1, "card", "error")
    database.load(rows.dropna())
    assert set(check(database, patterns, rows.dropna())["unknown_columns"]) == {""}
    database.load(rows.dropna(subset=rows.columns.drop(name)))
    with pytest.raises(Exception, match=f"column {name} should hold a value"):
        database.query(to_sql(patterns, "data", database.dialect))


def test_a_collation_that_ignores_case_changes_nothing(database):
    kinds = {
        "sqlite": "TEXT COLLATE NOCASE",
        "duckdb": "TEXT COLLATE NOCASE",
        "mysql": "TEXT",
        "spark": "STRING COLLATE UTF8_LCASE",
    }
    if database.dialect not in kinds:
        pytest.skip("no such collation here")
    X = pd.DataFrame({"grade": ["a", "A", "a ", "á", "b"] * 2})
    patterns = as_version_1(written(X, ['grade = "b"']))
    columns = (replace(patterns.schema["grade"], categories=("a", "A", "a ", "á", "b")),)
    table = replace(eprc.Table.from_data(X, X.index < 5), schema=replace(patterns.schema, columns=columns))
    patterns = eprc.PatternSet.from_patterns(
        [f'grade = "{g}"' for g in X.grade[:4]], table, [True] * 4
    ).reweigh([1, 2, 4, 8])
    database.create(
        '"data"',
        ["grade", "n"],
        [kinds[database.dialect], "BIGINT"],
        list(zip(X.grade, range(10), strict=True)),
    )
    assert check(database, patterns, X)["score"][:5].tolist() == [1, 2, 4, 8, 0]


def test_flags_stored_as_numbers_or_text(database):
    X = pd.DataFrame({"flag": [True, False, None, True]})
    patterns = written(X, ["flag = true", "flag != true", "flag is missing"], [1, 2, 4])
    for stored in [pd.array([1, 0, None, 1], "Int64"), [1.0, 0.0, np.nan, 1.0], ["True", "false", "", "1"]]:
        database.load(pd.DataFrame({"flag": stored}))
        check(database, patterns, X)


def test_a_table_of_text_scores_as_its_numbers_do_or_fails_aloud(database):
    X = pd.DataFrame({"level": [9.0, 10.5, np.nan, np.nan, -1, 1e3], "flag": [True, False] * 3})
    patterns = written(X, ["level > 9.5", "level <= 0", "level is missing", "flag = true"], [1, 2, 4, 8])
    text = X.assign(level=["9", " 10.5", "", "NA", "-1", "1e3"], flag=X.flag.astype(str))
    database.load(text)
    check(database, patterns, X)
    for column, value in [("level", "2,600.00"), ("level", "12abc"), ("flag", "maybe")]:
        database.load(text.assign(**{column: value}))
        with pytest.raises(Exception, match=f"column {column} should hold"):
            database.query(to_sql(patterns, "data", database.dialect))


@pytest.mark.parametrize(
    ("separator", "write", "foreign"),
    [
        (",", "{:,.2f}".format, "1,5"),
        (",", "${:,.0f}".format, "€5"),
        (";", lambda x: f"{x:,.2f}".translate(str.maketrans(",.", ".,")), "2.5"),
    ],
)
def test_a_csv_loaded_as_text_is_read_in_its_own_notation(database, tmp_path, separator, write, foreign):
    amount = np.random.default_rng(0).lognormal(7, 1, 200).round()
    text = pd.DataFrame({"amount": [*map(write, amount[:-4]), "NA", "?", "unknown", "-999"]})
    text.assign(y=(amount > 3000).astype(int)).to_csv(tmp_path / "a.csv", sep=separator, index=False)
    X = eprc.read_table(
        tmp_path / "a.csv", missing=["unknown", "-999"], decimal="," if separator == ";" else "."
    )
    model = eprc.PatternScorecard().fit(X[["amount"]], X["y"])
    if database.dialect == "sqlite":
        database.load(text)
        assert check(database, model, X)["prediction"].sum() > 10
    if database.real:
        database.load(X[["amount"]].fillna(-999))
        check(database, model, X)
        database.load(pd.DataFrame({"amount": [foreign]}))
        with pytest.raises(Exception, match="column amount should hold"):
            database.query(to_sql(model, "data", database.dialect))


def test_columns_named_score_and_prediction_are_kept_and_not_confused(database):
    X = pd.DataFrame({"Score": [700.0, 300.0, 500.0], "prediction": ["a", "b", "a"]})
    database.load(X)
    assert list(check(database, written(X, ["Score > 600"]), X))[-3:-1] == ["eprc_score", "eprc_prediction"]


def test_a_score_column_that_the_model_never_saw_changes_nothing(database):
    X = pd.DataFrame({"x": [1.0, 2.0, 3.0]})
    database.load(X.assign(score=[9, 9, -9]))
    check(database, written(X, ["x > 2"]), X)


def test_a_name_is_found_quoted_or_unquoted_and_an_absent_one_stops_the_query(database):
    X = pd.DataFrame({"Amount": [1.0, 2.0, 3.0], "City": ["a", "b", "a"]})
    patterns = written(X, ["Amount > 2", 'City = "a"'], [1, 2])
    for stored in (X, X.rename(columns=str.lower)):
        database.load(stored)
        check(database, patterns, X)
    database.load(X[["City"]])
    with pytest.raises(Exception, match=r"(?i)amount"):
        database.query(to_sql(patterns, "data", database.dialect))


def test_snowflake_names_are_in_capitals_unless_they_need_quotes():
    patterns = written(pd.DataFrame({"Amount": [1.0, 2.0], "a b": [2.0, 1.0]}), ["Amount > 1 and `a b` > 1"])

    def names(**options):
        query = sqlglot.parse_one(to_sql(patterns, "risk.claims", "snowflake", **options), "snowflake")
        return {name.this for name in query.find_all(sqlglot.exp.Identifier) if name.quoted}

    assert names() == {"AMOUNT", "a b", "RISK", "CLAIMS"} and names(exact_names=True) == {
        "Amount",
        "a b",
        "risk",
        "claims",
    }


def test_table_in_a_schema_and_table_with_an_awkward_name(database):
    if database.dialect == "spark":
        pytest.skip("a temporary view has no schema")
    X = pd.DataFrame({"x": [1.0, 2.0, 3.0]})
    database.run(
        "ATTACH ':memory:' AS risk" if database.dialect == "sqlite" else "CREATE SCHEMA IF NOT EXISTS risk"
    )
    database.load(X, 'risk."my claims"')
    check(database, written(X, ["x > 2"]), X, "risk.my claims")
    if database.dialect != "bigquery":  # where a dot always parts names
        database.load(X, '"a.b; --"')
        check(database, written(X, ["x > 2"]), X, ("a.b; --",))


@pytest.mark.parametrize("dialect", ["databricks", "SQL Server"])
def test_the_text_is_one_select_with_no_variable_to_replace(dialect):
    query = to_sql(random_model(0, 12)[0], "data", dialect, reasons=True)
    (statement,) = sqlglot.parse(query, dialect.replace("SQL Server", "tsql"))
    assert statement.named_selects[-4:] == ["score", "prediction", "reasons", "unknown_columns"]
    X = pd.DataFrame({"s": ["${x}", "b"]})
    assert ("${" in to_sql(written(X, ['s = "${x}"']), "data", dialect)) == (dialect != "databricks")


def test_what_cannot_be_written_is_refused():
    X = pd.DataFrame({"Amount": [1.0, 2.0], "amount": [2.0, 1.0], "x": [1.0, 2.0], "s": ["a", "\0"]})
    one = written(X, ["x > 1"])
    with pytest.raises(ValueError, match="cannot tell the columns 'Amount' and 'amount' apart"):
        to_sql(written(X, ["amount > 1"]), dialect="duckdb")
    assert 't."amount"' in to_sql(written(X, ["amount > 1"]), dialect="PostgreSQL")
    with pytest.raises(ValueError, match="NUL"):
        to_sql(written(X, ['s = "\\u0000"']))
    with pytest.raises(ValueError, match="share of the matching patterns"):
        to_sql(replace(one, voters=0.5))
    with pytest.raises(ValueError, match="Did you mean 'duckdb'"):
        to_sql(one, dialect="duck")
    with pytest.raises(ValueError, match="table must be a name"):
        to_sql(one, "risk.")
    with pytest.raises(ValueError, match="300 possible reasons"):
        to_sql(written(X, [f"x = {cut}" for cut in range(300)]), reasons=True)
    for name, dialect in DIALECTS.items():
        with pytest.raises(ValueError, match=r"too large for.*Keep fewer"):
            to_sql(one[[0] * (dialect.most_conditions + 1)], dialect=name)
