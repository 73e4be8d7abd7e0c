"""The ensemble, as ``fit`` uses it."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np

from ordstat.arrays import Floats
from ordstat.errors import counted
from ordstat.formula.design import Design
from ordstat.frame.rows import Rows
from ordstat.models.base import Predictor
from ordstat.models.boosting.booster import boost
from ordstat.models.boosting.model import Boosting
from ordstat.models.cells import DistinctRows, DistinctRowsModel, Standardiser
from ordstat.models.ensemble.members import (
    PROCESSES,
    linear_posteriors,
    ridge_fit,
    views,
)
from ordstat.models.ensemble.pooling import (
    learned_weights,
    log_ratios,
    pooled,
    share_corrections,
)
from ordstat.models.folds import Fold, inner_folds, one_cluster_warning
from ordstat.models.gp.model import Process
from ordstat.options import checked_init
from ordstat.tables.cells import Cell, Number
from ordstat.tables.table import Table

MEMBERS = (*PROCESSES, "Boosted ordinal trees", "Proportional odds, ridge penalty")
# They sum to 1.1, because a mean of posteriors is less sure than it should be.
_DEFAULT_WEIGHTS = np.array([0.24, 0.13, 0.11, 0.53, 0.09])
_BOOSTING = Boosting()


@checked_init
@dataclass(frozen=True)
class Ensemble(DistinctRowsModel):
    """Three Gaussian processes, boosted trees and proportional odds, pooled.

    Their weights are learned from five folds of the training rows. With few rows they
    stay near their defaults.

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
    >>> fit.predict(anes[:1], ordstat.Point())["lower"].tolist()
    ['Strong Republican']
    """

    _: KW_ONLY
    shrink_shares: bool = True

    holds_rows_out = True

    @property
    def title(self) -> str:
        return "Ensemble of five ordinal models"

    def fit_distinct(
        self, standardiser: Standardiser, distinct: DistinctRows, rows: Rows
    ) -> Predictor:
        folds = inner_folds(rows, standardiser, distinct)
        fitted = EnsembleFit(self, standardiser, distinct, folds, rows.seed)
        fitted.problems += tuple(one_cluster_warning(rows))
        return fitted


class EnsembleFit(Predictor):
    def __init__(
        self,
        model: Ensemble,
        standardiser: Standardiser,
        distinct: DistinctRows,
        folds: Sequence[Fold],
        seed: int,
    ) -> None:
        self.standardiser, self.shares = standardiser, distinct.shares
        options = _BOOSTING.learning_rate, _BOOSTING.max_iter
        self.boosters, boosted = boost(distinct, folds, *options, seed)
        self.processes = tuple(
            Process.fitted(process, distinct.with_predictors(x), seed)
            for process, x in zip(
                PROCESSES.values(), self._views(distinct.x), strict=True
            )
        )
        self.linear = ridge_fit(distinct)
        self.defaults = _DEFAULT_WEIGHTS
        self.weights = self._learned_weights(folds, boosted)
        self.corrections: Floats = np.ones(distinct.n_ranks)
        if model.shrink_shares:
            self.corrections = share_corrections(self.shares * distinct.weights.sum())
        if not self.boosters.has_signal:
            best = max(self.processes, key=lambda process: process.log_evidence)
            self.problems = tuple(best.no_signal_warning("ensemble"))

    def _views(self, x: Floats) -> list[Floats]:
        features = self.boosters.features
        return views(x, features.normal_scores, features.decorrelation)

    def _learned_weights(self, folds: Sequence[Fold], boosted: list[Floats]) -> Floats:
        ratios, shares = [], []
        for fold, own in zip(folds, boosted, strict=True):
            train, x = fold.train, fold.held_out.x
            trains = map(train.with_predictors, self._views(train.x))
            processes = map(Process.refitted, self.processes, trains)
            smooth = list(map(Process.posteriors, processes, self._views(x)))
            others = [own, linear_posteriors(ridge_fit(train), x)]
            # The processes keep their thresholds, and with them the shares of all rows.
            ratios.append(
                [log_ratios(proba, self.shares) for proba in smooth]
                + [log_ratios(proba, train.shares) for proba in others]
            )
            shares.append(np.tile(train.shares, (len(x), 1)))
        return learned_weights(
            self.defaults,
            np.concatenate(ratios, axis=1),
            np.vstack(shares),
            np.concatenate([fold.held_out.ranks for fold in folds]),
            np.concatenate([fold.held_out.weights for fold in folds]),
        )

    def member_posteriors(self, design: Design) -> Floats:
        """One table for each of `MEMBERS`."""
        x = self.standardiser(design.matrix)
        return np.array(
            [
                *map(Process.posteriors, self.processes, self._views(x)),
                self.boosters.posteriors(x),
                linear_posteriors(self.linear, x),
            ]
        )

    def predict_proba(self, design: Design) -> Floats:
        ratios = log_ratios(self.member_posteriors(design), self.shares)
        return pooled(self.weights, ratios, self.shares * self.corrections)

    def tables(self, rows: Rows, names: Sequence[str]) -> list[Table]:
        lines: list[tuple[Cell, ...]] = [
            (name, Number(weight, fewer=1), Number(default, fewer=1))
            for name, weight, default in zip(
                MEMBERS, self.weights, self.defaults, strict=True
            )
        ]
        boosters = self.boosters
        note = (
            f"The weights are powers in a geometric mean, learned on {boosters.n_folds} folds "
            f"of the training rows. Each fold's booster has {counted(boosters.n_rounds, 'tree')}."
        )
        notes = note, *self.processes[0].approximations()
        return [Table(("Member", "Weight", "Default"), tuple(lines), notes=notes)]
