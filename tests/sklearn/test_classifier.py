import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import ordstat
from ordstat import FBeta
from ordstat.sklearn import IntervalClassifier, interval_scorer
from tests.support import assert_close, assert_same_table

NAMES = ["none", "mild", "moderate", "severe"]
COLUMNS = ["x", "z"]


@pytest.mark.filterwarnings("ignore::ordstat.OrdstatWarning")
@parametrize_with_checks([IntervalClassifier()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_it_is_the_formula_fit(data):
    data = data.set_index(data.index + 7).assign(n=np.arange(300) % 3)
    model = IntervalClassifier("probit", rule=FBeta("tune")).fit(
        data[COLUMNS], data.y, data.n
    )
    fit = ordstat.fit("y ~ x + z", data, "probit", weights="n", rule=FBeta("tune"))
    assert_close(model.predict_proba(data[COLUMNS]), fit.predict_proba(data))
    assert_same_table(model.predict_interval(data[COLUMNS]), fit.predict(data))


@pytest.mark.parametrize("ordered", [False, True])
def test_text_ranks_keep_their_order_and_scikit_learns_metrics_stay_right(
    ordered, data
):
    y = pd.Series(pd.Categorical.from_codes(data.y - 1, NAMES, ordered=True))
    model = IntervalClassifier(levels=None if ordered else NAMES).fit(
        data[COLUMNS], y if ordered else list(y)
    )
    expected = ordstat.fit("y ~ x + z", data).score()
    assert (model.levels_, list(model.classes_)) == (NAMES, sorted(NAMES))
    assert log_loss(list(y), model.predict_proba(data[COLUMNS])) == pytest.approx(
        expected["log_loss"]
    )
    assert interval_scorer("linear_loss")(model, data[COLUMNS], y) == pytest.approx(
        -expected["linear_loss"]
    )


def test_text_without_levels_is_sorted_with_a_warning(data):
    with pytest.warns(ordstat.OrdstatWarning, match="sorted order, a < b < c"):
        IntervalClassifier().fit(data[COLUMNS], data.g)


def test_an_ordered_response_with_a_doubtful_rank_is_never_sorted(data):
    names = ["No response", "Improved", "Cured"]
    y = pd.Series(pd.Categorical.from_codes(data.y.clip(upper=3) - 1, names, True))
    with pytest.raises(ordstat.OrdstatError, match="could be a rank"):
        IntervalClassifier().fit(data[COLUMNS], y)
    assert IntervalClassifier(levels=names).fit(data[COLUMNS], y).levels_ == names


def test_in_a_pipeline_in_a_grid_search(data):
    pipeline = make_pipeline(StandardScaler(), IntervalClassifier())
    grid = {"intervalclassifier__rule": [FBeta(0.01), FBeta(1), FBeta(50)]}
    search = GridSearchCV(pipeline, grid, scoring=interval_scorer(), cv=KFold(3)).fit(
        data[COLUMNS], data.y
    )
    assert search.best_params_ == {"intervalclassifier__rule": FBeta(1)}
    assert search.best_score_ == pytest.approx(
        ordstat.evaluate("y ~ x + z", data, scheme=KFold(3)).score["f1"]
    )
    assert (
        interval_scorer("recall", rule=FBeta(1e3))(search, data[COLUMNS], data.y) == 1
    )


def test_scorers_take_other_classifiers_and_ranks_unseen_in_training(data):
    data.loc[0, "y"] = 0
    scores = cross_val_score(
        LogisticRegression(),
        data[COLUMNS],
        data.y,
        cv=KFold(3),
        scoring=interval_scorer("rps"),
    )
    assert_close(
        -scores,
        ordstat.evaluate(
            "y ~ x + z", data, LogisticRegression(), scheme=KFold(3)
        ).scores["rps"],
    )
    with pytest.raises(ordstat.OrdstatError, match="levels="):
        interval_scorer()(
            LogisticRegression().fit(data[COLUMNS], data.g), data[COLUMNS], data.g
        )


def test_a_grid_reaches_the_options_of_ordstats_models(data):
    search = GridSearchCV(
        IntervalClassifier(), {"model__penalty": [1e6, 1]}, scoring=interval_scorer()
    )
    assert search.fit(data[COLUMNS], data.y).best_estimator_.fit_.model.penalty == 1


def test_a_scorer_does_not_count_a_missing_rank_as_a_miss(data):
    model = IntervalClassifier().fit(data[COLUMNS], data.y)
    with pytest.raises(ordstat.OrdstatError, match="y has missing values"):
        interval_scorer("recall")(model, data[COLUMNS], data.y.mask(data.x > 0))


@pytest.mark.parametrize("unit", [0.37, 40])
def test_sample_weight_may_be_fractional_or_large(unit, data):
    counts, x = 1 + data.index.to_numpy() % 3, data[["x", "z"]]
    weighted = IntervalClassifier().fit(x, data.y, sample_weight=unit * counts)
    expected = ordstat.fit("y ~ x + z", data, weights=counts).predict_proba(data)
    assert_close(weighted.predict_proba(x), expected, atol=1e-7)
