import importlib
import os
import shutil
import sqlite3
import subprocess
import sys
import time
import warnings
from collections import Counter
from functools import partial

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import make_classification
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import StratifiedKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from eprc import ByClass, Covering, ForestMiner, PatternClassifier, PBC4cipClassifier
from eprc.evaluation import Dataset, run_study, score_table
from eprc.evaluation import fingerprint as fingerprints
from eprc.evaluation.fingerprint import fingerprint

TIMES = ["fit_seconds", "predict_seconds"]
METHODS = {"tree": DecisionTreeClassifier(max_depth=2, random_state=0), "logistic": LogisticRegression()}


def table(seed):
    X, y = make_classification(120, 5, weights=[0.85], random_state=seed)
    return pd.DataFrame(X, columns=list("abcde")), np.where(y, "fraud", "ok")


DATA = {"second": table(1), "first": table(0)}


@pytest.fixture
def fits(monkeypatch):
    """The depth of every tree fitted. Set `fits.stop_at` to interrupt that fit."""

    class Log(list):
        stop_at = None

    log, fit = Log(), DecisionTreeClassifier.fit

    def logged(self, X, y):
        if len(log) == log.stop_at:
            raise KeyboardInterrupt
        log.append(self.max_depth)
        return fit(self, X, y)

    monkeypatch.setattr(DecisionTreeClassifier, "fit", logged)
    return log


def test_results_equal_cross_validate():
    results, f_measure = run_study(METHODS, DATA, 3), make_scorer(f1_score, pos_label="fraud")
    for (dataset, method), folds in results.groupby(["dataset", "method"]):
        X, y = DATA[dataset]
        cv = StratifiedKFold(3, shuffle=True, random_state=0)
        names = {"weighted_accuracy": "balanced_accuracy", "roc_auc": "roc_auc", "f_measure": f_measure}
        expected = cross_validate(METHODS[method], X, y, cv=cv, scoring=names)
        for name in names:
            assert list(folds[name]) == pytest.approx(expected[f"test_{name}"])
        assert folds.true_positives.sum() + folds.false_negatives.sum() == (y == "fraud").sum()
    means = score_table(results)
    assert list(means.index) == list(DATA) and list(means.columns) == list(METHODS)
    assert (results.fit_seconds > 0).all() and results.error.isna().all()


def test_own_folds_split_size_and_extras():
    X, y = table(0)
    datasets = {
        "numbered": (X, y, ["east", "west"] * 60),
        "split": Dataset.from_split((X[:80], y[:80]), (X[80:].iloc[:, ::-1], y[80:]), pos_label="ok"),
    }
    extras = {"rows": lambda model, X, y: X.index}
    tree = {"tree": DecisionTreeClassifier(max_depth=1)}
    results = run_study(tree, datasets, size=lambda model: model.get_n_leaves(), extras=extras)
    assert list(results.rows) == [[*range(0, 120, 2)], [*range(1, 120, 2)], [*range(80, 120)]]
    assert list(results["size"]) == [2, 2, 2]
    assert results.true_positives[2] + results.false_negatives[2] == (y[80:] == "ok").sum()


def test_a_failed_fit_is_recorded_and_not_averaged_away():
    X, y = table(0)
    X.loc[0, "a"] = np.nan
    folds = [(np.arange(60), np.arange(60, 120)), (np.arange(1, 60), np.arange(60, 120))]
    with pytest.warns(FitFailedWarning, match="1 of 4 fits failed"):
        results = run_study(METHODS, {"gap": (X, y)}, iter(folds))
    assert "NaN" in results.error[1] and np.isnan(results.recall[1]) and results.recall[3] >= 0
    assert list(score_table(results).loc["gap"].isna()) == [False, True]


def test_an_interrupted_study_resumes(tmp_path, fits):
    study = partial(run_study, {"tree": METHODS["tree"]}, DATA, 3)
    fits.stop_at = 4
    with pytest.raises(KeyboardInterrupt):
        study(checkpoint=tmp_path / "study.db")
    fits.stop_at = None
    resumed = study(checkpoint=tmp_path / "study.db")
    assert len(fits) == 6
    pd.testing.assert_frame_equal(resumed.drop(columns=TIMES), study().drop(columns=TIMES))


def test_only_what_changed_is_fitted_again(tmp_path, fits):
    def refits(depth=2, name="tree", data=DATA["first"], cv=2, **options):
        fits.clear()
        tree = DecisionTreeClassifier(max_depth=depth, random_state=0)
        run_study({name: tree}, {"data": data}, cv, checkpoint=tmp_path / "study.db", **options)
        return len(fits)

    X, y = table(0)
    assert [refits(), refits(), refits(name="renamed"), refits(data=(X, y))] == [2, 0, 0, 0]
    assert refits(depth=3) == 2
    assert refits(data=(X.assign(a=X.a + 1e-9), y)) == refits(data=(X, y[::-1])) == 2
    assert refits(data=Dataset(X, y, pos_label="ok")) == 2
    assert refits(cv=StratifiedKFold(2, shuffle=True, random_state=1)) == 2
    assert refits(size=lambda model: 1) == refits(size=lambda model: 2) == 2
    assert refits() == 0


def test_selections_share_the_mining_and_get_the_same_results(monkeypatch):
    forest = partial(PBC4cipClassifier, 5, random_state=0)
    models = {"all": forest(), "by class": forest(ByClass()), "covering": forest(Covering())}
    models |= {
        "seed": forest(random_state=1),
        "ban": forest(ban=["a"]),
        "other class": forest(pos_label="ok"),
    }
    data, mined, mine = {"first": DATA["first"]}, [], ForestMiner.__call__
    alone = pd.concat(run_study({name: model}, data, 2) for name, model in models.items())
    monkeypatch.setattr(
        ForestMiner, "__call__", lambda miner, table: mined.append(miner) or mine(miner, table)
    )
    together = run_study(models, data, 2)
    assert len(mined) == 2 * 4 and all(model.memory is None for model in models.values())
    alone = alone.sort_values("fold", kind="stable", ignore_index=True)
    pd.testing.assert_frame_equal(together.drop(columns=TIMES), alone.drop(columns=TIMES))


def test_fingerprints_see_edits_to_a_users_code():
    def defined(source):
        scope = {"__name__": "__main__", "np": np}
        exec(source, scope)
        return fingerprint(scope["thing"])

    source = """
LIMIT = 1
def helper(x): return min(x.real, LIMIT) if x else helper(2)
class Own:
    width = 3
    def fit(self, x=4): return [helper(x) * 5 for _ in range(6)]
thing = Own()
thing.setting = np.array([7])
"""
    edits = [source.replace(digit, "9") for digit in "1234567"] + [source.replace("min", "max")]
    assert defined(source) == defined("\n\n" + source + "real = 'named like an attribute'")
    assert len({defined(text) for text in [source, *edits]}) == 9


HELPER = """
import functools, threading
__version__, LOCK, LIMITS = "1.0", threading.Lock(), {"top": 1}
@functools.cache
def limit(): return LIMITS["top"] + 2
class Clipper:
    @functools.cached_property
    def floor(self): return 3
def clip(X): return X.clip(Clipper().floor, limit() * 4)
"""


@pytest.mark.parametrize(
    "caller",
    [
        "import kit.inner\ndef thing(X): return kit.inner.clip(X)",
        "from kit.inner import clip as thing",
        "def thing(X):\n    from kit import inner\n    return getattr(inner, 'clip')(X)",
    ],
)
def test_fingerprints_see_edits_to_a_helper_module(caller, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "kit").mkdir()
    (tmp_path / "kit/__init__.py").write_text("__version__ = '1.0'")

    def defined(source):
        (tmp_path / "kit/inner.py").write_text(source)
        importlib.invalidate_caches()
        scope = {"__name__": "__main__"}
        try:
            exec(caller, scope)
            return fingerprint(scope["thing"])
        finally:
            del sys.modules["kit"], sys.modules["kit.inner"]

    edits = [HELPER.replace(f" {digit}", " 9") for digit in "1234"]
    assert defined(HELPER) == defined("# a comment\n" + HELPER)
    assert len({defined(text) for text in [HELPER, *edits]}) == 5


def test_an_edit_to_eprc_refits_its_models_and_keeps_a_peers(tmp_path, monkeypatch):
    copy = shutil.copytree(
        fingerprints._EPRC, tmp_path / "eprc", ignore=shutil.ignore_patterns("__pycache__")
    )
    monkeypatch.setattr(fingerprints, "_EPRC", copy)
    methods = {"tree": METHODS["tree"], "forest": PBC4cipClassifier(2, random_state=0)}

    def times(edited=None):
        if edited:
            (copy / edited).write_text("# edited")
        results = run_study(methods, {"first": DATA["first"]}, 2, checkpoint=tmp_path / "study.db")
        return results.groupby("method", sort=False).fit_seconds.sum()

    first, again, miner, metrics = times(), times(), times("mine/forest.py"), times("evaluation/metrics.py")
    assert [list(a == b) for a, b in [(first, again), (again, miner), (miner, metrics)]] == [
        [True, True],
        [True, False],
        [False, False],
    ]


def test_the_size_is_the_patterns_of_a_mix_or_of_a_pipelines_last_step():
    mix = PatternClassifier(ForestMiner(2, random_state=0), [Covering()])
    sizes = run_study({"mix": mix, "pipeline": make_pipeline(mix)}, {"first": DATA["first"]}, 2)["size"]
    assert sizes[0] == sizes[1] > 0


def test_a_study_runs_under_the_multiprocessing_backend():
    with joblib.parallel_config(backend="multiprocessing"):
        assert run_study(METHODS, DATA, 2).error.isna().all()


def test_library_classes_are_known_by_name_and_installed_version(monkeypatch):
    first = fingerprint(joblib.Memory, Counter)
    monkeypatch.setattr(joblib.Memory, "cache", lambda self: None)
    assert fingerprint(joblib.Memory, Counter) == first != fingerprint(joblib.Parallel, Counter)


def test_fingerprints_do_not_depend_on_the_process():
    code = (
        "import pandas as pd; from eprc.evaluation.fingerprint import fingerprint;"
        "X = pd.DataFrame({'a': pd.Categorical(['x', 'y']), 'b': ['u', None]});"
        "print(fingerprint(X, lambda v: v in {'p', 'q', 'r'}, {'s', 't', 'u'}))"
    )
    first, second = (
        subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert first == second


def test_another_file_is_not_taken_for_a_checkpoint(tmp_path):
    text, other = tmp_path / "results.csv", tmp_path / "other.db"
    text.write_text("a,b\n1,2\n")
    sqlite3.connect(other).execute("CREATE TABLE claims (a)").connection.close()
    for path in text, other:
        before = path.read_bytes()
        with pytest.raises(ValueError, match="cannot serve as a checkpoint"):
            run_study(METHODS, DATA, checkpoint=path)
        assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("datasets", "options", "message"),
    [
        ({}, {}, "at least one entry"),
        ({"short": (np.zeros((5, 1)), [0, 1])}, {}, "'short'.*inconsistent"),
        ({"frame": pd.DataFrame()}, {}, r"Expected \(X, y\)"),
        ({"folds": (*table(0), [0, 1])}, {}, "'folds'.*inconsistent"),
        ({"one fold": (*table(0), np.zeros(120))}, {}, "needs training rows"),
        (DATA, {"cv": [(np.arange(100), np.arange(90, 120))]}, "also trains on"),
        ({"split": (table(0), table(1))}, {}, "from_split"),
        (DATA, {"extras": {"other": "no such scorer"}}, "no such scorer"),
        (DATA, {"extras": {"recall": len}}, "already have"),
    ],
)
def test_bad_arguments_are_refused_before_any_fit(datasets, options, message, fits):
    with pytest.raises(ValueError, match=message):
        run_study(METHODS, datasets, **options)
    assert not fits


def test_a_cluster_that_loses_a_worker_gives_the_same_results(tmp_path):
    distributed = pytest.importorskip("distributed", reason="needs the dask extra")
    mark = str(tmp_path / "a worker has exited")

    class ExitsOnce(ClassifierMixin, BaseEstimator):
        def fit(self, X, y):
            if not os.path.exists(mark):
                open(mark, "w").close()
                os._exit(1)
            self.tree_ = DecisionTreeClassifier(random_state=0).fit(X, y)
            return self

        def predict(self, X):
            return self.tree_.predict(X)

    methods = METHODS | {"exits": ExitsOnce(), "patterns": PBC4cipClassifier(5, ByClass(), random_state=0)}
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(
            **settings, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}
        ) as cluster,
        distributed.Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        on_cluster = run_study(methods, DATA, 3, checkpoint=tmp_path / "study.db")
    assert os.path.exists(mark)
    pd.testing.assert_frame_equal(
        on_cluster.drop(columns=TIMES), run_study(methods, DATA, 3).drop(columns=TIMES)
    )


class Fussy(DummyClassifier):
    def fit(self, X, y):
        time.sleep(0.01)  # so that threads overlap
        warnings.warn(f"Column 'x1' sums to {X.sum():.2f}.", RuntimeWarning, stacklevel=1)
        warnings.warn(f"Column 'x2' has {'many' if len(X) > 30 else 'few'} rows.", stacklevel=1)
        return super().fit(X, y)


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_each_warning_comes_once_with_its_data_set(n_jobs):
    datasets = {f"set {n}": (np.random.default_rng(0).random((n, 2)), np.arange(n) % 2) for n in (20, 60)}
    with warnings.catch_warnings(record=True, action="always") as caught, joblib.parallel_config("threading"):
        shown = warnings.showwarning
        run_study({"one": Fussy(), "two": Fussy()}, datasets, n_jobs=n_jobs)
        assert warnings.showwarning is shown
    assert sorted((str(said.message)[:38], said.category) for said in caught) == [
        ("Data set 'set 20': Column 'x1' sums to", RuntimeWarning),
        ("Data set 'set 20': Column 'x2' has few", UserWarning),
        ("Data set 'set 60': Column 'x1' sums to", RuntimeWarning),
        ("Data set 'set 60': Column 'x2' has man", UserWarning),
    ]
