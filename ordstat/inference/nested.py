"""Testing a model against a smaller one inside it."""

from contextlib import suppress
from dataclasses import replace
from itertools import compress

import numpy as np
from scipy import linalg

from ordstat.arrays import Floats
from ordstat.errors import (
    ConvergenceWarning,
    CrossingWarning,
    OptionError,
    OrdstatWarning,
    UnsupportedError,
)
from ordstat.inference.embedding import Embedding, embedding, n_free, n_identified
from ordstat.inference.fitted import Fitted
from ordstat.inference.wald import ChiSquare, joint_wald
from ordstat.models.covariance import spread_of
from ordstat.models.cumulative.thresholds import threshold_basis

UNCONFIRMED = (
    "ordstat could not confirm that the models are nested, "
    "and the test holds only if they are"
)
_OUTSIDE_ABOVE = 1e-6
_DEPENDENT_BELOW = 1e-10
_LOWER_BY = 1e-4  # of log-likelihood; a separated fit stops a little short


def nested_test(small: Fitted, large: Fitted) -> ChiSquare:
    """By the likelihood ratio where that is valid, else by Wald's test in `large`."""
    small, large = small.centred, large.centred
    inside = _nesting(small, large)
    df = max(n_identified(large) - n_identified(small), 0)
    kind = "Wald" if large.obstacle else "LR"
    if not df or large.model.has_biased_slopes:
        return ChiSquare(np.nan, df, kind)
    meet = [_has(each, CrossingWarning) for each in (small, large)]
    caveats = {
        "two thresholds meet for some rows, so the test is approximate": any(meet),
        UNCONFIRMED: not inside.is_certain,
        "the degrees of freedom leave out parameters that no data could tell apart": (
            df != n_free(large) - n_free(small)
        ),
    }
    caveat = "; ".join(compress(caveats, caveats.values()))
    if large.obstacle:
        if meet == [False, True]:
            return ChiSquare(
                np.nan, df, kind, "the larger model's thresholds would cross"
            )
        test = joint_wald(
            inside.rows @ large.coefficients.values - inside.constants,
            spread_of(inside.rows, large.errors.covariance),
        )
        return replace(test, df=df, caveat=test.caveat or caveat)
    if _has(small, ConvergenceWarning) or _has(large, ConvergenceWarning):
        return ChiSquare(np.nan, df, kind, "a fit did not converge")
    assert small.likelihood
    assert large.likelihood
    gain = large.likelihood.value - small.likelihood.value
    if gain < -_LOWER_BY - 1e-10 * abs(small.likelihood.value):
        reason = (
            "the larger model fits worse than the smaller, so it is at a local maximum "
            "or does not contain the smaller; try fewer scale terms, or another link"
        )
        return ChiSquare(np.nan, df, kind, reason)
    return ChiSquare(2 * max(gain, 0.0), df, kind, caveat)


def _has(fitted: Fitted, kind: type[OrdstatWarning]) -> bool:
    return any(isinstance(problem, kind) for problem in fitted.predictor.problems)


def _nesting(small: Fitted, large: Fitted) -> Embedding:
    """Where `small` lies in `large`: by their columns, or else by what they can express."""
    _check_same_family(small, large)
    offsets = [each.training.design.offset for each in (small, large)]
    first, second = (0.0 if offset is None else offset for offset in offsets)
    if not np.allclose(first, second, rtol=1e-12, atol=0):
        reason = "their offsets differ"
    else:
        reason = "each has a term that the other lacks"
        with suppress(_OutsideError):
            rows = _restrictions(small, large)
            return Embedding(rows, np.zeros(len(rows)), True)
        if not (small.coefficients.scale or large.coefficients.scale):
            raise _not_nested(reason)
    if found := embedding(small, large):
        return found
    raise _not_nested(reason)


class _OutsideError(Exception):
    """A column of the smaller model is outside the span of the larger's."""


def _restrictions(small: Fitted, large: Fitted) -> Floats:
    """Independent combinations of `large`'s parameters that are zero just in `small`.

    They come from the spans of the columns, so the two may be coded differently.
    """
    (slopes, shifts, scales), (own_slopes, own_shifts, own_scales) = map(
        _columns, (large, small)
    )
    at_slopes, at_cuts, at_shifts, at_scales = large.coefficients.places
    blocks = []

    def restrict(places: np.ndarray, rows: Floats) -> None:
        blocks.append(np.zeros((len(rows), len(large.coefficients.values))))
        blocks[-1][:, places] = rows

    # A row moves all of its thresholds together, moves them apart, and scales them.
    together = _outside(
        np.hstack([-slopes, shifts]), np.hstack([own_slopes, own_shifts])
    )
    of_slopes, of_shifts = np.split(together, [len(at_slopes)], axis=1)
    mean = np.full(len(at_cuts), 1 / len(at_cuts))
    restrict(
        np.concatenate([at_slopes, at_shifts]),
        np.hstack([of_slopes, np.kron(of_shifts, mean)]),
    )
    if shifts.size or own_shifts.size or small.structure != large.structure:
        apart, own_apart = (_spacings(each) for each in (large, small))
        restrict(at_shifts, np.kron(_outside(shifts, own_shifts), own_apart.T))
        untied = _outside(apart, own_apart) @ apart.T
        restrict(
            np.concatenate([at_cuts, at_shifts]),
            np.kron(np.eye(1 + shifts.shape[1]), untied),
        )
    restrict(at_scales, _outside(scales, own_scales))
    return np.vstack(blocks)


def _not_nested(reason: str) -> OptionError:
    return OptionError(
        f"The models are not nested: {reason}. Compare their AIC, or use ordstat.compare()."
    )


def _check_same_family(small: Fitted, large: Fitted) -> None:
    kinds = [
        (type(each.model), each.coefficients.link, each.penalty)
        for each in (small, large)
    ]
    if kinds[0] != kinds[1]:
        raise _not_nested(
            f"one is {small.model.title} and the other {large.model.title}"
        )


def _columns(fitted: Fitted) -> list[Floats]:
    """The kept location, nominal and scale columns."""
    found, design = fitted.coefficients, fitted.training.design
    further = ((found.nominal, design.nominal), (found.scale, design.scale))
    return [
        design.matrix[:, found.kept],
        *(
            effects.columns(part) if effects else np.empty((len(design), 0))
            for effects, part in further
        ),
    ]


def _spacings(fitted: Fitted) -> Floats:
    """An orthonormal basis of the ways in which the thresholds may move apart."""
    basis = threshold_basis(fitted.structure, len(fitted.coefficients.cuts))
    return np.asarray(linalg.orth(basis - basis.mean(axis=0), rcond=_DEPENDENT_BELOW))


def _outside(columns: Floats, own: Floats) -> Floats:
    """Rows that vanish on ``b`` just if ``columns @ b`` is a constant plus some of `own`."""
    (basis, triangle), (own_basis, _) = _factorised(columns), _factorised(own)
    inside = basis.T @ own_basis
    if (np.linalg.norm(own_basis - basis @ inside, axis=0) > _OUTSIDE_ABOVE).any():
        raise _OutsideError
    beyond = np.linalg.qr(inside, mode="complete")[0][:, own.shape[1] :]
    rows: Floats = beyond.T @ triangle
    # Rounding must not draw in a parameter that has no finite estimate.
    rows[abs(rows) < 1e-13 * np.linalg.norm(triangle, axis=0)] = 0
    return rows


def _factorised(columns: Floats) -> tuple[Floats, Floats]:
    basis, triangle = np.linalg.qr(columns - columns.mean(axis=0))
    lengths = np.linalg.norm(triangle, axis=0)
    if (
        len(triangle) < len(lengths)
        or (abs(triangle.diagonal()) <= _DEPENDENT_BELOW * lengths).any()
    ):
        raise UnsupportedError(
            "Some columns are determined by others and only the penalty tells them apart, so "
            "terms cannot be tested. Drop the redundant terms."
        )
    return basis, triangle
