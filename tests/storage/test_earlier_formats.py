"""Files of every released format, opened by a process that did not write them."""

import hashlib
import json
import re
import zipfile

import pytest

import ordstat
from ordstat.errors import DataError
from ordstat.models.registry import MODELS
from ordstat.storage.archive import FORMAT
from ordstat.storage.records import RECORDS
from tests.storage.make_fixtures import (
    completed,
    incomplete,
    rows,
    rows_saved,
    with_gaps_in_time,
    with_replicates,
    with_visits,
)
from tests.support import HERE, assert_close, assert_same_table, flat

FILES = sorted((HERE / "storage").glob("format_*/*.ordstat"))
ODD = HERE / "storage" / "odd_options_in_3"
RELEASED = {
    "format_1": "cd25e04f8c8b29ca",
    "format_3": "3e2826f300e43b8a",
    "format_4": "bcd76d22c5f4f6a7",
}
WITHHELD = {
    "penalised_mixed": True,
    "lasso": True,
    "needed_lone_effect": [False, True, False, False],
}


def all_it_holds(path):
    """The value of rows= that loses nothing when the file is saved again."""
    return rows_saved(path.stem) if path.parent.name >= "format_4" else "needed"


@pytest.mark.filterwarnings("ignore:.*reject true hypotheses too often")
@pytest.mark.parametrize(
    "path", FILES, ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_it_opens_whole(path, tmp_path):
    expected = json.loads(path.with_name("expected.json").read_text())[path.stem]
    new = ordstat.read(path.with_name("new.csv"))
    random = expected.get("random")
    ordstat.load(path).save(tmp_path / "again.ordstat", rows=all_it_holds(path))
    for fit in (ordstat.load(path), ordstat.load(tmp_path / "again.ordstat")):
        proba = fit.predict_proba(new, random=random)
        assert_close(proba, expected["proba"], rtol=0, atol=1e-10)
        assert fit.predict(new, random=random).n_ranks.tolist() == expected["n_ranks"]
        tidy = fit.tidy()
        assert len(tidy) == len(expected["std_error"])
        if len(tidy):  # a learner has no coefficients
            assert_close(
                tidy.std_error, expected["std_error"], missing=path.stem == "lasso"
            )
        if len(tidy) and "p_value" in expected:
            is_withheld = WITHHELD.get(path.stem, False)
            assert_close(tidy.p_value, expected["p_value"], missing=is_withheld)
        today, then = flat(fit.summary()), flat(" ".join(expected["summary"]))
        if path.stem == "patsy":  # its long names were broken around their numbers
            assert re.findall(r"\d+\.\d+", today) == re.findall(r"\d+\.\d+", then)
            today, then = (sorted(text.replace(" ", "")) for text in (today, then))
        assert today == then
    if "pooled" in path.stem:
        assert ordstat.load(path, data=completed()).drop1().to_frame().p_value[0] < 0.5
        with pytest.raises(DataError, match="pooled over 3 completed tables"):
            ordstat.load(path, data=rows(70, 0))
    elif "imputed" in path.stem:
        assert ordstat.load(path).predict(incomplete()).notna().all(axis=None)
        # Only a file with its rows has the draws, which another release need not repeat.
        if path.stem.endswith("with_rows"):
            assert (
                ordstat.load(path, data=incomplete()).drop1().to_frame().p_value[0]
                < 0.5
            )
        with pytest.raises(DataError, match="not the 70 rows"):
            ordstat.load(path, data=rows(70, 0))
    elif "visits" in path.stem:
        fit = ordstat.load(path, data=with_gaps_in_time(rows(70, 0)))
        assert str(fit.occupancy()) == str(ordstat.load(path).occupancy())
    else:
        table = with_visits(with_replicates(rows(70, 0)))
        table = table.assign(top=table.y.mask(table.z > 0.5))
        assert ordstat.load(path, data=table).residuals().abs().max() < 1


def test_every_model_has_a_file():
    assert {
        path.stem for path in FILES if path.parent.name == f"format_{FORMAT}"
    } >= set(MODELS)


def test_every_kind_of_record_is_in_some_file_with_the_fields_it_has_today():
    """A new record or field is a new format, and needs files of its own."""
    fields = {}

    def note(entry):
        for tag in entry.keys() & RECORDS.keys():
            if len(entry) == 1 and isinstance(entry[tag], dict):
                fields[tag] = set(entry[tag])
        return entry

    for path in FILES:  # from the oldest format to the newest
        with zipfile.ZipFile(path) as archive:
            json.loads(archive.read("model.json"), object_hook=note)
    assert {tag: fields.get(tag) for tag in RECORDS} == {
        tag: set(names.split()) for tag, (_, names) in RECORDS.items()
    }


@pytest.mark.parametrize("folder", RELEASED)
def test_a_released_formats_files_are_never_written_again(folder):
    paths = sorted((HERE / "storage" / folder).iterdir())
    # Git may change the line endings of the text files.
    content = b"".join(
        path.read_bytes() if path.suffix == ".ordstat" else path.read_text().encode()
        for path in paths
    )
    assert hashlib.sha256(content).hexdigest().startswith(RELEASED[folder])


@pytest.mark.parametrize("folder", ["format_1", "format_2"])
def test_an_earlier_robust_fit_gets_todays_tests_from_its_rows(folder):
    table = rows(70, 0)
    old = ordstat.load(HERE / "storage" / folder / "clustered.ordstat", data=table)
    new = ordstat.fit("y ~ x + g", table, sampling_weights="n", cluster="subject")
    assert_same_table(old.tidy(), new.tidy(), rtol=1e-5)
    assert_same_table(old.anova().to_frame(), new.anova().to_frame(), rtol=1e-5)
    assert str(old.summary().tables[0]) == str(new.summary().tables[0])


@pytest.mark.parametrize("is_saved_again", [False, True])
def test_without_its_rows_it_withholds_them(is_saved_again, tmp_path):
    old = ordstat.load(HERE / "storage" / "format_1" / "clustered.ordstat")
    if is_saved_again:
        old.save(tmp_path / "again.ordstat")
        old = ordstat.load(tmp_path / "again.ordstat")
    for ask in (lambda: old.pvalues, lambda: old.tidy().p_value, old.conf_int):
        with pytest.warns(ordstat.OrdstatWarning, match="too often.*data="):
            assert ask().isna().all(axis=None)
    with pytest.warns(ordstat.OrdstatWarning, match="summary as it was saved"):
        old.summary()
    assert old.bse.notna().all()


@pytest.mark.parametrize("name", ["gp", "ensemble"])
def test_a_switch_that_was_saved_as_a_word_still_opens(name):
    """b184272 saved these with separate_lengths="no" and shrink_shares="no"."""
    fit = ordstat.load(ODD / f"{name}.ordstat")
    expected = json.loads((ODD / "expected.json").read_text())[name]
    assert_close(fit.predict_proba(rows(5, 2)), expected, rtol=0, atol=1e-10)


def test_an_earlier_subset_keeps_the_median_that_ignored_its_frequencies(tmp_path):
    table = rows(70, 0)
    table["n"] = 1 + 3 * (table.z > table.z.median())
    options = {"weights": "n", "subset": "z > median(z)"}
    ordstat.load(ODD / "subset.ordstat").save(tmp_path / "again", rows=True)
    for path in (ODD / "subset.ordstat", tmp_path / "again"):
        old = ordstat.load(path)
        assert len(old.predict()) == 35
        assert old.robust().nobs == old.nobs == 140
        assert old.update().nobs == ordstat.fit("y ~ x", table, **options).nobs < 140
