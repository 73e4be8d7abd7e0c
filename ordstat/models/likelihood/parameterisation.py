"""The well-scaled parameters that Newton's method works on, and the map back to the user's."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress

import numpy as np
from scipy import linalg

from ordstat.data.ranks.bounds import Ranks
from ordstat.errors import LimitError, OrdstatWarning, option
from ordstat.formula.aliasing import StandardisedColumns, usable_columns
from ordstat.formula.design import Design
from ordstat.formula.matrix import Matrix
from ordstat.formula.nesting import is_within
from ordstat.models.likelihood.blocks import (
    Block,
    Blocks,
    shaped_blocks,
    threshold_basis,
)
from ordstat.models.likelihood.coefficients import Coefficients
from ordstat.models.likelihood.kernel import rank_order
from ordstat.models.likelihood.missed_visits import Trellis
from ordstat.models.likelihood.objective import (
    Chunk,
    Objective,
    PartitionSums,
    Summation,
    WithMissedVisits,
)
from ordstat.models.likelihood.open_ranges import has_only_limits
from ordstat.models.likelihood.options import LikelihoodModel
from ordstat.models.likelihood.penalties import Penalty
from ordstat.models.likelihood.predictors import LinearPredictors
from ordstat.models.likelihood.smoothness import Bends
from ordstat.models.numerics.newton import parameters_for
from ordstat.models.parametric import Smoothing
from ordstat.rows.rows import Rows
from ordstat.system.arrays import Bools, Floats, Ints
from ordstat.system.limits import MAX_PARAMETERS, check_limits


@dataclass(frozen=True)
class Parameterisation:
    """A model's well-scaled columns, and the map from their parameters to the user's."""

    model: LikelihoodModel
    blocks: Blocks
    """The blocks as they are reported, without ties or penalties."""
    linear: StandardisedColumns
    """The columns with free nominal effects, and then those of the main formula."""
    shaped: StandardisedColumns | None
    scale: StandardisedColumns | None
    order: Ints | None
    """The order of the rows in `linear`, if the kernel takes them."""
    is_penalised: Mapping[str, Bools]
    """By part, the columns that the model's own penalty applies to."""
    is_banded: bool
    """Whether the thresholds' information is tridiagonal, so that they may be any number."""
    bends: Bends | None = None

    @classmethod
    def of(
        cls, rows: Rows, model: LikelihoodModel, smoothing: Smoothing | None = None
    ) -> "Parameterisation":
        design = rows.design
        n_cuts = rows.n_ranks - 1
        is_penalised = {k: model.is_penalised(v) for k, v in design.parts.items()}
        is_plain = len(design.parts) == 1 and model.thresholds == "flexible"
        is_plain = is_plain and design.steps is None and model.family.is_ordered
        bounds = rows.bounds
        order = rank_order(rows.ranks) if is_plain and bounds.are_exact else None
        is_banded = order is not None or (
            is_plain
            and has_only_limits(bounds, rows.n_ranks)
            and not bounds.never_alone(rows.n_ranks).any()
        )
        if not model.family.is_ordered:
            check_limits(model.title, rows.n_ranks)
        if not is_banded and (model.family.is_ordered or len(design.parts) > 1):
            check_dense_size(rows)
        linear = _linear_columns(design, order, is_penalised)
        n_free = len(linear.kept) - len(design.names)
        layout = Blocks.parallel if model.has_thresholds else Blocks.by_rank
        blocks = layout(linear.kept[n_free:], n_cuts)
        shaped = None
        scale = None
        if design.nominal is not None:
            is_nominal = design.nominal.has_no_shape
            is_nominal[is_nominal] = linear.kept[:n_free]
            basis = threshold_basis(model.thresholds, n_cuts)
            with_shapes, shaped = shaped_blocks(rows, is_nominal, basis)
            blocks = blocks.followed_by([Block("nominal", is_nominal), *with_shapes])
        if design.scale is not None:
            columns = design.scale.copied_columns()
            scale = usable_columns(
                columns, design.scale.names, keep_dependent=is_penalised["scale"]
            )
            # The scale has no intercept to take up a centre, so its columns keep their zero.
            sizes = abs(design.scale.matrix[:, scale.kept]).max(axis=0)
            scale = replace(
                scale.without_rows(), centre=0 * sizes, spread=sizes, whitening=None
            )
            blocks = blocks.followed_by([Block("scale", scale.kept)])
        if not is_banded:
            check_limits(model.title, 0, blocks.size)
        bends = Bends.of(rows, linear, smoothing) if design.curves else None
        return cls(
            model, blocks, linear, shaped, scale, order, is_penalised, is_banded, bends
        )

    @property
    def problems(self) -> tuple[OrdstatWarning, ...]:
        parts = filter(None, (self.linear, self.shaped, self.scale))
        return tuple(problem for part in parts for problem in part.problems)

    @property
    def is_tridiagonal(self) -> bool:
        return self.order is not None

    @property
    def has_penalty(self) -> bool:
        return bool(self.model.ridge or self.bends)

    def _penalty_on(self, block: Block) -> Penalty:
        ridge = self.model.ridge * self.is_penalised[block.part][block.kept]
        if block.part != "location" or not self.bends:
            return Penalty(ridge)
        return Penalty(ridge, self.bends.weights(len(ridge)))

    @cached_property
    def free(self) -> Blocks:
        """The blocks with their ties and penalties, whose parameters are the objective's."""
        model, blocks = self.model, self.blocks
        if model.thresholds == "flexible" and not self.has_penalty:
            return blocks
        members = []
        for block in blocks.members:
            if model.thresholds != "flexible" and block.is_free:
                block = replace(
                    block, constraint=threshold_basis(model.thresholds, blocks.n_cuts)
                )
            if block.kept is not None:
                block = replace(block, penalty=self._penalty_on(block))
            members.append(block)
        return Blocks(blocks.n_cuts, tuple(members))

    def likelihood(self, rows: Rows) -> Objective:
        """Build `objective` without its penalty."""
        chunk, missed = self._chunk(rows, self.linear, self.order), None
        if rows.design.steps:
            trellis = Trellis.of(rows)
            missed = WithMissedVisits.of(chunk, self.chunk_of(trellis.cells), trellis)
        constraints = self.free.expansion if self.free.is_constrained else None
        return Objective(chunk, constraints, missed=missed)

    def objective(self, rows: Rows, summation: Summation | None = None) -> Objective:
        """Build the objective for the rows that this was made from.

        With a `summation`, they are a sample of the table.
        """
        objective = self.likelihood(rows)
        if summation:
            order = self.order if self.order is None else self.order[:0]
            alike = replace(self, linear=self.linear.without_rows(), order=order)
            objective = replace(
                objective, partitions=PartitionSums(summation, alike.chunk_of)
            )
        if not self.has_penalty:
            return objective
        total, sums, squares = objective.total(Chunk.moments)
        means = sums / total
        return replace(
            objective, penalty=self.free.penalty(means, squares / total - means**2)
        )

    def objective_in(self, rows: Rows, order: Ints) -> Objective:
        """Build the objective with the rows in this order, which the kernel cannot take."""
        objective = self.objective(rows)
        if self.order is not None:
            places = np.empty_like(self.order)
            places[self.order] = np.arange(len(places))
            order = places[order]
        return replace(
            objective, chunk=replace(objective.chunk.take(order), is_tridiagonal=False)
        )

    def chunk_of(self, rows: Rows) -> Chunk:
        """Scale other rows alike."""
        order = rank_order(rows.ranks) if self.is_tridiagonal else None
        columns = _free_then_location(rows.design, order)
        return self._chunk(rows, self.linear.of(columns), order)

    def _chunk(
        self, rows: Rows, linear: StandardisedColumns, order: Ints | None
    ) -> Chunk:
        design, working = rows.design, linear.working
        none = Matrix(np.empty((0, len(design))))
        parallel, varying, scale = working, none, none
        if self.blocks.varying:
            is_parallel = (
                np.arange(working.width) >= working.width - self.blocks.n_slopes
            )
            parallel, varying = map(working.with_columns, (is_parallel, ~is_parallel))
        if self.shaped:
            shaped = self.shaped.of(design.parts["nominal"].copied_columns())
            varying = Matrix.beside([varying, shaped.working])
        if self.scale:
            scale = self.scale.of(design.parts["scale"].copied_columns()).working
        bounds, weights, offset = rows.bounds, rows.weights, design.offset
        if order is not None:
            counts = np.bincount(rows.ranks)
            bounds = Ranks.exactly(np.repeat(np.arange(len(counts)), counts))
            weights = weights[order]
            offset = None if offset is None else offset[order]
        predictors = LinearPredictors(
            self.blocks.n_cuts, parallel, varying, scale, offset
        )
        family = self.model.family
        return Chunk(family, predictors, bounds, weights, order is not None)

    def coefficients(self, parameters: Floats) -> Coefficients:
        return Coefficients(self.model.family, self.blocks, self.values(parameters))

    def values(self, parameters: Floats) -> Floats:
        """Apply `to_values` to a vector, or to each column of a matrix."""
        if not self.is_banded:
            return self.to_values @ parameters
        # There may be too many thresholds for the matrix.
        columns = self.linear
        slopes, cuts = np.split(parameters, [len(columns.spread)])
        if columns.whitening is not None:
            slopes = columns.whitening @ slopes
        slopes = (slopes.T / columns.spread).T
        return np.concatenate([slopes, cuts + columns.centre @ slopes])

    def parameters(self, values: Floats) -> Floats:
        """Undo `values`."""
        if not self.is_banded:
            return parameters_for(values, self.to_values)
        columns = self.linear
        slopes, cuts = np.split(values, [len(columns.spread)])
        working = (slopes.T * columns.spread).T
        if columns.whitening is not None:
            working = linalg.solve_triangular(columns.whitening, working)
        return np.concatenate([working, cuts - columns.centre @ slopes])

    @cached_property
    def to_values(self) -> Floats:
        """The linear map from the objective's parameters to the reported values."""
        change = self._change()
        n_cuts = self.blocks.n_cuts
        n_varying = len(change) - self.blocks.n_slopes
        varying, slopes = slice(n_varying), slice(n_varying, None)
        from_slopes = -np.repeat(change[varying, slopes], n_cuts, axis=0)
        by_threshold = np.kron(change[varying, varying], np.eye(n_cuts))
        linear = np.block(
            [[change[slopes, slopes], 0 * from_slopes.T], [from_slopes, by_threshold]]
        )
        scales = np.diag(1 / self.scale.spread if self.scale else np.empty(0))
        to_values = self.free.in_parameters(linalg.block_diag(linear, scales))
        if not self.blocks.is_constrained:
            return to_values
        reported = self.blocks.expansion  # its columns are orthogonal
        return np.asarray((reported / (reported**2).sum(axis=0)).T @ to_values)

    def _change(self) -> Floats:
        """Return `StandardisedColumns.change` for the varying columns, then the parallel ones."""
        change = self.linear.change
        if self.shaped is None:
            return change
        first, count = len(change) - self.blocks.n_slopes, len(self.shaped.spread)
        for axis in (0, 1):
            change = np.insert(change, [first] * count, 0, axis)
        places = [0, *range(first, first + count)]
        change[np.ix_(places, places)] = self.shaped.change
        return change


def dense_size(rows: Rows) -> int:
    """Count the parameters, before any are dropped or tied."""
    location, nominal, scale = (
        len(rows.design.part(part).names) for part in ("location", "nominal", "scale")
    )
    return location + scale + (nominal + 1) * (rows.n_ranks - 1)


def check_dense_size(rows: Rows) -> None:
    """Refuse a model whose information is too large without the kernel."""
    if (size := dense_size(rows)) > MAX_PARAMETERS:
        raise LimitError(
            f"This model has {size:,} parameters; with nominal effects, scale "
            "effects, tied thresholds, ranges that are closed at both ends or "
            + option("firth", True)
            + f" the limit is {MAX_PARAMETERS:,}. Use fewer terms, or bin the "
            "response with equal_frequency()."
        )


def _free_then_location(design: Design, order: Ints | None) -> Matrix:
    """Put the nominal columns first, so that a term in both parts loses its slope."""
    if (nominal := design.nominal) is None:
        return design.copied_columns(order)
    return Matrix.beside(
        [nominal.columns.with_columns(nominal.has_no_shape), design.columns]
    )


def _linear_columns(
    design: Design, order: Ints | None, is_penalised: Mapping[str, Bools]
) -> StandardisedColumns:
    """Scale the nominal and location columns.

    A penalty tells dependent ones apart, and keeps them.
    """
    of_slopes = is_penalised["location"] | design.is_bend
    slopes_apart = partial(usable_columns, names=design.names, keep_dependent=of_slopes)
    if (nominal := design.nominal) is None:
        return slopes_apart(design.copied_columns(order))
    names = tuple(compress(nominal.names, nominal.has_no_shape))
    of_free = is_penalised["nominal"][nominal.has_no_shape]
    both = usable_columns(
        _free_then_location(design, order),
        (*names, *design.names),
        keep_dependent=np.append(of_free, of_slopes),
    )
    if not both.kept.all():
        # The overlap between the parts is expected, so only their own faults are reported.
        free = nominal.copied_columns().with_columns(nominal.has_no_shape)
        apart = (
            slopes_apart(design.copied_columns()),
            usable_columns(free, names, keep_dependent=of_free),
        )
        both = replace(both, problems=(*apart[0].problems, *apart[1].problems))
    if not of_free.any():
        return both
    is_repeated = np.append(np.zeros(len(names), bool), np.isin(design.names, names))
    if 0 < (count := both.kept[: len(names)].sum()) < len(design) - 1:
        # A slope that the nominal effects can stand in for would share their penalty.
        free_part, slopes = np.hsplit(both.values.centred_factor(), [count])
        is_repeated[np.flatnonzero(both.kept)[count:]] |= is_within(slopes, free_part)
    return both.without(is_repeated)
