"""Finding the labels and codes that stand for no answer, such as "Don't know" or 99."""

import numbers
import re
from collections.abc import (
    Container,
    Hashable,
    Mapping,
    Sequence,
)
from typing import Any

import numpy as np

from ordstat.data.ranks.order_checks import pass_levels
from ordstat.data.ranks.scales import (
    may_be_rank,
    non_answers,
)
from ordstat.errors import DataError, shown
from ordstat.system.arrays import Floats

_SPARE = re.compile(r"9*[6-9]|9+5|([5-8])\1+")
_SPARE_DIGITS = ("", "8", "9", "89", "78", "79", "789", "6789")
_LONG_CODES = {
    float(text)
    for size in range(2, 10)
    for text in ("7" * size, "8" * size, *("9" * (size - 1) + end for end in "6789"))
}
_HIGH_CODES = {7.0, 8.0, 9.0, *_LONG_CODES}
_LOW_CODES = {1.0, 2.0, 3.0, *_HIGH_CODES}
"""Each is negative in the data."""
_BY_CHANCE = 1e-3
_LEAST_GAP = 0.1  # of the range of the other values
_COMMON = 0.25  # of the cases
_FEWEST_AMONG_FRACTIONS = 10


def recognised_no_answers(
    labels: Sequence[Hashable], codes: Mapping[str, Any]
) -> list[Hashable]:
    """Return the labels, or the labelled `codes`, whose words say that they are no answer."""
    texts = {code: text for text, code in codes.items()}
    words = [str(texts.get(label, label)) for label in labels]
    no_answer_words = set(non_answers(words))
    return [
        label
        for label, word in zip(labels, words, strict=True)
        if word in no_answer_words
    ]


def check_is_no_rank(
    name: str, stray: Hashable, labels: Sequence[Hashable], codes: Mapping[str, Any]
) -> None:
    """Refuse the only non-answer among the `labels` if its words and code allow it to be a rank."""
    texts = {code: text for text, code in codes.items()}
    words = {label: str(texts.get(label, label)) for label in labels}
    coded = [codes.get(word) for word in words.values()]
    stray_code = codes.get(words[stray])
    if isinstance(stray_code, numbers.Real):
        has_neighbour = bool({stray_code - 1, stray_code + 1} & {*coded})
        if stray_code < 0 or not has_neighbour:
            return
    if may_be_rank(words[stray], list(words.values())):
        answers = [label for label in labels if label != stray]
        raise DataError(
            f"{name} has {shown(words[stray])}, which could be a rank or stand for "
            "no answer. If it is no answer, "
            + pass_levels(answers)
            + "\nIf it is a rank, "
            + pass_levels(labels)
        )


def no_answers(labels: Sequence[Hashable], codes: Mapping[str, Any]) -> list[Hashable]:
    """Return the labels that stand for no answer, by their words or by their `codes`.

    In any language, those are set apart from the scale: 1 to 5, then 8 and 9.
    """
    texts = {code: text for text, code in codes.items()}
    strays = set(recognised_no_answers(labels, codes))
    code_of = {x: codes.get(x) if isinstance(x, str) else x for x in labels}
    if codes and all(isinstance(code, numbers.Real) for code in code_of.values()):
        apart = _set_apart(sorted(code_of.values()), texts)
        strays |= {x for x, code in code_of.items() if code in apart}
    return [label for label in labels if label in strays]


def _set_apart(codes: list[Any], labelled: Container[Any]) -> list[Any]:
    """Return the spare codes that stand clear of either end of the scale."""
    # Where points have no labels, a small gap may be a point that nobody chose.
    gap = 2 if all(code in labelled for code in codes) else 3
    above: list[Any] = []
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


def conventional_codes(
    values: Floats, weights: Floats, *, may_be_design: bool = False
) -> list[Any]:
    """Return the unlabelled codes, such as 99 or -9, that stand apart from the other values.

    A predictor `may_be_design`, such as the weeks 0, 1, 2, 3, 4 and 8.
    """
    if not (
        _ends_in_gap(values, 1, _HIGH_CODES) or _ends_in_gap(values, -1, _LOW_CODES)
    ):
        return []
    distinct, places = np.unique(values, return_inverse=True)
    known = ~np.isnan(distinct)
    distinct, counts = distinct[known], np.bincount(places, weights)[known] * 1.0
    n_low = _n_apart(-distinct[::-1], counts[::-1], _LOW_CODES, may_be_design)
    n_high = _n_apart(distinct[n_low:], counts[n_low:], _HIGH_CODES, may_be_design)
    return [
        int(code) for code in (*distinct[:n_low], *distinct[len(distinct) - n_high :])
    ]


def _ends_in_gap(values: Floats, sign: int, codes: Container[float]) -> bool:
    """Whether a code at this end lacks its neighbour. That spares most columns a sort."""
    end = sign * (np.fmax if sign > 0 else np.fmin).reduce(values, initial=0)
    while end in codes:
        end -= 1
        if not (values == sign * end).any():
            return True
    return False


def _n_apart(
    values: Floats, counts: Floats, codes: Container[float], may_be_design: bool
) -> int:
    """Count the highest of the sorted values that are codes and stand apart."""
    n_codes = 0
    for start in reversed(range(2, len(values))):
        if values[start] not in codes:
            break
        if _is_apart(values, counts, start, may_be_design):
            n_codes = len(values) - start
    return n_codes


def _is_apart(values: Floats, counts: Floats, start: int, may_be_design: bool) -> bool:
    """Whether the values from `start` on lie beyond a gap. Low codes come with signs turned."""
    rest, n_codes, cases = values[:start], len(values) - start, counts[start:].sum()
    # The other end may have codes of its own, so only the nearer half gives the spacing.
    steps = np.diff(rest[max(min(start // 2, start - 3), 0) :])
    are_whole = (rest % 1 == 0).all()
    # Below whole numbers that are never negative, even a thin tail leaves no doubt.
    step = max(steps.min() if are_whole and rest[-1] <= 0 else steps.max(), 1)
    skipped = (values[start] - rest[-1]) / step - 1
    # A tail that merely thins out would have put some of these cases in the gap.
    if skipped < 1 or cases < 2:
        return False
    if (n_codes / (n_codes + skipped)) ** cases > _BY_CHANCE:
        return False
    # Among measurements, a few wild values are left to the check for influence.
    if not are_whole and cases < _FEWEST_AMONG_FRACTIONS:
        return False
    if may_be_design and start < 10 and counts[start:].min() > 0.6 * counts.max():
        return False
    if values[start] >= 10:  # a score that is capped at 99 comes close to its cap
        return bool(values[start] - rest[-1] > _LEAST_GAP * np.ptp(rest))
    # A single digit is a code only beside a run of whole numbers that is not two-sided.
    is_two_sided = rest[-1] == -values[start] and abs(rest[0] + values[-1]) <= 1
    is_run = step == 1 and are_whole and not is_two_sided
    # A 7 or 8 is a value if it is common, or if it nearly adjoins a run that starts too
    # high to be a scale, as with 3, 4, 5, 6 and 8 cylinders.
    is_common = cases > _COMMON * counts.sum()
    is_value = values[-1] in (7, 8) and (is_common or (rest[0] > 2 and skipped == 1))
    return bool(is_run and not is_value)
