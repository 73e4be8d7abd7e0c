"""A cluster on both sides of any split is warned of, and noted in the summary."""

import numpy as np
import pytest
from sklearn.model_selection import GroupKFold, KFold

import ordstat
from ordstat import CrossTesting, CrossValidation, Holdout, OrdstatWarning
from ordstat.models import SVM
from tests.spies import Spy
from tests.support import flat, proportional_odds

BOTH_SIDES = "on both sides"
GRID = {"penalty": [0, 10]}


def schools(first=0, seed=0):
    data = proportional_odds(240, seed=seed)
    return data.assign(school=first + data.index % 40, day=data.index // 40)


@pytest.fixture(scope="module")
def fit():
    return ordstat.fit("y ~ x + z", schools()).robust("school")


CUTTING = {
    "drawn": CrossValidation(3),
    "splitter": KFold(3),
    "pairs": [(np.arange(120), np.arange(120, 240))],
    "other groups": CrossValidation(3, groups="day"),
    "marked rows": Holdout(test=np.arange(240) < 50),
    "test table": Holdout(test=schools(30, 1)),
    "folds of the test set": CrossTesting(test=np.arange(240) % 40 < 20),
}
WHOLE = {
    "usual": None,
    "grouped": CrossValidation(GroupKFold(3), groups="school"),
    "pairs": list(GroupKFold(3).split(schools(), groups=schools().school)),
    "marked rows": Holdout(test=np.arange(240) % 40 < 10),
    "test table": Holdout(test=schools(40, 1)),
    "test table without them": Holdout(test=schools(0, 1).drop(columns="school")),
}


@pytest.mark.parametrize("name", CUTTING)
def test_schemes_that_cut_clusters(name, fit):
    plain = ordstat.fit("y ~ x", schools())
    for call in (
        lambda: ordstat.evaluate(fit, scheme=CUTTING[name]),
        lambda: ordstat.compare(
            {"plain": plain, "clustered": fit}, scheme=CUTTING[name]
        ),
    ):
        with pytest.warns(
            OrdstatWarning, match='clusters of school on both.*groups="school"'
        ):
            result = call()
        assert flat(result.summary()).count(BOTH_SIDES) == 1


@pytest.mark.parametrize("name", WHOLE)
def test_schemes_that_keep_them_whole_are_quiet(name, fit):
    assert BOTH_SIDES not in flat(ordstat.evaluate(fit, scheme=WHOLE[name]).summary())


@pytest.mark.parametrize("option", ["test", "pairs"])
def test_your_own_whole_splits_are_tuned_and_tested_by_cluster(option, fit):
    def summary(**groups):
        scheme = (
            Holdout(test=np.arange(240) % 40 < 10, **groups)
            if option == "test"
            else CrossValidation(WHOLE["pairs"], **groups)
        )
        return ordstat.evaluate(fit, scheme=scheme, grid=GRID).summary()

    for found, expected in zip(
        summary().tables, summary(groups="school").tables, strict=True
    ):
        assert str(found) == str(expected)


def test_each_fits_clusters_are_checked(fit):
    with pytest.warns(OrdstatWarning, match="only 6 clusters"):
        by_day = fit.robust("day")
    with pytest.warns(OrdstatWarning, match="6 clusters of day"):
        ordstat.compare({"school": fit, "day": by_day})


def test_inner_folds_that_follow_other_groups(fit):
    halves = np.arange(240) % 40 < 10
    scheme = Holdout(test=halves, groups=np.where(halves, -1, schools().day))
    with pytest.warns(OrdstatWarning, match="Tuning puts rows of 30 clusters"):
        ordstat.evaluate(fit, scheme=scheme, grid=GRID)


@pytest.mark.parametrize(
    "options", [{"grid": GRID}, {"rule": ordstat.FBeta("tune")}], ids=["grid", "rule"]
)
def test_tuning_before_the_clusters_were_known(options, tmp_path):
    tuned = ordstat.fit("y ~ x + z", schools(), **options)
    with pytest.warns(OrdstatWarning, match=r"both sides.*\.update\(\)"):
        late = tuned.robust("school")
    assert BOTH_SIDES in flat(late.summary())
    again = late.update()
    assert BOTH_SIDES not in flat(again.summary())
    again.save(tmp_path / "model", rows=True)
    ordstat.load(tmp_path / "model").robust("school")


def test_tuning_keeps_known_clusters_whole(fit, spied):
    fit.update("y ~ school", model=Spy(), rule=ordstat.FBeta("tune"))
    folds = [entry for entry in spied if entry["tested"] is not None]
    assert [set(f["trained"]) & set(f["tested"]) for f in folds] == [set()] * 5


def test_a_model_with_folds_of_its_own(fit):
    with pytest.warns(OrdstatWarning, match="tunes or calibrates itself"):
        machine = fit.update(model=SVM(C=1, gamma=0.1))
    assert BOTH_SIDES in flat(machine.summary(schools(40, 1)))


def test_calibration_on_training_clusters(fit):
    plain, overlapping = ordstat.fit("y ~ x + z", schools()), schools(30, 1)
    for call in (
        lambda: fit.calibrate(overlapping),
        lambda: plain.calibrate(overlapping).robust("school"),
    ):
        with pytest.warns(OrdstatWarning, match="10 clusters of school.*calibration"):
            calibrated = call()
        assert BOTH_SIDES in flat(calibrated.summary(schools(80, 2)))
    assert BOTH_SIDES not in flat(fit.calibrate(schools(40, 1)).summary(schools(80, 2)))


def test_held_out_rows_from_training_clusters(fit):
    new = schools(30, 1)
    for call in (lambda: fit.summary(new), lambda: fit.triage(3, new)):
        with pytest.warns(OrdstatWarning, match="10 clusters of school"):
            assert BOTH_SIDES in flat(call())
    with pytest.warns(OrdstatWarning, match="10 clusters of school"):
        fit.score(new)
    assert fit.score(schools(40, 1)).name == "held-out"


def test_a_leak_in_calibration_is_remembered_by_a_saved_model(fit, tmp_path):
    with pytest.warns(OrdstatWarning, match=BOTH_SIDES):
        fit.calibrate(schools(30, 1)).save(tmp_path / "model", rows=True)
    assert BOTH_SIDES in flat(ordstat.load(tmp_path / "model").summary(schools(80, 2)))


def test_test_rows_from_the_calibrations_clusters(fit):
    with pytest.warns(OrdstatWarning, match="in calibration, and in testing"):
        fit.calibrate(schools(40, 1)).score(schools(40, 2))
