"""The covariance of any model's coefficients, by refitting on resamples."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ordstat.arrays import Bools, Floats, Ints
from ordstat.errors import OrdstatError
from ordstat.models.base import Errors, Model, Predictor, Training
from ordstat.models.coefficients import Coefficients
from ordstat.models.covariance import RootCovariance
from ordstat.resampling.progress import with_progress

USUAL_RESAMPLES = 200


def bootstrap_errors(
    model: Model,
    predictor: Predictor,
    training: Training,
    clusters: Ints | None = None,
    resamples: int = USUAL_RESAMPLES,
) -> Errors:
    """Resample cases, or whole clusters. A parameter uses the resamples that estimate it."""
    fitted, rng = predictor.coefficients, np.random.default_rng(training.seed)
    assert fitted is not None
    draws = np.full((resamples, len(fitted.values)), np.nan)
    for draw in with_progress(draws, resamples, "Bootstrap"):
        resample = training.reweighted(_resampled(training.frequencies, clusters, rng))
        # Tied thresholds would be tied differently without one of the ranks.
        is_tied = getattr(model, "thresholds", "flexible") != "flexible"
        if resample.n_ranks >= (training.n_ranks if is_tied else 2):
            ranks = np.searchsorted(training.positions, resample.positions)
            try:
                _record(draw, predictor, model.fit(resample), ranks)
            except OrdstatError:
                continue
    if predictor.undefined is not None and predictor.flat is None:
        draws[:, predictor.undefined] = np.nan
    counts = np.isfinite(draws).sum(axis=0)
    units = "" if clusters is None else " of whole clusters"
    method = f"Bootstrap standard errors, from {resamples:,} resamples{units}"
    if (fewest := counts[counts > 0].min(initial=resamples)) < resamples:
        method += (
            f" (as few as {fewest:,} where a resample lost a rare rank or level, or was "
            "separated)"
        )
    # Far from the rows, thresholds are so correlated that unequal sets of draws would show.
    centring = _centring(fitted, training, counts > 0)
    centred = np.where(
        np.isnan(draws) @ (centring.T != 0), np.nan, np.nan_to_num(draws) @ centring.T
    )
    found = RootCovariance.of(pd.DataFrame(centred).cov(min_periods=2).to_numpy())
    found = replace(found, root=np.linalg.solve(centring, found.root))
    if predictor.flat is not None and not np.isnan(found.variances()).any():
        found = replace(found, undefined=predictor.undefined, flat=predictor.flat)
    elif predictor.undefined is not None:
        found = replace(
            found, undefined=np.isnan(found.variances()) | predictor.undefined
        )
    return Errors(found, f"{method}.")


def _centring(fitted: Coefficients, training: Training, is_defined: Bools) -> Floats:
    """The map that moves the thresholds to the mean of each numeric column."""

    def means(columns: Floats) -> Floats:
        is_dummy = np.isin(columns, (0, 1)).all(axis=0)
        return np.asarray(
            np.average(columns, axis=0, weights=training.weights) * ~is_dummy
        )

    (slopes, cuts, shifts, _), design = fitted.places, training.design
    change = np.zeros((len(is_defined), len(is_defined)))
    change[np.ix_(cuts, slopes)] = -means(design.matrix[:, fitted.kept])
    if fitted.nominal:
        change[np.ix_(cuts, shifts)] = np.kron(
            means(fitted.nominal.columns(design.nominal)), np.eye(len(cuts))
        )
    return np.eye(len(change)) + change * is_defined


def _resampled(
    frequencies: Floats, clusters: Ints | None, rng: np.random.Generator
) -> Floats:
    if clusters is None:
        total = frequencies.sum()
        return rng.multinomial(round(total), frequencies / total).astype(float)
    count = int(clusters.max()) + 1
    return (
        frequencies
        * np.bincount(rng.integers(count, size=count), minlength=count)[clusters]
    )


def _record(draw: Floats, original: Predictor, refit: Predictor, ranks: Ints) -> None:
    """Fill in the parameters that mean in `refit` what they mean in the original."""
    fitted, other = original.coefficients, refit.coefficients
    assert fitted is not None
    if other is None or _kept_columns(other) != _kept_columns(fitted):
        return
    # A cut is the same cut only if the ranks on both sides are still there.
    is_same = np.diff(ranks) == 1

    def shared(coefficients: Coefficients, cuts: Ints) -> Ints:
        slopes, own_cuts, shifts, scales = coefficients.places
        by_cut = np.concatenate([own_cuts, shifts]).reshape(-1, len(own_cuts))
        return np.concatenate([slopes, by_cut[:, cuts].ravel(), scales])

    values = other.values
    if refit.undefined is not None and not _is_separated_alike(original, refit):
        values[refit.undefined] = np.nan
    draw[shared(fitted, ranks[:-1][is_same])] = values[
        shared(other, np.flatnonzero(is_same))
    ]


def _is_separated_alike(original: Predictor, refit: Predictor) -> bool:
    """If so, the infinite parameters are kept for the contrasts in which they cancel."""
    if (
        original.flat is None
        or refit.flat is None
        or len(refit.flat) != len(original.flat)
    ):
        return False
    units = np.linalg.norm(original.flat, axis=1, keepdims=True).clip(min=1e-150)
    own, other = original.flat / units, refit.flat / units
    if not np.array_equal(own.any(axis=1), other.any(axis=1)):
        return False
    outside = other - own @ np.linalg.lstsq(own, other, rcond=1e-6)[0]
    return bool(np.linalg.norm(outside) < 1e-4 * np.linalg.norm(other))


def _kept_columns(fitted: Coefficients) -> list[object]:
    return [
        part and part.kept.tolist() for part in (fitted, fitted.nominal, fitted.scale)
    ]
