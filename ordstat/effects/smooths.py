"""The test that each smooth curve is flat."""

import numpy as np

from ordstat.analysis.fitted_analysis import FittedAnalysis, once_for_each_fit
from ordstat.formula.smooth_terms import straightened
from ordstat.inference.variance.reference import JointTest
from ordstat.models.fitted_model import FittedModel
from ordstat.models.parameters import Parameter


@once_for_each_fit
def curve_tests(fit: FittedAnalysis) -> tuple[JointTest, ...]:
    """Return the tests in the order of the recipe's curves."""
    curves = fit.fitted.recipe.curves
    if fit.stored.curve_tests or not (curves and fit.has_coefficients):
        return fit.stored.curve_tests
    values, parameters = fit.parametric.values, fit.fitted.parameters
    tests = []
    for columns in curves.values():
        own = [
            each.part == "location" and each.column in columns for each in parameters
        ]
        has_line = Parameter("location", int(columns[0])) in parameters
        of_line = [] if has_line else _freed_line(fit.fitted, int(columns[0]))
        places = np.array([*np.flatnonzero(own), *of_line], dtype=np.intp)
        rows = (places[:, None] == np.arange(len(values))).astype(float)
        test = fit.variance.joint(rows @ values, rows)
        if not (has_line or of_line):
            test = JointTest.withheld(
                int(test.df), "another term holds its straight line"
            )
        tests.append(test)
    return tuple(tests)


def _freed_line(fitted: FittedModel, line: int) -> list[int]:
    """Return the parameters of a nominal term that is just this column's straight line."""
    recipe = fitted.recipe
    (term,) = (
        t for t, span in recipe.columns_by_term("location").items() if line in span
    )
    span = recipe.columns_by_term("nominal").get(straightened(term, recipe.dtypes), ())
    return [
        place
        for place, each in enumerate(fitted.parameters)
        if len(span) == 1 and each.part == "nominal" and each.column in span
    ]
