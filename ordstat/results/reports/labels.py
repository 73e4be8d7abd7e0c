"""Coefficients' names as a paper prints them, such as "temp: warm"."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from ordstat.errors import OptionError, listed, shown, suggestion
from ordstat.formula.coding import Coding
from ordstat.pipeline.training import Trained


@dataclass(frozen=True)
class Line:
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
        cls, given: Any, models: Sequence[Trained], columns: pd.DataFrame | None = None
    ) -> "Labels":
        """The names and values of any further `columns` may be labelled too."""
        if not isinstance(given, Mapping | None):
            raise OptionError('labels must be a dict, such as {"temp": "Temperature"}.')
        known = {name for trained in models for name in _nameable(trained)}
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

    def by_parameter(self, trained: Trained) -> list[str]:
        by_place = {line.place: line.label for line in self.lines(trained)}
        return [by_place[place] for place in range(len(trained.parameters))]

    def lines(self, trained: Trained) -> Iterator[Line]:
        """In the order of the parameters, with each reference level before its factor."""
        if trained.predictor.coefficients is None:
            return
        references, seen = trained.recipe.reference_levels(), set()
        columns = {
            part: list(_columns(terms))
            for part, terms in trained.recipe.codings.items()
        }
        for place, parameter in enumerate(trained.parameters):
            part = parameter.part
            if parameter.column is None:
                yield Line(part, ("", parameter.cut), self(parameter.name), place)
                continue
            pieces = sorted(
                columns[part][parameter.column],
                key=lambda piece: _variable(piece[0]),
            )
            term = ":".join(_variable(coding) for coding, _ in pieces)
            typed = pieces[0][0].variable.label if len(pieces) == 1 else None
            if typed in references and (part, term) not in seen:
                seen.add((part, term))
                level = str(references[typed])
                label = self._piece(pieces[0][0], f"[T.{level}]")
                yield Line(part, (term, f"[T.{level}]", ""), label, None)
            label = self._joined(columns[part][parameter.column])
            label = self.own.get(parameter.column_name, self(label))
            label += f", at {self(parameter.cut)}" * bool(parameter.cut)
            key = (term, *(suffix for _, suffix in pieces), parameter.cut)
            yield Line(part, key, self.own.get(parameter.name, label), place)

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


def _nameable(trained: Trained) -> Iterator[str]:
    formula = trained.specification.formula
    yield from (
        *trained.cut_names,
        *trained.response.levels.names,
        formula.response.label,
        *formula.predictor_columns,
    )
    yield from (line.label for line in Labels({}).lines(trained))
    if trained.predictor.coefficients is not None:
        yield from (
            name
            for each in trained.parameters
            for name in (each.name, each.column_name)
        )
    for coding in itertools.chain(*itertools.chain(*trained.recipe.codings.values())):
        yield from (coding.variable.label, _variable(coding))
        yield from map(str, trained.recipe.levels.get(coding.variable, ()))
