"""The user's description of an imputation."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np

from ordstat.errors import OptionError, option, shown
from ordstat.system.options import as_list, check_count, check_number, checked_init

EVERY_COLUMN = "."
LARGEST_SHIFT = 100


@checked_init
@dataclass(frozen=True)
class Impute:
    """How to impute a model's missing values. Pass it to `fit` as ``impute=``.

    Each value is drawn from its own model times the likelihood of the model that is being
    fitted. So the completed tables keep that model's interactions, curves and groups.

    Parameters
    ----------
    m : int
        The number of completed tables. About as many as the percentage of incomplete rows
        is enough.
    predictors : str or list of str, optional
        Columns beyond the formula's that say something of the missing values, or of why they
        are missing. ``"."`` stands for all the others. New rows do not need them.
    by : str, optional
        A column without gaps, such as a trial's arm. Each of its levels is imputed apart.
    delta : float or dict, optional
        How far to shift the missing outcomes on the latent scale, which for the logit is in
        log odds. A negative shift moves them towards lower ranks. A dict gives a shift for
        some levels of `by`, and leaves the others as they are.
    iterations : int, optional
        How many times each table's chain goes through the columns, after a shared start of
        five times as many. By default there are 5 to 60, and more where more is missing.

    Examples
    --------
    >>> import ordstat
    >>> anes = ordstat.datasets.load("anes")
    >>> anes.loc[::4, "selfLR"] = None
    >>> impute = ordstat.Impute(5, predictors="educ")
    >>> ordstat.fit("PID ~ selfLR * age", anes, impute=impute).nobs
    944
    """

    m: int = 20
    _: KW_ONLY
    predictors: str | Sequence[str] | None = ()
    by: str | None = None
    delta: float | Mapping[Hashable, float] | None = None
    iterations: int | None = None

    def __post_init__(self) -> None:
        check_count("m", self.m, least=1)
        if self.iterations is not None:
            check_count("iterations", self.iterations, least=1)
        names = () if self.predictors is None else tuple(as_list(self.predictors))
        if not all(isinstance(name, str) for name in names):
            raise OptionError(
                "predictors must be the name of a column, or a list of names."
            )
        object.__setattr__(self, "predictors", names)
        if not isinstance(self.by, str | None):
            raise OptionError(f"by must be the name of a column, not {shown(self.by)}.")
        if isinstance(self.delta, Mapping):
            if self.by is None:
                raise OptionError(
                    "A dict of delta gives a shift for each level of a column. Name that "
                    'column, as in by="arm".'
                )
            object.__setattr__(self, "delta", dict(self.delta))
        for shift in self.shifts:
            check_number("delta", shift, above=-LARGEST_SHIFT, below=LARGEST_SHIFT)

    @property
    def shifts(self) -> list[float]:
        """Every shift that was given."""
        if isinstance(self.delta, Mapping):
            return list(self.delta.values())
        return [] if self.delta is None else [self.delta]


def as_impute(given: object) -> Impute | None:
    """Read the option of a fit, which needs at least two tables to pool."""
    if given is None:
        return None
    if (
        isinstance(given, int | np.integer)
        and not isinstance(given, bool)
        and given > 1
    ):
        return Impute(int(given))
    if isinstance(given, Impute) and given.m > 1:
        return given
    raise OptionError(
        option("impute")
        + " needs a number of tables that is at least 2, as in "
        + option("impute", 20)
        + "."
    )
