import re
import sqlite3
from contextlib import closing

import ipywidgets
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, recall_score

import eprc
from eprc.patterns import scores
from eprc.workbench.bench import Bench
from eprc.workbench.rows import explained_row

TRAIN, (X, y) = eprc.example.machines(500, share=0.1), eprc.example.machines(300, 0.1, random_state=1)
THREE = [part[1].mask((part[1] == "working") & (part[0]["heat"] < 55), "idle") for part in (TRAIN, (X, y))]
MODELS = {
    "scorecard": lambda: eprc.PatternScorecard(4, teacher=True, alert_budget=0.2),
    "forest": lambda: eprc.PBC4cipClassifier(20, max_features=1, random_state=0),
    "first": lambda: eprc.PBC4cipClassifier(20, eprc.BestPattern(), max_features=1, random_state=0),
    "share": lambda: eprc.PBC4cipClassifier(20, eprc.BestK(per_row=True), max_features=1, random_state=0),
    "caep": eprc.CAEPClassifier,
}


@pytest.fixture(scope="module")
def card():
    return MODELS["scorecard"]().fit(*TRAIN)


@pytest.fixture
def unrendered(monkeypatch):
    """Skip the picture, in tests of the controls."""
    monkeypatch.setattr(eprc.workbench, "picture", lambda *_: (None, None))


def press(widget, text):
    if isinstance(widget, ipywidgets.Button) and widget.description == text:
        widget.click()
    for child in getattr(widget, "children", ()):
        press(child, text)


@pytest.mark.parametrize("labels", [(TRAIN[1], y), THREE], ids=["two", "three"])
@pytest.mark.parametrize("name", MODELS)
def test_the_edited_model_predicts_what_the_bench_shows(name, labels, tmp_path):
    model, random = MODELS[name]().fit(TRAIN[0], labels[0]), np.random.default_rng(0)
    before, bench = model.rare_score(X), Bench(model, X, labels[1])
    for step in range(8):
        bench.switch(np.flatnonzero(random.random(len(bench.on)) < 0.3), on=bool(step % 2))
        if step % 3:
            budget = random.random() / 3
            bench.move(alert_budget=budget)
            flagged = (bench.predicted == "failed").sum()
            best = max(n for cut in bench.score if (n := (bench.score > cut + 1e-9).sum()) <= budget * len(y))
            assert flagged == best
        else:
            bench.move(random.choice(bench.score))  # on a score itself, where rounding would show
        edited = bench.model
        predicted = edited.predict(X)
        assert (predicted == bench.predicted).all()
        assert bench.figures["recall"] == recall_score(labels[1] == "failed", predicted == "failed")
        assert bench.figures["balanced_accuracy"] == pytest.approx(
            balanced_accuracy_score(labels[1], predicted)
        )
        assert (edited.patterns_.weights == model.patterns_.weights[bench.on]).all()
        assert (edited.patterns_.counts == model.patterns_.counts[bench.on]).all()
    edited.save(tmp_path / "model.json")
    assert (eprc.load_model(tmp_path / "model.json").predict(X) == predicted).all()
    assert (model.rare_score(X) == before).all()


def test_a_moved_threshold_keeps_the_probabilities_and_ships_as_sql(card):
    bench = Bench(card, X, y)
    bench.move(4)
    edited = bench.model
    assert "recalibrated" not in bench.caveat
    assert edited.predict_proba(X) == pytest.approx(card.predict_proba(X))
    assert edited.operating_point_["alert_rate"] == pytest.approx(
        (edited.predict(TRAIN[0]) == "failed").mean()
    )
    with closing(sqlite3.connect(":memory:")) as database:
        X.to_sql("data", database)
        assert (pd.read_sql(edited.to_sql(), database)["prediction"] == bench.predicted).all()


@pytest.mark.parametrize("off", [[0], slice(None)], ids=["one", "all"])
def test_a_card_without_a_pattern_is_recalibrated_and_says_so(card, off, tmp_path):
    card.save(tmp_path / "card.json")
    bench = Bench(eprc.load_model(tmp_path / "card.json"), X, y)
    bench.switch(bench.table.index[off], on=False)
    bench.move(3)
    edited = bench.model
    chance = edited.predict_proba(X)[:, 0]
    assert "recalibrated on these rows" in bench.caveat
    assert chance.mean() == pytest.approx((y == "failed").mean())
    assert ((chance >= edited.threshold_) == (bench.predicted == "failed")).all()
    assert edited.operating_point_["alert_rate"] == pytest.approx(bench.figures["alert_rate"])


def test_the_controls_change_the_model_and_the_picture(card):
    workbench = eprc.explore(card, X, y)
    drawn = workbench.top.image.value
    workbench.listing.slots[0].tick.value = False
    off = card.patterns_[workbench.listing.slots[0].position]
    assert list(workbench.model.patterns_) == [line for line in card.patterns_ if line != off]
    assert workbench.top.image.value != drawn and "line-through" in workbench.listing.slots[0].text.value
    assert "image/png;base64" in workbench._repr_mimebundle_()["text/html"]


def test_budget_and_threshold_follow_each_other(card, unrendered):
    workbench = eprc.explore(card, X, y)
    budget, threshold = workbench.controls["alert_budget"], workbench.controls["flag_at"]
    budget.value = 0.05
    assert workbench.figures["alert_rate"] <= 0.05 and workbench.bench.threshold != 0
    assert workbench.model.card().verdict == f"Flag at {threshold.value:.0f} or more."
    assert workbench.switch_off(1).figures["alert_rate"] <= 0.05 and budget.value == 0.05
    threshold.value = threshold.min
    assert budget.label == "not set here" and workbench.figures["alert_rate"] == 1
    assert workbench.set(alert_budget=0.123).controls["alert_budget"].label == "12.3%"
    press(workbench, "Undo all changes")
    assert str(workbench.model.card()) == str(card.card()) and budget.label == "not set here"
    assert card.card().verdict == f"Flag at {threshold.value:.0f} or more."


@pytest.mark.parametrize("goal", [{"alert_budget": 0.05}, {"min_recall": 0.6}])
def test_switching_a_line_keeps_the_goal_until_a_threshold_is_set(card, goal, unrendered):
    workbench = eprc.explore(card.at(**goal), X, y).switch_off(0)
    (name, level), edited = *goal.items(), workbench.model
    assert edited.get_params()[name] == level and "follows the goal" in workbench.top.headline.value
    assert (
        workbench.figures["alert_rate"] <= level
        if name == "alert_budget"
        else workbench.figures["recall"] >= level
    )
    by_hand = workbench.set(flag_at=7).model
    assert by_hand.get_params()[name] is None and by_hand.card().verdict == "Flag at 7 or more."
    assert "follows the goal" not in workbench.switch_on(0).top.headline.value


def test_a_card_is_one_page_under_its_bands(unrendered):
    steps = [
        f"{name} > {cut}"
        for name, cuts in [("heat", range(52, 82, 3)), ("vibration", (3, 4, 5, 6))]
        for cut in cuts
    ]
    card = eprc.PatternScorecard(len(steps), require=steps).fit(*TRAIN)
    workbench = eprc.explore(card, X, y)
    assert workbench.controls["page"].max == 1 and sorted(workbench.listed) == list(range(14))
    shown = re.findall(r"(?:&emsp; )([^&]*?): <b>(\d+)</b>", workbench._repr_mimebundle_()["text/html"])
    printed = card.card().table
    assert shown == list(
        zip(printed.value.str.split(r" \(also").str[0], printed.points.astype(str), strict=True)
    )


def test_a_rule_list_shows_what_each_rule_adds_and_no_scores():
    rules = eprc.PatternRules(0, existing=["heat > 75", "vibration > 5"], min_recall=0.99)
    with pytest.warns(UserWarning, match="recall"):
        workbench = eprc.explore(rules.fit(*TRAIN), X, y)
    hot, shaking, failed = X.heat > 75, X.vibration > 5, y == "failed"

    def figures():
        return re.findall("<span>(.*?)</span>", workbench.listing.slots[1].text.value)[2:]

    kind, rows, _, alerts, recall = figures()
    assert (kind, int(rows), int(alerts)) == ("existing", shaking.sum(), (shaking & ~hot).sum())
    assert float(recall[:-1]) == pytest.approx(100 * (shaking & ~hot)[failed].mean(), abs=0.051)
    assert not re.search(">(weight|points|contribution)<", workbench._repr_mimebundle_()["text/html"])
    assert sum(ax.axison and ax.has_data() for ax in workbench.top.figure.axes) == 1
    assert re.search("Measured here.*recall.*its own estimates.*recall", workbench.top.headline.value)
    workbench.switch_off(0)
    assert int(figures()[3]) == shaking.sum()
    votes, _ = explained_row(workbench.bench, int(shaking.argmax()))
    assert votes.index.tolist() == [1] and list(votes) == ["rule", "values"]
    assert "chance" not in workbench.switch_off(1).top.headline.value


@pytest.mark.parametrize("name", ["scorecard", "forest"])
def test_an_explanation_has_the_lists_numbers_and_rounded_values(name, unrendered):
    model, rough = MODELS[name]().fit(*TRAIN), X + 1 / 3e5
    workbench = eprc.explore(model, rough, y).switch_off(0).set(pattern=1)
    held = model.patterns_.matches(rough)
    votes, _ = explained_row(workbench.bench, row := int(held[:, 1:].sum(axis=1).argmax()))
    numbers = [int(number) for number in re.findall(r"\d+", " ".join(votes.index))]
    assert numbers and 0 not in numbers and held[row, numbers].all()
    assert not re.search(r"\.0*[1-9]\d{4}", workbench.covered.table.value + workbench.explained.table.value)


def test_a_chosen_budget_survives_shorten_and_calibrate(card, unrendered):
    edited = eprc.explore(card, X, y).set(alert_budget=0.12).model
    for later in (edited.shorten(len(card.patterns_) - 1), edited.calibrate(X, y)):
        assert later.alert_budget == 0.12 and 0 < (later.predict(X) == "failed").mean() <= 0.12


def test_rules_are_switched_off_and_have_no_threshold(unrendered, tmp_path):
    rules = eprc.PatternRules(3, existing=["heat > 85"]).fit(*TRAIN)
    workbench, fired = eprc.explore(rules, X, y), rules.patterns_.matches(X)
    assert workbench.controls["threshold"] not in workbench.top.children[0].children
    for first in range(len(rules.patterns_)):
        workbench.switch_off(first).model.save(tmp_path / "rules.json")
        flagged = eprc.load_model(tmp_path / "rules.json").predict(X) == "failed"
        assert (flagged == fired[:, first + 1 :].any(axis=1)).all() and workbench.figures[
            "alerts"
        ] == flagged.sum()
    with pytest.raises(ValueError, match="no threshold"):
        workbench.set(alert_budget=0.1)


@pytest.mark.filterwarnings("ignore:Left out")
def test_the_models_cautions_are_shown_and_follow_the_changes(unrendered):
    counted = X.assign(**{"<row>": range(len(X))})
    workbench = eprc.explore(eprc.PatternScorecard(2, teacher=False).fit(counted, y), counted, y)
    assert "&lt;row&gt;" in workbench.top.headline.value and "set by hand" not in workbench.top.headline.value
    assert "set by hand" in workbench.set(threshold=1000).top.headline.value
    blanked = counted.assign(vibration=X["vibration"].mask(X.index < 7))
    assert "'vibration'" in eprc.explore(workbench.bench.original, blanked, y).bench.cautions[-1]


def test_filter_sort_page_and_switch_off_what_is_listed(unrendered):
    model = MODELS["forest"]().fit(*TRAIN)
    workbench, evidence = eprc.explore(model, X, y), model.patterns_.evaluate(X, y)
    workbench.set(contains="HEAT >", label="failed", min_rows=1, sort_by="precision")
    wanted = evidence[
        evidence.pattern.str.contains("heat >") & (evidence.label == "failed") & (evidence.rows > 0)
    ]
    assert sorted(workbench.listed) == wanted.index.tolist() != []
    assert evidence.precision[workbench.listed].is_monotonic_decreasing
    press(workbench, "Switch these off")
    assert np.flatnonzero(~workbench.bench.on).tolist() == wanted.index.tolist()
    workbench.set(contains="", label=None, min_rows=0, sort_by="model order", page=2)
    assert workbench.listing.slots[0].position == 10
    assert len(workbench.set(contains="(").listed) == 0 and workbench.controls["page"].value == 1


def test_the_slider_keeps_its_scale_while_patterns_are_switched(card, unrendered):
    workbench = eprc.explore(card, X, y)
    slider = workbench.controls["flag_at"]
    scale = slider.min, slider.max, slider.step
    for position in [*range(len(card.patterns_)), *range(len(card.patterns_))]:
        workbench.listing.slots[position].tick.value ^= True
        assert (slider.min, slider.max, slider.step) == scale
        totals = workbench.model.rare_score(X) + workbench.model.card().offset
        assert slider.min <= totals.min() and totals.max() < slider.max
    slider.set_state({"value": 3})  # as the browser sends it
    assert ((workbench.model.predict(X) == "failed") == (card.rare_score(X) + card.card().offset >= 3)).all()
    assert (workbench.set(threshold=3).model.rare_score(X) == card.rare_score(X) - 3).all()
    assert workbench.set(flag_at=1000).controls["flag_at"].value == 1000


def shown_rows(workbench):
    return re.findall(r"<tr><th[^>]*>([^<]+)</th>", workbench.covered.table.value)


def test_a_patterns_rows_open_under_it_and_every_page_can_be_reached(card, unrendered):
    named = X.set_axis([f"m{number}" for number in X.index[::-1]])
    workbench = eprc.explore(card, named, y)
    slot = max(workbench.listing.slots, key=lambda slot: workbench.bench.table["rows"][slot.position])
    slot.button.click()
    children = workbench.listing.page.children
    assert children[children.index(slot) + 1] is workbench.covered
    seen = shown_rows(workbench)
    while not workbench.covered.forward.disabled:
        press(workbench, "Next")
        seen += shown_rows(workbench)
    assert sorted(seen) == sorted(named.index[card.patterns_.matches(X)[:, slot.position]]) and len(seen) > 10
    press(workbench, "Hide")
    assert workbench.covered not in workbench.listing.page.children


@pytest.mark.parametrize("index", [X.index[::-1] + 1000, X.index // 2], ids=["shuffled", "repeated"])
def test_a_row_goes_by_the_users_index(card, index, unrendered):
    workbench = eprc.explore(card, X.set_axis(index), y).switch_off(0).set(threshold=5)
    missed, seen = np.flatnonzero((y == "failed") & (workbench.model.predict(X) != "failed")), []
    for _ in missed:
        press(workbench, "Next missed row")
        seen.append(row := workbench.explained.position)
        assert f"Row {index[row]} " in workbench.explained.table.value
    assert sorted(seen) == missed.tolist()
    total = workbench.model.rare_score(X)[row] + workbench.model.card().offset
    assert explained_row(workbench.bench, row)[0]["points"].sum() == total
    workbench.controls["row"].value = f" {index[8]}"
    assert workbench.explained.position == 8
    workbench.controls["row"].value = "nobody"
    assert "There is no row" in workbench.problem.value and workbench.explained.position == 8


def test_weights_have_their_sign_and_three_classes_their_names(unrendered):
    model = MODELS["forest"]().fit(TRAIN[0], THREE[0])
    workbench = eprc.explore(model, X, THREE[1]).set(label="idle")
    assert f">-{model.patterns_.weights[workbench.listed[0]]:.3g}<" in workbench.listing.slots[0].text.value
    for rival in ("idle", "working"):
        votes, sentence = explained_row(workbench.bench, int(np.argmax(model.predict(X) == rival)))
        assert f"the lead of failed over {rival}" in sentence and rival in votes["for"].tolist()


def test_sliders_and_filters_do_not_score_20000_patterns_again(monkeypatch, unrendered):
    random = np.random.default_rng(0)
    rows, labels = random.normal(size=(1000, 6)), random.random(1000) < 0.2
    model = eprc.PBC4cipClassifier(130, random_state=0).fit(rows, labels)
    assert len(model.patterns_) >= 20_000
    workbench, calls, real = eprc.explore(model, rows, labels), [], scores.class_points
    monkeypatch.setattr(
        scores, "class_points", lambda own, rows: calls.extend([1] * (len(rows) > 1)) or real(own, rows)
    )
    workbench.set(contains="x1", sort_by="recall").set(page=50).set(row=3)
    assert calls == []
    for budget in np.linspace(0.01, 0.2, 8):
        workbench.set(alert_budget=budget)
    assert len(calls) <= 1  # once, if the start takes the points into another decimal unit
    assert sum(len(slot.text.value) for slot in workbench.listing.slots) < 20_000


def test_names_stay_text(unrendered):
    rows, labels = eprc.example.payments()
    rows, labels = rows.add_prefix("<script>$"), "<i>" + labels
    workbench = eprc.explore(eprc.CEPClassifier().fit(rows, labels), rows, labels)
    html = workbench._repr_mimebundle_()["text/html"] + workbench.explained.table.value
    assert "&lt;script&gt;" in html and "<script>" not in html and "<i>" not in html


@pytest.mark.filterwarnings("ignore:No pattern was found")
def test_a_model_without_patterns_opens():
    rows, labels = pd.DataFrame({"a": ["u", "v"] * 30}), [1] * 12 + [0] * 48
    assert eprc.explore(eprc.CEPClassifier().fit(rows, labels), rows, labels).figures["alerts"] == 0


def test_bad_input_is_named_and_changes_nothing(card, unrendered):
    with pytest.raises(ValueError, match="classes"):
        eprc.explore(card, X, y == "failed")
    with pytest.raises(ValueError, match="must hold class 'failed'"):
        eprc.explore(card, X[y == "working"], y[y == "working"])
    with pytest.raises(TypeError, match="fitted model"):
        eprc.explore(card.patterns_, X, y)
    workbench = eprc.explore(card, X, y)
    for change in (
        {"alert_budget": 5},
        {"row": 300},
        {"pattern": 99},
        {"threshold": float("nan")},
        {"colour": 1},
    ):
        with pytest.raises(ValueError, match=next(iter(change))):
            workbench.set(**change)
    with pytest.raises(ValueError, match="position"):
        workbench.switch_off([0, 99])
    assert workbench.bench.on.all() and str(workbench.model.card()) == str(card.card())
