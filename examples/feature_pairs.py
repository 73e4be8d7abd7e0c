"""Whether each pair of features recovers the truth in one large sample, or else refuses.

    python examples/feature_pairs.py [--rows 24000] [--jobs 2] [--only FEATURE ...]

Each feature changes both the data and the call, so that a fit which ignored it would be wrong:
the arm is confounded, gaps and weights depend on the outcome, and so on. The true values come
from giving a large population each arm in turn. Errors are given in standard errors.
docs/evidence/accuracy.md has the results.
"""

import argparse
import itertools
import tempfile
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special

import ordstat

FEATURES = (
    *("shaped", "auto", "smooth", "rcs", "lasso", "ranges", "impute", "continuous"),
    *("transitions", "missed visits", "crossed"),
    *("adjacent", "scale", "random", "clusters", "weights", "survey", "partitions"),
)
NEW = FEATURES[:11]
"""The others are tried only beside one of these."""
ALTERNATIVES = [
    {"shaped", "auto"},
    {"smooth", "rcs"},
    {"transitions", "missed visits"},
    {"random", "crossed"},
]
OPTIONS = {
    "shaped": {"nominal": "~ by_cut(arm, 'linear')"},
    "auto": {"nominal": "auto"},
    "impute": {"impute": 5},
    "adjacent": {"model": ordstat.models.Adjacent()},
    "scale": {"scale": "~ arm"},
    "clusters": {"cluster": "group"},
    "weights": {"sampling_weights": "w"},
    "survey": {"survey": ordstat.Survey("w", strata="stratum", clusters="group")},
}
SLOW = [
    {"continuous", other}
    for other in ("auto", "impute", "transitions", "missed visits")
]
QUESTIONS = (
    *("slope", "treatment_effects", "margins", "predictions"),
    *("coverage", "referral", "simulate", "saved_predictions"),
)
SLOPE, DAYS, GROUP_SIZE, N_RATERS = 0.5, 4, 6, 60


def pairs():
    every = map(frozenset, itertools.combinations(FEATURES, 2))
    return [pair for pair in every if pair & set(NEW) and pair not in ALTERNATIVES]


def rows_for(features, n):
    return n // 8 if features in SLOW else n


def name_of(features):
    return " + ".join(sorted(features, key=FEATURES.index))


def has_steps(features):
    return bool(features & {"transitions", "missed visits"})


def has_clusters(features):
    return bool(features & {"clusters", "survey"})


def values_of(features):
    """The outcome's values, from the lowest rank."""
    if "continuous" in features:
        return np.exp(np.linspace(0, 2.5, 60)).round(3)
    return np.arange(1.0, 5)


def people(features, n, rng):
    """The predictors. Both the arm and the outcome follow x."""
    group = np.arange(n) // GROUP_SIZE
    shared, effect, lot = rng.normal(size=(3, group[-1] + 1))[:, group]
    own, z, a, b, c = rng.normal(size=(5, n))
    x, rater = 0.6 * shared + 0.8 * own, rng.integers(N_RATERS, size=n)
    is_curved = features & {"smooth", "rcs"}
    curve = 0.4 * x + 1.2 * (np.sqrt(1 + x**2) - 1.35) if is_curved else 0.8 * x
    if has_clusters(features):  # whole groups are treated
        arm = special.ndtr(lot) < special.expit(0.8 * shared)
    else:
        arm = rng.random(n) < special.expit(0.8 * curve)
    latent = curve + SLOPE * z
    if features & {"random", "crossed"}:
        latent += effect
    if "crossed" in features:
        latent += 0.6 * special.ndtri((rater + 0.5) / N_RATERS)
    table = pd.DataFrame({"id": range(n), "group": group, "rater": rater})
    table = table.assign(stratum=(shared > 0).astype(int), arm=arm.astype(int))
    return table.assign(x=x, z=z, a=a, b=b, c=c, latent=latent)


def next_ranks(features, latent, arm, draws):
    n_cuts = len(values_of(features)) - 1
    along = np.linspace(0, 1, n_cuts)
    effects = 1.3 - 1.6 * along if features & {"shaped", "auto"} else 0.7 + 0 * along
    gaps = 4 * along - 1.7 - np.outer(arm, effects) - latent[:, None]
    if "scale" in features:
        gaps /= np.exp(0.4 * arm)[:, None]
    if "adjacent" in features:
        odds = np.pad(-gaps.cumsum(axis=1) * weakening(features), ((0, 0), (1, 0)))
        below = special.softmax(odds, axis=1).cumsum(axis=1)[:, :-1]
    else:
        below = special.expit(gaps)
    return (below < draws[:, None]).sum(axis=1)


def weakening(features):
    """A slope between adjacent ranks adds up over them all."""
    return 1.5 / (len(values_of(features)) - 1) if "adjacent" in features else 1


def paths(features, table, arm, seed):
    """The ranks by time and person. With transitions, the highest rank is absorbing."""
    rng, n, top = np.random.default_rng(seed), len(table), len(values_of(features)) - 1
    ranks = [rng.integers(top, size=n)]
    for _ in range(DAYS if has_steps(features) else 1):
        scores, latent = rng.normal(size=n), table.latent.to_numpy()
        if has_clusters(features):
            scores = (scores + rng.normal(size=n)[table.group]) / np.sqrt(2)
        if has_steps(features):
            latent = latent + 2.5 * ranks[-1] / top - 1.8
        moved = next_ranks(features, latent, arm, special.ndtr(scores))
        ranks.append(np.where(ranks[-1] == top, top, moved))
    return np.array(ranks)


def complete_sample(features, n, rng):
    table = people(features, n // 2 if has_steps(features) else n, rng)
    ranks = paths(features, table, table.arm.to_numpy(), rng.integers(2**32))
    table = table.drop(columns="latent").assign(last=ranks[-1])
    if not has_steps(features):
        return table.assign(rank=ranks[-1])
    top = len(values_of(features)) - 1
    is_alive = np.vstack([ranks[:1], ranks[:-1]]) < top
    days = (table.assign(day=d, rank=ranks[d])[is_alive[d]] for d in range(DAYS + 1))
    return pd.concat(days, ignore_index=True)


def as_observed(features, data, rng):
    """Lose and coarsen rows in ways that bias a naive fit."""
    values = values_of(features)
    middle, draws = len(values) // 2, rng.random((4, len(data)))
    is_high, is_treated = data["rank"] >= middle, data.arm == 1
    data = data.assign(y=values[data["rank"]], w=1.0)
    is_kept = np.ones(len(data), dtype=bool)
    if features & {"weights", "survey"}:
        data["w"] = np.where((data["last"] >= middle) & is_treated, 2.5, 1.0)
        is_kept &= draws[0][data.id] < 1 / data.w
    if "missed visits" in features:
        is_inner = data.day.between(1, DAYS - 1) & (data.y < values[-1])
        is_kept &= ~(is_inner & (draws[1] < np.where(is_treated, 0.3, 0.1)))
    if "ranges" in features:
        is_coarse = ~is_high & (draws[2] < np.where(is_treated, 0.5, 0.1))
        data["low"] = data.y.mask(is_coarse, values[0])
        data["y"] = data.y.mask(is_coarse, values[middle - 1])
    if "impute" in features:
        lacks_y = draws[3] < 0.4 * (is_treated & (data.z > 0))
        lacks_x = ~lacks_y & (draws[3] > np.where(is_high & is_treated, 0.5, 0.9))
        data = data.assign(y=data.y.mask(lacks_y), x=data.x.mask(lacks_x))
    return data[is_kept].drop(columns=["rank", "last"])


def formula_of(features):
    terms = ["arm", "z", "x"]
    for feature, curve in (("smooth", "s(x)"), ("rcs", "rcs(x, 5)")):
        if feature in features:
            terms[-1] = curve
    if "lasso" in features:
        terms += ["a", "b", "c"]
    if has_steps(features):
        is_long = "continuous" in features
        terms.append("log(as.numeric(previous(y)))" if is_long else "previous(y)")
    if features & {"random", "crossed"}:
        terms.append("(1 | group)")
    if "crossed" in features:
        terms.append("(1 | rater)")
    response = "interval(low, y)" if "ranges" in features else "y"
    return f"{response} ~ {' + '.join(terms)}"


def fit_with(features, data):
    options = {}
    for feature in features:
        options |= OPTIONS.get(feature, {})
    if "lasso" in features:
        model = options.get("model", ordstat.models.Cumulative())
        options["model"] = model.with_options({"penalty": "tune", "l1_ratio": 1})
    if has_steps(features):
        top = values_of(features)[-1]
        options["transitions"] = ordstat.Transitions("id", "day", absorbing=top)
    if "partitions" in features:
        import dask.dataframe

        data = dask.dataframe.from_pandas(data, 2)
    return ordstat.fit(formula_of(features), data, **options)


class Study:
    """One sample and its fit. Each question gives estimates, their errors and the truth."""

    def __init__(self, features, n, seed=0, ignored=None):
        rng = np.random.default_rng([seed, zlib.crc32(name_of(features).encode())])
        self.features, self.n, self.values = features, n, values_of(features)
        self.seed, size = int(rng.integers(2**31)), len(self.values)
        self.bar, self.top = self.values[[size // 4, size - 1 - size // 8]]
        data = as_observed(features, complete_sample(features, n, rng), rng)
        self.fit = fit_with(features - {ignored}, data)
        new = complete_sample(features, n, rng)
        new[["id", "group", "rater"]] += 10**7
        self.new = new.assign(y=self.values[new["rank"]], low=lambda d: d.y, w=1.0)
        everyone = people(features, 16 * n, rng)
        self.by_arm = [
            self.values[
                paths(features, everyone, np.full(len(everyone), arm), self.seed)[-1]
            ]
            for arm in (0, 1)
        ]

    def risk_difference(self, bar):
        return np.mean(self.by_arm[1] >= bar) - np.mean(self.by_arm[0] >= bar)

    def error_of(self, row, spread):
        """After a choice of terms the error is withheld, and a plain fit's stands in."""
        return spread / np.sqrt(self.n) if np.isnan(row.std_error) else row.std_error

    def slope(self):
        tidy, truth = self.fit.tidy(), SLOPE * weakening(self.features)
        for row in tidy[tidy.term.str.endswith("z")].itertuples():
            # If a test has freed it by chance, it is added to each threshold.
            yield (
                row.estimate,
                self.error_of(row, 2),
                truth if row.term == "z" else -truth,
            )

    def treatment_effects(self):
        bars = [self.bar, self.top]
        frame = self.fit.treatment_effects("arm", at_least=bars).to_frame()
        rows = frame[frame.measure.isin(["risk_difference", "mean_difference"])]
        truths = *map(self.risk_difference, bars), np.diff(self.by_arm, axis=0).mean()
        return zip(rows.estimate, rows.std_error, truths, strict=True)

    def margins(self):
        row = self.fit.margins("arm", at_least=self.bar).to_frame().iloc[0]
        yield row.estimate, self.error_of(row, 0.8), self.risk_difference(self.bar)

    def predictions(self, model=None):
        """The chance of reaching a rank against its share, in new rows by arm and size of x."""
        proba = (model or self.fit).predict_proba(self.new)
        risk = proba.loc[:, proba.columns >= self.bar].sum(axis=1, min_count=1)
        residuals = (self.new.y >= self.bar) - risk
        for _, cell in residuals.groupby([self.new.arm, self.new.x.abs() > 1]):
            yield *self.mean_of(cell), 0

    def saved_predictions(self):
        with tempfile.TemporaryDirectory() as folder:
            self.fit.save(Path(folder) / "model", rows="needed")
            return self.predictions(ordstat.load(Path(folder) / "model"))

    def decided(self, rule):
        """Calibrate on half of the new groups, and predict the others."""
        is_spare = self.new.group % 2 == 0
        tested = self.new[~is_spare]
        predicted = (
            self.fit.calibrate(self.new[is_spare], rule).predict(tested).dropna()
        )
        ends = predicted[["lower", "upper"]].astype(float)
        return predicted.assign(
            is_held=tested.y[ends.index].between(ends.lower, ends.upper)
        )

    def coverage(self):
        yield *self.mean_of(self.decided(ordstat.Coverage(0.8)).is_held), 0.8

    def referral(self):
        decided = self.decided(ordstat.Referral(budget=0.3, bar=self.bar))
        yield *self.mean_of(decided.refer), 0.3

    def simulate(self):
        new = self.new
        drawn = self.fit.simulate(new, seed=self.seed).iloc[:, 0].astype(float)
        if has_steps(self.features):
            new = new[new.day == 0]
            drawn = drawn.xs(DAYS, level="day")[new.id].set_axis(new.index)
        gaps = 1.0 * (self.values[new["last"]] >= self.bar) - (drawn >= self.bar)
        for _, of_arm in gaps.groupby(new.arm):
            yield *self.mean_of(of_arm), 0

    def mean_of(self, values):
        """A mean of new rows. Its variance is doubled, for the sample that fitted or calibrated."""
        values = values.dropna().astype(float)
        sums = (values - values.mean()).groupby(self.new.group).sum()
        return values.mean(), np.sqrt(2 * (sums**2).sum()) / len(values)


def answers(features, n, questions=QUESTIONS, **options):
    """A row for each estimate, with its error in standard errors, and one for each refusal."""
    rows = []
    try:
        study = Study(features, n, **options)
    except ordstat.OrdstatError as error:
        rows, questions = [{"question": "fit", "refusal": str(error)}], ()
    for question in questions:
        try:
            for estimate, std_error, truth in getattr(study, question)():
                z = (estimate - truth) / std_error
                rows.append({"question": question, "std_error": std_error, "z": z})
        except ordstat.OrdstatError as error:
            rows.append({"question": question, "refusal": str(error)})
    columns = ["question", "std_error", "z", "refusal"]
    return pd.DataFrame(rows, columns=columns).assign(pair=name_of(features))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=24_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--only", nargs="+", choices=FEATURES, default=())
    given = parser.parse_args()
    chosen = [pair for pair in pairs() if pair >= set(given.only)]
    frames = []
    for frame in Parallel(given.jobs, return_as="generator")(
        delayed(answers)(pair, rows_for(pair, given.rows), seed=given.seed)
        for pair in chosen
    ):
        refused = ", ".join(frame.question[frame.refusal.notna()]) or "nothing"
        largest = frame.z.abs().max()
        print(
            f"{frame.pair[0]}: largest error {largest:.1f}; refused {refused}",
            flush=True,
        )
        frames.append(frame)
    by_question = pd.concat(frames).groupby("question", sort=False)
    summary = by_question.agg(
        pairs=("pair", "nunique"),
        refused=("refusal", "count"),
        estimates=("z", "count"),
        median_error=("std_error", "median"),
        mean=("z", "mean"),
        spread=("z", "std"),
        largest=("z", lambda z: z.abs().max()),
    )
    print(summary.round(3).to_string())


if __name__ == "__main__":
    main()
