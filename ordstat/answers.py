"""Answers whose codes or spelling say something other than they mean."""

import numbers
import re
import unicodedata
from collections import defaultdict
from collections.abc import Container, Hashable, Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any

from ordstat.errors import DataWarning, listed, shown, warn
from ordstat.scales import likely_order, non_answers

_NEITHER = re.compile(r"neither (.+) n?or (.+)|neither|neutral|weder.+noch.*")
_UNMOVED = re.compile(
    r"undecided|unchanged|(it )?depends|in between|mixed|no (change|difference|effect)"
    r"|(stay(ed)? |remain(ed)? )?(about )?(the )?same|about right"
)
_SPARE = re.compile(r"9*[6-9]|9+5|([5-8])\1+")
_SPARE_DIGITS = ("", "8", "9", "89", "78", "79", "789", "6789")


def no_answers(labels: Sequence[Hashable], codes: Mapping[str, Any]) -> list[Hashable]:
    """Return the labels that stand for no answer, by their words or by their `codes`.

    In any language, those are set apart from the scale: 1 to 5, then 8 and 9.
    """
    texts = {code: text for text, code in codes.items()}
    found = {x for x in labels if non_answers([str(texts.get(x, x))])}
    code_of = {x: codes.get(x) if isinstance(x, str) else x for x in labels}
    if codes and all(isinstance(code, numbers.Real) for code in code_of.values()):
        apart = _set_apart(sorted(code_of.values()), texts)
        found |= {x for x, code in code_of.items() if code in apart}
    return [label for label in labels if label in found]


def _set_apart(codes: list[Any], labelled: Container[Any]) -> list[Any]:
    """Return the spare codes that stand clear of either end of the scale."""
    # Where points have no labels, a small gap may be a point that nobody chose.
    gap, above = 2 if all(code in labelled for code in codes) else 3, list[Any]()
    for place in reversed(range(2, len(codes))):
        if codes[place] not in labelled or not _SPARE.fullmatch(shown(codes[place])):
            break
        digits = "".join(shown(code) for code in codes[place:] if code < 10)
        if codes[place] - codes[place - 1] >= gap and digits in _SPARE_DIGITS:
            above = codes[place:]
    scale = codes[: len(codes) - len(above)]
    below, positive = [c for c in scale if c < 0], [c for c in scale if c > 0]
    is_mirrored = sorted(-code for code in below) == positive
    is_two_sided = {-1, 0} <= {*scale} and len(below) >= len(positive) - 1
    if is_mirrored or is_two_sided or len(scale) - len(below) < 2:
        return above
    return [code for code in below if code in labelled] + above


def with_neutral_inside(labels: Sequence[Any]) -> tuple[str, list[str]] | None:
    """Return a neutral answer that stands outside both ends, and the order that was meant."""
    if len(labels) < 3 or not all(isinstance(label, str) for label in labels):
        return None
    for neutral, others in ((labels[-1], labels[:-1]), (labels[0], labels[1:])):
        words = neutral.casefold().strip(" .")
        # A one-sided scale may well start from "No change".
        is_unmoved = neutral == labels[-1] and _UNMOVED.fullmatch(words)
        if not ((poles := _NEITHER.fullmatch(words)) or is_unmoved):
            continue
        if any(label.casefold().startswith("both") for label in others):
            return None  # "Both", "One" and "Neither" are a count
        if order := likely_order(labels):
            is_reversed = order.index(others[0]) > order.index(others[-1])
            is_inside = neutral in order[1:-1]
            return (neutral, order[:: -1 if is_reversed else 1]) if is_inside else None
        middle = len(others) // 2
        starts = [label.casefold().partition(" ")[0] for label in others]
        if len(list(groupby(starts))) == 2:
            middle = starts.count(starts[0])
        if poles and poles[1]:
            ends = sorted(
                poles.groups(), key=len, reverse=True
            )  # "unfair" holds "fair"
            sides = [next((e for e in ends if e in o.casefold()), "") for o in others]
            if all(sides):
                middle = sides.count(sides[0])
        if middle < len(others):
            return neutral, [*others[:middle], neutral, *others[middle:]]
    return None


def warn_of_twins(name: str, labels: Iterable[Hashable]) -> None:
    spellings = defaultdict(list)
    for label in labels:
        if isinstance(label, str):
            plain = "".join(unicodedata.normalize("NFKC", label).casefold().split())
            spellings[plain.rstrip(".")].append(label)
    twins = [" and ".join(map(shown, s)) for s in spellings.values() if len(s) > 1]
    if twins:
        message = (
            f"{name} has labels that differ only in case, spacing or a full stop: "
            f"{listed(twins, most=4, last='and also')}. "
            "They count as different levels; if they are one, spell them alike."
        )
        warn(DataWarning(message))
