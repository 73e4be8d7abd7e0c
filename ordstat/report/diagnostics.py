"""A fit's residuals and its goodness of fit."""

from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.frames import column_of
from ordstat.data.weights import drawn_cases
from ordstat.inference.concordance import ordering_score
from ordstat.inference.diagnostics import (
    cell_tests,
    lipsitz_test,
    probability_residuals,
    reference_link,
    surrogate_residuals,
)
from ordstat.inference.inference import Inference
from ordstat.models.base import WITHHELD, Predictor
from ordstat.models.fitted_model import FittedModel
from ordstat.report.term_tests import joint_table
from ordstat.rows.model_frame import ModelFrame
from ordstat.rows.rows import Rows
from ordstat.system.options import as_list, check_choice, check_count
from ordstat.tables.table import Table

_MOST_DOTS = 3_000
_USUAL_PANELS = 4


def residuals(
    predictor: Predictor, rows: Rows, kind: str, seed: int
) -> "pd.Series[float]":
    check_choice("kind", kind, ("probability", "surrogate"))
    check_count("seed", seed, least=0)
    if kind == "probability":
        values = probability_residuals(predictor, rows)
    else:
        rng = np.random.default_rng(seed)
        values = surrogate_residuals(predictor, rows, np.arange(rows.n_rows), rng)
    return pd.Series(values, rows.index, name=kind)


def goodness_of_fit(inference: Inference, groups: int) -> Table:
    check_count("groups", groups, least=2)
    lipsitz, made = lipsitz_test(inference, groups)
    why_wald, rows = inference.variance.why_wald, inference.rows
    cells = {} if why_wald else cell_tests(inference)
    by_wald = f", by Wald's test because {why_wald}" if why_wald else ""
    notes = [
        f"A small p speaks against the model. Lipsitz's test gives each of {made} groups of "
        f"rows, by predicted rank, a shift of its own{by_wald}.",
        "The deviance and Pearson's test compare counts in each pattern of predictors."
        if cells
        else "The deviance and Pearson's test are left out: they need a plain likelihood, "
        + ("" if rows.bounds.are_exact else "one rank a row, ")
        + "and an expected count of 5 in most cells.",
    ]
    if inference.variance.joint_note:
        notes.append(inference.variance.joint_note)
    if inference.variance.is_withheld:
        notes = [WITHHELD]
    elif made > rows.weighting.frequency.sum() / (5 * rows.n_ranks):
        notes.append("With under 5 rows for each group and rank, Lipsitz's p is rough.")
    return joint_table(
        "Goodness of fit", {"Lipsitz": lipsitz, **cells}.items(), notes, "Test"
    )


def plot_residuals(
    fitted: FittedModel,
    frame: ModelFrame,
    rows: Rows,
    variables: Any,
    seed: int,
    ax: Any,
) -> Any:
    from ordstat.report.plots import residuals

    check_count("seed", seed, least=0)
    predictor, rng = fitted.predictor, np.random.default_rng(seed)
    usual = fitted.formula.predictor_columns[:_USUAL_PANELS]
    cases = drawn_cases(rows.weights, _MOST_DOTS, rng)
    design = rows.design.take(cases)
    score = pd.Series(
        ordering_score(predictor, design, rows.n_ranks), name="Linear predictor"
    )
    if predictor.linear_predictor(design) is None:
        score = (score + 1).rename("Expected rank")
    names = usual if variables is None else as_list(variables)
    columns = [column_of(frame.data, name).iloc[frame.rows[cases]] for name in names]
    quantiles = reference_link(predictor).quantile(
        (np.arange(len(cases)) + 0.5) / len(cases)
    )
    drawn = surrogate_residuals(predictor, rows, cases, rng)
    return residuals.plot_residuals(drawn, quantiles, [score, *columns], ax)
