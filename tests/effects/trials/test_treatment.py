"""Overall treatment effects."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import ordstat
from tests.effects.trials.tables import NUMBERS, PLAIN_GAPS, SUBGROUP_GAPS, effects
from tests.models.likelihood.mixed.by_hand import chances
from tests.support import (
    KINDS_OF_FIT,
    assert_close,
    assert_same_table,
    expanded,
    fit_of_kind,
    flat,
    pasted,
    reference,
    tuberculosis,
    two_arms,
)

TRIAL = reference("trials")


@pytest.fixture(scope="module")
def fit():
    return ordstat.fit("y ~ arm + x + g", two_arms())


@pytest.mark.parametrize("rank", range(2, 7))
def test_the_streptomycin_trial_agrees_with_r(rank):
    ours = effects(tuberculosis()[0], "treat", rank, method="model")
    assert ours.estimate["odds_ratio"] == pytest.approx(
        np.exp(TRIAL["params"]["treat"])
    )
    for measure, row in ours[1:].iterrows():
        name, found = (
            measure + f"_ge{rank}" * ("risk" in measure),
            row[["estimate", "std_error"]],
        )
        if measure in ("risk_ratio", "win_odds"):
            name, found = (
                f"log_{name}",
                [np.log(row.estimate), row.std_error / row.estimate],
            )
            assert row.conf_high == pytest.approx(
                np.exp(found[0] + 1.959964 * found[1])
            )
        assert_close(
            list(found), [TRIAL["estimate"][name], TRIAL["se_delta"][name]], atol=1e-6
        )


def test_a_saturated_model_gives_the_observed_mann_whitney_probability():
    fit = tuberculosis()[0].update("y ~ treat", model="multinomial")
    ours, theirs = effects(fit, "treat", method="model"), TRIAL["nonparametric"]
    assert ours.estimate["mann_whitney"] == pytest.approx(theirs["mann_whitney"])
    assert ours.estimate["win_odds"] == pytest.approx(theirs["win_odds"])
    # DeLong's variance divides by one less than each arm's size.
    assert ours.std_error["mann_whitney"] == pytest.approx(
        theirs["se_delong"] * np.sqrt(52.5 / 53.5), rel=1e-3
    )


@pytest.mark.parametrize("kind", KINDS_OF_FIT)
def test_every_kind_of_fit_agrees_with_its_margins(kind):
    fit = fit_of_kind(kind)
    table = fit.treatment_effects("arm", at_least=3, method="model")
    ours = effects(fit, method="model")
    risk = fit.margins("arm", outcome="at_least").to_frame()[NUMBERS].iloc[1]
    mean = fit.margins("arm", outcome="mean").to_frame()[NUMBERS].iloc[0]
    assert_close(
        ours.loc[["risk_difference", "mean_difference"], NUMBERS], [risk, mean]
    )
    assert ((ours.conf_low < ours.estimate) & (ours.estimate < ours.conf_high)).all()
    lacks_ratio = kind in ("probit", "multinomial", "nominal", "scale")
    assert (
        ("odds_ratio" not in ours.index)
        == lacks_ratio
        == ("no common odds ratio" in flat(table))
    )


@pytest.mark.parametrize("model", ["logit", "multinomial"])
def test_errors_are_those_of_finite_differences(model):
    data = two_arms()
    fit = ordstat.fit("y ~ arm * x", data, model)

    def shares(values, arm):
        columns = np.column_stack([np.full(240, arm), data.x, arm * data.x])
        if model == "logit":
            return chances("logit", values[3:], columns @ values[:3]).mean(axis=0)
        by_rank = np.vstack([np.zeros(4), values.reshape(3, 4)])
        logs = by_rank[:, 0] + columns @ by_rank[:, 1:].T
        return special.softmax(logs, axis=1).mean(axis=0)

    def measures(values):
        p0, p1 = shares(values, 0), shares(values, 1)
        pairs = np.outer(p1, p0)
        wins = np.tril(pairs, -1).sum() + np.trace(pairs) / 2
        r0, r1 = p0[2:].sum(), p1[2:].sum()
        return np.array(
            [r1 - r0, r1 / r0, (p1 - p0) @ np.arange(4), wins, wins / (1 - wins)]
        )

    values = fit.params.to_numpy()
    slopes = (
        np.array(
            [
                measures(values + h) - measures(values - h)
                for h in 1e-6 * np.eye(len(values))
            ]
        )
        / 2e-6
    )
    errors = np.sqrt(np.diag(slopes.T @ fit.cov_params().to_numpy() @ slopes))
    assert_close(
        effects(fit, method="model")[-5:][["estimate", "std_error"]].T,
        [measures(values), errors],
        rtol=1e-6,
    )


def test_a_scale_on_which_low_is_good_equals_the_reversed_one(fit):
    turned = fit.update(data=two_arms().eval("y = 5 - y"))
    ours, wanted = effects(turned, at_least=2, better="lower"), effects(fit)
    assert_close(
        ours.drop("mean_difference")[NUMBERS],
        wanted.drop("mean_difference")[NUMBERS],
        rtol=1e-6,
    )
    assert ours.estimate["mean_difference"] == pytest.approx(
        -wanted.estimate["mean_difference"]
    )
    text = flat(turned.treatment_effects("arm", at_least=2, better="lower"))
    assert "A win is a lower rank of y (the best is 1)" in text
    assert "negative mean difference favour drug" in text
    a, b = (
        turned.subgroups("arm", "sex", better="lower").to_frame(),
        fit.subgroups("arm", "sex").to_frame(),
    )
    assert_same_table(a, b, rtol=1e-6, missing=SUBGROUP_GAPS)


@pytest.mark.parametrize(
    "name",
    [
        "placebo",
        "Placebo",
        "Control",
        "usual_care",
        "B: Placebo",
        "Placebo (n=117)",
        "PBO",
    ],
)
def test_a_controls_name_outranks_the_alphabet(fit, name):
    data = two_arms().replace({"arm": {"control": name, "drug": "Active"}})
    named = fit.update(data=data)
    assert_close(effects(named)[NUMBERS], effects(fit)[NUMBERS], rtol=1e-6)
    assert f"Active against {name}" in named.treatment_effects("arm").title
    assert_close(
        *(each.subgroups("arm", "sex").to_frame().estimate for each in (named, fit)),
        rtol=1e-6,
    )


@pytest.mark.parametrize(
    ("term", "order", "options"),
    [
        ("arm", None, {"control": "drug"}),
        ("relevel(factor(arm), ref='drug')", None, {}),
        ("arm", ["drug", "control"], {}),
    ],
)
def test_a_control_that_was_chosen_stands(fit, term, order, options):
    data = two_arms()
    if order:
        data["arm"] = pd.Categorical(data.arm, order)
    chosen = ordstat.fit(f"y ~ {term} + x + g", data)
    assert "control against drug" in chosen.treatment_effects("arm", **options).title
    assert effects(chosen, **options).estimate["risk_difference"] == pytest.approx(
        -effects(fit).estimate["risk_difference"]
    )


def test_two_arms_that_could_be_the_control_need_a_choice():
    data = two_arms().replace({"g": {"a": "Drug", "b": "Placebo", "c": "Usual care"}})
    fit = ordstat.fit("y ~ g", data)
    with pytest.raises(ordstat.OrdstatError, match="either could be") as refusal:
        fit.treatment_effects("g")
    table = fit.treatment_effects("g", **pasted(str(refusal.value), "control"))
    assert table.title.endswith("Drug and Usual care against Placebo")


def test_several_arms_each_face_the_control(fit):
    table = fit.treatment_effects("g")
    assert table.to_frame().groupby("contrast").size().to_dict() == {
        "b - a": 4,
        "c - a": 4,
    }
    assert "c against a" in flat(table)
    assert "at_least=" in flat(table)
    frame = (
        fit.subgroups("g", "sex")
        .to_frame()
        .query("level == 'm' and contrast == 'c - a'")
    )
    counts = two_arms().query("sex == 'm'").g.value_counts()
    assert frame[["n_control", "n_treated"]].to_numpy().tolist() == [
        [counts["a"], counts["c"]]
    ]


def test_two_ranks_need_no_threshold_and_a_flexible_model_gives_estimates(fit):
    binary = effects(fit.update("I(y > 2) ~ arm"), at_least=None)
    assert binary.estimate["mann_whitney"] == pytest.approx(
        0.5 + binary.estimate["risk_difference"] / 2
    )
    flexible = effects(fit.update(data=two_arms(80), model="gp"))
    assert flexible.estimate.notna().all()
    assert flexible.conf_low.isna().all()


def test_frequencies_equal_expanded_rows(fit):
    fits = fit.update(weights="n"), fit.update(data=expanded(two_arms(), "n"))
    assert_same_table(*map(effects, fits), rtol=1e-6, missing=PLAIN_GAPS)
    assert_same_table(
        *(f.subgroups("arm", ["sex", "g"]).to_frame() for f in fits),
        rtol=1e-6,
        missing=SUBGROUP_GAPS,
    )


def test_a_loaded_fit_keeps_its_effects_and_its_files_labels(tmp_path):
    data = two_arms()
    data.attrs["labels"] = {"sex": "Sex at birth", "x": "Age"}
    fit = ordstat.fit("y ~ arm + x", data, cluster="site")
    fit.save(tmp_path / "whole", rows=True)
    fit.save(tmp_path / "bare")
    loaded = ordstat.load(tmp_path / "whole")
    for result in (
        lambda f: f.subgroups("arm", "sex"),
        lambda f: f.treatment_effects("arm", at_least=2),
    ):
        assert str(result(loaded)) == str(result(fit))
    assert "Age" in flat(
        ordstat.table(ordstat.load(tmp_path / "bare"), layout="inline")
    )
    with pytest.raises(ordstat.OrdstatError, match="rows=True"):
        ordstat.load(tmp_path / "bare").contrasts("arm")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: f.treatment_effects("arm", at_least=1), "2, 3 or 4, not 1"),
        (
            lambda f: f.treatment_effects("arm", at_least=4, better="lower"),
            "1, 2 or 3, not 4",
        ),
        (lambda f: f.treatment_effects("arm", at_least=[2, 9]), "must be a rank"),
        (lambda f: f.treatment_effects("arm", method="augment"), 'mean "augmented"'),
        (lambda f: f.treatment_effects("arm", better="high"), 'mean "higher"'),
        (lambda f: f.treatment_effects("arm", control="none"), '"control" or "drug"'),
        (lambda f: f.treatment_effects("x"), "x is numeric"),
        (lambda f: f.subgroups("arm", "x"), r"x has 240 values.*pd\.qcut"),
        (lambda f: f.subgroups("arm", "arm"), "is the treatment"),
        (lambda f: f.subgroups("arm", "y"), "is the outcome"),
        (lambda f: f.subgroups("arm", "Sex"), 'mean "sex"'),
        (lambda f: f.subgroups("arm", []), "name of a column"),
        (
            lambda f: f.update(subset="sex == 'f'").subgroups("arm", "sex"),
            "does not vary",
        ),
        (
            lambda f: f.update(". ~ . + (1 | site)").subgroups("arm", "site"),
            "random term",
        ),
        (
            lambda f: f.update(model="multinomial").subgroups(
                "arm", "sex", better="lower"
            ),
            "reverse order",
        ),
    ],
)
def test_refusals(fit, call, message):
    with pytest.raises(ordstat.OrdstatError, match=message):
        call(fit)


@pytest.mark.parametrize(
    "term",
    [
        "factor(code, levels=c(2, 1), labels=c('Placebo', 'Drug'))",
        "relevel(factor(code, labels=c('Drug', 'Placebo')), ref='Placebo')",
    ],
)
def test_a_labelled_factor_keeps_its_reference_and_its_names(fit, term):
    coded = ordstat.fit(
        f"y ~ {term} + x + g", two_arms().eval("code = 1 + (arm == 'control')")
    )
    assert_close(effects(coded, "code")[NUMBERS], effects(fit)[NUMBERS], rtol=1e-6)
    assert_close(
        *(f.margins(v).to_frame().estimate for f, v in ((coded, "code"), (fit, "arm")))
    )
    assert "favour Drug" in flat(coded.treatment_effects("code"))
    assert "Drug - Placebo" in flat(coded.contrasts("code"))


def test_arms_that_the_formula_pools_stay_pooled():
    data = two_arms().eval("pooled = g != 'a'")
    a = ordstat.fit("y ~ I(g != 'a')", data).subgroups("g", "sex").to_frame()
    b = ordstat.fit("y ~ pooled", data).subgroups("pooled", "sex").to_frame()
    a = a.query("contrast == 'c - a'")
    assert_close(a.estimate, b.estimate, rtol=1e-3)
    assert_close(
        a.p_interaction, b.p_interaction, rtol=1e-3, missing=b.subgroup == "Overall"
    )


def test_a_familys_own_ratio_says_when_it_is_inverted(fit):
    stopping = fit.update(model="stopping")
    assert "inverted" in flat(stopping.treatment_effects("arm", better="lower"))
    assert "inverted" in flat(stopping.subgroups("arm", "sex", better="lower"))
    assert "inverted" not in flat(stopping.treatment_effects("arm"))


def test_the_tables_say_who_was_analysed():
    data = two_arms()
    data.loc[:9, "x"] = np.nan
    fit, counts = ordstat.fit("y ~ arm + x", data), data[10:].arm.value_counts()
    assert f"N = {counts.control} (control) and {counts.drug} (drug)" in flat(
        fit.treatment_effects("arm")
    )
    for table in (fit.treatment_effects("arm"), fit.subgroups("arm", "sex")):
        assert "leaves out 10 observations with missing values" in flat(table)


def test_a_labelled_scale_keeps_its_codes(tmp_path):
    pyreadstat = pytest.importorskip("pyreadstat")
    data = two_arms().eval("y = y - 1")[["y", "arm", "x"]]
    names = dict(enumerate(["Well", "Disabled", "Bedridden", "Dead"]))
    pyreadstat.write_sav(
        data,
        str(tmp_path / "trial.sav"),
        variable_value_labels={"y": names},
        column_labels={"y": "Rankin"},
    )
    fit = ordstat.fit("y ~ arm + x", ordstat.read(tmp_path / "trial.sav"))
    fit.save(tmp_path / "model", rows=True)
    wanted = effects(ordstat.fit("y ~ arm + x", data), at_least=1, better="lower")
    for own in (
        fit,
        ordstat.load(tmp_path / "model"),
        ordstat.load(tmp_path / "model").update(),
    ):
        found = effects(own, at_least=1, better="lower")
        assert_same_table(
            found,
            wanted.replace({"at_least": names}),
            check_dtype=False,
            missing=PLAIN_GAPS,
        )
        text = flat(own.treatment_effects("arm"))
        assert "from 0 (Well) to 3 (Dead)" in text
        assert "on Rankin" in text


def test_the_notes_explain_only_the_measures_in_the_table(fit):
    text = flat(fit.treatment_effects("arm", outcome="at_least", at_least=4))
    assert "Risk difference, y = 4" in text
    assert "A ratio above 1 and a positive risk difference favour" in text
    assert "A win is" not in text
