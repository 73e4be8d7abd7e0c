"""Averaging the random effects of fits to several completed tables."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ordstat.arrays import Floats
from ordstat.models.mixed.effects import GroupEffects

_STEP = 1e-6


def variances_like(own: GroupEffects, other: GroupEffects) -> tuple[Floats, Floats]:
    """The variance parameters in the other fit's terms, and the Jacobian of that change.

    The signs of a triangle's columns are arbitrary, and a random slope's column is
    standardised anew in each table.
    """
    signs = np.where(other.triangle.diagonal() < 0, -1, 1)

    def converted(parameters: Floats) -> Floats:
        root = np.linalg.solve(other.to_user, replace(own, variances=parameters).root)
        triangle = np.linalg.qr(root.T)[1].T
        triangle *= signs * np.where(triangle.diagonal() < 0, -1, 1)
        return np.asarray(triangle[tuple(other.cells)])

    values = converted(own.variances)
    # A step away from zero never crosses the kink at which a column changes its sign.
    steps = np.diag(np.where(own.variances < 0, -_STEP, _STEP))
    slopes = [(converted(own.variances + step) - values) / step.sum() for step in steps]
    return values, np.transpose(slopes)


def averaged_effects(members: Sequence[GroupEffects]) -> GroupEffects:
    """How well a known group's effects are known is taken from the first, and rescaled."""
    first, m = members[0], len(members)
    pooled, within = [], []
    for blocks in zip(*(member.by_grouping() for member in members), strict=True):
        modes, errors = np.swapaxes(blocks, 0, 1)
        within.append((errors**2).mean(axis=0))
        total = within[-1] + (1 + 1 / m) * modes.var(axis=0, ddof=1)
        pooled.append((modes.mean(axis=0), np.sqrt(total)))
    averaged = replace(
        first,
        variances=np.mean([variances_like(each, first)[0] for each in members], axis=0),
        means=np.mean([each.means for each in members], axis=0),
        pooled=tuple(pooled),
    )
    if averaged.by_quadrature is None:
        return averaged
    _, errors = next(averaged.by_grouping())
    wanted, present = within[0].sum(axis=0), (errors**2).sum(axis=0)
    ratios = np.divide(
        wanted, present, out=np.ones_like(present), where=present * wanted > 0
    )
    return replace(averaged, by_quadrature=averaged.by_quadrature * ratios)
