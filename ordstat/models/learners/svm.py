"""The support vector machine: one against one, tuned, and coupled into a posterior.

Each pair of ranks has a machine, whose values `Sigmoids` turns into chances. Pairs run
(0, 1), (0, 2), ..., and a positive value favours the lower rank.
"""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logit

from ordstat.errors import ConvergenceWarning, LimitError, OrdstatWarning, option
from ordstat.formula.design import Design
from ordstat.formula.terms import Formula
from ordstat.interval_rules.intervals import TIE_TOLERANCE
from ordstat.interval_rules.rules import FBeta
from ordstat.interval_rules.scores import PROBABILITY_FLOOR, interval_scores
from ordstat.models.base import Predictor
from ordstat.models.learners.distinct_rows import (
    DistinctRows,
    DistinctRowsModel,
    Standardiser,
    no_better_than_shares,
    standardised,
    varying_columns,
)
from ordstat.models.learners.folds import clusters_to_keep_whole, one_cluster_warning
from ordstat.models.learners.gaussian_process import squared_distances
from ordstat.notes import Note
from ordstat.resampling.cases import stratified_splits
from ordstat.resampling.parts import Split
from ordstat.rows.rows import Rows
from ordstat.system.arrays import Floats, Ints
from ordstat.system.options import check_choice, check_count, check_number, checked_init
from ordstat.tables.cells import Number
from ordstat.tables.table import Table

_LEAST_PROBABILITY = 1e-7  # libsvm's
_MOST_SIGMOID_STEPS = 100
_CELLS_COUPLED_AT_ONCE = 2**18

_CELLS_A_CHUNK = 2**20
_COARSE_C = 10.0 ** np.arange(-3, 4)
_COARSE_GAMMA = 10.0 ** np.arange(-3, 3)
_FINE_FACTORS = 10.0 ** (np.arange(-4, 5) / 5)
_MAX_ITER_IN_SEARCH = 20_000  # a candidate that needs more is judged as it stands

_MAX_ROWS, _MAX_RANKS = 50_000, 50
_SEARCH_ROWS = 1_000
_PLATT_FOLDS = 5


@dataclass(frozen=True)
class Sigmoids:
    """Platt's scaling: the lower rank's chance is ``expit(slope * value + intercept)``."""

    n_ranks: int
    slopes: Floats
    intercepts: Floats

    @classmethod
    def fitted(cls, values: Floats, ranks: Ints, weights: Floats) -> "Sigmoids":
        """Fit to held-out `values`, with Lin, Lin and Weng's (2007) softened targets."""
        totals = np.bincount(ranks, weights)
        lower, upper = np.triu_indices(len(totals), 1)
        rows, pairs = np.nonzero((ranks[:, None] == lower) | (ranks[:, None] == upper))
        doubt = 1 / (totals[ranks[rows]] + 2)
        targets = np.where(ranks[rows] == lower[pairs], 1 - doubt, doubt)
        start = np.log((totals[lower] + 1) / (totals[upper] + 1))
        pair_counts, x = weights[rows], values[rows, pairs]
        slopes, intercepts = _logistic_fits(x, targets, pair_counts, pairs, start)
        # A falling sigmoid is an artefact of small folds, and would invert the machine.
        flat = logit(
            np.bincount(pairs, pair_counts * targets) / np.bincount(pairs, pair_counts)
        )
        intercepts = np.where(slopes < 0, flat, intercepts)
        return cls(len(totals), slopes.clip(min=0), intercepts)

    def posteriors(self, values: Floats) -> Floats:
        chances = expit(values * self.slopes + self.intercepts)
        chances = chances.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
        chunks = np.array_split(chances, chances.size // _CELLS_COUPLED_AT_ONCE + 1)
        return np.concatenate([coupled(chunk, self.n_ranks) for chunk in chunks])


def _logistic_fits(
    x: Floats, targets: Floats, weights: Floats, pairs: Ints, intercepts: Floats
) -> tuple[Floats, Floats]:
    """Fit every pair's logistic curve at once, by Newton's method."""

    def total(values: Floats) -> Floats:
        return np.asarray(np.bincount(pairs, values), dtype=float)

    def loss(line: Floats) -> tuple[Floats, Floats]:
        z = line[0, pairs] * x + line[1, pairs]
        return total(weights * (np.logaddexp(0, z) - targets * z)), z

    line = np.array([np.zeros(len(intercepts)), intercepts])
    value, z = loss(line)
    ridge = 1e-12 * total(weights)
    for _ in range(_MOST_SIGMOID_STEPS):
        chance = expit(z)
        error, curve = weights * (targets - chance), weights * chance * (1 - chance)
        g, h = total(error * x), total(error)
        a, b, c = total(curve * x * x) + ridge, total(curve * x), total(curve) + ridge
        step = np.array([c * g - b * h, a * h - b * g]) / (a * c - b * b)
        if (step[0] * g + step[1] * h < 1e-10 * value).all():
            break
        for _ in range(30):
            reached, z = loss(line + step)
            if not (worse := reached > value * (1 + 1e-12)).any():
                break
            step[:, worse] /= 2
        line = line + step
        value = reached
    return line[0], line[1]


def coupled(chances: Floats, n_ranks: int) -> Floats:
    """Couple the pairs' chances exactly, by Wu, Lin and Weng's (2004) second method."""
    lower, upper = np.triu_indices(n_ranks, 1)
    beats = np.zeros((len(chances), n_ranks, n_ranks))
    beats[:, lower, upper] = chances
    beats[:, upper, lower] = 1 - chances
    # Adding 1 throughout leaves the constrained minimum alone, and makes it invertible.
    system = 1 - beats * beats.transpose(0, 2, 1)
    system[:, range(n_ranks), range(n_ranks)] += (beats**2).sum(axis=1)
    ones = np.ones((len(chances), n_ranks, 1))
    proba = np.linalg.solve(system, ones)[..., 0].clip(min=0)
    return np.asarray(proba / proba.sum(axis=1, keepdims=True), dtype=float)


def _fitted_svc(x: Floats, ranks: Ints, weights: Floats, **options: Any) -> Any:
    """Fit an SVC. Its ``fit_status_`` says whether the solver stopped short."""
    from sklearn import config_context
    from sklearn.svm import SVC

    svc = SVC(decision_function_shape="ovo", **options)
    # A search tries settings that stop short. Only the final machine's status is reported.
    svc._warn_from_fit_status = lambda: None
    with config_context(assume_finite=True, skip_parameter_validation=True):
        svc.fit(x, ranks, weights)
    del svc._warn_from_fit_status
    return svc


def _pair_weights(svc: Any) -> tuple[Floats, Floats]:
    """Return the support vectors' weights in each pair's value, and the intercepts."""
    n_ranks = len(svc.classes_)
    lower, upper = np.triu_indices(n_ranks, 1)
    vector_ranks = np.repeat(np.arange(n_ranks), svc.n_support_)[:, None]
    dual = svc.dual_coef_.T
    is_lower, is_upper = vector_ranks == lower, vector_ranks == upper
    weights = is_lower * dual[:, upper - 1] + is_upper * dual[:, lower]
    sign = -1 if n_ranks == 2 else 1  # there, scikit-learn reverses libsvm's
    return sign * weights, sign * svc.intercept_


@dataclass(frozen=True)
class Machines:
    """A fitted RBF SVC as plain arrays, which can be saved without a pickle."""

    c: float
    gamma: float
    vectors: Floats
    weights: Floats
    intercepts: Floats

    @classmethod
    def of(cls, svc: Any) -> "Machines":
        c, gamma = float(svc.C), float(svc.gamma)
        return cls(c, gamma, svc.support_vectors_, *_pair_weights(svc))

    def values(self, x: Floats) -> Floats:
        chunks = np.array_split(x, len(x) * len(self.vectors) // _CELLS_A_CHUNK + 1)
        squares = (squared_distances(chunk, self.vectors) for chunk in chunks)
        kernels = (np.exp(-self.gamma * each) for each in squares)
        values: Floats = np.concatenate([kernel @ self.weights for kernel in kernels])
        return values + self.intercepts


def _held_out_values(
    distinct: DistinctRows, split: Split, kernel: Floats | None = None, **options: Any
) -> Floats:
    """Fit to a split's training rows, and return its test rows' decision values.

    As in libsvm, a rank without training rows loses each of its pairs by 1.
    """
    train, test, counts = split.train.rows, split.test.rows, split.train.counts
    ranks = distinct.ranks[train]
    lower, upper = np.triu_indices(distinct.n_ranks, 1)
    present = np.bincount(ranks, minlength=distinct.n_ranks) > 0
    values = np.tile(present[lower].astype(float) - present[upper], (len(test), 1))
    if present.sum() < 2:
        return values
    pairs = present[lower] & present[upper]
    if kernel is None:
        svc = _fitted_svc(distinct.x[train], ranks, counts, **options)
        values[:, pairs] = Machines.of(svc).values(distinct.x[test])
    else:
        among = kernel[np.ix_(train, train)]
        svc = _fitted_svc(among, ranks, counts, kernel="precomputed", **options)
        weights, intercepts = _pair_weights(svc)
        across = kernel[test][:, train[svc.support_]]
        values[:, pairs] = across @ weights + intercepts
    return values


def _held_out_ranks(
    distinct: DistinctRows, splits: Sequence[Split]
) -> tuple[Ints, Floats]:
    """Return the ranks and the weights of the test rows, one split after another."""
    ranks = np.concatenate([distinct.ranks[split.test.rows] for split in splits])
    return ranks, np.concatenate([split.test.counts for split in splits])


def _best_settings(
    distinct: DistinctRows,
    splits: Sequence[Split],
    c: float | None,
    gamma: float | None,
    *,
    fine: bool,
) -> tuple[float, float]:
    """Find C and gamma by Alonso et al.'s search. One that is given stays as it is."""
    squares = squared_distances(distinct.x, distinct.x)

    def best(cs: Floats, gammas: Floats) -> tuple[float, float]:
        cs = cs if c is None else np.array([c])
        gammas = gammas if gamma is None else np.array([gamma])
        kernels = (np.exp(-each * squares) for each in gammas)
        scores = np.array([_scores(kernel, cs, distinct, splits) for kernel in kernels])
        row, column = np.argwhere(scores >= scores.max() - TIE_TOLERANCE)[0]
        return float(cs[column]), float(gammas[row])

    coarse = best(_COARSE_C, _COARSE_GAMMA)
    return (
        best(coarse[0] * _FINE_FACTORS, coarse[1] * _FINE_FACTORS) if fine else coarse
    )


def _scores(
    kernel: Floats, cs: Floats, distinct: DistinctRows, splits: Sequence[Split]
) -> list[float]:
    """Return the cross-validated F1 of each C.

    One set of sigmoids serves all the splits, which spares libsvm's five inner folds.
    """
    ranks, weights = _held_out_ranks(distinct, splits)
    weights = weights * (distinct.weights.sum() / weights.sum())
    scores = []
    for c in cs:
        options = {"C": c, "max_iter": _MAX_ITER_IN_SEARCH}
        by_split = [_held_out_values(distinct, s, kernel, **options) for s in splits]
        values = np.vstack(by_split)
        proba = Sigmoids.fitted(values, ranks, weights).posteriors(values)
        f1 = interval_scores(FBeta().intervals(proba), ranks)["f1"]
        scores.append(float(np.average(f1, weights=weights)))
    return scores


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
        for name in ("C", "gamma"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), above=0)
        check_choice("search", self.search, ("coarse", "fine"))
        check_count("folds", self.folds, least=2)
        check_count("repeats", self.repeats, least=1)
        check_count("max_iter", self.max_iter, least=1)

    @property
    def title(self) -> str:
        return "Support vector machine (RBF kernel)"

    def kind_for(self, formula: Formula) -> str:
        return "Support vector machine"

    def open_options(self) -> list[str]:
        return [name for name in ("C", "gamma") if getattr(self, name) is None]

    def searched(self, rows: Rows) -> dict[str, Any]:
        kept = varying_columns(rows).kept
        if not kept.any():
            return {}
        settings = self._settings(
            *_to_divide(rows, *standardised(rows, kept)), rows.seed
        )
        return {name: settings[name] for name in self.open_options()}

    def _settings(
        self, distinct: DistinctRows, clusters: Ints | None, seed: int
    ) -> dict[str, Any]:
        if len(distinct) > _MAX_ROWS or distinct.n_ranks > _MAX_RANKS:
            raise LimitError(
                f"The SVM takes at most {_MAX_ROWS:,} distinct rows and {_MAX_RANKS} "
                f"ranks, not {len(distinct):,} and {distinct.n_ranks:,}. Use "
                + option("model", "gp")
                + ", or bin the response."
            )
        c, gamma = self.C, self.gamma
        if c is None or gamma is None:
            rng = np.random.default_rng(seed)
            drawn = distinct.drawn(_SEARCH_ROWS, rng)
            distinct = distinct.taken(drawn)
            clusters = None if clusters is None else clusters[drawn]
            splits = []
            for _ in range(self.repeats):
                splits += stratified_splits(
                    distinct.ranks, distinct.weights, clusters, self.folds, rng
                )
            c, gamma = _best_settings(
                distinct, splits, c, gamma, fine=self.search == "fine"
            )
        return {"C": c, "gamma": gamma}

    def fit_distinct(
        self, standardiser: Standardiser, distinct: DistinctRows, rows: Rows
    ) -> Predictor:
        seed = rows.seed
        divided, clusters = _to_divide(rows, standardiser, distinct)
        options = {**self._settings(divided, clusters, seed), "max_iter": self.max_iter}
        rng = np.random.default_rng(seed)
        splits = stratified_splits(
            divided.ranks, divided.weights, clusters, _PLATT_FOLDS, rng
        )
        values = np.vstack([_held_out_values(divided, s, **options) for s in splits])
        ranks, counts = _held_out_ranks(divided, splits)
        sigmoids = Sigmoids.fitted(values, ranks, counts)
        estimator = _fitted_svc(distinct.x, distinct.ranks, distinct.weights, **options)
        predictor = SVMFit(standardiser, estimator, sigmoids)
        predictor.problems += tuple(_no_signal_warning(sigmoids, values, ranks, counts))
        predictor.problems += tuple(one_cluster_warning(rows))
        return predictor


def _to_divide(
    rows: Rows, standardiser: Standardiser, distinct: DistinctRows
) -> tuple[DistinctRows, Ints | None]:
    """Return the rows that its own folds divide, and the clusters that stay whole."""
    if (clusters := clusters_to_keep_whole(rows)) is None:
        return distinct, None
    marked = np.column_stack([clusters, standardiser(rows.design.matrix)])
    by_cluster = DistinctRows.of(marked, rows.ranks, rows.weights)
    clusters, x = by_cluster.x[:, 0].astype(np.intp), by_cluster.x[:, 1:]
    return by_cluster.with_predictors(x), clusters


def _no_signal_warning(
    sigmoids: Sigmoids, held_out: Floats, ranks: Ints, counts: Floats
) -> Iterator[OrdstatWarning]:
    of_observed = sigmoids.posteriors(held_out)[np.arange(len(ranks)), ranks]
    shares = np.bincount(ranks, counts) / counts.sum()
    gain = counts @ np.log(of_observed.clip(min=PROBABILITY_FLOOR) / shares[ranks])
    # Each pair's slope was fitted to these values, which is worth about one unit.
    if gain < len(sigmoids.slopes):
        yield no_better_than_shares(
            "On held-out folds the SVM is no better than the model without predictors."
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
                Note(
                    "not_converged",
                    "The SVM's solver stopped short.",
                    "Pass model=ordstat.models.SVM(...) with a lower C or a larger "
                    "max_iter.",
                )
            )
            self.problems = (stopped,)

    def predict_proba(self, design: Design) -> Floats:
        x = self.standardiser(design.matrix)
        return self.sigmoids.posteriors(self.machines.values(x))

    def tables(self, rows: Rows, names: Sequence[str]) -> list[Table]:
        machines = self.machines
        settings = f"{machines.c:.3g}", f"{machines.gamma:.3g}"
        row = (
            "Standardised predictors",
            *settings,
            Number(len(machines.vectors), "count"),
        )
        return [Table(("Kernel", "C", "Gamma", "Support vectors"), (row,))]
