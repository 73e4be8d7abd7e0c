"""How often the intervals of a model of transitions miss, and whether `Fit.power` is right.

Patients move between four states and death. The true values come from multiplying out the
true transition matrices. Every figure is a percentage, and a miss rate should be near 5.
The whole run takes about twenty minutes on two cores.
"""

import argparse
import warnings
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special

import ordstat

CUTS, OF_LAST = np.array([2.9, 6.6, 9.8, 13.2]), np.array([0, 4, 7.2, 10.2])
HOME, DEAD = 0, 4
STEPS = ordstat.Transitions("id", "day", absorbing=DEAD)


@dataclass(frozen=True)
class Design:
    patients: int
    days: int = 14
    effect: float = -0.3
    missed: float = 0.0
    dropout: float = 0.0
    """The daily chance of leaving for those at home. The others stay."""
    on_death: float = 0.0
    """What the treatment adds at the last threshold alone."""
    time: str = "day"
    nominal: str | None = None

    def below(self, last, arm, age, day):
        latent = OF_LAST[last] + self.effect * arm + 0.2 * age - 0.03 * day
        cuts = CUTS - np.outer(arm * np.ones(len(age)), [0, 0, 0, self.on_death])
        return special.expit(cuts - latent[:, None])

    def draw(self, rng):
        n = self.patients
        people = pd.DataFrame({"id": range(n), "arm": np.arange(n) % 2})
        people["age"], state = rng.normal(size=n), rng.integers(1, DEAD, n)
        days, is_followed = [people.assign(day=0, y=state)], np.ones(n, dtype=bool)
        for day in range(1, self.days + 1):
            moves, leaves, misses = rng.random((3, n))
            is_followed &= (state != DEAD) & (
                (state != HOME) | (leaves >= self.dropout)
            )
            below = self.below(
                state % DEAD, people.arm.to_numpy(), people.age.to_numpy(), day
            )
            state = (below < moves[:, None]).sum(axis=1)
            is_seen = (misses >= self.missed) | (state == DEAD) | (day == self.days)
            days.append(people.assign(day=day, y=state)[is_followed & is_seen])
        return pd.concat(days, ignore_index=True)

    def occupancy(self, data, arm):
        """By day and state, for these patients."""
        start = data[data.day == 0]
        shares, course = np.eye(DEAD + 1)[start.y], []
        for day in range(1, self.days + 1):
            later = np.outer(shares[:, DEAD], np.eye(DEAD + 1)[DEAD])
            for last in range(DEAD):
                below = self.below(last, arm, start.age.to_numpy(), day)
                later += shares[:, [last]] * np.diff(below, prepend=0, append=1)
            shares = later
            course.append(shares.mean(axis=0))
        return np.array(course)

    def fit(self, data):
        formula = f"y ~ previous(y) + arm + age + {self.time}"
        options = {"levels": range(DEAD + 1), "nominal": self.nominal}
        return ordstat.fit(formula, data, transitions=STEPS, **options)


DESIGNS = {
    "300 patients": Design(300),
    "60 patients": Design(60),
    "No effect": Design(150, effect=0),
    "A quarter of the visits missed": Design(150, missed=0.25),
    "Dropout at home, 10% a day": Design(150, dropout=0.1),
    "A smooth of the day": Design(150, time="s(day, k=5)"),
    "Harm on death alone, freed": Design(300, on_death=0.7, nominal="~ arm"),
    "Harm on death alone, not freed": Design(300, on_death=0.7),
    "Half that harm, not freed": Design(300, on_death=0.35),
}


def misses(row, truth):
    is_known = pd.notna(row.conf_low + row.conf_high)
    return float(not row.conf_low <= truth <= row.conf_high) if is_known else np.nan


def is_contradicted(fit):
    try:
        fit.time_in_state("arm")
    except ordstat.errors.UnsupportedError:
        return True
    return False


def trial(design, seed):
    data = design.draw(np.random.default_rng([seed, design.patients]))
    if DEAD not in data.y.to_numpy():
        return {"dead": np.nan}
    control, treated = (design.occupancy(data, arm) for arm in (0, 1))
    with warnings.catch_warnings(action="ignore", category=ordstat.OrdstatWarning):
        fit = design.fit(data)
        effects = fit.treatment_effects(
            "arm", at_least=DEAD - 1, better="lower"
        ).to_frame()
        is_refused = is_contradicted(fit)
        if is_refused:  # as the refusal says
            fit = fit.update(nominal="~ arm")
        last = fit.occupancy("arm", at={"day": design.days}).to_frame()
        times = fit.time_in_state("arm").to_frame()
    return {
        "home": misses(last.iloc[HOME], control[-1, HOME]),
        "dead": misses(last.iloc[DEAD], control[-1, DEAD]),
        "days at home": misses(times.iloc[HOME], (treated - control)[:, HOME].sum()),
        "days dead": misses(times.iloc[DEAD], (treated - control)[:, DEAD].sum()),
        "survival difference": misses(effects.iloc[0], (control - treated)[-1, DEAD]),
        "Refused": is_refused,
    }


def rates(design, trials, jobs=1, first_seed=0):
    seeds = range(first_seed, first_seed + trials)
    figures = pd.DataFrame(
        Parallel(jobs)(delayed(trial)(design, seed) for seed in seeds)
    )
    figures["No result"] = figures.isna().any(axis=1)
    return 100 * figures.astype(float).mean()


def grouped(rng, groups, size, sd, effect):
    group = np.repeat(np.arange(groups), size)
    data = pd.DataFrame(
        {"id": group, "arm": group % 2, "x": rng.normal(size=len(group))}
    )
    latent = effect * data.arm + data.x + sd * rng.normal(size=groups)[group]
    return data.assign(
        y=np.searchsorted([-1, 0.5, 2], latent + rng.logistic(size=len(data)))
    )


_PATHS = Design(0, days=7, missed=0.1)
# For each kind of study: how to draw one of n units, how to fit it, and the n that is planned.
STUDIES = {
    "adjusted": (
        lambda rng, n: grouped(rng, n, 1, 0, 0.6),
        lambda data: ordstat.fit("y ~ arm + x", data),
        200,
    ),
    "clustered": (
        lambda rng, n: grouped(rng, n, 10, 1, 1),
        lambda data: ordstat.fit("y ~ arm + x", data, cluster="id"),
        30,
    ),
    "mixed": (
        lambda rng, n: grouped(rng, n, 4, 1.5, 1),
        lambda data: ordstat.fit("y ~ arm + x + (1 | id)", data),
        80,
    ),
    "transitions": (
        lambda rng, n: replace(_PATHS, patients=n).draw(rng),
        _PATHS.fit,
        150,
    ),
}


def is_significant(study, seed):
    draw, fit, n = STUDIES[study]
    with warnings.catch_warnings(action="ignore", category=ordstat.OrdstatWarning):
        return fit(draw(np.random.default_rng([seed, n]), n)).pvalues["arm"] < 0.05


def powers(study, trials, jobs=1, larger=200):
    """The power from a pilot so large that it has the truth, and that in real studies."""
    draw, fit, n = STUDIES[study]
    pilot = fit(draw(np.random.default_rng(0), larger * n))
    planned = pilot.power("arm", n, simulations=trials, n_jobs=jobs).power
    real = Parallel(jobs)(
        delayed(is_significant)(study, seed) for seed in range(trials)
    )
    return 100 * planned, 100 * np.mean(real)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument(
        "--only", default="", help="Run the designs whose name has this."
    )
    options = parser.parse_args()
    for name, design in DESIGNS.items():
        if options.only in name:
            figures = rates(design, options.trials, options.jobs)
            line = ", ".join(f"{k} {v:.1f}" for k, v in figures.items())
            print(f"{name}: {line}", flush=True)
    for study in STUDIES:
        if options.only in f"Power, {study}":
            planned, real = powers(study, options.trials, options.jobs)
            print(f"Power, {study}: planned {planned:.1f}, real {real:.1f}", flush=True)


if __name__ == "__main__":
    main()
