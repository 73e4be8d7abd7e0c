import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ordstat
from ordstat.errors import DataError, DataWarning, OptionError
from ordstat.models import Cumulative
from tests.internals import design_of, predictor_of
from tests.models.likelihood.mixed.by_hand import (
    by_group,
    chances,
    normal_grid,
    own_logs,
)
from tests.support import LINKS, assert_close, assert_same_table, flat, grouped

pytestmark = pytest.mark.filterwarnings("ignore:.*has only . groups")
DATA = grouped(60, 4, sd=1.8)
NEW = pd.DataFrame(
    {"x": [0.3, -1, 2], "t": [1, 2, 3], "id": [3, 8, 999], "site": [0, 2, 2]}
)


@pytest.fixture(scope="module")
def fit():
    return ordstat.fit("y ~ x + (1 | id)", DATA)


def deviation(fit):
    return fit.variance_components().to_frame().estimate[0]


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.usefixtures("without_profiles")
def test_a_new_group_is_averaged_over(link):
    fit = ordstat.fit("y ~ x + (1 + t | id)", DATA, Cumulative(link, quadrature=3))
    new = NEW.assign(t=[0, 3, 60])
    a, b, r = fit.variance_components().to_frame().estimate
    spread = np.sqrt(a**2 + 2 * r * a * b * new.t + (b * new.t) ** 2).to_numpy()
    points, weights = normal_grid(4001)
    latent = fit.params["x"] * new.x.to_numpy() + spread * points[:, None]
    expected = np.tensordot(
        weights, chances(link, fit.thresholds.to_numpy(), latent), 1
    )
    assert_close(
        fit.predict_proba(new, random="marginal", extrapolate=True), expected, atol=1e-7
    )
    assert_close(
        fit.predict_proba(new, extrapolate=True).iloc[2], expected[2], atol=1e-7
    )


@pytest.mark.parametrize(("nodes", "within"), [(None, 0.005), (1, 0.015)])
def test_a_known_group_gets_its_posterior_predictive(nodes, within):
    fit = ordstat.fit("y ~ x + (1 | id)", DATA, Cumulative(quadrature=nodes))
    points, weights = normal_grid(201)
    latent = fit.params["x"] * DATA.x.to_numpy() + deviation(fit) * points[:, None]
    proba = chances("logit", fit.thresholds.to_numpy(), latent)
    posterior = weights[:, None] * np.exp(by_group(own_logs(DATA, proba), DATA.id))
    posterior = (posterior / posterior.sum(axis=0))[:, DATA.id]
    expected = np.einsum("kn,knr->nr", posterior, proba)
    assert_close(fit.predict_proba(DATA, random="conditional"), expected, atol=within)
    assert_same_table(fit.predict_proba(), fit.predict_proba(DATA))

    # Plugging in the mode is several times further off.
    modes = fit.random_effects().estimate.to_numpy()[DATA.id]
    plugged = chances("logit", fit.thresholds.to_numpy(), latent[100] + modes)
    assert abs(plugged - expected).max() > 3 * within


def test_a_new_group_in_a_known_site_uses_the_site():
    data = DATA.assign(y=(DATA.y + 2 * (DATA.site % 2)).clip(upper=4))
    fit = ordstat.fit("y ~ x + (1 | site/id)", data)
    new = pd.DataFrame({"x": 0, "id": 999, "site": [0, 99, 1]})
    top = fit.predict_proba(new)[4]
    assert top.is_monotonic_increasing
    assert_close(top[1], fit.predict_proba(new, random="marginal")[4][0])


@pytest.mark.parametrize("random", ["conditional", "marginal"])
def test_errors_of_probabilities_follow_the_parameters(random):
    fit = ordstat.fit("y ~ x + (1 | id)", DATA, Cumulative(quadrature=15), scale="~ z")
    rows, solution = DATA[::40], predictor_of(fit).solution
    design = design_of(fit, rows, random)

    def proba_at(step):
        point = solution.likelihood.at(solution.point.parameters + step)
        moved = predictor_of(fit).with_values(solution.to_user @ point.parameters[:-1])
        there = replace(solution, top=replace(solution.top, point=point))
        moved.effects = type(moved.effects).of(there)
        return moved.predict_proba(design).ravel()

    slopes = [
        (proba_at(1e-4 * s) - proba_at(-1e-4 * s)) / 2e-4 for s in solution.root.T
    ]
    frame = fit.probabilities(rows, random=random)
    assert_close(
        frame.estimate, fit.predict_proba(rows, random=random).to_numpy().ravel()
    )
    if random == "conditional":
        # Its own effect is uncertain too, and moves a probability as x times its slope does.
        step = 1e-4 / fit.params["x"]
        up, down = (fit.predict_proba(rows.assign(x=rows.x + s)) for s in (step, -step))
        errors = fit.random_effects().std_error.to_numpy()[rows.id]
        slopes.append(((up - down).to_numpy() / 2e-4 * errors[:, None]).ravel())
    # The error in a known group's remaining variance is left out.
    assert_close(
        frame.std_error,
        np.linalg.norm(slopes, axis=0),
        rtol=1e-5 if random == "marginal" else 0.15,
    )


@pytest.mark.parametrize(
    "rule", [ordstat.FBeta(2), ordstat.Point("median"), ordstat.Utility("u65")]
)
@pytest.mark.parametrize("random", [None, "marginal"])
def test_the_posteriors_feed_every_rule(fit, rule, random):
    expected = ordstat.decide(fit.predict_proba(NEW, random=random), rule)
    found = fit.predict(NEW, rule, random=random)
    assert_same_table(found, expected, check_dtype=False)
    assert_same_table(fit.augment(NEW, rule, random=random)[list(found)], found)


def test_knowing_the_group_improves_held_out_scores():
    data = grouped(150, 8, sd=2)
    train, spare, test = data[data.t < 4], data[data.t.isin([4, 5])], data[data.t > 5]
    fit = ordstat.fit("y ~ x + (1 | id)", train)
    known, averaged = fit.score(test), fit.score(test, random="marginal")
    assert known.name == "held-out"
    assert known.f1 > averaged.f1 + 0.03
    assert known.log_loss < averaged.log_loss - 0.1
    sizes = []
    for random in ("conditional", "marginal"):
        calibrated = fit.calibrate(spare, ordstat.Coverage(0.8), random=random)
        scores = calibrated.score(test, random=random)
        assert 0.74 < scores.recall < 0.88
        sizes.append(scores.mean_size)
    assert sizes[0] < sizes[1] - 0.3
    assert "for a new row of a known id." in flat(fit.summary(test))
    assert "for a new id." in flat(fit.triage(3, test, random="marginal"))


def test_labels_that_are_missing_or_absent_are_pointed_out(fit):
    averaged = fit.predict_proba(NEW[["x"]], random="marginal")
    for new, random, message in (
        (NEW[["x"]], None, r'no column "id".*\(1 \| id\) needs it'),
        (NEW.assign(id=np.nan), None, r"group of \(1 \| id\) is missing in 3 rows"),
        (
            NEW.assign(id=-1),
            "conditional",
            r"no rows of the group of \(1 \| id\) in 3 rows",
        ),
    ):
        with pytest.warns(DataWarning, match=message):
            assert_same_table(fit.predict_proba(new, random=random), averaged)
    with pytest.raises(DataError, match='Add it, or pass random="marginal"'):
        fit.predict(NEW[["x"]], random="conditional")
    assert fit.predict(NEW.assign(x=[np.nan, 0, 0])).n_ranks.isna().tolist() == [
        True,
        False,
        False,
    ]
    assert fit.predict(NEW[:0]).empty


def test_the_option_is_never_ignored(fit):
    plain = fit.update("y ~ x")
    for action in (
        lambda: plain.predict(NEW, random="marginal"),
        lambda: plain.score(random="marginal"),
        lambda: plain.summary(random="conditional"),
        lambda: ordstat.evaluate(plain, random="conditional"),
    ):
        with pytest.raises(OptionError, match="needs a model with a random term"):
            action()
    with pytest.raises(OptionError, match='Did you mean "marginal"'):
        fit.predict_proba(random="marginl")


def folds_of(result, column):
    return result.predictions.split.groupby(DATA[column]).nunique()


def test_evaluation_keeps_groups_whole_unless_asked(fit):
    new, known = ordstat.evaluate(fit), ordstat.evaluate(fit, random="conditional")
    assert folds_of(new, "id").max() == 1 < folds_of(known, "id").min()
    assert "How well the model predicts a new id" in flat(new.summary())
    assert "predicts a new row of a known id" in flat(known.summary())
    assert known.score.log_loss < new.score.log_loss - 0.05
    assert f"{known.score.f1:.3f}" in flat(fit.summary(random="conditional"))
    assert f"{new.score.f1:.3f}" in flat(fit.summary())


def test_a_test_row_plays_no_part_in_its_groups_effect(fit):
    scheme = ordstat.Holdout(test=DATA.t == 3)
    found = ordstat.evaluate(fit, scheme=scheme, random="conditional").predictions
    expected = fit.update(data=DATA[DATA.t < 3]).predict_proba(DATA[DATA.t == 3])
    assert_close(found.filter(like="p_"), expected, atol=1e-8)
    table = ordstat.Holdout(test=DATA[DATA.t == 3])
    apart = ordstat.evaluate(fit, DATA[DATA.t < 3], scheme=table, random="conditional")
    assert_close(apart.predictions.filter(like="p_"), expected, atol=1e-8)


@pytest.mark.parametrize(
    ("terms", "whole", "question"),
    [
        ("(1 | id) + (1 | site)", "site", "a new id and a new site"),
        ("(1 | site:id)", "id", "a new site:id"),
        ("(1 | id) + (1 | across)", "id", "a new id and a new row of a known across"),
    ],
)
def test_the_outermost_or_first_grouping_is_kept_whole(terms, whole, question):
    data, model = DATA.assign(across=DATA.index % 7), Cumulative(quadrature=1)
    result = ordstat.evaluate(f"y ~ x + {terms}", data, model)
    assert folds_of(result, whole).max() == 1
    assert f"predicts {question}" in flat(result.summary())


def test_a_scheme_cuts_groups_only_when_asked_to(fit):
    scheme = ordstat.CrossValidation(3)
    for random in (None, "marginal"):
        whole = ordstat.evaluate(fit, scheme=scheme, random=random)
        assert folds_of(whole, "id").max() == 1
        assert "a new id" in flat(whole.summary())
    for cut in (
        ordstat.evaluate(fit, scheme=ordstat.CrossValidation(3, groups=False)),
        ordstat.evaluate(fit, scheme=scheme, random="conditional"),
    ):
        assert folds_of(cut, "id").max() > 1
        assert "a new row of a known id" in flat(cut.summary())
    with pytest.raises(OptionError, match="keeps every id on one side"):
        ordstat.evaluate(fit, scheme=ordstat.Holdout(groups="id"), random="conditional")


def test_a_plain_rival_is_split_by_the_mixed_models_groups(fit):
    fits = {"plain": fit.update("y ~ x"), "mixed": fit}
    assert "grouped by id" in flat(ordstat.compare(fits).summary())
    known = ordstat.compare(fits, random="conditional")
    assert "a known id" in flat(known.summary())
    assert known.tests.set_index("metric").conf_high["log_loss"] < 0


def test_a_benchmark_keeps_groups_whole_too():
    data, learners = DATA[:80], {"logit": Cumulative(quadrature=1)}
    task = {"formula": "y ~ x + (1 | id)", "data": data}
    tasks = {"new": task, "known": task | {"random": "conditional"}}
    result = ordstat.benchmark(tasks, learners)
    assert "On new, the scores are for a new id." in flat(result.summary())
    losses = result.scores.groupby("task").log_loss.mean()
    scheme = ordstat.Holdout(repeats=20, groups="id")
    whole = ordstat.evaluate(**task, model=learners["logit"], scheme=scheme)
    assert_close(losses["new"], whole.score.log_loss)
    assert losses["known"] != losses["new"]


def test_a_grid_may_choose_whether_to_have_random_terms():
    grid = {"formula": ["y ~ x", "y ~ x + (1 | id)"]}
    scheme = ordstat.Holdout(inner_folds=3)
    result = ordstat.evaluate(
        "y ~ x", DATA, grid=grid, scheme=scheme, random="conditional"
    )
    assert result.tested_fit.formula == "y ~ x + (1 | id)"


def test_checkpoints_tell_the_questions_apart(fit, tmp_path):
    scheme = ordstat.Holdout(test=DATA.t == 3, groups=False)
    options = {"scheme": scheme, "checkpoint": tmp_path}
    known = ordstat.evaluate(fit, random="conditional", **options)
    averaged = ordstat.evaluate(fit, random="marginal", **options)
    assert known.score.log_loss != averaged.score.log_loss


@pytest.mark.slow
@pytest.mark.parametrize("terms", ["(1 + t | id)", "(1 | site/id) + (1 | across)"])
def test_a_saved_model_does_all_that_it_did(terms, tmp_path):
    data = DATA.assign(id="p" + DATA.id.astype(str), across=DATA.index % 7)
    fit, new = (
        ordstat.fit(f"y ~ x + {terms}", data),
        data[::50].assign(site=[0, 99, 6, 9, 12]),
    )
    fit.save(tmp_path / "model", rows="needed")
    bare, whole = (ordstat.load(tmp_path / "model", data=rows) for rows in (None, data))
    for other in (bare, whole, pickle.loads(pickle.dumps(fit))):
        assert_same_table(other.probabilities(new), fit.probabilities(new))
        assert_same_table(other.tidy(), fit.tidy())
        assert_same_table(other.random_effects(), fit.random_effects())
        assert str(other.variance_components()) == str(fit.variance_components())
        assert str(ordstat.table(other)) == str(ordstat.table(fit))
    assert_close(
        whole.anova().to_frame().p_value, fit.anova().to_frame().p_value, rtol=1e-3
    )
    with pytest.raises(DataError, match="needs the training rows"):
        bare.variance_components(0.1)
    with pytest.raises(DataError, match="These are not the 240 rows"):
        ordstat.load(tmp_path / "model", data=data.assign(id=np.roll(data.id, 1)))


def test_a_group_is_known_however_its_label_is_typed(fit):
    expected = fit.predict_proba(NEW)
    padded = fit.update(data=DATA.assign(id=DATA.id.map("{:02}".format)))
    for labels in (["03", "08", "new"], [3, 8, "new"], pd.Categorical([3.0, 8.0, -1])):
        for each in (fit, padded):
            assert_close(each.predict_proba(NEW.assign(id=labels)), expected, atol=1e-7)
    twins = fit.update(data=DATA.assign(id=DATA.id.astype(str).replace("4", "03")))
    with pytest.raises(DataError, match="id now holds values such as 3. Convert it"):
        twins.predict(NEW)


def test_a_slope_that_a_training_part_never_sees_has_no_variance():
    data = DATA.assign(dose=1000.0 * DATA.z * (DATA.id == 0))
    scheme, model = ordstat.Holdout(test=data.id < 5), Cumulative(quadrature=3)
    slope, bare = (
        ordstat.evaluate(f"y ~ x + ({terms} | id)", data, model, scheme=scheme)
        for terms in ("dose", "1")
    )
    assert_close(slope.score, bare.score, atol=1e-6)


def test_held_out_scores_are_clustered_by_the_outermost_groups():
    for terms in ("(1 | id) + (1 | site)", "(1 | site/id)"):
        fit = ordstat.fit(
            f"y ~ x + {terms}", DATA[DATA.t < 3], Cumulative(quadrature=1)
        )
        held_out = DATA[DATA.t == 3]
        proba = fit.predict_proba(held_out).to_numpy()
        shares = DATA.y[DATA.t < 3].value_counts(normalize=True).sort_index()
        gains = np.log(shares[held_out.y].to_numpy()) - own_logs(held_out, proba)
        by_site = pd.Series(gains).groupby(held_out.site.to_numpy()).mean()
        low, high = stats.ttest_1samp(by_site, 0).confidence_interval()
        assert f"[{low:.3f}, {high:.3f}]" in flat(fit.summary(held_out))
