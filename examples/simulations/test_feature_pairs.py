"""Each pair of features recovers the truth in a smaller sample than is reported, or refuses."""

import runpy

import pytest

from tests.test_examples import EXAMPLES

pytest.importorskip("dask.dataframe")

PAIRS = runpy.run_path(EXAMPLES / "feature_pairs.py")
ROWS, MOST_ERRORS = 6000, 4
QUESTIONS = PAIRS["QUESTIONS"][:-1]  # saving would cross-validate each fit
STEPS, MIXED = {"transitions", "missed visits"}, {"random", "crossed"}
SAMPLED = {"weights", "survey"}
# A question is refused if the pair has a feature from each of some rule's sets.
REFUSED = {
    "fit": [
        (
            {"lasso"},
            {"shaped", "auto", "smooth", "missed visits", "adjacent", "scale", *MIXED},
        ),
        ({"partitions"}, {"auto", "smooth", "lasso", "impute", "crossed", *STEPS}),
        ({"ranges"}, {"impute"}),
        (STEPS, {"ranges", "impute", "survey", *MIXED}),
        ({"crossed"}, {"clusters", *SAMPLED}),
    ],
    "treatment_effects": [
        ({"partitions"},),
        ({"ranges", *MIXED, *STEPS}, {"auto", "lasso", "continuous"}),
    ],
    "coverage": [({"partitions", *SAMPLED},)],
    "referral": [({"partitions"},)],
    "simulate": [({"ranges"}, {"clusters", "survey"}), (STEPS, {"clusters"})],
}


def to_refuse(pair):
    questions = {
        question
        for question, rules in REFUSED.items()
        if any(all(pair & each for each in rule) for rule in rules)
    }
    return {"fit"} if "fit" in questions else questions


@pytest.mark.parametrize(
    "pair",
    [pair for pair in PAIRS["pairs"]() if pair not in PAIRS["SLOW"]],
    ids=PAIRS["name_of"],
)
def test_a_pair_recovers_the_truth_or_refuses(pair):
    answers = PAIRS["answers"](pair, ROWS, QUESTIONS, seed=1)
    is_refused = answers.refusal.notna()
    assert set(answers.question[is_refused]) == to_refuse(pair)
    assert (answers.z[~is_refused].abs() < MOST_ERRORS).all(), answers.to_string()


@pytest.mark.parametrize(
    "feature", ["shaped", "smooth", "ranges", "impute", "scale", "weights", "adjacent"]
)
def test_a_fit_that_ignored_a_feature_would_be_caught(feature):
    answers = PAIRS["answers"](
        frozenset([feature]), ROWS, QUESTIONS[:4], ignored=feature
    )
    assert answers.z.abs().max() > MOST_ERRORS
