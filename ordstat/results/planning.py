"""Planning a trial with an ordinal outcome: its sample size, or its power."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ordstat.effects.trials.power import TRIALS, TrialDesign
from ordstat.errors import LimitError, OptionError
from ordstat.report.power import PowerTable
from ordstat.system.arrays import Floats
from ordstat.system.options import (
    BETTER,
    DEFAULT_SEED,
    Better,
    check_choice,
    check_count,
    check_number,
    checked,
)
from ordstat.tables.cells import Cell, Number

MAX_PATIENTS, MAX_RANKS = 10**9, 200
_ROUNDING = 0.011  # as in 0.33, 0.33 and 0.33


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class TrialPlan(PowerTable):
    """The result of `sample_size` or `power`. It prints and saves as any table does."""

    n: int
    """The patients to enrol, in both arms together."""
    power: float
    """The power of the Wilcoxon rank-sum test with so many patients."""
    whitehead_n: int
    """The patients that Whitehead's formula asks for. From `power`, it is ``n``."""
    whitehead_power: float
    """The power that Whitehead's formula gives for ``whitehead_n`` patients."""

    @property
    def simulated_power(self) -> float:
        """The share of 50,000 simulated trials that were significant, which is ``power``."""
        return self.power


@checked
def sample_size(
    control: Any,
    odds_ratio: float,
    *,
    power: float = 0.8,
    alpha: float = 0.05,
    ratio: float = 1.0,
    better: Better = "higher",
    dropout: float = 0.0,
    seed: int = DEFAULT_SEED,
) -> TrialPlan:
    """Find how many patients a two-arm trial needs.

    The number is found by simulating trials. Whitehead's formula is given beside it, and
    is too hopeful for a rare outcome or a small trial.

    Parameters
    ----------
    control : list of float
        The control arm's probability of each rank, lowest first.
    odds_ratio : float
        The common odds ratio to detect. Above 1, the treatment is a benefit.
    power : float
        The chance of detecting it.
    alpha : float
        The level of the two-sided test.
    ratio : float
        The number of treated patients for each control.
    better : {"higher", "lower"}
        Which ranks are good, as in `Fit.treatment_effects`.
    dropout : float
        The share of the patients whose outcome will be missing. ``n`` includes them.
    seed : int
        Fixes the simulation.

    Returns
    -------
    TrialPlan
        A table with ``n``, the total to enrol, its ``power``, and ``whitehead_n``.

    Examples
    --------
    >>> import ordstat
    >>> plan = ordstat.sample_size([0.2, 0.5, 0.2, 0.1], 2, power=0.9)
    >>> plan.whitehead_n, round(plan.power, 2)
    (299, 0.9)
    """
    design = _design(control, odds_ratio, alpha, ratio, better, dropout, seed)
    check_number("power", power, above=alpha, below=1)
    if odds_ratio == 1 or (needed := design.whitehead_n(power)) > MAX_PATIENTS:
        raise LimitError(
            f"With odds_ratio={odds_ratio:g} and these probabilities, the trial would need over "
            f"{MAX_PATIENTS:,} patients. Give the smallest effect that would matter."
        )
    by_formula = max(math.ceil(needed), 2)
    return _plan(design, better, design.simulated_n(power, by_formula), by_formula)


@checked
def power(
    control: Any,
    odds_ratio: float,
    n: int,
    *,
    alpha: float = 0.05,
    ratio: float = 1.0,
    better: Better = "higher",
    dropout: float = 0.0,
    seed: int = DEFAULT_SEED,
) -> TrialPlan:
    """Find the power of a two-arm trial.

    It is found by simulating trials. Whitehead's formula is given beside it.

    Parameters
    ----------
    control : list of float
        The control arm's probability of each rank, lowest first.
    odds_ratio : float
        The common odds ratio to detect. Above 1, the treatment is a benefit.
    n : int
        The number of patients in both arms together.
    alpha : float
        The level of the two-sided test.
    ratio : float
        The number of treated patients for each control.
    better : {"higher", "lower"}
        Which ranks are good, as in `Fit.treatment_effects`.
    dropout : float
        The share of the patients whose outcome will be missing. ``n`` includes them.
    seed : int
        Fixes the simulation.

    Returns
    -------
    TrialPlan
        A table with ``n``, ``power`` and ``whitehead_power``.

    Examples
    --------
    >>> import ordstat
    >>> round(ordstat.power([0.2, 0.5, 0.2, 0.1], 2, 200).power, 2)
    0.75
    """
    design = _design(control, odds_ratio, alpha, ratio, better, dropout, seed)
    check_count("n", n, least=2)
    check_number("n", n, below=MAX_PATIENTS + 1)
    return _plan(design, better, int(n), int(n))


def _design(
    control: Any,
    odds_ratio: float,
    alpha: float,
    ratio: float,
    better: Better,
    dropout: float,
    seed: int,
) -> TrialDesign:
    check_number("odds_ratio", odds_ratio, above=0)
    check_number("alpha", alpha, above=0, below=1)
    check_number("ratio", ratio, above=0)
    check_count("seed", seed, least=0)
    check_choice("better", better, BETTER)
    check_number("dropout", dropout, least=0, below=1)
    upwards = float(odds_ratio if better == "higher" else 1 / odds_ratio)
    return TrialDesign(
        _probabilities(control), upwards, float(ratio), float(dropout), alpha, seed
    )


def _probabilities(control: Any) -> Floats:
    wanted = (
        "control must list the control arm's probability of each rank, lowest first"
    )
    if isinstance(control, pd.Series) and control.name in ("proportion", "count"):
        is_ordered = control.index.dtype.kind in "iuf" or getattr(
            control.index, "ordered", False
        )
        if not (is_ordered and control.index.is_monotonic_increasing):
            raise OptionError(
                f"{wanted}, but value_counts() does not know the order of the ranks. List them "
                'in order, as list(shares.loc[["low", "middle", "high"]]) does.'
            )
    try:
        values = np.array(
            list(control.values()) if isinstance(control, Mapping) else control,
            dtype=float,
        )
    except (TypeError, ValueError):
        values = np.empty(0)
    if (
        values.ndim != 1
        or not (values >= 0).all()
        or (values > 1 / MAX_PATIENTS).sum() < 2
    ):
        raise OptionError(
            f"{wanted}, such as [0.2, 0.5, 0.3]. None may be negative, and two must be above 0."
        )
    if len(values) > MAX_RANKS:
        raise LimitError(
            f"control has {len(values):,} ranks; the limit is {MAX_RANKS}. Merge neighbours."
        )
    if not abs(values.sum() - 1) <= _ROUNDING:
        raise OptionError(
            f"{wanted}, but these add up to {values.sum():g}. Correct them or, if they are counts "
            "or percentages, divide by their sum."
        )
    return np.asarray(values / values.sum())


def _plan(design: TrialDesign, better: Better, n: int, whitehead_n: int) -> TrialPlan:
    simulated = design.simulated_power(n)
    by_formula = design.whitehead_power(whitehead_n)
    control, treated = (
        ", ".join(f"{p:.3g}" for p in arm) for arm in (design.control, design.treated)
    )
    odds_ratio = design.odds_ratio if better == "higher" else 1 / design.odds_ratio
    notes = [
        f"For a two-sided test at the {100 * design.alpha:g}% level, and a common odds ratio "
        f"of {odds_ratio:.4g} for {better} ranks.",
        f"From the lowest rank, the probabilities are {control} under control, and {treated} "
        "under treatment.",
        f"The simulation is of the Wilcoxon rank-sum test in {TRIALS:,} trials. Whitehead's "
        "formula is an approximation for large trials.",
    ]
    if design.dropout:
        notes.append(
            f"The patients include {100 * design.dropout:g}% whose outcome is missing, "
            "completely at random."
        )

    def row(method: str, size: int, chance: float) -> tuple[Cell, ...]:
        counts = (Number(each, "count") for each in (size, *design.arms(size)))
        return method, *counts, Number(chance)

    record = dict(
        zip(("n", "n_control", "n_treated"), (n, *design.arms(n)), strict=True)
    )
    beside = {"whitehead_n": whitehead_n, "whitehead_power": by_formula}
    powers = {"power": simulated, "simulated_power": simulated}
    return TrialPlan(
        ("Method", "Patients", "Control", "Treated", "Power"),
        (
            row("Simulation", n, simulated),
            row("Whitehead (1993)", whitehead_n, by_formula),
        ),
        title="Sample size and power",
        notes=tuple(notes),
        data=pd.DataFrame([record | powers | beside]),
        n=n,
        power=simulated,
        whitehead_n=whitehead_n,
        whitehead_power=by_formula,
    )
