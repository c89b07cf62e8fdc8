import numpy as np
import pandas as pd
import pytest
from oracles import labelled, matches, random_table
from sklearn.metrics import balanced_accuracy_score, f1_score

import eprc
from eprc import Pattern, PatternSet, Table
from eprc.mine.items import find_items
from eprc.patterns import scores
from eprc.patterns.unseen import oriented
from eprc.refine import tuning


def test_the_example_in_section_3_of_the_paper():
    """V11 and V33 are the best values of A1 and A3, so e4 has two offspring, of which e1 exists already."""
    rare = [("V11", "V33")] * 4 + [("V11", "V34"), ("V13", "V34"), ("V13", "V33")]
    major = [("V12", "V31")] * 20 + [("V13", "V34")] * 10
    X = pd.DataFrame(rare + major, columns=["A1", "A3"])
    X["A2"], X["A4"], X["A5"] = (
        ["V21", "V22"] * 18 + ["V21"],
        ["V44"] * 27 + ["V41"] * 10,
        ["V55"] * 27 + ["V51"] * 10,
    )
    table = Table.from_data(X, [1] * 7 + [0] * 30)
    e1, e4, new = (
        f"A1 = '{a1}' and A3 = '{a3}' and A4 = 'V44' and A5 = 'V55'"
        for a1, a3 in [("V11", "V34"), ("V13", "V34"), ("V13", "V33")]
    )

    assert set(eprc.generate(PatternSet.from_patterns([e4], table, [1]), table)) == set(
        map(eprc.parse_pattern, [e4, e1, new])
    )
    both = eprc.generate(PatternSet.from_patterns([e1, e4], table, [1, 1]).reweigh([0.3, 0.2]), table)
    weights = dict(zip(both, both.weights, strict=True))
    assert len(both) == len(weights) == 4  # the fourth is e1's own offspring
    assert weights[eprc.parse_pattern(e1)] == 0.3 and weights[eprc.parse_pattern(new)] == 0.2


def item_growth(item, label, X, y, rare):
    cover, one_row = matches([[item]], X)[:, 0], 1 / (y == rare).sum()
    return (cover[y == label].mean() + one_row) / (cover[y != label].mean() + one_row)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    "miner", [eprc.EmergingMiner(0.05, 0.03), eprc.ForestMiner(4, random_state=0)], ids=["emerging", "forest"]
)
def test_the_stages_equal_plain_python(miner, seed):
    X, y = random_table(seed, 80, n_classes=2 + seed % 2)
    table = Table.from_data(X, y)
    mined, rare = miner(table), table.rare
    items = [item for item in find_items(table).conditions if matches([[item]], X)[y == rare].sum() >= 2]
    best = {
        item.column: item
        for item in sorted(
            reversed(items),
            key=lambda item: (item_growth(item, rare, X, y, rare), matches([[item]], X)[y == rare].sum()),
        )
    }
    inherited = {}
    for pattern, weight in zip(mined[mined.is_rare], mined.weights[mined.is_rare], strict=True):
        for part in pattern:
            child = Pattern([*(other for other in pattern if other != part), best.get(part.column, part)])
            if child not in set(mined):
                inherited[child] = max(weight, inherited.get(child, 0))
    generated = eprc.generate(mined, table)
    children = generated[len(mined) :]
    assert inherited and dict(zip(children, children.weights, strict=True)) == inherited
    assert (children.counts[:, rare] == matches(children, X)[y == rare].sum(axis=0)).all()
    recounted = eprc.generate(mined, table, inherit=False)
    assert np.allclose(recounted.weights, recounted.support)

    growth = {
        (part, label): item_growth(part, label, X, y, rare)
        for part in generated.conditions
        for label in set(y)
    }
    expected = {
        (pattern, label)
        for pattern, label in labelled(generated)
        if np.mean([growth[part, label] for part in pattern]) >= (1.41 if label == rare else 1.23)
    }
    assert labelled(eprc.prune(generated, table, 1.41, 1.23)) == expected
    assert np.allclose(
        eprc.boost(generated, 2.5).weights, generated.weights * np.where(generated.labels == rare, 2.5, 1)
    )


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("smoothing", [0, 1])
def test_every_tuned_setting_equals_a_plain_fit(n_classes, smoothing):
    table, miner = Table.from_data(*random_table(0, 300, n_classes)), eprc.EmergingMiner()
    _, results = tuning.Tuner(n_splits=1, smoothing=smoothing, random_state=0)(miner, miner(table), table)
    part, held = map(table.take, *tuning.tuning_splits(table, 1, 0))
    assert 0.28 < len(held) / 300 < 0.32 and len(part) + len(held) == 300
    assert np.isfinite(results).all(axis=None)
    mined = miner(part)
    for row in results.sample(30, random_state=0).itertuples():
        pruned = eprc.prune(mined, part, row.rare_threshold, row.major_threshold, smoothing)
        predicted = scores.predict(eprc.boost(pruned, row.boost), held)
        assert row.weighted_accuracy == pytest.approx(balanced_accuracy_score(held.labels, predicted))
        assert row.f_measure == pytest.approx(f1_score(held.labels == held.rare, predicted == held.rare))


@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_tuning_undoes_any_lopsidedness_and_the_boost_is_on_no_edge(factor):
    table = Table.from_data(*eprc.example.machines(3000, share=0.1))
    written = ["vibration > 5.5", "vibration > 4.5", "vibration <= 5.5", "heat > 0"]

    def miner(rows):
        return eprc.boost(PatternSet.from_patterns(written, rows, ["failed"] * 2 + ["working"] * 2), factor)

    (*_, chosen), results = tuning.Tuner(0, 0, random_state=0)(miner, miner(table), table)
    assert results.boost.min() < chosen < results.boost.max()
    flagged = scores.rare_score(eprc.boost(miner(table), chosen), table) > 0
    assert (flagged == miner(table).matches(table)[:, 0]).all()


def test_tuning_holds_back_whole_entities_and_later_rows():
    X, y = random_table(0, 300)
    groups = np.arange(300) // 5
    for n_splits in (1, 6):
        splits = tuning.tuning_splits(Table.from_data(X, y, groups=groups), n_splits, 0)
        assert len(splits) == n_splits
        assert not any(set(groups[train]) & set(groups[test]) for train, test in splits)
        splits = tuning.tuning_splits(Table.from_data(X, y, time=np.arange(300)), n_splits, 0)
        assert len(splits) == min(n_splits, 3) and all(train.max() < test.min() for train, test in splits)


def test_tuning_on_few_rare_rows_keeps_what_generation_gained():
    """With ten rare training rows and jumping patterns, generation is the whole gain."""
    X, y = eprc.datasets.load("vehicle2")
    rare, untuned = (y == "positive").to_numpy(), {"rare_threshold": 0, "major_threshold": 0, "boost": 1}
    ways, figures = [{"generation": None, **untuned}, untuned, {}], []
    for seed in range(8):
        random, train = np.random.default_rng(seed), np.zeros(len(y), bool)
        for rows, size in [(rare, 10), (~rare, 400)]:
            train[random.choice(np.flatnonzero(rows), size, replace=False)] = True
        models = (eprc.EPRCClassifier(max_background=0, random_state=seed, **way) for way in ways)
        figures.append(
            [balanced_accuracy_score(y[~train], m.fit(X[train], y[train]).predict(X[~train])) for m in models]
        )
    cep, generated, tuned = np.mean(figures, axis=0)
    assert generated > cep + 0.02 and tuned > cep + 0.8 * (generated - cep)


def test_the_papers_settings_use_raw_rates_pure_cuts_and_no_boost_under_one():
    X, y = random_table(0, 200)
    table = Table.from_data(X, y)
    model = eprc.EPRCClassifier.from_paper(rare_threshold=1.3, major_threshold=1.2, boost=2).fit(X, y)
    mined = eprc.EmergingMiner(max_background=0, max_length=6, min_columns=0)(table)
    items = find_items(table, min_columns=0).conditions
    covers = dict(zip(items, matches([[item] for item in items], X).T, strict=True))

    def raw(item, label):
        with np.errstate(divide="ignore"):
            return covers[item][y == label].mean() / covers[item][y != label].mean()

    best = {item.column: item for item in sorted(items, key=lambda item: raw(item, 1))}
    children = {
        (Pattern([*(other for other in pattern if other != part), best[part.column]]), 1)
        for pattern in mined[mined.is_rare]
        for part in pattern
    }
    expected = {
        (oriented(eprc.PatternSet.from_patterns([pattern], table), table)[0], label)
        for pattern, label in labelled(mined) | children
        if np.mean([raw(part, label) for part in pattern]) >= (1.3 if label else 1.2)
    }
    assert children - labelled(mined) and labelled(model.patterns_) == expected

    tuned = eprc.EPRCClassifier.from_paper(random_state=0).fit(X, y)
    results = tuned.tuning_results_.set_index(["rare_threshold", "major_threshold", "boost"]).objective
    assert tuned.tuning_results_.boost.min() >= 1
    assert results[tuned.rare_threshold_, tuned.major_threshold_, tuned.boost_] == results.max()


@pytest.mark.parametrize(
    ("name", "floors"), [("sick", (0.94, 0.74)), ("disease", (0.57, 0.10)), ("insurance", (0.635, 0.20))]
)
def test_the_default_keeps_its_floors_on_the_papers_splits(data_folder, name, floors):
    train, (X, y) = eprc.datasets.load_split(name)
    figures = []
    for seed in range(5):
        model = eprc.EPRCClassifier(random_state=seed).fit(*train)
        predicted, tried = model.predict(X), model.tuning_results_.boost
        figures.append(
            [balanced_accuracy_score(y, predicted), f1_score(y, predicted, pos_label=model.pos_label_)]
        )
        assert tried.min() < model.boost_ < tried.max()
    assert (np.mean(figures, axis=0) >= floors).all(), np.mean(figures, axis=0)


def test_eprc_mines_once_for_each_split_and_tunes_only_what_is_not_given():
    sizes = []

    class Counting(eprc.EPRCClassifier):
        def _mine(self, table):
            sizes.append(table.mass.sum())
            return super()._mine(table)

    X, y = random_table(0, 300)
    model = Counting(n_splits=2, major_threshold=1.1, random_state=0).fit(X, y)
    assert len(sizes) == 3 and sizes[0] == 300
    assert set(model.tuning_results_.major_threshold) == {1.1} == {model.major_threshold_}
    assert model.boost_ in set(model.tuning_results_.boost) and len(model.tuning_results_) > 50

    fixed = Counting(rare_threshold=model.rare_threshold_, major_threshold=1.1, boost=model.boost_).fit(X, y)
    assert len(sizes) == 4 and fixed.tuning_results_.empty
    assert fixed.patterns_.to_frame().equals(model.patterns_.to_frame())
