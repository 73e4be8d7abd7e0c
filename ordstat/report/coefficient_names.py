"""Coefficients' names as a paper prints them, such as "temp: warm"."""

import itertools
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from ordstat.analysis.fitted_analysis import FittedAnalysis
from ordstat.effects.margins import value_text
from ordstat.formula.by_cut import without_shape
from ordstat.formula.coding import Coding, column_names
from ordstat.models.fitted_model import FittedModel
from ordstat.models.parameters import Parameter
from ordstat.report.codings import (
    compares_with_reference,
    contrast_names,
    is_recoded,
    keeps_every_level,
)
from ordstat.report.labels import Labels, bare, reads_as_number
from ordstat.report.shapes import shape_label

_PART = "part "


class CoefficientLine(NamedTuple):
    """A line of a table or plot: a parameter or, without a place, a reference level."""

    part: str
    key: tuple[str, ...]
    """What matches it with the same line of another model. It starts with the term."""
    label: str
    place: int | None
    variable: str = ""
    """What a journal's table calls the term, as a heading over its levels."""
    level: str = ""
    """What the line is called under that heading, if the term has levels or parts."""
    section: str = ""
    """The rank or threshold that the effect is for, if it is not for all."""
    is_shaped: bool = False
    compared: str = ""
    """What follows the label in print, if it is of a number with two values."""


def summary_names(labels: Labels | None, fitted: FittedModel) -> list[str]:
    """Name the parameters for a summary, which without labels keeps the names in `params`.

    Those of a recoded factor would not say what it compares.
    """
    names = fitted.parameter_names(for_print=True)
    recipe, lines = fitted.recipe, lines_of(labels or Labels({}), fitted)
    recoded = {
        part: [any(map(is_recoded, term)) for term in terms for _ in column_names(term)]
        for part, terms in recipe.codings.items()
    }
    if labels is None and not any(itertools.chain(*recoded.values())):
        return names
    parameters = fitted.parameters
    for line in lines:
        if line.place is None:
            continue
        part, column = parameters[line.place][:2]
        if labels and column is None:
            names[line.place] = line.variable
        elif column is not None and (labels or recoded[part][column]):
            names[line.place] = line.label + line.compared
    return names


def parameter_labels(labels: Labels, fitted: FittedModel) -> list[str]:
    by_place = {line.place: line.label for line in lines_of(labels, fitted)}
    return [by_place[place] for place in range(len(fitted.parameters))]


def lines_of(
    labels: Labels, fitted: FittedModel, splines: Mapping[str, str] | None = None
) -> Iterator[CoefficientLine]:
    """Yield the lines part by part and column by column, each reference level first.

    All the columns of the `splines` share one name, such as "58 against 34".
    """
    recipe, ranks, seen = fitted.recipe, fitted.present_labels, set()
    # A column's name has Python's own text for a level such as an interval or a date.
    by_repr = {
        repr(level): labels(level)
        for level in itertools.chain(*recipe.levels.values())
        if not isinstance(level, str | int | float)
    }
    labels = replace(labels, given=by_repr | dict(labels.given))
    references, names = recipe.reference_levels(), fitted.parameter_names()
    columns = {
        part: list(columns_of_terms(terms)) for part, terms in recipe.codings.items()
    }
    renamed = partial(_renamed, fitted=fitted, splines=splines or {})
    in_words, as_keys = (
        {
            part: list(
                columns_of_terms([[renamed(c, words) for c in term] for term in terms])
            )
            for part, terms in recipe.codings.items()
        }
        for words in (labels, Labels({}))
    )
    column_names = {part: recipe.names_of(part) for part in columns}
    parameters = list(enumerate(fitted.parameters))
    if any(each.rank for _, each in parameters):  # those come rank by rank
        parameters.sort(key=lambda pair: (pair[1].column is None, pair[1].column or 0))
    for place, parameter in parameters:
        part, column = parameter.part, parameter.column
        prefix = "" if part == "scale" else parameter.prefix(ranks)
        against = ""
        if parameter.rank:
            against = f"{labels.any_level(prefix)} against {labels.any_level(ranks[0])}"
        section = _section(labels, parameter, fitted)
        if column is None:
            label = labels.given.get(names[place], against or names[place])
            yield CoefficientLine(
                part,
                ("", prefix),
                label,
                place,
                labels.given.get(names[place], section or label),
            )
            continue
        pieces = sorted(as_keys[part][column], key=lambda piece: _variable(piece[0]))
        term = ":".join(_variable(coding) for coding, _ in pieces)
        is_factor = len(pieces) == 1 and pieces[0][0].contrast is not None
        typed = without_shape(pieces[0][0].variable).label if is_factor else None
        if typed in references and (part, term) not in seen:
            seen.add((part, term))
            suffix = f"[T.{references[typed]}]"
            label = _variable_label(labels, pieces[0][0], suffix)
            under = _heading_and_level(labels, [(pieces[0][0], suffix)])
            yield CoefficientLine(part, (term, suffix, ""), label, None, *under)
        label = column_label(labels, in_words[part][column])
        # A label for the column's slope also serves its extra effect.
        name = column_names[part][column]
        if parameter.shape is not None:
            name = ":".join(
                without_shape(c.variable).text + s for c, s in columns[part][column]
            )
        label = labels.given.get(name, labels(label))
        if parameter.shape is not None:
            where = shape_label(parameter.shape, fitted, labels)
            label, section = f"{label}, extra {where}", f"Extra effect {where}"
            prefix = str(parameter.shape)
        elif prefix:
            label += (
                f" ({against})" if against else f", at {_at(labels, parameter, fitted)}"
            )
        key = (term, *(suffix for _, suffix in pieces), prefix)
        variable, level = _heading_and_level(labels, in_words[part][column])
        compared = "" if pieces[1:] else _two_values_compared(labels, pieces[0][0])
        if typed_name := labels.given.get(names[place], labels.given.get(name)):
            variable, level = (
                (variable, typed_name) if level else (typed_name + compared, "")
            )
        section = f"At {section}" if parameter.cut is not None else section
        yield CoefficientLine(
            part,
            key,
            labels.given.get(names[place], label),
            place,
            variable,
            level,
            section,
            parameter.shape is not None,
            compared,
        )


def _renamed(
    coding: Coding, labels: Labels, fitted: FittedModel, splines: Mapping[str, str]
) -> Coding:
    """Return the coding with words for its columns, unless they are plain levels."""
    names: list[str] = []
    if is_recoded(coding):
        levels = fitted.recipe.levels[coding.variable]
        words = [labels.level(_variable(coding), level) for level in levels]
        names = contrast_names(coding, list(map(str, levels)), words)
    elif coding.contrast is None and (width := len(coding.suffixes)) > 1:
        shared = splines.get(without_shape(coding.variable).label)
        names = [shared or f"{_PART}{place + 1}" for place in range(width)]
    return replace(coding, suffixes=[f"[{n}]" for n in names]) if names else coding


def _at(labels: Labels, parameter: Parameter, fitted: FittedModel) -> str:
    return labels.cut(fitted, fitted.cut_names[parameter.cut or 0])


def _section(labels: Labels, parameter: Parameter, fitted: FittedModel) -> str:
    if parameter.rank is None and parameter.cut is None:
        return ""
    places = (
        (parameter.rank or 0, 0)
        if parameter.cut is None
        else (parameter.cut, parameter.cut + 1)
    )
    ranks = (
        labels.rank(fitted, fitted.levels.labels[fitted.positions[p]]) for p in places
    )
    return (" against " if parameter.cut is None else " | ").join(ranks)


def _heading_and_level(
    labels: Labels, pieces: Sequence[tuple[Coding, str]]
) -> tuple[str, str]:
    """Return a column's heading, and its name under that heading."""
    names, levels = [], []
    within: list[str] = []
    has_curve = any(c.contrast is None and suffix for c, suffix in pieces)
    for coding, suffix in pieces:
        level = _level(coding, suffix)
        if coding.contrast is None:
            names.append(
                labels.heading(coding.variable) + _two_values_compared(labels, coding)
            )
            levels.append(level.capitalize())
        else:
            headings = within if keeps_every_level(coding) else names
            headings.append(labels.heading(coding.variable))
            level = labels.level(_variable(coding), level)
            is_bare = has_curve and reads_as_number(level)
            levels.append(f"{headings[-1]} = {level}" if is_bare else level)
    heading = ", within ".join(filter(None, (" × ".join(names), " and ".join(within))))
    return heading, " × ".join(filter(None, levels))


def _two_values_compared(labels: Labels, coding: Coding) -> str:
    """Say what a number compares, if it has two values that are 1 apart."""
    name = _variable(coding)
    labelled = [labels.given.get(f"{name}: {value}", "") for value in "01"]
    low, high = labels.two_values(name) or labelled
    return (
        f" ({high} against {low})" if coding.contrast is None and low and high else ""
    )


def column_label(labels: Labels, pieces: Sequence[tuple[Coding, str]]) -> str:
    """Label a column. A factor that keeps every level says where the effect holds."""
    texts: dict[bool, list[str]] = {False: [], True: []}
    for coding, suffix in pieces:
        texts[keeps_every_level(coding)].append(_variable_label(labels, coding, suffix))
    return ", within ".join(
        filter(None, (" × ".join(texts[False]), " and ".join(texts[True])))
    )


def _variable_label(labels: Labels, coding: Coding, suffix: str) -> str:
    variable, level = _variable(coding), _level(coding, suffix)
    name = labels.name(coding.variable)
    if coding.contrast is None:
        # A contrast does not depend on the basis.
        if level and not level.startswith(_PART):
            name = labels.heading(coding.variable)
        return f"{name}, {level}" if level else name
    return labels.given.get(
        f"{variable}: {level}", f"{name}: {labels.level(variable, level)}"
    )


def columns_of_terms(
    terms: Sequence[Sequence[Coding]],
) -> Iterator[list[tuple[Coding, str]]]:
    for term in terms:
        for suffixes in itertools.product(
            *(coding.suffixes for coding in reversed(term))
        ):
            yield list(zip(term, reversed(suffixes), strict=True))


def _variable(coding: Coding) -> str:
    return bare(coding.variable).label


def _level(coding: Coding, suffix: str) -> str:
    return suffix[3 if compares_with_reference(coding) else 1 : -1]


def _nameable(fitted: FittedModel) -> Iterator[str]:
    """Yield the names in a model that ``labels=`` may use, apart from its columns."""
    formula = fitted.formula
    yield from (*fitted.cut_names, *fitted.levels.names, formula.response.label)
    yield from (line.label for line in lines_of(Labels({}), fitted))
    yield from fitted.parameter_names()
    for grouping in fitted.recipe.groupings:
        yield from (grouping.name, *grouping.names)
    for part in fitted.recipe.codings:
        yield from fitted.recipe.names_of(part)
    for coding in itertools.chain(*itertools.chain(*fitted.recipe.codings.values())):
        yield from (coding.variable.label, _variable(coding))
        yield from map(str, fitted.recipe.levels.get(coding.variable, ()))


def labels_for(fit: FittedAnalysis, given: Any, *, from_file: bool = False) -> Labels:
    """Read a user's ``labels=``. With `from_file`, the data's file supplies any others."""
    return labels_for_all([fit], given, from_file=from_file)


def labels_for_all(
    fits: Sequence[FittedAnalysis], given: Any, *, from_file: bool
) -> Labels:
    """Read ``labels=`` for several fits. Of their files' labels, the first fit's prevail."""
    in_files = ChainMap(*(dict(fit.estimate.variable_labels) for fit in fits))
    columns: list[str] = []
    for formula in (fit.fitted.formula for fit in fits):
        columns += (
            *formula.response.columns,
            *formula.predictor_columns,
            *formula.group_columns,
        )
    indicators = _shared_indicators(fits)
    values = (
        f"{name}: {value_text(low + step)}"
        for name, low in indicators.items()
        for step in (0, 1)
    )
    labels = Labels.of(
        given,
        itertools.chain(values, *(_nameable(fit.fitted) for fit in fits if given)),
        [table for fit in fits for table in fit.tables_with_labels],
        in_files if from_file else None,
        columns,
    )
    return replace(labels, indicators=indicators)


def _shared_indicators(fits: Sequence[FittedAnalysis]) -> dict[str, float]:
    """Return the columns that have the same two values in every fit that has them."""
    return {
        name: low
        for fit in fits
        for name, low in fit.indicators.items()
        if all(
            f.indicators.get(name) == low
            for f in fits
            if name in f.fitted.recipe.dtypes
        )
    }
