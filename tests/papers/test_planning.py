import itertools
import math
import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ordstat
from tests.support import flat, reference, said

PLANS = reference("trials")["planning"]


@pytest.mark.parametrize("plan", PLANS, ids=lambda plan: str(plan["n"]))
def test_it_agrees_with_hmisc_and_warns_where_that_is_too_hopeful(plan):
    given, ratio = (plan["control"], plan["or"]), plan["n"] / plan["n_control"] - 1
    size, _ = said(
        lambda: ordstat.sample_size(*given, power=plan["power"], ratio=ratio)
    )
    assert size.n == math.ceil(plan["posamsize"])
    assert size.power >= plan["power"]
    found, messages = said(lambda: ordstat.power(*given, plan["n"], ratio=ratio))
    assert found.power == pytest.approx(plan["popower"], abs=1e-10)
    assert found.simulated_power == pytest.approx(
        plan["simulated_wilcoxon_power"], abs=0.01
    )
    assert bool(messages) == (plan["popower"] - plan["simulated_wilcoxon_power"] > 0.01)


def test_the_simulation_finds_the_exact_power_of_a_tiny_trial():
    control, treated, exact = [0.5, 0.3, 0.2], [1 / 11, 2 / 7 - 1 / 11, 5 / 7], 0.0
    tables = [c for c in itertools.product(range(7), repeat=3) if sum(c) == 6]
    for a, b in itertools.product(tables, tables):
        arms = np.repeat([1, 2, 3], a), np.repeat([1, 2, 3], b)
        if (
            np.ptp(arms)
            and stats.mannwhitneyu(
                *arms, use_continuity=False, method="asymptotic"
            ).pvalue
            < 0.05
        ):
            exact += stats.multinomial.pmf(a, 6, control) * stats.multinomial.pmf(
                b, 6, treated
            )
    found, _ = said(lambda: ordstat.power(control, 10, 12))
    assert found.simulated_power == pytest.approx(exact, abs=0.008)


def test_the_warning_gives_a_size_that_reaches_the_power():
    plan, (message,) = said(lambda: ordstat.sample_size([0.96, 0.03, 0.01], 8))
    n = int(re.search(r"Plan for (\d+)", message)[1])
    again, _ = said(lambda: ordstat.power([0.96, 0.03, 0.01], 8, n, seed=1))
    assert plan.simulated_power < 0.79
    assert again.simulated_power == pytest.approx(0.8, abs=0.01)
    assert "too hopeful" in plan.to_latex()
    assert "Plan for" not in plan.to_latex()
    assert "Plan for" in flat(plan)


def test_a_reversed_scale_needs_as_many():
    control = pd.Series([0.2, 0.5, 0.2, 0.1])
    assert (
        ordstat.sample_size(control, 1.5).n
        == ordstat.sample_size(control[::-1], 1 / 1.5).n
    )


@pytest.mark.parametrize(
    ("control", "odds_ratio", "options", "message"),
    [
        ([20, 50, 30], 2, {}, "add up to 100.*divide"),
        ([1.2, -0.2], 2, {}, "negative"),
        ([1, 0], 2, {}, "two must be above 0"),
        ([0.5, np.nan, 0.5], 2, {}, "such as"),
        ("abc", 2, {}, "such as"),
        (pd.Series([1, 2, 2, 3]).value_counts(normalize=True), 2, {}, "in order"),
        (
            pd.Series(list("aabc")).value_counts(normalize=True).sort_index(),
            2,
            {},
            "in order",
        ),
        ([0.5, 0.5], 1, {}, "smallest effect"),
        ([0.5, 0.5], -1, {}, "odds_ratio must"),
        ([0.5, 0.5], 2, {"power": 80}, "below 1"),
        ([0.5, 0.5], 2, {"ratio": 0}, "ratio must"),
    ],
)
def test_refusals(control, odds_ratio, options, message):
    with pytest.raises(ordstat.OrdstatError, match=message):
        ordstat.sample_size(control, odds_ratio, **options)
