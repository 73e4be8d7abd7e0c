"""Computing a formula's variables, and remembering what they learned."""

import copy
import functools
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.frames import clean_column
from ordstat.data.weights import expanded_rows
from ordstat.errors import FormulaError, OrdstatError, listed
from ordstat.formula.by_cut import without_shape
from ordstat.formula.factors import Contrasted, without_contrast
from ordstat.formula.functions import if_else, infix, prefix
from ordstat.formula.scope import UNTRUSTED, Captured
from ordstat.formula.syntax import Node
from ordstat.formula.terms import Formula
from ordstat.formula.transforms import Digest, Transform
from ordstat.formula.untrusted import check_member, check_value
from ordstat.formula.vocabulary import (
    FUNCTIONS,
    OBJECTS,
    STATISTICS,
    TRANSFORMS,
    builtin_name,
    summarise,
    takes_missing,
)
from ordstat.system.arrays import Bools, Floats, Ints

Columns = Mapping[str, "pd.Series[Any]"]
"""Clean columns of one length, under a default index."""
_PATSY_MARK = "__patsy_stateful_transform__"
_COMPUTED = ("call", "operator", "sum", "attribute")
_HANDING_ON = ("attribute", "group", "keyword")
"""The kinds of node whose value has been checked already, if the formula is untrusted."""


class Memory:
    """What the calls in a formula learned from the training rows."""

    transforms: dict[Node, Transform]
    statistics: dict[Node, Any]

    def __init__(self) -> None:
        self.transforms, self.statistics = {}, {}

    def __contains__(self, node: Node) -> bool:
        return node in self.transforms or node in self.statistics

    @property
    def depends_on_training(self) -> bool:
        learned = (t.learns_from_training for t in self.transforms.values())
        return bool(self.statistics) or any(learned)


class PatsyTransform(Transform):
    """A patsy stateful transform, such as ``cr()``, in a form that pickles."""

    def __init__(self, kind: type, args: list[Any], kwargs: dict[str, Any]) -> None:
        learner = kind()
        learner.memorize_chunk(*args, **kwargs)
        learner.memorize_finish()
        self.parts = Captured(kind=kind, state=vars(learner))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        learner: Any = object.__new__(self.parts["kind"])
        vars(learner).update(self.parts["state"])
        return learner.transform(*args, **kwargs)


class Evaluator:
    """Evaluates variables on some rows.

    Given `weights` it learns into `memory`, from the rows with positive weight;
    otherwise it applies what `memory` holds. A call that has a digest learns from that.
    """

    def __init__(
        self,
        columns: Columns,
        formula: Formula,
        memory: Memory,
        weights: Floats | None = None,
        digests: Mapping[Node, Digest] | None = None,
    ) -> None:
        self.digests = digests or {}
        self.columns = columns
        self.formula = formula
        self.memory = memory
        self.weights = weights
        self.n_rows = len(next(iter(columns.values()), ()))
        # None unless the formula is untrusted, when it holds the names that the user typed.
        self.typed: frozenset[str] | None = formula.captured.get(UNTRUSTED)

    def variable(self, node: Node) -> Any:
        """Return a Series, a DataFrame of numbers, or a `Contrasted` factor."""
        node = without_shape(node)
        if node.kind == "column":
            return self.columns[node.value]
        # Undefined values are found and reported afterwards, with their rows.
        with np.errstate(all="ignore"):
            value = self._value(node)
        if not self._is_by_row(node):
            raise FormulaError(
                f"{node.text} gives a summary, not one value for each row. Use it "
                "inside a term, as in I(x - mean(x))."
            )
        return value

    @np.errstate(all="ignore")
    def setting(self, node: Node) -> Any:
        """Return the value of an argument that uses no column."""
        return self._value(node)

    @np.errstate(all="ignore")
    def learn(self, call: Node) -> None:
        self._value(call)

    def is_patsy_transform(self, node: Node) -> bool:
        """Whether a node is a call such as ``cr(x, df=3)``. Telling needs no rows."""
        if node.kind != "call" or not node.columns or node.children[0].columns:
            return False
        return hasattr(self._value(node.children[0]), _PATSY_MARK)

    def by_row_arguments(self, call: Node) -> list[Node]:
        """Return the arguments that have a value for each row, once inner calls are learned."""
        given = (n.children[0] if n.kind == "keyword" else n for n in call.children[1:])
        return [node for node in given if self._is_by_row(node)]

    @np.errstate(all="ignore")
    def undefined(self, node: Node) -> Bools:
        """Flag the rows in which a node has no value although its columns do, as ``log(-1)``."""
        is_undefined = np.zeros(self.n_rows, dtype=bool)
        if node.kind == "column" or not self._is_by_row(node):
            return is_undefined
        operands = [each for each in _operands(node) if self._is_by_row(each)]
        if builtin_name(node) == "ifelse":  # only the branch that is taken counts
            args, kwargs = _arguments(node, node.children)
            test, yes, no = inspect.signature(if_else).bind(*args, **kwargs).args
            taken = if_else(self._value(test), self.undefined(yes), self.undefined(no))
            return np.asarray(self.undefined(test) | taken.astype(bool))
        for operand in operands:
            is_undefined |= self.undefined(operand)
        if not takes_missing(node) and builtin_name(node) != "na_if":
            is_undefined |= self._present_rows(
                node, ((n, self.variable(n)) for n in operands)
            )
        return is_undefined & is_missing(self.variable(node))

    def _is_by_row(self, node: Node) -> bool:
        if node in self.memory.statistics:
            return False
        return node.kind == "column" or any(map(self._is_by_row, node.children))

    def _value(self, node: Node) -> Any:
        value = self._unchecked_value(node)
        if self.typed is None:
            return value
        if node.kind not in _HANDING_ON or node in self.memory.statistics:
            check_value(node, value, self.typed)
        # NumPy's out= could write into the user's table.
        return value.copy() if node.kind == "column" else value

    def _member(self, attribute: Node, owner: Any) -> Any:
        """Get a method or an attribute. A formula can do so nowhere else."""
        if self.typed is not None:
            check_member(attribute, owner, self.typed)
        return functools.reduce(getattr, attribute.value, owner)

    def _function(self, call: Node, parts: list[Any]) -> Any:
        head = call.children[0]
        return self._member(head, parts[0]) if head.kind == "attribute" else parts[0]

    def _apply(self, call: Node, parts: list[Any]) -> Any:
        args, kwargs = _arguments(call, parts)
        return self._function(call, parts)(*args, **kwargs)

    def _unchecked_value(self, node: Node) -> Any:
        if node in self.memory.statistics:
            return self.memory.statistics[node]
        try:
            children = _operands(node)
            parts = [self._value(child) for child in children]
            by_row = [self._is_by_row(child) for child in children]
            if node.kind not in _COMPUTED or not any(by_row):
                return self._compute(node, parts, by_row)
            operands = compress(zip(children, parts, strict=True), by_row)
            present = self._present_rows(node, operands)
            if not present.any():
                return pd.Series(np.full(self.n_rows, np.nan), name=node.text)
            return self._on_present_rows(node, parts, by_row, present)
        except OrdstatError:
            raise
        except Exception as error:
            cause = str(error).rstrip(".") or type(error).__name__
            raise FormulaError(f"Cannot compute {node.text}: {cause}.") from error

    def _present_rows(self, node: Node, operands: Iterable[tuple[Node, Any]]) -> Bools:
        """Flag the rows to compute. Most functions give NA for NA, and skip those rows."""
        present = np.ones(self.n_rows, dtype=bool)
        if takes_missing(node) or self.formula.needs_every_column:
            return present
        # Python's functions do see NaN from log(-1), since they may be meant to mend it.
        is_pythons = node.kind in ("call", "attribute") and not builtin_name(node)
        for operand, value in operands:
            lacks = is_missing(value)
            present &= ~lacks | (is_pythons and lacks.any() and self.undefined(operand))
        return present

    def _on_present_rows(
        self, node: Node, parts: list[Any], by_row: list[bool], present: Bools
    ) -> Any:
        evaluator = self
        if not present.all():
            rows = np.flatnonzero(present)
            evaluator = copy.copy(self)
            evaluator.n_rows = len(rows)
            evaluator.weights = None if self.weights is None else self.weights[rows]
            parts = _on_rows(parts, by_row, rows)
        value = evaluator._compute(node, parts, by_row)
        if not self._is_by_row(node):  # it has turned out to be a summary
            return value
        value = evaluator._as_rows(value, node)
        return value if evaluator is self else _on_all_rows(value, present)

    def _compute(self, node: Node, parts: list[Any], by_row: list[bool]) -> Any:
        match node.kind:
            case "call":
                return self._call(node, parts, by_row)
            case "constant":
                return node.value
            case "column":
                return self.columns[node.value]
            case "builtin":
                return FUNCTIONS.get(node.value, OBJECTS.get(node.value))
            case "external":
                return self.formula.captured[node.value]
            case "attribute":
                return self._member(node, parts[0])
            case "operator":
                if len(parts) == 1:
                    return prefix(node.value, parts[0])
                return infix(node.value, *parts)
            case "sum":
                total = parts[0]
                for sign, part in zip(node.value[1:], parts[1:], strict=True):
                    total = infix(sign, total, part)
                return total
            case "group" | "keyword":
                return parts[0]
        if self._is_by_row(node):
            raise ValueError("columns cannot be indexed or listed. Compute it first")
        if node.kind == "item":
            return parts[0][parts[1]]
        if node.kind == "dict":
            return dict(zip(parts[::2], parts[1::2], strict=True))
        return parts

    def _as_rows(self, value: Any, node: Node) -> Any:
        if isinstance(value, Contrasted):
            return Contrasted(self._as_rows(value.values, node), value.contrast)
        if np.shape(value)[:1] != (self.n_rows,) or np.ndim(value) > 2:
            raise ValueError(f"it must give one value for each of {self.n_rows:,} rows")
        if np.ndim(value) == 2:
            matrix = np.asarray(value, dtype=float)
            if matrix.shape[1] != 1:
                return pd.DataFrame(matrix)
            value = matrix[:, 0]
        column = clean_column(pd.Series(value).reset_index(drop=True).rename(node.text))
        return column.astype(bool) if is_plain_truth(column) else column

    def _call(self, node: Node, parts: list[Any], by_row: list[bool]) -> Any:
        function, name = self._function(node, parts), builtin_name(node)
        args, kwargs = _arguments(node, parts)
        if name and node.children[0].kind == "builtin":
            if name == "poly" and sum(by_row) > 1:
                raise ValueError(
                    "poly() takes one column. Write poly(x, 2) * poly(z, 2)"
                )
            return self._call_builtin(node, name, args, kwargs)
        if name and function is np.where and not self.formula.needs_every_column:
            return if_else(*args)
        kind = getattr(function, _PATSY_MARK, None)
        if kind and any(by_row):
            if node not in self.memory.transforms:
                training = _arguments(node, self._training(node, parts, by_row))
                self.memory.transforms[node] = PatsyTransform(kind, *training)
            return self.memory.transforms[node](*args, **kwargs)
        # The user's or a library's function knows nothing of the training rows.
        value = function(*args, **kwargs)
        if self.weights is None or not any(by_row):
            return value
        if np.shape(value)[:1] != (self.n_rows,):
            value = self._apply(node, self._training(node, parts, by_row))
            self.memory.statistics[node] = value
        elif not isinstance(function, np.ufunc):
            _check_row_by_row(node, self._apply, parts, by_row, np.asarray(value))
        return value

    def _call_builtin(
        self, node: Node, name: str, args: list[Any], kwargs: dict[str, Any]
    ) -> Any:
        if name == "cbind":  # its keywords are the user's own names
            return FUNCTIONS[name](*args, **kwargs)
        kwargs = {key.lower().replace(".", "_"): v for key, v in kwargs.items()}
        if "from" in kwargs:  # a word that Python keeps for itself
            args = [kwargs.pop("from"), *args]
        _check_arguments(name, args, kwargs)
        training = self.digests.get(node, self.weights)
        if name in STATISTICS:
            assert training is not None
            if any(self.undefined(each).any() for each in node.children):
                raise ValueError("what it is given is undefined in some rows")
            value = summarise(name, training, *args, **kwargs)
            self.memory.statistics[node] = value
            return value
        if name == "interaction":  # its levels are remembered as a factor's are
            combined = pd.Series(FUNCTIONS[name](*args, **kwargs), name=node.text)
            name, args, kwargs = "factor", [combined], {}
        if name not in TRANSFORMS:
            return FUNCTIONS[name](*args, **kwargs)
        learned = self.memory.transforms
        if node not in learned:
            learned[node] = TRANSFORMS[name](training, *args, **kwargs)
        return learned[node](kwargs["x"] if "x" in kwargs else args[0])

    def _training(self, node: Node, parts: list[Any], by_row: list[bool]) -> list[Any]:
        """Return a call's parts on the training rows, each repeated by its weight."""
        assert self.weights is not None
        remedy = "Use mean(), sd(), median(), quantile(), scale(), ns() or bs()."
        return _on_rows(parts, by_row, expanded_rows(self.weights, node.text, remedy))


def is_missing(value: Any) -> Bools:
    """Flag the rows in which a computed variable is missing."""
    flags = without_contrast(value).isna().to_numpy()
    return np.asarray(flags.any(axis=1) if flags.ndim == 2 else flags)


def is_plain_truth(value: Any) -> bool:
    """Whether it is a column of True and False without NA, which NumPy can hold."""
    return value.ndim == 1 and value.dtype.kind == "b" and not value.hasnans


def _on_rows(values: list[Any], by_row: list[bool], rows: Ints) -> list[Any]:
    def taken(value: Any) -> Any:
        if isinstance(value, Contrasted):
            return Contrasted(taken(value.values), value.contrast)
        column = value.iloc[rows].reset_index(drop=True)
        return column.astype(bool) if is_plain_truth(column) else column

    pairs = zip(values, by_row, strict=True)
    return [taken(value) if is_by_row else value for value, is_by_row in pairs]


def _on_all_rows(value: Any, present: Bools) -> Any:
    """Spread a variable of the `present` rows over all rows, with NA in the others."""
    if isinstance(value, Contrasted):
        return Contrasted(_on_all_rows(value.values, present), value.contrast)
    if isinstance(value, pd.Series) and value.dtype == bool:
        value = value.astype("boolean")
    return value.set_axis(np.flatnonzero(present)).reindex(pd.RangeIndex(len(present)))


def _arguments(call: Node, parts: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
    """Sort the values of a call's children into positional and keyword arguments."""
    given = list(zip(call.children[1:], parts[1:], strict=True))
    args = [value for node, value in given if node.kind != "keyword"]
    return args, {node.value: value for node, value in given if node.kind == "keyword"}


def _operands(node: Node) -> tuple[Node, ...]:
    """Return a node's children, with a method's owner in place of the method."""
    if node.kind == "call" and (head := node.children[0]).kind == "attribute":
        return (head.children[0], *node.children[1:])
    return node.children


def _check_row_by_row(
    call: Node,
    apply: Callable[[Node, list[Any]], Any],
    parts: list[Any],
    by_row: list[bool],
    whole: Any,
) -> None:
    """Refuse a function whose answer for a row changes with the rows beside it."""
    order = np.random.default_rng(0).permutation(len(whole))
    for rows in (order[:1], order[1:3], order[: min(len(whole) // 2, 50)]):
        try:
            part = np.asarray(apply(call, _on_rows(parts, by_row, rows)))
            part = part.reshape(whole[rows].shape)
        except Exception:  # a function may need more rows than this to run at all
            continue
        if whole.dtype.kind == "f" == part.dtype.kind:
            agrees = np.allclose(part, whole[rows], rtol=1e-6, equal_nan=True)
        else:
            agrees = bool((part.astype(str) == whole[rows].astype(str)).all())
        if not agrees:
            raise FormulaError(
                f"{call.text} gives a row a different value depending on the other rows, "
                "so predictions for new data would be wrong. Compute it as a column first, "
                "or use scale(), mean(), sd() or cut(), which remember the training rows."
            )


def _check_arguments(name: str, args: list[Any], kwargs: dict[str, Any]) -> None:
    """Say which arguments one of ordstat's functions takes, if these do not fit."""
    if name in STATISTICS:
        kwargs = {key: value for key, value in kwargs.items() if key != "na_rm"}
    parameters = dict(inspect.signature(FUNCTIONS[name]).parameters)
    parameters.pop("weights", None)
    try:
        inspect.Signature(list(parameters.values())).bind(*args, **kwargs)
    except TypeError as error:
        raise ValueError(
            f"the arguments do not fit ({error}). It takes {listed(parameters, most=12)}"
        ) from None
