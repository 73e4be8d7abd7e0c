"""Clusters that are declared when a model is fitted."""

import pytest

import ordstat
from tests.rows.test_subset import DATA, FORMULA, numbers
from tests.spies import Spy
from tests.support import assert_identical


def test_cluster_is_robust_at_once():
    plain = ordstat.fit(FORMULA, DATA)
    fit = ordstat.fit(FORMULA, DATA, cluster="id")
    assert str(fit.summary()) == str(plain.robust("id").summary())
    assert numbers(plain.update(cluster="id")) == numbers(fit)
    assert numbers(fit.update(cluster=None)) == numbers(plain)


def test_tuning_keeps_the_clusters_whole(spied):
    ordstat.fit("y ~ id", DATA, Spy(), cluster="id", grid={"sharpness": [1, 2]})
    tuning = [entry for entry in spied if entry["tested"] is not None]
    assert len(tuning) == 10
    assert not any(set(entry["trained"]) & set(entry["tested"]) for entry in tuning)


def test_robust_does_not_repeat_a_cross_validation(monkeypatch):
    fit = ordstat.fit(FORMULA, DATA)
    clustered = fit.robust("id")
    before = [each.summary().tables[-3] for each in (fit, clustered)]
    monkeypatch.setattr("ordstat.prediction.cross_validation.run_studies", None)
    again = fit.robust(), clustered.robust("id", tests="large-sample")
    assert [str(each.summary().tables[-3]) for each in again] == list(map(str, before))


def test_a_dot_leaves_out_the_clusters():
    data = DATA[["y", "x", "id"]]
    for cluster in ("id", data.id):
        dotted = ordstat.fit("y ~ .", data, cluster=cluster)
        assert_identical(dotted.bse, ordstat.fit("y ~ x", data, cluster="id").bse)
    assert "id" not in ordstat.fit("y ~ . - id", data, cluster="id").params
    assert "id" in ordstat.fit("y ~ x + id", data, cluster="id").params


@pytest.mark.parametrize("cluster", [None, "id"])
def test_a_loaded_fit_changes_its_clusters_as_the_original_does(cluster, tmp_path):
    fit = ordstat.fit(FORMULA, DATA).robust()
    fit.save(tmp_path / "model")
    loaded = ordstat.load(tmp_path / "model").update(data=DATA, cluster=cluster)
    assert numbers(loaded) == numbers(fit.update(cluster=cluster))
