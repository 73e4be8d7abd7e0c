"""The multinomial logit model, which gives each rank slopes of its own."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from ordstat.arrays import Floats, Ints
from ordstat.models.family import LogLinear
from ordstat.models.parameters import Parameter, Ratio


@dataclass(frozen=True)
class Multinomial(LogLinear):
    """``log P(Y = k) / P(Y = lowest) = alpha_k + x'beta_k``."""

    has_thresholds = False

    @property
    def title(self) -> str:
        return "Multinomial logit model"

    @property
    def accepts(self) -> Collection[str]:
        return ("sampling",)

    @property
    def needs_every_rank(self) -> bool:
        return False

    @property
    def ratio(self) -> Ratio:
        meaning = "A relative risk ratio (RRR) compares the rank that it names with the lowest."
        return Ratio("Relative risk ratio", "RRR", meaning)

    def loadings(self, n_ranks: int) -> Floats:
        return np.eye(n_ranks, n_ranks - 1, -1)

    def parameters(self, columns: list[int], n_ranks: int) -> list[Parameter]:
        own = [Parameter("intercept"), *(Parameter("location", c) for c in columns)]
        return [each._replace(rank=rank) for rank in range(1, n_ranks) for each in own]

    def eta(self, x: Floats, values: Floats) -> Floats:
        by_rank = values.reshape(-1, x.shape[1] + 1)
        return by_rank[:, 0] + x @ by_rank[:, 1:].T

    def gradients(self, x: Floats, n_ranks: int) -> Floats:
        with_intercept = np.column_stack([np.ones(len(x)), x])
        blocks = np.eye(n_ranks - 1)[:, :, None] * with_intercept[:, None, None]
        return blocks.reshape(len(x), n_ranks - 1, -1)

    def totals(
        self, x: Floats, eta: Floats, ranks: Ints, weights: Floats
    ) -> tuple[float, Floats, Floats]:
        """A row's gradients are mostly zeros, so they are never written out."""
        log_p, x = self.log_probabilities(eta), np.column_stack([np.ones(len(x)), x])
        # Sliced afterwards: NumPy 1.26 rounds a slice's exp by where it lies in memory.
        proba, complement = np.exp(log_p)[:, 1:], -np.expm1(log_p)[:, 1:]
        width = x.shape[1]
        residuals = (ranks[:, None] == np.arange(1, log_p.shape[1])) - proba
        spread = (proba[:, :, None] * x[:, None]).reshape(len(x), -1)
        information = -(spread.T * weights) @ spread
        for rank, own in enumerate(proba.T):
            block = slice(rank * width, (rank + 1) * width)
            variance = own * complement[:, rank]
            information[block, block] = (x.T * (weights * variance)) @ x
        value = float(weights @ log_p[np.arange(len(x)), ranks])
        return value, ((residuals.T * weights) @ x).ravel(), information

    def to_user(self, change: Floats, n_ranks: int) -> Floats:
        return np.kron(np.eye(n_ranks - 1), change)
