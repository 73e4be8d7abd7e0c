"""The encoding of a text file."""

import codecs
import io
import re

import chardet

from ordstat.data.files.input_file import InputFile
from ordstat.errors import DataError, listed, option, shown, warn_about_data
from ordstat.notes import Note

_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "cp1252"),
    *("utf-16", "utf-16-le", "utf-16-be", "utf-32"),
)


def encoding_of(source: InputFile) -> str:
    with source.open() as file:
        content = file.read()
    encoding = chardet.detect(
        content, include_encodings=_ENCODINGS, max_bytes=len(content) + 1
    )["encoding"]
    if encoding is None:
        raise DataError(
            f"{source.path.name} is not a table in Unicode or Windows-1252 text. "
            "If it is other text, "
            + _pass_encoding("cp1250")
            + "; if not, save it as CSV."
        )
    if (name := codecs.lookup(encoding).name) == "cp1252":
        _warn_of_guess(source, content.decode(name))
    return "utf-8" if name == "ascii" else name


def _warn_of_guess(source: InputFile, text: str) -> None:
    words = dict.fromkeys(re.findall(r"[A-Za-z\x80-\uffff]+", text))
    odd = sorted((word[:30] for word in words if not word.isascii()), key=_plainness)
    reading = f"Read as Windows-1252, it has {listed(map(shown, odd[:3]))}."
    if_right = " If that is right, " + option("encoding", "cp1252") + " says so;"
    if_not = " if not, pass another, such as " + option("encoding", "cp1250") + "."
    fact = f"{source.path.name} is not Unicode."
    warn_about_data(Note("guessed_encoding", fact, reading + if_right + if_not))


def not_in(encoding: str, source: InputFile) -> DataError:
    """Return the error that names the first line which is not in this encoding."""
    with io.TextIOWrapper(source.open(), encoding, errors="replace") as file:
        line = next((n for n, text in enumerate(file, start=1) if "\ufffd" in text), 1)
    return DataError(
        f"Line {line:,} of {source.path.name} is not {encoding.replace('_', '-')} "
        "text. Correct that line or, if the whole file is other text, "
        + _pass_encoding("cp1252")
        + "."
    )


def _pass_encoding(example: str) -> str:
    return "pass " + option("encoding") + ", such as " + option("encoding", example)


def _plainness(word: str) -> tuple[bool, int]:
    return word.isalpha(), -sum(not letter.isascii() for letter in word)
