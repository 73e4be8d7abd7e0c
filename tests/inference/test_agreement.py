"""Agreement and kappa, beside statsmodels, SciPy and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import cohen_kappa_score
from statsmodels.stats.inter_rater import cohens_kappa

import ordstat
from ordstat.errors import DataError, OptionError
from tests.support import assert_same_table, flat, grouped, proportional_odds

WORDS = ["mild", "moderate", "severe", "critical"]


def graders(n=200, seed=0):
    rng = np.random.default_rng(seed)
    latent = rng.normal(size=n) + 0.5 * rng.normal(size=(2, n))
    return pd.DataFrame(np.searchsorted([-1, 0, 1], latent).T, columns=["ann", "bo"])


def measures(*ranks, **options):
    return ordstat.agreement(*ranks, **options).to_frame().set_index("measure")


def test_the_measures_are_those_of_other_programs():
    rows = graders()
    result, found = ordstat.agreement(rows.ann, rows.bo), measures(rows.ann, rows.bo)
    table = pd.crosstab(rows.ann, rows.bo)
    assert_same_table(result.confusion, table * 1.0)
    for kind in ("linear", "quadratic"):
        theirs, ours = (
            cohens_kappa(table.to_numpy(), wt=kind),
            found.loc[f"{kind}_kappa"],
        )
        assert (ours.estimate, ours.std_error) == pytest.approx(
            (theirs.kappa, theirs.std_kappa)
        )
        assert (ours.conf_low, ours.conf_high) == pytest.approx(
            (theirs.kappa_low, theirs.kappa_upp), abs=0.025
        )
    for name, reach in (("exact", 0), ("within_one", 1)):
        test = stats.binomtest(int((abs(rows.ann - rows.bo) <= reach).sum()), 200)
        ours = found.loc[name, ["estimate", "conf_low", "conf_high"]]
        assert list(ours) == pytest.approx([test.statistic, *test.proportion_ci()])


def test_counts_equal_their_rows_and_copies_in_a_cluster_count_once():
    rows = graders()
    plain, cells = measures(rows.ann, rows.bo), rows.value_counts().reset_index()
    gaps = {"p_value": [True, True, False, False]}
    assert_same_table(
        measures(cells.ann, cells.bo, weights=cells["count"]), plain, missing=gaps
    )
    copies = pd.concat([rows] * 5)
    clustered = measures(copies.ann, copies.bo, cluster=copies.index)
    ends = ["estimate", "std_error", "conf_low", "conf_high"]
    assert_same_table(clustered[ends], plain[ends], atol=0.002)
    weights = np.random.default_rng(0).lognormal(size=200)
    sampled = measures(rows.ann, rows.bo, sampling_weights=weights).loc["linear_kappa"]
    wanted = cohen_kappa_score(
        rows.ann, rows.bo, weights="linear", sample_weight=weights
    )
    assert sampled.estimate == pytest.approx(wanted)
    assert sampled.std_error > 1.2 * plain.std_error["linear_kappa"]


def test_words_take_their_order_from_levels_or_from_either_column():
    rows = graders()
    words, wanted = rows.map(WORDS.__getitem__), measures(rows.ann, rows.bo).estimate
    assert measures(words.ann, words.bo, levels=WORDS).estimate.equals(wanted)
    assert measures(
        list(words.ann), pd.Categorical(words.bo, WORDS, True)
    ).estimate.equals(wanted)
    with pytest.raises(DataError, match="levels="):
        ordstat.agreement(words.ann, words.bo)


def test_an_unused_rank_counts_in_the_distances_if_it_is_listed():
    a, b = [1, 1, 2, 4, 4, 2, None], [1, 2, 4, 4, 1, 2, 4]
    found = measures(a, b, levels=[1, 2, 3, 4]).estimate
    wanted = cohen_kappa_score(a[:6], b[:6], labels=[1, 2, 3, 4], weights="quadratic")
    assert (found["quadratic_kappa"], found["within_one"]) == pytest.approx(
        (wanted, 4 / 6)
    )
    assert "6 (1 dropped)" in flat(ordstat.agreement(a, b))


def test_perfect_agreement_still_leaves_doubt():
    found = measures([1, 2, 3] * 7, [1, 2, 3] * 7).loc["linear_kappa"]
    assert (found.estimate, found.conf_high) == (1, 1)
    assert 0.6 < found.conf_low < 0.9
    assert "Kappa is n/a" in flat(ordstat.agreement([1] * 5, [1] * 5, levels=[1, 2]))


@pytest.mark.parametrize(
    ("a", "b", "options", "message"),
    [
        ([1, 2], [1], {}, "has 2 ranks and the second 1"),
        ("ann", "bo", {}, "two columns of ranks"),
        (pd.Series([1, 2]), pd.Series([1, 2], [1, 0]), {}, "indexes differ"),
        ([1, None], [None, 2], {}, "No case has a rank from both"),
        ([1, 2], [1, 2], {"weights": [0.5, 1.5]}, "sampling_weights="),
        (
            *graders().T.to_numpy(),
            {"weights": np.arange(200) + 700},
            "sampling_weights=",
        ),
        ([1, 2, 3, 99] * 9, [1, 2, 3, 3] * 9, {}, "First has 99 in 9 rows"),
        ([1, 2], [1, 2], {"cluster": [1, 1]}, "same cluster"),
        ([1, 2], [1, 3], {"levels": [1, 2]}, "Second has 3"),
        (
            *(pd.Categorical([1, 2], each, True) for each in ([1, 2], [2, 1])),
            {},
            "differently",
        ),
    ],
)
def test_ranks_that_cannot_be_paired_are_refused(a, b, options, message):
    with pytest.raises((DataError, OptionError), match=message):
        ordstat.agreement(a, b, **options)


def test_a_model_is_a_grader_of_rows_that_it_did_not_see():
    rows, new = proportional_odds(), proportional_odds(seed=1)
    fit, median = ordstat.fit("y ~ x + z", rows), ordstat.Point("median")
    for rule in (None, median):
        graded = fit.predict(new, rule or ordstat.Point()).lower
        assert (
            fit.agreement(new, rule)
            .to_frame()
            .equals(ordstat.agreement(new.y, graded).to_frame())
        )
    tested = ordstat.evaluate(fit, rule=ordstat.Point()).predictions
    assert (
        fit.agreement().confusion.to_numpy().tolist()
        == pd.crosstab(tested.observed, tested.lower).to_numpy().tolist()
    )
    with pytest.raises(DataError, match="include training rows"):
        fit.agreement(rows[:50])
    with pytest.raises(OptionError, match="for one rank"):
        fit.agreement(new, ordstat.FBeta())
    assert "allow for 40 clusters" in flat(
        ordstat.fit("y ~ x", grouped(), cluster="id").agreement()
    )


@pytest.mark.parametrize(
    "scheme", [ordstat.CrossValidation(5), ordstat.Holdout()], ids=repr
)
def test_compare_tests_the_kappa_of_all_the_test_rows(scheme):
    rows = proportional_odds(600)
    fits = {
        f: ordstat.fit(f, rows, rule=ordstat.Point())
        for f in ("y ~ u", "y ~ x + z + u")
    }
    tested = (
        ordstat.evaluate(each, scheme=scheme).predictions for each in fits.values()
    )
    small, large = (
        cohen_kappa_score(list(each.observed), list(each.lower), weights="quadratic")
        for each in tested
    )
    result = ordstat.compare(fits, scheme=scheme, metrics="quadratic_kappa")
    (test,) = result.tests.itertuples()
    assert test.difference == pytest.approx(large - small)
    assert 0 < test.conf_low < test.difference < test.conf_high
    assert f"{large:.3f}" in flat(result.summary())
