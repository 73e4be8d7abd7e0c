"""A folder of finished rounds, each filed under a fingerprint of all its inputs."""

import functools
import hashlib
import os
import pickle
import tempfile
from importlib import metadata
from pathlib import Path
from typing import Any

from ordstat.errors import OptionError, OrdstatWarning, warn

_NUMERICAL_LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "mord", "patsy")


@functools.cache
def _software() -> str:
    """Changes with ordstat's source or a library's version, as results might."""
    digest = hashlib.sha256(
        " ".join(map(metadata.version, _NUMERICAL_LIBRARIES)).encode()
    )
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


class Checkpoint:
    def __init__(self, folder: str | Path) -> None:
        self.can_save = True
        try:
            self.folder = Path(folder).expanduser()
            self.folder.mkdir(parents=True, exist_ok=True)
        except (OSError, TypeError) as error:
            raise OptionError(
                f"checkpoint={folder!r} cannot be used as a folder: {error}. Name a "
                "folder that you can write to."
            ) from None

    def _path(self, key: str) -> Path:
        return self.folder / f"{_software()}-{key}.round"

    def load(self, key: str) -> Any:
        """None if the round is absent or damaged, and so has to be run."""
        try:
            stored = self._path(key).read_bytes()
        except OSError:
            return None
        digest, payload = stored[:32], stored[32:]
        return (
            pickle.loads(payload)
            if hashlib.sha256(payload).digest() == digest
            else None
        )

    def save(self, key: str, records: Any) -> None:
        payload = pickle.dumps(records)
        try:
            with tempfile.NamedTemporaryFile(
                dir=self.folder, suffix=".part", delete=False
            ) as file:
                file.write(hashlib.sha256(payload).digest() + payload)
            os.replace(file.name, self._path(key))
        except OSError as error:
            if self.can_save:
                warn(
                    OrdstatWarning(
                        f"The checkpoint in {self.folder} cannot be written ({error}). "
                        "The run goes on, but could not be resumed from here."
                    )
                )
            self.can_save = False
