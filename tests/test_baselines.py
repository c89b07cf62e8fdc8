import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.estimator_checks import check_estimator

from eprc.baselines import C45Classifier, MetaCostClassifier, PNruleClassifier
from eprc.example import machines

RIVALS = [C45Classifier(), PNruleClassifier(), MetaCostClassifier(n_bags=3, random_state=0)]
RARE = np.arange(200) % 20 == 7
LABELS = np.where(RARE, "fraud", "ok")
NOISE = np.random.default_rng(0).random(200)


@pytest.fixture(params=RIVALS, ids=lambda rival: type(rival).__name__)
def rival(request):
    return clone(request.param)


@pytest.mark.filterwarnings("ignore")
def test_estimator_checks(rival):
    outcomes = check_estimator(rival, on_fail=None)
    assert {o["check_name"]: str(o["exception"]) for o in outcomes if o["status"] == "failed"} == {}


@pytest.mark.parametrize(
    "signal",
    [
        np.where(RARE, np.inf, NOISE),
        np.where(RARE, -np.inf, NOISE),
        np.where(RARE, 8e-6, 6e-6 * NOISE),
        pd.array(np.where(RARE, "web", "shop"), dtype="string"),
        pd.Categorical(np.where(RARE, 20, np.where(NOISE < 0.5, 10, 30))),
        pd.Categorical(np.where(RARE, "low", "high"), ["low", "middle", "high"], ordered=True),
        pd.array(RARE, dtype="boolean"),
    ],
)
def test_every_kind_of_column_carries_a_signal(rival, signal):
    X = pd.DataFrame({"a > b": signal, "gaps": np.where(NOISE < 0.3, np.nan, NOISE), "same": 1})
    assert list(rival.fit(X, LABELS).predict(X.iloc[:, ::-1].assign(extra=0))) == list(LABELS)


@pytest.mark.parametrize("labels", [(True, False), (-1, 1), (10.0, 2.0)])
def test_labels_come_back_as_given(rival, labels):
    X, y = (RARE + NOISE / 2)[:, None], np.where(RARE, *labels)
    predicted = rival.fit(X, y).predict(X)
    assert predicted.dtype == y.dtype and list(predicted) == list(y)


def test_a_third_class_and_an_unseen_category(rival):
    y = np.repeat(["ok", "late", "fraud"], [180, 14, 6])
    X = pd.DataFrame({"shop": np.repeat([*"abc"], [180, 14, 6])})
    assert list(rival.fit(X, y).predict(X)) == list(y)
    assert rival.predict(pd.DataFrame({"shop": ["z"]}))[0] in y


@pytest.mark.filterwarnings("ignore:No rule", "ignore:Every row")
def test_identifiers_are_not_memorised(rival):
    X = pd.DataFrame({"case": [f"c{row}" for row in range(200)], "row": range(200)})
    assert len(set(rival.fit(X, np.sort(LABELS)).predict(X))) == 1


@pytest.mark.parametrize("rival", RIVALS[:2])
def test_a_weight_is_a_repeated_row(rival):
    X, y = machines(300, 0.15)
    weights = np.random.default_rng(0).integers(0, 3, 300)
    rows = np.repeat(np.arange(300), weights)
    weighted, repeated = clone(rival).fit(X, y, weights), clone(rival).fit(X.iloc[rows], y.iloc[rows])
    np.testing.assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X))


def test_one_rare_row_fits_with_a_warning(rival):
    with pytest.warns(UserWarning) as caught:
        rival.fit(NOISE[:, None], np.arange(200) == 0)
    assert any("too few" in str(warning.message) for warning in caught)


def test_pnrule_finds_a_missing_value_and_scores_it_by_hand():
    model = PNruleClassifier().fit(pd.DataFrame({"income": np.where(RARE, np.nan, NOISE)}), LABELS)
    assert model.score_table()["none"].to_dict() == pytest.approx(
        {"income is missing": 10.05 / 11, "none": 0}
    )


def test_pnrules_first_rule_has_the_highest_z_number():
    X, y = machines(200, 0.15)
    rare = (y == "failed").to_numpy()

    def z(covered):
        return np.sqrt(covered.sum()) * (rare[covered].mean() - rare.mean())

    best = max(
        z(side) for name in X for cut in np.unique(X[name])[:-1] for side in (X[name] <= cut, X[name] > cut)
    )
    first = PNruleClassifier(max_length=1).fit(X, y).rules_["failed"].p_rules[0]
    assert z(X.eval(str(first))) == pytest.approx(best)


@pytest.mark.parametrize("min_recall", [0.5, 0.7, 0.8])
def test_n_rules_keep_the_recall_floor(min_recall):
    X, y = machines(3000, 0.1)
    rules = PNruleClassifier(min_recall=min_recall, max_length=2).fit(X, y).rules_["failed"]
    found, taken_back = (
        X.eval(" or ".join(f"({r})" for r in part)) for part in (rules.p_rules, rules.n_rules)
    )
    kept = found & ~taken_back
    assert kept[y == "failed"].mean() >= min_recall
    assert (y[kept] == "failed").mean() > (y[found] == "failed").mean()


@pytest.mark.parametrize("cost", [{"fraud": 9}, [[0, 9], [1, 0]]])
def test_metacost_relabels_where_the_risk_passes_the_cost_ratio(cost):
    risk = np.repeat([0.02, 0.05, 0.2, 0.6], 400)
    X, y = pd.get_dummies(risk).to_numpy(), np.where(np.arange(1600) % 100 < 100 * risk, "fraud", "ok")
    model = MetaCostClassifier(LogisticRegression(C=100), cost, random_state=0).fit(X, y)
    assert list(model.relabelled_ == "fraud") == list(model.predict(X) == "fraud") == list(risk > 0.1)


@pytest.mark.parametrize("estimator", [RidgeClassifier(), KNeighborsClassifier()])
def test_metacost_wraps_classifiers_without_probabilities_or_weights(estimator):
    X, y = machines(300, 0.2)
    flagged = MetaCostClassifier(estimator, random_state=0).fit(X, y).predict(X) == "failed"
    assert flagged[y == "failed"].sum() > (estimator.fit(X, y).predict(X) == "failed")[y == "failed"].sum()


@pytest.mark.parametrize("cost", [{"frod": 2}, [[0, 1]], [[0, -1], [1, 0]]])
def test_bad_costs_are_refused(cost):
    with pytest.raises(ValueError, match="cost"):
        MetaCostClassifier(cost=cost).fit(NOISE[:, None], LABELS)
