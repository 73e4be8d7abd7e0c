"""The user's description of a table of transitions."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from ordstat.data.ranks.levels import plain_labels
from ordstat.errors import OptionError, shown
from ordstat.system.options import as_list, checked_init


@checked_init
@dataclass(frozen=True, repr=False)
class Transitions:
    """How a long table follows its subjects. Pass it to `fit` as ``transitions=``.

    The model then says how each state follows from the one before, and `Fit.occupancy`
    adds those steps up. The rows may be in any order, and errors are clustered by subject.

    Parameters
    ----------
    subject : str
        The column that names each row's patient or other subject.
    time : str
        The column of times, as numbers that count from the baseline.
    previous : str, optional
        A column with each row's last state, which in a subject's first row is the
        baseline. Without it, each subject's first row is the baseline itself, and the
        formula says ``previous(y)`` for the last state of the response ``y``.
    absorbing : rank or list of ranks, optional
        The states that nobody leaves, such as death. A subject's last row is at the time
        when such a state was entered.

    Examples
    --------
    >>> import ordstat
    >>> ordstat.Transitions("id", "day", absorbing="Dead")
    Transitions("id", "day", absorbing=["Dead"])
    """

    subject: str
    time: str
    _: KW_ONLY
    previous: str | None = None
    absorbing: Any = ()

    def __post_init__(self) -> None:
        names = [self.subject, self.time, self.previous]
        for option, name in zip(("subject", "time", "previous"), names, strict=True):
            if not isinstance(name, str) and (name is not None or option != "previous"):
                raise OptionError(f"In Transitions, {option} must name one column.")
        if len(set(names)) < len(names):
            raise OptionError(
                "In Transitions, the subject, the time and the previous state need a column each."
            )
        absorbing = [] if self.absorbing is None else as_list(self.absorbing)
        object.__setattr__(self, "absorbing", plain_labels(absorbing))

    def __repr__(self) -> str:
        arguments = [shown(self.subject), shown(self.time)]
        if self.previous:
            arguments.append(f"previous={shown(self.previous)}")
        if self.absorbing:
            arguments.append(f"absorbing=[{', '.join(map(shown, self.absorbing))}]")
        return f"Transitions({', '.join(arguments)})"

    @property
    def columns(self) -> list[str]:
        return list(filter(None, (self.subject, self.time, self.previous)))


def check_transitions(given: object) -> None:
    if not isinstance(given, Transitions | None):
        raise OptionError(
            'transitions must be like ordstat.Transitions("id", "day", absorbing="Dead").'
        )
