"""The parts of the search, each against brute force or another library."""

from itertools import pairwise, product

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit, log_expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from eprc.estimates.goals import Goal
from eprc.patterns import PatternSet
from eprc.patterns.bounds import against_monotone, between
from eprc.patterns.conditions import Pattern
from eprc.patterns.cover import plain_cover
from eprc.scorecard.objective import RIDGE, Draft, Objective, aim
from eprc.scorecard.points import fit_worths, whole_points
from eprc.scorecard.settings import open_steps
from eprc.scorecard.sizes import bits
from eprc.search.axes import natural_order
from eprc.search.beam import Beam
from eprc.search.evidence import design_effects
from eprc.search.sample import Pool, evenly, thin
from eprc.search.smooth import smooth_odds
from eprc.search.teacher import distil
from eprc.search.trees import boosted_odds, forest_odds
from eprc.table import Table
from eprc.table.grid import round_cuts, roundest


def every_signature(n_lines):
    return np.vstack([np.ones(2**n_lines), bits(np.arange(2**n_lines), n_lines).T])


@pytest.mark.parametrize("seed", range(4))
def test_worths_reach_the_least_loss_that_scipy_finds(seed):
    random = np.random.default_rng(seed)
    design, mass, prior = (
        every_signature(5),
        random.exponential(10, (2, 32)) ** 1.5,
        np.append(0, random.random(5)),
    )

    def loss(values):
        logs = log_expit(np.outer([-1, 1], values @ design))
        return 3 * ((values - prior)[1:] ** 2).sum() / 2 - (mass * logs).sum()

    fit = fit_worths(design, mass, 3, prior=prior, tolerance=1e-6)
    theirs = minimize(loss, np.zeros(6), bounds=[(None, None)] + [(0, None)] * 5)
    assert fit.loss == pytest.approx(loss(fit.values)) and fit.loss == pytest.approx(theirs.fun, abs=2e-3)
    assert (fit.values[1:] >= 0).all()


def test_worths_equal_a_logistic_regression_and_gains_a_refit():
    random = np.random.default_rng(0)
    covers = random.random((3000, 4)) < 0.3
    y = random.random(3000) < expit(covers @ [1, 2, 0.5, 1.5] - 3)
    design, mass = np.vstack([np.ones(3000), covers.T]), np.array([~y, y], float)
    fit = fit_worths(design, mass, 0.5, tolerance=1e-8)
    theirs = LogisticRegression(C=2, tol=1e-9).fit(covers, y)
    assert np.allclose(fit.values, [*theirs.intercept_, *theirs.coef_[0]], atol=1e-3)
    lost = [fit_worths(np.delete(design, at, axis=0), mass, 0.5).loss - fit.loss for at in range(1, 5)]
    assert fit.gains == pytest.approx(lost, rel=0.15)


@pytest.mark.parametrize("seed", range(3))
def test_small_points_are_nearly_the_best_that_brute_force_finds(seed):
    random, design = np.random.default_rng(seed), every_signature(4)
    values = np.append(-3, random.uniform(0.4, 2.5, 4))
    mass = random.uniform(50, 500, 16) * np.array([expit(-values @ design), expit(values @ design)])

    def loss(points):
        return fit_worths(np.array([design[0], points @ design[1:]]), mass, 1e-6, tolerance=1e-6).loss

    points = whole_points(fit_worths(design, mass, 1e-6, tolerance=1e-6), 4, np.array([0, 0, 1, 2]))[0]
    best = min(loss(np.array(own)) for own in product([1, 2, 3, 4], repeat=4) if own[0] + own[1] <= 4)
    assert points.min() >= 1 and max(points[0] + points[1], *points) <= 4
    assert loss(points) - best < 0.02 * (loss(np.zeros(4)) - best)


def mixed_table(seed, n_rows=1500):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "amount": np.where(random.random(n_rows) < 0.1, np.nan, random.lognormal(4, 1, n_rows)),
            "flag": random.integers(2, size=n_rows),
            "web": random.random(n_rows) < 0.4,
            "shop": random.choice([*"abcdefg", None], n_rows),
            "code": pd.Categorical(np.minimum(random.geometric(0.1, n_rows), 40)),
            "grade": pd.Categorical(random.choice(list("ABCDEFG"), n_rows), list("ABCDEFG"), ordered=True),
        }
    )
    y = random.random(n_rows) < expit(np.log(X.amount.fillna(50)) + X.flag + (X.shop == "c") - 7)
    return Table.from_data(X, y, kinds={"code": "category"})


def sample_of(table):
    return Pool(table, 0).sample()


@pytest.mark.parametrize("seed", range(2))
def test_every_line_in_codes_matches_the_same_rows_as_its_text(seed):
    table, random = mixed_table(seed), np.random.default_rng(seed)
    sample = sample_of(table)
    known, lines = sample.conditions, [(at,) for at in range(len(sample.conditions))]
    lines += [(at, random.choice(np.flatnonzero(known.may_join((at,), 2)))) for (at,) in lines]
    assert {known.axis[at] for (at, *_) in lines if sample.coded.cover((at,)).any()} == set(range(6))
    for line in lines:
        if (cover := sample.coded.cover(line)).any():
            (pattern,) = PatternSet.from_patterns([str(known.pattern(line, table))], table)
            assert (plain_cover(pattern, table)[sample.rows] == cover).all(), pattern


@pytest.mark.parametrize("n_lines", [2, 16])
def test_histograms_give_the_gain_of_every_condition(n_lines):
    table = mixed_table(0)
    objective = Objective(sample_of(table), PatternSet.from_patterns([], table), Goal())
    card, coded = Draft.of(objective, [], objective.design), objective.coded
    for at in range(5, 5 + 7 * n_lines, 7):
        card = card.plus((at,))
    total, chance, design = objective.mass.sum(axis=0, dtype=float), card.fit.chance, card.design
    gradient, hessian = objective.mass[1] - total * chance, total * chance * (1 - chance)
    expected, inverse = [], np.linalg.inv(card.fit.hessian)
    for at in range(len(objective.conditions)):
        cover = coded.cover((20, at))
        shared, slope = design @ (hessian * cover), max(gradient @ cover, 0)
        own = max(1.001 * hessian @ cover - shared @ inverse @ shared, 0) + RIDGE
        expected.append((own + slope) * np.log1p(slope / own) - slope)
    assert card.gains((20,)) == pytest.approx(expected, abs=2e-3) and max(expected) > 0.1


def test_the_beam_finds_the_best_pair_of_all():
    sample = sample_of(mixed_table(0, 600))
    known, worth = sample.conditions, np.where(sample.rare, 1, -0.15) * sample.weights
    covers = np.array([sample.coded.cover((at,)) for at in range(len(known))])

    def judge(line):
        sums = covers @ (worth * sample.coded.cover(line))
        return sums, sums[None]

    beam = Beam(known, judge, lambda line: True, 2)
    beam.grow(3)
    beam.polish(beam.best)
    pairs = np.where(known.axis[:, None] != known.axis, covers * worth @ covers.T, 0)
    assert beam.score >= pairs.max() - 1e-6 and beam.score == pytest.approx(
        worth @ sample.coded.cover(beam.best)
    )


@pytest.mark.parametrize("seed", range(5))
def test_open_steps_keep_the_bands_to_one_turn(seed):
    known, random, lines = sample_of(mixed_table(0, 300)).conditions, np.random.default_rng(seed), []
    while len(steps := np.flatnonzero(open_steps(known, lines, 60) & known.numeric & (known.axis == 0))):
        lines.append((random.choice(steps),))
    codes = np.arange(1, known.axes[0].size)
    points = sum(random.random() * ((known.low[at] <= codes) & (codes < known.high[at])) for (at,) in lines)
    moves = [np.sign(move) for move in np.diff(points) if abs(move) > 1e-9]
    assert len(lines) > 3 and sum(before != after for before, after in pairwise(moves)) <= 1


def test_draws_follow_the_sizes_and_keep_the_totals():
    random = np.random.default_rng(0)
    sizes, labels = random.exponential(size=5000), (np.arange(5000) < 100).astype(int)
    assert (
        np.abs(np.bincount(evenly(sizes[:50], 1000, random)) - 1000 * sizes[:50] / sizes[:50].sum()).max() < 2
    )
    rows, chance = thin(labels, sizes, np.array([500, 500]), random)
    assert np.bincount(labels[rows]) == pytest.approx([500, 100], abs=2)
    assert (sizes[rows] / chance).sum() == pytest.approx(sizes.sum(), rel=0.01)


def test_a_large_table_is_sampled_by_hardness_at_its_true_base_rate():
    random = np.random.default_rng(0)
    X = random.normal(size=(150_000, 3))
    y = random.random(len(X)) < expit(3 * X[:, 0] - 8)
    sample = sample_of(Table.from_data(X, y))
    assert len(sample.rows) < 10_000 and X[sample.rows[sample.labels == 0], 0].mean() > 0.2
    assert np.average(sample.labels, weights=sample.weights) == pytest.approx(y.mean(), rel=0.03)
    assert np.average(X[sample.rows, 0], weights=sample.weights) == pytest.approx(0, abs=0.05)


def test_only_a_column_that_entities_share_has_a_design_effect():
    random = np.random.default_rng(0)
    units = np.repeat(np.arange(500), 12)
    codes = np.array([random.integers(9, size=500)[units], random.integers(9, size=6000)])
    assert design_effects(units, codes, (random.random(500) < 0.1)[units]) == pytest.approx([12, 1], abs=0.3)


def test_every_teacher_learns_a_ring():
    random = np.random.default_rng(0)
    numbers = random.normal(size=(2, 2000)).astype(np.float32)
    y, codes = (numbers**2).sum(axis=0) > 4, (numbers * 4 + 16).clip(0, 31).astype(np.uint8)
    sides = 1.0 * y[:1000], 1.0 * ~y[:1000]
    assert roc_auc_score(y[1000:], forest_odds(codes, *sides, 30, random)) > 0.98
    assert roc_auc_score(y[1000:], boosted_odds(codes, *sides, 30, random)[1000:]) > 0.98
    assert roc_auc_score(y[1000:], smooth_odds(numbers, *sides, random)) > 0.98


def test_copies_keep_the_true_base_rate():
    table = mixed_table(1)
    mass = distil(sample_of(table), 0.5, np.random.default_rng(0)).mass.sum(axis=1)
    assert mass[1] / mass.sum() == pytest.approx(table.labels.mean(), rel=0.05)


def test_a_wider_goal_aims_the_search_at_lower_odds():
    sample = sample_of(mixed_table(0))
    goals = Goal(alert_budget=0.005), Goal(alert_budget=0.1), Goal(min_recall=0.98)
    assert (np.diff([np.divide(*aim(sample, goal))[0] for goal in goals]) < 0).all()


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (899.2, 903.7, 900),
        (937.41, 937.62, 937.5),
        (10, 11, 10),
        (-0.3, 0.2, 0),
        (0.29, 0.31, 0.3),
        (2e-9, 2.9e-9, 2e-9),
    ],
)
def test_the_roundest_number_in_a_gap(low, high, expected):
    assert roundest(low, high) == expected


@pytest.mark.parametrize("scale", [1e-6, 1, 1e9])
def test_the_grid_is_round_and_nearly_the_same_for_other_rows(scale):
    draws = np.random.default_rng(0).lognormal(4, 1, (2, 3000)) * scale
    first, second = (set(round_cuts(values, np.ones(3000))[0]) for values in draws)
    assert all(float(f"{cut:.2g}") == cut for cut in first) and len(first & second) > 0.8 * len(first) > 15


def test_whole_numbers_are_cut_at_whole_numbers_and_single_precision_between_values():
    assert round_cuts(np.arange(3.0, 16).repeat(9), np.ones(117))[0].tolist() == list(range(3, 15))
    tenths = np.arange(1, 9).repeat(9) / 10
    cuts = round_cuts(tenths.astype(np.float32), np.ones(72))[0]
    assert (cuts.searchsorted(tenths) == cuts.searchsorted(tenths.astype(np.float32))).all() and len(
        cuts
    ) == 7


def test_bounds_are_written_as_a_reader_would():
    table = mixed_table(0)
    assert str(between(table, "flag", low=0)) == "flag = 1"
    assert str(between(table, "flag", low=0, monotone=True)) == "flag >= 1"
    assert str(between(table, "amount", low=np.nextafter(90, 0), high=200)) == "90 <= amount <= 200"
    ranged = Pattern([between(table, "amount", 90, 200)])
    assert against_monotone(ranged, +1, {"amount": +1}, table.schema) == list(ranged)


def test_numbered_names_keep_their_order():
    names = ["10+ years", "2 years", "< 1 year", "1 year", "unknown"]
    assert natural_order(names).tolist() == [2, 3, 1, 0, 4] and natural_order(["web", "shop", "3D"]) is None
