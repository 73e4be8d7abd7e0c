"""The options of ``read``."""

import codecs
import numbers
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from ordstat.errors import OptionError
from ordstat.options import as_list, check_choice, check_count


@dataclass(frozen=True)
class ReadOptions:
    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    header: int | None = None
    skip: Any = ()
    missing: Any = None
    text: Any = ()
    value_labels: bool = True
    known_labels: Mapping[str, Collection[Any]] = field(default_factory=dict)
    """A model's text columns, which stay text, with their levels, which are never missing."""
    keeps_empty_rows: bool = False

    def __post_init__(self) -> None:
        sep = self.sep
        is_one_character = isinstance(sep, str) and len(sep) == 1
        if sep is not None and (not is_one_character or sep in '"\r\n'):
            raise OptionError(f'sep must be one character, such as ";", not {sep!r}.')
        if self.decimal is not None:
            check_choice("decimal", self.decimal, (".", ","))
        if self.header is not None:
            check_count("header", self.header, least=0)
        for line in as_list(self.skip):
            check_count("Each line in skip", line, least=1)
        if not all(isinstance(code, str | numbers.Real) for code in self.missing_codes):
            raise OptionError(
                'missing must list text or numbers, such as ["n/a", -99].'
            )
        try:
            codecs.lookup(self.encoding or "utf-8")
        except (LookupError, TypeError):
            raise OptionError(
                f'encoding={self.encoding!r} is not known. Try "utf-8" or "cp1252".'
            ) from None

    def keeps_text(self, name: object) -> bool:
        return name in (*as_list(self.text), *self.known_labels)

    @property
    def missing_codes(self) -> list[Any]:
        return [] if self.missing is None else as_list(self.missing)
