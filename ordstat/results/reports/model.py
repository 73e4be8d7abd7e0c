"""The regression half of a summary: the model block, coefficients and thresholds."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ordstat.arrays import Ints
from ordstat.errors import OrdstatWarning, listed
from ordstat.formula.sample import Sample
from ordstat.formula.syntax import without_quoting
from ordstat.formula.terms import Formula, one_sided
from ordstat.inference.wald import Wald
from ordstat.levels import Levels
from ordstat.results.estimates import Estimates
from ordstat.tables.cells import Cell, Number, Phrase, PValue, Span
from ordstat.tables.table import Table

_MOST_RANKS_NAMED = 12
_MOST_THRESHOLDS_SHOWN = 199
TESTED_HEADER = ("Estimate", "Std. error", "z", "p")
NOMINAL_SIGN = (
    "A nominal effect is added to its threshold, so a positive one favours lower ranks."
)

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
    sampled = ", with sampling weights" * (sample.sampling is not None)
    return "Rows", (total, f"{by_weight} (", dropped, f" dropped{reason}){sampled}")


def warning_lines(problems: Iterable[OrdstatWarning]) -> list[str]:
    return [f"Warning: {problem}" for problem in problems]


def formula_facts(formula: Formula) -> Iterator[tuple[Fact]]:
    yield (("Formula", formula.label),)
    for part in ("nominal", "scale"):
        if terms := formula.parts[part]:
            yield ((part.capitalize(), without_quoting(one_sided(terms))),)


def likelihood_facts(statistics: dict[str, float]) -> Iterator[Fact]:
    has_aic = not math.isnan(statistics["aic"])
    if not math.isnan(value := statistics["log_likelihood"]):
        yield (
            "Log-likelihood" if has_aic else "Pseudo log-likelihood",
            (Number(value, fewer=1),),
        )
    if has_aic:
        yield "AIC", (Number(statistics["aic"], fewer=1),)
    for name, p in (
        ("LR test", statistics["lr_p_value"]),
        ("Wald test", statistics["wald_p_value"]),
    ):
        if not math.isnan(p):
            yield name, (PValue(p),)


@np.errstate(over="ignore")
def ratio_cells(
    log_ratio: float, error: float, low: float, high: float
) -> tuple[Number, Span]:
    """A ratio and its interval, from their logarithms."""
    ratio, low, high = np.exp([log_ratio, low, high])
    error = min(ratio * error, ratio)
    return Number(ratio, error=error), Span(
        Number(low, error=min(error, low)), Number(high, error=error)
    )


def tested_cells(test: Wald, place: int) -> tuple[Cell, ...]:
    """Under `TESTED_HEADER`."""
    error = test.std_error[place]
    return (
        Number(test.estimate[place], error=error),
        Number(error, error=error),
        Number(test.statistic[place], fewer=1),
        Number(test.p_value[place], "p"),
        Span.of(test.conf_low[place], test.conf_high[place], error),
    )


def interval_heading(alpha: float) -> str:
    return f"{100 * (1 - alpha):.10g}% CI"


def coefficient_tables(estimates: Estimates) -> Iterator[Table]:
    test, fitted, recipe = (
        estimates.printable(),
        estimates.coefficients,
        estimates.trained.recipe,
    )
    columns = {part: recipe.names_of(part, for_print=True) for part in recipe.codings}
    names = [
        p.cut if p.column is None else p.called(columns[p.part][p.column])
        for p in estimates.parameters
    ]
    slopes, cuts, shifts, scales = fitted.places

    def table(
        heading: str, places: Ints, ratio: str, sign: int, notes: Sequence[str]
    ) -> Table:
        rows = []
        for place in places:
            *cells, span = tested_cells(test, place)
            ends = sorted(sign * end[place] for end in (test.conf_low, test.conf_high))
            last = (
                ratio_cells(sign * test.estimate[place], test.std_error[place], *ends)
                if ratio
                else (span,)
            )
            rows.append((names[place], *cells, *last))
        header = (
            heading,
            *TESTED_HEADER,
            *filter(None, [ratio]),
            interval_heading(0.05),
        )
        if not estimates.are_tested:
            kept = (0, 1, 2, 5) if ratio else (0, 1, 2)
            header = tuple(header[c] for c in kept)
            rows = [tuple(row[c] for c in kept) for row in rows]
        return Table(header, tuple(rows), notes=tuple(notes))

    notes = list(filter(None, [estimates.note]))
    if references := recipe.reference_levels():
        pairs = (f"{name} = {level}" for name, level in references.items())
        notes.insert(0, f"Reference levels: {listed(pairs, most=30)}.")
    odds = "Odds ratio" * fitted.are_log_odds
    if len(slopes):
        yield table("Coefficients", slopes, odds, 1, notes)
        notes = []
    if len(shifts):
        as_odds = (
            " The odds ratio, exp(-estimate), is for being above the threshold."
            * bool(odds)
        )
        yield table("Nominal effects", shifts, odds, -1, [NOMINAL_SIGN + as_odds])
    if len(scales):
        yield table("Scale effects", scales, "Scale ratio", 1, [])
    if len(cuts) > _MOST_THRESHOLDS_SHOWN:
        notes.append(f"Ten of {len(cuts):,} thresholds are shown; tidy() has them all.")
        cuts = cuts[np.linspace(0, len(cuts) - 1, 10).astype(int)]
    rows = tuple((names[place], *tested_cells(test, place)[:2]) for place in cuts)
    yield Table(("Thresholds", "Estimate", "Std. error"), rows, notes=tuple(notes))
