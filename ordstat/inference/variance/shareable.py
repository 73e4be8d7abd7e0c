"""A variance that can be shared: nothing in it belongs to one row, cluster or unit."""

import copy
from dataclasses import dataclass, replace

import numpy as np

from ordstat.errors import DataError
from ordstat.inference.variance.reference import (
    Contrasts,
    ErrorsAndDf,
    Hypothesis,
    JointTest,
    MethodNotes,
    Reference,
    Sampling,
)
from ordstat.inference.variance.rubin import with_members_changed
from ordstat.inference.variance.variance import Variance
from ordstat.models.numerics.covariance import Covariance, RootCovariance
from ordstat.models.numerics.tridiagonal import BandedSandwich
from ordstat.notes import Wording
from ordstat.system.arrays import Floats
from ordstat.system.limits import check_memory

_NEEDS_LEVERAGES = (
    "A new test or interval needs the rows' leverages, which the saved model "
    "leaves out. If its weights and clusters are columns, give the rows back with "
    "ordstat.load(path, data=...); or else save it with "
    + Wording('rows="needed"', "--save-rows needed")
    + ". Without them, tidy() tests each parameter, and predict_proba() gives "
    "probabilities."
)


@dataclass(frozen=True)
class FinishedTests(Reference):
    """Each parameter's test, in a saved model that leaves out the leverages."""

    is_finished = True

    errors: Floats
    df: Floats | None
    fmi: Floats | None
    saved_sampling: Sampling
    saved_notes: MethodNotes

    @property
    def sampling(self) -> Sampling:
        return self.saved_sampling

    @property
    def notes(self) -> MethodNotes:
        return self.saved_notes

    def single(self, contrasts: Contrasts) -> ErrorsAndDf:
        if contrasts.gradient is not None:
            raise DataError(_NEEDS_LEVERAGES)
        return self.errors.copy(), copy.copy(self.df)

    def joint(self, null: Hypothesis) -> JointTest:
        raise DataError(_NEEDS_LEVERAGES)

    def missing_information(self, covariance: Covariance) -> Floats | None:
        return self.fmi


def finished(variance: Variance) -> Variance:
    """Test every parameter now, and drop the leverages, from which rows can be rebuilt."""
    reference, covariance = variance.reference, _written_out(variance.covariance)
    if not reference.has_leverages:
        return replace(variance, covariance=covariance)
    errors, df = variance.tested(None, is_curved=False)
    fmi = reference.missing_information(variance.covariance)
    tests = FinishedTests(errors, df, fmi, reference.sampling, reference.notes)
    return replace(variance, covariance=covariance, reference=tests)


def _written_out(covariance: Covariance) -> Covariance:
    """Put a root in place of any units' scores, or of the tables' own covariances."""
    whole = covariance
    if isinstance(covariance, BandedSandwich):
        no_root = np.empty((len(covariance.variances()), 0))
        whole = RootCovariance(no_root, whole.undefined, whole.flat, None, (whole,))
    if not isinstance(whole, RootCovariance) or not whole.further:
        return whole
    size = len(whole.root)
    check_memory(size, size, "The covariance", 'Save it with rows="needed".')
    roots = [
        part.square_root()
        if isinstance(part, BandedSandwich)
        else _written_out(part).along(np.eye(size))
        for part in whole.further
    ]
    root = np.hstack([np.sqrt(whole.share) * _triangle(np.hstack(roots)), whole.root])
    return replace(whole, root=root, further=(), share=1.0)


def _triangle(root: Floats) -> Floats:
    """Return the root that tells nothing of this one's columns, not even by its signs."""
    triangle = np.linalg.qr(root.T)[1]
    return np.asarray(triangle.T * np.where(triangle.diagonal() < 0, -1, 1))


def without_replicates(variance: Variance) -> Variance:
    """Keep a survey's covariance, but not the pull of each replicate's units on it."""
    covariance, reference = variance.covariance, variance.reference
    if variance.sampling.is_pooled:
        reference = with_members_changed(reference, without_replicates)
        return replace(variance, reference=reference)
    if not variance.sampling.is_survey or not isinstance(covariance, RootCovariance):
        return variance
    root = _triangle(covariance.root)
    return replace(variance, covariance=replace(covariance, root=root))
