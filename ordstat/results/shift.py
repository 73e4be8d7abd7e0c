"""The plot of observed ranks by group."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ordstat.data.labels import variable_labels
from ordstat.decision.rules import DEFAULT_RULE
from ordstat.errors import FormulaError, counted
from ordstat.formula.factors import codes_of, levels_of
from ordstat.formula.scope import callers_names
from ordstat.options import DEFAULT_SEED, checked
from ordstat.pipeline.arguments import read_analysis
from ordstat.results.reports.labels import Labels, bare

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
    from ordstat.plots import trials

    given = {
        "levels": levels,
        "weights": weights,
        "sampling_weights": sampling_weights,
        "subset": subset,
    }
    analysis = read_analysis(
        callers_names(),
        formula=formula,
        data=data,
        model="logit",
        rule=DEFAULT_RULE,
        grid=None,
        seed=DEFAULT_SEED,
        **given,
    )
    frame, read = analysis.frame, analysis.formula
    factors, columns = frame.design(read)[1].factors, {}
    for text in [t.text for t in read.random] + [t.text for t in read.offsets]:
        raise FormulaError(
            f"{text} makes no groups to draw. Write the formula as in y ~ arm."
        )
    for node in read.variables:
        if node.text in factors:
            columns[bare(node).label] = (
                factors[node.text].levels,
                factors[node.text].codes,
            )
        elif node.kind == "column":
            values = levels_of(frame.columns[node.value])
            columns[node.label] = (
                values,
                codes_of(frame.columns[node.value], values, node.label),
            )
        else:
            raise FormulaError(
                f"{node.text} is a number. To group by it, write factor({node.text})."
            )
    response = read.response.label
    known = [
        response,
        *frame.levels.names,
        *columns,
        *(str(v) for own, _ in columns.values() for v in own),
    ]
    own = Labels.of(labels, [], [frame.data], variable_labels(frame.data), known)
    table = np.column_stack(
        [np.zeros(len(frame.ranks), np.intp), *(codes for _, codes in columns.values())]
    )
    combinations, groups = np.unique(table, axis=0, return_inverse=True)
    totals = np.zeros((len(combinations), len(frame.levels)))
    np.add.at(totals, (groups.ravel(), frame.ranks), frame.weighting.total)
    names = []
    for codes, count in zip(
        combinations[:, 1:], np.bincount(groups.ravel(), frame.frequency), strict=True
    ):
        parts = (
            own.group(name, columns[name][0][code])
            for name, code in zip(columns, codes, strict=True)
        )
        names.append(f"{', '.join(parts) or 'All'}\n(n = {count:,.12g})")
    label = "Percent" if sampling_weights is None else "Weighted percent"
    if frame.n_dropped:
        label += f" (without {counted(frame.n_dropped, 'row')} with missing values)"
    ranks = [own.level(response, rank) for rank in frame.levels.labels]
    shares = totals / totals.sum(axis=1, keepdims=True)
    return trials.plot_shift(shares, names, ranks, own.term([read.response]), label, ax)
