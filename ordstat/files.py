"""Naming files, and writing them whole or not at all."""

import contextlib
import os
import secrets
import shutil
from pathlib import Path

from ordstat.errors import DataError, OptionError, OrdstatError, suggestion


def as_path(path: object, example: str) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise OptionError(f'Give a file name, such as "{example}", not {path!r:.60}.')
    return Path(os.path.expanduser(path))


def existing_file(given: object, example: str) -> Path:
    path = as_path(given, example)
    if os.path.isfile(path):
        return path
    if os.path.exists(path):
        raise DataError(f"{path} is a folder or a stream, not a file. Name a file.")
    beside: list[str] = []
    with contextlib.suppress(OSError):
        beside = os.listdir(path.parent)[:5000]
    raise DataError(
        f"There is no file {path}.{suggestion(path.name, beside) or ' Check its folder.'}"
    )


def write_whole(path: Path, content: bytes) -> None:
    """Write a file so that a failure or an interruption leaves any earlier one intact."""
    target = Path(os.path.realpath(path))
    draft = target.parent / f".ordstat-{secrets.token_hex(8)}.part"
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.is_file():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise OrdstatError(
            f"Cannot write {path}: {error.strerror}. Check that its folder exists, and "
            "that no other program has it open."
        ) from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
