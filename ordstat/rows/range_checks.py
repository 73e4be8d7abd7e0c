"""Whether a response's ranges of ranks leave each rank a probability that the data can tell."""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from ordstat.data.ranks.bounds import Ranks
from ordstat.errors import DataError, DataWarning, listed, option, shown
from ordstat.formula.interval import ends_of
from ordstat.notes import Note
from ordstat.rows.response import Response


def check_ranges(response: Response, given: Ranks, bounds: Ranks) -> None:
    """Refuse ranges that leave some threshold arbitrary. `given` has -1 for an open end."""
    if bounds.are_exact:
        return
    _check_not_bands(response, given)
    innermost = bounds.innermost()
    if not innermost.are_exact:
        raise _not_told_apart(response, innermost.take(innermost.is_range))


def _check_not_bands(response: Response, given: Ranks) -> None:
    """As closed ranges, bands would seem to pile the rows up on the ends that they share."""
    low, high = given.take((given.low >= 0) & (given.high >= 0)).distinct()[0]
    if len(low) < 2 or not (np.array_equal(low[1:], high[:-1]) and (low < high).all()):
        return
    first, second, third = (
        shown(response.levels.labels[r]) for r in (low[0], *high[:2])
    )
    ends = ends_of(response.formula.response)
    instead = "the column itself, without interval()"
    if len(ends) == 2:
        instead = f"one number for each band, such as the end {ends[1].text} with its gaps filled"
    raise DataError(
        f"The ranges of {response.formula.response.text} are bands that only share their ends, "
        f"such as {first} to {second} and {second} to {third}, and no row has a single rank. "
        f"Each band is then a rank, so make the response {instead}."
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
    if len(ends := ends_of(node)) == 2 and len(pairs) <= 3 and len(kept) <= 30:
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
