import numpy as np
import pytest

import ordstat
from ordstat.errors import OptionError, UnsupportedError
from tests.support import assert_close, flat, two_arms

DATA = two_arms()
LABELS = {"arm": "Treatment", "drug": "Aspirin", "x": "Age", "site": "Hospital"}


@pytest.fixture(scope="module")
def fit():
    return ordstat.fit("y ~ arm + x", DATA)


def test_a_line_says_what_the_scores_are(fit):
    for report in (
        fit.summary(),
        ordstat.table(fit),
        ordstat.evaluate("y ~ x", DATA).summary(),
    ):
        assert "Recall is the share of predicted intervals that hold" in flat(report)


def test_without_scores_nothing_is_cross_validated(monkeypatch):
    monkeypatch.setattr("ordstat.prediction.cross_validation.run_studies", None)
    summary = ordstat.fit("y ~ arm + x", DATA).summary(scores=False)
    assert [table.header[0] for table in summary.tables] == [
        "Coefficients",
        "Thresholds",
    ]


def test_scores_of_other_rows_cannot_be_left_out(fit):
    with pytest.raises(OptionError, match="scores=False leaves out"):
        fit.summary(DATA, scores=False)


def test_alpha_reaches_every_interval():
    fit = ordstat.fit("y ~ arm + x + (1 | site)", DATA)
    usual, narrow = fit.summary(), fit.summary(alpha=0.2)
    assert "95%" not in str(narrow)
    slopes, _, components = (table.to_frame() for table in narrow.tables[:3])
    assert_close(slopes["80% CI low"], np.exp(fit.conf_int(0.2).conf_low[:2]))
    assert_close(
        components.conf_low, fit.variance_components(0.2, icc=True).to_frame().conf_low
    )
    wide, short = (each.tables[3].notes[1][3] for each in (usual, narrow))
    assert wide.low.value < short.low.value < short.high.value < wide.high.value


def test_labels_reach_the_names_the_notes_and_the_ranks():
    fit = ordstat.fit("y ~ arm + x + (1 | site)", DATA)
    text = flat(fit.summary(labels=LABELS | {"y: 1": "Dead"}))
    for words in (
        "Ranks Dead < 2",
        "Treatment: Aspirin",
        "Reference levels: Treatment = control.",
        "Dead | 2",
        "Hospital: SD of Intercept",
        "random effects of Hospital",
    ):
        assert words in text
    assert text.count("Dead") == 3


def test_a_saved_model_takes_the_options_or_says_why_not(fit, tmp_path):
    fit.save(tmp_path / "model")
    loaded = ordstat.load(tmp_path / "model")
    for options in ({"labels": {"drug": "Aspirin"}}, {"alpha": 0.1, "scores": False}):
        assert str(loaded.summary(**options)) == str(fit.summary(**options))
    with pytest.raises(
        UnsupportedError, match="Pass scores=False, or load it with data="
    ):
        loaded.summary(alpha=0.1)
    with_rows = ordstat.load(tmp_path / "model", data=DATA)
    assert str(with_rows.summary(alpha=0.1)) == str(fit.summary(alpha=0.1))


def test_a_long_name_is_never_broken():
    names = {
        "arm": "randomised_treatment_allocation",
        "x": "Systolicbloodpressureatbaseline",
    }
    fit = ordstat.fit("y ~ {arm} * {x}".format(**names), DATA.rename(columns=names))
    for name in fit.params.index:
        assert name in str(fit.summary(scores=False))
    for layout in ("stacked", "inline", "rows"):
        text = str(ordstat.table([fit] * 4, layout=layout, scores=False))
        assert max(map(len, text.splitlines())) <= 88
        assert text.count("Systolic") == text.count(names["x"])


@pytest.mark.parametrize("low", [0, 1])
@pytest.mark.parametrize("layout", ["stacked", "inline"])
def test_a_number_with_two_values_says_which_it_compares(low, layout):
    fit = ordstat.fit("y ~ male + x", DATA.assign(male=low + (DATA.sex == "m")))
    labels = {"male": "Sex", f"male: {low}": "woman", f"male: {low + 1}": "man"}
    plain, labelled = (
        flat(ordstat.table(fit, layout=layout, scores=False, labels=given))
        for given in (None, labels)
    )
    assert f"male ({low + 1} against {low})" in plain
    assert "Sex (man against woman)" in labelled
