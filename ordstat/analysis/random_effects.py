"""Which question a mixed model's predictions answer: about new groups, or known ones."""

from collections.abc import Iterable, Mapping
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from ordstat.data.frames import column_of, no_such_column
from ordstat.errors import (
    DataError,
    DataWarning,
    OptionError,
    counted,
    listed,
    option,
    warn,
)
from ordstat.formula.design import Design, Recipe
from ordstat.formula.groups import NEW_GROUP, lies_within, outermost_place
from ordstat.formula.terms import Formula
from ordstat.notes import Note
from ordstat.resampling.parts import Split
from ordstat.system.arrays import Bools, Ints
from ordstat.system.options import check_choice

Random: TypeAlias = Literal["conditional", "marginal"] | None
"""The option ``random=``. By default known groups are conditional and new ones marginal."""
RANDOM_CHOICES = ("conditional", "marginal")


def check_random(random: Random, formulas: Iterable[Formula]) -> None:
    if random is None:
        return
    check_choice("random", random, RANDOM_CHOICES)
    if not any(formula.random for formula in formulas):
        raise OptionError(
            option("random", random)
            + " needs a model with a random term, such as (1 | id). Add one "
            "to the formula, or leave the option out."
        )


def outermost_in(formula: Formula, data: pd.DataFrame) -> Ints | None:
    """Number the rows' outermost groups, among the groupings whose columns they have."""
    codes = list(_codes_in(formula, data).values())
    return codes[outermost_place(codes)] if codes else None


def crossed_in(formula: Formula, data: pd.DataFrame) -> list[str]:
    """Return the groupings that stay on both sides when the outermost is kept whole."""
    whole, codes = outermost_in(formula, data), _codes_in(formula, data)
    return [
        name
        for name, groups in codes.items()
        if whole is not None and not lies_within(groups, whole)
    ]


def _codes_in(formula: Formula, data: pd.DataFrame) -> dict[str, Ints]:
    return {
        ":".join(term.group): data.groupby(
            list(term.group), dropna=False, observed=True
        )
        .ngroup()
        .to_numpy()
        for term in formula.random
        if set(term.group) <= set(data.columns)
    }


def are_of_known_groups(recipe: Recipe, data: pd.DataFrame, random: Random) -> Bools:
    """Flag the rows whose predictions use what is known of each of their groups."""
    flags = np.full(len(data), random != "marginal")
    for grouping in recipe.groupings:
        flags &= grouping.codes_in(data) >= 0
    return flags


def as_asked(design: Design, random: Random) -> Design:
    return design.for_new_groups() if random == "marginal" else design


def check_labels(
    design: Design, data: pd.DataFrame, rows: Bools, random: Random
) -> None:
    """Say so if the `rows` of new data are averaged over groups for want of a known label."""
    for group in () if random == "marginal" else design.random:
        grouping = group.grouping
        if absent := grouping.absent_from(data):
            cause = f"{no_such_column(absent[0], list(data.columns))} {grouping.text} needs it"
            marginal = option("random", "marginal")
            if random == "conditional":
                raise DataError(f"{cause}. Add it, or pass " + marginal + ".")
            _warn(
                "groups_absent",
                f"{cause} to know the groups, so the predictions average over them.",
                "If that is meant, pass " + marginal + ".",
            )
            return
        gaps = [
            column_of(data, name).isna().to_numpy() for name in grouping.terms[0].group
        ]
        n_missing = np.any(gaps, axis=0)[rows].sum()
        n_new = (group.codes == NEW_GROUP).sum() - n_missing
        if n_missing:
            _warn(
                "group_missing",
                f"The group of {grouping.text} is missing in {counted(n_missing, 'row')}, "
                "whose predictions average over the groups.",
                "Fill the labels in to use what is known of each group.",
            )
        if n_new and random == "conditional":
            _warn(
                "new_groups",
                f"The fit has no rows of the group of {grouping.text} in "
                f"{counted(n_new, 'row')}, whose predictions average over the groups instead.",
                "If new groups are expected, leave out "
                + option("random", random)
                + ".",
            )


def _warn(code: str, fact: str, remedy: str) -> None:
    warn(DataWarning(Note(code, fact, remedy)))


def known_in_splits(design: Design, splits: Iterable[Split]) -> dict[str, float]:
    """Return each grouping's share of the test rows whose group has training rows."""
    known, total = np.zeros(len(design.random)), 0.0
    for split in splits:
        for place, group in enumerate(design.random):
            is_known = np.isin(
                group.codes[split.test.rows], group.codes[split.train.rows]
            )
            known[place] += split.test.counts[is_known].sum()
        total += split.test.counts.sum()
    return {
        g.grouping.name: n / total for g, n in zip(design.random, known, strict=True)
    }


def question(known: Mapping[str, float]) -> str:
    """Say what scores are for, such as "a new judge", from the shares that are known."""
    parts = []
    for name, share in known.items():
        if not share:
            parts.append(f"a new {name}")
        elif np.isclose(share, 1):
            parts.append(f"a new row of a known {name}")
        else:
            percent = np.clip(round(100 * share), 1, 99)
            parts.append(
                f"a new row of a known {name} ({percent}% of the rows; else a new one)"
            )
    return listed(parts, most=30)
