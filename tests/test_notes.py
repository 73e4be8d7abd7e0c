"""Notes, and the wordings of a message for Python, the shell and a shared file."""

import pickle
import shlex
import warnings

import numpy as np
import pandas as pd
import pytest

import ordstat
from ordstat.errors import DataError, DataWarning, OrdstatWarning, listed, option
from ordstat.formula.scope import Captured
from ordstat.models import SVM, Adjacent, Cumulative, Sequential
from ordstat.models.pooled import in_some_tables
from ordstat.notes import Note, Wording, in_shell, joined, message_of, worded
from ordstat.resampling.tuning import attempt, first_error
from ordstat.storage.migrations.steps import _with_notes
from ordstat.storage.values import Encoder, decoded


@pytest.fixture
def visits():
    rng, site = np.random.default_rng(0), np.arange(240) // 6
    table = pd.DataFrame({"x": rng.normal(size=240), "z": rng.normal(size=240)})
    latent = table.x + rng.normal(size=40)[site] + rng.logistic(size=240)
    return table.assign(y=pd.qcut(latent, 3, labels=False), site=site)


def loaded(document):
    return decoded(document, [].__getitem__, Captured({}))


@pytest.mark.parametrize(
    ("arguments", "python", "shell"),
    [
        (["at_least"], "at_least=", "--at-least"),
        (["firth", True], "firth=True", "--firth"),
        (["header", 0], "header=0", "--header 0"),
        (["sep", ";"], 'sep=";"', '--sep ";"'),
        (["levels", ...], "levels=[...]", "--levels"),
        (["missing", ["n/a", -99.0]], 'missing=["n/a", -99]', '--missing "n/a,-99"'),
        (["levels", ["a, b", "c"]], 'levels=["a, b", "c"]', '--levels "a, b < c"'),
    ],
)
def test_an_option_is_worded_for_python_and_for_the_shell(arguments, python, shell):
    message = "Pass " + option(*arguments) + "."
    assert message == f"Pass {python}."
    assert in_shell(message) == f"Pass {shell}."


def test_labels_that_the_shell_would_expand_can_be_pasted():
    typed = in_shell(option("levels", ["$10 or less", 'over "$10"']))
    assert typed.startswith("--levels '")
    assert shlex.split(typed) == ["--levels", '$10 or less,over "$10"']


def test_joining_keeps_every_wording_and_their_combinations():
    row = Wording("row 7", without_rows="one row")
    text = joined(["Check", "", listed([row, option("by"), "the rest"])])
    assert text == "Check row 7, by= and the rest"
    assert in_shell(text) == "Check row 7, --by and the rest"
    assert in_shell(worded(text, "without_rows")) == "Check one row, --by and the rest"


@pytest.mark.parametrize("wrap", [DataError, lambda t: DataWarning(Note("code", t))])
def test_a_message_from_a_worker_keeps_its_wordings(wrap):
    sent = pickle.loads(pickle.dumps(wrap("Use " + option("by") + ".")))
    assert (str(sent), in_shell(sent)) == ("Use by=.", "Use --by.")


def test_a_failed_split_quotes_its_error_except_in_a_shared_file():
    def fail():
        raise DataError("Row 7 needs " + option("levels") + ".")

    note = Note("failed_splits", "It failed.", first_error(attempt(fail)[1]))
    assert in_shell(note) == "It failed. The first error: Row 7 needs --levels."
    assert note.in_paper == "It failed."
    shared = Encoder(("without_rows",))(note)
    assert "Row 7" not in str(shared)
    assert loaded(shared).text == "It failed."


def test_a_users_own_text_is_not_taken_for_an_option(visits):
    labels = visits.y.map({0: "missing=3", 1: "by=x", 2: "skip=1"})
    with pytest.raises(DataError) as caught:
        ordstat.fit("y ~ x", visits.assign(y=labels))
    message = in_shell(caught.value)
    assert '"by=x"' in message
    assert "--by" not in message
    assert '--levels "' in message


def test_a_warning_may_be_issued_with_bare_text():
    with pytest.warns(DataWarning, match="^Odd.$") as caught:
        warnings.warn("Odd.", DataWarning, stacklevel=1)
    assert caught[0].message.note.fact == "Odd."


def test_the_completed_tables_faults_are_merged_by_their_codes():
    def fault(code, fact):
        return OrdstatWarning(Note(code, fact))

    merged = in_some_tables(
        [
            [fault("influence", "The row is odd."), fault("slow", "The row is slow.")],
            [fault("influence", "Two rows are odd.")],
        ]
    )
    assert list(map(str, merged)) == [
        "The row is odd.",
        "In 1 of the 2 completed tables: The row is slow.",
    ]


def test_a_cluster_called_failed_site_is_not_taken_for_a_failure(visits):
    table = visits.assign(z=visits.z.mask(visits.index % 9 == 0))
    printed = {}
    for name in ("site", "failed_site"):
        renamed = table.rename(columns={"site": name})
        fit = ordstat.fit("y ~ x + z", renamed, cluster=name, impute=2)
        printed[name] = f"{fit.summary()} {fit.drop1()}".replace(name, "").split()
    assert printed["failed_site"] == printed["site"]
    assert "Rubin's" in printed["site"]


@pytest.mark.parametrize(
    ("model", "formula", "parts", "kind", "options"),
    [
        (Cumulative(), "y ~ x", {}, "Proportional-odds model", " (logit link)"),
        (
            Cumulative(),
            "y ~ x + (1 | site)",
            {"nominal": "~ z"},
            "Partial proportional-odds mixed model",
            " (logit link)",
        ),
        (
            Cumulative(),
            "y ~ x",
            {"scale": "~ z"},
            "Cumulative link model with scale effects",
            " (logit link)",
        ),
        (
            Sequential("probit"),
            "y ~ x",
            {"nominal": "~ z"},
            "Stopping-ratio model with nominal effects",
            " (probit link)",
        ),
        (Adjacent(), "y ~ x", {}, "Adjacent-category logit model", ""),
        (SVM(C=1, gamma=1), "y ~ x", {}, "Support vector machine", " (RBF kernel)"),
    ],
)
def test_a_title_is_a_kind_of_model_and_its_options(
    model, formula, parts, kind, options, visits
):
    specification = ordstat.fit(formula, visits, model, **parts)._fit.fitted.candidate
    assert (specification.kind, specification.title) == (kind, kind + options)


def test_a_saved_note_keeps_its_wordings():
    row = Wording("Row 7", without_rows="A row")
    warning = DataWarning(
        Note("odd", row + " is odd.", "Use " + option("subset") + ".")
    )
    whole = loaded(Encoder()(warning))
    assert whole.note == warning.note
    assert in_shell(whole) == "Row 7 is odd. Use --subset."
    shared = loaded(Encoder(("without_rows",))(whole))
    assert in_shell(shared) == "A row is odd. Use --subset."


@pytest.mark.parametrize(
    "document",
    [
        {"warning": ["DataWarning", 7]},
        {"Note": {"code": "odd", "fact": ["text"]}},
        {"wording": ["text", {"dict": [["shell", 7]]}]},
        {"wording": ["a", {"dict": [["shell", Encoder()(Wording("b", "c"))]]}]},
    ],
)
def test_a_malformed_message_in_a_file_is_refused(document):
    with pytest.raises(ValueError, match=r"wrong type|no note"):
        loaded(document)


@pytest.mark.parametrize(
    ("text", "shared"),
    [
        (
            'The row at index "secret. A" (x = 9) dominates the fit: it is odd. Check it.',
            "One row dominates the fit: it is odd. Check it.",
        ),
        (
            "A wild value swamps x: 9e9, at index secret. The model can hardly tell.",
            "A wild value swamps x. The model can hardly tell.",
        ),
        ("g is missing in 2 rows (first at index secret).", "g is missing in 2 rows."),
        ("It failed. The first error: secret. Mend it.", "It failed."),
        (
            "The only unit in the stratum secret adds no variance.",
            "A unit that is alone in its stratum adds no variance.",
        ),
        (
            "The subset id != 'secret' leaves out the row at index secret.",
            "The subset leaves out one row.",
        ),
    ],
)
def test_an_old_files_messages_are_whole_and_can_be_shared(text, shared):
    old = {
        "Saved": {"arguments": {"dict": [["subset", "id != 'secret'"]]}},
        "messages": [
            {"warning": ["DataWarning", text]},
            {"Advice": {"text": text, "for_readers": text}},
            {"Table": {"header": [], "rows": [], "notes": {"tuple": [text]}}},
        ],
    }
    warning, advice, table = loaded(_with_notes(old)["messages"])
    for message in (warning, advice, table.notes[0]):
        assert message_of(message) == text
        stored = Encoder(("without_rows", "without_subset"))(message)
        assert "secret" not in str(stored)
        assert message_of(loaded(stored)) == shared
