"""What each coefficient of a factor's coding compares, in words."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ordstat.formula.coding import Coding
from ordstat.system.arrays import Floats, Ints

_TRENDS = {
    ".Linear": "linear trend",
    ".Quadratic": "quadratic trend",
    ".Cubic": "cubic trend",
}
_UNNAMED = ("[S.", "[H.", "[D.", "[custom")
_MOST_NAMED = 3


def compares_with_reference(coding: Coding) -> bool:
    return all(each.startswith("[T.") for each in coding.suffixes)


def keeps_every_level(coding: Coding) -> bool:
    return coding.contrast is not None and len(coding.contrast) == len(coding.suffixes)


def is_recoded(coding: Coding) -> bool:
    """Tell whether it is a factor whose columns do not each stand for one level."""
    is_factor = coding.contrast is not None
    return is_factor and not (
        compares_with_reference(coding) or keeps_every_level(coding)
    )


def contrast_names(
    coding: Coding, in_data: Sequence[str], levels: Sequence[str]
) -> list[str]:
    """Name what each column's coefficient estimates, which need not be the column itself.

    `in_data` has the factor's levels as the data spell them, and `levels` their labels.
    """
    assert coding.contrast is not None
    size, width = coding.contrast.shape
    weights = np.linalg.pinv(np.column_stack([np.ones(size), coding.contrast]))[1:]
    successive = {f"[{b}-{a}]" for a, b in pairwise(in_data)}
    names = []
    for suffix, row, column in zip(
        coding.suffixes, weights, coding.contrast.T, strict=True
    ):
        if suffix in _TRENDS or suffix.startswith("^"):
            names.append(_TRENDS.get(suffix, f"trend of degree {suffix[1:]}"))
        elif suffix.startswith("[remainder "):  # it is another for each coding
            given = (name for name in names if not name.startswith("remainder "))
            names.append(f"{suffix[1:-1]} after {'; '.join(given)}")
        elif not (suffix.startswith(_UNNAMED) or suffix in successive):
            names.append(suffix.strip("[]."))
        elif width < size - 1:
            # The levels are then not free, and the columns are scores.
            names.append(f"scores {_numbers(column)}")
        else:
            names.append(_compared(row, levels))
    return names


def _numbers(values: Floats) -> str:
    return ", ".join(f"{value:z.3g}" for value in values.round(10))


def _compared(weights: Floats, levels: Sequence[str]) -> str:
    """Name a weighted sum of the levels, as in "b - a" or "(c - mean(a, b)) / 3"."""
    top = int(weights.argmax())
    if np.allclose(weights, np.eye(len(levels))[top] - 1 / len(levels)):
        return f"{levels[top]} - mean of all"
    sides = [np.flatnonzero(sign * weights > 1e-9) for sign in (1, -1)]
    if not all(
        len(side) and np.allclose(weights[side], weights[side[0]]) for side in sides
    ):
        return f"weights {_numbers(weights)}"
    difference = " - ".join(_mean_of(side, levels) for side in sides)
    divisor = 1 / weights[sides[0]].sum()
    return difference if np.isclose(divisor, 1) else f"({difference}) / {divisor:.3g}"


def _mean_of(places: Ints, levels: Sequence[str]) -> str:
    names = [levels[int(place)] for place in places]
    if len(names) == 1:
        return names[0]
    if len(names) > _MOST_NAMED and places[-1] - places[0] == len(names) - 1:
        return f"mean({names[0]} to {names[-1]})"
    return f"mean({', '.join(names)})"
