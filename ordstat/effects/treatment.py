"""A trial's measures of effect, from the ranks' probabilities with everyone in each arm."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy import special

from ordstat.arrays import Floats
from ordstat.effects.contrasts import Pair, differences
from ordstat.effects.latent import is_in, latent_ranks
from ordstat.effects.margins import Population
from ordstat.effects.outcomes import as_outcome, rank_scores
from ordstat.effects.probabilities import Differentiated
from ordstat.effects.scenarios import Scenarios
from ordstat.errors import OptionError, listed, shown
from ordstat.levels import positions_in
from ordstat.models.fitted import FittedModel
from ordstat.models.parametric import Parametric

Better: TypeAlias = Literal["higher", "lower"]
RATIOS = ("odds_ratio", "risk_ratio", "win_odds")


class _Measure(NamedTuple):
    name: str
    tested: Differentiated
    """On the scale where its interval is made: a ratio's logarithm, a probability's logit."""
    arms: tuple[float, float] = (np.nan, np.nan)
    """The control's own value and the treated one, if it compares two."""


@dataclass(frozen=True)
class Trial:
    variable: str
    arms: list[Any]
    """The control, and then the others."""
    better: Better

    @property
    def pairs(self) -> list[Pair]:
        return [(self.arms[0], arm) for arm in self.arms[1:]]

    @property
    def sign(self) -> int:
        return 1 if self.better == "higher" else -1

    def counts(self, population: Population) -> Floats:
        """The cases in each of the population's groups, by arm."""
        arms = positions_in(self.arms, population.observed[self.variable])
        counts = np.zeros((population.groups.max() + 1, len(self.arms)))
        cells = population.groups[arms >= 0], arms[arms >= 0]
        np.add.at(counts, cells, population.weighting.frequency[arms >= 0])
        return counts.round(9)  # a pooled fit's shares of a row add up to a whole one


class Comparison(NamedTuple):
    """One arm against the control, in one scenario."""

    values: dict[str, Any]
    """Of ``at`` and ``by``."""
    pair: Pair
    measures: list[dict[str, Any]]


def has_common_ratio(fitted: FittedModel, variable: str) -> bool:
    return (
        isinstance(fitted.predictor, Parametric)
        and fitted.predictor.ratio is not None
        and latent_ranks(fitted, variable) is None
        and is_in(variable, fitted.formula.terms)
    )


def n_worse(fitted: FittedModel, at_least: Any, sign: int) -> int:
    """How many of the ranks that were present are worse than `at_least`."""
    labels, positions = fitted.levels.labels, sign * fitted.positions
    counts = {
        label: int((positions < sign * place).sum())
        for place, label in enumerate(labels)
    }
    usable = [label for label, count in counts.items() if 0 < count < len(positions)]
    if not pd.api.types.is_hashable(at_least) or at_least not in usable:
        raise OptionError(
            "at_least must be a rank that some rows reach and others do not: "
            f"{listed(map(shown, usable), most=12, last='or')}, not {shown(at_least)}."
        )
    return counts[at_least]


def treatment_effects(
    scenarios: Scenarios, trial: Trial, worse: int | None
) -> Iterator[Comparison]:
    """The risk is that of passing the `worse` ranks."""
    fitted, variable, sign = scenarios.population.fitted, trial.variable, trial.sign
    for values, population in scenarios.each():
        arms = {
            arm: population.at({variable: arm}).distribution(cumulative=True)
            for arm in trial.arms
        }
        shifts, latent = {}, replace(population, outcome="latent")
        if has_common_ratio(fitted, variable):
            shifts = {
                pair: differences(latent, variable, [pair[::sign]])
                for pair in trial.pairs
            }
        for group, pair in itertools.product(scenarios.groups.index, trial.pairs):
            control, treated = (_of_group(arms[arm], group) for arm in pair)
            measures = list(_standardised(control, treated, fitted, worse, sign))
            if shifts:
                measures.insert(
                    0, _Measure("odds_ratio", _of_group(shifts[pair], group))
                )
            by = {str(name): own[group] for name, own in scenarios.groups.items()}
            yield Comparison(
                values | by,
                pair,
                [_tested(m, population, scenarios.alpha) for m in measures],
            )


def _of_group(found: Differentiated, group: int) -> Differentiated:
    return Differentiated(found.value[[group]], found.gradient[[group]])


def _one(value: float, gradient: Floats) -> Differentiated:
    """A ratio with a zero on either side has no finite logarithm, and so no interval."""
    known = gradient if np.isfinite(value) else np.full_like(gradient, np.nan)
    return Differentiated(np.array([[value]]), known[None, None])


def _standardised(
    control: Differentiated,
    treated: Differentiated,
    fitted: FittedModel,
    worse: int | None,
    sign: int,
) -> Iterator[_Measure]:
    # From here the ranks run from worst to best, and the gradients are of the sums up to each.
    p0, p1 = (arm.value[0, ::sign] for arm in (control, treated))
    g0, g1 = (sign * arm.gradient[0, ::sign] for arm in (control, treated))
    means = [as_outcome(arm, "mean", fitted) for arm in (control, treated)]
    wins, losses = p1 @ (p0.cumsum() - p0 / 2), p0 @ (p1.cumsum() - p1 / 2)
    of_wins = ((p1[:-1] + p1[1:]) @ g0 - (p0[:-1] + p0[1:]) @ g1) / 2
    found = []
    with np.errstate(all="ignore"):
        if worse is not None:
            risks = r0, r1 = p0[worse:].sum(), p1[worse:].sum()
            d0, d1 = -g0[worse - 1], -g1[worse - 1]
            found.append(_Measure("risk_difference", _one(r1 - r0, d1 - d0), risks))
            found.append(
                _Measure("risk_ratio", _one(np.log(r1 / r0), d1 / r1 - d0 / r0), risks)
            )
        log_odds = _one(np.log(wins / losses), of_wins / (wins * losses))
    yield from found
    yield _Measure(
        "mean_difference",
        means[1] - means[0],
        (means[0].value.item(), means[1].value.item()),
    )
    yield _Measure("mann_whitney", log_odds)
    yield _Measure("win_odds", log_odds)


@np.errstate(over="ignore")
def _tested(measure: _Measure, population: Population, alpha: float) -> dict[str, Any]:
    """The tidy numbers, on the measure's own scale."""
    is_curved = population.is_curved and measure.name != "odds_ratio"
    test = measure.tested.tested(population.variance, alpha, is_curved=is_curved)
    row = {name: each.item() for name, each in test.columns().items()}
    names = "estimate", "conf_low", "conf_high"
    values, slope = np.array([row[name] for name in names]), 1.0
    if measure.name in RATIOS:
        values = np.exp(values)
        slope = values[0]
    elif measure.name == "mann_whitney":
        values = special.expit(values)
        slope = values[0] * (1 - values[0])
    else:
        most = (
            1
            if measure.name == "risk_difference"
            else np.ptp(rank_scores(population.fitted))
        )
        values = values.clip(-most, most)
    row |= dict(zip(names, values, strict=True))
    row["std_error"] *= slope
    row["control"], row["treated"] = measure.arms
    return {"measure": measure.name, **row}
