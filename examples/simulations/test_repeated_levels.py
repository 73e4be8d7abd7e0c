"""Short runs of the studies of transitions and crossed groups, on seeds that are not reported."""

import runpy

import numpy as np
import pytest
from scipy import stats

from tests.test_examples import EXAMPLES, run

TRANSITIONS = runpy.run_path(EXAMPLES / "transition_tests.py")
CROSSED = runpy.run_path(EXAMPLES / "crossed_tests.py")


def most_misses(trials):
    return 100 * stats.binom.ppf(0.999, trials, 0.05) / trials


def test_the_intervals_of_states_and_days_cover():
    design = TRANSITIONS["DESIGNS"]["A quarter of the visits missed"]
    rates = TRANSITIONS["rates"](design, 80, first_seed=10_000)
    assert rates.drop("No result").max() <= most_misses(80)


def test_a_fit_comes_back_from_overshooting_the_threshold_of_death():
    design = TRANSITIONS["DESIGNS"]["A quarter of the visits missed"]
    fit = design.fit(design.draw(np.random.default_rng([24, 150])))
    assert fit.update(nominal="~ arm").llf >= fit.llf


def test_a_clustered_pilots_power_is_that_of_real_studies():
    planned, real = TRANSITIONS["powers"]("clustered", 300)
    assert planned == pytest.approx(real, abs=12)


def test_two_binary_ratings_give_an_interval_that_covers():
    design = CROSSED["DESIGNS"]["600 subjects, 2 of 12 raters, 2 ranks"]
    rates = CROSSED["rates"](design, 12, first_seed=10_000)
    assert 100 - rates["coverage of SD"] <= most_misses(12)
    assert abs(rates["bias of SD"]) < 10 < -rates["bias of SD by Laplace"]


def test_the_speed_of_transitions_in_quick_mode():
    assert "the whole report" in run("speed_of_transitions.py", "--quick")
