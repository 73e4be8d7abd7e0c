import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ordstat
from ordstat import Coverage, OrdstatError, OrdstatWarning
from ordstat.data.ranks.bounds import Ranks
from ordstat.interval_rules.calibration import CalibrationRows
from ordstat.interval_rules.coverage import CalibratedCoverage
from tests.support import assert_identical, expanded, flat, proportional_odds

FIT = ordstat.fit("y ~ x + z + u", proportional_odds(300, 7))


@given(
    st.lists(st.integers(0, 9), min_size=2, max_size=9).filter(any),
    st.floats(0.001, 0.6),
)
def test_each_interval_is_the_best_around_the_mode_at_its_price(counts, price):
    p, k = np.array(counts) / sum(counts), len(counts)
    mode = int(np.argmax(counts))
    best = max(
        p[a : b + 1].sum() - price * (b - a + 1)
        for a in range(mode + 1)
        for b in range(mode, k)
    )
    found = CalibratedCoverage(Coverage(), (price,) * k, 1).intervals(p[None])
    assert found.lower[0] <= mode <= found.upper[0]
    assert found.probability[0] - price * found.sizes[0] == pytest.approx(best)


@pytest.mark.parametrize("n", [9, 30, 500])
def test_coverage_is_exactly_what_theory_says_even_for_a_wrong_model(n):
    """Leaving each of n + 1 rows out in turn covers ceil(0.9 (n + 1)) of them."""
    rng = np.random.default_rng(n)
    proba, ranks = (
        -np.sort(-rng.dirichlet(np.ones(12), n + 1)),
        rng.integers(1, 12, n + 1),
    )
    covered = 0
    for row in range(n + 1):
        rest = (
            np.delete(proba, row, 0),
            Ranks.exactly(np.delete(ranks, row)),
            np.ones(n),
        )
        found = (
            Coverage(0.9)
            .calibrated(CalibrationRows(*rest), range(12), is_held_out=True)
            .intervals(proba[[row]])
        )
        covered += found.lower[0] <= ranks[row] <= found.upper[0]
    assert covered == np.ceil(0.9 * (n + 1) - 1e-9)


@pytest.mark.parametrize("level", [0.6, 0.9])
def test_calibrated_fits_cover_without_waste(level):
    test = proportional_odds(4000, 7, seed=1)
    fits = [
        FIT.calibrate(proportional_odds(500, 7, seed), Coverage(level))
        for seed in range(2, 14)
    ]
    assert np.mean([fit.score(test)["recall"] for fit in fits]) == pytest.approx(
        level, abs=0.02
    )
    assert "calibrated on 500 rows held out" in flat(fits[0].summary(test))
    assert_identical(fits[0].params, FIT.params)
    assert FIT.rule == ordstat.FBeta(1)
    assert_identical(
        pickle.loads(pickle.dumps(fits[0])).predict(test), fits[0].predict(test)
    )


def test_by_rank_covers_a_rare_rank():
    def rare(n, seed):
        data = proportional_odds(n, 20, seed)
        return data.assign(y=np.searchsorted([10, 11], data.y))

    fit, calibration, test = (
        ordstat.fit("y ~ x + z", rare(500, 0)),
        rare(6000, 1),
        rare(8000, 2),
    )
    middle = test[test.y == 1]
    assert fit.calibrate(calibration, Coverage(0.8)).score(middle)["recall"] < 0.5
    assert (
        fit.calibrate(calibration, Coverage(0.8, by_rank=True)).score(middle)["recall"]
        > 0.75
    )


def test_weights_equal_repeated_rows():
    table = proportional_odds(60, 7, seed=3).assign(n=np.arange(60) % 4)
    assert (
        FIT.calibrate(table, weights="n").rule
        == FIT.calibrate(expanded(table, "n")).rule
    )


def test_without_held_out_rows_it_says_that_it_is_approximate():
    test = proportional_odds(4000, 7, seed=1)
    with pytest.warns(OrdstatWarning, match="approximate"):
        fit = FIT.update(rule=Coverage(0.8))
    assert fit.score(test)["recall"] == pytest.approx(0.8, abs=0.05)
    assert "The coverage is approximate" in flat(fit.summary())
    with pytest.warns(OrdstatWarning, match="approximate"):
        assert FIT.score(test, Coverage(0.8))["recall"] == pytest.approx(0.8, abs=0.05)
    result = ordstat.evaluate(fit)
    assert result.score["recall"] == pytest.approx(0.8, abs=0.05)
    baseline = result.summary().tables[2].to_frame().iloc[-1]
    assert baseline["Recall"] >= 0.8


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (
            lambda new: FIT.calibrate(new[:8]),
            "at least 9 calibration rows, but there are 8",
        ),
        (lambda new: FIT.calibrate(new[:30], Coverage(by_rank=True)), "rows of rank 1"),
        (lambda new: FIT.calibrate(proportional_odds(300, 7)), "include training rows"),
        (lambda new: FIT.calibrate(new, ordstat.FBeta()), "Coverage"),
        (lambda new: ordstat.decide([[0.5, 0.5]], Coverage()), "has to be calibrated"),
        (
            lambda new: ordstat.decide([[0.5, 0.5]], FIT.calibrate(new).rule),
            "for 7 ranks",
        ),
        (lambda new: Coverage(90), "level"),
    ],
)
def test_bad_use(call, words):
    with pytest.raises(OrdstatError, match=words):
        call(proportional_odds(100, 7, seed=1))


@pytest.mark.filterwarnings("ignore:The coverage is approximate")
def test_calibration_keeps_the_fits_level_and_stays_with_its_model(data):
    rule = Coverage(0.8, by_rank=True)
    sure = ordstat.fit("y ~ x", data, rule=rule, levels=range(1, 6)).calibrate(
        proportional_odds(seed=1)
    )
    assert sure.rule.asked == rule
    assert "No row has the rank 5" in sure.rule.note.text
    assert "approximate" in ordstat.fit("y ~ z", data, rule=sure.rule).rule.note.text


def test_independent_tables_of_counts_are_held_out():
    tables = [
        proportional_odds(100, seed=s)
        .value_counts(["y", "g"])
        .sort_index()
        .reset_index(name="n")
        for s in range(30)
    ]
    fit = ordstat.fit("y ~ g", tables[0], weights="n")
    assert {fit.score(table).name for table in tables[1:]} == {"held-out"}


def test_a_few_training_rows_in_single_precision_are_noticed(data):
    mixed = pd.concat(
        [proportional_odds(seed=1), data[:25].astype({"x": "float32"})],
        ignore_index=True,
    )
    with pytest.raises(ordstat.OrdstatError, match="include training rows"):
        ordstat.fit("y ~ x", data).calibrate(mixed)
