"""Which rows a `Referral` decides, and what it promises of them."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import ordstat
from ordstat import Referral
from ordstat.data.ranks.bounds import Ranks
from ordstat.errors import DataError, OptionError, OrdstatWarning, UnsupportedError
from ordstat.interval_rules.calibration import CalibrationRows
from ordstat.interval_rules.error_control import safe_threshold
from tests.support import (
    KINDS_OF_FIT,
    assert_same_table,
    expanded,
    fit_of_kind,
    flat,
    said,
    two_arms,
    with_gaps,
)

COUNTS = st.lists(st.integers(0, 9), min_size=4, max_size=4).filter(any)
UNEVEN = [[0, 1, 2, 3], [2, 0, 1, 2], [5, 2, 0, 1], [9, 5, 2, 0]]


def graded(n, seed=0, size=1, sd=0):
    rng = np.random.default_rng(seed)
    x, site = rng.normal(size=n), np.arange(n) // size
    latent = 6 * x + sd * rng.normal(size=n)[site] + rng.logistic(size=n)
    ranks = 1 + np.searchsorted([-3, 0, 3], latent)
    return pd.DataFrame({"x": x, "site": site + 10**6 * seed, "y": ranks})


FIT, SPARE, NEW = ordstat.fit("y ~ x", graded(400)), graded(2000, 1), graded(20_000, 2)


@given(COUNTS, st.sampled_from(["zero-one", "linear", UNEVEN]), st.floats(0.01, 1.5))
def test_a_cost_refers_just_where_that_is_cheaper(counts, loss, cost):
    p, distances = (
        np.array(counts) / sum(counts),
        abs(np.subtract.outer(*[range(4)] * 2)),
    )
    matrix = {"zero-one": distances > 0, "linear": distances}.get(str(loss), loss)
    expected = [sum(p[t] * matrix[t][d] for t in range(4)) for d in range(4)]
    found = ordstat.decide([p], Referral(cost=cost, loss=loss)).iloc[0]
    assert (
        found.refer == (min(expected) > cost + 1e-9) or abs(min(expected) - cost) < 2e-9
    )
    assert (found.n_ranks > 1) == found.refer
    assert found.refer or expected[found.lower - 1] == pytest.approx(min(expected))
    assert found.probability == pytest.approx(p[found.lower - 1 : found.upper].sum())


@given(COUNTS, st.integers(2, 4))
def test_at_a_bar_only_a_referred_row_lies_across_it(counts, bar):
    p = np.array(counts) / sum(counts)
    passes = p[bar - 1 :].sum()
    found = ordstat.decide([p], Referral(cost=0.2345, bar=bar)).iloc[0]
    assert found.refer == (min(passes, 1 - passes) > 0.2345)
    assert found.refer == (found.lower < bar <= found.upper)
    assert found.refer or (found.lower >= bar) == (passes > 0.5)


def test_losses_may_be_uneven_at_a_bar_or_named_in_any_order():
    missing_a_pass_is_dear = Referral(cost=9, bar=2, loss=[[0, 1], [5, 0]])
    found = ordstat.decide([[0.8, 0.2], [0.9, 0.1]], missing_a_pass_is_dear)
    assert list(found.lower) == [2, 1]
    table = pd.DataFrame(UNEVEN, [1, 2, 3, 4], [1, 2, 3, 4]).loc[
        [3, 1, 4, 2], [4, 3, 2, 1]
    ]
    assert_same_table(
        FIT.predict(SPARE, Referral(cost=0.3, loss=table)),
        FIT.predict(SPARE, Referral(cost=0.3, loss=UNEVEN)),
    )


def test_a_budget_is_met_and_a_rows_fate_is_its_own():
    rule = Referral(budget=0.2)
    for fit in (FIT.update(rule=rule), FIT.calibrate(SPARE, rule)):
        found = fit.predict(NEW)
        assert found.refer.mean() == pytest.approx(0.2, abs=0.05)
        doubt = 1 - fit.predict_proba(NEW).max(axis=1)
        assert doubt[found.refer].min() > doubt[~found.refer].max()
        assert fit.predict(NEW[found.refer][:50]).refer.all()
        assert not fit.predict(NEW[~found.refer][:50]).refer.any()
    assert fit.predict(SPARE).refer.mean() == 0.2


def test_equal_rows_share_a_fate_as_near_the_budget_as_they_can():
    coarse = SPARE.assign(x=SPARE.x.round().clip(-1, 1))
    fit = ordstat.fit("y ~ x", coarse[:1000]).calibrate(
        coarse[1000:], Referral(budget=0.3)
    )
    assert fit.predict(coarse).refer.equals(coarse.x == 0)


def test_the_error_rate_is_kept_with_the_stated_confidence():
    """A row of risk u is wrong with chance u / 5, so the rate is 5% up to a risk of a half."""
    rng, thresholds = np.random.default_rng(0), []
    for believed in np.resize([1, 0.5, 2], 900):
        risks = rng.random(1500)
        rows = CalibrationRows(
            risks[:, None], Ranks.exactly(np.zeros(1500, int)), np.ones(1500)
        )
        is_wrong = 1.0 * (rng.random(1500) < risks / 5)
        thresholds.append(
            safe_threshold(rows, risks, is_wrong, believed * risks / 5, 0.05, 0.9)
        )
    assert 0.03 < np.mean(np.array(thresholds) > 0.5) < 0.11
    assert np.median(thresholds) > 0.3


def test_a_calibrated_error_rate_passes_the_binomial_test_and_holds():
    fit = FIT.calibrate(SPARE, Referral(error=0.05))
    decided = fit.augment(SPARE).query("~refer")
    wrong = int((decided.lower != decided.y).sum())
    assert stats.binomtest(wrong, len(decided), 0.05, "less").pvalue < 0.1
    assert 0.02 < fit.score(NEW).error_rate < 0.05
    assert "With 90% confidence, at most 5% of its decisions" in flat(fit.summary(NEW))
    surer = FIT.calibrate(SPARE, Referral(error=0.05, confidence=0.999))
    assert surer.score(NEW).referred > fit.score(NEW).referred


def test_clusters_and_repeats_tell_less_than_their_rows():
    rule, spare = Referral(error=0.25), graded(2000, 1, size=100, sd=3)
    shares = [
        FIT.update(cluster=each).calibrate(spare, rule).predict(NEW).refer.mean()
        for each in (None, "site")
    ]
    assert shares[1] > shares[0] + 0.02
    counted = SPARE[:400].assign(n=np.arange(400) % 3 + 1)
    assert (
        FIT.calibrate(counted, rule, weights="n").rule.threshold
        == FIT.calibrate(expanded(counted, "n"), rule).rule.threshold
    )


def test_a_rate_that_cannot_be_shown_refers_every_row():
    with pytest.warns(OrdstatWarning, match="refers every row"):
        fit = FIT.calibrate(
            SPARE.assign(y=SPARE.y[::-1].to_numpy()), Referral(error=0.05)
        )
    assert fit.predict(NEW).refer.all()
    with pytest.raises(
        DataError, match="at least 45 calibration rows, but there are 44"
    ):
        FIT.calibrate(SPARE[:44], Referral(error=0.05))
    with pytest.warns(OrdstatWarning, match="error rate is approximate"):
        FIT.update(rule=Referral(error=0.1))


def test_a_row_without_a_prediction_goes_to_the_expert():
    found = FIT.predict({"x": [3, None]}, Referral(cost=0.2))
    assert (list(found.refer), list(found.lower.isna())) == (
        [False, True],
        [False, True],
    )


def test_scores_curve_and_triage_count_the_same_rows():
    curve = FIT.referral_curve(SPARE, bar=3).to_frame()
    assert curve.referred.to_numpy() == pytest.approx(np.arange(10) / 10)
    point = curve.iloc[2]
    rule = Referral(cost=point.threshold, bar=3)
    decided = FIT.augment(SPARE, rule).query("~refer")
    wrong = (decided.lower >= 3) != (decided.y >= 3)
    exact = stats.binomtest(int(wrong.sum()), len(wrong)).proportion_ci()
    assert (point.n_decided, point.estimate) == (len(decided), wrong.mean())
    assert (point.conf_low, point.conf_high) == pytest.approx(exact)
    scores = FIT.score(SPARE, rule)
    assert (scores.referred, scores.error_rate) == pytest.approx((0.2, wrong.mean()))
    assert FIT.triage(3, SPARE, rule).to_frame().Share.iloc[2] == pytest.approx(0.2)
    line = FIT.referral_curve(SPARE, bar=3).plot().lines[0].get_xydata()
    assert line[10] == pytest.approx([0.2, wrong.mean()])
    with pytest.raises(DataError, match="include training rows"):
        FIT.referral_curve(graded(400))


def test_evaluate_and_compare_pool_the_error_rate_over_the_test_rows():
    rule, scheme = Referral(budget=0.3), ordstat.CrossValidation(3)
    result = ordstat.evaluate(FIT, rule=rule, scheme=scheme)
    rows = result.predictions
    decided = rows[~rows.refer]
    assert result.score.referred == pytest.approx(rows.refer.mean())
    assert result.score.error_rate == pytest.approx(
        (decided.lower != decided.observed).mean()
    )
    fits = {
        "sharp": FIT.update(rule=rule),
        "blunt": FIT.update("y ~ I(x > 0)", rule=Referral(cost=1)),
    }
    tests = ordstat.compare(fits).tests.set_index("metric")
    assert list(tests.index) == ["referred", "error_rate", "log_loss"]
    assert tests.conf_low["error_rate"] > 0
    assert list(tests.p_corrected.isna()) == [True, False, False]
    with pytest.raises(OptionError, match="the rule of plain makes none"):
        ordstat.compare({**fits, "plain": FIT}, metrics="error_rate")


@pytest.mark.parametrize("kind", [*KINDS_OF_FIT, "imputed"])
def test_every_kind_of_fit_refers_its_budget(kind):
    if kind == "imputed":
        fit = ordstat.fit("y ~ arm + x", with_gaps(two_arms(), "x"), impute=2)
    else:
        fit = fit_of_kind(kind)
    spare, new = (
        two_arms(1500, seed).eval(f"site = site + {99 * seed}") for seed in (1, 2)
    )
    if kind == "imputed":
        spare, new = with_gaps(spare, "x"), with_gaps(new, "x")
    options = {"random": "marginal"} if kind == "mixed" else {}
    calibrated = fit.calibrate(spare, Referral(budget=0.25), **options)
    assert calibrated.score(new, **options).referred == pytest.approx(0.25, abs=0.05)


@pytest.mark.parametrize(
    "rule",
    [
        Referral(error=0.1, loss=UNEVEN),
        Referral(budget=0.2, bar=3),
        Referral(cost=0.3, loss="linear"),
    ],
    ids=repr,
)
def test_a_saved_model_refers_the_same_rows(rule, tmp_path):
    fit = FIT.update(rule=rule) if rule.cost else FIT.calibrate(SPARE, rule)
    fit.save(tmp_path / "m")
    assert_same_table(ordstat.load(tmp_path / "m").predict(NEW), fit.predict(NEW))
    assert said(lambda: fit.update(". ~ . + I(x^2)").rule.label)[0] == rule.label


def test_dask_scores_and_predicts_the_same():
    dd = pytest.importorskip("dask.dataframe")
    fit, parts = FIT.calibrate(SPARE, Referral(budget=0.2)), dd.from_pandas(NEW, 3)
    assert fit.score(parts).to_dict() == pytest.approx(fit.score(NEW).to_dict())
    assert fit.predict(parts).compute().refer.equals(fit.predict(NEW).refer)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "exactly one of"),
        *(
            (dict.fromkeys(two, 0.1), "exactly one of")
            for two in itertools.combinations(["budget", "error", "cost"], 2)
        ),
        ({"budget": 20}, "budget must be a finite number above 0 and below 1"),
        ({"cost": -1}, "at least 0"),
        ({"budget": 0.2, "confidence": 0.9}, "confidence belongs to"),
        ({"error": 0.1, "confidence": 90}, "confidence must be"),
        ({"cost": 1, "loss": "squared"}, "is not known"),
        ({"cost": 1, "loss": "linear", "bar": 2}, "is not known"),
        ({"cost": 1, "loss": [[0, 1]]}, "square matrix"),
        ({"cost": 1, "loss": [[0, -1], [1, 0]]}, "none negative"),
        ({"cost": 1, "loss": [[1, 1], [1, 0]]}, "diagonal"),
        ({"cost": 1, "loss": [[0, 1], [1, 0]]}, "but there are 4 ranks"),
        (
            {"cost": 1, "loss": pd.DataFrame(UNEVEN, [*"abcd"], [*"abcd"])},
            "Rename its rows",
        ),
        ({"budget": 0.2, "bar": 1}, "a rank above the lowest: 2, 3 or 4"),
    ],
)
def test_a_rule_that_makes_no_sense_is_refused(options, message):
    with pytest.raises(OptionError, match=message):
        FIT.predict(SPARE, Referral(**options))


def test_what_a_rule_cannot_do_is_refused():
    with pytest.raises(OptionError, match="has to be calibrated"):
        ordstat.decide([[0.5, 0.5]], Referral(budget=0.2))
    with pytest.raises(OptionError, match="A cost needs no calibration"):
        FIT.calibrate(SPARE, Referral(cost=0.2))
    with pytest.raises(UnsupportedError, match="does not hold under sampling weights"):
        fit_of_kind("sampled").calibrate(two_arms(seed=1), Referral(error=0.3))


def test_a_mixed_models_threshold_is_for_known_groups_or_for_new_ones():
    rows = graded(2400, size=200, sd=4)
    training, spare, known = rows[::6], rows[1::2], rows[2::6]
    new, rule = graded(400, 1, size=4, sd=4), Referral(budget=0.2)
    fit = ordstat.fit("y ~ x + (1 | site)", training, rule=rule)
    assert fit.predict(known).refer.mean() == pytest.approx(0.2, abs=0.07)
    assert fit.predict(new, random="marginal").refer.mean() == pytest.approx(
        0.2, abs=0.07
    )
    both = pd.concat([known, new])
    with pytest.raises(DataError, match='for new groups.*random="marginal"'):
        said(lambda: fit.predict(both))
    sure = fit.calibrate(spare, Referral(error=0.1))
    assert "of known groups" in str(sure.rule.note)
    with pytest.raises(
        DataError, match="does not hold for the new or averaged ones in 400 rows"
    ):
        said(lambda: sure.predict(both))
    found = said(lambda: sure.predict(both, unseen="missing"))[0]
    assert list(found.lower.isna()) == [False] * 400 + [True] * 400


def test_a_grid_at_a_bar_does_not_prefer_noise():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(400, 2)), columns=["x", "noise"])
    rows["y"] = pd.qcut(3 * rows.x + rng.logistic(size=400), 10, labels=False)
    grid = {"formula": ["y ~ noise", "y ~ x"]}
    assert (
        ordstat.fit("y ~ x", rows, grid=grid, rule=Referral(cost=0.05, bar=9)).formula
        == "y ~ x"
    )


def test_errors_of_different_kinds_are_not_compared():
    fits = {str(bar): FIT.update(rule=Referral(cost=0.2, bar=bar)) for bar in (None, 3)}
    scheme = ordstat.CrossValidation(2)
    assert "error_rate" not in set(ordstat.compare(fits, scheme=scheme).tests.metric)
    with pytest.raises(OptionError, match="not of one kind"):
        ordstat.compare(fits, metrics="error_rate")
    with pytest.raises(OptionError, match="a rank above the lowest"):
        FIT.update(rule=Referral(cost=0.2, bar=7))


def test_the_shells_text_finds_a_bar_and_a_table_may_name_truths():
    halves = pd.DataFrame([[0.1, 0.1, 0.8]], columns=[1, 1.5, 2])
    assert ordstat.decide(halves, Referral(cost=0.3, bar="2")).lower[0] == 2
    truths = pd.DataFrame([[0.8, 0.2]], columns=[False, True])
    loss = pd.DataFrame([[0, 9], [1, 0]], [True, False], [True, False])
    assert ordstat.decide(truths, Referral(cost=9, loss=loss)).lower[0]
    assert not ordstat.decide(truths, Referral(cost=9, bar="TRUE")).lower[0]


def test_a_table_shows_the_referrals_of_the_models_that_refer():
    refers = FIT.update(rule=Referral(cost=0.3))
    table = ordstat.table({"refers": refers, "other": FIT}).to_frame()
    rows = table[table.label.isin(["Referred", "Error rate"])]
    expected = ordstat.evaluate(refers).scores.referred.mean()
    assert rows.estimate.iloc[0] == pytest.approx(expected)
    assert rows.model.tolist() == ["refers"] * 2
    assert "Referred" not in flat(ordstat.table(FIT))
