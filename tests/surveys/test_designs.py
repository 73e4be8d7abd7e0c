"""What a survey's design refuses, and how it works with everything else."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import ordstat
from ordstat import Survey
from ordstat.errors import DataError, OptionError, UnsupportedError
from ordstat.models import Cumulative
from tests.gaps import glance_gaps
from tests.support import (
    assert_identical,
    assert_same_table,
    flat,
    offered,
    pasted,
    said,
    surveyed,
    with_gaps,
)

FORMULA = "y ~ x + g"
DESIGN = Survey("w", strata="region", clusters="town", fpc="towns")
JACKKNIFE = Survey("w", replicates="jk*", method="jkn", mse=True)


@pytest.fixture
def data():
    """Without the stratum of one unit, and with the jackknife's weights."""
    rows = surveyed().query("region != 'isle'").reset_index(drop=True)
    size = rows.groupby("region").town.transform("nunique")
    for region, town in rows.groupby(["region", "town"]).groups:
        factor = np.where(
            rows.region == region, (rows.town != town) * size / (size - 1), 1
        )
        rows[f"jk_{region}{town}"] = rows.w * factor
    return rows


def changed(data, column, value, row=40):
    return data.assign(**{column: data[column].mask(data.index == row, value)})


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        (
            "w",
            np.nan,
            'weight w is missing in the row at index 40, in the stratum region = "north"',
        ),
        (
            "w",
            -1,
            'weight w is negative in the row at index 40, in the stratum region = "north"',
        ),
        (
            "town",
            np.nan,
            'unit town is missing in .* 40, in the stratum region = "north"',
        ),
        ("region", " ", "stratum region is missing in the row at index 40"),
        (
            "towns",
            7,
            'towns varies within the stratum region = "north", where it is both 7 and 9',
        ),
        ("towns", np.nan, 'population towns is missing .* region = "north"'),
        (
            "region",
            "lone",
            'only one unit of town in the stratum region = "lone".*lonely="adjust"',
        ),
    ],
)
def test_a_fault_names_its_column_and_stratum(data, column, value, message):
    with pytest.raises(DataError, match=message):
        ordstat.fit(FORMULA, changed(data, column, value), survey=DESIGN)


def test_a_population_smaller_than_its_sample_is_refused_at_any_stage(data):
    with pytest.raises(
        DataError, match=r'towns is 3 in the stratum region = "north".* 4 units'
    ):
        ordstat.fit(FORMULA, data.assign(towns=3), survey=DESIGN)
    design = replace(DESIGN, clusters=["town", "home"], fpc=["towns", "homes"])
    with pytest.raises(
        DataError, match='homes is 2 in the unit town = 1 of the stratum region = "e'
    ):
        ordstat.fit(FORMULA, data.assign(homes=2), survey=design)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strata": np.arange(3)}, "must name one column"),
        ({"clusters": pd.Series(["a", "a", "b"])}, "must name a column"),
        ({"replicates": "rep*"}, "need the method"),
        ({"method": "jk1"}, "is for replicate weights"),
        ({"replicates": "rep*", "method": "fay"}, "rho=0.5"),
        ({"replicates": "rep*", "method": "brr", "rho": 0.3}, "rho= is for"),
        (
            {"replicates": "rep*", "method": "brr", "fpc": "towns"},
            "fpc= would have no effect",
        ),
        ({"fpc": ["a", "b"]}, "more than the design has stages"),
        ({"cluster": "town"}, 'Did you mean "clusters"'),
        ({"lonely": "adjusted"}, 'Did you mean "adjust"'),
    ],
)
def test_no_option_of_a_design_is_ignored(options, message):
    with pytest.raises(OptionError, match=message):
        Survey("w", **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "people"}, "weights= cannot be combined"),
        ({"sampling_weights": "w"}, "sampling_weights= cannot be combined"),
        ({"cluster": "town"}, "cluster= cannot be combined"),
        ({"formula": "y ~ x + (1 | town)"}, "random terms has no .* design"),
        ({"model": "gp"}, "sampling weights"),
        ({"survey": "w"}, "takes a design"),
        ({"survey": replace(JACKKNIFE, replicates="none*")}, "finds none"),
        ({"survey": replace(JACKKNIFE, replicates="rep*")}, "rep1 cannot be read"),
        ({"survey": replace(JACKKNIFE, scale=[1, 2])}, "2 factors for 15 replicates"),
        ({"subset": "town == 1"}, "no degrees of freedom"),
    ],
)
def test_what_cannot_go_with_a_design_is_refused(data, options, message):
    with pytest.raises(ordstat.OrdstatError, match=message):
        ordstat.fit(**{"formula": FORMULA, "data": data, "survey": DESIGN} | options)


def test_multipliers_are_not_taken_for_weights(data):
    factors = data.filter(like="jk_").div(data.w, axis=0)
    with pytest.raises(DataError, match="seem to be multipliers"):
        ordstat.fit(FORMULA, data.assign(**factors), survey=JACKKNIFE)


@pytest.mark.parametrize("survey", [DESIGN, JACKKNIFE])
def test_nothing_depends_on_the_scale_of_the_weights_or_the_order_of_the_rows(
    data, survey
):
    other = data.assign(**data.filter(regex="^w$|jk_") * 1e6).sample(
        frac=1, random_state=0
    )
    a, b = (ordstat.fit(FORMULA, each, survey=survey) for each in (data, other))
    assert_same_table(a.tidy(), b.tidy(), rtol=1e-7)
    assert_same_table(
        a.glance(), b.glance(), rtol=1e-7, missing=glance_gaps(is_sampled=True)
    )
    for result in ("anova", "brant", "nominal_test", "margins"):
        ours, theirs = (getattr(fit, result)().to_frame() for fit in (a, b))
        assert_same_table(ours, theirs, rtol=1e-5)


def test_fractions_are_read_as_r_reads_them(data):
    shares = data.groupby("region").town.transform("nunique") / data.towns
    a, b = (
        ordstat.fit(FORMULA, each, survey=DESIGN)
        for each in (data, data.assign(towns=shares))
    )
    assert a.bse.tolist() == pytest.approx(b.bse.tolist())


def test_missing_values_and_zero_weights_make_a_domain_as_a_subset_does(data):
    is_in = ~((data.region == "north") & (data.town < 3))
    domain = ordstat.fit(
        FORMULA, data.assign(w=data.w.where(is_in)), survey=DESIGN, subset=is_in
    )
    for other in (data.assign(x=data.x.where(is_in)), data.assign(w=data.w * is_in)):
        assert_same_table(
            ordstat.fit(FORMULA, other, survey=DESIGN).tidy(), domain.tidy()
        )
    filtered = ordstat.fit(FORMULA, data[is_in], survey=DESIGN)
    assert abs(filtered.bse / domain.bse - 1).max() > 0.02


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"model": "probit"},
        {"model": "adjacent"},
        {"model": "stopping"},
        {"model": "multinomial"},
        {"model": Cumulative(firth=True)},
        {"nominal": "~ g"},
        {"scale": "~ x"},
    ],
    ids=str,
)
def test_every_family_has_the_errors_of_fits_by_hand(data, options):
    fit = ordstat.fit(FORMULA, data, survey=JACKKNIFE, **options)
    total = 0
    for name, weights in data.filter(like="jk_").items():
        size = data.town[data.region == name[3:-1]].nunique()
        # Firth's estimates depend on the total weight, which a replicate does not restore.
        counts = ordstat.Counts(weights / data.w.mean())
        own = ordstat.fit(FORMULA, data, weights=counts, **options)
        total += (size - 1) / size * (own.params - fit.params) ** 2
    assert fit.bse.tolist() == pytest.approx(list(total**0.5), rel=1e-6)
    linearised = fit.update(
        survey=Survey("w", clusters="home"), data=data.assign(home=data.index // 3)
    )
    clustered = linearised.update(survey=None, sampling_weights="w", cluster="home")
    assert linearised.bse.tolist() == pytest.approx(clustered.bse.tolist())


def test_a_margin_has_the_error_of_jackknifing_the_whole_calculation(data):
    def margins(fit):
        found = fit.margins(outcome="mean"), fit.average_probabilities(by="g")
        return pd.concat([each.to_frame() for each in found], ignore_index=True)

    # Tiny changes of the weights make the replicates linear.
    nudged = (0.001 * data.filter(like="jk_")).add(0.999 * data.w, axis=0)
    survey = replace(JACKKNIFE, scale=1e6)
    whole = margins(ordstat.fit(FORMULA, data.assign(**nudged), survey=survey))
    shifts = [
        margins(
            ordstat.fit(FORMULA, data, sampling_weights=w).robust(tests="large-sample")
        ).estimate
        - whole.estimate
        for _, w in nudged.items()
    ]
    assert whole.std_error.tolist() == pytest.approx(
        1000 * np.linalg.norm(shifts, axis=0), rel=2e-3
    )


def test_average_probabilities_of_a_saturated_model_are_the_described_shares(data):
    fit = ordstat.fit("y ~ g", data, "multinomial", survey=DESIGN)
    shares = ordstat.describe(data, variables="y", survey=DESIGN).to_frame()
    found = fit.average_probabilities().to_frame()
    assert list(100 * found.estimate) == pytest.approx(list(shares.percent))
    assert list(100 * found.std_error) == pytest.approx(list(shares.std_error))


def test_a_failed_replicate_is_named_and_its_parameter_gets_no_error(data):
    data["rare"] = (data.region == "north") & (data.town == 2)
    fit, (warning,) = said(lambda: ordstat.fit("y ~ x + rare", data, survey=JACKKNIFE))
    assert "1 of the 15 replicates (jk_north2)" in warning
    assert fit.bse.isna().tolist() == [False, True, False, False]
    assert "failed in 1 replicate" in flat(
        ordstat.table(fit, layout="inline").to_html()
    )


def test_tests_are_withheld_when_the_slopes_use_up_the_degrees_of_freedom(data):
    formula = "y ~ poly(x, 5) + g * factor(person)"
    fit, warnings = said(lambda: ordstat.fit(formula, data, survey=DESIGN))
    assert "give the survey df=11" in " ".join(warnings)
    assert fit.tidy().p_value.isna().all()
    assert "withheld" in flat(fit.anova())
    freed = said(lambda: fit.update(survey=replace(DESIGN, df=11)))[0]
    assert freed.tidy().p_value.notna().all()


def test_the_summary_states_the_design_and_no_likelihood_ratio(data):
    fit = ordstat.fit(FORMULA, with_gaps(data, "x", share=0.1), survey=DESIGN)
    text = flat(fit.summary())
    assert "4 strata of region; 15 units of town" in text
    assert f"Population {data.w[fit.predict().lower.notna()].sum():,.0f}" in text
    assert all(word in text for word in ("Deff", "Domain", "Design df 11", "by unit"))
    assert not any(word in text for word in ("AIC", "LR"))
    for action in (lambda: fit.aic, fit.robust, lambda: fit.statsmodels):
        with pytest.raises((UnsupportedError, OptionError)):
            action()
    with pytest.warns(ordstat.OrdstatWarning, match="not profiles"):
        fit.conf_int(method="profile")
    with pytest.raises(OptionError, match="different designs"):
        fit.anova(fit.update("y ~ x", survey=replace(DESIGN, fpc=None)))


@pytest.mark.parametrize("survey", [DESIGN, JACKKNIFE])
def test_splits_keep_units_whole_and_scores_are_weighted(data, survey):
    scheme = ordstat.CrossValidation(3)
    result = ordstat.evaluate(FORMULA, data, survey=survey, scheme=scheme)
    tested = result.predictions.join(data)
    assert (tested.groupby(["region", "town"]).fold.nunique() == 1).all()
    assert np.allclose(tested.weight, tested.w / data.w.mean())
    task = {"formula": FORMULA, "data": data, "survey": survey}
    scores = ordstat.benchmark({"a": task}, ["logit"], scheme=scheme).scores
    assert scores.f1.tolist() == pytest.approx(result.scores.f1.tolist())
    held = ordstat.evaluate(
        FORMULA, data, survey=survey, scheme=ordstat.Holdout(test_size=0.2)
    )
    assert held.tested_fit.nobs == 108


def test_rows_of_a_training_unit_are_not_taken_as_held_out(data):
    fit = ordstat.fit(FORMULA, data, survey=DESIGN, subset="person < 3")
    with pytest.warns(
        ordstat.OrdstatWarning, match="15 sampling units are on both sides"
    ):
        fit.score(data[data.person == 3])


@pytest.mark.parametrize("survey", [DESIGN, JACKKNIFE])
def test_a_saved_fit_keeps_its_design(data, survey, tmp_path):
    fit = ordstat.fit(FORMULA, data, survey=survey, subset="x > -1")
    fit.save(path := tmp_path / "model")
    assert_same_table(ordstat.load(path).tidy(), fit.tidy())
    assert str(ordstat.table(ordstat.load(path))) == str(ordstat.table(fit))
    for other in (ordstat.load(path, data=data), pickle.loads(pickle.dumps(fit))):
        assert str(other.margins()) == str(fit.margins())
        assert str(other.anova()) == str(fit.anova())


def test_a_saved_fit_knows_rows_that_lost_units_outside_its_domain(data, tmp_path):
    is_in = "!(region == 'north' & town == 1)"
    ordstat.fit(FORMULA, data, survey=DESIGN, subset=is_in).save(
        path := tmp_path / "model"
    )
    with pytest.raises(DataError, match="not the 126 rows"):
        ordstat.load(path, data=data.query(is_in.replace("!", "not ")))


def test_a_papers_tables_carry_the_design(data):
    fit = ordstat.fit(
        "y ~ . - high",
        data[["y", "high", "x", "g", "w", "region", "town", "towns"]],
        survey=DESIGN,
    )
    assert list(fit.params.index[:3]) == ["x", "g[T.b]", "g[T.c]"]
    fit = fit.update(FORMULA, data=data)
    for table in (
        fit.contrasts("g"),
        fit.treatment_effects("g"),
        fit.goodness_of_fit(3),
    ):
        assert "survey's design" in flat(table)
    assert set(fit.contrasts("g").to_frame().df) == {8}
    assert set(fit.subgroups("g", "home", control="a").to_frame().df) == {8, 2}
    assert fit.validate(resamples=20).to_frame().conf_low.notna().all()
    assert fit.importance().to_frame().conf_low.notna().all()


def in_one_unit(data):
    is_lone = (data.region == "north") & (data.town == 2)
    return data.assign(q=np.where(is_lone, "alone", "other"))


@pytest.mark.parametrize("imputed", [False, True])
def test_an_effect_that_rests_on_one_unit_is_not_tested(data, imputed, tmp_path):
    data = in_one_unit(data).assign(y=np.resize([1, 2, 3, 3, 1], len(data)))
    if imputed:
        data = ordstat.impute(with_gaps(data, "x"), 2, predictors=["x", "y", "q"])
    fit, _ = said(lambda: ordstat.fit("y ~ x + q", data, survey=DESIGN))
    fit.save(tmp_path / "model")
    for each in (fit, ordstat.load(tmp_path / "model")):
        assert each.tidy().p_value[:2].isna().tolist() == [False, True]
        assert "rests on a single sampling unit" in flat(each.summary())
    for table in (fit.anova(), fit.brant()):
        p = table.to_frame().set_index("term").p_value
        assert p[["x", "q"]].isna().tolist() == [False, True]
    means = fit.average_probabilities(by="q", outcome="mean").to_frame()
    assert means.conf_low.isna().tolist() == [True, False]


def test_a_unit_that_was_certain_is_tested_by_its_later_stages():
    design = Survey(
        "w", strata="region", clusters=["town", "home"], fpc=["towns", "homes"]
    )
    rows = surveyed().assign(q=lambda d: d.region == "isle")
    rows.loc[rows.q, "towns"] = 1
    fit, _ = said(lambda: ordstat.fit("y ~ x + q", rows, survey=design))
    assert fit.pvalues.notna().all()


def test_a_jackknife_never_leaves_out_a_failed_replicate(data):
    fit, warned = said(
        lambda: ordstat.fit(
            "y ~ x + q", in_one_unit(data), Cumulative(firth=True), survey=JACKKNIFE
        )
    )
    assert np.isnan(fit.bse.iloc[1])
    assert "jk_north2" in flat(warned)


def test_a_jackknifes_factors_are_read_outside_the_domain_too(data):
    size = data.groupby("region").town.nunique()
    stated = replace(JACKKNIFE, scale=list(np.repeat(1 - 1 / size, size)))
    read, given = (
        ordstat.fit(FORMULA, data, survey=each, subset="town != 2")
        for each in (replace(JACKKNIFE, df=5), replace(stated, df=5))
    )
    assert read.bse.tolist() == pytest.approx(given.bse.tolist())


@pytest.mark.parametrize("method", ["BRR", "bootstrap", "sdr"])
def test_the_wrong_method_for_the_replicates_is_refused(data, method):
    design = replace(JACKKNIFE, method=method)
    for action in (
        lambda: ordstat.fit(FORMULA, data, survey=design),
        lambda: ordstat.describe(data, variables="g", survey=design),
    ):
        with pytest.raises(DataError, match="replicates do not look like those of"):
            action()


def test_a_pattern_takes_in_no_stranger(data):
    data = data.assign(jk_note=data.w)
    with pytest.raises(OptionError, match="also matches jk_note") as caught:
        ordstat.fit(FORMULA, data, survey=JACKKNIFE)
    design = replace(JACKKNIFE, **pasted(str(caught.value), "replicates"))
    assert "15 replicates" in flat(ordstat.fit(FORMULA, data, survey=design).summary())


def test_a_census_is_refused_by_its_column(data):
    with pytest.raises(DataError, match="By towns, every unit .* was sampled"):
        ordstat.fit(FORMULA, data.assign(towns=1), survey=DESIGN)


def test_a_papers_table_states_the_design_and_its_rule_for_a_lonely_unit():
    rows = surveyed().assign(arm=lambda d: d.g == "b")
    fit = ordstat.fit("y ~ arm + x", rows, survey=replace(DESIGN, lonely="adjust"))
    for table in (ordstat.table(fit), fit.treatment_effects("arm")):
        assert "(5 strata, 16 sampling units)" in flat(table)
        assert 'stratum region = "isle" is measured from the mean' in flat(table)
    assert "allow for the sampling of the covariates" in flat(table)


def test_fits_to_other_rows_are_pointed_to_a_domain(data):
    holed = with_gaps(data, "x")
    small, large = (ordstat.fit(f, holed, survey=DESIGN) for f in ("y ~ g", FORMULA))
    with pytest.raises(DataError, match=r'subset="!is.na\(x\)"'):
        small.anova(large)


@pytest.mark.parametrize("column", ["region", "town"])
def test_a_stratum_or_unit_that_is_spelt_in_two_ways_is_refused(column, data):
    data["town"] = "t" + data.town.astype(str)
    slipped = changed(data, column, data[column][40].upper())
    with pytest.raises(
        DataError, match=f"{column} has labels that differ only"
    ) as refusal:
        ordstat.fit(FORMULA, slipped, survey=DESIGN)
    exec(offered(refusal.value)[0], {"data": slipped})
    mended, expected = (ordstat.fit(FORMULA, d, survey=DESIGN) for d in (slipped, data))
    assert_identical(mended.bse, expected.bse)
