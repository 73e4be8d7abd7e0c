"""The design matrix, and the recipe that builds it again for new rows."""

import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.frames import clean_column
from ordstat.data.spelling import levels_spelt_as
from ordstat.errors import DataError, LimitError
from ordstat.formula.by_cut import is_by_cut, without_shape, without_shapes
from ordstat.formula.checks import (
    check_defined,
    check_factor,
    check_not_time,
    undefined_rows,
)
from ordstat.formula.coding import (
    Coding,
    column_names,
    factor_coding,
    is_wide,
    needs_every_level,
    numeric_coding,
    sparse_columns,
    term_columns,
)
from ordstat.formula.complete_cases import (
    clean_columns,
    conform,
    mask_non_answers,
    rows_with_columns,
    rows_with_values,
    select_rows,
)
from ordstat.formula.curves import check_curves, curves_of
from ordstat.formula.evaluation import Columns, Evaluator, Memory
from ordstat.formula.factors import (
    Contrasted,
    Factor,
    codes_of,
    levels_of,
    without_contrast,
)
from ordstat.formula.groups import NEW_GROUP, GroupDesign, Grouping, learn_groups
from ordstat.formula.matrix import Matrix, Unjoined
from ordstat.formula.nominal_terms import Shape, shape_of
from ordstat.formula.smooths import Smooth
from ordstat.formula.syntax import Node
from ordstat.formula.terms import MAX_COLUMNS, Formula, Term, term_text
from ordstat.formula.vocabulary import builtin_name
from ordstat.system.arrays import Bools, Floats, Ints, runs
from ordstat.system.limits import check_memory

_CELLS_A_CHUNK = 2**20
_SMALLER = "Use fewer terms or fewer rows."


@dataclass(frozen=True)
class FactorColumn:
    """A factor's level in each row, kept so that messages can name levels."""

    levels: tuple[Hashable, ...]
    codes: Ints


@dataclass(frozen=True)
class Steps:
    """The steps by which some rows of a design are reached from their last known rank."""

    design: "Design"
    """Row by row and step by step, the predictors of a move from each of the `states`."""
    counts: Ints
    """Each row's steps. It has none here if its own predictors describe its one step."""
    starts: Ints
    states: Ints

    def among(self, flags: Bools) -> "Steps":
        """Return these as the steps of the flagged rows of a longer design."""
        counts, starts = np.zeros((2, len(flags)), dtype=np.intp)
        counts[flags], starts[flags] = self.counts, self.starts
        return replace(self, counts=counts, starts=starts)

    def take(self, rows: Ints) -> "Steps | None":
        lengths = self.counts * len(self.states)
        firsts, lengths = (lengths.cumsum() - lengths)[rows], lengths[rows]
        if not lengths.any():
            return None
        design = self.design.take(runs(firsts, lengths))
        return Steps(design, self.counts[rows], self.starts[rows], self.states)


@dataclass(frozen=True)
class Design:
    """Predictors as numbers, without an intercept."""

    source: Floats | Unjoined | Matrix
    names: tuple[str, ...]
    offset: Floats | None = None
    factors: Mapping[str, FactorColumn] = field(default_factory=dict)
    nominal: "Design | None" = None
    scale: "Design | None" = None
    random: tuple[GroupDesign, ...] = ()
    shapes: tuple[Shape | None, ...] = ()
    """For nominal columns of which some are in ``by_cut``, the shape of each."""
    observed: pd.DataFrame | None = None
    """The predictors as they are, if some are missing. The columns then have stand-ins."""
    terms: Mapping[Term, range] = field(default_factory=dict)
    """The columns of each term, if a formula made them."""
    curves: Mapping[str, Ints] = field(default_factory=dict)
    """The columns of each smooth curve: its straight line, and then its bends."""
    steps: Steps | None = None
    """If some rows lie several transitions on. Their own columns then have stand-ins."""

    def __len__(self) -> int:
        return len(self.source)

    @cached_property
    def columns(self) -> Matrix:
        if isinstance(self.source, Unjoined):
            return Matrix(self.source.joined())
        return Matrix.of(self.source)

    @property
    def is_wide(self) -> bool:
        """Whether some columns are sparse. `matrix` would write out their zeros."""
        return isinstance(self.source, Matrix) and not self.source.is_dense

    @cached_property
    def matrix(self) -> Floats:
        """The predictors as one array, in which each column is contiguous."""
        if self.is_wide:
            what = "This needs the dummies written out, so the design"
            check_memory(len(self), self.columns.width, what, _SMALLER)
        return self.columns.joined().T

    @property
    def has_no_shape(self) -> Bools:
        """For each column, whether it stands outside any ``by_cut``."""
        shapes = self.shapes or [None] * len(self.names)
        return np.array([shape is None for shape in shapes], dtype=bool)

    @property
    def is_bend(self) -> Bools:
        """For each column, whether it is penalised for roughness."""
        is_bend = np.zeros(len(self.names), dtype=bool)
        for columns in self.curves.values():
            is_bend[columns[1:]] = True
        return is_bend

    def column(self, place: int) -> Floats:
        return self.columns.column(place)

    def copied_columns(self, rows: Ints | None = None) -> Matrix:
        """Return these rows or all, with dense columns that may be overwritten."""
        if isinstance(source := self.source, Unjoined):
            return Matrix((source if rows is None else source.take(rows)).joined())
        if rows is None:
            return self.columns.with_dense(self.columns.dense.copy())
        return self.columns.take(rows)

    def take(self, rows: Ints) -> "Design":
        source = self.source
        if isinstance(source, np.ndarray):
            source = source.T.take(rows, axis=1).T
        else:
            source = source.take(rows)
        offset = None if self.offset is None else self.offset[rows]
        factors = {k: replace(v, codes=v.codes[rows]) for k, v in self.factors.items()}
        nominal = None if self.nominal is None else self.nominal.take(rows)
        scale = None if self.scale is None else self.scale.take(rows)
        random = tuple(each.take(rows) for each in self.random)
        observed = None if self.observed is None else self.observed.iloc[rows]
        return replace(
            self,
            source=source,
            offset=offset,
            factors=factors,
            nominal=nominal,
            scale=scale,
            random=random,
            observed=observed,
            steps=self.steps and self.steps.take(rows),
        )

    def with_each_step(self, change: "Callable[[Design], Design]") -> "Design":
        """Make a change to its columns, and to those of any steps."""
        steps = self.steps and replace(self.steps, design=change(self.steps.design))
        return replace(change(self), steps=steps)

    @property
    def is_one_step(self) -> Bools:
        """For each row, whether its own columns are all that its probabilities depend on."""
        return (
            np.ones(len(self), dtype=bool)
            if self.steps is None
            else self.steps.counts == 0
        )

    def with_nominal_terms(self, terms: Iterable[Term]) -> "Design":
        """Keep only these of its nominal terms, which have no shapes."""
        kept = list(terms)
        return self.with_each_step(lambda design: design._with_nominal_terms(kept))

    def _with_nominal_terms(self, terms: Iterable[Term]) -> "Design":
        nominal, spans = self.part("nominal"), {}
        columns: list[int] = []
        for term in terms:
            first = len(columns)
            columns += nominal.terms[term]
            spans[term] = range(first, len(columns))
        names = tuple(nominal.names[column] for column in columns)
        kept = Design(nominal.matrix[:, columns], names, terms=spans)
        return replace(self, nominal=kept if columns else None)

    def for_new_groups(self) -> "Design":
        """Return the same rows, as if nothing were known of their groups."""
        if not self.random:
            return self
        codes = np.full(len(self), NEW_GROUP)
        return replace(self, random=tuple(replace(g, codes=codes) for g in self.random))

    @property
    def parts(self) -> dict[str, "Design"]:
        every = {"location": self, "nominal": self.nominal, "scale": self.scale}
        return {name: part for name, part in every.items() if part is not None}

    @property
    def bare(self) -> "Design":
        """A design with as many rows, and no columns."""
        return Design(np.empty((len(self), 0)), ())

    def part(self, name: str) -> "Design":
        """Return one of the `parts`, or a design without columns if there is no such part."""
        part = self.parts.get(name)
        return self.bare if part is None else part

    def names_of(self, part: str) -> tuple[str, ...]:
        return self.parts[part].names

    def chunks(self, width: int) -> Iterator[tuple[slice, "Design"]]:
        """Yield runs of rows, short enough for work that takes `width` numbers a row."""
        if self.is_wide:  # the work may write out their dummies
            width = max(width, self.columns.width)
        if self.steps:
            width *= 1 + len(self.steps.design) // len(self)
        step = max(_CELLS_A_CHUNK // max(width, 1), 1)
        for first in range(0, len(self), step):
            stop = min(first + step, len(self))
            chunk = self if step >= len(self) else self.take(np.arange(first, stop))
            yield slice(first, stop), chunk


@dataclass(frozen=True)
class Recipe:
    """All that a formula learned. Unlike patsy's own record of a design, it pickles."""

    formula: Formula
    dtypes: Mapping[str, Any]
    memory: Memory
    levels: Mapping[Node, tuple[Hashable, ...]]
    codings: Mapping[str, tuple[tuple[Coding, ...], ...]]
    """For each term of each part, how each of its variables enters."""
    groupings: tuple[Grouping, ...] = ()

    def names_of(self, part: str, *, for_print: bool = False) -> tuple[str, ...]:
        blocks = (column_names(t, for_print=for_print) for t in self.codings[part])
        return tuple(name for block in blocks for name in block)

    def columns_by_term(self, part: str) -> dict[Term, range]:
        widths = (math.prod(len(c.suffixes) for c in t) for t in self.codings[part])
        ends = itertools.pairwise(itertools.accumulate(widths, initial=0))
        ranges = itertools.starmap(range, ends)
        return dict(zip(self.formula.parts[part], ranges, strict=True))

    def with_nominal_terms(self, terms: Sequence[Term]) -> "Recipe":
        """Keep only these of its nominal terms, among which is any term inside one."""
        pairs = zip(self.formula.nominal, self.codings["nominal"], strict=True)
        codings = {**self.codings, "nominal": tuple(c for t, c in pairs if t in terms)}
        formula = replace(self.formula, nominal=tuple(terms), chooses_nominal=False)
        return replace(self, formula=formula, codings=codings)

    @cached_property
    def shapes(self) -> tuple[Shape | None, ...]:
        """The shape of each nominal column, or nothing if none has one."""
        shapes: list[Shape | None] = []
        for term, columns in self.columns_by_term("nominal").items():
            shapes += [shape_of(term, self.formula)] * len(columns)
        return tuple(shapes) if any(shapes) else ()

    @cached_property
    def curves(self) -> dict[str, Ints]:
        """The columns of each smooth curve, by its name."""
        if not self.formula.smooths:
            return {}
        spans = self.columns_by_term("location").values()
        by_term = map(curves_of, self.codings["location"], spans)
        return {name: each for curves in by_term for name, each in curves.items()}

    @property
    def levels_of_columns(self) -> dict[str, tuple[Hashable, ...]]:
        """The values of each column that is a factor, or that a call makes one of."""
        factors = (
            (without_shape(node), values) for node, values in self.levels.items()
        )
        levels = {
            node.value: values for node, values in factors if node.kind == "column"
        }
        for call, transform in self.memory.transforms.items():
            if isinstance(transform, Factor) and call.children[1].kind == "column":
                values = *transform.levels, *transform.excluded
                if builtin_name(call) != "interaction":
                    levels.setdefault(call.children[1].value, values)
            elif isinstance(transform, Smooth) and transform.levels:
                factor = call.children[1]
                if factor.kind == "column":
                    levels.setdefault(factor.value, transform.levels)
        return levels

    def reference_levels(self) -> dict[str, Hashable]:
        """Return the level that each treatment-coded factor is compared with."""
        return {
            without_shape(coding.variable).label: self.levels[coding.variable][row]
            for term in itertools.chain(*self.codings.values())
            for coding in term
            if coding.contrast is not None and coding.suffixes[0].startswith("[T.")
            for row in np.flatnonzero(~coding.contrast.any(axis=1))
        }

    def columns_in(self, data: pd.DataFrame) -> Columns:
        """Return the predictors of new data, spelt as in training and without non-answers."""
        columns = self._spelt_as_trained(clean_columns(data, self.dtypes))
        return mask_non_answers(columns, self.formula.non_answers)

    def apply(self, data: pd.DataFrame) -> tuple[Bools, Design]:
        """Flag the rows of new data that give every term a value, and build their design."""
        columns = self.columns_in(data)
        formula, nodes = self.formula, self.formula.computed
        rows = rows_with_columns(formula, nodes, columns, len(data))
        rows = rows_with_values(
            formula, nodes, columns, rows, memory=self.memory, dtypes=self.dtypes
        )
        if not rows.any():
            names = self.names_of("location")
            return rows, Design(np.empty((0, len(names))), names)
        columns = conform(select_rows(columns, rows), self.dtypes)
        evaluator = Evaluator(columns, self.formula, self.memory)
        index = data.index[rows]
        variables = _evaluate(self.formula, evaluator, index)
        groups = [grouping.codes_in(data)[rows] for grouping in self.groupings]
        return rows, self.assemble(variables, len(index), groups)

    def _spelt_as_trained(self, columns: Columns) -> Columns:
        """Respell the levels, so that every term of ``g + I(g == "a")`` sees one letter case."""
        respelt = {
            name: clean_column(levels_spelt_as(columns[name], levels))
            for name, levels in self.levels_of_columns.items()
            if name in columns
        }
        return {**columns, **respelt}

    def assemble(
        self, variables: Mapping[Node, Any], n_rows: int, groups: Sequence[Ints]
    ) -> Design:
        values = {node: self.as_array(node, variables[node]) for node in variables}
        offsets = [values[offset][:, 0] for offset in self.formula.offsets]
        nominal, scale = (
            self._part(part, values, n_rows) if self.codings[part] else None
            for part in ("nominal", "scale")
        )
        location = self._part("location", values, n_rows)
        offset = np.sum(offsets, axis=0) if offsets else None
        factors = {n.text: FactorColumn(lv, values[n]) for n, lv in self.levels.items()}
        random = tuple(
            GroupDesign(grouping, codes, _random_columns(grouping, values, n_rows))
            for grouping, codes in zip(self.groupings, groups, strict=True)
        )
        return replace(
            location,
            offset=offset,
            factors=factors,
            nominal=nominal,
            scale=scale,
            random=random,
            curves=self.curves,
        )

    def _part(self, part: str, values: Mapping[Node, Any], n_rows: int) -> Design:
        names, terms = self.names_of(part), self.codings[part]
        wide = [part == "location" and is_wide(codings, n_rows) for codings in terms]
        n_sparse = sum(
            len(column_names(term)) for term in itertools.compress(terms, wide)
        )
        check_memory(n_rows, len(names) - n_sparse, "The design", _SMALLER)
        blocks = (
            (sparse_columns if is_sparse else term_columns)(codings, values)
            for codings, is_sparse in zip(terms, wide, strict=True)
        )
        spans = self.columns_by_term(part)
        if n_sparse:
            return Design(Matrix.beside(list(blocks)), names, terms=spans)
        columns = tuple(np.ascontiguousarray(c) for block in blocks for c in block.T)
        source = Unjoined(columns) if columns else np.empty((n_rows, 0))
        shapes = self.shapes if part == "nominal" else ()
        return Design(source, names, shapes=shapes, terms=spans)

    def as_array(self, node: Node, value: Any) -> Any:
        """Return a factor's codes, or another variable's matrix."""
        if node in self.levels:
            return codes_of(without_contrast(value), self.levels[node], node.text)
        return value.to_numpy(dtype=np.float64).reshape(len(value), -1)


def learn_design(
    formula: Formula,
    columns: Columns,
    index: "pd.Index[Any]",
    weights: Floats,
    *,
    check: bool = False,
    known: Memory | None = None,
) -> tuple[Recipe, Design]:
    """Build the design of all rows, learning transforms from those of positive weight.

    What is `known` already is not learned again.
    """
    groups = {
        names: learn_groups(names, columns)
        for names in dict.fromkeys(term.group for term in formula.random)
    }
    columns = {name: columns[name] for name in formula.predictor_columns}
    memory = known or Memory()
    variables = _evaluate(formula, Evaluator(columns, formula, memory, weights), index)
    levels = {}
    for node in formula.variables:
        values = without_contrast(variables[node])
        if isinstance(values, pd.Series) and values.dtype != np.float64:
            is_repeat = is_by_cut(node) and without_shape(node) in levels
            if check and not is_repeat:
                n_cases = max(weights.sum(), len(weights))
                check_factor(without_shape(node), values, n_cases)
            levels[node] = levels_of(values)
    dtypes = {name: column.dtype for name, column in columns.items()}
    codings = {
        part: _codings(formula, terms, variables, levels)
        for part, terms in formula.parts.items()
    }
    groupings = []
    for names, (labels, _) in groups.items():
        its_terms = tuple(term for term in formula.random if term.group == names)
        coded = (
            _codings(formula, t.slopes, variables, levels, t.has_intercept)
            for t in its_terms
        )
        groupings.append(Grouping(its_terms, tuple(coded), labels))
    recipe = Recipe(formula, dtypes, memory, levels, codings, tuple(groupings))
    if check and formula.smooths:
        values = {node: recipe.as_array(node, variables[node]) for node in variables}
        check_curves(codings["location"], memory, values)
    codes = [codes for _, codes in groups.values()]
    return recipe, recipe.assemble(variables, len(weights), codes)


def _random_columns(
    grouping: Grouping, values: Mapping[Node, Any], n_rows: int
) -> Floats:
    check_memory(n_rows, len(grouping.names), grouping.text, "Use fewer slopes.")
    blocks: list[Floats] = []
    for term, slopes in zip(grouping.terms, grouping.codings, strict=True):
        if term.has_intercept:
            blocks.append(np.ones((n_rows, 1)))
        blocks += [term_columns(codings, values) for codings in slopes]
    return np.hstack(blocks)


def _evaluate(
    formula: Formula, evaluator: Evaluator, index: "pd.Index[Any]"
) -> dict[Node, Any]:
    variables = {node: evaluator.variable(node) for node in formula.variables}
    for offset in formula.offsets:
        value = variables[offset] = evaluator.variable(offset.children[1])
        if not isinstance(value, pd.Series) or value.dtype.kind not in "fb":
            raise DataError(f"{offset.text} must be one column of numbers. Convert it.")
    for node, value in variables.items():
        values = without_contrast(value)
        check_not_time(node, values)
        if node.kind != "column":
            check_defined(node, undefined_rows(values), evaluator.columns, index)
    return variables


def _codings(
    formula: Formula,
    terms: tuple[Term, ...],
    variables: Mapping[Node, Any],
    levels: Mapping[Node, tuple[Hashable, ...]],
    has_intercept: bool = True,
) -> tuple[tuple[Coding, ...], ...]:
    # As in R, the first factor stands in for an absent intercept.
    factors = (term for term in terms if len(term) == 1 and term[0] in levels)
    stand_in = None if has_intercept else next(factors, None)
    shapes = [shape_of(term, formula) for term in terms]
    plain = [without_shapes(term) for term in terms]

    def coding(node: Node, place: int) -> Coding:
        value = variables[node]
        if node not in levels:
            return numeric_coding(node, value.shape[1] if value.ndim == 2 else 1)
        contrast = value.contrast if isinstance(value, Contrasted) else None
        # A term with another shape does not give the rest of this one its effect.
        earlier = [plain[i] for i in range(place) if shapes[i] in (None, shapes[place])]
        every_level = needs_every_level(without_shape(node), plain[place], earlier)
        every_level = every_level or terms[place] == stand_in
        return factor_coding(node, levels[node], contrast, every_level=every_level)

    codings = []
    width = 0
    for place, term in enumerate(terms):
        codings.append(tuple(coding(node, place) for node in term))
        width += math.prod(len(c.suffixes) for c in codings[-1])
        if width > MAX_COLUMNS:
            raise LimitError(
                f"With {term_text(term)} the design reaches "
                f"{width:,} columns; the limit is {MAX_COLUMNS:,}. Drop the term, or "
                "merge levels."
            )
    return tuple(codings)
