"""The report of agreement between two graders, or between a model and the true ranks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ordstat.data.ranks.levels import Levels
from ordstat.errors import LimitError
from ordstat.inference.agreement import MEASURES, agreement_frame, confusion
from ordstat.interval_rules.rules import Point
from ordstat.models.fitted_model import FittedModel
from ordstat.prediction.cross_validation import MOST_RANKS_REPORTED
from ordstat.prediction.pooled_scores import SETTLED
from ordstat.prediction.scored_rows import ScoredRows
from ordstat.report.cross_validation import clusters_note
from ordstat.report.estimates import RowBlock, estimate_table, spread_columns
from ordstat.report.facts import ranks_fact
from ordstat.rows.rows import Weights
from ordstat.system.arrays import Ints
from ordstat.tables.cells import Cell, Footnote, Number
from ordstat.tables.table import Summary, Table


@dataclass(frozen=True, repr=False, eq=False)
class Agreement(Summary):
    """The measures of agreement, and the confusion table. Made by `ordstat.agreement`."""

    def to_frame(self) -> pd.DataFrame:
        """Return the measures, unrounded.

        Returns
        -------
        DataFrame
            One row a ``measure``: "exact", "within_one", "linear_kappa" and "quadratic_kappa".
            A kappa's ``p_value`` tests that the agreement is only that of chance.

        Examples
        --------
        >>> import ordstat
        >>> result = ordstat.agreement([1, 1, 2, 2, 3, 3], [1, 2, 2, 2, 3, 1])
        >>> result.to_frame().estimate.round(2).tolist()
        [0.67, 0.83, 0.4, 0.29]
        """
        return self.tables[0].to_frame()

    @property
    def confusion(self) -> pd.DataFrame:
        """The counts, with a row for each of the first grader's ranks, or for each true one."""
        return self.tables[1].to_frame()


def model_agreement(
    fitted: FittedModel, rows: ScoredRows, rule: Point, alpha: float
) -> Agreement:
    count = f"{rows.weighting.frequency.sum():,.12g}, "
    _check_ranks(fitted.levels)
    graded = np.concatenate([rule.intervals_of(part).lower for part in rows.parts])
    return agreement_report(
        (rows.bounds.exact("Agreement", SETTLED), graded),
        (fitted.formula.response.label, rule.label),
        rows.weighting,
        fitted.levels,
        alpha,
        count + (rows.run.origin or rows.run.heading),
        rows.notes,
    )


def _check_ranks(levels: Levels) -> None:
    if len(levels) > MOST_RANKS_REPORTED:
        raise LimitError(
            f"There are {len(levels):,} ranks, and agreement takes at most {MOST_RANKS_REPORTED}. "
            "Bin them with ordstat.equal_frequency()."
        )


def agreement_report(
    ranks: tuple[Ints, Ints],
    names: tuple[str, str],
    weighting: Weights,
    levels: Levels,
    alpha: float,
    rows: str,
    notes: Sequence[Footnote],
) -> Agreement:
    """Report two graders' agreement. `rows` says how many rows there are, and from where."""
    _check_ranks(levels)
    frame = agreement_frame(*ranks, weighting, len(levels), alpha)
    records = frame.to_dict("records")
    for record in records[:2]:  # a share has no test
        del record["p_value"]
    measures = estimate_table(
        "Measure",
        [RowBlock(list(MEASURES.values()), records)],
        spread_columns(frame.columns, alpha),
        notes=tuple(_method_notes(frame, weighting)),
        data=frame,
    )
    first, second = (
        pd.Index(levels.labels, name=name, tupleize_cols=False) for name in names
    )
    counts = pd.DataFrame(
        confusion(*ranks, weighting.frequency, len(levels)), first, second
    )
    lines: tuple[tuple[Cell, ...], ...] = tuple(
        (name, *(Number(count, "count") for count in row))
        for name, row in zip(levels.names, counts.to_numpy(), strict=True)
    )
    is_weighted = weighting.sampling is not None
    table = Table(
        (names[0], *levels.names),
        lines,
        spanners=("", *[names[1]] * len(levels)),
        notes=("These counts are not weighted.",) if is_weighted else (),
        data=counts,
    )
    facts = (ranks_fact(levels.names),), (("Rows", rows),)
    title = f"Agreement: {names[0]} and {names[1]}"
    return Agreement(title, facts, (measures, table), tuple(notes))


def _method_notes(frame: pd.DataFrame, weighting: Weights) -> Iterator[Footnote]:
    yield (
        "Kappa is 1 for perfect agreement and 0 for that of chance, which p tests. It weighs a "
        "disagreement by its distance in ranks, or by the square of that."
    )
    if frame["estimate"].hasnans:
        yield "Kappa is n/a, since both gave every row the same rank."
    yield from clusters_note(weighting)
