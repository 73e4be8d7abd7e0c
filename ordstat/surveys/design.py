"""A survey's design: reading it from a table, and the domain of it that is in use."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ordstat.data.frames import clean_column, column_of, rows_where
from ordstat.data.spelling import check_group_labels
from ordstat.errors import DataError, counted, listed, option, shown
from ordstat.formula.groups import clean_labels
from ordstat.formula.matrix import Matrix
from ordstat.notes import Wording
from ordstat.surveys.replicates import (
    Replicates,
    check_method,
    read_replicates,
    replicate_names,
)
from ordstat.surveys.stages import Stage, nested_codes, stages_of
from ordstat.surveys.survey import Survey
from ordstat.system.arrays import Bools, Floats, Ints
from ordstat.system.limits import check_memory

_LONELY = {
    "certainty": "counts as certain to be drawn",
    "remove": "adds no variance",
    "adjust": "is measured from the mean of all units",
    "average": "has the average variance of the other strata",
}


@dataclass(frozen=True)
class SurveyDesign:
    """A survey's design as read from a table. It keeps every unit, whichever rows are in use."""

    survey: Survey
    weights: Floats
    """The sampling weights as given, for each row of the table."""
    labels: pd.DataFrame
    """The columns of strata and units."""
    stages: tuple[Stage, ...]
    replicates: Replicates | None
    rows: Ints
    """The rows in use, which are a domain."""

    def take(self, rows: Ints | slice) -> "SurveyDesign":
        return replace(self, rows=self.rows[rows])

    @property
    def columns(self) -> list[str]:
        survey = self.survey
        named = survey.weights, survey.strata, *survey.stages, *survey.corrections
        replicates = self.replicates.names if self.replicates else ()
        return [*filter(None, named), *replicates]

    @cached_property
    def units(self) -> Ints | None:
        """The sampling unit of each row of the table, unless rows were sampled singly."""
        if self.replicates and not self.survey.stages:
            units = self.replicates.units(self.survey)
            n_units = len(np.unique(units[self.rows]))
            return units if 1 < n_units < len(self.rows) else None
        return self.stages[0].units if self.survey.stages else None

    @property
    def random_units(self) -> Ints | None:
        """Codes for the rows in use: the largest unit around each that was not certain."""
        if self.units is None:
            return None
        codes = self.units[self.rows]
        is_certain = np.full(len(codes), not self.replicates)
        later = [stage.units[self.rows] for stage in self.stages[1:]] + [self.rows]
        for stage, inner in zip(self.stages, later, strict=True):
            is_certain &= stage.scales[stage.strata[stage.units[self.rows]]] == 0
            codes = np.where(is_certain, codes.max() + 1 + inner, codes)
        return np.unique(codes, return_inverse=True)[1]

    @property
    def least_correction(self) -> float:
        """The most that sampling from a finite population can shrink a variance by."""
        first = self.stages[0]
        return float(1 - first.fractions[first.touched(self.rows)[1]].max())

    @cached_property
    def df(self) -> int:
        """The degrees of freedom. A domain counts only the units and strata that it touches."""
        if self.replicates:
            return self.replicates.df(self.rows)
        units, strata = self.stages[0].touched(self.rows)
        return len(units) - len(strata)

    @property
    def population(self) -> float:
        return float(self.weights[self.rows].sum())

    def deviations(self, weighted: Floats | Matrix) -> Floats:
        """Return rows whose cross product is the covariance of these weighted values' sums."""
        values = Matrix.of(weighted)
        if self.replicates:
            changes = self.replicates.multipliers.take(self.rows, axis=1) - 1
            return self.replicates.deviations(values.sums(changes.T).T)
        parts = [
            s.deviations(self.rows, values, rule) for s, rule in self._with_rules()
        ]
        return np.vstack(parts)

    def variance(self, weighted: Matrix, whiten: Callable[[Floats], Floats]) -> Floats:
        """Return the cross product of the whitened `deviations`. Sparse values stay so."""
        assert self.replicates is None
        parts = (
            s.variance(self.rows, weighted, rule, whiten)
            for s, rule in self._with_rules()
        )
        return np.asarray(sum(parts))

    def _with_rules(self) -> Iterator[tuple[Stage, str]]:
        """Yield each stage with its rule for a lonely unit."""
        lonely = self.survey.lonely
        for number, stage in enumerate(self.stages):
            # As in R, a later stage has no grand mean to measure a lone unit from.
            yield stage, "remove" if number and lonely == "adjust" else lonely

    def errors_of_means(self, values: Floats) -> Floats:
        """Return the standard error of each column's weighted mean."""
        weights = self.weights[self.rows] / self.population
        residuals = values - weights @ values
        if self.replicates:
            replicated = self.replicates.multipliers.take(self.rows, axis=1) * weights
            totals = replicated.sum(axis=1, keepdims=True)
            shifts = replicated @ residuals / np.where(totals > 0, totals, 1)
            deviations = self.replicates.deviations(shifts, totals[:, 0] > 0)
        else:
            deviations = self.deviations(residuals * weights[:, None])
        return np.asarray(np.linalg.norm(deviations, axis=0))

    def lonely_note(self) -> str:
        """Say which strata have one unit, and what was done about it."""
        places = [
            _place_of(self.survey, self.labels, row, stage)
            for stage, row in self._lonely()
        ]
        if not places:
            return ""
        rule = self.survey.lonely
        if rule == "adjust" and all(stage for stage, _ in self._lonely()):
            rule = "remove"
        subject = Wording(
            f"The only unit in {listed(places, most=3)}",
            without_rows="A unit that is alone in its stratum",
        )
        return subject + f" {_LONELY[rule]}."

    def _lonely(self) -> Iterator[tuple[int, int]]:
        """Yield the stage, and one of the rows, of each stratum that has one unit."""
        if self.replicates:
            return
        for number, stage in enumerate(self.stages):
            if len(alone := stage.lonely(stage.touched(self.rows)[1])):
                firsts = np.unique(stage.strata[stage.units], return_index=True)[1]
                yield from ((number, int(row)) for row in firsts[alone])

    def on_rows(self, rows: Ints) -> "SurveyDesign":
        """Return the design with these rows of the table in use, if it can give them a variance."""
        domain = replace(self, rows=rows)
        if self.survey.lonely == "fail" and (lonely := list(domain._lonely())):
            stage, row = lonely[0]
            place = _place_of(self.survey, self.labels, row, stage)
            raise _lonely_error(self.survey, place, stage, len(lonely))
        varies = (stage.scales[stage.touched(rows)[1]].any() for stage in self.stages)
        if self.survey.fpc and not any(varies):
            raise DataError(
                f"By {listed(self.survey.corrections)}, every unit of the "
                "population was sampled, which leaves no sampling error. A value "
                "of 1 is read as a fraction. Give the number of units that could "
                "have been drawn, or leave out " + option("fpc") + "."
            )
        if domain.df < 1:
            where = (
                "differ in no replicate"
                if self.replicates
                else "hold one unit in each stratum"
            )
            raise DataError(
                f"The rows in use {where}, which leaves the design no degrees of freedom. "
                "Check the columns of the design, or widen any subset."
            )
        return domain


def _place_of(survey: Survey, labels: pd.DataFrame, row: int, stage: int) -> str:
    """Name the stratum from which a row's unit was drawn at a stage, counted from 0."""
    units = [
        f"{name} = {shown(labels[name].iloc[row])}" for name in survey.stages[:stage]
    ]
    parts = [f"the unit {listed(units)}"] if units else []
    if survey.strata:
        parts.append(
            f"the stratum {survey.strata} = {shown(labels[survey.strata].iloc[row])}"
        )
    return " of ".join(parts) or "the whole sample"


def _lonely_error(survey: Survey, place: str, stage: int, count: int) -> DataError:
    unit = f"unit of {survey.stages[stage]}" if stage < len(survey.stages) else "row"
    others = f" The same holds in {counted(count - 1, 'other')}." if count > 1 else ""
    return DataError(
        f"There is only one {unit} in {place}, so its variance cannot be "
        f"estimated.{others} If it is misspelt, correct it. If you dropped rows "
        "first, keep them and use "
        + option("subset")
        + ". Otherwise merge it with a similar one, or choose a rule such as "
        + option("lonely", "adjust")
        + "."
    )


def read_design(
    survey: Survey, table: pd.DataFrame, inside: Bools | None, *, check: bool = True
) -> SurveyDesign:
    """Read a survey's design from a table, with the rows `inside` the subset in use.

    Rows outside it need no weight, but those that have one need their labels. With
    `check`, labels and replicates that seem to be mistaken are refused.
    """
    names = dict.fromkeys(filter(None, [survey.strata, *survey.stages]))
    labels = pd.DataFrame(
        {name: clean_labels(column_of(table, name)).array for name in names},
        pd.RangeIndex(len(table)),
    )

    def refuse(fault: str, mask: Bools, remedy: str) -> None:
        if mask.any():
            row = int(mask.argmax())
            is_known = survey.strata and pd.notna(labels[survey.strata].iloc[row])
            place = f", in {_place_of(survey, labels, row, 0)}" if is_known else ""
            raise DataError(
                f"{fault} in {rows_where(table.index, mask)}{place}. " + remedy
            )

    def numbers(name: str, role: str, needed: Bools, remedy: str) -> Floats:
        column = clean_column(column_of(table, name))
        if column.dtype.kind not in "fb":
            raise DataError(
                f"The {role} {name} is not numeric. Convert it with pd.to_numeric()."
            )
        values = column.to_numpy(float, na_value=np.nan)
        faults = {"missing": np.isnan(values)}
        if role != "population":
            faults["infinite"] = np.isinf(values)
        # Some censuses publish negative replicates by successive differences.
        if not (role == "replicate weight" and survey.method == "sdr"):
            faults["negative"] = values < 0
        for fault, mask in faults.items():
            refuse(f"The {role} {name} is {fault}", mask & needed, remedy)
        return values

    weights: Floats = np.ones(len(table))
    needed = np.ones(len(table), dtype=bool) if inside is None else inside
    if survey.weights is not None:
        remedy = "Correct it, or set it to 0 to leave the row out."
        weights = numbers(survey.weights, "sampling weight", needed, remedy)
        weights = np.where(np.isfinite(weights) & (weights > 0), weights, 0)
        if not weights[needed].any():
            raise DataError(
                f"The sampling weight {survey.weights} is zero in every row, so no rows are "
                "left. Check it, and any subset."
            )
    for name in names:
        role = "stratum" if name == survey.strata else "sampling unit"
        remedy = "Fill it in, or drop rows that were not sampled."
        refuse(
            f"The {role} {name} is missing",
            labels[name].isna().to_numpy() & (weights > 0),
            remedy,
        )
        if check and labels[name].dtype.kind == "O":
            check_group_labels(name, labels[name].dropna().unique())
    is_sampled = labels.notna().all(axis=1).to_numpy()
    remedy = "Correct it, or leave out " + option("fpc") + "."
    corrections = []
    for name in survey.corrections:
        sizes = numbers(name, "population", is_sampled, remedy)
        corrections.append(pd.Series(sizes, name=name)[is_sampled])
    stages = _stages(survey, labels[is_sampled], corrections, is_sampled)
    is_used = needed & (weights > 0)
    replicates = None
    if columns := replicate_names(survey, table):
        check_memory(
            len(table), len(columns), "The replicate weights", "Use fewer rows."
        )
        given = np.array(
            [numbers(n, "replicate weight", is_used, "Correct it.") for n in columns]
        )
        # Rows outside the domain show how a jackknife was made, if they have replicates.
        is_valid = ((given >= 0) & (given < np.inf)).all(axis=0) & given.any(axis=0)
        is_read = is_used | (is_valid & (weights > 0))
        given[:, ~is_read] = 0
        replicates = read_replicates(survey, columns, weights * is_read, given)
        if check:
            check_method(survey, replicates)
    return SurveyDesign(
        survey, weights, labels, stages, replicates, np.flatnonzero(is_used)
    )


def _stages(
    survey: Survey,
    labels: pd.DataFrame,
    corrections: list["pd.Series[float]"],
    is_sampled: Bools,
) -> tuple[Stage, ...]:
    """Read the stages from the sampled rows. The others are never in use, so any unit will do."""
    strata: Ints = np.zeros(len(labels), dtype=np.intp)
    if survey.strata:
        strata = nested_codes(strata, labels[survey.strata])
    stages = stages_of(
        strata,
        [labels[name] for name in survey.stages],
        corrections,
        lambda row, stage: _place_of(survey, labels, row, stage),
    )
    nearest = (is_sampled.cumsum() - 1).clip(min=0)
    return tuple(replace(stage, units=stage.units[nearest]) for stage in stages)
