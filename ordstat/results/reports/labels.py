"""Coefficients' names as a paper prints them, such as "temp: warm"."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from ordstat.errors import OptionError, listed, shown, suggestion
from ordstat.formula.coding import Coding
from ordstat.models.fitted import FittedModel


class Line(NamedTuple):
    """A line of a table or plot: a parameter or, without a place, a reference level."""

    part: str
    key: tuple[str, ...]
    """The same for the same line of another model; it starts with the term."""
    label: str
    place: int | None


@dataclass(frozen=True)
class Labels:
    """The user's own words for variables, levels, or whole lines."""

    own: Mapping[str, str]

    @classmethod
    def of(
        cls,
        given: Any,
        models: Sequence[FittedModel],
        columns: pd.DataFrame | None = None,
    ) -> "Labels":
        """The names and values of any further `columns` may be labelled too."""
        if not isinstance(given, Mapping | None):
            raise OptionError('labels must be a dict, such as {"temp": "Temperature"}.')
        known = {name for fitted in models for name in _nameable(fitted)}
        for name, column in ({} if columns is None else columns).items():
            known |= {str(name), *map(str, column.unique())}
        own = {str(name): str(label) for name, label in (given or {}).items()}
        if strays := [name for name in own if name not in known]:
            raise OptionError(
                f"labels names {listed(map(shown, strays))}, which is no variable, level or "
                f"coefficient here.{suggestion(strays[0], sorted(known))}"
            )
        return cls(own)

    def __call__(self, name: object) -> str:
        return self.own.get(str(name), str(name))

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
            if column is None:
                label = self.own.get(names[place], against or names[place])
                yield Line(part, ("", prefix), label, place)
                continue
            pieces = sorted(
                columns[part][column], key=lambda piece: _variable(piece[0])
            )
            term = ":".join(_variable(coding) for coding, _ in pieces)
            typed = pieces[0][0].variable.label if len(pieces) == 1 else None
            if typed in references and (part, term) not in seen:
                seen.add((part, term))
                suffix = f"[T.{references[typed]}]"
                yield Line(
                    part, (term, suffix, ""), self._piece(pieces[0][0], suffix), None
                )
            label = self._joined(columns[part][column])
            label = self.own.get(column_names[part][column], self(label))
            if prefix:
                label += f" ({against})" if against else f", at {self(prefix)}"
            key = (term, *(suffix for _, suffix in pieces), prefix)
            yield Line(part, key, self.own.get(names[place], label), place)

    def _joined(self, pieces: Sequence[tuple[Coding, str]]) -> str:
        """A factor that keeps every level is no contrast: it says where the effect holds."""
        texts: dict[bool, list[str]] = {False: [], True: []}
        for coding, suffix in pieces:
            is_full = coding.contrast is not None and len(coding.contrast) == len(
                coding.suffixes
            )
            texts[is_full].append(self._piece(coding, suffix))
        return ", within ".join(
            filter(None, (" × ".join(texts[False]), " and ".join(texts[True])))
        )

    def _piece(self, coding: Coding, suffix: str) -> str:
        variable, level = _variable(coding), _level(coding, suffix)
        name = self.own.get(coding.variable.label, self(variable))
        if coding.contrast is None:
            return f"{name}, part {int(level) + 1}" if level else name
        return self.own.get(f"{variable}: {level}", f"{name}: {self(level)}")


def _columns(terms: Sequence[Sequence[Coding]]) -> Iterator[list[tuple[Coding, str]]]:
    for term in terms:
        for suffixes in itertools.product(
            *(coding.suffixes for coding in reversed(term))
        ):
            yield list(zip(term, reversed(suffixes), strict=True))


def _variable(coding: Coding) -> str:
    """``factor(g)`` and ``relevel(g, ...)`` are just g."""
    node = coding.variable
    while node.kind == "call" and node.children[0].text in (
        "factor",
        "as.factor",
        "relevel",
        "C",
    ):
        node = node.children[1]
    return node.label


def _level(coding: Coding, suffix: str) -> str:
    if not suffix.startswith("["):
        return suffix.removeprefix(".")
    is_treatment = all(each.startswith("[T.") for each in coding.suffixes)
    return suffix[3 if is_treatment else 1 : -1]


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
