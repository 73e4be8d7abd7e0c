"""The public front of the rank tests."""

import numpy as np
import pandas as pd
import pytest

from ordstat import OrdstatError, OrdstatWarning, wilcoxon

A, B = (
    pd.Series([5, 7, 9, 4, 8, 6], list("pqrstu")),
    pd.Series([1, 2, 3, 5, 1, 4], list("pqrstu")),
)


def test_direction_and_kind():
    assert wilcoxon(A, B) == wilcoxon(A - B)
    assert wilcoxon(A, B, alternative="greater").pvalue == 2 / 64
    assert wilcoxon(A, B, alternative="less").pvalue == 63 / 64
    assert wilcoxon(
        [3, 4, 5], [1, 2], paired=False, alternative="greater"
    ).pvalue == pytest.approx(0.1)
    assert wilcoxon(A, B, paired=False).method == "rank-sum, exact"


def test_series_are_paired_by_index():
    assert wilcoxon(A, B[::-1]) == wilcoxon(A, B) != wilcoxon(A, B[::-1].to_numpy())


def test_ordered_categoricals_count_positions():
    a, b = (
        pd.Categorical.from_codes(v, list("zyxwvutsrq"), ordered=True) for v in (A, B)
    )
    assert wilcoxon(a, b) == wilcoxon(A, B)


def test_missing_values_are_left_out_aloud():
    with pytest.warns(OrdstatWarning, match="1 incomplete pair"):
        assert wilcoxon([*A, None], [*B, 1]) == wilcoxon(A, B)


@pytest.mark.parametrize(
    ("a", "b", "options"),
    [
        ([1, 2], [1], {}),
        ([], [], {}),
        (["a"], ["b"], {}),
        ([np.inf], [1], {}),
        ([[1, 2]], [[1, 2]], {}),
        (A, B.reset_index(drop=True), {}),
        (A, None, {"paired": False}),
        (A, B, {"alternative": "two.sided"}),
    ],
)
def test_bad_input(a, b, options):
    with pytest.raises(OrdstatError):
        wilcoxon(a, b, **options)
