"""Counting the rows in use, and completing the sample so that it spans their columns."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ordstat.data.ranks.bounds import Ranks
from ordstat.data.weights import are_fractional
from ordstat.formula.aliasing import Aliases, stand_ins, usable_columns
from ordstat.formula.design import Design
from ordstat.formula.matrix import Matrix
from ordstat.rows.model_frame import RowCounts, digest_of
from ordstat.rows.partitions.sample import checksum_of
from ordstat.rows.partitions.selection import Source
from ordstat.rows.partitions.table import added, stacked
from ordstat.system.arrays import Floats, Ints


class Tally(NamedTuple):
    n_rows: int
    total: float
    n_weighted: int
    """The rows whose frequency is not 1."""
    n_fractional: int
    n_dropped: float
    n_outside: int
    n_undecided: int
    """The rows that are outside the subset for a missing value."""
    n_ranges: float
    by_outcome: Floats
    """The weight of each distinct rank or range, with the sampling weights as they were given."""
    checksum: int
    digest: int

    def counts(self, source: Source) -> RowCounts:
        selection, subset = source.reader.selection, None
        if selection.subset is not None:
            subset = selection.subset, self.n_outside, self.n_undecided
        return RowCounts(
            self.total,
            self.n_rows if self.n_weighted else None,
            self.n_dropped,
            source.reader.response.left_out,
            selection.sampling is not None,
            subset,
            self.n_ranges,
        )


class _Strays(NamedTuple):
    """For each relation among the sample's columns, the row that breaks it most."""

    gaps: Floats
    rows: pd.DataFrame


def tally(
    source: Source, sample: Design, outcomes: Ranks
) -> tuple[Tally, pd.DataFrame | None]:
    """Count the rows, and return any beyond the span of the `sample`, as in a rare cell.

    The `outcomes` are the distinct ranks and ranges.
    """
    reader, relations, codes = source.reader, _relations(sample), outcomes.codes

    def work(partition: pd.DataFrame, _: int) -> tuple[Tally, _Strays | None]:
        used = reader.used(partition)
        frequency, subset = used.weighting.frequency, used.inside.subset
        counts = Tally(
            len(frequency),
            float(frequency.sum()),
            int((frequency != 1).sum()),
            int(are_fractional(frequency).sum()),
            float(np.delete(used.inside.frequency, used.places).sum()),
            len(partition) - len(used.inside.table),
            subset.n_missing if subset else 0,
            float(frequency @ used.bounds.is_range),
            np.bincount(
                codes[:-1].searchsorted(used.bounds.codes),
                used.weighting.total,
                len(codes),
            ).astype(float),
            checksum_of(used.inside.table, used.places),
            digest_of(
                used.bounds, used.weighting.total, used.inside.table.index[used.places]
            ),
        )
        if relations is None or not len(frequency):
            return counts, None
        gaps, places = _widest_gaps(relations, used.design)
        return counts, _Strays(gaps, used.inside.table.iloc[used.places[places]])

    def join(
        one: tuple[Tally, _Strays | None], other: tuple[Tally, _Strays | None]
    ) -> tuple[Tally, _Strays | None]:
        strays = _wider(one[1], other[1]) if one[1] and other[1] else one[1] or other[1]
        return Tally(*added(one[0], other[0])), strays

    result = source.needed().reduce(work, join)
    assert result is not None
    counts, strays = result
    if (
        relations is None
        or strays is None
        or not (is_broken := strays.gaps > relations.tolerances).any()
    ):
        return counts, None
    return counts, strays.rows[is_broken]


def n_independent(design: Design) -> int:
    relations = _relations(design)
    width = sum(len(part.names) for part in design.parts.values())
    return width - (0 if relations is None else len(relations.constants))


def _relations(design: Design) -> Aliases | None:
    """Find the linear relations among the columns of all the design's parts."""
    columns = np.hstack(stand_ins(*design.parts.values()))
    kept = usable_columns(Matrix(columns.T.copy()), [""] * columns.shape[1]).kept
    return None if kept.all() else Aliases.among(columns, kept)


def _widest_gaps(aliases: Aliases, design: Design) -> tuple[Floats, Ints]:
    widths = [len(part.names) for part in design.parts.values()]
    by_part = np.split(aliases.relations, np.cumsum(widths)[:-1])
    size = len(aliases.constants)
    widest, places = np.full(size, -1.0), np.zeros(size, dtype=np.intp)
    for run, chunk in design.chunks(size):
        pairs = zip(chunk.parts.values(), by_part, strict=True)
        gaps = abs(
            sum(part.columns @ relations for part, relations in pairs)
            - aliases.constants
        )
        places = np.where(
            gaps.max(axis=0) > widest, run.start + gaps.argmax(axis=0), places
        )
        widest = np.maximum(widest, gaps.max(axis=0))
    return widest, places


def _wider(one: _Strays, other: _Strays) -> _Strays:
    size = len(one.gaps)
    chosen = np.arange(size) + size * (other.gaps > one.gaps)
    return _Strays(
        np.maximum(one.gaps, other.gaps), stacked([one.rows, other.rows]).iloc[chosen]
    )
