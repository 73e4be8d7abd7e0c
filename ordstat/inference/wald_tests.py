"""Reading hypotheses about named parameters, and testing them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import patsy
from scipy import linalg

from ordstat.errors import OptionError, listed
from ordstat.inference.variance.reference import JointTest
from ordstat.inference.variance.variance import Variance, Wald
from ordstat.models.numerics.covariance import estimable
from ordstat.system.arrays import Floats, Ints


def wald_tests(
    given: Any, values: "pd.Series[float]", variance: Variance, alpha: float
) -> tuple[list[str], Wald, JointTest]:
    """Return the hypotheses' labels, the test of each, and their joint test."""
    names = list(values.index)
    given = [given] if isinstance(given, str) else given
    texts = list(given.values()) if isinstance(given, Mapping) else given
    is_list = isinstance(texts, list | tuple) and len(texts) > 0
    if not is_list or not all(isinstance(text, str) for text in texts):
        raise OptionError(
            f'Write a hypothesis as text, such as "{names[0]} = 0"; or give a list of '
            "them, or a dict of them by name."
        )
    equations = [_constraint(text, names) for text in texts]
    rows, constants = map(np.array, zip(*equations, strict=True))
    gaps = rows @ values.to_numpy() - constants
    known = estimable(rows, variance.covariance)
    # Without an error, a value shows only where the search stopped.
    each = variance.wald(np.where(np.isnan(known[:, 0]), np.nan, gaps), known, alpha)

    kept = independent_rows(rows)
    implied = rows @ np.linalg.lstsq(rows[kept], constants[kept], rcond=None)[0]
    joint = variance.joint(gaps[kept], rows[kept])
    if not np.allclose(implied, constants):
        joint = JointTest(
            np.nan, len(kept), "Wald", "the hypotheses contradict each other"
        )
    return list(map(str, given)), each, joint


def independent_rows(rows: Floats) -> Ints:
    """Choose independent hypotheses. One that follows from the others adds no degree of freedom."""
    if not len(rows):
        return np.arange(0)
    units = rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-300)
    return np.asarray(
        linalg.qr(units.T, mode="economic", pivoting=True)[2][
            : np.linalg.matrix_rank(units)
        ]
    )


def _constraint(text: str, names: Sequence[str]) -> tuple[Floats, float]:
    # patsy's time grows with the square of the names, and thresholds can be thousands.
    places = [0, *(place for place, name in enumerate(names) if place and name in text)]
    try:
        info = patsy.DesignInfo([names[place] for place in places])
        constraint = info.linear_constraint(text)
    except (patsy.PatsyError, ValueError, ZeroDivisionError) as error:
        raise OptionError(
            f'Cannot read the hypothesis "{text}": {getattr(error, "message", error)}. It must be '
            f"linear in the names of params: {listed(names, most=12)}."
        ) from None
    row, constant = np.zeros(len(names)), constraint.constants[0, 0]
    row[places] = constraint.coefs[0]
    if len(constraint.coefs) > 1 or not np.isfinite([*row, constant]).all():
        raise OptionError(
            f'"{text}" is not one finite equation. Give several as a list.'
        )
    return row, float(constant)
