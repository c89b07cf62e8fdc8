import re
from xml.etree import ElementTree

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.text import Text
from pictures import flaws
from sklearn import metrics
from sklearn.exceptions import NotFittedError

import eprc
from eprc import plots
from eprc.plots import look
from eprc.plots.predictions import score_edges

# Long, and as formulas they would not parse.
RARE, OTHER, COLUMN = (
    f"{name} as the clerk on the night shift has always called it"
    for name in (r"$\oops{$", "_fine", r"$\x/$")
)


def new_axes(width=8):
    return Figure((width, 4), layout="constrained").subplots()


@pytest.fixture(scope="module")
def fitted():
    X, y = eprc.example.machines(400, share=0.1)
    X, y = X.rename(columns={"heat": COLUMN}), y.map({"failed": RARE, "working": OTHER})
    return eprc.EPRCClassifier(max_background=0.1, n_splits=1, random_state=0).fit(X, y), X, y


DRAWINGS = {
    "card": lambda m, X, y, **ax: plots.card(m, top=4, **ax),
    "support_plane": lambda m, X, y, **ax: plots.support_plane(m, min_support=0.1, **ax),
    "confusion_matrix": lambda m, X, y, **ax: plots.confusion_matrix(y, m.predict(X), **ax),
    "scores_by_class": lambda m, X, y, **ax: plots.scores_by_class(y, m.rare_score(X), **ax),
    "roc_curve": lambda m, X, y, **ax: plots.roc_curve(y, m.rare_score(X), threshold=0, **ax),
    "precision_recall_curve": lambda m, X, y, **ax: plots.precision_recall_curve(y, m.rare_score(X), **ax),
    "decision_curve": lambda m, X, y, **ax: plots.decision_curve(y, X["vibration"].abs() / 20, **ax),
    "reliability": lambda m, X, y, **ax: plots.reliability(y, X["vibration"].abs() / 20, **ax),
    "cuts": lambda m, X, y, **ax: plots.cuts(X, y, COLUMN, **ax),
    "decision_regions": lambda m, X, y, **ax: plots.decision_regions(m, X, y, **ax),
    "tuning_surface": lambda m, X, y, **ax: plots.tuning_surface(m, **ax),
    "size_curve": lambda m, X, y, **ax: plots.size_curve(pd.Series([0.5, 0.9], name=COLUMN), **ax),
}


def test_every_plot_is_listed_here():
    assert set(plots.__all__) - set(DRAWINGS) == {
        "RARE",
        "OTHER",
        "GREY",
        "critical_difference",
        "risk_table",
        "odds_ratios",
    }


@pytest.mark.parametrize("name", DRAWINGS)
def test_draws_on_the_given_axes_and_touches_nothing_else(name, fitted):
    settings, figures, ax = (
        dict(mpl.rcParams.copy().items()),
        plt.get_fignums(),
        new_axes(8 if name == "card" else 4.6),
    )
    assert DRAWINGS[name](*fitted, ax=ax) is ax
    assert ax.has_data() and flaws(ax.figure) == []
    assert plt.get_fignums() == figures
    assert dict(mpl.rcParams.copy().items()) == settings


def test_makes_a_figure_when_given_none(fitted):
    ax = plots.card(fitted[0])
    assert ax.figure is plt.gcf()
    plt.close(ax.figure)


def test_confusion_matrix_agrees_with_scikit_learn():
    y, predicted = np.random.default_rng(0).choice(list("abc"), (2, 200), p=[0.6, 0.1, 0.3])
    ax = plots.confusion_matrix(y, predicted, ax=new_axes())
    counts = [int(text.get_text().split()[0]) for text in ax.texts]
    assert counts == metrics.confusion_matrix(y, predicted, labels=list("bac")).ravel().tolist()


def test_confusion_matrix_keeps_a_rare_class_that_has_no_rows():
    ax = plots.confusion_matrix([0, 0], [0, 0], pos_label=1, ax=new_axes())
    assert [text.get_text().split()[0] for text in ax.texts] == ["0", "0", "0", "2"]


def test_curves_state_their_areas_and_mark_the_threshold(fitted):
    model, X, y = fitted
    score, rare, flagged = model.rare_score(X), y == RARE, model.predict(X) == RARE
    roc = plots.roc_curve(y, score, threshold=0, ax=new_axes())
    curve = plots.precision_recall_curve(y, score, threshold=0, ax=new_axes())
    assert roc.lines[0].get_label().endswith(f"{metrics.roc_auc_score(rare, score):.3f}")
    assert curve.lines[0].get_label().endswith(f"{metrics.average_precision_score(rare, score):.3f}")
    point = [metrics.recall_score(rare, flagged), metrics.precision_score(rare, flagged)]
    assert curve.lines[-1].get_xydata()[0] == pytest.approx(point)


def test_weights_count_as_repeated_rows():
    random = np.random.default_rng(0)
    y, score, times = random.random(60) < 0.3, random.integers(-5, 5, 60), random.integers(1, 4, 60)
    for plot, values in [
        (plots.confusion_matrix, score > 0),
        *((plot, score) for plot in (plots.scores_by_class, plots.roc_curve, plots.precision_recall_curve)),
    ]:
        weighted = look.svg(lambda f, p=plot, v=values: p(y, v, sample_weight=times, ax=f.subplots()), (4, 3))
        repeated = look.svg(
            lambda f, p=plot, v=values: p(y.repeat(times), v.repeat(times), ax=f.subplots()), (4, 3)
        )
        assert weighted == repeated


@given(
    st.lists(st.integers(-300, 300), min_size=1, max_size=20),
    st.integers(-310, 310),
    st.sampled_from([1, 0.1, 1 / 3, 1e-7]),
)
def test_no_bin_holds_both_flagged_and_passed_scores(scores, threshold, unit):
    score = unit * np.array([*scores, threshold], float)
    edges, border = score_edges(score, unit * threshold)
    assert edges[0] < score.min() + 1e-9 * unit and score.max() <= edges[-1] + 1e-9 * unit and len(edges) < 35
    assert ((edges[np.searchsorted(edges[1:-1], score)] >= border) == (score > unit * threshold)).all()


def test_the_bars_past_the_threshold_are_the_flagged_rows():
    ax = plots.scores_by_class([1, 1, 0, 0, 0], [45, 1, 0, 0, -45], ax=new_axes())
    others = ax.collections[0].get_paths()[0].vertices
    assert others[others[:, 1] > 0, 0].max() == ax.lines[-1].get_xdata()[0] == 0.5


@pytest.mark.parametrize("count", [3, 25, 200])
def test_crowded_cuts_keep_their_labels_apart(count):
    values = np.random.default_rng(0).normal(0, 5000, 500)
    ax = plots.cuts(values[:, None], values > 50, "x0", points=7000.5 + np.arange(count), ax=new_axes())
    assert flaws(ax.figure) == [] and len(ax.texts) >= min(count, 25)


@pytest.mark.filterwarnings("error")
def test_an_svg_keeps_any_text_as_text_with_no_font(monkeypatch):
    monkeypatch.setattr(look, "_families_for", lambda characters: ([], False))
    labels = ["不正", '<b id="x">&\x01', '<b id="x">&\x01']
    first, second = (
        look.svg(lambda f, p=p: plots.confusion_matrix(labels, p, ax=f.subplots()), (6, 3))
        for p in (labels, labels[::-1])
    )
    texts = {element.text for element in ElementTree.fromstring(first).iter()}
    assert {"不正", '<b id="x">&\\x01'} <= texts
    ids = [set(re.findall(r'<\w+ [^<>]*?\bid="(\w+)"', picture)) for picture in (first, second)]
    assert set(re.findall(r"url\(#(\w+)", first)) <= ids[0] and not ids[0] & ids[1]


@pytest.mark.filterwarnings("error")
def test_an_installed_font_fills_in_what_the_usual_one_lacks():
    ax = plots.confusion_matrix(
        ["⌖", "ok"], ["⌖", "ok"], ax=new_axes()
    )  # matplotlib ships it, but not in DejaVu Sans
    assert len(ax.get_xticklabels()[0].get_fontfamily()) > 1 and flaws(ax.figure) == []


def test_reliability_by_hand():
    ax = plots.reliability([0] * 9 + [1] + [0, 1], [0.1] * 10 + [0.8] * 2, ax=new_axes())
    assert ax.lines[0].get_xydata() == pytest.approx(np.array([[0.1, 0.1], [0.8, 0.5]]))


@pytest.mark.parametrize("rare", ["a", "z"])
def test_the_rare_class_has_its_colour_wherever_it_sorts(rare):
    legend = plots.scores_by_class(["m"] * 5 + [rare], range(6), ax=new_axes()).get_legend()
    colours = {
        t.get_text()[0]: to_hex(p.get_facecolor())
        for t, p in zip(legend.texts, legend.get_patches(), strict=True)
    }
    assert colours == {rare: plots.RARE.lower(), "m": plots.OTHER.lower()}


def test_long_patterns_are_whole_inside_the_figure_and_apart():
    X, y = eprc.example.payments()
    model = eprc.CEPClassifier().fit(X.add_suffix(" as it was recorded by the payment terminal"), y)
    ax = plots.card(model, top=6)
    ax.figure.draw_without_rendering()
    texts = {"".join(str(pattern).split()) for pattern in model.patterns_}
    assert all("".join(label.get_text().split()) in texts for label in ax.get_yticklabels())
    boxes = [Text.get_window_extent(label) for label in ax.get_yticklabels()]
    assert all(box.x0 >= 0 and box.count_overlaps(boxes) == 1 for box in boxes)
    plt.close(ax.figure)


def test_a_card_and_a_rule_list_are_drawn_as_they_are_printed():
    X, y = eprc.example.machines(400, share=0.1)
    card, rules = eprc.PatternScorecard(4, teacher=True).fit(X, y), eprc.PatternRules(3).fit(X, y)
    ax, printed = (
        plots.card(card, ax=new_axes()),
        card.card().table.query("points != 0").dropna(subset="points"),
    )
    assert [bar.get_width() for bar in ax.patches] == printed["points"].tolist()
    for label, value in zip(ax.get_yticklabels(), printed["value"], strict=True):
        assert value.partition(" (also")[0] in label.get_text()
    assert card.card().verdict[:-1] in ax.get_xlabel()
    ax = plots.card(rules, ax=new_axes())
    assert [label.get_text() for label in ax.get_yticklabels()] == rules.rules_["rule"].tolist()

    table = card.risk_table(X, y)
    ax = plots.risk_table(table, ax=new_axes(4.6))
    observed, predicted = (line.get_xdata()[::-1] for line in (ax.lines[0], ax.lines[-1]))
    assert observed == pytest.approx(table["observed"]) and predicted == pytest.approx(table["predicted"])
    shaded = ax.get_yticks() < ax.patches[0].get_height()
    assert shaded[::-1].tolist() == table["flagged"].tolist() and flaws(ax.figure) == []


def test_regions_are_the_models_own_predictions(fitted):
    model, X, y = fitted
    mesh = plots.decision_regions(model, X, y, ax=new_axes()).collections[0]
    corners = mesh.get_coordinates()
    centres = pd.DataFrame(((corners[1:, 1:] + corners[:-1, :-1]) / 2).reshape(-1, 2), columns=X.columns)
    assert (model.classes_[mesh.get_array().ravel()] == model.predict(centres)).mean() > 0.995


@pytest.mark.filterwarnings("error")
def test_a_long_tailed_column_keeps_all_its_rows_on_a_stretched_scale():
    values = np.random.default_rng(0).lognormal(0, 3, 500)
    ax = plots.cuts(pd.DataFrame({"x": values}), values > 50, "x", ax=new_axes())
    assert ax.get_xscale() == "symlog"
    across = ax.collections[0].get_paths()[0].vertices[:, 0]
    assert [across.min(), across.max()] == pytest.approx([values.min(), values.max()])


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda ax: plots.roc_curve([0, 1], [0.1], ax=ax), ValueError, "one finite score"),
        (lambda ax: plots.roc_curve([0, 0], [0, 1], ax=ax), ValueError, "two classes"),
        (lambda ax: plots.roc_curve([0, 1], [0, 1], pos_label=2, ax=ax), ValueError, "not one of the labels"),
        (lambda ax: plots.reliability([0, 1], [-3, 4], ax=ax), ValueError, "predict_proba"),
        (lambda ax: plots.card(eprc.CEPClassifier(), ax=ax), NotFittedError, "not fitted"),
        (lambda ax: plots.cuts(*eprc.example.payments(), "amuont", ax=ax), ValueError, "amount"),
        (lambda ax: plots.cuts(*eprc.example.payments(), "place", ax=ax), ValueError, "nominal"),
    ],
)
def test_bad_input_is_named(call, error, words):
    with pytest.raises(error, match=words):
        call(new_axes())
