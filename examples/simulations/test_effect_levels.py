"""Short runs of the studies of effects, quantiles and risks, on seeds of their own."""

import runpy

import pytest
from scipy import stats

from tests.test_examples import EXAMPLES

SCRIPT = runpy.run_path(EXAMPLES / "effect_tests.py")


@pytest.mark.parametrize(
    ("name", "design", "trials"),
    [
        ("effects", "600 rows", 25),
        ("effects", "30 clusters of 15", 20),
        ("quantiles", "11 values", 60),
        ("risks", "2,000 new rows, miscalibrated", 40),
        ("risks", "40 new clusters of 15", 30),
    ],
)
def test_the_intervals_cover(name, design, trials):
    study, designs = SCRIPT["STUDIES"][name]
    found = SCRIPT["rates"](study, designs[design], trials, first_seed=10_000)
    assert found["Refused"] == 0
    assert found.notna().all()
    assert found.max() <= 100 * stats.binom.ppf(0.9995, trials, 0.05) / trials + 1e-9
