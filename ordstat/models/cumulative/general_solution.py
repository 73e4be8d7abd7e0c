"""Solving a model with nominal effects, scale effects or tied thresholds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from scipy import linalg

from ordstat.arrays import Bools, Floats
from ordstat.errors import (
    CrossingWarning,
    DataWarning,
    LimitError,
    OrdstatWarning,
    counted,
    listed,
)
from ordstat.formula.design import Design
from ordstat.frame.rows import Rows
from ordstat.models.cumulative.coefficients import Coefficients, PartEffects
from ordstat.models.cumulative.general_objective import GeneralObjective
from ordstat.models.cumulative.general_search import (
    BARRIERS,
    TOUCHING_BELOW,
    highest_maximum,
)
from ordstat.models.cumulative.solution import Solution
from ordstat.models.cumulative.thresholds import threshold_basis
from ordstat.models.numerics.aliasing import Columns, usable_columns
from ordstat.models.numerics.covariance import RootCovariance
from ordstat.models.numerics.limits import MAX_PARAMETERS
from ordstat.models.numerics.maximum import (
    covariance_at,
    parameters_for,
    without_maximum,
)
from ordstat.models.numerics.newton import Convergence, first_point
from ordstat.models.numerics.separation import firth_advice
from ordstat.models.parameters import names_in

_VAGUE_ABOVE = 0.25  # the standard error of the log spread at zero, against the rows'


@dataclass(frozen=True)
class GeneralSetting:
    """The objective on well-scaled columns, and the way back to the user's."""

    objective: GeneralObjective
    shape: Coefficients
    to_user: Floats
    """From the objective's parameters to `Coefficients.values`."""
    problems: tuple[OrdstatWarning, ...]
    objective_of: Callable[[Rows], GeneralObjective]
    """That of other rows, on columns scaled alike."""

    @classmethod
    def of(cls, rows: Rows, link: str, structure: str) -> "GeneralSetting":
        design, n_cuts = rows.design, rows.n_ranks - 1
        nominal, scale = design.part("nominal"), design.part("scale")
        _check_size(
            len(design.names) + len(scale.names), (len(nominal.names) + 1) * n_cuts
        )
        # Nominal columns come first, so a term that is in both parts loses its slope.
        both = usable_columns(
            _nominal_then_location(design), (*nominal.names, *design.names)
        )
        spreads = usable_columns(scale.matrix.T.copy(), scale.names)
        is_nominal, is_slope = np.split(both.kept, [len(nominal.names)])
        n_nominal, basis = int(is_nominal.sum()), threshold_basis(structure, n_cuts)
        # The scale has no intercept to take up a centre, so its columns keep their zero.
        sizes = abs(scale.matrix[:, spreads.kept]).max(axis=0)
        n_slopes, masks = int(is_slope.sum()), (is_slope, is_nominal, spreads.kept)
        expansion = linalg.block_diag(
            np.eye(n_slopes), *[basis] * (n_nominal + 1), np.eye(len(sizes))
        )
        shape = _shape(link, n_cuts, *(kept[kept] for kept in masks))
        alike, is_scale = both.without_rows(), spreads.kept

        def objective_of(own: Rows, columns: Columns | None = None) -> GeneralObjective:
            columns = columns or alike.of(_nominal_then_location(own.design))
            working = columns.working_design(None).matrix
            scale = own.design.part("scale")
            scaled = Design(
                working[:, n_nominal:],
                (),
                own.design.offset,
                nominal=Design(working[:, :n_nominal], ()),
                scale=Design(scale.matrix[:, is_scale] / sizes, ()),
            )
            return GeneralObjective(shape, scaled, own.ranks, own.weights, expansion)

        to_user = linalg.block_diag(
            _unscaling(both, n_nominal, n_cuts), np.diag(1 / sizes)
        )
        problems = (*_aliasing(design, nominal, both), *spreads.problems)
        return cls(
            objective_of(rows, both),
            _shape(link, n_cuts, *masks),
            to_user @ expansion,
            problems,
            objective_of,
        )


def _nominal_then_location(design: Design) -> Floats:
    return np.vstack([design.part("nominal").matrix.T, design.matrix.T])


def _check_size(n_effects: int, n_thresholds: int) -> None:
    if n_effects + n_thresholds > MAX_PARAMETERS:
        raise LimitError(
            f"This model has {n_effects + n_thresholds:,} parameters; with nominal effects, "
            f"scale effects, tied thresholds or firth=True the limit is {MAX_PARAMETERS:,}. "
            "Use fewer terms, or bin the response with equal_frequency()."
        )


def _shape(
    link: str, n_cuts: int, slopes: Bools, nominal: Bools, scale: Bools
) -> Coefficients:
    return Coefficients(
        np.zeros(len(slopes)),
        np.zeros(n_cuts),
        slopes,
        link,
        PartEffects(np.zeros((nominal.sum(), n_cuts)), nominal)
        if nominal.any()
        else None,
        PartEffects(np.zeros(scale.sum()), scale) if scale.any() else None,
    )


def _unscaling(columns: Columns, n_nominal: int, n_cuts: int) -> Floats:
    """The linear map on slopes, cut points and nominal effects."""
    change = columns.change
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


def solve_general(rows: Rows, link: str, structure: str, max_iter: int) -> Solution:
    setting = GeneralSetting.of(rows, link, structure)
    (objective, result), rivals = highest_maximum(setting.objective, max_iter)
    covariance = covariance_at(result, setting.to_user, rows.weights.sum())
    solution = _solution_at(result, objective, setting, covariance)
    fitted, problems = solution.coefficients, [*setting.problems, *rivals]
    if covariance.undefined is not None:
        names = names_in(compress(fitted.parameters, covariance.undefined), rows)
        remedy = "merge rare ranks or levels, or use fewer nominal and scale terms"
        if covariance.flat is not None and not fitted.scale:
            proviso = ", if no group lacks a middle rank," if fitted.nominal else ""
            advice = firth_advice(link, structure)
            remedy = f"merge rare ranks or levels, or{proviso} {advice}"
        problems.append(without_maximum(result, covariance, names, remedy))
    if objective.barrier and (solution.is_regular or covariance.flat is not None):
        gaps = objective.gaps(result.point.parameters)
        problems += touching(rows, gaps < TOUCHING_BELOW)
    if fitted.scale:
        root = covariance.root[fitted.places[3]]
        problems += _far_from_zero(rows, fitted, root, result.converged)
    return replace(solution, problems=tuple(problems))


def general_solution_for(
    rows: Rows, structure: str, fitted: Coefficients, is_regular: bool, touches: bool
) -> Solution:
    """What the likelihood says at known estimates. Nothing is searched for."""
    setting = GeneralSetting.of(rows, fitted.link, structure)
    objective = replace(setting.objective, barrier=BARRIERS[-1] if touches else 0.0)
    point = first_point(objective.at(parameters_for(fitted.values, setting.to_user)))
    result = Convergence(point, is_regular, 0)
    covariance = covariance_at(result, setting.to_user, rows.weights.sum())
    return _solution_at(result, objective, setting, covariance)


def _solution_at(
    result: Convergence,
    objective: GeneralObjective,
    setting: GeneralSetting,
    covariance: RootCovariance,
) -> Solution:
    top = result.point
    if objective.barrier:
        top = replace(objective, barrier=0.0).at(top.parameters) or top
    fitted = setting.shape.with_values(setting.to_user @ top.parameters)
    size = float(len(top.parameters))
    return Solution(
        fitted, covariance, top.value, size, result.iterations, (), objective.barrier
    )


def _far_from_zero(
    rows: Rows, fitted: Coefficients, root: Floats, has_errors: bool
) -> Iterator[DataWarning]:
    assert fitted.scale
    columns = fitted.scale.columns(rows.design.scale)
    is_far = (columns.min(axis=0) > 0) | (columns.max(axis=0) < 0)
    centre = np.average(columns, axis=0, weights=rows.weights) * is_far
    is_vague = not has_errors or np.linalg.norm(centre @ root) > _VAGUE_ABOVE
    if is_far.any() and is_vague:
        kept = compress(rows.design.names_of("scale"), fitted.scale.kept)
        names = list(compress(kept, is_far))
        yield DataWarning(
            f"The slopes and thresholds describe a row where the scale term {listed(names)} "
            "is 0, far from the data, so they and their standard errors mean little. "
            f'Centre it, as in scale="~ center({names[0]})".'
        )


def touching(rows: Rows, is_touching: Bools) -> Iterator[CrossingWarning]:
    if is_touching.any():
        ranks = compress(rows.present_labels[1:], np.asarray(is_touching.any(axis=0)))
        count = float(rows.weighting.frequency @ is_touching.any(axis=1))
        yield CrossingWarning(
            "The nominal effects would make the thresholds around rank "
            f"{listed(map(str, ranks))} cross for {counted(count, 'row')}, so the fit "
            "holds them where they meet. Standard errors and tests take that as given, "
            "and are approximate. Merge the rank with a neighbour, or try the term in "
            "scale= instead."
        )
