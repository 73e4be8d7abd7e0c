"""What a key of ``labels=`` renames."""

import pandas as pd
import pytest

import ordstat
from tests.support import flat, proportional_odds


@pytest.fixture(scope="module")
def people():
    return ordstat.datasets.load("ces")


@pytest.fixture(scope="module")
def fit(people):
    return ordstat.fit("importance ~ urban", people)


def row_names(table):
    return [row[0] for row in table.rows]


def test_a_columns_label_does_not_rename_a_level_that_is_spelt_the_same(fit, people):
    labels = {"urban": "Residence"}
    inline = ordstat.table(fit, layout="inline", labels=labels)
    assert row_names(inline)[:3] == ["Residence", "rural", "urban"]
    stacked = ordstat.table(fit, labels=labels, scores=False)
    assert row_names(stacked)[:2] == ["Residence: rural", "Residence: urban"]
    assert row_names(fit.contrasts("urban", labels=labels)) == ["urban - rural"]
    assert row_names(fit.margins(labels=labels))[0] == "Residence: urban - rural"
    baseline = ordstat.describe(people, variables="urban", labels=labels)
    assert row_names(baseline) == ["Residence", "rural", "urban"]


def test_a_fit_that_was_saved_without_its_rows_tells_them_apart_too(fit, tmp_path):
    fit.save(tmp_path / "fit.ordstat")
    loaded = ordstat.load(tmp_path / "fit.ordstat")
    table = ordstat.table(loaded, layout="inline", labels={"urban": "Residence"})
    assert row_names(table)[:3] == ["Residence", "rural", "urban"]


def test_such_a_level_is_labelled_together_with_its_column(fit):
    labels = {"urban": "Residence", "urban: urban": "Town", "rural": "Country"}
    table = ordstat.table(fit, layout="inline", labels=labels)
    assert row_names(table)[:3] == ["Residence", "Country", "Town"]


def test_margins_label_levels_that_hold_a_dash(people):
    # "a - b - c" could be read as "a" less "b - c", or as "a - b" less "c".
    levels = ["c", "a - b", "a", "b - c"]
    group = pd.Categorical.from_codes(people.index % 4, levels)
    fit = ordstat.fit("importance ~ g", people.assign(g=group))
    labels = {"c": "C", "a - b": "AB", "a": "A", "b - c": "BC"}
    table = fit.margins(outcome="mean", labels=labels)
    assert row_names(table) == ["g: AB - C", "g: A - C", "g: BC - C"]


def test_an_effect_plot_takes_the_files_labels():
    data = proportional_odds()
    data.attrs["labels"] = {"x": "Age at entry"}
    fit = ordstat.fit("y ~ x", data)
    assert fit.plot_effect("x").get_xlabel() == "Age at entry"
    assert fit.plot_effect("x", labels={"x": "Age"}).get_xlabel() == "Age"


def test_the_outcomes_label_names_its_previous_state_too():
    data = proportional_odds().assign(
        id=lambda d: d.index // 5, day=lambda d: d.index % 5
    )
    fit = ordstat.fit(
        "y ~ previous(y) + x", data, transitions=ordstat.Transitions("id", "day")
    )
    text = flat(ordstat.table(fit, labels={"y": "Pain", "y: 2": "Mild"}, scores=False))
    assert "previous(Pain): Mild" in text


def test_a_level_that_is_a_number_is_named_beside_a_curve():
    data = proportional_odds().assign(site=lambda d: 1 + d.index % 2)
    fit = ordstat.fit("y ~ ns(x, 2) * factor(site)", data)
    assert "× site = 2" in flat(ordstat.table(fit, layout="inline"))


def test_keep_refuses_values_that_it_would_ignore(fit):
    with pytest.raises(ordstat.OrdstatError, match=r'keep=\["urban"\]'):
        ordstat.table(fit, keep={"urban": ["rural", "urban"]})
