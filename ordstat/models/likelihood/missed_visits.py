"""The likelihood of a state that follows missed visits: a sum over all that they may have been.

A cell is one step, from one state to another. A path runs through cells from the last known
state to the row's own, and is never absorbed before its end, since that would have been seen.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ordstat.data.ranks.bounds import Ranks
from ordstat.formula.matrix import indicators
from ordstat.models.likelihood.coefficients import Coefficients
from ordstat.models.numerics.row_likelihood import RowLikelihood
from ordstat.rows.rows import Rows, Weights
from ordstat.system.arrays import Floats, Ints, runs
from ordstat.system.limits import check_memory


class PathSums(NamedTuple):
    """What summing over the paths gives."""

    log_p: Floats
    scores: Floats
    """These two are by row."""
    shares: Floats
    """The chance that a cell's row took it, given both ends."""
    earlier: Floats
    """The mean score of the steps before each cell."""


@dataclass(frozen=True)
class Trellis:
    """The cells of some rows, in order of step. Nodes number the rows' starts, ends and middles."""

    rows: Ints
    """The rows that follow missed visits."""
    owners: Ints
    """The place of each cell's row among those."""
    sources: Ints
    targets: Ints
    layers: list[slice]
    cells: Rows

    @classmethod
    def of(cls, rows: Rows) -> "Trellis":
        steps = rows.design.steps
        assert steps is not None
        far = np.flatnonzero(steps.counts)
        counts, n_states = steps.counts[far], len(steps.states)
        owners = np.repeat(np.arange(len(far)), counts)
        places = runs(0 * counts, counts)
        is_last, is_present = (
            places == counts[owners] - 1,
            np.isin(steps.states, rows.positions),
        )
        remedy = "Use fewer ranks, or longer steps."
        width = len(rows.design.names) + rows.n_ranks
        check_memory(
            len(owners) * n_states**2, width, "The sum over missed visits", remedy
        )
        is_start = steps.states == steps.starts[far][owners, None]
        leaves = np.where(places[:, None] == 0, is_start, is_present)
        # The row's own rank stands after the states.
        enters = np.column_stack([~is_last[:, None] & is_present, is_last])
        order = np.argsort(places, kind="stable")
        step, old, new = np.nonzero((leaves[:, :, None] & enters[:, None])[order])
        step = order[step]
        owner, middles = owners[step], 2 * len(far) + step * n_states
        sources = np.where(places[step], middles - n_states + old, owner)
        targets = np.where(is_last[step], len(far) + owner, middles + new)
        among = np.append(rows.positions.searchsorted(steps.states), 0)
        cells = replace(
            rows,
            design=steps.design.take(step * n_states + old),
            bounds=Ranks.exactly(
                np.where(is_last[step], rows.ranks[far][owner], among[new])
            ),
            weighting=Weights(np.ones(len(step))),
            index=rows.index[far[owner]],
        )
        ends = places[step].searchsorted(np.arange(counts.max() + 1))
        return cls(
            far, owner, sources, targets, list(map(slice, ends, ends[1:])), cells
        )

    def sums(self, cells: RowLikelihood) -> PathSums:
        """Run forwards and backwards through the steps."""
        chances, scores, n_rows = np.exp(cells.log_p), cells.scores, len(self.rows)
        size, ends = int(self.targets.max()) + 1, slice(n_rows, 2 * n_rows)
        forward, backward = np.zeros((2, size))
        forward[:n_rows] = backward[ends] = 1
        totals = np.zeros((size, scores.shape[1]))
        for layer in self.layers:
            sources = self.sources[layer]
            targets, codes = np.unique(self.targets[layer], return_inverse=True)
            into = indicators(codes, chances[layer], len(targets)).T
            reached = forward[sources]
            totals[targets] = into @ (
                totals[sources] + reached[:, None] * scores[layer]
            )
            forward[targets] = into @ reached
        for layer in reversed(self.layers):
            np.add.at(
                backward,
                self.sources[layer],
                chances[layer] * backward[self.targets[layer]],
            )
        forward = forward.clip(min=1e-300)
        through = forward[self.sources] * chances * backward[self.targets]
        means = totals / forward[:, None]
        shares = through / forward[ends][self.owners]
        return PathSums(np.log(forward[ends]), means[ends], shares, means[self.sources])

    def lost_information(
        self, sums: PathSums, scores: Floats, weights: Floats
    ) -> Floats:
        """Return the variance of the paths' scores, which is what not seeing them loses."""
        weighted = scores.T * (sums.shares * weights[self.owners])
        across = weighted @ sums.earlier
        return np.asarray(
            weighted @ scores
            + across
            + across.T
            - (sums.scores.T * weights) @ sums.scores
        )


def with_missed_visits(
    by_row: RowLikelihood, coefficients: Coefficients, rows: Rows
) -> RowLikelihood:
    """Correct the rows that follow missed visits. Their information is their score's square."""
    trellis = Trellis.of(rows)
    sums = trellis.sums(
        coefficients.row_likelihood(trellis.cells.design, trellis.cells.bounds)
    )
    far, log_p, gradients = trellis.rows, by_row.log_p.copy(), by_row.gradients.copy()
    slopes, information = by_row.slopes.copy(), by_row.information.copy()
    gradients[far] = slopes[far] = information[far] = 0
    log_p[far], gradients[far, 0] = sums.log_p, sums.scores
    slopes[far, 0] = information[far, 0, 0] = 1
    return RowLikelihood(log_p, gradients, slopes, information)
