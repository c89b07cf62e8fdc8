"""Discovery: Fisher's test against SciPy, planted patterns, and the rate of false ones."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import eprc
from eprc.cli import main
from eprc.patterns.fisher import count_cases, fisher_p, holm, least_odds_ratio


def noise(random, n_rows):
    """Three numbers and two categories."""
    X = pd.DataFrame(random.integers(100, size=(n_rows, 3)) + 0.5, columns=["a", "b", "c"])
    return X.assign(d=random.choice(list("pqr"), n_rows), e=random.random(n_rows) < 0.5)


def planted(seed, n_rows=6000):
    """Patterns of one, two and three conditions that raise the risk from 2% to 30%, among 13 columns."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame({f"x{at}": random.normal(size=n_rows) for at in range(9)})
    X = X.assign(**{f"c{size}": random.choice(list("abcde")[:size], n_rows) for size in (2, 3, 4, 5)})
    truth = [X.x0 > 1.7, (X.x1 > 0.8) & (X.c5 == "a"), (X.x2 <= -0.5) & (X.x3 > 0.4) & (X.c3 == "b")]
    return X, random.random(n_rows) < np.where(np.any(truth, axis=0), 0.3, 0.02), np.array(truth)


def columns_of(found, label=None):
    pairs = zip(found.patterns, found.to_frame()["label"], strict=True)
    return [{part.column for part in pattern} for pattern, own in pairs if label in (None, own)]


def test_fisher_agrees_with_scipy():
    random = np.random.default_rng(0)
    tables = np.concatenate([random.integers(most, size=(60, 2, 2)) for most in (3, 30, 3000)])
    expected = [stats.fisher_exact(table, "greater").pvalue for table in tables]
    np.testing.assert_allclose(fisher_p(tables.astype(float)), expected, rtol=1e-8, atol=1e-300)


def test_holm_by_hand():
    np.testing.assert_allclose(holm(np.array([0.04, 0.01, 0.03, 0.6])), [0.09, 0.04, 0.09, 0.6])


@pytest.mark.parametrize("table", [[[18, 42], [80, 2860]], [[9, 0], [5, 40]], [[300, 200], [250, 260]]])
def test_the_odds_ratio_bound_is_near_the_exact_one(table):
    exact = stats.contingency.odds_ratio(table).confidence_interval(0.99, "greater").low
    assert least_odds_ratio(np.array(table, float), 0.01) == pytest.approx(exact, rel=0.15)


def test_twins_of_which_one_is_a_hit_are_one_case():
    random, inside, units = np.random.default_rng(0), np.tile([True, False], 200), np.arange(400) // 2
    hits = [inside == np.repeat(random.random(200) < 0.5, 2) for _ in range(1000)]
    p = fisher_p(np.array([count_cases(hit, inside, ~inside, units) for hit in hits]))
    assert 0.02 < (p <= 0.05).mean() < 0.06


def test_evaluate_tests_each_pattern_in_each_group():
    X, y, _ = planted(0, 2000)
    patterns = eprc.PatternSet.from_patterns(
        ["x0 > 1.7", "x5 > 0"], eprc.Table.from_data(X, y), [True, False]
    )
    table = patterns.evaluate(X, y, by="c2")
    expected = [
        stats.fisher_exact(pd.crosstab(inside[X.c2 == key], hit[X.c2 == key]), "greater").pvalue
        for inside, hit in [(X.x0 > 1.7, y), (X.x5 > 0, ~y)]
        for key in "ab"
    ]
    np.testing.assert_allclose(table["p_value"], expected)
    assert table["p_holm"].min() == pytest.approx(4 * min(expected))
    by_class = patterns.evaluate(X, y, by="c2", sample_weight=np.where(y, 1, 40))
    np.testing.assert_allclose(by_class["p_value"], expected)
    rows = np.arange(2000).repeat(3)
    by_entity = patterns.evaluate(X.iloc[rows], y[rows], by="c2", groups=rows)
    np.testing.assert_allclose(by_entity["p_value"], expected)
    assert "p_value" not in patterns.evaluate(X)


def test_evaluate_takes_a_function_for_a_measure():
    def surplus(a, b, c, d):
        return a - b

    X, y, _ = planted(0, 500)
    patterns = eprc.PatternSet.from_patterns(["x0 > 1"], eprc.Table.from_data(X, y), [True])
    assert patterns.evaluate(X, y, measures=[surplus])["surplus"][0] == np.where(y, 1, -1)[X.x0 > 1].sum()


def test_planted_patterns_are_recovered():
    recovered = 0
    for seed in range(6):
        X, y, truth = planted(seed)
        patterns = eprc.discover(X, y).patterns
        covers = patterns[patterns.is_rare].matches(X).T
        assert len(covers) <= 5
        recovered += sum(any((c & t).sum() >= 0.75 * (c | t).sum() for c in covers) for t in truth)
    assert recovered >= 15


def independent(random):
    return noise(random, 400), random.choice(3, 400, p=[0.1, 0.3, 0.6]), None


def entities(random):
    owner = np.repeat(np.arange(150), random.lognormal(1, 1.2, 150).astype(int) + 1)
    X = noise(random, 150).iloc[owner].assign(c=random.random(len(owner)))
    return X, (random.random(150) < 0.2)[owner], owner


def copies(random):
    rows = np.arange(200).repeat(5)
    return noise(random, 200).iloc[rows], (random.random(200) < 0.3)[rows], None


@pytest.mark.parametrize("make", [independent, entities, copies])
def test_noise_seldom_gives_a_pattern(make):
    tables = [make(np.random.default_rng(seed)) for seed in range(40)]
    assert sum(len(eprc.discover(X, y, 0.1, 2, groups)) > 0 for X, y, groups in tables) <= 4


def test_no_idle_condition_and_no_proxy_joins_a_real_pattern():
    wrong = 0
    for seed in range(30):
        random = np.random.default_rng(seed)
        X = noise(random, 1000)
        X["proxy"] = X.e ^ (random.random(1000) < 0.15)
        found = eprc.discover(X, random.random(1000) < np.where(X.e, 0.5, 0.1), alpha=0.1)
        assert columns_of(found).count({"e"}) == 2
        wrong += len(found) > 2
    assert wrong <= 3


def test_intervals_hold_the_true_odds_ratio_of_weak_patterns():
    held = []
    for seed in range(60):
        random = np.random.default_rng(seed)
        X = noise(random, 500)
        frame = eprc.discover(X, random.random(500) < np.where(X.e, 0.5, 1 / 3), max_length=1).to_frame()
        frame = frame[frame["pattern"].str.startswith("e")]
        held += list((frame["odds_ratio_low"] <= 2) & (2 <= frame["odds_ratio_high"]))
    assert len(held) >= 30 and np.mean(held) >= 0.93


def test_a_pattern_of_rows_is_found_among_entities():
    X, y, _ = planted(0)
    found = eprc.discover(X, y, groups=np.arange(len(X)) // 10)
    assert {"x0"} in columns_of(found, True) and {"x1", "c5"} in columns_of(found, True)


def test_a_riskier_part_of_a_pattern_is_not_explained_by_it():
    random = np.random.default_rng(0)
    X = noise(random, 8000)
    found = eprc.discover(X, random.random(8000) < np.where(X.e, np.where(X.a > 90, 0.8, 0.35), 0.03))
    assert list(map(str, found.patterns[found.patterns.is_rare])) == ["e = true", "a > 90 and e = true"]


def test_every_class_gets_its_patterns_with_true_counts():
    random = np.random.default_rng(0)
    X = noise(random, 1500).set_axis(np.arange(1500) * 2)
    y = X.d.where(random.random(1500) < 0.6, random.choice(list("pqr"), 1500))
    found = eprc.discover(X, y)
    frame = found.to_frame()
    assert sorted(frame["pattern"]) == ['d = "p"', 'd = "q"', 'd = "r"']
    for at, row in frame.iterrows():
        inside, hit = X.d == row["label"], y == row["label"]
        assert (row["rows"], row["hits"]) == (inside.sum(), hit[inside].sum())
        assert (row["rate_with"], row["rate_without"]) == (hit[inside].mean(), hit[~inside].mean())
        assert row["odds_ratio_low"] < row["odds_ratio"] < row["odds_ratio_high"]
        pd.testing.assert_frame_equal(found.rows(at), X[inside])
    assert frame["pattern"][0] in repr(found) and len(found.plot().get_yticklabels()) == 3


def test_gaps_ranges_and_ordered_categories():
    random = np.random.default_rng(0)
    X = noise(random, 6000)
    X["c"] = X.c.mask(random.random(6000) < 0.1)
    X["d"] = pd.Categorical(X.d, list("pqr"), ordered=True)
    risky = X.c.isna() | (X.a.between(40, 60) & (X.d >= "q"))
    patterns = eprc.discover(X, random.random(6000) < np.where(risky, 0.7, 0.05)).patterns
    assert set(map(str, patterns[patterns.is_rare])) == {"c is missing", '40 < a <= 60 and d in {"q", "r"}'}


def test_it_says_when_nothing_is_real():
    for X in (noise(np.random.default_rng(0), 100), pd.DataFrame({"same": np.ones(100)})):
        found = eprc.discover(X, np.arange(100) % 2)
        assert repr(found).startswith("No pattern") and found.to_frame().empty
        assert "No pattern" in found.plot().texts[0].get_text()
    assert "'same' (constant)" in repr(found)


def test_users_text_is_escaped():
    X = pd.DataFrame({"tag": ["<script>", "plain"] * 50})
    assert "<script>" not in eprc.discover(X, X.tag)._repr_html_()


def test_bad_input_is_named():
    X, y = noise(np.random.default_rng(0), 100), np.arange(100) % 2
    with pytest.raises(ValueError, match="alpha"):
        eprc.discover(X, y, alpha=5)
    with pytest.raises(ValueError, match="one case or entity"):
        eprc.discover(X, y, groups=y)


def test_the_command_prints_and_writes_what_discover_finds(tmp_path, capsys):
    X, y, _ = planted(0, 3000)
    X = X.round(2).assign(who=[f"P{at // 2}" for at in range(3000)])
    file, out = tmp_path / "rows.csv", tmp_path / "found.csv"
    X.assign(sick=y).to_csv(file, index=False)
    assert (
        main(["discover", str(file), "--target", "sick", "--group", "who", "--ban", "x1", "--out", str(out)])
        == 0
    )
    found = eprc.discover(X, y, groups="who", ban=["x1"])
    assert len(found) and capsys.readouterr().out.strip() == repr(found)
    pd.testing.assert_frame_equal(pd.read_csv(out), found.to_frame(), check_dtype=False)
    assert main(["discover", str(file), "--target", "sick", "--out", str(file)]) == 1
