"""Each arm's distribution of ranks, standardised without leaning on the model's shape.

The model's predictions for everyone in an arm are shifted on the logit scale, threshold by
threshold, until the arm's weighted residuals average zero. That is augmented standardisation
in its targeted form, which keeps a risk between 0 and 1. A residual's weight is the inverse
of the patient's fitted chance of being in the arm and observed.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from ordstat.data.ranks.levels import positions_in
from ordstat.effects.margins import Population
from ordstat.effects.trials.freed import BY_MODEL
from ordstat.effects.trials.targeting import Arm, Logits, targeted
from ordstat.effects.trials.treatment import ArmPair, MeasureErrors, Trial
from ordstat.errors import DataError, listed, option, shown
from ordstat.formula.groups import lies_within
from ordstat.inference.variance.rubin import barnard_rubin_df, between
from ordstat.inference.variance.weighted_sums import ResidualSum
from ordstat.rows.rows import Weights
from ordstat.system.arrays import Bools, Floats, Ints

_SLIGHT = 0.04
"""A slight chance, as a part of the arm's share. With two equal arms, it is 2%."""
_MOST_WITH_SLIGHT, _BEYOND_CHANCE = 0.05, 1e-3
_DEPENDENT_BELOW = 1e-9

_FEWEST_AT_VALUE = 0.1  # of the units


class ArmChances(NamedTuple):
    chances: Floats
    """The chances, by row and arm."""
    out_of_reach: Floats
    """For each arm, the share of patients who had next to no chance of it, if too many had."""


def _whitened(columns: Floats, weights: Floats) -> Floats:
    """Return uncorrelated columns of mean 0 and variance 1 that span the same as these."""
    shares = weights / weights.sum()
    varied = columns[:, np.ptp(columns, axis=0) > 0]
    centred = varied - shares @ varied
    centred /= abs(centred).max(axis=0)
    centred /= np.sqrt(shares @ centred**2)
    variances, axes = np.linalg.eigh((centred.T * shares) @ centred)
    kept = variances > _DEPENDENT_BELOW
    return np.asarray(centred @ (axes[:, kept] / np.sqrt(variances[kept])))


def _arm_chances(
    covariates: Floats, arms: Ints, n_arms: int, weights: Floats
) -> ArmChances:
    """Fit the chances by a logistic regression of each arm against the first that has rows.

    The `weights` add up to the number of independent assignments.
    """
    shares = np.bincount(arms, weights, n_arms) / weights.sum()
    first, *others = np.flatnonzero(shares)
    log_odds = np.full((len(arms), n_arms), -np.inf)
    log_odds[:, first], is_confounded = 0, False
    for arm in others:
        in_pair = (arms == first) | (arms == arm)
        log_odds[:, arm], p_value = _log_odds(
            covariates, arms == arm, weights * in_pair
        )
        is_confounded |= p_value < _BEYOND_CHANCE
    chances = special.softmax(log_odds, axis=1)
    slight = weights @ (chances < _SLIGHT * shares) / weights.sum()
    return ArmChances(chances, slight * (slight > _MOST_WITH_SLIGHT) * is_confounded)


def _observed_chances(
    covariates: Floats, is_observed: Bools, weights: Floats
) -> Floats:
    if is_observed.all():
        return np.ones(len(weights))
    return np.asarray(special.expit(_log_odds(covariates, is_observed, weights)[0]))


def _log_odds(
    covariates: Floats, is_event: Bools, weights: Floats
) -> tuple[Floats, float]:
    """Return each row's fitted log odds, and the p-value of the covariates.

    A slight ridge keeps the odds finite. They are then shrunk by the share of the fit that
    noise would give (van Houwelingen and le Cessie, 1990), so that a randomised trial's
    chance imbalances do not make its weights erratic.
    """
    share = weights @ is_event / weights.sum()
    constant = np.full(len(weights), special.logit(share))
    used, df = weights > 0, covariates.shape[1]
    if not df:
        return constant, 1.0
    from sklearn.linear_model import LogisticRegression  # it is slow to import

    regression = LogisticRegression(solver="newton-cholesky", tol=1e-10)
    regression.fit(covariates[used], is_event[used], sample_weight=weights[used])
    log_odds, signs = regression.decision_function(covariates), 2.0 * is_event - 1
    gains = special.log_expit(signs * log_odds) - special.log_expit(signs * constant)
    statistic = max(2 * float(weights @ gains), 0.0)
    kept = 1 - df / max(statistic, df)
    return constant + kept * (log_odds - constant), float(special.chdtrc(df, statistic))


class _Patients(NamedTuple):
    """The rows of one table, which may be one of several completed ones."""

    weighting: Weights
    groups: Ints
    arms: Ints
    is_observed: Bools
    """Whether the row has a rank, and the values that ``at=`` sets."""
    first_cuts: Ints
    """The first threshold that each row's rank is at or below."""
    logits: list[Logits]
    """What the model predicts of that, under each arm."""
    covariates: Floats


@dataclass(frozen=True)
class _Difference:
    """Two arms of one group and one table."""

    rows: Ints
    arms: tuple[Arm, Arm]
    total: ResidualSum

    def variance(self, gradient: Floats) -> float:
        residuals, others = np.zeros((2, len(self.total.scales)))
        for arm, slopes in zip(self.arms, gradient, strict=True):
            of_residuals, of_predictions = arm.terms(slopes)
            residuals[self.rows] += of_residuals
            others[self.rows] += of_predictions
        return self.total.variance(residuals, others)


def at_values(observed: pd.DataFrame, values: Mapping[str, Any]) -> Bools:
    """Flag the rows that already have the values which a scenario sets."""
    is_at = np.ones(len(observed), dtype=bool)
    for name, value in values.items():
        is_at &= observed[name].isin([value]).to_numpy()
    return is_at


def has_residuals_at(population: Population, values: Mapping[str, Any]) -> bool:
    """Tell whether enough patients were seen at these values, as at a visit but not at one age."""
    weighting = population.weighting
    seen = np.flatnonzero(at_values(population.observed, values))
    return weighting.take(seen).n_units >= _FEWEST_AT_VALUE * weighting.n_units


def augmented_pairs(
    population: Population, ranks: Ints, n_tables: int, trial: Trial
) -> Iterator[ArmPair | None]:
    """Yield the arms by group and then by pair, or None if there is no estimate.

    A rank of -1 is missing.
    """
    tables = _tables(population, ranks, n_tables, trial)
    variance = population.variance
    design_df = variance.sampling.design_df if variance else None
    for group in range(population.groups.max() + 1):
        by_table = [_differences(table, group, population, trial) for table in tables]
        for members in zip(*by_table, strict=True):
            estimated = [each for each in members if each]
            if len(estimated) < n_tables:
                yield None
                continue
            up_to = np.array([[arm.up_to for arm in each.arms] for each in estimated])
            proba = np.diff(up_to.mean(axis=0), prepend=0, append=1)
            cases, units = np.mean([_sizes(each) for each in estimated], axis=0)
            errors = partial(_errors, estimated, up_to, design_df)
            is_tested = variance is not None and units.min() > 1 and design_df != 0
            yield ArmPair(proba, errors if is_tested else None, (cases, units))


def _tables(
    population: Population, ranks: Ints, n_tables: int, trial: Trial
) -> list[_Patients]:
    fitted = population.fitted
    n_rows = len(ranks)
    thresholds = fitted.positions[:-1]
    logits, blocks = [], []
    for arm in trial.arms:
        design, _, complete = population.at({trial.variable: arm}).design()
        logits.append(Logits.of(fitted, design, complete))
        offset = [] if design.offset is None else [design.offset]
        of_arm = np.column_stack([*(p.matrix for p in design.parts.values()), *offset])
        if complete.any():
            blocks.append(np.tile(of_arm[0], (n_rows, 1)))
            blocks[-1][complete] = of_arm
    columns = np.hstack([np.empty((n_rows, 0)), *blocks])
    arms = positions_in(trial.arms, population.observed[trial.variable])
    is_observed = (ranks >= 0) & at_values(population.observed, population.fixed)
    tables = []
    for rows in np.arange(n_rows).reshape(n_tables, -1):
        frequency = (population.weighting.frequency[rows] * n_tables).round(12)
        tables.append(
            _Patients(
                population.weighting.take(rows, frequency),
                population.groups[rows],
                np.where(arms[rows] < 0, len(trial.arms), arms[rows]),
                is_observed[rows],
                thresholds.searchsorted(ranks[rows]),
                [each.take(rows) for each in logits],
                _whitened(columns[rows], frequency),
            )
        )
    return tables


def _differences(
    table: _Patients, group: int, population: Population, trial: Trial
) -> list[_Difference | None]:
    """Compare each arm against the control."""
    rows = np.flatnonzero(table.groups == group)
    if not len(rows):
        return [None] * len(trial.pairs)
    weighting, arms = table.weighting.take(rows), table.arms[rows]
    covariates = _whitened(table.covariates[rows], weighting.frequency)
    cases = weighting.total * weighting.frequency.sum() / weighting.total.sum()
    assigned = cases
    if weighting.cluster is not None and lies_within(weighting.cluster, arms):
        assigned = cases * weighting.n_units / cases.sum()
    # The last arm is that of any rows whose level is not compared.
    assignment = _arm_chances(covariates, arms, len(trial.arms) + 1, assigned)
    _check_overlap(assignment.out_of_reach[:-1], population, trial)
    estimates: list[Arm | None] = []
    for place, logits in enumerate(each.take(rows) for each in table.logits):
        is_in, weights = arms == place, np.zeros(len(rows))
        is_seen = table.is_observed[rows][is_in]
        if not is_seen.any() or not logits.is_known.all():
            estimates.append(None)
            continue
        seen = _observed_chances(covariates[is_in], is_seen, cases[is_in])
        chances = assignment.chances[is_in, place] * seen
        weights[is_in] = is_seen * weighting.of_one_case[is_in] / chances
        estimates.append(targeted(logits, table.first_cuts[rows], weights, weighting))
    control, *others = estimates
    return [
        control and treated and _difference(table, rows, (control, treated))
        for treated in others
    ]


def _check_overlap(out_of_reach: Floats, population: Population, trial: Trial) -> None:
    if not out_of_reach.any():
        return
    set_by_user = (trial.variable, *population.fixed)
    others = (str(name) for name in population.observed if name not in set_by_user)
    raise DataError(
        f"The arms of {trial.variable} do not overlap. Given {listed(others)}, "
        f"{out_of_reach.max():.0%} of the patients had next to no chance of "
        f"{shown(trial.arms[int(out_of_reach.argmax())])}, so the data do not say "
        "how they would have fared there. Fit with "
        + option("subset")
        + " to the patients who could have had either arm, or pass "
        + BY_MODEL
        + " to extrapolate by the model."
    )


def _difference(table: _Patients, rows: Ints, arms: tuple[Arm, Arm]) -> _Difference:
    """Pair two arms, as if their residuals came from a regression on the arms and covariates."""
    weighting = table.weighting
    n_rows = len(table.arms)
    weights = np.zeros((n_rows, 2))
    weights[rows] = np.column_stack([arm.weights for arm in arms])
    is_in = weights > 0
    # The other rows helped to fit the covariates' slopes, which lowers these rows' leverage.
    is_other = table.is_observed & ~is_in.any(axis=1)
    fitted_by = weights @ (weighting.frequency @ is_in) + is_other
    columns = np.column_stack([is_in, is_other, table.covariates])
    contrast = weights[:, 1] - weights[:, 0]
    total = ResidualSum.of(weighting, contrast, columns, fitted_by)
    return _Difference(rows, arms, total)


def _sizes(difference: _Difference) -> Floats:
    """Return each arm's effective number of cases (Kish's), and its number of units."""
    weighting = replace(difference.total.weighting, survey=None).take(difference.rows)
    cases = [1 / (weighting.frequency @ arm.weights**2) for arm in difference.arms]
    units = [
        weighting.take(np.flatnonzero(arm.weights)).n_units for arm in difference.arms
    ]
    return np.array([cases, units])


def _errors(
    tables: Sequence[_Difference],
    up_to: Floats,
    design_df: float | None,
    gradient: Floats,
) -> MeasureErrors:
    variance = float(np.mean([each.variance(gradient) for each in tables]))
    df = design_df or float(np.mean([each.total.df for each in tables]))
    if len(tables) > 1:
        imputed = float((between((up_to * gradient).sum(axis=(1, 2))) ** 2).sum())
        variance += imputed
        df = float(barnard_rubin_df(imputed / (variance or 1), len(tables), df))
    # Without any spread, as when all have one rank, there is nothing to measure the error by.
    error = np.sqrt(variance) if variance > 1e-24 else np.nan
    return MeasureErrors(error, error, df)
