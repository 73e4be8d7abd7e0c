"""Coverage within each site, and with calibration rows that come in clusters."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

import ordstat
from ordstat import Coverage
from ordstat.data.ranks.bounds import Ranks
from ordstat.errors import DataError, OptionError, OrdstatWarning, UnsupportedError
from ordstat.interval_rules.calibration import CalibrationRows
from tests.support import assert_same_table, flat, grouped, said

RULE = Coverage(0.9, by="site")


def at_sites(n, seed):
    """The sites grade ever less carefully."""
    rng = np.random.default_rng(seed)
    x, site = rng.normal(size=n), rng.choice(3, n, p=[0.5, 0.3, 0.2])
    ranks = np.searchsorted(
        [-3, -1, 1, 3], 4 * x + 2.0**site * rng.logistic(size=n) / 2
    )
    return pd.DataFrame({"x": x, "site": np.array(["a", "b", "c"])[site], "y": ranks})


FIT, SPARE, NEW = (
    ordstat.fit("y ~ x", at_sites(400, 0)),
    at_sites(3000, 1),
    at_sites(9000, 2),
)
SURE = FIT.calibrate(SPARE, RULE)


def covered(fit, rows=NEW):
    found = fit.predict(rows)
    return ((found.lower <= rows.y) & (rows.y <= found.upper)).groupby(rows.site).mean()


def test_each_site_is_covered_where_the_overall_rule_fails_one():
    assert covered(FIT.calibrate(SPARE, Coverage(0.9)))["c"] < 0.8
    assert covered(SURE).to_numpy() == pytest.approx(0.9, abs=0.025)
    assert "for rows like them, in each site" in flat(SURE.summary())


@pytest.mark.parametrize("by_rank", [False, True])
def test_a_site_gets_the_rule_that_its_own_rows_would_give(by_rank):
    found = FIT.calibrate(SPARE, Coverage(0.8, by="site", by_rank=by_rank)).predict(NEW)
    for site, own in SPARE.groupby("site"):
        alone = FIT.calibrate(own, Coverage(0.8, by_rank=by_rank))
        assert_same_table(found[NEW.site == site], alone.predict(NEW[NEW.site == site]))


def test_an_unseen_site_is_refused_unless_it_may_be_missing():
    new = pd.DataFrame({"x": 0.5, "SITE": ["A", "z", None], "y": 2})
    for action in (SURE.predict, SURE.augment, SURE.score):
        with pytest.raises(DataError, match=r'site has "z" in 1 row.*unseen="missing"'):
            action(new)
    assert list(SURE.predict(new, unseen="missing").lower.isna()) == [False, True, True]
    with pytest.raises(DataError, match='no column "site"'):
        SURE.predict({"x": [0]})
    with pytest.raises(OptionError, match="needs each row's site"):
        ordstat.decide(FIT.predict_proba(new), SURE.rule)


def test_a_site_with_too_few_rows_gets_every_rank():
    spare = SPARE.assign(site=SPARE.site.where(SPARE.index >= 8, "tiny"))
    with pytest.warns(OrdstatWarning, match='"tiny" had too few calibration rows'):
        fit = FIT.calibrate(spare, RULE)
    assert list(fit.predict({"x": [3, 3], "site": ["tiny", "a"]}).n_ranks) == [5, 1]
    with pytest.raises(
        DataError, match="at least 9 calibration rows in its largest site"
    ):
        FIT.calibrate(SPARE[:10], RULE)


def test_cross_validation_calibrates_each_site_too():
    with pytest.warns(OrdstatWarning, match="approximate"):
        fit = ordstat.fit("y ~ x", SPARE, rule=RULE)
    assert covered(fit).to_numpy() == pytest.approx(0.9, abs=0.025)
    with pytest.warns(OrdstatWarning, match="approximate"):
        later = ordstat.fit("y ~ x", SPARE).predict(NEW, RULE)
    assert (later.n_ranks == fit.predict(NEW).n_ranks).mean() > 0.97
    rows = ordstat.evaluate(fit, scheme=ordstat.CrossValidation(3)).predictions
    hits = (rows.lower <= rows.observed) & (rows.observed <= rows.upper)
    assert hits.groupby(SPARE.site).mean().to_numpy() == pytest.approx(0.9, abs=0.03)


def test_folds_that_cannot_calibrate_a_site_say_so():
    without = ordstat.fit("y ~ x", at_sites(400, 0).drop(columns="site")).calibrate(
        SPARE, RULE
    )
    assert "cannot calibrate each site" in flat(without.summary())
    with pytest.raises(OptionError, match="keep each site on one side.*groups=False"):
        ordstat.evaluate(SURE, scheme=ordstat.CrossValidation(3, groups="site"))


def test_the_sites_survive_saving_and_dask(tmp_path):
    SURE.save(tmp_path / "m")
    assert_same_table(ordstat.load(tmp_path / "m").predict(NEW), SURE.predict(NEW))
    dd = pytest.importorskip("dask.dataframe")
    parts = dd.from_pandas(NEW, 2)
    assert SURE.score(parts).to_dict() == pytest.approx(SURE.score(NEW).to_dict())
    assert SURE.predict(parts).compute().n_ranks.equals(SURE.predict(NEW).n_ranks)


def test_a_fits_own_groups_are_not_saved_by_default(tmp_path):
    rows = grouped(12, 40)
    fit = ordstat.fit("y ~ x + (1 | id)", rows[::2]).calibrate(
        rows[1::2], Coverage(0.8, by="id")
    )
    with pytest.raises(
        UnsupportedError, match="12 labels in id that its rule was calibrated for"
    ):
        fit.save(tmp_path / "m")


def test_clustered_rows_keep_the_guarantee_that_they_would_else_break():
    """The true rank's probability is uniform, and alike within each of 10 clusters."""
    rng, clusters, found = np.random.default_rng(0), np.arange(300) // 30, []
    for _ in range(600):
        own = (
            ndtr(
                0.7**0.5 * rng.normal(size=10)[clusters]
                + 0.3**0.5 * rng.normal(size=300)
            )
            / 2
        )
        rows = (
            np.column_stack([1 - own, own]),
            Ranks.exactly(np.ones(300, int)),
            np.ones(300),
        )
        rules = (
            Coverage(0.9).calibrated(
                CalibrationRows(*rows, None, codes), [0, 1], is_held_out=True
            )
            for codes in (None, clusters)
        )
        found.append([1 - 2 * rule.thresholds[1] for rule in rules])
    as_independent, as_clustered = np.mean(found, axis=0)
    assert as_independent < 0.89
    assert 0.9 < as_clustered < 0.925


def test_a_fits_clusters_reach_the_calibration():
    fit = ordstat.fit("y ~ x", grouped(30, 10), cluster="id")
    spare = grouped(12, 40, seed=1, sd=3).eval("id = id + 100")
    sure = fit.calibrate(spare, Coverage(0.8))
    assert "allows for their 12 clusters" in str(sure.rule.note)
    with pytest.warns(OrdstatWarning, match="the guarantee takes them as independent"):
        plain = fit.calibrate(spare.drop(columns="id"), Coverage(0.8))
    assert sure.predict(spare).n_ranks.mean() > plain.predict(spare).n_ranks.mean()
    with pytest.raises(DataError, match="count as 1.0. Give more clusters"):
        fit.calibrate(spare[:40], Coverage(0.8))


def test_one_patient_does_not_stand_for_a_site_but_a_site_may_be_the_cluster():
    spare = SPARE.assign(id=np.where(SPARE.site == "c", -1, SPARE.index // 2 + 1000))
    fit = ordstat.fit(
        "y ~ x", at_sites(400, 0).assign(id=np.arange(400) // 2), cluster="id"
    )
    with pytest.warns(OrdstatWarning, match='"c" had too few calibration rows'):
        fit.calibrate(spare, RULE)
    by_site = said(lambda: FIT.update(cluster="site"))[0]
    sure, warnings = said(lambda: by_site.calibrate(SPARE, RULE))
    assert (sure.rule.thresholds, warnings) == (SURE.rule.thresholds, [])


def test_rows_without_a_site_are_not_evaluated_as_covered():
    rows = SPARE.assign(site=SPARE.site.where(SPARE.index > 5))
    with pytest.raises(OptionError, match="some rows have no site"):
        ordstat.evaluate("y ~ x", rows, rule=RULE)


def test_sites_that_turned_into_text_are_named_as_such():
    numbered = SPARE.assign(site=SPARE.site.map({"a": 1, "b": 2, "c": 3}))
    with pytest.raises(DataError, match="as text and the other as numbers"):
        FIT.calibrate(numbered, RULE).predict(numbered.astype({"site": str}))
