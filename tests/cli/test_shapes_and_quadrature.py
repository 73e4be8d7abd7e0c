"""Shaped effects and the other families' random terms, from the command line."""

import json

import pytest

import ordstat
from ordstat.models import Adjacent, Sequential
from tests.support import grouped, proportional_odds


@pytest.fixture
def run(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    return command


def test_nominal_takes_a_shape_and_the_saved_model_predicts(run):
    data = proportional_odds().round(3)
    data.to_csv("rows.csv", index=False)
    nominal = "by_cut(x, 'linear') + by_cut(g, c(0, 0, 1))"
    fit = ordstat.fit("y ~ x + g", data, "adjacent", nominal=nominal)
    line = f'fit "y ~ x + g" rows.csv --model adjacent --nominal "{nominal}" --save m'
    assert run(line) == (0, f"{fit.summary()}\n", "")
    records = json.loads(run("predict m rows.csv --json")[1])
    assert [row["p_4"] for row in records] == pytest.approx(
        list(fit.predict_proba(data)[4])
    )


def test_a_misplaced_shape_is_answered_with_the_flag(run):
    proportional_odds().to_csv("rows.csv", index=False)
    refusal = run("fit \"y ~ by_cut(x, 'linear')\" rows.csv")[0]
    assert "--nominal \"~ by_cut(x, 'linear')\"" in refusal


@pytest.mark.parametrize(
    ("name", "model"), [("adjacent", Adjacent), ("stopping", Sequential)]
)
def test_quadrature_reaches_the_other_families(run, name, model):
    data = grouped(sd=2).round(3)
    data.to_csv("visits.csv", index=False)
    fit = ordstat.fit("y ~ x + (1 | id)", data, model(quadrature=3))
    line = f'fit "y ~ x + (1 | id)" visits.csv --model {name} --quadrature 3 --json'
    record = json.loads(run(line)[1])
    assert record["quadrature"] == 3
    assert record["glance"]["log_likelihood"] == pytest.approx(fit.llf)
    assert "--firth needs a cumulative link" in run(f"{line} --firth")[0]
