from itertools import combinations

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

from eprc.evaluation import compare_methods, to_latex
from eprc.plots import critical_difference

# The expected values for this table were computed with StaTDS 1.1.7.
SCORES = pd.DataFrame(np.random.RandomState(0).randint(0, 8, (14, 5)), columns=[*"ABCDE"]).add(
    [5, 4, 2, 1, 0]
)


def adjusted(result):
    return dict(zip(result.pairs.better + result.pairs.worse, result.pairs.adjusted, strict=True))


def test_all_pairs_agree_with_statds():
    result = compare_methods(SCORES)
    assert result.friedman == pytest.approx((24.12857143, 7.527193e-05))
    assert result.iman_davenport == pytest.approx((9.84177499, 5.272319e-06))
    expected = {"AC": 0.042965809, "AD": 0.00166569, "AE": 0.016844631, "BC": 0.042965809}
    expected |= {"BD": 0.00166569, "BE": 0.024741586, "AB": 1, "CD": 1, "CE": 1, "ED": 1}
    assert adjusted(result) == pytest.approx(expected)
    assert result.groups == [["A", "B"], ["C", "E", "D"]]


def test_finner_agrees_with_statds():
    result = compare_methods(SCORES, control="A")
    expected = {"AB": 0.904861129, "AC": 0.009536544, "AD": 0.00066611, "AE": 0.005606995}
    assert adjusted(result) == pytest.approx(expected, abs=1e-9)
    assert result.groups == [["A", "B"]]
    with pytest.raises(ValueError, match="not tested"):
        result.differ("B", "C")


@pytest.mark.parametrize("seed", range(12))
def test_bars_text_and_pairs_agree(seed):
    random = np.random.default_rng(seed)
    k, alpha, higher = 3 + seed % 5, [0.01, 0.05, 0.2][seed % 3], bool(seed % 2)
    scores = pd.DataFrame(random.normal(np.arange(k) * 0.5, size=(20, k)), columns=[*"abcdefg"][:k])
    result = compare_methods(scores, alpha=alpha, higher_is_better=higher)
    assert result.friedman == pytest.approx(tuple(stats.friedmanchisquare(*scores.to_numpy().T)))
    assert (result.ranks["a"] > result.ranks[scores.columns[-1]]) == higher

    ax = critical_difference(result, Figure().subplots())
    bars = [line.get_xdata() for line in ax.lines if line.get_gid() == "group"]
    beats = {line.split()[1]: line.partition("beats")[2] for line in str(result).splitlines()[2:]}
    for a, b in combinations(result.ranks.index, 2):
        joined = any(min(bar) <= result.ranks[a] and result.ranks[b] <= max(bar) for bar in bars)
        assert result.differ(a, b) == (not joined) == (b in beats[a])
    assert f"α = {alpha}" in ax.get_xlabel() and ax.xaxis_inverted()


def test_unanimous_and_identical_methods():
    assert compare_methods(pd.DataFrame([[4, 3, 2, 1]] * 20)).pairs.significant.all()
    two = compare_methods(pd.DataFrame([[2, 1]] * 4))
    assert two.iman_davenport.p_value == stats.binomtest(4, 4).pvalue and not two.pairs.significant.any()
    same = compare_methods(pd.DataFrame([[0.1 + 0.2, 0.3]] * 30))
    assert same.friedman.p_value == 1 and same.groups == [[0, 1]]


def test_the_diagram_keeps_names_as_text_and_leaves_the_style_alone():
    before = dict(mpl.rcParams)
    ax = critical_difference(compare_methods(SCORES.rename(columns={"A": r"$\oops$"})), Figure().subplots())
    ax.figure.draw_without_rendering()
    assert any(r"$\oops$" in text.get_text() for text in ax.texts) and dict(mpl.rcParams) == before


@pytest.mark.parametrize(
    ("scores", "options", "message"),
    [
        (SCORES.assign(A=np.nan), {}, "missing, such as that of 'A'"),
        (SCORES[:1], {}, "at least two data sets"),
        (pd.DataFrame(columns=["dataset", "method", "fold"]), {}, "score_table"),
        (SCORES, {"control": "Z"}, "not among"),
        (SCORES, {"control": "A", "procedure": "shaffer"}, "without a control"),
        (SCORES, {"alpha": 5}, "between 0 and 1"),
    ],
)
def test_bad_input_is_explained(scores, options, message):
    with pytest.raises(ValueError, match=message):
        compare_methods(scores, **options)


def test_two_methods_get_wilcoxons_test():
    """A wins 12 of 20, which no count of wins can tell from chance. Its wins are the 12 largest gaps."""
    leads = np.arange(1, 21) * np.where(np.arange(20) < 8, -1, 1)
    scores = pd.DataFrame({"B": 0.5, "A": 0.5 + leads / 100})
    sums = np.array([1])
    for rank in range(1, 21):  # how many of the 2**20 ways to sign the ranks give each sum
        sums = np.pad(sums, (0, rank)) + np.pad(sums, (rank, 0))
    result = compare_methods(scores)
    assert result.wilcoxon == pytest.approx((36, 2 * sums[:37].sum() / 2**20))
    assert result.pairs.better.item() == "A" and result.differ("A", "B") and result.groups == []
    assert "A  beats B" in str(result) and compare_methods(SCORES).wilcoxon is None
    assert compare_methods(scores, higher_is_better=False).pairs.better.item() == "B"
    assert not compare_methods(scores, procedure="shaffer").differ("A", "B")


def test_latex_marks_the_best_and_keeps_names_as_text():
    scores = pd.DataFrame({"k = 10%": [0.5, 0.7004], "a&b": [0.6, 0.7], r"\x": [np.nan, 0.1]}, ["[1]", "y_2"])
    assert to_latex(scores).splitlines()[2:8] == [
        r" & k = 10\% & a\&b & \textbackslash{}x \\",
        r"\midrule",
        r"{[}1] & 0.500 & \textbf{0.600} & -- \\",
        r"y\_2 & \textbf{0.700} & \textbf{0.700} & 0.100 \\",
        r"\midrule",
        r"Mean & 0.600 & \textbf{0.650} & -- \\",
    ]
    assert r"y\_2 & 0.7 & 0.7 & \textbf{0.1}" in to_latex(scores, higher_is_better=False, digits=1)
