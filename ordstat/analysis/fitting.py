"""Fitting an analysis, and making another fit of one: updated, or with robust errors."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ordstat.analysis.analysis import Analysis
from ordstat.analysis.estimate import Estimate, StoredResults
from ordstat.analysis.fitted_analysis import FittedAnalysis, Training
from ordstat.analysis.imputing import completed
from ordstat.analysis.job import Job
from ordstat.analysis.leaks import tuning_cuts
from ordstat.analysis.updating import restored, updated, updated_analysis
from ordstat.data.frames import is_partitioned
from ordstat.data.labels import variable_labels
from ordstat.errors import AliasingWarning, OptionError, OrdstatWarning, shown, warn
from ordstat.inference.freeing import terms_to_free
from ordstat.inference.inference import Inference
from ordstat.inference.variance.choice import Robust
from ordstat.interval_rules.calibration import for_groups, has_guarantee
from ordstat.models.fitted_model import Candidate, FittedModel, fit_model
from ordstat.models.likelihood.clustered_curves import design_effects
from ordstat.models.likelihood.linear_fit import LinearFit
from ordstat.models.nested_factors import aliasing_by_nesting
from ordstat.models.parametric import Parametric
from ordstat.models.pooled import diagnoses
from ordstat.notes import Note
from ordstat.resampling.tuning import Choice, first_error
from ordstat.rows.partitions.selection import check_named
from ordstat.rows.range_checks import doubts_about_ranges
from ordstat.rows.rows import Rows

_NOTABLE_DESIGN_EFFECT = 1.25


def fit_analysis(analysis: Analysis) -> FittedAnalysis:
    """Tune, impute, fit and diagnose, and give the warnings."""
    plan, choice = analysis.plan, Choice()
    analysis.cluster_codes(check=True)  # faults show before a long fit
    plan.rule.on_scale(analysis.frame.levels.labels)
    if plan.is_tuned:
        analysis.require("tuning")
        choice = Job.of(analysis).choose(analysis.tuning_splits(analysis.groups))
    if choice.problem:
        fact = "Some fits failed in tuning."
        warn(OrdstatWarning(Note("failed_tuning", fact, first_error(choice.problem))))
    candidate = plan.chosen(choice)
    if candidate.formula.random and plan.rule.needs_tuning:
        are_known = analysis.random == "conditional"
        candidate = replace(candidate, rule=for_groups(candidate.rule, are_known))
    fit = fitted_analysis(
        completed(analysis, candidate), candidate, plan.settings(choice)
    )
    if has_guarantee(plan.rule) and fit.fitted.rule.note:
        warn(OrdstatWarning(fit.fitted.rule.note))
    return fit


def fitted_analysis(
    analysis: Analysis, candidate: Candidate, settings: Mapping[str, Any]
) -> FittedAnalysis:
    """Fit one candidate to rows without gaps, and give the warnings."""
    frame, freeing = analysis.frame, None
    if candidate.formula.chooses_nominal:
        analysis.require("auto")
        recipe, rows, _ = frame.model_rows(candidate.formula, candidate.seed)
        robust = analysis.specification.robust
        terms, freeing = terms_to_free(
            candidate.model, recipe, analysis.with_design(rows), robust
        )
        candidate = replace(candidate, formula=recipe.with_nominal_terms(terms).formula)
    fitted, rows, design = fit_model(candidate, frame, groups=analysis.cluster_codes())
    if analysis.specification.impute:
        fitted = fitted.with_distribution(frame.columns, rows.weights, frame.n_tables)
    fitted = fitted.with_aliases(design)
    problems, meant = diagnoses(fitted.predictor, rows), []
    problems += doubts_about_ranges(frame.response, frame.bounds)
    if fitted.aliases and (
        nesting := aliasing_by_nesting(fitted, pd.DataFrame(dict(frame.columns)))
    ):
        problems = [each for each in problems if not isinstance(each, AliasingWarning)]
        meant.append(AliasingWarning(nesting))
    estimate = Estimate(
        fitted,
        {**settings, **fitted.predictor.chosen},
        [*frame.doubts, *meant, *problems],
        variable_labels(frame.data),
        freeing=freeing,
    )
    training = Training(analysis, analysis.with_design(rows))
    fit = FittedAnalysis(analysis.specification, estimate, training, analysis.cluster)
    # The frame gave its own, and what the user meant needs only the summary's note.
    for warning in fit.warnings[len(frame.doubts) + len(meant) :]:
        warn(warning)
    return fit


def fit_for_tests(
    analysis: Analysis, candidate: Candidate
) -> tuple[FittedModel, Inference]:
    """Fit a model with coefficients to the analysis's rows, with its kind of errors."""
    groups = analysis.cluster_codes()
    fitted, rows, design = fit_model(candidate, analysis.frame, groups=groups)
    assert isinstance(fitted.predictor, Parametric)
    rows, robust = analysis.with_design(rows), analysis.specification.robust
    inference = Inference(fitted.model, fitted.predictor, rows, robust)
    return fitted.with_aliases(design), inference


def updated_fit(
    fit: FittedAnalysis, changes: Mapping[str, Any], caller: Mapping[str, Any]
) -> FittedAnalysis:
    """Fit again, with a user's changes to the specification."""
    specification, formula = fit.specification, fit.fitted.recipe.formula
    if fit.training or "data" not in changes:
        analysis = fit.training_or_sample.analysis
    elif is_partitioned(changes["data"]):
        return fit_analysis(
            updated(
                specification,
                [formula],
                formula.captured,
                changes,
                caller,
                takes_partitions=True,
            )
        )
    else:
        analysis = restored(specification, formula, changes, caller)
    return fit_analysis(
        updated_analysis(analysis, changes, caller, takes_partitions=True)
    )


def with_errors(fit: FittedAnalysis, robust: Robust) -> FittedAnalysis:
    """Return the same estimates with robust errors, and give the warnings about those."""
    if robust.method == "bootstrap":
        fit.require("bootstrap")
    before, rows = fit.training_or_sample
    specification = replace(fit.specification, robust=robust)
    analysis = before.with_specification(specification)
    # Cross-validation depends on the clusters, but not on the kind of errors.
    is_same = np.array_equal(robust.cluster, before.cluster)
    name = shown(robust.cluster) if isinstance(robust.cluster, str) else "..."
    if source := fit.partitions:
        check_named(source.partitions.empty, cluster=robust.cluster)
    elif not is_same and fit.specification.impute:
        raise OptionError(
            "This fit was imputed without knowing of these clusters. To impute and fit with "
            f"them, call update(cluster={name})."
        )
    elif not is_same and tuning_cuts(analysis, fit.fitted.rule, fit.tuning_groups):
        raise OptionError(
            "This fit was tuned or calibrated with rows of a cluster on both sides of a "
            f"split. To do that again with the clusters whole, call update(cluster={name})."
        )
    rows = analysis.with_design(rows, check=True)
    if not is_same and (choice := _chosen_without_clusters(fit, rows)):
        raise OptionError(
            f"This fit chose {choice} without knowing of these clusters. To choose again "
            f"with them, call update(cluster={name})."
        )
    changed = replace(
        fit.with_estimate(results=StoredResults()),
        specification=specification,
        training=Training(analysis, rows),
        maximum=None,
        folds=fit.folds if is_same else {},
    )
    for warning in changed.warnings[len(fit.estimate.diagnoses) :]:
        warn(warning)
    return changed


def _chosen_without_clusters(fit: FittedAnalysis, rows: Rows) -> str:
    """Name what the fit chose that the clusters of these rows would have changed, if anything."""
    predictor = fit.fitted.predictor
    if rows.weighting.cluster is None or not isinstance(predictor, LinearFit):
        return ""
    if "auto" in fit.features:
        return "the terms to free"
    if predictor.smoothing:
        largest = design_effects(rows, predictor.coefficients).max()
        return "a curve's smoothness" if largest > _NOTABLE_DESIGN_EFFECT else ""
    return "its penalty" if predictor.chosen else ""
