import pickle

import numpy as np
import pandas as pd
import pytest
from oracles import matches, random_table
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

import eprc
from eprc.monitoring.profile import take_profile

pytestmark = pytest.mark.filterwarnings(
    "ignore:No pattern was found",
    "ignore:Class .* has only",
    "ignore:Possible leak",
    "ignore:The rare class is in doubt",
)

MODELS = [
    eprc.CEPClassifier(),
    eprc.CAEPClassifier(),
    eprc.EPRCClassifier(n_splits=1, random_state=0),
    eprc.PBC4cipClassifier(n_trees=20, selection=eprc.ByClass(0.5), random_state=0),
    eprc.PatternClassifier(
        eprc.ForestMiner(10, random_state=0), [eprc.Generate(), eprc.Covering()], eprc.CAEPVote()
    ),
]
every_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)


@parametrize_with_checks(MODELS)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_a_grid_search_reaches_into_the_selection_inside_a_pipeline():
    X, y = random_table(0, 150)
    pipeline = make_pipeline(
        FunctionTransformer(), eprc.PBC4cipClassifier(20, eprc.ByClass(), random_state=0)
    )
    grid = {"pbc4cipclassifier__selection__majority": [0.0, 1.0]}
    search = GridSearchCV(pipeline, grid, scoring="balanced_accuracy", cv=3, error_score="raise").fit(X, y)
    assert search.best_estimator_[-1].selection == eprc.ByClass(1.0) and search.best_score_ > 0.6


@pytest.mark.parametrize(
    "miner", [eprc.EmergingMiner(), eprc.ForestMiner(10, random_state=0)], ids=["emerging", "forest"]
)
@pytest.mark.parametrize("vote", [eprc.SupportVote(), eprc.CAEPVote(), eprc.PBC4cipVote()], ids=str)
def test_any_miner_step_and_vote_combine(miner, vote):
    X, y = random_table(1, 150, n_classes=3)
    steps = [
        eprc.Generate(),
        eprc.Prune(),
        eprc.Boost(),
        eprc.ByClass(0.5),
        eprc.BestK(0.9),
        eprc.BestK(0.5, per_row=True),
    ]
    for step in [
        *steps,
        eprc.BestPattern(),
        eprc.Covering(),
        eprc.Closed(),
        eprc.Maximal(),
        eprc.ByImbalance(),
    ]:
        predicted = eprc.PatternClassifier(miner, [step], vote).fit(X, y).predict(X)
        assert (predicted == y).mean() > np.bincount(y).max() / len(y)  # what a constant scores
        assert balanced_accuracy_score(y, predicted) > 0.5  # a constant scores a third
        emptied = eprc.PatternClassifier(miner, [lambda patterns, table: patterns[:0], step], vote).fit(X, y)
        assert set(emptied.predict(X)) == {0}


def test_a_boost_survives_the_votes_that_normalise():
    X, y = random_table(0, 150)
    for vote in (eprc.CAEPVote(), eprc.PBC4cipVote()):
        plain, boosted = (
            eprc.PatternClassifier(None, steps, vote).fit(X, y).patterns_ for steps in ([], [eprc.Boost(3)])
        )
        assert np.allclose(boosted.weights, plain.weights * np.where(plain.is_rare, 3, 1))


@every_model
def test_an_edit_that_changes_nothing_keeps_every_score(model):
    X, y = random_table(0, 150)
    assert np.allclose(model.fit(X, y).edit(X, y).rare_score(X), model.rare_score(X))


@every_model
def test_an_edit_adds_drops_bans_and_recounts(model):
    X, y = random_table(0, 150)
    before = model.fit(X, y).patterns_
    victim = next(pattern for pattern in before if "shop" not in str(pattern))
    edited = model.edit(X[:100], y[:100], add="amount > 0.123", drop=str(victim), ban="shop")
    written = eprc.parse_pattern("amount > 0.123")
    assert set(edited.patterns_) == {pattern for pattern in before if "shop" not in str(pattern)} - {
        victim
    } | {written}
    assert (edited.patterns_.counts.sum(axis=1) == edited.patterns_.matches(X[:100]).sum(axis=0)).all()
    assert model.patterns_ is before and model.ban is None
    assert edited.predict(X.drop(columns="shop")).shape == (150,)
    refitted = edited.fit(X, y).patterns_
    assert written in set(refitted) and not refitted.to_frame().pattern.str.contains("shop").any()


def test_a_leaking_column_is_pointed_out():
    X, y = random_table(0, 150)
    columns = eprc.CEPClassifier().fit(X.assign(refund=np.where(y, "yes", "no")), y).columns_
    assert columns.index[columns.suspicious].tolist() == ["refund"]


def test_short_work_is_quiet(capsys):
    X, y = random_table(0, 150)
    for model in MODELS:
        model.fit(X, y)  # the first call may have to compile
        capsys.readouterr()
        model.fit(X, y).predict(X)
        assert capsys.readouterr() == ("", "")


def test_eprc_raises_its_background_limit_only_as_far_as_it_must():
    """One flag marks all 20 rare rows and 3% of the others, so 5% is the first limit that admits it."""
    X, y = pd.DataFrame({"flag": np.arange(1020) < 50}), np.arange(1020) < 20
    model = eprc.EPRCClassifier(random_state=0).fit(X, y)
    assert model.max_background_ == 0.05 and (model.predict(X) == X.flag).all()
    assert eprc.EPRCClassifier(random_state=0).fit(X, X.flag).max_background_ == 0.01
    with pytest.warns(UserWarning, match="No pattern was found"):
        assert eprc.EPRCClassifier(max_background=0.01).fit(X, y).max_background_ == 0.01


def test_cep_with_no_rare_pattern_says_which_limits_nothing_met():
    X, y = pd.DataFrame({"flag": np.arange(1020) < 50}), np.arange(1020) < 20
    with pytest.warns(UserWarning, match="at most 2% of the other rows"):
        model = eprc.CEPClassifier(max_background=0.02).fit(X, y)
    assert not model.predict(X).any()
    assert any("No pattern was found" in text and "at least 1%" in text for text in model.cautions())


@pytest.mark.parametrize(
    "miner", [eprc.EmergingMiner(), eprc.ForestMiner(10, random_state=0)], ids=["emerging", "forest"]
)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_with_groups_a_pattern_needs_three_entities(miner, n_classes):
    X, y = random_table(0, 150, n_classes)
    groups = np.random.default_rng(0).integers(0, 12, 150) + 12 * y
    everything = eprc.PatternClassifier(miner).fit(X, y).patterns_
    units = eprc.Table.from_data(X, y, groups=groups).units  # entities that share a copied row are one
    entries = zip(everything, everything.labels, matches(everything, X).T, strict=True)
    expected = {pattern for pattern, label, cover in entries if len(set(units[cover & (y == label)])) >= 3}
    assert 0 < len(expected) < len(everything)
    assert set(eprc.PatternClassifier(miner).fit(X, y, groups=groups).patterns_) == expected


@pytest.mark.parametrize(
    "model", [*MODELS, eprc.PatternScorecard(), eprc.PatternRules()], ids=lambda model: type(model).__name__
)
def test_patterns_are_named_features_in_a_pipeline(model):
    X, y = random_table(0, 150)
    X.index += 1000
    pipeline = make_pipeline(clone(model), LogisticRegression()).set_output(transform="pandas").fit(X, y)
    features, patterns = pipeline[:-1].transform(X), pipeline[0].patterns_
    assert features.columns.tolist() == list(map(str, patterns)) == pipeline[-1].feature_names_in_.tolist()
    assert (
        len(patterns) and features.index.equals(X.index) and (features == matches(patterns, X)).all(axis=None)
    )


def test_features_take_the_names_that_a_pipeline_passes_on_and_never_repeat():
    X, y = eprc.example.machines()
    twice = eprc.PatternClassifier(steps=[lambda patterns, table: patterns + patterns])
    names = make_pipeline(SimpleImputer(), twice).fit(X, y).get_feature_names_out()
    expected = list(map(str, eprc.PatternClassifier().fit(X, y).patterns_))
    assert len(set(names)) == 2 * len(expected) and set(expected) < set(names)


@pytest.mark.filterwarnings("ignore:Left out")
def test_the_profile_is_that_of_the_rows_as_they_were_and_a_pickle_holds_none_of_them():
    X, y = eprc.example.machines()
    X = np.column_stack([X, np.full(len(X), 1234.56789)])
    model = eprc.CEPClassifier().fit(X, y)
    expected, cell = take_profile(model.patterns_, eprc.Table.from_data(X, y)), X[0, 2].tobytes()
    X[:] = 0
    pickled = pickle.dumps(model)
    assert pickled.count(cell) == 0 and pickle.loads(pickled).profile_ == model.profile_ == expected


def test_functions_are_measures_in_a_frame():
    def misses(a, b, c, d):
        return c

    patterns = eprc.CEPClassifier().fit(*eprc.example.payments()).patterns_
    frame = patterns.to_frame([misses, lambda a, b, c, d: a, lambda a, b, c, d: b, "lift"])
    assert frame.columns[-4:].tolist() == ["misses", "lambda", "lambda_3", "lift"]
    assert (frame.misses + frame["lambda"] == np.where(patterns.is_rare, 6, 18)).all()
    assert patterns.to_frame({"c": misses}).c.tolist() == patterns.to_frame(misses).misses.tolist()


@pytest.mark.parametrize("combine", [max, np.mean, len, np.prod])
def test_a_row_vote_combines_each_classs_matching_weights(combine):
    X, y = random_table(1, 150, n_classes=3)
    model = eprc.PatternClassifier(vote=eprc.RowVote(combine)).fit(X, y)
    patterns, expected = model.patterns_, np.zeros((len(X), 3))
    for row, matched in enumerate(matches(patterns, X)):
        for label in set(patterns.labels[matched]):
            expected[row, label] = combine(patterns.support[matched & (patterns.labels == label)])
    assert np.allclose(model.decision_function(X), expected) and expected.any()
    for top in (None, 2):
        assert np.allclose(model.explain(X, top).groupby("position").contribution.sum(), model.rare_score(X))
    assert np.allclose(pickle.loads(pickle.dumps(model)).edit(X, y).rare_score(X), model.rare_score(X))


def test_a_row_vote_is_never_exported_as_a_sum(tmp_path):
    model = eprc.PatternClassifier(vote=eprc.RowVote(max)).fit(*eprc.example.payments())
    assert "(+" not in model.reasons(eprc.example.payments()[0])[0]
    with pytest.raises(ValueError, match="RowVote"):
        model.to_sql()
    with pytest.raises(TypeError, match="RowVote"):
        model.save(tmp_path / "model.json")
    assert not list(tmp_path.iterdir())


def test_eprcs_tuning_sees_an_extra_stage():
    """The stage makes the rare class's weights 8 times too large, so the best boost is an eighth of what it was."""
    X, y = eprc.example.machines(share=0.2)
    settings = {"rare_threshold": 0, "major_threshold": 0, "max_background": 0.2, "random_state": 0}
    plain, staged = (
        eprc.EPRCClassifier(steps=steps, **settings).fit(X, y) for steps in (None, [eprc.Boost(8)])
    )
    first, second = (model.tuning_results_.set_index("boost").objective for model in (plain, staged))
    assert first.nunique() > 1 and second.idxmax() == pytest.approx(first.idxmax() / 8)
    rare = staged.patterns_[staged.patterns_.is_rare]
    assert (rare.weights / rare.support).max() >= 8 * staged.boost_ * 0.999
    with pytest.raises(ValueError, match="plain sums"):
        eprc.EPRCClassifier(steps=[eprc.BestPattern()]).fit(X, y)
