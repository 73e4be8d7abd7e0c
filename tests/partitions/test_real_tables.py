"""Tables as files and pipelines make them: reordered, unevenly typed and full of gaps."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import ordstat
from ordstat.errors import DataError, UnsupportedError
from tests.partitions.tables import (
    DATA,
    PARTS,
    RANKS,
    assert_same_estimates,
    both,
)


def test_rows_may_come_in_another_order_in_each_pass():
    rng = np.random.default_rng(0)
    restless = PARTS.map_partitions(lambda part: part.iloc[rng.permutation(len(part))])
    formula = "y ~ x + g + factor(year - min(year))"
    assert_same_estimates(*(ordstat.fit(formula, each) for each in (restless, DATA)))


def test_a_merged_table():
    sites = pd.DataFrame({"site": range(25), "beds": np.arange(25) % 7})
    left, right = dd.from_pandas(DATA, 3), dd.from_pandas(sites, 2)
    merged = left.merge(right, on="site", broadcast=False)
    assert_same_estimates(
        *(ordstat.fit("y ~ x + beds", each) for each in (merged, merged.compute()))
    )


def test_values_that_change_between_passes_are_refused():
    rng = np.random.default_rng(0)
    jittered = PARTS.map_partitions(
        lambda part: part.assign(z=part.z + rng.random(len(part)))
    )
    with pytest.raises(DataError, match="other rows when it was read again"):
        ordstat.fit("y ~ z", jittered)


@pytest.mark.parametrize(
    "terms",
    [
        "ifelse(is.na(x), median(x), x) + scale(z)",
        "ns(ifelse(is.na(x), 0, x), 3)",
        "poly(ifelse(z > 5, NA, z), 2) + scale(year)",
        "relevel(factor(g, exclude='a'), 'd') + scale(z)",
    ],
)
def test_a_term_with_gaps_learns_from_all_partitions(terms):
    data = DATA.assign(x=DATA.x.mask(DATA.index < 150))
    assert_same_estimates(*both(f"y ~ {terms}", table=data, weights="n"))


def test_an_answer_that_is_no_rank_is_left_out_of_a_factor():
    data = DATA.assign(pain=DATA.pain.mask(DATA.z > 4, "Don't know"))
    assert_same_estimates(*both("factor(pain) ~ scale(z)", table=data, levels=RANKS))


@pytest.mark.parametrize("subset", ["z > np.mean(z)", "z < z.quantile(0.9)"])
def test_a_subset_does_not_take_each_partitions_own_summary(subset):
    with pytest.raises(UnsupportedError, match=r"in a subset.*\.compute\(\)"):
        ordstat.fit("y ~ x", PARTS, subset=subset)
