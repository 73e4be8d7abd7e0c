"""Tests and intervals of prediction scores hold their level."""

import runpy
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ordstat import (
    CrossTesting,
    CrossValidation,
    evaluate,
)
from ordstat.models import Cumulative
from tests.results.test_evaluation import each_scheme
from tests.support import HERE, proportional_odds

SIMULATION = runpy.run_path(HERE.parent / "examples" / "false_positives.py")


@each_scheme
def test_permutation_p_values_are_uniform_on_noise(scheme):
    """With three shuffles, an exact test gives each of four p-values equally often."""
    rng, counts = np.random.default_rng(0), Counter()
    for _ in range(120):
        noise = {"y": np.arange(30) % 3, "x": rng.normal(size=30)}
        result = evaluate("y ~ x", noise, Cumulative(penalty=1), scheme=scheme)
        counts[result.permutation_test(3, metric="log_loss").pvalue] += 1
    assert all(
        abs(counts[p] - 30) <= 3 * np.sqrt(120 * 0.25 * 0.75)
        for p in (0.25, 0.5, 0.75, 1)
    )


@pytest.mark.parametrize("scheme", [CrossValidation(), CrossTesting()])
def test_the_scores_interval_covers_its_expectation(scheme):
    results = (
        evaluate("y ~ x + z", proportional_odds(120, 4, seed), scheme=scheme)
        for seed in range(100)
    )
    f1 = pd.DataFrame(
        result.summary().tables[0].to_frame().iloc[0] for result in results
    )
    expected = f1["Estimate"].mean()
    assert (
        (f1["95% CI low"] < expected) & (expected < f1["95% CI high"])
    ).mean() >= 0.89


@pytest.mark.parametrize(
    "name",
    [
        "One holdout",
        "20 holdouts",
        "10-fold cross-validation",
        "Cross-testing",
        "Vagel's variant",
    ],
)
def test_equal_models_are_seldom_called_different(name):
    samples = 60 if name == "20 holdouts" else 150
    rates = SIMULATION["rejection_rates"](
        SIMULATION["SCHEMES"][name], samples, rows=150
    )
    assert (
        rates["p_corrected"][["f1", "linear_loss", "log_loss"]].max()
        <= stats.binom.ppf(0.99, samples, 0.05) / samples
    )
    if name == "20 holdouts":
        assert rates["p_wilcoxon"]["f1"] > 0.3
