"""Robust tests that hold their level with few, unequal or influential clusters.

One contrast gets Hansen's jackknife t test: the CR3 variance, rescaled to be
unbiased if the model were right, with Satterthwaite's degrees of freedom. Several
get a restricted wild bootstrap of the jackknife Wald statistic, or Hotelling's
approximation to its distribution.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse, special

from ordstat.errors import counted
from ordstat.inference.variance.jackknife import (
    MOST_ALONE,
    Chunks,
    Jackknife,
    jackknife,
    units_of,
)
from ordstat.inference.variance.reference import (
    Contrasts,
    ErrorsAndDf,
    Hypothesis,
    JointTest,
    MethodNotes,
    Reference,
    Sampling,
    rests_on_one,
)
from ordstat.models.numerics.banded_rows import Gradients
from ordstat.models.numerics.covariance import root_of
from ordstat.rows.rows import Weights
from ordstat.system.arrays import Floats, Ints

_DRAWS = 2_048
"""Enough to list every pattern of signs for 12 units."""
_FEWEST_TO_FLIP = 6
"""With fewer units, no pattern of signs is as rare as 5%."""
_AMPLE_DF = 50
"""The df for each restriction from which the bootstrap would only add noise."""
_MOST_PAIRED = 32
_BATCH_FLOATS = 250_000


def small_sample(chunks: Chunks, weighting: Weights, root: Floats) -> "SmallSample":
    """Run the jackknife on gradients whitened by `root`, a root of the inverse information."""
    return from_jackknife(jackknife(units_of(chunks, weighting)), weighting, root)


def from_jackknife(
    result: Jackknife, weighting: Weights, root: Floats
) -> "SmallSample":
    unit = "case" if weighting.cluster is None else "cluster"
    return SmallSample(**vars(result), unit=unit, root=root)


@dataclass(frozen=True)
class SmallSample(Jackknife, Reference):
    unit: str
    root: Floats
    """The map from whitened parameters to the model's."""
    floor: Floats | None = None
    """A root of a covariance that no test may undercut, where scores can be too alike."""
    is_bootstrap: bool = False
    """Whether the t tests take the bootstrap's errors, and only the df from here."""
    has_scores: bool = True
    """False if the jackknife is only that of a working model."""
    unadjusted: Floats | None = None
    """The sandwich in the whitened parameters, if those leave out most of the thresholds.

    An estimate's whole sandwich error is then enlarged as the jackknife enlarges this one.
    """

    @property
    def sampling(self) -> Sampling:
        n_clusters = self.n_units if self.unit == "cluster" else 0
        return Sampling(n_clusters=n_clusters, unit=self.unit)

    @property
    def notes(self) -> MethodNotes:
        notes = MethodNotes(
            single="Tests and intervals use those errors, and t with Satterthwaite's df.",
            joint=self._joint_note,
            why_withheld=rests_on_one(self.unit) if len(self.alone) else "",
        )
        if self.is_bootstrap:
            return notes
        kind = "robust"
        if self.unit == "cluster":
            kind = f"cluster-robust, over {self.n_units:,.0f} clusters"
        return replace(
            notes,
            single="Tests and intervals use jackknife errors instead, and t with "
            "Satterthwaite's df.",
            without_errors=f"Intervals and tests are {kind}, with jackknife errors and "
            "Satterthwaite's degrees of freedom.",
            if_pooled=", and jackknife errors within each table",
        )

    @property
    def _joint_note(self) -> str:
        if not self.has_scores:
            return "The tests use those errors, with Hotelling's small-sample p-values."
        errors = "those errors" if self.is_bootstrap else "jackknife errors"
        return (
            f"A test on 1 df is the t test with {errors}. Others use the jackknife over "
            f"{counted(round(self.n_units), self.unit)}, with p-values from a wild bootstrap or, "
            "in a large sample, from Hotelling's approximation."
        )

    @property
    def has_leverages(self) -> bool:
        return True

    def single(self, contrasts: Contrasts) -> ErrorsAndDf:
        tested, df = self.errors_and_df(
            contrasts.rows(), contrasts.is_curved, contrasts.errors
        )
        tested = contrasts.errors if self.is_bootstrap else tested
        return np.where(np.isnan(df), np.nan, tested), df

    def _joint_of_finite(self, null: Hypothesis) -> JointTest:
        df = null.df
        uses_jackknife = self.has_scores and not (self.is_bootstrap and df == 1)
        spreads = None if uses_jackknife else null.spreads
        estimates = null.estimates
        if uses_jackknife and self.unadjusted is not None:
            coarse = null._replace(
                spreads=null.rows @ self.root @ root_of(self.unadjusted)
            )
            whole, part = null.wald_statistic(), coarse.wald_statistic()
            if whole is None or part is None:
                return JointTest.singular(df)
            estimates = estimates * np.sqrt(whole / (part or 1))
        wald, p_value, reason = self.wald_test(estimates, null.rows, spreads)
        test = JointTest.withheld(df, reason) if reason else JointTest(wald, df, "Wald")
        return replace(test, small_sample_p=p_value)

    def errors_and_df(
        self,
        contrasts: Gradients,
        is_curved: bool = False,
        sandwich: Floats | None = None,
    ) -> tuple[Floats, Floats]:
        """Return standard errors and df for t tests. The df is NaN if a test is withheld.

        A row of zeros has error 0 and infinite df, so its interval is a point. If the
        estimates are curved in the parameters, the jackknife keeps its upward bias,
        which makes up for the errors' dependence on the estimates.
        """
        errors, df = np.empty((2, len(contrasts)))
        step = max(64, _BATCH_FLOATS // (len(self.owners) + len(self.covariance)))
        whitened = contrasts @ self.root
        for start in range(0, len(contrasts), step):
            at = slice(start, start + step)
            errors[at], df[at] = self._single(whitened[at], is_curved)
        if self.unadjusted is not None and sandwich is not None:
            errors *= sandwich / np.sqrt(
                _form(whitened, self.unadjusted).clip(min=1e-300)
            )
        if self.floor is not None:
            errors = np.maximum(errors, np.linalg.norm(contrasts @ self.floor, axis=1))
        return errors, df

    def wald_test(
        self, estimates: Floats, contrasts: Floats, spread: Floats | None = None
    ) -> tuple[float, float, str]:
        """Return Wald's statistic that all the estimates are zero, its p-value, and why not.

        The contrasts must be finite and independent. `spread` is a root of another
        covariance of the estimates, which then takes the jackknife's place.
        """
        q, whitened = len(estimates), contrasts @ self.root
        lengths = np.linalg.norm(whitened, axis=1).clip(min=1e-300)
        left, sizes, basis = np.linalg.svd(
            whitened / lengths[:, None], full_matrices=False
        )
        # An orthonormal basis forgets how the restrictions were written.
        recombine = (left / sizes).T / lengths
        distance, lone = recombine @ estimates, self.alone @ basis.T
        if np.linalg.eigvalsh(lone.T @ lone)[-1] > MOST_ALONE:
            return np.nan, np.nan, f"an effect rests on a single {self.unit}"
        too_few = f"there are too few {self.unit}s to test {q} restrictions at once"
        if q > 1 and self.n_units < q + 2:
            return np.nan, np.nan, too_few
        variance = basis @ self.covariance @ basis.T
        deflate = _inverse_root(basis @ self.inflation @ basis.T)
        unbiased = deflate @ variance @ deflate
        if spread is not None:
            unbiased = (recombine @ spread) @ (recombine @ spread).T
        smallest, largest = np.linalg.eigvalsh(unbiased)[[0, -1]]
        if len(basis) < q or smallest <= 1e-12 * max(1, largest):
            return np.nan, np.nan, "its robust covariance is singular"
        wald = float(distance @ np.linalg.solve(unbiased, distance))
        df = float(self._single(basis)[1][0]) if q == 1 else self._wishart_df(basis)
        p = (
            special.fdtrc(q, df - q + 1, wald / q * (df - q + 1) / df)
            if df > q - 1
            else np.nan
        )
        can_flip = len(self.steps) > 0 and self.n_units >= _FEWEST_TO_FLIP
        if q > 1 and spread is None and can_flip and df < _AMPLE_DF * q:
            observed = distance @ np.linalg.solve(variance, distance)
            # Signs alone cannot show that an effect is huge, least of all one in a few
            # clusters. Hotelling's p-value can; doubled, it leaves the level alone.
            p = np.fmin(self._wild_p_value(distance, basis, observed), 2 * p)
        if self.floor is not None:
            least = np.linalg.lstsq(
                recombine @ contrasts @ self.floor, distance, rcond=None
            )[0]
            if q == 1:  # as in `errors_and_df`
                wald = min(wald, float(least @ least))
                p = special.fdtrc(1, df, wald)
            p = np.maximum(p, special.chdtrc(q, least @ least))
        return (np.nan, np.nan, too_few) if np.isnan(p) else (wald, float(p), "")

    def _single(
        self, contrasts: Floats, is_curved: bool = False
    ) -> tuple[Floats, Floats]:
        lengths = np.linalg.norm(contrasts, axis=1)
        with np.errstate(invalid="ignore", divide="ignore"):
            c = contrasts / lengths[:, None]
            variance = _form(c, self.covariance)
            if not is_curved:
                variance /= _form(c, self.inflation)
            pool = _form(c, self.pool)
            by_unit = self.directions @ c.T
            by_unit = self._by_unit(np.square(by_unit, out=by_unit))
            total = self.counts @ by_unit + pool
            by_unit += np.outer(self.shares, pool)
            by_unit *= by_unit
            unlisted = _form(c, self.pool_squares) - self._listed_share * pool**2
            squares = self.counts @ by_unit + unlisted.clip(min=0)
            # Two units' moves are correlated, since each is measured from a fit
            # that the other pulled on. Only the pull along the contrast is counted.
            between = squares**2 - self.counts @ np.square(by_unit, out=by_unit)
            df = (total**2 / (squares + between)).clip(1, max(1, self.n_units - 1))
        is_alone = ((c @ self.alone.T) ** 2).sum(axis=1) > MOST_ALONE
        df[is_alone | (variance <= 1e-12)] = np.nan
        errors = lengths * np.sqrt(variance.clip(min=0))
        errors[lengths == 0], df[lengths == 0] = 0, np.inf
        return errors, df

    def _wishart_df(self, basis: Floats) -> float:
        """Return a joint test's df, by matching the total variance of the covariance's entries."""
        q, loadings = len(basis), self.directions @ basis.T
        pool = basis @ self.pool @ basis.T
        total = (loadings.T * self.counts[self.owners]) @ loadings + pool
        scale = _inverse_root(total)
        # The traces of pairs cost q^2 each, and only the largest units' matter.
        sizes = self._by_unit((loadings**2).sum(axis=1)) + self.shares * np.trace(pool)
        order, parts = np.argsort(-sizes), np.split(loadings, self._starts[1:-1])
        before = self.counts[order].cumsum() - self.counts[order]
        pairing = np.empty(len(order))
        pairing[order] = (_MOST_PAIRED - before).clip(0, self.counts[order])
        pull = np.zeros((q, q))
        paired = [np.zeros((0, q * q))]
        squares = 0.0
        step = max(1, _BATCH_FLOATS // q**2)
        for at in (order[i : i + step] for i in range(0, len(order), step)):
            odds = np.array([parts[g].T @ parts[g] for g in at])
            pulled = scale @ (odds + self.shares[at, None, None] * pool)
            scaled, itself = pulled @ scale, pulled.swapaxes(1, 2) @ pulled
            counts, twins = self.counts[at], pairing[at]
            pull += np.tensordot(counts, itself, 1)
            squares += counts @ (scaled**2 - itself**2).sum(axis=(1, 2))
            squares += counts @ np.einsum("gii->g", scaled) ** 2
            squares -= twins @ np.einsum("gii->g", itself) ** 2
            flat = pulled.reshape(len(at), -1) * np.sqrt(twins)[:, None]
            paired.append(flat[twins > 0])
        pairs = np.concatenate(paired)
        squares += (pull**2).sum() + ((pairs @ pairs.T) ** 2).sum()
        beyond = basis @ self.pool_squares @ basis.T - self._listed_share * pool @ pool
        unlisted = max(0.0, np.trace(beyond @ np.linalg.matrix_power(scale, 4)))
        squares += unlisted * (1 + min(q, self.pool_rank))
        return float(min(q * (q + 1) / max(squares, 1e-300), self.n_units - 1))

    def _wild_p_value(self, distance: Floats, basis: Floats, observed: float) -> float:
        """Run the wild bootstrap, which flips the scores' signs.

        Each score is taken at the null fit without its unit.
        """
        q, p = basis.shape
        loadings = np.split(self.directions, self._starts[1:-1])
        odds = np.array([basis @ part.T @ part for part in loadings])
        odds += self.shares[:, None, None] * (basis @ self.pool)
        without = distance - self.steps @ basis.T
        pull = np.linalg.solve(np.eye(q) + odds @ basis.T, without[..., None])
        scores = self.steps + (odds * pull).sum(axis=1)
        moves = scores @ basis.T + np.einsum("gqp,gp->gq", odds, scores)
        order = self._canonical_order()
        scores, moves, odds = scores[order], moves[order], odds[order].reshape(-1, p)
        signs = _signs(len(order))
        beyond = 0
        step = max(16, _BATCH_FLOATS // len(odds))
        for batch in np.split(signs, range(step, len(signs), step)):
            shifts = batch @ scores
            steps = batch[..., None] * moves
            steps -= (shifts @ odds.T).reshape(steps.shape)
            variance = steps.swapaxes(1, 2) @ steps
            variance += 1e-13 * (moves**2).sum() * np.eye(q)  # a draw may be singular
            away = (shifts @ basis.T)[..., None]
            walds = (away * np.linalg.solve(variance, away)).sum(axis=(1, 2))
            beyond += int(np.count_nonzero(walds >= observed * (1 - 1e-9)))
        return (1 + beyond) / (1 + len(signs))

    def _canonical_order(self) -> Ints:
        """Return one entry a unit, in an order that owes nothing to rows or labels."""
        odds = self._by_unit((self.directions**2).sum(axis=1))
        tiebreak = self.steps @ np.sin(1 + np.arange(self.steps.shape[1]))
        order = np.argsort((self.steps**2).sum(axis=1) + odds / np.pi + tiebreak / 1e7)
        return np.repeat(order, self.counts[order].astype(int))

    def _by_unit(self, values: Floats) -> Floats:
        n = len(self.owners)
        entries = (np.ones(n), np.arange(n), self._starts)
        return np.asarray(sparse.csr_array(entries, (len(self.counts), n)) @ values)

    @property
    def _starts(self) -> Ints:
        return np.searchsorted(self.owners, np.arange(len(self.counts) + 1))

    @property
    def _listed_share(self) -> float:
        return float(self.counts @ self.shares**2)


def _signs(n: int) -> Floats:
    """Return every pattern if they are few, up to a change of all the signs at once."""
    if 2 ** (n - 1) <= _DRAWS:
        return 1.0 - 2 * (np.arange(2 ** (n - 1))[:, None] >> np.arange(n) & 1)
    # NumPy keeps a bit generator's raw stream the same from release to release.
    return 1.0 - 2 * (np.random.PCG64(0).random_raw((_DRAWS - 1, n)) & np.uint64(1))


def _form(rows: Floats, matrix: Floats) -> Floats:
    return np.asarray(np.einsum("kp,kp->k", rows @ matrix, rows))


def _inverse_root(matrix: Floats) -> Floats:
    sizes, axes = np.linalg.eigh(matrix)
    return np.asarray(axes / np.sqrt(sizes.clip(min=1e-12)) @ axes.T)
