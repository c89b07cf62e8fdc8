import re
import shutil
import subprocess
from datetime import date

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.optimize import brentq
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import (
    average_precision_score,
    balanced_accuracy_score,
    brier_score_loss,
    class_likelihood_ratios,
    precision_score,
    recall_score,
)

import eprc
from eprc.cli import main
from eprc.evaluation import bootstrap_intervals, clinical_metrics
from eprc.reporting.findings import review

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # each fit says what it left out
NAME, VALUE, LABEL = "<script>alert(1)</script>", "<img src=x> {{ 7 * 7 }}", "$<b>^{$"


def rows(seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame({NAME: random.choice([VALUE, "b", "c", "d"], 400), "amount": random.random(400)})
    rare = (X[NAME] == VALUE) & (X.amount > 0.5) | (random.random(400) < 0.02)
    return X.assign(case=[f"secret-{seed}-{row}" for row in range(400)]), np.where(rare, LABEL, "ok")


@pytest.fixture(scope="module")
def model():
    return eprc.PatternScorecard(max_patterns=3, teacher=False).fit(*rows(0))


def page_of(model, X, y, tmp_path, **options):
    eprc.report(model, X, y, tmp_path / "report.html", **options)
    return re.sub(r'xmlns\S*"|base64,[^"]*', "", (tmp_path / "report.html").read_text(encoding="utf-8"))


def table_of(page, title):
    """A section's table, with each entry's small note after a bar."""
    body = page.split(f"<h2>{title}")[1].split("</table>")[0].replace(" <small>", "|").replace("</small>", "")
    return pd.DataFrame(
        dict(re.findall('data-name="(.*?)".*?>(.*?)</td>', row, re.S)) for row in body.split("<tr>")[2:]
    )


def test_the_figures_agree_with_scikit_learn(model):
    X, y = rows(1)
    rare, flagged = y == LABEL, model.predict(X) == LABEL
    expected = {
        "recall": recall_score(rare, flagged),
        "precision": precision_score(rare, flagged),
        "specificity": recall_score(~rare, ~flagged),
        "negative predictive value": precision_score(~rare, ~flagged),
        "alert rate": flagged.mean(),
        "value caught": X.amount[rare & flagged].sum() / X.amount[rare].sum(),
        "balanced accuracy": balanced_accuracy_score(rare, flagged),
        "average precision": average_precision_score(rare, model.rare_score(X)),
    }
    assert review(model, X, y, value="amount").figures.estimate[list(expected)].to_dict() == pytest.approx(
        expected
    )


@pytest.mark.parametrize("groups", ["customer_id", None])
def test_the_intervals_are_those_of_bootstrap_intervals_with_the_entities_given_or_noticed(groups):
    (X, y), (X_new, y_new) = ((X.assign(customer_id=np.arange(400) // 5), y) for X, y in (rows(0), rows(1)))
    model = eprc.PBC4cipClassifier(3, random_state=0).fit(X, y, groups=groups)
    ends = bootstrap_intervals(y_new, model.predict(X_new), model.rare_score(X_new), groups=X_new.customer_id)
    figures = review(model, X_new, y_new).figures.drop(columns="meaning")
    np.testing.assert_allclose(figures.loc[["recall", "ROC AUC"]], ends.loc[["recall", "roc_auc"]])
    assert "too narrow" in review(model, X_new.drop(columns="customer_id"), y_new).cautions[-1]


def test_the_page_opens_with_its_subject_its_result_and_every_caution(tmp_path):
    model = eprc.PatternScorecard(3, min_recall=0.7, teacher=False).fit(*rows(0))
    X, y = rows(1)
    X.loc[:299, ["amount", NAME]] = np.nan, "b"
    options = {"source": tmp_path / "march.csv", "cautions": ["Two records were short."]}
    head = page_of(model, X, pd.Series(y, name="outcome"), tmp_path, **options).split("<h2>")[0]
    caught = ((model.predict(X.fillna(0)) == LABEL) & (y == LABEL)).sum()
    for words in [
        "where outcome is",
        ">march.csv<",
        str(date.today()),
        "Catch at least 70%",
        "is not met on the held-out",
    ]:
        assert words in head
    assert "has 300 blank" in head and "Two records were short." in head and f"It catches {caught} of" in head
    assert head.count('class="caution"') == 3 and "Tested on</dt><dd>400 rows" in head


@pytest.mark.parametrize(
    "made",
    [
        eprc.PatternScorecard(3, alert_budget=0.01),
        eprc.PatternScorecard(3, min_precision=1.0, ban=["amount"]),
        eprc.PatternScorecard(3, ban=[NAME]),
        eprc.PatternScorecard(3, monotone={"amount": -1}, cuts={"amount": [0.01]}),
        eprc.PatternRules(2, min_recall=0.99),
        eprc.PBC4cipClassifier(3, random_state=0),
    ],
)
def test_the_first_screen_has_no_parameter_no_id_and_no_warning_of_a_counter(made, tmp_path, monkeypatch):
    monkeypatch.setattr("eprc.reporting._pictures", lambda *_: {})
    X, y = rows(0)
    X = X.assign(row=range(400), customer_id=np.arange(400) // 5)
    page = page_of(made.fit(X, y), X.assign(amount=X.amount.mask(X.row < 9))[:300], y[:300], tmp_path)
    head, rest = page.split("<body>")[1].split("<h2>", 1)
    words = re.sub("<.*?>|&#39;.*?&#39;|customer_id", " ", head)
    assert not re.search(
        r"\w[=_]\w|\b(kinds|groups|monotone|cuts|teacher|ban)\b|Classifier|counter", words
    ), words
    assert "row counter" in rest and not re.search(r"\bp[0-9a-f]{11}\b", page)


def test_the_best_single_column_is_a_sort_at_the_same_alert_rate(tmp_path):
    X, y = eprc.example.machines(3000, share=0.1)
    X["cost"] = np.random.default_rng(0).lognormal(size=len(X), sigma=2)
    X["name"] = [f"n{at % 700}" for at in range(len(X))]  # would win if a row's own label ranked its category
    X, rare = X.assign(heat=X.heat + X.index / 1e6, vibration=X.vibration + X.index / 1e6), y == "failed"
    model = eprc.PatternRules(0, existing=["heat > 75"], kinds={"name": "category"}).fit(X, y)
    alerts = (X.heat > 75).sum()
    caught = {
        (name, way): rare[X[name].sort_values(ascending=way == "lowest").index[:alerts]].sum() / rare.sum()
        for name in ("heat", "vibration", "cost")
        for way in ("highest", "lowest")
    }
    rival = review(model, X, y).rival
    assert rival.name == "{}, {} first".format(*max(caught, key=caught.get))
    assert rival.recall == pytest.approx(max(caught.values()))
    money = (X.cost * rare)[X.cost.nlargest(alerts).index].sum() / X.cost[rare].sum()
    page = page_of(model, X, y, tmp_path, value="cost")
    assert "The best single column does better: as many alerts by cost, highest first" in page
    assert float(table_of(page, "What it is worth")["value caught"][1][:-1]) == pytest.approx(
        100 * money, abs=0.051
    )
    assert review(model, X.assign(cost="unreadable"), y).rival[:2] == rival[:2]


def test_the_command_says_which_rows_were_tested_and_the_whole_workload(tmp_path, capsys):
    X, y = eprc.example.orders(6000)
    X.assign(outcome=y).to_csv(tmp_path / "orders.csv", index=False)
    options = "--target outcome --model rules --max-patterns 2 --group customer --time paid_at --period M"
    main(["fit", str(tmp_path / "orders.csv"), *options.split(), "--out", str(tmp_path)])
    page, model = (tmp_path / "report.html").read_text("utf-8"), eprc.load_model(tmp_path / "model.json")
    n_tested, first = re.search(r"Tested on</dt><dd>([\d,]+) rows.*? from (\S+) to", page).groups()
    aside = len(X) - model.training_.rows - int(n_tested.replace(",", ""))
    assert aside > 0 and f"Set aside</dt><dd>{aside:,} rows" in page
    flagged = pd.Series(model.predict(X) == "fraud")
    alerts = int(re.search(r"raises (\d+) alerts in all", page)[1])
    assert flagged[X.paid_at.dt.normalize() > first].sum() <= alerts <= flagged[X.paid_at >= first].sum()
    months = table_of(page, "By paid_at")
    by_month = flagged.groupby(X.paid_at.dt.month).sum()
    assert months["flagged in file"].astype(int).tolist() == by_month[-len(months) :].tolist()
    assert "(part)" in months["period"][0] and "(part)" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("dates", "period", "parts"),
    [
        (pd.date_range("2024-01-01", "2024-03-31"), "M", []),
        (pd.date_range("2024-01-02", "2024-03-30"), "M", ["2024-01", "2024-03"]),
        (pd.bdate_range("2024-06-01", "2024-08-31"), "M", []),
        (pd.bdate_range("2024-06-01", "2024-08-20"), "M", ["2024-08"]),
        (pd.date_range("2024-01-01", periods=6, freq="MS"), "M", []),
        (pd.date_range("2024-01-01", periods=4, freq="MS"), "Q", ["2024Q2"]),
    ],
)
def test_part_periods_are_marked_and_weekends_are_not(model, dates, period, parts):
    found = review(model, rows(1)[0], by=np.resize(dates, 400), period=period)
    assert found.by_group["part"].dropna().index.astype(str).tolist() == parts


def test_groups_have_their_false_alarm_rate_and_alert_ratio(model, tmp_path):
    X, y = rows(1)
    side = np.where(X.index % 4 == 0, "few", "many")
    flagged = pd.Series(model.predict(X) == LABEL)
    y[flagged[flagged].index[::3]] = "ok"
    table = table_of(page_of(model, X, y, tmp_path, by=side), "By group").set_index("group")
    ratio = flagged[side == "few"].mean() / flagged[side == "many"].mean()
    assert table["alert ratio"].str.split("|").str[0].tolist() == [f"{ratio:.2f}", "1"]
    false_alarms = [float(text.split("%")[0]) for text in table["false alarm rate"]]
    assert false_alarms == pytest.approx(100 * flagged[y == "ok"].groupby(side[y == "ok"]).mean(), abs=0.051)


@pytest.mark.parametrize("weighted", [False, True])
def test_the_clinical_figures_agree_with_scikit_learn_and_with_textbook_intervals(weighted):
    random = np.random.default_rng(0)
    odds = random.normal(-3, 1.2, 6000).round(1)
    y, risk = random.logistic(size=6000) < odds, expit(1.5 * odds + 0.4)
    weights = random.uniform(0.5, 2, 6000) if weighted else np.ones(6000)
    figures = clinical_metrics(y, risk > 0.05, risk, sample_weight=weights)
    fitted = LogisticRegression(C=1e12, tol=1e-10).fit(logit(risk)[:, None], y, weights)
    expected = [
        *class_likelihood_ratios(y, risk > 0.05, sample_weight=weights),
        fitted.coef_[0, 0],
        brentq(lambda shift: weights @ (expit(logit(risk) + shift) - y), -9, 9),
        brier_score_loss(y, risk, sample_weight=weights),
    ]
    assert figures.estimate.tolist() == pytest.approx(expected, rel=1e-4)
    if not weighted:
        design, chance = (
            np.column_stack([np.ones(6000), logit(risk)]),
            fitted.predict_proba(logit(risk)[:, None]),
        )
        error = np.sqrt(np.linalg.inv(design.T * chance.prod(axis=1) @ design)[1, 1])
        assert figures.loc["calibration_slope"].tolist() == pytest.approx(
            expected[2] + 1.96 * error * np.array([0, -1, 1]), abs=0.012
        )
        spread = np.sqrt(sum(1 / (risk[side] > 0.05).sum() - 1 / side.sum() for side in (y, ~y)))
        assert figures.iloc[0].tolist() == pytest.approx(
            expected[0] * np.exp(1.96 * spread * np.array([0, -1, 1])), rel=0.02
        )


def test_clinical_figures_that_do_not_exist_are_not_made_up():
    y = np.arange(100) < 10
    assert clinical_metrics(y, y, np.full(100, 0.1)).estimate["calibration_intercept"] == pytest.approx(
        0, abs=1e-6
    )
    for risk in (np.full(100, 0.1), np.where(y, 0.8, 0.1), np.where(y, 0.1, 0.8)):
        assert np.isnan(clinical_metrics(y, y, risk).estimate["calibration_slope"])
    assert clinical_metrics(y, y).high["negative_likelihood_ratio"] > 0.2
    with pytest.raises(ValueError, match="from 0 to 1"):
        clinical_metrics(y, y, np.arange(100))


def test_the_decision_curve_is_the_net_benefit_by_hand():
    random = np.random.default_rng(0)
    risk = random.random(500).round(2) / 4
    y = random.random(500) < risk
    model, everyone, _ = eprc.plots.decision_curve(y, risk, ax=Figure().subplots()).lines
    for line, chance in ((model, risk), (everyone, np.ones(500))):
        for at, benefit in line.get_xydata()[::20]:
            assert benefit == pytest.approx(((chance >= at) * np.where(y, 1, -at / (1 - at))).mean())


def test_risk_bands_that_miss_their_interval_are_marked(model, tmp_path):
    X, y = rows(1)
    y[::4] = LABEL
    page, risks = page_of(model, X, y, tmp_path), model.risk_table(X, y)
    marks = table_of(page, "Risk by total")["prediction"]
    assert ((marks == "too low") == (risks.predicted < risks.observed_low)).all() and (
        marks == "too low"
    ).any()
    assert ((marks == "too high") == (risks.predicted > risks.observed_high)).all()
    brier = brier_score_loss(y == LABEL, model.predict_proba(X)[:, list(model.classes_).index(LABEL)])
    figures = table_of(page, "Likelihood ratios").set_index("figure")
    assert figures.estimate["Brier score"] == f"{brier:.3g}" and "decision curve" in page


def test_a_published_rule_is_validated_on_the_rows_that_it_was_counted_on(tmp_path):
    X, y = rows(1)
    page = page_of(eprc.PatternRules(0, existing=["amount > 0.5"]).fit(X, y), X, y, tmp_path)
    assert "400 validation rows" in page and "Nothing: the rules were given" in page
    assert "will do worse" not in page and "ROC AUC" not in page and "negative likelihood ratio" in page


def test_each_pattern_has_the_rare_rate_with_and_without_it(tmp_path):
    (X, y), model = rows(1), eprc.PatternRules(2, existing=["amount > 0.9"]).fit(*rows(0))
    found = table_of(page_of(model, X, y, tmp_path), "The evidence")[["rare rate with", "rare rate without"]]
    for cover, rates in zip(model.patterns_.matches(X).T, found.to_numpy(), strict=True):
        expected = [100 * (y[side] == LABEL).mean() for side in (cover, ~cover)]
        assert [float(rate.split("%")[0]) for rate in rates] == pytest.approx(expected, abs=0.051)


def test_a_card_is_shown_in_bands_and_on_its_totals(tmp_path):
    X = rows(1)[0]
    y = np.where(
        np.random.default_rng(0).random(400) < 0.02 + 0.2 * (X.amount > 0.2) + 0.3 * (X.amount > 0.5),
        LABEL,
        "ok",
    )
    model = eprc.PatternScorecard(2, require=["amount > 0.5", "amount > 0.2"]).fit(X, y)
    page, band = page_of(model, X, y, tmp_path), pd.cut(X.amount, [0, 0.2, 0.5, 1])
    found = table_of(page, "The evidence")
    assert found["rows"].astype(int).tolist() == band.value_counts(sort=False).tolist()
    assert found["rare rows"].astype(int).tolist() == band[y == LABEL].value_counts(sort=False).tolist()
    totals = table_of(page, "Risk by total")["total"].str.partition("|")[0]
    assert sorted(totals) == sorted(found["points"]) and model.card().verdict in page


def test_figures_by_period_with_and_without_labels(model, tmp_path):
    X, y = rows(1)
    X["day"] = pd.date_range("2024-01-01", periods=400, freq="5h")
    flagged = pd.Series(model.predict(X) == LABEL).groupby(X.day.dt.month).sum()
    labelled = table_of(page_of(model, X, y, tmp_path, by="day", period="M"), "By day")
    assert labelled["period"].tolist() == ["2024-01", "2024-02", "2024-03 (part)|01 Mar to 24 Mar"]
    assert (
        labelled["rare rows"].astype(int).tolist()
        == pd.Series(y == LABEL).groupby(X.day.dt.month).sum().tolist()
    )
    eprc.report(model, X, tmp_path / "alerts.html", by="day", period="M")
    page = (tmp_path / "alerts.html").read_text(encoding="utf-8")
    assert table_of(page, "By day")["flagged"].astype(int).tolist() == flagged.tolist()
    assert "unlabelled rows" in page and "specificity" not in page


def test_rules_are_in_order_of_use_with_what_each_adds(tmp_path):
    model = eprc.PatternRules(2, existing=["amount > 0.9"]).fit(*rows(0), value="amount")
    X, y = rows(1)
    rules = table_of(page := page_of(model, X, y, tmp_path), "The evidence")
    assert rules["rule"].str.endswith("|existing rule").tolist() == [True] + [False] * (len(rules) - 1)
    assert len(rules) > 1 and int(rules["alerts added"][0]) == (X.amount > 0.9).sum()
    assert rules["alerts added"].astype(int).sum() == (model.predict(X) == LABEL).sum()
    assert f"with {rules['value so far'].iloc[-1]} of their value" in page


def test_the_page_is_offline_escaped_and_holds_no_row(model, tmp_path):
    page = page_of(model, *rows(1), tmp_path)
    assert "&lt;script&gt;alert(1)" in page
    assert "{{ 7 * 7 }}" in page
    assert not re.search("<script|<b>|<img src=x|http[s:]|secret-", page)
    assert "identifier" in page
    assert all(re.search("(training|held-out) rows", title) for title in re.findall("<h2>.*", page))


def test_training_rows_are_never_called_held_out(model, tmp_path):
    page = page_of(model, *rows(0), tmp_path)
    assert "held-out" not in page
    assert "No rows were held out" in page


def test_a_forest_of_three_classes_with_a_leak(tmp_path):
    def leaking(seed):
        X, y = rows(seed)
        return X.assign(refunded=y == LABEL), np.where((y == "ok") & (X.amount < 0.3), "small", y)

    page = page_of(eprc.PBC4cipClassifier(5, random_state=0).fit(*leaking(0)), *leaking(1), tmp_path)
    assert re.search('class="caution">.*refunded', page)


def test_a_nearly_perfect_model_is_warned_of_on_the_first_screen(tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).random((1000, 3)) < 0.04, columns=list("abc"))
    model = eprc.PatternRules(3).fit(X, X.any(axis=1))
    assert re.search('class="caution">.*nearly perfect', page_of(model, X, X.any(axis=1), tmp_path))


def test_a_model_without_patterns(tmp_path):
    X, y = rows(0)
    with pytest.warns(UserWarning):
        empty = eprc.PatternScorecard(ban=[NAME, "amount"]).fit(X, y)
    assert "0 of 0 flagged rows" in page_of(empty, X[:300], y[:300], tmp_path)


def test_rows_without_the_rare_class_are_refused(model, tmp_path):
    X, y = rows(1)
    with pytest.raises(ValueError, match="must hold the rare class"):
        page_of(model, X[y == "ok"], y[y == "ok"], tmp_path)
    assert not list(tmp_path.iterdir())


CUT = """() => [...document.querySelectorAll("h1, h2, p, dd, th, td, svg, svg text, footer")].filter(element => {
    const box = element.getBoundingClientRect(), drawn = element.closest("svg");
    const room = (drawn && drawn !== element ? drawn : document.documentElement).getBoundingClientRect();
    const spills = !drawn && element.scrollWidth > element.clientWidth + 1;
    return box.width && (spills || box.right > room.right + 1 || box.left < room.left - 1);
}).map(element => element.textContent)"""


@pytest.mark.skipif(
    not (shutil.which("chromium") and shutil.which("pdftotext")), reason="needs chromium and poppler"
)
@pytest.mark.parametrize("kind", [eprc.PatternScorecard, eprc.PatternRules])
def test_nothing_is_cut_on_a_phone_on_a_desk_or_on_paper(kind, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    names = ["transaction_amount_in_reporting_currency_after_fees", "請求金額の合計" * 7, "W" * 50]
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.integers(100_000, size=(30_000, 3)), columns=names)
    y = np.where((X.min(axis=1) > 60_000) | (random.random(len(X)) < 0.01), "不正" * 20, "ordinary_" * 6)
    model = kind(4).fit(X[:2000], y[:2000])
    page_of(model, X, pd.Series(y, name="W" * 60), tmp_path, by=np.arange(len(X)) % 70, value=names[0])
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto((tmp_path / "report.html").as_uri())
        for width, media in [(390, "screen"), (901, "screen"), (1280, "screen"), (688, "print")]:
            page.set_viewport_size({"width": width, "height": 800})
            page.emulate_media(media=media)
            assert page.evaluate(CUT) == [] and page.evaluate("document.documentElement.scrollWidth") <= width
        figures = page.locator(".figures td:not(.words)").all_inner_texts()
        page.pdf(path=tmp_path / "report.pdf", prefer_css_page_size=True)
    printed = subprocess.check_output(["pdftotext", "-layout", tmp_path / "report.pdf", "-"], text=True)
    assert set(" ".join(figures).split()) <= set(printed.split())
    assert sum(bool(re.search("group +rows +flagged", sheet)) for sheet in printed.split("\f")) > 1
