"""The marks and notes that show how each model's scores compare with its reference's."""

from collections.abc import Mapping, Sequence

from ordstat.errors import listed
from ordstat.prediction.paired_tests import TestName
from ordstat.prediction.pooled_scores import EVERY_METRIC
from ordstat.prediction.run import Run
from ordstat.report.cross_validation import correction_name


def untested_note(metrics: Sequence[str], kind: str = "tests") -> str:
    names = listed(
        EVERY_METRIC[metric].lower().replace("referred", "the share referred")
        for metric in metrics
    )
    return (
        f"The {kind} of {names} are withheld. They would not allow for chance in the training "
        "rows, and so reject too often."
    )


def mark(p_value: float) -> str:
    return "‡" if p_value < 0.01 else "†" if p_value < 0.05 else ""


def marks_note(runs: Sequence[Run], test: TestName, against: str) -> str:
    """Write the footnote that says which test the marks follow."""
    units = {run.test_units for run in runs}
    over = " or ".join(sorted(units, reverse=True))
    holm_note = "with Holm's adjustment over the models"
    if test == "corrected":
        names = [correction_name(run) for run in runs if not run.is_single]
        for unit in sorted(units - {"splits"}):
            names.append(f"the paired t test over the test {unit}")
        method = f"{' or '.join(dict.fromkeys(names))}, {holm_note}"
    elif test == "wilcoxon":
        method = f"the Wilcoxon signed-rank test over the {over}, {holm_note}"
    else:
        method = (
            f"the one-sided Wilcoxon rank-sum test over the {over}, in the direction "
            "observed and unadjusted, as in Alonso et al. (2008)"
        )
    note = f"† p < 0.05, ‡ p < 0.01 against {against}, by {method}."
    if "splits" in units and test != "corrected":
        note += (
            " The splits overlap, so this test speaks of this sample, not of new data."
        )
    return note


def reference_name(references: Mapping[str, str]) -> str:
    """Name the reference for a footnote, if every model has the same one."""
    names = set(references.values())
    return names.pop() if len(names) == 1 else "the reference"
