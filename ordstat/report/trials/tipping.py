"""The table and plot of a tipping point."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ordstat.effects.contrasts import meets_others
from ordstat.effects.trials.tipping import Tipping, at_least_shift, tipping_delta
from ordstat.errors import listed, option
from ordstat.notes import Note
from ordstat.report.coefficients import ratio_of
from ordstat.report.estimates import (
    RowBlock,
    estimate_table,
    interval_heading,
    spread_columns,
    with_shared_decimals,
)
from ordstat.report.labels import Labels
from ordstat.report.scenarios import error_notes, scenario_text
from ordstat.tables.cells import Footnote
from ordstat.tables.table import PlottedTable, with_plot

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PRINTED = ("estimate", "std_error", "p_value", "conf_low", "conf_high")


def tipping_table(result: Tipping, labels: Labels) -> PlottedTable:
    frame, scenarios, trial, *_ = result
    population, variable = scenarios.population, trial.variable
    labels = labels.with_factors(population)
    is_latent = population.outcome.is_latent
    ratio = ratio_of(population.fitted) if is_latent else None
    names = [
        " - ".join(labels.level(variable, arm) for arm in pair[::-1])
        for pair in trial.pairs
    ]
    parts = [part for _, part in frame.groupby("contrast", sort=False)]
    blocks = [
        RowBlock(
            [f"{delta:g}" for delta in part["delta"]],
            with_shared_decimals(part[list(_PRINTED)]),
            name if names[1:] else "",
        )
        for name, part in zip(names, parts, strict=True)
    ]
    scenario = scenario_text(
        frame.iloc[0], [k for k in scenarios.keys if k != variable], labels
    )
    subject = names[0] if not names[1:] else labels.variable(variable)
    table = estimate_table(
        "Shift",
        blocks,
        spread_columns(_PRINTED, scenarios.alpha, ratio.name if ratio else ""),
        title=f"Tipping point: {subject}{scenario and f', at {scenario}'}",
        notes=tuple(_notes(result, names, parts, labels)),
        data=frame,
    )
    what = (
        ratio.name
        if ratio
        else "Difference " + ("on the latent scale" if is_latent else "in mean rank")
    )
    axis = f"{what}, {interval_heading(scenarios.alpha)}"
    curves = dict(zip(names, parts, strict=True))
    return with_plot(table, partial(_plot, curves, axis, bool(ratio)))


def _notes(
    result: Tipping, names: Sequence[str], parts: Sequence[pd.DataFrame], labels: Labels
) -> Iterator[Footnote]:
    _, scenarios, trial, n_missing, control_shifts = result
    for name, part in zip(names, parts, strict=True):
        subject, delta = (
            f"The interval of {name}" if names[1:] else "The interval",
            tipping_delta(part),
        )
        if np.isnan(delta):
            yield f"{subject} includes no effect from the start, so there is nothing to tip."
        elif np.isinf(delta):
            yield f"{subject} excludes no effect at every shift shown."
        else:
            yield f"{subject} reaches no effect at a shift of about {delta:.2f}."
    arms = [labels.group(trial.variable, arm) for arm in trial.arms]
    shifted = listed(f"{shift:g}" for shift in control_shifts)
    treated = listed(
        f"{arm} ({count:,})" for arm, count in zip(arms[1:], n_missing[1:], strict=True)
    )
    yield (
        f"The shift is added on the latent scale to the missing outcomes of {treated}, and a "
        f"negative one moves them towards lower ranks. Those of {arms[0]} ({n_missing[0]:,}) "
        + (
            f"are shifted by {shifted} throughout."
            if control_shifts.any()
            else "are not shifted."
        )
    )
    met = meets_others(scenarios.population.fitted.formula, trial.variable)
    if averaged := listed(
        labels.variable(name) for name in met if name not in scenarios.at
    ):
        yield f"The effect is averaged over the rows' values of {averaged}."
    is_latent = scenarios.population.outcome.is_latent
    favoured = f"{trial.better} ranks" if is_latent else "a higher mean rank"
    yield f"A positive estimate means {favoured} than the control's."
    if trial.better == "higher" and all(
        at_least_shift(part)["conf_high"] < 0 for part in parts
    ):
        remedy = "If lower ranks are better, pass " + option("better", "lower") + "."
        yield Note(
            "tipping_direction",
            "The treated do worse without any shift.",
            remedy,
            for_readers="",
        )
    yield from error_notes(scenarios.population)


def _plot(
    curves: dict[str, pd.DataFrame], label: str, is_ratio: bool, ax: Any
) -> "Axes":
    from ordstat.report.plots.trials import plot_tipping

    points = [tipping_delta(each) for each in curves.values()]
    return plot_tipping(curves, points, label, is_ratio, ax)
