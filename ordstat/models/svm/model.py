"""The support vector machine, as ``fit`` uses it."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from ordstat.arrays import Floats, Ints
from ordstat.decision.scores import PROBABILITY_FLOOR
from ordstat.errors import ConvergenceWarning, LimitError, OrdstatWarning
from ordstat.formula.design import Design
from ordstat.frame.rows import Rows
from ordstat.models.base import Predictor
from ordstat.models.cells import (
    DistinctRows,
    DistinctRowsModel,
    Standardiser,
    standardised,
    varying_columns,
)
from ordstat.models.folds import one_cluster_warning
from ordstat.models.svm.coupling import Sigmoids
from ordstat.models.svm.machines import (
    Machines,
    held_out_ranks,
    held_out_values,
    machine,
    search,
    stratified_splits,
)
from ordstat.options import check_choice, check_count, check_number, checked_init
from ordstat.tables.cells import Number
from ordstat.tables.table import Table

MAX_ROWS, MAX_RANKS = 50_000, 50
_SEARCH_ROWS = 1_000
_PLATT_FOLDS = 5


@checked_init
@dataclass(frozen=True)
class SVM(DistinctRowsModel):
    """An RBF support vector machine on standardised predictors (Alonso et al.'s nd_SVM).

    One machine for each pair of ranks is scaled by Platt's method, and the pairs are
    coupled into a posterior. It makes no use of the ranks' order.

    Parameters
    ----------
    C, gamma : float, optional
        As in scikit-learn's ``SVC``. Those left out are searched for, within the
        training rows.
    search : {"coarse", "fine"}
        "coarse" tries powers of ten. "fine" goes on to fifths of a power about the best.
    folds : int
        The folds of the search's cross-validation.
    repeats : int
        How many times to draw them. The paper uses ``SVM(search="fine", repeats=5)``.
    max_iter : int
        The most solver steps for a pair of ranks.

    Examples
    --------
    >>> import ordstat
    >>> anes = ordstat.datasets.load("anes")
    >>> model = ordstat.models.SVM(C=1, gamma=0.1)
    >>> fit = ordstat.fit("PID ~ selfLR + age", anes[::4], model)
    >>> fit.predict(anes[:2], ordstat.Point())["lower"].tolist()
    ['Strong Republican', 'Strong Democrat']
    """

    C: float | None = None
    gamma: float | None = None
    _: KW_ONLY
    search: str = "coarse"
    folds: int = 2
    repeats: int = 2
    max_iter: int = 10_000_000

    holds_rows_out = True

    def __post_init__(self) -> None:
        for option in ("C", "gamma"):
            if getattr(self, option) is not None:
                check_number(option, getattr(self, option), above=0)
        check_choice("search", self.search, ("coarse", "fine"))
        check_count("folds", self.folds, least=2)
        check_count("repeats", self.repeats, least=1)
        check_count("max_iter", self.max_iter, least=1)

    @property
    def title(self) -> str:
        return "Support vector machine (RBF kernel)"

    def open_options(self) -> list[str]:
        return [name for name in ("C", "gamma") if getattr(self, name) is None]

    def searched(self, rows: Rows) -> dict[str, Any]:
        kept = varying_columns(rows).kept
        if not kept.any():
            return {}
        found = self._settings(*_to_divide(rows, *standardised(rows, kept)), rows.seed)
        return {name: found[name] for name in self.open_options()}

    def _settings(
        self, distinct: DistinctRows, clusters: Ints | None, seed: int
    ) -> dict[str, Any]:
        if len(distinct) > MAX_ROWS or distinct.n_ranks > MAX_RANKS:
            raise LimitError(
                f"The SVM takes at most {MAX_ROWS:,} distinct rows and {MAX_RANKS} ranks, not "
                f'{len(distinct):,} and {distinct.n_ranks:,}. Use model="gp", or bin the response.'
            )
        c, gamma = self.C, self.gamma
        if c is None or gamma is None:
            rng = np.random.default_rng(seed)
            drawn = distinct.drawn(_SEARCH_ROWS, rng)
            distinct = distinct.taken(drawn)
            clusters = None if clusters is None else clusters[drawn]
            splits = []
            for _ in range(self.repeats):
                splits += stratified_splits(distinct, clusters, self.folds, rng)
            c, gamma = search(distinct, splits, c, gamma, fine=self.search == "fine")
        return {"C": c, "gamma": gamma}

    def fit_distinct(
        self, standardiser: Standardiser, distinct: DistinctRows, rows: Rows
    ) -> Predictor:
        seed, (divided, clusters) = rows.seed, _to_divide(rows, standardiser, distinct)
        options = {**self._settings(divided, clusters, seed), "max_iter": self.max_iter}
        rng = np.random.default_rng(seed)
        splits = stratified_splits(divided, clusters, _PLATT_FOLDS, rng)
        values = np.vstack([held_out_values(divided, s, **options) for s in splits])
        ranks, counts = held_out_ranks(divided, splits)
        sigmoids = Sigmoids.fitted(values, ranks, counts)
        estimator = machine(distinct.x, distinct.ranks, distinct.weights, **options)
        fitted = SVMFit(standardiser, estimator, sigmoids)
        fitted.problems += tuple(_no_signal_warning(sigmoids, values, ranks, counts))
        fitted.problems += tuple(one_cluster_warning(rows))
        return fitted


def _to_divide(
    rows: Rows, standardiser: Standardiser, distinct: DistinctRows
) -> tuple[DistinctRows, Ints | None]:
    """The rows that its own folds divide, and the clusters that stay whole."""
    if rows.weighting.cluster is None or rows.weighting.n_units < 2:
        return distinct, None
    marked = np.column_stack([rows.weighting.cluster, standardiser(rows.design.matrix)])
    own = DistinctRows.of(marked, rows.ranks, rows.weights)
    return own.with_predictors(own.x[:, 1:]), own.x[:, 0].astype(np.intp)


def _no_signal_warning(
    sigmoids: Sigmoids, held_out: Floats, ranks: Ints, counts: Floats
) -> Iterator[OrdstatWarning]:
    own = sigmoids.posteriors(held_out)[np.arange(len(ranks)), ranks]
    shares = np.bincount(ranks, counts) / counts.sum()
    gain = counts @ np.log(own.clip(min=PROBABILITY_FLOOR) / shares[ranks])
    # Each pair's slope was fitted to these values, which is worth about one unit.
    if gain < len(sigmoids.slopes):
        yield OrdstatWarning(
            "On held-out folds the SVM is no better than the model without predictors. The "
            "predictors may say nothing of the ranks; compare it with a logit fit."
        )


class SVMFit(Predictor):
    is_smooth = True

    def __init__(
        self, standardiser: Standardiser, estimator: Any, sigmoids: Sigmoids
    ) -> None:
        self.standardiser = standardiser
        self.estimator = estimator
        self.sigmoids = sigmoids
        self.machines = Machines.of(estimator)
        if estimator.fit_status_:
            stopped = ConvergenceWarning(
                "The SVM's solver stopped short. Pass "
                "model=ordstat.models.SVM(...) with a lower C or a larger max_iter."
            )
            self.problems = (stopped,)

    def predict_proba(self, design: Design) -> Floats:
        x = self.standardiser(design.matrix)
        return self.sigmoids.posteriors(self.machines.values(x))

    def tables(self, rows: Rows, names: Sequence[str]) -> list[Table]:
        found = self.machines
        settings = f"{found.c:.3g}", f"{found.gamma:.3g}"
        row = "Standardised predictors", *settings, Number(len(found.vectors), "count")
        return [Table(("Kernel", "C", "Gamma", "Support vectors"), (row,))]
