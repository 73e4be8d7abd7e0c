"""The bias of crossed and three-level models, and how often their intervals cover.

Each subject has a few ratings. Every figure is a percentage: a bias should be near 0, and a
coverage near 95. The whole run takes about half an hour on two cores.
"""

import argparse
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import ordstat
from ordstat.errors import DataError
from ordstat.models import Cumulative

SLOPE, SCHOOL_SD, SCHOOLS = 1.0, 0.5, 20
CUTS = {2: [0.0], 4: [-1.5, 0.0, 1.5]}


@dataclass(frozen=True)
class Design:
    subjects: int
    ratings: int
    others: int
    """The raters or, with three levels, the classes."""
    ranks: int
    sd: float = 2.0
    other_sd: float = 0.5
    is_nested: bool = False
    trials: int = 400

    @property
    def formula(self):
        return "y ~ x + (1 | id) + (1 | other)" + " + (1 | school)" * self.is_nested

    def draw(self, rng):
        subject = np.repeat(np.arange(self.subjects), self.ratings)
        data = pd.DataFrame({"id": subject, "x": rng.normal(size=len(subject))})
        latent = SLOPE * data.x + self.sd * rng.normal(size=self.subjects)[subject]
        if self.is_nested:
            data["other"] = subject * self.others // self.subjects
            data["school"] = subject * SCHOOLS // self.subjects
            latent += SCHOOL_SD * rng.normal(size=SCHOOLS)[data.school]
        else:
            data["other"] = rng.integers(0, self.others, len(data))
        latent += self.other_sd * rng.normal(size=self.others)[data.other]
        latent += rng.logistic(size=len(data))
        return data.assign(y=np.searchsorted(CUTS[self.ranks], latent))


DESIGNS = {
    "600 subjects, 2 of 12 raters, 2 ranks": Design(600, 2, 12, 2),
    "600 subjects, 2 of 12 raters, 4 ranks": Design(600, 2, 12, 4),
    "600 subjects, 2 of 12 raters, 2 ranks, SD 3": Design(600, 2, 12, 2, sd=3),
    "200 subjects, 3 of 40 raters, 4 ranks": Design(200, 3, 40, 4, 2, 1, trials=250),
    "600 subjects in 60 classes, 2 ranks": Design(600, 2, 60, 2, 2, 1, True, 250),
    "300 subjects in 100 classes, 4 ranks": Design(300, 2, 100, 4, 2, 1, True, 250),
    "300 subjects, 3 of 280 raters, 4 ranks": Design(300, 3, 280, 4, 2, 1, trials=100),
}


def trial(design, seed):
    data = design.draw(np.random.default_rng([seed, design.subjects, design.others]))
    with warnings.catch_warnings(action="ignore", category=ordstat.OrdstatWarning):
        try:
            fit = ordstat.fit(design.formula, data)
        except DataError:
            return {"withheld": True}
        laplace = fit.update(model=Cumulative(quadrature=1)).variance_components()
        parts = fit.variance_components().to_frame()
        rows = {
            "SD": (parts.iloc[0], design.sd),
            "second SD": (parts.iloc[1], design.other_sd),
            "slope": (fit.tidy().iloc[0], SLOPE),
            "SD by Laplace": (laplace.to_frame().iloc[0], design.sd),
        }
    figures = {"withheld": parts.conf_low.isna().all()}
    for name, (row, truth) in rows.items():
        figures[f"bias of {name}"] = row.estimate / truth - 1
        if pd.notna(row.conf_low + row.conf_high):
            figures[f"coverage of {name}"] = row.conf_low <= truth <= row.conf_high
    return figures


def rates(design, trials, jobs=1, first_seed=0):
    seeds = range(first_seed, first_seed + trials)
    figures = Parallel(jobs)(delayed(trial)(design, seed) for seed in seeds)
    return 100 * pd.DataFrame(figures).astype(float).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument(
        "--only", default="", help="Run the designs whose name has this."
    )
    options = parser.parse_args()
    for name, design in DESIGNS.items():
        if options.only in name:
            figures = rates(design, options.trials or design.trials, options.jobs)
            line = ", ".join(f"{k} {v:.1f}" for k, v in figures.items())
            print(f"{name}: {line}", flush=True)


if __name__ == "__main__":
    main()
