"""A file's bytes, unpacked within the size limit, and what format they are in."""

import bz2
import gzip
import importlib
import io
import lzma
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ordstat.errors import DataError, LimitError, OrdstatError, listed

MAX_BYTES, MAX_CELLS = 250_000_000, 50_000_000
_PACKINGS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    b"BZh91AY": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
}
_ZIP = b"PK\x03\x04"
_BY_START = {
    _ZIP: "workbook",
    b"\xd0\xcf\x11\xe0": "workbook",
    b"$FL2": "sav",
    b"$FL3": "sav",
    b"<stata_dta>": "dta",
    b"HEADER RECORD*******": "xport",
    b"PAR1\x15": "parquet",
    b"X\n\0\0": "rds",
    **dict.fromkeys((b"RDX2\n", b"RDX3\n", b"RDA2\n", b"RDA3\n"), "rda"),
}
_BY_SUFFIX = {f".{kind}": kind for kind in ("dta", "por", "sas7bdat", "sav", "parquet")}
_BY_SUFFIX |= {".rds": "rds", ".rda": "rda", ".rdata": "rda"}


@dataclass(frozen=True)
class Source:
    path: Path
    content: bytes
    kind: str

    @classmethod
    def of(cls, path: Path) -> "Source":
        _check_bytes(path, path.stat().st_size)
        content, name = path.read_bytes(), path.name
        for start, opener in _PACKINGS.items():
            if content.startswith(start):
                content = opener(io.BytesIO(content)).read(MAX_BYTES + 1)
                name = name.removesuffix(".gz").removesuffix(".bz2").removesuffix(".xz")
        if content.startswith(_ZIP):
            content, name = _unzipped(path, content)
        _check_bytes(path, len(content))
        for start, kind in _BY_START.items():
            if content.startswith(start):
                return cls(path, content, kind)
        return cls(path, content, _BY_SUFFIX.get(Path(name).suffix.lower(), "text"))

    def check_cells(self, rows: int, columns: int) -> None:
        if rows * columns > MAX_CELLS:
            size = f"has {rows:,} rows of {columns:,} columns"
            raise _too_large(self.path, size, f"{MAX_CELLS:,} cells")

    def library(self, module: str, extra: str) -> Any:
        try:
            return importlib.import_module(module)
        except ImportError:
            raise OrdstatError(
                f"Reading {self.path.name} needs an extra. Install it with: "
                f'pip install "ordstat[{extra}]"'
            ) from None


def _too_large(path: Path, fault: str, limit: str) -> LimitError:
    return LimitError(
        f"{path.name} {fault}; the limit is {limit}. Read the columns that you need with pandas, "
        "and pass the table."
    )


def _check_bytes(path: Path, size: float) -> None:
    if size > MAX_BYTES:
        raise _too_large(path, "is too large", f"{MAX_BYTES // 10**6} MB unpacked")


def _unzipped(path: Path, content: bytes) -> tuple[bytes, str]:
    """Return a workbook as it is, or the one file in an archive."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = [m for m in archive.infolist() if not m.is_dir()]
        members = [m for m in members if "__MACOSX" not in m.filename]
        names = [member.filename for member in members]
        _check_bytes(path, sum(member.file_size for member in members))
        if {"[Content_Types].xml", "content.xml"} & set(names):
            return content, path.name
        if "ordstat.json" in names:
            raise DataError(
                f"{path.name} is a saved model, which only load and predict take. Give a data file."
            )
        if len(members) != 1:
            raise DataError(
                f"{path.name} holds {listed(names) or 'nothing'}. Unpack the file that you need."
            )
        return archive.read(members[0]), names[0]
