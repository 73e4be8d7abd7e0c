"""Each method of a fit over partitions gives what it does in memory, or refuses."""

import inspect
import pickle

import dask.dataframe as dd
import matplotlib.pyplot as plt
import pandas as pd
import pytest

import ordstat
from ordstat.errors import DataWarning, UnsupportedError
from tests.rows.partitions.tables import (
    DATA,
    PARTS,
    assert_same,
    assert_same_estimates,
    both,
    partitioned,
)
from tests.support import assert_close, offered

NEW = DATA[::50].dropna()
NO_PREDICTION = dict.fromkeys(
    ["lower", "upper", "n_ranks", "probability"], DATA.x.isna()
)
SAME = {
    "equation": (),
    "params": None,
    "bse": None,
    "pvalues": None,
    "thresholds": None,
    "tidy": (),
    "conf_int": (),
    "cov_params": (),
    "drop1": (),
    "anova": (),
    "nominal_test": (),
    "scale_test": (),
    "wald_test": ("x = 1",),
    "score": (),
    "margins": (),
    "average_probabilities": (),
    "contrasts": ("dose",),
    "probabilities": (NEW,),
}
REFUSED = {
    "brant": (),
    "estimator": None,
    "goodness_of_fit": (),
    "importance": (),
    "imputations": None,
    "tipping_point": ("arm",),
    "influence": (),
    "plot_calibration": (),
    "plot_intervals": (),
    "plot_proportional_odds": (),
    "plot_residuals": (),
    "plot_subgroups": ("arm", "g"),
    "residuals": (),
    "statsmodels": None,
    "subgroups": ("arm", "g"),
    "treatment_effects": ("arm",),
    "triage": (2,),
    "agreement": (),
    "referral_curve": (),
    "decision_curve": (2,),
    "plot_check": (),
    "plot_path": (),
    "validate": (),
    "simulate": (),
    "power": ("z", 100),
}
PLAIN = "aic aliased bic formula hyperparameters levels llf model nobs rule"
ELSEWHERE = (
    "augment glance plot_effect plot_forest predict predict_proba robust save"
    " summary update calibrate smooth_terms"
)
ONLY_MIXED = "plot_random_effects random_effects variance_components"
ONLY_TRANSITIONS = "occupancy time_in_state"


def result_of(fit, name, arguments):
    found = getattr(fit, name)
    return found if arguments is None else found(*arguments)


@pytest.fixture(scope="module")
def fits():
    return {}


@pytest.fixture(params=["plain", "clustered"])
def pair(request, fits):
    options = (
        {"cluster": "site", "sampling_weights": "w"}
        if request.param == "clustered"
        else {}
    )
    if request.param not in fits:
        fits[request.param] = both("y ~ x + factor(dose) + arm", weights="n", **options)
    return fits[request.param]


def test_every_public_member_is_accounted_for():
    public = {name for name, _ in inspect.getmembers(ordstat.Fit) if name[0] != "_"}
    others = f"{PLAIN} {ELSEWHERE} {ONLY_MIXED} {ONLY_TRANSITIONS}".split()
    assert public == {*SAME, *REFUSED, *others}


@pytest.mark.slow
@pytest.mark.parametrize("name", SAME)
def test_it_gives_what_it_does_in_memory(pair, name):
    assert_same(*(result_of(fit, name, SAME[name]) for fit in pair), rtol=1e-6)


@pytest.mark.parametrize("name", REFUSED)
def test_it_refuses_and_names_compute(name, fits):
    if "refusing" not in fits:
        fits["refusing"] = ordstat.fit("y ~ z + arm", PARTS)
    with pytest.raises(UnsupportedError, match=r"\.compute\(\)"):
        result_of(fits["refusing"], name, REFUSED[name])


def test_options_and_functions_that_need_all_rows_refuse(tmp_path):
    fit = ordstat.fit("y ~ z + arm", PARTS)
    for work in (
        lambda: fit.conf_int(method="profile"),
        lambda: fit.robust(method="bootstrap"),
        lambda: fit.anova(fit),
        lambda: ordstat.fit("y ~ z", DATA).anova(fit),
        lambda: fit.average_probabilities(average="balanced"),
        lambda: fit.predict(NEW, ordstat.Coverage(0.8)),
        lambda: fit.probabilities(),
        lambda: fit.save(tmp_path / "model", rows=True),
        lambda: ordstat.evaluate(fit),
        lambda: ordstat.evaluate("y ~ z", PARTS),
        lambda: ordstat.evaluate(ordstat.fit("y ~ z", DATA), PARTS),
        lambda: ordstat.benchmark({"parts": ("y ~ z", PARTS)}, ["logit"]),
        lambda: ordstat.plot_shift("y ~ arm", PARTS),
        lambda: (
            fit.save(tmp_path / "own") or ordstat.load(tmp_path / "own", data=PARTS)
        ),
        lambda: ordstat.compare({"a": fit, "b": fit}),
        lambda: ordstat.pool([fit, fit]),
        lambda: ordstat.impute(PARTS),
        lambda: ordstat.describe(PARTS),
    ):
        with pytest.raises(UnsupportedError, match=r"\.compute\(\)"):
            work()


def test_plain_attributes_and_pickling():
    over, whole = both("y ~ x + g")
    for name in PLAIN.split():
        expected = getattr(whole, name)
        is_number = isinstance(expected, float)
        assert getattr(over, name) == (
            pytest.approx(expected, rel=1e-12) if is_number else expected
        )
    small = ordstat.fit("y ~ x + g", dd.from_pandas(DATA, 3))
    assert_same_estimates(pickle.loads(pickle.dumps(small)), whole)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "terms", "options"),
    [
        ("logit", "log(z) + I(year > 2005) + g", {"by": "arm"}),
        ("multinomial", "x * arm", {"by": ["g", "dose"], "outcome": "mean"}),
        ("adjacent", "ns(z, 3) + g", {"at": {"g": ["a", "d"]}, "outcome": "at_least"}),
    ],
)
def test_margins_reduce_over_the_partitions(model, terms, options):
    assert_same(
        *(fit.margins(**options) for fit in both(f"y ~ {terms}", model, weights="n")),
        rtol=1e-5,
    )


@pytest.mark.slow
@pytest.mark.parametrize("method", ["predict", "predict_proba", "augment"])
def test_predictions_are_lazy(method):
    # The only row of this level is dropped, so the model does not know it.
    data = DATA.assign(g=DATA.g.mask(DATA.index == DATA.index[DATA.n == 0][0], "e"))
    read = []
    spied = partitioned(data).map_partitions(
        lambda part: read.append(1) or part, meta=data[:0]
    )
    over, whole = (
        ordstat.fit("y ~ x + g", each, weights="n", subset="z > 0.3")
        for each in (spied, data)
    )
    read.clear()
    own, new = getattr(over, method)(), getattr(whole, method)(PARTS)
    assert isinstance(own, dd.DataFrame)
    assert not read
    rows = data[data.z > 0.3]
    for lazy, expected, lacks_x, is_unknown in (
        (own, getattr(whole, method)(), rows.x.isna(), rows.g == "e"),
        (new, getattr(over, method)(DATA), DATA.x.isna(), False),
    ):
        predicted = [name for name in expected if name not in DATA]
        gaps = dict.fromkeys(predicted, lacks_x | is_unknown) | {"x": lacks_x}
        assert_same(lazy.compute(), expected, missing=gaps)


@pytest.mark.parametrize(
    ("terms", "model"), [("x + (1 | site)", "logit"), ("x", "all_threshold")]
)
def test_any_fit_predicts_and_scores_a_dask_frame(terms, model):
    fit = ordstat.fit(f"y ~ {terms}", DATA[::2], model)
    assert_same(fit.predict(PARTS).compute(), fit.predict(DATA), missing=NO_PREDICTION)
    with pytest.warns(
        DataWarning, match=f"leave out {DATA.n[DATA.x.isna()].sum()} rows"
    ):
        found, expected = (
            fit.score(each, beta=2, weights="n") for each in (PARTS, DATA)
        )
    assert_close(found, expected)


def test_the_summary_has_the_scores_of_its_own_rows(pair):
    over, whole = pair
    ours, theirs = over.summary(), whole.summary(DATA)
    assert [t.header for t in ours.tables] == [t.header for t in theirs.tables]
    for one, other in zip(ours.tables, theirs.tables, strict=True):
        assert_same(one, other, rtol=1e-6)
    assert "Apparent scores come from training rows" in str(ours)
    for one, other in zip(
        *(over.summary(each).tables for each in (PARTS, DATA)), strict=True
    ):
        assert_same(one, other)


@pytest.mark.slow
def test_tables_and_plots(pair):
    shown = ["nobs", "log_likelihood"] + ["groups"] * ("df" in pair[1].tidy())
    over, whole = (ordstat.table({"A": fit}, statistics=shown) for fit in pair)
    assert str(over) == str(whole)
    curves = [[line.get_ydata() for line in fit.plot_effect("x").lines] for fit in pair]
    assert_close(*curves, atol=1e-8)
    assert pair[0].plot_forest().lines
    plt.close("all")


def test_a_saved_fit_opens_and_takes_its_rows_back(pair, tmp_path):
    over, whole = pair
    over.save(tmp_path / "model")
    loaded = ordstat.load(tmp_path / "model")
    assert str(loaded.summary()) == str(over.summary())
    assert_same(
        loaded.predict(PARTS).compute(), whole.predict(DATA), missing=NO_PREDICTION
    )
    assert_same(
        ordstat.load(tmp_path / "model", data=DATA).drop1(), whole.drop1(), rtol=1e-6
    )


def test_update_changes_the_formula_or_brings_the_fit_into_memory():
    over, whole = both("y ~ x", cluster="site")
    bar = 2.0  # noqa: F841
    larger = over.update(". ~ . + I(z > bar)", weights="n")
    assert_same_estimates(larger, whole.update(". ~ . + I(z > bar)", weights="n"))
    assert isinstance(over.update(data=DATA).predict(), pd.DataFrame)
    assert_same_estimates(whole.update(data=PARTS), whole)


def test_every_date_gets_a_prediction():
    data = DATA.assign(
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(DATA.index, "D")
    )
    over, whole = both("y ~ z + day.dt.month", table=data)
    assert_same(over.predict().compute(), whole.predict())


def test_it_is_calibrated_by_the_offered_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"ordstat": ordstat, "fit": ordstat.fit("y ~ x", partitioned(DATA[1::2]))}
    with pytest.raises(UnsupportedError, match="apart from its table") as error:
        names["fit"].calibrate(NEW)
    exec(offered(error.value)[0], names)
    expected = ordstat.fit("y ~ x", DATA[1::2]).calibrate(NEW).rule.thresholds
    assert_close(names["fit"].calibrate(NEW).rule.thresholds, expected, atol=1e-6)
