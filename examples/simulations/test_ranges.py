"""The studies of examples/range_tests.py, in small."""

import runpy
from pathlib import Path

import pytest

STUDY = runpy.run_path(Path(__file__).parents[1] / "range_tests.py")
pytestmark = pytest.mark.filterwarnings("ignore::ordstat.OrdstatWarning")


@pytest.mark.parametrize("scheme", ["in_pairs", "one_sided"])
def test_a_slope_is_recovered_and_its_tests_hold(scheme):
    found = STUDY["slopes"](200, STUDY[scheme])
    assert found["estimate"] == pytest.approx(1, abs=0.07)
    assert found["covered"] >= 91
    assert found["rejected"] <= 9


def test_the_guarantees_hold_although_ranges_mark_borderline_cases():
    found = STUDY["guarantees"](30)
    assert found["covered"] >= 90
    assert found["kept"] >= 90
    assert found["referred"] < 50
