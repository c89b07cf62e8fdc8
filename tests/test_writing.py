import csv
import os

import pandas as pd
import pytest

from eprc.io.writing import atomic_path, write_csv, write_text


def test_an_interrupted_write_keeps_the_old_file_and_leaves_no_draft(tmp_path):
    file = tmp_path / "model.json"
    write_text(file, "old")
    with pytest.raises(KeyboardInterrupt), atomic_path(file) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert (file.read_text(), os.listdir(tmp_path)) == ("old", ["model.json"])


def test_permissions_and_links_survive(tmp_path):
    file, link = tmp_path / "private", tmp_path / "link"
    file.write_text("old")
    file.chmod(0o600)
    link.symlink_to(file)
    write_text(link, "né")
    assert (link.is_symlink(), file.read_bytes(), file.stat().st_mode & 0o777) == (True, "né".encode(), 0o600)


@pytest.mark.parametrize("separator", ",;\t|")
def test_the_csv_module_reads_the_cells_back(tmp_path, separator):
    awkward = ["a,b", 'say "hi"', "two\nlines", "cr\r", ";|\t", " é ", ""]
    frame = pd.DataFrame({'a"b': [*awkward, None], "x": 0.1 + 0.2, "ok": True})
    write_csv(frame, tmp_path / "out.csv", separator)
    with (tmp_path / "out.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.reader(file, delimiter=separator))
    assert rows == [list(frame), *([text, "0.30000000000000004", "True"] for text in [*awkward, ""])]


def test_bad_destinations_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"No such folder.*absent"):
        write_text(tmp_path / "absent" / "file", "")
    with pytest.raises(OSError, match="Not a regular file"):
        write_text(tmp_path, "")


@pytest.mark.parametrize("dtype", [object, "str", "category"])
def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path, dtype):
    risky, harmless = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1"], ["-5", "-1,5", "+1e-3", "-", "a=b"]
    frame = pd.DataFrame({"=name": pd.Series(risky + harmless, dtype=dtype), "n": -1.5})
    write_csv(frame, tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        names, *rows = csv.reader(file)
    assert names == ["'=name", "n"]
    assert rows == [[text, "-1.5"] for text in ["'" + text for text in risky] + harmless]
    assert frame["=name"][0] == "=1+1"
