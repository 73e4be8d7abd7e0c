"""Refusals of codes and weights speak of flags, and what they offer works in a shell."""

import io

import numpy as np
import pandas as pd
import pytest

import ordstat
from tests.support import HERE, flat, offered, paired_replicates, proportional_odds

FILES = HERE / "cases" / "files"
DATA = proportional_odds(200).round(3).assign(school=np.arange(200) % 40)


@pytest.fixture
def run(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    return command


def succeeds(run, line):
    status, out, err = run(line)
    assert (status, err) == (0, "")
    return out


def refused(run, line):
    message, out, _ = run(line)
    assert not out
    return offered(message)


def test_a_code_in_the_response(run):
    file = f'"{FILES / "codes_7_9.xpt"}"'
    missing, meant = refused(run, f'fit "MOOD ~ AGE" {file}')
    assert "AGE 0.048 " in flat(succeeds(run, f'fit "{missing} ~ AGE" {file}'))
    assert "3 < 7 < 9" in succeeds(run, f'fit "MOOD ~ AGE" {file} {meant}')


def test_a_negative_code_in_the_response(run):
    DATA.assign(y=DATA.y.mask(DATA.index < 10, -9)).to_csv("d.csv", index=False)
    missing, meant = refused(run, 'fit "y ~ x" d.csv')
    assert "190 (10 dropped" in succeeds(run, f'fit "{missing} ~ x" d.csv')
    assert "-9 < 1 < 2" in succeeds(run, f'fit "y ~ x" d.csv {meant}')


def test_a_code_in_a_predictor_stays_missing_in_new_rows(run):
    ages = (50 + 10 * DATA.x).round().mask(DATA.index < 10, 999)
    DATA.assign(age=ages).to_csv("d.csv", index=False)
    missing, meant = refused(run, 'fit "y ~ age" d.csv')
    assert "200 (0 dropped" in succeeds(run, f'fit "y ~ {meant}" d.csv')
    assert "190 (10 dropped" in succeeds(run, f'fit "y ~ {missing}" d.csv --save m')
    predicted = pd.read_csv(io.StringIO(run("predict m d.csv")[1]))
    assert list(predicted.lower.isna()) == list(ages == 999)


def test_a_neutral_answer_coded_last(run):
    line = f'fit "y ~ age" "{FILES / "neutral_coded_last.sav"}"'
    right, meant = refused(run, line)
    assert "age 0.053 " in flat(succeeds(run, f"{line} {right}"))
    assert "< Neither helped nor hurt Rows" in flat(succeeds(run, f"{line} {meant}"))


@pytest.mark.parametrize("name", ["w", "final weight"])
def test_survey_weights(name, run):
    data = DATA.assign(**{name: 0.5 + DATA.index % 4})
    data.to_csv("d.csv", index=False)
    sampled, counted = refused(run, f'fit "y ~ x" d.csv --weights "{name}"')
    for flag, options in (
        (sampled, {"sampling_weights": name}),
        (counted, {"weights": ordstat.Counts(name)}),
    ):
        expected = ordstat.fit("y ~ x", data, **options).summary()
        assert succeeds(run, f'fit "y ~ x" d.csv {flag}') == f"{expected}\n"
    assert "Give one" in run(f'fit "y ~ x" d.csv {counted} --weights school')[0]


@pytest.mark.parametrize("start", ['evaluate "y ~ x"', "describe"])
def test_other_commands_take_counts(start, run):
    DATA.assign(w=0.5 + DATA.index % 4).to_csv("d.csv", index=False)
    _, counted = refused(run, f"{start} d.csv --weights w")
    assert "400" in succeeds(run, f"{start} d.csv {counted}")


def test_the_paired_jackknife(run):
    paired_replicates().to_csv("d.csv", index=False)
    line = (
        'fit "y ~ x" d.csv --sampling-weights w --replicates "rep*" --replicate-method'
    )
    survey = ordstat.Survey("w", replicates="rep*", method="jk2")
    expected = ordstat.fit("y ~ x", ordstat.read("d.csv"), survey=survey).summary()
    assert succeeds(run, f"{line} JK2") == f"{expected}\n"
    message = flat(run(f"{line} jkn")[0]).replace('"', "")
    assert "look like those of --replicate-method jk2" in message


def test_folds_keep_the_groups_of_a_random_term_whole(run):
    DATA.to_csv("d.csv", index=False)
    line = 'evaluate "y ~ x + (1 | school)" d.csv --folds 3'
    assert succeeds(run, line) == succeeds(run, f"{line} --groups school")
