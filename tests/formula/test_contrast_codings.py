import numpy as np
import pandas as pd
import patsy
import pytest

import ordstat
from ordstat.errors import FormulaError
from tests.support import HERE, assert_close, flat, reference

DATA = pd.read_csv(HERE / "reference" / "effects.csv")
DATA["level"] = pd.Categorical(DATA.dose)
MEANS = [0, *ordstat.fit("y ~ level", DATA).params[:3]]


@pytest.mark.parametrize(
    "case", reference("effects")["codings"], ids=lambda case: case["term"]
)
def test_the_slopes_are_those_of_r_and_survive_saving(case, tmp_path):
    fit = ordstat.fit(f"y ~ {case['term']}", DATA)
    assert_close(fit.params[:-4], case["slopes"], 1e-6)
    fit.save(tmp_path / "model")
    assert_close(
        ordstat.load(tmp_path / "model").predict_proba(DATA), fit.predict_proba()
    )


@pytest.mark.parametrize(
    ("coding", "name", "weights"),
    [
        ("MASS::contr.sdif", "25 - 10", [0, -1, 1, 0]),
        ("Diff", "100 - 25", [0, 0, -1, 1]),
        ("contr.sum", "10 - mean of all", [-0.25, 0.75, -0.25, -0.25]),
        ("contr.helmert", "(10 - 0) / 2", [-0.5, 0.5, 0, 0]),
        ("contr.helmert", "(25 - mean(0, 10)) / 3", [-1 / 6, -1 / 6, 1 / 3, 0]),
        (
            "c(-0.5, -0.5, 0.5, 0.5)",
            "mean(25, 100) - mean(0, 10)",
            [-0.5, -0.5, 0.5, 0.5],
        ),
        (
            "c(-3, -1, 1, 3)",
            "weights -0.15, -0.05, 0.05, 0.15",
            [-0.15, -0.05, 0.05, 0.15],
        ),
        ("contr.poly", "quadratic trend", [0.5, -0.5, -0.5, 0.5]),
        ("cbind(Any=c(-3, 1, 1, 1))", "Any", [-1 / 4, 1 / 12, 1 / 12, 1 / 12]),
        # Columns that are not orthogonal do not estimate what they look like.
        (
            "cbind(c(1, -1, 0, 0), c(0, 1, -1, 0), c(0, 0, 1, -1))",
            "0 - mean of all",
            [0.75, -0.25, -0.25, -0.25],
        ),
    ],
)
def test_a_coefficient_is_named_for_what_it_estimates(coding, name, weights):
    fit = ordstat.fit(f"y ~ C(level, {coding})", DATA)
    frame = ordstat.table(fit, estimate="coefficient", scores=False).to_frame()
    estimate = frame.set_index("label").estimate[f"level: {name}"]
    assert estimate == pytest.approx(pd.Series(MEANS) @ weights, abs=1e-6)
    words = f"level: {name}".split()
    assert " ".join(words[:3]) in flat(fit.summary(scores=False))


@pytest.mark.parametrize("dtype", [int, bool])
def test_a_contrast_matrix_need_not_hold_decimals(dtype):
    steps = patsy.ContrastMatrix(np.tri(4, 3, -1, dtype=dtype), ["a", "b", "c"])  # noqa: F841
    fit = ordstat.fit("y ~ C(level, steps)", DATA)
    assert_close(fit.params[:3], np.diff(MEANS), 1e-6)


def test_the_names_take_the_levels_labels_and_scores_are_called_so():
    fit = ordstat.fit("y ~ C(land, contr.sdif) + C(level, c(0, 1, 1, 5), 1)", DATA)
    text = flat(ordstat.table(fit, layout="inline", labels={"a": "Alba", "b": "Bern"}))
    assert "land Bern - Alba" in text
    assert "level scores 0, 1, 1, 5" in text


def test_different_vectors_do_not_share_a_line():
    fits = [ordstat.fit(f"y ~ C(land, c({v}))", DATA) for v in ("-1, 0, 1", "-1, 1, 0")]
    frame = ordstat.table(fits, layout="inline")._grid(None, True)
    assert len([row for row in frame.rows if "/" in row[0].text]) == 4


@pytest.mark.parametrize(
    ("coding", "message"),
    [
        ("c(1, -1)", "it has 2 rows"),
        ("c(1, 1, 1, 1)", "constant"),
        ("contr.sum(3)", "it is for 3 levels"),
        ("'sdif'", "write one such as contr.sum"),
        ("contr.treatment, 1", "would merge levels"),
        ("contr.poly, 7", "how.many must be a whole number from 1 to 3"),
    ],
)
def test_a_coding_that_does_not_fit_is_refused(coding, message):
    with pytest.raises(
        FormulaError, match=f"does not fit the levels 0, 10, 25 and 100.*{message}"
    ):
        ordstat.fit(f"y ~ C(level, {coding})", DATA)
