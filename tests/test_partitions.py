"""Dask, on a real cluster of worker processes."""

import os
from dataclasses import replace
from itertools import pairwise
from unittest import mock

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.model_selection import GroupKFold

import eprc
from eprc.scorecard.partitioned import SAMPLE_ROWS, draw_sample

pytestmark = pytest.mark.filterwarnings("ignore:Left out", "ignore:Sending large graph")

dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")

X, y = eprc.example.machines(SAMPLE_ROWS + 30_000, share=0.004)
X["site"] = np.random.default_rng(0).choice(np.array(["north", "south", None]), len(X))
X["line"] = pd.Categorical(np.where(np.arange(len(X)) < 60_000, "a", "b"))
WHOLE = X.assign(
    state=y,
    weight=np.where(np.arange(len(X)) < 40, 0, np.linspace(0.1, 3, len(X))),
    month=np.arange(len(X)) // 50_000,
)
SETTINGS = {"max_patterns": 4, "teacher": False, "alert_budget": 0.05}


@pytest.fixture(scope="module", autouse=True)
def client():
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(
            **settings, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def frame(tmp_path_factory):
    """A folder of files, of which one is empty, one has no rare row and no weight, and most lack a category."""
    folder, edges = tmp_path_factory.mktemp("parquet"), [0, 30, 30, *range(15_000, len(X), 15_000), len(X)]
    assert (y[:30] == "working").all()
    for number, (start, stop) in enumerate(pairwise(edges)):
        part = WHOLE[start:stop].assign(
            line=X["line"][start : max(stop, start + 1)].cat.remove_unused_categories()[: stop - start]
        )
        part.to_parquet(folder / f"{number:02}.parquet", index=True)
    return dd.read_parquet(folder)


@pytest.fixture(scope="module")
def card(frame):
    return eprc.PatternScorecard(**SETTINGS).fit(frame[list(X)], frame["state"])


def test_a_forest_grown_on_the_workers_has_the_same_patterns(client):
    model = eprc.PBC4cipClassifier(12, random_state=0)
    expected = model.fit(X[:3000], y[:3000]).patterns_.to_frame()
    with joblib.parallel_config(backend="dask"), distributed.get_task_stream(client) as tasks:
        found = model.set_params(n_jobs=-1).fit(X[:3000], y[:3000]).patterns_.to_frame()
    assert_frame_equal(found, expected)
    assert any("grow_paths" in str(task["key"]) for task in tasks.data)
    assert os.getpid() not in client.run(os.getpid).values()


def test_counts_base_rate_and_threshold_are_those_of_all_the_rows(card):
    matched, failed = card.patterns_.matches(X), (y == "failed").to_numpy()
    assert card.get_params() == eprc.PatternScorecard(**SETTINGS).get_params() and len(card.patterns_)
    assert card.patterns_.class_counts.tolist() == [failed.sum(), (~failed).sum()]
    assert_array_equal(card.patterns_.counts.T, [matched[failed].sum(axis=0), matched[~failed].sum(axis=0)])
    assert_array_equal(card.patterns_.mass, card.patterns_.counts)
    assert card.predict_proba(X)[:, 0].mean() == pytest.approx(failed.mean())
    flagged = card.predict(X) == "failed"
    assert card.operating_point_["alert_rate"] == pytest.approx(flagged.mean()) and flagged.mean() <= 0.05
    assert flagged[failed].mean() > 0.4


def test_the_sample_keeps_every_rare_row_and_ignores_where_partitions_break(frame):
    other = frame.repartition(npartitions=3)
    sample, again = (draw_sample(table[list(X)], table["state"], most=1000) for table in (frame, other))
    assert sample.rare == "failed" and (sample.y == "failed").sum() == 520 and 1520 <= len(sample.y) < 1530
    assert sample.weights.sum() == pytest.approx(len(X), abs=10) and sample.X["line"].dtype == "category"
    assert_array_equal(sample.y, y[sample.X.index])
    assert_array_equal(again.X.index, sample.X.index)


def test_a_sampled_fit_reads_the_columns_and_roles_as_pandas_does():
    random, rare_row = np.random.default_rng(0), np.arange(len(X)) == 77_777
    table = WHOLE.drop(columns=["line", "weight", "month"]).assign(
        serial=np.argsort(np.argsort((y == "failed") + random.random(len(X)))) * 3,
        ticket=[f"T{row}" for row in range(len(X))],
        price=random.lognormal(12, 1, len(X)).astype(int),
        vibration=X["vibration"].mask(rare_row),
        size=np.where(rare_row, "huge", random.choice(["small", "large"], len(X))),
        owner=random.integers(5000, size=len(X)),
        day=pd.date_range("2024", periods=len(X), freq="min"),
    )
    roles, frame = {"groups": "owner", "time": "day", "value": "price"}, dd.from_pandas(table, npartitions=5)
    settings = SETTINGS | {"require": ["heat > 70", "vibration > 5", 'size = "large"']}
    expected = eprc.PatternScorecard(**settings).fit(table.drop(columns="state"), y, **roles)
    with mock.patch.object(draw_sample, "__defaults__", (*draw_sample.__defaults__[:-1], 4000)):
        model = eprc.PatternScorecard(**settings).fit(frame.drop(columns="state"), frame["state"], **roles)
    assert model.columns_.left_out["serial"] == "row counter" and model.training_ == expected.training_
    assert model.columns_.kind.equals(expected.columns_.kind)
    for name in ("heat", "vibration", "size"):  # a model describes only the columns that its lines name
        ours, theirs = model.patterns_.schema[name], expected.patterns_.schema[name]
        assert replace(ours, typical=None) == replace(theirs, typical=None)
    flagged, exact = model.predict(table) == "failed", model.calibrate(frame, frame["state"])
    assert model.operating_point_.alert_rate == pytest.approx(flagged.mean())
    assert_allclose(exact.operating_point_, model.calibrate(table, y).operating_point_)
    assert "value_caught" in exact.operating_point_


def test_the_workers_warn_the_client_of_unseen_values(card):
    rows = X[:900].assign(heat=X["heat"][:900].mask(np.arange(900) < 25))
    with pytest.warns(UserWarning, match="'heat' has 25 blank"):
        expected = card.predict(rows)
    with pytest.warns(UserWarning, match="'heat' has 25 blank"):
        assert_array_equal(card.predict(dd.from_pandas(rows, npartitions=3)).compute(), expected)


def test_a_table_small_enough_to_keep_whole_gives_the_model_of_pandas():
    small, model = (
        dd.from_pandas(WHOLE[:6000], npartitions=3),
        eprc.PatternScorecard(4, teacher=False, min_recall=0.7, cv=GroupKFold(2)),
    )
    expected = model.fit(
        X[:6000], y[:6000], groups=X["heat"][:6000], validation=(X[6000:9000], y[6000:9000])
    ).predict_proba(X)
    later = dd.from_pandas(WHOLE[6000:9000], npartitions=2)
    model.fit(small[list(X)], small["state"], groups=small["heat"], validation=(later, later["state"]))
    assert_allclose(model.predict_proba(X), expected)


def test_weights_keep_their_scale_across_partitions(frame):
    model = eprc.PatternScorecard(**SETTINGS).fit(frame[list(X)], frame["state"], frame["weight"])
    expected = model.patterns_.recount(model.patterns_.labelled(X, y, WHOLE["weight"]))
    assert_array_equal(model.patterns_.counts, expected.counts)
    assert_allclose(model.patterns_.mass, expected.mass)


@pytest.mark.parametrize("method", ["predict", "rare_score", "decision_function", "predict_proba"])
def test_scores_are_lazy_and_equal_those_of_pandas(frame, card, method):
    lazy = getattr(card, method)(frame)
    assert lazy.npartitions == frame.npartitions
    result = lazy.compute()
    assert_array_equal(result, getattr(card, method)(X))
    assert_array_equal(result.index, X.index)


def test_any_model_predicts_and_a_scored_table_can_be_written(frame, card, tmp_path):
    forest = eprc.PBC4cipClassifier(2, random_state=0).fit(X[:3000], y[:3000] == "failed")
    frame.assign(forest=forest.predict(frame), card=card.predict(frame)).to_parquet(tmp_path)
    scored = dd.read_parquet(tmp_path, columns=["forest", "card"]).compute()
    assert_array_equal(scored["forest"], forest.predict(X))
    assert_array_equal(scored["card"], card.predict(X))


def test_a_card_from_a_cluster_is_saved_like_any_other(card, tmp_path):
    card.save(tmp_path / "card.json")
    assert_array_equal(eprc.load_model(tmp_path / "card.json").predict_proba(X), card.predict_proba(X))


@pytest.mark.parametrize(
    "options",
    [
        lambda table: {},
        lambda table: {"y": table["state"], "by": "month"},
        lambda table: {"y": table["state"], "by": table["month"] % 2, "sample_weight": table["weight"]},
    ],
    ids=["no labels", "by a column", "weighted"],
)
def test_evidence_equals_that_of_pandas(frame, card, options):
    assert_frame_equal(
        card.patterns_.evaluate(frame, **options(frame)), card.patterns_.evaluate(WHOLE, **options(WHOLE))
    )


def test_mistakes_are_named(frame, card):
    with pytest.raises(ValueError, match="'heat'"):
        card.predict(frame.drop(columns="heat"))
    with pytest.raises(ValueError, match="must be Dask Series"):
        eprc.PatternScorecard().fit(frame[list(X)], y)
    with pytest.raises(ValueError, match="do not line up"):
        card.patterns_.evaluate(frame, frame["state"].map_partitions(lambda labels: labels[::-1]))
    with pytest.raises(ValueError, match="labels are missing"):
        eprc.PatternScorecard().fit(frame[list(X)], frame["site"])
    with pytest.raises(ValueError, match="list of positions"):
        eprc.PatternScorecard(cv=[([0], [1])]).fit(frame[list(X)], frame["state"])
    with pytest.raises(TypeError, match="needs rows in memory"):
        eprc.CEPClassifier().fit(frame[list(X)], frame["state"])
