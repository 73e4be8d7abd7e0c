"""Average predictions and effects, by changing a column and building the design again."""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ordstat.data.frames import is_time
from ordstat.data.ranks.levels import plain_labels
from ordstat.data.weights import weighted_quantiles, weighted_sd
from ordstat.effects import latent
from ordstat.effects.averaging import Factored, averaged
from ordstat.effects.differentiated import Differentiated
from ordstat.effects.outcomes import RANK, Outcome
from ordstat.effects.probabilities import (
    group_errors,
    many_thresholds,
)
from ordstat.errors import DataError, OptionError, OrdstatWarning, listed, option
from ordstat.formula.design import Design
from ordstat.formula.factors import levels_of
from ordstat.formula.syntax import Node
from ordstat.inference.variance.extra_errors import RowErrors, with_further_errors
from ordstat.inference.variance.variance import Variance
from ordstat.models.fitted_model import FittedModel
from ordstat.models.nested_factors import completions
from ordstat.rows.rows import Weights
from ordstat.system.arrays import Bools, Floats, Ints
from ordstat.system.limits import check_memory

_SETTLED_BELOW = 1e-5
_STEPS = 2.0 ** -np.arange(10, 30, 4)  # of a standard deviation


SLOPE = "dY/dX"

Sums = Sequence[Floats]
"""Arrays by group that can be added up or differenced. `Population.change` finishes them."""
Effect = tuple[tuple[Any, ...], Differentiated]
"""The two values that are compared, or none for a slope, and the change between them."""


class Nudge(NamedTuple):
    """A small move of one column, for a central difference."""

    name: str
    share: float
    """The step as a share of the `spread`. Its sign gives the direction."""
    spread: float
    is_relative: bool
    """Whether small values take smaller steps, as they need under a logarithm."""

    def unit(self, values: Any) -> Any:
        return np.fmin(abs(values), self.spread) if self.is_relative else self.spread

    def step(self, values: Any) -> Any:
        """Return a power of two, which adds exactly."""
        return self.share * 2.0 ** np.floor(np.log2(self.unit(values)))


@dataclass(frozen=True)
class Population:
    """The rows that are averaged over."""

    fitted: FittedModel
    variance: Variance | None
    observed: pd.DataFrame
    weighting: Weights
    groups: Ints
    fixed: Mapping[str, Any]
    """Columns that are set to one value in every row."""
    doubts: list[OrdstatWarning]
    """A list that collects the model's warnings about the rows that it is given."""
    outcome: Outcome = RANK
    n_dropped: float = 0
    """The weight of the rows that the fit left out for missing values."""
    row_errors: RowErrors | None = None
    """What a survey's sampling of the rows, or their imputation, adds to an average's error."""
    nudge: Nudge | None = None
    """A small move of one column. With it, each row counts as half a difference quotient."""
    is_limit: bool = False
    """Whether a probability that separation takes to 0 or 1 counts as known."""
    nested: Sequence[pd.Series] = ()
    """For factors that lie within each other, the weight of each combination that occurs."""
    own_groups: Mapping[str, Ints] = field(default_factory=dict)
    """Each row's code in each grouping for which every averaged group lies within one level."""

    def at(self, values: Mapping[str, Any]) -> "Population":
        return replace(self, fixed={**self.fixed, **values})

    def with_own_groups(self, codes: Mapping[str, Ints]) -> "Population":
        """Use these groups' own effects, and allow in the variance for their errors."""
        if not (codes and self.variance):
            return self
        variance = with_further_errors(self.variance, self.fitted.recipe.groupings)
        return replace(self, own_groups=codes, variance=variance)

    @property
    def shares(self) -> Floats:
        """Each row's share of its group."""
        weights = self.weighting.total
        return weights / np.bincount(self.groups, weights)[self.groups]

    def by_group(
        self, means: Callable[["Population"], Sequence[Floats]]
    ) -> Sequence[Floats]:
        """Compute `means` over each group's rows, and over any levels nested in a fixed one."""
        for cells in self.nested:
            if settings := completions(cells, self.fixed):
                rest = replace(self, nested=[c for c in self.nested if c is not cells])
                parts = [
                    [share * each for each in rest.at(values).by_group(means)]
                    for values, share in settings
                ]
                return [np.sum(terms, axis=0) for terms in zip(*parts, strict=True)]
        return means(self)

    def check_in_memory(self, what: str) -> None:
        """Raise if `observed` is only a sample of a Dask frame."""

    def quantiles(self, name: str, shares: Sequence[float]) -> Floats:
        return weighted_quantiles(*self._present(name), shares)

    def _values(self, name: str) -> Any:
        return self.fixed.get(name, self.observed[name].to_numpy())

    @property
    def _factor(self) -> Any:
        nudge = self.nudge
        return 1.0 if nudge is None else 0.5 / abs(nudge.step(self._values(nudge.name)))

    @property
    def unchangeable(self) -> list[str]:
        """The predictors that have no effect of their own on the outcome."""
        return []

    def rows(self) -> pd.DataFrame:
        """Return the predictors, with those that are set or nudged."""
        rows = self.observed.copy(deep=False)
        for name, value in self.fixed.items():
            if np.all(pd.isna(value)):
                raise OptionError(
                    f"{name} cannot be set to a missing value. Give a real one."
                )
            rows[name] = value
        if self.nudge:
            values = self._values(self.nudge.name)
            rows[self.nudge.name] = values + self.nudge.step(values)
        return rows

    def design(self) -> tuple[Design, Any, Bools]:
        """Return the design, the matrix that averages its rows by group, and which rows it has."""
        # A row that skipped a question has no prediction on the branch that asks it.
        complete, design = self.fitted.recipe.apply(self.rows())
        shares = self._factor * self.shares
        groups, n_groups = self.groups[complete], self.groups.max() + 1
        cells = groups, np.arange(len(groups))
        means = sparse.csc_array((shares[complete], cells), (n_groups, len(groups)))
        random = tuple(
            replace(each, codes=self.own_groups[each.grouping.name][complete])
            if each.grouping.name in self.own_groups
            else each
            for each in design.for_new_groups().random
        )
        return replace(design, random=random), means, complete

    def with_intervals(self, alpha: float) -> dict[str, Floats]:
        """Return each group's outcome as tidy columns."""
        fitted, variance, outcome = self.fitted, self.variance, self.outcome
        if outcome.is_latent:
            source = self.change(self.sums(), ())
        else:
            source = self.distribution(cumulative=outcome.kind != "rank")
        return outcome.with_intervals(source, fitted, variance, alpha)

    def sums(self) -> Sums:
        if self.outcome.is_latent:
            return self.by_group(Population._latent_means)
        proba = self.distribution(cumulative=self.outcome.kind != "rank")
        average = self.outcome.of_distribution(proba, self.fitted, self.variance)
        return average.value, average.gradient

    def change(self, sums: Sums, changed: Collection[str]) -> Differentiated:
        """Return the change in the outcome, from a contrast of `sums` in these columns."""
        if self.outcome.is_by_rank:
            return self._by_rank(sums)
        if not self.outcome.is_latent:
            return Differentiated(sums[0], sums[1])
        means = latent.LatentMeans(*sums)
        return latent.on_latent_scale(self.fitted, self.variance, means, changed)

    def groups_of_change(self, changed: Collection[str]) -> Any:
        """Return the ranks or the like that a `change` is given for, or None if it is one."""
        if self.outcome.is_latent:
            return latent.separate_ranks(self.fitted, changed)
        return self.outcome.groups(self.fitted)

    def check_changes(self, names: Sequence[str], remedy: str) -> None:
        """Raise unless the outcome can differ with these columns, all taken together."""
        self.outcome.check_subtractable(self.fitted)
        if not self.outcome.is_latent or latent.moves_with(self.fitted, names):
            return
        if len(names) == 1:
            raise OptionError(
                f"{names[0]} changes only a spread, so its levels do not differ on the "
                "latent scale. Give it a term of its own in the formula, or "
                + remedy
                + "."
            )
        raise OptionError(
            f"No term has {listed(names)} together, so the model takes this difference to "
            f'be zero. To test it, fit the model with ". ~ . + {" * ".join(names)}".'
        )

    def _latent_means(self) -> latent.LatentMeans:
        design, means, complete = self.design()
        by_group = latent.means_of(self.fitted, design, means, bool(self.own_groups))
        by_group.columns[self.groups[~complete]] = np.nan
        if not self.row_errors:
            return by_group
        by_row = np.zeros((len(complete), by_group.further.shape[1]))
        if len(design):
            by_row[complete] = latent.of_rows(self.fitted, design)
        centres = means @ by_row[complete]
        residuals = np.reshape(self._factor, (-1, 1)) * by_row - centres[self.groups]
        further = np.dstack([by_group.further, self._from_rows(residuals)])
        return by_group._replace(further=further)

    def distribution(self, *, cumulative: bool) -> Differentiated:
        """Return each group's average probabilities of the ranks."""
        means = partial(Population._distribution, cumulative=cumulative)
        return self._by_rank(self.by_group(means))

    def _by_rank(self, sums: Sums) -> Differentiated:
        value, gradient = sums
        return Differentiated(
            value, gradient, many_thresholds(self.fitted, self.variance)
        )

    def _distribution(self, cumulative: bool) -> tuple[Floats, Floats]:
        design, means, complete = self.design()
        self.doubts.extend(self.fitted.predictor.doubts(design))
        fitted = self.fitted
        value, gradient, tables = averaged(
            fitted,
            design,
            self.variance,
            means,
            cumulative=cumulative,
            is_limit=self.is_limit,
        )
        if self.own_groups:
            unknown_effects = group_errors(fitted, design, means, cumulative)
            gradient = np.dstack([gradient, unknown_effects])
        if self.row_errors:
            errors = sum(self._of_rows(each, means, complete) for each in tables())
            errors = np.cumsum(errors, axis=1)[:, :-1] if cumulative else errors
            gradient = np.dstack([gradient, errors])
        # Each column of `means` has one entry, which lies in the row of its group.
        unknown = np.union1d(
            means.indices[self.fitted.unestimable(design)], self.groups[~complete]
        )
        value[unknown] = gradient[unknown] = np.nan
        return value, gradient

    def _of_rows(self, factored: Factored, means: Any, complete: Bools) -> Floats:
        """Return by group and rank what `row_errors` makes of the rows' probabilities."""
        by_row, table = factored
        everyone = np.zeros((len(complete), by_row.shape[1]))
        everyone[complete] = by_row
        centres = (means @ by_row)[self.groups]
        errors = self._from_rows(np.reshape(self._factor, (-1, 1)) * everyone - centres)
        return errors if table is None else table.T @ errors

    def _from_rows(self, residuals: Floats) -> Floats:
        """Return by group the further entries of the gradient that `row_errors` gives."""
        assert self.row_errors is not None
        weighted = residuals * self.shares[:, None]
        groups = range(self.groups.max() + 1)
        by_group = []
        for group in groups:
            by_group.append(
                self.row_errors(weighted * (self.groups == group)[:, None]).T
            )
            check_memory(
                len(groups),
                by_group[0].size,
                "The groups' errors",
                "Use fewer in " + option("by") + ".",
            )
        return np.array(by_group)

    @property
    def is_curved(self) -> bool:
        """Whether slopes differ by rank, and the outcome is not linear in them.

        The usual jackknife then rejects a null effect too often.
        """
        return not self.outcome.is_latent and any(
            each.part == "nominal"
            or (each.column is not None and each.rank is not None)
            for each in self.fitted.parameters
        )

    def as_factor(self, name: str) -> tuple[Node, dict[Any, Hashable]] | None:
        """Return the factor that has a level for each of a column's values, and those levels."""
        column, recipe = self.observed[name], self.fitted.recipe
        for node, levels in recipe.levels.items():
            if node.columns == [name] and len(levels) == column.nunique():
                if node.kind == "column":
                    return node, {level: level for level in levels}
                examples = self.observed[column.notna() & ~column.duplicated()]
                complete, design = recipe.apply(examples)
                if complete.all():
                    of_examples = (
                        levels[code] for code in design.factors[node.text].codes
                    )
                    return node, dict(
                        zip(plain_labels(examples[name]), of_examples, strict=True)
                    )
        return None

    def categories(
        self, name: str, *, reference_first: bool = True
    ) -> list[Any] | None:
        """Return the values of a column that is a factor or has two of them."""
        values = list(levels_of(self.observed[name]))
        if factor := self.as_factor(name):
            node, level_of = factor
            levels = self.fitted.recipe.levels[node]
            reference = self.fitted.recipe.reference_levels().get(node.label, levels[0])
            values.sort(key=lambda value: levels.index(level_of[value]))
            return sorted(
                values,
                key=lambda value: reference_first and level_of[value] != reference,
            )
        if is_time(self.observed[name]):
            raise OptionError(
                f"{name} holds dates. Name two to compare: {{{name!r}: (a, b)}}."
            )
        is_numeric = self.observed[name].dtype.kind == "f" and values != [0, 1]
        return None if is_numeric else values

    def contrast(self, name: str, low: Any, high: Any) -> Effect:
        before, after = (self.at({name: value}).sums() for value in (low, high))
        return (low, high), self.change(_less(after, before), [name])

    def effects(self, name: str) -> Iterator[Effect]:
        """Yield each level against the reference, or a slope, or else the quartiles' contrast."""
        if (levels := self.categories(name)) is not None:
            before, *others = (self.at({name: level}).sums() for level in levels)
            for level, after in zip(levels[1:], others, strict=True):
                yield (levels[0], level), self.change(_less(after, before), [name])
        elif (slope := self.slope(name)) is not None:
            yield (), self.change(slope, [name])
        else:
            values = self._present(name)[0]
            by_quartiles = self.contrast(name, *self.quantiles(name, [0.25, 0.75]))
            # A step beyond the quartiles would read as no effect.
            if by_quartiles[1].value.any():
                yield by_quartiles
            else:
                yield self.contrast(name, values.min(), values.max())

    def _present(self, name: str) -> tuple[Floats, Floats]:
        """Return a numeric column's values and their frequencies."""
        values = self.observed[name].to_numpy()
        return values[~np.isnan(values)], self.weighting.frequency[~np.isnan(values)]

    def slope(self, name: str) -> Sums | None:
        """Return the `sums` of a number's slope, if it has one. A quantile bends at each rank."""
        is_in_factor = any(name in node.columns for node in self.fitted.recipe.levels)
        is_smooth = self.fitted.predictor.is_smooth and self.outcome.kind != "quantile"
        if is_in_factor or not is_smooth:
            return None
        if name in self.fixed:
            self.sums()  # refuses a value that the column cannot take
        observed, frequencies = self._present(name)
        nudge = Nudge(name, 1.0, weighted_sd(observed, frequencies) or 1.0, False)
        slope = self._differenced(nudge)
        if slope is None and np.all(self._values(name)):
            slope = self._differenced(nudge._replace(is_relative=True))
        if slope is None or self.change(slope, [name]).value.any():
            return slope
        if not np.ptp(observed):
            return slope
        # It is a step function, unless other values switch its effect off.
        at_ends = self.contrast(name, observed.min(), observed.max())[1]
        return None if at_ends.value.any() else slope

    def _differenced(self, nudge: Nudge) -> Sums | None:
        """Use central differences, with a step that shrinks until they settle."""
        last = None
        unit = nudge.unit(self._values(nudge.name))
        for share in _STEPS:
            try:
                below, above = (
                    replace(self, nudge=nudge._replace(share=signed)).sums()
                    for signed in (-share, share)
                )
            except DataError:  # a step out of a term's domain
                continue
            slope = _less(above, below)
            value = np.nan_to_num(self.change(slope, [nudge.name]).value)
            allowed = _SETTLED_BELOW * abs(value).max() + 1e-9 / np.max(unit)
            if last is not None and abs(value - last).max() <= allowed:
                return slope
            last = value
        return None


def _less(after: Sums, before: Sums) -> Sums:
    return [a - b for a, b in zip(after, before, strict=True)]


def contrast_text(low: Any, high: Any) -> str:
    return f"{value_text(high)} - {value_text(low)}"


def value_text(value: Any) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)
