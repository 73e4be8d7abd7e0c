"""The twelve regression sets of Luís Torgo's collection that Alonso et al. used."""

import logging
import os
import posixpath
import re
import zlib
from pathlib import Path

import pandas as pd

from ordstat.data.torgo_sources import SOURCES
from ordstat.errors import DataError, OrdstatError

_TIMEOUT_SECONDS = 60


def load_torgo(name: str, folder: str | os.PathLike[str] | None) -> pd.DataFrame:
    url, _, authors = SOURCES[name]
    path = _downloaded(name) if folder is None else _found(name, folder)
    try:
        is_original = path.name == posixpath.basename(url)
        frame = _from_original(name, path) if is_original else pd.read_csv(path)
    except (OSError, ValueError, EOFError, LookupError, zlib.error) as error:
        raise DataError(
            f"{path} cannot be read as the {name} data: {error}. Replace the file."
        ) from None
    if "target" not in frame:
        raise DataError(f'{path} has no column "target". Give the response that name.')
    credit = f"{authors}. From Luís Torgo's collection, University of Porto."
    frame.attrs.update(response="target", credit=credit)
    return frame


def _found(name: str, given: str | os.PathLike[str]) -> Path:
    folder = Path(given).expanduser()
    if folder.is_file():
        raise DataError(f"{folder} is a file. Pass its folder: {folder.parent}.")
    files = posixpath.basename(SOURCES[name][0]), f"{name}.csv.gz", f"{name}.csv"
    for file in files:
        if (folder / file).is_file():
            return folder / file
    raise DataError(
        f"{folder} has none of {', '.join(files)}. Check folder=, or leave it out to download."
    )


def _downloaded(name: str) -> Path:
    """Return the file from the cache, downloading it unless it has the pinned checksum."""
    import pooch

    url, sha256, _ = SOURCES[name]
    logger = pooch.get_logger()
    cache = os.environ.get("ORDSTAT_DATA") or pooch.os_cache("ordstat")
    file, checksum = posixpath.basename(url), f"sha256:{sha256}"
    level = logger.level
    logger.setLevel(logging.WARNING)
    try:
        fetch = pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)
        return Path(pooch.retrieve(url, checksum, file, cache, downloader=fetch))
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
    floats = frame.select_dtypes("float")
    whole = floats.columns[(floats % 1 == 0).all()]
    return frame.astype(dict.fromkeys(whole, "int64"))


def _read_arff(path: Path) -> pd.DataFrame:
    # SciPy's reader would turn coded numbers, such as cylinders, into bytes.
    header = re.split(r"(?im)^@data\b", path.read_text(encoding="latin-1"))[0]
    declared = re.findall(r"(?im)^@attribute\s+(?:'([^']+)'|(\S+))", header)
    names = [quoted or bare for quoted, bare in declared]
    return pd.read_csv(
        path,
        names=names,
        usecols=range(len(names)),  # some files end each row with a comma
        skiprows=header.count("\n") + 1,
        comment="%",
        na_values="?",
        skipinitialspace=True,
        encoding="latin-1",
        quoting=3,
    )
