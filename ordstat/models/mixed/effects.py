"""What the training rows say of each group's effects, and so of any row's latent shift."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ordstat.arrays import Floats, Ints
from ordstat.errors import DataError
from ordstat.formula.design import Design
from ordstat.formula.groups import NEW_GROUP, Grouping
from ordstat.models.mixed.curvature import Curvature
from ordstat.models.mixed.likelihood import Loadings
from ordstat.models.mixed.solution import MixedSolution


@dataclass(frozen=True)
class GroupEffects:
    order: tuple[int, ...]
    places: tuple[Ints, ...]
    """Both as in `Layout`. There are no places if a saved model has left out its groups."""
    loadings: Loadings
    variances: Floats
    """The variance parameters."""
    modes: Floats
    """Of the standardised effects."""
    curvature: Curvature | None
    means: Floats
    """Of the effects in the user's units."""
    covariances: Floats | None
    """Of each group's standardised effects, if quadrature improves on the curvature."""
    pooled: tuple[tuple[Floats, Floats], ...] = ()
    """If the fit was pooled over imputations, `by_grouping` by Rubin's rules."""

    @classmethod
    def of(cls, solution: MixedSolution) -> "GroupEffects":
        likelihood, point = solution.likelihood, solution.point
        modes = point.modes
        if likelihood.guide is not likelihood.link:
            own = replace(likelihood, nodes=1).at(point.parameters, point)
            modes = own.modes if own else modes
        return cls(
            likelihood.layout.order,
            likelihood.layout.places,
            likelihood.loadings,
            point.parameters[likelihood.n_fixed :],
            modes.effects,
            modes.curvature,
            solution.effects(point),
            point.covariances,
        )

    def without_groups(self) -> "GroupEffects":
        """Only the variances, which are all that a new group's predictions need."""
        empty = np.empty(0)
        return GroupEffects(
            self.order, (), self.loadings, self.variances, empty, None, empty, None
        )

    def located(self, design: Design) -> tuple[Floats, Ints]:
        """What multiplies each row's effects, and their places. Each row is a column."""
        groups = [design.random[i] for i in self.order]
        columns = np.vstack([each.matrix.T for each in groups])
        if not self.places:
            if any((each.codes != NEW_GROUP).any() for each in groups):
                raise _groups_left_out(
                    "a known group cannot be told from a new one. For predictions that "
                    'average over the groups, pass random="marginal"'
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
        """The mean and the variance of what the random effects add to each row."""
        columns, index = self.located(design)
        loadings, is_known = self.loadings.root(self.variances).T @ columns, index >= 0
        variance = (loadings**2 * ~is_known).sum(axis=0)
        if self.curvature is None or not is_known.any():
            return np.zeros(len(variance)), variance
        known, among = loadings * is_known, self._covariances_among(index)
        variance += np.einsum("an,abn,bn->n", known, among, known)
        mean = (columns * is_known * self.means[index]).sum(axis=0)
        return mean, variance.clip(min=0)

    def known_errors(self, design: Design) -> Floats:
        """Each row's shift for each independent error in its known groups' effects."""
        columns, index = self.located(design)
        known = self.loadings.root(self.variances).T @ columns * (index >= 0)
        distinct, places = np.unique(index, axis=1, return_inverse=True)
        roots = np.linalg.cholesky(self._covariances_among(distinct).transpose(2, 0, 1))
        return np.asarray(np.einsum("an,nab->bn", known, roots[places.ravel()]))

    def _covariances_among(self, index: Ints) -> Floats:
        """Of the standardised effects at these places, given the training rows."""
        curvature = self.curvature
        assert curvature is not None
        if self.covariances is not None:
            curvature = replace(curvature, first=self.covariances)
        return curvature.among(self._with_stand_ins(index))

    def variance_gradients(self, design: Design) -> Floats:
        """Of the variance that new groups add, by row and variance parameter."""
        columns, index = self.located(design)
        fitted = self.loadings.change.T @ (columns * (index < 0))
        loadings = self.loadings.triangle(self.variances).T @ fitted
        column, effect = self.loadings.cells
        return np.asarray(2 * fitted[column] * loadings[effect]).T

    def mean_gradients(self, design: Design, of_effects: Floats) -> Floats:
        """Of the mean that known groups add, from each effect's own gradient."""
        columns, index = self.located(design)
        pairs = zip(columns * (index >= 0), index, strict=True)
        return np.asarray(
            sum(own[:, None] * of_effects[places] for own, places in pairs)
        )

    def _with_stand_ins(self, index: Ints) -> Ints:
        """A known group takes the place of each new one, so that all can be looked up."""
        stand_ins = np.concatenate([p[:, p[0].argmax()] for p in self.places])
        return np.where(index < 0, stand_ins[:, None], index)

    def frame(self, groupings: Sequence[Grouping]) -> pd.DataFrame:
        """Each effect's mode and the error that the curvature gives it, as R has them."""
        blocks = dict(zip(self.order, self.pooled or self.by_grouping(), strict=True))
        frames = []
        for place, grouping in enumerate(groupings):
            estimates, errors = blocks[place]
            labels: Any = pd.Series(grouping.labels, dtype=object)
            for name, own, error in zip(grouping.names, estimates, errors, strict=True):
                keys = {"group": grouping.name, "level": labels, "term": name}
                frames.append(
                    pd.DataFrame(keys | {"estimate": own, "std_error": error})
                )
        return pd.concat(frames, ignore_index=True)

    def by_grouping(self) -> Iterator[tuple[Floats, Floats]]:
        """The modes and their errors, by effect and group."""
        if self.curvature is None:
            raise _groups_left_out("it has no effect of any one group")
        root, start = self.loadings.root(self.variances), 0
        for places in self.places:
            span = slice(start, start + len(places))
            index = np.full((len(root), places.shape[1]), NEW_GROUP)
            index[span], own, start = places, root[span, span], span.stop
            among = self.curvature.among(self._with_stand_ins(index))[span, span]
            variances = np.einsum("ab,bcg,ac->ag", own, among, own)
            yield own @ self.modes[places], np.sqrt(variances.clip(min=0))


def _groups_left_out(consequence: str) -> DataError:
    return DataError(
        f"The saved model leaves out its groups, so {consequence}. To use what is known of "
        'each group, load it with data=, or save it with rows="needed".'
    )
