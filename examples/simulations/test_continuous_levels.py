"""Short runs of the study of continuous outcomes, on seeds of their own."""

import runpy

import pytest
from scipy import stats

from tests.test_examples import EXAMPLES

TRIALS = 25


@pytest.mark.parametrize("design", ["Limit", "40 clusters"])
def test_the_intervals_cover(design, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    script = runpy.run_path(EXAMPLES / "continuous_tests.py")
    rates = script["rates"](script["DESIGNS"][design], TRIALS, first_seed=10_000)
    assert 8 < rates.pop("Predicted interval") < 24
    assert rates.pop("Withheld") == rates.pop("Warned") == 0
    assert rates.max() <= 100 * stats.binom.ppf(0.9995, TRIALS, 0.05) / TRIALS + 1e-9
    assert rates.mean() < 9
