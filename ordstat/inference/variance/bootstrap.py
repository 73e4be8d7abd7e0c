"""The covariance of any model's parameters, by refitting on resamples."""

from contextlib import suppress

import numpy as np
import pandas as pd

from ordstat.errors import OrdstatError
from ordstat.models.base import Model, Predictor
from ordstat.models.numerics.covariance import Covariance, RootCovariance
from ordstat.models.parameters import Parameter
from ordstat.models.parametric import HasScores, Parametric
from ordstat.rows.rows import Rows, Weights
from ordstat.system.arrays import Bools, Floats
from ordstat.system.progress import with_progress

USUAL_RESAMPLES = 200


def bootstrap(
    model: Model, predictor: Parametric, rows: Rows, resamples: int = USUAL_RESAMPLES
) -> tuple[Covariance, str]:
    """Resample cases, or whole clusters. A parameter uses the resamples that estimate it."""
    rng = np.random.default_rng(rows.seed)
    draws = np.empty((resamples, len(predictor.values)))
    as_smooth = None
    if isinstance(predictor, HasScores) and predictor.smoothing:
        # Chosen again among repeated rows, the curves would be far too rough.
        as_smooth = predictor.refitter(rows)
    for draw in with_progress(draws, resamples, "Bootstrap"):
        frequency = resampled(rows.weighting, rng)
        values = as_smooth(frequency / rows.weighting.frequency) if as_smooth else None
        draw[:] = (
            refitted_values(model, predictor, rows, frequency)
            if values is None
            else values
        )
    undefined, flat = predictor.undefined, predictor.flat
    if undefined is not None and flat is None:
        draws[:, undefined] = np.nan
    counts = np.isfinite(draws).sum(axis=0)
    note = f"Bootstrap standard errors, from {resamples:,} resamples"
    if rows.weighting.cluster is not None:
        note += " of whole clusters"
    if (fewest := counts[counts > 0].min(initial=resamples)) < resamples:
        note += (
            f" (as few as {fewest:,} where a resample lost a rare rank or level, or was "
            "separated)"
        )
    # Far from the rows, thresholds are so correlated that unequal sets of draws would show.
    centring = _centring(predictor.parameters, rows, counts > 0)
    centred = np.nan_to_num(draws) @ centring.T
    centred[np.isnan(draws) @ (centring.T != 0)] = np.nan
    covariance = RootCovariance.of(pd.DataFrame(centred).cov(min_periods=2).to_numpy())
    root = np.linalg.solve(centring, covariance.root)
    unknown = np.isnan(covariance.variances())
    if flat is not None and not unknown.any():
        return RootCovariance(root, undefined, flat), f"{note}."
    if undefined is not None:
        unknown = unknown | undefined
    return RootCovariance(root, unknown), f"{note}."


def refitted_values(
    model: Model, predictor: Parametric, rows: Rows, frequency: Floats
) -> Floats:
    """Return the estimates under other frequencies; NaN where those give no such estimate."""
    resample = rows.reweighted(frequency)
    if model.holds_rows_out:
        resample = resample.with_copies_joined(rows.weighting.frequency[frequency > 0])
    by_meaning = {}
    if resample.n_ranks >= (rows.n_ranks if model.needs_every_rank else 2):
        with suppress(OrdstatError):
            by_meaning = _comparable(predictor, model.fit(resample), resample)
    return np.array(
        [by_meaning.get(each, np.nan) for each in _meanings(predictor, rows)]
    )


def _centring(parameters: list[Parameter], rows: Rows, is_defined: Bools) -> Floats:
    """Return the map that moves thresholds and intercepts to the mean of each numeric column."""
    change = np.zeros((len(parameters), len(parameters)))
    constants = [(i, each) for i, each in enumerate(parameters) if each.column is None]
    for place, effect in enumerate(parameters):
        if effect.column is None or effect.part == "scale" or not is_defined[place]:
            continue
        column = rows.design.parts[effect.part].column(effect.column)
        if np.isin(column, (0, 1)).all():
            continue
        mean = np.average(column, weights=rows.weights)
        for row, constant in constants:
            if effect.shape is not None and constant.cut is not None:
                change[row, place] = -mean * effect.shape[constant.cut]
            elif effect.cut is None and effect.rank is None:
                change[row, place] = -mean
            elif (effect.cut, effect.rank) == (constant.cut, constant.rank):
                change[row, place] = mean
    return np.eye(len(change)) + change


def resampled(weights: Weights, rng: np.random.Generator) -> Floats:
    """Return each row's frequency in a resample of the cases, or of whole clusters."""
    frequency = weights.frequency
    count = round(weights.n_units)
    if weights.cluster is None:
        return rng.multinomial(count, frequency / frequency.sum()).astype(float)
    drawn = np.bincount(rng.integers(count, size=count), minlength=count)
    return frequency * drawn[weights.cluster]


def _meanings(predictor: Parametric, rows: Rows) -> list[object]:
    """Return a key for each parameter. It is the same in a resample only for the same ranks."""
    ranks = rows.positions.tolist()
    return [
        (
            each.part,
            each.column,
            None if each.cut is None else (ranks[each.cut], ranks[each.cut + 1]),
            None if each.rank is None else (ranks[0], ranks[each.rank]),
        )
        for each in predictor.parameters
    ]


def _comparable(
    original: Parametric, refit: Predictor, rows: Rows
) -> dict[object, float]:
    """Return the refit's estimates by their meaning; none if it kept other columns."""
    if not isinstance(refit, Parametric) or _effects(refit) != _effects(original):
        return {}
    values = refit.values
    if refit.undefined is not None and not _is_separated_alike(original, refit):
        values = np.where(refit.undefined, np.nan, values)
    return dict(zip(_meanings(refit, rows), values, strict=True))


def _effects(predictor: Parametric) -> set[tuple[str, int | None]]:
    return {(each.part, each.column) for each in predictor.parameters}


def _is_separated_alike(original: Parametric, refit: Parametric) -> bool:
    """Tell whether both fits run off in the same directions.

    If so, the infinite parameters are kept for the contrasts in which they cancel.
    """
    if (
        original.flat is None
        or refit.flat is None
        or len(refit.flat) != len(original.flat)
    ):
        return False
    units = np.linalg.norm(original.flat, axis=1, keepdims=True).clip(min=1e-150)
    directions, other = original.flat / units, refit.flat / units
    if not np.array_equal(directions.any(axis=1), other.any(axis=1)):
        return False
    outside = other - directions @ np.linalg.lstsq(directions, other, rcond=1e-6)[0]
    return bool(np.linalg.norm(outside) < 1e-4 * np.linalg.norm(other))
