import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.api import OLS
from statsmodels.stats.multitest import multipletests

import ordstat
from ordstat import CrossValidation, Holdout, OrdstatError, compare
from tests.spies import Spy
from tests.support import assert_close, assert_identical, flat, proportional_odds

DATA = proportional_odds(300, 5).assign(subject=np.arange(300) // 5, id=np.arange(300))
FORMULAS = {
    "full": "y ~ x + z + u",
    "no u": "y ~ x + z",
    "extra": "y ~ x + z + u + g",
    "only u": "y ~ u",
}
WITHHELD = ["conf_low", "conf_high", "p_wilcoxon", "p_corrected", "p_adjusted"]
FITS = {name: ordstat.fit(formula, DATA) for name, formula in FORMULAS.items()}


def test_tests_follow_from_the_split_scores():
    options = {"scheme": Holdout(100, repeats=12), "reference": "no u"}
    result = compare(FITS, **options)
    asked_for = compare(FITS, test="wilcoxon", **options).tests["p_wilcoxon"]
    assert list(result.tests) == [
        *("model", "reference", "metric", "difference", "conf_low", "conf_high"),
        *("p_wilcoxon", "p_corrected", "p_adjusted"),
    ]
    assert set(result.tests["metric"]) == {
        "f1",
        "recall",
        "mean_size",
        "linear_loss",
        "log_loss",
    }
    for metric, tests in result.tests.groupby("metric"):
        scores = result.scores.pivot(index="split", columns="model", values=metric)
        d = scores[tests["model"]].sub(scores["no u"], axis=0)
        error = np.sqrt((1 / 12 + 100 / 200) * d.var())
        assert_close(tests["difference"], d.mean())
        if metric == "mean_size":
            assert tests[WITHHELD].isna().all(axis=None)
            continue
        assert_close(
            tests[["conf_low", "conf_high"]].T,
            stats.t.interval(0.95, 11, d.mean(), error),
        )
        assert_close(tests["p_corrected"], 2 * stats.t.sf(abs(d.mean()) / error, 11))
        assert_close(
            asked_for[tests.index], [ordstat.wilcoxon(d[m].round(12)).pvalue for m in d]
        )
        assert_close(
            tests["p_adjusted"], multipletests(tests["p_corrected"], method="holm")[1]
        )


def test_every_model_sees_the_splits_that_evaluate_does(spied):
    scheme, spy = CrossValidation(3, seed=4), ordstat.fit("y ~ id", DATA, Spy())
    result = compare(
        {"a": spy, "b": spy.update(model=Spy(2), seed=9), "c": FITS["full"]},
        scheme=scheme,
    )
    assert [list(e["tested"]) for e in spied[2:5]] == [
        list(e["tested"]) for e in spied[5:]
    ]
    assert_close(
        result.scores.query("model == 'c'")["f1"],
        ordstat.evaluate(FITS["full"], scheme=scheme).scores["f1"],
    )


@pytest.mark.parametrize(
    ("test", "named"),
    [
        ("corrected", "corrected t test"),
        ("wilcoxon", "signed-rank test"),
        ("rank-sum", "one-sided Wilcoxon rank-sum"),
    ],
)
def test_marks_follow_the_chosen_test_and_the_note_says_which(test, named):
    result = compare(FITS, scheme=Holdout(repeats=30), test=test)
    text, tests = flat(result.summary()), result.tests
    assert named in text
    assert ("not of new data" in text) == (test != "corrected")
    assert "No predictors" in text
    for row in tests.query("metric == 'f1'").itertuples():
        mark = "‡" if row.p_adjusted < 0.01 else "†" if row.p_adjusted < 0.05 else ""
        assert f"F1 {row.difference:+z.3f}{mark} [" in text
    basis = "p_corrected" if test == "corrected" else "p_wilcoxon"
    tested = tests.query("metric != 'mean_size'") if test == "corrected" else tests
    assert (tested["p_adjusted"] >= tested[basis]).all()
    is_too_small = (tests["p_wilcoxon"] < 0.01) & (tests["p_corrected"] > 0.05)
    assert is_too_small.any() == (test != "corrected")


@pytest.mark.parametrize("groups", [None, "subject"])
def test_a_single_split_is_tested_over_its_rows_or_groups(groups):
    scheme, losses = Holdout(0.4, groups=groups), []
    for name in ("no u", "full"):
        rows = ordstat.evaluate(FITS[name], scheme=scheme).predictions
        losses.append(
            -np.log([row[f"p_{row['observed']}"] for _, row in rows.iterrows()])
        )
    clusters = pd.factorize(DATA[groups or "id"][rows.index])[0]
    expected = OLS(losses[0] - losses[1], np.ones(len(rows))).fit(
        cov_type="cluster", cov_kwds={"groups": clusters}, use_t=True
    )
    result = compare(FITS, scheme=scheme)
    found = result.tests.query("model == 'no u' and metric == 'log_loss'").iloc[0]
    assert found["p_corrected"] == pytest.approx(expected.pvalues[0])
    assert [found["conf_low"], found["conf_high"]] == pytest.approx(
        expected.conf_int()[0]
    )
    assert f"paired t test over the test {'groups' if groups else 'rows'}" in flat(
        result.summary()
    )


def test_a_model_against_itself_differs_by_nothing():
    tests = compare({"a": FITS["full"], "b": FITS["full"]}).tests
    assert (tests["difference"] == 0).all()
    assert (tests.query("metric != 'mean_size'").filter(like="p_") == 1).all(axis=None)


def test_a_failed_split_is_left_out_for_every_model():
    fussy = ordstat.fit("y ~ id", DATA, Spy(refuses=7))
    with pytest.warns(ordstat.OrdstatWarning, match="fussy failed in 1 of 10"):
        result = compare({"full": FITS["full"], "fussy": fussy})
    f1 = result.scores.pivot(index="split", columns="model", values="f1").dropna()
    assert result.tests["difference"][0] == pytest.approx(
        (f1["fussy"] - f1["full"]).mean()
    )
    text = flat(result.summary())
    assert f"full {f1['full'].mean():.3f}" in text
    assert all("leaves out 1 of 10 splits" in flat(t) for t in result.summary().tables)


def test_the_baseline_does_not_depend_on_the_order_of_the_models():
    fits = {
        "single": FITS["full"].update(rule=ordstat.Point()),
        "interval": FITS["full"],
    }
    first, second = (
        compare(fits, reference=name).summary().tables[0].to_frame() for name in fits
    )
    assert_identical(first.iloc[-1], second.iloc[-1])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (
            {"data": DATA.assign(u=DATA.u[1:])},
            r"different rows.*300 and 299.*\n    subset=.!is.na\(u\)",
        ),
        ({"data": DATA[::-1]}, "another order"),
        ({"data": DATA.assign(y=DATA.y.to_numpy()[::-1])}, "different responses"),
        ({"levels": [5, 4, 3, 2, 1]}, "different ranks"),
        ({"levels": range(1, 7)}, "different ranks"),
        ({"weights": np.full(300, 2)}, "different weights"),
    ],
)
def test_fits_of_different_rows_or_ranks_are_refused(change, words):
    with pytest.raises(OrdstatError, match=words):
        compare({"a": FITS["full"], "b": FITS["full"].update(**change)})


@pytest.mark.parametrize(
    ("fits", "options"),
    [
        (list(FITS.values()), {}),
        ({"a": FITS["full"]}, {}),
        (FORMULAS, {}),
        (FITS, {"reference": "ful"}),
        (FITS, {"test": "t"}),
    ],
)
def test_bad_arguments(fits, options):
    with pytest.raises(OrdstatError):
        compare(fits, **options)


@pytest.mark.parametrize(
    ("scheme", "metrics", "names"),
    [
        (CrossValidation(5), ["mean_size"], "size"),
        (Holdout(repeats=5), ["mean_size"], "size"),
        (Holdout(), ["recall", "mean_size"], "size and recall"),
    ],
)
def test_the_tests_that_are_known_to_fail_are_withheld(scheme, metrics, names):
    fits = {"narrow": FITS["full"], "wide": FITS["full"].update(rule=ordstat.FBeta(3))}
    result = compare(fits, scheme=scheme)
    tests, summary = result.tests.set_index("metric"), result.summary()
    assert tests.loc[metrics, WITHHELD].isna().all(axis=None)
    assert (
        tests[WITHHELD].drop(metrics).drop(columns="p_wilcoxon").notna().all(axis=None)
    )
    assert (tests.difference[metrics] > 0).all()
    assert summary.tables[0].rows[2][3].mark == ""
    assert bool(summary.tables[0].rows[2][2].mark) == ("recall" not in metrics)
    assert f"The tests of {names} are withheld" in flat(summary)


@pytest.mark.parametrize(
    ("scheme", "is_withheld"),
    [
        (CrossValidation(5), False),
        (Holdout(), False),
        (CrossValidation(3, repeats=2), True),
        (Holdout(repeats=5), True),
    ],
)
def test_wilcoxons_test_is_withheld_when_rows_are_tested_again(scheme, is_withheld):
    result = compare({name: FITS[name] for name in ("full", "no u")}, scheme=scheme)
    f1 = result.tests.set_index("metric").loc["f1"]
    assert np.isnan(f1.p_wilcoxon) == is_withheld
    assert 0 < f1.p_corrected <= 1


def test_a_wilcoxon_test_that_was_asked_for_still_marks_the_size():
    fits = {"narrow": FITS["full"], "wide": FITS["full"].update(rule=ordstat.FBeta(3))}
    result = compare(fits, test="wilcoxon")
    size = result.tests.set_index("metric").loc["mean_size"]
    assert size.p_adjusted == pytest.approx(2 / 2**10)  # wider in each of ten folds
    assert size[["conf_low", "conf_high", "p_corrected"]].isna().all()
    assert result.summary().tables[0].rows[2][3].mark == "‡"
    assert "The t tests of size are withheld" in flat(result.summary())
