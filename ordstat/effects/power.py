"""The power of a term's test, and the size that it needs, by simulating and refitting."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed
from scipy import optimize, special

from ordstat.analysis.fitted_analysis import FittedAnalysis
from ordstat.effects.pilot import Pilot, PilotOfPaths, pilot_of
from ordstat.errors import LimitError, OptionError, listed, shown, silenced, suggestion
from ordstat.formula.terms import is_named
from ordstat.inference.inference import Inference
from ordstat.inference.term_tests import Placed, term_label
from ordstat.inference.variance.choice import Robust
from ordstat.models.fitted_model import FittedModel
from ordstat.models.parametric import Parametric
from ordstat.resampling.tuning import attempt
from ordstat.rows.rows import Rows
from ordstat.system.arrays import Floats
from ordstat.system.options import check_number
from ordstat.system.progress import with_progress
from ordstat.system.threads import one_blas_thread

MOST_ROWS = 1_000_000
_A_BATCH, _MOST_ROUNDS, _FEWEST_UNITS = 20, 6, 4


class Simulated(NamedTuple):
    """The studies of one size."""

    n: int
    n_studies: int
    n_significant: int
    n_failed: int
    """Those without a test, which count as not significant."""
    n_rows: float

    @property
    def power(self) -> float:
        return self.n_significant / self.n_studies

    @property
    def std_error(self) -> float:
        return math.sqrt(self.power * (1 - self.power) / self.n_studies)

    @property
    def interval(self) -> tuple[float, float]:
        """Clopper and Pearson's 95% interval of the power."""
        hits, misses = self.n_significant, self.n_studies - self.n_significant
        low = special.betaincinv(hits, misses + 1, 0.025) if hits else 0.0
        high = special.betaincinv(hits + 1, misses, 0.975) if misses else 1.0
        return float(low), float(high)


@dataclass(frozen=True)
class Planned:
    """A test of a pilot's term, to be made in simulated studies."""

    pilot: Pilot | PilotOfPaths
    robust: Robust | None
    terms: list[Placed]
    columns: frozenset[tuple[str, int]]
    """The part and the column of each coefficient that is tested."""
    alpha: float
    seed: int

    @classmethod
    def of(
        cls, fit: FittedAnalysis, term: Any, effect: Any, alpha: float, seed: int
    ) -> "Planned":
        fitted = fit.fitted
        terms, names = _tested_terms(fitted, term)
        columns = frozenset(
            (part, column)
            for part, each in terms
            for column in fitted.recipe.columns_by_term(part)[each]
        )
        places = _places(fit.parametric, columns)
        if not places:
            raise OptionError(
                f"{term} has no coefficient in this fit, as other terms repeat it."
            )
        values = _with_effect(fit, places, effect)
        truth = replace(fitted, predictor=fit.parametric.with_values(values))
        return cls(
            pilot_of(fit, truth, names),
            fit.specification.robust,
            terms,
            columns,
            alpha,
            seed,
        )

    @property
    def places(self) -> list[int]:
        assert isinstance(self.pilot.truth.predictor, Parametric)
        return _places(self.pilot.truth.predictor, self.columns)

    def simulated(self, n: int, n_studies: int, n_jobs: int | None) -> Simulated:
        if (n_rows := n * self.pilot.rows_a_unit) > MOST_ROWS:
            raise LimitError(
                f"A study of n={n:,} would have about {n_rows:,.0f} rows; the limit is "
                f"{MOST_ROWS:,}. If the pilot's effect is too small to matter, give the smallest "
                "that would with effect=."
            )
        batches = [
            range(i, min(i + _A_BATCH, n_studies))
            for i in range(0, n_studies, _A_BATCH)
        ]
        jobs = (delayed(partial(self._tests, n, batch))() for batch in batches)
        results = Parallel(n_jobs, return_as="generator")(jobs)
        p_values, sizes = np.vstack(
            list(with_progress(results, len(batches), f"n = {n:,}"))
        ).T
        hits, failures = (
            int((p_values < self.alpha).sum()),
            int(np.isnan(p_values).sum()),
        )
        return Simulated(n, n_studies, hits, failures, float(sizes.mean()))

    def _tests(self, n: int, studies: range) -> Floats:
        """Return each study's p-value and its number of rows."""
        results = []
        with one_blas_thread(), silenced():
            for study in studies:
                rows = self.pilot.study(n, np.random.default_rng([self.seed, n, study]))
                p_value = attempt(self._p_value, rows)[0] if rows.n_ranks > 1 else None
                results.append((np.nan if p_value is None else p_value, rows.n_rows))
        return np.array(results)

    def _p_value(self, rows: Rows) -> float:
        model = self.pilot.truth.model
        predictor = model.fit(rows)
        assert isinstance(predictor, Parametric)
        variance = Inference(model, predictor, rows, self.robust).variance
        places = _places(predictor, self.columns)
        values, units = predictor.values[places], np.eye(len(predictor.values))[places]
        if len(places) == 1:
            return float(variance.wald(predictor.values).p_value[places[0]])
        return variance.joint(values, units).p_value

    def size_for(self, power: float, n: float, reached: float) -> float:
        """Scale a size that has `reached` some power, as the noncentrality grows with it."""
        if reached <= self.alpha:
            return math.inf
        return n * self._noncentrality(power) / self._noncentrality(reached)

    def _noncentrality(self, power: float) -> float:
        df = len(self.places)
        critical = special.chdtri(df, self.alpha)

        def shortfall(size: float) -> float:
            return float(1 - special.chndtr(critical, df, size) - min(power, 1 - 1e-9))

        return float(optimize.brentq(shortfall, 0, 100 * critical + 1000))

    def searched(
        self, fit: FittedAnalysis, power: float, n_studies: int, n_jobs: int | None
    ) -> list[Simulated]:
        """Simulate sizes until one has the power, to within its error. That one comes last."""
        truth, places = self.pilot.truth.predictor, self.places
        assert isinstance(truth, Parametric)
        values, covariance = (
            truth.values[places],
            fit.covariance.matrix()[np.ix_(places, places)],
        )
        reached = values @ np.linalg.lstsq(covariance, values, rcond=None)[0]
        size = (
            self.pilot.units.counts.sum()
            * self._noncentrality(power)
            / max(reached, 1e-12)
        )
        tried: list[Simulated] = []
        for _ in range(_MOST_ROUNDS):
            n = max(math.ceil(min(size, 1e15)), _FEWEST_UNITS)
            if again := [each for each in tried if each.n == n]:
                return [*(each for each in tried if each.n != n), *again]
            tried.append(last := self.simulated(n, n_studies, n_jobs))
            if abs(last.power - power) <= math.sqrt(power * (1 - power) / n_studies):
                break
            size = float(np.clip(self.size_for(power, n, last.power), n / 3, 3 * n))
        return tried


def _places(predictor: Parametric, columns: frozenset[tuple[str, int]]) -> list[int]:
    return [
        i
        for i, each in enumerate(predictor.parameters)
        if (each.part, each.column) in columns
    ]


def _tested_terms(fitted: FittedModel, name: Any) -> tuple[list[Placed], list[str]]:
    """Return the terms that hold the named term or column, and the columns of that."""
    placed = [
        (part, term) for part, terms in fitted.formula.parts.items() for term in terms
    ]
    if holding := [
        each for each in placed if any(name in node.columns for node in each[1])
    ]:
        return holding, [name]
    for _, term in placed:
        if isinstance(name, str) and is_named(term, name):
            columns = dict.fromkeys(column for node in term for column in node.columns)
            return [each for each in placed if set(term) <= set(each[1])], list(columns)
    known = list(dict.fromkeys(term_label(term) for _, term in placed))
    raise OptionError(
        f"{shown(name)} is not a term of the model.{suggestion(name, known)} Its terms are: "
        f"{listed(known, most=30) or 'none'}."
    )


def _with_effect(fit: FittedAnalysis, places: list[int], effect: Any) -> Floats:
    values, names = fit.parametric.values.copy(), list(fit.parameter_names[places])
    if effect is None:
        return values
    if not isinstance(effect, Mapping) and len(places) == 1:
        effect = {names[0]: effect}
    if not isinstance(effect, Mapping) or not set(effect) <= set(names):
        example = ", ".join(f"{shown(name)}: ..." for name in names[:6])
        raise OptionError(
            f"effect= must name the tested coefficients, as in {{{example}}}."
        )
    wanted = values[places]
    for name, value in effect.items():
        check_number("effect", value)
        wanted[names.index(name)] = value
    # The others follow by one Newton step, or else the result would depend on a column's zero.
    rows = fit.training_in_memory.rows
    covariance = fit.predictor.bread(rows).matrix()[:, places]
    values += (
        covariance @ np.linalg.pinv(covariance[places]) @ (wanted - values[places])
    )
    values[places] = wanted
    if fit.parametric.with_values(values).predict_proba(rows.design).min() < 0:
        raise OptionError(
            "effect= is so far from the pilot's estimate that its thresholds would cross. Give "
            "it on the scale of the coefficients, such as a log odds ratio."
        )
    return values
