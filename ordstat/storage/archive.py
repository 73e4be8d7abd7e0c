"""The file itself: a zip of one JSON document and its arrays."""

import io
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from ordstat.errors import DataError
from ordstat.files import write_whole
from ordstat.formula.scope import Captured
from ordstat.memory import check_memory
from ordstat.storage.migrations import MIGRATIONS
from ordstat.storage.saved import Saved
from ordstat.storage.values import Encoder, decoded
from ordstat.version import __version__

FORMAT = 3
_MANIFEST, _MODEL = "ordstat.json", "model.json"


class NotReadableError(DataError):
    """The file is whole, but this release or this caller cannot open it."""


def write_archive(path: Path, saved: Saved) -> None:
    encoder, buffer = Encoder(), io.BytesIO()
    document = json.dumps(encoder(saved), allow_nan=False)
    with zipfile.ZipFile(buffer, "w") as archive:

        def add(name: str, content: str | bytes) -> None:
            # Without a date, so that one model always gives the same bytes.
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)

        add(_MANIFEST, json.dumps({"format": FORMAT, "ordstat": __version__}))
        add(_MODEL, document)
        for number, array in enumerate(encoder.arrays):
            np.save(packed := io.BytesIO(), array, allow_pickle=False)
            add(f"arrays/{number}.npy", packed.getvalue())
    write_whole(path, buffer.getvalue())


def read_archive(path: Path, captured: Captured) -> Saved:
    with path.open("rb") as file:
        start = file.read(64)
    if not zipfile.is_zipfile(path):
        if _MANIFEST.encode() in start:
            raise ValueError("it is cut short")
        raise _foreign(path)
    with zipfile.ZipFile(path) as archive:
        if _MANIFEST not in archive.namelist():
            raise _foreign(path)
        size = sum(member.file_size for member in archive.infolist())
        remedy = "Load it on a larger machine."
        check_memory(size // 8, 1, f"Unpacked, {path.name}", remedy)
        manifest = json.loads(archive.read(_MANIFEST))
        if manifest["format"] > FORMAT:
            raise NotReadableError(
                f"{path.name} was saved by ordstat {manifest['ordstat']} in format "
                f"{manifest['format']}, and this release reads up to format {FORMAT}. "
                "Upgrade ordstat."
            )
        document = json.loads(archive.read(_MODEL))
        for earlier in range(manifest["format"], FORMAT):
            document = MIGRATIONS[earlier](document)

        def array(number: int) -> Any:
            packed = io.BytesIO(archive.read(f"arrays/{number:d}.npy"))
            return np.lib.format.read_array(packed, allow_pickle=False)

        saved = decoded(document, array, captured)
    if not isinstance(saved, Saved):
        raise ValueError("it holds no model")
    return saved


def _foreign(path: Path) -> NotReadableError:
    return NotReadableError(
        f"{path.name} is not a model that Fit.save() wrote. For a data file, use ordstat.read()."
    )
