"""Solving a model with nominal effects, scale effects or tied thresholds."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from ordstat.arrays import Bools, Floats
from ordstat.errors import (
    LimitError,
    OrdstatWarning,
)
from ordstat.formula.design import Design
from ordstat.models.aliasing import Columns, usable_columns
from ordstat.models.base import Training
from ordstat.models.coefficients import Coefficients, Effects
from ordstat.models.covariance import RootCovariance
from ordstat.models.cumulative import general_warnings
from ordstat.models.cumulative.general_objective import GeneralObjective
from ordstat.models.cumulative.general_search import TOUCHING_BELOW, highest_maximum
from ordstat.models.cumulative.newton import Position
from ordstat.models.cumulative.solution import Solution
from ordstat.models.cumulative.thresholds import threshold_basis

MAX_PARAMETERS = 2_000
_FLAT_BELOW = 1e-9  # of the largest curvature
_UPWARDS_ABOVE = 1e-6  # for each row
_LOADS_ABOVE = 1e-4


@dataclass(frozen=True)
class GeneralSetting:
    """The objective on well-scaled columns, and the way back to the user's."""

    objective: GeneralObjective
    shape: Coefficients
    to_user: Floats
    """From the objective's parameters to `Coefficients.values`."""
    problems: tuple[OrdstatWarning, ...]

    @classmethod
    def of(cls, training: Training, link: str, structure: str) -> "GeneralSetting":
        design, n_cuts = training.design, training.n_ranks - 1
        nominal, scale = (
            Design(np.empty((len(design), 0)), ()) if part is None else part
            for part in (design.nominal, design.scale)
        )
        _check_size(
            len(design.names) + len(scale.names), (len(nominal.names) + 1) * n_cuts
        )
        # Nominal columns come first, so a term that is in both parts loses its slope.
        both = usable_columns(
            np.vstack([nominal.matrix.T, design.matrix.T]),
            (*nominal.names, *design.names),
        )
        spreads = usable_columns(scale.matrix.T.copy(), scale.names)
        is_nominal, is_slope = np.split(both.kept, [len(nominal.names)])
        n_nominal, basis = int(is_nominal.sum()), threshold_basis(structure, n_cuts)
        working = (
            both.values if both.whitening is None else both.whitening.T @ both.values
        ).T
        # The scale has no intercept to take up a centre, so its columns keep their zero.
        sizes = abs(scale.matrix[:, spreads.kept]).max(axis=0)
        scaled = Design(
            working[:, n_nominal:],
            (),
            design.offset,
            nominal=Design(working[:, :n_nominal], ()),
            scale=Design(scale.matrix[:, spreads.kept] / sizes, ()),
        )
        n_slopes, masks = int(is_slope.sum()), (is_slope, is_nominal, spreads.kept)
        expansion = linalg.block_diag(
            np.eye(n_slopes), *[basis] * (n_nominal + 1), np.eye(len(sizes))
        )
        objective = GeneralObjective(
            _shape(link, n_cuts, *(kept[kept] for kept in masks)),
            scaled,
            training.ranks,
            training.weights,
            expansion,
        )
        to_user = linalg.block_diag(
            _unscaling(both, n_nominal, n_cuts), np.diag(1 / sizes)
        )
        problems = (*_aliasing(design, nominal, both), *spreads.problems)
        return cls(
            objective, _shape(link, n_cuts, *masks), to_user @ expansion, problems
        )


def _check_size(n_effects: int, n_thresholds: int) -> None:
    if n_effects + n_thresholds > MAX_PARAMETERS:
        raise LimitError(
            f"This model has {n_effects + n_thresholds:,} parameters; with nominal effects, "
            f"scale effects or tied thresholds the limit is {MAX_PARAMETERS:,}. Use fewer "
            "terms, or bin the response with equal_frequency()."
        )


def _shape(
    link: str, n_cuts: int, slopes: Bools, nominal: Bools, scale: Bools
) -> Coefficients:
    return Coefficients(
        np.zeros(len(slopes)),
        np.zeros(n_cuts),
        slopes,
        link,
        Effects(np.zeros((nominal.sum(), n_cuts)), nominal) if nominal.any() else None,
        Effects(np.zeros(scale.sum()), scale) if scale.any() else None,
    )


def _unscaling(columns: Columns, n_nominal: int, n_cuts: int) -> Floats:
    """The linear map on slopes, cut points and nominal effects."""
    mixing = (
        np.eye(len(columns.spread)) if columns.whitening is None else columns.whitening
    )
    mixing = mixing / columns.spread[:, None]
    # [1, working columns] = [1, the user's columns] @ change, which is upper triangular.
    change = linalg.block_diag(1.0, mixing)
    change[0, 1:] = -columns.centre @ mixing
    own, slopes = slice(n_nominal + 1), slice(n_nominal + 1, None)
    thresholds = np.kron(change[own, own], np.eye(n_cuts))
    from_slopes = -np.repeat(change[own, slopes], n_cuts, axis=0)
    return np.block(
        [[change[slopes, slopes], 0 * from_slopes.T], [from_slopes, thresholds]]
    )


def _aliasing(
    design: Design, nominal: Design, both: Columns
) -> Iterator[OrdstatWarning]:
    """What either part would lose by itself. The overlap between them is expected."""
    if not both.kept.all():
        for part in (design, nominal):
            yield from usable_columns(part.matrix.T.copy(), part.names).problems


def solve_general(
    training: Training, link: str, structure: str, max_iter: int
) -> Solution:
    setting = GeneralSetting.of(training, link, structure)
    (objective, result), rivals = highest_maximum(setting.objective, max_iter)
    parameters, to_user = result.point.parameters, setting.to_user
    fitted = setting.shape.with_values(to_user @ parameters)
    problems = [*setting.problems, *rivals]
    root, flat = _inverse_root(result.point, objective, result.converged)
    reach = abs(to_user).max(axis=1)
    undefined = abs(to_user @ flat).max(axis=1, initial=0) > _LOADS_ABOVE * reach
    has_ended = result.converged or (
        flat.size
        and ((result.point.gradient @ root) ** 2).sum() < 1e-6
        and not _is_saddle(result.point, flat, objective)
    )
    unbounded = None
    if not has_ended:
        undefined[:] = True
        problems.append(general_warnings.not_converged(result))
    elif undefined.any():
        unbounded = to_user @ flat * undefined[:, None]
        problems.append(general_warnings.unbounded(training, fitted, undefined))
    if has_ended and objective.barrier:
        problems += general_warnings.touching(
            training, objective.gaps(parameters) < TOUCHING_BELOW
        )
    plain = (
        replace(objective, barrier=0.0).at(parameters) if objective.barrier else None
    )
    loadings = to_user @ root
    if fitted.scale:
        problems += general_warnings.far_from_zero(
            training, fitted, loadings[fitted.places[3]], result.converged
        )
    return Solution(
        fitted,
        RootCovariance(loadings, undefined, unbounded),
        loadings[: fitted.kept.sum()],
        (plain or result.point).value,
        float(len(parameters)),
        result.converged and not undefined.any(),
        result.iterations,
        tuple(problems),
        parameters,
        undefined if undefined.any() else None,
        objective.barrier,
    )


def _is_saddle(point: Position, flat: Floats, objective: GeneralObjective) -> bool:
    """Whether the likelihood curves upwards in a direction that was taken for flat."""
    curvatures = np.diag(flat.T @ point.information.dense() @ flat)
    return bool(curvatures.min() < -_UPWARDS_ABOVE * objective.weights.sum())


def _inverse_root(
    point: Position, objective: GeneralObjective, converged: bool
) -> tuple[Floats, Floats]:
    """A root of the information's generalised inverse, and its flat directions."""
    information = point.information.dense()
    # A direction that runs off to infinity is flat outright; a ridge, only in proportion.
    sizes = (
        np.sqrt(abs(information.diagonal()) + 1e-300)
        if converged
        else np.ones(len(information))
    )
    curvatures, directions = np.linalg.eigh(information / np.outer(sizes, sizes))
    if converged:
        is_flat = curvatures < 1e-14
    else:
        floor = max(_FLAT_BELOW * objective.weights.sum(), 1e-14 * curvatures[-1])
        is_flat = curvatures < floor
    directions = directions / sizes[:, None]
    flat = directions[:, is_flat]
    return directions[:, ~is_flat] / np.sqrt(
        curvatures[~is_flat]
    ), flat / np.linalg.norm(flat, axis=0)
