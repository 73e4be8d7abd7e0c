"""A fit's tests as tables: of terms, of nested models and of parallel effects."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from ordstat.errors import (
    OrdstatWarning,
    UnsupportedError,
    listed,
    warn,
)
from ordstat.frame.overlap import check_same_rows
from ordstat.inference.brant import BinaryFits
from ordstat.inference.estimates import Estimates, with_common_variance
from ordstat.inference.likelihood import fit_statistics
from ordstat.inference.nested import UNCONFIRMED, approximated_alike, nested_test
from ordstat.inference.parallel import ParallelScores
from ordstat.inference.shared_slopes import binary_columns
from ordstat.inference.terms import TermTests, term_label
from ordstat.models.base import Model
from ordstat.models.fitted import FittedModel
from ordstat.models.numerics.limits import MAX_RANKS, check_size
from ordstat.models.registry import lacks
from ordstat.results.fit.groups import refuse_random_terms
from ordstat.results.reports.hypotheses import (
    LEVEL,
    against_shapes_note,
    joint_table,
    method_notes,
    nested_table,
    repair_note,
)
from ordstat.results.reports.labels import Labels
from ordstat.results.reports.lines import by_parameter
from ordstat.results.reports.model import formula_facts, printable
from ordstat.tables.cells import Advice, Note
from ordstat.tables.table import Table
from ordstat.variance.joint import JointTest
from ordstat.variance.methods import is_robust

_MOST_SLOPES_CHECKED = 100
_NOTHING_TO_CHECK = (
    "There is nothing to check without three ranks and a slope that they share."
)


def _notes(terms: TermTests, is_tuned: bool) -> list[str]:
    notes = method_notes(terms.fitted.variance)
    return [*notes, "The p-values do not allow for the tuning."] if is_tuned else notes


def drop1(terms: TermTests, is_tuned: bool) -> Table:
    return joint_table("Dropping single terms", terms.drop1(), _notes(terms, is_tuned))


def type_two(terms: TermTests, is_tuned: bool) -> Table:
    note = "Each term is tested after all others, except those that contain it."
    tests = *terms.type_two(), *terms.random_terms()
    return joint_table("Type II tests", tests, [note, *_notes(terms, is_tuned)])


def nested(given: Sequence[tuple[TermTests, dict[str, float]]]) -> Table:
    """`given` holds each model with its statistics, in any order."""
    for number, (other, _) in enumerate(given[1:], start=2):
        check_same_rows("fit 1", given[0][0].frame, f"fit {number}", other.frame)
    given = sorted(
        given, key=lambda g: g[0].fitted.predictor.n_identified(g[0].fitted.rows)
    )
    fits = with_common_variance([terms.fitted for terms, _ in given])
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
    if any(UNCONFIRMED in test.caveat for test in tests):
        warn(OrdstatWarning(f"{UNCONFIRMED}. If in doubt, compare their AIC."))
    return nested_table(described, tests, [*method_notes(fits[-1].variance), *notes])


def _description(terms: TermTests) -> str:
    (first,), *further = formula_facts(terms.formula)
    words = [str(first[1]), *(f"{part.lower()} {text}" for ((part, text),) in further)]
    if (structure := terms.fitted.predictor.structure) != "flexible":
        words.append(f"{structure} thresholds")
    return ", ".join(words)


def added(terms: TermTests, part: str, is_tuned: bool) -> Table:
    """Each term in turn, given nominal or scale effects."""
    if part == "nominal" and terms.fitted.rows.n_ranks < 3:
        raise UnsupportedError(
            "With two ranks there is one threshold, so there is nothing to test."
        )
    if terms.fitted.model.has_biased_slopes:
        raise UnsupportedError(
            f"The penalty biases the estimates, so tests of {part} effects would not hold "
            "their level. Test the fit without it."
        )
    tests = dict(terms.added(part))
    failing = [term for term, test in tests.items() if test.p_value < LEVEL]
    return joint_table(
        f"Tests of {part} effects",
        ((term_label(term), test) for term, test in tests.items()),
        [
            *_notes(terms, is_tuned),
            against_shapes_note(terms.formula, tests) if part == "nominal" else "",
            *repair_note(terms.formula, part, failing),
        ],
    )


def binary_model(fitted: FittedModel, what: str, *, needs_logit: bool = False) -> Model:
    """The model to fit at each threshold, provided that the fit can be checked so."""
    model, predictor = fitted.model, fitted.predictor
    instead = "nominal_test()" if "nominal" in model.accepts else "goodness_of_fit()"
    if model.has_biased_slopes and "nominal" in model.accepts:
        instead += " on the fit without the penalty"
    refuse_random_terms(fitted, what, f"Use {instead}.")
    if needs_logit and (model.binary is None or predictor.latent_link != "logit"):
        raise UnsupportedError(
            f'{model.title} has no Brant test. Only "logit" does. Use {instead}.'
        )
    if model.binary is None and "nominal" in model.accepts:
        raise UnsupportedError(f"{model.title} has no {what}. Use {instead}.")
    if model.binary is None:
        raise lacks(model, what, lambda each: each.binary)
    parts = {each.part for each in fitted.parameters}
    if "scale" in parts or model.nesting_key != model.binary.nesting_key:
        raise UnsupportedError(
            f"A fit with scale effects, a penalty or firth=True has no {what}. Check the "
            "fit without them or, unless it has a penalty, use nominal_test()."
        )
    if len(fitted.positions) < 3 or "location" not in parts:
        raise UnsupportedError(_NOTHING_TO_CHECK)
    return model.binary


def _shared_slopes(estimates: Estimates) -> list[int]:
    """Return the columns whose slopes can be checked, or raise if there are none."""
    if not (shared := binary_columns(estimates).shared):
        raise UnsupportedError(
            f"{_NOTHING_TO_CHECK} To test a shape, use nominal_test()."
        )
    return shared


def parallel_test(fitted: FittedModel, estimates: Estimates) -> JointTest | None:
    """For a summary. It is None if the model does not assume that slopes are parallel."""
    model, predictor = fitted.model, estimates.predictor
    parts = {each.part for each in fitted.parameters}
    if model.binary is None or "scale" in parts or "location" not in parts:
        return None
    if len(fitted.positions) < 3:
        return None
    reason = ""
    if model.has_biased_slopes or predictor.structure != "flexible":
        reason = "the fit has a penalty or tied thresholds"
    elif len(predictor.columns_of("location")) > _MOST_SLOPES_CHECKED:
        reason = f"there are over {_MOST_SLOPES_CHECKED} slopes"
    elif predictor.undefined is not None and predictor.undefined.all():
        reason = "no estimate is finite"
    if reason:
        return JointTest(np.nan, np.nan, "Score", reason)
    if not binary_columns(estimates).shared:
        return None
    return ParallelScores.of(estimates).test()


def brant(fitted: FittedModel, estimates: Estimates, binary: Model) -> Table:
    """In sparse data the score test takes the place of Wald's, which rejects too often."""
    kept, shared = estimates.predictor.columns_of("location"), _shared_slopes(estimates)
    scores = ParallelScores.of(estimates)
    check_size((len(kept) + 1) * len(scores.thresholds), "Brant's test")
    is_sparse = scores.is_sparse or estimates.rows.n_ranks > MAX_RANKS
    fits = None if is_sparse else BinaryFits.of(estimates, binary)
    fits = None if fits and fits.separated else fits

    def test_of(columns: Sequence[int]) -> JointTest:
        if fits is None:
            return scores.test(columns)
        return fits.test(np.flatnonzero(np.isin(kept, columns)))

    by_term = fitted.recipe.columns_by_term("location").items()
    tested = {term: [c for c in columns if c in shared] for term, columns in by_term}
    tests = {term: test_of(columns) for term, columns in tested.items() if columns}
    overall = test_of(shared)
    failing = [term for term, test in tests.items() if test.p_value < LEVEL]
    notes: list[Note] = ["A small p speaks against proportional odds."]
    if shared != kept:
        notes.append("Slopes that have a shaped effect are not tested.")
    if fits is None:
        names = listed((fitted.cut_names[cut] for cut in scores.thresholds), most=12)
        notes.append(
            "Some ranks or levels are too sparse for separate binary fits, so these are score "
            f"tests, whose p-values allow for that. They compare the slopes at {names}."
        )
    if overall.p_value < LEVEL and not failing:
        notes.append(
            Advice.after_fact(
                "The overall test fails, though no single term does. Try "
                "fit.nominal_test() and fit.scale_test()."
            )
        )
    elif failing and overall.p_value >= LEVEL:
        notes.append(
            "The overall test passes, so a single term's failure may be chance."
        )
    notes += repair_note(fitted.formula, "nominal", failing)
    if overall.p_value < LEVEL or failing:
        notes.append(
            Advice(
                'Other families may fit better: model="adjacent" and model="stopping" have '
                'one slope a term, and model="multinomial" has one for each rank.'
            )
        )
    if fits and not estimates.variance.reference.is_chi_square:
        notes.append(fits.variance.joint_note)
    elif is_robust(estimates.robust, estimates.rows):
        notes.append("The covariance is a sandwich, as the fit has robust errors.")
    named = [("Overall", overall), *((term_label(k), v) for k, v in tests.items())]
    return joint_table("Brant's test of proportional odds", named, notes)


def plot_by_threshold(
    fitted: FittedModel, fits: BinaryFits, alpha: float, labels: Labels, ax: Any
) -> Any:
    from ordstat.plots import coefficients

    _shared_slopes(fits.whole)
    shared = printable(fitted, fits.whole.variance, alpha)
    names = by_parameter(labels, fitted)
    slopes = fits.slopes(alpha)
    places = slopes["slope"].to_numpy()
    slopes = slopes.assign(
        term=np.array(names)[places],
        shared=shared.estimate[places],
        shared_low=shared.conf_low[places],
        shared_high=shared.conf_high[places],
    )
    return coefficients.plot_by_threshold(slopes, ax)
