"""A folder of finished rounds, each filed under a fingerprint of all its inputs."""

import functools
import pickle
from importlib import metadata
from pathlib import Path
from typing import Any

import joblib

from ordstat.errors import OptionError
from ordstat.files import write_whole

_NUMERICAL_LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "mord", "patsy")


@functools.cache
def software_hash() -> str:
    """Hash ordstat's source and its libraries' versions, on which results depend."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    versions = [metadata.version(name) for name in _NUMERICAL_LIBRARIES]
    return str(joblib.hash([versions, [path.read_bytes() for path in sources]]))


def checkpoint_folder(given: str | Path) -> Path:
    try:
        folder = Path(given).expanduser()
        folder.mkdir(parents=True, exist_ok=True)
    except (OSError, TypeError) as error:
        raise OptionError(
            f"checkpoint={given!r} cannot be used as a folder: {error}. Name a "
            "folder that you can write to."
        ) from None
    return folder


def load_round(path: Path) -> Any:
    """Return a round's records, or None if its file is absent or damaged."""
    try:
        checksum, _, payload = path.read_bytes().partition(b"\n")
    except OSError:
        return None
    return pickle.loads(payload) if joblib.hash(payload).encode() == checksum else None


def save_round(path: Path, records: Any) -> None:
    payload = pickle.dumps(records)
    write_whole(path, joblib.hash(payload).encode() + b"\n" + payload)
