"""The table of a pilot's power, and of the size that a study needs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ordstat.analysis.fitted_analysis import FittedAnalysis
from ordstat.effects.pilot import PilotOfPaths
from ordstat.effects.power import Planned, Simulated
from ordstat.errors import OptionError, UnsupportedError, listed
from ordstat.inference.term_tests import term_label
from ordstat.models.parametric import Parametric
from ordstat.system.options import as_list, check_count, check_number, check_workers
from ordstat.tables.cells import Cell, Number, Span
from ordstat.tables.table import Table

_FEWEST_STUDIES = 20


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class PowerTable(Table):
    """A size and its power. It prints and saves as any table does."""

    n: int
    """The size of the study. If the table has several, it is the last."""
    power: float
    """The share of the simulated studies of that size that were significant."""


def power_table(
    fit: FittedAnalysis,
    term: Any,
    n: Any,
    *,
    power: float,
    effect: Any,
    alpha: float,
    n_studies: int,
    seed: int,
    n_jobs: int | None,
) -> PowerTable:
    fit.require("power", "tests", "rows in memory")
    check_number("alpha", alpha, above=0, below=1)
    check_number("power", power, above=alpha, below=1)
    check_count("simulations", n_studies, least=_FEWEST_STUDIES)
    check_count("seed", seed, least=0)
    check_workers(n_jobs)
    sizes = [] if n is None else as_list(n)
    for size in sizes:
        check_count("n", size, least=2)
    if n is not None and not sizes:
        raise OptionError("n must be a size or a list of sizes.")
    if fit.parametric.undefined is not None and fit.parametric.undefined.any():
        raise UnsupportedError(
            "Some of the pilot's coefficients have no finite estimate, so they cannot stand for "
            "the truth. Heed its warning, and fit again."
        )
    planned = Planned.of(fit, term, effect, alpha, seed)
    results = [planned.simulated(int(size), n_studies, n_jobs) for size in sizes]
    results = results or planned.searched(fit, power, n_studies, n_jobs)[-1:]
    unit = planned.pilot.units.name
    frame = pd.DataFrame(
        {
            "n": each.n,
            "n_rows": each.n_rows,
            "power": each.power,
            "std_error": each.std_error,
            **dict(zip(("conf_low", "conf_high"), each.interval, strict=True)),
            "n_failed": each.n_failed,
            "n_needed": _needed(planned, power, each, each.power),
        }
        for each in results
    )
    body: list[tuple[Cell, ...]] = [
        (
            Number(each.n, "count"),
            *([Number(round(each.n_rows), "count")] if unit else []),
            Number(each.power),
            Number(each.std_error),
            Span(*map(Number, each.interval)),
        )
        for each in results
    ]
    sized = [f"Number of {unit}", "Rows"] if unit else ["Rows"]
    return PowerTable(
        (*sized, "Power", "Simulation error", "95% CI"),
        tuple(body),
        title=f"Power of the test of {term}",
        notes=tuple(_notes(fit, planned, results, power, effect is not None)),
        data=frame,
        n=results[-1].n,
        power=results[-1].power,
    )


def _needed(planned: Planned, power: float, result: Simulated, reached: float) -> float:
    """Scale a simulated size to the wanted power, unless it is too far from that to tell."""
    low, high = result.interval
    if low <= planned.alpha or high == 1:
        return math.nan
    return math.ceil(planned.size_for(power, result.n, reached))


def _notes(
    fit: FittedAnalysis,
    planned: Planned,
    results: list[Simulated],
    power: float,
    is_set: bool,
) -> Iterator[str]:
    pilot, places, truth = planned.pilot, planned.places, planned.pilot.truth.predictor
    assert isinstance(truth, Parametric)
    nearest = min(results, key=lambda each: abs(each.power - power))
    low, high = nearest.interval
    needed = [
        _needed(planned, power, nearest, each) for each in (nearest.power, high, low)
    ]
    if not np.isnan(needed).any():
        yield (
            f"A power of {power:g} needs about {needed[0]:,} (within the simulation's error, "
            f"{needed[1]:,} to {needed[2]:,}). That is scaled from the result for {nearest.n:,}."
        )
    terms = listed(term_label(term, part) for part, term in planned.terms)
    yield (
        f"Each size has {nearest.n_studies:,} simulated studies, analysed as the pilot was, with "
        f"a two-sided Wald test of {terms}{' together' * (len(planned.terms) > 1)} at the "
        f"{100 * planned.alpha:g}% level."
    )
    values = listed(f"{fit.parameter_names[p]} = {truth.values[p]:.3g}" for p in places)
    yield (
        f"The truth is taken to be {values}, with the rest as the pilot then gives it."
        if is_set
        else f"The truth is taken to be the pilot's estimates, with {values}. Their own error "
        "is not allowed for."
    )
    unit = pilot.units.name or "row"
    yield f"Each {unit} of a study has the predictors of one {unit} of the pilot."
    if isinstance(pilot, PilotOfPaths):
        yield (
            f"At each step {pilot.dropout:.1%} of the subjects drop out and {pilot.missed:.1%} "
            "miss the visit, at random."
        )
    elif pilot.correlation is not None:
        yield (
            f"Any two rows of a cluster have the latent correlation {pilot.correlation:.2g}, "
            "as estimated from the pilot."
        )
    elif pilot.truth.formula.random:
        yield "Each study has new random effects."
        if pilot.kept:
            yield f"The groups of {listed(pilot.kept)} stay as many as in the pilot."
    if n_failed := sum(each.n_failed for each in results):
        yield f"In {n_failed:,} of the studies there was no test, which counts as not significant."
