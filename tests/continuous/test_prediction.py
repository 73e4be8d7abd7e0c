"""Predictions, scores and summaries for an outcome with many values."""

import numpy as np
import pandas as pd
import pytest

import ordstat
from ordstat.errors import DataError, LimitError
from ordstat.interval_rules import coverage
from ordstat.interval_rules.intervals import best_by_ratio, best_intervals
from ordstat.interval_rules.scores import f_beta_reward
from tests.continuous.samples import FORMULA, laboratory, written_out
from tests.support import assert_close, assert_same_table, flat

DATA, NEW = laboratory(300), laboratory(2_000, seed=1).set_axis(range(300, 2_300))
FIT = ordstat.fit(FORMULA, DATA)


def test_above_50_ranks_the_default_is_the_central_interval():
    def rule(n_ranks, **options):
        data = DATA.assign(y=pd.qcut(DATA.y, n_ranks, labels=False))
        return ordstat.fit("y ~ x", data, **options).rule

    assert rule(50) == ordstat.FBeta()
    assert rule(51) == ordstat.Central(0.8)
    assert rule(51, rule=ordstat.FBeta()) == ordstat.FBeta()
    assert rule(51, grid={"beta": [2]}) == ordstat.FBeta(2)
    assert FIT.update(data=DATA.assign(y=DATA.y > 1)).rule == ordstat.FBeta()
    proba = FIT.predict_proba(DATA[:20])
    assert_same_table(ordstat.decide(proba), FIT.predict(DATA[:20]))


def test_a_detection_limit_does_not_become_every_rows_prediction():
    fit = ordstat.fit("y ~ arm", DATA.assign(y=DATA.y.clip(lower=0.5)))
    control, treated = fit.predict({"arm": [0, 1]}).itertuples()
    assert control.lower == 0.5 < control.upper < treated.upper


@pytest.mark.parametrize("level", [0.5, 0.8, 0.95])
def test_a_central_interval_is_the_shortest_that_leaves_at_most_its_share_on_each_side(
    level,
):
    proba = np.random.default_rng(0).dirichlet(np.ones(9), 200)
    proba[0] = [0.025, 0.075, 0.15, 0.25, 0, 0.25, 0.15, 0.075, 0.025]
    intervals, tail = ordstat.Central(level).intervals(proba), (1 - level) / 2 + 1e-12
    for row, lower, upper in zip(proba, intervals.lower, intervals.upper, strict=True):
        assert row[:lower].sum() <= tail < row[: lower + 1].sum()
        assert row[upper + 1 :].sum() <= tail < row[upper:].sum()
    assert intervals.probability.min() >= level - 1e-12


@pytest.mark.parametrize("beta", [0.3, 1, 2, 30])
def test_the_quick_search_for_f_beta_finds_what_the_exhaustive_one_does(beta):
    rng = np.random.default_rng(0)
    with_ties = rng.integers(0, 3, (150, 60))
    proba = np.vstack(
        [
            rng.dirichlet(np.full(60, 0.3), 150),
            with_ties / with_ties.sum(axis=1, keepdims=True),
            np.full((1, 60), 1 / 60),
            np.eye(60)[[0, 59]],
        ]
    )
    quick = best_by_ratio(proba, beta**2)
    exhaustive = best_intervals(proba, f_beta_reward(np.arange(1, 61), beta))
    assert list(quick.lower) == list(exhaustive.lower)
    assert list(quick.upper) == list(exhaustive.upper)
    assert_close(quick.probability, exhaustive.probability)


def test_the_claims_of_many_ranks_are_those_of_the_loop_for_few(monkeypatch):
    proba = np.random.default_rng(0).dirichlet(np.ones(60), 40)
    quick = coverage._claims(proba)
    monkeypatch.setattr(coverage, "MANY_RANKS", 100)
    assert_close(quick, coverage._claims(proba))


def test_the_summary_fits_a_screen_and_scores_in_the_outcomes_units():
    summary = FIT.summary(NEW)
    assert str(FIT.summary()).count("\n") < 35
    assert str(ordstat.table(FIT)).count("\n") < 30
    assert "floor" not in str(summary)
    intervals, medians = (
        FIT.predict(NEW),
        FIT.predict(NEW, ordstat.Point("median")).lower,
    )
    recall, width, error = (cell.value for cell in summary.tables[-1].rows[0][1:])
    inside = NEW.y.clip(DATA.y.min(), DATA.y.max())
    assert_close(recall, NEW.y.between(intervals.lower, intervals.upper).mean())
    assert_close(recall, 0.8, 0.05)
    assert_close(width, (intervals.upper - intervals.lower).mean())
    assert_close(error, abs(inside - medians).mean(), 0.01)


def test_a_rule_that_would_take_long_is_left_out_of_the_summary():
    summary = FIT.update(rule=ordstat.FBeta()).summary()
    assert "interval report is left out" in flat(summary)


def test_a_code_far_outside_a_long_scale_is_still_refused_in_new_rows():
    scale = DATA.assign(y=pd.qcut(DATA.y, 60, labels=False))
    with pytest.raises(DataError, match="y has 999"):
        ordstat.fit(FORMULA, scale).score(scale[:5].assign(y=999))
    for values in ([1.5, -99], [1.5, 888, 888]):
        with pytest.raises(DataError, match=f"y has {values[1]}"):
            FIT.score(NEW[: len(values)].assign(y=values))
    assert FIT.score(NEW[:1].assign(y=888)).recall == 0


@pytest.mark.parametrize("model", ["logit", "cloglog", "cauchit"])
def test_scores_from_a_curve_are_those_from_the_table(model):
    def results():
        fit = ordstat.fit(FORMULA, DATA, model)
        bar, new = fit.levels[200], NEW[:400]
        parts = [
            fit.score(new),
            fit.validate(new, resamples=20).to_frame().estimate,
            fit.importance(new).to_frame().estimate,
            fit.decision_curve(2.5, new).to_frame().estimate,
            fit.referral_curve(new, bar=bar).to_frame().estimate,
            [row[-1].value for row in fit.triage(bar, new).rows],
            fit.residuals(),
            fit.simulate().sim_1,
            ordstat.evaluate(fit, scheme=ordstat.CrossValidation(3)).scores.rps,
        ]
        return np.concatenate([np.array(part, dtype=float) for part in parts])

    quick = results()
    with written_out():
        slow = results()
    assert_close(quick, slow, 1e-6, 1e-9, missing=np.isnan(slow))


def test_draws_in_clusters_have_the_correlation_that_the_table_gives():
    shared = np.random.default_rng(0).normal(size=32)[DATA.g]
    fit = ordstat.fit(FORMULA, DATA.assign(y=DATA.y * np.exp(shared / 2)), cluster="g")
    quick = fit.simulate().sim_1
    with written_out():
        assert (quick == fit.update().simulate().sim_1).mean() > 0.98


def test_a_loss_for_every_pair_of_thousands_of_ranks_is_refused():
    with pytest.raises(LimitError, match="bar="):
        ordstat.fit(FORMULA, NEW).referral_curve(DATA)


def test_values_that_no_training_row_has_leave_no_log_loss():
    evaluation = ordstat.evaluate(FIT, scheme=ordstat.CrossValidation(3))
    assert evaluation.scores.log_loss.isna().all()
    assert "has no log loss" in flat(evaluation.summary())


def test_coverage_and_recall_go_by_the_new_values_and_not_the_nearest_ranks():
    fit, later = ordstat.fit(FORMULA, DATA[:60]), laboratory(4_000, seed=2)
    later.index += 10_000
    calibrated = fit.calibrate(NEW, ordstat.Coverage(0.9))
    intervals = calibrated.predict(later)
    covered = later.y.between(intervals.lower, intervals.upper).mean()
    assert_close(covered, 0.9, atol=0.02)
    assert_close(calibrated.score(later).recall, covered)
    with pytest.raises(DataError, match="where no interval reaches"):
        fit.calibrate(NEW, ordstat.Coverage(0.999))


def test_a_comparison_tests_the_rps():
    fits = {"small": FIT.update(". ~ site"), "large": FIT}
    comparison = ordstat.compare(fits, scheme=ordstat.CrossValidation(5))
    (rps,) = comparison.tests.query("metric == 'rps'").itertuples()
    assert rps.conf_high < 0
    assert "F1" not in str(comparison.summary())


def test_a_bar_may_lie_between_values_and_augment_gives_the_median():
    lowest_above = min(value for value in FIT.levels if value >= 2.5)
    counts = [
        [cell.value for row in FIT.triage(bar, NEW).rows for cell in row[1:]]
        for bar in (2.5, lowest_above)
    ]
    assert counts[0] == counts[1]
    medians = FIT.predict(DATA[:5], ordstat.Point("median")).lower
    assert list(FIT.augment(DATA[:5])["median"]) == list(medians)


def test_the_command_line_takes_quantiles_and_the_central_rule(command, tmp_path):
    DATA.to_csv(data := tmp_path / "data.csv", index=False)
    line = f"treatment-effects '{FORMULA}' {data} arm --q 0.9 --outcome quantile"
    printed = flat(command(line)[1])
    assert "Difference of 90% quantiles" in printed
    assert "Mean difference" not in printed
    assert "central 50%" in command(f"fit '{FORMULA}' {data} --rule central=0.5")[1]
