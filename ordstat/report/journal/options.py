"""The arguments of `ordstat.table`, checked."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Literal, TypeAlias

from ordstat.analysis.fitted_analysis import FittedAnalysis
from ordstat.analysis.parameters import IntervalMethod
from ordstat.effects.outcomes import Outcome
from ordstat.errors import OptionError, shown
from ordstat.report.coefficient_names import labels_for_all
from ordstat.report.coefficients import EstimateKind, ratio_name
from ordstat.report.labels import Labels
from ordstat.system.options import Better, check_choice

Layout: TypeAlias = Literal["stacked", "inline", "rows"]
LAYOUTS = ("stacked", "inline", "rows")
Models: TypeAlias = Mapping[str, tuple[FittedAnalysis, ...]]
TableEstimate: TypeAlias = EstimateKind | Literal["margins"]
Switch: TypeAlias = bool | Literal["auto"]


@dataclass(frozen=True)
class TableOptions:
    models: Models
    """The fits by heading. Several fits under one each supply some of its lines."""
    layout: Layout
    ratio: str
    """What the effects are shown as, or nothing for coefficients."""
    better: Better
    shows_errors: bool
    method: IntervalMethod
    alpha: float
    labels: Labels
    stars: bool
    thresholds: bool
    keep: list[str] | None
    statistics: list[str]
    are_statistics_named: bool
    shows_bases: bool
    """Whether a spline is shown by its coefficients, and not by a contrast and its tests."""
    outcome: Outcome | None
    """What the effects are the margins of, unless they are the models' own."""

    def fits(self) -> Iterator[tuple[str, FittedAnalysis]]:
        return ((name, fit) for name, fits in self.models.items() for fit in fits)

    def parametric(self) -> Iterator[tuple[str, FittedAnalysis]]:
        return ((name, fit) for name, fit in self.fits() if fit.any_variance)

    @property
    def is_by_outcome(self) -> bool:
        """Whether each heading has columns of its own, and each of its outcomes a row."""
        responses = (
            {self.labels.response(f.fitted) for f in each}
            for each in self.models.values()
        )
        return self.layout == "rows" and any(len(each) > 1 for each in responses)

    def blocks(self) -> dict[str, "TableOptions"]:
        """Return these options, or a copy for each heading whose models are its outcomes."""
        if not self.is_by_outcome:
            return {"": self}
        by_heading: dict[str, dict[str, tuple[FittedAnalysis, ...]]] = {
            name: {} for name in self.models
        }
        for name, fit in self.fits():
            outcome = self.labels.response(fit.fitted)
            by_heading[name][outcome] = (*by_heading[name].get(outcome, ()), fit)
        return {
            name: replace(self, models=outcomes)
            for name, outcomes in by_heading.items()
        }


def is_on(switch: Switch, by_default: bool) -> bool:
    if isinstance(switch, str) and switch != "auto":  # "no" would count as True
        raise OptionError(
            f"stars, thresholds and scores take True or False, not {shown(switch)}."
        )
    return by_default if switch == "auto" else bool(switch)


def read_outcome(
    estimate: TableEstimate | None, asked: tuple[Any, Any, Any], better: Better
) -> Outcome | None:
    """Read what the margins are of. `asked` has outcome=, at_least= and q=."""
    if estimate is not None:
        check_choice("estimate", estimate, ("odds_ratio", "coefficient", "margins"))
    if estimate == "margins":
        return Outcome.of(*asked).towards(better)
    if any(each is not None for each in asked):
        raise OptionError(
            'outcome=, at_least= and q= are for estimate="margins". Add that.'
        )
    return None


def check_margins(method: IntervalMethod, thresholds: Switch) -> None:
    check_choice("method", method, ("wald", "profile"))
    if method == "profile" or is_on(thresholds, False):
        given = 'method="profile"' if method == "profile" else "thresholds=True"
        raise OptionError(
            f"{given} is for coefficients, and not for margins. Leave it out."
        )


def read_ratio(estimate: TableEstimate | None, models: Models) -> str:
    if estimate == "margins":
        return ""
    fits = chain(*models.values())
    return ratio_name(estimate, [fit.fitted for fit in fits if fit.any_variance])


def read_labels(given: Any, models: Models, layout: Layout) -> Labels:
    """Read ``labels=``. The stacked layout ignores those that came with the data's file."""
    fits = list(chain(*models.values()))
    return labels_for_all(fits, given, from_file=layout != "stacked")


def by_response(
    models: Models, labels: Labels, layout: Layout
) -> dict[str, tuple[FittedAnalysis, ...]]:
    """Name numbered models after their responses. A number tells equal ones apart."""
    names = {number: labels.response(fits[0].fitted) for number, fits in models.items()}
    counts = Counter(names.values())
    if layout != "rows" and len(counts) == 1:
        return dict(models)
    return {
        name if counts[name] == 1 else f"{name} {number}": models[number]
        for number, name in names.items()
    }
