"""A reader can compute every prediction from the equation alone."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import ordstat
from ordstat.errors import UnsupportedError
from tests.support import (
    KINDS_OF_FIT,
    LINKS,
    assert_close,
    flat,
    said,
    two_arms,
    with_gaps,
)

DATA = two_arms(300).assign(
    income=lambda d: np.exp(10 + 1.5 * d.x.sample(frac=1, random_state=0).to_numpy()),
    grade=lambda d: pd.Categorical.from_codes(
        d.site % 3, ["low", "mid", "top"], ordered=True
    ),
    flag=lambda d: d.site % 2 == 0,
    heaped=lambda d: d.x.round().clip(-1, 3) + (d.site == 0) * d.w,
)
NEW = DATA.assign(x=1.4 * DATA.x, income=DATA.income / 2)  # some lie beyond the knots
F = {
    "logit": special.expit,
    "probit": special.ndtr,
    "cloglog": lambda z: -np.expm1(-np.exp(z)),
    "loglog": lambda z: np.exp(-np.exp(-z)),
    "cauchit": stats.cauchy.cdf,
}
WRITTEN = {
    "1 / (1 + exp(-z))": "logit",
    "the standard normal": "probit",
    "1 - exp(-exp(z))": "cloglog",
    "exp(-exp(-z))": "loglog",
    "0.5 + atan(z) / pi": "cauchit",
}


def value_of(term, data):
    """Evaluate R's syntax with NumPy alone."""
    names = {name: column.to_numpy() for name, column in data.items()}
    names |= {
        "pmax": np.maximum,
        "log": np.log,
        "ifelse": np.where,
        "TRUE": True,
        "np": np,
    }
    python = re.sub(r" ([&|]) ", r") \1 (", term.replace("^", "**"))
    return 1.0 * eval(f"({python})", names) + np.zeros(len(data))


def recomputed(terms, notes, data):
    """Follow the notes, as a reader would."""

    def total(part, group=None):
        rows = terms[terms.part == part]
        rows = rows[rows.group.isna() if group is None else rows.group == group]
        values = (
            b * value_of(t, data) for t, b in zip(rows.term, rows.estimate, strict=True)
        )
        return sum(values, np.zeros(len(data)))

    def given(shift):
        if "over that of the lowest" in notes:
            ranks = terms.group.dropna().unique()
            return special.softmax(
                [0 * shift, *(total("location", r) for r in ranks)], axis=0
            )
        cuts = terms[terms.part == "threshold"]
        z = [
            cut - total("location") - total("location", name) - shift
            for name, cut in zip(cuts.group, cuts.estimate, strict=True)
        ]
        z = np.array(z) / np.exp(total("scale"))
        if "over that of the rank above" in notes:
            return special.softmax(np.vstack([0 * shift, -z.cumsum(axis=0)]), axis=0)
        (link,) = (name for text, name in WRITTEN.items() if f"F(z) is {text}" in notes)
        if "stop there" in notes:
            below = 1 - np.cumprod(1 - F[link](z), axis=0)
        else:
            below = F[link](np.sort(z, axis=0))
        return np.diff(below, axis=0, prepend=0, append=1)

    spread = np.sqrt(total("variance"))
    if not spread.any():
        return given(spread).T
    nodes, weights = np.polynomial.hermite_e.hermegauss(150)
    return np.average(
        [given(node * spread) for node in nodes], axis=0, weights=weights
    ).T


def assert_reproduces(fit, data=NEW):
    table = fit.equation()
    terms, notes = table.to_frame(), flat(table)
    options = {"random": "marginal"} if "|" in fit.formula else {}
    expected = said(lambda: fit.predict_proba(data, **options))[0]
    assert_close(recomputed(terms, notes, data), expected, 0, 1e-7)
    printed = [row[1].printed(2) for row in table.rows if len(row) > 1]
    rounded = terms.assign(estimate=list(map(float, printed)))
    assert_close(recomputed(rounded, notes, data), expected, 0, 2e-5)


KNOTS, SHIFT = [-1, 0.2, 1], -0.5


@pytest.mark.parametrize(
    "terms",
    [
        "1",
        "rcs(x, 5) * arm + g",
        "ns(x, 4) + bs(log(income), 5)",
        "ns(income, 6)",
        "rcs(x, 3):rcs(w, 3)",
        "bs(x, knots=KNOTS, degree=1) + bs(w, 2, degree=0)",
        "ns(x, knots=c(0, 0)) + bs(w, knots=c(1, 1))",
        "poly(x, 3) + poly(w, 2, raw=TRUE) + poly(income, 1)",
        "scale(income) * flag + I(scale(x)^2) + ns(scale(w), 2)",
        "I((x - mean(x))^2) + I(w > median(w)) + I(x * SHIFT) + offset(w / 3)",
        "C(g, contr.helmert) * C(grade, contr.poly) + relevel(arm, 'drug')",
        "factor(n, labels=c('one', 'more', 'more')) + as.numeric(grade)",
        "cut(x, 3) + relevel(cut(w, c(0, 1, 9), right=FALSE), '[1,9)')",
        "ifelse(flag, x, 0) + np.exp(-w) + ifelse(x > 0, 'up', 'down')",
        "g / x + x + I(2 * x)",
        "x + (1 + x | site) + (1 | g)",
    ],
)
def test_every_kind_of_term_is_written_out(terms):
    fit = said(lambda: ordstat.fit(f"y ~ {terms}", DATA))[0]
    assert_reproduces(fit)
    assert not re.search(
        r"mean|median|scale|KNOTS|SHIFT|cut|s\(",
        " ".join(fit.equation().to_frame().term),
    )


@pytest.mark.parametrize(
    "options",
    [
        *({"model": link} for link in LINKS),
        *KINDS_OF_FIT.values(),
        {"model": ordstat.models.Sequential("cloglog", direction="continuation")},
        {"model": ordstat.models.Cumulative(thresholds="equidistant", penalty=2)},
        {"model": "adjacent", "nominal": "~ arm"},
        {"nominal": '~ by_cut(arm, "linear") + g'},
        {"formula": "y ~ x + (1 | site)", "scale": "~ arm"},
        {"data": with_gaps(DATA, "x"), "impute": 3},
    ],
)
def test_every_kind_of_model_is_written_out(options):
    fit = ordstat.fit(**{"formula": "y ~ arm + rcs(x, 3)", "data": DATA} | options)
    assert_reproduces(fit)


@pytest.mark.parametrize(
    "terms",
    [
        "poly(year, 3, raw=TRUE)",
        "year + I(year^2)",
        "factor(third)",
        "I(tie > median(tie))",
    ],
)
def test_large_and_inexact_numbers_keep_their_digits(terms):
    data = DATA.assign(
        year=2000 + (8 * DATA.x).round(), third=DATA.n / 3, tie=DATA.x.round() + 1 / 3
    )
    assert_reproduces(said(lambda: ordstat.fit(f"y ~ {terms}", data))[0], data)


def test_the_notes_give_the_codes_and_what_could_not_be_estimated():
    data = DATA.assign(male=1 + (DATA.sex == "m")).query(
        "not (arm == 'drug' and g == 'c')"
    )
    fit = said(lambda: ordstat.fit("y ~ male + arm * g", data))[0]
    text = flat(fit.equation(labels={"male: 1": "woman", "male: 2": "man"}))
    assert "male is 1 for woman and 2 for man" in text
    assert "could not estimate arm[T.drug]:g[T.c]" in text


def test_a_saved_model_has_the_same_equation(tmp_path):
    fit = ordstat.fit("y ~ ns(x, 3) + grade + (1 | site)", DATA)
    fit.save(tmp_path / "model")
    assert str(ordstat.load(tmp_path / "model").equation()) == str(fit.equation())


def test_the_notes_explain_the_labels_and_ask_for_functions_of_ones_own():
    def squashed(x):
        return np.tanh(x)

    data = DATA.rename(columns={"w": "body mass"})
    fit = ordstat.fit("y ~ squashed(x) + `body mass`", data)
    text = flat(fit.equation(labels={"x": "Age in decades"}))
    assert "`body mass`" in text
    assert "x is Age in decades" in text
    assert "The definition of squashed must be given" in text


@pytest.mark.parametrize(
    ("formula", "model", "message"),
    [
        ("y ~ cc(x, df=3, constraints='center')", "logit", r"cc\(x.*Use rcs\(\)"),
        ("y ~ I(poly(x, 1)^2)", "logit", r"poly\(x, 1\) cannot be written"),
        ("y ~ x", "gp", r"no equation.*save\(\)"),
    ],
)
def test_what_has_no_equation_is_refused(formula, model, message):
    with pytest.raises(UnsupportedError, match=message):
        ordstat.fit(formula, DATA[:60], model).equation()
