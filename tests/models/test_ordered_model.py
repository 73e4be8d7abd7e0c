"""``fit.statsmodels``; these fail if statsmodels changes what the subclass relies on."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.tools.numdiff import approx_hess3

import ordstat
from tests.support import LINKS, expanded

DISTRIBUTIONS = [
    stats.logistic,
    stats.norm,
    stats.gumbel_l,
    stats.gumbel_r,
    stats.cauchy,
]


@pytest.mark.parametrize(
    ("link", "distr"), list(zip(LINKS, DISTRIBUTIONS, strict=True))
)
def test_agrees_with_a_converged_stock_model(link, distr, data):
    fit = ordstat.fit("y ~ x + z + offset(u / 2)", data, link)
    model = OrderedModel(data.y, data[["x", "z"]], offset=data.u / 2, distr=distr)
    rough = model.fit(method="bfgs", disp=False)
    stock = model.fit(rough.params, method="newton", disp=False, tol=1e-7)
    cuts = model.transform_threshold_params(stock.params.to_numpy())[1:-1]
    assert_allclose(fit.params, [*stock.params[:2], *cuts], rtol=1e-6)
    # The stock errors come from a difference step too small to be accurate.
    fine, coarse = (
        approx_hess3(stock.params.to_numpy(), model.loglike, epsilon=step)
        for step in (2e-3, 4e-3)
    )
    hessian = (4 * fine - coarse) / 3
    assert_allclose(
        fit.bse[:3], np.sqrt(np.diag(np.linalg.inv(-hessian)))[:3], rtol=1e-6
    )
    assert fit.llf == pytest.approx(stock.llf, abs=1e-8)
    assert_allclose(fit.statsmodels.predict(), stock.predict(), atol=1e-6)
    assert_allclose(fit.statsmodels.resid_prob, stock.resid_prob, atol=1e-6)


def test_is_a_working_results_object(anes_fit):
    results = anes_fit.statsmodels
    assert isinstance(results.model, OrderedModel)
    assert results.params.equals(anes_fit.params)
    assert_allclose(results.conf_int(), anes_fit.conf_int())
    assert (results.llf, results.aic, results.bic) == pytest.approx(
        (anes_fit.llf, anes_fit.aic, anes_fit.bic)
    )
    assert results.t_test("age = 0").pvalue == pytest.approx(anes_fit.pvalues["age"])
    assert results.wald_test("age = 0, educ = 0", scalar=True).pvalue < 0.001
    assert "Strong Democrat|Weak Democrat" in str(results.summary())
    assert_allclose(
        results.model.transform_threshold_params(results.params)[1:-1],
        anes_fit.thresholds,
    )
    assert_allclose(results.model.score(results.params), 0, atol=1e-4)
    assert_allclose(results.model.fit(disp=False).params, results.params)
    assert_allclose(pickle.loads(pickle.dumps(results)).bse, anes_fit.bse)


def test_predict_matches_columns_by_name(data):
    fit = ordstat.fit("y ~ x + z", data)
    assert_allclose(
        fit.statsmodels.predict(data[["z", "g", "x"]]), fit.predict_proba(data)
    )
    with pytest.raises(ordstat.OrdstatError, match="lacks z"):
        fit.statsmodels.predict(data[["x", "u"]])


def test_weights_reach_every_statistic(data):
    table = data.assign(n=np.arange(len(data)) % 4)
    weighted = ordstat.fit("y ~ x + g", table, weights="n").statsmodels
    repeated = ordstat.fit("y ~ x + g", expanded(table, "n")).statsmodels
    for name in (
        "nobs",
        "df_resid",
        "llf",
        "llnull",
        "bic",
        "prsquared",
        "bse",
        "bsejac",
        "bsejhj",
    ):
        assert_allclose(getattr(weighted, name), getattr(repeated, name), rtol=1e-7)
    assert weighted.pred_table().equals(repeated.pred_table())
    assert_allclose(repeated.model.fit(cov_type="HC0").bse, weighted.bsejhj, rtol=1e-7)
    with pytest.raises(ordstat.OrdstatError, match="frequency weights"):
        weighted.model.fit(cov_type="HC0")


def test_without_predictors(data):
    results = ordstat.fit("y ~ 1", data).statsmodels
    assert results.llf == pytest.approx(results.llnull)
    assert "1|2" in str(results.summary())
