"""Effects that rest on one of a survey's units.

That unit's scores add up to zero for such an effect, so a design's variance cannot see it.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from ordstat.arrays import Bools, Floats, Ints
from ordstat.frame.rows import Rows
from ordstat.frame.weights import Weights
from ordstat.models.parametric import Parametric
from ordstat.variance.leverage import ALONE, MOST_ALONE, Chunks, units_of

_MOST_LEVERAGE = 0.99


@dataclass(frozen=True)
class LoneEffects:
    root: Floats
    """The map from whitened parameters to the model's."""
    directions: Floats
    """Whitened. Only one unit informs each."""

    def weigh_on(self, contrasts: Floats) -> Bools:
        whitened = contrasts[:, : len(self.root)] @ self.root
        lone = ((whitened @ self.directions.T) ** 2).sum(axis=1)
        return np.asarray(lone > MOST_ALONE * (whitened**2).sum(axis=1))

    def weigh_on_any(self, contrasts: Floats) -> bool:
        """Whether they weigh on some combination of these independent contrasts."""
        basis = np.linalg.qr((contrasts @ self.root).T)[0]
        return bool(np.linalg.norm(self.directions @ basis, 2) ** 2 > MOST_ALONE)


def lone_effects(
    chunks: Chunks, weighting: Weights, root: Floats
) -> LoneEffects | None:
    """The rows' gradients must be whitened by `root`."""
    assert weighting.survey is not None
    units = weighting.survey.random_units
    by_row = np.concatenate(
        [
            np.einsum("imn,imn->i", own, g @ g.swapaxes(1, 2))
            for _, g, _, own in chunks()
        ]
    )
    leverages = abs(by_row) * weighting.total
    # A lone unit's leverages add up to 1 or more, which few units' do in a large survey.
    if (leverages if units is None else np.bincount(units, leverages)).max() < 0.5:
        return None
    batches = units_of(chunks, replace(weighting, cluster=units))
    found = np.concatenate([b.directions[b.leverages > ALONE] for b in batches])
    return LoneEffects(root, found) if len(found) else None


def may_have_lone_effects(predictor: Parametric, rows: Rows) -> bool:
    """Rule them out from sums of information alone, which keeps a wide design sparse.

    No unit is alone if a set that holds it could be left out. Sets that cannot are halved.
    """
    assert rows.weighting.survey is not None
    units = rows.weighting.survey.random_units
    units = np.arange(len(rows.ranks)) if units is None else units
    total = predictor.totals(rows)[2]

    def holds_lone_unit(places: Ints) -> bool:
        first, last = units[places].min(), units[places].max()
        if first == last:
            return True
        is_early = units[places] <= (first + last) // 2
        return any(map(is_needed, (places[is_early], places[~is_early])))

    def is_needed(places: Ints) -> bool:
        left = _MOST_LEVERAGE * total - predictor.totals(rows.taken(places))[2]
        return lapack.dpotrf(left)[1] != 0 and holds_lone_unit(places)

    return holds_lone_unit(np.arange(len(units)))
