"""The ensemble, as ``fit`` uses it."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np

from ordstat.arrays import Floats
from ordstat.formula.design import Design
from ordstat.frame.rows import Rows
from ordstat.frame.weights import Weights
from ordstat.models.base import Predictor
from ordstat.models.cells import DistinctRows, DistinctRowsModel, Standardiser
from ordstat.models.cumulative.coefficients import Coefficients
from ordstat.models.cumulative.solution import solve
from ordstat.models.ensemble.forest import forest_shares, grow_forest
from ordstat.models.ensemble.shares import share_corrections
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


@checked_init
@dataclass(frozen=True)
class Ensemble(DistinctRowsModel):
    """Three Gaussian processes, a forest and proportional odds, with fixed weights.

    Parameters
    ----------
    shrink_shares : bool
        Where the ranks' counts are compatible with equal shares, move the posterior
        towards those. This helps most when the response was binned by frequency.
    """

    _: KW_ONLY
    shrink_shares: bool = True

    @property
    def title(self) -> str:
        return "Ensemble of five ordinal models"

    def fit_cells(
        self, standardiser: Standardiser, cells: DistinctRows, seed: int
    ) -> Predictor:
        return EnsembleFit(self, standardiser, cells, seed)


class EnsembleFit(Predictor):
    def __init__(
        self,
        model: Ensemble,
        standardiser: Standardiser,
        cells: DistinctRows,
        seed: int,
    ) -> None:
        self.standardiser, self.normal_scores = standardiser, NormalScores.of(cells)
        self.decorrelation = decorrelation(self.normal_scores(cells.x), cells.weights)
        self.processes = tuple(
            Process.fitted(options, cells.with_predictors(x), seed)
            for options, x in zip(_PROCESSES, self._views(cells.x), strict=True)
        )
        self.trees, self.linear = grow_forest(cells, seed), _ridge_fit(cells)
        counts = np.bincount(cells.ranks, cells.weights).astype(float)
        self.corrections = (
            share_corrections(counts) if model.shrink_shares else np.ones(len(counts))
        )
        self.weights, self.sharpening = np.array([*_MEMBERS.values()]), _SHARPENING
        best = max(self.processes, key=lambda process: process.log_evidence)
        self.problems = tuple(best.futility("ensemble"))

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
        proba: Floats = (
            np.tensordot(self.weights, members, 1) * self.corrections
        ) ** self.sharpening
        return np.asarray(proba / proba.sum(axis=1, keepdims=True))

    def tables(self, rows: Rows, names: Sequence[str]) -> list[Table]:
        evidence: list[Cell] = [Number(p.log_evidence, fewer=1) for p in self.processes]
        weights = (Number(weight, fewer=1) for weight in self.weights)
        lines = tuple(zip(_MEMBERS, weights, [*evidence, "", ""], strict=True))
        notes = tuple(self.processes[0].approximations())
        return [Table(("Member", "Weight", "Log evidence"), lines, notes=notes)]


def _ridge_fit(cells: DistinctRows) -> Coefficients:
    width, labels = cells.x.shape[1], tuple(range(cells.n_ranks))
    design = Design(cells.x, tuple(map(str, range(width))))
    rows = Rows.of(design, cells.ranks, Weights(cells.weights), labels)
    return solve(rows, "logit", penalty=width / 3).coefficients
