"""The tables of a prediction model's validation, and of its predictors' importance."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from ordstat.models.fitted import FittedModel
from ordstat.options import checked
from ordstat.pipeline.validation import Validation
from ordstat.results.reports.inline import (
    p_cell,
    with_interval,
)
from ordstat.results.reports.labels import Labels
from ordstat.results.reports.model import interval_heading
from ordstat.tables.cells import Cell, Note, Number
from ordstat.tables.table import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MEASURES = {
    "concordance": "Concordance",
    "somers_d": "Somers' D",
    "rps": "Ranked probability score",
    "calibration_slope": "Calibration slope",
    "calibration_intercept": "Calibration intercept",
}
_LOSSES = {"rps": "ranked probability score", "log_loss": "log loss"}


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class PlottedTable(Table):
    """A table that also has a figure."""

    _draw: Callable[[Any], "Axes"]

    @checked
    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw a validation's calibration curves, or the importance of each predictor.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw; by default, a new figure.

        Returns
        -------
        Axes
            The plot.

        Examples
        --------
        >>> import ordstat
        >>> from matplotlib import pyplot
        >>> anes = ordstat.datasets.load("anes")
        >>> ax = ordstat.fit("PID ~ age + selfLR", anes).validate(resamples=20).plot()
        >>> ax.get_title()
        'Calibration: corrected for optimism'
        >>> pyplot.close(ax.figure)
        """
        return self._draw(ax)


def validation_table(
    found: Validation,
    fitted: FittedModel,
    heading: str,
    notes: Sequence[Note],
    alpha: float,
    labels: Labels,
) -> PlottedTable:
    frame = found.measures
    steps = [name for name in ("apparent", "optimism") if name in frame]
    rows: tuple[tuple[Cell, ...], ...] = tuple(
        (
            _MEASURES[row["measure"]],
            *(Number(row[name]) for name in steps),
            with_interval(row),
        )
        for row in frame.to_dict("records")
    )
    last = f"{'Corrected' if steps else 'Estimate'} ({interval_heading(alpha)})"
    ranks = [labels.rank(fitted, rank) for rank in fitted.levels.labels]
    kind = "Bootstrap" if steps else "Held-out"
    return PlottedTable(
        ("Measure", *(name.capitalize() for name in steps), last),
        rows,
        title=f"{kind} validation of the model for {labels.response(fitted)}",
        notes=(*notes, *_definitions(found)),
        data=frame,
        _draw=partial(_plot_calibration, found.points, ranks, heading),
    )


def _definitions(found: Validation) -> Iterator[str]:
    yield (
        "The concordance is the share of pairs of unequal rank that the model puts in order, "
        "and Somers' D is twice that less 1. The ranked probability score is summed over the "
        "cuts between ranks; lower is better."
    )
    yield (
        f"Calibration is on the {found.link} scale. A slope under 1 means that predictions are "
        "too extreme. The intercept is for a slope of 1, and is above 0 if the true ranks are "
        "higher than predicted."
    )
    if found.measures[["estimate", "conf_low"]].isna().any(axis=None):
        yield (
            "An estimate or interval is missing where the predictions do not vary, order the "
            "ranks perfectly, or are for too few independent rows."
        )


def _plot_calibration(
    points: pd.DataFrame, ranks: list[str], heading: str, ax: Any
) -> "Axes":
    from ordstat.plots.predictions import plot_calibration

    return plot_calibration(points, ranks, heading, ax)


def importance_table(
    frame: pd.DataFrame,
    metric: str,
    notes: Sequence[Note],
    alpha: float,
    labels: Labels,
) -> PlottedTable:
    names, records = list(map(labels.variable, frame["term"])), frame.to_dict("records")
    meaning = (
        f"The increase in the mean {_LOSSES[metric]} when a predictor takes its values from "
        "other rows at random. Predictors that are correlated can stand in for each other, "
        "and then each may seem to matter little."
    )
    gaps = (
        "An increase is n/a if the predictor does not vary in these rows, or if other rows' "
        "values leave a term of the model undefined."
    )
    interval = interval_heading(alpha)
    lines = frame.assign(label=names, heading="", is_reference=False)
    return PlottedTable(
        ("Predictor", f"Increase ({interval})", "p"),
        tuple(
            (name, with_interval(row), p_cell(row["p_value"]))
            for name, row in zip(names, records, strict=True)
        ),
        title="Permutation importance",
        notes=(meaning, *notes, *[gaps] * frame["estimate"].hasnans),
        data=frame,
        _draw=partial(
            _plot_importance, lines, f"Increase in {_LOSSES[metric]}, {interval}"
        ),
    )


def _plot_importance(lines: pd.DataFrame, label: str, ax: Any) -> "Axes":
    from ordstat.plots.coefficients import plot_forest

    return plot_forest(lines, label, False, ax)
