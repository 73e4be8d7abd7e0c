import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import ordstat
from ordstat.errors import DataError, DataWarning, LimitError
from ordstat.imputation.draws import _near
from tests.support import (
    assert_identical,
    assert_same_table,
    flat,
    proportional_odds,
    with_gaps,
)


def test_types_levels_index_and_observed_values_are_kept():
    base = proportional_odds(80)
    full = pd.DataFrame(
        {
            "single": base.x.astype("float32"),
            "whole": base.y.astype("Int8"),
            "truth": (base.z > 0).astype("boolean"),
            "objects": base.g.astype(object),
            "text": base.g.astype("string"),
            "ordered": pd.Categorical(base.y, [9, 4, 3, 2, 1], ordered=True),
            "bands": pd.qcut(base.u, 3),
            7: base.z,
        }
    ).set_axis(np.arange(80) // 2)
    rng = np.random.default_rng(0)
    holes = pd.DataFrame(rng.random(full.shape) < 0.2, columns=full.columns)
    holed = full.mask(holes.to_numpy())
    before = holed.copy()
    for table in ordstat.impute(holed, 2, iterations=2):
        assert not table.isna().any(axis=None)
        assert_same_table(table.mask(holed.isna().to_numpy()), before, missing=holes)
        assert table.dtypes.equals(before.dtypes)
        assert table["single"].isin(before["single"]).all()
    assert_same_table(holed, before, missing=holes)


def test_the_seed_fixes_the_tables_whatever_the_workers_or_their_number(data):
    holed = with_gaps(data, "x", "g")
    first = ordstat.impute(holed, 3, iterations=2)
    assert_identical(ordstat.impute(holed, 2, iterations=2, n_jobs=2)[1], first[1])
    assert not first[0].equals(first[1])
    assert not ordstat.impute(holed, 1, iterations=2, seed=1)[0].equals(first[0])
    assert len(first[1:]) == 2


@pytest.mark.parametrize("kind", ["number", "ordered", "unordered"])
def test_parameters_are_drawn_so_a_mean_has_its_posterior_spread(kind):
    """With 40 values seen and 760 not, nearly all the spread comes from the parameters."""
    rng = np.random.default_rng(0)
    values = pd.Series(np.resize([0, 1, 1, 2], 800)).where(np.arange(800) < 40)
    column = (
        values
        if kind == "number"
        else pd.Categorical(values, ordered=kind == "ordered")
    )
    table = pd.DataFrame({"v": column, "g": rng.choice(["a", "b"], 800)})
    means = [t.v.astype(float).mean() for t in ordstat.impute(table, 150, iterations=1)]
    assert np.std(means) == pytest.approx(values.std() / np.sqrt(40), rel=0.2)
    assert np.mean(means) == pytest.approx(1, abs=0.04)


def test_donors_are_the_five_nearest_by_exhaustive_search():
    rng = np.random.default_rng(0)
    ordered = np.sort(rng.normal(size=30))
    for wanted in np.linspace(-4, 4, 41):
        drawn = _near(ordered, np.full(200, wanted), rng)
        assert set(drawn) == set(np.argsort(abs(ordered - wanted))[:5])


@pytest.mark.parametrize("ordered", [True, False])
def test_separation_and_a_rare_level_give_sensible_values(data, ordered):
    level = np.where(data.x > 0, "high", "low").astype(object)
    level[0] = "rare"
    full = data.assign(
        v=pd.Categorical(level, ["low", "rare", "high"], ordered), twin=data.z
    )
    holed = with_gaps(full, "v", "z")
    gaps = holed.v.isna()
    drawn = pd.concat(
        [table.v[gaps] for table in ordstat.impute(holed, 5, iterations=3)]
    )
    assert (drawn.to_numpy() == np.tile(level[gaps], 5)).mean() > 0.85
    assert (drawn == "rare").mean() < 0.03


def test_awkward_tables_are_filled():
    rng = np.random.default_rng(0)
    wide = with_gaps(
        pd.DataFrame(rng.normal(size=(12, 30))).add_prefix("x"), "x0", "x1"
    )
    huge = with_gaps(
        proportional_odds(40).assign(x=lambda d: d.x * 1e12, k=1.0, s="a"),
        "x",
        "k",
        "s",
    )
    for table in (
        wide,
        huge,
        wide[["x0"]],
        pd.DataFrame({"a": [1, None], "b": [None, "x"]}),
    ):
        assert not ordstat.impute(table, 2, iterations=2)[1].isna().any(axis=None)


def test_the_rows_own_identifier_is_left_out_quietly(data):
    holed = with_gaps(data, "x")
    found = ordstat.impute(holed.assign(id=data.index + 1), 1, iterations=1)
    assert_identical(found[0].x, ordstat.impute(holed, 1, iterations=1)[0].x)


def test_identifiers_are_left_out_with_a_note(data):
    others = {
        "patient_id": data.index // 3,
        "serial": data.index[::-1] + 1000,
        "name": [f"n{i}" for i in data.index],
        "day": pd.date_range("2020", periods=len(data)),
    }
    holed = with_gaps(data, "x")
    with pytest.warns(
        DataWarning, match="patient_id .* serial .* name .* day"
    ) as caught:
        found = ordstat.impute(holed.assign(**others), 1, iterations=1)
    assert len(caught) == 1
    assert_identical(found[0].x, ordstat.impute(holed, 1, iterations=1)[0].x)
    assert "patient_id" in flat(found.summary())
    assert "patient_id" not in found.summary().to_html()
    with pytest.raises(DataError, match="name cannot take part .* 300 levels"):
        ordstat.impute(holed.assign(**others), predictors=["name"])


def test_the_user_chooses_what_is_filled_and_what_predicts(data):
    holed = with_gaps(data.assign(twin=data.x), "x", "y")
    found = ordstat.impute(holed, 1, columns="x")[0]
    assert_identical(found.y, holed.y, missing=holed.y.isna())
    assert np.corrcoef(found.x, data.x)[0, 1] > 0.99
    blind = ordstat.impute(holed, 1, columns="x", predictors=["z", "g"])[0]
    assert np.corrcoef(blind.x, data.x)[0, 1] < 0.85


def test_bad_input_names_its_column(data):
    with pytest.raises(DataError, match="empty has no observed value"):
        ordstat.impute(data.assign(empty=np.nan))
    with pytest.raises(DataError, match="x is infinite"):
        ordstat.impute(data.assign(x=np.inf))
    with pytest.raises(DataError, match='no column "X"'):
        ordstat.impute(data, columns="X")
    with pytest.raises(LimitError, match="predictors="):
        ordstat.impute(pd.DataFrame(np.eye(3, 501)))
    with pytest.warns(DataWarning, match="No value is missing"):
        assert_identical(ordstat.impute(data, 2)[1], data)


def test_the_table_and_plots_show_what_was_imputed(data):
    holed = with_gaps(data, "x", "g")
    found = ordstat.impute(holed, 3, iterations=4)
    frame = found.summary().to_frame().set_index("variable")
    assert frame.missing.to_dict() == holed.isna().sum().to_dict()
    assert f"{len(holed.dropna())} (" in flat(found.summary())
    chains, panels = found.plot_chains(), found.plot_imputed(labels={"g": "Group"})
    assert chains[0].lines[2].get_ydata()[-1] == pytest.approx(
        found[2].x[holed.x.isna()].mean()
    )
    assert panels[1].get_title() == "Group"
    heights = [bar.get_height() for bar in panels[1].patches]
    assert heights == pytest.approx(
        list(100 * holed.g.value_counts(normalize=True).sort_index())
    )
    pyplot.close("all")


def test_a_fit_that_drops_many_rows_names_impute(data):
    assert "impute=20" in flat(ordstat.fit("y ~ x", with_gaps(data, "x")).summary())
    assert "impute" not in flat(
        ordstat.fit("y ~ x", with_gaps(data, "x", share=0.01)).summary()
    )
