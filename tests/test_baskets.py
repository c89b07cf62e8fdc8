"""Baskets: their forms, their patterns, and every model on them."""

import sqlite3
import tracemalloc
from itertools import combinations

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

import eprc
from eprc.cli import main

GOODS = ["rope", "tape", "tea bags", "and", *(f"thing{at}" for at in range(16))]


def shopping(n_rows=1500, seed=0):
    """Lists of items and an age. Rope with tape is risky, and so is a great age."""
    random = np.random.default_rng(seed)
    held = random.random((n_rows, len(GOODS))) < np.where(np.arange(len(GOODS)) < 2, 0.25, 0.1)
    lists = pd.Series([[name for name, has in zip(GOODS, row, strict=True) if has] for row in held])
    age = random.integers(20, 90, n_rows)
    risky = (held[:, 0] & held[:, 1]) | (age > 85)
    return lists, age, random.random(n_rows) < np.where(risky, 0.9, 0.005)


def test_every_form_gives_the_same_table():
    expected = {"rope": [True, False, False], "tape, red": [True, True, False]}
    long = pd.DataFrame({"order": [9, 7, 8, 7, 7], "what": [None, "rope", "tape, red", "tape, red", "rope"]})
    for X in (
        eprc.baskets([["tape, red", "rope", "rope"], {"tape, red"}, []]),
        eprc.baskets(pd.Series([np.array(["rope", "tape, red"]), ("tape, red", None), np.nan])),
        eprc.baskets(["rope | tape, red|", "tape, red|", ""], sep="|"),
        eprc.baskets(long, id="order", item="what"),
    ):
        assert X.to_dict("list") == expected
    assert list(X.index) == [7, 8, 9]
    assert eprc.baskets(pd.Series(["a;b", "b; 3"], ["x", "x"])).index.tolist() == ["x", "x"]
    assert list(eprc.baskets(["a;b", "b; 3", [3.0]])) == ["3", "a", "b"]
    assert eprc.baskets([[], []]).shape == (2, 0)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ("rope, tape", {}, "one basket in each entry"),
        (pd.DataFrame({"order": [1], "what": ["a"]}), {}, "id= and item="),
        (pd.DataFrame({"order": [1], "what": ["a"]}), {"id": "Order", "item": "what"}, "Did you mean"),
        (pd.DataFrame({"order": [None], "what": ["a"]}), {"id": "order", "item": "what"}, "no basket"),
    ],
)
def test_bad_baskets_are_refused(data, options, message):
    with pytest.raises(ValueError, match=message):
        eprc.baskets(data, **options)


@pytest.mark.parametrize("form", [list, set, np.array, "arrow"])
def test_a_raw_column_of_lists_says_what_to_do(form):
    lists, age, y = shopping(200)
    plain, arrow = eprc.baskets(lists), pd.ArrowDtype(pa.list_(pa.string()))
    lists = pd.Series(list(lists), dtype=arrow) if form == "arrow" else lists.map(form)
    pd.testing.assert_frame_equal(eprc.baskets(lists), plain)
    with pytest.raises(ValueError, match=r"eprc.baskets\(X\['bought'\]\)"):
        eprc.CEPClassifier().fit(pd.DataFrame({"bought": lists}), y)
    with pytest.warns(UserWarning, match="eprc.baskets"):
        eprc.Table.from_data(pd.DataFrame({"bought": lists, "age": age}), y)


def test_patterns_of_items_parse_back():
    lists, age, y = shopping(200)
    table = eprc.Table.from_data(eprc.baskets(lists).assign(age=age), y)
    texts = ["rope and tape", "age > 50 and `and` and `tea bags`", "rope = false"]
    assert list(map(str, eprc.PatternSet.from_patterns(texts, table))) == texts
    assert [str(eprc.parse_pattern(text)) for text in texts] == texts
    assert str(eprc.PatternSet.from_patterns(["rope != false and tape = true"], table)[0]) == texts[0]
    with pytest.raises(ValueError, match="a comparison"):
        eprc.parse_pattern("age and rope", table.schema)


def test_emerging_patterns_are_those_of_brute_force():
    lists, _, y = shopping(400)
    sets, expected = list(map(set, lists)), set()
    for items in (frozenset(items) for length in (1, 2, 3) for items in combinations(GOODS, length)):
        holds = np.array([items <= basket for basket in sets])
        if holds[y].mean() >= 0.05 and holds[~y].mean() <= 0.02 and not any(s < items for s in expected):
            expected.add(items)
    mined = eprc.EmergingMiner(0.05, 0.02, max_length=3)(eprc.Table.from_data(eprc.baskets(lists), y))
    assert {frozenset(c.column for c in pattern) for pattern in mined[mined.is_rare]} == expected != set()


MODELS = [
    eprc.CEPClassifier(),
    eprc.CAEPClassifier(),
    eprc.EPRCClassifier(),
    eprc.PBC4cipClassifier(n_trees=20, random_state=0),
    eprc.PatternScorecard(),
    eprc.PatternRules(),
]


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_every_model_takes_items_beside_ordinary_columns(model, tmp_path):
    lists, age, y = shopping()
    X = eprc.baskets(lists).assign(age=age)
    model.fit(X, y).save(tmp_path / "model.json")
    loaded = eprc.load_model(tmp_path / "model.json")
    texts = list(map(str, loaded.patterns_))
    assert texts == list(map(str, model.patterns_)) and any("rope and tape" in text for text in texts)
    assert not any("true" in text or "false" in text for text in texts)

    new = eprc.baskets([["rope", "tape", "a new thing"], ["a new thing"], []]).assign(age=40)
    scores = loaded.rare_score(new)
    assert scores[0] > scores[1] == scores[2] == loaded.rare_score(eprc.baskets([[]]).assign(age=40))[0]
    assert "rope" in loaded.reasons(new)[0] and len(loaded.explain(new))
    with pytest.raises(ValueError, match=r"eprc\.baskets"):
        loaded.predict(pd.DataFrame({"bought": lists, "age": age}))

    dense, database = X[:200].astype(int).apply(np.asarray), sqlite3.connect(":memory:")
    dense.to_sql("orders", database, index=False)
    scored = pd.read_sql(loaded.to_sql("orders"), database)
    np.testing.assert_allclose(scored["score"], model.rare_score(X[:200]), atol=1e-9)
    np.testing.assert_allclose(model.rare_score(dense), model.rare_score(X[:200]))


def test_a_sparse_matrix_has_items_and_numbers():
    lists, age, y = shopping()
    X = eprc.baskets(lists)[["rope", "tape"]].assign(age=age)
    matrix = sparse.csr_matrix(X.to_numpy(float))
    found = eprc.discover(matrix, y)
    assert {"x0 and x1", "x2 > 85"} == set(map(str, found.patterns[found.patterns.is_rare]))
    assert found.rows(0).shape == (found.to_frame()["rows"][0], 3)
    np.testing.assert_array_equal(
        eprc.CEPClassifier().fit(matrix, y).rare_score(matrix.tocoo()),
        eprc.CEPClassifier().fit(X, y).rare_score(X),
    )


def test_copies_of_a_basket_are_one_case_unless_it_is_common():
    lists, _, y = shopping(300)
    lists = [*lists, *[GOODS[4:12]] * 3, *[["rope"]] * 3]
    table = eprc.Table.from_data(eprc.baskets(lists), [*y, *[True] * 3, *[False] * 3])
    assert len(set(table.units[-6:-3])) == 1 and len(set(table.units[-3:])) == 3


def test_many_items_are_never_made_dense():
    random, n_rows, n_items = np.random.default_rng(0), 30_000, 5000
    bought = random.integers(n_items, size=(n_rows, 5))
    y = np.arange(n_rows) < 300
    bought[:150, :2] = 4000, 4001
    bought[300:900, 0] = [4000, 4001] * 300
    X = sparse.coo_array((np.ones(bought.size, bool), (np.arange(n_rows).repeat(5), bought.ravel())))
    eprc.discover(X.tocsr()[:2000, 3990:4010], y[:2000])  # compiles the kernels
    tracemalloc.start()
    found, model = eprc.discover(X, y), eprc.CEPClassifier(min_support=0.1).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert str(found.patterns[0]) == str(model.patterns_[0]) == "x4000 and x4001"
    assert peak < n_rows * n_items


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_command_takes_a_column_of_items(suffix, tmp_path, capsys):
    lists, age, y = shopping()
    frame, file = pd.DataFrame({"bought": lists, "age": age, "risky": y}), tmp_path / f"orders.{suffix}"
    if suffix == "csv":
        frame.assign(bought=lists.str.join("; ")).to_csv(file, index=False)
    else:
        frame.to_parquet(file)
    assert main(["discover", str(file), "--target", "risky", "--items", "bought"]) == 0
    assert "  rope and tape  " in capsys.readouterr().out


def test_a_model_of_baskets_is_reported_monitored_and_refreshed(tmp_path):
    (lists, _, y), (later, _, y_later) = shopping(), shopping(600, seed=1)
    model, X = eprc.PatternScorecard(max_patterns=3).fit(eprc.baskets(lists), y), eprc.baskets(later)
    eprc.report(model, X, y_later, tmp_path / "report.html")
    assert "rope and tape" in (tmp_path / "report.html").read_text()
    assert not model.monitor(X).moved and model.monitor(X.drop(columns="rope")).moved
    assert "rope and tape" in map(str, model.refresh(X.drop(columns="thing0"), y_later).patterns_)
