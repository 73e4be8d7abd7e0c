"""``read``: any ordinary file, as a table or as a message that names the cause."""

import io
import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from ordstat.data.files.cells import typed_columns
from ordstat.data.files.delimited import read_delimited
from ordstat.data.files.grid import table_in, trimmed
from ordstat.data.files.labelled import read_labelled
from ordstat.data.files.options import ReadOptions
from ordstat.data.files.r_objects import read_r
from ordstat.data.files.source import Source
from ordstat.data.files.workbooks import read_sheet
from ordstat.data.frames import warn_about_data
from ordstat.errors import DataError, OrdstatError, listed, shown
from ordstat.files import existing_file
from ordstat.options import as_list, check_choice, checked

_MOST_LABELS = 1_000


@checked
def read(
    path: str | os.PathLike[str],
    *,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    header: int | None = None,
    skip: int | Iterable[int] = (),
    missing: Any = None,
    text: str | Iterable[str] = (),
    value_labels: bool = True,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, SPSS, Stata, SAS, Parquet or R file, packed or not.

    The options are needed only where a message asks for one.

    Parameters
    ----------
    path : str or path
        The file to read.
    sep : str, optional
        The character between fields. By default it is detected.
    decimal : {".", ","}, optional
        The decimal mark. By default it is detected.
    encoding : str, optional
        The text encoding. By default Unicode, or failing that Windows-1252.
    sheet : str or int, optional
        A workbook's sheet, by name or counting from 1; or a data frame in an rda file.
    header : int, optional
        The line with the column names, counting from 1; 0 if there is none.
    skip : int or list of int
        The lines to leave out, counting from 1.
    missing : list, optional
        Codes for a missing value, beside empty cells and the usual "NA" and "n/a".
    text : str or list of str
        Columns to keep as text, even where they hold numbers or "NA".
    value_labels : bool
        Whether labelled codes become ordered categoricals, or stay numbers.

    Returns
    -------
    DataFrame
        The file's table, with numbers, text and categories in their own types.

    Examples
    --------
    >>> import ordstat
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "trial.csv")
    ...     _ = path.write_text("dose;pain\\n1,5;None\\n2,5;Mild\\n-99;Severe\\n")
    ...     trial = ordstat.read(path, missing=[-99])
    >>> trial
       dose    pain
    0   1.5    None
    1   2.5    Mild
    2   NaN  Severe
    """
    skip, text = as_list(skip), as_list(text)
    missing = None if missing is None else as_list(missing)
    options = ReadOptions(
        sep, decimal, encoding, sheet, header, skip, missing, text, value_labels
    )
    return read_file(path, options).table


@dataclass(frozen=True)
class Contents:
    table: pd.DataFrame
    as_written: pd.DataFrame
    """The same rows and columns, before text became numbers or missing values."""
    sep: str = ","
    decimal: str = "."


def read_file(given: object, options: ReadOptions) -> Contents:
    path = existing_file(given, "survey.csv")
    try:
        contents = _contents(Source.of(path), options)
    except (OrdstatError, Warning, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # the errors of Rust libraries are not Exceptions
        cause = getattr(error, "strerror", "") or str(error)[:200]
        raise DataError(
            f"{path.name} cannot be read ({cause or type(error).__name__}). It may be "
            "damaged, cut short or protected by a password: save it again."
        ) from error
    for name in as_list(options.text):
        check_choice("text", name, list(map(str, contents.table.columns)))
    for name, column in contents.table.items():
        _report_twins(str(name), column)
    if options.missing_codes:
        contents.table.attrs["missing"] = options.missing_codes
    return contents


def _contents(source: Source, options: ReadOptions) -> Contents:
    if source.kind == "text":
        rows, sep = read_delimited(source, options)
        cells = table_in(rows, "line", sep, options)
    elif source.kind == "workbook":
        sep, cells = "", table_in(read_sheet(source, options), "row", "", options)
    else:
        readers = {"parquet": _read_parquet, "rds": read_r, "rda": read_r}
        stored = readers.get(source.kind, read_labelled)(source, options)
        return Contents(_cleaned(stored, options), stored)
    names = [name or f"V{place}" for place, name in enumerate(cells.columns, start=1)]
    values, decimal = typed_columns(cells.set_axis(names, axis=1), options, sep)
    table = pd.DataFrame(dict(enumerate(values))).set_axis(names, axis=1)
    # Row names, as R and pandas write them, must not pass for a predictor.
    if not cells.columns[0] and table.iloc[:, 0].is_unique and table.shape[1] > 1:
        table = table.iloc[:, 1:].set_axis(pd.Index(table.iloc[:, 0]).rename(None))
    return Contents(table, cells.set_axis(table.index), sep.strip(" ") or ",", decimal)


def _read_parquet(source: Source, options: ReadOptions) -> pd.DataFrame:
    parquet = source.library("pyarrow.parquet", "parquet")
    file = parquet.ParquetFile(io.BytesIO(source.content))
    source.check_cells(file.metadata.num_rows, file.metadata.num_columns)
    return pd.DataFrame(file.read(use_pandas_metadata=True).to_pandas())


def _cleaned(stored: pd.DataFrame, options: ReadOptions) -> pd.DataFrame:
    """Apply missing= to a typed file, and convert text that is blank or holds numbers."""
    table, codes = stored.copy(), options.missing_codes
    for place, (name, column) in enumerate(stored.items()):
        if isinstance(column.dtype, pd.CategoricalDtype):
            gone = column.cat.categories[column.cat.categories.isin(codes)]
            table.isetitem(place, column.cat.remove_categories(gone).array)
        elif pd.api.types.infer_dtype(column) == "string":
            cells = column.astype(object).where(column.notna(), "").map(trimmed)
            cells.index = pd.RangeIndex(1, len(cells) + 1, name="row")
            (values,), _ = typed_columns(cells.to_frame(name), options, ",")
            table.isetitem(place, values)
        elif column.dtype.kind in "iuf" and codes:
            table.isetitem(place, column.mask(column.isin(codes)).array)
    return table


def _report_twins(name: str, column: "pd.Series[Any]") -> None:
    kinds = ("string", "categorical")
    if column.dtype.kind != "O" or pd.api.types.infer_dtype(column) not in kinds:
        return
    labels = [label for label in column.dropna().unique() if isinstance(label, str)]
    spellings = defaultdict(list)
    for label in labels if len(labels) <= _MOST_LABELS else ():
        plain = "".join(unicodedata.normalize("NFKC", label).casefold().split())
        spellings[plain.rstrip(".")].append(shown(label))
    if twins := [" and ".join(each) for each in spellings.values() if len(each) > 1]:
        warn_about_data(
            f"{name} has labels that differ only in case, spacing or a full stop: "
            f"{listed(twins, most=4, last='and also')}. "
            "They count as different levels; if they are one, spell them alike."
        )
