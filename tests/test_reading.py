import csv
import gzip
import io
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from eprc.io import ReadError, ReadWarning, find_column, read_table
from eprc.io.cells import delimited_cells, text_lines

pytestmark = pytest.mark.filterwarnings("ignore::eprc.io.ReadWarning")

TIDY = """shop,country,town,amount,items,verified,booked,fraud
007,NA,Zürich,1250.5,3,true,2024-03-01,no
012,FR,Köln,19.9,1,false,2024-03-02,yes
012,DE,L'Haÿ,,2,true,2024-03-13,no
7,FR,Genève,-7.25,1200,true,2024-03-14,no
007,DE,Köln,80.75,4,false,2024-04-05,no
"""
TABLE = pd.DataFrame(
    {
        "shop": ["007", "012", "012", "7", "007"],
        "country": ["NA", "FR", "DE", "FR", "DE"],
        "town": ["Zürich", "Köln", "L'Haÿ", "Genève", "Köln"],
        "amount": [1250.5, 19.9, np.nan, -7.25, 80.75],
        "items": [3, 1, 2, 1200, 4],
        "verified": [True, False, True, True, False],
        "booked": pd.to_datetime(
            ["2024-03-01", "2024-03-02", "2024-03-13", "2024-03-14", "2024-04-05"]
        ).as_unit("us"),
        "fraud": ["no", "yes", "no", "no", "no"],
    }
)
HEADER, BODY = TIDY.split("\n", 1)
EUROPEAN = TIDY.replace(",", ";").replace(".", ",")
UNTIDY = {
    "tidy": TIDY,
    "semicolons": TIDY.replace(",", ";"),
    "tabs": TIDY.replace(",", "\t"),
    "bars": TIDY.replace(",", "|"),
    "byte-order mark": TIDY.encode("utf-8-sig"),
    "UTF-16": TIDY.encode("utf-16"),
    "Windows encoding": TIDY.encode("cp1252"),
    "CRLF": TIDY.replace("\n", "\r\n"),
    "CR": TIDY.replace("\n", "\r"),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in TIDY.splitlines()),
    "quoted with spaces": "".join('"' + line.replace(",", '" , "') + '"\n' for line in TIDY.splitlines()),
    "spaces": TIDY.replace(",", " ,\u00a0"),
    "blank rows": "\n" + TIDY.replace("\n", "\n\n  \n,,,,,,,\n"),
    "trailing separator": TIDY.replace("\n", ",\n"),
    "trailing separator on the rows": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "trailing separator on the header": HEADER + ",\n" + BODY,
    "question mark": TIDY.replace(",,", ",?,"),
    "n/a": TIDY.replace(",,", ",n/a,"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1250", "1.250").replace("1200", "1.200"),
    "thousands commas": TIDY.replace("1250.5", '"1,250.5"').replace("1200", '"1,200"'),
    "accounting": TIDY.replace("-7.25", "($7.25)").replace("19.9", "$19.90"),
    "titles": "Payments, March\nExported 2024-05-01\n\n" + TIDY,
    "padded title": "Payments,,,,,,,\n" + TIDY,
    "totals": TIDY + "Total,,,1343.9,1210,,,\n",
    "unlabelled totals": TIDY + ",,,1343.9,1210,,,\n",
    "repeated header": TIDY.replace("\n7,", f"\n{HEADER}\n7,"),
}


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(tmp_path / name, **options)

    return read


@pytest.fixture
def column(read):
    return lambda cells, **options: read("x\tk\n" + "".join(f"{c}\tz\n" for c in cells), **options)["x"]


@pytest.mark.parametrize("name", UNTIDY)
def test_an_untidy_file_gives_the_tidy_table(read, name):
    assert_frame_equal(read(UNTIDY[name]), TABLE)


@pytest.mark.parametrize("name", ["titles", "totals", "accounting"])
def test_nothing_is_dropped_without_a_word(read, name):
    with pytest.warns(ReadWarning):
        read(UNTIDY[name])


@pytest.mark.parametrize(
    ("content", "cause", "options"),
    [
        (TIDY.replace(",,", ",pending,"), r"'amount'.*'pending' \(line 4\)", {"missing": ["pending"]}),
        (TIDY + "Total,,,5,,,,\n", "line 7.*'Total'", {"skip_footer": 1}),
        (TIDY + "Exported today\n", "Line 7 has 1 of", {"skip_footer": 1}),
    ],
)
def test_the_error_names_the_cause_and_the_option_that_mends_it(read, content, cause, options):
    with pytest.raises(ReadError, match=cause) as caught:
        read(content)
    assert all(f"{option}={value!r}" in str(caught.value) for option, value in options.items())
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    assert_frame_equal(read(content, **options), TABLE)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("\n \n", "no rows"),
        (TIDY[:-20], "Line 6 has 6 of the header's 8"),
        (TIDY.replace("19.9", "19,9"), "Line 3 has 9 fields"),
        (TIDY.replace(",yes", ',"yes'), "Line 3 has a quote"),
        (TIDY.replace("town", "shop"), "Two columns are named 'shop'"),
        (TIDY.replace("19.9", '"19,9"'), "mixes decimal marks"),
        (TIDY.replace("19.9", "$19.9").replace("80.75", "€80.75"), "mixes the units"),
        (TIDY.replace("03-13", "02-30"), "'2024-02-30'"),
        ('[{"a": 1, "b": 2}]', "JSON"),
        ("<html><table></table></html>", "HTML"),
        (bytes(range(256)) * 4, "not a CSV"),
        (b"PAR1 and no more", "damaged"),
        (b"PK\x03\x04 and no more", "not a workbook"),
        ("@relation r\n@attribute a {x}\n@data\n5%s\n", "line 4"),
        ("a," * 30_000 + "\n" + "1," * 30_000, "limit"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_malformed_file_is_refused(read, content, cause):
    with pytest.raises(ReadError, match=cause):
        read(content)


def test_a_missing_header(read):
    for content in (BODY, "a,x\nb,y\na,y\nb,x\n"):
        with pytest.raises(ReadError, match="header seems to be missing"):
            read(content)
    assert_frame_equal(read(BODY, header=False).set_axis(TABLE.columns, axis=1), TABLE)
    assert list(read("town,2023,2024\na,1,2\nb,3,4\n", header=True)) == ["town", "2023", "2024"]
    assert list(read(pd.DataFrame(np.eye(3)).assign(y=1).to_csv(index=False))) == ["0", "1", "2", "y"]


def test_a_last_record_is_not_taken_for_totals(read):
    assert len(read("shop,amount,fraud\nEsso,1,no\nShell,2,no\nTotal,7,yes\n")) == 3
    assert len(read("shop,amount,fraud\nEsso,1,no\nShell,2,no\nTotal,3,yes\n")) == 3
    assert len(read("a,b\n1,1\n2,1\n3,2\n")) == 3


def test_a_number_with_two_readings_is_never_guessed(read, column):
    with pytest.raises(ReadError, match="two readings"):
        column(["1,250", "900"])
    with pytest.raises(ReadError, match="two readings"):
        read("x;k\n1.250;a\n900;b\n")
    assert column(["1,250", "900"], decimal=".").tolist() == [1250, 900]
    assert column(["1,250", "900"], decimal=",").tolist() == [1.25, 900]
    assert column(["1.250", "900"]).tolist() == [1.25, 900]


def test_numbers_never_become_many_categories_silently(column):
    amounts = [f"{i}.5" for i in range(200)]
    with pytest.raises(ReadError, match="'pending'"):
        column(amounts + ["pending"] * 600)
    assert column([*amounts, "07"]).iloc[-1] == 7
    assert column([f"{amount} kg" for amount in amounts]).iloc[-1] == 199.5
    padded = [f"{i:05d}" for i in range(200)]
    with pytest.warns(ReadWarning, match="read as codes"):
        assert column(padded).tolist() == padded
    assert column(padded, numbers="x").tolist() == list(range(200))


@pytest.mark.parametrize(
    "cells",
    [
        ["NA", "NA"],
        ["None", "some"],
        ["4111111111111111", "4111111111111112"],
        ["36 months", "60 months"],
        ["20-45-67", "40-47-84"],
        ["2", "3", "4", "5more"] * 3,
    ],
)
def test_text_stays_text(column, cells):
    assert column(cells).tolist() == cells


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%d/%m/%Y",
        "%m/%d/%y",
        "%d.%m.%Y",
        "%d-%b-%Y",
        "%B %d, %Y",
        "%m/%d/%Y %I:%M %p",
        "%d/%m/%Y %H:%M",
    ],
)
def test_dates(column, form):
    dates = pd.to_datetime(["2024-03-01 15:30", "1999-12-25 09:05"])
    assert column(dates.strftime(form)).tolist() == list(dates if "%M" in form else dates.normalize())


def test_zones_times_and_doubtful_dates(column):
    assert column(["2024-03-01T01:00+01:00", "2024-03-01T00:00Z"]).nunique() == 1
    assert column(["9:30", "23:00:01"]).dt.total_seconds().tolist() == [34200, 82801]
    with pytest.raises(ReadError, match="day_first=True"):
        column(["01/03/2024", "02/03/2024"])
    assert column(["01/03/2024", "02/03/2024"], day_first=False).dt.month.tolist() == [1, 2]


def test_a_column_is_read_as_it_was_before(column):
    assert column(["7", "12"], like=pd.DataFrame({"x": ["007"]})).tolist() == ["7", "12"]
    assert column(["007", "012"], like=pd.DataFrame({"x": [1.5]})).tolist() == [7, 12]
    assert column(["1", "", "0"], like=pd.DataFrame({"x": [True]})).tolist() == [True, pd.NA, False]
    assert column(["", ""], like=pd.DataFrame({"x": ["a"]})).isna().all()
    with pytest.raises(ReadError, match="should hold numbers"):
        column(["low", "high"], like=pd.DataFrame({"x": [1.5]}))
    assert column(["10", "20"], text=["X"]).dtype == "category"


def test_missing_words_and_the_decimal_mark_are_remembered(read):
    march = read("x;k\n1,5;a\n-999;b\n", missing=["-999"])
    april = read("x\tk\n1.250\ta\n-999\tb\n", like=march)
    assert april.x.fillna(0).tolist() == [1250, 0]
    assert read("x,k\n1.250,a\n-999.0,b\n", like=march).x.fillna(0).tolist() == [1.25, 0]


def test_workbooks(tmp_path):
    file = tmp_path / "book.xlsx"
    with pd.ExcelWriter(file) as book:
        pd.DataFrame({"Notes": ["none"]}).to_excel(book, sheet_name="About", index=False)
        TABLE.to_excel(book, sheet_name="March", index=False, startrow=2, startcol=1)
    assert_frame_equal(read_table(file), TABLE)
    with pd.ExcelWriter(file, mode="a") as book:
        pd.DataFrame({"rate": [1.125, 2.375], "fee": ["1,5", "2,5"]}).to_excel(
            book, sheet_name="Fees", index=False
        )
    with pytest.raises(ReadError, match=r"Several sheets.*March.*Fees"):
        read_table(file)
    assert read_table(file, sheet="Fees").to_dict("list") == {"rate": [1.125, 2.375], "fee": [1.5, 2.5]}


def test_parquet_keeps_its_types(read):
    assert_frame_equal(
        read(TABLE.to_parquet(), "t.parquet"), TABLE, check_dtype=False, check_categorical=False
    )
    stored = pd.DataFrame(
        {"id": [5, 6], "price": [Decimal("1.50"), None], "branch": ["10", "20"], "fee": ["1.5", "?"]}
    )
    table = read(stored.set_index("id").to_parquet(), "t.parquet")
    assert table.dtypes.astype(str).tolist() == ["int64", "float64", "category", "float64"]
    assert read(stored.to_parquet(), "t.parquet", text="id")["id"].tolist() == ["5", "6"]


def test_arff(read):
    table = read(
        "% a comment\n@RELATION r\n@attribute 'unit price' integer\n@attribute size {1, 'very, big'}\n"
        "@attribute note string\n@attribute day date 'yyyy-MM-dd'\n@data\n"
        "1.5, 'very, big', \"it's\", 2024-03-01\n?, 1, ?, 2024-03-02\n{0 2, 2 x, 3 2024-03-03}\n",
        "t.arff",
    )
    assert table.to_csv(index=False).splitlines() == [
        "unit price,size,note,day",
        '1.5,"very, big",it\'s,2024-03-01',
        ",1,,2024-03-02",
        "2.0,1,x,2024-03-03",
    ]
    assert [dtype.kind for dtype in table.dtypes] == ["f", "O", "O", "M"]


def test_compressed_files_and_named_encodings(read):
    assert_frame_equal(read(gzip.compress(TIDY.encode()), "t.csv.gz"), TABLE)
    assert read("town,n\nŁódź,1\n".encode("cp1250"), encoding="cp1250").town[0] == "Łódź"
    with pytest.raises(ReadError, match="not utf-8 text"):
        read(TIDY.encode("cp1252"), encoding="utf8")


def test_names_typed_by_hand():
    assert find_column("is  FRAUD", ["Is fraud"]) == "Is fraud"
    with pytest.raises(ReadError, match="'Class' or 'class'"):
        find_column("CLASS", ["Class", "class"])
    with pytest.raises(ReadError, match="Did you mean 'Amount'"):
        find_column("amuont", ["Amount", "b"])


@given(
    st.lists(
        st.lists(st.text('a1 ,;"\né', max_size=3).map(str.strip), min_size=2, max_size=3),
        min_size=1,
        max_size=9,
    ),
    st.sampled_from(",;\t"),
    st.integers(1, 5),
)
def test_cells_come_back_as_the_csv_module_wrote_them(rows, separator, size):
    file = io.StringIO()
    csv.writer(file, delimiter=separator).writerows(rows)
    grid = delimited_cells(text_lines(file.getvalue().encode(), "utf-8"), separator, size=size)
    assert [cells.dropna().tolist() for _, cells in grid.iterrows()] == rows


def test_floats_come_back_to_the_last_bit(read):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"a": random.normal(size=9000) * 10.0 ** random.integers(-30, 30, 9000), "b": np.inf}
    )
    assert_frame_equal(read(frame.to_csv(index=False)), frame, check_exact=True)
