"""Testing each model's scores against those of its reference, on the same splits."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from ordstat.inference.variance.simultaneous import holm
from ordstat.prediction.run import Run

TestName: TypeAlias = Literal["corrected", "wilcoxon", "rank-sum"]
TESTS = ("corrected", "wilcoxon", "rank-sum")
P_VALUES = ["p_wilcoxon", "p_corrected", "p_adjusted"]
_LABELS = ["model", "reference", "metric"]
_ESTIMATES = ["difference", "conf_low", "conf_high"]


def paired_tests(
    runs: Mapping[str, Run],
    references: Mapping[str, str],
    metrics: Sequence[str],
    test: TestName,
) -> pd.DataFrame:
    """Test each model in `references` against its reference, in each metric."""
    rows = []
    for model, reference in references.items():
        run, other = runs[model], runs[reference]
        for metric in metrics:
            t = run.test(metric, other)
            if is_untested := metric in untested([run], "corrected"):
                t = replace(t, conf_low=np.nan, conf_high=np.nan, p_value=np.nan)
            if test == "corrected" and (is_untested or run.retests_rows):
                p = np.nan
            else:
                p = run.wilcoxon_p(metric, other, paired=test != "rank-sum")
            estimates = t.estimate, t.conf_low, t.conf_high
            p_values = p, t.p_value, t.p_value if test == "corrected" else p
            rows.append((model, reference, metric, *estimates, *p_values))
    frame = pd.DataFrame(rows, columns=_LABELS + _ESTIMATES + P_VALUES)
    frame = frame.astype(dict.fromkeys(_ESTIMATES + P_VALUES, float))
    if test != "rank-sum" and rows:  # the paper's test is reported as the paper ran it
        by_metric = frame.groupby("metric")["p_adjusted"]
        frame["p_adjusted"] = by_metric.transform(lambda p: holm(np.asarray(p)))
    return frame


def untested(runs: Sequence[Run], test: TestName) -> tuple[str, ...]:
    """Name the metrics in which the corrected test would reject too often.

    An interval's size does not depend on the test row's rank, and nor does a referral. They vary
    with the training rows instead, which the test misses. In a single split, so do recall and the
    error rate.
    """
    if test != "corrected":
        return ()
    is_single = any(run.is_single for run in runs)
    names = ["mean_size", "referred", *(["recall", "error_rate"] if is_single else [])]
    return tuple(name for name in names if any(name in run.metrics for run in runs))
