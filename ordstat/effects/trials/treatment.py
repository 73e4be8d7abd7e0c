"""A trial's arms, and its measures of effect from the ranks' probabilities in each arm."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ordstat.data.ranks.levels import positions_in
from ordstat.effects.comparisons import Comparisons, Pair
from ordstat.effects.contrasts import differences
from ordstat.effects.differentiated import Differentiated, cuts_near
from ordstat.effects.latent import separate_ranks
from ordstat.effects.margins import Population
from ordstat.effects.outcomes import (
    LATENT,
    Outcome,
    is_continuous,
    quantile_scale,
    rank_scores,
    threshold_for,
)
from ordstat.effects.quantiles import Scale, interpolated
from ordstat.errors import OptionError, option
from ordstat.formula.nominal_terms import is_in
from ordstat.inference.variance.two_logits import by_logits
from ordstat.inference.variance.two_risks import TwoRisks
from ordstat.inference.variance.variance import Wald
from ordstat.models.fitted_model import FittedModel
from ordstat.models.parametric import Parametric
from ordstat.system.arrays import Floats, Ints
from ordstat.system.options import Better, as_list

RATIOS = ("odds_ratio", "risk_ratio", "win_odds")
NEVER_BELOW = 1e-9

Row = dict[str, Any]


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
    def comparisons(self) -> Comparisons:
        return Comparisons.of_pairs(self.variable, self.pairs)

    @property
    def sign(self) -> int:
        return 1 if self.better == "higher" else -1

    def counts(self, population: Population, among: Any = True) -> Floats:
        """Count the cases by group and arm, `among` the flagged rows."""
        arms = positions_in(self.arms, population.observed[self.variable])
        counts = np.zeros((population.groups.max() + 1, len(self.arms)))
        rows = (arms >= 0) & among
        cells = population.groups[rows], arms[rows]
        np.add.at(counts, cells, population.weighting.frequency[rows])
        return counts.round(9)  # a pooled fit's shares of a row add up to a whole one


class Measures(NamedTuple):
    """Which measures of effect are wanted."""

    thresholds: Mapping[Any, int]
    """The threshold of each rank whose risk is compared."""
    shares: tuple[float, ...] = ()
    """Those of the quantiles that are compared."""
    outcome: str | None = None
    """The one kind of outcome to compare, if not all."""

    @classmethod
    def of(
        cls, fitted: FittedModel, sign: int, outcome: str | None, at_least: Any, q: Any
    ) -> "Measures":
        """Read the options. By default, two ranks have their risk, and many numbers a median."""
        if outcome is not None:
            outcome = Outcome.of(outcome, at_least, q).kind
        if (
            at_least is None
            and len(fitted.positions) == 2
            and outcome in (None, "at_least")
        ):
            at_least = fitted.present_labels[::sign][1]
        if at_least is None and outcome == "at_least":
            raise OptionError("Name the rank to reach with " + option("at_least") + ".")
        given = [] if at_least is None else as_list(at_least) or [at_least]
        ranks = map(fitted.levels.label_of, given)
        thresholds = {rank: threshold_for(fitted, rank, sign) for rank in ranks}
        has_median = outcome == "quantile" or (
            outcome is None and is_continuous(fitted)
        )
        if q is None and not has_median:
            return cls(thresholds, (), outcome)
        quantiles = Outcome.of("quantile", q=q)
        quantiles.check_subtractable(fitted)
        return cls(thresholds, quantiles.chosen, outcome)

    def includes(self, outcome: str) -> bool:
        return self.outcome in (None, outcome)


class MeasureErrors(NamedTuple):
    std_error: float
    tested: float
    """The error that a test uses, which may allow for a small sample."""
    df: float | None
    """The degrees of freedom, or None for a z test."""


class ArmPair(NamedTuple):
    """The control and one other arm, with every patient of a group set to each."""

    proba: Floats
    """The probabilities, by arm and rank."""
    errors: Callable[[Floats], MeasureErrors] | None
    """A function of a measure's gradient in the cumulative probabilities, by arm and threshold."""
    sizes: tuple[Floats, Floats] | None = None
    """Each arm's cases and independent units. With them, the risks get score intervals."""
    has_normal_logits: bool = False
    """Whether a difference of risks is to get its test and interval from their logits."""


class _Measure(NamedTuple):
    name: str
    value: float
    """The value on its interval's scale: a ratio's logarithm, or a probability's logit."""
    gradient: Floats
    arms: tuple[float, float] = (np.nan, np.nan)
    """The control's own value and the treated one, if it compares two."""


def has_common_ratio(fitted: FittedModel, variable: str) -> bool:
    return (
        isinstance(fitted.predictor, Parametric)
        and fitted.predictor.ratio is not None
        and separate_ranks(fitted, [variable]) is None
        and is_in(variable, fitted.formula.terms)
    )


def modelled_pairs(population: Population, trial: Trial) -> Iterator[ArmPair]:
    """Yield the model's own standardised probabilities, by group and then by pair."""
    arms = [
        population.at({trial.variable: arm}).distribution(cumulative=True)
        for arm in trial.arms
    ]
    groups = range(len(arms[0].value))
    for group, treated in itertools.product(groups, arms[1:]):
        proba = np.array([arm.value[group] for arm in (arms[0], treated)])
        gradient = np.array([arm.gradient[group] for arm in (arms[0], treated)])
        jacobian = replace(treated, value=proba, gradient=gradient)
        errors = partial(_by_delta, population, jacobian)
        yield ArmPair(proba, errors if population.variance else None)


def _by_delta(
    population: Population, jacobian: Differentiated, gradient: Floats
) -> MeasureErrors:
    variance = population.variance
    assert variance is not None
    control, treated = (jacobian.gradient_of_sum(slopes) for slopes in gradient)
    in_parameters = control[:1] + treated[1:]
    tested, df = variance.tested(in_parameters, population.is_curved)
    error = variance.errors(in_parameters)
    return MeasureErrors(error.item(), tested.item(), None if df is None else df.item())


def odds_ratios(population: Population, trial: Trial, alpha: float) -> list[list[Row]]:
    """Return by group and then by pair the common ratio's row, or none if the model has none."""
    n_groups, n_pairs = population.groups.max() + 1, len(trial.pairs)
    if not has_common_ratio(population.fitted, trial.variable):
        return [[]] * (n_groups * n_pairs)
    pairs = [pair[:: trial.sign] for pair in trial.pairs]
    difference = differences(replace(population, outcome=LATENT), trial.variable, pairs)
    columns = difference.tested(population.variance, alpha).columns()
    rows = (
        {name: each[place].item() for name, each in columns.items()}
        for place in np.arange(difference.value.size).reshape(n_pairs, -1).T.ravel()
    )
    return [[_on_own_scale("odds_ratio", row, np.inf)] for row in rows]


def measures_of(
    pair: ArmPair, fitted: FittedModel, asked: Measures, sign: int, alpha: float
) -> Iterator[Row]:
    """Yield the tidy rows, apart from the odds ratio's."""
    for at_least, threshold in asked.thresholds.items():
        for measure in _of_risks(pair.proba, threshold, sign):
            row = _by_wald(measure, pair, alpha, 1.0)
            if pair.sizes and pair.errors:
                row |= _by_score(measure, pair, threshold, alpha)
            yield row | {"at_least": at_least}
    scores = rank_scores(fitted)
    mean, *wins = _of_ranks(pair.proba, scores, sign)
    tested = partial(_by_wald, pair=pair, alpha=alpha, most=float(np.ptp(scores)))
    if asked.includes("mean"):
        yield tested(mean)
    for share in asked.shares:
        yield tested(_of_quantile(pair, quantile_scale(fitted), share)) | {"q": share}
    if asked.includes("rank"):
        yield from map(tested, wins)


def _of_risks(proba: Floats, threshold: int, sign: int) -> list[_Measure]:
    better = slice(threshold + 1, None) if sign > 0 else slice(threshold + 1)
    control, treated = risks = proba[:, better].sum(axis=1).clip(0, 1)
    slopes = np.zeros((2, proba.shape[1] - 1))
    slopes[:, threshold] = sign, -sign
    with np.errstate(all="ignore"):
        log_ratio, relative = np.log(treated / control), slopes / risks[:, None]
    return [
        _Measure("risk_difference", treated - control, slopes, (control, treated)),
        _Measure("risk_ratio", log_ratio, relative, (control, treated)),
    ]


def _of_ranks(proba: Floats, scores: Floats, sign: int) -> list[_Measure]:
    means, steps = proba @ scores, np.diff(scores)
    below = proba.cumsum(axis=1) - proba / 2
    higher, lower = proba[1] @ below[0], proba[0] @ below[1]
    around = (proba[:, :-1] + proba[:, 1:]) / 2
    with np.errstate(all="ignore"):
        log_odds = sign * np.log(higher / lower)
        slopes = sign * np.array([around[1], -around[0]]) / (higher * lower)
    return [
        _Measure(
            "mean_difference", means[1] - means[0], np.array([steps, -steps]), (*means,)
        ),
        _Measure("mann_whitney", log_odds, slopes),
        _Measure("win_odds", log_odds, slopes),
    ]


def _of_quantile(pair: ArmPair, scale: Scale, share: float) -> _Measure:
    (control, of_control), (treated, of_treated) = (
        _quantile(pair, arm, scale, share) for arm in (0, 1)
    )
    return _Measure(
        "quantile_difference",
        treated - control,
        of_treated - of_control,
        (control, treated),
    )


def _quantile(
    pair: ArmPair, arm: int, scale: Scale, share: float
) -> tuple[float, Floats]:
    """Return an arm's quantile and its gradient. Only the values that it has are interpolated."""
    proba, scores = pair.proba[arm], scale.values
    kept = np.arange(len(scores))
    if np.isnan(proba).any():
        return np.nan, np.zeros((2, len(scores) - 1))
    if pair.sizes and np.count_nonzero(proba > NEVER_BELOW) > 2:
        kept = np.flatnonzero(proba > NEVER_BELOW)
        if scale.has_open_ends:
            kept = np.union1d(kept, [0, len(scores) - 1])

    def gradient(cuts: Ints, weights: Floats) -> Floats:
        slopes = np.zeros((2, len(scores) - 1))
        places = kept[np.ravel(cuts_near(cuts, len(kept) - 1))]
        np.add.at(slopes[arm], places, weights.ravel())
        return slopes

    def error(cuts: Ints, weights: Floats) -> Floats:
        return np.array(
            pair.errors(gradient(cuts, weights)).std_error if pair.errors else np.nan
        )

    own = np.diff(proba.cumsum()[kept], prepend=0)
    source = Differentiated(own[None], np.empty((1, len(kept) - 1, 0)))
    estimate, cuts, weights = interpolated(
        source, scale._replace(values=scores[kept]), [share], error
    )
    return estimate.item(), gradient(cuts, weights)


def _by_wald(measure: _Measure, pair: ArmPair, alpha: float, most: float) -> Row:
    """Test a measure by Wald's method. A ratio with a zero on either side gets no interval."""
    errors = MeasureErrors(np.nan, np.nan, None)
    if pair.errors and np.isfinite(measure.value):
        errors = pair.errors(measure.gradient)
    value, error, tested = np.array([[measure.value, *errors[:2]]]).T
    df = None if errors.df is None else np.array([errors.df])
    test = Wald.of(value, error, tested, df, alpha)
    if pair.has_normal_logits and measure.name == "risk_difference":
        test = _by_logits(test, measure, pair, alpha)
    row = {name: each.item() for name, each in test.columns().items()}
    control, treated = measure.arms
    arms = {"control": control, "treated": treated}
    return _on_own_scale(measure.name, row, most) | arms


def _by_logits(plain: Wald, measure: _Measure, pair: ArmPair, alpha: float) -> Wald:
    risks = np.array(measure.arms)[:, None]
    if not (pair.errors and ((risks > 0) & (risks < 1)).all()):
        return plain
    gradient = measure.gradient / (risks * (1 - risks))
    each = [pair.errors(gradient * arms) for arms in ([[1], [0]], [[0], [1]], 1)]
    errors = np.array([[own.tested] for own in each])
    df = None if each[-1].df is None else np.array([each[-1].df])
    return by_logits(plain, risks, errors, df, alpha)


@np.errstate(over="ignore", invalid="ignore")
def _on_own_scale(name: str, row: Row, most: float) -> Row:
    """Take a row back to its measure's scale. A difference stays within `most` of zero."""
    ends = "estimate", "conf_low", "conf_high"
    values = np.array([row[end] for end in ends])
    slope = 1.0
    if name in RATIOS:
        values = np.exp(values)
        slope = values[0]
    elif name == "mann_whitney":
        values = special.expit(values)
        slope = values[0] * (1 - values[0])
    else:
        values = values.clip(-most, most)
    moved = dict(zip(ends, values, strict=True), std_error=row["std_error"] * slope)
    return {"measure": name, **row, **moved, "control": np.nan, "treated": np.nan}


def _by_score(measure: _Measure, pair: ArmPair, threshold: int, alpha: float) -> Row:
    """Return the test and interval of two binomial samples that are as precise as these arms."""
    assert pair.sizes is not None
    assert pair.errors is not None
    if np.isnan(measure.value):
        return {}
    cases, units = pair.sizes
    risks = np.array(measure.arms).round(9)
    gradient = np.zeros_like(measure.gradient)
    gradient[:, threshold] = -1, 1
    if measure.name == "risk_ratio" and risks.all():
        gradient /= risks[:, None]
    binomial = gradient[:, threshold] ** 2 @ (risks * (1 - risks) / (cases - 1))
    _, error, df = pair.errors(gradient)
    # Without events, nothing shows how alike a unit's rows are, so each unit counts once.
    sizes = cases * binomial / error**2 if binomial > 0 else np.fmin(cases, units)
    if not (sizes > 0).all():
        return dict.fromkeys(("statistic", "p_value", "conf_low", "conf_high"), np.nan)
    if df is None or not binomial or np.allclose(sizes, cases):
        df = math.inf  # the sizes were not estimated
    two, finite = TwoRisks(*risks, *sizes), min(df, 1e12)
    quantile = -special.stdtrit(finite, alpha / 2)
    is_ratio = measure.name == "risk_ratio"
    low, high = (two.ratio_interval if is_ratio else two.difference_interval)(quantile)
    statistic = two.difference_statistic(0.0)
    p_value = 2 * special.stdtr(finite, -abs(statistic))
    test = {"statistic": statistic, "p_value": p_value, "df": df}
    return test | {"conf_low": low, "conf_high": high}
