from itertools import pairwise

import numpy as np
import pytest
from joblib import parallel_config
from oracles import matches, random_table
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from eprc import ForestMiner, PBC4cipClassifier, Table, datasets
from eprc.mine.trees import IS_LEAF, PARENT, grow_trees
from eprc.table.bins import bin_table


def hellinger(branches, y, weights):
    def distance(own):
        shares = np.array(
            [[weights @ (rows & side) / (weights @ side) for side in (own, ~own)] for rows in branches]
        )
        return np.sqrt((np.diff(np.sqrt(shares)) ** 2).sum())

    node = np.any(branches, axis=0)
    y, weights, branches = y[node], weights[node], [rows[node] for rows in branches]
    return max(distance(y == label) for label in np.unique(y))


def every_split(X, rows, weights):
    """Each way to split some rows, as the masks of its branches, from the table's own values."""
    for name, column in X.items():
        known, lacking = rows & column.notna().to_numpy(), rows & column.isna().to_numpy()
        values = column[known].drop_duplicates().sort_values().tolist()
        lefts = [known]
        if name in ("amount", "visits", "size"):
            lefts += [known & (column <= low).to_numpy() for low, _ in pairwise(values)]
        elif len(values) == 2 or len(values) < weights @ known:
            lefts += [known & (column == value).fillna(False).to_numpy(bool) for value in values]
        for left in lefts:
            yield [branch for branch in (left, known & ~left, lacking) if branch.any()]


def best_trees(X, y, weights, rows, leaves):
    """Whether these leaves come from splitting the rows by a best split every time. Ties allow several trees."""
    splits = list(every_split(X, rows, weights)) if len(set(y[rows])) > 1 and weights @ rows > 2 else []
    merits = [hellinger(split, y, weights) for split in splits]
    if max(merits, default=0) < 1e-6:
        return rows.tobytes() in leaves
    best = (split for split, merit in zip(splits, merits, strict=True) if merit > max(merits) - 1e-9)
    return any(all(best_trees(X, y, weights, branch, leaves) for branch in split) for split in best)


@pytest.mark.parametrize("seed", range(10))
def test_a_tree_on_all_columns_equals_brute_force(seed):
    X, y = random_table(seed, 260 if seed == 0 else 50, n_classes=2 + seed % 2)
    weights = np.random.default_rng(seed).integers(1, 4 if seed > 5 else 2, len(y))
    patterns = ForestMiner(n_trees=1, max_features=5, random_state=seed)(Table.from_data(X, y, weights))
    covers = matches(patterns, X).T
    assert (covers.sum(axis=0) == 1).all()
    assert best_trees(X, y, weights, np.ones(len(y), bool), {cover.tobytes() for cover in covers})


@pytest.mark.parametrize("seed", range(4))
def test_a_forest_has_true_counts_relative_labels_and_no_repeats(seed):
    X, y = random_table(seed, 80, n_classes=2 + seed % 2)
    table = Table.from_data(X, y)
    patterns = ForestMiner(n_trees=30, max_depth=4, random_state=seed)(table)
    counts = np.array([matches(patterns, X)[y == label].sum(axis=0) for label in table.classes]).T
    assert (patterns.counts == counts).all() and patterns.lengths.max() <= 4
    assert np.allclose(patterns.weights, (counts / table.counts).max(axis=1))
    assert len(set(patterns)) == len(patterns) > 30


def test_batches_and_threads_change_nothing():
    table = Table.from_data(*random_table(0, 400))
    one, three = (ForestMiner(random_state=0, n_jobs=n_jobs)(table).to_frame() for n_jobs in (1, 3))
    assert one.equals(three)


def test_pbc4cip_is_the_same_under_the_multiprocessing_backend():
    X, y = random_table(0, 200)
    alone = PBC4cipClassifier(10, random_state=0).fit(X, y)
    with parallel_config(backend="multiprocessing"):
        shared = PBC4cipClassifier(10, random_state=0, n_jobs=2).fit(X, y)
    assert shared.patterns_.to_frame().equals(alone.patterns_.to_frame())


def gini(a, b, c, d):
    return -a * b / (a + b) - c * d / (c + d)


@pytest.mark.parametrize(("ours", "theirs"), [("gain", "entropy"), ("gini", "gini"), (gini, "gini")])
def test_a_criterion_agrees_with_scikit_learn(ours, theirs):
    from sklearn.tree import DecisionTreeClassifier

    random = np.random.default_rng(0)
    X = random.normal(size=(200, 4))
    y = X[:, 0] * X[:, 1] + X[:, 2] + random.normal(size=200) > 1
    trees = grow_trees(bin_table(Table.from_data(X, y)), np.array([0]), 4, max_depth=3, criterion=ours)
    rival = DecisionTreeClassifier(criterion=theirs, max_depth=3, random_state=0).fit(X, y).tree_
    assert sorted(trees.counts.sum(axis=1)) == sorted(rival.n_node_samples)
    assert trees.counts[trees.nodes[:, IS_LEAF] == 1].sum() == 200 and (trees.nodes[:, PARENT] < 0).sum() == 1


@pytest.mark.parametrize("seed", range(4))
def test_a_function_takes_the_split_with_the_best_branch_for_any_class(seed):
    def jaccard(rows, own):
        return weights @ (rows & own) / (weights @ (rows | own))

    X, y = random_table(seed, 60, n_classes=2 + seed % 2)
    weights = np.random.default_rng(seed).uniform(1, 2, len(y)) if seed > 1 else np.ones(len(y))
    stump = ForestMiner(1, 5, 1, lambda a, b, c, d: a / (a + b + c))(Table.from_data(X, y, weights))
    branches = [rows for split in every_split(X, y >= 0, weights) if len(split) > 1 for rows in split]
    best, taken = (
        max(jaccard(rows, y == label) for rows in among for label in set(y))
        for among in (branches, matches(stump, X).T)
    )
    assert taken == pytest.approx(best)


def test_a_criterion_that_fails_says_why():
    table = Table.from_data(*random_table(0, 60))
    with pytest.raises(KeyError, match="typo"):
        ForestMiner(criterion=lambda a, b, c, d: {}["typo"], n_jobs=2)(table)
    with pytest.raises(ValueError, match="an array as long"):
        ForestMiner(criterion=lambda a, b, c, d: a.sum())(table)
    with pytest.raises(ValueError, match="a function or one of"):
        ForestMiner(criterion="entropy")


def test_the_papers_pbc4cip_is_built_from_the_selected_patterns():
    X, y = random_table(0, 150)
    patterns = PBC4cipClassifier.from_paper(n_trees=20, random_state=0).fit(X, y).patterns_
    mined = ForestMiner(20, random_state=0)(Table.from_data(X, y))
    assert np.bincount(patterns.labels).tolist() == np.ceil(np.bincount(mined.labels) / [10, 1]).tolist()
    assert np.allclose(np.bincount(patterns.labels, patterns.weights), 1 - np.bincount(y) / len(y))


def test_mean_accuracy_on_the_shared_folds(data_folder):
    from sklearn.metrics import balanced_accuracy_score

    from eprc import ByClass, PBC4cipVote
    from eprc.patterns import scores

    figures = []
    for name in datasets.KEEL_SETS:
        (X, y), folds = datasets.load(name), datasets.load_folds(name)
        for fold in range(5):
            table, held = Table.from_data(X[folds != fold], y[folds != fold]), folds == fold
            mined = ForestMiner(random_state=0)(table)
            voted = PBC4cipVote()(mined, table)
            figures.append(
                [
                    balanced_accuracy_score(y[held], scores.predict(kept, X[held]))
                    for kept in (voted, ByClass(0.10)(voted, table))
                ]
            )
    assert (np.mean(figures, axis=0) >= [0.872, 0.868]).all()


# The rows that the authors' package (pbc4cip 0.0.0.8, 150 Hellinger trees) flagged on the stored folds.
FLAGGED_BY_THE_AUTHORS = {
    "glass4": "83 94 103 128 129 130 141 143 163 164 166 167 168 169 170 171 172 173 174 175 182 184 187 188 190 "
    "191 207",
    "ecoli4": "21 133 154 248 253 259 260 261 263 265 266 267 268 269 270 271 272 273 274 275 276 277 278 282 283 "
    "287 291 317 329",
}


@pytest.mark.filterwarnings("ignore:Left out")
@pytest.mark.parametrize("name", FLAGGED_BY_THE_AUTHORS)
def test_pbc4cip_flags_nearly_the_rows_that_the_authors_package_does(data_folder, name):
    """Both are random: on glass4, two runs of the package differ in two rows."""
    (X, y), folds = datasets.load(name), PredefinedSplit(datasets.load_folds(name))
    ours = np.flatnonzero(cross_val_predict(PBC4cipClassifier(random_state=0), X, y, cv=folds) == "positive")
    assert len(set(ours) ^ set(map(int, FLAGGED_BY_THE_AUTHORS[name].split()))) <= 5
