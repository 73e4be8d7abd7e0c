"""The Gaussian process, as ``fit`` uses it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import compress

import numpy as np

from ordstat.arrays import Floats
from ordstat.errors import ConvergenceWarning, OrdstatWarning
from ordstat.formula.design import Design
from ordstat.frame.rows import Rows
from ordstat.memory import check_memory
from ordstat.models.base import Predictor
from ordstat.models.cells import DistinctRows, DistinctRowsModel, Standardiser
from ordstat.models.gp.evidence import Evidence
from ordstat.models.gp.kernels import KERNEL_NAMES, KERNELS
from ordstat.models.gp.laplace import Laplace, Posterior
from ordstat.models.numerics.links import LINKS
from ordstat.options import check_choice, check_count, checked_init
from ordstat.tables.cells import Cell, Number, Phrase
from ordstat.tables.table import Table

_SEARCH_ROWS = 6_000  # the most distinct rows that the evidence is maximised on
_ROWS_A_CHUNK = 2_000
_NO_BETTER_BELOW = 1.0  # gain in log evidence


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
        for option in ("max_exact", "inducing", "max_iter"):
            check_count(option, getattr(self, option), least=1)

    @property
    def title(self) -> str:
        lengths = "" if self.separate_lengths else ", one length for all"
        return f"Gaussian process ({KERNEL_NAMES[self.kernel]} kernel{lengths})"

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
        cls, model: GaussianProcess, distinct: DistinctRows, seed: int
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
        sample = distinct.taken(distinct.drawn(_SEARCH_ROWS, rng))
        searched = (
            whole if len(sample) == len(distinct) else replace(whole, distinct=sample)
        )
        best, has_ended = searched.maximise(whole.start(), model.max_iter)
        found = whole.approximation(best)
        counts = np.bincount(distinct.ranks, distinct.weights)
        return cls(
            found.posterior,
            found.log_evidence,
            float(counts @ np.log(counts / counts.sum())),
            n_distinct,
            None if sample is distinct else len(sample),
            has_ended and found.converged,
        )

    def refitted(self, distinct: DistinctRows) -> "Process":
        """The process given other rows, with the same kernel, thresholds and anchors."""
        own = self.posterior
        guess = own.latent(distinct.x)[0]
        found = Laplace(own.kernel, own.hyper, distinct, own.anchors, guess)
        return replace(self, posterior=found.posterior, log_evidence=found.log_evidence)

    def posteriors(self, x: Floats) -> Floats:
        chunks = np.array_split(x, len(x) // _ROWS_A_CHUNK + 1)
        mean, variance = np.hstack([self.posterior.latent(chunk) for chunk in chunks])
        cuts, spread = self.posterior.hyper.cuts, np.sqrt(1 + variance)
        return LINKS["probit"].rank_probabilities(cuts, mean, spread)

    def no_signal_warning(self, name: str) -> Iterator[OrdstatWarning]:
        if not self.log_evidence > self.null_log_likelihood + _NO_BETTER_BELOW:
            yield OrdstatWarning(
                f"The {name} is no better than the model without predictors: its log "
                f"evidence is {self.log_evidence:.1f}, against {self.null_log_likelihood:.1f}. "
                "The predictors may say nothing of the ranks; compare it with a logit fit."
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
                "The Gaussian process's evidence was still rising when the search stopped. "
                "Pass model=ordstat.models.GaussianProcess(...) with a larger max_iter."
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
