"""The plot of several items' answers, as diverging bars."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ordstat.data.frames import as_frame, clean_column, column_of
from ordstat.data.labels import codes_in, variable_labels
from ordstat.data.ranks.levels import Levels, common_scale
from ordstat.errors import DataError, OptionError, listed
from ordstat.formula.scope import callers_names
from ordstat.formula.syntax import column_node
from ordstat.report.labels import Labels
from ordstat.results.described_rows import described_rows
from ordstat.rows.description import arms_of, by_names, crossed_groups
from ordstat.rows.non_answer_checks import check_response
from ordstat.surveys.survey import Survey
from ordstat.system.arrays import Bools, Ints
from ordstat.system.options import as_list, checked

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_FILLED = 20


@checked
def plot_likert(
    data: Any,
    items: Any,
    *,
    by: Any = None,
    levels: Iterable[Any] | None = None,
    sort: bool = False,
    weights: Any = None,
    sampling_weights: Any = None,
    survey: Survey | None = None,
    subset: Any = None,
    labels: Mapping[Any, str] | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the answers to some items as bars that diverge from the middle of their scale.

    Parameters
    ----------
    data : table
        As in `ordstat.fit`, with one row a respondent.
    items : str or list of str
        The columns to draw, which share one scale. Each uses all who answered it.
    by : str or list, optional
        Columns whose groups each get a bar under every item, as do the rows that lack one.
    levels : list, optional
        The ranks from lowest to highest. List them if nobody chose one of the ends, since
        the middle of the list is the middle of the plot.
    sort : bool
        Put first the items with the most answers on the upper side.
    weights, sampling_weights : str or array, optional
        Frequencies, and survey weights. The latter change the shares, but not the counts.
    survey : Survey, optional
        A survey's design, for its weights.
    subset : str or array, optional
        The rows to use, as in `ordstat.fit`.
    labels : dict, optional
        Your own words for columns, levels and ranks. The file's own labels name the rest.
    ax : Axes, optional
        Where to draw; by default, a new figure as wide as a page.

    Returns
    -------
    Axes
        The plot. Beside each bar are the totals of its two sides, and how many answered.

    Examples
    --------
    >>> import ordstat
    >>> from matplotlib import pyplot
    >>> anes = ordstat.datasets.load("anes")
    >>> ax = ordstat.plot_likert(anes, ["ClinLR", "selfLR", "DoleLR"], sort=True)
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['DoleLR', 'selfLR', 'ClinLR']
    >>> pyplot.close(ax.figure)
    """
    from ordstat.report.plots import shares

    whole, names = as_frame(data), list(dict.fromkeys(as_list(items)))
    if not names or not all(isinstance(name, str) for name in names):
        raise OptionError("items must be the name of a column, or a list of names.")
    table, weighting, _ = described_rows(
        whole, weights, sampling_weights, survey, subset, callers_names()
    )
    scale, answers = _answers(table, names, levels, weighting.frequency)
    words = Labels.of(labels, scale.names, [whole], variable_labels(whole))
    groups = _groups(table, by, words)
    bars = [
        (place, words.variable(name), group, answers[name], rows & (answers[name] >= 0))
        for place, name in enumerate(names)
        for group, rows in groups
    ]
    frame = pd.DataFrame(
        [(*keys, weighting.frequency[rows].sum()) for *keys, _, rows in bars],
        columns=["place", "item", "group", "n"],
    )
    totals = np.array(
        [
            np.bincount(ranks[rows], weighting.total[rows], len(scale))
            for *_, ranks, rows in bars
        ]
    )
    if sort:
        by_item = pd.DataFrame(totals).groupby(frame["place"]).transform("sum")
        right = by_item.iloc[:, (len(scale) + 1) // 2 :].sum(axis=1) / by_item.sum(
            axis=1
        )
        frame = frame.iloc[np.argsort(-right.to_numpy(), kind="stable")]
    frame = frame[frame["n"] > 0]
    totals = totals[frame.index]
    label = "Percent" if weighting.sampling is None else "Weighted percent"
    return shares.plot_likert(
        frame,
        totals / totals.sum(axis=1, keepdims=True),
        [words.level(names[0], rank) for rank in scale.labels],
        f"{label} of those who answered",
        ax,
    )


def _groups(table: pd.DataFrame, by: Any, labels: Labels) -> list[tuple[str, Bools]]:
    by_column = [
        [
            ("Missing" if level is None else labels.group(name, level), rows)
            for level, rows in arms_of(table, name).items()
        ]
        for name in by_names(by)
    ]
    return crossed_groups(by_column or [[("", np.ones(len(table), dtype=bool))]], ", ")


def with_unchosen(scale: Levels) -> Levels:
    """Fill the gaps in a scale of whole numbers with the ranks that nobody chose."""
    labels: Any = scale.labels
    if not all(
        isinstance(label, int) and not isinstance(label, bool) for label in labels
    ):
        return scale
    step = math.gcd(*(label - labels[0] for label in labels)) or 1
    whole = range(labels[0], labels[-1] + 1, step)
    return (
        replace(scale, labels=tuple(whole))
        if len(scale) < len(whole) <= _MOST_FILLED
        else scale
    )


def _answers(
    table: pd.DataFrame, names: list[str], levels: Any, frequency: Any
) -> tuple[Levels, dict[str, Ints]]:
    """Return the items' scale and their ranks on it, with -1 for no answer."""
    columns = [clean_column(column_of(table, name)) for name in names]
    codes = {k: v for name in names for k, v in codes_in(table, name).items()}
    scale = common_scale(columns, levels, codes)
    answers = {name: scale.encode(c) for name, c in zip(names, columns, strict=True)}
    if empty := [name for name, ranks in answers.items() if (ranks < 0).all()]:
        raise DataError(f"Nobody has answered {listed(empty)}. Leave it out of items.")
    if len(scale) < 2:
        raise DataError(
            f"All the answers are {scale.names[0]}, so the scale is unknown. List it with levels=."
        )
    if levels is None:
        for name, ranks in answers.items():
            counts = np.bincount(ranks[ranks >= 0], frequency[ranks >= 0], len(scale))
            check_response(
                column_node(name), scale, counts * 1.0, codes, has_formula=False
            )
        scale = with_unchosen(scale)
        answers = {
            name: scale.encode(c) for name, c in zip(names, columns, strict=True)
        }
    return scale, answers
