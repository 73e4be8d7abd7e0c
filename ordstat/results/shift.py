"""The plot of observed ranks by group."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ordstat.analysis.reading import Namespace, read_analysis
from ordstat.analysis.specification import Specification, options_among
from ordstat.data.labels import variable_labels
from ordstat.errors import FormulaError, counted
from ordstat.formula.design import FactorColumn
from ordstat.formula.factors import codes_of, levels_of
from ordstat.formula.scope import callers_names
from ordstat.formula.terms import Formula
from ordstat.report.labels import Labels, bare
from ordstat.rows.model_frame import ModelFrame
from ordstat.surveys.survey import Survey
from ordstat.system.arrays import Floats
from ordstat.system.options import checked

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@checked
def plot_shift(
    formula: str,
    data: Any,
    *,
    levels: Iterable[Any] | None = None,
    weights: Any = None,
    sampling_weights: Any = None,
    survey: Survey | None = None,
    subset: Any = None,
    labels: Mapping[Any, str] | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the observed ranks in each group as stacked bars, which darken with the rank.

    Parameters
    ----------
    formula : str
        The outcome and the groups, as in ``"rank ~ arm"``. With several variables there is
        a bar for each combination.
    data : table
        As in `ordstat.fit`.
    levels : list, optional
        The ranks from lowest to highest.
    weights, sampling_weights : str or array, optional
        Frequencies, and survey weights. The latter change the shares, but not the counts.
    survey : Survey, optional
        A survey's design, for its weights.
    subset : str or array, optional
        The rows to use, as in `ordstat.fit`.
    labels : dict, optional
        Your own words for columns, levels and ranks.
    ax : Axes, optional
        Where to draw; by default, a new figure.

    Returns
    -------
    Axes
        The plot. Its axis says if rows were left out for missing values.

    Examples
    --------
    >>> import ordstat
    >>> from matplotlib import pyplot
    >>> housing = ordstat.datasets.load("housing")
    >>> ax = ordstat.plot_shift("Sat ~ Cont", housing, weights="Freq")
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['Low\\n(n = 713)', 'High\\n(n = 968)']
    >>> pyplot.close(ax.figure)
    """
    from ordstat.report.plots import shares as plots

    specification = Specification.of(**options_among(locals()))
    analysis = read_analysis(specification, Namespace(callers_names()))
    frame, response = analysis.frame, analysis.formula.response
    groupings = _groupings(frame, analysis.formula)
    names = [response.label, *frame.levels.names, *groupings]
    names += [str(level) for each in groupings.values() for level in each.levels]
    words = Labels.of(labels, names, [frame.data], variable_labels(frame.data))
    shares, bars = _bars(frame, groupings, words)
    label = "Percent" if frame.weighting.sampling is None else "Weighted percent"
    if frame.n_dropped:
        label += f" (without {counted(frame.n_dropped, 'row')} with missing values)"
    ranks = [words.level(response.label, rank) for rank in frame.levels.labels]
    return plots.plot_shift(shares, bars, ranks, words.heading(response), label, ax)


def _groupings(frame: ModelFrame, formula: Formula) -> dict[str, FactorColumn]:
    """Return each variable as a factor, by name."""
    if others := [t.text for t in formula.random] + [t.text for t in formula.offsets]:
        raise FormulaError(
            f"{others[0]} makes no groups to draw. Write the formula as in y ~ arm."
        )
    factors, groupings = frame.design(formula)[1].factors, {}
    for node in formula.variables:
        if node.text in factors:
            groupings[bare(node).label] = factors[node.text]
        elif node.kind == "column":
            column = frame.columns[node.value]
            values = levels_of(column)
            groupings[node.label] = FactorColumn(
                values, codes_of(column, values, node.label)
            )
        else:
            raise FormulaError(
                f"{node.text} is a number. To group by it, write factor({node.text})."
            )
    return groupings


def _bars(
    frame: ModelFrame, groupings: Mapping[str, FactorColumn], labels: Labels
) -> tuple[Floats, list[str]]:
    """Return the ranks' shares in each combination of the groupings, and its name."""
    codes = [np.zeros(frame.n_rows), *(each.codes for each in groupings.values())]
    _, firsts, bars = np.unique(
        np.column_stack(codes), axis=0, return_index=True, return_inverse=True
    )
    totals, names = np.zeros((len(firsts), len(frame.levels))), []
    remedy = "Fit the model, and draw its shares with plot_effect()."
    ranks = frame.bounds.exact("A plot of the observed ranks", remedy)
    np.add.at(totals, (bars.ravel(), ranks), frame.weighting.total)
    for row, count in zip(
        firsts, np.bincount(bars.ravel(), frame.frequency), strict=True
    ):
        parts = (labels.group(k, v.levels[v.codes[row]]) for k, v in groupings.items())
        names.append(f"{', '.join(parts) or 'All'}\n(n = {count:,.12g})")
    return totals / totals.sum(axis=1, keepdims=True), names
