"""A design's columns written out in the data's own columns, with all that they learned."""

import itertools
import math
import numbers
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ordstat.errors import OrdstatError, UnsupportedError, shown
from ordstat.formula.by_cut import without_shape
from ordstat.formula.coding import Coding
from ordstat.formula.design import Recipe
from ordstat.formula.evaluation import Evaluator
from ordstat.formula.factors import NA_LEVEL, Cut, Factor
from ordstat.formula.restricted_splines import RestrictedSpline
from ordstat.formula.smooths import Smooth
from ordstat.formula.splines import BSpline, NaturalSpline
from ordstat.formula.syntax import Node
from ordstat.formula.transforms import Poly, Scale
from ordstat.formula.vocabulary import builtin_name
from ordstat.system.arrays import Floats

Expansion: TypeAlias = dict[tuple[str, ...], float]
"""A sum of products of expressions, with the multiplier of each. The empty product is 1."""
_ROUNDING = 1e-11
_PLAIN_NAME = re.compile(r"[^\W\d_]\w*")


def weighted_sum(weights: Iterable[float], parts: Iterable[Expansion]) -> Expansion:
    """Add up the parts, and leave out whatever cancels."""
    terms: dict[tuple[str, ...], list[float]] = {}
    for weight, part in zip(weights, parts, strict=True):
        for product, multiplier in part.items() if weight else ():
            terms.setdefault(product, []).append(weight * multiplier)
    return {
        product: float(sum(each))
        for product, each in terms.items()
        if abs(sum(each)) > _ROUNDING * sum(map(abs, each))
    }


def product_of(parts: Sequence[Expansion]) -> Expansion:
    choices = list(itertools.product(*(part.items() for part in parts)))
    multipliers = (math.prod(m for _, m in choice) for choice in choices)
    products = (
        tuple(sorted(itertools.chain(*(p for p, _ in choice)))) for choice in choices
    )
    return weighted_sum(multipliers, ({product: 1.0} for product in products))


def _literal(value: Any) -> str:
    """Write a value exactly, since a row may be compared with it."""
    if np.ndim(value):
        return f"c({', '.join(map(_literal, value))})"
    if isinstance(value, bool | np.bool_):
        return str(value).upper()
    if isinstance(value, numbers.Real):
        return repr(float(value) + 0.0).removesuffix(".0").replace("inf", "Inf")
    return shown(str(value).removesuffix(" 00:00:00"))


def _less(text: str, value: float) -> str:
    sign = "-" if value > 0 else "+"
    return f"{text} {sign} {abs(value):.15g}" if value else text


@dataclass
class Writer:
    """Writes a recipe's variables in R's syntax."""

    recipe: Recipe
    ranges: Mapping[str, tuple[float, float]]
    """Those of the numeric columns, as far as they are known."""
    sizes: dict[str, float] = field(default_factory=dict)
    """About how large each expression can be."""
    functions: dict[str, None] = field(default_factory=dict)
    """The user's own functions that the expressions call."""
    places: dict[str, int] = field(default_factory=dict)
    """The order in which the expressions arose."""

    def in_order(self, expansion: Expansion) -> list[tuple[str, float]]:
        """List the terms as text with their multipliers, in the order of the formula."""

        def places(product: tuple[str, ...]) -> list[int]:
            return sorted(
                self.places.setdefault(each, len(self.places)) for each in product
            )

        products = sorted(expansion, key=lambda each: (len(each), places(each)))
        return [
            (
                " * ".join(sorted(each, key=self.places.__getitem__)) or "1",
                expansion[each],
            )
            for each in products
        ]

    def largest(self, expansion: Expansion) -> float:
        """Return about how large any one term can be. The digits must survive its cancelling."""
        terms = expansion.items()
        sizes = (
            abs(m) * math.prod(self.sizes.get(each, 1) for each in p) for p, m in terms
        )
        return max(sizes, default=0)

    def _ends(self, node: Node) -> Floats:
        """Return a number's values where its columns are at their ends, or else 1."""
        if not self.ranges.keys() >= set(node.columns):
            return np.ones(1)
        columns = {
            name: pd.Series(self.ranges[name], name=name) for name in node.columns
        }
        try:
            values = Evaluator(
                columns, self.recipe.formula, self.recipe.memory
            ).variable(node)
        except OrdstatError:
            # The ranges are rounded outwards, perhaps beyond the expression's domain.
            return np.ones(1)
        return np.asarray(
            np.nan_to_num(values.to_numpy(float), nan=1, posinf=1, neginf=1)
        )

    def _measured(self, node: Node) -> tuple[str, Floats]:
        """Return a number's text and its `_ends`, and note its size."""
        text, ends = self.text(node), self._ends(node)
        self.sizes[text] = float(abs(ends).max())
        return text, ends

    def _combined(self, weights: Floats, parts: Sequence[Expansion]) -> list[Expansion]:
        for text in itertools.chain(*itertools.chain(*parts)):
            self.places.setdefault(text, len(self.places))
        return [weighted_sum(column, parts) for column in weights.T]

    def columns(self, terms: Iterable[Sequence[Coding]]) -> list[Expansion]:
        """Write out the terms' columns, in the order of the design."""
        columns: list[Expansion] = []
        for term in terms:
            variables = [self._coded(coding) for coding in term][::-1]
            columns += map(product_of, itertools.product(*variables))
        return columns

    def _coded(self, coding: Coding) -> list[Expansion]:
        node = without_shape(coding.variable)
        if coding.contrast is not None:
            levels = self.recipe.levels[coding.variable]
            flags: list[Expansion] = [
                {(f"({self._is(node, level)})",): 1.0} for level in levels
            ]
            return self._combined(coding.contrast, flags)
        transform = self.recipe.memory.transforms.get(node)
        if isinstance(transform, Scale):
            x, spread = self._measured(self._argument(node))[0], transform.spread
            return self._combined(
                np.eye(1), [{(x,): 1 / spread, (): -transform.centre / spread}]
            )
        if isinstance(transform, Smooth) and transform.levels:
            return self._by_level(self._argument(node), transform)
        if transform is not None:
            return self._curve(node, transform)
        if len(coding.suffixes) > 1:
            raise _cannot_write(node)
        return self._combined(np.eye(1), [{(self._measured(node)[0],): 1.0}])

    def _by_level(self, factor: Node, smooth: Smooth) -> list[Expansion]:
        flags: list[Expansion] = [
            {(f"({self._is(factor, level)})",): 1.0} for level in smooth.levels[1:]
        ]
        heights = smooth(pd.Series(smooth.levels))
        steps = np.vstack([heights[0], heights[1:] - heights[0]])
        return self._combined(steps, [{(): 1.0}, *flags])

    def _argument(self, call: Node) -> Node:
        return self._evaluator.by_row_arguments(call)[0]

    @property
    def _evaluator(self) -> Evaluator:
        return Evaluator({}, self.recipe.formula, self.recipe.memory)

    def _is(self, node: Node, level: Any) -> str:
        """Write the condition under which a factor has this level."""
        transform = self.recipe.memory.transforms.get(node)
        if isinstance(transform, Cut):
            return _between_breaks(self.text(self._argument(node)), transform, level)
        if isinstance(transform, Factor) and builtin_name(node) != "interaction":
            pairs = zip(transform.levels, transform.labels, strict=True)
            sources = (source for source, label in pairs if label == level)
            inner = self._argument(node)
            text = " | ".join(self._is(inner, each) for each in sources)
            if NA_LEVEL in transform.levels and level != NA_LEVEL:
                return f"!is.na({self.text(inner)}) & ({text})"
            return text
        text = self.text(node)
        if level == NA_LEVEL:
            return f"is.na({text})"
        if level is True and node.kind != "column":
            return text.removeprefix("(")[:-1] if builtin_name(node) == "I" else text
        return f"{text} == {_literal(level)}"

    def text(self, node: Node) -> str:
        """Write an expression that can be multiplied, with numbers for all that was learned."""
        text = self._substituted(node)
        return f"({text})" if node.kind in ("sum", "operator") else text

    def _substituted(self, node: Node) -> str:
        memory, name = self.recipe.memory, builtin_name(node)
        transform = memory.transforms.get(node)
        if node.kind == "column":
            return (
                node.value if _PLAIN_NAME.fullmatch(node.value) else f"`{node.value}`"
            )
        if node in memory.statistics:
            return _signed(_literal(memory.statistics[node]))
        if node.kind != "keyword" and not node.columns and _has_external(node):
            value = self._evaluator.setting(node)
            if not (callable(value) or hasattr(value, "__spec__")):
                return _signed(_literal(value))
            if node.kind == "external" and callable(value):
                self.functions[node.text] = None
            return node.text
        if isinstance(transform, Scale):
            centred = _less(self.text(self._argument(node)), transform.centre)
            return f"(({centred}) / {transform.spread:.15g})"
        if name in ("as.numeric", "as.integer") and (codes := self._codes(node)):
            return codes
        if transform is not None and name != "interaction":
            raise _cannot_write(node)
        written, rest = "", node.text
        for child in node.children:
            split = rest.rpartition if node.kind == "keyword" else rest.partition
            before, _, rest = split(child.text)
            written += before + self._substituted(child)
        return (written + rest).removeprefix("I") if name == "I" else written + rest

    def _codes(self, call: Node) -> str:
        """Write ``as.numeric`` of a factor, whose codes follow the order of its levels."""
        factor = self._argument(call)
        transform = self.recipe.memory.transforms.get(factor)
        dtype = self.recipe.dtypes[factor.value] if factor.kind == "column" else None
        levels: Iterable[Any] = ()
        if isinstance(transform, Factor | Cut):
            levels = dict.fromkeys(transform.labels)
        elif isinstance(dtype, pd.CategoricalDtype):
            levels = dtype.categories
        terms = [
            f"{i} * ({self._is(factor, v)})" for i, v in enumerate(levels, start=1)
        ]
        return f"({' + '.join(terms)})" if terms else ""

    def _curve(self, node: Node, transform: Any) -> list[Expansion]:
        """Write a basis in powers of x, and of how far x lies past each knot."""
        x, reached = self._measured(self._argument(node))
        if isinstance(transform, Poly) and transform.raw:
            raw: list[Expansion] = [
                {(_power(x, p + 1),): 1.0} for p in range(transform.degree)
            ]
            self.sizes |= {
                _power(x, p + 1): self.sizes[x] ** (p + 1) for p in range(len(raw))
            }
            return self._combined(np.eye(len(raw)), raw)
        ends, degree, kinks = _pieces_of(node, transform)
        origin, unit = float(ends[0]), float(np.ptp(ends))
        stops = [origin - unit / 8, *ends, ends[-1] + unit / 8]
        spans = (
            np.linspace(*pair, degree + 4)[1:-1] for pair in itertools.pairwise(stops)
        )
        grid = np.concatenate(list(spans))
        if isinstance(transform, Poly):
            origin = transform.centre
        powers = [((grid - origin) / unit) ** p for p in range(degree + 1)]
        powers += [(grid >= knot) * ((grid - knot) / unit) ** p for knot, p in kinks]
        parts: list[Expansion] = [{(): 1.0}]
        if degree:
            parts.append({(x,): 1 / unit, (): -origin / unit})
        shifted = f"({_less(x, origin)})" if origin else x
        parts += ({(_power(shifted, p),): unit**-p} for p in range(2, degree + 1))
        parts += ({(_past(x, knot, p),): unit**-p} for knot, p in kinks)
        span = max(float(np.ptp(reached)), unit)
        self.sizes |= {_power(shifted, p): span**p for p in range(2, degree + 1)}
        self.sizes |= {_past(x, knot, p): span**p for knot, p in kinks}
        basis = np.asarray(transform(pd.Series(grid)))
        weights = self._solved(
            node, np.column_stack(powers), basis.reshape(len(grid), -1)
        )
        return self._combined(weights, parts)

    def _solved(self, node: Node, powers: Floats, basis: Floats) -> Floats:
        weights = np.linalg.lstsq(powers, basis, rcond=None)[0]
        sizes = abs(basis).max(axis=0)
        weights[abs(weights) < _ROUNDING * sizes] = 0
        if (abs(powers @ weights - basis) > 1e-6 * sizes).any():
            raise _cannot_write(node)
        return weights


def _pieces_of(
    node: Node, transform: Any
) -> tuple[Floats, int, list[tuple[float, int]]]:
    """Return the ends of a curve's pieces, the degree of the first, and each later power."""
    if isinstance(transform, Poly):
        spread = transform.norms[1]
        return transform.centre + spread * np.array([-2, 2]), transform.degree, []
    if isinstance(transform, BSpline):
        degree = transform.degree
        inner = transform.knots[degree + 1 : -degree - 1]
        return np.unique(transform.knots), degree, _kinks(inner, degree)
    if isinstance(transform, NaturalSpline):
        return np.unique(transform.knots), 1, _kinks(transform.knots[3:-3], 3)
    if isinstance(transform, RestrictedSpline | Smooth):
        return transform.knots, 1, _kinks(transform.knots, 3)
    raise _cannot_write(node)


def _kinks(knots: Floats, degree: int) -> list[tuple[float, int]]:
    """A knot that is repeated lets lower derivatives jump too."""
    return [
        (knot, degree - repeat)
        for knot, count in Counter(knots.tolist()).items()
        for repeat in range(min(count, degree + 1))
    ]


def _power(text: str, power: int) -> str:
    return text if power == 1 else f"{text}^{power}"


def _past(x: str, knot: float, power: int) -> str:
    if not power:
        return f"({x} >= {_literal(knot)})"
    return _power(f"pmax({_less(x, knot)}, 0)", power)


def _signed(text: str) -> str:
    return f"({text})" if text.startswith("-") else text


def _between_breaks(x: str, cut: Cut, label: Any) -> str:
    place, breaks = cut.labels.index(label), list(map(_literal, cut.breaks))
    above, below = (">", "<=") if cut.right else (">=", "<")
    ends = [f"{x} {above} {breaks[place]}"] if place else []
    if place < len(cut.labels) - 1:
        ends.append(f"{x} {below} {breaks[place + 1]}")
    return " & ".join(ends) or "TRUE"


def _has_external(node: Node) -> bool:
    return any(part.kind == "external" for part in node.walk())


def _cannot_write(node: Node) -> UnsupportedError:
    return UnsupportedError(
        f"{node.text} cannot be written out as an equation. Use rcs(), ns(), bs() or poly() "
        "with a few knots as a term of its own, or compute the column before you fit."
    )
