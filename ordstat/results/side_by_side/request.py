"""The arguments of `ordstat.table`, checked."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias

from ordstat.errors import OptionError
from ordstat.pipeline.tasks import named
from ordstat.results.fit.front import Fit
from ordstat.results.fit.parameters import IntervalMethod
from ordstat.results.reports.labels import Labels
from ordstat.results.reports.ratios import EstimateKind, ratio_name

Layout: TypeAlias = Literal["stacked", "inline", "rows"]
LAYOUTS = ("stacked", "inline", "rows")
Switch: TypeAlias = bool | Literal["auto"]


@dataclass(frozen=True)
class Request:
    models: Mapping[str, tuple[Fit, ...]]
    """By heading. Several fits under one each supply some of its lines."""
    layout: Layout
    estimate: EstimateKind | None
    shows_errors: bool
    method: IntervalMethod
    alpha: float
    labels: Labels
    stars: bool
    thresholds: bool
    keep: list[str] | None
    statistics: list[str]

    def fits(self) -> Iterator[tuple[str, Fit]]:
        return ((name, fit) for name, own in self.models.items() for fit in own)

    def parametric(self) -> Iterator[tuple[str, Fit]]:
        return ((name, fit) for name, fit in self.fits() if fit._any_variance)

    @cached_property
    def ratio(self) -> str:
        """What the effects are shown as, or nothing for coefficients."""
        return ratio_name(self.estimate, [fit._fitted for _, fit in self.parametric()])


def is_on(switch: Switch, by_default: bool) -> bool:
    return by_default if switch == "auto" else bool(switch)


def read_models(given: Any) -> dict[str, tuple[Fit, ...]]:
    given = [given] if isinstance(given, Fit) else given
    if isinstance(given, list | tuple):
        given = {f"({number})": each for number, each in enumerate(given, start=1)}
    by_name = named(given, "fits", '{"small": small, "large": large}, or a list')
    models = {
        name: tuple(own) if isinstance(own, list | tuple) else (own,)
        for name, own in by_name.items()
    }
    if not all(own and all(isinstance(f, Fit) for f in own) for own in models.values()):
        raise OptionError("table() takes results of fit().")
    return models


def read_labels(
    given: Any, models: Mapping[str, tuple[Fit, ...]], layout: Layout
) -> Labels:
    """The stacked layout names columns as the formula does, and not as their file did."""
    fits = [fit for own in models.values() for fit in own]
    from_files = {
        k: v for fit in reversed(fits) for k, v in fit._variable_labels.items()
    }
    return Labels.of(
        given,
        [fit._fitted for fit in fits],
        [fit._frame.data for fit in fits if fit._training],
        None if layout == "stacked" else from_files,
    )


def by_response(
    models: Mapping[str, tuple[Fit, ...]], labels: Labels
) -> dict[str, tuple[Fit, ...]]:
    """Numbered models, named after their responses. A number tells equal ones apart."""
    names = {number: labels.response(own[0]._fitted) for number, own in models.items()}
    counts = Counter(names.values())
    return {
        name if counts[name] == 1 else f"{name} {number}": models[number]
        for number, name in names.items()
    }
