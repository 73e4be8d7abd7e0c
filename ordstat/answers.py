"""Answers whose codes or spelling say something other than they mean."""

import numbers
import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from ordstat.errors import DataWarning, listed, shown, warn
from ordstat.scales import likely_order, non_answers

_NEITHER = re.compile(r"neither (.+) n?or (.+)|neither|neutral|weder.+noch.*")
_UNMOVED = re.compile(
    r"undecided|unchanged|(it )?depends|in between|mixed|no (change|difference|effect)"
    r"|(stay(ed)? |remain(ed)? )?(about )?(the )?same|about right"
)
_SPARE_CODE = re.compile(r"-\d+|9*[6-9]|([678])\1+")
_MOST_LABELS = 1_000


def no_answers(labels: Sequence[Hashable], codes: Mapping[str, Any]) -> list[Hashable]:
    """Return the labels that stand for no answer, by their words or by their `codes`.

    In any language, those are set apart from the scale: 1 to 5, then 8 and 9.
    """
    texts = {code: text for text, code in codes.items()}
    found = {x for x in labels if non_answers([str(texts.get(x, x))])}
    code_of = {x: codes.get(x) if isinstance(x, str) else x for x in labels}
    if codes and all(isinstance(code, numbers.Real) for code in code_of.values()):
        apart = _set_apart(sorted(code_of.values()))
        found |= {x for x, code in code_of.items() if code in apart and code in texts}
    return [label for label in labels if label in found]


def _set_apart(codes: list[Any]) -> set[Any]:
    start = next((code for code in codes if code >= 0), 0)
    scale = set[Any]()
    while start + len(scale) in codes:
        scale.add(start + len(scale))
    others = set(codes) - scale
    is_two_sided = -1 in others and (0 in scale or {-c for c in scale} == others)
    are_spare = all(_SPARE_CODE.fullmatch(shown(code)) for code in others)
    return others if len(scale) > 1 and are_spare and not is_two_sided else set()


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
        if order := likely_order(labels):
            is_reversed = order.index(others[0]) > order.index(others[-1])
            is_inside = neutral in order[1:-1]
            return (neutral, order[:: -1 if is_reversed else 1]) if is_inside else None
        middle = len(others) // 2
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


def warn_of_twins(name: str, labels: Sequence[Hashable]) -> None:
    spellings = defaultdict(list)
    for label in labels if len(labels) <= _MOST_LABELS else ():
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
