"""The lines of a CSV or TSV file, and its separator."""

import contextlib
import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from ordstat.data.files.source import Source
from ordstat.errors import DataError

# On a tie the earlier wins, so that decimal commas are not taken for separators.
_SEPARATORS = ("\t", ";", "|", ",")
_MOST_TITLE_LINES, _SAMPLE_LINES = 10, 200
_NOT_A_TABLE = re.compile(
    r'\s*(%PDF|<(\?xml|!doctype|html|table)|\{\\rtf|(\[\s*)?\{\s*")', re.IGNORECASE
)
_BINARY = re.compile(r'\0[^\0,;|\t\r\n"\x1a]')  # some programs pad their fields


@dataclass(frozen=True)
class Delimited:
    source: Source
    encoding: str
    sep: str
    has_lone_returns: bool

    @classmethod
    def of(cls, source: Source, encoding: str, sep: str | None) -> "Delimited":
        with contextlib.closing(_lines(source, encoding, [])) as lines:
            first = list(islice(lines, _SAMPLE_LINES))
        if _BINARY.search(sample := "".join(first)) or _NOT_A_TABLE.match(sample):
            raise DataError(
                f"{source.path.name} is not a table in a format that ordstat reads. Save it as "
                "CSV, or as an Excel, SPSS, Stata, SAS, Parquet or R file."
            )
        counts = (line.count(s) for line in first for s in sep or _SEPARATORS)
        source.check_columns(1 + max(counts, default=0))
        has_lone_returns = any(line.endswith("\r") for line in first)
        return cls(source, encoding, sep or _separator(first), has_lone_returns)

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield the rows under the lines that they start on, which pandas does not tell."""
        line, spanned = 1, list[str]()
        try:
            for row in _split(_lines(self.source, self.encoding, spanned), self.sep):
                # Text beside a closing quote is harmless, unless it swallowed lines.
                if len(spanned) > 1:
                    next(_split(spanned, self.sep, strict=True))
                yield line, row
                line += len(spanned)
                spanned.clear()
        except csv.Error:
            raise self.never_closed(line) from None

    def never_closed(self, line: int) -> DataError:
        return DataError(
            f"In {self.source.path.name}, a quotation mark on line {line:,} is never closed, or "
            f"a field there is longer than {csv.field_size_limit():,} characters. "
            "Correct that line."
        )


def _lines(source: Source, encoding: str, taken: list[str]) -> Any:
    with io.TextIOWrapper(source.open(), encoding, newline="") as file:
        line = file.readline().lstrip("\ufeff")
        while line:
            taken.append(line)
            yield line
            line = file.readline()


def _split(lines: Iterable[str], sep: str, strict: bool = False) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=sep, skipinitialspace=True, strict=strict)


def _separator(lines: list[str]) -> str:
    sample = "".join(lines)

    def evenly_split(sep: str) -> int:
        widths: Counter[int] = Counter()
        with contextlib.suppress(csv.Error):
            widths.update(len(row) for row in _split(lines, sep) if any(row))
        commonest = max((n for width, n in widths.items() if width > 1), default=0)
        # Names alone under a title are not one column of text.
        is_alone = widths.total() == 1 or re.search(r"\n\s*\n.+\s*\Z", sample[-9999:])
        least = 1 if is_alone and max(widths, default=0) > 2 else min(2, widths.total())
        return commonest if least <= commonest > widths[1] - _MOST_TITLE_LINES else 0

    scores = {sep: evenly_split(sep) for sep in _SEPARATORS if sep in sample}
    if any(scores.values()):
        return max(scores, key=scores.__getitem__)
    # One column of labels may hold spaces, so those must split every line, and numbers or quotes.
    is_spaced = all(" " in line for line in map(str.strip, lines) if line)
    has_fields = re.search(r'" "|(?m:^[-.\d]+ [-.\d]+( |\r?$))', sample)
    return " " if is_spaced and has_fields else "\t"
