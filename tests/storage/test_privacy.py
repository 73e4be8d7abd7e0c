"""What a saved file gives away, read from the zip as a stranger would read it."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import ordstat
from ordstat.errors import DataError, UnsupportedError
from ordstat.models import SVM, Boosting, Cumulative
from tests.gaps import JOINT_TEST_GAPS, TABLE_GAPS
from tests.storage import editing
from tests.storage.make_fixtures import rows as fixture_rows
from tests.support import (
    HERE,
    assert_close,
    assert_same_table,
    flat,
    said,
    with_gaps,
)

FORMULA = "y ~ age + income + hiv"
MIXED = f"{FORMULA} + (1 | patient)"
REPLICATES = [f"r{k}" for k in range(20)]


def patients(n=300):
    """Three visits each. Every label holds the word "secret"."""
    rng, patient = np.random.default_rng(0), np.arange(n) // 3
    table = pd.DataFrame(
        {
            "age": rng.uniform(20, 90, n),
            "income": rng.lognormal(10, 0.5, n),
            "hiv": rng.integers(0, 2, n),
            "w": rng.uniform(0.5, 2, n),
            "patient": [f"secret{each}" for each in patient],
            "number": 70_000_000 + patient,
        },
        [f"secret visit {row}" for row in range(n)],
    )
    latent = table.age / 20 + table.hiv + rng.normal(size=n // 3)[patient]
    table["y"] = pd.qcut(latent + rng.logistic(size=n), 4, labels=False)
    weights = (table.w * (patient % 20 != k) for k in range(20))
    return table.assign(**dict(zip(REPLICATES, weights, strict=True)))


def completed(table):
    gaps = with_gaps(table.drop(columns=REPLICATES), "income", share=0.1)
    predictors = ["y", "age", "hiv", "w", "patient"]
    return ordstat.impute(gaps[["income", *predictors]], m=2, iterations=1)


FITS = {
    "plain": lambda t: ordstat.fit(FORMULA, t),
    "robust": lambda t: ordstat.fit(FORMULA, t).robust(),
    "sampled": lambda t: ordstat.fit(FORMULA, t, sampling_weights="w"),
    "weights as an array": lambda t: ordstat.fit(FORMULA, t, sampling_weights=t.w),
    "clustered": lambda t: ordstat.fit(FORMULA, t, cluster="patient"),
    "clusters as an array": lambda t: ordstat.fit(FORMULA, t).robust(t.patient),
    "survey": lambda t: ordstat.fit(
        FORMULA, t, survey=ordstat.Survey("w", clusters="patient")
    ),
    "replicates": lambda t: ordstat.fit(
        FORMULA, t, survey=ordstat.Survey("w", replicates=REPLICATES, method="jk1")
    ),
    "mixed": lambda t: ordstat.fit(MIXED, t),
    "pooled": lambda t: ordstat.fit(FORMULA, completed(t), sampling_weights="w"),
    "pooled and mixed": lambda t: ordstat.fit(
        MIXED,
        ordstat.impute(
            with_gaps(t, "income", share=0.1), 2, formula=MIXED, iterations=1
        ),
    ),
    "transitions": lambda t: ordstat.fit(
        "y ~ previous(y) + age + visit",
        t.assign(visit=np.arange(len(t)) % 3),
        transitions=ordstat.Transitions("patient", "visit"),
    ),
    "mord": lambda t: ordstat.fit(FORMULA, t, "all_threshold"),
    "calibrated": lambda t: ordstat.fit(FORMULA, t[::2]).calibrate(
        t[1::2], ordstat.Coverage(0.8)
    ),
}


@cache
def fitted(kind, n):
    """Each is fitted and cross-validated once, for all the tests that save it."""
    return FITS[kind](patients(n))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.ordstat"


def text_of(path):
    return b"".join(editing.members_of(path).values()).decode("latin-1")


def numbers_in(path):
    """Every number that the file holds, in its arrays or its document."""
    places = editing.places_in(editing.document_of(path))
    loose = [o[k] for o, k in places if isinstance(o[k], int | float)]
    arrays = [a.ravel() for a in editing.arrays_of(path).values()]
    return np.concatenate([loose, *(a for a in arrays if a.dtype.kind in "iuf")])


@pytest.mark.filterwarnings("ignore::ordstat.OrdstatWarning")
@pytest.mark.parametrize("kind", FITS)
def test_a_default_file_holds_no_row_and_does_not_grow(kind, path):
    sizes = []
    for table in (patients(300), patients(900)):
        fitted(kind, len(table)).save(path)
        assert "secret" not in text_of(path)
        assert not np.isin(table[["age", "income", "w"]], numbers_in(path)).any()
        sizes.append([array.shape for array in editing.arrays_of(path).values()])
    assert sizes[0] == sizes[1]
    assert max(max(shape, default=0) for shape in sizes[0]) <= 10


@pytest.mark.filterwarnings("ignore::ordstat.OrdstatWarning")
@pytest.mark.parametrize("kind", FITS)
def test_a_default_file_still_gives_the_tables(kind, path):
    fit = fitted(kind, 300)
    fit.save(path)
    loaded = ordstat.load(path)
    assert_same_table(loaded.tidy(0.1), fit.tidy(0.1))
    assert loaded.summary().tables[0].to_latex() == fit.summary().tables[0].to_latex()
    assert_same_table(
        *(ordstat.table([f]).to_frame() for f in (loaded, fit)), missing=TABLE_GAPS
    )


def test_a_new_test_asks_for_the_leverages(path):
    table = patients()
    fit, terms = FITS["clustered"](table), ["age", "hiv"]
    expected = fit.wald_test(terms).to_frame()
    fit.save(path)
    for ask in (lambda f: f.wald_test(terms), lambda f: f.probabilities(table)):
        with pytest.raises(DataError, match='data=.*rows="needed"'):
            ask(ordstat.load(path))
    assert_same_table(ordstat.load(path).predict(table), fit.predict(table))
    assert_same_table(
        ordstat.load(path, data=table).wald_test(terms).to_frame(),
        expected,
        missing=JOINT_TEST_GAPS,
    )
    with pytest.raises(DataError, match="data="):
        ordstat.load(path).save(path, rows="needed")
    fit.save(path, rows="needed")
    assert_same_table(
        ordstat.load(path).wald_test(terms).to_frame(),
        expected,
        missing=JOINT_TEST_GAPS,
    )
    assert "secret" not in text_of(path)


def test_visits_at_times_of_their_own_are_not_listed(path):
    table = patients()
    visit = np.arange(len(table)) % 3
    table["day"] = visit + (visit > 0) * table.w / 4
    ordstat.fit(
        "y ~ previous(y) + age + I(day - previous(day))",
        table,
        transitions=ordstat.Transitions("patient", "day"),
    ).save(path)
    stored = table.day[table.day.isin(numbers_in(path)) & (visit > 0)]
    assert list(stored) == [table.day.max()]
    assert len(ordstat.load(path).predict(table[visit == 0], time=1)) == 100


def test_a_mixed_model_without_its_groups_never_takes_one_for_new(path):
    table = patients()
    fit = FITS["mixed"](table)
    fit.save(path)
    loaded = ordstat.load(path)
    for ask in (lambda: loaded.predict(table), loaded.random_effects):
        with pytest.raises(DataError, match='rows="needed"'):
            ask()
    assert_close(*(f.predict_proba(table, random="marginal") for f in (loaded, fit)))
    with_rows = ordstat.load(path, data=table[::-1])
    fit.save(path, rows="needed")
    for whole in (with_rows, ordstat.load(path)):
        assert_close(whole.predict_proba(table), fit.predict_proba(table), atol=1e-8)


@pytest.mark.filterwarnings("ignore::ordstat.OrdstatWarning")
@pytest.mark.parametrize(
    ("formula", "model", "held"),
    [
        (FORMULA, "gp", "predictors of its training rows"),
        (FORMULA, SVM(C=1, gamma=0.3), "support vectors"),
        (FORMULA, Boosting(max_iter=3), "trees"),
        ("income ~ age", "logit", "90 values of the continuous outcome income"),
        ("y ~ age + patient", Cumulative(penalty=1), "30 levels of patient"),
        ('y ~ age + I(patient == "secret3")', "logit", "identifiers .* term I.patient"),
        ("y ~ age + I(number == 70000003)", "logit", "identifiers"),
    ],
)
def test_a_model_that_works_from_its_rows_is_refused(formula, model, held, path):
    table = patients(90)
    fit = ordstat.fit(formula, table, model)
    with pytest.raises(UnsupportedError, match=f'{held}.*rows="needed"'):
        fit.save(path)
    assert not path.exists()
    fit.save(path, rows="needed")
    assert_close(ordstat.load(path).predict_proba(table), fit.predict_proba(table))
    assert "secret visit" not in text_of(path)


@pytest.mark.filterwarnings("ignore::ordstat.OrdstatWarning")
@pytest.mark.parametrize("rows", [False, "needed"])
@pytest.mark.parametrize(
    "subset",
    [
        "patient %in% chosen",
        "number %in% numbers",
        'patient != "secret7"',
        '!(patient %in% c("secret1", "secret2")) & age > 25',
        "patient.isin(chosen)",
        "is_chosen",
        "number != 70000007",
        'PATIENT != "secret7"',
        "!(number %in% c(70000001, 70000002))",
        "age > controls.min()",
    ],
)
def test_a_subset_gives_no_identifier_away(subset, rows, path):
    table = patients()
    chosen, numbers = list(table.patient[:200]), table.number[:200].to_numpy()
    controls = table.age[:8]  # noqa: F841 (a subset names it)
    is_chosen = table.patient.isin(chosen)
    fit = ordstat.fit(
        FORMULA, table, subset=is_chosen if subset == "is_chosen" else subset
    )
    fit.save(path, rows=rows)
    assert "secret" not in text_of(path)
    assert not np.isin(numbers, numbers_in(path)).any()
    with pytest.raises(DataError, match="subset="):
        ordstat.load(path).update(data=table)
    used = table.loc[fit.residuals().index]
    assert_close(ordstat.load(path, data=used).residuals(), fit.residuals())


@pytest.mark.parametrize("subset", ["age > limit", "HIV == 1", "y %in% c(0, 1, 2)"])
def test_an_ordinary_subset_is_kept(subset, path):
    table, limit = patients(), 30  # noqa: F841 (the subset names it)
    fit = ordstat.fit("y ~ age", table, subset=subset)
    fit.save(path)
    assert ordstat.load(path, data=table).nobs == fit.nobs < len(table)


def test_a_subset_over_partitions_gives_no_identifier_away(path):
    dd = pytest.importorskip("dask.dataframe")
    table = dd.from_pandas(patients().reset_index(drop=True), npartitions=2)
    ordstat.fit(FORMULA, table, subset="number != 70000007").save(path)
    assert "70000007" not in text_of(path)


def test_patients_with_many_rows_each_are_known_by_their_columns_name(path):
    table = patients(900).assign(
        PatientID=lambda t: "secret" + (t.number % 30).astype(str)
    )
    ordstat.fit(FORMULA, table, subset='PatientID != "secret3"').save(path)
    assert "secret" not in text_of(path)
    with pytest.raises(UnsupportedError, match="30 labels in PatientID"):
        ordstat.fit("y ~ PatientID", table).save(path)


def test_a_formula_keeps_only_the_settings_that_it_uses(path):
    table = patients()
    settings = {"knots": [40, 60], "withdrawn": ["secret1"]}  # noqa: F841
    controls, means = table.age[:8], table[["age", "income"]].mean()  # noqa: F841
    formula = 'y ~ ns(age, knots=settings["knots"]) + I(income - means["income"])'
    fit = ordstat.fit(formula, table)
    fit.save(path)
    assert "secret" not in text_of(path)
    assert_close(ordstat.load(path).update(data=table).params, fit.params)
    with pytest.raises(UnsupportedError, match="controls"):
        ordstat.fit("y ~ I(age - np.mean(controls))", table).save(path)


@pytest.mark.parametrize("term", ["ward", "factor(ward)", 'relevel(ward, "b")'])
def test_the_categories_that_are_not_in_the_fit_are_left_out(term, path):
    table = patients()
    labels = np.where(table.w > 1.5, table.patient, np.where(table.hiv, "a", "b"))
    table = table.assign(ward=pd.Categorical(labels))[table.w <= 1.5]
    fit = ordstat.fit(f"y ~ age + {term}", table)
    fit.save(path)
    assert "secret" not in text_of(path)
    for loaded in (ordstat.load(path), ordstat.load(path, data=table)):
        assert_close(loaded.predict_proba(table), fit.predict_proba(table))


@pytest.mark.filterwarnings("ignore::ordstat.OrdstatWarning")
@pytest.mark.parametrize(
    "term",
    [
        'relevel(icd, ref="C3")',
        'C(icd, Treatment("C3"))',
        'I(icd == "C3")',
        'icd.str.startswith("C1")',
        'cut(pay, 3, labels=c("low", "mid", "high"))',
        'ifelse(pay > 20000, "high", "low")',
        "I(pay == 0)",
        "years + I(years %in% c(20, 21, 22, 23))",
        "cut(age, seq(20, 90, 2.5))",
        "stay.dt.total_seconds()",
    ],
)
def test_an_ordinary_term_is_not_taken_for_identifiers(term, path):
    table = patients().assign(
        icd=[f"C{row % 25}" for row in range(300)],
        pay=lambda t: t.income.round().where(t.hiv == 1, 0),
        years=lambda t: t.age.round(),
        stay=lambda t: pd.to_timedelta(t.w, unit="h"),
    )
    fit = ordstat.fit(f"y ~ {term}", table)
    fit.save(path)
    assert_close(ordstat.load(path).predict_proba(table), fit.predict_proba(table))


def remote_row():
    table = patients()
    table.loc[table.y.idxmin(), "age"] = 4321.5
    return ordstat.fit(FORMULA, table, "probit")


def lonely_unit():
    table = patients().assign(
        area=lambda t: np.where(t.number == t.number.min(), "secret", "b")
    )
    design = ordstat.Survey("w", strata="area", clusters="patient", lonely="adjust")
    return ordstat.fit(FORMULA, table, survey=design)


@pytest.mark.filterwarnings("ignore::ordstat.OrdstatWarning")
@pytest.mark.parametrize(
    ("make", "gist"), [(remote_row, "One row dominates"), (lonely_unit, "alone in its")]
)
def test_a_stored_message_keeps_its_point_but_not_its_row(make, gist, path):
    fit = make()
    assert "secret" in str(fit.summary())
    fit.save(path)
    assert "secret" not in text_of(path)
    assert "4321" not in text_of(path)
    assert gist in flat(ordstat.load(path).summary())


@pytest.mark.parametrize("name", ["clustered", "mixed", "pooled_mixed", "with_rows"])
def test_an_old_file_saved_again_follows_the_new_rule(name, path):
    old = HERE / "storage" / "format_3" / f"{name}.ordstat"
    ordstat.load(old).save(path)
    longest = [
        max(max(a.shape, default=0) for a in editing.arrays_of(each).values())
        for each in (old, path)
    ]
    assert longest[0] >= 35 > longest[1]
    assert not np.isin(fixture_rows(70, 0).x, numbers_in(path)).any()
    assert_same_table(*(said(ordstat.load(each).tidy)[0] for each in (path, old)))


def test_an_old_file_that_works_from_its_rows_is_not_saved_again_by_default(path):
    old = ordstat.load(HERE / "storage" / "format_1" / "svm.ordstat")
    with pytest.raises(UnsupportedError, match="support vectors"):
        old.save(path)


@pytest.mark.parametrize("rows", ["all", "none", 1, None])
def test_rows_takes_three_values(rows, data, path):
    with pytest.raises(ordstat.OrdstatError, match='False, "needed" or True'):
        ordstat.fit("y ~ x", data).save(path, rows=rows)
