"""Tables of tests."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from ordstat.errors import listed
from ordstat.formula.by_cut import is_shaped, without_shapes
from ordstat.formula.shapes import columns_in, with_free_effects
from ordstat.formula.terms import Formula, Term, one_sided
from ordstat.inference.nested import REMEDY
from ordstat.inference.terms import term_label
from ordstat.models.base import WITHHELD
from ordstat.models.fitted import FittedModel
from ordstat.results.reports.model import (
    Fact,
    df_cell,
    interval_heading,
    tested_cells,
    tested_header,
)
from ordstat.tables.cells import Advice, Cell, Note, Number, PValue
from ordstat.tables.table import Table
from ordstat.variance.joint import JointTest
from ordstat.variance.variance import Variance, Wald

LEVEL = 0.05
_COLUMNS = ["term", "df", "statistic", "p_value", "test"]

Named = tuple[str, JointTest]


def _has_f(tests: Iterable[JointTest]) -> bool:
    return any(not np.isnan(test.f_value) for test in tests)


def _cells(test: JointTest, has_f: bool) -> tuple[Cell, ...]:
    statistic: list[Cell] = [Number(test.statistic, fewer=1)]
    if has_f:
        statistic = [df_cell(test.df_denominator), Number(test.f_value, fewer=1)]
    return Number(test.df, "count"), *statistic, Number(test.p_value, "p")


def _header(tests: Sequence[JointTest]) -> tuple[str, ...]:
    if _has_f(tests):
        return "df", "Denominator df", "F", "p"
    is_small = any(
        test.test == "Wald" and test.small_sample_p is not None for test in tests
    )
    return "df", "Wald" if is_small else "Chi-square", "p"


def _frame(tests: Sequence[Named]) -> pd.DataFrame:
    rows = ((name, t.df, t.statistic, t.p_value, t.test) for name, t in tests)
    frame = pd.DataFrame(rows, columns=_COLUMNS)
    if _has_f(test for _, test in tests):
        for name in ("f_value", "df_denominator"):
            frame[name] = [getattr(test, name) for _, test in tests]
    return frame


def caveat_note(subject: str, caveat: str) -> Note:
    note = f"For {subject}, {caveat}."
    return Advice(note, note.replace(REMEDY, "")) if REMEDY in note else note


def caveat_notes(tests: Sequence[Named]) -> Iterator[Note]:
    for caveat in dict.fromkeys(test.caveat for _, test in tests if test.caveat):
        yield caveat_note(
            listed(name for name, test in tests if test.caveat == caveat), caveat
        )
    if idle := listed(name for name, test in tests if test.df == 0):
        yield f"For {idle} there is nothing to test: the other terms leave no degree of freedom."


def method_notes(variance: Variance) -> list[str]:
    if variance.is_withheld:
        return [WITHHELD]
    caveat = filter(None, [variance.caveat])
    if not variance.why_wald:
        return [f"Likelihood-ratio tests. {variance.joint_note}".strip(), *caveat]
    return [
        f"Wald tests, not likelihood ratios, because {variance.why_wald}.",
        f"{variance.note} {variance.joint_note}".strip(),
        *caveat,
    ]


def joint_table(
    title: str, tests: Iterable[Named], notes: Iterable[Note], heading: str = "Term"
) -> Table:
    found = list(tests)
    own = [test for _, test in found]
    return Table(
        (heading, *_header(own)),
        tuple((name, *_cells(test, _has_f(own))) for name, test in found),
        title=title,
        notes=(*filter(None, notes), *caveat_notes(found)),
        data=_frame(found),
    )


def nested_table(
    fits: Sequence[tuple[str, dict[str, float]]],
    tests: Sequence[JointTest],
    notes: Iterable[str],
) -> Table:
    """`fits` holds each model's description and statistics, smallest first."""
    names = [f"Model {number}" for number in range(1, len(fits) + 1)]
    sizes = pd.DataFrame([each for _, each in fits])[
        ["n_params", "log_likelihood", "aic"]
    ]
    named = list(
        zip(names, [JointTest(np.nan, np.nan, tests[0].test), *tests], strict=True)
    )
    # A column is left out if no model has it, as a pooled fit has no likelihood.
    has = {"Log-likelihood": "log_likelihood", "AIC": "aic"}
    has = {k: v for k, v in has.items() if sizes[v].notna().any() or not _has_f(tests)}
    tested = [("",) * len(_header(tests)), *(_cells(t, _has_f(tests)) for t in tests)]
    rows = tuple(
        (
            name,
            Number(own["n_params"], "count"),
            *(Number(own[column], fewer=1) for column in has.values()),
            *cells,
        )
        for name, (_, own), cells in zip(names, fits, tested, strict=True)
    )
    described = (f"{name}: {text}" for name, (text, _) in zip(names, fits, strict=True))
    return Table(
        ("Model", "Parameters", *has, *_header(tests)),
        rows,
        title="Each model against the one before",
        notes=(*described, *filter(None, notes), *caveat_notes(named)),
        data=_frame(named).assign(term=[text for text, _ in fits]).join(sizes),
    )


def contrast_table(
    labels: Sequence[str],
    each: Wald,
    joint: JointTest,
    alpha: float,
    variance: Variance,
) -> Table:
    """In the frame every statistic is Wald's, so that of one contrast is z or t squared."""
    own = pd.DataFrame(each.columns()).rename(columns={"df": "df_denominator"})
    frame = pd.DataFrame({"term": labels, "df": 1}).join(own).assign(test="Wald")
    frame["statistic"] **= 2
    notes: list[Note] = ["Each estimate is the left side minus the right."]
    if len(labels) > 1:
        frame = pd.concat([frame, _frame([("Joint", joint)])], ignore_index=True)
        name = "chi-square" if joint.small_sample_p is None else "Wald's statistic"
        statistic, p = Number(joint.statistic, fewer=1), PValue(joint.p_value)
        notes.append((f"Jointly, {name} ", statistic, f" on {joint.df} df, ", p, "."))
    notes += caveat_notes([("the joint test" if len(labels) > 1 else labels[0], joint)])
    notes.append(variance.full_note)
    if len(labels) > 1:
        notes.append(variance.joint_note)
    return Table(
        ("Contrast", *tested_header(each), interval_heading(alpha)),
        tuple(
            (label, *tested_cells(each, place)) for place, label in enumerate(labels)
        ),
        title="Wald tests",
        notes=tuple(filter(None, notes)),
        data=frame,
    )


def _with_shapes(formula: Formula, terms: Iterable[Term]) -> list[Term]:
    """Return those of the terms that have a shaped effect, perhaps in another coding."""
    shaped = [without_shapes(term) for term in formula.nominal if is_shaped(term)]
    return [term for term in terms if any(_frees(term, s, formula) for s in shaped)]


def _frees(term: Term, shaped: Term, formula: Formula) -> bool:
    """Whether it has a shaped term's variables, or recodes them as ``ns(day, 3)`` does."""
    is_recoded = bool(set(shaped).difference(*formula.terms))
    return set(term) == set(shaped) or (
        is_recoded and columns_in(term) == columns_in(shaped)
    )


def against_shapes_note(formula: Formula, tested: Iterable[Term]) -> str:
    names = listed(map(term_label, _with_shapes(formula, tested)), most=30)
    return names and f"For {names}, free effects are tested against the shaped one."


def _repaired(formula: Formula, part: str, terms: Sequence[Term]) -> Sequence[Term]:
    if part == "scale":
        return sorted(dict.fromkeys([*formula.scale, *terms]), key=len)
    return [
        kept
        for kept in with_free_effects(formula, terms).nominal
        if not is_shaped(kept)
        or not any(_frees(term, without_shapes(kept), formula) for term in terms)
    ]


def repair_note(formula: Formula, part: str, failing: Sequence[Term]) -> Iterator[Note]:
    """Names the terms that fail a check, and the call that frees them."""
    if not failing:
        return
    # A term is freed together with the lower-order terms inside it.
    inside = (t for t in formula.terms if any(set(t) < set(term) for term in failing))
    terms = one_sided(_repaired(formula, part, [*inside, *failing]))
    code = repr(terms) if '"' in terms else f'"{terms}"'
    fault = (
        "Parallel effects fail for"
        if part == "nominal"
        else "The latent scale varies with"
    )
    if part == "nominal" and (shaped := _with_shapes(formula, failing)):
        kinds = "Shaped" if len(shaped) == len(failing) else "Parallel or shaped"
        fault = f"{kinds} effects fail for"
    fact = f"{fault} {listed(map(term_label, failing), most=30)} (p < {LEVEL}, unadjusted)."
    remedy = (
        f"To allow for that, use fit.update({part}={code}). Start with the largest "
        "statistic, and check again."
    )
    yield Advice(f"{fact} {remedy}", fact)


def _assumption(fitted: FittedModel) -> str:
    is_logit = fitted.predictor.latent_link == "logit"
    return "proportional odds" if is_logit else "parallel slopes"


def parallel_fact(fitted: FittedModel, test: JointTest) -> Fact:
    """A summary's line on whether the slopes hold at every threshold."""
    if np.isnan(test.p_value):
        reason = test.caveat or "no slope has a finite estimate"
        return "Slopes", f"{_assumption(fitted)} are not tested, as {reason}"
    verdict = "fail" if test.p_value < LEVEL else "are not rejected"
    if any(map(is_shaped, fitted.formula.nominal)):
        verdict += " for the other terms"
    opening = f"{_assumption(fitted)} {verdict} (score test, "
    return "Slopes", (opening, PValue(test.p_value), ")")


def parallel_advice(fitted: FittedModel, test: JointTest) -> Iterator[Note]:
    if test.p_value < LEVEL:
        yield Advice.after_fact(
            f"Since {_assumption(fitted)} fail, a slope is a blend of effects that differ "
            "between the thresholds. Find the terms with fit.nominal_test(), and free them "
            "with nominal=."
        )
