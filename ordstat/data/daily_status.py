"""A made-up trial in intensive care, with each patient's status on each day."""

import numpy as np
import pandas as pd
from scipy import special

STATES = ["Home", "Ward", "ICU", "Ventilated", "Dead"]
_THRESHOLDS = np.array([3.6, 7.8, 11.2, 14.9])
_OF_LAST_STATE = np.array([0.0, 5.6, 9.0, 12.2, np.inf])
_PATIENTS, _DAYS, _DROPOUT, _MISSED = 400, 28, 0.003, 0.03


def daily_status() -> pd.DataFrame:
    """Follow patients from day 0 until they die or drop out. A few visits have no row."""
    rng = np.random.RandomState(7)  # its numbers are the same in every NumPy
    is_treated = np.arange(_PATIENTS) % 2
    age = rng.normal(62, 12, _PATIENTS).round().astype(int)
    state = rng.choice([1, 2, 3], _PATIENTS, p=[0.3, 0.45, 0.25])
    patients = pd.DataFrame(
        {
            "id": np.arange(_PATIENTS) + 1,
            "arm": np.array(["Control", "Drug"])[is_treated],
        }
    ).assign(age=age)
    days, is_followed = (
        [patients.assign(day=0, status=state)],
        np.ones(_PATIENTS, dtype=bool),
    )
    for day in range(1, _DAYS + 1):
        latent = (
            _OF_LAST_STATE[state] - 0.02 * day + 0.015 * (age - 62) - 0.25 * is_treated
        )
        moves, leaves, misses = rng.uniform(size=(3, _PATIENTS))
        is_followed &= (state < len(STATES) - 1) & (leaves > _DROPOUT)
        state = (special.expit(_THRESHOLDS - latent[:, None]) < moves[:, None]).sum(
            axis=1
        )
        is_seen = is_followed & ((misses > _MISSED) | (state == len(STATES) - 1))
        days.append(patients.assign(day=day, status=state)[is_seen])
    return pd.concat(days).sort_values(["id", "day"], ignore_index=True)
