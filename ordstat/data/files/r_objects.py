"""A data frame in one of R's rds or rda files."""

from collections.abc import Iterator, Mapping
from functools import partial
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
        "haven_labelled": lambda codes, given: partial(_labelled, codes, given),
        "data.frame": lambda columns, attributes: usual["data.frame"](
            dict(_flat_columns(columns, options)), attributes
        ),
    }
    parsed = rdata.parser.parse_data(source.content, extension=f".{source.kind}")
    encoding = options.encoding or parsed.extra.encoding or "ascii"
    by_class = _ByClass(constructors)
    found = rdata.conversion.convert(parsed, by_class, default_encoding=encoding)
    objects = found if isinstance(found, dict) else {"": found}
    frames = {str(k): v for k, v in objects.items() if isinstance(v, pd.DataFrame)}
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
    """Convert a factor. Levels that R sorted, or that relevel() moved, give no order."""
    levels = [str(level) for level in attributes["levels"]]
    is_ordered = (
        "ordered" in attributes["class"]
        or not could_be_sorted(levels[1:])
        or likely_order(levels) == levels
    )
    places = np.ma.filled(codes, 0) - 1
    return pd.Categorical.from_codes(places, pd.Index(levels), is_ordered)


def _labelled(
    values: Any, attributes: Mapping[str, Any], name: str, options: ReadOptions
) -> Any:
    """Convert what the haven package makes of an SPSS or Stata column."""

    def is_no_answer(codes: "pd.Series[Any]") -> "pd.Series[bool]":
        is_code = codes.isin(attributes.get("na_values", ()))
        ends = attributes.get("na_range")
        return is_code if ends is None else is_code | codes.between(*ends)

    values = _numbers(values) if values.dtype.kind in "if" else values
    column = pd.Series(values, name=name).mask(is_no_answer)
    if (given := attributes.get("labels")) is None:
        return column.array
    codes, texts = pd.Series(np.asarray(given)), given.coords[given.dims[0]].values
    labels = dict(zip(codes, map(str, texts), strict=True))
    return with_labels(column, labels, options, list(codes[is_no_answer])).array


def _flat_columns(
    columns: Mapping[str, Any], options: ReadOptions
) -> Iterator[tuple[str, Any]]:
    """Yield the columns, with a matrix such as scale() gives split into its own."""
    for name, values in columns.items():
        if isinstance(values, partial):  # a labelled column, which needs its name
            yield name, values(name, options)
        elif getattr(values, "ndim", 1) == 2:
            parts = np.asarray(values).T
            for number, part in enumerate(parts, start=1):
                yield f"{name}.{number}" if len(parts) > 1 else name, part
        else:
            yield name, values
