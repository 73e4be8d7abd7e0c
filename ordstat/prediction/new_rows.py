"""Scoring a fit on a table with known ranks, and what the notes say of those rows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ordstat.analysis.fitted_analysis import FittedAnalysis
from ordstat.analysis.held_out import Predictions
from ordstat.analysis.leaks import leaks_between
from ordstat.analysis.random_effects import (
    Random,
    as_asked,
    check_labels,
    check_random,
    crossed_in,
    outermost_in,
    question,
)
from ordstat.analysis.separate_test import check_not_filled_from_response
from ordstat.data.ranks.bounds import Ranks
from ordstat.data.weights import (
    Counts,
    are_fractional,
    look_like_sampling_weights,
    normalised,
    plain_weights,
    read_weights,
)
from ordstat.errors import (
    AliasingWarning,
    DataError,
    DataWarning,
    OptionError,
    OrdstatWarning,
    counted,
    listed,
    option,
    warn,
    warning_lines,
)
from ordstat.formula.design import Design
from ordstat.formula.terms import Formula
from ordstat.interval_rules.calibration import Calibrated
from ordstat.interval_rules.rules import Rule, usual_rule
from ordstat.models.fitted_model import FittedModel
from ordstat.notes import Note
from ordstat.prediction.drift import Drift
from ordstat.prediction.run import Run
from ordstat.resampling.loop import Record
from ordstat.resampling.schemes import Holdout
from ordstat.rows.model_frame import ModelFrame
from ordstat.rows.overlap import are_among, provenance
from ordstat.rows.rows import Weights
from ordstat.rows.transitions.history import are_baselines
from ordstat.system.arrays import Bools, Floats, Ints
from ordstat.tables.cells import Footnote

NOT_CHECKED = "not checked against the training rows"
WITH_TRAINING_ROWS = ("apparent", "partly apparent")
"""Beside "held-out", these are the origins that some scored rows can have."""
_CALIBRATING = "used to calibrate the rule"


def predict_known_rows(
    fit: FittedAnalysis,
    rule: Rule,
    data: pd.DataFrame,
    weights: Any,
    random: Random,
    drift: Drift | None = None,
) -> tuple[Predictions, float, str]:
    """Return the complete rows of `data`, the weight of the others, and their origin."""
    fitted, specification = fit.fitted, fit.specification
    frame = fit.observed.frame.one_table if fit.has_rows_in_memory else None
    check_random(random, [fitted.formula])
    bounds, reach = fitted.response.bounds_and_reach(data)
    has_rank = bounds.low >= 0
    in_fit, sampling = specification.weights, specification.sampled_by
    if frame and frame.subset:
        in_fit, sampling = frame.subset.cut(in_fit), frame.subset.cut(sampling)
    is_doubted = weights is not None and not isinstance(weights, Counts)
    weights = _fits_own_weights(in_fit, frame, data) if weights is None else weights
    counts = read_weights(weights, data)
    sampling = _sampling_weights(sampling, frame, data)
    # The scores are the same either way, but as frequencies these would shrink every error.
    if is_doubted and (
        are_fractional(counts).any()
        or look_like_sampling_weights(
            counts, bounds.strata, has_rank, data, fitted.formula.predictor_columns
        )
    ):
        counts, sampling = (
            np.ones(len(data)),
            counts * (1 if sampling is None else sampling),
        )
    counts = counts if sampling is None else counts * (sampling > 0)
    if fitted.schedule:  # a baseline is no row that could not be scored
        counts = counts * ~are_baselines(fitted.schedule, data)
    scored, drift = np.flatnonzero(has_rank & (counts > 0)), drift or Drift.of(fit)
    table = data.iloc[scored]
    groups, has_group = drift.rows_for(rule, fitted.recipe, table, random)
    if not has_group.all():
        scored, table = scored[has_group], table[has_group]
    complete, design = drift.design_of(fitted, table)
    complete, design = estimable_rows(fitted, complete, design)
    rows = scored[complete]
    if not len(rows):
        raise nothing_to_score()
    if frame is None or data is not frame.data:
        check_labels(design, table, complete, random)
    design = as_asked(design, random)
    if sampling is not None:
        sampling = normalised(sampling[rows], counts[rows])
    predictions = Predictions(
        fitted.long_posteriors(design),
        rows,
        bounds.take(rows),
        Weights(counts[rows], sampling),
        rule,
        fitted.shares,
        tuple(fitted.predictor.doubts(design)),
        None if groups is None else groups[has_group][complete],
        reach=reach and reach.take(rows),
    )
    if frame is None:
        origin = NOT_CHECKED
    elif data is frame.data:
        origin = "apparent"
    else:
        are_both_weighted = weights is not None and in_fit is not None
        origin = provenance(frame, data, counts if are_both_weighted else None)
    calibration = fit.calibration if rule is fitted.rule else None
    # Tables of counts have the same cells, and only a column of weights tells them apart.
    has_array = not isinstance(plain_weights(weights), str | None)
    may_be_calibration = origin not in WITH_TRAINING_ROWS and not has_array
    if may_be_calibration and calibration is not None and are_among(data, calibration):
        origin = _CALIBRATING
    if origin != "apparent":
        check_not_filled_from_response(data, fitted.formula)
    return predictions, float(np.delete(counts, rows).sum()), origin


def estimable_rows(
    fitted: FittedModel, present: Bools, design: Design
) -> tuple[Bools, Design]:
    """Leave out the `present` rows whose prediction rests on a column that was dropped.

    The design may stack several completed tables.
    """
    if not (is_unknown := fitted.unestimable(design)).any():
        return present, design
    is_kept = ~is_unknown.reshape(-1, int(present.sum())).any(axis=0)
    warn(
        AliasingWarning(
            Note(
                "no_prediction",
                f"There is no prediction for {counted((~is_kept).sum(), 'row')}. The training data "
                f"hold nothing like them, so {listed(fitted.aliased())} has no estimate.",
                "To predict them, drop that term.",
            )
        )
    )
    kept = present.copy()
    kept[present] = is_kept
    return kept, design.take(np.flatnonzero(np.resize(is_kept, len(design))))


def _sampling_weights(
    in_fit: Any, frame: ModelFrame | None, data: pd.DataFrame
) -> Floats | None:
    if in_fit is None:
        return None
    if (isinstance(in_fit, str) and in_fit in data) or (
        frame and data.equals(frame.data)
    ):
        return read_weights(in_fit, data, "sampling_weights")
    warn_of_unweighted_rows()
    return None


def warn_of_unweighted_rows() -> None:
    warn(
        DataWarning(
            Note(
                "unweighted_rows",
                "The model has sampling weights but these rows have none, so each counts "
                "once.",
                "To weight them, give them the column of weights that the fit names.",
            )
        )
    )


def nothing_to_score() -> DataError:
    return DataError(
        "No rows can be scored: none has the response and every predictor. "
        "Check the data for missing values, and any filter."
    )


def _fits_own_weights(in_fit: Any, frame: ModelFrame | None, data: pd.DataFrame) -> Any:
    """Return the fit's weights, where they plainly belong to these rows too."""
    if in_fit is None or isinstance(in_fit, str):
        return in_fit if in_fit in data else None
    if frame is None:
        return None
    training = frame.data
    if data is training or data.equals(training):
        return in_fit
    if training.index.is_unique and data.index.isin(training.index).all():
        by_label = (
            in_fit
            if isinstance(in_fit, pd.Series)
            else pd.Series(in_fit, training.index)
        )
        counts = by_label.loc[data.index].to_numpy(float)
        if counts.any() and provenance(frame, data, counts) == "apparent":
            return counts
    if provenance(frame, data) == "apparent":
        raise OptionError(
            "These are training rows, but their weights cannot be found. Pass "
            + option("weights")
            + "."
        )
    return None


def held_out(
    fit: FittedAnalysis, rule: Rule, data: pd.DataFrame, weights: Any, random: Random
) -> Run:
    """Return the rows as the test side of a single split."""
    predictions, dropped, origin = predict_known_rows(fit, rule, data, weights, random)
    n_test = predictions.weighting.frequency.sum()
    leaks = announce_leaks(fit, data, origin)
    return Run(
        [Record(0, 0, fit.nobs, n_test, None, predictions, "")],
        Holdout(),
        groups=clusters_in(data, fit.specification.unit_columns, fit.fitted.formula),
        heading=f"{counted(n_test, 'row')}, {origin}",
        origin=origin,
        caveats=(*caveats_of(dropped, origin), *warning_lines(leaks)),
        question=_question_in(fit.fitted, data.iloc[predictions.rows], random),
        has_training_rows=origin in WITH_TRAINING_ROWS,
    )


def announce_leaks(
    fit: FittedAnalysis, data: pd.DataFrame, origin: str
) -> list[OrdstatWarning]:
    """Warn of clusters that the rows share with earlier ones, unless their origin says more."""
    if origin not in ("held-out", NOT_CHECKED) or not fit.specification.unit_columns:
        return []
    earlier = {}
    if fit.has_rows_in_memory:
        earlier["training"] = fit.observed.frame.data_in_use
    if fit.calibration is not None:
        earlier["calibration"] = fit.calibration
    leaks = list(leaks_between(fit.specification, earlier, data, "testing"))
    for leak in leaks:
        warn(leak)
    return leaks


def warn_of_gaps(doubts: Iterable[OrdstatWarning], dropped: float) -> None:
    for doubt in doubts:
        warn(doubt)
    if dropped:
        warn(
            DataWarning(
                Note(
                    "rows_not_scored",
                    f"The results leave out {counted(dropped, 'row')} with a missing "
                    "response or predictor.",
                    "Drop them first to silence this.",
                )
            )
        )


def caveats_of(dropped: float, origin: str) -> tuple[str, ...]:
    caveats = []
    if dropped:
        caveats.append(
            f"{counted(dropped, 'row')} with missing values could not be scored."
        )
    if origin in WITH_TRAINING_ROWS:
        caveats.append(
            "Apparent scores come from training rows, and flatter the model."
        )
    if origin == _CALIBRATING:
        caveats.append(
            "The rule was made to cover these rows, so its recall on them does not test it."
        )
    return tuple(caveats)


def _question_in(fitted: FittedModel, data: pd.DataFrame, random: Random) -> str:
    """Say what a mixed model's scores on these held-out rows are for."""
    known = {}
    for grouping in fitted.recipe.groupings:
        is_known = (grouping.codes_in(data) >= 0) & (random != "marginal")
        known[grouping.name] = float(is_known.mean())
    return question(known)


def clusters_in(data: pd.DataFrame, names: list[str], formula: Formula) -> Ints | None:
    """Return the clusters of held-out rows, if those have the fit's column."""
    if formula.random:
        return outermost_in(formula, data)
    if not names or not all(name in data for name in names):
        return None
    return (
        data.groupby(names, sort=False, dropna=False, observed=True).ngroup().to_numpy()
    )


@dataclass(frozen=True)
class NewRows:
    """The new rows that can be scored, for a validation or an importance."""

    table: pd.DataFrame
    bounds: Ranks
    weighting: Weights
    run: Run

    def notes(self, method: str, formula: Formula) -> Iterator[Footnote]:
        run, units = self.run, "rows"
        if self.weighting.cluster is not None:
            units = f"rows' {self.weighting.n_units:,} clusters"
        yield (
            f"Measured on {run.heading}. The intervals are from {method} those {units}, with "
            "the model held fixed."
        )
        yield from (
            *run.question_note(),
            *crossed_note(formula, self.table),
            *run.caveats,
        )


def read_new_rows(
    fit: FittedAnalysis,
    data: Any,
    weights: Any,
    random: Random,
    n_jobs: int | None,
) -> NewRows | None:
    """Score `data`. Without it, return None, and the model is to be refitted instead."""
    if data is None:
        check_no_weights(weights)
        return None
    if n_jobs is not None:
        raise OptionError(
            "n_jobs= shares out refits, and with data= there are none. Leave it out."
        )
    fitted, table = fit.fitted, fit.table(data)
    run = held_out(
        fit,
        usual_rule(len(fitted.levels))
        if isinstance(fitted.rule, Calibrated)
        else fitted.rule,
        table,
        weights,
        random,
    )
    (predictions,) = run.outcomes
    warn_of_gaps(predictions.warnings, 0)
    codes = (
        None if run.groups is None else pd.factorize(run.groups[predictions.rows])[0]
    )
    warn_if_clusters_unknown(fit, codes, "the intervals take")
    weighting = replace(predictions.weighting, cluster=codes)
    return NewRows(table.iloc[predictions.rows], predictions.bounds, weighting, run)


def warn_if_clusters_unknown(
    fit: FittedAnalysis, codes: Ints | None, what: str
) -> None:
    survey = fit.specification.survey
    is_grouped = (
        fit.fitted.formula.random
        or fit.specification.cluster is not None
        or (survey and (survey.clusters or survey.replicates))
    )
    if is_grouped and codes is None:
        fact = (
            f"The fit has clusters or groups, but these rows have no column of them, so {what} "
            "them as independent."
        )
        remedy = (
            "If they are not, give both tables that column, and name it in the fit."
        )
        warn(DataWarning(Note("clusters_unknown", fact, remedy)))


def check_no_weights(weights: object) -> None:
    if weights is not None:
        raise OptionError("weights= belongs to held-out rows. Pass data= too.")


def crossed_note(formula: Formula, table: pd.DataFrame) -> Iterator[str]:
    if crossed := listed(crossed_in(formula, table)):
        yield (
            f"The groups of {crossed} cross those that are kept whole. The results and their "
            f"intervals are for these same groups of {crossed}, and not for others."
        )
