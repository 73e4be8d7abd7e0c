"""Calibrating a fit's rule on held-out rows."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ordstat.analysis.estimate import StoredResults
from ordstat.analysis.fitted_analysis import FittedAnalysis, Training
from ordstat.analysis.held_out import Predictions
from ordstat.analysis.imputing import completed
from ordstat.analysis.random_effects import Random, are_of_known_groups
from ordstat.analysis.updating import refitted, with_rule
from ordstat.data.frames import as_frame
from ordstat.errors import (
    DataError,
    OptionError,
    OrdstatError,
    OrdstatWarning,
    UnsupportedError,
    warn,
)
from ordstat.interval_rules.calibration import Calibratable, CalibrationRows, for_groups
from ordstat.interval_rules.coverage import Coverage
from ordstat.interval_rules.rules import Rule, as_rule
from ordstat.interval_rules.scores import log_losses
from ordstat.notes import Note, Wording
from ordstat.prediction.drift import Drift
from ordstat.prediction.new_rows import (
    NOT_CHECKED,
    WITH_TRAINING_ROWS,
    clusters_in,
    predict_known_rows,
    warn_if_clusters_unknown,
    warn_of_gaps,
)
from ordstat.rows.model_frame import digest_of, key_of
from ordstat.rows.subset import read_subset


def calibrated(
    fit: FittedAnalysis,
    data: Any,
    given: Rule | None,
    weights: Any,
    random: Random,
    drift: Drift,
) -> FittedAnalysis:
    """Return the same estimates with a calibrated rule, and warn of shared clusters."""
    usual = fit.asked_rule if isinstance(fit.asked_rule, Calibratable) else Coverage()
    if not isinstance(rule := as_rule(given, usual).uncalibrated, Calibratable):
        raise OptionError(
            "calibrate() takes a rule such as "
            + Wording("ordstat.Coverage(0.9)", "--rule coverage=0.9")
            + " or "
            + Wording("ordstat.Referral(error=0.05)", "--rule error=0.05")
            + "."
        )
    fit.require("calibration")
    if rule.has_guarantee:
        fit.require("guarantee")
    table = fit.table(data)
    predictions, dropped, origin = predict_known_rows(
        fit, rule, table, weights, random, drift
    )
    warn_of_gaps(predictions.warnings, 0 if data is None else dropped)
    is_checked = origin != NOT_CHECKED
    if origin in WITH_TRAINING_ROWS or (
        not is_checked and _are_training(fit, table, predictions)
    ):
        raise DataError(
            "These rows include training rows, so they would guarantee nothing. "
            "Calibrate on rows that the model was not fitted to."
        )
    ready = _set_on(fit, rule, predictions, table.iloc[predictions.rows], random)
    for note in (ready.note, getattr(ready, "small_groups", None)):
        if note and note.code in ("all_referred", "groups_too_small"):
            warn(OrdstatWarning(note))
    settings = {k: v for k, v in fit.estimate.hyperparameters.items() if k != "beta"}
    changed = _with_rule_asked(fit, rule).with_estimate(
        fitted=fit.fitted.with_rule(ready),
        hyperparameters=settings,
        calibration_leaks=(),
        is_calibration_checked=is_checked,
    )
    changed = replace(
        changed, calibration=fit.spelt(as_frame(data, copy=True)), folds={}
    )
    for leak in changed.calibration_leaks:
        warn(leak)
    return changed


def _set_on(
    fit: FittedAnalysis,
    rule: Calibratable,
    predictions: Predictions,
    table: pd.DataFrame,
    random: Random,
) -> Rule:
    fitted, are_known = fit.fitted, None
    if fitted.formula.random:
        flags = are_of_known_groups(fitted.recipe, table, random)
        are_known = bool(flags[0]) if flags.all() == flags.any() else None
    if rule.has_guarantee:
        if np.ptp(predictions.weighting.of_one_case):
            raise UnsupportedError(
                "These weights look like sampling weights, under which no guarantee holds. If "
                "they are frequencies, pass "
                + Wording("weights=ordstat.Counts(...)", "--counts")
                + "."
            )
        clusters = clusters_in(table, fit.specification.unit_columns, fitted.formula)
        warn_if_clusters_unknown(fit, clusters, "the guarantee takes")
        # Later rows of known groups are no further from these than these are from each other.
        predictions = replace(predictions, clusters=None if are_known else clusters)
    rows = CalibrationRows.of([predictions])
    return for_groups(
        rule.calibrated(rows, fitted.levels.labels, is_held_out=True), are_known
    )


def _are_training(
    fit: FittedAnalysis, table: pd.DataFrame, predictions: Predictions
) -> bool:
    """Without the training rows at hand, only all of them together can be known again.

    The file has their total log loss, and a digest of their ranks, weights and index.
    """
    inside = np.ones(len(table), dtype=bool)
    if isinstance(subset := fit.specification.subset, str):
        name, formula = fit.specification.weights, fit.fitted.formula
        is_weighed = formula.weighs_subset and isinstance(name, str) and name in table
        counts = name if is_weighed else None
        with suppress(OrdstatError):  # new rows need not have the subset's columns
            inside = read_subset(subset, table, formula.captured, counts).is_inside
    used = inside[predictions.rows]
    weights, ranks = predictions.weights[used], predictions.bounds.take(used)
    loss = weights @ log_losses(predictions.posteriors[used], ranks)
    m = fit.variance.sampling.n_tables if fit.has_coefficients else 1
    digest = m * digest_of(ranks, weights / m, table.index[predictions.rows[used]])
    is_same_loss = np.isclose(loss, fit.row_sums[0], rtol=1e-9, atol=0)
    return bool(is_same_loss) or key_of(digest) == fit.rows_key


def _with_rule_asked(fit: FittedAnalysis, rule: Rule) -> FittedAnalysis:
    """Change the specification, and forget the results that depended on the old rule."""
    specification, training = with_rule(fit.specification, rule), fit.training
    if training is None:
        description = fit.stored.description
        assert description
        # Any clusters that were shared were those of the earlier calibration rows.
        notes = (
            note
            for note in description.notes
            if not (isinstance(note, Note) and note.code == "clusters_on_both_sides")
        )
        description = replace(description, notes=tuple(notes))
        results = replace(
            fit.stored, description=description, scores=None, validation=None
        )
        return replace(fit.with_estimate(results=results), specification=specification)
    analysis = refitted(training.analysis, specification)
    analysis = completed(analysis, fit.fitted.candidate, training.analysis.chains)
    return replace(
        fit.with_estimate(results=StoredResults()),
        specification=analysis.specification,
        training=Training(analysis, training.rows),
        maximum=None,
    )
