"""Inputs that have tripped up similar libraries, tried on every pattern model."""

import json
import pickle
import sqlite3
import tracemalloc
from contextlib import closing
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.base import clone

import eprc
from eprc.baselines import C45Classifier, MetaCostClassifier, PNruleClassifier
from eprc.evaluation import compare_methods
from eprc.patterns.conditions import Range
from eprc.table.rows import UnseenValueWarning

MODELS = {
    "CEP": eprc.CEPClassifier(),
    "CAEP": eprc.CAEPClassifier(),
    "EPRC": eprc.EPRCClassifier(n_splits=2, random_state=0),
    "PBC4cip": eprc.PBC4cipClassifier(10, random_state=0),
    "PatternClassifier": eprc.PatternClassifier(eprc.ForestMiner(10, random_state=0), [eprc.Covering()]),
    "scorecard": eprc.PatternScorecard(4),
}
EVERY_MODEL = MODELS | {
    "rules": eprc.PatternRules(),
    "C4.5": C45Classifier(),
    "PNrule": PNruleClassifier(),
    "MetaCost": MetaCostClassifier(n_bags=3, random_state=0),
}
pytestmark = pytest.mark.filterwarnings("ignore:(Possible leak|Left out)")
N = 200
RARE = np.arange(N) % 20 == 7
Y = np.where(RARE, "fraud", "ok")


@pytest.fixture(params=MODELS)
def model(request):
    return clone(MODELS[request.param])


@pytest.fixture(params=EVERY_MODEL)
def any_model(request):
    return clone(EVERY_MODEL[request.param])


def uniform(seed=0, n_rows=N):
    return np.random.default_rng(seed).random(n_rows)


def pick(values, seed=0, n_rows=N):
    return np.random.default_rng(seed).choice(np.array(values, object), n_rows)


def payments():
    """The rare rows are exactly the large amounts, and all of them are on the web."""
    amount = np.where(RARE, 600, 0) + 400 * uniform()
    return pd.DataFrame(
        {"amount": amount.round(2), "shop": np.where(RARE, "web", pick(["web", "till", "phone"], 1))}
    )


def blurred():
    """No pattern is pure, so cut points, filters and weights all depend on the exact rows."""
    return payments().assign(
        amount=(300 * RARE + 400 * uniform()).round(2), age=(50 * uniform(2) + 20 * RARE).round()
    )


def texts(model):
    return [str(pattern) for pattern in model.patterns_]


def columns_used(model):
    return {condition.column for pattern in model.patterns_ for condition in pattern}


def refit(model, *data, **options):
    return clone(model).fit(*data, **options)


def assert_same_rules(first, second):
    assert texts(first) == texts(second) and len(first.patterns_)
    assert_allclose(first.patterns_.weights, second.patterns_.weights)


def assert_sql_agrees(model, X):
    with closing(sqlite3.connect(":memory:")) as database:
        X.to_sql("data", database, index=False)
        scored = pd.read_sql(model.to_sql(), database)
    assert_array_equal(scored["score"], model.rare_score(X))
    assert_array_equal(scored["prediction"], model.predict(X))


def reloaded(model, folder):
    model.save(folder / "model.json")
    json.loads((folder / "model.json").read_text("utf-8"), parse_constant=pytest.fail)
    return eprc.load_model(folder / "model.json")


class TestMissingInfiniteAndUnseenValues:
    def test_being_missing_is_found_as_a_pattern(self, model):
        X = pd.DataFrame({"income": np.where(RARE | (np.arange(N) == 0), np.nan, 100 * uniform())})
        model.fit(X, Y)
        assert "income is missing" in texts(model) or "income is not missing" in texts(model)
        assert (model.predict(X)[RARE] == "fraud").all() and (model.predict(X) == Y).mean() > 0.95

    def test_a_comparison_with_a_missing_value_is_false_in_python_and_in_sql(self, model):
        rules = ["amount > 50", 'shop != "till"']
        model.set_params(require=rules).fit(payments().mask(uniform(3, (N, 2)) < 0.05), Y)
        X = pd.DataFrame({"amount": [np.nan, 700, np.nan], "shop": [None, None, "web"]})
        matched = model.patterns_.matches(X)[:, [texts(model).index(rule) for rule in rules]]
        assert matched.tolist() == [[False, False], [True, False], [False, True]]
        assert_sql_agrees(model, X)

    def test_infinities_are_the_extreme_values_and_cut_points_stay_finite(self, model, tmp_path):
        X = pd.DataFrame({"ratio": np.where(RARE, np.inf, np.where(uniform(1) < 0.1, -np.inf, uniform()))})
        assert_array_equal(reloaded(model.fit(X, Y), tmp_path).predict(X), Y)
        assert "inf" not in " ".join(texts(model))
        assert_sql_agrees(model, X)

    def test_no_number_falls_between_two_intervals(self, model):
        model.fit(pd.DataFrame({"x": uniform() / 3 + RARE * 0.4}), Y)
        cuts = {
            end for part in model.patterns_.conditions for end in (part.low, part.high) if np.isfinite(end)
        }
        assert cuts
        for cut in cuts:
            X = pd.DataFrame({"x": [np.nextafter(cut, -1), cut, np.nextafter(cut, 1)]})
            below, on, above = model.patterns_.matches(X).tolist()
            assert on == below != above
        assert model.predict(pd.DataFrame({"x": [-1e300, 1e300]})).tolist() == ["ok", "fraud"]

    def test_a_new_blank_scores_as_typical_with_one_warning(self, any_model):
        city = np.where(RARE, pick(["Zurich", "Geneva"]), pick(["Bern", "Bern", "Bern", "Basel"]))
        amount = payments()["amount"]
        for name, values, odd, typical, words in [
            ("amount", amount, np.nan, amount[~RARE].quantile(0.5, "lower"), "3 blank"),
            ("city", city, None, "Bern", "3 blank"),
        ]:
            any_model.fit(pd.DataFrame({name: values}), Y)
            score = getattr(any_model, "predict_proba", None) or any_model.decision_function
            X = pd.DataFrame({name: [odd] * 3})
            with pytest.warns(UnseenValueWarning, match=f"'{name}' has {words}") as caught:
                assert set(any_model.predict(X)) == {"ok"}
            assert len(caught) == 1
            with pytest.warns(UnseenValueWarning):
                assert_array_equal(score(X), score(pd.DataFrame({name: [typical] * 3})))

    @pytest.mark.filterwarnings("ignore::eprc.table.rows.UnseenValueWarning")
    def test_sql_and_the_model_file_read_unseen_and_respelt_values_as_python_does(self, model, tmp_path):
        model.set_params(require=["amount <= 500", 'shop != "web"']).fit(payments(), Y)
        X = pd.DataFrame({"amount": [np.nan, 700, 700, 700], "shop": ["web", "z", " WEB", None]})
        assert_array_equal(reloaded(model, tmp_path).rare_score(X), model.rare_score(X))
        assert_sql_agrees(model, X)

    def test_a_new_category_in_a_mostly_blank_column_is_no_blank(self, model, tmp_path):
        model.fit(pd.DataFrame({"error": np.where(RARE, "E1", None)}), Y)
        X = pd.DataFrame({"error": ["E2", None, "E1"]})
        with pytest.warns(UnseenValueWarning, match="1 in a new category"):
            assert reloaded(model, tmp_path).predict(X)[1:].tolist() == ["ok", "fraud"]
            assert_sql_agrees(model, X)

    @pytest.mark.filterwarnings("error::eprc.table.rows.UnseenValueWarning")
    def test_respelt_categories_change_no_prediction(self, any_model):
        X = pd.DataFrame({"city": np.where(RARE, "Genève", pick(["Bern", "Chur"]))})
        assert_array_equal(any_model.fit(X, Y).predict(X.map(lambda city: f" {city.upper()}")), Y)


class TestDataTypes:
    def test_every_way_to_store_text_gives_the_same_rules(self, model):
        values = np.where(RARE, "web", pick(["shop", "phone", None]))
        frames = [
            pd.DataFrame({"channel": pd.Series(values, dtype=kind)})
            for kind in (object, "str", "string[pyarrow]", "category")
        ]
        model.fit(frames[0], Y)
        for X in frames[1:]:
            assert_same_rules(refit(model, X, Y), model)
            assert_array_equal(model.predict(X), Y)

    def test_integer_codes_are_categories_in_whatever_order(self, model):
        codes = np.where(RARE, 20, pick([10, 30, 40])).astype(int)
        X, reordered = (
            pd.DataFrame({"branch": pd.Categorical(codes, order)})
            for order in ([10, 20, 30, 40], [30, 40, 20, 10])
        )
        model.fit(X, Y)
        assert {"branch = 20", "branch != 20"} & set(texts(model))
        assert not any(isinstance(condition, Range) for condition in model.patterns_.conditions)
        assert_same_rules(refit(model, reordered, Y), model)
        assert_array_equal(model.predict(reordered), Y)

    def test_text_codes_keep_their_zeros(self, model):
        X = pd.DataFrame({"code": np.where(RARE, "007", pick(["7", "8"]))})
        assert_array_equal(model.fit(X, Y).predict(X), Y)
        assert_sql_agrees(model, X)

    def test_a_boolean_column_reads_as_true_or_false(self, model):
        X = pd.DataFrame({"x": uniform(), "flag": RARE, "kind": pd.Categorical(pick(["a", "b"], 1))})
        model.fit(X, Y)
        assert model.columns_["kind"].tolist() == ["numeric", "boolean", "nominal"]
        on_flag = {str(part) for part in model.patterns_.conditions if part.column == "flag"}
        assert on_flag and on_flag <= {"flag = true", "flag = false"}

    def test_nullable_types_give_the_same_model(self, model):
        X = blurred().mask(uniform(3, (N, 3)) < 0.05)
        model.fit(X, RARE.astype(int))
        for kind in ("Int64", "boolean"):
            nullable = refit(model, X.convert_dtypes(), pd.Series(RARE).astype(kind))
            assert_same_rules(nullable, model)
            assert_array_equal(nullable.predict(X.convert_dtypes()), model.predict(X))

    def test_missing_labels_are_refused_with_their_number(self, model):
        with pytest.raises(ValueError, match="3 of 200 labels are missing"):
            model.fit(payments(), pd.Series(RARE, dtype="Int64").mask(np.arange(N) < 3))


class TestLabels:
    def test_labels_come_back_as_given_and_their_names_change_no_rule(self, model):
        X = payments()
        model.fit(X, Y)
        for rare, common in [(True, False), (1, -1), (0, 1), ("zebra", "ant")]:
            y = np.where(RARE, rare, common)
            renamed = refit(model, X, y)
            assert_same_rules(renamed, model)
            assert renamed.classes_.tolist() == sorted([rare, common]) and renamed.pos_label_ == rare
            assert list(map(repr, renamed.predict(X).tolist())) == list(map(repr, y.tolist()))
            assert_array_equal(renamed.decision_function(X) > 0, y == renamed.classes_[1])
            if hasattr(model, "predict_proba"):
                assert_array_equal(renamed.classes_[renamed.predict_proba(X).argmax(axis=1)], y)

    def test_the_rare_class_can_be_chosen_and_every_table_names_its_class(self, model):
        X = payments()
        model.set_params(pos_label="ok").fit(X, Y)
        assert model.pos_label_ == "ok"
        assert_array_equal(model.rare_score(X) > 0, model.predict(X) == "ok")
        for table in (model.patterns_.to_frame(), model.patterns_.evaluate(X, Y), model.explain(X).dropna()):
            assert len(table) and set(table["label"]) <= {"ok", "fraud"}

    def test_three_float_classes_are_all_predicted_in_numeric_order(self, model):
        y = np.random.default_rng(0).permutation(np.repeat([2.0, 10.0, 1.0], [180, 14, 6]))
        X = pd.DataFrame({"x": y + uniform() / 2})
        assert_array_equal(model.fit(X, y).classes_, np.array([1.0, 2.0, 10.0]), strict=True)
        assert_array_equal(model.predict(X), y, strict=True)


class TestColumns:
    def test_columns_are_matched_by_name_and_an_absent_one_is_named(self, model):
        X = blurred()
        model.fit(X, Y)
        assert_array_equal(model.rare_score(X.iloc[:, ::-1].assign(extra=1)), model.rare_score(X))
        with pytest.raises(ValueError, match="'amount'"):
            model.predict(X.drop(columns="amount"))

    def test_only_the_columns_in_use_are_needed_and_an_array_gets_a_warning(self, any_model):
        X = pd.DataFrame({"amount": payments()["amount"], "side": np.arange(N) < 100})
        if not isinstance(any_model, eprc.PBC4cipClassifier | eprc.PatternClassifier):
            assert_array_equal(any_model.fit(X, Y).predict(X[["amount"]]), Y)
        with pytest.warns(UserWarning, match="does not have valid feature names"):
            any_model.fit(X, Y).predict(X.to_numpy())

    def test_fit_says_what_it_left_out_and_what_looks_like_a_leak(self, model, tmp_path):
        with pytest.warns(UserWarning) as caught:
            model.fit(blurred()[["age"]].assign(row=range(N), refunded=RARE), Y)
        said = [str(warning.message) for warning in caught]
        assert said == model.cautions() == reloaded(model, tmp_path).cautions()
        assert "Left out: 'row' (row counter)" in " ".join(said) and "leak: 'refunded' can" in " ".join(said)

    def test_columns_can_be_declared(self, model, tmp_path):
        X = pd.DataFrame(
            {"n": np.argsort(np.argsort(RARE)), "code": np.where(RARE, 2, pick([1, 3])).astype(int)}
        )
        model.set_params(kinds={"n": "number", "code": "unused"})
        assert columns_used(model.fit(X, Y)) == {"n"}
        model.set_params(kinds={"code": "category"}).fit(X, Y)
        assert {"code = 2", "code != 2"} & set(texts(reloaded(model, tmp_path)))

    def test_columns_given_as_groups_and_time_enter_no_pattern(self, model):
        X = payments().assign(who=np.arange(N) % 40, when=np.arange(N) + RARE / 2)
        model.fit(X.assign(who=np.arange(N) // 4 + 100 * RARE), Y, groups="who", time="when")
        assert columns_used(model) and not columns_used(model) & {"who", "when"}

    @pytest.mark.parametrize("name", [*MODELS, "rules"])
    def test_a_pattern_needs_support_from_several_entities(self, name):
        any_model = clone(EVERY_MODEL[name])
        who = np.arange(1200) // 12
        X = pd.DataFrame({"x": uniform(0, 1200) + (who < 10), "odd": who == 10})
        any_model.fit(X, who < 11, groups=who)
        rare = any_model.patterns_[any_model.patterns_.is_rare].matches(X)
        assert min(len(set(who[cover & (who < 11)])) for cover in rare.T) >= 3

    def test_operators_and_reserved_words_are_only_names(self, model, tmp_path):
        names = ["card=gold", "a > b", "2nd try", "class", "y"]
        X = pd.DataFrame(
            {name: np.where(RARE | (uniform(seed) < 0.2), "o'clock", "no") for seed, name in enumerate(names)}
        )
        model.fit(X, Y)
        assert len(columns_used(model)) >= 2
        assert [eprc.parse_pattern(text) for text in texts(model)] == list(model.patterns_)
        assert_sql_agrees(reloaded(model, tmp_path), X)

    def test_similar_names_stay_apart_and_equal_names_are_refused(self, model):
        X = pd.DataFrame({"dose (mg)": uniform(1), "dose-mg": payments()["amount"]})
        assert_array_equal(model.fit(X, Y).predict(X), Y)
        assert model.columns_.index.tolist() == list(X) and "dose-mg" in columns_used(model)
        with pytest.raises(ValueError, match="Two columns are named 'dose'"):
            model.fit(X.set_axis(["dose", "dose"], axis=1), Y)

    def test_constant_and_empty_columns_are_left_out_and_named(self, model):
        model.fit(payments().assign(one=1, gap=np.nan), Y)
        assert model.columns_["left_out"].tolist() == ["", "", "constant", "empty"]

    def test_identifiers_and_row_counters_are_left_out_but_unique_floats_are_not(self, model, tmp_path):
        order = np.argsort(RARE)
        X = payments().assign(amount=RARE + uniform()).iloc[order]
        model.fit(X.assign(case_id=[f"case-{row}" for row in range(N)], row=range(N)), Y[order])
        reasons = model.columns_["left_out"]
        assert (
            reasons["case_id"] == "identifier"
            and reasons["row"].startswith("row counter")
            and not reasons["amount"]
        )
        assert_array_equal(reloaded(model, tmp_path).predict(X), Y[order])
        assert "case-" not in (tmp_path / "model.json").read_text("utf-8")


class TestFewRareRowsOrNoRules:
    @pytest.mark.parametrize("n_rare", [1, 2, 3])
    def test_very_few_rare_rows_fit_with_a_warning(self, model, n_rare):
        X, y = payments(), RARE & (RARE.cumsum() <= n_rare)
        with pytest.warns(UserWarning) as caught:
            model.fit(X, y)
        assert any(f"only {n_rare} of the rows" in str(warning.message) for warning in caught)
        assert all(warning.category is UserWarning for warning in caught)
        assert np.isfinite(getattr(model, "predict_proba", model.rare_score)(X)).all()

    def test_a_single_class_is_refused(self, model):
        with pytest.raises(ValueError, match="only one class"):
            model.fit(payments(), ["ok"] * N)

    def test_a_rule_that_covers_nothing_has_zero_rows_and_no_precision(self, model):
        X = payments()
        model.set_params(require=["amount > 550"]).fit(X, Y)
        line = model.patterns_.evaluate(X[~RARE], Y[~RARE]).set_index("pattern").loc["amount > 550"]
        assert line["rows"] == 0 and np.isnan(line["precision"])

    def test_with_no_usable_column_the_model_is_constant_and_everything_still_works(self, model, tmp_path):
        X = pd.DataFrame({"one": np.ones(N), "gap": np.nan})
        with pytest.warns(UserWarning, match="every column was left out"):
            model.fit(X, Y)
        usual = refit(model, payments(), Y).patterns_.to_frame()
        assert model.patterns_.to_frame().empty and list(model.patterns_.to_frame()) == list(usual)
        assert set(reloaded(model, tmp_path).predict(X)) == {"ok"}
        assert (model.explain(X)["id"] == "none").sum() == N and model.patterns_.evaluate(X, Y).empty
        assert_sql_agrees(model, X)
        if hasattr(model, "predict_proba"):
            assert_allclose(model.predict_proba(X), [[0.05, 0.95]] * N)

    def test_when_nothing_is_found_the_warning_names_a_setting(self, model, tmp_path):
        X = pd.DataFrame({"side": np.where(np.arange(N) < 100, "left", "right")})  # the same rate on both
        with pytest.warns(UserWarning, match="No pattern was found.*(min_support|n_trees|teacher|limits)"):
            model.fit(X, Y)
        assert not len(model.patterns_) and set(model.predict(X)) == {"ok"}
        assert_sql_agrees(reloaded(model, tmp_path), X)

    @pytest.mark.parametrize("name", ["EPRC", "scorecard"])  # the others are shown as EPRC is
    def test_the_report_and_the_workbench_take_a_model_without_patterns(self, name, tmp_path):
        X, model = pd.DataFrame({"one": np.ones(N)}), clone(MODELS[name])
        with pytest.warns(UserWarning, match="No pattern"):
            model.fit(X, Y)
        eprc.report(model, X, Y, tmp_path / "report.html")
        assert "fraud" in (tmp_path / "report.html").read_text("utf-8")
        assert eprc.explore(model, X, Y) is not None

    def test_a_pure_group_is_five_of_five_with_a_wide_interval(self, model, tmp_path):
        X = pd.DataFrame({"device": np.where(RARE & (np.arange(N) < 100), None, pick(["a", "b"]))})
        patterns = reloaded(model.set_params(require=["device is missing"]).fit(X, Y), tmp_path).patterns_
        line = patterns.evaluate(X, Y).set_index("pattern").loc["device is missing"]
        assert (line["rows"], line["rows_fraud"], line["precision"]) == (5, 5, 1) and 0.5 < line[
            "precision_low"
        ] < 0.6
        assert patterns.to_frame().sort_values("growth_rate")["growth_rate"].iloc[-1] == np.inf
        assert ">inf<" in patterns._repr_html_()


class TestPrintedRules:
    @pytest.mark.parametrize(
        ("start", "step", "kind"), [(0, 1e-6, float), (1e9, 1, float), (0, 0.1, np.float32)]
    )
    def test_the_printed_cut_point_is_short_and_is_the_one_that_runs(self, model, start, step, kind):
        X = pd.DataFrame(
            {"rate": (start + step * np.where(RARE, pick([8, 9]), pick(range(1, 8)))).astype(kind)}
        )
        assert_array_equal(model.fit(X, Y).predict(X), Y)
        parsed = eprc.PatternSet.from_patterns(texts(model), eprc.Table.from_data(X, Y))
        assert_array_equal(parsed.matches(X), model.patterns_.matches(X))
        assert max(len(word) for text in texts(model) for word in text.split()) <= 12
        assert_sql_agrees(model, X)

    @pytest.mark.parametrize("weight", [None, 0.1, 3])
    @pytest.mark.parametrize(
        "model",
        [
            eprc.CEPClassifier(min_support=0.07),
            eprc.CAEPClassifier(min_support=0.07),
            eprc.EPRCClassifier(min_support=0.07, rare_threshold=0, major_threshold=0, boost=1),
            eprc.PatternClassifier(eprc.EmergingMiner(min_support=0.07)),
        ],
        ids=lambda model: type(model).__name__,
    )
    def test_seven_rows_in_a_hundred_reach_a_support_of_seven_percent(self, model, weight):
        rows = np.arange(400)
        X = pd.DataFrame({"kind": np.select([rows < 7, rows < 13], ["seven", "six"], "other")})
        found = texts(refit(model, X, rows < 100, sample_weight=weight and np.full(400, weight)))
        assert 'kind = "seven"' in found and 'kind = "six"' not in found

    def test_the_length_limit_holds_and_nothing_is_repeated(self, model):
        X = pd.DataFrame(uniform(0, (600, 3)), columns=["a", "b", "c"])
        y = (X > 0.5).all(axis=1)
        limits = {"max_length": 2, "max_depth": 2, "miner__max_depth": 2, "max_background": 0.2}
        model.set_params(**{name: value for name, value in limits.items() if name in model.get_params()})
        model.fit(X.assign(copy=X["a"]), y)
        assert model.patterns_.lengths.max() <= 2 and len(set(model.patterns_)) == len(model.patterns_)
        assert model.patterns_.lengths.tolist() == [
            len({part.column for part in pattern}) for pattern in model.patterns_
        ]


class TestEstimatorContract:
    """Other processes and hash seeds, and the files of earlier releases, are in test_saving.py."""

    def test_tied_columns_give_the_same_model_twice_and_global_randomness_is_untouched(self, model):
        X, before = blurred().assign(twin=blurred()["amount"]), pickle.dumps(np.random.get_state())
        assert_same_rules(model.fit(X, Y), refit(model, X, Y))
        assert pickle.dumps(np.random.get_state()) == before

    def test_clone_pickle_twice_and_reload_keep_settings_and_scores(self, model, tmp_path):
        X = blurred()
        model.set_params(ban=["age"], require=['shop = "web"'], pos_label="fraud").fit(X, Y)
        assert clone(model).get_params() == model.get_params()
        for copy in (
            pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(model)))),
            reloaded(model, tmp_path),
        ):
            assert copy.get_params() == model.get_params()
            assert_array_equal(copy.decision_function(X), model.decision_function(X))

    def test_weight_zero_drops_a_row_and_weight_two_repeats_it(self, model):
        X, weights = blurred(), 1 + (uniform(5) < 0.3)
        flipped = pd.concat([X, X[:100].assign(amount=X["amount"][:100] + 0.5, shop="ghost")])
        model.fit(flipped, np.r_[RARE, ~RARE[:100]], sample_weight=np.r_[weights, np.zeros(100)])
        rows = np.repeat(np.arange(N), weights)
        repeated = refit(model, X.iloc[rows], RARE[rows])
        assert_same_rules(model, repeated)
        assert_allclose(model.patterns_.mass, repeated.patterns_.counts)
        method = "predict_proba" if hasattr(model, "predict_proba") else "rare_score"
        assert_allclose(getattr(model, method)(X), getattr(repeated, method)(X), atol=1e-9)

    def test_class_weights_do_not_inflate_the_counts_of_rows(self, model):
        rare = np.arange(1000) % 100 == 7
        X, y = pd.DataFrame({"x": uniform(0, 1000) + 0.9 * rare}), np.where(rare, "fraud", "ok")
        table = model.fit(X, y, sample_weight=np.where(rare, 50, 500 / 990)).patterns_.to_frame()
        assert model.pos_label_ == "fraud" and len(table)
        assert_array_equal(table["rows_fraud"], model.patterns_.matches(X[rare]).sum(axis=0))
        assert_allclose(table["weighted_fraud"], 50 * table["rows_fraud"])


class TestMemoryAndProbabilities:
    def test_thirty_flags_that_are_nearly_always_true_do_not_explode(self, model):
        X = (
            pd.DataFrame(np.repeat((np.arange(N) != 0)[:, None], 30, axis=1))
            .add_prefix("flag")
            .assign(always=True)
        )
        X["amount"] = payments()["amount"]
        model.fit(X, Y)  # so that compiling is not measured
        tracemalloc.start()
        try:
            model.fit(X, Y)
            assert tracemalloc.get_traced_memory()[1] < 200e6 and 0 < len(model.patterns_) < 1000
        finally:
            tracemalloc.stop()

    @pytest.mark.parametrize("name", ["CEP", "CAEP", "EPRC"])
    def test_a_search_that_would_pass_its_limit_says_so(self, name):
        X = pd.DataFrame(uniform(0, (N, 30)) < 0.5)
        with pytest.raises(eprc.SearchLimitError, match="Lower max_length"):
            clone(MODELS[name]).set_params(max_candidates=1000).fit(X, Y)

    def test_only_the_scorecard_calls_its_scores_probabilities(self, model):
        assert hasattr(model, "predict_proba") == isinstance(model, eprc.PatternScorecard)

    def test_probabilities_are_at_the_true_base_rate_and_one_threshold_gives_predict(self):
        rare = uniform(0, 25_000) < 0.01
        X = pd.DataFrame(np.random.default_rng(1).normal(size=(25_000, 3)) + np.outer(rare, [1, 0.5, 0]))
        model = eprc.PatternScorecard().fit(X[:5000], rare[:5000])
        chance = model.predict_proba(X[5000:])[:, 1]
        assert 0.007 < chance.mean() < 0.013
        assert_array_equal(model.predict(X[5000:]), chance >= model.threshold_)
        assert 0 < model.threshold_ < 0.2 < model.at(costs=(1, 1)).threshold_


class TestEditingAndComparison:
    def test_a_misspelt_column_is_refused_with_a_suggestion(self, model):
        with pytest.raises(ValueError, match="Did you mean 'amount'"):
            refit(clone(model).set_params(require=["amuont > 5"]), payments(), Y)
        with pytest.raises(ValueError, match="Did you mean 'amount'"):
            model.fit(payments(), Y).edit(payments(), Y, add="amuont > 5")

    def test_moving_a_threshold_leaves_no_stale_figure(self, model):
        X = blurred()
        model.set_params(require=["amount > 350"]).fit(X, Y)
        edited = model.edit(X, Y, drop="amount > 350", add="amount > 333.3")
        table = edited.patterns_.to_frame()
        assert (
            "amount > 333.3" in texts(edited)
            and "amount > 350" not in texts(edited)
            and "amount > 350" in texts(model)
        )
        counts = ["pattern", "rows_fraud", "rows_ok", "support"]
        assert_frame_equal(table[counts], edited.patterns_.evaluate(X, Y)[counts])
        if hasattr(model, "predict_proba"):
            assert edited.predict_proba(X)[:, 0].mean() == pytest.approx(0.05)

    @pytest.mark.parametrize("higher_is_better", [True, False])
    @pytest.mark.parametrize("alpha", [0.05, 1e-5])
    def test_the_bars_of_the_rank_diagram_are_the_groups_of_the_test(self, higher_is_better, alpha):
        scores = pd.DataFrame(np.arange(4) + uniform(0, (20, 4)) / 2, columns=list("abcd"))
        result = compare_methods(scores, higher_is_better=higher_is_better, alpha=alpha)
        assert result.ranks.idxmin() == ("d" if higher_is_better else "a")
        for first, second in combinations("abcd", 2):
            assert result.differ(first, second) != any(
                {first, second} <= set(group) for group in result.groups
            )
        ax = Figure().subplots()
        eprc.plots.critical_difference(result, ax=ax)
        bars = [list(line.get_xdata()) for line in ax.lines if line.get_gid() == "group"]
        assert bars == [result.ranks[group].tolist() for group in result.groups]
        assert f"{alpha:g}" in ax.get_xlabel()
