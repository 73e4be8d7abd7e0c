"""The Gaussian process: its kernels, the Laplace approximation, and maximising the evidence.

The latent function is ``features @ u`` with ``u`` standard normal, where the features
come from the kernel at some anchor points. With every distinct row as an anchor this
is the exact process; with fewer, it is the usual inducing-point approximation (DTC).
The probit's noise has variance 1, so the kernel's amplitude sets the signal.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import compress

import numpy as np
from scipy import linalg

from ordstat.errors import ConvergenceWarning, OrdstatWarning
from ordstat.formula.design import Design
from ordstat.formula.terms import Formula
from ordstat.models.base import Predictor
from ordstat.models.learners.distinct_rows import (
    DistinctRows,
    DistinctRowsModel,
    Standardiser,
    no_better_than_shares,
)
from ordstat.models.numerics.links import LINKS, RowTerms, null_cuts, with_outer_cuts
from ordstat.notes import Note
from ordstat.rows.rows import Rows
from ordstat.system.arrays import Floats
from ordstat.system.limits import check_memory
from ordstat.system.options import check_choice, check_count, check_flag, checked_init
from ordstat.tables.cells import Cell, Number, Phrase
from ordstat.tables.table import Table

_Correlation = Callable[[Floats], tuple[Floats, Floats]]
"""A map from squared distances to correlations, and their derivatives in that square."""

_KERNEL_NAMES = {"rbf": "RBF", "matern32": "Matérn 3/2", "matern52": "Matérn 5/2"}

_JITTER = 1e-8
_MOST_STEPS_TO_MODE = 60
_MODE_TOLERANCE = 1e-8  # the evidence's determinant feels any error in the mode
_PROBIT = LINKS["probit"]

_START_AMPLITUDE = 2.0
_LOG_AMPLITUDES = (np.log(1e-3), np.log(300))
_LOG_LENGTHS = (np.log(0.02), np.log(1000))  # as multiples of the starting length
_CENTRES = (-1e3, 1e3)
_LOG_GAPS = (-14.0, 5.0)
# Separate lengths have a log-normal prior about their common value, since a few
# hundred rows cannot pin down dozens of them.
_LENGTH_PRIOR_SD = 0.5
# With little noise the evidence barely limits the amplitude, and Laplace's variances
# then grow far too wide. A prior holds it back above this value.
_USUAL_LOG_AMPLITUDE, _AMPLITUDE_PRIOR_SD = np.log(5), 0.3

_SEARCH_ROWS = 6_000  # the most distinct rows that the evidence is maximised on
_ROWS_A_CHUNK = 2_000
_NO_BETTER_BELOW = 1.0  # gain in log evidence


def _rbf(squares: Floats) -> tuple[Floats, Floats]:
    correlation = np.exp(-0.5 * squares.clip(max=200))
    return correlation, -0.5 * correlation


def _matern32(squares: Floats) -> tuple[Floats, Floats]:
    r = np.sqrt(3 * squares).clip(max=100)
    decay = np.exp(-r)
    return (1 + r) * decay, -1.5 * decay


def _matern52(squares: Floats) -> tuple[Floats, Floats]:
    r = np.sqrt(5 * squares).clip(max=100)
    decay = np.exp(-r)
    first = (1 + r) * decay
    return first + r * r * decay / 3, -5 / 6 * first


KERNELS: dict[str, _Correlation] = {
    "rbf": _rbf,
    "matern32": _matern32,
    "matern52": _matern52,
}


def squared_distances(a: Floats, b: Floats) -> Floats:
    squares = a @ (-2 * b.T)
    squares += (a * a).sum(axis=1)[:, None]
    squares += (b * b).sum(axis=1)
    return np.maximum(squares, 0, out=squares)


def _by_log_length(weights: Floats, a: Floats, b: Floats) -> Floats:
    """Differentiate ``sum(weights * squared_distances(a, b))`` by each log length."""
    squares = weights.sum(axis=1) @ a**2 + weights.sum(axis=0) @ b**2
    derivative: Floats = 4 * ((weights @ b) * a).sum(axis=0) - 2 * squares
    return derivative


@dataclass(frozen=True)
class Hyperparameters:
    amplitude: float
    lengths: Floats
    """One for each predictor."""
    cuts: Floats


@dataclass(frozen=True)
class Posterior:
    """The approximate posterior of the latent function, as prediction needs it."""

    kernel: str
    hyper: Hyperparameters
    anchors: Floats
    to_features: Floats
    mode: Floats
    root: Floats
    """``root @ root.T`` is the covariance of ``u``."""

    def latent(self, x: Floats) -> tuple[Floats, Floats]:
        """Return the mean and the variance of the latent function."""
        lengths = self.hyper.lengths
        squares = squared_distances(x / lengths, self.anchors / lengths)
        features = KERNELS[self.kernel](squares)[0] @ self.to_features
        unexplained = (self.hyper.amplitude**2 - (features**2).sum(axis=1)).clip(min=0)
        variance = unexplained + ((features @ self.root) ** 2).sum(axis=1)
        return features @ self.mode, variance


class Laplace:
    """The approximation at given hyper-parameters, found from a `guess` at the latents."""

    def __init__(
        self,
        kernel: str,
        hyper: Hyperparameters,
        distinct: DistinctRows,
        anchors: Floats,
        guess: Floats | None = None,
    ) -> None:
        correlation = KERNELS[kernel]
        self.hyper, self.ranks, self.weights = hyper, distinct.ranks, distinct.weights
        self.rows, self.anchors = distinct.x / hyper.lengths, anchors / hyper.lengths
        among, self.slope_among = correlation(
            squared_distances(self.anchors, self.anchors)
        )
        across, self.slope_across = correlation(
            squared_distances(self.rows, self.anchors)
        )
        self.whitener = _inverse_root(among + _JITTER * np.eye(len(among)))
        to_features = hyper.amplitude * self.whitener
        self.features = across @ to_features
        self._find_mode(np.zeros(len(distinct)) if guess is None else guess)
        mode, root = self.mode, self.root
        self.posterior = Posterior(kernel, hyper, anchors, to_features, mode, root)

    def _terms(self, latent: Floats) -> RowTerms:
        return _PROBIT.row_terms(self.hyper.cuts, latent, self.ranks)

    def _find_mode(self, latent: Floats) -> None:
        mode, value = np.zeros(self.features.shape[1]), -np.inf
        terms = self._terms(latent)
        self.converged = False
        for _ in range(_MOST_STEPS_TO_MODE):
            self.score = -self.weights * (terms.d_lower + terms.d_upper)
            pull = terms.pull_lower + terms.pull_upper
            self.curvature = self.weights * pull.clip(0, 1)
            rooted = self.features * np.sqrt(self.curvature)[:, None]
            self.root = _inverse_root(rooted.T @ rooted + np.eye(len(mode)))
            target = (self.curvature * latent + self.score) @ self.features
            step = self.root @ (target @ self.root) - mode
            if np.isfinite(value) and abs(self.features @ step).max() < _MODE_TOLERANCE:
                self.converged = True
                break
            for halving in range(30):
                trial = mode + step / 2**halving
                latent = self.features @ trial
                terms = self._terms(latent)
                reached = float(self.weights @ terms.log_p - trial @ trial / 2)
                if reached >= value - 1e-12 * abs(reached):
                    break
            mode, value = trial, reached
        self.mode, self.latent, self.terms = mode, latent, terms
        self.log_evidence = value + float(np.log(self.root.diagonal()).sum())

    def gradient(self) -> tuple[float, Floats, Floats]:
        """Differentiate the log evidence by the log amplitude, log lengths and cuts."""
        features, root, weights, t = self.features, self.root, self.weights, self.terms
        bounds = with_outer_cuts(self.hyper.cuts)
        lower = bounds[self.ranks] - self.latent
        upper = bounds[self.ranks + 1] - self.latent
        both, moment = t.d_lower + t.d_upper, lower * t.d_lower + upper * t.d_upper
        # How each row's curvature changes with the cut on either side of it.
        bend_lower = t.d_lower * (1 - lower**2 - moment) - 2 * both * t.pull_lower
        bend_upper = t.d_upper * (1 - upper**2 - moment) - 2 * both * t.pull_upper
        spread = features @ (root @ root.T)
        variance = np.einsum("ij,ij->i", spread, features)
        # The mode moves with the hyper-parameters, and the determinant with the mode.
        by_latent = 0.5 * variance * weights * (bend_lower + bend_upper)
        shift = spread @ (by_latent @ features)
        by_lower = t.d_lower - 0.5 * variance * bend_lower + shift * t.pull_lower
        by_upper = t.d_upper - 0.5 * variance * bend_upper + shift * t.pull_upper
        by_cut = np.bincount(self.ranks, weights * by_lower)[1:]
        by_cut += np.bincount(self.ranks, weights * by_upper)[:-1]

        implicit = by_latent - self.curvature * shift
        by_features = spread
        by_features *= -self.curvature[:, None]
        left = np.column_stack([self.score + implicit, self.score])
        by_features += left @ np.array([self.mode, implicit @ features])
        inner = features.T @ by_features
        by_across = by_features @ (self.hyper.amplitude * self.whitener.T)
        by_across *= self.slope_across
        by_among = -0.5 * self.whitener @ inner @ self.whitener.T * self.slope_among
        by_length = _by_log_length(by_across, self.rows, self.anchors)
        by_length += _by_log_length(by_among, self.anchors, self.anchors)
        return float(inner.trace()), by_length, by_cut.astype(float)


def _inverse_root(matrix: Floats) -> Floats:
    """Return an upper triangular ``R`` such that ``R @ R.T`` is the matrix's inverse."""
    root: Floats = linalg.lapack.dtrtri(linalg.cholesky(matrix, check_finite=False))[0]
    return root


@dataclass
class Evidence:
    """The objective, over log amplitude, log lengths, the cuts' mean and their log gaps."""

    kernel: str
    distinct: DistinctRows
    anchors: Floats
    n_lengths: int
    guess: Floats | None = None

    def approximation(self, vector: Floats) -> Laplace:
        log_lengths, rest = np.split(vector[1:], [self.n_lengths])
        cuts = np.concatenate([[0], np.cumsum(np.exp(rest[1:]))])
        cuts = cuts - cuts.mean() + rest[0]
        width = self.distinct.x.shape[1]
        lengths = np.sqrt(width) * np.exp(log_lengths) * np.ones(width)
        hyper = Hyperparameters(float(np.exp(vector[0])), lengths, cuts)
        laplace = Laplace(self.kernel, hyper, self.distinct, self.anchors, self.guess)
        self.guess = laplace.latent
        return laplace

    def loss(self, vector: Floats) -> tuple[float, Floats]:
        """Return the penalised negative log evidence per row, and its gradient."""
        laplace = self.approximation(vector)
        by_amplitude, by_length, by_cut = laplace.gradient()
        excess = max(float(vector[0] - _USUAL_LOG_AMPLITUDE), 0) / _AMPLITUDE_PRIOR_SD
        by_amplitude -= excess / _AMPLITUDE_PRIOR_SD
        log_lengths = vector[1 : 1 + self.n_lengths]
        departures = (log_lengths - log_lengths.mean()) / _LENGTH_PRIOR_SD
        by_length = by_length.reshape(self.n_lengths, -1).sum(axis=1)
        by_length -= departures / _LENGTH_PRIOR_SD
        above = np.cumsum((by_cut - by_cut.mean())[::-1])[::-1][1:]
        by_gap = above * np.diff(laplace.hyper.cuts)
        gradient = np.hstack([by_amplitude, by_length, by_cut.sum(), by_gap])
        penalty = (float(departures @ departures) + excess**2) / 2
        # Without dividing by the rows, L-BFGS-B's first step would be wild.
        total = float(self.distinct.weights.sum())
        return (penalty - laplace.log_evidence) / total, -gradient / total

    def start(self) -> Floats:
        cuts = null_cuts(_PROBIT, self.distinct.ranks, self.distinct.weights)
        cuts *= np.hypot(1, _START_AMPLITUDE / 2)
        log_gaps = np.log(np.diff(cuts)).clip(*_LOG_GAPS)
        log_lengths = np.zeros(self.n_lengths)
        return np.hstack([np.log(_START_AMPLITUDE), log_lengths, cuts.mean(), log_gaps])

    def maximise(self, start: Floats, max_iter: int) -> tuple[Floats, bool]:
        """Return the best vector, and whether the search ended before `max_iter`."""
        from scipy.optimize import minimize

        bounds = [_LOG_AMPLITUDES, *[_LOG_LENGTHS] * self.n_lengths, _CENTRES]
        bounds += [_LOG_GAPS] * (len(start) - len(bounds))
        options = {"maxiter": max_iter, "ftol": 1e-6, "gtol": 1e-4, "maxcor": 30}
        result = minimize(
            self.loss,
            start,
            method="L-BFGS-B",
            jac=True,
            bounds=bounds,
            options=options,
        )
        return result.x, result.nit < max_iter


@checked_init
@dataclass(frozen=True)
class GaussianProcess(DistinctRowsModel):
    """Chu and Ghahramani's ordinal Gaussian process, on standardised predictors.

    The kernel and the thresholds maximise the Laplace approximation to the evidence,
    so nothing needs tuning.

    Parameters
    ----------
    kernel : {"matern52", "matern32", "rbf"}
        The covariance function. The paper uses "rbf".
    separate_lengths : bool
        Whether each predictor has its own length scale, so that the model can learn
        their relevance. The paper's model has one for all, which is quicker.
    max_exact : int
        The most distinct rows of predictors for an exact fit.
    inducing : int
        The number of inducing points that stand in for the rows beyond `max_exact`.
    max_iter : int
        The most steps in maximising the evidence.

    Examples
    --------
    >>> import ordstat
    >>> anes = ordstat.datasets.load("anes")
    >>> model = ordstat.models.GaussianProcess("rbf")
    >>> fit = ordstat.fit("PID ~ selfLR + age", anes[::10], model)
    >>> fit.predict_proba(anes[:1]).to_numpy().round(2)
    array([[0.02, 0.04, 0.07, 0.06, 0.11, 0.39, 0.31]])
    """

    kernel: str = "matern52"
    _: KW_ONLY
    separate_lengths: bool = True
    max_exact: int = 1_000
    inducing: int = 500
    max_iter: int = 200

    has_thresholds = True

    def __post_init__(self) -> None:
        check_choice("kernel", self.kernel, KERNELS)
        check_flag("separate_lengths", self.separate_lengths)
        for option in ("max_exact", "inducing", "max_iter"):
            check_count(option, getattr(self, option), least=1)

    @property
    def title(self) -> str:
        lengths = "" if self.separate_lengths else ", one length for all"
        return f"Gaussian process ({_KERNEL_NAMES[self.kernel]} kernel{lengths})"

    def kind_for(self, formula: Formula) -> str:
        return "Gaussian process"

    def fit_distinct(
        self, standardiser: Standardiser, distinct: DistinctRows, rows: Rows
    ) -> Predictor:
        process = Process.fitted(self, distinct, rows.seed)
        return GaussianProcessFit(standardiser, process)


@dataclass(frozen=True)
class Process:
    """A process fitted to predictors that are already on their scale."""

    posterior: Posterior
    log_evidence: float
    null_log_likelihood: float
    n_distinct: int
    n_searched: int | None
    """How many rows chose the kernel, if not all."""
    converged: bool

    @classmethod
    def fitted(
        cls,
        model: GaussianProcess,
        distinct: DistinctRows,
        seed: int,
        most_searched: int = _SEARCH_ROWS,
    ) -> "Process":
        rng, anchors = np.random.default_rng(seed), np.unique(distinct.x, axis=0)
        n_distinct = len(anchors)
        if n_distinct > model.max_exact:
            anchors = rng.permutation(anchors)[: model.inducing]
        remedy = (
            "Pass model=ordstat.models.GaussianProcess(...) with a lower max_exact "
            "and inducing."
        )
        what = "The Gaussian process's kernel"
        check_memory(len(distinct), 2 * len(anchors), what, remedy)
        n_lengths = distinct.x.shape[1] if model.separate_lengths else 1
        whole = Evidence(model.kernel, distinct, anchors, n_lengths)
        sample = distinct.taken(distinct.drawn(most_searched, rng))
        is_sampled = len(sample) < len(distinct)
        searched = replace(whole, distinct=sample) if is_sampled else whole
        best, has_ended = searched.maximise(whole.start(), model.max_iter)
        laplace = whole.approximation(best)
        counts = np.bincount(distinct.ranks, distinct.weights)
        return cls(
            laplace.posterior,
            laplace.log_evidence,
            float(counts @ np.log(counts / counts.sum())),
            n_distinct,
            len(sample) if is_sampled else None,
            has_ended and laplace.converged,
        )

    def refitted(self, distinct: DistinctRows) -> "Process":
        """Return the process given other rows, with the same kernel, thresholds and anchors."""
        posterior = self.posterior
        guess = posterior.latent(distinct.x)[0]
        laplace = Laplace(
            posterior.kernel, posterior.hyper, distinct, posterior.anchors, guess
        )
        return replace(
            self, posterior=laplace.posterior, log_evidence=laplace.log_evidence
        )

    def posteriors(self, x: Floats) -> Floats:
        chunks = np.array_split(x, len(x) // _ROWS_A_CHUNK + 1)
        mean, variance = np.hstack([self.posterior.latent(chunk) for chunk in chunks])
        cuts = self.posterior.hyper.cuts
        spread = np.sqrt(1 + variance)
        return _PROBIT.rank_probabilities(cuts, mean, spread)

    def no_signal_warning(self, name: str) -> Iterator[OrdstatWarning]:
        if not self.log_evidence > self.null_log_likelihood + _NO_BETTER_BELOW:
            yield no_better_than_shares(
                f"The {name} is no better than the model without predictors: "
                f"its log evidence is {self.log_evidence:.1f}, against "
                f"{self.null_log_likelihood:.1f}."
            )

    def approximations(self) -> Iterator[str]:
        if (n_anchors := len(self.posterior.anchors)) < self.n_distinct:
            yield (
                f"Approximate: {n_anchors:,} inducing points stand in for "
                f"{self.n_distinct:,} distinct rows."
            )
        if self.n_searched:
            yield f"The kernel and thresholds were chosen on {self.n_searched:,} of the rows."


class GaussianProcessFit(Predictor):
    is_smooth = True

    def __init__(self, standardiser: Standardiser, process: Process) -> None:
        self.standardiser, self.process = standardiser, process
        self.problems = tuple(process.no_signal_warning("Gaussian process"))
        if not process.converged:
            stopped = ConvergenceWarning(
                Note(
                    "not_converged",
                    "The Gaussian process's evidence was still rising when the "
                    "search stopped.",
                    "Pass model=ordstat.models.GaussianProcess(...) with a larger "
                    "max_iter.",
                )
            )
            self.problems = (stopped, *self.problems)

    @property
    def cuts(self) -> Floats:
        return self.process.posterior.hyper.cuts

    def predict_proba(self, design: Design) -> Floats:
        return self.process.posteriors(self.standardiser(design.matrix))

    def tables(self, rows: Rows, names: Sequence[str]) -> list[Table]:
        process, hyper = self.process, self.process.posterior.hyper
        note: Phrase = (
            "Lengths are in standard deviations. Amplitude ",
            Number(hyper.amplitude, fewer=1),
            ", with probit noise of 1. Log evidence ",
            Number(process.log_evidence, fewer=1),
            "; without predictors, ",
            Number(process.null_log_likelihood, fewer=1),
            ".",
        )
        header: tuple[str, ...] = "Kernel", "Length"
        lines: Iterable[tuple[Cell, ...]]
        if len(set(hyper.lengths)) == 1 < len(hyper.lengths):
            lines = [("Every predictor", Number(hyper.lengths[0]))]
        else:
            header += ("Relevance",)
            relevance = map(Number, 1 / hyper.lengths / (1 / hyper.lengths).sum())
            kept = compress(names, self.standardiser.kept)
            lines = zip(kept, map(Number, hyper.lengths), relevance, strict=True)
        lengths = Table(header, tuple(lines), notes=(note, *process.approximations()))
        cuts = zip(rows.cut_names, map(Number, hyper.cuts), strict=True)
        return [lengths, Table(("Thresholds", "Estimate"), tuple(cuts))]
