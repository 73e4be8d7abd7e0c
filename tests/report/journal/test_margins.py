import numpy as np
import pytest
from matplotlib import pyplot

import ordstat
from ordstat.errors import OptionError
from tests.support import KINDS_OF_FIT, assert_close, fit_of_kind, flat, two_arms

NUMBERS = ["estimate", "std_error", "p_value", "conf_low", "conf_high"]
DATA = two_arms()


def effects_in(table):
    return table.to_frame().query("part == 'location'")


@pytest.mark.parametrize("kind", KINDS_OF_FIT)
@pytest.mark.parametrize("layout", ["stacked", "inline", "rows"])
def test_the_table_has_each_fits_own_margins(kind, layout):
    fit = fit_of_kind(kind)
    for asked in ({}, {"at_least": 3}, {"outcome": "latent"}):
        table = ordstat.table(
            fit, estimate="margins", layout=layout, scores=False, alpha=0.1, **asked
        )
        expected = fit.margins(alpha=0.1, **asked).to_frame()
        assert_close(effects_in(table)[NUMBERS], expected[NUMBERS])
        assert f"{expected.estimate[0]:.{table.digits}f}" in str(table)


def test_models_of_different_families_share_their_lines():
    small = ordstat.fit("y ~ arm", DATA, "probit")
    fits = {"Probit": small, "Process": small.update(". ~ . + x", model="gp")}
    table = ordstat.table(fits, estimate="margins", outcome="mean", layout="inline")
    assert flat(table).count("drug - control") == 1
    assert effects_in(table).conf_low.isna().tolist() == [False, True, True]
    assert "Process: This model has no standard errors." in flat(table)
    assert "Changes in the mean rank" in flat(table)


def test_keep_chooses_and_orders_the_columns_and_a_note_names_the_rest():
    fit = ordstat.fit("y ~ arm * g + x", DATA)
    table = ordstat.table(
        fit, estimate="margins", keep=["x", "arm"], at_least=4, scores=False
    )
    assert effects_in(table).term.tolist() == ["x", "arm"]
    assert "Also adjusted for g." in flat(table)
    assert "interactions" not in flat(table)


@pytest.mark.parametrize("asked", [{"outcome": "latent"}, {"at_least": 2}])
def test_better_turns_the_margins_as_it_does_the_contrasts(asked):
    fit = ordstat.fit("y ~ arm", DATA)
    table = ordstat.table(
        fit, estimate="margins", better="lower", layout="inline", **asked
    )
    expected = fit.contrasts("arm", better="lower", **asked).to_frame()
    assert_close(effects_in(table)[NUMBERS], expected[NUMBERS])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimate": "margins", "method": "profile"}, "is for coefficients"),
        ({"estimate": "margins", "thresholds": True}, "is for coefficients"),
        ({"estimate": "margins", "keep": "arm:g"}, "those of the predictors' columns"),
        ({"outcome": "mean"}, 'are for estimate="margins"'),
        ({"estimate": "margin"}, "margins"),
    ],
)
def test_options_that_would_be_ignored_are_refused(options, message):
    with pytest.raises(OptionError, match=message):
        ordstat.table(ordstat.fit("y ~ arm * g", DATA), **options)


def test_the_plot_has_a_mark_for_each_model():
    small = ordstat.fit("y ~ arm", DATA)
    fits = {"Crude": small, "Adjusted": small.update(". ~ . + x")}
    for options in ({}, {"estimate": "margins", "outcome": "mean"}):
        table = ordstat.table(fits, layout="inline", **options)
        ax, frame = table.plot(), effects_in(table).dropna(subset="term")
        for line in ax.lines[1:3]:
            assert_close(
                line.get_xdata(), frame.estimate[frame.model == line.get_label()]
            )
        assert [text.get_text() for text in ax.figure.legends[0].get_texts()] == list(
            fits
        )
    pyplot.close("all")


def test_a_table_of_items_is_headed_by_their_names_and_plotted_by_them():
    data = DATA.assign(sleep=DATA.y, pain=np.roll(DATA.y, 1))
    fits = [ordstat.fit(f"{item} ~ arm", data) for item in ("sleep", "pain")]
    stacked = ordstat.table(fits, scores=False, labels={"pain": "Pain at rest"})
    assert stacked.header[1:] == ("sleep", "Pain at rest")
    assert "The response is" not in flat(stacked)
    ticks = ordstat.table(fits, layout="rows").plot().get_yticklabels()
    assert [tick.get_text() for tick in ticks] == ["arm: drug", "sleep", "pain"]
    pyplot.close("all")


@pytest.mark.parametrize("layout", ["stacked", "inline", "rows"])
def test_a_predictor_of_0_and_1_says_what_it_compares(layout, tmp_path):
    data = DATA.assign(male=1 * (DATA.sex == "m"), share=DATA.site / 23)
    fit = ordstat.fit("y ~ male + share", data)
    fit.save(tmp_path / "model")
    for each in (fit, ordstat.load(tmp_path / "model")):
        table = ordstat.table(each, layout=layout, keep=["male", "share"], scores=False)
        assert flat(table).count("(1 against 0)") == 1
        named = ordstat.table(
            each, layout=layout, labels={"male: 0": "F", "male: 1": "M"}
        )
        assert "male (M against F)" in flat(named)
    assert effects_in(table).label.tolist() == ["male", "share"]
