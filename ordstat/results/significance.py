"""Testing each model against its reference, and the marks that show the result."""

from collections.abc import Mapping, Sequence
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from ordstat.decision.scores import METRICS
from ordstat.errors import listed
from ordstat.inference.multiple import holm
from ordstat.results.reports.scheme import correction_name
from ordstat.results.run import Run

TestName: TypeAlias = Literal["corrected", "wilcoxon", "rank-sum"]
TESTS = ("corrected", "wilcoxon", "rank-sum")
_COLUMNS = [
    "model",
    "reference",
    "metric",
    "difference",
    "conf_low",
    "conf_high",
    "p_wilcoxon",
    "p_corrected",
    "p_adjusted",
]


def paired_tests(
    runs: Mapping[str, Run],
    references: Mapping[str, str],
    metrics: Sequence[str],
    test: TestName,
) -> pd.DataFrame:
    """One row for each model in `references` and each metric."""
    rows = []
    for model, reference in references.items():
        run, other = runs[model], runs[reference]
        for metric in metrics:
            t = run.test(metric, other)
            wilcoxon = run.rank_sum_p if test == "rank-sum" else run.signed_rank_p
            p = wilcoxon(metric, other)
            chosen = t.p_value if test == "corrected" else p
            rows.append(
                (
                    model,
                    reference,
                    metric,
                    t.estimate,
                    t.conf_low,
                    t.conf_high,
                    p,
                    t.p_value,
                    chosen,
                )
            )
    frame = pd.DataFrame(rows, columns=_COLUMNS).astype(
        dict.fromkeys(_COLUMNS[3:], float)
    )
    if test != "rank-sum" and rows:  # the paper's test is reported as the paper ran it
        by_metric = frame.groupby("metric")["p_adjusted"]
        frame["p_adjusted"] = by_metric.transform(lambda p: holm(np.asarray(p)))
    return frame


def unmarked(runs: Sequence[Run], test: TestName) -> tuple[str, ...]:
    """Metrics in which the corrected test would call equal models different too often.

    Size never meets a test row's rank, so it varies with the training rows instead,
    which the test misses. In a single split, recall inherits that from size.
    """
    if test != "corrected":
        return ()
    return (
        ("mean_size", "recall")
        if any(run.is_single for run in runs)
        else ("mean_size",)
    )


def unmarked_note(metrics: Sequence[str]) -> str:
    names = listed(METRICS[metric].lower() for metric in metrics)
    return (
        f"No marks for {names}: chance in the training rows is not allowed for there, so "
        "the tests describe this sample only."
    )


def mark(p_value: float) -> str:
    return "‡" if p_value < 0.01 else "†" if p_value < 0.05 else ""


def marks_note(runs: Sequence[Run], test: TestName, against: str) -> str:
    """The footnote that says which test the marks follow."""
    units = {
        ("rows" if run.groups is None else "groups") if run.is_single else "splits"
        for run in runs
    }
    over = " or ".join(sorted(units, reverse=True))
    overlap = "splits" in units
    if test == "corrected":
        names = list(
            dict.fromkeys(correction_name(run) for run in runs if not run.is_single)
        )
        names += [
            f"the paired t test over the test {unit}"
            for unit in sorted(units - {"splits"})
        ]
        method = f"{' or '.join(names)}, with Holm's adjustment over the models"
    elif test == "wilcoxon":
        method = (
            f"the Wilcoxon signed-rank test over the {over}, with Holm's adjustment "
            "over the models"
        )
    else:
        method = (
            f"the one-sided Wilcoxon rank-sum test over the {over}, in the direction "
            "observed and unadjusted, as in Alonso et al. (2008)"
        )
    caution = (
        " The splits overlap, so this test speaks of this sample, not of new data."
    )
    return (
        f"† p < 0.05, ‡ p < 0.01 against {against}, by "
        f"{method}.{caution * (overlap and test != 'corrected')}"
    )
