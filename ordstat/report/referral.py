"""The table and plot of the error rate against the share of rows referred."""

from collections.abc import Hashable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ordstat.inference.shares import share_of
from ordstat.interval_rules.losses import Loss, Losses, loss_name
from ordstat.interval_rules.referral import are_above, thresholds_for
from ordstat.prediction.scored_rows import ScoredRows
from ordstat.report.cross_validation import clusters_note, measured_on
from ordstat.report.estimates import (
    RowBlock,
    estimate_table,
    interval_column,
    interval_heading,
    number_column,
)
from ordstat.system.arrays import Floats
from ordstat.tables.cells import Footnote
from ordstat.tables.table import PlottedTable, with_plot

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TABULATED, _PLOTTED = np.arange(10) / 10, np.arange(0, 96, 2) / 100


def referral_table(
    rows: ScoredRows, losses: Losses, loss: Loss, bar: Hashable, alpha: float
) -> PlottedTable:
    frame = _curve(rows, losses, alpha, _TABULATED)
    columns = [
        number_column("Expected loss above", "threshold"),
        number_column("Decided", "n_decided", style="count"),
        number_column("Error rate", "estimate"),
        interval_column(alpha),
    ]
    if loss != "zero-one":
        columns.append(number_column("Mean loss", "mean_loss"))
    table = estimate_table(
        "Referred",
        [RowBlock([f"{share:.0%}" for share in frame["referred"]], frame)],
        columns,
        title=f"Errors against referrals, by {loss_name(loss, bar)}",
        notes=tuple(_notes(rows, loss, bar)),
        data=frame,
    )
    return with_plot(table, partial(_plot, rows, losses, alpha))


def _curve(
    rows: ScoredRows, losses: Losses, alpha: float, shares: Floats
) -> pd.DataFrame:
    by_part = map(losses.decisions, rows.parts)
    actions, risks = map(np.concatenate, zip(*by_part, strict=True))
    incurred, weights = losses.at_worst(actions, rows.bounds), rows.weighting.total
    points = []
    for threshold in dict.fromkeys(
        thresholds_for(shares, risks, weights).clip(max=risks.max())
    ):
        if len(decided := np.flatnonzero(~are_above(risks, threshold))):
            weighting = rows.weighting.take(decided)
            points.append(
                {
                    "referred": max(1 - weighting.total.sum() / weights.sum(), 0.0),
                    "threshold": threshold,
                    "n_decided": weighting.frequency.sum(),
                    **share_of(1.0 * (incurred[decided] > 0), weighting, alpha),
                    "mean_loss": np.average(incurred[decided], weights=weighting.total),
                }
            )
    return pd.DataFrame(points)


def _notes(rows: ScoredRows, loss: Loss, bar: Hashable) -> Iterator[Footnote]:
    error = "a wrong rank" if bar is None else f"the wrong side of {bar}"
    error = error if isinstance(loss, str) else "a decision that has a loss"
    yield (
        f"{measured_on(rows.run)}. The rows of highest expected loss are referred, and the "
        f"error rate is that of the rest. An error is {error}."
    )
    if not rows.bounds.are_exact:
        yield (
            "A row with a range of ranks counts at its worst, as it does for a guaranteed error "
            "rate. So the true rate is lower, if anything."
        )
    yield from clusters_note(rows.weighting)
    yield from rows.notes


def _plot(rows: ScoredRows, losses: Losses, alpha: float, ax: Any) -> "Axes":
    from ordstat.report.plots.scores import plot_referrals

    curve = _curve(rows, losses, alpha, _PLOTTED)
    return plot_referrals(curve, rows.run.heading, interval_heading(alpha), ax)
