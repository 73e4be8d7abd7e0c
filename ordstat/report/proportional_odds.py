"""Checks of proportional odds and of a constant scale, with advice on those that fail."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ordstat.analysis.fitted_analysis import FittedAnalysis
from ordstat.errors import OrdstatError, UnsupportedError, listed, option, shown
from ordstat.formula.by_cut import is_shaped, without_shapes
from ordstat.formula.nominal_terms import columns_in, with_free_effects
from ordstat.formula.smooth_terms import straightened
from ordstat.formula.terms import Formula, Term, one_sided
from ordstat.inference.inference import Inference
from ordstat.inference.proportional_odds import (
    HAS_RANGES,
    BinaryFits,
    ParallelScores,
    binary_model,
    shared_slopes,
)
from ordstat.inference.term_tests import TermTests, term_label
from ordstat.inference.variance.choice import is_robust
from ordstat.inference.variance.reference import JointTest
from ordstat.models.base import Model
from ordstat.models.fitted_model import FittedModel
from ordstat.notes import Note
from ordstat.report.coefficient_names import parameter_labels
from ordstat.report.coefficients import reportable_tests
from ordstat.report.facts import Fact
from ordstat.report.labels import Labels
from ordstat.report.term_tests import joint_table, term_notes
from ordstat.system.limits import MANY_RANKS, MAX_RANKS, check_size
from ordstat.tables.cells import Footnote, PValue
from ordstat.tables.table import Table

_FOR_MANY_RANKS = (
    "See how with fit.plot_proportional_odds(). Then try another link, such as "
    + option("model", "probit")
    + ' or "cloglog", or let the spread differ with '
    + option("scale")
    + "."
)
_LEVEL = 0.05


def parallel_fact(fitted: FittedModel, test: JointTest) -> Fact:
    """Return a summary's line on whether the slopes hold at every threshold."""
    if np.isnan(test.p_value):
        reason = test.caveat or "no slope has a finite estimate"
        return "Slopes", f"{_assumption(fitted)} are not tested, as {reason}"
    verdict = "fail" if test.p_value < _LEVEL else "are not rejected"
    if any(map(is_shaped, fitted.formula.nominal)):
        verdict += " for the other terms"
    opening = f"{_assumption(fitted)} {verdict} (score test, "
    return "Slopes", (opening, PValue(test.p_value), ")")


def parallel_advice(fitted: FittedModel, test: JointTest) -> Iterator[Footnote]:
    is_long = len(fitted.positions) > MANY_RANKS
    if test.caveat == HAS_RANGES and not is_long:
        yield Note(
            "slopes_not_tested",
            f"With ranges, a test of {_assumption(fitted)} takes a refit for each term.",
            "For that, call fit.nominal_test().",
            for_readers="",
        )
    if test.p_value < _LEVEL:
        yield Note(
            "slopes_not_parallel",
            f"Since {_assumption(fitted)} fail, a slope is a blend of effects "
            "that differ between the thresholds.",
            _FOR_MANY_RANKS
            if is_long
            else "Find the terms with fit.nominal_test(), and free them with "
            + option("nominal")
            + ".",
        )


def _assumption(fitted: FittedModel) -> str:
    is_logit = fitted.predictor.latent_link == "logit"
    return "proportional odds" if is_logit else "parallel slopes"


def brant_model(fit: FittedAnalysis) -> Model:
    """Return the model that Brant's test fits at each threshold, or raise if it has none."""
    fit.require("brant", "tests")
    binary = binary_model(fit.fitted, "Brant test", needs_logit=True)
    fit.require("rows in memory")
    return binary


def has_brant(fit: FittedAnalysis) -> bool:
    try:
        brant_model(fit)
    except OrdstatError:
        return False
    return True


def brant(fitted: FittedModel, inference: Inference, binary: Model) -> Table:
    """Tabulate Brant's test. In sparse data, where Wald's rejects too often, use scores."""
    kept, shared = inference.predictor.columns_of("location"), shared_slopes(inference)
    scores = ParallelScores.of(inference)
    check_size((len(kept) + 1) * len(scores.thresholds), "Brant's test")
    is_sparse = scores.is_sparse or inference.rows.n_ranks > MAX_RANKS
    fits = None if is_sparse else BinaryFits.of(inference, binary)
    fits = None if fits and fits.separated else fits

    def test_of(columns: Sequence[int]) -> JointTest:
        if fits is None:
            return scores.test(columns)
        return fits.test(np.flatnonzero(np.isin(kept, columns)))

    by_term = fitted.recipe.columns_by_term("location").items()
    tested = {term: [c for c in columns if c in shared] for term, columns in by_term}
    tests = {term: test_of(columns) for term, columns in tested.items() if columns}
    overall = test_of(shared)
    failing = [
        straightened(t, fitted.recipe.dtypes)
        for t, test in tests.items()
        if test.p_value < _LEVEL
    ]
    notes: list[Footnote] = ["A small p speaks against proportional odds."]
    if len(shared) + inference.rows.design.is_bend[kept].sum() < len(kept):
        notes.append("Slopes that have a shaped effect are not tested.")
    if fitted.formula.smooths:
        notes.append("Of a smooth, only the straight line is tested.")
    if fits is None:
        names = listed((fitted.cut_names[cut] for cut in scores.thresholds), most=12)
        notes.append(
            "Some ranks or levels are too sparse for separate binary fits, so these are score "
            f"tests, whose p-values allow for that. They compare the slopes at {names}."
        )
    if overall.p_value < _LEVEL and not failing and len(fitted.positions) <= MANY_RANKS:
        notes.append(
            Note(
                "only_overall_test_fails",
                "The overall test fails, though no single term does.",
                "Try fit.nominal_test() and fit.scale_test().",
            )
        )
    elif failing and overall.p_value >= _LEVEL:
        notes.append(
            "The overall test passes, so a single term's failure may be chance."
        )
    is_long = len(fitted.positions) > MANY_RANKS
    if not is_long:
        notes += _repair_note(fitted.formula, "nominal", failing)
    if is_long and (overall.p_value < _LEVEL or failing):
        fact = "The ranks are too many to give a term an effect at each threshold."
        notes.append(Note("too_many_to_free", fact, _FOR_MANY_RANKS, for_readers=""))
    elif overall.p_value < _LEVEL or failing:
        notes.append(
            Note(
                "other_families",
                'Other families may fit better: model="adjacent" and '
                'model="stopping" have one slope a term, and '
                'model="multinomial" has one for each rank.',
                for_readers="",
            )
        )
    if fits and not inference.variance.reference.is_chi_square:
        notes.append(fits.variance.joint_note)
    elif is_robust(inference.robust, inference.rows):
        notes.append("The covariance is a sandwich, as the fit has robust errors.")
    named = [("Overall", overall), *((term_label(k), v) for k, v in tests.items())]
    return joint_table("Brant's test of proportional odds", named, notes)


def added_effects(
    terms: TermTests, part: str, is_tuned: bool, *, has_brant: bool = False
) -> Table:
    """Tabulate the tests of giving each term in turn nominal or scale effects."""
    if part == "nominal" and terms.inference.rows.n_ranks < 3:
        raise UnsupportedError(
            "With two ranks there is one threshold, so there is nothing to test."
        )
    if terms.inference.model.has_biased_slopes:
        raise UnsupportedError(
            f"The penalty biases the estimates, so tests of {part} effects would not hold "
            "their level. Test the fit without it."
        )
    tests = dict(terms.added(part))
    failing = [term for term, test in tests.items() if test.p_value < _LEVEL]
    untested = [
        term
        for term, test in tests.items()
        if np.isnan(test.p_value) and test.caveat and not test.remedy
    ]
    table = joint_table(
        f"Tests of {part} effects",
        ((term_label(term), test) for term, test in tests.items()),
        [
            *term_notes(terms, is_tuned),
            _against_shapes_note(terms.formula, tests) if part == "nominal" else "",
            *_repair_note(terms.formula, part, failing),
        ],
    )
    if not untested:
        return table
    # It follows the notes that give the reasons.
    note = _untested_note(terms.formula, part, untested, has_brant)
    return replace(table, notes=(*table.notes, note))


def _untested_note(
    formula: Formula, part: str, untested: Sequence[Term], has_brant: bool
) -> Note:
    fact = f"This leaves {listed(map(term_label, untested), most=30)} untested."
    remedy = "Use fit.brant(), which can take sparse ranks."
    if not has_brant:
        remedy = (
            "See whether the effects that matter to you change with "
            f"{_update_call(formula, part, untested)}."
        )
    return Note("untested_terms", fact, remedy, for_readers="")


def plot_by_threshold(
    fitted: FittedModel, fits: BinaryFits, alpha: float, labels: Labels, ax: Any
) -> Any:
    from ordstat.report.plots import coefficients

    shared_slopes(fits.whole)
    shared = reportable_tests(fitted, fits.whole.variance, alpha)
    names = parameter_labels(labels, fitted)
    slopes = fits.slopes(alpha)
    places = slopes["slope"].to_numpy()
    slopes = slopes.assign(
        term=np.array(names)[places],
        shared=shared.estimate[places],
        shared_low=shared.conf_low[places],
        shared_high=shared.conf_high[places],
    )
    if len(fitted.positions) <= MANY_RANKS:
        return coefficients.plot_by_threshold(slopes, ax)
    tops = [fit.rows.present_labels[0] for fit in fits.fits]
    short = [f"{top:.4g}" if isinstance(top, float) else str(top) for top in tops]
    slopes["cut"] = np.repeat(short, len(slopes) // len(short))
    return coefficients.plot_by_threshold(slopes, ax, are_deciles=True)


def _repair_note(
    formula: Formula, part: str, failing: Sequence[Term]
) -> Iterator[Footnote]:
    """Name the terms that fail a check, and the call that frees them."""
    if not failing:
        return
    fault = (
        "Parallel effects fail for"
        if part == "nominal"
        else "The latent scale varies with"
    )
    if part == "nominal" and (shaped := _with_shapes(formula, failing)):
        kinds = "Shaped" if len(shaped) == len(failing) else "Parallel or shaped"
        fault = f"{kinds} effects fail for"
    fact = f"{fault} {listed(map(term_label, failing), most=30)} (p < {_LEVEL}, unadjusted)."
    remedy = (
        f"To allow for that, use {_update_call(formula, part, failing)}. Start with the "
        "largest statistic, and check again."
    )
    yield Note(f"{part}_effects", fact, remedy)


def _update_call(formula: Formula, part: str, freed: Sequence[Term]) -> str:
    """Write the call that frees some terms, together with the lower-order terms inside them."""
    inside = (t for t in formula.terms if any(set(t) < set(term) for term in freed))
    terms = one_sided(_repaired(formula, part, [*inside, *freed]))
    return f"fit.update({part}={shown(terms)})"


def _repaired(formula: Formula, part: str, terms: Sequence[Term]) -> Sequence[Term]:
    if part == "scale":
        return sorted(dict.fromkeys([*formula.scale, *terms]), key=len)
    return [
        kept
        for kept in with_free_effects(formula, terms).nominal
        if not is_shaped(kept)
        or not any(_frees(term, without_shapes(kept), formula) for term in terms)
    ]


def _against_shapes_note(formula: Formula, tested: Iterable[Term]) -> str:
    names = listed(map(term_label, _with_shapes(formula, tested)), most=30)
    return names and f"For {names}, free effects are tested against the shaped one."


def _with_shapes(formula: Formula, terms: Iterable[Term]) -> list[Term]:
    """Return those of the terms that have a shaped effect, perhaps in another coding."""
    shaped = [without_shapes(term) for term in formula.nominal if is_shaped(term)]
    return [term for term in terms if any(_frees(term, s, formula) for s in shaped)]


def _frees(term: Term, shaped: Term, formula: Formula) -> bool:
    """Say whether a term has a shaped one's variables, or recodes them as ``ns`` does."""
    is_recoded = bool(set(shaped).difference(*formula.terms))
    return set(term) == set(shaped) or (
        is_recoded and columns_in(term) == columns_in(shaped)
    )
