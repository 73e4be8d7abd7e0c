"""Labels that name a range of ranks, such as "2-3", "2 or 3" and "Mild to moderate"."""

import re
from collections.abc import Container, Hashable, Iterable, Mapping, Sequence
from itertools import chain
from statistics import fmean
from typing import Any

from ordstat.data.ranks.scales import non_answers
from ordstat.errors import DataError, listed, option, shown

_JOINS = re.compile(r"(?<=\S)\s*(?:[-–—/]|(?<![^\W\d])(?:or|to)(?![^\W\d]))\s*", re.I)
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)")
_DIGITS = re.compile(r"\d+(?:\.\d+)?")
_DATE = re.compile(
    r"\d-(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)\b|\d[-/.]\d+[-/.]\d{4}|\d{4}-\d+-\d"
)
_COMPARISONS = ("<", ">", "≤", "≥")
_LONGEST = 200  # characters of a label

Ends = tuple[Hashable, Hashable]


def _key(label: Hashable) -> Hashable:
    """Return what two spellings of a label share: its number, or its folded text."""
    text = str(label).strip()
    return float(text) if _NUMBER.fullmatch(text) else text.casefold()


def _halves(label: Hashable) -> list[tuple[str, str]]:
    """Return each way to read a label as two that are joined."""
    if not isinstance(label, str) or len(label) > _LONGEST:
        return []
    return [(label[: j.start()], label[j.end() :]) for j in _JOINS.finditer(label)]


def _ends(label: Hashable, known: Mapping[Hashable, Hashable]) -> Ends | None:
    """Split a label into two that are `known`, or are numbers."""
    for low, high in _halves(label):
        first, second = _key(low), _key(high)
        if isinstance(first, float) and isinstance(second, float):
            if second < 0 <= first:  # "2--3" has a doubled dash
                continue
            return known.get(first, low), known.get(second, high)
        stem = low.rpartition(" ")[0]  # of "Grade 1-2"
        for key in (second, _key(f"{stem} {high}")):
            if first in known and key in known:
                return known[first], known[key]
    return None


def _is_like_range(label: Hashable, known: Container[Hashable]) -> bool:
    """Tell whether a label is built from a rank, as "2,3" and "3 or more" are."""
    if not isinstance(label, str) or isinstance(_key(label), float):
        return False
    parts = *_DIGITS.findall(label), *chain(*_halves(label))
    return any(_key(part) in known for part in parts) and not non_answers([label])


def check_read(response: str, by_label: Mapping[Hashable, Ends]) -> None:
    """Refuse labels that would pass for ranks of their own, although they look like ranges."""
    known = set(map(_key, chain(*by_label.values())))
    has_numbers = any(isinstance(key, float) for key in known)
    unread = [
        label
        for label, (low, _) in by_label.items()
        if low == label
        and (
            _is_like_range(label, known)
            or (has_numbers and str(label).lstrip().startswith(_COMPARISONS))
        )
    ]
    if dates := [label for label in unread if _DATE.search(str(label))]:
        raise DataError(
            f"{response} has {listed(map(shown, dates), most=4)}. A spreadsheet turns a range "
            'such as 1-2 into a date, so format the column as text there, or write "1 to 2".'
        )
    if unread:
        raise DataError(
            f"{response} has {listed(map(shown, unread), most=4)}, which interval() cannot read "
            'as two ranks joined by a dash, a slash, "or" or "to". If such a label is a rank of '
            "its own, or names a rank that no row has alone, list every rank from lowest to "
            "highest in "
            + option("levels")
            + ". If it is open at one end, put the ends in two "
            "columns, leave that end missing, and write interval(lower, upper)."
        )


def in_listed_order(response: str, by_label: Mapping[Hashable, Ends]) -> list[Hashable]:
    """Order the ranks as their labels are. One that is never alone goes where its ranges stand."""
    pairs = list(by_label.values())
    alone = {low: place for place, (low, high) in enumerate(pairs) if low == high}
    places = {
        rank: alone[rank]
        if rank in alone
        else fmean(place for place, pair in enumerate(pairs) if rank in pair)
        for rank in chain(*pairs)
    }
    for place, pair in enumerate(pairs):
        low, high = sorted(places[rank] for rank in pair)
        unplaced = [shown(rank) for rank in pair if rank not in alone]
        if unplaced and not low <= place <= high:
            raise DataError(
                f"The order of the categories of {response} does not show the place of "
                f"{listed(unplaced)}. List every rank from lowest to highest in "
                + option("levels")
                + "."
            )
    return sorted(places, key=places.__getitem__)


def ends_by_label(
    labels: Sequence[Hashable], ranks: Sequence[Hashable] | None
) -> dict[Hashable, Ends]:
    """Map each label to its two ends, which are one and the same unless it names a range.

    Without the `ranks`, the ends are among the other labels, and are numbers if all can be.
    """
    known = {_key(label): label for label in (labels if ranks is None else ranks)}
    if ranks is None:  # a range is no end of another
        known = {key: label for key, label in known.items() if not _ends(label, known)}
    ends: dict[Hashable, Ends] = {}
    for label in labels:
        if ranks is not None and (key := _key(label)) in known:
            itself = label if label in ranks else known[key]
            ends[label] = itself, itself
        else:
            ends[label] = _ends(label, known) or (label, label)
    keys = {label: (_key(low), _key(high)) for label, (low, high) in ends.items()}
    are_numbers = all(isinstance(key, float) for pair in keys.values() for key in pair)
    return keys if ranks is None and are_numbers else ends


def ranges_among(labels: Iterable[Any], ranks: Iterable[Any]) -> list[str]:
    """Return the labels that seem to be ranges, since an end of theirs is one of the `ranks`."""
    known = {_key(rank): rank for rank in ranks}
    return [
        label
        for label in labels
        if (ends := _ends(label, known)) and any(_key(end) in known for end in ends)
    ]


def range_advice(labels: Iterable[Any], ranks: Iterable[Any], response: str) -> str:
    """Offer ``interval()`` for a formula's response, if some labels seem to be ranges of ranks."""
    if not (response and (ranges := list(map(shown, ranges_among(labels, ranks))))):
        return ""
    return (
        f"If a label such as {listed(ranges[:3], last='or')} means that the rank lies in that "
        f"range, fit with the response\n    interval({response})\nIf it is a rank of its own, list "
        "every rank from lowest to highest in " + option("levels") + "."
    )
