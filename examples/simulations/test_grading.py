"""The studies of examples/grading_tests.py, in small."""

import runpy
from pathlib import Path

import pytest

from ordstat import Referral

STUDY = runpy.run_path(Path(__file__).parents[1] / "grading_tests.py")
pytestmark = pytest.mark.filterwarnings("ignore::ordstat.OrdstatWarning")


def test_the_error_rate_holds_for_new_clusters_if_they_are_declared():
    found = STUDY["referrals"](Referral(error=0.1), 80, size=100, sd=2, cluster="site")
    assert found["kept"] >= 85
    assert found["referred"] < 90


@pytest.mark.parametrize(("correlation", "size"), [(0, 1), (0.995, 1), (0.8, 5)])
def test_the_intervals_of_agreement_cover(correlation, size):
    found = STUDY["graders_coverage"](150, 100, correlation, [-1, 0, 1], size)
    assert min(found[name] for name in found if name != "kappa") >= 91


def test_ordinary_rows_are_seldom_flagged():
    assert STUDY["flagged"](lambda rng, n: rng.lognormal(size=n), 100, 20) < 0.5
