import pickle

import numpy as np
import pandas as pd
import pytest

import ordstat
from ordstat import (
    CrossTesting,
    CrossValidation,
    FBeta,
    Holdout,
    OrdstatError,
    evaluate,
)
from ordstat.interval_rules import rules
from ordstat.models import Cumulative
from tests.spies import Spy
from tests.support import assert_close, flat, proportional_odds

SCHEMES = {
    "holdout": Holdout(),
    "nested": CrossValidation(4),
    "korjus": CrossTesting(),
    "vagel": CrossTesting(variant="vagel"),
}
each_scheme = pytest.mark.parametrize("scheme", SCHEMES.values(), ids=SCHEMES)


@each_scheme
def test_no_test_row_reaches_tuning_or_training(scheme, data, spied):
    result = evaluate(
        "y ~ id",
        data.assign(id=data.index),
        Spy(),
        scheme=scheme,
        grid={"sharpness": [1, 2]},
        rule=FBeta("tune"),
    )
    tested = [set(rows.index) for _, rows in result.predictions.groupby("split")]
    rounds = (
        [[rows] for rows in tested] if isinstance(scheme, CrossValidation) else [tested]
    )
    log = iter(spied)
    for test_sets in rounds:
        for inner in (next(log) for _ in range(2 * 5)):
            assert not {*inner["trained"], *inner["tested"]} & set.union(*test_sets)
            assert not set(inner["trained"]) & set(inner["tested"])
        for rows, final in zip(test_sets, log, strict=False):
            assert set(final["tested"]) == rows
            assert set(final["trained"]) == set(data.index) - rows
    assert next(log, None) is None  # so the search for beta fitted nothing


@each_scheme
def test_transforms_learn_from_training_rows_only(scheme, data, spied):
    evaluate("y ~ scale(x)", data, Spy(), scheme=scheme, grid={"sharpness": [1, 2]})
    assert_close(
        [(e["trained"].mean(), e["trained"].std(ddof=1) - 1) for e in spied],
        0,
        atol=1e-12,
    )


@each_scheme
def test_scores_follow_from_the_predictions(scheme, data):
    result = evaluate("y ~ x + z", data[:103], scheme=scheme)
    rows = result.predictions
    assert list(rows["observed"]) == list(data.y[rows.index])
    f1 = (
        2 * rows.observed.between(rows.lower, rows.upper) / (1 + rows.n_ranks)
    ).astype(float)
    by_split = f1.groupby(rows["split"]).mean()
    assert_close(result.scores["f1"], by_split)
    assert result.score["f1"] == pytest.approx(
        f1.mean() if scheme is SCHEMES["korjus"] else by_split.mean()
    )
    assert_close(rows.filter(like="p_").sum(axis=1), 1)
    assert f"F1 {result.score['f1']:.3f} " in flat(
        pickle.loads(pickle.dumps(result)).summary()
    )


@pytest.mark.parametrize(
    ("scheme", "answers"),
    [
        (Holdout(), ["Yes", "Yes", "Yes"]),
        (CrossTesting(), ["Yes", "Yes", "No"]),
        (CrossValidation(3), ["Yes", "No", "No"]),
        (Holdout(repeats=2), ["Yes", "No", "No"]),
    ],
)
def test_summary_says_what_may_be_reported(scheme, answers, data):
    result = evaluate("y ~ x", data, scheme=scheme, grid={"penalty": [0, 50]})
    text = flat(result.summary())
    for claim, answer in zip(
        ["A score", "Hyper-parameters", "A tested model"], answers, strict=True
    ):
        assert f"{claim} {answer}:" in text
    assert hasattr(result, "tested_fit") == (answers[2] == "Yes")


@pytest.mark.parametrize("weights", [None, "n"])
def test_the_tested_model_gives_the_predictions(weights, data):
    data["n"] = np.arange(len(data)) % 3 + 1
    result = evaluate(
        "y ~ ns(x, 3) + g",
        data,
        weights=weights,
        scheme=Holdout(),
        grid={"penalty": [1, 5]},
        rule=FBeta("tune"),
    )
    rows, fit = result.predictions, result.tested_fit
    assert fit.nobs == result.scores["n_train"].item()
    assert_close(fit.predict_proba(data.loc[rows.index]), rows.filter(like="p_"))
    assert list(result.hyperparameters.loc[0, ["penalty", "beta"]]) == [
        fit.model.penalty,
        fit.rule.beta,
    ]


def test_own_test_set_as_a_table_a_column_or_a_mask(data):
    data["y"] = pd.Categorical.from_codes(data.y - 1, list("waqb"), ordered=True)
    training, test = data[:200], data[200:].astype({"y": str})
    expected = ordstat.fit("y ~ ns(x, 2) + g", training).score(test)
    marked = data.assign(held=data.index >= 200)
    for table, given in ((training, test), (marked, "held"), (marked, marked.held)):
        assert_close(
            evaluate("y ~ ns(x, 2) + g", table, scheme=Holdout(test=given)).score,
            expected,
        )
    assert set(
        evaluate("y ~ x", training, scheme=CrossTesting(test=test)).predictions.index
    ) == set(test.index)
    with pytest.raises(OrdstatError, match='no column "x"'):
        evaluate("y ~ x", training, scheme=Holdout(test=test.drop(columns="x")))


def test_beta_follows_alonsos_search(data, monkeypatch):

    tried = []

    def peaked(batches, rule):
        tried.append(rule.beta)
        return -abs(rule.beta - peak)

    monkeypatch.setattr(rules, "mean_f1", peaked)
    for peak, best in ((0.1, 0.3), (0.74, 0.7), (1.05, 1.0), (1.15, 1.2), (9, 1.7)):  # noqa: B007
        tried.clear()
        assert ordstat.fit("y ~ x", data, rule=FBeta("tune")).rule == FBeta(best)
    assert set(tried) == {0.5, 1, 1.5, 1.3, 1.7}


def test_a_grid_finds_the_better_formula_option_and_beta():
    data = proportional_odds(1500, 6)
    data.loc[:9, "u"] = np.nan
    grid = {
        "formula": ["y ~ g", ". ~ . + z + u"],
        "penalty": [1e6, 0.1],
        "beta": [0.05, 1, 20],
    }
    fit = ordstat.fit("y ~ x", data, grid=grid)
    assert fit.hyperparameters == {
        "formula": ". ~ . + z + u",
        "penalty": 0.1,
        "beta": 1,
    }
    assert (fit.formula, fit.model, fit.nobs) == (
        "y ~ x + z + u",
        Cumulative(penalty=0.1),
        1490,
    )
    assert "nested 10-fold" in str(fit.summary())
    assert "do not allow for the tuning" in str(fit.summary())
    assert set(evaluate(fit, scheme=CrossValidation(3)).hyperparameters["penalty"]) == {
        0.1
    }


def test_a_grid_of_beta_costs_no_further_fits(data, spied):
    ordstat.fit(
        "y ~ x", data, Spy(), grid={"beta": [0.5, 1, 2], "sharpness": [1.0, 2.0]}
    )
    assert len(spied) == 2 * 5 + 1


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"grid": {"penalti": [1]}}, 'Did you mean "penalty"'),
        ({"grid": {"penalty": 1}}, "list of values"),
        ({"grid": {"penalty": [-1]}}, "penalty must"),
        ({"grid": {"formula": ["u ~ x"]}}, "another response"),
        ({"grid": {"beta": [1]}, "rule": ordstat.Point()}, "F-beta rule"),
        ({"grid": {"penalty": range(101), "max_iter": range(1, 101)}}, "over 10,000"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_options(options, words, data):
    with pytest.raises(OrdstatError, match=words):
        evaluate("y ~ x", data, **options)


def test_tune_needs_rows():
    with pytest.raises(OrdstatError, match="needs rows to tune on"):
        ordstat.decide([[0.5, 0.5]], FBeta("tune"))


@pytest.mark.parametrize(
    ("scheme", "model"),
    [
        *((scheme, "logit") for scheme in SCHEMES.values()),
        # Leaving out each row in turn, every model loses the rank and the level.
        *((CrossValidation(20), model) for model in ("logit", "all_threshold", "lad")),
    ],
)
@pytest.mark.slow
def test_twenty_rows_with_a_rank_and_a_level_seen_once(scheme, model):
    data = proportional_odds(20, 3)
    data.loc[0, "y"], data.loc[1, "g"] = 9, "A rare reference level"
    result = evaluate("y ~ x + g", data, model, scheme=scheme, rule=FBeta("tune"))
    assert result.scores["error"].isna().all()
    assert np.isfinite(result.score).all()
    assert "p_9" in result.predictions
    assert "You may report" in str(result.summary())


def test_a_failed_split_is_counted_and_named(data):
    data["id"] = data.index
    with pytest.warns(ordstat.OrdstatWarning, match="failed in 1 of 5 splits"):
        result = evaluate("y ~ id", data, Spy(refuses=7), scheme=CrossValidation(5))
    (failed,) = result.scores["error"].dropna().index
    assert 7 not in result.predictions.index
    assert f"(numbered from 0: {failed})" in flat(result.summary())
    assert "my favourite row is missing" in flat(result.summary())
    with pytest.raises(OrdstatError, match="failed in every split.*favourite"):
        evaluate("y ~ id", data, Spy(refuses=-1))


def test_a_candidate_cannot_win_by_failing(data):
    result = evaluate(
        "y ~ id",
        data.assign(id=data.index),
        Spy(),
        scheme=CrossValidation(3),
        grid={"refuses": [7, None]},
    )
    assert result.hyperparameters["refuses"].isna().all()
    assert "inner fits that failed" in flat(result.summary())


@each_scheme
def test_permutation_test_reruns_the_tuning_too(scheme, data, spied):
    result = evaluate(
        "y ~ id",
        data.assign(id=data.index),
        Spy(),
        scheme=scheme,
        grid={"sharpness": [1, 2]},
    )
    fits, tuning_rows = len(spied), {*spied[0]["trained"], *spied[0]["tested"]}
    test = result.permutation_test(3)
    assert (len(spied), len(test.null_scores)) == (4 * fits, 3)
    if scheme.tunes_once:  # the training and test sets stay as they were
        assert {*spied[fits]["trained"], *spied[fits]["tested"]} == tuning_rows


def test_a_test_table_is_checked_for_training_rows_and_new_levels(data):
    with pytest.raises(OrdstatError, match="repeats rows of the data"):
        evaluate("y ~ x", data, scheme=Holdout(test=data.tail(20)))
    with pytest.warns(
        ordstat.OrdstatWarning,
        match='g has "aa" in the test table only. Did you mean "a"',
    ):
        evaluate(
            "y ~ x + g", data[:200], scheme=Holdout(test=data[200:].assign(g="aa"))
        )


def test_a_grid_of_one_beta_is_not_called_tuning(data):
    text = flat(evaluate("y ~ x", data, grid={"beta": [2]}).summary())
    assert "beta = 2)" in text
    assert "fixed beforehand" in text


@pytest.mark.parametrize(
    "scheme", [ordstat.CrossValidation(3, repeats=2), ordstat.Holdout(repeats=6)]
)
def test_wilcoxons_test_is_left_out_when_rows_are_tested_twice(scheme, data):
    once, twice = (
        str(ordstat.evaluate("y ~ x", data, scheme=each).summary())
        for each in (ordstat.CrossValidation(6), scheme)
    )
    assert "Wilcoxon signed-rank p" in once
    assert "Wilcoxon signed-rank p" not in twice


@pytest.mark.parametrize("options", [{}, {"cluster": "site"}, {"impute": 2}])
def test_predictors_that_a_grid_chose_get_no_tests(options, tmp_path):
    data = proportional_odds(200).assign(site=np.arange(200) // 10)
    data.loc[::9, "y"] = np.nan
    fit = ordstat.fit("y ~ x", data, grid={"formula": ["y ~ x", "y ~ z"]}, **options)
    fit.save(tmp_path / "model")
    for each in (fit, ordstat.load(tmp_path / "model")):
        tidy = each.tidy()
        assert tidy[["p_value", "conf_low"]].isna().all(axis=None)
        assert tidy.std_error.notna().all()
        assert "A grid chose the predictors" in flat(each.summary())
        assert each.glance().filter(like="p_value").isna().all(axis=None)
    assert fit.margins().to_frame().p_value.isna().all()
    for test in (fit.drop1, lambda: fit.update(". ~ 1", grid=None).anova(fit)):
        with pytest.raises(ordstat.OrdstatError, match="grid=None"):
            test()
    assert fit.update(grid=None).pvalues.notna().all()
