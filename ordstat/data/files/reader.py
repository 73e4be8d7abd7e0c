"""``read``: any ordinary file, as a table or as a message that names the cause."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from ordstat.data.files.cells import Body, trimmed
from ordstat.data.files.column_types import typed_columns
from ordstat.data.files.data_rows import table_in
from ordstat.data.files.delimited import Delimited, parsed_body
from ordstat.data.files.encoding import encoding_of, not_in
from ordstat.data.files.header import Header, find_header
from ordstat.data.files.input_file import InputFile
from ordstat.data.files.options import ReadOptions
from ordstat.data.files.r_objects import read_r
from ordstat.data.files.spss_stata_sas import read_labelled, with_labels
from ordstat.data.files.survey_exports import real_responses, warn_of_unfinished
from ordstat.data.files.workbooks import read_sheet, sheet_body
from ordstat.data.labels import attach_labels
from ordstat.errors import DataError, OptionError, OrdstatError, option
from ordstat.system.files import existing_file, note_as_data
from ordstat.system.options import as_list, check_choice, checked

# pandas warns of a column added to a table of more separate blocks than this.
_MOST_BLOCKS = 50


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

    The exports of survey tools are recognised. The options are needed only where a
    message asks for one.

    Parameters
    ----------
    path : str or path
        The file to read.
    sep : str, optional
        The character between fields. By default it is detected.
    decimal : {".", ","}, optional
        The decimal mark. By default it is detected.
    encoding : str, optional
        The text encoding. By default Unicode or, with a warning, Windows-1252.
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
        ``attrs["labels"]`` has any questions or variable labels, and ``attrs["codes"]``
        the codes of any value labels, each by column.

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
    # As a list, a dict of codes by column would be only its names.
    missing = missing if isinstance(missing, Mapping | None) else as_list(missing)
    options = ReadOptions(
        sep, decimal, encoding, sheet, header, skip, missing, text, value_labels
    )
    return read_file(path, options).table


@dataclass(frozen=True)
class Contents:
    """A file's table, with what is needed to write its rows out again."""

    table: pd.DataFrame
    as_written: pd.DataFrame
    """The same rows and columns; under `ReadOptions.as_written`, still as their text."""
    sep: str = ","
    decimal: str = "."


def read_file(given: object, options: ReadOptions) -> Contents:
    path = existing_file(given, "survey.csv")
    note_as_data(path)
    try:
        contents = _contents(InputFile.of(path), options)
    except (OrdstatError, Warning, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # the errors of Rust libraries are not Exceptions
        cause = getattr(error, "strerror", "") or str(error)[:200]
        raise DataError(
            f"{path.name} cannot be read ({cause or type(error).__name__}). It may be "
            "damaged, cut short or protected by a password: save it again."
        ) from error
    for name in options.text:
        check_choice("text", name, list(map(str, contents.table.columns)))
    if options.missing_codes:
        contents.table.attrs["missing"] = options.missing_codes
    return contents


def _contents(source: InputFile, options: ReadOptions) -> Contents:
    if options.sheet is not None and source.kind not in ("workbook", "rds", "rda"):
        raise OptionError(
            option("sheet")
            + f" chooses a workbook's sheet or an R data frame, and {source.path.name} "
            "has neither. Leave it out."
        )
    if source.kind == "workbook":
        rows = read_sheet(source, options)
        header = find_header(rows.items(), "row", "", options)
        options = replace(options, has_lists=header.is_qualtrics)
        options = options.for_columns(header.names)
        return _from_cells(sheet_body(rows, header, options), header, "", options)
    if source.kind != "text":
        return Contents(*_read_stored(source, options))
    encoding = options.encoding or encoding_of(source)
    try:
        text = Delimited.of(source, encoding, options.sep)
        header = find_header(text.rows(), "line", text.sep, options)
        # A spreadsheet that saves it again with semicolons also writes decimal commas.
        options = replace(options, has_lists=header.is_qualtrics and text.sep != ";")
        options = options.for_columns(header.names)
        body = parsed_body(text, header, options)
    except UnicodeError:
        raise not_in(encoding, source) from None
    return _from_cells(body, header, text.sep, options)


def _from_cells(
    all_rows: Body, header: Header, sep: str, options: ReadOptions
) -> Contents:
    """Make the table from the cells of a text file or a sheet."""
    body = table_in(all_rows, header, sep, options)
    questions = dict(zip(header.names, header.questions, strict=False))
    # Before the columns get their types, since test responses put words among numbers.
    if options.header is None:
        keep_all: str = option("header", header.lines[0])
        if header.lines[1:] or options.skip:
            keep_all += ", " + options.skipping(header.lines[1:])
        is_real = real_responses(body.cells, questions, header.is_qualtrics, keep_all)
        body = body.take(is_real)
    written = body.cells.reset_index(drop=True)
    names = [name or f"V{place}" for place, name in enumerate(written.columns, start=1)]
    body.cells.columns = pd.Index(names)
    values, decimal = typed_columns(body, header.unit, sep, options)
    table = pd.DataFrame(dict(enumerate(values)), copy=len(values) > _MOST_BLOCKS)
    table.columns = pd.Index(names)
    # Row names, as R and pandas write them, must not pass for a predictor.
    if not written.columns[0] and table.iloc[:, 0].is_unique and table.shape[1] > 1:
        table = table.iloc[:, 1:].set_axis(pd.Index(table.iloc[:, 0]).rename(None))
        written.index = table.index
    if header.is_qualtrics:
        warn_of_unfinished(table)
    attach_labels(table, questions, {})
    return Contents(table, written, sep.strip(" ") or ",", decimal)


def _read_stored(
    source: InputFile, options: ReadOptions
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Read a file that stores each column's type.

    Return the table, and the same before its text was trimmed and missing= applied.
    """
    if options.skip:
        raise OptionError(
            option("skip")
            + f" leaves out lines of a text file or a sheet, and {source.path.name} is "
            "neither. Leave it out, and choose the rows of a fit with "
            + option("subset")
            + "."
        )
    if source.kind == "parquet":
        stored = _read_parquet(source)
        table = stored.copy()
        for place, (_, column) in enumerate(stored.items()):
            table.isetitem(place, _cleaned(column, options.missing_values, options))
        return table, stored
    if source.kind in ("rds", "rda"):
        variables, index = read_r(source, options)
    else:
        variables, index = list(read_labelled(source, options)), None
    options = options.for_columns(variable.name for variable in variables)
    names, columns, cleaned, labels, codes = [], [], [], {}, {}
    for variable in variables:
        values, name = variable.values, variable.name
        missing = options.missing_values
        if variable.value_labels:
            missing = options.missing_codes  # the label "9" need not be the code 9
            values, codes[name] = with_labels(variable, options)
        names.append(name)
        columns.append(pd.Series(values, copy=False))
        cleaned.append(_cleaned(columns[-1], missing, options))
        labels[name] = trimmed(variable.label)
    table, stored = (
        pd.DataFrame(dict(enumerate(each))).set_axis(names, axis=1)
        for each in (cleaned, columns)
    )
    if source.kind == "sav" and options.header is None:  # Qualtrics exports these too
        is_real = real_responses(stored, labels, False, option("header", 1))
        if not is_real.all():
            table, stored = (t[is_real].reset_index(drop=True) for t in (table, stored))
    if index:
        table.index = stored.index = pd.Index(index)
    attach_labels(table, labels, codes)
    return table, stored


def _read_parquet(source: InputFile) -> pd.DataFrame:
    parquet = source.library("pyarrow.parquet", "parquet")
    with parquet.ParquetFile(source.for_library()) as file:
        source.check_cells(file.metadata.num_rows, file.metadata.num_columns)
        return pd.DataFrame(file.read(use_pandas_metadata=True).to_pandas())


def _cleaned(column: "pd.Series[Any]", codes: list[Any], options: ReadOptions) -> Any:
    """Make the `codes` missing. Text is trimmed, and is missing where it is blank."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        gone = column.cat.categories[column.cat.categories.isin(codes)]
        return column.cat.remove_categories(gone).array if len(gone) else column.array
    if column.dtype.kind in "iuf":
        return (column.mask(column.isin(codes)) if codes else column).array
    if pd.api.types.infer_dtype(column) != "string":
        return column.array
    places, distinct = pd.factorize(column)
    missing = options.missing_cells
    texts = [
        None if text in missing else text for text in map(trimmed, distinct.tolist())
    ]
    return pd.Series([*texts, None]).array[places]
