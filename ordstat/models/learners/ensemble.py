"""The ensemble: a weighted geometric mean of posteriors, with weights from held-out rows."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np
from scipy.special import gammaln, log_softmax, softmax

from ordstat.errors import counted
from ordstat.formula.design import Design
from ordstat.models.base import Predictor
from ordstat.models.learners.additive import Additive
from ordstat.models.learners.boosting import Boosters, Boosting, boost
from ordstat.models.learners.distinct_rows import (
    DistinctRows,
    DistinctRowsModel,
    Standardiser,
)
from ordstat.models.learners.folds import Fold, inner_folds, one_cluster_warning
from ordstat.models.learners.gaussian_process import GaussianProcess, Process
from ordstat.rows.rows import Rows
from ordstat.system.arrays import Floats, Ints
from ordstat.system.options import check_flag, checked_init
from ordstat.tables.cells import Cell, Number
from ordstat.tables.table import Table

_ON_STANDARDISED = GaussianProcess("matern52", max_exact=400, inducing=300)
_ON_SCORES = GaussianProcess("matern32", max_exact=400, inducing=300)
# With fewer cases, the process does better on the predictors as they are.
_SCORES_FROM = 1_000
_ROWS_SEARCHED = 3_000

_FLOOR = 0.01  # of a rank's share, so that no member can veto a rank
_PRIOR_SD = 0.1  # of a weight about its default
_PRIOR_COUNTS = 2.0 ** np.arange(-1, 13)

# They sum to 1.1, because a mean of posteriors is less sure than it should be.
_DEFAULT_WEIGHTS = np.array([0.35, 0.55, 0.2])
_BOOSTING = Boosting()


def log_ratios(posteriors: Floats, shares: Floats) -> Floats:
    """Return what the predictors add to the ranks' shares, on the log scale."""
    return np.log(posteriors / shares + _FLOOR)


def pooled(weights: Floats, ratios: Floats, shares: Floats) -> Floats:
    """Pool the members' posteriors. `ratios` has the `log_ratios` by member, row and rank."""
    return np.asarray(
        softmax(np.tensordot(weights, ratios, 1) + np.log(shares), axis=1)
    )


def learned_weights(
    defaults: Floats, ratios: Floats, shares: Floats, ranks: Ints, counts: Floats
) -> Floats:
    """Maximise the likelihood of held-out rows, under a normal prior about the defaults.

    The problem is concave. No weight is negative, and their sum is free, so they also
    set how sure the pooled posterior is. `shares` has a row for each held-out row.
    """
    from scipy.optimize import minimize

    observed_cells, total = (np.arange(len(ranks)), ranks), counts.sum()
    observed, log_shares = ratios[:, *observed_cells] @ counts, np.log(shares)

    def loss(weights: Floats) -> tuple[float, Floats]:
        log_p = log_softmax(np.tensordot(weights, ratios, 1) + log_shares, axis=1)
        expected = np.tensordot(ratios, np.exp(log_p) * counts[:, None], 2)
        departures = (weights - defaults) / _PRIOR_SD
        value = departures @ departures / 2 - counts @ log_p[observed_cells]
        return value / total, (departures / _PRIOR_SD + expected - observed) / total

    optimum = minimize(
        loss,
        defaults,
        method="L-BFGS-B",
        jac=True,
        bounds=[(0, None)] * len(defaults),
        options={"ftol": 1e-13, "gtol": 1e-8},
    )
    return np.asarray(optimum.x)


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


@checked_init
@dataclass(frozen=True)
class Ensemble(DistinctRowsModel):
    """A Gaussian process, boosted trees and an additive model, pooled.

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

    def __post_init__(self) -> None:
        check_flag("shrink_shares", self.shrink_shares)

    @property
    def title(self) -> str:
        return "Ensemble of ordinal models"

    def fit_distinct(
        self, standardiser: Standardiser, distinct: DistinctRows, rows: Rows
    ) -> Predictor:
        folds = inner_folds(rows, standardiser, distinct)
        predictor = EnsembleFit(self, standardiser, distinct, folds, rows.seed)
        predictor.problems += tuple(one_cluster_warning(rows))
        return predictor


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
        self.boosters, boosted = boost(
            distinct, folds, _BOOSTING.learning_rate, _BOOSTING.max_iter, seed
        )
        self.is_on_scores = bool(distinct.weights.sum() >= _SCORES_FROM)
        self.process = Process.fitted(
            _ON_SCORES if self.is_on_scores else _ON_STANDARDISED,
            distinct.with_predictors(self._for_process(distinct.x)),
            seed,
            _ROWS_SEARCHED,
        )
        self.additive = Additive.fitted(
            distinct.with_predictors(self._scores(distinct.x))
        )
        self.defaults = _DEFAULT_WEIGHTS
        self.weights = self._learned_weights(folds, boosted)
        self.corrections: Floats = np.ones(distinct.n_ranks)
        if model.shrink_shares:
            self.corrections = share_corrections(self.shares * distinct.weights.sum())
        if not self.boosters.has_signal:
            self.problems = tuple(self.process.no_signal_warning("ensemble"))

    def _scores(self, x: Floats) -> Floats:
        return self.boosters.features.normal_scores(x)

    def _for_process(self, x: Floats) -> Floats:
        return self._scores(x) if self.is_on_scores else x

    def _learned_weights(self, folds: Sequence[Fold], boosted: list[Floats]) -> Floats:
        ratios, shares = [], []
        for fold, of_booster in zip(folds, boosted, strict=True):
            train, x = fold.train, fold.held_out.x
            process = self.process.refitted(
                train.with_predictors(self._for_process(train.x))
            )
            additive = self.additive.refitted(
                train.with_predictors(self._scores(train.x))
            )
            # The process keeps its thresholds, and with them the shares of all rows.
            ratios.append(
                [
                    log_ratios(process.posteriors(self._for_process(x)), self.shares),
                    log_ratios(of_booster, train.shares),
                    log_ratios(additive.posteriors(self._scores(x)), train.shares),
                ]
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
        """Return the tables of the process, of boosting and of the additive model."""
        x = self.standardiser(design.matrix)
        return np.array(
            [
                self.process.posteriors(self._for_process(x)),
                self.boosters.posteriors(x),
                self.additive.posteriors(self._scores(x)),
            ]
        )

    def predict_proba(self, design: Design) -> Floats:
        ratios = log_ratios(self.member_posteriors(design), self.shares)
        return pooled(self.weights, ratios, self.shares * self.corrections)

    def tables(self, rows: Rows, names: Sequence[str]) -> list[Table]:
        view = "normal scores" if self.is_on_scores else "standardised predictors"
        members = f"Gaussian process, {view}", "Boosted ordinal trees", "Additive model"
        lines = zip(members, self.weights, self.defaults, strict=True)
        return [weights_table(lines, self.boosters, self.process)]


def weights_table(
    members: Iterable[tuple[str, float, float]], boosters: Boosters, process: Process
) -> Table:
    """Tabulate each member's name, weight and default weight."""
    lines: list[tuple[Cell, ...]] = [
        (name, Number(weight, fewer=1), Number(default, fewer=1))
        for name, weight, default in members
    ]
    note = (
        f"The weights are powers in a geometric mean, learned on {boosters.n_folds} folds "
        f"of the training rows. Each fold's booster has {counted(boosters.n_rounds, 'tree')}."
    )
    notes = note, *process.approximations()
    return Table(("Member", "Weight", "Default"), tuple(lines), notes=notes)
