import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from pictures import flaws
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, recall_score

import eprc
from eprc import widgets
from eprc.mine.items import discretize
from eprc.plots import look
from eprc.widgets import panel as panels
from eprc.widgets.judging import against_rest, as_data, hold_back, split
from eprc.widgets.panel import Panel, menu, slider
from eprc.widgets.rarity import thinned

PAYMENTS, MACHINES = eprc.example.payments(), eprc.example.machines(450, share=0.1)
NAMES = sorted(set(widgets.__all__) - {"Panel", "ranks"})
QUICK = {
    "tuning": {"n_splits": 1},
    "folds": {"groups": np.arange(450) // 3, "time": np.arange(450)},
    "rules": {"max_patterns": 2},
    "distillation": {"max_patterns": 2},
    **{name: {"max_patterns": 2, "teacher": False} for name in ("scorecard", "threshold")},
}


@pytest.fixture
def unrendered(monkeypatch):
    """Skip the pixels, in tests of the numbers."""
    monkeypatch.setattr(panels, "png", lambda figure, **options: b"")


def awkward():
    """Three classes, gaps, an ordinal column, a shuffled index, and long names that would not parse as formulas."""
    X, y = MACHINES
    X = X.rename(columns={"heat": r"$\x{$ <b> as it was recorded by the panel of the machine"}).assign(
        size=pd.Categorical.from_codes(np.arange(len(X)) % 3, ["$s$", "m", "l"], ordered=True),
        vibration=X["vibration"].mask(np.arange(len(X)) % 9 == 0),
    )
    y = y.replace({"failed": r"$\oops{$"}).mask(
        (y == "working") & (MACHINES[0]["heat"] < 55), "_idle, as the night shift has always called it"
    )
    return X.set_axis(X.index[::-1]), y.to_numpy()


@pytest.mark.parametrize("name", NAMES)
def test_every_control_redraws_on_an_awkward_table(name, monkeypatch):
    panel = getattr(widgets, name)(*awkward(), **QUICK.get(name, {}))
    assert panel._repr_mimebundle_()["image/png"].startswith(b"\x89PNG")
    assert flaws(panel.figure) == []
    monkeypatch.setattr(panels, "png", lambda figure: b"")
    for control in panel.controls.values():
        before = panel.figure
        if not hasattr(control, "options"):
            control.value = control.max if hasattr(control, "max") else not control.value
        elif len(control.options) > 1:
            control.index = 0 if control.index else len(control.options) - 1
        else:
            continue
        assert panel.figure is not before and not panel.problem.value
    assert flaws(panel.figure) == []


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "name",
    [
        "voting",
        "generate",
        "prune_boost",
        "selection",
        "scorecard",
        "pbc4cip",
        "mixing",
        "rules",
        "threshold",
    ],
)
def test_finding_nothing_still_draws(name, unrendered):
    X, y = pd.DataFrame({"a": ["u", "v"] * 30}), [1] * 12 + [0] * 48
    assert getattr(widgets, name)(X, y, **QUICK.get(name, {})).figure.axes


def test_an_error_in_a_callback_is_raised_and_shown(unrendered):
    panel = Panel(lambda figure, x: {"inverse": 1 / x}, x=slider([0, 1], 1))
    with pytest.raises(ZeroDivisionError):
        panel.controls["x"].value = 0
    assert "division by zero" in panel.problem.value
    assert panel.set(x=1).problem.value == ""
    with pytest.raises(ValueError, match="Choose from 0, 1"):
        panel.set(x=2)
    with pytest.raises(ValueError, match="no control 'y'"):
        panel.set(y=1)


def test_a_panel_says_that_it_is_working_and_can_be_asked_without_moving(unrendered):
    panel = Panel(lambda figure, x: {"x": x}, x=menu([("one", 1), ("two", 2)]))
    said, figure = [], panel.figure
    panel.status.observe(lambda change: said.append(change.new), "value")
    assert panel.shown_at(x="two") == panel.shown_at(x=2) == {"x": 2}
    assert panel.controls["x"].value == 1 and panel.figure is figure and said == []
    assert panel.set(x=2).shown == {"x": 2} and said == ["Working…", ""]


@pytest.mark.parametrize(
    ("share", "counts"), [(0.1, [600, 5400]), (0.01, [150, 14850]), (0.002, [60, 29940])]
)
def test_a_large_table_is_thinned_at_its_own_balance_but_keeps_rare_rows(share, counts):
    parts = split(*eprc.example.machines(30_000, share), None, None)
    assert sum(part.counts for part in parts).tolist() == counts


def test_test_rows_are_judged_as_the_model_would(unrendered):
    X_new, y_new = eprc.example.machines(300, 0.1, random_state=1)
    flagged = eprc.PBC4cipClassifier(50, random_state=0).fit(*MACHINES).predict(X_new) == "failed"
    shown = widgets.pbc4cip(*MACHINES, test=(X_new, y_new)).shown
    assert [shown["found"], shown["false_alarms"]] == [
        flagged[y_new == y].sum() for y in ("failed", "working")
    ]
    with pytest.raises(ValueError, match="every class"):
        widgets.pbc4cip(*MACHINES, test=(X_new[y_new == "failed"], y_new[y_new == "failed"]))


@pytest.mark.parametrize("step", [1, 0.1])
@pytest.mark.parametrize("count", [13, 78, 333])
def test_rounded_values_make_no_comb(count, step, unrendered):
    values = np.tile(np.arange(count), 3000 // count)
    ax = widgets.discretisation(
        pd.DataFrame({"age": values * step}), np.arange(len(values)) < count
    ).figure.axes[0]
    outline = ax.collections[0].get_paths()[0].vertices
    heights = outline[outline[:, 0] < np.unique(outline[:, 0])[-2], 1]  # the last bin may be partly filled
    assert len(np.unique(heights[heights > 0].round(9))) == 1


def test_the_legend_of_tuning_is_whole_for_every_metric():
    panel = widgets.tuning(*MACHINES, n_splits=1)
    assert flaws(panel.set(metric="weighted_accuracy").figure) == []


def test_accuracy_stays_while_recall_collapses(unrendered):
    X, y = eprc.example.machines(2400, share=0.4)
    curve = widgets.imbalance(X, y).shown["curve"]
    assert (
        curve.loc[0.005, "accuracy"] > 0.98
        and curve.loc[0.005, "recall"] < 0.3 < 0.8 < curve.loc[0.5, "recall"]
    )
    part = thinned(against_rest(eprc.Table.from_data(X, y)), 0.05)
    assert part.counts[part.rare] / len(part) == pytest.approx(0.05, abs=0.001)


def test_discretisation_draws_the_miners_cuts(unrendered):
    panel = widgets.discretisation(*MACHINES)
    for column, cuts in discretize(eprc.Table.from_data(*MACHINES)).items():
        ax = panel.set(column=column).figure.axes[0]
        drawn = [line.get_xdata()[0] for line in ax.lines if line.get_gid() == "cut"]
        assert drawn == cuts.tolist()


def test_emerging_agrees_with_a_fresh_search_at_each_setting(unrendered):
    panel, table = widgets.emerging(*PAYMENTS), eprc.Table.from_data(*PAYMENTS)
    for support, background in [(0.05, 0), (0.5, 0.2), (0.3, 0.5), (0.9, 0)]:
        found = eprc.EmergingMiner(support, background, max_length=3)(table)
        panel.set(min_support=support, max_background=background)
        assert set(panel.shown["minimal"]) == set(found[found.is_rare])
        (rings,) = [line for line in panel.figure.axes[0].lines if line.get_gid() == "minimal"]
        assert sorted(rings.get_ydata()) == sorted(found[found.is_rare].support)


def test_emerging_explains_items_that_contradict_each_other(unrendered):
    panel = widgets.emerging(*PAYMENTS)
    items = dict(panel.controls["item_1"].options)
    panel.set(item_1=items["amount > 500"], item_2=items["amount <= 500"])
    assert len(panel.shown["path"]) == 1
    assert "No row can match" in panel.figure.axes[1].get_xlabel()
    assert len(panel.set(item_1=-1, item_2=-1, item_3=-1).shown["path"]) == 0


def test_votes_are_those_of_the_models(unrendered):
    (X, y), miner = PAYMENTS, eprc.EmergingMiner(max_background=0.2)
    panel = widgets.voting(X, y, miner=miner)
    assert len({vote["verdict"] for vote in panel.shown.values()}) == 2
    for name, vote in {
        "CEP": eprc.SupportVote(),
        "CAEP": eprc.CAEPVote(),
        "PBC4cip": eprc.PBC4cipVote(),
    }.items():
        model = eprc.PatternClassifier(miner, vote=vote).fit(X, y)
        shown, row = panel.shown[name], panel.controls["row"].value
        assert shown["verdict"] == model.predict(X)[row]
        assert shown["totals"]["fraud"] - shown["totals"]["ok"] == pytest.approx(model.rare_score(X)[row])


def test_the_offspring_marked_new_are_what_stage_one_adds(unrendered):
    miner, table = eprc.EmergingMiner(max_background=0), eprc.Table.from_data(*PAYMENTS)
    panel, mined = widgets.generate(*PAYMENTS, miner=miner), miner(table)
    families = [panel.draw(Figure(), pattern=value) for _, value in panel.controls["pattern"].options]
    added = eprc.generate(mined, table)[len(mined) :]
    assert sorted(str(child) for family in families for child in family["new"]) == sorted(map(str, added))
    assert any(len(family["repeats"]) for family in families)


def test_prune_boost_is_eprc_with_those_numbers(unrendered):
    training, held = map(as_data, hold_back(eprc.Table.from_data(*MACHINES)))
    panel = widgets.prune_boost(*MACHINES, miner=eprc.EmergingMiner(max_background=0.1)).set(boost=4)
    numbers = {name: control.value for name, control in panel.controls.items()}
    model = eprc.EPRCClassifier(max_background=0.1, **numbers).fit(*training)
    assert set(panel.shown["patterns"]) == set(model.patterns_)
    assert panel.shown["balanced_accuracy"] == pytest.approx(
        balanced_accuracy_score(held[1], model.predict(held[0]))
    )


def test_selection_mines_once_and_is_pbc4cip(unrendered):
    training, held = map(as_data, hold_back(eprc.Table.from_data(*MACHINES)))
    forest, calls = eprc.ForestMiner(20, max_features=1, random_state=0), []
    panel = widgets.selection(*MACHINES, miner=lambda table: calls.append(len(table)) or forest(table))
    for method, step, reading in [
        ("Best k", eprc.BestK(0.2), "mined"),
        ("Covering", eprc.Covering(), "selected"),
    ]:
        model = eprc.PBC4cipClassifier(20, step, weights_from=reading, max_features=1, random_state=0).fit(
            *training
        )
        shown = panel.set(method=method, k=0.2, weights_from=reading).shown
        assert sorted(shown["patterns"].weights) == pytest.approx(sorted(model.patterns_.weights))
        assert shown["balanced_accuracy"] == pytest.approx(
            balanced_accuracy_score(held[1], model.predict(held[0]))
        )
    assert calls == [len(training[1])]


def test_tuning_opens_on_the_choice(unrendered):
    shown = widgets.tuning(*MACHINES, max_background=0.1, n_splits=1).shown
    assert set(shown["along"]["rare_threshold"]) == {shown["model"].rare_threshold_}


@pytest.mark.parametrize(
    ("name", "criterion"), [("Hellinger distance", "hellinger"), ("Information gain", "gain")]
)
def test_the_replayed_tree_is_the_miners(name, criterion, unrendered):
    panel = widgets.tree(*MACHINES)
    assert (panel.shown[name].matches(MACHINES[0]).sum(axis=1) == 1).all()
    stump = eprc.ForestMiner(1, 2, 1, criterion, 0)(eprc.Table.from_data(*MACHINES))
    assert set(panel.set(splits=1).shown[name]) == set(stump)


def test_the_scorecard_grows_one_pattern_at_a_time(unrendered):
    panel = widgets.scorecard(*PAYMENTS, max_patterns=2, teacher=True)
    assert [len(panel.set(patterns=size).shown["model"].patterns_) for size in (0, 1)] == [0, 1]


def test_pattern_by_hand(unrendered):
    panel = widgets.pattern(*PAYMENTS).set(condition_1="amount > 500", condition_2="(none)")
    assert panel.shown == {"counts": (5, 2), "support": 5 / 6, "background": 2 / 18, "growth_rate": 7.5}
    assert panel.set(condition_2='place = "abroad"').shown["growth_rate"] == np.inf
    assert panel.set(condition_1="(none)", condition_2="(none)").shown["counts"] == (6, 18)


def test_emerging_opens_with_patterns_in_its_box_on_a_weak_table(unrendered):
    random = np.random.default_rng(0)
    X = random.normal(size=(2000, 4))
    shown = widgets.emerging(X, X.sum(axis=1) + random.normal(0, 4, 2000) > 5).shown
    assert shown["path"][-1] in set(shown["minimal"])


def test_flagging_nothing_is_accurate_and_finds_nothing(unrendered):
    panel = widgets.measures(*MACHINES)
    assert [panel.set(flagged=0).shown[name] for name in ("accuracy", "recall")] == pytest.approx(
        [0.9, 0], abs=0.005
    )
    assert [panel.set(flagged=1).shown[name] for name in ("accuracy", "recall")] == pytest.approx(
        [0.1, 1], abs=0.005
    )
    assert panel.shown["curves"]["recall"].is_monotonic_increasing


def test_pbc4cip_and_mixing_are_the_classifiers_that_they_name(unrendered):
    training, held = map(as_data, hold_back(eprc.Table.from_data(*MACHINES)))
    panel, forest = widgets.pbc4cip(*MACHINES), eprc.ForestMiner(50, random_state=0)
    for weighted, vote in ((True, eprc.PBC4cipVote()), (False, eprc.SupportVote())):
        model = eprc.PatternClassifier(forest, vote=vote).fit(*training)
        shown = panel.set(class_weights=weighted).shown
        assert panel.figure.axes[1].lines[not weighted].get_ydata()[-2] == shown["recall"]
        assert sorted(shown["patterns"].weights) == pytest.approx(sorted(model.patterns_.weights))
    model = eprc.PatternClassifier(forest, [eprc.Covering()], eprc.CAEPVote()).fit(*training)
    shown = widgets.mixing(*MACHINES).set(step="Covering()", vote="CAEPVote()").shown
    assert set(shown["model"].patterns_) == set(model.patterns_)
    assert shown["recall"] == recall_score(held[1], model.predict(held[0]), pos_label="failed")


def test_more_data_sets_and_a_looser_level_tell_more_methods_apart(unrendered):
    panel = widgets.ranks(pd.DataFrame(np.tile([0.9, 0.8, 0.7, 0.6], (20, 1)), columns=list("abcd")))
    assert panel.shown["comparison"].groups == []
    assert panel.set(alpha=0.01).shown["comparison"].groups == [["a", "b"], ["b", "c"], ["c", "d"]]
    assert panel.set(data_sets=2, control="b").shown["comparison"].groups == [list("abcd")]


def test_the_rules_in_use_add_up_to_their_alerts(unrendered):
    panel, (_, held) = widgets.rules(*MACHINES), map(as_data, hold_back(eprc.Table.from_data(*MACHINES)))
    model = panel.shown["model"]
    for size in (1, len(model.patterns_)):
        flagged = model.patterns_.matches(held[0])[:, :size].any(axis=1)
        assert panel.set(rules=size).shown["added"].sum() == flagged.sum()
        assert panel.shown["recall"] == flagged[held[1] == "failed"].mean()


def test_each_goal_has_its_own_levels(unrendered):
    panel = widgets.threshold(*MACHINES, **QUICK["threshold"])
    assert panel.set(level=100, goal="costs").shown["model"].costs == (100, 1)
    panel.controls["goal"].value = "min_recall"
    assert panel.shown["model"].min_recall == 0.9


def test_fitted_points_are_a_logistic_regressions(unrendered):
    X, y = MACHINES
    panel = widgets.points(X, y, ["vibration > 5.5", "50 < heat <= 70"])
    by_hand, covers = (
        panel.shown["loss"],
        np.column_stack([X.vibration > 5.5, (X.heat > 50) & (X.heat <= 70)]),
    )
    peer = LogisticRegression(C=2).fit(covers, y == "failed")
    panel.controls["fitted"].value = True
    assert panel.shown["points"] == pytest.approx(10 * np.append(peer.intercept_, peer.coef_), abs=0.51)
    assert panel.shown["least_loss"] <= panel.shown["loss"] < by_hand and panel.controls["fitted"].value
    assert panel.set(start=0, line_1=0, line_2=0).shown["loss"] == pytest.approx(len(y) * np.log(2))
    assert not panel.controls["fitted"].value


def test_distillation_fits_both_cards_to_the_same_few_rows(unrendered):
    shown = widgets.distillation(*MACHINES, max_patterns=2).set(rare_rows=10).shown
    for name, teacher in (("rows alone", False), ("teacher", True)):
        model = shown[name]["model"]
        assert model.teacher is teacher and model.patterns_.class_counts.tolist() == [10, 90]


def test_folds_by_row_flatter_labels_that_belong_to_entities(unrendered):
    random, who = np.random.default_rng(0), np.repeat(np.arange(200), 5)
    X = np.column_stack([random.normal(size=(200, 3))[who], random.normal(size=1000)])
    shown = widgets.folds(X, (random.random(200) < 0.3)[who], groups=who).shown
    assert shown["estimates"]["rows"] > 0.85 and max(shown["estimates"]["entities"], shown["new_rows"]) < 0.65


def test_text_that_no_font_has_is_left_to_the_browser(monkeypatch):
    monkeypatch.setattr(look, "_families_for", lambda characters: ([], not characters))
    panel = widgets.measures(MACHINES[0], MACHINES[1].replace({"failed": "故障"}))
    assert ">故障</text>" in panel._repr_mimebundle_()["image/svg+xml"] and panel.image.format == "svg+xml"


def test_tables_that_a_widget_cannot_draw_are_refused():
    X, y = PAYMENTS
    with pytest.raises(ValueError, match="two numeric columns"):
        widgets.tree(X, y)
    with pytest.raises(ValueError, match="no numeric"):
        widgets.discretisation(X.drop(columns="amount"), y)
    with pytest.raises(ValueError, match="Give groups= or time="):
        widgets.folds(X, y)
    with pytest.raises(ValueError, match="at least 3 rows"):
        widgets.selection(X[4:], y[4:])
