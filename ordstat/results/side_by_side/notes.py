"""The notes under a table of models."""

from collections.abc import Iterable, Iterator, Sequence

from ordstat.errors import listed
from ordstat.models.parameters import CONSTANTS
from ordstat.results.reports.labels import term_key
from ordstat.results.reports.model import NOMINAL_SIGN, interval_heading, warning_lines
from ordstat.results.reports.random_effects import table_notes
from ordstat.results.side_by_side.lines import Record
from ordstat.results.side_by_side.request import Request
from ordstat.results.side_by_side.statistics import scored
from ordstat.tables.cells import Advice, Note

Said = Iterable[tuple[str, str]]
"""A sentence, which may be empty, for each fit under its heading."""


def notes(
    request: Request, lines: Sequence[Record], methods: Sequence[tuple[str, str]]
) -> Iterator[Note]:
    parts = {line["part"] for line in lines}
    if parts - {"random"}:
        yield from _of_estimates(request, parts, methods)
    if request.layout != "stacked":
        yield from _of_journal(request, lines)
    if request.keep is not None:
        yield from _grouped(request, _hidden_terms(request, lines))
    titles = (
        (name, f"{fit._fitted.specification.title}.") for name, fit in request.fits()
    )
    yield from _grouped(request, titles)
    mixed = [
        [
            (name, note)
            for note in table_notes(
                fit._fitted,
                fit._components(request.alpha) if "random" in parts else None,
                fit.nobs,
                request.labels,
            )
        ]
        for name, fit in request.fits()
        if fit._fitted.formula.random
    ]
    for sentences in zip(*mixed, strict=True):
        yield from _grouped(request, sentences)
    if "random" in parts and not request.shows_errors:
        yield "The intervals of random effects are from the adjusted profile likelihood."
    yield from _of_rows(request)
    yield from _grouped(
        request, ((name, fit._variance.full_note) for name, fit in request.parametric())
    )
    yield from _of_scores(request)
    yield from _of_differences(request)
    faults = (
        warning_lines(fit._diagnoses, f"{name}: ") for name, fit in request.fits()
    )
    yield from dict.fromkeys(note for own in faults for note in own)


def _grouped(request: Request, said: Said) -> Iterator[str]:
    """Each distinct sentence once, with its models unless it holds for all."""
    pairs = list(dict.fromkeys(said))
    for sentence in filter(None, dict.fromkeys(own for _, own in pairs)):
        names = [name for name, own in pairs if own == sentence]
        is_general = len(names) == len(request.models)
        yield sentence if is_general else f"{listed(names, most=30)}: {sentence}"


def _of_estimates(
    request: Request, parts: set[str], methods: Sequence[tuple[str, str]]
) -> Iterator[str]:
    interval = interval_heading(request.alpha).replace("CI", "intervals")
    tested = [(name, method) for name, method in methods if method]
    if request.shows_errors:
        yield f"In brackets: standard errors{', by the delta method' if request.ratio else ''}."
    elif request.layout == "stacked":
        yield from _grouped(
            request, ((n, f"In brackets: {m} {interval}.") for n, m in tested)
        )
    else:
        sentences = {
            "Wald": "Confidence intervals (CI) and p-values are Wald's.",
            "profile-likelihood": (
                "Confidence intervals (CI) are from the profile likelihood, and p-values are "
                "Wald's."
            ),
        }
        yield from _grouped(request, ((n, sentences[m]) for n, m in tested))
    if request.ratio:
        yield from _of_ratios(request, parts)
    else:
        if request.layout != "stacked":
            yield "A positive coefficient favours higher ranks."
        if "nominal" in parts:
            yield NOMINAL_SIGN
    if request.stars and tested:
        yield "* p < 0.05, ** p < 0.01, *** p < 0.001, by Wald's test."


def _of_ratios(request: Request, parts: set[str]) -> Iterator[str]:
    ratios = ((name, fit._parametric.ratio) for name, fit in request.parametric())
    meanings = [(name, ratio.meaning if ratio else "") for name, ratio in ratios]
    note = "An odds ratio above 1 favours higher ranks."
    if any(meaning for _, meaning in meanings):
        note = "A ratio above 1 favours the higher rank."
        usual = "An odds ratio is for being above each threshold."
        yield from _grouped(request, ((name, own or usual) for name, own in meanings))
    constants = [f"{part}s" for part in CONSTANTS if part in parts]
    yield (
        f"{note} {listed(constants).capitalize()} are log odds." if constants else note
    )


def _of_journal(request: Request, lines: Sequence[Record]) -> Iterator[str]:
    references = [line for line in lines if line.get("is_reference")]
    if request.layout == "inline":
        if references:
            yield "A dash marks the reference level."
        return
    by_model: dict[str, list[str]] = {}
    for line in references:
        by_model.setdefault(line["model"], []).append(
            f"{line['level']} for {line['variable']}"
        )
    said = (
        (n, f"The reference is {listed(dict.fromkeys(own), most=30)}.")
        for n, own in by_model.items()
    )
    yield from _grouped(request, said)
    if len(request.models) > 1:
        yield "Each row is a separate model. The p-values are not adjusted for their number."


def _hidden_terms(request: Request, lines: Sequence[Record]) -> Said:
    for name, fit in request.parametric():
        shown = {
            line["key"][0] for line in lines if line["model"] == name and "key" in line
        }
        terms = dict.fromkeys(
            t for part in fit._fitted.formula.parts.values() for t in part
        )
        hidden = [request.labels.term(t) for t in terms if term_key(t) not in shown]
        if hidden and len(hidden) < len(terms):
            yield name, f"Also adjusted for {listed(hidden, most=30)}."


def _of_rows(request: Request) -> Iterator[str]:
    several = (name for name, own in request.models.items() if own[1:])
    yield from _grouped(
        request,
        ((n, "Each variable's estimates are from a separate model.") for n in several),
    )
    arguments = [(name, fit._request.arguments) for name, fit in request.fits()]
    pseudo = ", so the log-likelihood is a pseudo one" * (
        "log_likelihood" in request.statistics
    )
    sampled = (name for name, own in arguments if own["sampling_weights"] is not None)
    yield from _grouped(
        request, ((name, f"With sampling weights{pseudo}.") for name in sampled)
    )
    subsets = []
    for name, own in arguments:
        if (subset := own.get("subset")) is not None:
            is_quoted = isinstance(subset, str) and request.layout == "stacked"
            subsets.append(
                (
                    name,
                    f"Fitted to {f'the subset {subset}' if is_quoted else 'a subset of the data'}.",
                )
            )
    yield from _grouped(request, subsets)


def _of_scores(request: Request) -> Iterator[str]:
    found = scored(request)
    yield from _grouped(
        request,
        ((n, f"Predictions are {own['description']}") for n, own in found.items()),
    )
    if (
        len({tuple(request.models[n][0]._fitted.formula.group_columns) for n in found})
        > 1
    ):
        yield "The models' groups differ, so their predictions may be scored on other folds."


def _of_differences(request: Request) -> Iterator[Note]:
    if request.layout == "rows":
        return
    responses = [
        (name, f"The response is {request.labels.response(fit._fitted)}.")
        for name, fit in request.fits()
    ]
    if len({sentence for _, sentence in responses}) > 1:
        yield from _grouped(request, responses)
    if len({fit._rows_key for _, fit in request.fits()}) > 1:
        note = (
            "The models differ in their rows, ranks or weights, so cannot be compared."
        )
        has_measures = bool(set(request.statistics) - {"nobs", "groups"})
        for_readers = (
            "The models differ in their data, so their fit cannot be compared."
        )
        yield Advice(note, for_readers if has_measures else "")
