"""A data frame in one of R's rds or rda files."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.files.labelled import with_labels
from ordstat.data.files.options import ReadOptions
from ordstat.data.files.source import Source
from ordstat.errors import DataError, listed, shown
from ordstat.options import check_choice
from ordstat.scales import likely_order


def read_r(source: Source, options: ReadOptions) -> pd.DataFrame:
    rdata = source.library("rdata", "stats")
    constructors = {
        **rdata.conversion.DEFAULT_CLASS_MAP,
        "factor": _factor,
        "ordered": _factor,
        "Date": lambda days, _: pd.to_datetime(_numbers(days), unit="D").array,
        "POSIXct": lambda seconds, _: pd.to_datetime(_numbers(seconds), unit="s").array,
        "haven_labelled": lambda codes, attributes: _labelled(
            codes, attributes, options
        ),
    }
    with warnings.catch_warnings():
        # Such as a tibble's own classes, which add nothing to its data frame.
        warnings.filterwarnings(
            "ignore", "Missing constructor|Unknown encoding|Tag not implemented"
        )
        parsed = rdata.parser.parse_data(source.content, extension=f".{source.kind}")
        found = rdata.conversion.convert(
            parsed, constructors, default_encoding=options.encoding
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


def _numbers(values: Any) -> Any:
    return np.ma.filled(np.ma.asarray(values).astype(float), np.nan)


def _factor(codes: Any, attributes: Mapping[str, Any]) -> Any:
    """R sorts a plain factor's levels by the alphabet, which is no order of ranks."""
    levels = [str(level) for level in attributes["levels"]]
    is_sorted = levels in (sorted(levels), sorted(levels, key=str.casefold))
    is_ordered = (
        "ordered" in attributes["class"]
        or not is_sorted
        or likely_order(levels) == levels
    )
    return pd.Categorical.from_codes(
        np.ma.filled(codes, 0) - 1, pd.Index(levels), is_ordered
    )


def _labelled(codes: Any, attributes: Mapping[str, Any], options: ReadOptions) -> Any:
    """What the haven package makes of SPSS and Stata columns."""
    column = pd.Series(
        _numbers(codes) if codes.dtype.kind in "if" else codes, name="A labelled column"
    )
    column = column.mask(column.isin(attributes.get("na_values", ())))
    if "na_range" in attributes:
        column = column.mask(column.between(*attributes["na_range"]))
    labels = attributes.get("labels")
    if labels is None:
        return column.array
    names = (
        labels.coords[labels.dims[0]].values
        if hasattr(labels, "coords")
        else attributes["labels_names"]
    )
    return with_labels(
        column, dict(zip(np.asarray(labels), map(str, names), strict=True)), options
    ).array
