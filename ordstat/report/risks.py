"""The decision curve and the calibration of predicted risks."""

import math
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ordstat.analysis.fitted_analysis import FittedAnalysis
from ordstat.analysis.random_effects import Random
from ordstat.data.weights import weighted_quantiles
from ordstat.errors import OptionError, counted
from ordstat.models.fitted_model import FittedModel
from ordstat.prediction.cross_validation import run_of
from ordstat.prediction.risks import (
    Risks,
    calibration_curve,
    event_position,
    net_benefits,
)
from ordstat.prediction.scored_rows import ScoredRows, scored_rows
from ordstat.report.cross_validation import clusters_note, measured_on
from ordstat.report.estimates import (
    RowBlock,
    estimate_table,
    interval_column,
    interval_heading,
    number_column,
)
from ordstat.report.labels import Labels
from ordstat.report.scores import plot_calibration
from ordstat.system.options import as_list, check_count, check_number
from ordstat.tables.cells import Footnote
from ordstat.tables.table import PlottedTable, with_plot

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STEPS, _MOST_STEPS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1), 10
_POINTS_A_CURVE = 90
_BINS, _AXIS_ENDS = 50, (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0)


def read_thresholds(given: Any) -> list[float] | None:
    if given is None:
        return None
    if not (thresholds := as_list(given)):
        raise OptionError("thresholds needs some risks, such as [0.1, 0.2, 0.3].")
    for threshold in thresholds:
        check_number("thresholds", threshold, above=0, below=1)
    return sorted(set(map(float, thresholds)))


def _usual_thresholds(risks: Risks) -> list[float]:
    """Return up to ten round thresholds, which reach past nearly all the risks."""
    top = weighted_quantiles(risks.risks, risks.weighting.frequency, 0.99)
    step = next(each for each in _STEPS if each * _MOST_STEPS >= top)
    count = max(math.ceil(top / step), 2)
    return [round(k * step, 3) for k in range(1, count + 1) if k * step < 0.95]


def _event(fitted: FittedModel, at_least: Any, labels: Labels) -> str:
    label = fitted.levels.label_of(at_least)
    beyond = "" if label == fitted.levels.labels[-1] else " or higher"
    return f"{labels.response(fitted)}: {labels.rank(fitted, label)}{beyond}"


def decision_table(
    rows: ScoredRows,
    fitted: FittedModel,
    at_least: Any,
    asked: list[float] | None,
    name: str | None,
    alpha: float,
    labels: Labels,
) -> PlottedTable:
    risks, event = Risks.of(rows, fitted, at_least), _event(fitted, at_least, labels)
    thresholds = asked or _usual_thresholds(risks)
    frame = net_benefits(risks, thresholds, alpha)
    columns = [
        number_column("Share treated", "treated"),
        number_column("Net benefit", "estimate"),
        interval_column(alpha),
        number_column("Treating all", "treat_all"),
    ]
    table = estimate_table(
        "Threshold",
        [RowBlock([f"{100 * each:.6g}%" for each in thresholds], frame)],
        columns,
        title=f"Decision curve for {event}",
        notes=tuple(_notes(rows, risks)),
        data=frame,
    )
    is_a_range = asked is not None and len(asked) > 1
    span = thresholds[0] / (1 if is_a_range else 10), thresholds[-1]
    names = name, _event(fitted, at_least, Labels({})), event
    return with_plot(table, partial(_plot_decisions, risks, span, names, alpha))


def _notes(rows: ScoredRows, risks: Risks) -> Iterator[Footnote]:
    yield (
        "A row is treated if its predicted risk reaches the threshold. The net benefit is the "
        "share of true positives, less that of false positives times the threshold's odds. "
        "Treating nobody has a net benefit of 0."
    )
    yield f"{measured_on(rows.run)}, with {counted(risks.n_events, 'event')}."
    yield from clusters_note(rows.weighting)
    yield from rows.notes


def _plot_decisions(
    risks: Risks,
    span: tuple[float, float],
    names: tuple[str | None, str, str],
    alpha: float,
    ax: Any,
) -> "Axes":
    from ordstat.report.plots.risks import plot_decisions

    curve = net_benefits(risks, list(np.linspace(*span, _POINTS_A_CURVE)), alpha)
    return plot_decisions(curve, *names, interval_heading(alpha), ax)


def plot_any_calibration(
    fit: FittedAnalysis,
    rows: tuple[Any, Any, Random],
    at_least: Any,
    bins: int | None,
    alpha: float | None,
    labels: Labels,
    ax: Any,
) -> "Axes":
    """Draw one smooth curve, or every cut's in bins. `rows` has data=, weights= and random=."""
    fitted, (data, weights, random) = fit.fitted, rows
    if at_least is None:
        if alpha is not None:
            raise OptionError(
                "Only a smooth curve has a band. Pass at_least=, or drop alpha=."
            )
        check_count("bins", bins := 8 if bins is None else bins, least=1)
        run = run_of(fit, data, weights, None, random)[0]
        return plot_calibration(run, labels.ranks(fitted), bins, ax)
    if bins is not None:
        raise OptionError(
            "With at_least= the curve is smooth, and has no bins. Drop one."
        )
    check_number("alpha", alpha := 0.05 if alpha is None else alpha, above=0, below=1)
    event_position(fitted, at_least)
    return _plot_smooth(scored_rows(fit, *rows), fitted, at_least, alpha, labels, ax)


def _plot_smooth(
    rows: ScoredRows,
    fitted: FittedModel,
    at_least: Any,
    alpha: float,
    labels: Labels,
    ax: Any,
) -> "Axes":
    from ordstat.report.plots.risks import plot_risk_calibration

    risks = Risks.of(rows, fitted, at_least)
    curve, is_smooth = calibration_curve(risks, alpha)
    highest = max(risks.risks.max(), curve["estimate"].max())
    top = next(each for each in _AXIS_ENDS if each >= min(1.1 * highest, 1))
    weights, edges = risks.weighting.total, np.linspace(0, top, _BINS + 1)
    counts = pd.DataFrame(
        {
            name: np.histogram(risks.risks, edges, weights=weights * flags)[0]
            for name, flags in (("events", risks.events), ("others", ~risks.events))
        },
        edges[:-1],
    )
    title = _event(fitted, at_least, labels), rows.run.heading
    return plot_risk_calibration(
        curve, is_smooth, counts, top, title, interval_heading(alpha), ax
    )
