"""The regression half of a summary: the model block, coefficients and thresholds."""

import math
from collections.abc import Iterator

import numpy as np

from ordstat.errors import listed
from ordstat.formula.sample import Sample
from ordstat.levels import Levels
from ordstat.results.estimates import Estimates
from ordstat.tables.cells import Cell, Number, Phrase, PValue, Span
from ordstat.tables.table import Table

_MOST_RANKS_NAMED = 12
_MOST_THRESHOLDS_SHOWN = 199

Fact = tuple[str, Phrase]


def ranks_fact(levels: Levels) -> Fact:
    names = levels.names
    if len(names) <= _MOST_RANKS_NAMED:
        return "Ranks", " < ".join(names)
    return (
        "Ranks",
        f"{' < '.join([*names[:3], '...', *names[-2:]])} ({len(names):,} ranks)",
    )


def rows_fact(sample: Sample) -> Fact:
    is_weighted = (sample.weights != 1).any()
    by_weight = (
        f" by frequency weight in {len(sample.weights):,}" if is_weighted else ""
    )
    total, dropped = (
        Number(n, "count") for n in (sample.weights.sum(), sample.n_dropped)
    )
    reason = " for missing values" if sample.n_dropped else ""
    return "Rows", (total, f"{by_weight} (", dropped, f" dropped{reason})")


def likelihood_facts(statistics: dict[str, float]) -> Iterator[Fact]:
    if not math.isnan(statistics["log_likelihood"]):
        yield "Log-likelihood", (Number(statistics["log_likelihood"], fewer=1),)
        yield "AIC", (Number(statistics["aic"], fewer=1),)
    if not math.isnan(statistics["lr_p_value"]):
        yield "LR test", (PValue(statistics["lr_p_value"]),)


def coefficient_tables(estimates: Estimates) -> Iterator[Table]:
    test, names = estimates.wald(), estimates.names(for_print=True)
    as_odds = estimates.coefficients.are_log_odds
    # Where the search merely stopped, the number means nothing.
    values = np.where(
        np.isnan(test.std_error) & (test.estimate != 0), np.nan, test.estimate
    )

    def estimate(i: int) -> tuple[Cell, ...]:
        error = test.std_error[i]
        return names[i], Number(values[i], error=error), Number(error, error=error)

    @np.errstate(over="ignore")
    def slope(i: int) -> tuple[Cell, ...]:
        ends, error = np.array([test.conf_low[i], test.conf_high[i]]), test.std_error[i]
        tested = (
            *estimate(i),
            Number(test.statistic[i], fewer=1),
            Number(test.p_value[i], "p"),
        )
        if not as_odds:
            return *tested, Span.of(ends[0], ends[1], error)
        odds, (low, high) = np.exp(values[i]), np.exp(ends)
        error = min(odds * error, odds)
        span = Span(Number(low, error=min(error, low)), Number(high, error=error))
        return *tested, Number(odds, error=error), span

    notes: list[Phrase] = [estimates.errors.method] if estimates.errors.method else []
    if references := estimates.trained.recipe.reference_levels():
        pairs = (f"{name} = {level}" for name, level in references.items())
        notes.insert(0, f"Reference levels: {listed(pairs, most=30)}.")
    if estimates.n_slopes:
        odds_header = ("Odds ratio",) if as_odds else ()
        header = (
            "Coefficients",
            "Estimate",
            "Std. error",
            "z",
            "p",
            *odds_header,
            "95% CI",
        )
        yield Table(
            header, tuple(map(slope, range(estimates.n_slopes))), notes=tuple(notes)
        )
    cuts = list(range(estimates.n_slopes, len(names)))
    cut_notes = []
    if len(cuts) > _MOST_THRESHOLDS_SHOWN:
        cut_notes = [f"Ten of {len(cuts):,} thresholds are shown; tidy() has them all."]
        cuts = [cuts[i] for i in np.linspace(0, len(cuts) - 1, 10).astype(int)]
    header = ("Thresholds", "Estimate", "Std. error")
    yield Table(header, tuple(map(estimate, cuts)), notes=tuple(cut_notes))
