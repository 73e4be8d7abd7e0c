"""The blocks of shaped effects: one extra slope, which follows a shape over the thresholds."""

from dataclasses import replace
from itertools import groupby

import numpy as np

from ordstat.arrays import Bools, Floats
from ordstat.errors import AliasingWarning, FormulaError, counted, listed
from ordstat.formula.shapes import Shape
from ordstat.frame.rows import Rows
from ordstat.levels import cut_names
from ordstat.models.likelihood.blocks import Block
from ordstat.models.numerics.aliasing import Columns, usable_columns
from ordstat.models.numerics.spans import is_within


def shaped_blocks(
    rows: Rows, is_nominal: Bools, basis: Floats
) -> tuple[list[Block], Columns | None]:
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
        f"Dropped as aliased: {listed(dropped, most=5)}. In these rows its column or its shape "
        "is constant, or other nominal terms already have its effect. Leave it out of nominal=."
    )
    problems = (problem,) if dropped else ()
    return blocks, replace(columns, centre=centre, spread=spread, problems=problems)


def _heights(shape: Shape, name: str, rows: Rows) -> Floats:
    """Return the shape at the threshold above each rank that has rows, but the last."""
    if len(rows.labels) == 2:
        raise FormulaError(
            f"{name} lets a slope differ between thresholds, but with two ranks there is only "
            "one. Leave it out of nominal=, or pass\n    nominal=None"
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
