"""Writes a saved model of each kind, which every later release must open.

Run it as ``python -m tests.storage.make_fixtures`` for a new format. It leaves the files
that exist as they are.
"""

import json
import warnings

import pandas as pd

import ordstat
from ordstat.data.imputed import mark_imputed
from ordstat.models import Cumulative
from ordstat.models.registry import MODELS
from ordstat.storage.archive import FORMAT
from tests.support import HERE, proportional_odds, with_gaps

RANKS = ["none", "mild", "severe"]
REPLICATES = [f"replicate{k}" for k in range(12)]
LEARNERS = ("gp", "svm", "boosting", "ensemble")


def rows(n, seed):
    table = proportional_odds(n, 3, seed).round(3)
    table["y"] = pd.Categorical.from_codes(table.y - 1, RANKS, ordered=True)
    return table.assign(n=1 + table.index % 2, subject=table.index % 35)


def with_replicates(table):
    kept = (table.n * (table.subject % 12 != k) * 12 / 11 for k in range(12))
    return table.assign(**dict(zip(REPLICATES, kept, strict=True)))


def completed():
    """Not made by impute, whose draws may change."""
    tables = [rows(70, 0) for _ in range(3)]
    for seed, table in enumerate(tables, start=1):
        table.loc[::5, "x"] = rows(70, seed).x
        mark_imputed(
            table, {"filled": ["x"], "sources": table.columns, "known": list(table)}
        )
    return tables


def incomplete():
    return with_gaps(rows(70, 0), "x", "g", "y", share=0.1)


def with_visits(table):
    """Two visits for each of 35 subjects."""
    return table.assign(visit=table.index // 35, last=table.y.shift(35).fillna("mild"))


def with_gaps_in_time(table):
    """Five visits for each of 14 subjects, of whom four skip the day before their last."""
    day = 1 + table.index // 14 + (table.index >= 66)
    last = table.y.shift(14).fillna("mild")
    return table.assign(patient=table.index % 14, day=day, last=last)


def fits():
    data, knots = rows(70, 0), [-0.5, 0.5]  # noqa: F841 (a formula names it)
    found = {name: ordstat.fit("y ~ x + g", data, name) for name in MODELS}
    plain = found["logit"]
    impute = ordstat.Impute(3, predictors="z")
    imputed = plain.update(data=incomplete(), impute=impute)
    by_day = ordstat.Transitions("patient", "day", previous="last")
    found |= {
        "splines": plain.update(
            "y ~ ns(x, 2) + bs(z, knots=knots, degree=1) + poly(u, 2)"
        ),
        "restricted_spline": plain.update("y ~ rcs(x, 3) * C(g, contr.sdif)").robust(
            "subject"
        ),
        "smooth": plain.update("y ~ s(x, k=4) + z"),
        "lasso": plain.update(model=Cumulative(penalty="tune", l1_ratio=1)),
        "automatic": plain.update(nominal="auto"),
        "transforms": plain.update(
            "y ~ scale(x) + I(z - mean(z)) + cut(u, 2) + C(g, Sum) + offset(np.tanh(u))"
        ),
        "patsy": plain.update(
            'y ~ cr(x, df=3, constraints="center") + relevel(g, "b")'
        ),
        "general": plain.update(
            model=Cumulative(thresholds="symmetric"), nominal="~ g", scale="~ z"
        ),
        "clustered": plain.update(sampling_weights="n").robust("subject"),
        "tuned": plain.update(
            grid={"penalty": [0, 5]}, rule=ordstat.FBeta("tune"), weights="n"
        ),
        "calibrated": plain.calibrate(rows(60, 1), ordstat.Coverage(0.8, by_rank=True)),
        "referral": plain.calibrate(
            rows(200, 1), ordstat.Referral(error=0.6, loss="linear")
        ),
        "own_loss": plain.calibrate(
            rows(200, 1),
            ordstat.Referral(budget=0.3, loss=[[0, 1, 2], [2, 0, 1], [5, 2, 0]]),
        ),
        "by_site": plain.calibrate(rows(90, 1), ordstat.Coverage(0.8, by="g")),
        "utility": plain.update(rule=ordstat.Utility([1, 0.7])),
        "no_predictors": plain.update(
            "y ~ 1", model="gp", rule=ordstat.Point("median")
        ),
        "firth": plain.update(model=Cumulative(firth=True), subset="z < 1.5"),
        "mixed": plain.update("y ~ x + (1 | subject) + (1 + z || g)"),
        "quadrature": plain.update(
            "y ~ x + (1 | subject)", model=Cumulative(quadrature=5)
        ),
        "shaped": plain.update(model="stopping", nominal='~ g + by_cut(x, "linear")'),
        "adjacent_mixed": plain.update("y ~ x + (1 | subject)", model="adjacent"),
        "penalised_mixed": plain.update(
            "y ~ x + (1 | subject)", model=Cumulative(penalty=5), scale="~ z"
        ),
        "survey": plain.update(survey=ordstat.Survey("n", clusters="subject")),
        "needed_lone_effect": plain.update(
            "y ~ x + I(subject == 3)", survey=ordstat.Survey("n", clusters="subject")
        ),
        "pooled": plain.update(data=completed()),
        "pooled_mixed": plain.update("y ~ x + (1 | subject)", data=completed()),
        "replicates": plain.update(
            data=with_replicates(data),
            survey=ordstat.Survey("n", replicates=REPLICATES, method="jk1"),
        ),
        "pooled_clustered": plain.update(data=completed(), cluster="subject"),
        "ranges": plain.update(
            "interval(y, top) ~ x + g", data.assign(top=data.y.mask(data.z > 0.5))
        ),
        "transitions": plain.update(
            "y ~ last + x",
            with_visits(data),
            transitions=ordstat.Transitions("subject", "visit", previous="last"),
        ),
        "missed_visits_with_rows": plain.update(
            "y ~ last + day", with_gaps_in_time(data), transitions=by_day
        ),
        "uneven_visits_with_rows": plain.update(
            "y ~ last + I(day - previous(day))",
            with_gaps_in_time(data),
            transitions=by_day,
        ),
        "needed_pooled_continuous": plain.update(
            'I(u + 2 * (y != "none")) ~ x + g', data=completed(), cluster="subject"
        ),
        "with_rows": plain,
        "imputed": imputed,
        "imputed_with_rows": imputed,
        "missing_values": plain.update(
            'y ~ pmax(ifelse(z > 0, x, NA), 0, na.rm=TRUE) + addNA(factor(g, exclude="c"))'
        ),
    }
    with_more = ("clustered", "mixed", "quadrature", "pooled_mixed", "pooled_clustered")
    return found | {f"needed_{name}": found[name] for name in with_more}


def rows_saved(name):
    if name.endswith("with_rows"):
        return True
    return "needed" if name.startswith("needed_") or name in LEARNERS else False


if __name__ == "__main__":
    warnings.simplefilter("ignore", ordstat.OrdstatWarning)
    folder, new = HERE / "storage" / f"format_{FORMAT}", rows(5, 2)
    new = new.assign(last="mild", patient=0, day=range(1, 6))
    folder.mkdir(exist_ok=True)
    record = folder / "expected.json"
    expected = json.loads(record.read_text()) if record.exists() else {}
    for name, fit in fits().items():
        if name in expected:
            continue
        # A slow model is saved with its scores only if it has them.
        summary = fit.summary()
        fit.save(folder / f"{name}.ordstat", rows=rows_saved(name))
        random = "marginal" if "|" in fit.formula and not rows_saved(name) else None
        expected[name] = {
            "random": random,
            "proba": fit.predict_proba(new, random=random).to_numpy().tolist(),
            "n_ranks": fit.predict(new, random=random).n_ranks.tolist(),
            "p_value": fit.tidy().p_value.tolist(),
            "std_error": fit.tidy().std_error.tolist(),
            "summary": str(summary).splitlines(),
        }
    new.to_csv(folder / "new.csv", index=False)
    record.write_text(json.dumps(expected, indent=1) + "\n")
