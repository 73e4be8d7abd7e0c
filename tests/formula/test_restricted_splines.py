import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import ordstat
from ordstat.errors import FormulaError
from ordstat.formula.restricted_splines import RestrictedSpline
from tests.support import HERE, assert_close, expanded, reference, said, two_arms

R = reference("effects")
DATA = pd.read_csv(HERE / "reference" / "effects.csv")


@pytest.mark.parametrize("name", R["knots"])
def test_the_knots_are_those_of_rms_with_or_without_frequencies(name):
    x = pd.Series(R["knots"][name]["x"], dtype=float)
    counts = x.value_counts()
    for count, expected in enumerate(R["knots"][name]["knots"], start=3):
        assert_close(RestrictedSpline(np.ones(len(x)), x, count).knots, expected)
        by_counts = RestrictedSpline(
            counts.to_numpy(float), counts.index.to_series(), count
        )
        assert_close(by_counts.knots, expected)


def test_the_coefficients_are_those_of_rms():
    fit = ordstat.fit("y ~ rcs(age, 4) + sex", DATA)
    assert_close(fit.params[:4], R["splines"]["alone"]["slopes"], 1e-6)


def test_it_spans_the_natural_spline_with_its_knots_however_far_out():
    restricted = ordstat.fit("y ~ rcs(age, c(3, 4, 6, 7))", DATA)
    natural = ordstat.fit("y ~ ns(age, knots=c(4, 6), Boundary.knots=c(3, 7))", DATA)
    new = {"age": [-1e6, 0, 3.5, 6.5, 9, 1e6]}
    first, second = (
        said(lambda f=f: f.probabilities(new, outcome="latent"))[0].estimate
        for f in (restricted, natural)
    )
    assert_close(first, second, 1e-6)


def test_partitions_frequencies_and_a_saved_file_keep_the_knots(tmp_path):
    data = two_arms()
    fit = ordstat.fit("y ~ rcs(x, 4)", data, weights="n")
    assert_close(fit.params, ordstat.fit(fit.formula, expanded(data, "n")).params, 1e-6)
    assert_close(fit.params, fit.update(data=dd.from_pandas(data, 2)).params, 1e-6)
    fit.save(tmp_path / "model")
    assert_close(
        ordstat.load(tmp_path / "model").predict_proba(data), fit.predict_proba()
    )


def test_over_partitions_a_heap_needs_its_knots_listed():
    data = two_arms().eval("x = x.clip(0)")
    with pytest.raises(FormulaError, match=r"List them, as in rcs\(x, c\(0, "):
        ordstat.fit("y ~ rcs(x, 4)", dd.from_pandas(data, 2))


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("rcs(age, 2)", "from 3 to 30"),
        ("rcs(dose, 3)", r"rcs\(dose, 3\).*three different knots.*factor\(\)"),
        ("rcs(age, c(3, 3, 4))", "three different knots"),
        ("rcs(sex, 3)", "not a column of numbers"),
    ],
)
def test_a_bad_spline_is_refused_by_name(term, message):
    with pytest.raises(FormulaError, match=message):
        ordstat.fit(f"y ~ {term}", DATA)


def test_a_function_of_ones_own_keeps_the_name():
    def rcs(x):
        return x**2

    own = ordstat.fit("y ~ rcs(age)", DATA)
    assert_close(own.params, ordstat.fit("y ~ I(age^2)", DATA).params)
