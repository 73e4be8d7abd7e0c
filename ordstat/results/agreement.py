"""The agreement between two graders."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.frames import as_series, clean_column
from ordstat.data.labels import codes_in
from ordstat.data.ranks.levels import Levels, common_scale
from ordstat.data.weights import (
    Counts,
    check_frequencies,
    normalised,
    read_weights,
)
from ordstat.errors import DataError, OptionError, counted, listed, option
from ordstat.formula.syntax import column_node
from ordstat.notes import Note
from ordstat.report.agreement import Agreement, agreement_report
from ordstat.resampling.cases import row_values
from ordstat.results.likert import with_unchosen
from ordstat.rows.non_answer_checks import check_response
from ordstat.rows.rows import Weights, one_cluster
from ordstat.system.options import check_number, checked


@checked
def agreement(
    a: Any,
    b: Any,
    *,
    levels: Iterable[Any] | None = None,
    weights: Any = None,
    sampling_weights: Any = None,
    cluster: Any = None,
    alpha: float = 0.05,
) -> Agreement:
    """Measure how far two graders agree on the same cases.

    Parameters
    ----------
    a, b : Series or list
        Each grader's rank for every case. A case is left out if either lacks it, or has a
        labelled non-answer such as "Don't know".
    levels : list, optional
        The ranks from lowest to highest, as in `fit`. Distances count places on this scale, so
        list any rank that neither grader used.
    weights, sampling_weights : array, optional
        The cases' frequencies, and their survey weights.
    cluster : array, optional
        A label for each case. Those that share one, as a patient's eyes do, may be correlated.
    alpha : float
        One minus the confidence level: 0.05 gives 95% intervals.

    Returns
    -------
    Agreement
        The share that agree exactly and within one rank, Cohen's kappa with linear and with
        quadratic weights, and the confusion table.

    Examples
    --------
    >>> import ordstat
    >>> result = ordstat.agreement([1, 1, 2, 2], [1, 2, 1, 2], weights=[40, 6, 9, 45])
    >>> result.to_frame().set_index("measure").loc["linear_kappa"].round(2)
    estimate     0.70
    std_error    0.07
    p_value      0.00
    conf_low     0.51
    conf_high    0.82
    Name: linear_kappa, dtype: float64
    """
    check_number("alpha", alpha, above=0, below=1)
    table = _paired(a, b)
    first, second = (clean_column(column) for _, column in table.items())
    named = (each for each in (a, b) if isinstance(each, pd.Series))
    codes = {k: v for each in named for k, v in codes_in(each, str(each.name)).items()}
    scale = common_scale([first, second], levels, codes)
    ranks = scale.encode(first), scale.encode(second)
    counts = read_weights(weights, table)
    sampling = read_weights(sampling_weights, table, "sampling_weights")
    is_graded = (ranks[0] >= 0) & (ranks[1] >= 0)
    if not len(rows := np.flatnonzero(is_graded & (counts * sampling > 0))):
        raise DataError(
            "No case has a rank from both graders. Check that they are paired."
        )
    if weights is not None and not isinstance(weights, Counts):
        check_frequencies(
            weights, counts, ranks[0], is_graded, table, [str(second.name)]
        )
    if levels is None:
        for column, own in zip((first, second), ranks, strict=True):
            totals = np.bincount(own[rows], counts[rows], len(scale))
            node = column_node(str(column.name))
            check_response(node, scale, totals * 1.0, codes, has_formula=False)
    clusters = None
    if cluster is not None:
        clusters = pd.factorize(row_values(cluster, "cluster", table, rows))[0]
        if not clusters.any():
            raise one_cluster()
    weighting = Weights(
        counts[rows],
        None if sampling_weights is None else normalised(sampling[rows], counts[rows]),
        clusters,
    )
    return agreement_report(
        (ranks[0][rows], ranks[1][rows]),
        (str(first.name), str(second.name)),
        weighting,
        scale,
        alpha,
        f"{counts[rows].sum():,.12g} ({counts[~is_graded].sum():,.12g} dropped)",
        _gap_notes(scale) if levels is None else (),
    )


def _gap_notes(scale: Levels) -> list[Note]:
    whole = with_unchosen(scale).labels
    if not (unused := [str(rank) for rank in whole if rank not in scale.labels]):
        return []
    fact = (
        f"Neither grader used {listed(unused, last='or')}, so the ranks on either side "
        "count as neighbours."
    )
    remedy = "If the scale has no gap, pass " + option("levels", whole) + "."
    return [Note("gap_in_scale", fact, remedy)]


def _paired(a: Any, b: Any) -> pd.DataFrame:
    if np.ndim(a) != 1 or np.ndim(b) != 1:
        raise OptionError(
            'agreement() takes two columns of ranks, as in agreement(data["a"], data["b"]).'
        )
    columns = [as_series(a), as_series(b)]
    if len(a) != len(b):
        raise DataError(
            f"The first grader has {counted(len(a), 'rank')} and the second {len(b):,}. Give each "
            "one for every case, even if it is missing."
        )
    indexes = [each.index for each in (a, b) if isinstance(each, pd.Series)]
    if indexes[1:] and not indexes[0].equals(indexes[1]):
        raise DataError(
            "The two graders' indexes differ, so their cases may not be in one order. Put both in "
            "one table, or pass .to_numpy() to pair them by position."
        )
    names = [str(getattr(each, "name", None) or "") for each in (a, b)]
    if not all(names) or names[0] == names[1]:
        names = ["First", "Second"]
    index = indexes[0] if indexes else columns[0].index
    return pd.DataFrame(
        {n: c.set_axis(index) for n, c in zip(names, columns, strict=True)}
    )
