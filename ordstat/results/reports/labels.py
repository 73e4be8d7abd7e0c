"""Coefficients' names as a paper prints them, such as "temp: warm"."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import pandas as pd

from ordstat.effects.margins import Population, value_text
from ordstat.errors import OptionError, listed, shown, suggestion
from ordstat.formula.coding import Coding
from ordstat.formula.factors import MAX_LEVELS
from ordstat.formula.syntax import Node
from ordstat.formula.terms import Term
from ordstat.models.fitted import FittedModel
from ordstat.models.parameters import Parameter

_BASES = dict.fromkeys(("ns", "bs", "cr", "cc"), "spline") | {"poly": "polynomial"}


class Line(NamedTuple):
    """A line of a table or plot: a parameter or, without a place, a reference level."""

    part: str
    key: tuple[str, ...]
    """The same for the same line of another model; it starts with the term."""
    label: str
    place: int | None
    variable: str = ""
    """For a journal's table: what the term is called, as a heading over its levels."""
    level: str = ""
    """What the line is called under that heading, if the term has levels or parts."""
    section: str = ""
    """The rank or threshold that the effect is for, if it is not for all."""


@dataclass(frozen=True)
class Labels:
    """The user's own words for variables, levels, or whole lines."""

    own: Mapping[str, str]
    from_file: Mapping[str, str] = field(default_factory=dict)
    """The labels that the data's columns came with."""

    @classmethod
    def of(
        cls,
        given: Any,
        models: Sequence[FittedModel],
        tables: Sequence[pd.DataFrame] = (),
        from_file: Mapping[str, str] | None = None,
        further: Iterable[str] = (),
    ) -> "Labels":
        """Any column or value of the `tables` may be named, so that one dict serves a paper."""
        if not isinstance(given, Mapping | None):
            raise OptionError('labels must be a dict, such as {"temp": "Temperature"}.')
        known = {name for fitted in models for name in _nameable(fitted)}
        known |= {str(name) for table in tables for name in table.columns} | set(
            further
        )
        own = {str(name): str(label) for name, label in (given or {}).items()}
        if not known.issuperset(own):
            known |= {name for table in tables for name in _levels_in(table)}
        if strays := [name for name in own if name not in known]:
            raise OptionError(
                f"labels names {listed(map(shown, strays))}, which is no variable, level or "
                f"coefficient here.{suggestion(strays[0], sorted(known))}"
            )
        return cls(own, from_file or {})

    def __call__(self, name: object) -> str:
        return self.own.get(str(name), str(name))

    def with_factors(self, population: Population) -> "Labels":
        """With the names that the formula gives to values, as by ``factor(x, labels=...)``."""
        found = {}
        for name in map(str, population.observed):
            _, levels = population.as_factor(name) or (None, {})
            for value, level in levels.items():
                if level != value:
                    found[f"{name}: {value_text(value)}"] = self.level(name, level)
        return replace(self, own=found | dict(self.own))

    def variable(self, name: str) -> str:
        return self.own.get(name, self.from_file.get(name, name))

    def level(self, variable: str, value: object) -> str:
        """A label such as "arm: 1" tells one column's 1 from another's."""
        text = value_text(value)
        return self.own.get(f"{variable}: {text}", self(text))

    def rank(self, fitted: FittedModel, value: object) -> str:
        return self.level(fitted.formula.response.label, value)

    def group(self, variable: str, value: object) -> str:
        """As `level`, but a bare number or truth says which column it is of."""
        name = self.level(variable, value)
        is_bare = isinstance(value, int | float) and name == value_text(value)
        return f"{self.variable(variable)} = {name}" if is_bare else name

    def term(self, nodes: Sequence[Node]) -> str:
        return " × ".join(map(self._heading, nodes))

    def higher_ranks(self, models: Sequence[FittedModel]) -> str:
        """Such as "higher ranks of pain, towards Severe", as far as the models agree."""
        responses = {self.response(fitted) for fitted in models}
        tops = {self.rank(fitted, fitted.levels.labels[-1]) for fitted in models}
        text = f"higher ranks of {responses.pop() if len(responses) == 1 else 'the outcome'}"
        is_named = (
            len(tops) == 1 and not min(tops).lstrip("-").replace(".", "").isdigit()
        )
        return f"{text}, towards {tops.pop()}" if is_named else text

    def _heading(self, node: Node) -> str:
        """A function of one column, in words for a reader."""
        inner = bare(node)
        if node.label in self.own or inner.kind != "call" or len(inner.columns) != 1:
            return self._name(node)
        (column,), function = inner.columns, inner.children[0].text
        if function in _BASES:
            return f"{self.variable(column)} ({_BASES[function]})"
        text = inner.label[2:-1] if function == "I" else inner.label
        whole_word = rf"(?<![\w.\"']){re.escape(column)}(?![\w.(\"'])"
        return self.own.get(
            inner.label, re.sub(whole_word, lambda _: self.variable(column), text)
        )

    def response(self, fitted: FittedModel) -> str:
        return self._name(fitted.formula.response)

    def _name(self, node: Node) -> str:
        return self.own.get(node.label, self.variable(bare(node).label))

    def by_parameter(self, fitted: FittedModel) -> list[str]:
        by_place = {line.place: line.label for line in self.lines(fitted)}
        return [by_place[place] for place in range(len(fitted.parameters))]

    def lines(self, fitted: FittedModel) -> Iterator[Line]:
        """Part by part and column by column, with each reference level before its factor."""
        recipe, ranks, seen = fitted.recipe, fitted.present_labels, set()
        references, names = recipe.reference_levels(), fitted.parameter_names()
        columns = {
            part: list(_columns(terms)) for part, terms in recipe.codings.items()
        }
        column_names = {part: recipe.names_of(part) for part in columns}
        parameters = list(enumerate(fitted.parameters))
        if any(each.rank for _, each in parameters):  # those come rank by rank
            parameters.sort(
                key=lambda pair: (pair[1].column is None, pair[1].column or 0)
            )
        for place, parameter in parameters:
            part, column = parameter.part, parameter.column
            prefix = "" if part == "scale" else parameter.prefix(ranks)
            against = (
                f"{self(prefix)} against {self(ranks[0])}" if parameter.rank else ""
            )
            section = self._section(parameter, fitted)
            if column is None:
                label = self.own.get(names[place], against or names[place])
                yield Line(
                    part,
                    ("", prefix),
                    label,
                    place,
                    self.own.get(names[place], section or label),
                )
                continue
            pieces = sorted(
                columns[part][column], key=lambda piece: _variable(piece[0])
            )
            term = ":".join(_variable(coding) for coding, _ in pieces)
            typed = pieces[0][0].variable.label if len(pieces) == 1 else None
            if typed in references and (part, term) not in seen:
                seen.add((part, term))
                suffix = f"[T.{references[typed]}]"
                label, under = (
                    self._piece(pieces[0][0], suffix),
                    self._under([(pieces[0][0], suffix)]),
                )
                yield Line(part, (term, suffix, ""), label, None, *under)
            label = self._joined(columns[part][column])
            label = self.own.get(column_names[part][column], self(label))
            if prefix:
                label += f" ({against})" if against else f", at {self(prefix)}"
            key = (term, *(suffix for _, suffix in pieces), prefix)
            variable, level = self._under(columns[part][column])
            if typed_name := self.own.get(
                names[place], self.own.get(column_names[part][column])
            ):
                variable, level = (variable, typed_name) if level else (typed_name, "")
            section = f"At {section}" if part == "nominal" else section
            yield Line(
                part,
                key,
                self.own.get(names[place], label),
                place,
                variable,
                level,
                section,
            )

    def _section(self, parameter: Parameter, fitted: FittedModel) -> str:
        if parameter.rank is None and parameter.cut is None:
            return ""
        places = (
            (parameter.rank or 0, 0)
            if parameter.cut is None
            else (parameter.cut, parameter.cut + 1)
        )
        ranks = (
            self.rank(fitted, fitted.levels.labels[fitted.positions[p]]) for p in places
        )
        return (" against " if parameter.cut is None else " | ").join(ranks)

    def _under(self, pieces: Sequence[tuple[Coding, str]]) -> tuple[str, str]:
        """A column's heading, and its own name under that."""
        names, levels = [], []
        within: list[str] = []
        for coding, suffix in pieces:
            level = _level(coding, suffix)
            if coding.contrast is None:
                names.append(
                    self._heading(coding.variable) + self._one_against_zero(coding)
                )
                levels.append(level and f"Part {int(level) + 1}")
            else:
                own = within if _keeps_every_level(coding) else names
                own.append(self._heading(coding.variable))
                levels.append(self.level(_variable(coding), level))
        heading = ", within ".join(
            filter(None, (" × ".join(names), " and ".join(within)))
        )
        return heading, " × ".join(filter(None, levels))

    def _one_against_zero(self, coding: Coding) -> str:
        """For a number whose 0 and 1 were given labels."""
        zero, one = (
            self.own.get(f"{coding.variable.label}: {value}") for value in (0, 1)
        )
        return f" ({one} against {zero})" if zero and one else ""

    def _joined(self, pieces: Sequence[tuple[Coding, str]]) -> str:
        """A factor that keeps every level is no contrast: it says where the effect holds."""
        texts: dict[bool, list[str]] = {False: [], True: []}
        for coding, suffix in pieces:
            texts[_keeps_every_level(coding)].append(self._piece(coding, suffix))
        return ", within ".join(
            filter(None, (" × ".join(texts[False]), " and ".join(texts[True])))
        )

    def _piece(self, coding: Coding, suffix: str) -> str:
        variable, level = _variable(coding), _level(coding, suffix)
        name = self._name(coding.variable)
        if coding.contrast is None:
            return f"{name}, part {int(level) + 1}" if level else name
        return self.own.get(f"{variable}: {level}", f"{name}: {self(level)}")


def _columns(terms: Sequence[Sequence[Coding]]) -> Iterator[list[tuple[Coding, str]]]:
    for term in terms:
        for suffixes in itertools.product(
            *(coding.suffixes for coding in reversed(term))
        ):
            yield list(zip(term, reversed(suffixes), strict=True))


def term_key(term: Term) -> str:
    """What the `Line.key` of each of its columns starts with."""
    return ":".join(sorted(bare(node).label for node in term))


def term_spellings(term: Term) -> set[str]:
    """The ways to name a term: as typed or by its columns, and in any order."""
    names = [{node.label, bare(node).label, *node.columns} for node in term]
    orders = itertools.permutations(names) if len(term) <= 3 else [names]
    return {":".join(own) for order in orders for own in itertools.product(*order)}


def _keeps_every_level(coding: Coding) -> bool:
    return coding.contrast is not None and len(coding.contrast) == len(coding.suffixes)


def _variable(coding: Coding) -> str:
    return bare(coding.variable).label


def bare(node: Node) -> Node:
    """``factor(g)`` and ``relevel(g, ...)`` are just g."""
    while node.kind == "call" and node.children[0].text in (
        "factor",
        "as.factor",
        "relevel",
        "C",
    ):
        node = node.children[1]
    return node


def _level(coding: Coding, suffix: str) -> str:
    if not suffix.startswith("["):
        return suffix.removeprefix(".")
    is_treatment = all(each.startswith("[T.") for each in coding.suffixes)
    return suffix[3 if is_treatment else 1 : -1]


def _levels_in(table: pd.DataFrame) -> Iterator[str]:
    for name, column in table.items():
        is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
        values = (
            column.cat.categories
            if is_categorical
            else column.dropna().map(value_text).unique()
        )
        if len(values) <= MAX_LEVELS:
            for text in map(value_text, values):
                yield from (text, f"{name}: {text}")


def _nameable(fitted: FittedModel) -> Iterator[str]:
    formula = fitted.formula
    yield from (
        *fitted.cut_names,
        *fitted.levels.names,
        formula.response.label,
        *formula.predictor_columns,
    )
    yield from (line.label for line in Labels({}).lines(fitted))
    yield from fitted.parameter_names()
    for grouping in fitted.recipe.groupings:
        yield from (grouping.name, *grouping.names)
    for part in fitted.recipe.codings:
        yield from fitted.recipe.names_of(part)
    for coding in itertools.chain(*itertools.chain(*fitted.recipe.codings.values())):
        yield from (coding.variable.label, _variable(coding))
        yield from map(str, fitted.recipe.levels.get(coding.variable, ()))
