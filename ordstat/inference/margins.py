"""Average predictions and effects, by changing a column and building the design again."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ordstat.arrays import Bools, Floats, Ints
from ordstat.data.columns import is_time
from ordstat.data.weights import weighted_quantiles, weighted_sd
from ordstat.errors import DataError, OptionError, OrdstatWarning
from ordstat.formula.design import Design, Recipe
from ordstat.formula.factors import levels_of
from ordstat.inference.probabilities import Smooth, averaged
from ordstat.models.base import Predictor
from ordstat.models.covariance import Covariance

_SETTLED_BELOW = 1e-5
_STEPS = 2.0 ** -np.arange(10, 30, 4)  # of a standard deviation


@dataclass(frozen=True)
class Population:
    """The rows that are averaged over."""

    predictor: Predictor
    covariance: Covariance | None
    recipe: Recipe
    unestimable: Callable[[Design], Bools]
    n_ranks: int
    observed: pd.DataFrame
    frequencies: Floats
    weights: Floats
    groups: Ints
    fixed: Mapping[str, Any]
    """Columns that are set to one value in every row."""
    doubts: list[OrdstatWarning]
    """Filled with what the model says of the rows that it is given."""

    def at(self, values: Mapping[str, Any]) -> "Population":
        return replace(self, fixed={**self.fixed, **values})

    def average(self, factor: Floats | float = 1.0) -> Smooth:
        rows = self.observed.copy(deep=False)
        for name, value in self.fixed.items():
            if np.all(pd.isna(value)):
                raise OptionError(
                    f"{name} cannot be set to a missing value. Give a real one."
                )
            rows[name] = value
        # A row that skipped a question has no prediction on the branch that asks it.
        complete, design = self.recipe.apply(rows)
        self.doubts.extend(self.predictor.doubts(design))
        shares = (
            factor * self.weights / np.bincount(self.groups, self.weights)[self.groups]
        )
        groups, n_groups = self.groups[complete], self.groups.max() + 1
        means = sparse.csc_array(
            (shares[complete], (groups, np.arange(len(groups)))),
            (n_groups, len(groups)),
        )
        found = averaged(self.predictor, design, self.covariance, self.n_ranks, means)
        unknown = np.union1d(groups[self.unestimable(design)], self.groups[~complete])
        found.value[unknown] = found.gradient[unknown] = np.nan
        return found

    def categories(self, name: str) -> list[Any] | None:
        """The values of a column that is a factor or has two of them, reference first."""
        values = list(levels_of(self.observed[name]))
        for node, levels in self.recipe.levels.items():
            if list(node.columns) == [name] and len(levels) == len(values):
                reference = self.recipe.reference_levels().get(node.label, levels[0])
                ordered = list(levels) if set(levels) == set(values) else values
                return sorted(ordered, key=lambda value: value != reference)
        if is_time(self.observed[name]):
            raise OptionError(
                f"{name} holds dates. Name two to compare: {{{name!r}: (a, b)}}."
            )
        return (
            values
            if self.observed[name].dtype.kind != "f" or values == [0, 1]
            else None
        )

    def contrast(self, name: str, low: Any, high: Any) -> tuple[str, Smooth]:
        before, after = (self.at({name: value}).average() for value in (low, high))
        return f"{value_text(high)} - {value_text(low)}", after.minus(before)

    def effects(self, name: str) -> Iterator[tuple[str, Smooth]]:
        """Each level against the reference; a slope; or, without one, the quartiles."""
        if (levels := self.categories(name)) is not None:
            yield from (self.contrast(name, levels[0], level) for level in levels[1:])
        elif (slope := self._slope(name)) is not None:
            yield "dY/dX", slope
        else:
            values, frequencies = self._present(name)
            low, high = weighted_quantiles(values, frequencies, [0.25, 0.75])
            found = self.contrast(name, low, high)
            # A step beyond the quartiles would read as no effect.
            yield (
                found
                if found[1].value.any()
                else self.contrast(name, values.min(), values.max())
            )

    def _present(self, name: str) -> tuple[Floats, Floats]:
        """A numeric column's values and their frequencies."""
        values = self.observed[name].to_numpy()
        return values[~np.isnan(values)], self.frequencies[~np.isnan(values)]

    def _slope(self, name: str) -> Smooth | None:
        if not self.predictor.is_smooth or any(
            name in node.columns for node in self.recipe.levels
        ):
            return None
        if name in self.fixed:
            self.average()  # refuses a value that the column cannot take
        observed, frequencies = self._present(name)
        values = self.fixed.get(name, self.observed[name].to_numpy())
        spread = weighted_sd(observed, frequencies) or 1.0
        slope = self._differenced(name, values, spread)
        if slope is None and np.all(
            values
        ):  # under a logarithm, small values need small steps
            slope = self._differenced(name, values, np.fmin(abs(values), spread))
        return (
            slope
            if slope is None or slope.value.any() or not np.ptp(observed)
            else None
        )

    def _differenced(self, name: str, values: Any, unit: Any) -> Smooth | None:
        """Central differences, with a step that shrinks until they settle."""
        last = None
        for share in _STEPS:
            step = share * 2.0 ** np.floor(np.log2(unit))  # a power of two adds exactly
            try:
                below, above = (
                    self.at({name: values + s}).average(0.5 / step)
                    for s in (-step, step)
                )
            except DataError:  # a step out of a term's domain
                continue
            slope = above.minus(below)
            value = np.nan_to_num(slope.value)
            allowed = _SETTLED_BELOW * abs(value).max() + 1e-9 / np.max(unit)
            if last is not None and abs(value - last).max() <= allowed:
                return slope
            last = value
        return None


def value_text(value: Any) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)
