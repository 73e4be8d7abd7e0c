"""Predicted risks of reaching one rank, set against what happened: calibration and net benefit."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from ordstat.data.weights import weighted_quantiles
from ordstat.effects.outcomes import scale_scores, threshold_for
from ordstat.errors import DataError, UnsupportedError, counted, shown, silenced
from ordstat.formula.design import Design
from ordstat.formula.restricted_splines import RestrictedSpline
from ordstat.inference.inference import Inference
from ordstat.inference.shares import difference_of_shares, share_of
from ordstat.inference.variance.choice import Robust
from ordstat.interval_rules.long_posteriors import sides_of
from ordstat.models.fitted_model import FittedModel
from ordstat.models.likelihood.regressions import Cumulative
from ordstat.models.parametric import Parametric
from ordstat.prediction.scored_rows import ScoredRows
from ordstat.rows.rows import Rows, Weights
from ordstat.system.arrays import Bools, Floats

_SUREST = 1e-6  # a risk of 0 or 1 has no logit
_FEWEST_EVENTS = 10
_EVENTS_A_KNOT = {5: 300, 4: 50, 3: 0}
_MOST_POINTS, _POINTS_A_CURVE = 8, 100
_ENDS_LEFT_OUT = 0.01  # of the rows, beyond which a curve would rest on next to none


class Risks(NamedTuple):
    risks: Floats
    events: Bools
    weighting: Weights

    @classmethod
    def of(cls, rows: ScoredRows, fitted: FittedModel, at_least: Any) -> "Risks":
        place = event_position(fitted, at_least)
        low, high = rows.bounds
        if (is_unknown := (low < place) & (high >= place)).any():
            raise UnsupportedError(
                f"In {counted(is_unknown.sum(), 'row')}, the range of ranks does not tell "
                f"whether {shown(at_least)} was reached. Pass rows in which that is settled as "
                "data=, or choose another rank."
            )
        sides = np.vstack([sides_of(part, place) for part in rows.parts])
        risks = sides[:, 1].clip(0, 1)
        return cls(risks, low >= place, rows.weighting)

    @property
    def n_events(self) -> float:
        return float(self.weighting.frequency @ self.events)


def event_position(fitted: FittedModel, at_least: Any) -> int:
    """Return where on the whole scale the event begins, which the model must be able to predict."""
    threshold_for(fitted, at_least, 1)
    levels = fitted.levels
    if (label := levels.label_of(at_least)) in levels.labels:
        return levels.labels.index(label)
    return int(np.searchsorted(scale_scores(levels), at_least))


def net_benefits(
    rows: Risks, thresholds: Sequence[float], alpha: float
) -> pd.DataFrame:
    """Tabulate Vickers and Elkin's (2006) net benefit of acting on a risk at each threshold."""
    risks, events, weighting = rows
    prevalence, points = np.average(events, weights=weighting.total), []
    for threshold in thresholds:
        is_treated, odds = risks >= threshold, threshold / (1 - threshold)
        benefit = difference_of_shares(
            is_treated & events, is_treated & ~events, odds, weighting, alpha
        )
        points.append(
            {
                "threshold": threshold,
                "treated": np.average(is_treated, weights=weighting.total),
                **benefit,
                "treat_all": prevalence - odds * (1 - prevalence),
            }
        )
    frame = pd.DataFrame(points)
    frame.insert(4, "p_value", np.nan)
    return frame


def calibration_curve(rows: Risks, alpha: float) -> tuple[pd.DataFrame, bool]:
    """Return the observed share by ``risk``, and whether that is a smooth curve or a few points.

    The curve is a logistic regression on a restricted cubic spline of the risk's logit.
    """
    risks, events, weighting = rows
    if len(distinct := np.unique(risks.round(10))) <= _MOST_POINTS:
        groups = (np.flatnonzero(risks.round(10) == risk) for risk in distinct)
        shares = [share_of(1.0 * events[g], weighting.take(g), alpha) for g in groups]
        return pd.DataFrame(shares).assign(risk=distinct), False
    n_rarer = min(rows.n_events, weighting.frequency.sum() - rows.n_events)
    if n_rarer < _FEWEST_EVENTS:
        raise DataError(
            f"A smooth calibration curve needs {_FEWEST_EVENTS} rows on each side of the rank, "
            f"but one side has {n_rarer:,.12g}. Choose a commoner rank, or pass more rows."
        )
    logits = special.logit(risks.clip(_SUREST, 1 - _SUREST))
    ends = weighted_quantiles(
        risks, weighting.frequency, [_ENDS_LEFT_OUT, 1 - _ENDS_LEFT_OUT]
    )
    low, high = ends.clip(_SUREST, 1 - _SUREST)
    grid = np.linspace(low, high, _POINTS_A_CURVE)
    for count in [n for n, least in _EVENTS_A_KNOT.items() if n_rarer >= least] + [0]:
        columns, at_grid = _bases(logits, special.logit(grid), weighting, count)
        if (curve := _smoothed(columns, at_grid, rows, alpha)) is not None:
            return curve.assign(risk=grid), True
    raise DataError(
        "The risks separate these rows perfectly, so no calibration curve can be fitted. "
        "Leave out at_least= to draw the observed shares in bins."
    )


def _bases(
    logits: Floats, grid: Floats, weighting: Weights, n_knots: int
) -> tuple[Floats, Floats]:
    """Return a spline's columns in the rows and on the grid. Without knots, it is a line."""
    shares = np.linspace(0.05, 0.95, n_knots)
    knots = np.unique(weighted_quantiles(logits, weighting.frequency, shares))
    if len(knots) < 3:
        return logits[:, None], grid[:, None]
    spline = RestrictedSpline(weighting.frequency, logits, knots)
    return spline(pd.Series(logits)), spline(pd.Series(grid))


def _smoothed(
    columns: Floats, at_grid: Floats, risks: Risks, alpha: float
) -> pd.DataFrame | None:
    """Return the fitted shares on the grid with their band, unless the fit has no maximum."""
    design = Design(columns, tuple(map(str, range(columns.shape[1]))))
    rows, model = (
        Rows.of(design, risks.events.astype(np.intp), risks.weighting, (0, 1)),
        Cumulative(),
    )
    with silenced():
        predictor = model.fit(rows)
    assert isinstance(predictor, Parametric)
    if predictor.problems:
        return None
    has_design = (
        risks.weighting.cluster is not None or risks.weighting.sampling is not None
    )
    variance = Inference(
        model, predictor, rows, Robust() if has_design else None
    ).variance
    gradient = np.column_stack([at_grid, -np.ones(len(at_grid))])
    test = variance.wald(gradient @ predictor.values, gradient, alpha)
    logits = pd.DataFrame(test.columns())[["estimate", "conf_low", "conf_high"]]
    return pd.DataFrame(special.expit(logits))
