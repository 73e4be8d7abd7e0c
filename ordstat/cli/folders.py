"""A folder of Parquet files as the data, and the cluster that reads it."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import fields
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ordstat.cli.flags import Reading
from ordstat.errors import DataError, OptionError, OrdstatError

_CONNECT_WITHIN = 10  # seconds
_CLIENTS = ExitStack()


def read(folder: str, reading: Reading) -> Any:
    """A Dask frame, of which nothing is read yet but the names and types of its columns."""
    for flag in fields(reading):
        if flag.name != "scheduler" and getattr(reading, flag.name) != flag.default:
            raise OptionError(
                f"--{flag.name.replace('_', '-')} is for a single file, and {folder} is a "
                "folder of Parquet files. Leave it out."
            )
    if not all(map(find_spec, ("dask", "distributed", "pyarrow"))):
        raise OrdstatError(
            f"{folder} is a folder, and reading one needs an extra. Install it with: "
            'pip install "ordstat[dask]"'
        )
    if reading.scheduler:
        _connect(reading.scheduler)
    from dask.dataframe import read_parquet

    try:  # a worker has a current folder of its own
        table = read_parquet(os.path.abspath(folder))
        if len(table.columns):
            return table
    except ValueError as error:
        if "parquet_file_extension" not in str(error):
            raise
    raise DataError(
        f"The folder {folder} has no files that end in .parquet, .parq or .pq. Name a folder "
        "of Parquet files, or a single file of any kind."
    )


def _connect(address: str) -> None:
    from distributed import Client

    try:
        client: Any = Client(address, timeout=_CONNECT_WITHIN)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise OptionError(
            f"No Dask scheduler answers at {address} ({error}). Check that it runs, and give "
            "its address as in --scheduler tcp://localhost:8786."
        ) from None
    _CLIENTS.enter_context(client)


@contextmanager
def on_any_cluster() -> Iterator[None]:
    """Close any connection afterwards. The files are read late, so their faults surface here."""
    try:
        with _CLIENTS:
            yield
    except Exception as error:
        library = type(error).__module__.partition(".")[0]
        if library not in ("pyarrow", "distributed"):
            raise
        raise DataError(
            f"The folder could not be read: {error} Check that its files are whole and have "
            "the same columns, and that each worker has memory for several of them."
        ) from None


def check_target(out: Path | None, as_json: bool) -> Path:
    if out is None or as_json or out.suffix.lower() in (".csv", ".tsv", ".json"):
        raise OptionError(
            "The predictions for a folder go to a new folder of Parquet files. Name one, as "
            "in --out predictions, and leave out --json."
        )
    if os.path.lexists(out) and (not out.is_dir() or os.listdir(out)):
        raise OptionError(
            f"{out} exists, and would be mixed or lost. Choose another name."
        )
    return out.absolute()
