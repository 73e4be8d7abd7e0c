"""The twelve regression sets of Luís Torgo's collection that Alonso et al. used."""

import logging
import os
import re
import zlib
from pathlib import Path

import pandas as pd

from ordstat.data.torgo_sources import SOURCES
from ordstat.errors import DataError, OrdstatError

_TIMEOUT_SECONDS = 60


def load_torgo(name: str, folder: str | os.PathLike[str] | None) -> pd.DataFrame:
    path = (
        _downloaded(name) if folder is None else _found(name, Path(folder).expanduser())
    )
    try:
        frame = (
            _from_original(name, path)
            if path.name == SOURCES[name].file
            else pd.read_csv(path)
        )
    except (OSError, ValueError, EOFError, LookupError, zlib.error) as error:
        raise DataError(
            f"{path} cannot be read as the {name} data: {error}. Replace the file."
        ) from None
    if "target" not in frame:
        raise DataError(f'{path} has no column "target". Give the response that name.')
    credit = (
        f"{SOURCES[name].credit}. From Luís Torgo's collection, University of Porto."
    )
    frame.attrs.update(response="target", credit=credit)
    return frame


def _found(name: str, folder: Path) -> Path:
    if folder.is_file():
        raise DataError(f"{folder} is a file. Pass its folder: {folder.parent}.")
    files = SOURCES[name].file, f"{name}.csv.gz", f"{name}.csv"
    for file in files:
        if (folder / file).is_file():
            return folder / file
    raise DataError(
        f"{folder} has none of {', '.join(files)}. Check folder=, or leave it out to download."
    )


def _downloaded(name: str) -> Path:
    """From the cache, if the file there has the pinned checksum."""
    import pooch

    source, logger = SOURCES[name], pooch.get_logger()
    cache = os.environ.get("ORDSTAT_DATA") or pooch.os_cache("ordstat")
    level = logger.level
    logger.setLevel(logging.WARNING)
    try:
        downloader = pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)
        url = source.address + source.file
        return Path(
            pooch.retrieve(
                url,
                f"sha256:{source.sha256}",
                source.file,
                cache,
                downloader=downloader,
            )
        )
    except ValueError:
        problem = "what arrived does not have the pinned checksum, and was discarded"
    except OSError as error:
        problem = f"{type(error).__name__}: {error}"
    finally:
        logger.setLevel(level)
    raise OrdstatError(
        f"The {name} data could not be downloaded: {problem}. Try again, or fetch {url} "
        "yourself and pass its folder as folder=."
    )


def _from_original(name: str, path: Path) -> pd.DataFrame:
    frame = _read_arff(path) if path.suffix == ".arff" else pd.read_csv(path, sep="\t")
    names = [column.replace(" ", "_") for column in frame.columns[:-1]]
    if name == "wisconsin":
        # The header interleaves mean, error and worst; the values come in three blocks.
        names[1:31] = names[1:31:3] + names[2:31:3] + names[3:31:3]
    if name == "census":
        frame = frame.round(7)  # stored in single precision
    frame = frame.set_axis([*names, "target"], axis=1).dropna().reset_index(drop=True)
    whole = [
        c
        for c, values in frame.select_dtypes("float").items()
        if (values % 1 == 0).all()
    ]
    return frame.astype(dict.fromkeys(whole, "int64"))


def _read_arff(path: Path) -> pd.DataFrame:
    # SciPy's reader would turn coded numbers, such as cylinders, into bytes.
    header = re.split(r"(?im)^@data\b", path.read_text(encoding="latin-1"))[0]
    names = [
        a or b for a, b in re.findall(r"(?im)^@attribute\s+(?:'([^']+)'|(\S+))", header)
    ]
    skipped = header.count("\n") + 1
    return pd.read_csv(
        path,
        names=names,
        usecols=range(len(names)),  # some files end each row with a comma
        skiprows=skipped,
        comment="%",
        na_values="?",
        skipinitialspace=True,
        encoding="latin-1",
        quoting=3,
    )
