"""One warning for each cause, however many columns share it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ordstat.data.files.options import ReadOptions
from ordstat.data.frames import warn_about_data
from ordstat.errors import counted, listed, shown

_MOST_COLUMNS, _MOST_CODES = 60, 12
_CAUSES = {
    "missing": "{has}, read as missing{columns}. To confirm that, pass {missing}; if it is a "
    "real answer, pass {text}.",
    "stray": "{has} among numbers{columns}. No model can use such a column yet: correct the "
    "file, list such codes in missing=[...], or pass {text}.",
    "sign": "{has}, read as written but without the {values} sign{columns}.",
    "list": "{has}, read as decimals{columns}. If these are lists of answers, pass {text}.",
    "thousands": "{has}, where the comma is read as marking thousands{columns}. If it is the "
    'decimal mark, pass decimal=",".',
}


@dataclass(frozen=True)
class Finding:
    cause: str
    column: str
    values: list[Any]
    where: str = ""
    """As in " on line 4"."""

    @property
    def cells(self) -> str:
        return f"{listed(map(shown, self.values), most=4)}{self.where}"


def report(findings: Iterable[Finding], options: ReadOptions) -> None:
    by_cause = defaultdict(list)
    for finding in findings:
        by_cause[finding.cause].append(finding)
    for cause, (first, *others) in by_cause.items():
        names = [each.column for each in (first, *others)]
        values = list(
            dict.fromkeys(v for each in (first, *others) for v in each.values)
        )
        found = "numbers" if cause == "sign" else listed(map(shown, values), most=4)
        has, columns = f"{first.column} has {found}{first.where}", ""
        if others:
            has = f"{counted(len(names), 'column')} have {found}"
            start = (
                f"{first.column} ({first.where.strip(' ()')})"
                if first.where
                else names[0]
            )
            columns = f": {listed([start, *names[1:]], _MOST_COLUMNS)}"
        warn_about_data(
            _CAUSES[cause].format(
                has=has,
                columns=columns,
                values=listed(map(str, values), last="or"),
                missing=_argument("missing", [*options.missing_codes, *values]),
                text=_argument("text", [*options.text, *names]),
            )
        )


def _argument(name: str, items: list[Any]) -> str:
    written = ", ".join(map(shown, items)) if len(items) <= _MOST_CODES else "..."
    return f"{name}=[{written}]"
