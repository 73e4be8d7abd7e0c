"""A model's performance in new rows: measured there, or inferred by the bootstrap."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from ordstat.analysis.analysis import Analysis
from ordstat.analysis.job import Job
from ordstat.inference.variance.bootstrap import resampled
from ordstat.models.fitted_model import Candidate, FittedModel
from ordstat.models.parametric import Parametric
from ordstat.prediction.performance import MEASURES, Bins, Forecast
from ordstat.prediction.pooled_scores import SETTLED
from ordstat.resampling.loop import Record, Study, run_studies
from ordstat.resampling.parts import Split
from ordstat.resampling.schemes import Bootstrap
from ordstat.rows.rows import Weights
from ordstat.system.arrays import Floats
from ordstat.system.progress import with_progress

_MOST_BINS, _ROWS_A_BIN = 8, 25
_LEAST_DEFINED = 0.5  # of the resamples
_DOUBT_OF_OPTIMISM = 1 / 3
"""The correction has an error too, as a share of itself, which the resamples do not show.

Without it, an overfitted model's intervals missed about 10% of the time in simulation.
"""


@dataclass(frozen=True)
class Validation:
    measures: pd.DataFrame
    points: pd.DataFrame
    """The points of the calibration curves."""
    link: str
    """The link on whose scale the calibration slope and intercept are."""
    records: Sequence[Record[Floats]] = ()
    is_out_of_bag: bool = False


def _bins(forecast: Forecast, weighting: Weights) -> Bins:
    count = int(np.clip(weighting.frequency.sum() // _ROWS_A_BIN, 2, _MOST_BINS))
    return Bins.of([forecast.proba], forecast.ranks, weighting.total, count)


def _link(forecast: Forecast) -> str:
    return str(
        (forecast.latent is not None and forecast.fitted.predictor.latent_link)
        or "logit"
    )


def on_new_rows(
    forecast: Forecast, weighting: Weights, resamples: int, alpha: float
) -> Validation:
    """Measure the forecast, with errors from resamples of these rows and the model fixed."""
    rng = np.random.default_rng(forecast.fitted.seed)
    draws = np.full((resamples, len(MEASURES)), np.nan)
    for draw in with_progress(
        draws if weighting.n_units > 1 else (), resamples, "Bootstrap"
    ):
        draw[:] = forecast.measures(resampled(weighting, rng) * weighting.of_one_case)
    bins = _bins(forecast, weighting)
    return Validation(
        _tidy(forecast.measures(weighting.total), draws, weighting.n_units, alpha),
        bins.points(forecast.curves(weighting.total, bins)),
        _link(forecast),
    )


def by_bootstrap(
    analysis: Analysis,
    fitted: FittedModel,
    resamples: int,
    alpha: float,
    n_jobs: int | None,
) -> Validation:
    """Apply Efron's correction for optimism, with any tuning repeated in each resample.

    A flexible model can learn its rows by heart, which that correction underrates. So one
    without coefficients is scored on the rows that each resample left out.
    """
    analysis.require("evaluation")
    frame, candidate = analysis.frame, fitted.candidate
    ranks = frame.bounds.exact("Validation", SETTLED)
    design = frame.design(fitted.formula)[1]
    if analysis.specification.impute:  # the fit's knots came from its completed rows
        design = fitted.design_of(frame.observed_columns)[1]
    design = design.for_new_groups()
    forecast = Forecast.of(fitted, design, ranks)
    bins = _bins(forecast, frame.weighting)
    is_out_of_bag = not isinstance(fitted.predictor, Parametric)
    apparent = _judged(forecast, frame.weighting.total, bins)
    cases = analysis.cases(analysis.groups)
    procedure = Job.of(analysis).measuring(
        partial(_resample, bins=bins, is_out_of_bag=is_out_of_bag)
    )
    study = Study(procedure, Bootstrap(resamples, candidate.seed), cases)
    (records,) = run_studies([study], resamples, n_jobs=n_jobs)
    draws = np.array([np.nan * apparent if r.failure else r.outcome for r in records])
    draws += 0 if is_out_of_bag else apparent
    corrected, size = _where_defined(draws).mean().to_numpy(), len(MEASURES)
    doubt = 0 if is_out_of_bag else _DOUBT_OF_OPTIMISM * (apparent - corrected)[:size]
    n_units = cases.n_units(cases.whole)
    measures = _tidy(corrected[:size], draws[:, :size], n_units, alpha, doubt)
    measures.insert(1, "apparent", _with_somers_d(apparent[:size], -1))
    measures.insert(2, "optimism", measures["apparent"] - measures["estimate"])
    curves = forecast.curves(frame.weighting.total, bins)
    curves[1] = (curves[0] + corrected[size:].reshape(len(bins.cuts), -1)).clip(0, 1)
    points = bins.points(curves)
    return Validation(measures, points, _link(forecast), records, is_out_of_bag)


def _judged(forecast: Forecast, weights: Floats, bins: Bins) -> Floats:
    """Return the measures, then each bin's observed share less its forecast."""
    predicted, observed = forecast.curves(weights, bins)
    return np.append(forecast.measures(weights), observed - predicted)


def _resample(
    job: Job,
    candidate: Candidate,
    split: Split,
    *,
    bins: Bins,
    is_out_of_bag: bool,
) -> Floats:
    """Return the refit's performance out of the bag, or else its loss from resample to sample."""
    frame = job.frame
    fitted, design = job.fit(candidate, split.train)
    forecast = Forecast.of(fitted, design.for_new_groups(), frame.ranks)
    weighting, n_rows = frame.weighting, frame.n_rows
    if is_out_of_bag:
        return _judged(
            forecast, split.test.weights(n_rows) * weighting.of_one_case, bins
        )
    trained = _judged(
        forecast, split.train.weights(n_rows) * weighting.of_one_case, bins
    )
    return _judged(forecast, weighting.total, bins) - trained


def _where_defined(draws: Floats) -> pd.DataFrame:
    """Return the draws, without those of a measure that most resamples leave undefined."""
    return pd.DataFrame(
        np.where(np.isfinite(draws).mean(axis=0) >= _LEAST_DEFINED, draws, np.nan)
    )


def _with_somers_d(values: Floats, plus: float) -> Floats:
    return np.insert(values, 1, 2 * values[0] + plus)


def _tidy(
    estimates: Floats,
    draws: Floats,
    n_units: float,
    alpha: float,
    doubt: Floats | float = 0,
) -> pd.DataFrame:
    """The concordance's interval is made on the logit scale, and that of the RPS on the log."""
    defined, df = _where_defined(draws), max(n_units - 1, 1)
    errors = np.hypot(defined.std().to_numpy() * np.sqrt(n_units / df), doubt)
    counts = defined.count().to_numpy().clip(min=2)
    # An error from few resamples is itself uncertain.
    reach = -special.stdtrit(1 / (1 / df + 1 / (counts - 1)), alpha / 2) * errors
    steps = np.outer([-1, 1], reach * np.sqrt(1 + 1 / counts))
    estimates = np.append(estimates[:1].clip(0, 1), estimates[1:])
    ends, (c, rps) = estimates + steps, estimates[:2]
    with np.errstate(all="ignore"):
        ends[:, 0] = special.expit(special.logit(c) + steps[:, 0] / (c * (1 - c)))
        ends[:, 1] = rps * np.exp(steps[:, 1] / rps)
    ends[:, ~(errors > 0)] = np.nan  # resamples that all agree show no precision
    return pd.DataFrame(
        {
            "measure": [MEASURES[0], "somers_d", *MEASURES[1:]],
            "estimate": _with_somers_d(estimates, -1),
            "std_error": _with_somers_d(errors, 0),
            "p_value": np.nan,
            "conf_low": _with_somers_d(ends[0], -1),
            "conf_high": _with_somers_d(ends[1], -1),
        }
    )
