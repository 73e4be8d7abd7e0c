"""The summary's test of proportional odds, and Brant's test in sparse data."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import ordstat
from ordstat.models import Cumulative
from tests.support import example, flat, proportional_odds, tuberculosis, with_gaps

LINE = r"(?:proportional odds|parallel slopes) (fail|are not rejected) \(score test, p . ([\d.]+)\)"


def verdict(fit, data=None):
    """The summary's word and its p-value. Rows to score spare the cross-validation."""
    ((word, p_value),) = re.findall(LINE, flat(fit.summary(data)))
    return word, float(p_value)


def trial(tilt, n=600, seed=0):
    """The arm's effect is 0 at the middle threshold, and `tilt` more at each later one."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"id": np.arange(n) // 4, "x": rng.normal(size=n)})
    data["arm"], data["w"] = data.id % 2, rng.lognormal(sigma=0.4, size=n)
    latent = data.x + 0.7 * rng.normal(size=n)[data.id] + rng.logistic(size=n)
    cuts = np.outer(1.4 - tilt * data.arm, [-1, 0, 1])
    return data.assign(y=(latent.to_numpy()[:, None] > cuts).sum(axis=1))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"model": "probit"},
        {"model": Cumulative(firth=True)},
        {"cluster": "id"},
        {"sampling_weights": "w"},
        {"survey": ordstat.Survey("w", clusters="id")},
        {"formula": "y ~ arm + x + (1 | id)"},
    ],
    ids=lambda options: next(iter(options), "plain"),
)
def test_the_summary_says_whether_proportional_odds_fail(options):
    for tilt, wanted in ((0, "are not rejected"), (0.8, "fail")):
        data = trial(tilt)
        fit = ordstat.fit(**{"formula": "y ~ arm + x", "data": data} | options)
        assert verdict(fit, data)[0] == wanted
        assert ("fit.nominal_test()" in flat(fit.summary(data))) == (wanted == "fail")


def test_imputed_tables_are_tested_together():
    for tilt, wanted in ((0, "are not rejected"), (0.8, "fail")):
        tables = ordstat.impute(with_gaps(trial(tilt)[["y", "arm", "x"]], "x"), 3)
        assert verdict(ordstat.fit("y ~ arm + x", tables))[0] == wanted


def test_freeing_the_term_settles_it():
    data = trial(0.8)
    fit = ordstat.fit("y ~ arm + x", data, nominal="~ arm")
    assert verdict(fit, data)[0] == "are not rejected"


def test_with_two_arms_it_is_pearsons_test_of_the_fit():
    """Freeing the arm saturates the model, and its score test is then Pearson's."""
    data = trial(0.25, 2000)
    fit = ordstat.fit("y ~ arm", data)
    expected = fit.predict_proba(data).groupby(data.arm).sum().to_numpy()
    observed = pd.crosstab(data.arm, data.y).to_numpy()
    wanted = stats.chisquare(observed.ravel(), expected.ravel(), ddof=5).pvalue
    assert 0.002 < wanted < 0.5
    assert verdict(fit, data)[1] == pytest.approx(wanted, abs=0.002)


def test_frequencies_and_a_saved_fit_give_the_same_line(tmp_path):
    data = trial(0.2)
    fit = ordstat.fit("y ~ arm", data)
    cells = data.groupby(["arm", "y"]).size().reset_index(name="n")
    assert verdict(fit.update(data=cells, weights="n")) == verdict(fit)
    for rows in (False, True):
        fit.save(tmp_path / f"{rows}", rows=rows)
        assert verdict(ordstat.load(tmp_path / f"{rows}")) == verdict(fit)


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "y ~ 1"},
        {"formula": "I(y > 1) ~ arm"},
        {"model": "multinomial"},
        {"formula": "y ~ arm", "nominal": "~ arm"},
    ],
    ids=str,
)
def test_a_model_without_the_assumption_has_no_line(options):
    data = trial(0.8)
    fit = ordstat.fit(**{"formula": "y ~ arm + x", "data": data} | options)
    assert not re.search("score test|not tested", flat(fit.summary(data)))


def test_a_fit_that_cannot_be_tested_says_why():
    data = trial(0.8)
    text = flat(ordstat.fit("y ~ arm + x", data, Cumulative(penalty=5)).summary(data))
    assert "proportional odds are not tested, as the fit has a penalty" in text


def test_the_command_line_prints_the_line(command, tmp_path):
    trial(0.8).to_csv(tmp_path / "trial.csv", index=False)
    printed = command(f"fit 'y ~ arm + x' {tmp_path / 'trial.csv'}")[1]
    assert "proportional odds fail (score test, p < 0.001)" in printed


def test_brant_finds_the_failure_when_an_arm_lacks_the_top_ranks():
    counts = [74, 4, 15, 12, 8, 1, 2, 95, 16, 3, 2, 1, 0, 0]
    cells = {"arm": np.repeat([0, 1], 7), "y": np.tile(range(7), 2), "n": counts}
    fit = ordstat.fit("y ~ arm", cells, weights="n")
    table = fit.brant()
    assert list(table.to_frame().test) == ["Score", "Score"]
    assert table.to_frame().p_value.max() < 0.001
    assert "compare the slopes at 0|1, 1|2, 2|3 and 3|4" in flat(table)
    assert 'fit.update(nominal="~ arm")' in flat(table)
    assert verdict(fit)[0] == "fail"


def test_brant_tests_every_term_of_the_streptomycin_trial():
    fit = tuberculosis()[0]
    frame = fit.brant().to_frame()
    assert list(frame.term) == ["Overall", "treat", "gender", "condition", "cavitation"]
    assert frame.p_value.between(0, 1).all()
    assert frame.df[0] == frame.df[1:].sum()
    assert frame.p_value[0] == pytest.approx(verdict(fit)[1], abs=5e-4)


def test_on_wine_brant_compares_one_newton_step_of_each_binary_fit():
    wine = example("wine")
    fit = ordstat.fit("rating ~ temp + contact", wine)
    assert "compare the slopes at 2|3 and 3|4" in flat(fit.brant())
    x = np.column_stack([wine.temp == "warm", wine.contact == "yes", np.ones(72)])
    low, high = 1 - fit.predict_proba(wine).to_numpy().cumsum(axis=1).T[1:3]
    a, b = (np.linalg.solve(x.T * p * (1 - p) @ x, x.T)[:2] for p in (low, high))
    ranks = wine.rating.to_numpy(int)
    gap = a @ ((ranks > 2) - low) - b @ ((ranks > 3) - high)
    shared = a * high * (1 - low) @ b.T
    spread = a * low * (1 - low) @ a.T + b * high * (1 - high) @ b.T - shared - shared.T
    wanted = [gap @ np.linalg.solve(spread, gap), *(gap**2 / spread.diagonal())]
    assert list(fit.brant().to_frame().statistic) == pytest.approx(wanted)


def test_ample_data_keep_brants_own_test():
    fit = ordstat.fit("y ~ x + z + g", proportional_odds(600))
    assert set(fit.brant().to_frame().test) == {"Wald"}


def test_the_score_test_holds_its_level_with_sparse_ranks():
    rng, arm = np.random.default_rng(0), np.arange(120) % 2
    cuts, p_values = special.logit([0.55, 0.7, 0.85, 0.96, 0.99]), []
    for _ in range(150):
        y = np.searchsorted(cuts, rng.logistic(size=120) - 0.5 * arm)
        fit = ordstat.fit("y ~ arm", {"y": y, "arm": arm})
        p_values.append(fit.brant().to_frame().p_value[0])
    assert stats.kstest(p_values, "uniform").pvalue > 0.01


def test_brants_note_gives_a_call_that_repairs_the_model():
    data = proportional_odds(1500)
    data.loc[(data.g == "c") & (data.y == 2) & (data.index % 3 > 0), "y"] = 3
    fit = ordstat.fit("y ~ x + z + u + g", data)
    for each in (fit, fit.robust()):
        assert 'fit.update(nominal="~ g")' in flat(each.brant())
    repaired = fit.update(nominal="~ g").brant().to_frame()
    assert list(repaired.term) == ["Overall", "x", "z", "u"]
    assert repaired.p_value.min() > 0.05


@pytest.mark.parametrize(
    ("model", "step"), [("logit", "fit.brant()"), ("probit", 'nominal="~ h"')]
)
def test_a_term_that_cannot_be_tested_has_a_next_step(model, step):
    data = proportional_odds(200, 5).assign(h=lambda d: d.y.isin([1, 5]) & (d.u > 0))
    fit = ordstat.fit("y ~ x + h", data, model, cluster=data.index // 2)
    assert step in flat(fit.nominal_test()).partition("This leaves h untested.")[2]
