"""Daily states from a known chain, with its sums written out without ordstat's code."""

from functools import cache

import numpy as np
import pandas as pd
from scipy import special

import ordstat

DEAD = 4
STEPS = ordstat.Transitions("id", "day", absorbing=DEAD)
FORMULA = "y ~ previous(y) + arm + day + age"
TRUTH = np.array([2.5, 4.5, -0.5, -0.05, 0.4, 1.0, 3.6, 6.4])
"""In the order of FORMULA's parameters."""


def matrices(values, arm, day, age):
    """By subject, the chances of moving from each of the four states to each."""
    latent = np.atleast_1d(values[2] * arm + values[3] * day + values[4] * age)
    latent = latent[:, None] + [0, *values[:2]]
    moves = np.diff(special.expit(values[5:] - latent[..., None]), prepend=0, append=1)
    return np.concatenate([moves, np.tile([0, 0, 0, 1.0], (len(moves), 1, 1))], axis=1)


def daily(n=120, days=6, missed=0.0, seed=0, on_death=0.0):
    """Day 0 is the baseline. The rows stop at death, which is never missed."""
    rng = np.random.default_rng(seed)
    people = pd.DataFrame(
        {"id": range(n), "arm": np.arange(n) % 2, "age": rng.normal(size=n)}
    )
    state = rng.integers(0, 3, n)
    tables = [people.assign(day=0, y=state + 1)]
    for day in range(1, days + 1):
        proba = matrices(TRUTH, people.arm, day, people.age)[np.arange(n), state]
        if on_death:  # the arm raises the odds at the last threshold alone
            raised = special.expit(special.logit(proba[:, 3]) + on_death * people.arm)
            proba[:, 2:] += np.outer(raised - proba[:, 3], [-1, 1])
        last, state = state, (proba.cumsum(axis=1) < rng.random((n, 1))).sum(axis=1)
        is_seen = (last < 3) & ((rng.random(n) >= missed) | (state == 3))
        tables.append(people.assign(day=day, y=state + 1)[is_seen])
    return pd.concat(tables).sort_values(["id", "day"], ignore_index=True)


def with_previous(data):
    """The same table with a column of the last states that were seen, and without day 0."""
    return data.assign(last=data.groupby("id").y.shift()).query("day > 0")


def log_probabilities(values, data):
    """By subject. Nobody died at a missed visit."""
    last = data.groupby("id")[["day", "y"]].shift()
    rows, last = data[last.day.notna()], last.dropna().astype(int)
    chances = np.eye(4)[last.y - 1]
    for day in range(1, data.day.max() + 1):
        moved = np.einsum(
            "na,nab->nb", chances, matrices(values, rows.arm, day, rows.age)
        )
        moved[(day < rows.day), 3] = 0
        chances = np.where(
            ((last.day < day) & (day <= rows.day)).to_numpy()[:, None], moved, chances
        )
    return np.bincount(rows.id, np.log(chances[np.arange(len(rows)), rows.y - 1]))


def course(values, start, days):
    """By day, subject and state, from rows with a state on one and the same day."""
    chances, by_day = np.eye(4)[start.y - 1], []
    for day in range(start.day.iloc[0] + 1, days + 1):
        chances = np.einsum(
            "na,nab->nb", chances, matrices(values, start.arm, day, start.age)
        )
        by_day.append(chances)
    return np.array(by_day)


@cache
def fitted(missed=0.0):
    return ordstat.fit(FORMULA, daily(missed=missed), transitions=STEPS)
