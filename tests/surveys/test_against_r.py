"""Survey fits and descriptions, beside R's survey package."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import ordstat
from ordstat.errors import DataError
from tests.support import SHARED, reference, shared_reference, surveyed

HAS_CASES = (SHARED / "reference/survey.json").exists()
USUAL_FACTORS = {"jk1": 11 / 12, "brr": 1 / 12, "bootstrap": 1 / 11}


@pytest.mark.parametrize("name", reference("surveyed"))
@pytest.mark.filterwarnings("ignore:The robust standard error")  # arbitrary replicates
def test_simulated_designs_agree_with_svyglm_and_svymean(name):
    case, data = reference("surveyed")[name], surveyed()
    survey = ordstat.Survey("w", **case["options"])
    if name in USUAL_FACTORS:
        # These replicates are arbitrary. The refusal offers the method's usual factor.
        with pytest.raises(DataError, match="do not look like") as refusal:
            ordstat.fit("high ~ x + g", data, survey=survey)
        scale = float(str(refusal.value).rpartition("scale=")[2])
        assert scale == pytest.approx(USUAL_FACTORS[name], rel=1e-7)
        survey = replace(survey, scale=USUAL_FACTORS[name])
    given = {"survey": survey, "subset": case["subset"]}
    tidy = ordstat.fit("high ~ x + g", data, **given).tidy()[:3]
    assert tidy.estimate.tolist() == pytest.approx(case["slopes"], abs=1e-8)
    assert tidy.std_error.tolist() == pytest.approx(case["errors"], abs=1e-7)
    assert set(tidy.df) == {case["df"] - 3}
    errors = ordstat.describe(data, variables=["x", "g"], **given).to_frame().std_error
    assert list(errors / [1, 100, 100, 100]) == pytest.approx(
        case["errors_of_means"], abs=1e-10
    )


def design_of(case, data):
    def columns(text):
        return None if text in (None, "1") else text.split(" + ")

    if not (own := case.get("replicates")):
        given = {"clusters": columns(case["ids"]), "fpc": columns(case["fpc"])}
        return data, ordstat.Survey(
            "w", strata=case["strata"], lonely=case["lonely_psu"], **given
        )
    by_unit = pd.DataFrame(own["multipliers"], [own["stratum"], own["psu"]]).add_prefix(
        "rep"
    )
    units = list(zip(data.stratum, data[case["ids"]], strict=True))
    weights = by_unit.loc[units].set_axis(data.index).mul(data.w, axis=0)
    return data.join(weights), ordstat.Survey(
        "w",
        replicates=list(by_unit),
        method=own["type"].lower(),
        mse=own["mse"],
        rho=own["rho"] or None,
        scale=own["rscales"] if own["type"] == "JKn" else None,
    )


@pytest.mark.parametrize(
    "name", shared_reference("survey.json") if HAS_CASES else [None]
)
def test_real_surveys_agree(name):
    case = shared_reference("survey.json")[name]
    data = shared_reference(case["file"])
    data, survey = design_of(
        case, data.query(case["rows_kept_before_design"] or "w == w")
    )
    fit = ordstat.fit(
        case["formula"], data, case["link"], survey=survey, subset=case["domain"]
    )
    names, tests = list(case["params"]), fit.anova().to_frame().set_index("term")
    tidy = fit.tidy().set_index("term").loc[names]
    for ours, theirs in (
        ("estimate", "params"),
        ("std_error", "se"),
        ("p_value", "p_t"),
    ):
        assert tidy[ours].to_dict() == pytest.approx(case[theirs], abs=1e-8)
    assert np.allclose(
        fit.cov_params().loc[names, names], case["vcov"], rtol=0, atol=1e-8
    )
    assert (fit.nobs, tidy.df.iloc[0]) == (case["n"], case["df_resid"])
    assert fit.llf == pytest.approx(case["pseudo_loglik_mean1"], abs=1e-8)
    for term, test in case["terms"].items():
        assert tests.statistic[term] == pytest.approx(test["F"] * test["df"], rel=1e-8)
        assert tests.df_denominator[term] == test["ddf"] - test["df"] + 1
        if test["df"] == 1:
            assert tests.p_value[term] == pytest.approx(test["p"], abs=1e-8)
            (effect,) = tidy.design_effect.filter(like=term)
            assert effect == pytest.approx(
                test["rao_scott"]["eigenvalues"][0], rel=1e-7
            )
