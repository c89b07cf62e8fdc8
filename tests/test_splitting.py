import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.tree import DecisionTreeClassifier

from eprc.evaluation import DOBSCV


def mixed_table(seed, n=47):
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"x": random.random(n), "z": 1e6 * random.random(n), "shop": random.choice([*"abc"], n)})
    X.loc[random.random(n) < 0.1, "z"] = np.nan
    X.loc[random.random(n) < 0.1, "shop"] = None
    return X, np.repeat(["ok", "late", "fraud"], [n - 20, 12, 8])


def plain_folds(X, y, n_splits, seed):
    rows, spans = X.to_dict("records"), {name: X[name].max() - X[name].min() for name in "xz"}

    def gap(name, a, b):
        if pd.isna(a) or pd.isna(b):
            return 1
        return abs(a - b) / spans[name] if name in spans else a != b

    def distance(a, b):
        return sum(gap(name, rows[a][name], rows[b][name]) ** 2 for name in X)

    dealt, shuffled = [], np.random.RandomState(seed).permutation(len(y))
    for label in dict.fromkeys(y):
        left = [row for row in shuffled if y[row] == label]
        while left:
            first = left.pop(0)
            dealt += [first, *sorted(left, key=lambda row: distance(first, row))[: n_splits - 1]]
            left = [row for row in left if row not in dealt]
    return [dealt.index(row) % n_splits for row in range(len(y))]


@pytest.mark.parametrize("seed", range(6))
def test_folds_equal_the_plain_version_and_are_stratified(seed):
    X, y = mixed_table(seed)
    folds = DOBSCV(2 + seed, random_state=seed).assign(X, y)
    assert list(folds) == plain_folds(X, y, 2 + seed, seed)
    sizes = pd.crosstab(folds, y)
    assert (sizes.max() - sizes.min()).max() <= 1 and np.ptp(np.bincount(folds)) <= 1


def test_integer_categories_infinities_and_constants():
    X, y = mixed_table(0)
    coded = X.assign(shop=X.shop.map({"a": 1, "b": 2, "c": 900}).astype("category"), constant=3)
    assert list(DOBSCV().assign(coded, y)) == list(DOBSCV().assign(X, y))
    assert set(DOBSCV().assign(X.assign(x=X.x.where(X.x < 0.9, np.inf), empty=np.nan), y)) == set(range(5))


def test_it_serves_scikit_learn():
    X, y = np.arange(40.0)[:, None], np.arange(40) < 10
    assert cross_val_score(DecisionTreeClassifier(), X, y, cv=DOBSCV(4)).shape == (4,)
    assert sorted(np.concatenate([test for _, test in DOBSCV().split(X, y)])) == list(range(40))


def test_limits_are_explained():
    X, y = np.arange(40.0)[:, None], np.arange(40) < 3
    with pytest.warns(UserWarning, match="only 3 rows"):
        DOBSCV().assign(X, y)
    with pytest.raises(ValueError, match="max_class_rows"):
        DOBSCV(max_class_rows=30).assign(X, y)
    with pytest.raises(ValueError, match="at least 2"):
        DOBSCV(1)
    with pytest.raises(ValueError, match="groups"):
        list(DOBSCV().split(X, y, groups=y))
    with pytest.raises(ValueError, match="continuous"):
        DOBSCV().assign(X, X[:, 0] / 7)
