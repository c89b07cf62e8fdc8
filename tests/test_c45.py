import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from eprc.baselines import C45Classifier
from eprc.datasets import load_split
from eprc.table import Schema

WEKA = Path("/usr/share/java/weka.jar")  # where Debian's and Ubuntu's package puts it
needs_weka = pytest.mark.skipif(not (WEKA.exists() and shutil.which("java")), reason="Weka is not installed")


def assert_same_as_j48(train, test, folder):
    model = C45Classifier().fit(*train)
    listed = {column.name: column.categories for column in model.schema_.columns if not column.left_out}
    listed["label"] = tuple(model.classes_)
    for name, (X, y) in {"train": train, "test": test}.items():
        frame, header = X.assign(label=np.asarray(y))[list(listed)], "@relation table\n"
        for place, (column, values) in enumerate(listed.items()):
            header += f"@attribute a{place} {set(range(len(values))) or 'numeric'}\n"
            if values:
                frame[column] = frame[column].map({value: str(code) for code, value in enumerate(values)})
        (folder / f"{name}.arff").write_text(
            f"{header}@data\n{frame.to_csv(header=False, index=False, na_rep='?')}"
        )

    def j48(*options):
        command = ["java", "-cp", WEKA, "weka.classifiers.trees.J48", "-t", "train.arff", "-T", "test.arff"]
        return subprocess.check_output([*command, *options], cwd=folder, text=True)

    assert model.n_leaves_ == int(re.search(r"Number of Leaves\s*:\s*(\d+)", j48())[1])
    lines = re.findall(r"(\S+,\S+) *\n", j48("-p", "0", "-distribution"))
    expected = np.array([line.replace("*", "").split(",") for line in lines], dtype=float)
    np.testing.assert_allclose(model.predict_proba(test[0]), expected, atol=0.00051)


@needs_weka
def test_it_equals_j48_on_sick(data_folder, tmp_path):
    assert_same_as_j48(*load_split("sick"), tmp_path)


@needs_weka
@pytest.mark.parametrize("seed", range(3))
def test_it_equals_j48_on_random_tables(seed, tmp_path):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(700, 3)).round(1), columns=[*"abc"])
    X["shop"], X["card"] = random.choice([*"pqrs"], 700), random.choice([*"xy"], 700)
    signal = X.a * X.shop.isin([*"pq"]) + X.b * (X.card == "x") + random.normal(0, 0.5, 700)
    X, y = X.mask(random.random(X.shape) < 0.08 * seed), np.digitize(signal, [0.5, 1.5][: 1 + seed % 2])
    assert_same_as_j48((X[:500], y[:500]), (X[500:], y[500:]), tmp_path)


def test_the_textbook_weather_tree():
    X = pd.DataFrame(
        {
            "outlook": ["sunny"] * 5 + ["overcast"] * 4 + ["rainy"] * 5,
            "humidity": [85, 90, 95, 70, 70, 86, 65, 90, 75, 96, 80, 80, 70, 91],
            "windy": np.array([0, 1, 0, 0, 1, 0, 1, 1, 0, 0, 0, 0, 1, 1], bool),
        }
    )
    model = C45Classifier().fit(X, ["no"] * 3 + ["yes"] * 9 + ["no"] * 2)
    assert model.to_text().splitlines()[1:] == [
        '  outlook = "overcast": yes (4 of 4)',
        '  outlook = "rainy"',
        "    windy = false: yes (3 of 3)",
        "    windy = true: no (2 of 2)",
        '  outlook = "sunny"',
        "    humidity <= 75: yes (2 of 2)",
        "    humidity > 75: no (3 of 3)",
    ]
    unknown = pd.DataFrame({"outlook": [None, "foggy"], "humidity": 99, "windy": True})
    with pytest.warns(UserWarning, match="overcast"):
        assert model.predict(unknown).tolist() == ["yes", "yes"]
    # Had training shown a gap, the tree's own rule for it would apply.
    model.schema_ = Schema(tuple(replace(c, gaps=True, pooled=True) for c in model.schema_.columns))
    assert model.predict_proba(unknown)[:, 0] == pytest.approx([10 / 14, 5 / 14])
