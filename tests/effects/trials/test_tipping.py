import re

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import special

import ordstat
from ordstat import Impute
from ordstat.errors import DataError, UnsupportedError
from tests.support import assert_close, flat, grouped, said, two_arms, with_gaps

FORMULA = "y ~ arm + x"


@pytest.fixture(scope="module")
def holed():
    return with_gaps(two_arms(600), "y", share=0.3)


@pytest.fixture(scope="module")
def fit(holed):
    return ordstat.fit(FORMULA, holed, impute=Impute(5, by="arm"))


def test_delta_moves_the_log_odds_of_one_arms_missing_outcomes_by_as_much():
    rng = np.random.default_rng(0)
    full = pd.DataFrame(
        {"arm": np.arange(40_000) % 2, "y": rng.integers(3, size=40_000)}
    )
    holed = with_gaps(full, "y", share=0.5)
    table = ordstat.impute(holed, 1, formula="y ~ arm", by="arm", delta={1: -1.5})[0]
    drawn = table[holed.y.isna()]
    for arm, shift in ((0, 0), (1, 1.5)):
        below = (
            drawn.y[drawn.arm == arm].value_counts(normalize=True).sort_index().cumsum()
        )
        assert_close(
            special.logit(below.iloc[:2]),
            special.logit([1 / 3, 2 / 3]) + shift,
            atol=0.12,
        )
    assert table.y[holed.y.notna()].equals(holed.y.dropna())


def test_each_arm_is_imputed_from_itself_but_can_reach_a_rank_that_it_lacks():
    data = pd.DataFrame(
        {"arm": np.arange(400) % 2, "y": np.resize([1, 2, 2, 3, 3, 3], 400)}
    )
    holed = with_gaps(data, "y")
    assert 1 not in set(holed.y[holed.arm == 1])
    lowest = [
        (ordstat.impute(holed, 1, formula="y ~ 1", by="arm", delta=delta)[0].y == 1)[
            holed.y.isna() & (holed.arm == 1)
        ].mean()
        for delta in (0, -12)
    ]
    assert lowest[0] < 0.1
    assert lowest[1] > 0.9


def test_each_row_is_the_fit_with_that_delta(fit):
    table = fit.tipping_point("arm")
    frame = table.to_frame()
    assert frame.delta.is_monotonic_decreasing
    assert frame.estimate.is_monotonic_decreasing
    for row in frame.iloc[[0, 3]].itertuples():
        shifted = fit.update(impute=Impute(5, by="arm", delta={"drug": row.delta}))
        assert_close(
            [row.estimate, row.p_value],
            shifted.tidy().loc[0, ["estimate", "p_value"]].astype(float),
        )
    point = float(re.search(r"shift of about (-[\d.]+\d)", flat(table))[1])
    at_point = fit.tipping_point("arm", deltas=[point]).to_frame()
    assert at_point.conf_low[0] == pytest.approx(0, abs=0.04)
    ax = table.plot()
    assert_close(ax.lines[1].get_ydata(), frame.odds_ratio)
    assert ax.lines[2].get_xdata()[0] == pytest.approx(point, abs=0.005)
    pyplot.close(ax.figure)


def test_the_shifts_are_from_none_whatever_the_fit_or_their_range(fit):
    plain = fit.tipping_point("arm", deltas=[0, -2, -4, -8])
    shifted = fit.update(impute=Impute(5, by="arm", delta={"drug": -1}))
    both_ways = shifted.tipping_point("arm", deltas=[-8, -4, -2, 0, 8])
    assert_close(both_ways.to_frame().estimate[:4], plain.to_frame().estimate[::-1])
    assert plain.notes[0] == both_ways.notes[0]
    assert "reaches no effect" in plain.notes[0]


def test_worse_is_upwards_if_lower_ranks_are_better(holed, fit):
    mirrored = fit.update(data=holed.assign(y=5 - holed.y))
    frame = mirrored.tipping_point("arm", better="lower").to_frame()
    assert frame.delta.is_monotonic_increasing
    assert frame.conf_low.iloc[0] > 0 > frame.conf_low.iloc[-1]
    assert 'pass better="lower"' in flat(mirrored.tipping_point("arm", deltas=[0, -1]))


def test_several_arms_and_effects_by_threshold_are_taken(holed):
    fit = ordstat.fit("y ~ x", holed, nominal="~ g", impute=2)
    table = fit.tipping_point("g", deltas=[0, -3])
    assert table.to_frame().contrast.tolist() == ["b - a"] * 2 + ["c - a"] * 2
    assert "a higher mean rank" in flat(table)
    assert "nothing to tip" in flat(table)


@pytest.mark.slow
def test_a_mixed_model_tips_at_the_last_visit():
    data = grouped(80, 3).assign(y=lambda d: d.y.mask((d.id % 3 == 0) & (d.t == 2)))
    fit = said(lambda: ordstat.fit("y ~ arm * factor(t) + (1 | id)", data, impute=3))[0]
    first, last = (
        fit.tipping_point("arm", deltas=[0, -4], at={"t": t}).to_frame().estimate
        for t in (0, 2)
    )
    assert last[0] - last[1] > 0.5 > abs(first[0] - first[1])


def test_it_needs_outcomes_that_the_fit_imputes(holed):
    with pytest.raises(
        UnsupportedError, match=r'impute=ordstat.Impute\(20, by="arm"\)'
    ):
        ordstat.fit(FORMULA, holed).tipping_point("arm")
    with pytest.raises(DataError, match="nothing to make worse"):
        ordstat.fit(FORMULA, with_gaps(two_arms(), "x"), impute=2).tipping_point("arm")
