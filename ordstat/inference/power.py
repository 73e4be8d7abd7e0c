"""The power of a two-arm trial under proportional odds: by Whitehead (1993), and simulated."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from ordstat.arrays import Floats

TRIALS = 50_000
"""Enough to simulate a power to within 0.005."""


@dataclass(frozen=True)
class TrialDesign:
    control: Floats
    """The probabilities of the ranks, lowest first."""
    odds_ratio: float
    ratio: float
    """Treated patients for each control."""
    alpha: float
    seed: int

    @property
    def treated(self) -> Floats:
        up_to = self.control.cumsum()[:-1].clip(max=1)
        shifted = special.expit(special.logit(up_to) - math.log(self.odds_ratio))
        return np.asarray(np.diff(shifted, prepend=0, append=1))

    @property
    def _information(self) -> float:
        """About the log odds ratio, from each patient. Ties are those of both arms together."""
        share = self.ratio / (1 + self.ratio)
        pooled = (1 - share) * self.control + share * self.treated
        return float(share * (1 - share) * (1 - (pooled**3).sum()) / 3)

    def arms(self, n: int) -> tuple[int, int]:
        control = min(max(round(n / (1 + self.ratio)), 1), n - 1)
        return control, n - control

    def n_for(self, power: float) -> float:
        reach = special.ndtri(power) - special.ndtri(self.alpha / 2)
        return float((reach / math.log(self.odds_ratio)) ** 2 / self._information)

    def power(self, n: int, *, is_finite: bool = True) -> float:
        """Whitehead's variance has the factor (n / (n + 1))², which his sample size omits."""
        information = n * self._information * ((n / (n + 1)) ** 2 if is_finite else 1)
        shift = abs(math.log(self.odds_ratio)) * math.sqrt(information)
        return float(special.ndtr(shift + special.ndtri(self.alpha / 2)))

    def simulated_power(self, n: int) -> float:
        """Of the two-sided rank-sum test with ties, which is the model's score test."""
        rng, (n0, n1) = np.random.default_rng(self.seed), self.arms(n)
        treated = rng.multinomial(n1, self.treated, TRIALS)
        shares = (rng.multinomial(n0, self.control, TRIALS) + treated) / n
        score = (treated * (shares.cumsum(axis=1) - shares / 2 - 0.5)).sum(axis=1)
        variance = n0 * n1 / (n - 1) * (1 - (shares**3).sum(axis=1)) / 12
        is_rejected = (variance > 0) & (
            score**2 > special.ndtri(self.alpha / 2) ** 2 * variance
        )
        return float(is_rejected.mean())

    def simulated_n(self, power: float, too_few: int) -> int:
        """The fewest patients, to within 1%, with whom the simulation reaches this power."""
        enough = math.ceil(1.25 * too_few)
        while self.simulated_power(enough) < power:
            too_few, enough = enough, math.ceil(1.5 * enough)
        while enough - too_few > max(1, enough // 100):
            middle = (too_few + enough) // 2
            if self.simulated_power(middle) < power:
                too_few = middle
            else:
                enough = middle
        return enough
