import io
import re
import shlex
import sqlite3
import subprocess
import sys
from contextlib import chdir, closing
from datetime import time
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import eprc
from eprc.cli import main
from eprc.cli.options import in_options

QUICK = "--max-patterns 3 --set teacher=false"
FIT = "fit pay.csv --target fraud"


def payments(n=600):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "id": range(n),
            "shop": random.choice(["007", "7", "12"], n),
            "amount": random.uniform(1, 900, n).round(2),
            "booked": "01/02/2024",
            "note": random.choice(["=1+1", "NA"], n),
        }
    )
    frame.loc[::9, "amount"] = -999
    rare = (frame.shop == "007") & (frame.amount > 600) | (frame.shop == "12") & (frame.amount < 0)
    return frame.assign(Fraud=np.where(rare, "yes", "no"))


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fitted")
    with chdir(folder):
        payments().to_csv("pay.csv", index=False, sep=";", decimal=",")
        assert main(shlex.split(f"{FIT} {QUICK} --missing -999 --out out")) == 0
    return folder


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, fitted):
    monkeypatch.chdir(tmp_path)
    for file in (fitted / "pay.csv", fitted / "out" / "model.json"):
        Path(file.name).write_bytes(file.read_bytes())

    def run(line, status=0):
        try:
            found = main(shlex.split(line))
        except SystemExit as stop:
            found = stop.code
        out, err = capsys.readouterr()
        assert found == status, err
        run.notes = err
        return err if status in (1, 2) else out

    return run


def cells(file, separator=";"):
    return pd.read_csv(file, sep=separator, dtype=str, keep_default_na=False)


def test_the_folder_holds_one_model_in_four_forms(fitted):
    out, frame = fitted / "out", payments().replace(-999, np.nan)
    assert {file.name for file in out.iterdir()} == {"model.json", "report.html", "model.sql", "patterns.csv"}
    model, listed = eprc.load_model(out / "model.json"), pd.read_csv(out / "patterns.csv")
    with closing(sqlite3.connect(":memory:")) as database:
        frame.to_sql("pay", database)
        by_sql = pd.read_sql((out / "model.sql").read_text(), database)
    assert by_sql.prediction.tolist() == model.predict(frame).tolist()
    assert (by_sql.prediction == frame.Fraud).mean() > 0.97
    assert listed.pattern.tolist() == list(map(str, model.patterns_))
    both = listed.training_rows_yes + listed.held_out_rows_yes
    assert both.tolist() == model.patterns_.matches(frame[frame.Fraud == "yes"]).sum(axis=0).tolist()


def test_predict_keeps_the_cells_and_reads_as_at_fit_time(run):
    run("predict model.json pay.csv --out new/scored.csv")
    before, after = cells("pay.csv"), cells("new/scored.csv")
    assert list(after) == [*before, "score", "prediction", "reasons", "unknown_columns"]
    assert after[list(before)].equals(before.replace("=1+1", "'=1+1"))
    expected = eprc.load_model("model.json").rare_score(payments().replace(-999, np.nan))
    assert after.score.astype(int).tolist() == expected.tolist()


def test_predict_on_a_file_that_alone_would_be_read_otherwise(run):
    Path("april.tsv").write_text("NOTE\tamount\tshop\tscore\nNA\t1.250\t007\tx\nNA\t1.250\t7\ty\n")
    after = cells(io.StringIO(run("predict model.json april.tsv")), "\t")
    assert list(after)[3:] == ["score", "eprc_score", "prediction", "reasons", "unknown_columns"]
    assert after.prediction.tolist() == ["yes", "no"]


def test_predict_on_parquet_and_on_no_rows(run):
    payments().to_parquet("pay.parquet")
    run("predict model.json pay.parquet --out scored.parquet")
    assert pd.read_parquet("scored.parquet").iloc[:, :6].equals(payments())
    Path("none.csv").write_text("shop,amount,note\n")
    assert run("predict model.json none.csv") == "shop,amount,note,score,prediction,reasons,unknown_columns\n"


def test_predict_returns_every_record_and_says_what_it_altered(run):
    rows = ['007,1.50,"a\r\nb",+41 44 555', ",,,", "new,700.0, x ,=A1", "new,0.10,,Łódź"]
    Path("a.csv").write_bytes("\n".join(["shop, amount,x,x", *rows, ""]).encode())
    out = run("predict model.json a.csv")
    pattern = ",.*\n".join(map(re.escape, ["shop, amount,x,x", *rows, ""])).replace("=A1", "'=A1")
    assert re.fullmatch(pattern, out)
    assert "1 cells that a spreadsheet would run" in run.notes


def test_predict_keeps_parquet_types(run):
    ids = [1234567890123456789, None]
    before = pa.table({"id": ids, "shop": ["007", "7"], "amount": [700.5, None], "tags": [[1], None]})
    pq.write_table(before, "a.parquet")
    run("predict model.json a.parquet --out b.parquet")
    assert pq.read_table("b.parquet").select(range(4)).equals(before)
    assert run("predict model.json a.parquet").splitlines()[1].startswith(f"{ids[0]},007,700.5,[1],")


def test_a_stream_gives_the_same_rows_and_one_note(run, monkeypatch):
    frame = payments().assign(note="two\nlines").replace({"shop": {"12": "13"}})
    totals = f";;{frame.amount.sum():.2f};;;\n".replace(".", ",")
    Path("a.csv").write_text(frame.to_csv(index=False, sep=";", decimal=",") + totals)
    whole = run("predict model.json a.csv")
    monkeypatch.setattr("eprc.io.cells.BLOCK", 2000)
    assert run("predict model.json a.csv") == whole
    assert len(cells(io.StringIO(whole))) == 600
    assert re.findall(r"Of 600 rows.* (\d+) in a new category", run.notes) == [
        str((frame.shop == "13").sum())
    ]
    Path("a.csv").write_text(Path("a.csv").read_text().replace(totals, "1;7;soon;;;\n"))
    assert "'soon' (line 1202)" in run("predict model.json a.csv --out s.csv", 1)
    assert not list(Path().glob("*s.csv"))


def test_a_pipe_gets_utf8_whatever_the_code_page(run, monkeypatch):
    Path("a.csv").write_text("shop,amount,town\n7,1,Łódź\n", encoding="utf-8")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(pipe := io.BytesIO(), "cp1252", newline="\r\n"))
    assert main(["predict", "model.json", "a.csv"]) == 0
    assert b"unknown_columns\n" + "7,1,Łódź,".encode() in pipe.getvalue()


def test_monitor_tells_a_scheduler(run):
    assert "Nothing has moved" in run("monitor model.json pay.csv --target fraud --out figures.csv")
    assert not pd.read_csv("figures.csv").moved.any()
    payments().assign(Fraud=lambda frame: frame.Fraud.mask(frame.id >= 450)).to_csv("late.csv", index=False)
    assert re.search(r"labelled.*\n.*\nall +600 .* 450 ", run("monitor model.json late.csv --target fraud"))
    payments().assign(amount=-999).to_csv("blank.csv", index=False)
    assert "Column 'amount'" in run("monitor model.json blank.csv", 3)


def test_rules_by_value_for_later_rows_of_other_customers(run):
    frame = payments(1500).query("amount > 0")
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(frame.id // 10, "D")
    frame.assign(booked=days.dt.strftime("%d/%m/%Y"), who=frame.id // 3).to_csv("pay.csv", index=False)
    roles = "--group WHO --time booked --value amount --period M"
    out = run(f"{FIT} --model rules --existing 'amount > 890' --alert-budget 15% {roles} --out o")
    model = eprc.load_model("o/model.json")
    assert model.roles_ == {"groups": "who", "time": "booked", "value": "amount"}
    assert str(model.patterns_[0]) == "amount > 890"
    assert "missed value" in run("monitor o/model.json pay.csv --target fraud")
    assert "value caught" in out and "2024-05" in out and "2024-02" not in out
    assert "2024-03" in run("monitor o/model.json pay.csv --period M")


def test_declared_kinds_and_unlabelled_rows(run):
    frame = payments().assign(
        branch=lambda f: f.id % 7, Fraud=lambda f: (f.id > 540).astype(object).mask(f.id < 9)
    )
    frame.to_csv("pay.csv", index=False)
    assert "Pass --drop-unlabelled" in run(f"{FIT} {QUICK}", 1)
    assert re.search(r"Caution: [^:]*: 'id'[^:]*--kind\s+COLUMN", run(f"{FIT} {QUICK} --drop-unlabelled"))
    run(f"{FIT} {QUICK} --drop-unlabelled --kind id=number --kind branch=category --kind note=unused --out o")
    assert "Left out 9 of 600 rows" in run.notes
    model = eprc.load_model("o/model.json")
    assert "id" in model.needed_columns_
    assert (model.kinds, model.ban) == ({"id": "number", "branch": "category"}, ["note"])


def test_amounts_stored_as_parquet_strings_get_advice_that_works(run):
    payments().astype({"amount": str}).to_parquet("pay.parquet")
    assert "--kind COLUMN=number" in run(f"fit pay.parquet --target fraud {QUICK}", 1)
    assert re.search(
        r"amount (>|.*up to)", run(f"fit pay.parquet --target fraud {QUICK} --kind amount=number")
    )


def test_the_cards_settings_reach_it(run):
    limits = "--max-columns 2 --max-combinations 0"
    run(
        f"{FIT} {QUICK} --monotone AMOUNT=up --cuts amount=300,600 --signs positive --max-points 5 {limits} --out o"
    )
    model = eprc.load_model("o/model.json")
    assert (model.max_columns, model.max_combinations) == (2, 0)
    assert (model.monotone, model.signs, model.max_points) == ({"amount": 1}, "positive", 5)
    assert list(model.cuts["amount"]) == [300, 600]


def test_options_reach_the_model(run):
    run(f"{FIT} {QUICK} --ban NOTE --require 'amount > 850' --alert-budget 10% --seed 3 --holdout 0 --out o")
    model = eprc.load_model("o/model.json")
    assert (model.ban, model.alert_budget, model.random_state) == (["note"], 0.1, 3)
    assert "amount > 850" in map(str, model.patterns_)
    assert model.patterns_.class_counts.sum() == 600
    assert "held-out" not in Path("o/report.html").read_text()


@pytest.mark.parametrize(("labels", "typed"), [((0, 1), "0"), ((False, True), "false")])
def test_the_rare_label_is_typed_as_text(run, labels, typed):
    payments().assign(Fraud=lambda frame: frame.Fraud.map({"no": labels[0], "yes": labels[1]})).to_csv(
        "pay.csv"
    )
    assert f"The rare class is {labels[0]}," in run(f"{FIT} {QUICK} --rare {typed}")


def test_an_error_spells_a_fix_that_works(run):
    Path("pay.csv").write_text(Path("pay.csv").read_text().replace("-999,0", "to do", 1))
    fix = re.search("Pass (.*?) to treat", run(f"{FIT} {QUICK}", 1))[1]
    assert "held-out" in run(f"{FIT} {QUICK} {fix}")


@pytest.mark.parametrize(
    ("line", "change", "message"),
    [
        ("fit absent.csv --target fraud", None, "absent.csv: No such file"),
        ("fit pay.csv --target frud", None, "Did you mean 'Fraud'"),
        ("fit pay.csv --target id", None, "600 distinct values"),
        ("fit model.json --target fraud", None, "JSON"),
        (FIT, (";yes", ";no"), "only one class"),
        (FIT, (";yes", ";", 2), "2 of 600 labels .* first in line"),
        (FIT, (";yes", ";n/a", 1), "1 of 600 labels"),
        (FIT, (";yes", ";Yes", 1), "Spell each class in one way"),
        (FIT, (";yes", ";yes.", 1), "'yes.'.*slip.*--rare"),
        (f"{FIT} --existing 'amount > 5'", None, "--existing needs --model rules"),
        (f"{FIT} --value amount", None, "negative"),
        (f"{FIT} --time booked", None, "--day-first"),
        (f"{FIT} --rare maybe", None, "not one of the labels"),
        (f"{FIT} --require 'amuont > 5'", None, "'amount'"),
        (f"{FIT} --model eprc --min-recall 0.9", None, "needs --model scorecard or rules"),
        (f"{FIT} --set max_lenght=2", None, "max_length"),
        (f"{FIT} --out pay.csv", None, "not a folder"),
        ("fit model.json --target fraud --out .", None, "overwrite the input"),
        ("predict model.json pay.csv --out x/../pay.csv", None, "overwrite the input"),
        ("predict model.json pay.csv --out model.json", None, "overwrite the input"),
        ("predict model.json pay.csv --out s.xlsx", None, "must end in"),
        ("predict pay.csv model.json", None, "pay.csv"),
        ("predict model.json pay.csv --out s.csv", ("shop", "store"), "lacks columns.*'shop'"),
        ("predict model.json pay.csv --out s.csv", ("-999,0", "soon"), "'soon' .line 2"),
    ],
)
def test_bad_input_gets_one_line_and_changes_no_file(run, line, change, message):
    if change:
        Path("pay.csv").write_text(Path("pay.csv").read_text().replace(*change))
    before = {file: file.read_bytes() for file in Path().iterdir()}
    assert re.fullmatch(f"eprc: error: .*{message}.*\n", run(line, 1))
    assert {file: file.read_bytes() for file in Path().iterdir()} == before


def test_a_bad_option_gets_one_line(run):
    assert re.fullmatch("eprc: error: .*not a share.*\n", run(f"{FIT} --holdout 30", 2))


def test_a_failure_while_writing_keeps_the_whole_old_folder(run, monkeypatch):
    def full(*args, **options):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("eprc.cli.fit.write_figures", full)
    monkeypatch.setattr("eprc.cli.fit.write_review", lambda found, path, **_: path.write_text("new"))
    before = {file: file.read_bytes() for file in Path().iterdir()}
    assert "No space" in run(f"{FIT} {QUICK} --out .", 1)
    assert {file: file.read_bytes() for file in Path().iterdir()} == before


def test_help_imports_nothing_heavy():
    script = "import sys, eprc.cli; eprc.cli.make_parser().format_help(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not {"numpy", "pandas", "numba"} & set(loaded.split())


def test_the_demo_finds_the_rare_class_with_all_three_models(run):
    accuracies = re.findall(r"balanced accuracy +([\d.]+)", run("demo"))
    assert len(accuracies) == 3
    assert min(map(float, accuracies)) > 0.85


@pytest.mark.parametrize("model", ["eprc", "pbc4cip"])
def test_the_papers_models_on_an_arff_file(run, data_folder, model):
    out = run(f"fit {shlex.quote(str(data_folder / 'uci' / 'sick.arff'))} --target Class --model {model}")
    assert float(re.search(r"balanced accuracy +([\d.]+)", out)[1]) > 0.85


@pytest.mark.skipif(sys.platform == "win32", reason="the process signals itself")
def test_a_killed_predict_leaves_no_copy_of_the_data(run):
    script = """
import os, signal, eprc.cli, eprc.cli.predict as p, eprc.io.cells
eprc.io.cells.BLOCK, score = 2000, p.Scoring.__call__
p.Scoring.__call__ = lambda s, block: score(s, block) if s.rows < 400 else os.kill(os.getpid(), signal.SIGKILL)
eprc.cli.main()
"""
    words = ["predict", "model.json", "pay.csv", "--out", "new/s.csv"]
    assert subprocess.run([sys.executable, "-c", script, *words]).returncode == -9
    assert list(Path("new").iterdir()) == []


def test_predict_on_a_folder_of_parts(run):
    payments().to_parquet("parts", partition_cols="shop")
    run("predict model.json parts --out s.parquet")
    scored = pd.read_parquet("s.parquet").sort_values("id")
    assert (
        scored.prediction.tolist()
        == cells(io.StringIO(run("predict model.json pay.csv"))).prediction.tolist()
    )
    assert "part of the input" in run("predict model.json parts --out parts/s.parquet", 1)


def figures(out):
    """What a fit printed of its split and its held-out figures."""
    return re.findall(r"rare class is.*|fitted on.*|(?:recall|precision|alert rate) +[\d.]+% .*", out)


def test_a_whole_weight_acts_as_equal_rows(run):
    cases = pd.DataFrame(
        [
            ("old", "yes", 1, 60),
            ("old", "yes", 0, 10),
            ("old", "no", 1, 10),
            ("old", "no", 0, 400),
            ("young", "yes", 1, 0),
            ("young", "yes", 0, 300),
            ("young", "no", 1, 10),
            ("young", "no", 0, 900),
        ],
        columns=["age", "smokes", "ill", "n"],
    )
    cases.to_csv("short.csv", index=False)
    cases.loc[cases.index.repeat(cases.n)].drop(columns="n").to_csv("long.csv", index=False)
    short = run("fit short.csv --target ill --model rules --weight N --out o")
    assert "8 rows, which count as 1,690," in short
    assert (
        figures(short) == figures(run("fit long.csv --target ill --model rules")) and len(figures(short)) >= 5
    )
    listed = pd.read_csv("o/patterns.csv")
    assert (listed.training_rows_1 + listed.held_out_rows_1)[0] == 60
    cases.assign(n=cases.n - 1).to_csv("short.csv", index=False)
    assert "The weight 'n' is negative" in run("fit short.csv --target ill --weight n", 1)


def test_levels_blank_words_wording_and_unknown(run):
    random = np.random.default_rng(0)
    age, grade = (
        random.choice(["<18", "18-64", ">=65"], 900),
        random.choice(["low", "mid", "high", "unknown"], 900),
    )
    frame = pd.DataFrame({"age": age, "grade": grade, "y": ((age == ">=65") & (grade == "high")).astype(int)})
    frame.to_csv("a.csv", index=False)
    line = "fit a.csv --target y --model rules --kind age=ordered --monotone age=up --out o"
    assert re.search("--kind COLUMN=A,B,C.*--missing", run(f"{line} --kind grade=ordered", 1))
    line += " --kind grade=low,mid,high"
    assert re.search("'unknown'.*--kind.*--missing", run(line, 1))
    run(f"{line} --missing unknown --unknown error --wording 'age=Aged >= 65'")
    model = eprc.load_model("o/model.json")
    assert model.patterns_.schema["age"].categories == ("<18", "18-64", ">=65")
    assert (model.predict(frame) == frame.y).all() and "Aged >= 65" in Path("o/model.sql").read_text()
    assert "'=Old" in run("predict o/model.json a.csv --wording age==Old --wording grade==Old")
    frame.assign(age="").to_csv("b.csv", index=False)
    assert "--unknown typical" in run("predict o/model.json b.csv", 1)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_a_time_of_day_is_used_on_request_and_a_duration_always(run, suffix):
    hour, wait = np.random.default_rng(0).integers(0, [[24], [60]], (2, 400))
    frame = pd.DataFrame({"clock": [time(h, 15) for h in hour], "wait": pd.to_timedelta(wait, "h")})
    frame["y"] = ((hour < 2) | (wait > 55)).astype(int)
    if suffix == "xlsx":
        book = openpyxl.Workbook()
        for row in [list(frame), *frame.itertuples(index=False)]:
            book.active.append(row)
        book.save("a.xlsx")
    else:
        getattr(frame, f"to_{suffix}")(f"a.{suffix}", index=False)
    line = f"fit a.{suffix} --target y --model rules --out o"
    assert re.search(r"'clock' \(time of day\).*--kind\s+COLUMN=number", run(line), re.S)
    run(f"{line} --kind clock=number")
    schema = eprc.load_model("o/model.json").patterns_.schema
    assert (schema["clock"].unit, schema["wait"].unit) == ("hours", "seconds")
    assert pd.read_csv(io.StringIO(run(f"predict o/model.json a.{suffix}"))).prediction.equals(frame.y)


def test_an_impossible_date_stops_only_a_fit_that_needs_it_and_gets_no_false_advice(run):
    Path("pay.csv").write_text(Path("pay.csv").read_text().replace("01/02/2024", "30/02/2024", 1))
    assert re.search(r"'30/02/2024' \(line 2\)\. Correct the file\.$", run(f"{FIT} --time booked", 1))
    assert "'booked' (date)" in run(f"{FIT} --model rules")


def test_the_librarys_advice_is_spelt_as_options():
    text = "Lower max_length, raise min_support, or name pos_label. 'max_length' is a column."
    assert (
        in_options(text)
        == "Lower --max-length, raise --set min_support, or name --rare. 'max_length' is a column."
    )
