"""Tables of joint tests: of a model's terms, and of nested models."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from ordstat.errors import OrdstatWarning, listed, warn
from ordstat.inference.fit_statistics import fit_statistics
from ordstat.inference.inference import with_common_variance
from ordstat.inference.term_tests import (
    UNCONFIRMED,
    TermTests,
    approximated_alike,
    nested_test,
)
from ordstat.inference.variance.reference import JointTest
from ordstat.inference.variance.variance import Variance
from ordstat.models.base import WITHHELD
from ordstat.notes import Note, joined
from ordstat.report.estimates import df_cell
from ordstat.report.facts import formula_facts
from ordstat.rows.overlap import check_same_rows
from ordstat.tables.cells import Cell, Footnote, Number
from ordstat.tables.table import Table

_COLUMNS = ["term", "df", "statistic", "p_value", "test"]
NamedTest = tuple[str, JointTest]


def drop1(terms: TermTests, is_tuned: bool) -> Table:
    return joint_table(
        "Dropping single terms", terms.drop1(), term_notes(terms, is_tuned)
    )


def type_two(terms: TermTests, is_tuned: bool) -> Table:
    note = "Each term is tested after all others, except those that contain it."
    tests = *terms.type_two(), *terms.random_terms()
    return joint_table("Type II tests", tests, [note, *term_notes(terms, is_tuned)])


def nested(given: Sequence[tuple[TermTests, dict[str, float]]]) -> Table:
    """Test each model against the next smaller. `given` has them in any order."""
    for number, (other, _) in enumerate(given[1:], start=2):
        check_same_rows("fit 1", given[0][0].frame, f"fit {number}", other.frame)
    given = sorted(
        given, key=lambda g: g[0].inference.predictor.n_identified(g[0].inference.rows)
    )
    fits = with_common_variance([terms.inference for terms, _ in given])
    described = [(_description(terms), statistics) for terms, statistics in given]
    notes = []
    for place in reversed(range(len(fits) - 1)):
        small, large = fits[place : place + 2]
        if (alike := approximated_alike(small, large)) is not small:
            fits[place] = alike
            described[place] = described[place][0], fit_statistics(alike)[0]
            notes.append(
                f"Model {place + 1} was fitted again, with the next model's approximation "
                "of the likelihood."
            )
    tests = [nested_test(small, large) for small, large in pairwise(fits)]
    if any(test.is_unconfirmed for test in tests):
        warn(
            OrdstatWarning(
                Note(
                    "nesting_unconfirmed",
                    f"{UNCONFIRMED}.",
                    "If in doubt, compare their AIC.",
                )
            )
        )
    return _nested_table(described, tests, [*_method_notes(fits[-1].variance), *notes])


def _description(terms: TermTests) -> str:
    (first,), *further = formula_facts(terms.formula)
    words = [str(first[1]), *(f"{part.lower()} {text}" for ((part, text),) in further)]
    if (structure := terms.inference.predictor.structure) != "flexible":
        words.append(f"{structure} thresholds")
    return ", ".join(words)


def _nested_table(
    fits: Sequence[tuple[str, dict[str, float]]],
    tests: Sequence[JointTest],
    notes: Iterable[str],
) -> Table:
    """Lay out the tests. `fits` has each model's description and statistics, smallest first."""
    names = [f"Model {number}" for number in range(1, len(fits) + 1)]
    sizes = pd.DataFrame([each for _, each in fits])[
        ["n_params", "log_likelihood", "aic"]
    ]
    named = list(
        zip(names, [JointTest(np.nan, np.nan, tests[0].test), *tests], strict=True)
    )
    # A column is left out if no model has it, as a pooled fit has no likelihood.
    headings = {"Log-likelihood": "log_likelihood", "AIC": "aic"}
    headings = {
        k: v for k, v in headings.items() if sizes[v].notna().any() or not _has_f(tests)
    }
    tested = [("",) * len(_header(tests)), *(_cells(t, _has_f(tests)) for t in tests)]
    rows = tuple(
        (
            name,
            Number(statistics["n_params"], "count"),
            *(Number(statistics[column], fewer=1) for column in headings.values()),
            *cells,
        )
        for name, (_, statistics), cells in zip(names, fits, tested, strict=True)
    )
    described = (f"{name}: {text}" for name, (text, _) in zip(names, fits, strict=True))
    return Table(
        ("Model", "Parameters", *headings, *_header(tests)),
        rows,
        title="Each model against the one before",
        notes=(*described, *filter(None, notes), *caveat_notes(named)),
        data=tests_frame(named).assign(term=[text for text, _ in fits]).join(sizes),
    )


def joint_table(
    title: str,
    tests: Iterable[NamedTest],
    notes: Iterable[Footnote],
    heading: str = "Term",
) -> Table:
    named = list(tests)
    results = [test for _, test in named]
    return Table(
        (heading, *_header(results)),
        tuple((name, *_cells(test, _has_f(results))) for name, test in named),
        title=title,
        notes=(*filter(None, notes), *caveat_notes(named)),
        data=tests_frame(named),
    )


def tests_frame(tests: Sequence[NamedTest]) -> pd.DataFrame:
    rows = ((name, t.df, t.statistic, t.p_value, t.test) for name, t in tests)
    frame = pd.DataFrame(rows, columns=_COLUMNS)
    if _has_f(test for _, test in tests):
        for name in ("f_value", "df_denominator"):
            frame[name] = [getattr(test, name) for _, test in tests]
    return frame


def _has_f(tests: Iterable[JointTest]) -> bool:
    return any(not np.isnan(test.f_value) for test in tests)


def _header(tests: Sequence[JointTest]) -> tuple[str, ...]:
    if _has_f(tests):
        return "df", "Denominator df", "F", "p"
    is_small = any(
        test.test == "Wald" and test.small_sample_p is not None for test in tests
    )
    return "df", "Wald" if is_small else "Chi-square", "p"


def _cells(test: JointTest, has_f: bool) -> tuple[Cell, ...]:
    statistic: list[Cell] = [Number(test.statistic, fewer=1)]
    if has_f:
        statistic = [df_cell(test.df_denominator), Number(test.f_value, fewer=1)]
    return Number(test.df, "count"), *statistic, Number(test.p_value, "p")


def term_notes(terms: TermTests, is_tuned: bool) -> list[str]:
    notes = _method_notes(terms.inference.variance)
    return [*notes, "The p-values do not allow for the tuning."] if is_tuned else notes


def _method_notes(variance: Variance) -> list[str]:
    if variance.is_withheld:
        return [WITHHELD]
    if not variance.why_wald:
        return [f"Likelihood-ratio tests. {variance.joint_note}".strip()]
    return [
        f"Wald tests, not likelihood ratios, because {variance.why_wald}.",
        joined((variance.note, variance.joint_note)),
    ]


def caveat_note(subject: str, test: JointTest) -> Footnote:
    fact = f"For {subject}, {test.caveat}"
    if not test.remedy:
        return f"{fact}."
    return Note("no_test", f"{fact}; {test.remedy}.", for_readers=f"{fact}.")


def caveat_notes(tests: Sequence[NamedTest]) -> Iterator[Footnote]:
    by_caveat = {test.caveat: test for _, test in tests if test.caveat}
    for caveat, example in by_caveat.items():
        names = listed(name for name, test in tests if test.caveat == caveat)
        yield caveat_note(names, example)
    if idle := listed(name for name, test in tests if test.df == 0):
        yield f"For {idle} there is nothing to test: the other terms leave no degree of freedom."
