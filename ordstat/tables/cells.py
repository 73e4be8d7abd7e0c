"""What a table's cell can hold, and how its numbers are rounded."""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

from ordstat.notes import Note

DEFAULT_DIGITS = 3
UNDEFINED = "n/a"
_MOST_DECIMALS = 10


@dataclass(frozen=True)
class Number:
    """A number that is rounded only when printed."""

    value: float
    style: Literal["plain", "signed", "bracketed", "count", "p", "significant"] = (
        "plain"
    )
    fewer: int = 0
    """Print this many decimals fewer than the table does."""
    decimals: int | None = None
    """Print exactly this many decimals or "significant" digits, whatever the table does."""
    error: float = math.nan
    """A standard error. If it would round to zero, more decimals are printed."""
    bold: bool = False
    mark: str = ""
    least: int = 0
    """Never print fewer decimals than this."""

    def printed(self, digits: int) -> str:
        if math.isnan(self.value):
            return UNDEFINED
        if self.style == "count":
            return f"{self.value:,.0f}" if self.value % 1 == 0 else f"{self.value:,.2f}"
        if self.style == "p":
            return _p_text(self.value, max(digits, self.least, 2))
        decimals = self.decimals
        if self.style == "significant":
            return f"{self.value:z.{decimals or digits}g}"
        if decimals is None:
            decimals = max(digits - self.fewer, self.least, 0)
        if 0 < self.error < 10.0**-decimals:
            decimals = 1 - math.floor(math.log10(self.error))
        sign = "+" if self.style == "signed" else ""
        size = abs(self.value)
        if size >= 1e10 or (decimals > max(_MOST_DECIMALS, digits) and 0 < size < 1e-4):
            text = f"{self.value:{sign}.{max(digits - 1, 1)}e}"
        else:
            text = f"{self.value:{sign}z.{min(decimals, 15)}f}"
        return f"({text})" if self.style == "bracketed" else text


def _p_text(p: float, digits: int) -> str:
    if p < 10.0**-digits:
        return f"<{10.0**-digits:.{digits}f}"
    # 0.0496 must not print as 0.050 beside a mark for p < 0.05.
    while digits < 6 and any(p < level <= round(p, digits) for level in (0.01, 0.05)):
        digits += 1
    return f"{p:.{digits}f}"


@dataclass(frozen=True)
class Span:
    """A confidence interval."""

    low: Number
    high: Number

    @classmethod
    def of(cls, low: float, high: float) -> "Span":
        return cls(Number(low), Number(high))

    def printed(self, digits: int) -> str:
        if math.isnan(self.low.value):
            return UNDEFINED
        return f"[{self.low.printed(digits)}, {self.high.printed(digits)}]"


@dataclass(frozen=True)
class PValue:
    """``p = 0.012`` or ``p < 0.001``, for running text."""

    value: float

    def printed(self, digits: int) -> str:
        text = Number(self.value, "p").printed(digits)
        return f"p < {text[1:]}" if text.startswith("<") else f"p = {text}"


@dataclass(frozen=True)
class Compound:
    """Numbers and their punctuation in one cell, such as ``52 (49%)``."""

    parts: tuple[str | Number | PValue, ...]

    def printed(self, digits: int) -> str:
        return "".join(
            part
            if isinstance(part, str)
            else part.printed(digits) + getattr(part, "mark", "")
            for part in self.parts
        )


Cell: TypeAlias = str | Number | Span | Compound
Phrase: TypeAlias = str | tuple[Cell | PValue, ...]
"""Running text, whose numbers follow the table's digits."""
Footnote: TypeAlias = Phrase | Note
