"""Aliasing, separation and rows that dominate: found when there, and only then."""

import re
import warnings

import numpy as np
import pytest

import ordstat
from ordstat.errors import AliasingWarning, InfluenceWarning, SeparationWarning
from ordstat.models import Adjacent, Cumulative
from tests.support import (
    LINKS,
    as_options,
    assert_close,
    flat,
    pasted,
    proportional_odds,
    said,
)

KINDS = ["logit", "all_threshold", "ordinal_ridge"]


@pytest.mark.parametrize("model", KINDS)
@pytest.mark.parametrize(
    ("extra", "aliased", "words"),
    [
        (lambda d: 7.0, "e", "e: constant"),
        (lambda d: "only", "e[only]", "constant"),
        (lambda d: (d.x + 0.3) - d.x, "e", "constant"),
        (lambda d: 1e6 + 3 * d.x - d.z / 7, "e", r"e \(determined by x and z\)"),
        (lambda d: d.g != "a", "e[T.True]", r"determined by g\[T.b\] and g\[T.c\]"),
    ],
)
def test_the_later_of_dependent_columns_goes(model, extra, aliased, words, data):
    with pytest.warns(AliasingWarning, match=words):
        fit = ordstat.fit("y ~ x + z + g + e + u", data.assign(e=extra), model)
    expected = ordstat.fit("y ~ x + z + g + u", data, model)
    assert fit.aliased == [aliased]
    assert_close(fit.params, expected.params, rtol=1e-5)
    assert_close(fit.bse, expected.bse, rtol=1e-5)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize(("rank", "end"), [(4, "top"), (1, "bottom")])
@pytest.mark.parametrize("level", ["north", "_reference"])
def test_a_level_at_one_end_leaves_the_rest_usable(link, rank, end, level, data):
    moved = data.index[data.y == rank][:6]
    data.loc[moved, "g"] = level
    with pytest.warns(
        SeparationWarning, match=f'every row with g = "{level}" has the {end} rank'
    ):
        fit = ordstat.fit("y ~ x + g", data, link)
    rest = ordstat.fit("y ~ x + g", data.drop(moved), link)
    usable = list(rest.params.index) if level == "north" else ["x"]
    assert list(fit.bse.dropna().index) == usable
    assert_close(fit.params[usable], rest.params[usable], rtol=1e-5)
    assert_close(fit.bse[usable], rest.bse[usable], rtol=1e-5)
    assert (fit.predict_proba(data.loc[moved])[rank] > 0.999).all()


@pytest.mark.parametrize("model", [*LINKS, "all_threshold"])
def test_separation_by_a_combination(model, data):
    data["y"] = ordstat.equal_frequency(data.x + data.z, 3)
    with pytest.warns(SeparationWarning) as caught:
        fit = ordstat.fit("y ~ x + z", data, model)
    assert ["x and z order the ranks" in str(w.message) for w in caught] == [True]
    assert fit.bse.isna().all()
    assert np.isfinite(ordstat.fit("y ~ x + z", data, Cumulative(penalty=1)).bse).all()


@pytest.mark.filterwarnings("ignore:The weights are large")
def test_separation_is_found_beside_huge_weights(data):
    data["n"] = 10**6
    data.loc[data.index[data.y == 4][0], ["g", "n"]] = "rare", 1
    with pytest.warns(SeparationWarning, match="rare"):
        ordstat.fit("y ~ x + g", data, weights=ordstat.Counts("n"))


def test_mord_does_not_hide_a_separated_level(data):
    data.loc[data.index[data.y == 4][:6], "g"] = "north"
    with pytest.warns(SeparationWarning, match="north"):
        fit = ordstat.fit("y ~ x + g", data, "all_threshold")
    assert list(fit.bse.index[fit.bse.isna()]) == ["g[T.north]"]


@pytest.mark.parametrize("link", LINKS[:4])
@pytest.mark.parametrize("wild", [1e3, 1e9, 1e13])
def test_a_wild_value_that_agrees_with_its_rank_changes_nothing(link, wild, data):
    row = data.index[data.y == 4][0]
    expected = ordstat.fit("y ~ x + z", data.drop(row), link)
    data.loc[row, "x"] = wild
    assert_close(
        ordstat.fit("y ~ x + z", data, link).params, expected.params, rtol=1e-6
    )


@pytest.mark.parametrize("model", [*LINKS[:4], "all_threshold"])
@pytest.mark.parametrize(("wild", "count"), [(99, 1), (999_999, 1), (9999, 4)])
def test_missing_value_codes_are_caught(model, wild, count, data):
    rows = data.index[data.y == 1][:count]
    data.loc[rows, "x"] = wild
    with pytest.warns(InfluenceWarning, match=rf"{rows[0]} \(x = {wild}, rank 1\)"):
        fit = ordstat.fit("y ~ x + z", data, model)
    assert "missing-value code" in flat(fit.summary())


@pytest.mark.parametrize("n", [20, 50, 400])
def test_clean_data_seldom_raise_an_alarm(n):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for seed in range(100):
            ordstat.fit("y ~ x + z + u", proportional_odds(n, 4, seed))
    assert len(caught) <= (3 if n == 20 else 0)


def test_a_wild_row_is_caught_under_weights(data):
    data.loc[0, ["x", "y"]] = 999, 1
    with pytest.warns(InfluenceWarning, match="x = 999"):
        ordstat.fit("y ~ x + z", data.assign(n=3), weights="n")


KINDS = {
    "adjacent": {"model": "adjacent"},
    "stopping": {"model": "stopping"},
    "multinomial": {"model": "multinomial"},
    "nominal": {"nominal": "~ g"},
    "nominal in x": {"model": "adjacent", "nominal": "~ x"},
    "scale": {"scale": "~ z"},
    "firth": {"model": ordstat.models.Cumulative(firth=True)},
    "mixed": {"formula": "y ~ x + z + (1 | id)"},
}


def fit_of(kind, data):
    if kind == "mixed":
        data = data.assign(id=data.index // 5)
    return ordstat.fit(data=data, **{"formula": "y ~ x + z", **KINDS.get(kind, {})})


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("wild", "count"), [(999, 1), (9999, 4)])
def test_a_wild_value_is_caught_in_every_family(kind, wild, count, data):
    rows = data.index[data.y == 1][:count]
    clean = fit_of(kind, data.drop(rows))
    data.loc[rows, "x"] = wild
    with pytest.warns(
        InfluenceWarning, match=rf"{rows[0]} \(x = {wild}, rank 1\)"
    ) as caught:
        fit = fit_of(kind, data)
    name, *quoted = re.search(
        r"of (\S+) goes from (\S+) to (\S+)\. ", str(caught[0].message)
    ).groups()
    sign = -1 if "|" in name else 1  # a nominal effect is quoted as the summary has it
    expected = [sign * fit.params[name], sign * clean.params[name]]
    assert_close(list(map(float, quoted)), expected, rtol=5e-3)


@pytest.mark.parametrize(("rank", "wild"), [(0, -999), (0, -99), (1, 99), (2, 99)])
def test_a_wild_value_in_a_scale_term_is_caught(rank, wild):
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 1000))
    y = np.digitize(x + np.exp(0.5 * z) * rng.logistic(size=1000), [-1, 0, 1])
    z[np.argmax(y == rank)] = wild
    with pytest.warns(InfluenceWarning, match=rf"z = {wild}.*scale:z goes .* to 0.52"):
        fit = ordstat.fit("y ~ x", {"x": x, "y": y, "z": z}, scale="~ z")
    assert fit.bse.notna().all()


@pytest.mark.filterwarnings("ignore::ordstat.errors.SeparationWarning")
@pytest.mark.parametrize("kind", ["logit", "adjacent", "nominal", "mixed"])
def test_separation_in_one_term_neither_hides_nor_fakes_a_wild_value(kind, data):
    data["z"] = (data.y == 4) * (data.index % 20 == 0)
    assert "dominate" not in flat(fit_of(kind, data).summary())
    data.loc[data.index[data.y == 1][0], "x"] = 999
    with pytest.warns(InfluenceWarning, match=r"x = 999.* coefficient of x goes"):
        fit_of(kind, data)


@pytest.mark.parametrize("kind", list(KINDS)[:6])
def test_clean_data_raise_no_alarm_in_any_family(kind):
    with warnings.catch_warnings(record=True, action="always") as caught:
        for seed in range(30):
            fit_of(kind, proportional_odds(60, 4, seed))
    assert not [each for each in caught if each.category is InfluenceWarning]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["logit", "adjacent", "nominal"])
@pytest.mark.parametrize(
    ("count", "subject"), [(1, "A row"), (4, "4 rows, such as one")]
)
def test_a_wild_value_is_caught_over_partitions(kind, count, subject):
    dd = pytest.importorskip("dask.dataframe")
    data = proportional_odds(24_000)
    rows = data.index[data.y == 1][::1500][:count]
    clean = fit_of(kind, data.drop(rows)).params["x"]
    data.loc[rows, "x"] = 99_999
    with pytest.warns(
        InfluenceWarning, match=rf"{subject} \(x = 99999, rank 1\).* to {clean:.3g}"
    ):
        fit_of(kind, dd.from_pandas(data, 4))


@pytest.mark.parametrize(
    "scale", ["~ z + g", "~ z + u", "~ rcs(z, 3)", "~ poly(z, 2, raw=TRUE)", "~ log(z)"]
)
def test_the_advice_to_centre_scale_terms_gives_the_same_model(scale):
    data = proportional_odds().eval("z = 3 * z + 60").eval("u = u + 40")
    far, (message,) = said(lambda: ordstat.fit("y ~ x", data, scale=scale))
    centred, warned = said(lambda: far.update(**pasted(message, "scale")))
    assert not warned
    assert_close(centred.llf, far.llf)


@pytest.mark.parametrize(
    ("formula", "model", "ranks", "n_advised"),
    [
        ("y ~ x + g", "probit", 4, 2),
        ("y ~ x + g", "logit", 200, 1),
        ("y ~ x + g", "adjacent", 4, 1),
        ("y ~ s(x) + g", "adjacent", 4, 0),
    ],
)
def test_every_model_that_is_advised_against_separation_can_be_fitted(
    formula, model, ranks, n_advised
):
    data = proportional_odds(400, ranks)
    data["y"] = data.y.mask(data.g == "a", 1)
    with pytest.warns(SeparationWarning) as caught:
        fit = ordstat.fit(formula, data, model)
    advised = re.findall(r"model=ordstat\S+?\(.*?\)", str(caught[0].message))
    assert len(advised) == n_advised
    for line in advised:
        mended = fit.update(**as_options(line))
        assert np.isfinite(mended.bse).all()
        assert mended.model.link == ("probit" if model == "probit" else "logit")


def test_a_search_that_is_cut_short_is_told_to_take_more_steps(data):
    with pytest.warns(ordstat.errors.ConvergenceWarning, match=r"Adjacent.*max_iter"):
        ordstat.fit("y ~ x + z", data, Adjacent(max_iter=1))
