import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, balanced_accuracy_score, precision_score, recall_score

import eprc
from eprc.reporting import draw_evidence, headline_figures

NAME, VALUE, LABEL = "<script>alert(1)</script>", "<img src=x> {{ 7 * 7 }}", "$<b>^{$"


def rows(seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame({NAME: random.choice([VALUE, "b", "c", "d"], 400), "amount": random.random(400)})
    rare = (X[NAME] == VALUE) & (X.amount > 0.5) | (random.random(400) < 0.02)
    return X.assign(case=[f"secret-{seed}-{row}" for row in range(400)]), np.where(rare, LABEL, "ok")


@pytest.fixture(scope="module")
def model():
    return eprc.PatternScorecard(max_patterns=3, teacher=False).fit(*rows(0))


def page_of(model, X, y, tmp_path):
    eprc.report(model, X, y, tmp_path / "report.html")
    return re.sub(r"base64,[^\"]*", "", (tmp_path / "report.html").read_text(encoding="utf-8"))


def test_the_figures_agree_with_scikit_learn(model):
    X, y = rows(1)
    rare, flagged = y == LABEL, model.predict(X) == LABEL
    expected = {
        "recall": recall_score(rare, flagged),
        "precision": precision_score(rare, flagged),
        "false-alarm rate": 1 - recall_score(~rare, ~flagged),
        "balanced accuracy": balanced_accuracy_score(rare, flagged),
        "average precision": average_precision_score(rare, model.rare_score(X)),
    }
    assert headline_figures(model, X, y).estimate[list(expected)].to_dict() == pytest.approx(expected)


def test_the_page_is_offline_escaped_and_holds_no_row(model, tmp_path):
    page = page_of(model, *rows(1), tmp_path)
    assert "&lt;script&gt;alert(1)" in page
    assert "{{ 7 * 7 }}" in page
    assert not re.search("<script|<b>|<img src=x|http[s:]|secret-", page)
    assert "identifier" in page
    assert all(re.search("(training|held-out) rows", title) for title in re.findall("<h2>.*", page))


def test_training_rows_are_never_called_held_out(model, tmp_path):
    page = page_of(model, *rows(0), tmp_path)
    assert "held-out" not in page
    assert "No rows were held out" in page


def test_every_picture_names_its_rows(model):
    titles = [ax.get_title() for ax in draw_evidence(model, *rows(1), "held-out").axes]
    assert len(titles) == 5
    assert all("held-out rows" in title for title in titles)


def test_a_forest_of_three_classes_with_a_leak(tmp_path):
    def leaking(seed):
        X, y = rows(seed)
        return X.assign(refunded=y == LABEL), np.where((y == "ok") & (X.amount < 0.3), "small", y)

    page = page_of(eprc.PBC4cipClassifier(5, random_state=0).fit(*leaking(0)), *leaking(1), tmp_path)
    assert "Column &#39;refunded&#39; alone" in page
    assert "small rows" in page


def test_a_model_without_patterns(tmp_path):
    X, y = rows(0)
    with pytest.warns(UserWarning, match="No pattern"):
        empty = eprc.PatternScorecard(ban=[NAME, "amount"]).fit(X, y)
    assert "0 of 0 flagged rows" in page_of(empty, X[:300], y[:300], tmp_path)


def test_rows_without_the_rare_class_are_refused(model, tmp_path):
    X, y = rows(1)
    with pytest.raises(ValueError, match="must hold the rare class"):
        page_of(model, X[y == "ok"], y[y == "ok"], tmp_path)
    assert not list(tmp_path.iterdir())
