import numpy as np
import pytest

import ordstat
from tests.support import assert_close, flat


@pytest.fixture
def fit(data):
    return ordstat.fit("y ~ x * g", data)


def test_the_numbers_are_the_fits_own(fit):
    small = fit.update("y ~ x").robust()
    frame = (
        ordstat.table({"large": fit, "small": small})
        .to_frame()
        .set_index(["model", "label"])
    )
    columns = ["estimate", "conf_low", "conf_high"]
    assert_close(
        frame.loc[("small", "x"), columns].astype(float),
        np.exp(small.tidy()[columns].iloc[0]),
    )
    assert frame.estimate["large", "1|2"] == fit.params["1|2"]
    assert frame.estimate["large", "AIC"] == fit.aic
    assert frame.estimate["large", "F1"] == ordstat.evaluate(fit).score["f1"]


def test_labels_and_reference_levels(fit):
    other = fit.update('y ~ relevel(g, "b") + x')
    text = flat(
        ordstat.table(
            [fit, other], labels={"g": "Group", "b": "Bravo", "x": "Dose"}, scores=False
        )
    )
    assert text.count("Group: a reference") == text.count("Group: a") == 1
    assert text.count("reference") == 2
    assert "x, within g: b" in flat(
        ordstat.table(fit.update("y ~ g + x:g"), scores=False)
    )
    assert "Dose \N{MULTIPLICATION SIGN} Group: Bravo" in text
    with pytest.raises(ordstat.OrdstatError, match='mean "g"'):
        ordstat.table([fit], labels={"gg": "Group"})


def test_a_number_named_like_a_factor_gets_no_reference_level(data):
    data = data.assign(**{"factor(g)": data.x})
    named = ordstat.fit("y ~ `factor(g)` + factor(g)", data)
    plain = ordstat.fit("y ~ x + factor(g)", data)
    labelled = ordstat.table(plain, labels={"x": "factor(g)"})
    assert str(ordstat.table(named)) == str(labelled)


def test_a_nominal_odds_ratio_points_the_same_way_as_a_slopes(data):
    data["high"] = data.x > 0
    frame = (
        ordstat.table(ordstat.fit("y ~ 1", data, nominal="~ high"), scores=False)
        .to_frame()
        .set_index("term")
    )
    odds = (data.y > 2).groupby(data.high).mean().pipe(lambda p: p / (1 - p))
    assert frame.estimate["2|3:high[T.True]"] == pytest.approx(odds[True] / odds[False])


def test_mixed_models_and_rows(fit, data):
    fits = [fit, fit.update(model="probit"), fit.update("y ~ x", data[:80], model="gp")]
    text = flat(ordstat.table(fits, uncertainty="std_error"))
    assert text.startswith("Coefficients")
    assert "differ in their rows" in text
    with pytest.raises(ordstat.OrdstatError, match="no odds ratios"):
        ordstat.table(fits, estimate="odds_ratio")


@pytest.mark.parametrize("suffix", ["tex", "html", "md", "csv", "txt", "docx"])
def test_every_format(suffix, fit, tmp_path):
    path = tmp_path / f"table.{suffix}"
    ordstat.table([fit], scores=False).save(path)
    if suffix == "docx":
        cells = pytest.importorskip("docx").Document(path).tables[0]._cells
        text = " ".join(cell.text for cell in cells)
    else:
        text = path.read_text(encoding="utf-8")
    assert str(np.exp(fit.params["x"]))[:4] in text


@pytest.mark.parametrize("estimate", ["odds_ratio", "margins"])
def test_a_model_that_a_grid_chose_says_so(fit, estimate):
    tuned = fit.update(grid={"formula": ["y ~ x", "y ~ poly(x, 2)"]})
    fits = {"Fixed": fit, "Chosen": tuned}
    text = flat(ordstat.table(fits, estimate=estimate, scores=False))
    assert " Chosen: Standard errors and p-values do not allow for the tuning." in text
    assert "Fixed and Chosen: Standard" not in text


def test_different_responses_are_named_whatever_the_headings(fit, data):
    other = ordstat.fit("w ~ x", data.assign(w=data.y))
    text = flat(ordstat.table({"s": fit, "e": other}, scores=False))
    assert "s: The response is y. e: The response is w." in text
    assert "The response is" not in flat(ordstat.table([fit, other], scores=False))


def test_a_switch_refuses_words(fit):
    with pytest.raises(ordstat.errors.OptionError, match='True or False, not "no"'):
        ordstat.table(fit, stars="no")
