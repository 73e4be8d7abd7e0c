"""From a fit through calibration to next month's referrals, in the shell."""

import io
import json

import numpy as np
import pandas as pd
import pytest

import ordstat
from ordstat.cli.values import rule
from tests.support import flat

RANKS = ["None", "Mild", "Severe"]


def graded(n, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(50, 1, n).round(3)
    first, second = np.searchsorted([-3, 3], 5 * (x - 50) + rng.logistic(size=(2, n)))
    rows = pd.DataFrame(
        {
            "x": x,
            "lab": rng.choice(["a", "b"], n),
            "site": rng.choice(["01", "X", "Y"], n),
        }
    )
    return rows.assign(y=np.take(RANKS, first), other=np.take(RANKS, second))


@pytest.fixture
def run(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(("old", "spare", "new")):
        graded(400, seed).to_csv(f"{name}.csv", index=False)
    command('fit "y ~ x + lab" old.csv --levels None,Mild,Severe --save m')
    return command


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        (
            "error=0.05, bar=Mild, confidence=0.8",
            ordstat.Referral(error=0.05, bar="Mild", confidence=0.8),
        ),
        ("budget=0.2,loss=linear", ordstat.Referral(budget=0.2, loss="linear")),
        ("coverage=0.8,by=site", ordstat.Coverage(0.8, by="site")),
        ("coverage,by-rank", ordstat.Coverage(by_rank=True)),
    ],
)
def test_a_saved_model_is_calibrated_and_predicts_as_in_python(run, text, wanted):
    assert rule(text) == wanted
    status, out, err = run(f'calibrate m spare.csv --rule "{text}" --save sure')
    assert (status, err) == (0, "")
    assert wanted.label in out
    assert ("Errors against referrals" in out) == isinstance(wanted, ordstat.Referral)
    fit = ordstat.fit("y ~ x + lab", graded(400, 0), levels=RANKS).calibrate(
        graded(400, 1), wanted
    )
    new = graded(400, 2).query("site == '01'")
    new.to_csv("new.csv", index=False)
    found = pd.DataFrame(json.loads(run("predict sure new.csv --json")[1]))
    for name, column in fit.predict(new).drop(columns="probability").items():
        assert list(found[name]) == list(column)


def test_next_months_faults_are_named(run):
    new = graded(400, 2)
    new.assign(x=new.x / 100).to_csv("units.csv", index=False)
    assert "pass --extrapolate." in run("predict m units.csv")[0]
    assert run("predict m units.csv --extrapolate")[::2] == (0, "")
    new.loc[0, "lab"], new.loc[1, "x"] = "z", 500
    new.to_csv("odd.csv", index=False)
    assert '--unseen "missing"' in run("predict m odd.csv")[0]
    status, out, err = run("predict m odd.csv --unseen missing --rule cost=0.1")
    found = pd.read_csv(io.StringIO(out), keep_default_na=False)
    assert (status, found.refer[0], found.lower[0], found.outside[1]) == (
        0,
        True,
        "",
        "x",
    )
    assert "x is far outside" in err


def test_calibrating_keeps_the_model_and_refuses_its_own_rows(run):
    assert "would be lost" in run("calibrate m spare.csv --save m")[0]
    assert "include training rows" in run("calibrate m old.csv")[0]
    assert "--rule coverage=0.9" in run("calibrate m spare.csv --rule median")[0]
    assert "is not known" in run("calibrate m spare.csv --rule budget=0.2,by=site")[0]
    record = json.loads(run("calibrate m spare.csv --rule budget=0.25 --json")[1])
    assert record["referred"] == pytest.approx(0.25, abs=0.003)


def test_graders_and_models_get_their_kappa(run):
    rows = graded(400, 0)
    wanted = ordstat.agreement(rows.y, rows.other, levels=RANKS)
    assert run("agreement old.csv y other --levels None,Mild,Severe") == (
        0,
        f"{wanted}\n",
        "",
    )
    record = json.loads(
        run("agreement old.csv y other --levels None,Mild,Severe --json")[1]
    )
    assert record["confusion"] == wanted.confusion.to_numpy().tolist()
    compared = 'compare "y ~ lab" old.csv --levels None,Mild,Severe --against ". ~ x" --folds 3'
    assert "Linear kappa +0.7" in flat(run(f"{compared} --metrics linear_kappa")[1])
