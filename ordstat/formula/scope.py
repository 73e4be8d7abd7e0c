"""Deciding what each name in a formula refers to."""

import contextlib
import copy
import inspect
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from types import ModuleType
from typing import Any

import cloudpickle
import pandas as pd

from ordstat.data.frames import no_such_column
from ordstat.errors import FormulaError, suggestion, users_frame
from ordstat.formula import vocabulary
from ordstat.formula.by_cut import refuse_shape
from ordstat.formula.syntax import COMPARISONS, Node, names_in, parse
from ordstat.formula.vocabulary import FUNCTIONS, OBJECTS, REFUSED, REFUSED_METHODS
from ordstat.notes import Wording
from ordstat.system.closures import with_present_variables

_ACCESSORS = ("dt", "str", "cat")
UNTRUSTED = "(untrusted)"
"""The key that confines a formula to what `untrusted` lists, when its variables hold it.

Its value is the set of further names that the user has typed since loading the file. As it
lies among the variables, it passes to every formula that is read against them.
"""


class Captured(dict[str, Any]):
    """Objects of the caller's, which pickle even if they are lambdas or modules."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (cloudpickle.dumps(dict(self)),)


def _restored(payload: bytes) -> Captured:
    return Captured(cloudpickle.loads(payload))


def callers_names() -> Mapping[str, Any]:
    """Return the variables visible where the user called ordstat."""
    frame, _ = users_frame()
    return ChainMap(dict(frame.f_locals), frame.f_globals)


def for_update(
    caller: Mapping[str, Any], captured: Captured, texts: Iterable[object]
) -> dict[str, Any]:
    """Return the caller's variables, for changing a formula that has `captured` its own.

    An untrusted formula gains only the names in the `texts` that the user has just typed.
    """
    if UNTRUSTED not in captured:
        return dict(caller)
    typed = {name for text in texts if isinstance(text, str) for name in names_in(text)}
    named = {name: caller[name] for name in typed if name in caller}
    return named | {UNTRUSTED: captured[UNTRUSTED] | typed}


def columns_meant(text: str, data: Any, caller: Mapping[str, Any]) -> Iterator[str]:
    """Yield the names in formula text that can stand for nothing but columns.

    The text is parsed only if the table has one of its names in another letter case.
    """
    typed, columns = names_in(text), set(map(str, data.columns.tolist()))
    absent = {name.casefold() for name in typed - columns}
    if "`" not in text and absent.isdisjoint(map(str.casefold, columns)):
        yield from typed & columns
        return
    # Reading the formula will say what is wrong with it.
    with contextlib.suppress(FormulaError):
        for side in filter(None, parse(text if "~" in text else f"~ {text}")):
            yield from _columns_in(side, caller, is_argument=False)


def _columns_in(
    node: Node, caller: Mapping[str, Any], is_argument: bool
) -> Iterator[str]:
    if node.kind == "column":
        yield node.value
    elif node.kind == "name":
        for name in {node.value, node.value.partition(".")[0]}:
            is_setting = name in OBJECTS or (name in caller and is_argument)
            if not is_setting:
                yield name
    # In arm == "Drug", arm is a column, whatever variable has its name.
    if node.value in COMPARISONS and any(c.kind == "constant" for c in node.children):
        is_argument = False
    is_call = node.kind == "call"
    for child in node.children[1:] if is_call else node.children:
        yield from _columns_in(child, caller, is_argument or is_call)


def previous_name(name: str) -> str:
    return f"previous({name})"


class Scope:
    """Looks names up among columns, ordstat's functions and the caller's variables.

    The caller's variables may be functions and settings, never data: a misspelt
    column must not pick up a stray array.
    """

    def __init__(self, data: pd.DataFrame, caller: Mapping[str, Any]) -> None:
        self.columns = dict.fromkeys(map(str, data.columns.tolist()))
        self.n_rows = len(data)
        self.caller = caller
        self.captured = Captured()
        if UNTRUSTED in caller:
            self.captured[UNTRUSTED] = caller[UNTRUSTED]

    def variable(self, node: Node) -> Node:
        """Resolve the names in a term's variable, which must use some column."""
        bound = self._bind(node)
        if bound.columns:
            return bound
        if node.kind == "name":
            raise self._unknown(node.value)
        for part in bound.walk():
            if part.kind == "external" and not callable(self.captured.get(part.text)):
                raise self._unknown(part.text)
        raise FormulaError(
            f"{node.text} uses no column of the data. Write a column's name bare "
            "or in `backticks`, not in quotes."
        )

    def _unknown(self, name: str) -> FormulaError:
        return FormulaError(no_such_column(name, list(self.columns)))

    def _bind(self, node: Node, is_called: bool = False) -> Node:
        if node.kind == "name":
            node = self._function(node) if is_called else self._value(node)
        elif node.kind == "call" and node.children[0] == Node("name", "Q"):
            node = self._quoted(node)
        elif node.kind == "call" and (column := self._previous(node)):
            node = column
        elif node.children:
            head = self._bind(node.children[0], is_called=node.kind == "call")
            if head == Node("builtin", "by_cut"):
                self._check_shape_is_known(node)
            node = replace(node, children=(head, *map(self._bind, node.children[1:])))
            if head == Node("builtin", "cbind") and node.columns:  # it is for contrasts
                raise FormulaError(f"cbind() is not supported. {REFUSED['cbind']}")
        if node.kind == "column" and node.value not in self.columns:
            raise self._unknown(node.value)
        if node.kind == "attribute":
            for name in node.value:
                if name in REFUSED_METHODS or name.startswith("_"):
                    reason = REFUSED_METHODS.get(name, "It is private.")
                    raise FormulaError(f"{node.text} is not supported. " + reason)
        return node

    def _check_shape_is_known(self, call: Node) -> None:
        """Refuse a bare word, as in ``by_cut(x, linear)``, which is no misspelt column."""
        for shape in call.children[2:3]:
            is_name = shape.kind == "name" and shape.value not in self.columns
            if is_name and not self._outside(shape):
                refuse_shape(call, f"has the shape {shape.text}, which is not defined")

    def _previous(self, call: Node) -> Node | None:
        """Read ``previous(y)`` as the column that a table of transitions is given."""
        function, *arguments = call.children
        if function != Node("name", "previous"):
            return None
        is_named = len(arguments) == 1 and arguments[0].kind in ("name", "column")
        if is_named and (name := previous_name(arguments[0].value)) in self.columns:
            return Node("column", name, text=call.text)
        if callable(self.caller.get("previous")):
            return None
        raise FormulaError(
            f"{call.text} needs "
            + Wording(
                "transitions=ordstat.Transitions(subject, time)", "--subject and --time"
            )
            + ". It then takes the time, or the response if no column of previous states is named."
        )

    def _quoted(self, call: Node) -> Node:
        arguments = call.children[1:]
        if len(arguments) != 1 or arguments[0].kind != "constant":
            raise FormulaError(
                f'{call.text} should quote one name, as in Q("my column").'
            )
        return Node("column", str(arguments[0].value), text=call.text)

    def _value(self, node: Node) -> Node:
        if node.value in self.columns:
            return Node("column", node.value, text=node.text)
        if attribute := self._of_column(node):
            if attribute.value[0] in _ACCESSORS:
                return attribute
        elif outside := self._outside(node):
            return outside
        raise self._unknown(node.value)

    def _function(self, node: Node) -> Node:
        name = node.value
        is_taken = name in vocabulary.YIELDING and callable(self.caller.get(name))
        if name in FUNCTIONS and not (is_taken or self._is_callers_own(name)):
            return replace(node, kind="builtin")
        head = name.partition(".")[0]
        is_module = isinstance(self.caller.get(head, OBJECTS.get(head)), ModuleType)
        if not is_module and (method := self._of_column(node)):
            return method
        if name in REFUSED and not callable(self.caller.get(name)):
            raise FormulaError(f"{name}() is not supported. {REFUSED[name]}")
        if outside := self._outside(node):
            return outside
        defined = (key for key, value in self.caller.items() if callable(value))
        hint = suggestion(name, [*FUNCTIONS, *defined])
        raise FormulaError(
            f"The formula calls {name}(), which is neither one of ordstat's functions "
            f"nor defined where ordstat was called.{hint} Define it, or compute the "
            "column first."
        )

    def _is_callers_own(self, name: str) -> bool:
        """Whether the user defined it, as with ``def log`` but not ``from math import log``."""
        function = self.caller.get(name)
        if not inspect.isfunction(function):
            return False
        return "-packages" not in function.__code__.co_filename

    def _of_column(self, node: Node) -> Node | None:
        """Read a dotted name as an attribute of a column, as in ``day.dt.year``, if it is one."""
        parts = node.value.split(".")
        for length in range(len(parts) - 1, 0, -1):
            if (name := ".".join(parts[:length])) in self.columns:
                owner = Node("column", name, text=name)
                return Node("attribute", tuple(parts[length:]), (owner,), node.text)
        return None

    def _outside(self, node: Node) -> Node | None:
        """Look a name up among the caller's variables, and then among the built-in objects."""
        head, *path = (node.value,) if node.value in OBJECTS else node.value.split(".")
        is_pandas_na = head == "NA" and self.caller.get(head) is pd.NA
        if head in self.caller and not is_pandas_na:
            self.captured[head] = self._snapshot(head)
            owner = Node("external", head, text=head)
        elif head in OBJECTS:
            owner = Node("builtin", head, text=head)
        else:
            return None
        return Node("attribute", tuple(path), (owner,), node.text) if path else owner

    def _snapshot(self, name: str) -> Any:
        """Copy a variable of the caller's, so that a later change to it cannot reach the fit."""
        value = self.caller[name]
        if self._is_callers_own(name):
            return with_present_variables(value)
        if callable(value) or not pd.api.types.is_list_like(value):
            return value
        is_array = not isinstance(value, Mapping) and hasattr(value, "__len__")
        # A short list is settings, such as knots, even if it matches the rows.
        if is_array and len(value) == self.n_rows > 12:
            raise FormulaError(
                f"{no_such_column(name, list(self.columns))} Your own variable "
                f"{name} is not used in its place: add it to the data."
            )
        return copy.deepcopy(value)
