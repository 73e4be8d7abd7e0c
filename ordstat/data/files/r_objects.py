"""A data frame in one of R's rds or rda files."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ordstat.collation import could_be_sorted
from ordstat.data.files.labelled import with_labels
from ordstat.data.files.options import ReadOptions
from ordstat.data.files.source import Source
from ordstat.errors import DataError, listed, shown
from ordstat.options import check_choice
from ordstat.scales import likely_order


def read_r(source: Source, options: ReadOptions) -> pd.DataFrame:
    rdata = source.library("rdata", "stats")
    usual = rdata.conversion.DEFAULT_CLASS_MAP
    constructors = {
        **usual,
        "factor": _factor,
        "ordered": _factor,
        "Date": lambda days, _: pd.to_datetime(_numbers(days), unit="D").array,
        "POSIXct": lambda seconds, _: pd.to_datetime(_numbers(seconds), unit="s").array,
        "haven_labelled": _Labelled,
        "data.frame": lambda columns, attributes: usual["data.frame"](
            dict(_flat_columns(columns, options)), attributes
        ),
    }
    parsed = rdata.parser.parse_data(source.content, extension=f".{source.kind}")
    encoding = options.encoding or parsed.extra.encoding or "ascii"
    found = rdata.conversion.convert(
        parsed, _ByClass(constructors), default_encoding=encoding
    )
    objects = found if isinstance(found, dict) else {"": found}
    frames = {
        str(name): each
        for name, each in objects.items()
        if isinstance(each, pd.DataFrame)
    }
    if not frames:
        raise DataError(
            f"{source.path.name} holds no data frame. In R, use saveRDS(as.data.frame(x), file)."
        )
    if options.sheet is None and len(frames) > 1:
        raise DataError(
            f"{source.path.name} holds the data frames {listed(map(shown, frames))}. "
            f"Choose one with sheet={shown(min(frames))}."
        )
    name = min(frames) if options.sheet is None else str(options.sheet)
    check_choice("sheet", name, frames)
    frame = frames[name].rename(columns=str)
    return frame.reset_index(drop=True) if frame.index.dtype.kind in "iu" else frame


class _ByClass(dict[str, Any]):
    """Passes over the classes without a constructor, such as a tibble's; rdata would warn."""

    def get(self, name: str, default: Any = None) -> Any:
        return super().get(name, self._by_later_class)

    def _by_later_class(self, value: Any, attributes: Mapping[str, Any]) -> Any:
        known = next((name for name in attributes["class"] if name in self), None)
        return value if known is None else self[known](value, attributes)


def _numbers(values: Any) -> Any:
    return np.ma.filled(np.ma.asarray(values).astype(float), np.nan)


def _factor(codes: Any, attributes: Mapping[str, Any]) -> Any:
    """R sorts a plain factor's levels, and relevel() moves one first: neither orders ranks."""
    levels = [str(level) for level in attributes["levels"]]
    is_ordered = (
        "ordered" in attributes["class"]
        or not could_be_sorted(levels[1:])
        or likely_order(levels) == levels
    )
    return pd.Categorical.from_codes(
        np.ma.filled(codes, 0) - 1, pd.Index(levels), is_ordered
    )


@dataclass(frozen=True)
class _Labelled:
    """What the haven package makes of SPSS and Stata columns."""

    codes: Any
    attributes: Mapping[str, Any]

    def column(self, name: str, options: ReadOptions) -> Any:
        column = pd.Series(
            _numbers(self.codes) if self.codes.dtype.kind in "if" else self.codes,
            name=name,
        )
        column, given = (
            column.mask(self._is_no_answer(column)),
            self.attributes.get("labels"),
        )
        if given is None:
            return column.array
        codes = pd.Series(np.asarray(given))
        labels = dict(
            zip(codes, map(str, given.coords[given.dims[0]].values), strict=True)
        )
        return with_labels(
            column, labels, options, list(codes[self._is_no_answer(codes)])
        ).array

    def _is_no_answer(self, codes: "pd.Series[Any]") -> "pd.Series[bool]":
        is_code, ends = (
            codes.isin(self.attributes.get("na_values", ())),
            self.attributes.get("na_range"),
        )
        return is_code if ends is None else is_code | codes.between(*ends)


def _flat_columns(
    columns: Mapping[str, Any], options: ReadOptions
) -> Iterator[tuple[str, Any]]:
    """A matrix, such as scale() gives, becomes its columns."""
    for name, values in columns.items():
        if isinstance(values, _Labelled):
            yield name, values.column(name, options)
        elif getattr(values, "ndim", 1) == 2:
            parts = np.asarray(values).T
            yield from (
                (f"{name}.{n}" if len(parts) > 1 else name, part)
                for n, part in enumerate(parts, 1)
            )
        else:
            yield name, values
