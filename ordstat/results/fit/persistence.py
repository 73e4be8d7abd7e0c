"""Between a `Fit` and what a saved model holds."""

from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ordstat.decision.scores import posterior_scores
from ordstat.errors import (
    ConvergenceWarning,
    DataError,
    UnsupportedError,
    counted,
    silenced,
    warn,
)
from ordstat.inference.likelihood import FitStatistics
from ordstat.models.base import Predictor, Training
from ordstat.models.classifier import Classifier
from ordstat.pipeline.problem import Problem, pose
from ordstat.pipeline.training import Trained, training_rows
from ordstat.results.estimates import Estimates
from ordstat.results.fit.checks import Validation
from ordstat.results.reports.intervals import MOST_RANKS_REPORTED
from ordstat.storage.saved import LeftOut, Saved
from ordstat.storage.saving import probe_of, save

if TYPE_CHECKING:
    from ordstat.results.fit.front import Fit


def save_fit(fit: "Fit", path: Path, *, rows: bool) -> None:
    if isinstance(fit.model, Classifier):
        raise UnsupportedError(
            "A scikit-learn classifier cannot be saved without running code to load it. Use one of "
            "ordstat's own models, or pickle the fit."
        )
    if fit._rows is None and not rows:
        return save(path, fit._saved, rows=False)
    problem, trained = fit._problem, fit._trained
    formulas = (problem.formula, *problem.plan.formulas)
    saved = Saved(
        trained,
        dict(problem.arguments),
        problem.robust,
        {
            name: value
            for formula in formulas
            for name, value in formula.captured.items()
        },
        list(map(str, problem.sample.data.columns)),
        dict(fit._hyperparameters),
        fit._estimates.errors if fit._has_coefficients else None,
        fit._diagnoses,
        fit._glance,
        fit.summary(),
        asdict(fit._validation) if len(fit.levels) <= MOST_RANKS_REPORTED else None,
        fit._rows_key,
        _row_sums(trained, problem, fit._fitted.training),
        probe_of(trained, problem.sample),
        list(problem.sample.data.attrs.get("missing", ())),
        np.array_equal(fit._tuning_groups, problem.cluster),
        tuple(fit._calibration_leaks()),
    )
    return save(path, saved, rows=rows)


def restore(fit: "Fit", saved: Saved, data: Any) -> None:
    """Fill in a blank fit. With rows, it can do all that the original could."""
    fit._saved, fit._trained, fit._rows = saved, saved.trained, None
    fit._arguments, fit._robust = saved.arguments, saved.robust
    fit._hyperparameters, fit._diagnoses = saved.hyperparameters, saved.diagnoses
    if saved.robust and saved.is_tuned_by_cluster:
        fit._tuning_groups = saved.robust.cluster
    fit._saved_leaks = saved.calibration_leaks
    fit._glance, fit._own_summary, fit._rows_key = (
        saved.glance,
        saved.summary,
        saved.rows_key,
    )
    fit._statistics = {
        each.name: saved.glance.get(each.name, np.nan) for each in fields(FitStatistics)
    }
    if saved.errors:
        fit._estimates = Estimates(fit._coefficients, saved.trained, saved.errors)
    if saved.validation:
        fit._validation = Validation(**saved.validation)
    data = saved.arguments["data"] if data is None else data
    if isinstance(data, LeftOut):
        return
    predictor = saved.trained.predictor
    with silenced():  # its warnings were given at the first fit
        problem = posed_again(saved, data, {}, saved.trained.response.levels.labels)
    training = training_rows(saved.trained.specification, problem.sample, None)[1]
    _check_same_rows(saved, problem, training)
    # Tests and profiles start from the solver's own state, which a file does not keep.
    refit = fit.model.fit(training) if predictor.coefficients else predictor
    fit._attach(problem, training, refit)
    _check_same_maximum(saved, refit, training)


def _check_same_maximum(saved: Saved, refit: Predictor, training: Training) -> None:
    likelihood, stored = refit.likelihood(training), saved.glance["log_likelihood"]
    if likelihood and abs(likelihood.value - stored) > 1e-3 + 1e-9 * abs(stored):
        warn(
            ConvergenceWarning(
                f"The saved estimates have a log-likelihood of {stored:.3f}, but a fit to "
                f"these rows now finds another maximum, at {likelihood.value:.3f}. Tests "
                "and profiles belong to that one. Call .update() before you report either."
            )
        )


def posed_again(
    saved: Saved, data: Any, changes: Mapping[str, Any], ranks: Any = None
) -> Problem:
    arguments = {**saved.arguments, "data": data}
    arguments |= {
        name: changes[name]
        for name in ("weights", "sampling_weights")
        if name in changes
    }
    cluster = saved.robust and saved.robust.cluster
    for name, value in {**arguments, "clusters": cluster}.items():
        if isinstance(value, LeftOut):
            raise DataError(
                f"The fit's {name} were an array, which was left out with the rows. Fit the model "
                "anew, and name a column or save with rows=True."
            )
    formula = saved.trained.recipe.formula
    posed = pose(
        formula.captured,
        **arguments,
        needs_every_column=formula.needs_every_column,
        known_ranks=ranks,
    )
    return replace(posed, robust=saved.robust)


def _row_sums(trained: Trained, problem: Problem, training: Training) -> list[float]:
    """Figures by which the rows and their clusters can be known again, in any order."""
    losses = np.concatenate(
        [
            posterior_scores(
                trained.predictor.predict_proba(design), training.ranks[rows]
            )["log_loss"]
            for rows, design in training.design.chunks(training.n_ranks)
        ]
    )
    losses *= training.weights
    clusters = problem.cluster_codes()
    by_cluster = (
        losses.sum(keepdims=True) if clusters is None else np.bincount(clusters, losses)
    )
    return [float(losses.sum()), float(by_cluster @ by_cluster)]


def _check_same_rows(saved: Saved, problem: Problem, training: Training) -> None:
    trained, nobs = saved.trained, problem.sample.weights.sum()
    is_alike = (
        np.isclose(nobs, saved.glance["nobs"], rtol=1e-9)
        and training.present_labels == trained.present_labels
        and all(
            part.names == trained.recipe.names_of(name)
            for name, part in training.design.parts.items()
        )
    )
    if not is_alike or not np.allclose(
        _row_sums(trained, problem, training), saved.row_sums, rtol=1e-8, atol=0
    ):
        raise DataError(
            f"These are not the {counted(saved.glance['nobs'], 'row')} that the model "
            "was fitted to. To predict "
            "them, use load(path).predict(data); to refit on them, load(path).update(data=data)."
        )
