"""Each formula means what it means in R: same coefficients, errors and predictions."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest

import ordstat
from ordstat.errors import AliasingWarning
from tests.support import assert_close, reference

R = reference("formulas")
TRAINING, NEW = pd.DataFrame(R["training"]), pd.DataFrame(R["new"])
ALIASED_IN_R_TOO = {"y ~ g:h"}


def double(v):
    return 2 * v


def test_new_rows_reach_past_the_training_range():
    assert NEW["x"].abs().max() > TRAINING["x"].abs().max()
    assert NEW["z"].max() > TRAINING["z"].max()


@pytest.mark.parametrize("r", R["fits"], ids=lambda r: r["formula"])
def test_formula(r):
    is_aliased = r["formula"] in ALIASED_IN_R_TOO
    with pytest.warns(AliasingWarning) if is_aliased else nullcontext():
        fit = ordstat.fit(r["formula"], TRAINING)
    assert_close(fit.params, r["params"], rtol=1e-6, atol=1e-9)
    assert_close(fit.bse, r["bse"], rtol=1e-6)
    assert fit.llf == pytest.approx(r["llf"], abs=1e-8)
    proba = fit.predict_proba(NEW, extrapolate=True).to_numpy()
    assert_close(proba.cumsum(axis=1)[:, :-1], r["cumulative"], atol=1e-7)
    alone = [fit.predict_proba(NEW.iloc[[row]], extrapolate=True) for row in (0, 5)]
    assert_close(np.vstack(alone), proba[[0, 5]], atol=1e-12)
