"""nominal="auto" and nominal="~ .": what is freed, and which intervals follow."""

import numpy as np
import pandas as pd
import pytest

import ordstat
from ordstat.analysis import automatic
from ordstat.errors import OrdstatError
from tests.support import as_options, assert_close, flat, offered, said, with_gaps


def sample(n=900, seed=0, departure=0.8):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.integers(2, size=n), "z": rng.normal(size=n)})
    data = data.assign(g=rng.choice(list("abc"), n), id=np.arange(n) // 10)
    slopes = 0.5 + departure * np.array([1, 0, -1])
    latent = (
        np.outer(data.x, slopes) + (data.z + rng.logistic(size=n)).to_numpy()[:, None]
    )
    return data.assign(
        y=(latent > [-1.2, 0.3, 1.8]).sum(axis=1), w=rng.uniform(1, 2, n)
    )


DATA, FORMULA = sample(), "y ~ x + z + g"
FIT = ordstat.fit(FORMULA, DATA, nominal="auto")
OPTIONS = {
    "plain": {},
    "adjacent": {"model": "adjacent"},
    "clusters": {"cluster": "id"},
    "survey": {"survey": ordstat.Survey("w", clusters="id")},
    "imputed": {"impute": 3, "data": with_gaps(DATA, "z", share=0.1)},
    "mixed": {"formula": f"{FORMULA} + (1 | id)"},
    "smooth": {"formula": "y ~ x + s(z, k=4)"},
}


@pytest.mark.parametrize("name", OPTIONS)
def test_it_frees_the_term_that_needs_it(name):
    options = {"formula": FORMULA, "data": DATA} | OPTIONS[name]
    fit = said(lambda: ordstat.fit(**options, nominal="auto"))[0]
    named = said(lambda: ordstat.fit(**options, nominal="~ x"))[0]
    assert list(fit.params.index) == list(named.params.index)
    assert_close(fit.params, named.params, atol=0.03 if name == "imputed" else 1e-8)
    ends = fit.conf_int().loc[["0|1:x", "1|2:x", "2|3:x"]]
    assert (ends.conf_low < ends.conf_high).all()


def test_it_says_which_and_why():
    tests = FIT.summary(scores=False).tables[0].to_frame().set_index("term")
    first = ordstat.fit(FORMULA, DATA).nominal_test().to_frame().set_index("term")
    second = FIT.update(nominal="~ x").nominal_test().to_frame().set_index("term")
    assert list(tests.is_freed) == [True, False, False]
    assert_close(
        tests.p_value, [first.p_value["x"], *second.p_value[["z", "g"]]], rtol=1e-5
    )


def test_nothing_is_freed_if_nothing_departs_or_there_are_two_ranks():
    for data in sample(departure=0), DATA.assign(y=DATA.y > 1):
        fit = ordstat.fit(FORMULA, data, nominal="auto")
        assert_close(fit.params, ordstat.fit(FORMULA, data).params)
        assert fit.conf_int().notna().all(axis=None)


def test_an_interaction_takes_the_terms_inside_it_along():
    data = pd.concat([DATA.assign(h="p"), sample(seed=1, departure=0).assign(h="q")])
    names = ordstat.fit("y ~ z + x * h", data, nominal="auto").params.index
    assert {"z", "0|1:x", "0|1:h[T.q]", "0|1:x:h[T.q]"} <= set(names)


@pytest.mark.parametrize("alpha", [0.05, 0.2])
def test_the_intervals_are_those_of_the_freed_model(alpha):
    ends, freed = FIT.conf_int(alpha), FIT.update(nominal="~ .").conf_int(alpha)
    assert_close(ends.loc["1|2:x"], freed.loc["1|2:x"])
    of_z = -freed.filter(like=":z", axis=0).to_numpy()
    assert_close(ends.loc["z"], [of_z.min(), of_z.max()])
    assert_close(FIT.pvalues["z"], FIT.update(nominal="~ x").pvalues["z"], rtol=1e-5)


def test_other_intervals_and_tests_are_withheld():
    margins = FIT.margins("x")
    assert (
        margins.to_frame()[["std_error", "conf_low", "p_value"]].isna().all(axis=None)
    )
    assert "Tests chose the terms to free" in flat(margins)
    assert np.isnan(FIT.glance().squeeze()["lr_p_value"])
    for call in (
        FIT.drop1,
        FIT.nominal_test,
        FIT.cov_params,
        lambda: FIT.subgroups("x", "g"),
    ):
        with pytest.raises(OrdstatError, match=r'update\(nominal="~ \."\)'):
            call()
    ends, (warning,) = said(lambda: FIT.conf_int(method="profile"))
    assert_close(ends, FIT.conf_int())
    assert "not profiles" in warning


@pytest.mark.parametrize("name", ["plain", "clusters", "imputed"])
def test_each_training_part_chooses_for_itself(name, monkeypatch):
    seen, choose = [], automatic.terms_to_free

    def noting(model, recipe, rows, robust):
        seen.append((rows.n_rows // rows.n_tables, robust is not None))
        return choose(model, recipe, rows, robust)

    monkeypatch.setattr(automatic, "terms_to_free", noting)
    fit = ordstat.fit(
        **{"formula": FORMULA, "data": DATA} | OPTIONS[name], nominal="auto"
    )
    scheme = ordstat.CrossValidation(3)
    chosen = ordstat.evaluate(fit, scheme=scheme, n_jobs=1).score["log_loss"]
    assert seen == [(600, name == "clusters")] * 3
    assert (
        chosen
        < ordstat.evaluate(fit.update(nominal=None), scheme=scheme).score["log_loss"]
    )


def test_an_update_chooses_again():
    assert "x" in FIT.update(data=sample(departure=0)).params


@pytest.mark.parametrize("rows", [False, True])
def test_it_is_saved_whole(rows, tmp_path):
    FIT.save(tmp_path / "model", rows=rows)
    loaded = ordstat.load(tmp_path / "model")
    assert str(loaded.summary()) == str(FIT.summary())
    assert_close(loaded.conf_int(0.1), FIT.conf_int(0.1))


def test_a_column_called_auto_is_asked_for_with_a_tilde():
    data = DATA.rename(columns={"x": "auto"})
    with pytest.raises(OrdstatError, match="column called auto") as refusal:
        ordstat.fit("y ~ auto + z", data, nominal="auto")
    fit = ordstat.fit("y ~ auto + z", data, **as_options(offered(refusal.value)[0]))
    assert "0|1:auto" in fit.params


def test_a_dot_stands_for_every_term():
    for dotted, named in ("~ .", "~ x + z + g"), ("~ . - z", "~ x + g"):
        assert_close(
            FIT.update(nominal=dotted).params, FIT.update(nominal=named).params
        )
    with pytest.raises(OrdstatError, match="can only be taken from it"):
        FIT.update(nominal="~ . + w")


def test_a_penalty_is_refused():
    with pytest.raises(OrdstatError, match="chooses by tests"):
        FIT.update(model=ordstat.models.Cumulative(penalty=1))


def test_two_ranks_leave_an_ordinary_fit():
    fit = ordstat.fit(FORMULA, DATA.assign(y=DATA.y > 1), nominal="auto")
    assert str(fit.drop1()) == str(fit.update(nominal=None).drop1())


def test_a_missing_interval_has_its_reason():
    data = DATA.assign(rare=(DATA.index < 20) & (DATA.y < 3))
    fit = ordstat.fit("y ~ x + z + rare", data, nominal="auto")
    assert fit.conf_int().loc["rare[T.True]"].isna().all()
    assert "In that model: The data set no bounds on" in flat(fit.summary(scores=False))


@pytest.mark.parametrize(
    "options",
    [{"nominal": "auto"}, {"model": ordstat.models.Cumulative(penalty="tune")}],
)
def test_clusters_cannot_be_added_after_a_choice(options):
    with pytest.raises(OrdstatError, match=r'without knowing.*update\(cluster="id"\)'):
        ordstat.fit("y ~ x + z", DATA, **options).robust("id")
