"""SPSS, Stata and SAS files, whose value labels give the order of ranks."""

import io
import numbers
import re
from collections import Counter
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from ordstat.data.files.grid import trimmed
from ordstat.data.files.options import ReadOptions
from ordstat.data.files.source import Source
from ordstat.data.frames import warn_about_data
from ordstat.errors import listed, shown
from ordstat.scales import likely_order


def read_labelled(source: Source, options: ReadOptions) -> pd.DataFrame:
    readstat = source.library("pyreadstat", "stats")
    reader = getattr(readstat, f"read_{source.kind}")
    own = {} if source.kind == "por" else {"encoding": options.encoding}
    codes = {"user_missing": True} if source.kind == "sav" else {}
    _, described = reader(io.BytesIO(source.content), metadataonly=True, **own, **codes)
    ranges = described.missing_ranges
    source.check_cells(described.number_rows or 0, described.number_columns)
    frame, described = reader(io.BytesIO(source.content), **own)
    sets = described.value_labels
    if source.kind == "sas7bdat":  # SAS keeps its labels in a catalogue beside the data
        names = (f"{source.path.stem}.sas7bcat", "formats.sas7bcat")
        if found := next(filter(Path.is_file, map(source.path.with_name, names)), None):
            sets = readstat.read_sas7bcat(str(found))[1].value_labels
    for name, label_set in described.variable_to_label.items():
        if label_set in sets and name in frame:
            labels, spans = sets[label_set], ranges.get(name, ())
            undefined = [c for c in labels for r in spans if r["lo"] <= c <= r["hi"]]
            frame[name] = with_labels(frame[name], labels, options, undefined)
    return pd.DataFrame(frame)


def with_labels(
    column: "pd.Series[Any]",
    labels: Mapping[Any, str],
    options: ReadOptions,
    undefined: Container[Any] = (),
) -> "pd.Series[Any]":
    """Label a column's codes, and order it by them, if every code that occurs has a label.

    `undefined` codes stand for no answer. Codes that are letters give no order, since
    only the alphabet sorts them.
    """
    gone = [code for code, label in labels.items() if label in options.missing_codes]
    gone += options.missing_codes
    column = column.mask(column.isin([*gone, ""]))
    codes = sorted(column.dropna().unique())
    labelled = [code for code in codes if trimmed(labels.get(code, ""))]
    if not options.value_labels or not labelled:
        return column
    if len(labelled) < len(codes) and not options.keeps_text(column.name):
        pairs = (f"{shown(code)} = {shown(labels[code])}" for code in labelled)
        warn_about_data(
            f"{column.name} keeps its codes, since only some have labels: {listed(pairs, 5)}. "
            "If one of those stands for no answer, list it in missing=[...]."
        )
        return column
    # A rank that nobody chose still stands between its neighbours.
    answers = (c for c in labels if c not in gone and c not in undefined)
    numeric = (c for c in answers if isinstance(c, numbers.Real))
    codes = sorted({*codes, *(c for c in numeric if codes[0] < c < codes[-1])})
    has_order = not any(isinstance(code, str) for code in codes)
    if not has_order and all(re.fullmatch(r" *[-+]?\d+\.?\d* *", c) for c in codes):
        codes, has_order = sorted(codes, key=float), True
    names = [trimmed(labels.get(code, "")) or shown(code) for code in codes]
    uses = Counter(names)
    names = [
        name if uses[name] == 1 else f"{name} ({shown(code)})"
        for name, code in zip(names, codes, strict=True)
    ]
    has_order = has_order or likely_order(names) == names
    places = pd.Index(codes).get_indexer(pd.Index(column))
    values = pd.Categorical.from_codes(places, pd.Index(names), has_order)
    return pd.Series(values, column.index, name=column.name)
