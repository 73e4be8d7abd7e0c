"""A model's parameters as blocks of columns, each with a constraint across the thresholds.

The constraint is minus ones for a slope, the identity for a nominal effect, a basis for tied
thresholds, and minus its shape for a shaped effect. A block may also have a penalty.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Literal

import numpy as np
from scipy import linalg

from ordstat.data.ranks.levels import cut_names
from ordstat.errors import AliasingWarning, FormulaError, counted, listed, option
from ordstat.formula.aliasing import StandardisedColumns, usable_columns
from ordstat.formula.design import Design
from ordstat.formula.matrix import Matrix
from ordstat.formula.nesting import is_within
from ordstat.formula.nominal_terms import Shape
from ordstat.models.likelihood.penalties import Penalty, TotalPenalty
from ordstat.models.likelihood.predictors import LinearPredictors
from ordstat.models.parameters import Parameter
from ordstat.notes import Note, Wording
from ordstat.rows.rows import Rows
from ordstat.system.arrays import Bools, Floats, Ints

STRUCTURES = ("flexible", "equidistant", "symmetric")


def threshold_basis(structure: str, n_cuts: int) -> Floats:
    """Return the matrix that turns the free parameters into the thresholds."""
    if structure == "flexible" or n_cuts < 3:
        return np.eye(n_cuts)
    from_centre = np.arange(n_cuts) - (n_cuts - 1) / 2
    if structure == "equidistant":
        return np.column_stack([np.ones(n_cuts), from_centre / from_centre[-1]])
    mirrored = (np.eye(n_cuts) - np.eye(n_cuts)[::-1])[:, : n_cuts // 2]
    return np.column_stack([np.ones(n_cuts), mirrored])


@dataclass(frozen=True)
class Block:
    part: Literal["location", "threshold", "intercept", "nominal", "scale"]
    kept: Bools | None = None
    """Its columns among those of that part's design. Thresholds and intercepts have none."""
    constraint: Floats | None = None
    """One row a threshold, and one column for each parameter of a column.

    It is left out where the part implies it: for slopes, log scales and the identity.
    """
    rank: int | None = None
    """In a multinomial model, the rank that it sets against the lowest."""
    penalty: Penalty | None = None

    @property
    def is_by_threshold(self) -> bool:
        return self.constraint is not None or self.part not in ("location", "scale")

    @property
    def is_free(self) -> bool:
        """Whether each of its columns has a parameter at every threshold."""
        return self.is_by_threshold and self.constraint is None

    @property
    def n_columns(self) -> int:
        return 1 if self.kept is None else int(np.count_nonzero(self.kept))


@dataclass(frozen=True)
class Blocks:
    """The parameters follow the blocks' order: slopes first, and log scales last."""

    n_cuts: int
    members: tuple[Block, ...]

    @classmethod
    def parallel(cls, kept: Bools, n_cuts: int) -> "Blocks":
        """Lay out a model with only slopes and free thresholds."""
        return cls(n_cuts, (Block("location", kept), Block("threshold")))

    @classmethod
    def by_rank(cls, kept: Bools, n_cuts: int) -> "Blocks":
        """Lay out an intercept and slopes for each rank but the lowest."""
        members = []
        for rank, unit in enumerate(np.eye(n_cuts)[:, :, None], 1):
            members += [
                Block("intercept", None, unit, rank),
                Block("location", kept, unit, rank),
            ]
        return cls(n_cuts, tuple(members))

    def followed_by(self, further: Iterable[Block]) -> "Blocks":
        """Add those of the blocks that have any columns."""
        return Blocks(
            self.n_cuts, (*self.members, *(b for b in further if b.n_columns))
        )

    @property
    def n_slopes(self) -> int:
        """The number of columns that shift all the thresholds alike."""
        return 0 if self.members[0].is_by_threshold else self.members[0].n_columns

    def per_column(self, block: Block) -> int:
        """Count the parameters of each of the block's columns."""
        if block.constraint is not None:
            return int(block.constraint.shape[1])
        return self.n_cuts if block.is_by_threshold else 1

    @cached_property
    def spans(self) -> list[tuple[Block, slice]]:
        """Each block, with the places of its parameters."""
        spans, end = [], 0
        for block in self.members:
            start = end
            end = end + block.n_columns * self.per_column(block)
            spans.append((block, slice(start, end)))
        return spans

    @property
    def size(self) -> int:
        return int(self.spans[-1][1].stop)

    def places(self, part: str) -> Ints:
        spans = (span for block, span in self.spans if block.part == part)
        return np.concatenate(
            [np.arange(0), *(np.arange(s.start, s.stop) for s in spans)]
        )

    def has(self, part: str) -> bool:
        return any(block.part == part for block in self.members)

    def kept(self, part: str) -> Bools:
        """Flag the columns of that part's design that have any parameter."""
        masks = [b.kept for b in self.members if b.part == part and b.kept is not None]
        return np.logical_or.reduce(masks) if masks else np.zeros(0, dtype=bool)

    @property
    def is_parallel(self) -> bool:
        """Whether a row only shifts the thresholds, all by one amount."""
        return all(block.part in ("location", "threshold") for block in self.members)

    @property
    def is_constrained(self) -> bool:
        return any(block.constraint is not None for block in self.members)

    @cached_property
    def parameters(self) -> list[Parameter]:
        return [each for block in self.members for each in self._parameters_of(block)]

    def _parameters_of(self, block: Block) -> Iterator[Parameter]:
        shape = None
        if block.part == "nominal" and block.constraint is not None:
            shape = tuple((0 - block.constraint[:, 0]).tolist())
        columns = [None] if block.kept is None else np.flatnonzero(block.kept).tolist()
        for column in columns:
            for cut in range(self.n_cuts) if block.is_free else [None]:
                yield Parameter(block.part, column, cut, block.rank, shape)

    @cached_property
    def varying(self) -> list[Block]:
        """The blocks whose columns vary by threshold. All the ranks share those of the first."""
        with_columns = (
            b for b in self.members if b.is_by_threshold and b.kept is not None
        )
        return [block for block in with_columns if block.rank in (None, 1)]

    def predictors(self, design: Design) -> LinearPredictors:
        def columns(blocks: list[Block]) -> Matrix:
            parts = [
                design.parts[block.part].columns.with_columns(block.kept)
                for block in blocks
                if block.kept is not None
            ]
            if not parts:
                return Matrix(np.empty((0, len(design))))
            return Matrix.beside(parts) if parts[1:] else parts[0]

        single = [block for block in self.members if not block.is_by_threshold]
        return LinearPredictors(
            self.n_cuts,
            columns([block for block in single if block.part == "location"]),
            columns(self.varying),
            columns([block for block in single if block.part == "scale"]),
            design.offset,
        )

    @cached_property
    def coefficient_spans(self) -> list[slice]:
        """For each block, the coefficients of `LinearPredictors` that it makes."""
        n_slopes = self.n_slopes
        spans = []
        end = n_slopes + self.n_cuts
        for block in self.members:
            if block.kept is None:
                spans.append(slice(n_slopes, n_slopes + self.n_cuts))
            elif block.part == "location" and not block.is_by_threshold:
                spans.append(slice(0, n_slopes))
            elif block.rank in (None, 1):
                size = block.n_columns * (self.n_cuts if block.is_by_threshold else 1)
                spans.append(slice(end, end + size))
                end += size
            else:
                spans.append(spans[1])
        return spans

    @property
    def n_coefficients(self) -> int:
        return int(max(span.stop for span in self.coefficient_spans))

    @cached_property
    def expansion(self) -> Floats:
        """The linear map from the parameters to the coefficients of `LinearPredictors`."""
        expansion = np.zeros((self.n_coefficients, self.size))
        for (block, columns), rows in zip(
            self.spans, self.coefficient_spans, strict=True
        ):
            constraint = block.constraint
            if constraint is None:
                constraint = np.eye(self.per_column(block))
            expansion[rows, columns] = np.kron(np.eye(block.n_columns), constraint)
        return expansion

    def expanded(self, parameters: Floats) -> Floats:
        return self.expansion @ parameters if self.is_constrained else parameters

    def in_parameters(self, gradients: Floats) -> Floats:
        """Turn derivatives in the coefficients, along the last axis, into the parameters'."""
        if not self.is_constrained:
            return gradients
        flat = gradients.reshape(-1, gradients.shape[-1]) @ self.expansion
        return flat.reshape(*gradients.shape[:-1], self.size)

    def penalty(self, means: Floats, variances: Floats) -> TotalPenalty:
        """Join the blocks' penalties, given the moments of all their columns in order."""
        places, matrices, end = [], [], 0
        for block, span in zip(self.members, self.coefficient_spans, strict=True):
            if block.kept is None:
                continue
            start = end
            end = end + block.n_columns
            matrix: Floats = np.zeros((block.n_columns,) * 2)
            if block.penalty:
                matrix = block.penalty.matrix(variances[start:end])
            if block.is_by_threshold:
                matrix = np.kron(matrix, np.eye(self.n_cuts) / self.n_cuts)
            places.append(np.arange(span.start, span.stop))
            matrices.append(matrix)
        scale_centre = means[end - len(self.places("scale")) :]
        return TotalPenalty(
            np.concatenate(places), linalg.block_diag(*matrices), scale_centre
        )


def shaped_blocks(
    rows: Rows, is_nominal: Bools, basis: Floats
) -> tuple[list[Block], StandardisedColumns | None]:
    """Return a block for each run of columns with one shape, and how to scale the columns.

    `is_nominal` flags the columns with free effects, and `basis` ties the thresholds.
    """
    nominal = rows.design.part("nominal")
    if nominal.has_no_shape.all():
        return [], None
    columns = usable_columns(
        nominal.copied_columns(), nominal.names, keep_dependent=True
    )
    heights = {
        shape: _heights(shape, name, rows)
        for shape, name in zip(nominal.shapes, nominal.names, strict=True)
        if shape is not None
    }
    # Only how a column moves the thresholds apart can repeat another's effect.
    factor = np.zeros((min(len(nominal), columns.kept.sum()), len(nominal.names)))
    factor[:, columns.kept] = columns.values.centred_factor()
    known = np.kron(factor[:, is_nominal], basis - basis.mean(axis=0))
    is_new = np.zeros(len(nominal.names), dtype=bool)
    for place, shape in enumerate(nominal.shapes):
        if shape is not None:
            apart = np.kron(factor[:, place], heights[shape] - heights[shape].mean())
            is_new[place] = not is_within(apart, known)
            known = np.column_stack([known, apart])
    blocks, is_centred = [], []
    for shape, run in groupby(np.flatnonzero(is_new), nominal.shapes.__getitem__):
        assert shape is not None
        kept = np.isin(np.arange(len(is_new)), list(run))
        blocks.append(Block("nominal", kept, -heights[shape][:, None]))
        # Tied thresholds can take up a column's centre only if the shape obeys their ties.
        is_centred += [bool(is_within(heights[shape], basis))] * int(kept.sum())
    columns = columns.without(~is_new).without_rows()
    centre = columns.centre * is_centred
    spread = columns.spread + abs(columns.centre - centre)
    dropped = np.array(nominal.names)[~(is_new | nominal.has_no_shape)].tolist()
    problem = AliasingWarning(
        Note(
            "aliased_shapes",
            f"Dropped as aliased: {listed(dropped, most=5)}.",
            "In these rows its column or its shape is constant, or other nominal "
            "terms already have its effect. Leave it out of " + option("nominal") + ".",
        )
    )
    problems = (problem,) if dropped else ()
    return blocks, replace(columns, centre=centre, spread=spread, problems=problems)


def _heights(shape: Shape, name: str, rows: Rows) -> Floats:
    """Return the shape at the threshold above each rank that has rows, but the last."""
    if len(rows.labels) == 2:
        raise FormulaError(
            f"{name} lets a slope differ between thresholds, but with two ranks "
            "there is only one. Leave it out of "
            + option("nominal")
            + Wording(", or pass\n    nominal=None", ".")
        )
    if isinstance(shape, str):
        return rows.positions[:-1].astype(float)
    if len(shape) != len(rows.labels) - 1:
        names = cut_names(rows.labels)
        raise FormulaError(
            f"The shape in {name} has {counted(len(shape), 'number')}, but the scale has "
            f"{counted(len(names), 'threshold')}: {listed(names, most=8)}. Give a number for "
            'each, or the shape "linear".'
        )
    return np.array(shape)[rows.positions[:-1]]
