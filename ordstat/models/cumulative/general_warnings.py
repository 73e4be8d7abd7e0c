"""What can go wrong with nominal and scale effects, in words."""

from collections.abc import Iterator
from itertools import compress

import numpy as np

from ordstat.arrays import Bools, Floats
from ordstat.errors import (
    ConvergenceWarning,
    CrossingWarning,
    DataWarning,
    SeparationWarning,
    counted,
    listed,
)
from ordstat.models.base import Training
from ordstat.models.coefficients import Coefficients
from ordstat.models.cumulative.newton import Convergence
from ordstat.models.parameters import parameter_list

_VAGUE_ABOVE = (
    0.25  # the standard error of the log spread at zero, against that at the rows
)


def not_converged(result: Convergence) -> ConvergenceWarning:
    return ConvergenceWarning(
        f"The fit did not converge in {result.iterations} iterations, so the estimates are "
        f"not a maximum and have no standard errors. Look for wild values, use "
        "fewer nominal or scale terms, or merge rare ranks."
    )


def far_from_zero(
    training: Training, fitted: Coefficients, root: Floats, has_errors: bool
) -> Iterator[DataWarning]:
    assert fitted.scale
    columns = fitted.scale.columns(training.design.scale)
    is_far = (columns.min(axis=0) > 0) | (columns.max(axis=0) < 0)
    centre = np.average(columns, axis=0, weights=training.weights) * is_far
    if is_far.any() and (
        not has_errors or np.linalg.norm(centre @ root) > _VAGUE_ABOVE
    ):
        names = list(
            compress(
                compress(training.design.names_of("scale"), fitted.scale.kept), is_far
            )
        )
        yield DataWarning(
            "The slopes and thresholds describe a row where the scale term "
            f"{listed(names)} is 0, far "
            "from the data, so they and their standard errors mean little. Centre it, as in "
            f'scale="~ center({names[0]})".'
        )


def unbounded(
    training: Training, fitted: Coefficients, undefined: Bools
) -> SeparationWarning:
    parameters = parameter_list(fitted, training.design, training.cut_names)
    names = (each.name for each in compress(parameters, undefined))
    return SeparationWarning(
        f"The data set no bounds on {listed(names, most=6)}, so there is no estimate or "
        "standard error there. The log-likelihood and the other parameters are usable. This "
        "happens when a group has no rows in an end rank, or when nominal and scale terms "
        "overlap: merge ranks or levels, or drop a term."
    )


def touching(training: Training, is_touching: Bools) -> Iterator[CrossingWarning]:
    if is_touching.any():
        ranks = compress(
            training.present_labels[1:], np.asarray(is_touching.any(axis=0))
        )
        rows = counted(float(training.frequencies @ is_touching.any(axis=1)), "row")
        yield CrossingWarning(
            f"The nominal effects would make the thresholds around rank "
            f"{listed(map(str, ranks))} cross for {rows}, so the fit holds them where they "
            "meet. Standard errors and tests take that as given, and are approximate. Merge "
            "the rank with a neighbour, or try the term in scale= instead."
        )
