"""Reading a long table as transitions: baselines, grids, missed visits and refusals."""

import numpy as np
import pandas as pd
import pytest
from statsmodels.tools.numdiff import approx_fprime, approx_hess

import ordstat
from ordstat import Transitions
from ordstat.errors import OrdstatError
from ordstat.models import Cumulative
from tests.daily import (
    DEAD,
    FORMULA,
    STEPS,
    TRUTH,
    daily,
    fitted,
    log_probabilities,
    with_previous,
)
from tests.support import assert_close, flat

DATA, GAPS = daily(), daily(missed=0.25)
NAMED = Transitions("id", "day", previous="last", absorbing=DEAD)
WITH_LAST = "y ~ factor(last) + arm + day + age"


def test_without_missed_visits_it_is_the_clustered_fit_to_the_pairs():
    plain = ordstat.fit(WITH_LAST, with_previous(DATA), cluster="id")
    for fit in (
        fitted(),
        ordstat.fit(WITH_LAST, with_previous(DATA), transitions=NAMED),
    ):
        assert_close([*fit.params, *fit.bse], [*plain.params, *plain.bse], rtol=1e-8)
        assert fit.glance().n_dropped[0] == 0


def test_missed_visits_are_summed_over():
    fit = fitted(0.25)
    values = fit.params.to_numpy()

    def total(at):
        return log_probabilities(at, GAPS).sum()

    scores = approx_fprime(values, log_probabilities, args=(GAPS,), centered=True)
    scores = scores[scores.any(axis=1)]
    bread = np.linalg.inv(approx_hess(values, total))
    sandwich = bread @ scores.T @ scores @ bread * len(scores) / (len(scores) - 1)
    assert_close(fit.llf, total(values), rtol=1e-12)
    assert abs(scores.sum(axis=0)).max() < 1e-5
    assert_close(fit.bse, np.sqrt(sandwich.diagonal()), rtol=1e-4)
    assert "missed visits summed over" in flat(fit.summary(scores=False))


def test_a_large_sample_with_missed_visits_gives_the_truth_and_the_pairs_do_not():
    data = daily(4000, missed=0.4)
    fit = ordstat.fit(FORMULA, data, transitions=STEPS)
    pairs = ordstat.fit(WITH_LAST, with_previous(data))
    assert (abs(fit.params - TRUTH) < 3 * fit.bse).all()
    assert abs(pairs.params.iloc[1] - TRUTH[1]) > 10 * pairs.bse.iloc[1]


def as_blank_rows(data):
    every = data.drop_duplicates("id")[["id", "arm", "age"]].merge(
        pd.DataFrame({"day": range(7)}), how="cross"
    )
    return every.merge(data, how="left")


@pytest.mark.parametrize(
    "change",
    [
        lambda d: d.sample(frac=1, random_state=0),
        as_blank_rows,
        lambda d: d.assign(id="p" + d.id.astype(str)),
        lambda d: d.assign(y=pd.Categorical(d.y, ordered=True)).set_index(d.id),
        lambda d: d.assign(day=d.day / 7 + 3),
    ],
)
def test_the_way_the_table_is_written_changes_nothing(change):
    fit = ordstat.fit(FORMULA, change(GAPS), transitions=STEPS)
    days = fit.time_in_state("arm").to_frame().estimate
    expected = fitted(0.25).time_in_state("arm").to_frame().estimate
    assert_close(fit.llf, fitted(0.25).llf, rtol=1e-9)
    assert_close(days / days.abs().sum(), expected / expected.abs().sum(), atol=1e-7)


def test_a_column_of_last_states_gives_the_same_sums_even_if_the_first_visit_was_missed():
    fit = ordstat.fit(WITH_LAST, with_previous(GAPS), transitions=NAMED)
    assert_close(fit.params, fitted(0.25).params.to_numpy(), atol=1e-8)


def test_a_subset_is_taken_before_the_states_are_paired():
    both = pd.concat([GAPS.assign(part="a"), DATA.assign(part="b")])
    fit = ordstat.fit(FORMULA, both, transitions=STEPS, subset="part == 'a'")
    assert_close(fit.params, fitted(0.25).params)


@pytest.mark.parametrize(
    "options",
    [
        {"model": "adjacent"},
        {"model": "stopping", "nominal": "~ arm"},
        {"model": Cumulative("probit", thresholds="symmetric"), "scale": "~ age"},
    ],
)
def test_every_family_maximises_the_sum_of_its_own_steps(options):
    data = GAPS[GAPS.id < 60]
    fit = ordstat.fit(FORMULA, data, transitions=STEPS, **options)
    total, people = 0.0, data.drop_duplicates("id").set_index("id")
    grid = pd.MultiIndex.from_product(
        [people.index, range(1, 7), [1, 2, 3]], names=["id", "day", "previous(y)"]
    )
    steps = grid.to_frame(index=False).join(people[["arm", "age"]], on="id")
    moves = fit.predict_proba(steps).to_numpy().reshape(60, 6, 3, 4)
    for (who, day, y), (last_who, last_day, last) in zip(
        data[["id", "day", "y"]].to_numpy()[1:],
        data[["id", "day", "y"]].to_numpy(),
        strict=False,
    ):
        chances = np.eye(4)[last - 1]
        for step in range(last_day, day) if who == last_who else ():
            chances = chances[:3] @ moves[who, step]
        total += np.log(chances[y - 1]) if who == last_who else 0
    assert_close(fit.llf, total, rtol=1e-10)
    assert fit.drop1().to_frame().p_value.notna().all()


WEEKS = DATA.assign(day=DATA.day.map(dict(enumerate([0, 1, 2, 4, 8, 13, 26]))))


def test_visits_that_are_unevenly_spaced_need_a_factor_or_a_gap():
    with pytest.raises(
        OrdstatError, match=r"(?s)is 2 for id 0 at day 4 .*previous\(day\)"
    ):
        ordstat.fit(FORMULA, WEEKS, transitions=STEPS)
    by_visit = ordstat.fit(
        "y ~ previous(y) + arm + factor(day)", WEEKS, transitions=STEPS
    )
    assert_close(by_visit.llf, by_visit.update(data=DATA).llf)
    assert_close(by_visit.time_in_state("arm").to_frame().control.sum(), 26)


def test_a_gap_may_be_a_column_or_computed_in_the_formula():
    data = WEEKS.assign(gap=WEEKS.groupby("id").day.diff())
    own, computed = (
        ordstat.fit(f"y ~ previous(y) + arm + log({gap})", data, transitions=STEPS)
        for gap in ("gap", "day - previous(day)")
    )
    frames = [each.occupancy("arm").to_frame() for each in (own, computed)]
    assert list(frames[0].day.unique()) == [1, 2, 4, 8, 13, 26]
    assert_close(frames[0].estimate, frames[1].estimate)


def test_times_of_their_own_need_steps_to_be_named():
    data = DATA.assign(
        day=DATA.day + np.random.default_rng(0).random(len(DATA)) * (DATA.day > 0) / 2
    )
    fit = ordstat.fit(
        "y ~ previous(y) + arm + I(day - previous(day))", data, transitions=STEPS
    )
    with pytest.raises(OrdstatError, match="no visits in common"):
        fit.occupancy("arm")
    assert len(fit.occupancy("arm", at={"day": [1, 2, 3]}).to_frame()) == 2 * 3 * 4


def test_a_predictor_that_follows_the_time_is_filled_in():
    data = GAPS.assign(late=GAPS.day > 3)
    fits = [
        ordstat.fit(f"y ~ previous(y) + arm + {t}", data, transitions=STEPS)
        for t in ("late", "I(day > 3)")
    ]
    assert_close(*(each.occupancy("arm").to_frame().estimate for each in fits))


def test_a_predictor_that_varies_comes_from_the_missed_visits_own_row():
    data = as_blank_rows(GAPS).eval("dose = arm * day")
    formula = "y ~ previous(y) + dose"
    fit = ordstat.fit(formula, data, transitions=STEPS)
    assert_close(fit.llf, fit.update("y ~ previous(y) + I(arm * day)").llf)
    with pytest.raises(
        OrdstatError, match="dose changes within a id, so its later values"
    ):
        fit.occupancy()
    with pytest.raises(
        OrdstatError, match="not known at the visit that was missed before id"
    ):
        fit.update(data=data.dropna())


FIRST_DEAD = DATA[DATA.y == DEAD].iloc[:1]
CARRIED = pd.concat(
    [DATA, FIRST_DEAD.assign(day=FIRST_DEAD.day + 1)], ignore_index=True
)
WHERE = f"id {FIRST_DEAD.id.item()} at day {FIRST_DEAD.day.item() + 1}"


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (pd.concat([DATA, DATA[9:10]]), {}, "more than one row for id 1 at day 4"),
        (CARRIED, {}, f"row for {WHERE}, after the absorbing state 4"),
        (
            DATA.assign(day=DATA.day.mask(DATA.index == 2, 2.5)),
            {},
            "is 1.5 for id 0 at day 2.5",
        ),
        (
            DATA.assign(day=DATA.day.mask(DATA.index == 2)),
            {},
            "day is missing in the row at index 2",
        ),
        (
            DATA.assign(day=pd.to_datetime(DATA.day, unit="D")),
            {},
            "day must hold numbers",
        ),
        (DATA[DATA.day == 1], {}, "No id has a state at two times"),
        (DATA, {"transitions": Transitions("id", "day")}, r"pass absorbing=\[4\]"),
        (
            DATA,
            {"transitions": Transitions("id", "day", absorbing=7)},
            "names 7, but the ranks",
        ),
        (DATA, {"transitions": None}, r"previous\(y\) needs transitions="),
        (DATA, {"transitions": ("id", "day")}, "must be like ordstat.Transitions"),
        (
            DATA,
            {"formula": "y ~ arm"},
            r"needs the previous state. Add\s+\+ previous\(y\)",
        ),
        (DATA, {"formula": "I(y > 2) ~ arm"}, "must be a column of states"),
        (DATA, {"formula": FORMULA + " + (1 | id)"}, "cannot take random terms"),
        (DATA, {"cluster": "day"}, "Some id has rows in more than one cluster"),
        (GAPS, {"model": "svm"}, "some rows follow missed visits"),
        (GAPS, {"model": Cumulative(firth=True)}, "some rows follow missed visits"),
        (
            with_previous(DATA).assign(
                last=lambda d: d["last"].mask(d.index == 3, d["last"] % 3 + 1)
            ),
            {"formula": WITH_LAST, "transitions": NAMED},
            "For id 0 at day 3, last is",
        ),
    ],
)
def test_a_fault_is_named(data, options, message):
    with pytest.raises(OrdstatError, match=message):
        ordstat.fit(data=data, **{"formula": FORMULA, "transitions": STEPS, **options})


def test_the_remedies_for_a_state_that_was_carried_forward_work_as_pasted():
    with pytest.raises(OrdstatError) as error:
        ordstat.fit(FORMULA, CARRIED, transitions=STEPS)
    names = {"data": CARRIED}
    exec("\n".join(line.strip() for line in str(error.value).splitlines()[1:]), names)
    assert_close(
        ordstat.fit(FORMULA, names["data"], transitions=STEPS).llf, fitted().llf
    )
    data = with_previous(CARRIED)
    with pytest.raises(OrdstatError, match='subset="last != 4"'):
        ordstat.fit(WITH_LAST, data, transitions=NAMED)
    assert_close(
        ordstat.fit(WITH_LAST, data, transitions=NAMED, subset="last != 4").llf,
        fitted().llf,
    )


def test_refits_keep_every_transition():
    fit = ordstat.fit(FORMULA, GAPS.eval("old = age > 0"), transitions=STEPS)
    counts = fit.subgroups("arm", ["old"]).to_frame().n
    assert counts[0] == counts[1:].sum() == fit.nobs
    test = daily(30, missed=0.25, seed=1).eval("id = id + 1000").eval("old = age > 0")
    held = ordstat.evaluate(fit, scheme=ordstat.Holdout(test=test))
    assert_close(held.score["log_loss"], fit.score(test)["log_loss"], rtol=1e-7)


def test_the_command_line_fits_compares_and_predicts_ahead(
    command, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    GAPS.to_csv("days.csv", index=False)
    GAPS[GAPS.day == 2].to_csv("today.csv", index=False)
    model = f'"{FORMULA}" days.csv'
    flags = "--subject id --time day --absorbing 4"
    assert command(f"fit {model} {flags} --save m")[1] == f"{fitted(0.25).summary()}\n"
    effects = command(f"treatment-effects {model} arm {flags} --at day=4")[1]
    table = str(fitted(0.25).treatment_effects("arm", at={"day": 4}))
    assert effects.splitlines()[:8] == table.splitlines()[:8]
    command("predict m today.csv --time 6 --out later.csv")
    expected = fitted(0.25).predict_proba(GAPS[GAPS.day == 2], time=6)[DEAD]
    assert_close(pd.read_csv("later.csv").p_4, expected.to_numpy())
    assert "needs both --subject and --time" in command(f"fit {model} --time day")[0]


@pytest.mark.parametrize("term", ["day", "factor(day)", "log(day - previous(day))"])
def test_deaths_between_the_visits_are_refused_with_lines_that_work(term):
    days = daily(1500)
    data, formula = (
        days[(days.day % 3 == 0) | (days.y == DEAD)],
        f"y ~ previous(y) + {term}",
    )
    with pytest.raises(OrdstatError, match="dated between the visits for id") as error:
        ordstat.fit(formula, data, transitions=STEPS)
    names = {"data": data.copy()}
    exec("\n".join(line.strip() for line in str(error.value).splitlines()[1:]), names)
    fit = ordstat.fit("y ~ previous(y) + factor(day)", names["data"], transitions=STEPS)
    last = fit.occupancy().to_frame().iloc[-1]
    assert_close(last.observed, days.y.eq(DEAD).sum() / 1500)
    assert last.conf_low < last.observed < last.conf_high


def test_deaths_that_cut_short_gaps_of_their_own_are_refused():
    jitter = np.random.default_rng(0).random(len(DATA)) * (DATA.day > 0) / 4
    data = DATA.assign(day=DATA.day + jitter - (DATA.y == DEAD) / 2)
    with pytest.raises(OrdstatError, match="dated between the visits"):
        ordstat.fit("y ~ previous(y) + I(day - previous(day))", data, transitions=STEPS)


def test_a_shorter_first_gap_is_counted_from_a_baseline_at_zero():
    data = DATA.assign(day=(2 * DATA.day - 1).clip(lower=0))
    for table, steps, last in (
        (data, STEPS, "previous(y)"),
        (with_previous(data), NAMED, "factor(last)"),
    ):
        with pytest.raises(OrdstatError, match="is 2, but it is 1 for id 0 at day 1"):
            ordstat.fit(f"y ~ {last} + arm", table, transitions=steps)
        fit = ordstat.fit(f"y ~ {last} + arm + factor(day)", table, transitions=steps)
        assert_close(fit.time_in_state("arm").to_frame().control.sum(), 11)


def test_a_late_starters_previous_state_is_not_taken_for_a_baseline():
    data = with_previous(DATA).query("id % 3 > 0 or day > 3")
    fit = ordstat.fit(WITH_LAST, data, transitions=NAMED)
    rest = ordstat.fit(FORMULA, DATA.query("id % 3 > 0 or day > 3"), transitions=STEPS)
    assert_close(
        fit.occupancy().to_frame().estimate, rest.occupancy().to_frame().estimate
    )
    assert "the 80 of" in flat(fit.occupancy())


@pytest.mark.parametrize("is_named", [False, True])
def test_times_may_count_from_a_distant_zero(is_named):
    data = with_previous(DATA) if is_named else GAPS
    formula = "y ~ factor(last) + arm" if is_named else "y ~ previous(y) + arm"
    near, far = (
        ordstat.fit(formula, each, transitions=NAMED if is_named else STEPS)
        .time_in_state("arm")
        .to_frame()[["estimate", "std_error", "control"]]
        for each in (data, data.assign(day=data.day + 738_000))
    )
    assert_close(far, near)
