"""Labels that name a range of ranks, such as "2-3", "2 or 3" and "Mild to moderate"."""

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

from ordstat.errors import listed, option, shown

_JOINS = re.compile(r"(?<=\S)\s*(?:[-–—/]|(?<![^\W\d])(?:or|to)(?![^\W\d]))\s*", re.I)
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)")
_LONGEST = 200  # characters of a label

Ends = tuple[Hashable, Hashable]


def _key(label: Hashable) -> Hashable:
    """Return what two spellings of a label share: its number, or its folded text."""
    text = str(label).strip()
    return float(text) if _NUMBER.fullmatch(text) else text.casefold()


def _ends(label: Hashable, known: Mapping[Hashable, Hashable]) -> Ends | None:
    """Split a label into two that are `known`, or are numbers."""
    if not isinstance(label, str) or len(label) > _LONGEST:
        return None
    for join in _JOINS.finditer(label):
        low, high = label[: join.start()], label[join.end() :]
        if all(
            key in known or isinstance(key, float) for key in map(_key, (low, high))
        ):
            return known.get(_key(low), low), known.get(_key(high), high)
    return None


def ends_by_label(
    labels: Sequence[Hashable], ranks: Sequence[Hashable] | None
) -> dict[Hashable, Ends]:
    """Map each label to its two ends, which are one and the same unless it names a range.

    Without the `ranks`, the ends are among the other labels, and are numbers if all can be.
    """
    known = {_key(label): label for label in (labels if ranks is None else ranks)}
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
        f"range, write as the response\n    interval({response})\nIf it is a rank of its own, list "
        "every rank from lowest to highest in " + option("levels") + "."
    )
