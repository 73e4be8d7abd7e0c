"""What must not change a result, over random designs, links, weights and units."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ordstat
from ordstat.models.registry import MODELS
from tests.support import LINKS, assert_close, assert_identical, proportional_odds

pytestmark = pytest.mark.filterwarnings("ignore::ordstat.OrdstatWarning")
MIRRORS = {"cloglog": "loglog", "loglog": "cloglog"}
FORMULAS = [
    "y ~ x",
    "y ~ x + z + g",
    "y ~ x * g + u",
    "y ~ x * z + I(u^2)",
    "y ~ ns(x, 2) + poly(z, 2)",
]
RULES = [
    ordstat.FBeta(0.3),
    ordstat.FBeta(3),
    ordstat.Utility("u80"),
    ordstat.Point("median"),
]
UNITS = st.tuples(*[st.integers(-8, 8).map(lambda power: 10.0**power)] * 3).map(
    np.array
)


@st.composite
def problems(draw):
    seed, n = draw(st.integers(0, 10**6)), draw(st.integers(120, 300))
    weights = np.random.default_rng(seed).integers(
        0, draw(st.sampled_from([2, 4, 1000])), n
    ) + draw(st.integers(0, 1))
    return {
        "formula": draw(st.sampled_from(FORMULAS)),
        "data": proportional_odds(n, draw(st.integers(2, 6)), seed).assign(n=weights),
        "model": draw(st.sampled_from(LINKS)),
        "weights": ordstat.Counts("n"),
        **draw(st.sampled_from([{}, {}, {"scale": "~ z"}, {"nominal": "~ I(u > 0)"}])),
    }


def assert_alike(fit, other, n_slopes=1):
    assert other.llf == pytest.approx(fit.llf, rel=1e-8)
    assert_close(
        abs(other.tidy().statistic[:n_slopes]),
        abs(fit.tidy().statistic[:n_slopes]),
        rtol=1e-4,
    )


@settings(max_examples=40)
@given(problems(), UNITS)
def test_row_order_units_and_labels(problem, units):
    fit, data = ordstat.fit(**problem), problem["data"]
    changed = data.sample(frac=1, random_state=0)
    changed[["x", "z", "u"]] *= units
    names = {rank: f"rank {-(rank**2)}" for rank in fit.levels}
    other = fit.update(
        data=changed.assign(y=changed.y.map(names)), levels=list(names.values())
    )
    assert_alike(fit, other)
    assert_close(other.predict_proba().loc[data.index], fit.predict_proba(), atol=1e-6)


@settings(max_examples=30)
@given(problems())
def test_reversing_the_ranks_mirrors_the_link(problem):
    fit = ordstat.fit(**problem)
    mirrored = fit.update(
        levels=fit.levels[::-1], model=MIRRORS.get(problem["model"], problem["model"])
    )
    assert_alike(fit, mirrored)
    assert mirrored.params.iloc[0] == pytest.approx(-fit.params.iloc[0], abs=1e-5)
    assert_close(mirrored.predict_proba()[fit.levels], fit.predict_proba(), atol=1e-6)


def assert_valid(fit, new):
    proba = fit.predict_proba(new, extrapolate=True).to_numpy()
    assert (proba >= 0).all()
    assert_close(proba.sum(axis=1), 1)
    below = np.pad(proba.cumsum(axis=1), ((0, 0), (1, 0)))
    for rule in RULES:
        found, rows = fit.predict(new, rule, extrapolate=True), np.arange(len(new))
        lower, upper = (
            pd.Index(fit.levels).get_indexer(found[end]) for end in ("lower", "upper")
        )
        assert (found.n_ranks == upper - lower + 1).all()
        assert (found.n_ranks >= 1).all()
        assert_close(
            found.probability, below[rows, upper + 1] - below[rows, lower], atol=1e-12
        )


@settings(max_examples=30)
@given(problems(), UNITS)
def test_posteriors_and_intervals_are_valid_however_far_out(problem, units):
    new = problem["data"][:20].copy()
    new[["x", "z", "u"]] *= units
    assert_valid(ordstat.fit(**problem), new)


@pytest.mark.parametrize("model", [name for name in MODELS if name not in LINKS])
def test_the_other_models_too(model):
    data = proportional_odds(80, 3)
    changed = data[::-1].assign(x=data.x * 2.0**27, z=data.z * 2.0**-27, y=data.y * 10)
    fit, other = (ordstat.fit("y ~ x + z", rows, model) for rows in (data, changed))
    assert_close(other.predict_proba()[::-1], fit.predict_proba(), atol=2e-3)
    assert_valid(fit, changed)


@pytest.mark.parametrize("link", LINKS)
def test_the_shortcuts_for_many_rows_change_no_answer(link):
    """A table of counts takes none of them, and its expansion takes all."""
    table = proportional_odds(300).assign(n=100)
    rows = table.loc[table.index.repeat(100)].reset_index(drop=True)
    many, few = (
        ordstat.fit("y ~ x + z", rows, link),
        ordstat.fit("y ~ x + z", table, link, weights=ordstat.Counts("n")),
    )
    assert_close(many.params, few.params, rtol=1e-8)
    assert_close(many.bse, few.bse, rtol=1e-6)
    tested = ordstat.evaluate(
        many, scheme=ordstat.CrossValidation(5)
    ).predictions.query("fold == 0")
    cold = many.update(data=rows.drop(tested.index)).predict_proba(
        rows.loc[tested.index]
    )
    assert_close(tested.filter(like="p_"), cold, atol=1e-8)


def test_a_wild_row_among_many_is_still_found():
    data = proportional_odds(20_000)
    data.loc[0, ["x", "y"]] = 99_999, 1
    with pytest.warns(ordstat.errors.InfluenceWarning):
        ordstat.fit("y ~ x + z", data)


def test_edits_to_a_large_table_do_not_reach_the_fit():
    data = proportional_odds(210_000)
    fit = ordstat.fit("y ~ x", data)
    before = fit.residuals()
    data.loc[:, "x"] = 0.0
    assert_identical(fit.residuals(), before)
