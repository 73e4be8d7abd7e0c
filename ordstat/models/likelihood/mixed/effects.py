"""What the training rows say of each group's effects, and so of any row's latent shift."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ordstat.errors import DataError, option
from ordstat.formula.design import Design
from ordstat.formula.groups import NEW_GROUP, Grouping
from ordstat.models.likelihood.mixed.likelihood import Loadings
from ordstat.models.likelihood.mixed.modes import ConditionalCovariance
from ordstat.models.likelihood.mixed.solution import MixedSolution
from ordstat.notes import Wording
from ordstat.system.arrays import Floats, Ints

_STEP = 1e-6  # in a variance parameter, for differences


@dataclass(frozen=True)
class GroupEffects:
    """A group's effects are `root` times standardised ones, which are standard normal."""

    order: tuple[int, ...]
    """The design's groupings, in the order in which everything here has them."""
    places: tuple[Ints, ...]
    """For each grouping, the number of each effect by term and group; -1 if it has no rows.

    There are none if a saved model has left out its groups.
    """
    variances: Floats
    """The variance parameters, which are the free entries of a lower triangle."""
    cells: Ints
    """The row and the column of each in that triangle."""
    to_user: Floats
    """The map from the triangle's terms to the user's."""
    modes: Floats
    """The modes of the standardised effects."""
    means: Floats
    """The means of the effects in the user's units."""
    covariance: ConditionalCovariance | None
    """The covariance of the standardised effects about their modes."""
    by_quadrature: Floats | None
    """A better covariance of each group's standardised effects, if quadrature gave one."""
    pooled: tuple[tuple[Floats, Floats], ...] = ()
    """If the fit was pooled over imputations, `by_grouping` by Rubin's rules."""

    @classmethod
    def of(cls, solution: MixedSolution) -> "GroupEffects":
        likelihood, point = solution.likelihood, solution.point
        modes = point.modes
        if likelihood.guide is not likelihood.family:
            laplace = replace(likelihood, nodes=1).at(point.parameters, point)
            modes = laplace.modes if laplace else modes
        return cls(
            order=likelihood.layout.order,
            places=likelihood.layout.places,
            variances=point.parameters[likelihood.n_fixed :],
            cells=likelihood.loadings.cells,
            to_user=likelihood.loadings.change,
            modes=modes.effects,
            means=solution.effects(point),
            covariance=modes.curvature.inverse,
            by_quadrature=point.covariances,
        )

    def without_groups(self) -> "GroupEffects":
        """Keep only the variances, which are all that a new group's predictions need."""
        return GroupEffects(
            order=self.order,
            places=(),
            variances=self.variances,
            cells=self.cells,
            to_user=self.to_user,
            modes=np.empty(0),
            means=np.empty(0),
            covariance=None,
            by_quadrature=None,
        )

    @property
    def triangle(self) -> Floats:
        return Loadings(self.cells, self.to_user).triangle(self.variances)

    @property
    def root(self) -> Floats:
        """A root of the covariance of a row's effects, in the user's units."""
        return self.to_user @ self.triangle

    def located(self, design: Design) -> tuple[Floats, Ints]:
        """Return what multiplies each row's effects, and their places. Each row is a column."""
        groups = [design.random[i] for i in self.order]
        columns = np.vstack([each.matrix.T for each in groups])
        if not self.places:
            if any((each.codes != NEW_GROUP).any() for each in groups):
                raise _groups_left_out(
                    "a known group cannot be told from a new one. For predictions "
                    "that average over the groups, pass " + option("random", "marginal")
                )
            return columns, np.full(columns.shape, NEW_GROUP)
        index = [
            np.where(
                each.codes == NEW_GROUP, NEW_GROUP, places.take(each.codes, axis=1)
            )
            for each, places in zip(groups, self.places, strict=True)
        ]
        return columns, np.vstack(index)

    def shifts(self, design: Design) -> tuple[Floats, Floats]:
        """Return the mean and the variance of what the random effects add to each row."""
        columns, index = self.located(design)
        loadings, is_known = self.root.T @ columns, index >= 0
        variance = (loadings**2 * ~is_known).sum(axis=0)
        if self.covariance is None or not is_known.any():
            return np.zeros(len(variance)), variance
        known, among = loadings * is_known, self._covariances_among(index)
        variance += np.einsum("an,abn,bn->n", known, among, known)
        mean = (columns * is_known * self.means[index]).sum(axis=0)
        return mean, variance.clip(min=0)

    def new_shifts(self, design: Design, rng: np.random.Generator) -> Floats:
        """Draw effects for the design's groups, and return what they add to each row."""
        groups = [design.random[i] for i in self.order]
        drawn = [
            rng.normal(size=(g.codes.max() + 1, g.matrix.shape[1]))[g.codes]
            for g in groups
        ]
        columns = np.hstack([each.matrix for each in groups])
        return np.asarray((columns @ self.root * np.hstack(drawn)).sum(axis=1))

    def known_errors(self, design: Design) -> Floats:
        """Return each row's shift for each independent error in its known groups' effects."""
        columns, index = self.located(design)
        known = self.root.T @ columns * (index >= 0)
        distinct, places = np.unique(index, axis=1, return_inverse=True)
        roots = np.linalg.cholesky(self._covariances_among(distinct).transpose(2, 0, 1))
        return np.asarray(np.einsum("an,nab->bn", known, roots[places.ravel()]))

    def _covariances_among(self, index: Ints) -> Floats:
        """Return the standardised effects' covariances at these places, given the data."""
        covariance = self.covariance
        assert covariance is not None
        if self.by_quadrature is not None:
            covariance = replace(covariance, residual=self.by_quadrature)
        return covariance.among(self._with_stand_ins(index))

    def variance_gradients(self, design: Design) -> Floats:
        """Differentiate the variance that new groups add, by row and variance parameter."""
        columns, index = self.located(design)
        scaled = self.to_user.T @ (columns * (index < 0))
        loadings = self.triangle.T @ scaled
        column, effect = self.cells
        return np.asarray(2 * scaled[column] * loadings[effect]).T

    def mean_gradients(self, design: Design, of_effects: Floats) -> Floats:
        """Differentiate the mean that known groups add, from each effect's own gradient."""
        columns, index = self.located(design)
        pairs = zip(columns * (index >= 0), index, strict=True)
        return np.asarray(
            sum(column[:, None] * of_effects[places] for column, places in pairs)
        )

    def _with_stand_ins(self, index: Ints) -> Ints:
        """Put a known group in the place of each new one, so that all can be looked up."""
        stand_ins = np.concatenate([p[:, p[0].argmax()] for p in self.places])
        return np.where(index < 0, stand_ins[:, None], index)

    def frame(self, groupings: Sequence[Grouping]) -> pd.DataFrame:
        """Return each effect's mode and its error by Laplace's approximation, as R has them."""
        blocks = dict(zip(self.order, self.pooled or self.by_grouping(), strict=True))
        frames = []
        for place, grouping in enumerate(groupings):
            estimates, errors = blocks[place]
            labels: Any = pd.Series(grouping.labels, dtype=object)
            for name, estimate, error in zip(
                grouping.names, estimates, errors, strict=True
            ):
                keys = {"group": grouping.name, "level": labels, "term": name}
                frames.append(
                    pd.DataFrame(keys | {"estimate": estimate, "std_error": error})
                )
        return pd.concat(frames, ignore_index=True)

    def by_grouping(self) -> Iterator[tuple[Floats, Floats]]:
        """Return the modes and their errors, by effect and group."""
        if self.covariance is None:
            raise _groups_left_out("it has no effect of any one group")
        root, start = self.root, 0
        for places in self.places:
            span = slice(start, start + len(places))
            index = np.full((len(root), places.shape[1]), NEW_GROUP)
            index[span] = places
            block = root[span, span]
            start = span.stop
            among = self.covariance.among(self._with_stand_ins(index))[span, span]
            variances = np.einsum("ab,bcg,ac->ag", block, among, block)
            yield block @ self.modes[places], np.sqrt(variances.clip(min=0))


def _groups_left_out(consequence: str) -> DataError:
    return DataError(
        "The saved model leaves out its groups, so "
        + consequence
        + ". To use what is known of each group, "
        + Wording("load it with data=, or save it", "save it")
        + " with "
        + Wording('rows="needed"', "--save-rows needed")
        + "."
    )


def variances_like(effects: GroupEffects, other: GroupEffects) -> tuple[Floats, Floats]:
    """Return the variance parameters in the other fit's terms, and the Jacobian of that change.

    The signs of a triangle's columns are arbitrary, and a random slope's column is
    standardised anew in each table.
    """
    signs = np.where(other.triangle.diagonal() < 0, -1, 1)

    def converted(parameters: Floats) -> Floats:
        root = np.linalg.solve(
            other.to_user, replace(effects, variances=parameters).root
        )
        triangle = np.linalg.qr(root.T)[1].T
        triangle *= signs * np.where(triangle.diagonal() < 0, -1, 1)
        return np.asarray(triangle[tuple(other.cells)])

    values = converted(effects.variances)
    # A step away from zero never crosses the kink at which a column changes its sign.
    steps = np.diag(np.where(effects.variances < 0, -_STEP, _STEP))
    slopes = [
        (converted(effects.variances + step) - values) / step.sum() for step in steps
    ]
    return values, np.transpose(slopes)


def averaged_effects(members: Sequence[GroupEffects]) -> GroupEffects:
    """Pool the effects of the fits to several completed tables.

    How well a known group's effects are known is taken from the first, and rescaled.
    """
    first, m = members[0], len(members)
    pooled, within = [], []
    for blocks in zip(*(member.by_grouping() for member in members), strict=True):
        modes, errors = np.swapaxes(blocks, 0, 1)
        within.append((errors**2).mean(axis=0))
        total = within[-1] + (1 + 1 / m) * modes.var(axis=0, ddof=1)
        pooled.append((modes.mean(axis=0), np.sqrt(total)))
    averaged = replace(
        first,
        variances=np.mean([variances_like(each, first)[0] for each in members], axis=0),
        means=np.mean([each.means for each in members], axis=0),
        pooled=tuple(pooled),
    )
    if averaged.by_quadrature is None:
        return averaged
    _, errors = next(averaged.by_grouping())
    wanted, present = within[0].sum(axis=0), (errors**2).sum(axis=0)
    ratios = np.divide(
        wanted, present, out=np.ones_like(present), where=present * wanted > 0
    )
    # In a training part some groups have no rows, and so no place.
    places = first.places[0][0]
    ratios = ratios[places >= 0][np.argsort(places[places >= 0])]
    return replace(averaged, by_quadrature=averaged.by_quadrature * ratios)
