"""The options of ``read``."""

import codecs
import numbers
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ordstat.data.files.cells import number_in
from ordstat.data.spelling import by_folded_case
from ordstat.errors import OptionError, option, shown
from ordstat.system.options import as_list, as_typed, check_choice, check_count


@dataclass(frozen=True)
class ReadOptions:
    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    header: int | None = None
    skip: Any = ()
    missing: Any = None
    text: Collection[str] = ()
    value_labels: bool = True
    known_labels: Mapping[str, Collection[Any]] = field(default_factory=dict)
    """A model's text columns, which stay text, with their levels, which are never missing."""
    as_written: bool = False
    """Whether the rows will be written out again, so that their text and empty rows are kept."""
    has_lists: bool = False
    """Whether "1,3" stands for two ticked answers, as it does in Qualtrics."""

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
        are_plain = (isinstance(c, str | numbers.Real) for c in self.missing_codes)
        if isinstance(self.missing, Mapping) or not all(are_plain):
            raise OptionError(
                'missing must list text or numbers, such as ["n/a", -99]. They apply to '
                "every column; for one alone, write na_if(age, -99) in the formula."
            )
        try:
            codecs.lookup(self.encoding or "utf-8")
        except (LookupError, TypeError):
            raise OptionError(
                as_typed("encoding", self.encoding)
                + ' is not known. Try "utf-8" or "cp1252".'
            ) from None

    def for_columns(self, names: Iterable[str]) -> "ReadOptions":
        """Spell the names in `known_labels` as the file does, if only case differs."""
        in_file = by_folded_case(names)
        known = {
            in_file.get(name.casefold(), name): labels
            for name, labels in self.known_labels.items()
        }
        return replace(self, known_labels=known)

    def keeps_text(self, name: object) -> bool:
        return name in (*self.text, *self.known_labels)

    def skipping(self, lines: Iterable[int]) -> str:
        """Write the argument that leaves out these lines too."""
        return option("skip", sorted(map(int, {*as_list(self.skip), *lines})))

    @property
    def missing_cells(self) -> set[Any]:
        """The cells of text that count as missing: empty ones, and those in missing=."""
        codes = self.missing_codes
        return {"", *codes, *(shown(code).strip('"') for code in codes)}

    def missing_numbers(self, mark: str = ".") -> list[float]:
        """Return the codes as numbers. A comma in one is read as the file's decimal `mark` says."""
        numbers = (
            number_in(code, "," if mark == "," and "," in str(code) else ".")
            for code in self.missing_cells
        )
        return [number for number in numbers if number is not None]

    @property
    def missing_values(self) -> list[Any]:
        """Each code both as text and as a number, for a column that stores either."""
        return [*(self.missing_cells - {""}), *self.missing_numbers()]

    @property
    def missing_codes(self) -> list[Any]:
        return [] if self.missing is None else as_list(self.missing)
