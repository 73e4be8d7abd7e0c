"""Whole-number sampling weights are told from a table of counts."""

import numpy as np
import pandas as pd
import pytest

import ordstat
from ordstat.errors import DataWarning
from tests.support import HERE, flat, proportional_odds


def respondents():
    data = proportional_odds()
    weights = np.random.default_rng(0).integers(2_000, 20_000, len(data))
    return data.assign(
        w=weights, old=data.x > 0, stratum_w=5_000 * (1 + (data.g == "a"))
    )


@pytest.mark.parametrize("weights", ["w", "stratum_w"])
@pytest.mark.parametrize(
    ("terms", "columns"),
    [("x + g", None), ("g + old", None), ("g + old", ["g", "old"]), ("1", [])],
)
def test_respondents_with_large_weights(terms, columns, weights):
    data = respondents() if columns is None else respondents()[["y", weights, *columns]]
    for analyse in (ordstat.fit, ordstat.evaluate):
        with pytest.warns(DataWarning, match="300 rows do not.*sampling_weights="):
            result = analyse(f"y ~ {terms}", data, weights=weights)
    assert "sampling_weights=" in flat(result.summary())
    ordstat.fit(f"y ~ {terms}", data, sampling_weights=weights)


def test_the_summary_and_a_saved_model_repeat_the_warning(tmp_path):
    with pytest.warns(DataWarning):
        fit = ordstat.fit("y ~ x", respondents(), weights=respondents().w.to_numpy())
    fit.save(tmp_path / "model", rows=True)
    for each in (fit, ordstat.load(tmp_path / "model")):
        assert "sampling_weights=" in flat(each.summary())
        assert "sampling_weights=" in flat(ordstat.table([each]))


def tables():
    housing = ordstat.datasets.load("housing").rename(columns={"Sat": "y", "Infl": "g"})
    large = housing.assign(n=1000 * housing.pop("Freq"))
    people = proportional_odds(100_000).assign(
        x=lambda d: d.x.round(), z=lambda d: d.z > 0
    )
    counted = people.groupby(["x", "z", "g", "y"]).size().rename("n").reset_index()
    return {
        "housing": large,
        "with an identifier and a label": large.assign(
            id=range(72), label=large.y.cat.codes
        ),
        "with shares": large.assign(share=large.n / large.n.sum()),
        "without its other columns": large[["y", "g", "n"]],
        "without its empty cells": counted,
    }


@pytest.mark.parametrize(("name", "table"), tables().items())
def test_a_table_of_counts_is_quiet(name, table):
    assert ordstat.fit("y ~ g", table, weights="n").nobs == table.n.sum()


def test_zero_and_huge_counts_are_quiet():
    table = pd.read_csv(HERE / "cases" / "zero_and_huge_weights.csv")
    for terms in ("dose + group", "dose", "1"):
        assert (
            ordstat.fit(f"y ~ {terms}", table, weights="count").nobs
            == table["count"].sum()
        )


@pytest.mark.parametrize("response", ["pmin(y, 3)", "I(y > 3)", "merged"])
def test_merging_a_tables_ranks_keeps_it_quiet(response):
    table = tables()["without its empty cells"]
    table = table.assign(
        merged=table.y.clip(upper=3), percent=(table.n / 1000).round(1)
    )
    assert ordstat.fit(f"{response} ~ g", table, weights="n").nobs == 100_000


@pytest.mark.parametrize("drift", [0, 17])
def test_a_panel_is_no_table(drift):
    first = respondents()[:150]
    second = first.assign(y=respondents().y[150:].to_numpy(), w=first.w + drift)
    with pytest.warns(DataWarning, match="sampling_weights="):
        ordstat.fit("y ~ x", pd.concat([first, second]), weights="w")
