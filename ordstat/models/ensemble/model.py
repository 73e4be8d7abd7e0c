"""The ensemble, as ``fit`` uses it."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np
from scipy.special import gammaln, softmax

from ordstat.arrays import Floats
from ordstat.formula.design import Design
from ordstat.frame.rows import Rows
from ordstat.frame.weights import Weights
from ordstat.models.base import Predictor
from ordstat.models.cells import DistinctRows, DistinctRowsModel, Standardiser
from ordstat.models.cumulative.coefficients import Coefficients
from ordstat.models.cumulative.solution import solve
from ordstat.models.ensemble.forest import forest_shares, grow_forest
from ordstat.models.ensemble.views import NormalScores, decorrelation
from ordstat.models.gp.model import GaussianProcess, Process
from ordstat.models.numerics.links import LINKS
from ordstat.options import checked_init
from ordstat.tables.cells import Cell, Number
from ordstat.tables.table import Table

_MEMBERS = {
    "Gaussian process, standardised predictors": 0.24,
    "Gaussian process, normal scores": 0.24,
    "Gaussian process, decorrelated normal scores": 0.24,
    "Random forest on cumulative shares": 0.16,
    "Proportional odds, ridge penalty": 0.12,
}
_PROCESSES = [
    GaussianProcess(kernel, separate_lengths=True, max_exact=400, inducing=300)
    for kernel in ("matern52", "matern32", "matern52")
]
_SHARPENING = 1.1  # a mean of posteriors is wider than any of them
_PRIOR_COUNTS = 2.0 ** np.arange(-1, 13)


@checked_init
@dataclass(frozen=True)
class Ensemble(DistinctRowsModel):
    """Three Gaussian processes, a forest and proportional odds, with fixed weights.

    Parameters
    ----------
    shrink_shares : bool
        Where the ranks' counts are compatible with equal shares, move the posterior
        towards those. This helps most when the response was binned by frequency.

    Examples
    --------
    >>> import ordstat
    >>> anes = ordstat.datasets.load("anes")
    >>> model = ordstat.models.Ensemble()
    >>> fit = ordstat.fit("PID ~ selfLR + age", anes[::15], model)
    >>> fit.predict(anes[:2], ordstat.Point())["lower"].tolist()
    ['Strong Republican', 'Strong Democrat']
    """

    _: KW_ONLY
    shrink_shares: bool = True

    @property
    def title(self) -> str:
        return "Ensemble of five ordinal models"

    def fit_distinct(
        self, standardiser: Standardiser, distinct: DistinctRows, seed: int
    ) -> Predictor:
        return EnsembleFit(self, standardiser, distinct, seed)


class EnsembleFit(Predictor):
    def __init__(
        self,
        model: Ensemble,
        standardiser: Standardiser,
        distinct: DistinctRows,
        seed: int,
    ) -> None:
        self.standardiser, self.normal_scores = standardiser, NormalScores.of(distinct)
        scores = self.normal_scores(distinct.x)
        self.decorrelation = decorrelation(scores, distinct.weights)
        self.processes = tuple(
            Process.fitted(options, distinct.with_predictors(x), seed)
            for options, x in zip(_PROCESSES, self._views(distinct.x), strict=True)
        )
        self.trees, self.linear = grow_forest(distinct, seed), _ridge_fit(distinct)
        counts = np.bincount(distinct.ranks, distinct.weights).astype(float)
        self.corrections: Floats = np.ones(len(counts))
        if model.shrink_shares:
            self.corrections = share_corrections(counts)
        self.weights, self.sharpening = np.array([*_MEMBERS.values()]), _SHARPENING
        best = max(self.processes, key=lambda process: process.log_evidence)
        self.problems = tuple(best.no_signal_warning("ensemble"))

    def _views(self, x: Floats) -> list[Floats]:
        scores = self.normal_scores(x)
        return [x, scores, scores @ self.decorrelation]

    def predict_proba(self, design: Design) -> Floats:
        x = self.standardiser(design.matrix)
        members = [
            *map(Process.posteriors, self.processes, self._views(x)),
            forest_shares(self.trees, x),
            LINKS["logit"].rank_probabilities(self.linear.cuts, x @ self.linear.slopes),
        ]
        mean = np.tensordot(self.weights, members, 1)
        proba = (mean * self.corrections) ** self.sharpening
        return np.asarray(proba / proba.sum(axis=1, keepdims=True))

    def tables(self, rows: Rows, names: Sequence[str]) -> list[Table]:
        evidence: list[Cell] = [Number(p.log_evidence, fewer=1) for p in self.processes]
        weights = (Number(weight, fewer=1) for weight in self.weights)
        lines = tuple(zip(_MEMBERS, weights, [*evidence, "", ""], strict=True))
        notes = tuple(self.processes[0].approximations())
        return [Table(("Member", "Weight", "Log evidence"), lines, notes=notes)]


def _ridge_fit(distinct: DistinctRows) -> Coefficients:
    width, labels = distinct.x.shape[1], tuple(range(distinct.n_ranks))
    design = Design(distinct.x, tuple(map(str, range(width))))
    rows = Rows.of(design, distinct.ranks, Weights(distinct.weights), labels)
    return solve(rows, "logit", penalty=width / 3).coefficients


def share_corrections(counts: Floats) -> Floats:
    """Return the factor that moves each rank's observed share to its posterior mean.

    The prior is a mixture of symmetric Dirichlet distributions. Half its mass is on
    all but equal shares, as binning by frequency gives. Counts that are clearly
    unequal overrule it, and the corrections are then near 1.
    """
    total, prior = counts.sum(), _PRIOR_COUNTS[:, None]
    prior_total = len(counts) * _PRIOR_COUNTS
    log_evidence = (gammaln(counts + prior) - gammaln(prior)).sum(axis=1)
    log_evidence += gammaln(prior_total) - gammaln(total + prior_total)
    log_evidence[-1] += np.log(len(prior) - 1)
    shares = softmax(log_evidence) @ ((counts + prior) / (total + prior_total[:, None]))
    return np.asarray(shares / (counts / total), dtype=float)
