"""Refusing random terms that the rows can say nothing about."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from ordstat.arrays import Floats, Ints
from ordstat.errors import (
    DataError,
    DataWarning,
    FormulaError,
    LimitError,
    counted,
    shown,
)
from ordstat.formula.groups import GroupDesign, example_rows
from ordstat.formula.matrix import Matrix
from ordstat.frame.rows import Rows
from ordstat.models.mixed.nesting import have_same_groups
from ordstat.models.numerics.aliasing import usable_columns

MAX_EFFECTS = 20
_FEWEST_GROUPS = 8
_DEPENDENT_BELOW = 1e-9


def check_random_terms(rows: Rows) -> None:
    """For all of the rows. A training part may fall short, and then gets a deviation of zero."""
    for group in rows.design.random:
        _check_width(group)
        _check_groups(group, rows)
        _check_slopes(group)
        _check_fixed_part(group, rows)
    for one, other in combinations(rows.design.random, 2):
        if have_same_groups(one, other):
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
                f"{grouping.text} has only {count} groups, which say little about a variance, "
                "so tests of predictors that are constant within them reject too often. "
                f"Consider {grouping.name} as a fixed factor instead."
            )
        if width > 1 and rows.weights.sum() <= count * width:
            yield DataWarning(
                f"{grouping.text} has {counted(count * width, 'effect')} for "
                f"{counted(rows.weights.sum(), 'row')}, so its variances are hard to tell "
                "from the latent error. Use fewer random slopes."
            )


def _within(values: Floats, codes: Ints) -> Floats:
    """Each row's values less those of one row of its group."""
    return values - values[example_rows(codes)[codes]]


def _check_width(group: GroupDesign) -> None:
    if (width := group.matrix.shape[1]) > MAX_EFFECTS:
        raise LimitError(
            f"{group.grouping.text} gives each group {width:,} effects; the limit is "
            f"{MAX_EFFECTS}. For a factor f, (1 | id/f) needs only two variances."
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
    if not _within(rows.ranks.astype(float), group.codes).any():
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
        basis, own = np.linalg.qr(triangle[:, block])
        basis *= abs(own.diagonal()) > _DEPENDENT_BELOW * abs(own[0, 0])
        pairs = ((a, b) for a in range(len(block)) for b in range(a + 1))
        products = (
            np.outer(basis[:, a % len(own)], basis[:, b % len(own)]) for a, b in pairs
        )
        patterns += [(each + each.T).ravel() for each in products]
    if np.linalg.matrix_rank(np.array(patterns), _DEPENDENT_BELOW) < len(patterns):
        raise FormulaError(
            f"{grouping.text} has an effect that the others determine. Give each effect "
            "once. To add a slope without a second intercept, write (0 + x | id)."
        )


def _check_fixed_part(group: GroupDesign, rows: Rows) -> None:
    """Predictors that tell all the groups apart leave nothing for a random intercept."""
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
