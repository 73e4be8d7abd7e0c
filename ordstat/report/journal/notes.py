"""The notes under a table of models."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ordstat.analysis.fitted_analysis import FittedAnalysis
from ordstat.effects.splines import spline_effects
from ordstat.errors import (
    AliasingWarning,
    InfluenceWarning,
    OrdstatWarning,
    SeparationWarning,
    listed,
    warning_lines,
)
from ordstat.formula.by_cut import without_shapes
from ordstat.formula.coding import Coding
from ordstat.formula.nominal_terms import columns_in
from ordstat.models.parameters import CONSTANTS
from ordstat.notes import Note
from ordstat.report.coefficients import (
    NOMINAL_MEANING,
    interval_note,
    ratio_meaning,
    tuning_note,
)
from ordstat.report.estimates import interval_heading
from ordstat.report.facts import RANGES_FITTED
from ordstat.report.journal.margins import margin_sentences
from ordstat.report.journal.options import TableOptions
from ordstat.report.journal.selection import Record
from ordstat.report.journal.statistics import scored
from ordstat.report.labels import Labels, term_key
from ordstat.report.random_effects import table_notes
from ordstat.report.scores import SCORES_DEFINED
from ordstat.report.shapes import shape_notes, shaped_terms
from ordstat.report.smooths import edf_note
from ordstat.report.splines import SPLINE_MEANING, held_at, medians_note
from ordstat.report.transitions import one_step_note
from ordstat.tables.cells import Footnote

_TINY_ERROR = 1e-4
_STARS = "* p < 0.05, ** p < 0.01, *** p < 0.001, by Wald's test."
_FAULTS: dict[type, str] = {
    SeparationWarning: "An effect shown as n/a has no finite estimate: the data are separated.",
    AliasingWarning: "Effects that the data cannot tell apart from others are left out.",
    InfluenceWarning: "The estimates depend strongly on one or a few observations.",
}

Sentences = Iterable[tuple[str, str]]
"""A sentence, which may be empty, for each fit under its heading."""


def notes(
    options: TableOptions, lines: Sequence[Record], methods: Sequence[tuple[str, str]]
) -> Iterator[Footnote]:
    of_effects = _of_margins if options.outcome else _of_coefficients
    yield from of_effects(options, lines, methods)
    yield from _grouped(options, ((n, tuning_note(f)) for n, f in options.fits()))
    yield from _of_scores(options)
    yield from _of_differences(options)
    faults = (
        _fault(options, name, problem)
        for name, fit in options.fits()
        for problem in fit.estimate.diagnoses
    )
    yield from dict.fromkeys(faults)


def _of_margins(
    options: TableOptions, lines: Sequence[Record], methods: Sequence[tuple[str, str]]
) -> Iterator[Footnote]:
    for sentences in margin_sentences(options, lines):
        yield from _grouped(options, sentences)
    yield from _of_intervals(options, methods)
    if options.stars and methods:
        yield _STARS
    yield from _of_titles(options)
    yield from _of_rows(options)


def _of_titles(options: TableOptions) -> Iterator[str]:
    titles = ((name, f"{fit.fitted.title}.") for name, fit in options.fits())
    return _grouped(options, titles)


def _of_coefficients(
    options: TableOptions, lines: Sequence[Record], methods: Sequence[tuple[str, str]]
) -> Iterator[Footnote]:
    parts = {line["part"] for line in lines}
    if parts - {"random"}:
        yield from _of_estimates(options, lines, methods)
        yield from _grouped(options, _of_shapes(options, lines))
    if any(line.get("is_spline") for line in lines):
        is_profiled = options.method == "profile" and not options.shows_errors
        yield SPLINE_MEANING + (" Its interval is Wald's too." if is_profiled else "")
        smoothness = (
            (name, edf_note(options.labels, fit.fitted))
            for name, fit in options.parametric()
        )
        yield from _grouped(options, smoothness)
        if options.layout == "stacked":  # the others say so among the interactions
            medians = (
                (name, medians_note(options.labels, fit.fitted, spline_effects(fit)))
                for name, fit in options.parametric()
            )
            yield from _grouped(options, medians)
    if options.layout != "stacked":
        yield from _of_journal(options, lines)
        if tiny := [
            line["variable"]
            for line in lines
            if line["part"] == "location" and 0 < line["std_error"] < _TINY_ERROR
        ]:
            yield Note(
                "tiny_effects",
                f"The effect of one unit of {listed(dict.fromkeys(tiny))} "
                "needs many decimals.",
                "To shorten it, use a larger unit in the formula, as in "
                "I(income / 1000).",
                for_readers="",
            )
    if options.keep is not None:
        yield from _grouped(options, _hidden_terms(options, lines))
    yield from _of_titles(options)
    yield from _grouped(
        options, ((n, one_step_note(f.fitted)) for n, f in options.fits())
    )
    mixed = [
        [
            (name, note)
            for note in table_notes(
                fit.fitted,
                fit.components(options.alpha) if "random" in parts else None,
                fit.nobs,
                options.labels,
            )
        ]
        for name, fit in options.fits()
        if fit.fitted.formula.random
    ]
    for sentences in zip(*mixed, strict=True):
        yield from _grouped(options, sentences)
    has_intervals = any(
        line["part"] == "random" and not line["is_withheld"] for line in lines
    )
    if has_intervals and not options.shows_errors:
        yield "The intervals of random effects are from the adjusted profile likelihood."
    yield from _of_rows(options)
    yield from _grouped(
        options,
        ((name, _of_variance(options, fit)) for name, fit in options.parametric()),
    )


def _of_variance(options: TableOptions, fit: FittedAnalysis) -> str:
    has_errors = options.layout == "stacked" or options.shows_errors
    return fit.variance.full_note if has_errors else interval_note(fit.variance)


def _fault(options: TableOptions, name: str, problem: OrdstatWarning) -> Footnote:
    """Return a warning's note, without the coefficients' names that the table lacks."""
    is_alone = options.layout != "stacked" and len(options.models) == 1
    lead = "" if is_alone else f"{name}: "
    if type(problem) in _FAULTS:
        return replace(problem.note, for_readers=_FAULTS[type(problem)]).after(lead)
    return warning_lines([problem], lead)[0]


def _grouped(options: TableOptions, sentences: Sentences) -> Iterator[str]:
    """Yield each distinct sentence once, with its models unless it holds for all."""
    pairs = list(dict.fromkeys(sentences))
    for sentence in filter(None, dict.fromkeys(text for _, text in pairs)):
        names = [name for name, text in pairs if text == sentence]
        is_general = len(names) == len(options.models)
        yield sentence if is_general else f"{listed(names, most=30)}: {sentence}"


def _of_intervals(
    options: TableOptions, methods: Sequence[tuple[str, str]]
) -> Iterator[str]:
    interval = interval_heading(options.alpha, "intervals")
    tested = [(name, method) for name, method in methods if method]
    if options.shows_errors:
        yield f"In brackets: standard errors{', by the delta method' if options.ratio else ''}."
    elif options.layout == "stacked":
        yield from _grouped(
            options, ((n, f"In brackets: {m} {interval}.") for n, m in tested)
        )
    else:
        sentences = {
            "Wald": "Confidence intervals (CI) and p-values are Wald's.",
            "profile-likelihood": (
                "Confidence intervals (CI) are from the profile likelihood, and p-values are "
                "Wald's."
            ),
        }
        yield from _grouped(options, ((n, sentences[m]) for n, m in tested))


def _of_estimates(
    options: TableOptions, lines: Sequence[Record], methods: Sequence[tuple[str, str]]
) -> Iterator[str]:
    yield from _of_intervals(options, methods)
    if options.ratio:
        yield from _of_ratios(options, {line["part"] for line in lines})
    else:
        if options.layout != "stacked" or options.better == "lower":
            yield f"A positive estimate means {_favoured(options)}."
        nominal = (line for line in lines if line["part"] == "nominal")
        if any(not (line["is_shaped"] or line["is_reference"]) for line in nominal):
            yield NOMINAL_MEANING
    if options.stars and any(method for _, method in methods):
        yield _STARS


def _of_shapes(options: TableOptions, lines: Sequence[Record]) -> Sentences:
    """Explain extra effects, lest the main slope be taken to hold at every threshold."""
    for name, fit in options.parametric():
        fitted, keys = fit.fitted, _shown_terms(lines, name)
        terms = (*fitted.formula.terms, *fitted.formula.nominal)
        shown = columns_in(n for term in terms if term_key(term) in keys for n in term)
        shaped = {
            heights: members
            for heights, members in shaped_terms(fitted).items()
            if any(columns_in(term) & shown for term in members)
        }
        for note in shape_notes(fitted, options.labels, bool(options.ratio), shaped):
            yield name, note


def _favoured(options: TableOptions) -> str:
    models = [fit.fitted for _, fit in options.parametric()]
    return options.labels.favoured_ranks(models, options.better)


def _of_ratios(options: TableOptions, parts: set[str]) -> Iterator[str]:
    better = options.better
    meanings = [
        (name, ratio_meaning(fit.parametric.ratio, better))
        for name, fit in options.parametric()
    ]
    note = f"An odds ratio above 1 favours {better} ranks."
    if options.layout != "stacked":
        note = f"An odds ratio (OR) above 1 means {_favoured(options)}."
    if any(meaning for _, meaning in meanings):
        note = f"A ratio above 1 favours the {better} rank."
        if options.layout != "stacked":
            note = f"A ratio above 1 means {_favoured(options)}."
        side = "above" if better == "higher" else "below"
        usual = f"An odds ratio is for being {side} each threshold."
        yield from _grouped(options, ((name, text or usual) for name, text in meanings))
    constants = [f"{part}s" for part in CONSTANTS if part in parts]
    yield (
        f"{note} {listed(constants).capitalize()} are log odds." if constants else note
    )


def _of_journal(options: TableOptions, lines: Sequence[Record]) -> Iterator[str]:
    yield from _grouped(options, _interactions(options, lines))
    references = [line for line in lines if line["is_reference"]]
    if options.layout == "inline":
        if references:
            yield "A dash marks the reference level."
        return
    by_model: dict[str, list[str]] = {}
    for line in references:
        by_model.setdefault(line["model"], []).append(
            f"{line['level']} for {line['variable']}"
        )
    sentences = (
        (n, f"The reference is {listed(dict.fromkeys(levels), most=30)}.")
        for n, levels in by_model.items()
    )
    yield from _grouped(options, sentences)
    if len(list(_fits_by_heading(options))) > 1:
        yield (
            "The rows are from separate models, and the p-values are not adjusted for their "
            "number."
        )


def _shown_terms(lines: Sequence[Record], model: str) -> set[str]:
    return {
        line["key"][0]
        for line in lines
        if line["model"] == model and line["part"] != "random"
    }


def _interactions(options: TableOptions, lines: Sequence[Record]) -> Sentences:
    """Say where a main effect holds, lest it be taken for the overall one."""
    for name, fit in options.parametric():
        shown, fitted = _shown_terms(lines, name), fit.fitted
        coded = list(
            zip(fitted.formula.terms, fitted.recipe.codings["location"], strict=True)
        )
        splines = None if options.shows_bases else spline_effects(fit)
        held = held_at(options.labels, fitted, splines)
        by_meaning: dict[str, list[str]] = {}
        for term in (term for term, _ in coded if term_key(term) in shown):
            others = (
                coding
                for outer, codings in coded
                if set(term) < set(outer)
                for coding in codings
                if coding.variable not in term
            )
            if meaning := _where_it_holds(others, options.labels, held):
                by_meaning.setdefault(meaning, []).append(options.labels.term(term))
        clauses = [
            f"{listed(terms, most=30)} {text}" for text, terms in by_meaning.items()
        ]
        if clauses:
            joined = "; those for ".join(clauses)
            yield name, f"Because of interactions, the estimates for {joined}."


def _where_it_holds(
    others: Iterable[Coding], labels: Labels, held: Mapping[str, tuple[str, str]]
) -> str:
    """Say what a main effect means, given the coding of what it interacts with."""
    fixed, averaged = [], []
    for coding in others:
        name, contrast = labels.heading(coding.variable), coding.contrast
        if coding.variable.label in held:
            fixed.append(
                "{} is at its median of {}".format(*held[coding.variable.label])
            )
        elif contrast is None and len(coding.suffixes) == 1:
            fixed.append(f"{name} is 0")
        elif contrast is None:
            fixed.append(f"the columns that code {name} are 0")
        elif np.allclose(contrast.sum(axis=0), 0):
            averaged.append(name)
        elif contrast.any(axis=1).all():
            fixed.append(f"the columns that code {name} are 0")
        else:
            fixed.append(f"{name} is at its reference level")
    parts = [f"hold where {listed(dict.fromkeys(fixed), most=30)}"] if fixed else []
    if averaged:
        names = listed(dict.fromkeys(averaged), most=30)
        parts.append(f"are averaged equally over the levels of {names}")
    return ", and ".join(parts)


def _hidden_terms(options: TableOptions, lines: Sequence[Record]) -> Sentences:
    for name, fit in options.parametric():
        shown = _shown_terms(lines, name)
        terms = dict.fromkeys(
            without_shapes(t)
            for part in fit.fitted.formula.parts.values()
            for t in part
        )
        hidden = [options.labels.term(t) for t in terms if term_key(t) not in shown]
        if hidden and len(hidden) < len(terms):
            yield name, f"Also adjusted for {listed(hidden, most=30)}."


def _fits_by_heading(
    options: TableOptions,
) -> Iterator[tuple[str, tuple[FittedAnalysis, ...]]]:
    """Yield the fits that share a column or a row, with their heading."""
    for heading, block in options.blocks().items():
        yield from ((heading or name, fits) for name, fits in block.models.items())


def _of_rows(options: TableOptions) -> Iterator[str]:
    several = (name for name, fits in _fits_by_heading(options) if len(fits) > 1)
    yield from _grouped(
        options,
        ((n, "Each variable's estimates are from a separate model.") for n in several),
    )
    specifications = [(name, fit.specification) for name, fit in options.fits()]
    pseudo = ""
    if "log_likelihood" in options.statistics:
        pseudo = ", so the log-likelihood is a pseudo one"
    sampled = (
        name for name, specification in specifications if specification.is_sampled
    )
    yield from _grouped(
        options, ((name, f"With sampling weights{pseudo}.") for name in sampled)
    )
    ranged = (n for n, fit in options.fits() if "ranges" in fit.features)
    yield from _grouped(options, ((name, RANGES_FITTED) for name in ranged))
    subsets = []
    for name, specification in specifications:
        if (subset := specification.subset) is not None:
            is_quoted = isinstance(subset, str) and options.layout == "stacked"
            rows = f"the subset {subset}" if is_quoted else "a subset of the data"
            subsets.append((name, f"Fitted to {rows}."))
    yield from _grouped(options, subsets)


def _of_scores(options: TableOptions) -> Iterator[str]:
    sentences, groups = [], set()
    for heading, block in options.blocks().items():
        for name, scores in scored(block).items():
            sentences.append(
                (heading or name, f"Predictions are {scores['description']}")
            )
            groups.add(tuple(block.models[name][0].fitted.formula.group_columns))
    yield from _grouped(options, sentences)
    if sentences and {"f1", "mean_size"} & set(options.statistics):
        yield SCORES_DEFINED
    elif sentences and "recall" in options.statistics:
        yield "Recall is the share of predicted intervals that hold the true outcome."
    if len(groups) > 1:
        yield "The models' groups differ, so their predictions may be scored on other folds."


def _of_differences(options: TableOptions) -> Iterator[Footnote]:
    if options.layout == "rows":
        return
    responses = [(n, options.labels.response(f.fitted)) for n, f in options.fits()]
    is_said = all(heading == response for heading, response in responses)
    if len({response for _, response in responses}) > 1 and not is_said:
        yield from _grouped(
            options, ((n, f"The response is {each}.") for n, each in responses)
        )
    if len({fit.rows_key for _, fit in options.fits()}) > 1:
        note = (
            "The models differ in their rows, ranks or weights, so cannot be compared."
        )
        has_measures = bool(set(options.statistics) - {"nobs", "groups"})
        for_readers = (
            "The models differ in their data, so their fit cannot be compared."
        )
        yield Note(
            "different_data", note, for_readers=for_readers if has_measures else ""
        )
