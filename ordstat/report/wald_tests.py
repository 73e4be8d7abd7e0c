"""The table of linear hypotheses about a fit's parameters."""

from collections.abc import Sequence

import pandas as pd

from ordstat.inference.variance.reference import JointTest
from ordstat.inference.variance.variance import Variance, Wald
from ordstat.report.estimates import (
    RowBlock,
    estimate_table,
    interval_heading,
    spread_columns,
    with_forest,
)
from ordstat.report.term_tests import caveat_notes, tests_frame
from ordstat.tables.cells import Footnote, Number, PValue
from ordstat.tables.table import PlottedTable


def wald_table(
    labels: Sequence[str],
    singly: Wald,
    joint: JointTest,
    alpha: float,
    variance: Variance,
) -> PlottedTable:
    """Tabulate each hypothesis, and give their joint test in a note.

    In the frame every statistic is Wald's, so that of one contrast is z or t squared.
    """
    estimates = pd.DataFrame(singly.columns())
    frame = pd.DataFrame({"term": labels, "df": 1})
    frame = frame.join(estimates.rename(columns={"df": "df_denominator"}))
    frame = frame.assign(statistic=frame["statistic"] ** 2, test="Wald")
    notes: list[Footnote] = ["Each estimate is the left side minus the right."]
    if len(labels) > 1:
        frame = pd.concat([frame, tests_frame([("Joint", joint)])], ignore_index=True)
        name = "chi-square" if joint.small_sample_p is None else "Wald's statistic"
        statistic, p = Number(joint.statistic, fewer=1), PValue(joint.p_value)
        notes.append((f"Jointly, {name} ", statistic, f" on {joint.df} df, ", p, "."))
        notes += caveat_notes([("the joint test", joint)])
        notes += [variance.full_note, variance.joint_note]
    else:
        notes += [*caveat_notes([(labels[0], joint)]), variance.full_note]
    blocks = [RowBlock(labels, estimates)]
    table = estimate_table(
        "Contrast",
        blocks,
        spread_columns(list(estimates), alpha),
        title="Wald tests",
        notes=tuple(filter(None, notes)),
        data=frame,
    )
    return with_forest(table, blocks, "Estimate", interval_heading(alpha))
