import csv
import gzip
import io
import lzma
import pickle
import zipfile
from datetime import timedelta
from decimal import Decimal
from unittest import mock

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from eprc.io import ReadError, ReadWarning, find_column, read_table
from eprc.io.cells import Grid, delimited_grids
from eprc.io.numbers import Numbers, plain_numbers

pytestmark = pytest.mark.filterwarnings("error", "ignore::eprc.io.ReadWarning")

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


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return file.getvalue()


HEADER, BODY = TIDY.split("\n", 1)
EUROPEAN = TIDY.replace(",", ";").replace(".", ",")
UNTIDY = {
    "tidy": TIDY,
    "semicolons": TIDY.replace(",", ";"),
    "tabs": TIDY.replace(",", "\t"),
    "bars": TIDY.replace(",", "|"),
    "byte-order mark": TIDY.encode("utf-8-sig"),
    "UTF-16": TIDY.encode("utf-16"),
    "UTF-16 without its mark": TIDY.encode("utf-16-be"),
    "UTF-32": TIDY.encode("utf-32"),
    "sep line": "sep=^\n" + TIDY.replace(",", "^"),
    "gzip": gzip.compress(TIDY.encode(), mtime=0),
    "xz": lzma.compress(TIDY.encode()),
    "zip": zipped({"data/": "", "data/t.csv": TIDY, "__MACOSX/data/._t.csv": "\0"}),
    "gzipped Parquet": gzip.compress(TABLE.to_parquet(), mtime=0),
    "CRLF": TIDY.replace("\n", "\r\n"),
    "CR": TIDY.replace("\n", "\r"),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in TIDY.splitlines()),
    "quoted with spaces": "".join('"' + line.replace(",", '" , "') + '"\n' for line in TIDY.splitlines()),
    "each line quoted whole": "".join(
        f'"{line}"\r\n' for line in TIDY.replace("Köln", '""Köln""').splitlines()
    ),
    "another separator": "sep=¦\n" + TIDY.replace(",", "¦"),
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
    "full-width digits": TIDY.replace("-7.25", "－７．２５"),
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
        (bytes(range(256)) * 4, "nor a workbook"),
        (b"PAR1 and no more", "damaged"),
        (b"PK\x03\x04 and no more", "damaged"),
        (zipped({"a.csv": TIDY, "b.csv": TIDY}), "must hold one file"),
        (gzip.compress(TIDY.encode(), mtime=0)[:-20], "cut short"),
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
    assert table.dtypes.astype(str).tolist() == ["int64", "float64", *[str(TABLE.shop.dtype)] * 2]
    assert (table.branch.tolist(), table.fee.isna().tolist()) == (["10", "20"], [False, True])
    assert read(stored.to_parquet(), "t.parquet", numbers="fee").fee[0] == 1.5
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
    assert_frame_equal(read(gzip.compress(TIDY.encode(), mtime=0), "t.csv.gz"), TABLE)
    assert read("town,n\nŁódź,1\n".encode("cp1250"), encoding="cp1250").town[0] == "Łódź"
    with pytest.raises(ReadError, match="no encoding 'cp9'"):
        read(TIDY, encoding="cp9")
    with pytest.raises(ReadError, match="not utf8 text"):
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
    st.integers(1, 40),
)
def test_cells_come_back_as_the_csv_module_wrote_them(rows, separator, size):
    file = io.StringIO(newline="")
    csv.writer(file, delimiter=separator).writerows(rows)
    file.seek(0)
    with mock.patch("eprc.io.cells.BLOCK", size):
        grid = Grid.join(delimited_grids(file, separator))
    assert [[cell for cell in row.values() if cell is not None] for row in grid.cells.to_pylist()] == rows
    file.seek(0)
    reader = csv.reader(file, delimiter=separator)
    assert grid.numbering.tolist() == [1, *(reader.line_num + 1 for _ in reader)][:-1]


def test_floats_come_back_to_the_last_bit(read):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"a": random.normal(size=9000) * 10.0 ** random.integers(-30, 30, 9000), "b": np.inf}
    )
    assert_frame_equal(read(frame.to_csv(index=False)), frame, check_exact=True)


@pytest.mark.parametrize(("town", "encoding"), [("Пермь", "cp1251"), ("Köln", "cp1252"), ("北京", "gb18030")])
def test_a_code_page_is_asked_for_then_remembered_and_never_laid_on_unicode(read, town, encoding):
    text = "town,n\n" + "Bern,1\n" * 5000 + f"{town},2\n"
    with pytest.raises(ReadError, match=f"encoding=.*{encoding}"):
        read(text.encode(encoding))
    first = read(text.encode(encoding), encoding=encoding)
    later = [read(text.encode(each), like=first) for each in (encoding, "utf-8", "utf-16")]
    assert [table.town.iloc[-1] for table in (first, *later)] == [town] * 4


@pytest.mark.parametrize("separator", ", \t")
def test_row_names_as_r_writes_them(read, separator):
    text = '"income","town"\n"a",67349,"St Paul"\n"b",NA,"Bern"\n"c",5,"Chur"\n'.replace(",", separator)
    assert read(text).fillna(0).to_dict("list") == {
        "column 1": ["a", "b", "c"],
        "income": [67349, 0, 5],
        "town": ["St Paul", "Bern", "Chur"],
    }


def test_unquoted_decimal_commas_are_not_taken_for_row_names(read):
    with pytest.raises(ReadError, match="needs quotes"):
        read("id,amount\n1,19,90\n2,7,25\n")


def test_whole_dollars(column):
    assert column(["$67,349", "$900"]).tolist() == [67349, 900]
    with pytest.raises(ReadError, match="two readings"):
        column(["1,459 €", "2 €"])


def test_two_header_rows(read):
    with pytest.raises(ReadError, match=r"missing=\['unknown'\]"):
        read("name,age\nBo,unknown\n" + "".join(f"P{i},{i}\n" for i in range(9)))
    rows = "".join(f"{i},{i * 7 % 5}.5,{'ab'[i % 2]}\n" for i in range(9))
    for top, option in (
        (",X1,Y\nid,fee,kind\n", {"skip_rows": 1}),
        ("id,fee,kind\n,EUR,\n", {"header_rows": 2}),
    ):
        with pytest.raises(ReadError, match=r"two rows.*skip_rows=1.*header_rows=2"):
            read(top + rows)
        assert_frame_equal(read(top + rows, **option), read("id,fee,kind\n" + rows))


@pytest.mark.parametrize("form", ["%d%b%y", "%m/%d/%y", "%d.%m.%y %H:%M", "%b %d, %y"])
def test_a_two_digit_year_is_never_in_the_future(column, form):
    now = pd.Timestamp.now().year
    dates = [pd.Timestamp(year, 1, 16) for year in (now - 99, now - 70, now - 52, now - 1)]
    assert column([date.strftime(form) for date in dates]).tolist() == dates


def workbook(rows, shown=None):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
        book.active.cell(book.active.max_row, 1).number_format = shown or "General"
    book.save(file)
    return file.getvalue()


def test_a_percentage_keeps_the_scale_of_the_training_file(read):
    sheet = workbook([["x", "k"], [0.07, "a"], [0.95, "b"], [1.234, "c"]], "0.0%")
    signs, points, fractions = (
        "x,k\n{},a\n{},b\n{},c\n".format(*values)
        for values in (["7%", "95%", "123.4%"], [7, 95, 123.4], [0.07, 0.95, 1.234])
    )
    for first, second in (
        (sheet, signs),
        (signs, sheet),
        (signs, points),
        (points, signs),
        (sheet, points),
        (fractions, sheet),
    ):
        assert read(second, like=read(first)).x.tolist() == read(first).x.tolist()
    for first, second in ((signs, fractions), (fractions, signs)):
        with pytest.raises(ReadError, match=r"percent=0\.95"):
            read(second, like=read(first))
        assert read(second, like=read(first), percent=0.95).x.tolist() == read(first).x.tolist()


def test_another_unit_or_notation_than_at_fit_time(read, column):
    dollars = read("x,k\n$5.50,a\n$7,b\n")
    assert column(["5 USD", "7"], like=dollars).tolist() == [5, 7]
    with pytest.raises(ReadError, match=r"'x' is in '€', but was in '\$'"):
        column(["€5"], like=dollars)
    with pytest.raises(ReadError, match="two readings"):
        read("x;k\n2.500;a\n", like=dollars)
    assert read("x;k\n2.500;a\n", like=read("x;k\n1,5;a\n")).x[0] == 2500
    assert column(["01/03/2024"], like=read("x,k\n03/13/2024,a\n"))[0].month == 1


def test_formulas_with_no_stored_values(read):
    with pytest.raises(ReadError, match="'twice' holds formulas with no stored values"):
        read(workbook([["n", "twice"], [1, "=A2*2"], [2, "=A3*2"]]))


def test_parquet_rounds_no_integer(read):
    file = io.BytesIO()
    pq.write_table(
        pa.table({"id": [2**62 + 1, None], "code": ["10", "20"], "tags": [[1], []]}), file, compression="gzip"
    )
    table = read(file.getvalue(), "t.parquet.gz")
    assert (table.id[0], table.code.tolist()) == (2**62 + 1, ["10", "20"])
    assert read(file.getvalue(), text="id").id[0] == str(2**62 + 1)


def test_arff_by_its_specification(read):
    top = "@relation r\n@attribute who string % the shop\n@attribute at date \"MM.dd.yy'T'HH\"\n@data\n"
    table = read(top + "@shop,03.04.24T09\n'5 % off'\t05.06.99T10 % tabs\n@data,?\n")
    assert table.who.tolist() == ["@shop", "5 % off", "@data"]
    assert table["at"][:2].tolist() == [pd.Timestamp(2024, 3, 4, 9), pd.Timestamp(1999, 5, 6, 10)]
    with pytest.raises(ReadError, match="'2024-03-04', which is no date in the form"):
        read(top + "a,2024-03-04\n")


@given(
    st.lists(
        st.sampled_from(["1", "-2", "1.250", "1,250", "0.5", "3,5", "4.0", "007", "1e3", "+5", ""]),
        min_size=1,
    )
)
def test_the_cast_reads_numbers_as_the_grammars_do(cells):
    if plain := plain_numbers(pa.array(cells), [""]):
        numbers = Numbers.of(pa.array(list(filter(None, cells)), pa.string()))
        assert numbers.proven == set(plain[1])
        assert numbers.values(plain[1] or ".").tolist() == plain[0][~np.isnan(plain[0])].tolist()


def test_the_table_can_be_written_to(read):
    for table in (read(TIDY), read(TABLE.to_parquet())):
        table.iloc[0] = table.iloc[1]
        assert table.amount[0] == 19.9


@pytest.mark.parametrize("shown", ['0.0" %"', r"0.0\%", '0.0 "in %"', '#,##0.0"%";[Red]-0.0"%"'])
def test_a_literal_percent_sign_in_a_format_scales_nothing(read, shown):
    sheet, signs = workbook([["x", "k"], [0.5, "a"], [1.5, "b"]], shown), "x,k\n0.5%,a\n1.5%,b\n"
    for first, second in ((sheet, signs), (signs, sheet)):
        assert read(second, like=read(first)).x.tolist() == [0.5, 1.5]


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        ("00000", ["00501", "94110"]),
        (r"000\-000", ["000-501", "094-110"]),
        ('"K{"00000', ["K{00501", "K{94110"]),
        ("0", [501, 94110]),
        ("0.00", [501, 94110]),
        ("#,##0_);(#,##0)", [501, 94110]),
    ],
)
def test_a_mask_of_zeros_makes_codes(read, shown, expected):
    assert read(workbook([["x", "k"], [501, "a"], [94110, "b"]], shown)).x.tolist() == expected


def test_a_merged_cell_belongs_to_each_record_but_a_merged_title_stays_a_title(read):
    rows = [["Visits"], ["ward", "left", "right"], ["A", 1, 2], [None, 3], ["B", 5, 6], [None, 7, 8]]
    book, file = openpyxl.load_workbook(io.BytesIO(workbook(rows))), io.BytesIO()
    for cells in ("A1:C1", "A3:A4", "B4:C4"):
        book.active.merge_cells(cells)
    book.save(file)
    expected = {"ward": ["A", "A", "B", ""], "left": [1, 3, 5, 7], "right": [2, 3, 6, 8]}
    assert read(file.getvalue()).fillna("").to_dict("list") == expected


def test_a_folder_from_spark(tmp_path):
    until = pa.array([pd.Timestamp("9999-12-31")], pa.timestamp("us"))
    parts = {"zip=00501/year=2023": {"until": until}, "zip=94110/year=2024": {"until": until, "fee": [1.5]}}
    for name, columns in parts.items():
        (tmp_path / name).mkdir(parents=True)
        file = tmp_path / name / "part-0.parquet"
        pq.write_table(pa.table(columns), file, use_deprecated_int96_timestamps=True, store_schema=False)
    (tmp_path / "_SUCCESS").touch()
    lines = ["until,fee,zip,year", "9999-12-31,,00501,2023", "9999-12-31,1.5,94110,2024"]
    assert read_table(tmp_path).to_csv(index=False).splitlines() == lines
    assert read_table(file).until[0].year == 9999
    (tmp_path / "notes.txt").write_text("no part of it")
    with pytest.raises(ReadError, match=r"Parquet parts of one table.*notes\.txt"):
        read_table(tmp_path)
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(ReadError, match="deleted rows"):
        read_table(tmp_path)
    with pytest.raises(ReadError, match="Parquet parts of one table"):
        read_table(tmp_path / "_delta_log")


def test_what_a_sparse_row_omits(read):
    top = (
        "@relation r\n@attribute n real\n@attribute s string\n@attribute c {a, b}\n@attribute d date\n@data\n"
    )
    table = read(top + "{0 2, 1 0, 3 2024-03-01}\n{2 b}\n{}\n")
    assert table.to_csv(index=False).splitlines() == ["n,s,c,d", "2,0,a,2024-03-01", "0,,b,", "0,,a,"]


def test_one_refusal_names_all_the_columns_and_its_advice_mends_them_all(read):
    text = "a,b,c\n" + "1,2,2024-03-01\n" * 9 + "soon,later,2024-02-30\n"
    with pytest.raises(ReadError, match=r"'a'.*'soon' \(line 11\).*'b', 'c'") as caught:
        read(text)
    assert len(caught.value.args[1:]) == 2
    for option, value, _ in caught.value.args[1:]:
        assert len(read(text, **{option: value})) == 10
    wide = pd.DataFrame([[1] * 300] * 9 + [["soon"] * 300]).add_prefix("x")
    with pytest.raises(ReadError, match=r"291 more.*missing=\['soon'\]") as caught:
        read(wide.to_csv(index=False))
    assert len(str(caught.value)) < 250


def test_a_flag_as_a_database_exports_it(column):
    assert column(["t", "f"], like=pd.DataFrame({"x": [True]})).tolist() == [True, False]
    assert column(["t", "", "f"], like=pd.DataFrame({"x": [1]})).fillna(9).tolist() == [1, 9, 0]


def test_durations(read, column):
    cells = [
        "0 days 01:15:00",
        "1 day, 2:00:00",
        "126:00:30.5",
        "3 days",
        "-1 days +23:00:00",
        "-0:30:00",
        "9:30",
    ]
    hours = [1.25, 26, 126 + 30.5 / 3600, 72, -1, -0.5, 9.5]
    assert (column(cells) / pd.Timedelta(hours=1)).tolist() == pytest.approx(hours)
    assert column(["3 days"], like=read("x,k\n30:00:00,a\n"))[0] == pd.Timedelta(days=3)
    sheet = workbook([["x", "k"], [timedelta(hours=2), "a"], [timedelta(hours=30), "b"]], "[h]:mm:ss")
    assert read(sheet).x.tolist() == [timedelta(hours=2), timedelta(hours=30)]
    with pytest.raises(ReadError, match="should hold times, but has '90'"):
        column(["90"], like=read(sheet))
    assert column(["", ""], like=read(sheet)).isna().all()


def test_an_opendocument_sheet(read):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'.format
    rows = "".join(f"<table:table-row>{cell(a)}{cell(b)}</table:table-row>" for a, b in ("xk", "1a", "2b"))
    members = {"mimetype": "application/vnd.oasis.opendocument.spreadsheet", "META-INF/manifest.xml": "<a/>"}
    members["content.xml"] = f'<a><table:table table:name="S">{rows}</table:table></a>'
    assert read(zipped(members)).to_dict("list") == {"x": [1, 2], "k": ["a", "b"]}
