"""Checks of random terms: what the rows can estimate, nesting, and a mixed fit's faults."""

from collections.abc import Iterator
from itertools import combinations, compress

import numpy as np

from ordstat.errors import (
    ConvergenceWarning,
    CrossingWarning,
    DataError,
    DataWarning,
    FormulaError,
    LimitError,
    OrdstatWarning,
    SeparationWarning,
    counted,
    listed,
    shown,
)
from ordstat.formula.aliasing import usable_columns
from ordstat.formula.design import Design
from ordstat.formula.groups import GroupDesign, example_rows, lies_within, terms_text
from ordstat.formula.matrix import Matrix
from ordstat.models.likelihood.coefficients import Coefficients
from ordstat.models.likelihood.mixed.solution import MixedSolution
from ordstat.models.likelihood.options import LikelihoodModel
from ordstat.models.likelihood.solve import Solution, may_meet, touching
from ordstat.models.parameters import names_in
from ordstat.notes import Note
from ordstat.rows.rows import Rows
from ordstat.system.arrays import Floats, Ints

_OUTSIDE_ABOVE = 1e-6

_MAX_EFFECTS = 20
_FEWEST_GROUPS = 8
_DEPENDENT_BELOW = 1e-9

_NOTABLE_MOVE = 0.1  # standard errors


def has_random_terms_of(larger: Design, smaller: Design) -> bool:
    return all(
        any(_holds(big, small) for big in larger.random) for small in smaller.random
    )


def n_effects(design: Design) -> int:
    """Count how many effects a row's groups can have.

    Each arm's own variance is one, not several.
    """
    return sum(map(_most_in_a_group, design.random))


def _most_in_a_group(group: GroupDesign) -> int:
    is_used = [np.bincount(group.codes, column != 0) > 0 for column in group.matrix.T]
    return int(np.sum(is_used, axis=0).max())


def _have_same_groups(one: GroupDesign, other: GroupDesign) -> bool:
    return lies_within(one.codes, other.codes) and lies_within(other.codes, one.codes)


def _holds(larger: GroupDesign, smaller: GroupDesign) -> bool:
    """Tell whether each of the smaller's blocks of effects lies in the span of a larger one."""
    if not _have_same_groups(larger, smaller):
        return False
    blocks = larger.grouping.blocks
    if _most_in_a_group(larger) == 1:
        # Effects that never meet may as well be correlated.
        blocks = [range(larger.matrix.shape[1])]
    spans = [_basis(larger, block) for block in blocks]
    return all(
        any(
            np.linalg.norm(inner - span @ (span.T @ inner)) < _OUTSIDE_ABOVE
            for span in spans
        )
        for inner in (_basis(smaller, block) for block in smaller.grouping.blocks)
    )


def _basis(group: GroupDesign, block: range) -> Floats:
    return np.linalg.qr(group.matrix[:, block])[0]


def check_random_terms(rows: Rows) -> None:
    """Refuse random terms that the rows cannot estimate.

    Give it all the rows. A training part may fall short, and then gets a deviation of
    zero.
    """
    for group in rows.design.random:
        _check_width(group)
        _check_groups(group, rows)
        _check_slopes(group)
        _check_fixed_part(group, rows)
    for one, other in combinations(rows.design.random, 2):
        if _have_same_groups(one, other):
            raise DataError(
                f"{one.grouping.text} and {other.grouping.text} divide the rows into the "
                "same groups, so their variances cannot be told apart. Drop one of them."
            )


def doubts_about_groups(rows: Rows) -> Iterator[DataWarning]:
    for group in rows.design.random:
        grouping = group.grouping
        count, width = len(grouping.levels), max(map(len, grouping.blocks))
        if count < _FEWEST_GROUPS:
            yield DataWarning(
                Note(
                    "few_groups",
                    f"{grouping.text} has only {count} groups, which say little "
                    "about a variance, so tests of predictors that are constant "
                    "within them reject too often.",
                    f"Consider {grouping.name} as a fixed factor instead.",
                )
            )
        if width > 1 and rows.weights.sum() <= count * width:
            yield DataWarning(
                Note(
                    "many_effects",
                    f"{grouping.text} has {counted(count * width, 'effect')} for "
                    f"{counted(rows.weights.sum(), 'row')}, so its variances are "
                    "hard to tell from the latent error.",
                    "Use fewer random slopes.",
                )
            )


def _within(values: Floats, codes: Ints) -> Floats:
    """Return each row's values less those of one row of its group."""
    return values - values[example_rows(codes)[codes]]


def _check_width(group: GroupDesign) -> None:
    if (width := group.matrix.shape[1]) > _MAX_EFFECTS:
        raise LimitError(
            f"{group.grouping.text} gives each group {width:,} effects; the limit is "
            f"{_MAX_EFFECTS}. For a factor f, (1 | id/f) needs only two variances."
        )


def _check_groups(group: GroupDesign, rows: Rows) -> None:
    text, name = group.grouping.text, group.grouping.name
    if len(group.grouping.levels) < 2:
        raise DataError(
            f"{text} has only one group, {shown(group.grouping.labels[0])}, in the rows that "
            "can be used. A variance needs several: check any filter, or drop the term."
        )
    if np.bincount(group.codes, rows.weights.clip(min=1)).max() <= 1:
        raise DataError(
            f"{text} has one row in every group, so its variance cannot be told from the "
            f"latent error. Drop the term or, if each row holds several ratings of one {name}, "
            "reshape the table to one rating a row."
        )
    lowest_high = np.full(len(group.grouping.levels), rows.n_ranks)
    np.minimum.at(lowest_high, group.codes, rows.bounds.high)
    if (rows.bounds.low <= lowest_high[group.codes]).all():
        raise DataError(
            f"The rank never varies within a group of {text}, so its variance would be "
            f"infinite. Keep one row for each {name}, and drop the term."
        )


def _check_slopes(group: GroupDesign) -> None:
    grouping, matrix = group.grouping, group.matrix
    sizes = abs(matrix).max(axis=0)
    varies = abs(_within(matrix, group.codes)).max(axis=0) > 1e-12 * sizes
    has_intercept = any(term.has_intercept for term in grouping.terms)
    for block in grouping.blocks:
        for column in block:
            # An indicator by itself gives one arm's groups a variance of their own.
            is_arm = np.array_equal(np.unique(matrix[:, column]), [0, 1])
            is_own_variance = is_arm and len(block) == 1 and not has_intercept
            is_intercept = has_intercept and grouping.names[column] == "Intercept"
            if not (varies[column] or is_own_variance or is_intercept):
                by_arm = " For a variance in each arm, write (0 + factor(arm) || id)."
                raise DataError(
                    f"In {grouping.text}, {grouping.names[column]} never varies within a "
                    f"group, so a group has no slope of its own. Move it out of the "
                    f"brackets, as a fixed term.{by_arm if is_arm else ''}"
                )
    # The variances can be told apart only if their patterns in the rows are independent.
    triangle = np.asarray(np.linalg.qr(matrix / sizes, mode="r"))
    patterns = []
    for block in grouping.blocks:
        basis, factor = np.linalg.qr(triangle[:, block])
        basis *= abs(factor.diagonal()) > _DEPENDENT_BELOW * abs(factor[0, 0])
        pairs = ((a, b) for a in range(len(block)) for b in range(a + 1))
        products = (
            np.outer(basis[:, a % len(factor)], basis[:, b % len(factor)])
            for a, b in pairs
        )
        patterns += [(each + each.T).ravel() for each in products]
    if np.linalg.matrix_rank(np.array(patterns), _DEPENDENT_BELOW) < len(patterns):
        raise FormulaError(
            f"{grouping.text} has an effect that the others determine. Give each effect "
            "once. To add a slope without a second intercept, write (0 + x | id)."
        )


def _check_fixed_part(group: GroupDesign, rows: Rows) -> None:
    """Refuse predictors that tell all the groups apart, which leaves no random intercept."""
    grouping, design = group.grouping, rows.design
    parts = [design] if design.nominal is None else [design, design.nominal]
    names = [name for part in parts for name in part.names]
    if len(names) + 1 < len(grouping.levels) or "Intercept" not in grouping.names:
        return
    columns = np.hstack([part.matrix for part in parts])
    overall, within = (
        usable_columns(Matrix(each.T.copy()), names).kept.sum()
        for each in (columns, _within(columns, group.codes))
    )
    if overall - within + 1 >= len(grouping.levels):
        raise DataError(
            f"The fixed terms already give each of the {len(grouping.levels):,} groups of "
            f"{grouping.text} a level of its own, so no variance is left. Make "
            f"{grouping.name} either fixed or random, not both, or use fewer predictors that "
            "are constant within groups."
        )


def _terms_of(rows: Rows) -> str:
    return terms_text(rows.design.random)


def check_start(fixed_only: Solution, rows: Rows) -> None:
    """Refuse a fixed part that has no estimates even without the random terms."""
    undefined = fixed_only.covariance.undefined
    if undefined is None:
        return
    if fixed_only.covariance.flat is None:
        raise DataError(
            f"The model does not converge even without {_terms_of(rows)}. Fit it without, and "
            "heed that fit's warning."
        )
    if undefined.all():
        raise DataError(
            "There is separation: the fixed terms order the ranks without overlap, which "
            f"leaves nothing to estimate {_terms_of(rows)} from. Drop a term, or merge ranks."
        )


def problems_of_fixed_part(
    fixed_only: Solution, rows: Rows
) -> Iterator[OrdstatWarning]:
    """Yield the faults of the fixed part, which random effects do not mend."""
    yield from (
        problem
        for problem in fixed_only.problems
        if not isinstance(problem, SeparationWarning | CrossingWarning)
    )
    if (undefined := fixed_only.covariance.undefined) is not None:
        names = names_in(
            compress(fixed_only.coefficients.blocks.parameters, undefined), rows
        )
        yield SeparationWarning(
            Note(
                "separation",
                "There is separation, so there is no finite estimate or standard "
                f"error for {listed(names, most=6)}.",
                "The other parameters are usable. Merge rare ranks or levels, or "
                "drop the term.",
            )
        )


def problems_of_search(
    solution: MixedSolution,
    coefficients: Coefficients,
    rows: Rows,
    model: LikelihoodModel,
) -> Iterator[OrdstatWarning]:
    if solution.has_run_off:
        yield ConvergenceWarning(
            Note(
                "unbounded_variance",
                f"The effects of {_terms_of(rows)} swamp the latent error, as when "
                "the ranks are in perfect order within each group.",
                "The estimates may have no bound, so they have no standard errors. "
                "Use fewer terms.",
            )
        )
    elif not solution.has_converged:
        yield no_maximum(solution, rows, model)
    elif solution.last_move > _NOTABLE_MOVE:
        yield ConvergenceWarning(
            Note(
                "too_few_nodes",
                f"Even {solution.likelihood.nodes} quadrature nodes may be too few "
                f"for {_terms_of(rows)}: the last increase moved the estimates by "
                f"{solution.last_move:.1f} standard errors.",
                "Use fewer random terms.",
            )
        )
    if may_meet(rows, coefficients):
        yield from touching(rows, coefficients)


def no_maximum(
    solution: MixedSolution, rows: Rows, model: LikelihoodModel
) -> ConvergenceWarning:
    remedy = "Use fewer random terms, or look for wild values."
    if solution.top.iterations >= model.max_iter:
        remedy = f"Pass model=ordstat.models.{type(model).__name__}(...) with a larger max_iter."
    elif solution.likelihood.guide.link == "cauchit":
        remedy = (
            "Under the cauchit link a small group's effect can have two modes, which the "
            "Laplace approximation cannot follow. Use another link, or more nodes if the "
            "groups are not crossed."
        )
    return ConvergenceWarning(
        Note(
            "not_converged",
            f"The fit with {_terms_of(rows)} did not reach a maximum in "
            f"{solution.top.iterations} iterations, so it has no standard errors.",
            remedy,
        )
    )
