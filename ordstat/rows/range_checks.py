"""Whether a response's ranges of ranks leave each rank a probability that the data can tell."""

from collections.abc import Hashable, Iterator, Sequence
from numbers import Real

import numpy as np

from ordstat.data.ranks.bounds import Ranks
from ordstat.errors import DataError, DataWarning, listed, option, shown
from ordstat.formula.interval import ends_of
from ordstat.notes import Note
from ordstat.rows.response import Response
from ordstat.system.arrays import Ints

_MOST_GRADES = 20  # More whole numbers than this are taken for measurements.


def check_ranges(response: Response, given: Ranks, bounds: Ranks) -> None:
    """Refuse ranges that leave some threshold arbitrary.

    `given` has each rank and range once, with -1 for an open end.
    """
    if bounds.are_exact:
        return
    _check_gaps_are_open(response, given)
    _check_not_bands(response, given)
    innermost = bounds.innermost()
    if not innermost.are_exact:
        raise _not_told_apart(response, innermost.take(innermost.is_range))


def _alone(given: Ranks) -> Ints:
    return given.take(given.low == given.high).low


def _check_gaps_are_open(response: Response, given: Ranks) -> None:
    """Nobody records "the lowest rank or higher", so such a gap means that the grader was sure."""
    starts = given.low[given.high < 0]
    is_usual = len(starts) > max(len(_alone(given)), 1) and (given.low >= 0).all()
    if is_usual and 0 in starts:
        lower, upper = (end.text for end in ends_of(response.formula.response))
        raise DataError(
            f"{upper} is missing where {lower} has the lowest rank, "
            f"{shown(response.levels.labels[0])}. A missing end is open, so those rows would say "
            "nothing. If a gap means that the rank is known, write as the response\n"
            f"    interval({lower}, ifelse(is.na({upper}), {lower}, {upper}))\n"
            "If it means that rank or higher, drop those rows."
        )


def _check_not_bands(response: Response, given: Ranks) -> None:
    """As closed ranges, bands would seem to pile the rows up on the ends that they share.

    One rank may stand apart, as 0 does beside "0-10" and "10-20".
    """
    low, high = given.take(given.low != given.high)
    order, alone = np.argsort(low), _alone(given)
    shared = low[order][1:]
    is_chain = len(shared) and np.array_equal(shared, high[order][:-1])
    if (
        not is_chain
        or shared.min() < 0
        or len(alone) > 1
        or np.isin(alone, shared).any()
    ):
        return
    examples = listed((shown(response.levels.labels[r]) for r in shared), most=3)
    ends = ends_of(response.formula.response)
    instead = "the column itself, without interval()"
    if len(ends) == 2:
        instead = f"one number for each band, such as the end {ends[1].text} with its gaps filled"
    raise DataError(
        f"The ranges of {response.formula.response.text} are bands that only share their ends, "
        f"{examples}, and no row has such an end alone. Each band is then a rank, so make the "
        f"response {instead}."
    )


def _not_told_apart(response: Response, groups: Ranks) -> DataError:
    node, labels = response.formula.response, response.levels.labels
    pairs = list(zip(groups.low.tolist(), groups.high.tolist(), strict=True))
    named = (listed(map(shown, labels[low : high + 1]), most=4) for low, high in pairs)
    kept = list(labels)
    for low, high in reversed(pairs):
        del kept[low + 1 : high + 1]
    remedy = (
        "Merge them into one rank, in the data and in any " + option("levels") + "."
    )
    if len(ends := ends_of(node)) == 1:
        remedy += " If a label such as 3/4 is a rank of its own, list it there."
    if len(ends) == 2 and len(pairs) <= 3 and len(kept) <= 30:
        lower, upper = (end.text for end in ends)
        for low, high in pairs:
            merged = f"{ends[1].text} == {shown(labels[high])}, {shown(labels[low])}"
            upper = f"ifelse({merged}, {upper})"
        remedy = (
            f"To merge them under the lowest, write as the response\n    interval({lower}, {upper})"
            "\nand pass\n    " + option("levels", kept)
        )
    return DataError(
        f"No row of {node.text} tells apart the ranks {listed(named, most=3, last='or')}, so "
        "a threshold between them would be arbitrary. " + remedy
    )


def doubts_about_limits(response: Response, given: Ranks) -> Iterator[DataWarning]:
    """Warn of measurements that equal a limit, since "below 0.5" was meant to leave them out."""
    labels, ends = response.levels.labels, ends_of(response.formula.response)
    if (
        given.are_exact
        or len(ends) == 1
        or not all(isinstance(v, Real) for v in labels)
    ):
        return
    values, alone = np.array(labels, float), _alone(given)
    if len(values) <= _MOST_GRADES and not (values % 1).any():
        return
    below = np.intersect1d(given.high[given.low < 0], alone)
    above = np.intersect1d(given.low[given.high < 0], alone)
    if not (limits := [shown(labels[rank]) for rank in (*below, *above)]):
        return
    lower, upper = (end.text for end in ends)
    step = float(
        f"{np.sign(values[-1] - values[0]) * abs(np.diff(values)).min() / 2:.1g}"
    )
    strict = (
        f"ifelse(is.na({upper}), {lower} + {step}, {lower})" if len(above) else lower,
        f"ifelse(is.na({lower}), {upper} - {step}, {upper})" if len(below) else upper,
    )
    yield DataWarning(
        Note(
            "limit_is_measured",
            f"The open ranges take in their limit, {listed(limits, last='or')}, which other rows "
            "have as their value.",
            "If they lie strictly beyond it, write as the response\n"
            f"    interval({', '.join(strict)})",
        )
    )


def doubts_about_ranges(response: Response, bounds: Ranks) -> Iterator[DataWarning]:
    """Warn of a rank that some ranges name, but that gets no probability.

    A detection limit is such a value too, but it was never meant as a rank.
    """
    if bounds.are_exact:
        return
    labels = response.levels.labels
    top, (low, high) = len(labels) - 1, bounds.distinct()[0]
    named = np.concatenate([low[high < top], high[low > 0]])
    if lost := np.setdiff1d(named, bounds.positions(len(labels))).tolist():
        yield DataWarning(only_in_ranges([labels[rank] for rank in lost]))


def only_in_ranges(labels: Sequence[Hashable]) -> Note:
    return Note(
        "rank_only_in_ranges",
        f"No row has the rank {listed(map(shown, labels), last='or')} except within a range, and "
        "the fit gives it no probability.",
        "If that is implausible, settle the rank of some of those rows, or merge it with a "
        "neighbour.",
    )
