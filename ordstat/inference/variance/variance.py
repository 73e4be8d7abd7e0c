"""The uncertainty of a model's estimates, and the Wald tests that follow from it."""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy import special

from ordstat.errors import OrdstatWarning
from ordstat.inference.variance.reference import (
    Contrasts,
    ErrorsAndDf,
    Hypothesis,
    JointTest,
    Normal,
    Reference,
    Sampling,
    whitening_of,
)
from ordstat.models.numerics.banded_rows import Gradients
from ordstat.models.numerics.covariance import Covariance, errors_of, spread_of
from ordstat.notes import joined
from ordstat.system.arrays import Floats
from ordstat.system.options import check_number

_DF_IGNORED = 0.05


@dataclass(frozen=True)
class Wald:
    """Several estimates, each with its own test and interval."""

    estimate: Floats
    std_error: Floats
    statistic: Floats
    p_value: Floats
    conf_low: Floats
    conf_high: Floats
    df: Floats | None = None
    """The degrees of freedom, which only t tests have."""

    @classmethod
    def of(
        cls,
        estimate: Floats,
        errors: Floats,
        tested: Floats,
        df: Floats | None,
        alpha: float,
    ) -> "Wald":
        """Test each estimate with the errors `tested`, which may allow for a small sample."""
        with np.errstate(all="ignore"):
            statistic = estimate / tested
        if df is None:
            tail, quantile = special.ndtr(-abs(statistic)), special.ndtri(alpha / 2)
        else:
            finite = df.clip(max=1e12)  # old SciPy takes no infinite df
            tail = special.stdtr(finite, -abs(statistic))
            quantile = special.stdtrit(finite, alpha / 2)
        ends = estimate + quantile * tested, estimate - quantile * tested
        return cls(estimate, errors, statistic, 2 * tail, *ends, df)

    def columns(self) -> dict[str, Floats]:
        """Return the columns for a tidy frame."""
        return {name: each for name, each in vars(self).items() if each is not None}


@dataclass(frozen=True)
class Variance:
    """A covariance of the estimates, with the distribution that their tests follow."""

    covariance: Covariance
    note: str = ""
    """How it was obtained, unless by plain maximum likelihood."""
    why_wald: str = ""
    """Why likelihood ratios and profiles are not valid, if they are not."""
    reference: Reference = field(default_factory=Normal)
    """The distribution that tests and intervals follow."""
    design_effects: Floats | None = None
    """Each parameter's variance under the design, over that in a simple random sample."""
    problems: tuple[OrdstatWarning, ...] = ()
    """Faults that arose in computing it."""
    smoothing_root: Floats | None = None
    """A root of the part of the covariance that allows for the bias of smoothing."""

    @property
    def is_withheld(self) -> bool:
        """Whether no test or interval would hold its level, as when the estimates are biased."""
        return self.reference.is_withheld

    @property
    def has_no_errors(self) -> bool:
        """Whether even the parameters' own standard errors are withheld."""
        return self.is_withheld and not self.reference.gives_errors

    @property
    def sampling(self) -> Sampling:
        return self.reference.sampling

    @property
    def full_note(self) -> str:
        """The note for a table of estimates with their tests."""
        notes = self.reference.notes
        if self.has_no_errors:
            return notes.why_withheld
        if notes.single:
            sentences = [self.note, notes.single, notes.why_withheld]
        else:
            sentences = [notes.why_withheld, self.note]
        return joined(sentences)

    @property
    def joint_note(self) -> str:
        """What a table of joint tests adds to `note`."""
        return self.reference.notes.joint

    def errors(self, gradient: Gradients | None) -> Floats:
        if gradient is None:
            errors = np.sqrt(self.covariance.variances())
        else:
            errors = errors_of(gradient, self.covariance)
        return np.asarray(errors if self.reference.gives_errors else np.nan * errors)

    def tested(self, gradient: Gradients | None, is_curved: bool) -> ErrorsAndDf:
        errors = self.errors(gradient)
        return self.reference.single(
            Contrasts(self.covariance, errors, gradient, is_curved)
        )

    def diagnostics(self) -> dict[str, Floats]:
        """Return any design effects and fractions of missing information."""
        columns = {
            "design_effect": self.design_effects,
            "fmi": self.reference.missing_information(self.covariance),
        }
        return {name: each for name, each in columns.items() if each is not None}

    def wald(
        self,
        estimate: Floats,
        gradient: Gradients | None = None,
        alpha: float = 0.05,
        *,
        is_curved: bool = False,
    ) -> Wald:
        """Test estimates by the delta method, given their gradients in the parameters.

        Without gradients they are the parameters. A gradient of NaN gives no error.
        `is_curved` is for estimates on a scale where the delta method is rough.
        """
        check_number("alpha", alpha, above=0, below=1)
        if gradient is None and (own := self.reference.of_parameters(estimate, alpha)):
            return Wald(**own)
        errors = self.errors(gradient)
        contrasts = Contrasts(self.covariance, errors, gradient, is_curved)
        tested, df = self.reference.single(contrasts)
        return Wald.of(estimate, errors, tested, df, alpha)

    def joint(self, estimates: Floats, rows: Floats) -> JointTest:
        """Run Wald's test that ``rows @ parameters``, which are these estimates, are all zero."""
        if not len(estimates):
            return JointTest(np.nan, 0, "Wald")
        null = Hypothesis(estimates, rows, spread_of(rows, self.covariance))
        if self.smoothing_root is not None:
            null = _least_shrunken(null, rows @ self.smoothing_root)
        return self.reference.joint(null)


def _least_shrunken(null: Hypothesis, of_smoothing: Floats) -> Hypothesis:
    """Leave out the directions in which smoothing holds the estimates at zero.

    They would add to the degrees of freedom and not to the statistic. The rest number Wood's
    (2013) reference df, rounded up, which makes up for choosing the smoothness.
    """
    if (
        np.isnan(null.spreads).any()
        or (whitening := whitening_of(null.spreads)) is None
    ):
        return null
    shrunken = whitening @ of_smoothing
    shares, axes = np.linalg.eigh(shrunken @ shrunken.T)
    df = max(math.ceil((1 - shares**2).sum() - _DF_IGNORED), 1)
    if df >= null.df:
        return null
    return Hypothesis(*(axes[:, :df].T @ whitening @ each for each in null))
