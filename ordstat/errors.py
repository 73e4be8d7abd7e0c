"""The errors and warnings that ordstat raises, and the phrases they share."""

import difflib
import shlex
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from types import FrameType

from ordstat.notes import Note, Wording, joined

__all__ = [
    "AliasingWarning",
    "ConvergenceWarning",
    "CrossingWarning",
    "DataError",
    "DataWarning",
    "FormulaError",
    "InfluenceWarning",
    "LimitError",
    "OptionError",
    "OrdstatError",
    "OrdstatWarning",
    "SeparationWarning",
    "UnsupportedError",
]


class OrdstatError(ValueError):
    """Root of every error that ordstat raises."""


class FormulaError(OrdstatError):
    """The formula cannot be read, or asks for something that cannot be honoured."""


class DataError(OrdstatError):
    """The data cannot be used as they are."""


class OptionError(OrdstatError, TypeError):
    """An argument is unknown or has an impossible value."""


class LimitError(OrdstatError):
    """The job is past a stated limit."""


class UnsupportedError(OrdstatError, AttributeError):
    """This model does not have what was asked for."""


class OrdstatWarning(UserWarning):
    """Root of every warning that ordstat issues."""

    def __init__(self, note: Note | str) -> None:
        # Python's warnings.warn(text, category) passes bare text.
        super().__init__(note if isinstance(note, Note) else Note("", note))

    @property
    def note(self) -> Note:
        """The warning's code, fact and remedy."""
        note: Note = self.args[0]
        return note


class DataWarning(OrdstatWarning):
    """The data were used, but may not mean what was intended."""


class AliasingWarning(OrdstatWarning):
    """A column adds nothing to the ones before it, and was dropped."""


class SeparationWarning(OrdstatWarning):
    """Predictors order the ranks perfectly, so some estimates are infinite."""


class InfluenceWarning(OrdstatWarning):
    """One row, or a few, decide the estimates."""


class CrossingWarning(OrdstatWarning):
    """Nominal effects put some rows' thresholds out of order."""


class ConvergenceWarning(OrdstatWarning):
    """The optimiser stopped short of the optimum."""


_IS_SILENCED = ContextVar("is_silenced", default=False)


@contextmanager
def silenced() -> Iterator[None]:
    """Hold back ordstat's warnings in this thread. Python's filters belong to all threads."""
    token = _IS_SILENCED.set(True)
    try:
        yield
    finally:
        _IS_SILENCED.reset(token)


def users_frame() -> tuple[FrameType, int]:
    """Return the nearest frame outside ordstat, and its stack level as seen by the caller."""
    frame, level = sys._getframe(1), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("ordstat."):
        frame, level = frame.f_back, level + 1
    return frame, level


def warn(warning: OrdstatWarning) -> None:
    """Issue a warning against the user's own line, however deep it arose."""
    if not _IS_SILENCED.get():
        warnings.warn(warning, stacklevel=users_frame()[1])


def warn_about_data(note: Note) -> None:
    warn(DataWarning(note))


def shown(value: object) -> str:
    """Write a value as a user would type it."""
    if type(value).__module__ == "numpy" and getattr(value, "shape", None) == ():
        value = value.item()  # type: ignore[attr-defined]
    if isinstance(value, str):
        return f'"{value}"' if value.isprintable() and '"' not in value else repr(value)
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    return str(value)


def listed(items: Iterable[str], most: int = 8, last: str = "and") -> str:
    """Join items as in ``a, b and c``, cut short after `most` of them."""
    words = list(items)
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1:,} more"]
    return joined((joined(words[:-1], ", "), *words[-1:]), f" {last} ")


def option(name: str, value: object = None) -> Wording:
    """Write an option as ``levels=["a", "b"]``, which in the shell is ``--levels "a,b"``.

    Without a value it is ``levels=``, and ``...`` stands for a list that the user fills in.
    """
    flag = f"--{name.replace('_', '-')}"
    if value is None or value is True:
        return Wording(f"{name}={value or ''}", flag)
    if value is ...:
        return Wording(f"{name}=[...]", flag)
    if not isinstance(value, list | tuple):
        typed = _quoted(value) if isinstance(value, str) else shown(value)
        return Wording(f"{name}={shown(value)}", f"{flag} {typed}")
    items = [each if isinstance(each, str) else shown(each) for each in value]
    separator = " < " if name == "levels" and "," in "".join(items) else ","
    return Wording(
        f"{name}=[{', '.join(map(shown, value))}]",
        f"{flag} {_quoted(separator.join(items))}",
    )


def _quoted(text: str) -> str:
    """Quote text for the shell, which would expand the ``$1`` of ``"$10 or less"``."""
    return shlex.quote(text) if set(text) & set('"$`!') else shown(text)


def counted(count: float, noun: str) -> str:
    """Write a count with its noun, as in ``1 row`` or ``2,000 rows``."""
    return f"{count:,.12g} {noun}{'' if count == 1 else 's'}"


def suggestion(typed: object, known: Iterable[object]) -> str:
    """Return a sentence that offers the nearest known spelling, if there is one."""
    by_spelling = {str(name).casefold(): name for name in known}
    nearest = difflib.get_close_matches(str(typed).casefold(), by_spelling, n=1)
    return f" Did you mean {shown(by_spelling[nearest[0]])}?" if nearest else ""


def warning_lines(
    problems: Iterable[OrdstatWarning], lead: str = "Warning: "
) -> list[Note]:
    """Return the notes of a fit's warnings.

    A paper's readers are told what went wrong in a fit, but not how to mend it or the
    data.
    """
    notes = []
    for problem in problems:
        note = problem.note
        if isinstance(problem, DataWarning):
            note = replace(note, for_readers="")
        notes.append(note.after(lead))
    return notes
