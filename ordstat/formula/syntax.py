"""Reading a formula into a tree, with R's precedence and both languages' spellings.

Patsy hands what is inside a call to Python, where ``^``, ``|`` and ``&`` quietly
mean something else than in R. So the whole text is parsed here instead.
"""

import ast
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NoReturn

from ordstat.errors import FormulaError, shown

_MAX_DEPTH = 60
_TOKEN = re.compile(
    r"""(?P<space>\s+)
      | (?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?L?(?![\w.]))
      | (?P<name>(?:splines::|MASS::)?
            (?:[^\W\d]|\.(?!\d))[\w.\u0300-\u036f\u0900-\u0dff\u0e31-\u0e4e]*)
      | (?P<quoted>`[^`]+`)
      | (?P<text>"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')
      | (?P<symbol>%in%|%%|%/%|%[*\w]%|\*\*|//|&&|\|\||[<>=!]=|[-+*/^:~|&!<>=%,()\[\]{}])
      | (?P<stray>.)
      | (?P<end>\Z)
    """,
    re.VERBOSE,
)
_QUOTING = re.compile(
    r"""`([^`]+)`|\bQ\(\s*(?:"([^"]*)"|'([^']*)')\s*\)|"[^"]*"|'[^']*'"""
)
_ESCAPE = re.compile(r"""(\\[\\'"abfnrtv0-7xNuU])|\\.""")
_SYNONYMS = {"**": "^", "&&": "&", "||": "|", "and": "&", "or": "|", "in": "%in%"}
_TRUTHS = {"TRUE": True, "True": True, "FALSE": False, "False": False}
_CONSTANTS = {**_TRUTHS, "NULL": None, "None": None}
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

    Looking names up adds the kinds ``builtin`` and ``external``. While terms are expanded,
    a node of the kind ``random`` holds a random term.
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
        if self.kind == "column":
            return [self.value]
        return list(dict.fromkeys(n.value for n in self.walk() if n.kind == "column"))

    @property
    def has_settings(self) -> bool:
        """Whether the user wrote values into it, as in ``factor(y, levels=c(...))``."""
        return any(
            node.kind in ("external", "constant") and not isinstance(node.value, bool)
            for node in self.walk()
        )

    @property
    def label(self) -> str:
        return without_quoting(self.text)


def without_quoting(text: str) -> str:
    """Return formula text for print, with `a b` and Q("a b") as plain a b."""
    return _QUOTING.sub(lambda match: match[match.lastindex or 0] or match[0], text)


def on_one_line(text: str) -> str:
    """Return formula text with single spaces, except within quotes and backticks."""
    tokens = _TOKEN.finditer(text.strip())
    return "".join(" " if each.lastgroup == "space" else each[0] for each in tokens)


def names_in(text: str) -> set[str]:
    """Return the bare names in formula text. A dotted name also gives its first part."""
    names = {token[0] for token in _TOKEN.finditer(text) if token.lastgroup == "name"}
    return names | {name.partition(".")[0] for name in names}


def column_node(name: str) -> Node:
    """Make a column's node, quoted if a formula could not hold its bare name."""
    is_bare = re.fullmatch(r"[^\W\d][\w.]*", name) and name not in _CONSTANTS
    quoted = f"Q({name!r})" if "`" in name or not name else f"`{name}`"
    return Node("column", name, text=name if is_bare else quoted)


def parse(formula: object) -> tuple[Node | None, Node]:
    """Return the two sides of a formula; the left may be absent."""
    if not isinstance(formula, str):
        raise FormulaError(
            'The formula comes first and is text, such as "y ~ x + z", not a '
            f"{type(formula).__name__}."
        )
    return _Parser(formula).sides()


def _stray_character(character: str) -> str:
    if character in "`\"'":
        return f"the quote {character} is never closed."
    if character == "$":
        return "$ is not supported. Name the column alone, and pass its table as data."
    return f"{shown(character)} cannot stand here. Put an unusual name in `backticks`."


class _Parser:
    """Precedence climbing over the tokens of one formula."""

    def __init__(self, formula: str) -> None:
        self.formula = formula
        self.tokens = [t for t in _TOKEN.finditer(formula) if t.lastgroup != "space"]
        self.place = 0
        self.depth = 0

    def sides(self) -> tuple[Node | None, Node]:
        for place, token in enumerate(self.tokens):
            if token.lastgroup == "stray":
                self.place = place
                self.refuse(_stray_character(self.text))
        if not any(token[0] == "~" for token in self.tokens):
            self.refuse('it has no ~. Write "response ~ predictors".')
        left = None if self.text == "~" else self.expression()
        self.expect("~")
        right = self.expression()
        self.expect("")
        return left, right

    @property
    def text(self) -> str:
        """The text of the next token."""
        return self.tokens[self.place][0]

    @property
    def kind(self) -> str | None:
        return self.tokens[self.place].lastgroup

    @property
    def start(self) -> int:
        return self.tokens[self.place].start()

    def take(self) -> str:
        self.place += 1
        return self.tokens[self.place - 1][0]

    def accept(self, text: str) -> bool:
        if self.text != text:
            return False
        self.place += 1
        return True

    def expect(self, text: str) -> None:
        if self.accept(text):
            return
        if self.kind == "end":
            self.refuse(f"a {text} is missing.")
        if self.text in ("if", "for", "not", "is"):
            self.refuse(
                f"Python's {self.text} does not work on columns. Use ifelse(), "
                "or a function of your own."
            )
        if self.kind != "symbol":
            self.refuse(
                f"an operator is missing before {self.text}. Join terms with +, "
                "and put a name with spaces in `backticks`."
            )
        self.refuse(f"{self.text} is not supported here.")

    def refuse(self, problem: str) -> NoReturn:
        first = max(0, self.start - 50)
        excerpt = re.sub(r"\s", " ", self.formula[first : self.start + 30])
        pointer = " " * (self.start - first) + "^"
        raise FormulaError(
            f"Cannot read the formula: {problem}\n    {excerpt}\n    {pointer}"
        )

    def node(self, start: int, kind: str, value: Any, *children: Node) -> Node:
        text = self.formula[start : self.tokens[self.place - 1].end()]
        one_line = on_one_line(text) if "\n" in text else text
        return Node(kind, value, children, one_line)

    def deepen(self) -> None:
        self.depth += 1
        if self.depth > _MAX_DEPTH:
            self.refuse(f"it nests more than {_MAX_DEPTH} deep. Simplify it.")

    def expression(self, floor: int = 0) -> Node:
        """Read up to the first operator that binds no tighter than `floor`."""
        start, depth = self.start, self.depth
        self.deepen()
        left = self.operand()
        while _BINDING.get(symbol := _SYNONYMS.get(self.text, self.text), 0) > floor:
            self.deepen()
            if _BINDING[symbol] == _SUM:
                left = self.sum(start, left)
                continue
            follows_comparison = left.kind == "operator" and left.value in COMPARISONS
            if symbol in COMPARISONS and follows_comparison:
                self.refuse("comparisons cannot be chained. Join two of them with &.")
            self.take()
            right = self.expression(_SIGN if symbol == "^" else _BINDING[symbol])
            left = self.node(start, "operator", symbol, left, right)
        self.depth = depth
        return left

    def sum(self, start: int, first: Node) -> Node:
        # Flat, so that thousands of predictors do not make a deep tree.
        signs, summands = ["+"], [first]
        while self.text in ("+", "-"):
            signs.append(self.take())
            summands.append(self.expression(_SUM))
        return self.node(start, "sum", tuple(signs), *summands)

    def operand(self) -> Node:
        start = self.start
        after = self.tokens[min(self.place + 1, len(self.tokens) - 1)]
        has_operand = after.lastgroup not in ("symbol", "end") or after[0] == "("
        if self.text in _PREFIX_BINDING or (self.text == "not" and has_operand):
            symbol = self.take().replace("not", "!")
            inner = self.expression(_PREFIX_BINDING[symbol])
            return self.node(start, "operator", symbol, inner)
        node = self.atom()
        while True:
            if self.accept("("):
                arguments = self.until(")", self.argument)
                node = self.node(start, "call", None, node, *arguments)
            elif self.accept("["):
                key = self.expression()
                self.expect("]")
                node = self.node(start, "item", None, node, key)
            elif self.kind == "name" and re.match(r"\.\w", self.text):
                path = tuple(self.take()[1:].split("."))
                node = self.node(start, "attribute", path, node)
            else:
                return node
            self.deepen()

    def atom(self) -> Node:
        kind, start = self.kind, self.start
        if kind == "end" or (kind == "symbol" and self.text not in "([{"):
            self.refuse("a name or a number is missing.")
        text = self.take()
        if kind == "quoted":
            return self.node(start, "column", text[1:-1])
        if kind in ("number", "text") or text in _CONSTANTS:
            return self.node(start, "constant", self.literal(kind, text))
        if kind == "name":
            return self.node(start, "name", text)
        if text == "{":
            return self.node(start, "dict", None, *self.until("}", self.entry))
        items = self.until(")" if text == "(" else "]", lambda: [self.expression()])
        has_last_comma = self.tokens[self.place - 2][0] == ","
        is_group = text == "(" and len(items) == 1 and not has_last_comma
        return self.node(start, "group" if is_group else "list", None, *items)

    def literal(self, kind: str | None, text: str) -> Any:
        if kind == "name":
            return _CONSTANTS[text]
        if kind == "number":
            text = text.removesuffix("L")
            return int(text) if text.isdigit() and len(text) < 16 else float(text)
        try:
            # Python keeps the backslash of an unknown escape too, but warns.
            return ast.literal_eval(_ESCAPE.sub(lambda m: m[1] or f"\\{m[0]}", text))
        except (SyntaxError, ValueError):
            self.refuse(f"the text {text} has a broken escape. Double the backslash.")

    def until(self, closer: str, read: Callable[[], list[Node]]) -> list[Node]:
        """Read comma-separated pieces, up to a closing bracket."""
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
        start, name = self.start, self.text
        if self.kind == "name" and self.tokens[self.place + 1][0] == "=":
            self.place += 2
            return [self.node(start, "keyword", name, self.expression())]
        return [self.expression()]
