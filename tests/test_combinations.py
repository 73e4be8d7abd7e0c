"""Each pair of features works or refuses, as the table in the manual says."""

import json
import runpy
import shlex
from functools import cache, partial

import numpy as np
import pytest

import ordstat
from ordstat.errors import OrdstatError
from ordstat.models import Cumulative
from ordstat.sklearn import IntervalClassifier
from tests.support import HERE, assert_close, expanded, grouped, said, with_gaps

pytestmark = pytest.mark.slow
dd = pytest.importorskip("dask.dataframe")

RNG = np.random.default_rng(0)
DATA = grouped(24, 5, ranks=3)[["y", "x", "t", "arm", "id"]].assign(
    n=RNG.integers(1, 3, 120), w=RNG.uniform(1, 3, 120), stratum=lambda d: d.index // 60
)
DATA["high"] = DATA.y.mask((DATA.index % 4 == 0) & (DATA.y == 2), 3)
GAPS = with_gaps(DATA, "t", share=0.1)
DATA["subject"], DATA["visit"] = 2 * DATA.id + DATA.t // 3, DATA.t % 3

# Each feature's arguments of fit, and its flags.
MODELS = {
    "Adjacent, sequential": [
        ({"model": m}, f"--model {m}") for m in ("adjacent", "stopping")
    ],
    "Multinomial": [({"model": "multinomial"}, "--model multinomial")],
    "Firth": [({"model": Cumulative(firth=True)}, "--firth")],
    "Ridge": [({"model": Cumulative(penalty=5)}, "--penalty 5")],
    "Lasso": [
        ({"model": Cumulative(penalty=2, l1_ratio=1)}, "--penalty 2 --l1-ratio 1")
    ],
    "mord": [({"model": "all_threshold"}, "--model all_threshold")],
    "Learners": [({"model": "gp"}, "--model gp")],
}
FEATURES = {
    "Nominal": [({"nominal": "arm"}, "--nominal arm")],
    "Scale": [({"scale": "x"}, "--scale x")],
    "Smooths": [({"smooth": "s(exp(x), k=4)"}, "")],
    "Weights": [({"weights": "n"}, "--weights n")],
    "Sampling weights": [({"sampling_weights": "w"}, "--sampling-weights w")],
    "Clusters": [({"cluster": "id"}, "--cluster id")],
    "Survey": [
        (
            {"survey": ordstat.Survey("w", strata="stratum")},
            "--sampling-weights w --strata stratum",
        )
    ],
    "Imputation": [({"impute": ordstat.Impute(3, predictors=".")}, "--impute 3")],
    "Completed tables": [({"imputed": True}, None)],
    "Random terms": [({"formula": "y ~ x + t + (1 | id)"}, "")],
    "Ranges": [({"response": "interval(y, high)"}, "")],
    "Transitions": [
        (
            {"transitions": ordstat.Transitions("subject", "visit")},
            "--subject subject --time visit",
        )
    ],
    "Partitions": [({"partitioned": True}, "")],
}


def cells():
    page = (HERE.parent / "docs" / "combinations.md").read_text(encoding="utf-8")
    lines = page.split("\n\n")[2].splitlines()
    header, _, *rows = (
        [cell.strip() for cell in line.split("|")[1:-1]] for line in lines
    )
    for name, *answers in rows:
        for column, answer in zip(header[1:], answers, strict=True):
            if answer:
                yield name, column, answer == "Yes"


@cache
def imputed():
    data = GAPS.astype({"id": "category"})  # so that the tables serve for its groups
    return said(lambda: ordstat.impute(data, m=3, predictors=list(data)))[0]


def formula_of(options):
    terms = options.get("formula", "y ~ x + t")[1:]
    terms += " + previous(y)" if "transitions" in options else ""
    return options.get("response", "y") + terms.replace("x", options.get("smooth", "x"))


def fitted(options, data=DATA):
    options = {**options, "formula": formula_of(options)}
    options.pop("response", None)
    options.pop("smooth", None)
    tables = list(imputed()) if options.pop("imputed", False) else None
    if "impute" in options:
        data = GAPS
    if options.pop("partitioned", False):
        tables = tables and [dd.from_pandas(table, 2) for table in tables]
        data = dd.from_pandas(data, 2)
    return said(lambda: ordstat.fit(data=tables or data, **options))[0]


def figures(fit):
    """All that a feature should change: the predictions, the errors and the folds."""
    proba = fit.predict_proba(DATA[:5]).dropna().to_numpy().ravel()
    if fit.tidy().std_error.isna().all():
        if "tables" in fit._fit.features:  # they cannot be split
            return proba
        return np.append(proba, ordstat.evaluate(fit).score["log_loss"])
    return np.append(proba, said(lambda: fit.bse)[0])


@cache
def figures_of(options):
    return figures(fitted(dict(options)))


def check_together(first, second, **_):
    both = fitted(first | second)
    found = figures(both)
    assert np.isfinite(found).all()
    assert str(said(both.summary)[0])
    for one, other in ((first, second), (second, first)):
        alone = figures_of(tuple(other.items()))
        if "partitioned" in one:
            assert_close(found, alone, rtol=1e-7)
        else:  # or else it was ignored
            assert found.shape != alone.shape or not np.allclose(
                found, alone, rtol=1e-6
            )
        if "weights" in one and "imputed" not in other:
            repeated = fitted(other, expanded(DATA, "n"))
            assert_close(
                found[:15],
                repeated.predict_proba(DATA[:5]).to_numpy().ravel(),
                atol=1e-5,
            )
            if both.tidy().std_error.notna().any():
                assert_close(both.bse, repeated.bse, rtol=1e-4)


def check_saving(options, tmp_path):
    fit = fitted(options)
    summary = str(said(fit.summary)[0])
    needs_rows = "|" in fit.formula or options.get("model") in ("gp", "svm")
    fit.save(tmp_path / "model", rows="needed" if needs_rows else False)
    loaded = ordstat.load(tmp_path / "model")
    assert str(loaded.summary()) == summary
    proba = (each.predict_proba(DATA).dropna() for each in (loaded, fit))
    assert_close(*proba, atol=1e-10)


def check_evaluating(options, **_):
    scores = [
        said(lambda o=o: ordstat.evaluate(fitted(o)).score)[0] for o in (options, {})
    ]
    assert scores[0]["log_loss"] != pytest.approx(scores[1]["log_loss"], rel=1e-6)


def check_command(options, flags, command, tmp_path):
    path = tmp_path / "data.parquet"
    if options.get("partitioned"):
        dd.from_pandas(DATA, 2).to_parquet(path)
    else:
        (GAPS if "impute" in options else DATA).to_parquet(path)
    formula = formula_of(options)
    status, out, _ = command(f'fit "{formula}" {shlex.quote(str(path))} {flags} --json')
    assert status == 0
    fit, found = fitted(options), json.loads(out)
    assert found["glance"]["model"] == fit.glance()["model"][0]
    assert len(found["tidy"]) == len(fit.tidy())
    for name in fit.tidy()[["estimate", "std_error"]].dropna(axis=1, how="all"):
        assert_close(
            [row[name] for row in found["tidy"]],
            fit.tidy()[name].astype(float),
            rtol=1e-7,
        )


@pytest.mark.parametrize(("row", "column", "works"), list(cells()))
def test_the_manuals_table(row, column, works):
    for options, _ in (MODELS | FEATURES)[row]:
        for other, _ in FEATURES.get(column, [({}, "")]):
            check = check_evaluating if column == "Evaluation" else check_together
            if works:
                check(options, second=other)
            else:
                with pytest.raises(OrdstatError):
                    check(options, second=other)


def test_the_manuals_table_is_the_one_that_the_refusals_give():
    script = runpy.run_path(str(HERE.parent / "docs" / "make_combinations.py"))
    assert script["table"]() in script["PAGE"].read_text(encoding="utf-8")


@pytest.mark.parametrize("row", MODELS | FEATURES)
def test_each_can_be_saved_and_asked_for_by_flags(row, command, tmp_path):
    for options, flags in (MODELS | FEATURES)[row]:
        check_saving(options, tmp_path)
        if flags is not None:
            check_command(options, flags, command, tmp_path)


@pytest.mark.parametrize("row", MODELS)
def test_scikit_learns_door_takes_every_model_with_weights(row):
    for options, _ in MODELS[row]:
        x = DATA[["x", "t"]]
        own = IntervalClassifier(options["model"])
        said(partial(own.fit, x, DATA["y"], sample_weight=DATA["n"]))
        expected = fitted(options | {"weights": "n"}).predict_proba(DATA)
        assert_close(own.predict_proba(x), expected, atol=1e-8)
