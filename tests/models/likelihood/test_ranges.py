"""Fits to ranges of ranks, against a reference, a plain optimiser and each other."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.special import expit, softmax

import ordstat
from ordstat.data.ranks.bounds import Ranks
from ordstat.errors import DataError, UnsupportedError
from ordstat.models import Cumulative
from tests.support import HERE, assert_close, expanded, flat, ranged, said, with_gaps

REFERENCE = HERE.parents[1] / "shared" / "reference" / "next"
DATA, FORMULA = ranged(), "interval(low, high) ~ x"
FIT = ordstat.fit(FORMULA, DATA)
HOLDS = np.array([DATA.low.le(k) & DATA.high.ge(k) for k in (1, 2, 3, 4)]).T


@pytest.mark.skipif(not REFERENCE.exists(), reason="needs the reference values")
def test_the_estimates_are_those_of_the_reference():
    cases = json.loads((REFERENCE / "censored.json").read_text())["ranks"]["fits"]
    data = pd.read_csv(REFERENCE / "censored.csv")
    assert len(cases) == 6
    for case in cases.values():
        formula = f"interval({case['lower']}, {case['upper']}) ~ x + tx + w"
        fit = ordstat.fit(formula, data, case["link"])
        assert_close(fit.params, [*case["beta"].values(), *case["theta"]], atol=1e-6)
        assert_close(fit.bse, [*case["beta_se"].values(), *case["theta_se"]], atol=1e-6)
        assert fit.llf == pytest.approx(case["loglik"], abs=1e-6)
        rows = data.iloc[case["rows"]]
        proba = fit.predict_proba(rows).to_numpy()
        assert_close(proba, case["probabilities"], atol=1e-6)
        bounds = Ranks(*(rows[case[end]].to_numpy() - 1 for end in ("lower", "upper")))
        assert_close(bounds.given(proba), case["probabilities_given_range"], atol=1e-6)


def probabilities(model, values, shift=0.0):
    x = DATA.x.to_numpy()[:, None]
    if model == "multinomial":
        return softmax(np.pad(values[::2] + x * values[1::2], ((0, 0), (1, 0))), axis=1)
    eta = values[1:] - values[0] * x - shift
    if model == "adjacent":
        return softmax(np.pad(-eta.cumsum(axis=1), ((0, 0), (1, 0))), axis=1)
    below = stats.norm.cdf(eta) if model == "probit" else expit(eta)
    if model == "stopping":
        below = 1 - (1 - below).cumprod(axis=1)
    return np.diff(below, prepend=0, append=1)


def log_p(model, values):
    return np.log((probabilities(model, values) * HOLDS).sum(axis=1).clip(min=1e-300))


def slopes_of(function, values, step=1e-4):
    units = step * np.eye(len(values))
    return (
        np.array([function(values + u) - function(values - u) for u in units])
        / step
        / 2
    )


@pytest.mark.parametrize(
    "model", ["logit", "probit", "adjacent", "stopping", "multinomial"]
)
def test_every_family_has_the_maximum_and_errors_of_its_likelihood(model):
    fit = FIT.update(model=model)
    values = fit.params.to_numpy()
    best = optimize.minimize(lambda v: -log_p(model, v).sum(), 0.8 * values)
    assert fit.llf == pytest.approx(-best.fun, abs=1e-7)

    def scores(at):
        return slopes_of(lambda v: log_p(model, v), at)

    bread = np.linalg.inv(-slopes_of(lambda v: scores(v).sum(axis=1), values))
    assert_close(fit.cov_params(), bread, atol=1e-6)
    sums = pd.DataFrame(scores(values).T).groupby(DATA.id).sum().to_numpy()
    sandwich = bread @ sums.T @ sums @ bread * len(sums) / (len(sums) - 1)
    assert_close(fit.robust("id").cov_params(), sandwich, atol=1e-6)
    surveyed = fit.update(
        data=DATA.assign(w=2), survey=ordstat.Survey("w", clusters="id")
    )
    assert_close(surveyed.cov_params(), sandwich, atol=1e-6)


@pytest.mark.parametrize("model", ["logit", "adjacent", "stopping"])
def test_a_random_intercept_is_integrated_out(model):
    fit = FIT.update(f"{FORMULA} + (1 | id)", model=model)
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)

    def log_likelihood(values):
        shifted = (probabilities(model, values[:-1], values[-1] * z) for z in nodes)
        by_node = pd.DataFrame([(each * HOLDS).sum(axis=1) for each in shifted]).T
        return np.log(by_node.groupby(DATA.id).prod() @ weights / weights.sum()).sum()

    values = np.append(fit.params, fit.variance_components().to_frame().estimate[0])
    assert fit.llf == pytest.approx(log_likelihood(values), abs=0.01)
    assert abs(slopes_of(log_likelihood, values)).max() < 0.1


def test_the_null_model_and_the_tests_of_terms_use_the_ranges():
    gain = 2 * (FIT.llf - FIT.update(". ~ 1").llf)
    assert FIT.glance().lr_statistic[0] == pytest.approx(gain)
    assert FIT.anova().to_frame().statistic.item() == pytest.approx(gain)
    freed = 2 * (FIT.update(nominal="~ x").llf - FIT.llf)
    assert FIT.nominal_test().to_frame().statistic.item() == pytest.approx(freed)


def test_frequencies_are_repeated_rows():
    data = DATA.assign(n=1 + DATA.index % 3)
    weighted, repeated = (
        FIT.update(data=data, weights="n"),
        FIT.update(data=expanded(data, "n")),
    )
    assert_close(weighted.bse, repeated.bse, rtol=1e-8)
    assert_close(weighted.score(), repeated.score(), rtol=1e-8)


@pytest.mark.parametrize("model", ["logit", "adjacent"])
def test_partitions_give_the_fit_in_memory(model):
    dd = pytest.importorskip("dask.dataframe")
    # The first partitions then have no range, and some rows have no upper end.
    data = DATA.sort_values("high", key=lambda high: high - DATA.low, ignore_index=True)
    data["high"] = data.high.mask((data.low == 3) & (data.high == 4))
    whole = FIT.update(data=data, model=model, cluster="id")
    parted = whole.update(data=dd.from_pandas(data, 4))
    assert_close(parted.pvalues, whole.pvalues, rtol=1e-6)
    assert_close(parted.glance().r2_mcfadden, whole.glance().r2_mcfadden, rtol=1e-8)
    assert_close(parted.score(), whole.score(), rtol=1e-8)
    assert f"{(DATA.low < DATA.high).sum()} with a range" in str(parted.summary())


def test_a_saved_fit_scores_ranges_and_knows_its_rows(tmp_path):
    FIT.save(tmp_path / "model")
    assert_close(ordstat.load(tmp_path / "model").score(DATA), FIT.score(), atol=1e-12)
    assert str(ordstat.load(tmp_path / "model", data=DATA).anova()) == str(FIT.anova())
    with pytest.raises(ordstat.OrdstatError, match="These are not the 300 rows"):
        ordstat.load(tmp_path / "model", data=DATA.assign(high=DATA.low))


def test_one_detection_limit_is_the_lowest_rank():
    value = np.exp(DATA.x + np.random.default_rng(0).logistic(size=300)).round(1)
    data = DATA.assign(low=value.where(value > 0.5), high=value.clip(lower=0.5))
    assert FIT.update(data=data).llf == pytest.approx(ordstat.fit("high ~ x", data).llf)


def test_a_second_detection_limit_draws_no_warning_and_no_threshold():
    value = np.exp(DATA.x + np.random.default_rng(0).logistic(size=300)).round(1)
    limit = np.where(DATA.id % 2, 0.25, 0.95)
    data = DATA.assign(low=value.where(value > limit), high=value.clip(lower=limit))
    fit = FIT.update(data=data)
    assert "0.9|1.0" in fit.thresholds
    assert abs(fit.params["x"] - 1) < 2 * fit.bse["x"]


@pytest.mark.parametrize("terms", ["", " + (1 | id)"])
def test_thresholds_meet_around_a_rank_that_two_ranges_cannot_support(terms):
    data = DATA.assign(low=DATA.y + (DATA.y > 2), high=DATA.y + (DATA.y > 2))
    data.loc[(DATA.y == 2).idxmax(), "high"] = data.loc[
        (DATA.y == 3).idxmax(), "low"
    ] = 3
    fit, warned = said(lambda: ordstat.fit(FORMULA + terms, data))
    assert ["rank 3 except within a range" in each for each in warned] == [True]
    plain = ordstat.fit(f"y ~ x{terms}", DATA)
    assert_close(fit.params.drop("3|4"), plain.params.to_numpy(), atol=1e-4)
    assert_close(fit.bse.drop("3|4"), plain.bse.to_numpy(), rtol=1e-3)


def test_a_residual_compares_the_chances_below_and_above_the_range():
    proba, ranks = FIT.predict_proba().to_numpy(), np.arange(1, 5)
    signs = 1.0 * (ranks < DATA[["low"]].to_numpy()) - (
        ranks > DATA[["high"]].to_numpy()
    )
    assert_close(FIT.residuals(), (proba * signs).sum(axis=1), atol=1e-12)


def test_a_trials_risks_are_the_likeliest_shares_in_each_arm():
    table = FIT.update(". ~ arm").treatment_effects("arm", at_least=3)
    risk = table.to_frame().set_index("measure").loc["risk_difference"]
    for arm, name in enumerate(("control", "treated")):
        shares = FIT.update(". ~ 1", subset=DATA.arm == arm).predict_proba().iloc[0]
        assert risk[name] == pytest.approx(shares[[3, 4]].sum(), abs=1e-6)
    assert np.isnan(risk.events_control)
    assert "n/N" not in flat(table)


@pytest.mark.parametrize(
    "action",
    [
        *(
            lambda m=m: FIT.update(model=m)
            for m in ("all_threshold", "gp", "svm", "ensemble")
        ),
        lambda: FIT.update(model=Cumulative(firth=True)),
        lambda: FIT.update(impute=5),
        lambda: FIT.update(
            data=ordstat.impute(with_gaps(DATA[["low", "high", "x"]], "x"), m=2)
        ),
        lambda: FIT.statsmodels,
        FIT.brant,
        FIT.plot_proportional_odds,
        lambda: ordstat.plot_shift("interval(low, high) ~ arm", DATA),
    ],
)
def test_what_needs_single_ranks_refuses(action):
    with pytest.raises(UnsupportedError, match=r"single ranks|each row's own rank"):
        action()


@pytest.mark.parametrize("model", ["logit", "multinomial"])
@pytest.mark.parametrize("n_told", [0, 3])
@pytest.mark.filterwarnings("ignore::ordstat.OrdstatWarning")
def test_an_arm_that_hardly_tells_two_ranks_apart_gets_no_risks_of_its_own(
    model, n_told
):
    counts = {"1": (60, 30), "2": (90, n_told), "3": (70, n_told), "4": (80, 100)}
    cells = [
        (grade, arm, n)
        for grade, by_arm in (counts | {"2-3": (0, 170)}).items()
        for arm, n in zip("ab", by_arm, strict=True)
    ]
    data = pd.DataFrame(cells, columns=["g", "arm", "n"])
    fit = ordstat.fit("interval(g) ~ arm", data, model, weights="n")
    words = f'arm is "b", the ranges leave {2 * n_told} rows to tell the rank 2 from 3'
    with pytest.raises(DataError, match=words):
        fit.treatment_effects("arm", at_least=3)
