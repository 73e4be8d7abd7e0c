"""The lasso and the elastic net, against R's values and the conditions of a maximum."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import special

import ordstat
from ordstat.errors import OrdstatError
from ordstat.models import Cumulative
from ordstat.models.likelihood import penalty_path
from tests.support import (
    assert_close,
    expanded,
    flat,
    said,
    shared_reference,
    with_gaps,
)


def sample(n=200, width=4, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        rng.normal(size=(n, width)) + rng.normal(size=(n, 1))
    ).add_prefix("x")
    data = data.assign(g=rng.choice(list("abcd"), n), t=rng.choice(["no", "yes"], n))
    latent = data.x0 - data.x1 + (data.g == "b") + rng.logistic(size=n)
    return data.assign(y=np.digitize(latent, [-1, 0.3, 1.5]))


DATA = sample()
TUNED = Cumulative(penalty="tune", l1_ratio=1)


@pytest.mark.parametrize("place", [0, 1])
def test_the_path_is_that_of_the_reference(place):
    reference, data = (
        shared_reference("next/lasso.json"),
        shared_reference("next/lasso.csv"),
    )
    path, formula = reference["paths"][place], "y ~ " + " + ".join(reference["names"])
    for step in path["steps"]:
        model = Cumulative(penalty=len(data) * step["lambda"], l1_ratio=path["alpha"])
        fit = ordstat.fit(formula, data, model)
        assert_close(fit.params, [*step["slopes"], *step["thresholds"]], atol=1e-6)
        assert_close(fit.llf, step["loglik"], atol=1e-6)
        assert np.count_nonzero(fit.params[:12]) == step["nonzero"]


def check_maximum(fit, data, penalty, l1_ratio, free=()):
    """No term can gain by moving, by the logit's gradient as a textbook has it."""
    design, y = fit._fit.training.rows.design, data.y.to_numpy()
    x = design.matrix - design.matrix.mean(axis=0)
    slopes = fit.params.to_numpy()[: x.shape[1]]
    bounds = np.r_[-np.inf, fit.thresholds, np.inf][[y, y + 1]] - design.matrix @ slopes
    gradient = x.T @ (special.expit(bounds).sum(axis=0) - 1)
    for term, columns in design.terms.items():
        pull, own, block = gradient[columns], slopes[columns], x[:, columns]
        if term[0].text in free:
            assert_close(pull, 0 * pull, atol=1e-6)
            continue
        pull = pull - penalty * (1 - l1_ratio) * block.var(axis=0) * own
        covariance, cost = (
            block.T @ block / len(x),
            penalty * l1_ratio * np.sqrt(len(own)),
        )
        if own.any():
            assert own.all()
            assert_close(pull, cost * covariance @ own / (block @ own).std(), atol=1e-5)
        else:
            assert pull @ np.linalg.solve(covariance, pull) <= cost**2 * (1 + 1e-8)


@pytest.mark.parametrize("l1_ratio", [1, 0.4])
@pytest.mark.parametrize("penalty", [0.05, 3, 9, 25, 300])
def test_factors_and_splines_enter_whole_and_at_the_maximum(penalty, l1_ratio):
    model = Cumulative(penalty=penalty, l1_ratio=l1_ratio, unpenalised="t")
    fit = ordstat.fit("y ~ t + x0 + ns(x1, 3) + ns(x2, 3) + g * x3", DATA, model)
    check_maximum(fit, DATA, penalty, l1_ratio, ["t"])
    assert fit.params["t[T.yes]"] != 0


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("penalty", "l1_ratio"), [(0.05, 1), (2, 1), (1, 0.5)])
def test_it_works_with_more_columns_than_rows(penalty, l1_ratio, seed):
    data = sample(40, 150, seed).assign(twin=lambda d: d.x0)
    fit = ordstat.fit("y ~ .", data, Cumulative(penalty=penalty, l1_ratio=l1_ratio))
    check_maximum(fit, data, penalty, l1_ratio)


def test_neither_units_nor_the_reference_level_matter():
    model = Cumulative(penalty=4, l1_ratio=1)
    first = ordstat.fit("y ~ x0 + x1 + g", DATA, model)
    second = ordstat.fit("y ~ I(1e6 + 1e3 * x0) + x1 + relevel(g, 'c')", DATA, model)
    assert first.params["g[T.b]"] > 0
    assert_close(first.predict_proba(), second.predict_proba(), atol=1e-7)


@pytest.mark.parametrize(
    "options", [{"link": "cloglog"}, {"thresholds": "equidistant"}, {}]
)
def test_it_joins_the_ridge_and_the_plain_fit(options):
    def slopes(**penalty):
        model = Cumulative(**options, **penalty)
        return ordstat.fit("y ~ x0 + x1 + g + offset(x2 / 4)", DATA, model).params

    assert_close(slopes(penalty=1e-7, l1_ratio=1), slopes(), atol=1e-6)
    ridge = {"penalty": 20, "unpenalised": "x1"}
    assert_close(slopes(**ridge, l1_ratio=1e-9), slopes(**ridge), atol=1e-6)


def test_frequencies_give_the_fit_to_the_expanded_rows():
    data, model = (
        DATA.assign(n=1 + DATA.index % 3),
        Cumulative(penalty=12, l1_ratio=0.7),
    )
    weighted = ordstat.fit("y ~ .", data, model, weights="n")
    assert_close(
        weighted.params,
        ordstat.fit("y ~ . - n", expanded(data, "n"), model).params,
        atol=1e-8,
    )


@pytest.fixture
def folds(monkeypatch):
    """The rows and the split of each inner fold, as they are used."""
    seen, held_out = [], penalty_path._held_out

    def noting(rows, model, penalties, split):
        seen.append((rows, split))
        return held_out(rows, model, penalties, split)

    monkeypatch.setattr(penalty_path, "_held_out", noting)
    return seen


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_the_tuned_penalty_has_the_least_log_loss_of_single_fits(l1_ratio, folds):
    fit = ordstat.fit("y ~ .", DATA, Cumulative(penalty="tune", l1_ratio=l1_ratio))
    path, penalty = fit._fit.parametric.path, fit.hyperparameters["penalty"]
    losses = []
    for _, split in folds:
        train, test = DATA.iloc[split.train.rows], DATA.iloc[split.test.rows]
        model = Cumulative(penalty=penalty * len(train) / 200, l1_ratio=l1_ratio)
        proba = ordstat.fit("y ~ .", train, model).predict_proba(test).to_numpy()
        losses += list(-np.log(proba[np.arange(len(test)), test.y]))
    assert len(losses) == 200
    assert_close(np.mean(losses), path.log_loss.min(), atol=1e-4)
    assert path.penalties[0] > penalty > path.penalties[-1]
    fixed = ordstat.fit("y ~ .", DATA, Cumulative(penalty=penalty, l1_ratio=l1_ratio))
    assert_close(fit.params, fixed.params)


def test_tuning_finds_the_few_terms_that_matter():
    fit = ordstat.fit("y ~ .", sample(150, 200), TUNED)
    sizes = fit.params.filter(regex=r"^x").abs()
    assert set(sizes.nlargest(2).index) == {"x0", "x1"}
    assert np.count_nonzero(sizes) < 50


def test_the_folds_keep_clusters_whole(folds):
    ordstat.fit("y ~ x0 + x1", DATA.assign(id=DATA.index // 8), TUNED, cluster="id")
    assert len(folds) == 10
    for _, split in folds:
        assert not set(split.train.rows // 8) & set(split.test.rows // 8)


@pytest.mark.slow
def test_every_resample_chooses_again_and_keeps_the_copies_of_a_row_together(folds):
    fit = ordstat.fit("y ~ x0 + x1", DATA[:60], TUNED)
    assert "with its choice of terms" in flat(fit.validate(resamples=20, n_jobs=1))
    assert len(folds) >= 10 * 21
    for _, split in folds:
        assert not set(split.train.rows) & set(split.test.rows)


@pytest.mark.slow
def test_on_pure_noise_the_held_out_scores_show_nothing():
    data = sample(80, 60).assign(y=np.arange(80) % 3)
    assert ordstat.evaluate("y ~ .", data, TUNED).score["log_loss"] > np.log(3) - 0.03


def test_a_continuous_outcome_can_be_tuned():
    data = DATA[:60].assign(y=(DATA.x0 + DATA.x3 / 9 + np.sin(DATA.index)).round(3))
    fit = ordstat.fit("y ~ x0 + x1 + x2", data, TUNED)
    assert np.isfinite(fit._fit.parametric.path.log_loss).all()
    assert fit.params["x0"] > 1


@pytest.mark.parametrize("options", [{}, {"cluster": "id"}, {"impute": 3}])
def test_errors_and_tests_are_withheld(options, tmp_path):
    data = with_gaps(DATA, "x1").assign(id=DATA.index // 5)
    fit = ordstat.fit(
        "y ~ x0 + x1 + x2 + t", data, Cumulative(penalty=14, l1_ratio=1), **options
    )
    fit.save(tmp_path / "model")
    untested = ["std_error", "p_value", "conf_low", "conf_high"]
    for frame in (
        fit.tidy(),
        fit.margins().to_frame(),
        ordstat.load(tmp_path / "model").tidy(),
    ):
        assert frame.estimate.notna().all()
        assert frame[untested].isna().all(axis=None)
    assert fit.bse.isna().all()
    text = flat(fit.summary(scores=False))
    assert "left out 2 of the 4 terms: x2 and t" in text
    assert "Std. error" not in text
    tests = lambda: fit.wald_test("x0 = 0"), lambda: fit.subgroups("t", "g")
    for call in (fit.drop1, fit.cov_params, *tests):
        with pytest.raises(OrdstatError, match="The lasso chose the terms"):
            call()


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ({"l1_ratio": 1}, {}, 'there is none. Add penalty="tune"'),
        ({"penalty": 1, "l1_ratio": 1.5}, {}, "l1_ratio must be"),
        ({"penalty": "auto"}, {}, "tune"),
        ({"penalty": 1, "unpenalised": "x9"}, {}, '"x9", which is no term'),
        ({"penalty": 1, "unpenalised": [1]}, {}, "names of terms"),
        ({"penalty": 1, "l1_ratio": 1}, {"nominal": "t"}, "with nominal effects"),
        ({"penalty": "tune"}, {"scale": "t"}, "with scale effects"),
        ({"penalty": 1, "l1_ratio": 1, "unpenalised": "top"}, {}, "separate the ranks"),
    ],
)
def test_bad_input_is_refused(model, options, message):
    data = DATA.assign(top=(DATA.y == 3) & (DATA.index < 30))
    with pytest.raises(OrdstatError, match=message):
        ordstat.fit("y ~ x0 + t + top", data, Cumulative(**model), **options)


@pytest.mark.parametrize("names", ["~ x1 + t:g", ["ns(x1,2)", "g:t"]])
def test_unpenalised_terms_are_named_in_any_usual_way(names):
    model = Cumulative(penalty=1e4, l1_ratio=1, unpenalised=names)
    slopes = ordstat.fit("y ~ x0 + ns(x1, 2) + t * g", DATA, model).params[:-3]
    assert list(slopes.ne(0)) == [False, True, True, *[False] * 4, *[True] * 3]


def test_the_plot_has_the_path_and_the_choice(tmp_path):
    fit = ordstat.fit("y ~ x0 + x1 + g", DATA, TUNED)
    fit.save(tmp_path / "model")
    slopes, losses = ordstat.load(tmp_path / "model").plot_path(labels={"x0": "Dose"})
    penalties, first = slopes.lines[0].get_data()
    chosen = np.isclose(penalties, fit.hyperparameters["penalty"])
    assert_close(first[chosen], [fit.params["x0"] * DATA.x0.std(ddof=0)], rtol=2e-2)
    assert losses.lines[0].get_ydata().argmin() == chosen.argmax()
    assert first[0] == 0
    assert "Dose" in slopes.get_legend_handles_labels()[1]
    assert len(said(fit.update(model=Cumulative(penalty=3)).plot_path)[0]) == 1
    pyplot.close("all")


@pytest.mark.slow
def test_copies_of_a_case_stay_together_among_frequencies_and_in_the_bootstrap(folds):
    data = DATA[:60].assign(n=[2, *[1] * 59])
    fit = ordstat.fit(
        "y ~ x0 + x1", data, Cumulative(penalty="tune"), weights=ordstat.Counts("n")
    )
    said(lambda: fit.validate(resamples=20, n_jobs=1))
    said(lambda: fit.robust(method="bootstrap", resamples=20).bse)
    assert len(folds) >= 10 * 41
    for rows, split in folds:
        assert set(rows.index[np.intersect1d(split.train.rows, split.test.rows)]) <= {0}
