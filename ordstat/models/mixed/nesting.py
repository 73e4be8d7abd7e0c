"""Whether one model's random effects are a special case of another's."""

import numpy as np

from ordstat.arrays import Floats
from ordstat.formula.design import Design
from ordstat.formula.groups import GroupDesign, lies_within

_OUTSIDE_ABOVE = 1e-6


def has_random_terms_of(larger: Design, smaller: Design) -> bool:
    return all(
        any(_holds(big, small) for big in larger.random) for small in smaller.random
    )


def n_effects(design: Design) -> int:
    """How many effects a row's groups can have. Each arm's own variance is one, not several."""
    return sum(map(_most_in_a_group, design.random))


def _most_in_a_group(group: GroupDesign) -> int:
    is_used = [np.bincount(group.codes, column != 0) > 0 for column in group.matrix.T]
    return int(np.sum(is_used, axis=0).max())


def have_same_groups(one: GroupDesign, other: GroupDesign) -> bool:
    return lies_within(one.codes, other.codes) and lies_within(other.codes, one.codes)


def _holds(larger: GroupDesign, smaller: GroupDesign) -> bool:
    """Each block of correlated effects must lie in the span of one of the larger's blocks."""
    if not have_same_groups(larger, smaller):
        return False
    blocks = larger.grouping.blocks
    if _most_in_a_group(larger) == 1:
        # Effects that never meet may as well be correlated.
        blocks = [range(larger.matrix.shape[1])]
    spans = [_basis(larger, block) for block in blocks]
    return all(
        any(
            np.linalg.norm(own - span @ (span.T @ own)) < _OUTSIDE_ABOVE
            for span in spans
        )
        for own in (_basis(smaller, block) for block in smaller.grouping.blocks)
    )


def _basis(group: GroupDesign, block: range) -> Floats:
    return np.linalg.qr(group.matrix[:, block])[0]
