"""The user's description of a survey's design."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, Literal

import numpy as np

from ordstat.errors import OptionError, listed, option, shown
from ordstat.notes import Wording
from ordstat.system.options import (
    as_list,
    check_choice,
    check_flag,
    check_number,
    checked_init,
)

_LONELY = ("fail", "certainty", "remove", "adjust", "average")
_METHODS = ("brr", "fay", "jk1", "jk2", "jkn", "bootstrap", "sdr")

_FLAGS = {
    "weights": "--sampling-weights",
    "clusters": "--cluster",
    "method": "--replicate-method",
    "scale": "--replicate-scale",
    "df": "--survey-df",
}


@checked_init
@dataclass(frozen=True, repr=False)
class Survey:
    """How a survey's rows were sampled. Pass it to `fit` or `describe` as ``survey=``.

    It names columns, so one design serves any table that has them.

    Parameters
    ----------
    weights : str or None
        The column of sampling weights, on any scale. None gives every row the same.
    strata : str, optional
        The column of strata, within which the first stage's units were drawn.
    clusters : str or list of str, optional
        The column of sampling units, or one column for each stage from the first.
        Labels may repeat across strata and across the units of an earlier stage.
        Without it, rows were sampled singly.
    fpc : str or list of str, optional
        For each stage, a column with the number of units in the population that they
        were drawn from, or with the fraction that was sampled. A stage without one
        counts as drawn with replacement, and the stages after it then add nothing.
    lonely : {"fail", "certainty", "remove", "adjust", "average"}
        What to do with a stratum that has one unit. "certainty" and "remove" give it no
        variance at that stage, "adjust" measures the unit from the mean of all units,
        and "average" gives it the other strata's average variance.
    replicates : list of str, or str, optional
        The columns of replicate weights, or a shell pattern such as ``"rep*"``. Each holds
        full weights, not multipliers. The model is fitted again with each.
    method : {"brr", "fay", "jk1", "jk2", "jkn", "bootstrap", "sdr"}, optional
        How the replicates were made: by balanced repeated replication, Fay's method, the
        jackknife without strata, the paired jackknife with one replicate a stratum, the
        jackknife with strata, the bootstrap, or successive differences.
    rho : float, optional
        Fay's coefficient: what is left of a weight in the half that is shrunk.
    scale : float or list of float, optional
        What multiplies each replicate's squared deviation, in place of the method's
        usual factor. It is R's ``scale * rscales``.
    mse : bool, optional
        Whether replicates are measured from the full estimate, and not from their own
        mean. By default only the paired jackknife and successive differences are.
    df : float, optional
        The degrees of freedom of every test. By default they are the design's, less
        one for each slope, as in R.

    Examples
    --------
    >>> import ordstat
    >>> ordstat.Survey("weight", strata="region", clusters=["town", "household"])
    Survey("weight", strata="region", clusters=["town", "household"])
    """

    weights: str | None
    _: KW_ONLY
    strata: str | None = None
    clusters: str | Sequence[str] | None = None
    fpc: str | Sequence[str] | None = None
    lonely: Literal["fail", "certainty", "remove", "adjust", "average"] = "fail"
    replicates: str | Sequence[str] | None = None
    method: Literal["brr", "fay", "jk1", "jk2", "jkn", "bootstrap", "sdr"] | None = None
    rho: float | None = None
    scale: float | Sequence[float] | None = None
    mse: bool | None = None
    df: float | None = None

    def __post_init__(self) -> None:
        for name in ("weights", "strata"):
            if not isinstance(getattr(self, name), str | None):
                raise _not_a_name(name, "one column")
        for name in ("clusters", "fpc", "replicates"):
            object.__setattr__(self, name, _names(name, getattr(self, name)))
        if np.ndim(self.scale):  # type: ignore[arg-type]
            object.__setattr__(self, "scale", tuple(as_list(self.scale)))
        if isinstance(self.method, str):  # R writes "JKn" and "Fay"
            object.__setattr__(self, "method", self.method.lower())
        check_choice("lonely", self.lonely, _LONELY)
        if self.df is not None:
            check_number(survey_option("df", sign=""), self.df, least=1)
        if self.weights is None and (self.fpc or self.replicates):
            either = option("fpc") + " or " + option("replicates")
            needs = " needs its column of sampling weights. Name it."
            raise OptionError("A design with " + either + needs)
        if self.replicates:
            self._check_replicates()
        else:
            self._check_stages()

    def __repr__(self) -> str:
        def typed(value: Any) -> str:
            if isinstance(value, tuple):
                return f"[{', '.join(map(shown, value))}]"
            return shown(value)

        options = (
            f"{each.name}={typed(getattr(self, each.name))}"
            for each in fields(self)[1:]
            if getattr(self, each.name) != each.default
        )
        return f"Survey({', '.join([shown(self.weights), *options])})"

    @property
    def stages(self) -> list[str]:
        return as_list(self.clusters or ())

    @property
    def corrections(self) -> list[str]:
        return as_list(self.fpc or ())

    @property
    def unit_columns(self) -> list[str]:
        """The columns whose labels together name a unit of the first stage."""
        return list(filter(None, [self.strata, self.stages[0]])) if self.stages else []

    def _check_stages(self) -> None:
        for name in ("method", "rho", "scale", "mse"):
            if getattr(self, name) is not None:
                raise OptionError(
                    survey_option(name)
                    + " is for replicate weights. Name their columns with "
                    + option("replicates")
                    + ", or leave it out."
                )
        if len(self.corrections) > len(self.stages) + 1:
            raise OptionError(
                option("fpc")
                + f" names {len(self.corrections)} columns, which is more than the "
                "design has stages. Name each stage's units in "
                + Wording("clusters=", _FLAGS["clusters"])
                + "."
            )

    def _check_replicates(self) -> None:
        if self.method is None:
            raise OptionError(
                "Replicate weights need the method that made them, which the survey's "
                "documentation states. Add "
                + Wording("method=", _FLAGS["method"])
                + f" with {listed(map(shown, _METHODS), last='or')}."
            )
        check_choice(survey_option("method", sign=""), self.method, _METHODS)
        is_given = {
            "strata": self.strata and not self.clusters,
            "fpc": self.fpc,
            "lonely": self.lonely != "fail",
        }
        if needless := [name for name in is_given if is_given[name]]:
            raise OptionError(
                "Replicate weights already hold the whole design, so "
                + option(needless[0])
                + " would have no effect. Leave it out."
            )
        if self.method == "fay" and self.rho is None:
            raise OptionError(
                "Fay's method needs its coefficient, which the survey's "
                "documentation states. Add it, as in " + option("rho", 0.5) + "."
            )
        if self.rho is not None:
            check_number("rho", self.rho, least=0, below=1)
            if self.method != "fay":
                fay = replicate_method("fay")
                raise OptionError(option("rho") + " is for " + fay + ". Leave it out.")
        if isinstance(self.scale, tuple):
            for value in self.scale:
                check_number(survey_option("scale", sign=""), value, least=0)
        elif self.scale is not None:
            check_number(survey_option("scale", sign=""), self.scale, above=0)
        if self.mse is not None:
            check_flag("mse", self.mse)


def survey_option(name: str, sign: str = "=") -> Wording:
    """Name one of a design's options at the start of a sentence."""
    flag = _FLAGS.get(name, f"--{name}")
    return Wording(f"The survey's {name}{sign}", flag)


def replicate_method(method: str | None) -> Wording:
    return Wording(f"method={shown(method)}", f"{_FLAGS['method']} {method}")


def _names(name: str, given: Any) -> str | tuple[str, ...] | None:
    if isinstance(given, str | None):
        return given
    names = tuple(as_list(given))
    is_values = hasattr(given, "dtype") and len(set(map(str, names))) < len(names)
    if is_values or not all(isinstance(name, str) for name in names):
        raise _not_a_name(name, "a column, or a list of them")
    if not names or len(set(names)) < len(names):
        fault = "names a column twice" if names else "is an empty list"
        raise OptionError(survey_option(name) + f" {fault}. Check the names.")
    return names


def _not_a_name(name: str, wanted: str) -> OptionError:
    return OptionError(
        survey_option(name)
        + f" must name {wanted}. If the values are not in the table, add them with "
        "data.assign(...)."
    )


def check_survey(survey: object) -> None:
    if not isinstance(survey, Survey | None):
        raise OptionError(
            'survey= takes a design, such as ordstat.Survey("weight", strata="region", '
            'clusters="town").'
        )
