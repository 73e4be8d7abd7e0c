"""Reading a survey's design from a table, and refusing faults in its columns."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ordstat.answers import check_units
from ordstat.arrays import Bools, Floats, Ints
from ordstat.data.columns import clean_column
from ordstat.data.frames import column_of, rows_where
from ordstat.errors import DataError, OptionError
from ordstat.formula.groups import clean_labels
from ordstat.memory import check_memory
from ordstat.surveys.design import SurveyDesign, place_of
from ordstat.surveys.replicates import check_method, read_replicates, replicate_names
from ordstat.surveys.stages import Stage, nested_codes, stages_of
from ordstat.surveys.survey import Survey


def check_alone(survey: object, **others: Any) -> None:
    """A design has its own weights and units."""
    if not isinstance(survey, Survey):
        raise OptionError(
            'survey= takes a design, such as ordstat.Survey("weight", strata="region", '
            'clusters="town").'
        )
    remedies = {
        "weights": "A survey has one row for each respondent, so leave out weights=.",
        "sampling_weights": "Name the weights in the Survey alone.",
        "cluster": "Name the sampling units in the Survey alone, with clusters=.",
    }
    for option, value in others.items():
        if value is not None:
            raise OptionError(
                f"{option}= cannot be combined with a survey's design. {remedies[option]}"
            )


def read_design(
    survey: Survey, table: pd.DataFrame, inside: Bools | None, *, check: bool = True
) -> SurveyDesign:
    """Rows outside the subset need no weight, but those that have one need their labels.

    With `check`, it refuses labels and replicates that seem to be mistaken.
    """
    names = dict.fromkeys(filter(None, [survey.strata, *survey.stages]))
    labels = pd.DataFrame(
        {name: clean_labels(column_of(table, name)).array for name in names},
        pd.RangeIndex(len(table)),
    )

    def refuse(fault: str, mask: Bools, remedy: str, stage: int = 0) -> None:
        if mask.any():
            row = int(mask.argmax())
            is_known = survey.strata and labels.iloc[row, : stage + 1].notna().all()
            place = f", in {place_of(survey, labels, row, stage)}" if is_known else ""
            raise DataError(
                f"{fault} in {rows_where(table.index, mask)}{place}. {remedy}"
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
            check_units(name, labels[name].dropna().unique())
    is_sampled = labels.notna().all(axis=1).to_numpy()
    corrections = [
        pd.Series(
            numbers(name, "population", is_sampled, "Correct it, or leave out fpc=."),
            name=name,
        )[is_sampled]
        for name in survey.corrections
    ]
    stages = _stages(survey, labels[is_sampled], corrections, is_sampled)
    replicates, is_used = None, needed & (weights > 0)
    if columns := replicate_names(survey, table):
        check_memory(
            len(table), len(columns), "The replicate weights", "Use fewer rows."
        )
        found = np.array(
            [numbers(n, "replicate weight", is_used, "Correct it.") for n in columns]
        )
        # Rows outside the domain show how a jackknife was made, if they have replicates.
        is_valid = ((found >= 0) & (found < np.inf)).all(axis=0) & found.any(axis=0)
        is_read = is_used | (is_valid & (weights > 0))
        found[:, ~is_read] = 0
        replicates = read_replicates(survey, columns, weights * is_read, found)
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
    """From the rows that have labels. The others are never in use, so any unit will do."""
    strata: Ints = np.zeros(len(labels), dtype=np.intp)
    if survey.strata:
        strata = nested_codes(strata, labels[survey.strata])
    stages = stages_of(
        strata,
        [labels[name] for name in survey.stages],
        corrections,
        lambda row, stage: place_of(survey, labels, row, stage),
    )
    nearest = (is_sampled.cumsum() - 1).clip(min=0)
    return tuple(replace(stage, units=stage.units[nearest]) for stage in stages)
