"""The test that each smooth curve is flat."""

import numpy as np

from ordstat.analysis.fitted_analysis import FittedAnalysis, once_for_each_fit
from ordstat.inference.variance.reference import JointTest


@once_for_each_fit
def curve_tests(fit: FittedAnalysis) -> tuple[JointTest, ...]:
    """Return the tests in the order of the recipe's curves."""
    curves = fit.fitted.recipe.curves
    if fit.stored.curve_tests or not (curves and fit.has_coefficients):
        return fit.stored.curve_tests
    values, slopes = fit.parametric.values, fit.parametric.columns_of("location")
    tests = []
    for columns in curves.values():
        # The slopes come first among the values.
        rows = np.eye(len(slopes), len(values))[np.isin(slopes, columns)]
        tests.append(fit.variance.joint(rows @ values, rows))
    return tuple(tests)
