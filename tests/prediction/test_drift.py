"""Next month's file: values in other units, and levels that the model never saw."""

import numpy as np
import pandas as pd
import pytest

import ordstat
from ordstat.errors import DataError, DataWarning, OptionError
from tests.support import assert_same_table, said, with_gaps


def stones(n=300, seed=0):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {"depth": rng.normal(62, 1.5, n), "width": rng.normal(57, 2, n)}
    )
    rows = rows.assign(lab=rng.choice(["a", "b"], n), code=rng.integers(1, 4, n))
    rows["day"] = pd.Timestamp("2026-01-01") + pd.to_timedelta(
        rng.integers(28, size=n), "D"
    )
    return rows.assign(
        y=np.digitize(rows.depth - 62 + rng.logistic(size=n), [-2, 0, 2])
    )


FIT, NEW = ordstat.fit("y ~ depth + width + lab", stones()), stones(seed=1)
IN_OTHER_UNITS = NEW.assign(depth=NEW.depth / 100)


@pytest.fixture(params=["fitted", "loaded"])
def fit(request, tmp_path):
    if request.param == "fitted":
        return FIT
    FIT.save(tmp_path / "m")
    return ordstat.load(tmp_path / "m")


@pytest.mark.parametrize(
    "name",
    ["predict", "predict_proba", "augment", "probabilities", "score", "calibrate"],
)
def test_other_units_are_refused_unless_they_are_meant(fit, name):
    with pytest.raises(
        DataError, match="In 300 of 300 rows, depth is far.*extrapolate=True"
    ):
        getattr(fit, name)(IN_OTHER_UNITS)
    assert said(lambda: getattr(fit, name)(IN_OTHER_UNITS, extrapolate=True))[1] == []


def test_a_test_of_the_model_on_such_rows_warns(fit):
    with pytest.warns(DataWarning, match="depth is far outside the training range"):
        fit.summary(IN_OTHER_UNITS)


def test_a_few_far_values_are_flagged_by_name(fit):
    low, high = stones().depth.agg(["min", "max"])
    new = NEW.copy()
    new.loc[:3, "depth"] = [
        high + 0.9 * (high - low),
        high + 1.4 * (high - low),
        0,
        np.nan,
    ]
    new.loc[2:4, "width"] = 570
    found, warnings = said(lambda: fit.augment(new))
    assert found.outside.dropna().to_dict() == {
        1: "depth",
        2: "depth, width",
        4: "width",
    }
    assert len(warnings) == 2
    assert found.lower.count() == 299
    assert fit.augment(NEW).outside.isna().all()


def test_it_takes_most_of_twenty_rows_to_refuse():
    for far, others in ((19, 0), (10, 10)):
        with pytest.warns(DataWarning, match="depth is far"):
            FIT.predict(pd.concat([IN_OTHER_UNITS[:far], NEW[:others]]))
    with pytest.raises(DataError, match="In 11 of 20 rows"):
        FIT.predict(pd.concat([IN_OTHER_UNITS[:11], NEW[:9]]))


def test_dates_grids_groups_and_codes_are_never_far():
    rows = stones().assign(id=np.arange(300) // 10)
    fit = ordstat.fit("y ~ depth + I(day.dt.day) + (1 | id)", rows)
    later = NEW.assign(day=NEW.day + pd.Timedelta(days=300), id=10**6)
    assert said(lambda: fit.predict(later, random="marginal"))[1] == []
    assert said(lambda: FIT.average_probabilities(at={"depth": range(30)}))[1] == []
    coded = NEW.assign(depth=NEW.depth.where(NEW.index < 50, 999))
    for impute in (None, 2):
        fit = ordstat.fit(
            "y ~ na_if(depth, 999) + width", with_gaps(rows, "depth"), impute=impute
        )
        assert fit.augment(coded).outside.isna().all()


def test_the_range_is_in_round_numbers():
    with pytest.raises(DataError, match="which was about 57 to 67"):
        FIT.predict(IN_OTHER_UNITS)


def test_dask_rows_are_checked_too():
    dd = pytest.importorskip("dask.dataframe")
    for action in (FIT.score, lambda rows: FIT.predict(rows).compute()):
        with pytest.raises(DataError, match="depth is far"):
            action(dd.from_pandas(IN_OTHER_UNITS, 2))
    new = NEW.assign(lab=NEW.lab.where(NEW.index > 0, "z"))
    with pytest.warns(DataWarning, match="leave out 1 row"):
        found = FIT.score(dd.from_pandas(new, 2), unseen="missing")
    assert found.to_dict() == pytest.approx(FIT.score(new[1:]).to_dict())


@pytest.mark.parametrize(
    "term",
    [
        "lab",
        "kind",
        "factor(code)",
        "lab * depth",
        "paste(lab, code)",
        "interaction(lab, code)",
        "factor(code + 1)",
        'relevel(lab, "b")',
        "C(lab, Sum)",
    ],
)
def test_one_unseen_level_need_not_stop_the_other_rows(term):
    rows, new = stones(), NEW.copy()
    new.loc[7, ["lab", "code"]] = "z", 9
    fit = ordstat.fit(
        f"y ~ depth + {term}", rows.assign(kind=rows.lab.astype("category"))
    )
    new = new.assign(kind=new.lab.astype("category"))
    with pytest.raises(DataError, match='in 1 row.*pass unseen="missing"'):
        fit.predict(new)
    found = fit.augment(new, unseen="missing")
    assert list(found.index[found.lower.isna()]) == [7]
    assert found.lab[7] == "z"
    assert_same_table(
        fit.predict(new, unseen="missing").drop(7), fit.predict(new.drop(7))
    )


def test_a_fit_that_imputes_averages_over_an_unseen_level():
    fit = ordstat.fit("y ~ depth + lab", with_gaps(stones(), "lab"), impute=2)
    assert_same_table(
        fit.predict_proba({"depth": [62], "lab": ["z"]}, unseen="missing"),
        fit.predict_proba({"depth": [62], "lab": [None]}),
    )
    with pytest.raises(OptionError, match='Choose "error" or "missing"'):
        fit.predict(NEW, unseen="drop")


def test_a_column_that_moved_or_was_recoded_draws_a_warning():
    with pytest.warns(
        DataWarning, match="In 300 of 300 rows, depth is outside the training"
    ):
        FIT.predict(NEW.assign(depth=NEW.depth / 100 + 50))
    with pytest.warns(DataWarning, match="In 300 of 300 rows, lab has a level"):
        FIT.predict(NEW.assign(lab="z"), unseen="missing")
