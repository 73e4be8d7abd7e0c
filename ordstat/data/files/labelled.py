"""SPSS, Stata and SAS files, whose value labels give the order of ranks."""

import io
import numbers
import re
from collections import Counter
from collections.abc import Container, Mapping
from typing import Any

import pandas as pd

from ordstat.data.files.grid import trimmed
from ordstat.data.files.options import ReadOptions
from ordstat.data.files.source import Source
from ordstat.errors import DataWarning, listed, shown, warn
from ordstat.scales import likely_order


def read_labelled(source: Source, options: ReadOptions) -> pd.DataFrame:
    readstat = source.library("pyreadstat", "stats")
    reader = getattr(readstat, f"read_{source.kind}")
    own = {} if source.kind == "por" else {"encoding": options.encoding}
    with_codes = {"user_missing": True} if source.kind == "sav" else {}
    described = reader(
        io.BytesIO(source.content), metadataonly=True, **own, **with_codes
    )[1]
    ranges = described.missing_ranges
    source.check_cells(described.number_rows or 0, described.number_columns)
    frame, described = reader(io.BytesIO(source.content), **own)
    sets = described.value_labels
    if source.kind == "sas7bdat":  # SAS keeps its labels in a catalogue beside the data
        beside = (
            source.path.with_suffix(".sas7bcat"),
            source.path.with_name("formats.sas7bcat"),
        )
        if catalogue := next((path for path in beside if path.is_file()), None):
            sets = readstat.read_sas7bcat(str(catalogue))[1].value_labels
    for name, label_set in described.variable_to_label.items():
        if label_set in sets and name in frame:
            labels = sets[label_set]
            undefined = [
                c
                for c in labels
                for r in ranges.get(name, ())
                if r["lo"] <= c <= r["hi"]
            ]
            frame[name] = with_labels(frame[name], labels, options, undefined)
    return pd.DataFrame(frame)


def with_labels(
    column: "pd.Series[Any]",
    labels: Mapping[Any, str],
    options: ReadOptions,
    undefined: Container[Any] = (),
) -> "pd.Series[Any]":
    """Ordered by code, if every code that occurs has a label. `undefined` codes are no answers.

    Codes that are letters give no order, since only the alphabet sorts them.
    """
    gone = [code for code, label in labels.items() if label in options.missing_codes]
    column = column.mask(column.isin([*gone, *options.missing_codes, ""]))
    codes = sorted(column.dropna().unique())
    labelled = [code for code in codes if trimmed(labels.get(code, ""))]
    if not options.value_labels or not labelled:
        return column
    if len(labelled) < len(codes) and not options.keeps_text(column.name):
        pairs = listed(
            (f"{shown(code)} = {shown(labels[code])}" for code in labelled), most=5
        )
        warn(
            DataWarning(
                f"{column.name} keeps its codes, since only some have labels: {pairs}. If one of "
                "those stands for no answer, list it in missing=[...]."
            )
        )
        return column
    # A rank that nobody chose still stands between its neighbours.
    inside = (
        c
        for c in labels
        if isinstance(c, numbers.Real) and c not in (*gone, *options.missing_codes)
    )
    codes = sorted(
        {
            *codes,
            *(c for c in inside if codes[0] < c < codes[-1] and c not in undefined),
        }
    )
    has_order = not any(isinstance(code, str) for code in codes)
    if not has_order and all(
        re.fullmatch(r" *[-+]?\d+\.?\d* *", code) for code in codes
    ):
        codes, has_order = sorted(codes, key=float), True
    names = [trimmed(labels.get(code, "")) or shown(code) for code in codes]
    uses = Counter(names)
    names = [
        name if uses[name] == 1 else f"{name} ({shown(code)})"
        for name, code in zip(names, codes, strict=True)
    ]
    has_order = has_order or likely_order(names) == names
    places = pd.Index(codes).get_indexer(pd.Index(column))
    return pd.Series(
        pd.Categorical.from_codes(places, pd.Index(names), has_order),
        column.index,
        name=column.name,
    )
