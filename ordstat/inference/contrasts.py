"""Reading hypotheses about named parameters, and testing them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import patsy
from scipy import linalg

from ordstat.arrays import Floats
from ordstat.errors import OptionError, listed
from ordstat.inference.wald import (
    ChiSquare,
    Wald,
    joint_wald,
    standard_errors,
    wald,
)
from ordstat.models.covariance import Covariance, spread_of


@dataclass(frozen=True)
class Contrasts:
    """``rows @ parameters = constants``."""

    labels: list[str]
    rows: Floats
    constants: Floats

    @classmethod
    def read(cls, given: Any, names: Sequence[str]) -> "Contrasts":
        given = [given] if isinstance(given, str) else given
        texts = list(given.values()) if isinstance(given, Mapping) else given
        if (
            not isinstance(texts, list | tuple)
            or not texts
            or not all(isinstance(t, str) for t in texts)
        ):
            raise OptionError(
                f'Write a hypothesis as text, such as "{names[0]} = 0"; or give a list of '
                "them, or a dict of them by name."
            )
        rows, constants = zip(
            *(_constraint(text, names) for text in texts), strict=True
        )
        return cls(list(map(str, given)), np.array(rows), np.array(constants))

    def singly(self, values: Floats, covariance: Covariance, alpha: float) -> Wald:
        # Without an error, a value shows only where the search stopped.
        errors = standard_errors(self.rows, covariance)
        estimates = self.rows @ values - self.constants
        return wald(np.where(np.isnan(errors), np.nan, estimates), errors, alpha)

    def jointly(self, values: Floats, covariance: Covariance) -> ChiSquare:
        """A hypothesis that follows from the others adds no degree of freedom."""
        units = self.rows / np.linalg.norm(self.rows, axis=1, keepdims=True)
        rank = np.linalg.matrix_rank(units)
        kept = linalg.qr(units.T, pivoting=True)[2][:rank]
        implied = (
            self.rows
            @ np.linalg.lstsq(self.rows[kept], self.constants[kept], rcond=None)[0]
        )
        if not np.allclose(implied, self.constants):
            return ChiSquare(
                np.nan, rank, "Wald", "the hypotheses contradict each other"
            )
        return joint_wald(
            (self.rows @ values - self.constants)[kept],
            spread_of(self.rows[kept], covariance),
        )


def _constraint(text: str, names: Sequence[str]) -> tuple[Floats, float]:
    try:
        found = patsy.DesignInfo(list(names)).linear_constraint(text)
    except (patsy.PatsyError, ValueError, ZeroDivisionError) as error:
        raise OptionError(
            f'Cannot read the hypothesis "{text}": {getattr(error, "message", error)}. It must be '
            f"linear in the names of params: {listed(names, most=12)}."
        ) from None
    if (
        len(found.coefs) > 1
        or not np.isfinite([*found.coefs[0], found.constants[0, 0]]).all()
    ):
        raise OptionError(
            f'"{text}" is not one finite equation. Give several as a list.'
        )
    return found.coefs[0], float(found.constants[0, 0])
