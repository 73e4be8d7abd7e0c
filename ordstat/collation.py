"""Telling whether some program could have put labels in their order by sorting them."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise

# Locales ignore no punctuation, hyphens and apostrophes alone, or all of it.
_IGNORED = (r"(?!)", r"[-']", r"[\W_]")
_LATIN = re.compile(r"LATIN \w+ (?:LETTER|LIGATURE) (?:DOTLESS |SHARP )?(\w)")


def could_be_sorted(labels: Sequence[str]) -> bool:
    """Whether code points, or any locale, could have sorted the labels into this order."""
    words = list(labels)
    if words in (sorted(words), sorted(words, key=str.casefold)):
        return True
    folded = [unicodedata.normalize("NFC", word).lower() for word in words]
    for ignored in _IGNORED:
        kept = (re.sub(ignored, "", word) for word in folded)
        if all(_may_precede(*pair) for pair in pairwise(kept)):
            return True
    return False


def _may_precede(first: str, second: str) -> bool:
    differences = ((a, b) for a, b in zip(first, second, strict=False) if a != b)
    if (pair := next(differences, None)) is None:
        return len(first) <= len(second)
    a, b = pair
    if not (a.isalnum() and b.isalnum()):
        return not a.isalnum()  # signs come first, in an order that varies
    # Some alphabets put a marked letter with its base, and others after z.
    is_last = not b.isascii() and bool(_LATIN.match(unicodedata.name(b, "")))
    return is_last or _base(a) <= _base(b) or any(map(_has_no_fixed_place, pair))


def _base(letter: str) -> str:
    latin = _LATIN.match(unicodedata.name(letter, ""))
    return latin[1].lower() if latin else unicodedata.normalize("NFD", letter)[0]


def _has_no_fixed_place(letter: str) -> bool:
    """Whether it is a Chinese character, or a Cyrillic letter that Russian lacks."""
    return "\u4e00" <= letter <= "\u9fff" or "\u0452" <= letter <= "\u04ff"
