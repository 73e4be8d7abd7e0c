"""Expanding a formula into its terms, through patsy's algebra."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import pandas as pd
import patsy

from ordstat.data.frames import column_of
from ordstat.data.labels import codes_in
from ordstat.data.spelling import twins_among
from ordstat.errors import (
    FormulaError,
    LimitError,
    OrdstatWarning,
    listed,
    option,
    shown,
    warn,
)
from ordstat.formula.by_cut import check_by_cut, without_shapes
from ordstat.formula.interval import check_intervals
from ordstat.formula.random_terms import (
    RandomTerm,
    bar_symbol,
    bars_in,
    groups_of,
    is_random,
)
from ordstat.formula.scope import Captured, Scope
from ordstat.formula.smooth_terms import (
    check_smooth_terms,
    is_smooth,
    split_by,
    straightened,
)
from ordstat.formula.syntax import (
    COMPARISONS,
    Node,
    column_node,
    on_one_line,
    parse,
    without_quoting,
)
from ordstat.formula.vocabulary import builtin_name
from ordstat.notes import Note

MAX_COLUMNS = 5_000
_DOT = Node("name", ".")

Term: TypeAlias = tuple[Node, ...]
"""The variables that are multiplied together."""

NonAnswer: TypeAlias = tuple[str, Hashable, str]
"""A column, a value of it that counts as missing, and the label that says so."""


@dataclass(frozen=True)
class Formula:
    """A formula with its names resolved and its terms in R's order."""

    text: str = field(compare=False)
    response: Node
    terms: tuple[Term, ...]
    offsets: tuple[Node, ...]
    """The whole ``offset(...)`` calls."""
    captured: Captured = field(compare=False)
    nominal: tuple[Term, ...] = ()
    scale: tuple[Term, ...] = ()
    needs_every_column: bool = False
    """True in models of format 1, which dropped a row for any missing value in a column."""
    random: tuple[RandomTerm, ...] = ()
    twins: tuple[str, ...] = field(default=(), compare=False)
    """The table's columns that only letter case told apart."""
    non_answers: tuple[NonAnswer, ...] = ()
    chooses_nominal: bool = False
    """Whether a fit is to keep only those of the nominal terms that it needs."""
    weighs_subset: bool = True
    """False in models of format 3, in whose subset a median or mean ignored the frequencies."""

    @property
    def parts(self) -> dict[str, tuple[Term, ...]]:
        return {"location": self.terms, "nominal": self.nominal, "scale": self.scale}

    def choosing_rows_as(self, earlier: "Formula") -> "Formula":
        """Return a copy that leaves out the same rows as an earlier reading did."""
        return replace(
            self,
            non_answers=earlier.non_answers,
            needs_every_column=earlier.needs_every_column,
            weighs_subset=earlier.weighs_subset,
        )

    def with_terms(self, part: str, terms: Iterable[Term]) -> "Formula":
        ordered: Any = tuple(sorted(terms, key=len))
        return replace(self, **{"terms" if part == "location" else part: ordered})

    @functools.cached_property
    def variables(self) -> list[Node]:
        slopes = (slope for term in self.random for slope in term.slopes)
        nodes = itertools.chain(*self.terms, *self.nominal, *self.scale, *slopes)
        return list(dict.fromkeys(nodes))

    @property
    def smooths(self) -> list[Node]:
        return list(filter(is_smooth, self.variables))

    @property
    def computed(self) -> list[Node]:
        """The variables without any ``by_cut``, and what is inside each offset."""
        offsets = (offset.children[1] for offset in self.offsets)
        return [*without_shapes(self.variables), *offsets]

    @functools.cached_property
    def predictor_columns(self) -> list[str]:
        names = (name for node in self.computed for name in node.columns)
        return list(dict.fromkeys(names))

    @property
    def group_columns(self) -> list[str]:
        return list(dict.fromkeys(name for term in self.random for name in term.group))

    @property
    def columns(self) -> list[str]:
        return [*self.response.columns, *self.predictor_columns, *self.group_columns]

    @property
    def label(self) -> str:
        """The text without its quoting, for print."""
        return without_quoting(self.text)

    @property
    def written_out(self) -> str:
        """The formula with every term spelt out."""
        terms = [term_text(term) for term in self.terms]
        terms += [offset.text for offset in self.offsets]
        terms += [term.text for term in self.random]
        return f"{self.response.text} ~ {' + '.join(terms) or '1'}"


def term_text(term: Term) -> str:
    return ":".join(node.text for node in term)


def summands(text: str) -> list[str]:
    """Split text such as ``~ a + b`` into its terms. Any other is one name as it stands."""
    if "~" not in text and "+" not in text:
        return [text]
    right = parse(text if "~" in text else f"~ {text}")[1]
    is_sum = right.kind == "sum" and set(right.value) == {"+"}
    return [node.text for node in (right.children if is_sum else [right])]


def is_named(term: Term, name: str) -> bool:
    """Tell whether a name is the term's own, or that of the one column that it uses."""
    if {column for node in term for column in node.columns} == {name}:
        return True
    typed = sorted("".join(without_quoting(name).split()).split(":"))
    return typed == sorted(":".join("".join(n.label.split()) for n in term).split(":"))


def one_sided(terms: Iterable[Term]) -> str:
    return f"~ {' + '.join(map(term_text, terms))}"


def read_formula(
    text: str,
    data: pd.DataFrame,
    caller: Mapping[str, Any],
    *,
    not_predictors: Collection[str] = (),
    previous: Formula | None = None,
    nominal: str | None = None,
    scale: str | None = None,
) -> Formula:
    """Read a formula against the columns of `data`.

    ``.`` stands for the columns other than the response, the groups and `not_predictors`
    or, as in R's ``update()``, for the same side of a `previous` formula.
    """
    left, right = parse(text)
    has_dot = left is None or _DOT in (*left.walk(), *right.walk())
    scope = Scope(data, caller)
    if previous is not None and left in (None, _DOT):
        left = parse(previous.written_out)[0]
    if left is None:
        raise FormulaError(f'The formula has no response. Write "y {text.strip()}".')
    if left.kind == "operator" and left.value == "|":
        raise FormulaError(f"{left.text} is not supported. The response is one column.")
    response = scope.variable(left)
    if previous is not None:
        dot = [parse(previous.written_out)[1]]
    else:
        groups = (
            g for bar in bars_in(right) for g in groups_of(bar.children[1], scope)
        )
        taken = {*response.columns, *not_predictors, *itertools.chain(*groups)}
        dot = [column_node(name) for name in scope.columns if name not in taken]
    terms, offsets, random = _Expansion(scope, dot).terms(right)
    formula = Formula(
        on_one_line(text),
        response,
        terms,
        offsets,
        scope.captured,
        random=random,
        twins=twins_among(scope.columns),
    )
    if is_automatic(nominal):
        _check_no_column_auto(scope)
        formula, nominal = replace(formula, chooses_nominal=True), "~ ."
    for part, given in (("nominal", nominal), ("scale", scale)):
        if given is not None:
            dtypes = dict(zip(map(str, data.columns), data.dtypes, strict=True))
            lines = [straightened(term, dtypes) for term in terms]
            formula = formula.with_terms(
                part, _further_terms(part, given, scope, lines)
            )
    outcomes = response.columns
    for variable in (*formula.variables, *map(column_node, formula.group_columns)):
        if variable == response or (
            len(outcomes) == 1 and outcomes[0] in variable.columns
        ):
            raise FormulaError(
                f"The response {response.text} is also among the predictors, in "
                f"{variable.text}. Remove it from the right of the ~."
            )
    for variable in (response, *formula.computed) if data.attrs else ():
        _check_no_codes_compared(variable, data)
    check_intervals(response, formula.computed)
    slopes = [slope for term in random for slope in term.slopes]
    others = itertools.chain([response], offsets, *slopes)
    check_smooth_terms(formula.parts, others, formula.group_columns)
    check_by_cut(
        list(itertools.chain(*formula.nominal)),
        list(itertools.chain(*terms)),
        itertools.chain([response], offsets, *formula.scale, *slopes),
    )
    is_update = previous is not None and has_dot
    return replace(formula, text=formula.written_out) if is_update else formula


def _check_no_codes_compared(variable: Node, data: pd.DataFrame) -> None:
    """Refuse ``sex == 1`` where the file's value labels have taken the place of its codes."""
    for test in variable.walk():
        if test.kind != "operator" or test.value not in (*COMPARISONS, "%in%"):
            continue
        for column, other in itertools.permutations(test.children):
            if column.kind != "column" or not (codes := codes_in(data, column.value)):
                continue
            levels = getattr(column_of(data, column.value).dtype, "categories", ())
            values = other.children[1:] if builtin_name(other) == "c" else [other]
            typed = [node.value for node in values if node.kind == "constant"]
            if labels := [
                f"{shown(label)} for {shown(code)}"
                for label, code in codes.items()
                if label in levels and code in typed and code not in levels
            ]:
                raise FormulaError(
                    f"{column.text} holds the file's labels, and not its codes. In "
                    f"{test.text}, write {listed(labels)}."
                )


def has_random_terms(text: str) -> bool:
    return any(bars_in(parse(text)[1]))


def is_automatic(nominal: object) -> bool:
    return isinstance(nominal, str) and nominal.strip() == "auto"


def _check_no_column_auto(scope: Scope) -> None:
    if "auto" in scope.columns:
        raise FormulaError(
            option("nominal", "auto")
            + " chooses the terms to free, but the data have a column called auto too. To "
            "have them chosen, rename that column. To free the column, pass\n    "
            + option("nominal", "~ auto")
        )


def _further_terms(
    part: str, text: object, scope: Scope, main: Sequence[Term]
) -> tuple[Term, ...]:
    """Read ``nominal=`` or ``scale=``, in which a dot stands for the `main` terms."""
    usage = (
        option(part)
        + " takes terms without a response, as in "
        + option(part, "~ group + age")
    )
    if not isinstance(text, str):
        raise FormulaError(usage + f", not a {type(text).__name__}.")
    left, right = parse(text if "~" in text else f"~ {text}")
    if left is not None:
        raise FormulaError(usage + ".")
    dot = []
    if _DOT in right.walk():
        is_less = right.kind == "sum" and "+" not in right.value[1:]
        if not (right == _DOT or (is_less and right.children[0] == _DOT)):
            raise FormulaError(
                "In "
                + option(part)
                + ", a dot stands for every term of the formula, so terms can only be taken "
                'from it, as in "~ . - age". Otherwise name each of them.'
            )
        dot = [parse(one_sided([term]))[1] for term in main]
    terms, offsets, random = _Expansion(scope, dot).terms(right)
    if misplaced := [o.text for o in offsets] + [term.text for term in random]:
        raise FormulaError(
            f"{misplaced[0]} belongs in the main formula, not in " + option(part) + "."
        )
    return terms


@functools.lru_cache(maxsize=128)
def _patsy_terms(description: str) -> tuple[tuple[int, ...], ...]:
    """Expand into terms, as numbers of variables. The intercept is the empty term."""
    try:
        terms = patsy.ModelDesc.from_formula(description).rhs_termlist
    except patsy.PatsyError as error:
        raise FormulaError(
            f"Cannot expand the formula: {error.message}. Use 0 and 1 only as terms "
            "of their own, and I() for arithmetic."
        ) from None
    return tuple(tuple(int(f.code[1:]) for f in term.factors) for term in terms)


def _balanced_sum(pieces: Sequence[str]) -> str:
    # Patsy recurses once for each +, so a long flat sum would overflow the stack.
    if len(pieces) <= 32:
        return f"({' + '.join(pieces)})"
    half = len(pieces) // 2
    return f"({_balanced_sum(pieces[:half])} + {_balanced_sum(pieces[half:])})"


class _Expansion:
    """Rewrites a right-hand side for patsy, with ``v0``, ``v1``... for variables.

    Each step also bounds its number of terms, to refuse an explosion beforehand.
    """

    def __init__(self, scope: Scope, dot: list[Node]) -> None:
        self.scope = scope
        self.dot = dot
        self.numbers: dict[Node, int] = {}
        self.mentions: Counter[Node] = Counter()
        self.groups: dict[frozenset[str], tuple[str, ...]] = {}

    def terms(
        self, right: Node
    ) -> tuple[tuple[Term, ...], tuple[Node, ...], tuple[RandomTerm, ...]]:
        """Return the fixed terms, the offsets and the random terms."""
        expanded = _patsy_terms(self.rewrite(right)[0])
        if () not in expanded:
            fact = (
                "The formula removes the intercept, but the thresholds take its place "
                "and are always fitted."
            )
            remedy = "Drop the 0 or -1; it changes nothing."
            warn(OrdstatWarning(Note("intercept_removed", fact, remedy)))
        variables = list(self.numbers)
        terms = [tuple(variables[i] for i in term) for term in expanded if term]
        offsets = [v for v in variables if builtin_name(v) == "offset"]
        for offset in offsets:
            is_crossed = any(offset in term and len(term) > 1 for term in terms)
            is_subtracted = (offset,) not in terms and self.mentions[offset] == 1
            if is_crossed or is_subtracted or len(offset.children) != 2:
                raise FormulaError(
                    f"{offset.text} can only be added, as a term of its own with one "
                    "argument. Do any arithmetic inside its brackets."
                )
        random = [v for v in variables if v.kind == "random"]
        for node in random:
            if any(node in term and len(term) > 1 for term in terms):
                raise FormulaError(
                    f"{node.text} can only be added, as a term of its own. Put a random "
                    "slope left of the bar, as in (1 + x | id)."
                )
            if (node,) not in terms and self.mentions[node] == 1:
                present = listed(each.text for each in random if (each,) in terms)
                raise FormulaError(
                    f"{node.text} cannot be removed, as the formula has "
                    f"{present or 'no random term'}. Remove a whole term, and add what is to stay."
                )
        slopes = (term for term in terms if term[0] not in (*offsets, *random))
        return (
            tuple(sorted(slopes, key=len)),
            tuple(o for o in offsets if (o,) in terms),
            tuple(node.value for node in random if (node,) in terms),
        )

    def numbered(self, variable: Node) -> str:
        self.mentions[variable] += 1
        return f"v{self.numbers.setdefault(variable, len(self.numbers))}"

    def random(self, bar: Node) -> tuple[str, int]:
        """Rewrite each random term as one variable, so that patsy can remove it."""
        effects, groups = bar.children
        if bar_symbol(bar) == "or":
            raise FormulaError(f"({bar.text}) is not a term. Write I({bar.text}).")
        inner = _Expansion(self.scope, [])
        expanded = _patsy_terms(inner.rewrite(effects)[0])
        variables = list(inner.numbers)
        is_misplaced = _DOT in effects.walk() or any(
            v.kind == "random" or builtin_name(v) == "offset" for v in variables
        )
        if is_misplaced or not expanded:
            raise FormulaError(
                f"({bar.text}) needs an intercept or named slopes left of its bar, as in "
                "(1 | id) or (1 + x | id)."
            )
        slopes = (tuple(variables[i] for i in term) for term in expanded if term)
        in_order = tuple(sorted(slopes, key=len))
        has_intercept = () in expanded
        is_correlated = bar_symbol(bar) == "|" or not in_order
        pieces = []
        for group in groups_of(groups, self.scope):
            same = self.groups.setdefault(frozenset(group), group)  # a:b is b:a
            term = RandomTerm(same, has_intercept, in_order, is_correlated)
            pieces.append(self.numbered(Node("random", term, text=term.text)))
        return _balanced_sum(pieces), len(pieces)

    def rewrite(self, node: Node) -> tuple[str, int]:
        if node == _DOT:
            parts = [self.rewrite(child) for child in self.dot] or [("1", 0)]
            text, count = _balanced_sum([t for t, _ in parts]), sum(n for _, n in parts)
        elif is_random(node):
            text, count = self.random(node.children[0])
        elif node.kind == "group":
            text, count = self.rewrite(node.children[0])
        elif node.kind == "sum":
            text, count = self.sum(node)
        elif node.kind == "operator":
            text, count = self.operation(node)
        elif node.kind == "constant" and node.text in ("0", "1"):
            text, count = node.text, 0
        elif node.kind == "constant" and not isinstance(node.value, str):
            raise FormulaError(
                f"{node.text} is not a term. Put arithmetic inside I(), as in "
                "I(2 * x), and a column's name in `backticks`."
            )
        else:
            variables = split_by(self.scope.variable(node))
            text, count = ":".join(map(self.numbered, variables)), 1
            text = f"({text})" if variables[1:] else text
        if count > MAX_COLUMNS:
            raise LimitError(
                f"{node.text[:80]} expands to as many as {count:,} terms; the limit is "
                f"{MAX_COLUMNS:,}. Name fewer predictors or interactions."
            )
        return text, count

    def sum(self, node: Node) -> tuple[str, int]:
        signed = zip(node.value, map(self.rewrite, node.children), strict=True)
        text, count = "", 0
        runs = itertools.groupby(signed, lambda each: (each[0], each[1][1] > 0))
        for (sign, has_terms), run in runs:
            pieces, counts = zip(*(part for _, part in run), strict=True)
            joined = _balanced_sum(pieces) if has_terms else f" {sign} ".join(pieces)
            text += f" {sign} {joined}"
            count += sum(counts) if sign == "+" else 0
        return f"({text.removeprefix(' + ')})", count

    def operation(self, node: Node) -> tuple[str, int]:
        symbol = node.value
        if symbol == "|":
            raise FormulaError(
                f"In {node.text}, the bar needs brackets of its own. For a random effect, "
                f"write (1 | {node.children[1].text}); for a logical or, use I()."
            )
        if symbol not in ("+", "-", ":", "*", "/", "^", "%in%"):
            raise FormulaError(
                f"{symbol} has no meaning between terms. To compute a predictor, "
                f"write I({node.text})."
            )
        left, n_left = self.rewrite(node.children[0])
        if len(node.children) == 1:
            if symbol == "-" and n_left:
                raise FormulaError(
                    f"{node.text} removes a term from nothing. To reverse a sign, "
                    f"write I({node.text})."
                )
            return f"({symbol}{left})", n_left
        if symbol == "^":
            return self.power(node, left, n_left)
        right, n_right = self.rewrite(node.children[1])
        if not (n_left and n_right):
            raise FormulaError(f"{node.text} is not a term. Put arithmetic inside I().")
        if symbol == "%in%":
            outer = dict.fromkeys(itertools.chain(*_patsy_terms(right)))
            return f"({''.join(f'v{i}:' for i in outer)}{left})", n_left
        crossed = n_left * n_right
        counts = {":": crossed, "*": crossed + n_left + n_right, "/": n_left + n_right}
        return f"({left} {symbol} {right})", counts[symbol]

    def power(self, node: Node, base: str, count: int) -> tuple[str, int]:
        order = node.children[1].value
        if node.children[1].kind != "constant" or type(order) is not int or order < 1:
            raise FormulaError(
                f"In {node.text}, the power is an order of interaction and must be "
                f"1, 2, 3... For arithmetic, write I({node.text})."
            )
        if count == 1 and order > 1:
            raise FormulaError(
                f"In a formula, as in R, {node.text} is just {node.children[0].text}. For the "
                f"power, write I({node.text})."
            )
        orders = range(1, min(order, count, 20) + 1)
        return f"({base} ** {order})", sum(math.comb(count, k) for k in orders)
