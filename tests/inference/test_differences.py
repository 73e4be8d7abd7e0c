import numpy as np
import pytest
from scipy import stats

from ordstat.frame.weights import Weights
from ordstat.inference.differences import corrected_difference, row_difference

D = np.random.default_rng(0).normal(0.2, 1, 12)


def test_correction_shrinks_the_plain_t_statistic():
    t = stats.ttest_1samp(D, 0).statistic / np.sqrt(1 + 12 * 0.5)
    result = corrected_difference(D, 0.5)
    assert result.p_value == pytest.approx(2 * stats.t.sf(abs(t), 11))
    assert (result.conf_low, result.conf_high) == pytest.approx(
        stats.t.interval(0.95, 11, D.mean(), D.mean() / t)
    )


def test_row_test_is_the_t_test_on_repeated_rows():
    weights = np.arange(1, 13)
    expected = stats.ttest_1samp(np.repeat(D, weights), 0)
    result = row_difference(D, Weights(weights * 1.0))
    assert result.p_value == pytest.approx(expected.pvalue)
    assert (result.conf_low, result.conf_high) == pytest.approx(
        expected.confidence_interval()
    )


def test_no_spread_is_never_significant():
    assert corrected_difference(np.zeros(5), 0.1).p_value == 1
    assert np.isnan(corrected_difference(np.full(5, 0.3), 0.1).p_value)
    assert np.isnan(corrected_difference(np.ones(1), 0.1).p_value)
