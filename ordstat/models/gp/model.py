"""The Gaussian process, as ``fit`` uses it."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import compress

import numpy as np

from ordstat.arrays import Bools, Floats
from ordstat.data.weights import weighted_mean, weighted_variance
from ordstat.errors import ConvergenceWarning, OrdstatWarning
from ordstat.formula.design import Design
from ordstat.memory import check_memory
from ordstat.models.aliasing import usable_columns
from ordstat.models.base import Model, Predictor, RankShares, Training
from ordstat.models.cumulative.links import LINKS
from ordstat.models.gp.evidence import Evidence
from ordstat.models.gp.kernels import KERNEL_NAMES, KERNELS
from ordstat.options import check_choice, check_count, checked_init
from ordstat.tables.cells import Number, Phrase
from ordstat.tables.table import Table

_SEARCH_ROWS = 6_000  # the most distinct rows that the evidence is maximised on
_ROWS_A_CHUNK = 2_000
_NO_BETTER_BELOW = 1.0  # gain in log evidence


@checked_init
@dataclass(frozen=True)
class GaussianProcess(Model):
    """Chu and Ghahramani's ordinal Gaussian process, on standardised predictors.

    The kernel and the thresholds maximise the Laplace approximation to the evidence,
    so nothing needs tuning.

    Parameters
    ----------
    kernel : {"rbf", "matern32", "matern52"}
    separate_lengths : bool
        One length for each predictor, so that the model can learn their relevance.
    max_exact : int
        The most distinct rows of predictors for an exact fit.
    inducing : int
        How many rows stand in for the rest past that.
    max_iter : int
        The most steps in maximising the evidence.
    """

    kernel: str = "rbf"
    _: KW_ONLY
    separate_lengths: bool = False
    max_exact: int = 1_000
    inducing: int = 500
    max_iter: int = 200

    def __post_init__(self) -> None:
        check_choice("kernel", self.kernel, KERNELS)
        for option in ("max_exact", "inducing", "max_iter"):
            check_count(option, getattr(self, option), least=1)

    @property
    def title(self) -> str:
        lengths = ", one length a predictor" * bool(self.separate_lengths)
        return f"Gaussian process ({KERNEL_NAMES[self.kernel]} kernel{lengths})"

    def fit(self, training: Training) -> Predictor:
        design = training.design
        columns = usable_columns(
            design.matrix.T.copy(), design.names, keep_dependent=True
        )
        fitted = (
            GaussianProcessFit(self, training, columns.kept)
            if columns.kept.any()
            else RankShares(training)
        )
        fitted.problems = (*columns.problems, *fitted.problems)
        return fitted


class GaussianProcessFit(Predictor):
    def __init__(self, model: GaussianProcess, training: Training, kept: Bools) -> None:
        self.kept, matrix = kept, training.design.matrix[:, kept]
        self.mean = weighted_mean(matrix, training.weights)
        self.sd = np.sqrt(weighted_variance(matrix, training.weights, ddof=0))
        # Equal rows become one weighted row, so neither order nor repetition matters.
        cells, cell = np.unique(
            np.column_stack([matrix, training.ranks]), axis=0, return_inverse=True
        )
        x, ranks = (cells[:, :-1] - self.mean) / self.sd, cells[:, -1].astype(np.intp)
        weights = np.bincount(cell.ravel(), training.weights).astype(float)
        rng, anchors = np.random.default_rng(training.seed), np.unique(x, axis=0)
        self.n_distinct = len(anchors)
        if len(anchors) > model.max_exact:
            anchors = rng.permutation(anchors)[: model.inducing]
        remedy = (
            "Pass model=ordstat.models.GaussianProcess(...) with a lower max_exact "
            "and inducing."
        )
        check_memory(len(x), 2 * len(anchors), "The Gaussian process's kernel", remedy)

        n_lengths = x.shape[1] if model.separate_lengths else 1
        evidence = Evidence(
            KERNELS[model.kernel], x, anchors, ranks, weights, n_lengths
        )
        searched = evidence
        if len(x) > _SEARCH_ROWS:
            rows = np.union1d(
                rng.permutation(len(x))[:_SEARCH_ROWS],
                np.unique(ranks, return_index=True)[1],
            )
            searched = replace(
                evidence, x=x[rows], ranks=ranks[rows], weights=weights[rows]
            )
        self.n_searched = None if searched is evidence else len(searched.x)
        best, has_ended = searched.maximise(evidence.start(), model.max_iter)
        found = evidence.approximation(best)
        self.posterior, self.log_evidence = found.posterior, found.log_evidence
        self.null_log_likelihood = float(
            weights.sum() * training.shares @ np.log(training.shares)
        )
        if not (has_ended and found.converged):
            self.problems += (
                ConvergenceWarning(
                    "The Gaussian process's evidence was still rising when the search stopped. "
                    "Pass model=ordstat.models.GaussianProcess(...) with a larger max_iter."
                ),
            )
        if not self.log_evidence > self.null_log_likelihood + _NO_BETTER_BELOW:
            self.problems += (
                OrdstatWarning(
                    "The Gaussian process is no better than the model without predictors: its log "
                    f"evidence is {self.log_evidence:.1f}, against {self.null_log_likelihood:.1f}. "
                    "The predictors may say nothing of the ranks; compare it with a logit fit."
                ),
            )

    def predict_proba(self, design: Design) -> Floats:
        x = (design.matrix[:, self.kept] - self.mean) / self.sd
        chunks = np.array_split(x, len(x) // _ROWS_A_CHUNK + 1)
        mean, variance = np.hstack([self.posterior.latent(chunk) for chunk in chunks])
        return LINKS["probit"].rank_probabilities(
            self.posterior.hyper.cuts, mean, np.sqrt(1 + variance)
        )

    def tables(self, training: Training, names: Sequence[str]) -> list[Table]:
        hyper = self.posterior.hyper
        notes: list[Phrase] = [
            (
                "Lengths are in standard deviations. Amplitude ",
                Number(hyper.amplitude, fewer=1),
                ", with probit noise of 1. Log evidence ",
                Number(self.log_evidence, fewer=1),
                "; without predictors, ",
                Number(self.null_log_likelihood, fewer=1),
                ".",
            )
        ]
        if (n_anchors := len(self.posterior.anchors)) < self.n_distinct:
            notes.append(
                f"Approximate: {n_anchors:,} inducing points stand in for "
                f"{self.n_distinct:,} distinct rows."
            )
        if self.n_searched:
            notes.append(
                f"The kernel and thresholds were chosen on {self.n_searched:,} of the rows."
            )
        relevance = 1 / hyper.lengths / (1 / hyper.lengths).sum()
        rows = zip(
            compress(names, self.kept),
            map(Number, hyper.lengths),
            map(Number, relevance),
            strict=True,
        )
        if len(set(hyper.lengths)) == 1 < len(hyper.lengths):
            lengths = Table(
                ("Kernel", "Length"),
                (("Every predictor", Number(hyper.lengths[0])),),
                notes=tuple(notes),
            )
        else:
            lengths = Table(
                ("Kernel", "Length", "Relevance"), tuple(rows), notes=tuple(notes)
            )
        cuts = zip(training.cut_names, map(Number, hyper.cuts), strict=True)
        return [lengths, Table(("Thresholds", "Estimate"), tuple(cuts))]
