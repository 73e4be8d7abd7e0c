"""What a paper calls the columns, levels, ranks and terms."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from ordstat.effects.margins import Population, value_text
from ordstat.errors import OptionError, listed, shown, suggestion
from ordstat.formula.by_cut import without_shape
from ordstat.formula.factors import MAX_LEVELS
from ordstat.formula.scope import previous_name
from ordstat.formula.syntax import Node
from ordstat.formula.terms import Term
from ordstat.formula.vocabulary import basis_name
from ordstat.models.fitted_model import FittedModel

_RECODINGS = ("factor", "as.factor", "relevel", "C", "na_if")


@dataclass(frozen=True)
class Labels:
    """The user's own words for variables, levels, or whole lines."""

    given: Mapping[str, str]
    from_file: Mapping[str, str] = field(default_factory=dict)
    """The labels that the data's columns came with."""
    columns: frozenset[str] = frozenset()
    """The names that stand for a column, and so never for a level that is spelt the same."""
    indicators: Mapping[str, float] = field(default_factory=dict)
    """The lower value of each numeric predictor that has two, which are 1 apart."""

    @classmethod
    def of(
        cls,
        given: Any,
        names: Iterable[str],
        tables: Sequence[pd.DataFrame] = (),
        from_file: Mapping[str, str] | None = None,
        columns: Iterable[str] = (),
    ) -> "Labels":
        """Check a user's ``labels=`` against the `names` and `columns` in use.

        It may name any column or value of the `tables` too, so one dict serves a paper.
        """
        if not isinstance(given, Mapping | None):
            raise OptionError('labels must be a dict, such as {"temp": "Temperature"}.')
        columns = frozenset(columns).union(
            *(map(str, table.columns) for table in tables)
        )
        known = {*names, *columns}
        labels = {str(name): str(label) for name, label in (given or {}).items()}
        if not known.issuperset(labels):
            known |= {name for table in tables for name in _levels_in(table)}
        if strays := [name for name in labels if name not in known]:
            raise OptionError(
                f"labels names {listed(map(shown, strays))}, which is no variable, level or "
                f"coefficient here.{suggestion(strays[0], sorted(known))}"
            )
        return cls(labels, from_file or {}, columns)

    def __call__(self, name: object) -> str:
        return self.given.get(str(name), str(name))

    def with_factors(self, population: Population) -> "Labels":
        """Add the names that the formula gives to values, as by ``factor(x, labels=...)``."""
        renamed = {}
        for name in map(str, population.observed):
            _, levels = population.as_factor(name) or (None, {})
            for value, level in levels.items():
                if level != value:
                    renamed[f"{name}: {value_text(value)}"] = self.level(name, level)
        return replace(self, given=renamed | dict(self.given))

    def variable(self, name: str) -> str:
        inner = _of_previous(name)
        usual = previous_name(self.variable(inner)) if inner else name
        return self.given.get(name, self.from_file.get(name, usual))

    def level(self, variable: str, value: object) -> str:
        """Label one column's level. A key such as "arm: 1" tells its 1 from another's."""
        text, inner = value_text(value), _of_previous(variable)
        usual = self.level(inner, value) if inner else self.any_level(text)
        return self.given.get(f"{variable}: {text}", usual)

    def any_level(self, value: object) -> str:
        """Return the label that a level has in every column."""
        return str(value) if str(value) in self.columns else self(value)

    def rank(self, fitted: FittedModel, value: object) -> str:
        return self.level(fitted.formula.response.label, value)

    def ranks(self, fitted: FittedModel) -> list[str]:
        """Label every rank of the scale, whether or not any row has it."""
        return [self.rank(fitted, rank) for rank in fitted.levels.labels]

    def cut(self, fitted: FittedModel, name: str) -> str:
        """Label a threshold, such as "1|2", by its ranks."""
        place, ranks = fitted.cut_names.index(name), fitted.present_labels
        usual = "|".join(self.rank(fitted, rank) for rank in ranks[place : place + 2])
        return self.given.get(name, usual)

    def two_values(self, name: str) -> list[str]:
        """Label the values of one of the `indicators`, the lower first. Other columns have none."""
        if name not in self.indicators:
            return []
        values = (value_text(self.indicators[name] + step) for step in (0, 1))
        return [self.given.get(f"{name}: {value}", value) for value in values]

    def group(self, variable: str, value: object) -> str:
        """Label a level, and say which column it is of if it is a bare number or truth."""
        name = self.level(variable, value)
        is_bare = isinstance(value, int | float) and name == value_text(value)
        return f"{self.variable(variable)} = {name}" if is_bare else name

    def term(self, nodes: Sequence[Node]) -> str:
        return " × ".join(map(self.heading, nodes))

    def favoured_ranks(self, models: Sequence[FittedModel], better: str) -> str:
        """Say "higher ranks of pain, towards Severe", or as much of it as the models share."""
        responses = {self.response(fitted) for fitted in models}
        end = -1 if better == "higher" else 0
        tops = {self.rank(fitted, fitted.levels.labels[end]) for fitted in models}
        text = f"{better} ranks of {responses.pop() if len(responses) == 1 else 'the outcome'}"
        is_named = len(tops) == 1 and not reads_as_number(min(tops))
        return f"{text}, towards {tops.pop()}" if is_named else text

    def heading(self, node: Node) -> str:
        """Put a function of one column into words for a reader."""
        node, inner = without_shape(node), bare(node)
        if node.label in self.given or inner.kind != "call" or len(inner.columns) != 1:
            return self.name(node)
        (column,), function = inner.columns, inner.children[0].text
        if basis := basis_name(inner):
            return f"{self.variable(column)} ({basis})"
        text = inner.label[2:-1] if function == "I" else inner.label
        whole_word = rf"(?<![\w.\"']){re.escape(column)}(?![\w.(\"'])"
        return self.given.get(
            inner.label, re.sub(whole_word, lambda _: self.variable(column), text)
        )

    def response(self, fitted: FittedModel) -> str:
        return self.name(fitted.formula.response)

    def name(self, node: Node) -> str:
        node = without_shape(node)
        return self.given.get(node.label, self.variable(bare(node).label))


def reads_as_number(label: str) -> bool:
    return label.lstrip("-").replace(".", "").isdigit()


def _of_previous(name: str) -> str | None:
    """Return the y of ``previous(y)``."""
    inner = name.partition("(")[2][:-1]
    return inner if name == previous_name(inner) else None


def term_key(term: Term) -> str:
    """Return the text that starts the `CoefficientLine.key` of each of a term's columns."""
    return ":".join(sorted(bare(node).label for node in term))


def term_spellings(term: Term) -> set[str]:
    """Return the ways to name a term: as typed or by its columns, and in any order."""
    names = [{node.label, bare(node).label, *node.columns} for node in term]
    orders = itertools.permutations(names) if len(term) <= 3 else [names]
    return {
        ":".join(spelling) for order in orders for spelling in itertools.product(*order)
    }


def bare(node: Node) -> Node:
    """Reduce ``factor(g)``, ``relevel(g, ...)`` and ``by_cut(g, ...)`` to g."""
    node = without_shape(node)
    while node.kind == "call" and node.children[0].text in _RECODINGS:
        node = node.children[1]
    return node


def _levels_in(table: pd.DataFrame) -> Iterator[str]:
    for name, column in table.items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            values: Any = column.cat.categories
        else:  # as text, since a cell may hold a list
            values = (column.astype(str) if column.dtype == object else column).unique()
        if len(values) <= MAX_LEVELS:
            for text in map(value_text, values):
                yield from (text, f"{name}: {text}")
