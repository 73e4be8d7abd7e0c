"""The covariance of any model's parameters, by refitting on resamples."""

from contextlib import suppress

import numpy as np
import pandas as pd

from ordstat.errors import OrdstatError
from ordstat.models.base import Model
from ordstat.models.numerics.covariance import Covariance, RootCovariance
from ordstat.models.parameters import Parameter
from ordstat.models.parametric import Parametric
from ordstat.rows.rows import Rows, Weights
from ordstat.system.arrays import Bools, Floats, Ints
from ordstat.system.progress import with_progress

USUAL_RESAMPLES = 200


def bootstrap(
    model: Model, predictor: Parametric, rows: Rows, resamples: int = USUAL_RESAMPLES
) -> tuple[Covariance, str]:
    """Resample cases, or whole clusters. A parameter uses the resamples that estimate it."""
    rng = np.random.default_rng(rows.seed)
    draws = np.empty((resamples, len(predictor.values)))
    for draw in with_progress(draws, resamples, "Bootstrap"):
        frequency = resampled(rows.weighting, rng)
        draw[:] = refitted_values(model, predictor, rows, frequency)
    undefined, flat = predictor.undefined, predictor.flat
    if undefined is not None and flat is None:
        draws[:, undefined] = np.nan
    if predictor.many_thresholds:  # too many to give each its own resamples
        is_lost = np.isnan(draws)
        draws[is_lost[:, ~is_lost.all(axis=0)].any(axis=1)] = np.nan
    counts = np.isfinite(draws).sum(axis=0)
    note = f"Bootstrap standard errors, from {resamples:,} resamples"
    if rows.weighting.cluster is not None:
        note += " of whole clusters"
    if (fewest := counts[counts > 0].min(initial=resamples)) < resamples:
        note += (
            f" (as few as {fewest:,} where a resample lost a rare rank or level, or was "
            "separated)"
        )
    if predictor.many_thresholds:
        root, unknown = _root_of_whole(draws), counts < 2
    else:
        root, unknown = _root_by_pairs(draws, predictor.parameters, rows)
    if flat is not None and not unknown.any():
        return RootCovariance(root, undefined, flat), f"{note}."
    if undefined is not None:
        unknown = unknown | undefined
    return RootCovariance(root, unknown), f"{note}."


def _root_of_whole(draws: Floats) -> Floats:
    """Return a root of the covariance of the draws that did not fail."""
    whole = np.nan_to_num(draws[np.isfinite(draws).any(axis=1)])
    centred = whole - whole.sum(axis=0) / max(len(whole), 1)
    return np.asarray(np.linalg.qr(centred)[1].T / np.sqrt(max(len(whole) - 1, 1)))


def _root_by_pairs(
    draws: Floats, parameters: list[Parameter], rows: Rows
) -> tuple[Floats, Bools]:
    """Return a root from the draws that have each pair, and flag what has no variance."""
    # Far from the rows, thresholds are so correlated that unequal sets of draws would show.
    centring = _centring(parameters, rows, np.isfinite(draws).sum(axis=0) > 0)
    centred = np.nan_to_num(draws) @ centring.T
    centred[np.isnan(draws) @ (centring.T != 0)] = np.nan
    covariance = RootCovariance.of(pd.DataFrame(centred).cov(min_periods=2).to_numpy())
    return np.linalg.solve(centring, covariance.root), np.isnan(covariance.variances())


def refitted_values(
    model: Model, predictor: Parametric, rows: Rows, frequency: Floats
) -> Floats:
    """Return the estimates under other frequencies; NaN where those give no such estimate."""
    resample = rows.reweighted(frequency)
    if model.holds_rows_out:
        resample = resample.with_copies_joined(rows.weighting.frequency[frequency > 0])
    refit = None
    if resample.n_ranks >= (rows.n_ranks if model.needs_every_rank else 2):
        with suppress(OrdstatError):
            refit = predictor.fit_alike(model, resample)
    if not isinstance(refit, Parametric) or _effects(refit) != _effects(predictor):
        return np.full(len(predictor.values), np.nan)
    values = refit.values
    if refit.undefined is not None and not _is_separated_alike(predictor, refit):
        values = np.where(refit.undefined, np.nan, values)
    if predictor.many_thresholds:
        return _at_every_threshold(
            predictor, values, rows.positions, resample.positions
        )
    by_meaning = dict(zip(_meanings(refit, resample), values, strict=True))
    return np.array(
        [by_meaning.get(each, np.nan) for each in _meanings(predictor, rows)]
    )


def _at_every_threshold(
    original: Parametric, values: Floats, positions: Ints, drawn: Ints
) -> Floats:
    """Give a continuous outcome's thresholds the values that a resample implies.

    A value that was not drawn has no probability, so its two thresholds meet. Beyond the
    resample's range they would be infinite, and move as the nearest finite one does instead.
    """
    places = original.many_thresholds
    assert places is not None
    before, own, after = np.split(values, [places.start, places.start + len(drawn) - 1])
    cuts = original.values[places]
    covering = drawn.searchsorted(positions[:-1], "right") - 1
    first, end = covering.searchsorted([0, len(own)])
    beyond = cuts - cuts[np.arange(len(cuts)).clip(first, end - 1)]
    return np.concatenate([before, own.take(covering, mode="clip") + beyond, after])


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


def _effects(predictor: Parametric) -> list[list[int]]:
    return [predictor.columns_of(part) for part in ("location", "nominal", "scale")]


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
