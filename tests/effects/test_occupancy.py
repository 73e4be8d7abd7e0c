"""States over time from a model of transitions, against R and against sums by hand."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import special
from statsmodels.tools.numdiff import approx_fprime

import ordstat
from ordstat.errors import OrdstatError
from tests.daily import (
    DEAD,
    FORMULA,
    STEPS,
    TRUTH,
    course,
    daily,
    fitted,
    with_previous,
)
from tests.support import (
    SHARED,
    assert_close,
    flat,
    said,
    shared_reference,
)

DATA, GAPS = daily(), daily(missed=0.25)
START = DATA[DATA.day == 0]
WITH_LAST = "y ~ factor(last) + arm + day + age"


@pytest.mark.parametrize(
    ("name", "nominal"),
    [("proportional", None), ("day_linear_in_cut", '~ by_cut(day, "linear")')],
)
def test_it_agrees_with_r(name, nominal):
    reference = shared_reference("next/markov.json")
    data, expected = (
        pd.read_csv(SHARED / "reference/next/markov.csv"),
        reference["fits"][name],
    )
    steps = ordstat.Transitions("id", "day", previous="yprev", absorbing=5)
    fit = ordstat.fit(reference["formula"], data, transitions=steps, nominal=nominal)
    assert_close(fit.llf, expected["loglik"], atol=1e-6)
    assert_close(
        np.sort(fit.bse), np.sort(list(expected["cluster_se"].values())), rtol=1e-5
    )
    for who, at in (("average", None), ("one_patient", {"yprev": 3, "age": 60})):
        by_arm = [
            expected[who]["occupancy"][arm]["estimate"]
            for arm in ("control", "treated")
        ]
        assert_close(
            fit.occupancy("tx", at=at).to_frame().estimate, np.ravel(by_arm), atol=1e-6
        )
        frame, days = (
            fit.time_in_state("tx", at=at).to_frame(),
            expected[who]["mean_days"],
        )
        for key, estimate, error in (
            ("difference", "estimate", "std_error"),
            ("control", "control", "control_std_error"),
            ("treated", "treated", "treated_std_error"),
        ):
            assert_close(frame[estimate], days[key]["estimate"], atol=1e-6)
            assert_close(frame[error], days[key]["robust_se"], atol=1e-5)


def by_hand(fit, function):
    """A function of the parameters, with its errors by the delta method."""
    values = fit.params.to_numpy()
    slopes = np.atleast_2d(
        approx_fprime(values, lambda v: function(v).ravel(), centered=True)
    )
    errors = np.sqrt((slopes @ fit.cov_params().to_numpy() * slopes).sum(axis=1))
    return function(values).ravel(), errors


def in_arms(values):
    return np.array(
        [course(values, START.assign(arm=arm), 6).mean(axis=1) for arm in (0, 1)]
    )


def test_occupancy_and_its_errors_are_the_products_of_the_steps():
    frame = fitted().occupancy("arm").to_frame()
    assert list(frame) == [
        "arm",
        "day",
        "group",
        "estimate",
        "std_error",
        "conf_low",
        "conf_high",
    ]
    assert_close(
        [frame.estimate, frame.std_error], by_hand(fitted(), in_arms), atol=1e-8
    )
    assert frame.eval("0 < conf_low < estimate < conf_high < 1").all()


def test_time_in_a_set_of_states_is_counted_up_to_the_time_that_is_named():
    table = fitted().time_in_state(
        "arm", states={"Ill": [2, 3]}, at={"day": 4}, control=1
    )
    expected = by_hand(
        fitted(), lambda v: -np.diff(in_arms(v)[:, :4, 1:3].sum(axis=(1, 2)))
    )
    frame = table.to_frame()
    assert_close([frame.estimate, frame.std_error], expected, atol=1e-8)
    assert list(frame.group) == ["Ill"]


def test_every_average_is_of_the_state_at_a_time():
    fit, at = fitted(), {"day": 5}
    expected = by_hand(fit, lambda v: np.diff(in_arms(v)[:, 4, 0]))
    effects = fit.treatment_effects(
        "arm", at_least=1, better="lower", at=at, method="model"
    )
    for frame in (effects.to_frame(), fit.margins("arm", at=at).to_frame()):
        assert_close([frame.estimate[:1], frame.std_error[:1]], expected, atol=1e-8)
    assert "rest on the model of transitions" in flat(effects)
    assert "mostly inferred from the moves between other states" in flat(effects)
    assert "odds_ratio" not in list(effects.to_frame().measure)
    last = fit.average_probabilities().to_frame()
    assert_close(
        last.estimate, course(fit.params.to_numpy(), START, 6)[-1].mean(axis=0)
    )
    assert set(last.day) == {6}


@pytest.mark.parametrize("missed", [0.0, 0.25])
def test_a_trials_effects_do_not_take_the_arms_effect_on_death_from_other_states(
    missed,
):
    fit = fitted(missed)
    effects = fit.treatment_effects("arm", at_least=DEAD)
    freed = fit.update(nominal="~ arm").treatment_effects(
        "arm", at_least=DEAD, method="model"
    )
    numbers = ["estimate", "std_error"]
    assert_close(effects.to_frame()[numbers], freed.to_frame()[numbers])
    assert "its own effect at each threshold" in flat(effects)


@pytest.mark.parametrize("method", ["occupancy", "time_in_state"])
def test_intervals_take_in_those_of_the_model_with_the_arm_freed(method):
    fit = fitted()
    table = getattr(fit, method)("arm")
    own = table.to_frame()
    freed = getattr(fit.update(nominal="~ arm"), method)("arm").to_frame()
    assert (own.conf_low <= freed.conf_low + 1e-9).all()
    assert (own.conf_high >= freed.conf_high - 1e-9).all()
    assert np.isclose(own.conf_high, freed.conf_high).any()
    assert own.estimate.between(own.conf_low, own.conf_high).all()
    assert "also takes in that of a model in which arm has" in flat(table)
    if method == "time_in_state":
        assert (own.p_value >= freed.p_value - 1e-9).all()
        assert (own.p_value < 0.05).equals(own.conf_low * own.conf_high > 0)


def test_an_arm_without_deaths_still_gets_an_interval_that_allows_some():
    dead = DATA.id[(DATA.y == DEAD) & (DATA.arm == 1)]
    fit = ordstat.fit(FORMULA, DATA[~DATA.id.isin(dead)], transitions=STEPS)
    rows = fit.treatment_effects("arm", at_least=DEAD).to_frame()
    assert rows.treated[0] == rows.estimate[1] == 0
    assert 0.05 < rows.conf_high[1] < 1  # the risk ratio
    assert fit.time_in_state("arm").to_frame().conf_low.notna().all()


@pytest.mark.filterwarnings("ignore::ordstat.errors.ConvergenceWarning")
def test_a_freed_model_that_does_not_converge_is_not_reported():
    hasty = fitted().update(model=ordstat.models.Cumulative(max_iter=2))
    with pytest.raises(OrdstatError, match=r'not converge.*method="model"'):
        hasty.treatment_effects("arm", at_least=DEAD)
    assert "also takes in" not in flat(hasty.time_in_state("arm"))


def test_a_drug_that_cures_and_kills_is_not_shown_to_save_lives():
    data = daily(1500, on_death=1.6)
    fit = ordstat.fit(FORMULA, data, transitions=STEPS)
    observed = (
        data.assign(died=data.y == DEAD).groupby("arm").died.sum().diff()[1] / 750
    )
    row = fit.treatment_effects("arm", at_least=DEAD).to_frame().iloc[0]
    assert 0 < row.conf_low < observed < row.conf_high
    by_model = fit.treatment_effects("arm", at_least=DEAD, method="model").to_frame()
    assert by_model.conf_high[0] < row.conf_low
    for call in (fit.occupancy, fit.time_in_state):
        with pytest.raises(
            OrdstatError, match=r'state 4.*\n.*update\(nominal="~ arm"\)$'
        ):
            call("arm")
    freed = fit.update(nominal="~ arm").time_in_state("arm", states=DEAD).to_frame()
    assert freed.conf_low[0] > 0


def test_naming_the_previous_state_gives_one_step():
    table = fitted().average_probabilities(by="previous(y)")
    expected = fitted().predict_proba().groupby(DATA.groupby("id").y.shift()).mean()
    assert_close(table.to_frame().estimate, expected.to_numpy().ravel())
    assert "describe one step" in flat(table)


@pytest.mark.parametrize("days", [slice(-1, None), slice(None)])
def test_a_differences_interval_is_its_range_over_the_logits_ellipse(days):
    fit = fitted().robust(tests="large-sample")

    def logits(values):
        return special.logit(in_arms(values)[:, days, -1].mean(axis=1))

    centre = logits(fit.params.to_numpy())
    slopes = approx_fprime(fit.params.to_numpy(), logits, centered=True)
    covariance = slopes @ fit.cov_params().to_numpy() @ slopes.T
    points = np.random.default_rng(0).normal(size=(2, 20_000))
    points *= special.ndtri(0.975) / np.hypot(*points)
    shares = special.expit(centre[:, None] + np.linalg.cholesky(covariance) @ points)
    gap = np.array([-1, 1])
    z = gap @ centre / np.sqrt(gap @ covariance @ gap)
    if days.start:
        frame = fit.treatment_effects("arm", at_least=DEAD, method="model").to_frame()
        differences = gap @ shares
    else:
        frame = fit.time_in_state("arm", states=DEAD).to_frame()
        freed = fit.update(nominal="~ arm").time_in_state("arm", states=DEAD)
        (row,) = freed.to_frame().itertuples()
        differences = np.append(6 * gap @ shares, [row.conf_low, row.conf_high])
        z = min(z, row.statistic, key=abs)
    assert_close(
        frame.loc[0, ["conf_low", "conf_high", "statistic"]].astype(float),
        [differences.min(), differences.max(), z],
        rtol=1e-3,
    )


def test_a_large_trial_gives_the_true_effect_and_a_model_of_one_step_is_refused():
    data = daily(3000, missed=0.1)
    start, fit = data[data.day == 0], ordstat.fit(FORMULA, data, transitions=STEPS)
    truth = np.diff(
        [course(TRUTH, start.assign(arm=arm), 6)[-1, :, 0].mean() for arm in (0, 1)]
    )
    row = fit.treatment_effects("arm", at_least=1, better="lower").to_frame().iloc[0]
    assert abs(row.estimate - truth) < 3 * row.std_error < truth / 3
    shuffled = with_previous(DATA).sample(frac=1, random_state=0)
    one_step = ordstat.fit("y ~ factor(last) + arm + day", shuffled, cluster="id")
    with pytest.raises(OrdstatError, match=r'Transitions\("id", time, previous="last"'):
        one_step.treatment_effects("arm", at={"day": 6})


def test_a_baseline_covariate_is_not_taken_for_the_last_state():
    data = DATA.assign(first=DATA.groupby("id").y.transform("first")).query("day > 0")
    fit = ordstat.fit("y ~ first + arm + day", data, cluster="id")
    assert fit.treatment_effects("arm").to_frame().estimate.notna().all()


@pytest.mark.parametrize("has_column", [False, True])
def test_those_who_left_before_their_first_visit_are_averaged_over(has_column):
    has_left = DATA.id.isin(START.id[(START.y == 3) & (START.age > -0.5)])
    data = DATA.assign(w=1 + DATA.id % 3)
    # One of them lacks a predictor, so nothing can be said of it.
    unknown = data.id == data.id[has_left].iloc[0]
    data, start = (
        data.assign(age=data.age.mask(unknown)),
        data[(data.day == 0) & ~unknown],
    )
    options = {"formula": FORMULA, "transitions": STEPS, "sampling_weights": "w"}
    if has_column:
        data = with_previous(data).loc[lambda d: ~has_left | (d.day == 1)]
        data, options["formula"] = data.assign(y=data.y.mask(has_left)), WITH_LAST
        options["transitions"] = ordstat.Transitions(
            "id", "day", previous="last", absorbing=DEAD
        )
    else:
        data = data[~has_left | (data.day == 0)]
    fit = ordstat.fit(data=data, **options)
    expected = np.average(course(fit.params.to_numpy(), start, 6), 1, start.w)
    table = fit.occupancy()
    assert_close(table.to_frame().estimate, expected.ravel())
    assert "averaged over 119 subjects" in flat(table)
    n_left = has_left[START.index].sum() - 1
    assert f"{n_left} more with only a baseline" in flat(fit.summary(scores=False))
    by_state = fit.occupancy(
        by=fit._fit.fitted.schedule.previous, at={"day": 1}
    ).to_frame()
    of_sickest = start[start.y == 3]
    expected = np.average(course(fit.params.to_numpy(), of_sickest, 1), 1, of_sickest.w)
    assert_close(by_state.estimate[-4:], expected.ravel())
    assert len(fit.simulate()) == 119 * 6


def test_a_time_far_ahead_is_reached_in_gaps_of_the_usual_length(tmp_path):
    jitter = np.random.default_rng(0).random(len(DATA)) * (DATA.day > 0) / 20
    data = DATA.assign(day=DATA.day + jitter).query("y < @DEAD")
    fit = ordstat.fit(
        "y ~ previous(y) + arm + log(day - previous(day))",
        data,
        transitions=ordstat.Transitions("id", "day"),
    )
    at_once, stepwise = (
        fit.time_in_state("arm", at={"day": days}).to_frame()[-3:]
        for days in (5, [1, 2, 3, 4, 5])
    )
    assert_close(at_once.estimate, stepwise.estimate)
    fit.save(tmp_path / "model")
    predicted = ordstat.load(tmp_path / "model").predict_proba(START, time=5)
    assert_close(predicted.mean(), fit.occupancy(at={"day": 5}).to_frame().estimate)


def test_sampling_weights_weigh_the_subjects():
    data = DATA.assign(w=1 + DATA.id % 3)
    fit = ordstat.fit(FORMULA, data, transitions=STEPS, sampling_weights="w")
    expected = np.average(course(fit.params.to_numpy(), START, 6), 1, 1 + START.id % 3)
    assert_close(fit.occupancy().to_frame().estimate, expected.ravel())


def test_the_observed_shares_are_the_plain_ones_when_nobody_is_lost():
    frame = fitted().occupancy(by="arm").to_frame()
    carried = DATA.pivot(index=["arm", "id"], columns="day", values="y").ffill(axis=1)
    shares = carried.stack().groupby(["day", "arm"]).value_counts(normalize=True)
    keys = pd.MultiIndex.from_frame(frame[["day", "arm", "group"]])
    assert_close(
        frame.observed, shares.reindex(keys, fill_value=0).to_numpy(), atol=1e-12
    )
    assert set(frame.n_observed) == {60}


def test_the_observed_shares_allow_for_dropout_and_missed_visits():
    data = daily(6000, missed=0.2)
    leaves = (data.y == 1) & (np.random.default_rng(0).random(len(data)) < 0.3)
    data = data[(leaves.groupby(data.id).cumsum() == leaves) | (data.day <= 1)]
    frame = ordstat.fit(FORMULA, data, transitions=STEPS).occupancy().to_frame()
    assert abs(frame.observed - frame.estimate).max() < 0.025
    assert data[data.day == 6].y.eq(1).mean() < frame.estimate.iloc[-4] - 0.03


def test_the_plots_have_a_panel_for_each_arm_or_state():
    stacked = fitted().occupancy("arm", labels={"arm: 1": "Drug"}).plot()
    check = fitted(0.25).plot_check("arm")
    assert [ax.get_title() for ax in stacked] == ["arm = 0", "arm = Drug"]
    dots = check[DEAD - 1].lines[0].get_ydata()
    frame = fitted(0.25).occupancy(by="arm").to_frame()
    assert_close(dots, frame.query("arm == 0 and group == 4").observed)
    pyplot.close("all")


def test_a_later_day_is_predicted_from_todays_state():
    fit, today = fitted(), DATA[DATA.day == 2]
    expected, errors = by_hand(fit, lambda v: course(v, today, 6)[-1])
    assert DEAD in set(today.y)
    assert_close(
        fit.predict_proba(today, time=6).to_numpy().ravel(), expected, atol=1e-12
    )
    assert_close(fit.probabilities(today, time=6).std_error, errors, atol=1e-8)
    proba = pd.DataFrame(expected.reshape(-1, 4), today.index, [1, 2, 3, 4])
    assert list(fit.predict(today, time=6).upper) == list(ordstat.decide(proba).upper)


def test_a_row_after_missed_visits_is_predicted_from_the_last_known_state():
    fit, start = fitted(), START[:3]
    rows = pd.concat([start, start.assign(day=4, y=np.nan)], ignore_index=True)
    proba = fit.predict_proba(rows)
    assert proba[:3].isna().all(axis=None)
    assert_close(proba[3:], course(fit.params.to_numpy(), start, 4)[-1])


def test_a_saved_model_predicts_ahead_and_needs_its_rows_to_average(tmp_path):
    fit, today = fitted(0.25), GAPS[GAPS.day == 2]
    fit.save(tmp_path / "model")
    loaded = ordstat.load(tmp_path / "model")
    assert_close(loaded.predict_proba(today, time=5), fit.predict_proba(today, time=5))
    with pytest.raises(OrdstatError, match="needs the training rows"):
        loaded.occupancy("arm")
    whole = ordstat.load(tmp_path / "model", data=GAPS)
    assert str(whole.time_in_state("arm")) == str(fit.time_in_state("arm"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda f: f.occupancy("arm", at={"day": 9}),
            "after day 0 and up to 6, in steps of 1",
        ),
        (lambda f: f.treatment_effects("arm", at={"day": 2.5}), "sets day to 2.5"),
        (lambda f: f.margins("day"), "day changes at every step"),
        (lambda f: f.plot_effect("day"), r"Use occupancy\(\)"),
        (
            lambda f: f.time_in_state("arm", states=[1, 9]),
            "must list some, but not all, of 1, 2, 3 and 4",
        ),
        (lambda f: f.time_in_state("arm", states=[1, 2, 3, 4]), "but not all"),
        (lambda f: f.time_in_state("arm", states={}), "must list some"),
        (lambda f: f.occupancy(by="y"), "y changes within a id"),
        (lambda f: f.predict(START), "name a later day with time="),
        (lambda f: f.predict(START, time=9), "pass extrapolate=True"),
        (lambda f: f.predict(DATA, time=3), "must be later than every row's day"),
        (lambda f: f.predict(START, time=2.5), "cannot go from 0 to 2.5"),
        (
            lambda f: said(lambda: f.predict(START, ordstat.Coverage(0.9), time=3)),
            "for the next visit",
        ),
        (lambda f: f.predict(START[["arm", "age", "day"]]), "which state came before"),
        (
            lambda f: ordstat.fit("y ~ arm", DATA).occupancy("arm"),
            "needs a model of transitions",
        ),
        (
            lambda f: ordstat.fit("y ~ arm", DATA).predict(DATA, time=3),
            "is for a model of trans",
        ),
    ],
)
def test_a_question_that_has_no_answer_is_refused(call, message):
    with pytest.raises(OrdstatError, match=message):
        call(fitted())


def test_a_column_that_is_named_like_a_result_keeps_its_name():
    fit = ordstat.fit(FORMULA, DATA.eval("control = id > 50"), transitions=STEPS)
    frame = fit.time_in_state("arm", by="control").to_frame()
    assert set(frame.control) == {False, True}
    assert_close(frame.treated - frame.control_, frame.estimate)
