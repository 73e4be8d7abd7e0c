"""Scores, comparisons and guarantees on rows whose ranks are ranges."""

import numpy as np
import pandas as pd
import pytest

import ordstat
from ordstat import Coverage, Referral
from ordstat.errors import OptionError, UnsupportedError
from ordstat.models import Cumulative
from tests.support import assert_close, flat, ranged

FIT, NEW = ordstat.fit("interval(low, high) ~ x", ranged()), ranged(seed=1)
SETTLED = NEW.assign(low=NEW.y, high=NEW.y)


def shared_out():
    """Each new row once for each rank in its range, weighted by its probability there."""
    proba = FIT.predict_proba(NEW)
    copies = pd.concat(
        NEW.assign(low=k, high=k, p=proba[k])[NEW.low.le(k) & NEW.high.ge(k)]
        for k in FIT.levels
    )
    mass = copies.p.groupby(level=0).transform("sum").to_numpy()
    return copies.assign(share=copies.p / mass, mass=mass).reset_index(drop=True)


@pytest.mark.parametrize("rule", [None, ordstat.Point(), Referral(cost=0.3, bar=3)])
def test_a_range_scores_as_its_ranks_do_by_their_probabilities(rule):
    copies, scores = shared_out(), FIT.score(NEW, rule, beta=2)
    expected = FIT.score(copies, rule, beta=2, weights="share")
    assert_close(scores.drop("log_loss"), expected.drop("log_loss"), atol=1e-12)
    losses = -np.log(copies.mass)
    assert scores["log_loss"] == pytest.approx(np.average(losses, weights=copies.share))


def test_the_tables_of_recall_and_triage_share_a_range_out_alike():
    shares = {"data": shared_out(), "weights": "share"}
    for found, expected in (
        (FIT.summary(NEW).tables[-1], FIT.summary(**shares).tables[-1]),
        (FIT.summary(NEW).tables[-2], FIT.summary(**shares).tables[-2]),
    ):
        assert found.to_text() == expected.to_text()
    rates = (
        each.to_frame().iloc[:, -1]
        for each in (FIT.triage(3, NEW), FIT.triage(3, **shares))
    )
    assert_close(*rates, atol=1e-12)


def test_each_report_says_how_the_ranges_counted():
    holdout = ordstat.evaluate(FIT, scheme=ordstat.Holdout())
    compared = ordstat.compare({"a": FIT, "b": FIT.update(". ~ 1")})
    tasks = ordstat.benchmark(
        {"t": (FIT.formula, NEW)}, ["logit"], scheme=ordstat.Holdout()
    )
    table = ordstat.table({"a": FIT}, scores=True)
    for report in (
        FIT.summary(),
        holdout.summary(),
        compared.summary(),
        tasks.table(),
        table,
    ):
        assert "A row with a range counts as each rank in it" in flat(report)
    assert "says nothing about which of them is true" in flat(FIT.summary())
    assert "A row with a range" not in flat(FIT.summary(SETTLED))
    rows = holdout.predictions
    assert rows.observed.isna().equals(
        rows.observed_lower.lt(rows.observed_upper).astype(bool)
    )
    assert rows.observed_upper.tolist() == ranged().high[rows.index].tolist()


def test_models_are_tested_only_in_the_log_loss_unless_ranges_are_few():
    def p_values(data):
        fits = {"a": FIT.update(data=data), "b": FIT.update(". ~ x + z", data)}
        tests = ordstat.compare(fits).tests.set_index("metric")
        return tests[["p_wilcoxon", "p_corrected"]].notna().any(axis=1)

    assert p_values(NEW)[lambda tested: tested].index.tolist() == ["log_loss"]
    assert "Interval against most probable rank" not in flat(FIT.summary())
    assert p_values(pd.concat([NEW[:30], SETTLED[30:]]))["f1"]


@pytest.mark.parametrize(("metric", "is_tested"), [("f1", False), ("log_loss", True)])
def test_the_marks_have_a_legend_only_if_something_was_tested(metric, is_tested):
    fits = {"a": FIT, "b": FIT.update(". ~ 1")}
    report = ordstat.compare(fits, metrics=[metric]).summary()
    assert ("p < 0.05" in flat(report)) == is_tested


def test_a_grid_is_tuned_by_the_log_loss():
    """Where rows give only their side of a cut, F1 would pick the overfitted model."""
    rng, data = np.random.default_rng(0), ranged(200)
    cut, noise = rng.integers(1, 4, 200), [f"n{k}" for k in range(30)]
    data[noise] = rng.normal(size=(200, 30))
    data["low"], data["high"] = np.where(
        data.y > cut, [cut + 1, 4 + 0 * cut], [1 + 0 * cut, cut]
    )
    formula = " + ".join([FIT.formula, *noise])
    fit = ordstat.fit(formula, data, Cumulative(), grid={"penalty": [0.1, 30]})
    assert fit.hyperparameters["penalty"] == 30


def test_coverage_is_calibrated_to_hold_the_whole_of_a_range():
    found = FIT.calibrate(NEW, Coverage(0.8)).predict(NEW)
    assert (found.lower.le(NEW.low) & found.upper.ge(NEW.high)).mean() == pytest.approx(
        0.8, abs=0.01
    )


def test_a_guaranteed_error_counts_a_range_at_its_worst():
    spare = ranged(3000, seed=2)
    passes = FIT.predict_proba(spare)[[3, 4]].sum(axis=1) > 0.5
    worst = spare.low.where(passes, spare.high)
    at_worst, rule = spare.assign(low=worst, high=worst), Referral(error=0.4, bar=3)
    threshold = FIT.calibrate(spare, rule).rule.threshold
    assert 0 < threshold == FIT.calibrate(at_worst, rule).rule.threshold < 0.5
    curves = (FIT.referral_curve(each, bar=3).to_frame() for each in (spare, at_worst))
    assert_close(*curves)


@pytest.mark.parametrize(
    "method",
    [
        FIT.agreement,
        FIT.importance,
        lambda data: FIT.validate(data, resamples=20),
        lambda data: FIT.calibrate(data, Coverage(0.8, by_rank=True)),
    ],
)
def test_a_measure_that_needs_single_ranks_takes_only_settled_rows(method):
    with pytest.raises(UnsupportedError, match="gives only a range for"):
        method(NEW)
    assert method(SETTLED)


def test_importance_by_the_log_loss_takes_ranges():
    table = FIT.update(". ~ x + z").importance(NEW, metric="log_loss").to_frame()
    assert table.set_index("term").p_value.lt(0.05).to_dict() == {"x": True, "z": False}
    with pytest.raises(UnsupportedError, match="permutation test"):
        ordstat.evaluate(FIT, scheme=ordstat.Holdout()).permutation_test(9)


def test_a_benchmark_tests_across_tasks_only_in_the_log_loss():
    tasks = {f"t{k}": (FIT.formula, ranged(seed=k)) for k in range(3)}
    learners = ["logit", "probit", "cloglog"]
    result = ordstat.benchmark(tasks, learners, scheme=ordstat.Holdout())
    for test in ("Wilcoxon", "Friedman"):
        assert test in flat(result.table("log_loss"))
        assert test not in flat(result.table("f1"))
    with pytest.raises(OptionError, match="only in the log loss"):
        result.plot_critical_difference()
