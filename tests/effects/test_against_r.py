"""Differences of differences, trends and latent values, against emmeans and marginaleffects."""

import pandas as pd
import pytest

import ordstat
from tests.support import HERE, assert_close, reference

R = reference("effects")
DATA = pd.read_csv(HERE / "reference" / "effects.csv")
DATA["step"] = DATA.dose.rank(method="dense")
FIT = ordstat.fit("y ~ sex * land + factor(dose) + age * land + I(age^2)", DATA)
BALANCED = {"average": "balanced"}
CALLS = {
    "emmeans": {
        "latent": lambda: FIT.average_probabilities(
            at={"land": ["a", "b", "c"]}, outcome="latent", **BALANCED
        ),
        "crossed": lambda: FIT.contrasts(["sex", "land"], **BALANCED),
        "crossed_mean": lambda: FIT.contrasts(
            ["sex", "land"], outcome="mean", **BALANCED
        ),
        "even_trends": lambda: FIT.update(
            ". ~ . - factor(dose) + factor(step)"
        ).contrasts("step", pairs="trend"),
        "uneven_trends": lambda: FIT.contrasts("dose", pairs="trend"),
        "slope_gaps": lambda: FIT.contrasts(["age", "land"], **BALANCED),
    },
    "marginaleffects": {
        "crossed_rank": lambda: FIT.contrasts(["sex", "land"], outcome="rank"),
        "crossed_at_least": lambda: FIT.contrasts(["sex", "land"], at_least=4),
        "crossed_mean": lambda: FIT.contrasts(["sex", "land"], outcome="mean"),
        "slopes_at_least": lambda: FIT.margins(
            "age", at={"land": ["a", "b", "c"]}, at_least=4
        ),
        "slope_gaps_mean": lambda: FIT.contrasts(["age", "land"], outcome="mean"),
    },
}


@pytest.mark.parametrize(
    ("package", "name"),
    [(package, name) for package in CALLS for name in CALLS[package]],
)
def test_it_gives_what_r_does(package, name):
    frame, expected = CALLS[package][name]().to_frame(), R[package][name]
    # The errors of marginaleffects come from finite differences.
    tolerance = 1e-6 if package == "emmeans" else 2e-4
    assert_close(frame.estimate, expected["estimate"], 1e-5, 1e-8)
    assert_close(frame.std_error, expected["std_error"], tolerance)


def test_the_joint_test_is_that_of_emmeans_and_of_the_coefficients():
    found = FIT.contrasts(["sex", "land"], pairs="all").to_frame().p_interaction
    by_hand = FIT.wald_test(list(FIT.params.filter(regex="sex.*land").index)).to_frame()
    assert_close(found, [by_hand.p_value.iloc[-1]] * 3)
    assert_close(found[0], R["emmeans"]["joint_p"], 5e-3)  # it rounds its statistic
