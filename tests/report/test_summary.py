import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import ordstat
from ordstat import Point
from ordstat.system import progress
from tests.support import flat, proportional_odds


def printed(scores):
    return (
        "{f1:.3f} {recall:.3f} {mean_size:.2f} {linear_loss:.3f} {log_loss:.3f}".format(
            **scores
        )
    )


def test_regression_half(anes_fit):
    text = flat(anes_fit.summary())
    assert text.startswith(
        "Proportional-odds model (logit link) Formula PID ~ selfLR + age"
    )
    assert "Ranks Strong Democrat < Weak Democrat < Independent-Democrat <" in text
    assert (
        f"Rows 944 (0 dropped) Log-likelihood {anes_fit.llf:.2f} AIC {anes_fit.aic:.2f}"
        in text
    )
    b, se = anes_fit.params["educ"], anes_fit.bse["educ"]
    low, high = np.exp(stats.norm.interval(0.95, b, se))
    assert (
        f"educ {b:.3f} {se:.3f} {b / se:.2f} <0.001 {np.exp(b):.3f} [{low:.3f}, {high:.3f}]"
        in text
    )
    assert "Odds ratio" not in str(anes_fit.update(model="probit").summary())


def test_cross_validated_report_equals_refitting_by_hand(data):
    formula = "y ~ ns(x, 3) + scale(z) + g"
    scores = {"rule": [], "mode": [], "median": [], "null": []}
    hits = np.zeros(len(data))
    for _, fold in ordstat.evaluate(formula, data).predictions.groupby("fold"):
        fit, test = ordstat.fit(formula, data.drop(fold.index)), data.loc[fold.index]
        scores["rule"].append(fit.score(test))
        scores["null"].append(fit.update(". ~ 1").score(test))
        for kind in ("mode", "median"):
            scores[kind].append(fit.score(test, Point(kind)))
        interval = fit.predict(test)
        hits[fold.index] = test.y.between(interval.lower, interval.upper)
    text = flat(ordstat.fit(formula, data).summary())
    labels = [
        "beta = 1)",
        "Most probable rank",
        "Median rank",
        "Interval, no predictors",
    ]
    for label, each in zip(labels, scores.values(), strict=True):
        assert f"{label} {printed(sum(each) / 10)}" in text
    gains = np.array(
        [a["f1"] - b["f1"] for a, b in zip(scores["rule"], scores["mode"], strict=True)]
    )
    error = np.sqrt((1 / 10 + 1 / 9) * gains.var(ddof=1))
    low, high = stats.t.interval(0.95, 9, gains.mean(), error)
    assert f"F1: {gains.mean():+.3f} [{low:.3f}, {high:.3f}]" in text
    changed = gains.round(12)[gains.round(12) != 0]
    signed = np.sign(changed) * stats.rankdata(abs(changed))
    exact = stats.permutation_test((signed,), np.sum, permutation_type="samples").pvalue
    corrected = 2 * stats.t.sf(abs(gains.mean()) / error, 9)
    assert (
        f"signed-rank p = {exact:.3f}; corrected for overlapping folds, p = {corrected:.3f}"
        in text
    )
    assert f"4 {hits[data.y == 4].mean():.3f}" in text


def test_held_out_report_pairs_rows(data):
    fit, test = ordstat.fit("y ~ x + z", data), proportional_odds(150, seed=8)
    text = flat(fit.summary(data=test))
    assert "150 rows, held-out" in text
    assert printed(fit.score(test)) in text
    assert "Wilcoxon" not in text
    interval, mode = (
        fit.predict(test).astype(float),
        fit.predict(test, Point()).astype(float),
    )
    hit = test.y.between(interval.lower, interval.upper)
    paired = stats.ttest_rel(
        2 * hit / (1 + interval.n_ranks), 1.0 * (mode.lower == test.y)
    )
    assert "[{:.3f}, {:.3f}]".format(*paired.confidence_interval()) in text
    pairs = interval.n_ranks == 2
    assert f"2 {pairs.mean():.3f} {hit[pairs].mean():.3f}" in text
    assert "300 rows, apparent" in flat(fit.summary(data=data))


class Counting(LogisticRegression):
    fits = 0

    def fit(self, x, y):
        Counting.fits += 1
        return super().fit(x, y)


def test_report_is_computed_on_first_use_with_a_bar_only_when_slow(
    data, capsys, monkeypatch
):
    fit = ordstat.fit("y ~ x", data, Counting())
    assert Counting.fits == 1
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 600)
    assert str(fit.summary()) == str(fit.summary())
    assert Counting.fits == 11
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    fit.update().summary()
    assert "/10" in capsys.readouterr().err


def test_floored_probabilities_are_counted(data):
    fit, test = (
        ordstat.fit("y ~ x", data, DecisionTreeClassifier()),
        proportional_odds(seed=1),
    )
    wrong = (fit.predict(test).lower != test.y).sum()
    assert f"true rank a probability below 1e-15 in {wrong} test rows" in flat(
        fit.summary(test)
    )


def test_tiny_data_with_a_rare_rank_and_level():
    data = {
        "y": [1, 2, 1, 2, 2, 1, 3],
        "x": [1, 2, 3, 1, 4, 2, 2],
        "g": list("aababab"),
    }
    text = flat(ordstat.fit("y ~ x + g", data).summary())
    assert "7-fold cross-validated" in text
    assert "below 1e-15 in 1 test row" in text


def test_small_coefficients_keep_their_digits(data):
    fit = ordstat.fit("y ~ x", data.assign(x=data.x * 1e5))
    assert f"x {fit.params['x']:.7f} {fit.bse['x']:.7f}" in flat(fit.summary())


@pytest.mark.parametrize("name", ["a very long name " * 9, "年齢" * 30])
def test_long_names_stay_within_88_columns(name, data):
    from ordstat.tables.layout import width_of

    data["y"] = data.y.map(lambda rank: f"{rank} {name}")
    text = str(ordstat.fit("y ~ .", data.rename(columns={"x": name})).summary())
    assert max(map(width_of, text.splitlines())) <= 88


def test_notebooks_get_html_in_which_names_stay_text(data):
    html = (
        ordstat.fit("y ~ .", data.rename(columns={"x": "<b>&"})).summary()._repr_html_()
    )
    assert html.count("<table") == 5
    assert "&lt;b&gt;&amp;" in html
    assert "<b>" not in html


def test_lost_rows_are_not_offered_an_imputation_that_would_be_refused():
    housing = ordstat.datasets.load("housing")
    housing.loc[::5, "Infl"] = None
    counted = ordstat.fit("Sat ~ Infl", housing, weights="Freq")
    assert "impute=20 in place of weights=, after repeating each row" in flat(
        counted.summary(scores=False)
    )
    days = ordstat.datasets.load("daily_status")
    days["z"] = np.where(days.id % 5, days.id % 3, np.nan)
    steps = ordstat.Transitions("id", "day", absorbing="Dead")
    fit = ordstat.fit("status ~ previous(status) + z", days, transitions=steps)
    text = flat(fit.summary(scores=False))
    assert "of the rows. Check whether those rows differ" in text
