"""Planning a trial with an ordinal outcome: its sample size, or its power."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ordstat.arrays import Floats
from ordstat.errors import LimitError, OptionError, OrdstatWarning, warn
from ordstat.inference.power import TRIALS, TrialDesign
from ordstat.options import DEFAULT_SEED, check_count, check_number, checked
from ordstat.tables.cells import Advice, Note, Number
from ordstat.tables.table import Table

MAX_PATIENTS, MAX_RANKS = 10**9, 200
_TOO_HOPEFUL_BY = 0.01
_ROUNDING = 0.011  # as in 0.33, 0.33 and 0.33


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class TrialPlan(Table):
    """The result of `sample_size` or `power`. It prints and saves as any table does."""

    n: int
    """The patients in both arms together."""
    power: float
    """By Whitehead's formula."""
    simulated_power: float
    """Of the Wilcoxon rank-sum test, in 50,000 simulated trials."""


@checked
def sample_size(
    control: Any,
    odds_ratio: float,
    *,
    power: float = 0.8,
    alpha: float = 0.05,
    ratio: float = 1.0,
    seed: int = DEFAULT_SEED,
) -> TrialPlan:
    """Find how many patients a two-arm trial needs, by Whitehead's formula.

    The answer is checked by simulation. If the formula is too hopeful, as it can be for
    a rare outcome or a small trial, a warning gives the number that is really needed.

    Parameters
    ----------
    control : list of float
        The control arm's probability of each rank, lowest first.
    odds_ratio : float
        The common odds ratio to detect. Above 1, the treatment favours higher ranks.
    power : float
        The chance of detecting it.
    alpha : float
        The level of the two-sided test.
    ratio : float
        The number of treated patients for each control.
    seed : int
        Fixes the simulation.

    Returns
    -------
    TrialPlan
        A table with ``n``, the total in whole patients, ``power`` and ``simulated_power``.

    Examples
    --------
    >>> import ordstat
    >>> ordstat.sample_size([0.2, 0.5, 0.2, 0.1], 2, power=0.9).n
    299
    """
    design = _design(control, odds_ratio, alpha, ratio, seed)
    check_number("power", power, above=alpha, below=1)
    if odds_ratio == 1 or (needed := design.n_for(power)) > MAX_PATIENTS:
        raise LimitError(
            f"With odds_ratio={odds_ratio:g} and these probabilities, the trial would need over "
            f"{MAX_PATIENTS:,} patients. Give the smallest effect that would matter."
        )
    n = max(math.ceil(needed), 2)
    return _plan(design, n, design.power(n, is_finite=False), power)


@checked
def power(
    control: Any,
    odds_ratio: float,
    n: int,
    *,
    alpha: float = 0.05,
    ratio: float = 1.0,
    seed: int = DEFAULT_SEED,
) -> TrialPlan:
    """Find the power of a two-arm trial, by Whitehead's formula.

    The answer is checked by simulation, and a warning says if the formula is too hopeful.

    Parameters
    ----------
    control : list of float
        The control arm's probability of each rank, lowest first.
    odds_ratio : float
        The common odds ratio to detect. Above 1, the treatment favours higher ranks.
    n : int
        The number of patients in both arms together.
    alpha : float
        The level of the two-sided test.
    ratio : float
        The number of treated patients for each control.
    seed : int
        Fixes the simulation.

    Returns
    -------
    TrialPlan
        A table with ``n``, ``power`` and ``simulated_power``.

    Examples
    --------
    >>> import ordstat
    >>> round(ordstat.power([0.2, 0.5, 0.2, 0.1], 2, 200).power, 2)
    0.75
    """
    design = _design(control, odds_ratio, alpha, ratio, seed)
    check_count("n", n, least=2)
    check_number("n", n, below=MAX_PATIENTS + 1)
    return _plan(design, int(n), design.power(n), design.power(n))


def _design(
    control: Any, odds_ratio: float, alpha: float, ratio: float, seed: int
) -> TrialDesign:
    check_number("odds_ratio", odds_ratio, above=0)
    check_number("alpha", alpha, above=0, below=1)
    check_number("ratio", ratio, above=0)
    check_count("seed", seed, least=0)
    return TrialDesign(
        _probabilities(control), float(odds_ratio), float(ratio), alpha, seed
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


def _plan(design: TrialDesign, n: int, found: float, wanted: float) -> TrialPlan:
    simulated, (n_control, n_treated) = design.simulated_power(n), design.arms(n)
    control, treated = (
        ", ".join(f"{p:.3g}" for p in arm) for arm in (design.control, design.treated)
    )
    notes: list[Note] = [
        f"For a two-sided test at the {100 * design.alpha:g}% level, and a common odds ratio "
        f"of {design.odds_ratio:.4g}.",
        f"From the lowest rank, the probabilities are {control} under control, and {treated} "
        "under treatment.",
        f"The simulated power is that of the Wilcoxon rank-sum test in {TRIALS:,} trials.",
    ]
    if simulated < wanted - _TOO_HOPEFUL_BY and wanted > design.alpha:
        message = (
            f"Whitehead's formula is too hopeful here: with {n:,} patients the power in simulated "
            f"trials is {simulated:.3f}, not {found:.3f}. Plan for "
            f"{design.simulated_n(wanted, n):,} patients to reach {wanted:.3f}."
        )
        warn(OrdstatWarning(message))
        notes.append(Advice.after_fact(message))
    counts = {"n": n, "n_control": n_control, "n_treated": n_treated}
    powers = {"power": found, "simulated_power": simulated}
    cells = (
        *(Number(v, "count") for v in counts.values()),
        *map(Number, powers.values()),
    )
    return TrialPlan(
        ("Method", "Patients", "Control", "Treated", "Power", "Simulated power"),
        (("Whitehead (1993)", *cells),),
        title="Sample size and power",
        notes=tuple(notes),
        data=pd.DataFrame([counts | powers]),
        n=n,
        power=found,
        simulated_power=simulated,
    )
