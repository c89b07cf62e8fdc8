import unicodedata

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from eprc.table import Table
from eprc.table.cautions import accuracy_alone
from eprc.table.columns import Column
from eprc.table.describing import Target, renew_column
from eprc.table.labels import rare_label

Y = np.arange(400) % 10 == 0
RANDOM = np.random.default_rng(0)
DAYS = pd.Timestamp("2021-01-01") + pd.to_timedelta(np.sort(RANDOM.integers(0, 900, 400)), "D")
WAYS = (
    "%Y%m%d",
    "%Y%m",
    "%b-%Y",
    "%B %Y",
    "%m/%Y",
    "%Y-%m",
    "%d %b %Y",
    "%b %d, %Y",
    "%d%b%y",
    "%a, %d %b %Y %H:%M",
)


def column(values, y=Y, name="c", **options):
    return Table.from_data(pd.DataFrame({name: values}), y, **options).schema[name]


@pytest.mark.parametrize(
    ("values", "kind", "reason"),
    [
        (RANDOM.random(400), "numeric", ""),
        (np.arange(400.0), "numeric", "row counter"),
        (np.r_[0:400:10].repeat(10), "numeric", ""),
        (RANDOM.integers(10**9, 2 * 10**9, 400), "numeric", ""),
        (RANDOM.choice([190110, 190211, 200110, 200811, 200911], 400), "numeric", ""),
        (RANDOM.choice(["190110", "190211", "200811", "200911"], 400), "nominal", ""),
        (RANDOM.choice(["2021.1.3", "2021.2.1", "2022.3.2"], 400), "nominal", ""),
        (DAYS - DAYS[0], "numeric", ""),
        (DAYS.time, "date", "time of day"),
        (RANDOM.choice(10**6, 400, replace=False), "numeric", ""),
        (np.sort(RANDOM.integers(0, 90, 400)), "numeric", ""),
        (pd.array([1, None] * 200, dtype="Int64"), "numeric", ""),
        (pd.Series([1, 2.5, None, 4] * 100, dtype=object), "numeric", ""),
        (np.arange(400), "numeric", "row counter"),
        (RANDOM.permutation(600)[:400] + 10**9, "numeric", "row counter"),
        (np.arange(400, dtype=np.int16), "numeric", "row counter"),
        (pd.arrays.SparseArray(Y * 2), "numeric", ""),
        (pd.arrays.SparseArray(Y.astype(int)), "item", ""),
        (np.r_[np.nan, 1:400], "numeric", "row counter"),
        (np.r_[1, 1:400], "numeric", "row counter"),
        (np.r_[1:200, 5000:5201], "numeric", "row counter"),
        (np.arange(400)[::-1] * 10, "numeric", "row counter"),
        (
            np.sort(RANDOM.choice(np.unique(RANDOM.lognormal(12, 1, 500).astype(int)), 400, False)),
            "numeric",
            "",
        ),
        (np.unique(RANDOM.lognormal(5, 1, 1500).astype(int))[-400:], "numeric", ""),
        (RANDOM.integers(1950, 2020, 400), "numeric", ""),
        (RANDOM.integers(195, 209, 400) * 1000, "numeric", ""),
        *[(DAYS.strftime(way), "date", "date") for way in WAYS],
        *[(DAYS.strftime(way).astype(int), "numeric", "date") for way in ("%Y%m%d", "%Y%m", "%Y%m%d%H%M")],
        (DAYS.strftime("%Y%m%d").astype(float).where(~Y), "numeric", "date"),
        (DAYS.as_unit("s").astype(np.int64), "numeric", "date"),
        (DAYS.to_period("Q").astype(str), "date", "date"),
        (DAYS.strftime("%b"), "nominal", ""),
        (10**18 + np.arange(400) % 3, "nominal", ""),
        (10**18 + np.arange(400), "nominal", "identifier"),
        (np.ones(400), "numeric", "constant"),
        (np.full(400, np.nan), "numeric", "empty"),
        ([None] * 400, "nominal", "empty"),
        (["a", None] * 200, "nominal", ""),
        ([f"case-{n}" for n in range(400)], "nominal", "identifier"),
        ([f"the caller said {n} things" for n in range(400)], "nominal", "free text"),
        (pd.date_range("2020-01-01", periods=400), "date", "date"),
        (["2020-01-01", "2020-02-01"] * 200, "date", "date"),
        ([True, False, None, True] * 100, "boolean", ""),
        (pd.Categorical([10, 20] * 200), "nominal", ""),
        (pd.Categorical(["a", "b"] * 200, ordered=True), "ordinal", ""),
    ],
)
def test_kinds_and_reasons(values, kind, reason):
    described = column(values)
    assert (described.kind, described.left_out.split(":")[0]) == (kind, reason)
    order = np.random.default_rng(0).permutation(400)
    assert column(pd.Series(values).iloc[order], Y[order]) == described


def test_a_column_of_counts_by_value_is_no_counter_but_a_weighted_rows_number_is():
    counts, x = RANDOM.integers(1, 50, 400), RANDOM.random(400)
    assert column(np.arange(400), sample_weight=counts).left_out == ""
    assert column([f"town {n}" for n in range(400)], sample_weight=counts).left_out == ""
    table = Table.from_data(pd.DataFrame({"c": range(400), "x": x}), Y, counts)
    assert table.schema["c"].left_out == "row counter"


def test_a_declared_kind_overrules_every_guess():
    assert column(np.arange(400), kinds={"c": "number"}).left_out == ""
    assert column(np.arange(400).astype(str), kinds={"c": "number"}).kind == "numeric"
    assert column(np.arange(400) % 3, kinds={"c": "category"}).categories == (0, 1, 2)
    assert len(column(DAYS.strftime("%Y-%m"), kinds={"c": "category"}).categories) == 30
    assert column(RANDOM.random(400), kinds={"c": "unused"}).left_out == "banned"
    for kinds, message in [
        ({"C": "number"}, "Did you mean 'c'"),
        ({"c": "text"}, "one of"),
        (["c"], "dictionary"),
    ]:
        with pytest.raises(ValueError, match=message):
            column(np.arange(400), kinds=kinds)


def test_sparse_numbers_are_identifiers_only_under_such_a_name():
    numbers = RANDOM.choice(10**6, 400, replace=False)
    reasons = [column(numbers, name=name).left_out for name in ("OrderID", "claim_no", "paid")]
    assert reasons == ["identifier", "identifier", ""]


def test_long_codes_and_bytes_keep_their_meaning():
    codes = column(10**18 + np.arange(400) % 3)
    assert codes.read(np.array([10**18 + 2, 10**18])).tolist() == [2, 0]
    with pytest.raises(ValueError, match="Read the column as text"):
        codes.read(np.array([1e18, np.nan]))
    for values in ([b"shop", b"web"] * 200, pd.array([b"shop", b"web"] * 200, pd.ArrowDtype(pa.binary()))):
        assert column(values).categories == ("shop", "web")


def test_spellings_of_one_category_match():
    city = column(["Genève", "Bern", "Bern", "4"] * 100)
    spelt = [" Genève\t", "GENÈVE", unicodedata.normalize("NFD", "genève"), "4.0", 4.0, 4]
    assert city.read(pd.Series(spelt), fill=False).tolist() == [2, 2, 2, 0, 0, 0]
    assert column(["4.0", "5.0"] * 200).read(pd.Series([5, 4]), fill=False).tolist() == [1, 0]
    assert np.isnan(column(["a", None] * 200).read(pd.Series([" ?", ""]))).all()
    assert column(["a", "a", "a", "?"] * 100).read(pd.Series([None, "a"])).tolist() == [0, 1]


def test_spellings_are_joined_in_training_unless_the_column_is_declared():
    X = pd.DataFrame({"c": RANDOM.choice(["Bern", "Bern", "BERN ", "4", "4", "4.0"], 400)})
    mixed = Table.from_data(X, X["c"] == "BERN ")
    assert mixed.schema["c"].categories == ("4", "Bern") and "'c'" in mixed.notes[0]
    for one, other in [("a", "A"), ("250", "250.0")]:
        grades = column([one, other] * 200, kinds={"c": "category"})
        read = grades.read(pd.Series([one + " ", other]))
        assert [grades.categories[int(at)] for at in read] == [one, other]


@pytest.mark.parametrize(
    ("name", "kind", "reason"),
    [
        *[
            (name, "nominal", "")
            for name in (
                "merchant_id",
                "claim_code",
                "zip",
                "StoreNo",
                "id_product",
                "created_by_id",
                "version",
            )
        ],
        *[
            (name, "numeric", "")
            for name in (
                "paid",
                "CD4",
                "age_at_diagnosis",
                "miles_store",
                "invoice",
                "lines_of_code",
                "week_no",
                "visit_number",
                "n_user_id",
            )
        ],
        *[
            (name, "numeric", "names entities")
            for name in ("patient_id", "CustomerNo", "order_ref", "subject")
        ],
    ],
)
def test_a_name_tells_codes_and_entities_from_measurements(name, kind, reason):
    for values in (np.arange(400) % 40 * 7, np.r_[np.nan, 1:400] % 4):
        described = column(values, name=name)
        assert (described.kind, described.left_out) == (kind, reason)


def test_unix_times_need_the_name_of_a_time():
    seconds = RANDOM.integers(16 * 10**8, 17 * 10**8, 400)
    left_out = [
        bool(column(seconds, name=name).left_out) for name in ("paid_at", "TimestampUTC", "bytes_per_day")
    ]
    assert left_out == [True, True, False]


@pytest.mark.parametrize(
    "levels",
    [
        ["[0-10)", "[10-20)", "[90-100)", ">200"],
        ["under 18", "18 to 64", "65 and over"],
        ["(-inf, -5.5]", "(-5.5, 0]", "(0,100]", "(100, inf]"],
        ["<$1,000", "$1,000 - $9,999", "$10,000+"],
        ["< 1 year", "1 year", "2 years", "10+ years"],
        ["A2", "A10", "B1", "G5"],
        ["1st", "2nd", "10th"],
        [-1, 2, 10],
    ],
)
def test_bands_and_grades_have_a_natural_order(levels):
    described = column(RANDOM.choice(np.array(levels, object), 400), kinds={"c": "ordered"})
    assert (described.kind, described.categories) == ("ordinal", tuple(levels))


@pytest.mark.parametrize(
    "levels",
    [["low", "high"], ["S", "M", "L"], ["6 months", "2 years"], ["0-10", "5-20"], ["1-5", "unknown"]],
)
def test_an_unclear_order_must_be_listed(levels):
    values = RANDOM.choice(levels, 400)
    with pytest.raises(ValueError, match="order of column 'c' is not clear"):
        column(values, kinds={"c": "ordered"})
    assert column(values, kinds={"c": [*levels, "top"]}).categories == (*levels, "top")
    with pytest.raises(ValueError, match=f"holds {levels[0]!r}, which is not among its levels"):
        column(values, kinds={"c": [*levels[1:], "top"]})


def test_the_typical_value_is_that_of_the_ordinary_rows_whatever_the_class_weights():
    amount, city = (
        np.where(Y, 1000, RANDOM.integers(0, 15, 400)),
        np.where(Y, "a", ["b", "c", "c", "c"] * 100),
    )
    for weights in (None, np.where(Y, 100, 1)):
        assert column(amount, sample_weight=weights).typical == np.sort(amount[~Y])[179]
        assert column(city, sample_weight=weights).typical == "c"


def test_renewing_a_column_keeps_its_positions_and_learns_what_is_new():
    values, target = pd.array(["WEB", "app", None, "app"] * 100), Target(Y.astype(int), 1)
    for old in (column(["web", "till"] * 200), Column("c", "nominal", ("till", "web"))):
        new = renew_column(old, values, target)
        assert (new.categories, new.gaps, new.typical is None) == (("till", "web", "app"), True, False)


def test_a_column_of_version_1_fills_nothing_and_matches_exactly():
    old = Column("c", "nominal", ("4", "b'x'", "web"))
    read = old.read(pd.Series(["web", "Web", "4.0", "?", b"x", None]))
    assert np.array_equal(read, [2, -1, -1, -1, 1, np.nan], equal_nan=True)
    assert np.isnan(Column("c", "numeric").read(np.array([np.nan]))).all()


def test_numbers_that_were_read_as_text_are_refused_but_codes_are_not():
    with pytest.raises(ValueError, match=r"mostly holds numbers.*'\?'"):
        column([str(n % 50) for n in range(399)] + ["?"])
    assert len(column([f"{n % 50:03d}" for n in range(400)]).categories) == 50
    assert len(column([str(90210 + n % 50) for n in range(400)]).categories) == 50


def test_a_long_list_of_categories_keeps_the_most_frequent_whatever_the_labels():
    shops = np.array([f"s{n % 400}" for n in range(4000)] + ["bad"] * 3 + ["zoo"] * 11)
    categories = column(shops, shops == "bad").categories
    assert len(categories) == 254 and "zoo" in categories and "bad" not in categories
    assert column(shops, shops == "s7").categories == categories


def test_new_data_is_read_as_the_training_data_was():
    branch = column(pd.Categorical([10, 20] * 200))
    for same in ([20, 10], [20.0, 10.0], ["20", "10"]):
        assert branch.read(pd.Series(same)).tolist() == [1, 0]
    assert column([True, False] * 200).read(pd.Series(["TRUE", "0"])).tolist() == [1, 0]
    with pytest.raises(ValueError, match="'007'"):
        column(["007", "12"] * 200).read(pd.Series([7, 12]))
    with pytest.raises(ValueError, match="'ten'"):
        column(RANDOM.random(400)).read(pd.Series(["1.5", "ten"]))


@pytest.mark.parametrize("weight", [2, 9, 50, 50.5, 1e4])
def test_no_class_weight_changes_the_rare_class(weight):
    table = Table.from_data(RANDOM.random((400, 2)), ~Y, np.where(Y, weight, 1), sure=True)
    assert table.classes[table.rare] == np.False_ and not table.notes


@pytest.mark.parametrize("sizes", [(200, 200), (190, 210)])
def test_even_classes_are_in_doubt(sizes):
    X, y = RANDOM.random((400, 2)), np.repeat(["fraud", "ok"], sizes)
    assert "in doubt" in Table.from_data(X, y).notes[0]
    assert not Table.from_data(X, y, pos_label="fraud", sure=True).notes
    with pytest.raises(ValueError, match="pos_label"):
        rare_label(y, sure=True)


@pytest.mark.parametrize(
    ("sizes", "stray"),
    [
        ({"ok": 2900, "fraud": 99, "ok.": 1}, "ok."),
        ({"ok": 2900, "fraud": 80, "Fraud ": 20}, "Fraud "),
        ({"ok": 900, "fraud": 97, "fruad": 3}, "fruad"),
        ({0: 290, 1: 20, 11: 1}, 11),
        ({"ok": 2900, "OK": 1}, "OK"),
        ({"ok": 199, "fraud": 1}, None),
        ({"A": 180, "A+": 14, "A-": 6}, None),
        ({"cp": 143, "im": 77, "om": 5, "imL": 2}, None),
    ],
)
def test_a_stray_label_is_refused_by_name(sizes, stray):
    y = np.repeat(list(sizes), list(sizes.values()))
    X = RANDOM.random((len(y), 1))
    if stray is not None:
        with pytest.raises(ValueError, match=f"The label {stray!r}"):
            Table.from_data(X, y)
    else:
        assert len(Table.from_data(X, y).classes) == len(sizes)


def test_accuracy_alone_is_that_of_the_best_cut():
    values = (RANDOM.normal(size=400) + Y).round(1)
    best = max(abs((values[Y] > cut).mean() - (values[~Y] > cut).mean()) for cut in values)
    X = pd.DataFrame({"v": values, "noise": pd.Categorical(RANDOM.integers(0, 200, 400))})
    alone = accuracy_alone(Table.from_data(X, Y))
    assert alone[0] == pytest.approx(0.5 + best / 2) and alone[1] < 0.65
