"""Reading a formula into a tree, with R's precedence and both languages' spellings.

Patsy hands what is inside a call to Python, where ``^``, ``|`` and ``&`` quietly
mean something else than in R. So the whole text is parsed here instead.
"""

import ast
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

from ordstat.errors import FormulaError, shown

_MAX_DEPTH = 60
_TOKEN = re.compile(
    r"""(?P<space>\s+)
      | (?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?L?(?![\w.]))
      | (?P<name>(?:splines::)?(?:[^\W\d]|\.(?!\d))[\w.\u0300-\u036f\u0900-\u0dff\u0e31-\u0e4e]*)
      | (?P<quoted>`[^`]+`)
      | (?P<text>"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')
      | (?P<symbol>%in%|%%|%/%|%[*\w]%|\*\*|//|&&|\|\||[<>=!]=|[-+*/^:~|&!<>=%,()\[\]{}])
    """,
    re.VERBOSE,
)
_QUOTING = re.compile(
    r"""`([^`]+)`|\bQ\(\s*(?:"([^"]*)"|'([^']*)')\s*\)|"[^"]*"|'[^']*'"""
)
_ESCAPE = re.compile(r"""(\\[\\'"abfnrtv0-7xNuU])|\\.""")
_SYNONYMS = {"**": "^", "&&": "&", "||": "|", "and": "&", "or": "|", "in": "%in%"}
_CONSTANTS = {"TRUE": True, "True": True, "FALSE": False, "False": False}
_EMPTY = ("NULL", "None")
COMPARISONS = ("<", ">", "<=", ">=", "==", "!=")
_SUM, _SIGN = 5, 9
_BINDING = (
    {"|": 1, "&": 2, "+": _SUM, "-": _SUM, "*": 6, "/": 6, "%": 6, "//": 6}
    | {"%in%": 7, "%%": 7, "%/%": 7, ":": 8, "^": 10}
    | dict.fromkeys(COMPARISONS, 4)
)
_PREFIX_BINDING = {"!": 3, "-": _SIGN, "+": _SIGN, "~": _SIGN}


@dataclass(frozen=True)
class Node:
    """One piece of a formula. Nodes are equal if they differ only in how typed.

    ========== ========================= ==========================
    kind       value                     children
    ========== ========================= ==========================
    constant   the number, text or truth
    name       a name not yet looked up
    column     a column's name
    sum        one sign a child          the summands
    operator   its symbol                one or two operands
    group                                what is in round brackets
    list, dict                           items; keys and values in turn
    call                                 the function, then arguments
    keyword    an argument's name        its value
    attribute  a path of names           their owner
    item                                 the container and the key
    ========== ========================= ==========================

    Looking names up adds the kinds ``builtin`` and ``external``.
    """

    kind: str
    value: Any = None
    children: tuple["Node", ...] = ()
    text: str = field(default="", compare=False)

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(n.value for n in self.walk() if n.kind == "column"))

    @property
    def label(self) -> str:
        return without_quoting(self.text)


def without_quoting(text: str) -> str:
    """Formula text for print, with `a b` and Q("a b") as plain a b."""
    return _QUOTING.sub(
        lambda found: next(filter(None, found.groups()), found[0]), text
    )


def column_node(name: str) -> Node:
    """A column, quoted if a formula could not hold its bare name."""
    is_bare = re.fullmatch(r"[^\W\d][\w.]*", name) and name not in (
        *_CONSTANTS,
        *_EMPTY,
    )
    quoted = f"Q({name!r})" if "`" in name or not name else f"`{name}`"
    return Node("column", name, text=name if is_bare else quoted)


def parse(formula: object) -> tuple[Node | None, Node]:
    """The two sides of a formula; the left may be absent."""
    if not isinstance(formula, str):
        raise FormulaError(
            'The formula comes first and is text, such as "y ~ x + z", not a '
            f"{type(formula).__name__}."
        )
    return _Parser(formula).sides()


class _Token(NamedTuple):
    kind: str
    text: str
    start: int
    end: int


def _tokens(formula: str) -> Iterator[_Token]:
    place = 0
    while place < len(formula):
        found = _TOKEN.match(formula, place)
        if not found:
            _refuse(formula, place, _stray_character(formula[place]))
        if found.lastgroup != "space":
            yield _Token(found.lastgroup or "", found[0], place, found.end())
        place = found.end()
    yield _Token("end", "", place, place)


def _stray_character(character: str) -> str:
    if character in "`\"'":
        return f"the quote {character} is never closed."
    if character == "$":
        return "$ is not supported. Name the column alone, and pass its table as data."
    return f"{shown(character)} cannot stand here. Put an unusual name in `backticks`."


def _refuse(formula: str, place: int, problem: str) -> NoReturn:
    start = max(0, place - 50)
    excerpt = re.sub(r"\s", " ", formula[start : place + 30])
    raise FormulaError(
        f"Cannot read the formula: {problem}\n    {excerpt}\n    {' ' * (place - start)}^"
    )


class _Parser:
    """Precedence climbing over the tokens of one formula."""

    def __init__(self, formula: str) -> None:
        self.formula = formula
        self.tokens = list(_tokens(formula))
        self.place = 0
        self.depth = 0

    def sides(self) -> tuple[Node | None, Node]:
        if not any(token.text == "~" for token in self.tokens):
            self.refuse('it has no ~. Write "response ~ predictors".')
        left = None if self.next.text == "~" else self.expression()
        self.expect("~")
        right = self.expression()
        self.expect("")
        return left, right

    @property
    def next(self) -> _Token:
        return self.tokens[self.place]

    def take(self) -> _Token:
        self.place += 1
        return self.tokens[self.place - 1]

    def accept(self, text: str) -> bool:
        found = self.next.text == text
        self.place += found
        return found

    def expect(self, text: str) -> None:
        if self.accept(text):
            return
        if self.next.kind == "end":
            self.refuse(f"a {text} is missing.")
        if self.next.text in ("if", "for", "not", "is"):
            self.refuse(
                f"Python's {self.next.text} does not work on columns. Use ifelse(), "
                "or a function of your own."
            )
        if self.next.kind != "symbol":
            self.refuse(
                f"an operator is missing before {self.next.text}. Join terms with +, "
                "and put a name with spaces in `backticks`."
            )
        self.refuse(f"{self.next.text} is not supported here.")

    def refuse(self, problem: str) -> NoReturn:
        _refuse(self.formula, self.next.start, problem)

    def node(self, start: int, kind: str, value: Any, *children: Node) -> Node:
        text = self.formula[start : self.tokens[self.place - 1].end]
        return Node(kind, value, children, re.sub(r"\s*\n\s*", " ", text))

    def deepen(self) -> None:
        self.depth += 1
        if self.depth > _MAX_DEPTH:
            self.refuse(f"it nests more than {_MAX_DEPTH} deep. Simplify it.")

    def expression(self, floor: int = 0) -> Node:
        start, depth = self.next.start, self.depth
        self.deepen()
        left = self.operand()
        while (
            _BINDING.get(symbol := _SYNONYMS.get(self.next.text, self.next.text), 0)
            > floor
        ):
            self.deepen()
            if _BINDING[symbol] == _SUM:
                left = self.sum(start, left)
                continue
            if (
                symbol in COMPARISONS
                and left.kind == "operator"
                and left.value in COMPARISONS
            ):
                self.refuse("comparisons cannot be chained. Join two of them with &.")
            self.take()
            right = self.expression(_SIGN if symbol == "^" else _BINDING[symbol])
            left = self.node(start, "operator", symbol, left, right)
        self.depth = depth
        return left

    def sum(self, start: int, first: Node) -> Node:
        # Flat, so that thousands of predictors do not make a deep tree.
        signs, summands = ["+"], [first]
        while self.next.text in ("+", "-"):
            signs.append(self.take().text)
            summands.append(self.expression(_SUM))
        return self.node(start, "sum", tuple(signs), *summands)

    def operand(self) -> Node:
        start = self.next.start
        following = self.tokens[min(self.place + 1, len(self.tokens) - 1)]
        is_not = self.next.text == "not" and (
            following.kind not in ("symbol", "end") or following.text == "("
        )
        if is_not or self.next.text in _PREFIX_BINDING:
            symbol = self.take().text.replace("not", "!")
            inner = self.expression(_PREFIX_BINDING[symbol])
            return self.node(start, "operator", symbol, inner)
        node = self.atom()
        while True:
            if self.accept("("):
                node = self.node(
                    start, "call", None, node, *self.until(")", self.argument)
                )
            elif self.accept("["):
                key = self.expression()
                self.expect("]")
                node = self.node(start, "item", None, node, key)
            elif self.next.kind == "name" and re.match(r"\.\w", self.next.text):
                path = tuple(self.take().text[1:].split("."))
                node = self.node(start, "attribute", path, node)
            else:
                return node
            self.deepen()

    def atom(self) -> Node:
        if self.next.kind == "end" or (
            self.next.kind == "symbol" and self.next.text not in "([{"
        ):
            self.refuse("a name or a number is missing.")
        kind, text, start, _ = self.take()
        if kind == "quoted":
            return self.node(start, "column", text[1:-1])
        if kind in ("number", "text"):
            return self.node(start, "constant", self.literal(kind, text))
        if kind == "name":
            if text in _CONSTANTS or text in _EMPTY:
                return self.node(start, "constant", _CONSTANTS.get(text))
            return self.node(start, "name", text)
        if text == "{":
            return self.node(start, "dict", None, *self.until("}", self.entry))
        items = self.until(")" if text == "(" else "]", lambda: [self.expression()])
        is_group = text == "(" and len(items) == 1
        is_group &= self.tokens[self.place - 2].text != ","
        return self.node(start, "group" if is_group else "list", None, *items)

    def literal(self, kind: str, text: str) -> Any:
        if kind == "number":
            digits = text.removesuffix("L")
            return (
                int(digits) if digits.isdigit() and len(digits) < 16 else float(digits)
            )
        try:
            # Python keeps the backslash of an unknown escape too, but warns.
            return ast.literal_eval(_ESCAPE.sub(lambda m: m[1] or f"\\{m[0]}", text))
        except (SyntaxError, ValueError):
            self.refuse(f"the text {text} has a broken escape. Double the backslash.")

    def until(self, closer: str, read: Callable[[], list[Node]]) -> list[Node]:
        """Comma-separated pieces, up to a closing bracket."""
        pieces = []
        while not self.accept(closer):
            pieces += read()
            if not self.accept(","):
                self.expect(closer)
                break
        return pieces

    def entry(self) -> list[Node]:
        key = self.expression(_BINDING[":"])
        self.expect(":")
        return [key, self.expression()]

    def argument(self) -> list[Node]:
        name = self.next
        if name.kind == "name" and self.tokens[self.place + 1].text == "=":
            self.place += 2
            return [self.node(name.start, "keyword", name.text, self.expression())]
        return [self.expression()]
