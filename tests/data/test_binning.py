import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ordstat import OrdstatError, equal_frequency
from ordstat.errors import DataWarning


def test_keeping_ties_cuts_where_pandas_does():
    values = pd.Series(
        np.random.default_rng(0).normal(size=203).round(1), range(5, 208), name="v"
    )
    values[9] = np.nan
    binned = equal_frequency(values, 5)
    pd.testing.assert_series_equal(binned, pd.qcut(values, 5, labels=[1, 2, 3, 4, 5]))


def test_heavy_ties_give_fewer_bins_and_say_so():
    with pytest.warns(DataWarning, match='only 3 of 5 bins.*ties="split"'):
        binned = equal_frequency([0] * 6 + [1, 2, 3, 4], 5)
    assert list(binned) == [1] * 6 + [2, 2, 3, 3]


@given(
    st.lists(st.integers(0, 4), min_size=7).filter(lambda v: len(set(v)) > 1),
    st.integers(2, 7),
)
def test_splitting_ties_gives_equal_bins_in_order(values, bins):
    binned = equal_frequency(values, bins, ties="split")
    assert np.ptp(binned.value_counts()) <= 1
    spans = pd.Series(values).groupby(binned, observed=False).agg(["min", "max"])
    assert (spans["max"].to_numpy()[:-1] <= spans["min"].to_numpy()[1:]).all()


def test_ties_are_split_by_the_seed_not_by_row_order():
    values = [0] * 99 + [1]
    first = equal_frequency(values, 2, ties="split")
    assert first.equals(equal_frequency(values, 2, ties="split"))
    assert not first.equals(equal_frequency(values, 2, ties="split", seed=1))
    assert not first.is_monotonic_increasing


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (["a", "b"], {}),
        ([1, np.inf, 2], {}),
        ([1, 1, 1], {}),
        ([[1, 2], [3, 4]], {}),
        ([1, 2, 3], {"ties": "both"}),
        ([1, 2, 3], {"bins": 1}),
    ],
)
def test_bad_input(values, options):
    with pytest.raises(OrdstatError):
        equal_frequency(values, **{"bins": 2, **options})
