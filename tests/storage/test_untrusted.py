"""A stranger's file: nothing in it runs, and every failure is ordstat's own error."""

import json
import shutil
import subprocess
import sys
from functools import cache

import numpy as np
import pytest

import ordstat
from ordstat.errors import DataError
from ordstat.storage import loading
from tests.storage import editing
from tests.storage.make_fixtures import rows
from tests.support import HERE, assert_close, assert_identical, grouped, two_arms

FORMATS = ["format_1", "format_3", "format_4"]
TREES = list(editing.hostile_trees("code_ran"))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows(40, 2).to_csv("new.csv", index=False)
    yield tmp_path
    assert not (tmp_path / "code_ran").exists()


def edited(source, change):
    document = editing.document_of(shutil.copyfile(source, "edited.ordstat"))
    change(document)
    editing.write_document("edited.ordstat", document)
    return "edited.ordstat"


def with_tree(version, tree):
    """A plain model in which the tree stands wherever the column x stood."""

    def change(document):
        for owner, key in list(editing.places_in(document)):
            parts = owner[key].get("Node", {}) if isinstance(owner[key], dict) else {}
            if (parts.get("kind"), parts.get("value")) == ("column", "x"):
                owner[key] = tree

    return edited(HERE / "storage" / version / "logit.ordstat", change)


def test_a_call_hidden_under_an_attribute_is_refused(command):
    path = HERE / "cases" / "files" / "edited_formula.ordstat"
    with pytest.raises(DataError, match="makedirs.*trust=True"):
        ordstat.load(path)
    assert "--trust" in command(f"predict {path} new.csv")[0]


@pytest.mark.parametrize("version", FORMATS)
@pytest.mark.parametrize("shape", TREES)
def test_no_shape_of_tree_runs(shape, version, command):
    path = with_tree(version, editing.hostile_trees("code_ran")[shape])
    with pytest.raises(DataError):
        ordstat.load(path)
    assert command(f"predict {path} new.csv")[0].startswith("Error")


@pytest.mark.parametrize("shape", TREES)
def test_the_evaluator_refuses_without_the_checks_before_it(shape, monkeypatch):
    for check in ("_refuse_unknown_names", "check_consistent", "_check_predictions"):
        monkeypatch.setattr(loading, check, lambda *_: None)
    path = with_tree("format_4", editing.hostile_trees("code_ran")[shape])
    with pytest.raises(ordstat.OrdstatError, match="harmless|damaged|cannot be"):
        ordstat.load(path).predict(rows(5, 2))


def test_such_a_tree_does_run_with_trust(folder, monkeypatch):
    """Otherwise the tests above would prove nothing."""
    monkeypatch.setattr(loading, "check_consistent", lambda _: None)
    path = with_tree("format_4", editing.hostile_trees("trusted")["a plain call"])
    with pytest.raises(ordstat.OrdstatError):
        ordstat.load(path, trust=True).predict(rows(5, 2))
    assert (folder / "trusted").is_dir()


@pytest.mark.parametrize("is_vetted", [True, False])
@pytest.mark.parametrize("option", ["formula", "nominal", "subset", "grid"])
@pytest.mark.parametrize("text", editing.hostile_texts("code_ran"))
def test_a_refit_does_not_run_the_stored_text(text, option, is_vetted, monkeypatch):
    import os  # noqa: F401 (the stored text names it)

    given = {
        "formula": f"y ~ {text}",
        "nominal": f"~ {text}",
        "subset": f"{text} > 0",
        "grid": {"dict": [["formula", [f"y ~ {text}"]]]},
    }

    def change(document):
        (specification,) = editing.records_in(document, "Specification")
        specification[option] = given[option]

    path = edited(HERE / "storage" / "format_4" / "logit.ordstat", change)
    if not is_vetted:
        monkeypatch.setattr(loading, "_refuse_unknown_names", lambda *_: None)
    with pytest.raises(ordstat.OrdstatError):
        ordstat.load(path).update(data=rows(70, 0))
    with pytest.raises(ordstat.OrdstatError):
        ordstat.load(path, data=rows(70, 0)).update(". ~ . + u")


@pytest.mark.parametrize("is_vetted", [True, False])
def test_a_formula_that_ordstat_writes_out_is_not_the_users(is_vetted, monkeypatch):
    table = two_arms()
    ordstat.fit("y ~ I(x) + arm + g", table).save("model")

    def change(document):
        (candidate,) = editing.records_in(document, "Candidate")
        for parts in editing.records_in(candidate, "Node"):
            if parts["text"] == "I(x)":
                parts["text"] = editing.hostile_texts("code_ran")[0]

    if not is_vetted:
        monkeypatch.setattr(loading, "_refuse_unknown_names", lambda *_: None)
    with pytest.raises(ordstat.OrdstatError, match="harmless"):
        ordstat.load(edited("model", change), data=table).subgroups("arm", ["g"])


@pytest.mark.parametrize("column", ["arm", "g"])
def test_subgroups_refuse_a_term_that_is_written_as_another(column):
    table = two_arms()
    ordstat.fit("y ~ x + arm + g", table).save("model")

    def change(document):
        (candidate,) = editing.records_in(document, "Candidate")
        (recipe,) = editing.records_in(document, "Recipe")
        for parts in editing.records_in([candidate, recipe["levels"]], "Node"):
            if parts["text"] == column:
                parts["text"] = "x"

    loaded = ordstat.load(edited("model", change), data=table)
    with pytest.raises(DataError, match="damaged"):
        loaded.subgroups("arm", ["g"])


@pytest.mark.parametrize("text", editing.hostile_texts("code_ran"))
def test_the_text_that_a_user_might_copy_is_checked_too(text):
    def change(document):
        document["Saved"]["columns"].append("pd.io.common.os.makedirs")
        for parts in editing.records_in(document, "Formula"):
            parts["text"] = f"y ~ {text}"

    with pytest.raises(DataError):
        ordstat.load(edited(HERE / "storage" / "format_4" / "logit.ordstat", change))


def test_what_the_user_types_in_an_update_needs_no_trust(data):
    def doubled(x):
        return 2 * x

    fit = ordstat.fit("y ~ x", data)
    fit.save("model")
    formula, subset = ". ~ . + doubled(z) + np.sinc(u)", "doubled(x) > -3"
    expected = fit.update(formula, subset=subset).params
    for loaded in (ordstat.load("model"), ordstat.load("model", data=data)):
        assert_close(loaded.update(formula, data, subset=subset).params, expected)


def test_a_stored_formula_cannot_write_into_the_users_table(data):
    """The third argument is NumPy's out=, which pandas 2 lets through."""
    ordstat.fit("y ~ np.add(x, z)", data).save("model")

    def change(document):
        for call in editing.records_in(document, "Node"):
            if call["kind"] == "call":
                call["children"]["tuple"].append(editing.node("column", "z"))

    before = data.copy()
    ordstat.load(edited("model", change)).predict(data)
    assert_identical(data, before)


@pytest.mark.parametrize(
    "parts", [{"value": 3}, {"value": []}, {"children": []}, {"kind": "constant"}]
)
def test_a_malformed_response_shows_at_loading(parts):
    def change(document):
        for formula in editing.records_in(document, "Formula"):
            formula["response"]["Node"] |= parts

    with pytest.raises(DataError, match="damaged"):
        ordstat.load(edited(HERE / "storage" / "format_3" / "logit.ordstat", change))


def test_an_offset_that_is_no_call_shows_at_loading():
    def change(document):
        (specification,) = editing.records_in(document, "Specification")
        (formula,) = editing.records_in(specification, "Formula")
        formula["offsets"] = {"tuple": [editing.node("column", "x")]}

    with pytest.raises(DataError, match="damaged"):
        ordstat.load(edited(HERE / "storage" / "format_3" / "logit.ordstat", change))


def test_group_labels_under_another_columns_name_show_at_loading():
    def change(document):
        for grouping in editing.records_in(document, "Grouping"):
            for owner, key in list(editing.places_in(grouping["levels"])):
                if owner[key] == "subject":
                    owner[key] = "other"

    source = HERE / "storage" / "format_4" / "needed_mixed.ordstat"
    with pytest.raises(DataError, match="damaged"):
        ordstat.load(edited(source, change))


@pytest.mark.parametrize("kept", [slice(0), slice(-1)])
def test_a_short_array_never_reaches_a_sparse_product(kept):
    source = HERE / "storage" / "format_3" / "mixed.ordstat"
    (curvature,) = editing.records_in(editing.document_of(source), "Curvature")
    name = f"arrays/{curvature['pulls']['array']}.npy"
    short = editing.arrays_of(source)[name][kept]
    editing.write_with_array("edited", source, name, short)
    with pytest.raises(DataError, match="its groups do not fit the rest"):
        ordstat.load("edited")


@cache
def with_crossed_groups():
    table = grouped()
    return ordstat.fit(
        "y ~ x + (1 | id) + (1 | site)", table.assign(site=table.id % 10)
    )


@pytest.mark.parametrize(
    "change",
    [lambda a: a[..., :-1], lambda a: a + 1000, lambda a: a - 1000, lambda a: a[::-1]],
    ids=["short", "high", "low", "reversed"],
)
@pytest.mark.parametrize("field", ["slope_groups", "block_starts"])
@pytest.mark.slow
def test_wrong_indices_of_the_effects_covariance_show_at_loading(field, change):
    with_crossed_groups().save("model", rows="needed")
    (record,) = editing.records_in(
        editing.document_of("model"), "ConditionalCovariance"
    )
    name = f"arrays/{record[field]['array']}.npy"
    changed = change(editing.arrays_of("model")[name])
    editing.write_with_array("edited", "model", name, changed)
    with pytest.raises(DataError, match="its groups do not fit the rest"):
        ordstat.load("edited")


def test_a_split_on_a_column_that_is_not_there_shows_at_loading():
    source = HERE / "storage" / "format_1" / "ensemble.ordstat"
    name = "arrays/146.npy"  # one tree's columns
    columns = 2 * editing.arrays_of(source)[name]
    editing.write_with_array("edited", source, name, columns)
    with pytest.raises(DataError, match="its trees do not fit the rest"):
        ordstat.load("edited")


def test_ranks_without_any_share_show_at_loading():
    source = HERE / "storage" / "format_4" / "own_loss.ordstat"
    (record,) = editing.records_in(editing.document_of(source), "FittedModel")
    name = f"arrays/{record['shares']['array']}.npy"
    editing.write_with_array("edited", source, name, np.zeros(3))
    with pytest.raises(DataError, match="its ranks do not fit the rest"):
        ordstat.load("edited")


def test_an_edited_array_is_noticed(folder):
    ordstat.fit("y ~ x + (1 | id)", grouped()).save("model", rows="needed")
    for name, array in editing.arrays_of("model").items():
        if array.dtype.kind == "f" and np.nansum(abs(array)):
            editing.write_with_array(
                "edited", "model", name, 2 * array, with_digest=False
            )
            with pytest.raises(DataError, match="damaged"):
                ordstat.load("edited")


@pytest.mark.slow
def test_edited_files_of_every_format_run_nothing_and_give_no_traceback():
    # In a process of its own, since its watch on files cannot be taken off.
    search = [sys.executable, "-m", "tests.storage.fuzz", "--seed=0", "--edits=150"]
    done = subprocess.run(search, cwd=HERE.parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    counts = json.loads(done.stdout)
    assert 0 < counts["loaded"] < counts["edits"] == 150


def without_a_term(document):
    (candidate,) = editing.records_in(document, "Candidate")
    candidate["formula"]["Formula"]["terms"]["tuple"].pop()


def with_other_components(document):
    (results,) = editing.records_in(document, "StoredResults")
    results["components"] = json.loads(
        json.dumps(results["components"]).replace("conf_high", "other")
    )


@pytest.mark.parametrize("change", [without_a_term, with_other_components])
def test_parts_that_only_a_table_would_read_are_checked_at_loading(change):
    with pytest.raises(DataError, match="damaged.*(terms|variance components)"):
        ordstat.load(edited(HERE / "storage" / "format_4" / "mixed.ordstat", change))
