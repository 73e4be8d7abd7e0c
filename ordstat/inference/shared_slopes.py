"""Which slopes a model holds the same at every threshold, for the checks that they are."""

from typing import NamedTuple

import numpy as np

from ordstat.formula.matrix import Matrix
from ordstat.inference.estimates import Estimates

_DEPENDENT_BELOW = 1e-7


class BinaryColumns(NamedTuple):
    """The columns of a binary regression at one threshold."""

    by_part: dict[str, list[int]]
    """Those that the model kept, less the shaped ones that repeat others."""
    shared: list[int]
    """Those of the main formula to whose slopes no shaped effect adds."""


def binary_columns(estimates: Estimates) -> BinaryColumns:
    design, predictor = estimates.rows.design, estimates.predictor
    by_part = {part: predictor.columns_of(part) for part in design.parts}
    slopes, nominal = by_part["location"], design.part("nominal")
    if nominal.has_no_shape.all():
        return BinaryColumns(by_part, slopes)
    factor = Matrix.beside([design.columns, nominal.columns]).centred_factor()
    factor = factor / np.linalg.norm(factor, axis=0).clip(min=1e-300)
    of_slopes, of_nominal = np.split(factor, [len(design.names)], axis=1)
    distinct = [c for c in by_part["nominal"] if nominal.has_no_shape[c]]
    is_shared = np.ones(len(slopes), dtype=bool)
    for column in [c for c in by_part["nominal"] if c not in distinct]:
        known = np.hstack([of_slopes[:, slopes], of_nominal[:, distinct]])
        weights = np.linalg.lstsq(known, of_nominal[:, column], rcond=None)[0]
        if np.linalg.norm(known @ weights - of_nominal[:, column]) > _DEPENDENT_BELOW:
            distinct.append(column)
        else:
            is_shared &= abs(weights[: len(slopes)]) < _DEPENDENT_BELOW
    shared = [column for column, flag in zip(slopes, is_shared, strict=True) if flag]
    return BinaryColumns(by_part | {"nominal": distinct}, shared)
