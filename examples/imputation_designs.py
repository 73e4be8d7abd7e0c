"""The simulated studies of imputation_tests.py. In each, the gaps depend on the outcome."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import expit

import ordstat

ROWS, CUTS = 600, [-1, 0, 1]
SUBJECTS, VISITS = 200, 3


@dataclass(frozen=True)
class Study:
    draw: Callable
    """From a random generator to the full table and, by column, the flags of its gaps."""
    formula: str
    term: str
    """A coefficient, or "sd" for the standard deviation of the random intercept."""
    truth: float
    options: dict = field(default_factory=dict)
    predictors: tuple = ()

    def tables(self, seed):
        """Return the full table, and the same with gaps."""
        full, gaps = self.draw(np.random.default_rng(seed))
        holed = full.assign(**{name: full[name].mask(gaps[name]) for name in gaps})
        return full, holed


def ranks(latent, rng, spread=1):
    return np.searchsorted(CUTS, latent + spread * rng.logistic(size=len(latent)))


def covariates(rng):
    z = rng.normal(size=ROWS)
    x = 0.4 * z + 0.9 * rng.normal(size=ROWS)
    return pd.DataFrame({"x": x, "z": z, "arm": rng.integers(2, size=ROWS)})


def by_outcome(data, rng):
    """About 40% of the rows, and more of those with a high rank and a high z."""
    return rng.random(len(data)) < expit(-0.5 + 0.5 * (data.y - 1.5) + 0.4 * data.z)


def main_effects(rng):
    data = covariates(rng)
    utility = np.outer(data.z, [0, 0.5, -0.4]) + rng.gumbel(size=(ROWS, 3))
    data["g"] = np.array(list("abc"))[utility.argmax(axis=1)]
    data["y"] = ranks(0.6 * data.x + 0.7 * (data.g == "b") + 0.4 * data.z, rng)
    return data.drop(columns="arm"), {name: by_outcome(data, rng) for name in "xg"}


def quadratic(rng):
    data = covariates(rng).drop(columns="arm")
    data["y"] = ranks(0.3 * data.x + 0.5 * (data.x**2 - 1) + 0.3 * data.z, rng)
    return data, {"x": by_outcome(data, rng)}


def interaction(rng):
    data = covariates(rng)
    data["y"] = ranks(0.3 * (data.x + data.z + data.arm) + 0.8 * data.x * data.arm, rng)
    return data, {"x": by_outcome(data, rng)}


def codes(rng):
    data = covariates(rng)[["z"]].assign(g=rng.integers(1, 4, ROWS))
    data["y"] = ranks((data.g == 2) + 0.3 * data.z, rng)
    return data, {"g": by_outcome(data, rng)}


def two_units(rng):
    z = rng.normal(size=ROWS)
    data = pd.DataFrame({"mg": (100 + 5 * z + 14 * rng.normal(size=ROWS)).round()})
    data = data.assign(z=z, mmol=(data.mg / 18).round(2))
    data["y"] = ranks(0.067 * (data.mg - 100) + 0.3 * z, rng)
    return data, dict.fromkeys(["mg", "mmol"], by_outcome(data, rng))


def scale_effect(rng):
    data = covariates(rng)
    data["y"] = ranks(0.8 * data.x + 0.3 * data.z, rng, np.exp(0.6 * data.arm))
    lacks_x = by_outcome(data, rng)
    return data, {"x": lacks_x}


def nominal_effect(rng):
    data = covariates(rng)
    cuts = np.array(CUTS) + np.outer(data.x.clip(-4, 4), [-0.2, 0, 0.2])
    latent = 0.3 * data.z + rng.logistic(size=ROWS)
    data["y"] = (latent.to_numpy()[:, None] > cuts).sum(axis=1)
    return data.drop(columns="arm"), {"x": by_outcome(data, rng)}


def skewed(rng):
    data = covariates(rng).drop(columns="arm")
    data["x"] = rng.gamma(1.0, np.exp(0.4 * data.z))
    data["y"] = ranks(0.6 * (data.x - 1) + 0.3 * data.z, rng)
    return data, {"x": by_outcome(data, rng)}


def stopping(rng):
    data = covariates(rng)
    latent = 0.3 * (data.x + data.z + data.arm) + 0.8 * data.x * data.arm
    goes_on = latent.to_numpy()[:, None] + rng.logistic(size=(ROWS, 3)) > -0.8
    data["y"] = goes_on.cumprod(axis=1).sum(axis=1)
    return data, {"x": by_outcome(data, rng)}


def survey(rng):
    """The smaller stratum is oversampled, and its slope is 0. A unit has 10 rows."""
    data = covariates(rng).drop(columns="arm").assign(unit=np.arange(ROWS) // 10)
    data["stratum"] = data.unit % 2
    data["w"] = np.where(data.stratum, 1.0, 4.0)
    shift, level = rng.normal(0, 0.6, (2, ROWS // 10))[:, data.unit]
    data["x"] += level
    data["y"] = ranks((1 - data.stratum) * data.x + 0.3 * data.z + shift, rng)
    chance = expit(-0.1 + 0.5 * (data.y - 1.5) - 0.8 * data.stratum)
    return data, {"x": rng.random(ROWS) < chance}


def visits(rng, sd):
    subject = np.repeat(np.arange(SUBJECTS), VISITS)
    week = np.tile(np.arange(VISITS), SUBJECTS)
    data = pd.DataFrame({"id": subject, "week": week, "arm": subject % 2})
    return data, rng.normal(0, sd, SUBJECTS)[subject]


def leaving(data, chance, rng):
    """Flag the visits after one at which the subject chose to leave."""
    leaves = (rng.random(len(data)) < chance).to_numpy().reshape(SUBJECTS, VISITS)
    return np.pad(leaves.cumsum(axis=1)[:, :-1] > 0, [(0, 0), (1, 0)]).ravel()


def random_intercept(rng):
    data, effects = visits(rng, 2)
    data["y"] = ranks(data.arm + 0.3 * data.week - 1 + effects, rng)
    return data, {"y": leaving(data, 0.45 - 0.12 * data.y, rng)}


def dropout(rng):
    """The drug does nothing, but those who take it and do badly leave."""
    data, effects = visits(rng, 2.5)
    data["y"] = ranks(effects, rng)
    gaps = leaving(data, 0.6 * (data.y == 0) * data.arm, rng)
    return data.assign(week=data.week - 2), {"y": gaps}


def subject_level(rng):
    data, effects = visits(rng, 1.5)
    data["x"] = rng.normal(size=SUBJECTS)[data.id]
    data["y"] = ranks(data.x + 0.3 * data.week + effects, rng)
    chance = 0.1 + 0.15 * data.y.groupby(data.id).mean()
    return data.drop(columns="arm"), {
        "x": (rng.random(SUBJECTS) < chance)[data.id].values
    }


def auxiliary(rng):
    """An early measure of the outcome decides who drops out under the drug."""
    data = covariates(rng).drop(columns="x")
    latent = 0.5 * data.arm + 0.3 * data.z + rng.logistic(size=ROWS)
    data = data.assign(y=np.searchsorted(CUTS, latent))
    data["early"] = latent + 1.5 * rng.normal(size=ROWS)
    return data, {"y": rng.random(ROWS) < data.arm * expit(-0.7 * data.early)}


def total(rng):
    """The predictor is the total of five items, each of which has gaps."""
    data = covariates(rng)[["z"]]
    trait = 0.4 * data.z + rng.normal(size=ROWS)
    for item in ITEMS:
        data[item] = ranks(1.5 * trait, rng)
    data["total"] = data[list(ITEMS)].sum(axis=1)
    data["y"] = ranks(0.25 * (data.total - 7.5) + 0.3 * data.z, rng)
    gaps = {item: rng.random(ROWS) < 0.04 + 0.04 * data.y for item in ITEMS}
    return data, gaps | {"total": np.any(list(gaps.values()), axis=0)}


ITEMS = ("q1", "q2", "q3", "q4", "q5")
DESIGN = ordstat.Survey("w", strata="stratum", clusters="unit")
CROSSED = "y ~ x * arm + z"
STUDIES = {
    "main": Study(main_effects, "y ~ x + g + z", "x", 0.6),
    "intercept": Study(random_intercept, "y ~ arm + week + (1 | id)", "sd", 2),
    "quadratic": Study(quadratic, "y ~ x + I(x^2) + z", "I(x^2)", 0.5),
    "interaction": Study(interaction, CROSSED, "x:arm", 0.8),
    "codes": Study(codes, "y ~ factor(g) + z", "factor(g)[T.2]", 1),
    "dropout": Study(dropout, "y ~ arm * week + (1 | id)", "arm", 0),
    "clustered": Study(dropout, "y ~ arm * week", "arm", 0, {"cluster": "id"}),
    "units": Study(two_units, "y ~ mg + z", "mg", 0.067, predictors=("mmol",)),
    "scale": Study(scale_effect, "y ~ x + z", "log scale:arm", 0.6, {"scale": "~ arm"}),
    "skewed": Study(skewed, "y ~ x + z", "x", 0.6),
    # The slope in the population, from a fit to two million rows.
    "survey": Study(survey, "y ~ x + z", "x", 0.7075, {"survey": DESIGN}),
    "nominal": Study(nominal_effect, "y ~ z", "2|3:x", 0.2, {"nominal": "~ x"}),
    "stopping": Study(stopping, CROSSED, "x:arm", 0.8, {"model": "stopping"}),
    "subject": Study(subject_level, "y ~ x + week + (1 | id)", "x", 1),
    "auxiliary": Study(auxiliary, "y ~ arm + z", "arm", 0.5, predictors=("early",)),
    "total": Study(total, "y ~ total + z", "total", 0.25, predictors=ITEMS),
}
