"""Effects that rest on one of a survey's units.

That unit's scores add up to zero for such an effect, so a design's variance cannot see it.
"""

from dataclasses import dataclass, replace

import numpy as np

from ordstat.arrays import Bools, Floats
from ordstat.frame.weights import Weights
from ordstat.variance.leverage import ALONE, MOST_ALONE, Chunks, units_of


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
