"""A model's terms as one array, and what they become when a gap takes another value."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ordstat.formula.checks import undefined_rows
from ordstat.formula.coding import Coding, column_names, numeric_coding, term_columns
from ordstat.formula.design import Recipe
from ordstat.formula.evaluation import Columns, Evaluator
from ordstat.formula.factors import without_contrast
from ordstat.formula.gaps import from_sources
from ordstat.formula.groups import Grouping
from ordstat.formula.nominal_terms import columns_in
from ordstat.formula.syntax import Node
from ordstat.formula.vocabulary import FACTORS, builtin_name
from ordstat.imputation.equation import Layout
from ordstat.imputation.group_effects import Groups
from ordstat.models.likelihood.families import AdjacentFamily
from ordstat.models.likelihood.options import LikelihoodModel
from ordstat.system.arrays import Floats, Ints


class Block(NamedTuple):
    """One term's columns. An intercept has no codings."""

    codings: tuple[Coding, ...]
    places: Ints
    columns: frozenset[str]
    """The table's columns that it is made of."""

    @property
    def is_main_effect(self) -> bool:
        """Whether it is one column as it stands, or as a factor."""
        node = self.codings[0].variable
        if builtin_name(node) in FACTORS:
            node = node.children[1]
        return len(self.codings) == len(self.columns) == 1 and node.kind == "column"


@dataclass(frozen=True)
class Terms:
    recipe: Recipe
    columns: Columns
    """The table, whose observed rows give their values to the gaps."""
    values: Mapping[Node, Any]
    """Each variable in that table."""
    blocks: Sequence[Block]
    layout: Layout

    @classmethod
    def of(
        cls,
        recipe: Recipe,
        model: LikelihoodModel,
        columns: Columns,
        n_ranks: int,
        groups: Sequence[tuple[Grouping, Ints]],
    ) -> "Terms":
        """`groups` has the recipe's groupings in any order, with each row's group from 0."""
        family, parts = model.family, [recipe.codings[p] for p in recipe.formula.parts]
        if not model.has_thresholds:
            # This is the multinomial model, in a form that a shift towards higher ranks fits.
            family, parts = AdjacentFamily(), [(), parts[0], ()]
        offsets = (offset.children[1] for offset in recipe.formula.offsets)
        parts.append(tuple((numeric_coding(node, 1),) for node in offsets))
        groupings = []
        for grouping, codes in groups:
            has_intercept = any(term.has_intercept for term in grouping.terms)
            slopes = [each for term in grouping.codings for each in term]
            parts.append(((), *slopes) if has_intercept else tuple(slopes))
            size = sum(len(column_names(each)) for each in parts[-1])
            groupings.append(Groups(codes, size, has_intercept))
        blocks, ends = [], [0]
        for part in parts:
            ends.append(ends[-1])
            for codings in part:
                places = ends[-1] + np.arange(len(column_names(codings)))
                names = frozenset(columns_in(each.variable for each in codings))
                blocks.append(Block(codings, places, names))
                ends[-1] += len(places)
        n_parallel, n_varying, n_scale, n_offsets = np.diff(ends)[:4].tolist()
        layout = Layout(
            family,
            n_ranks - 1,
            n_parallel,
            n_varying,
            n_scale,
            n_offsets,
            tuple(groupings),
        )
        evaluator = Evaluator(columns, recipe.formula, recipe.memory)
        nodes = {each.variable for block in blocks for each in block.codings}
        values = {
            node: recipe.as_array(node, evaluator.variable(node)) for node in nodes
        }
        return cls(recipe, columns, values, blocks, layout)

    @property
    def width(self) -> int:
        return int(self.layout.spans[-1].stop)

    @property
    def names(self) -> list[str]:
        blocks = (column_names(each.codings, for_print=True) for each in self.blocks)
        return [name for names in blocks for name in names]

    def array(self, n_rows: int) -> Floats:
        """Return the terms of the table as it stands, with one row a column."""
        array = np.ones((self.width, n_rows))
        for block in self.blocks:
            if block.codings:
                array[block.places] = term_columns(block.codings, self.values).T
        return array

    def further_regressors(self, name: str, main_effects: set[str]) -> Ints:
        """Return the fixed terms that do without this column, and add to these main effects."""
        end = self.layout.spans[3].stop
        blocks = (
            block.places
            for block in self.blocks
            if block.places[0] < end
            and name not in block.columns
            and not (block.is_main_effect and block.columns <= main_effects)
        )
        return np.concatenate([np.arange(0), *blocks])

    def with_donors(
        self, name: str, donors: Ints, rows: Ints, sources: Mapping[str, Ints]
    ) -> tuple[Ints, Floats]:
        """Give the rows of one column the values of `donors`, which has a row a candidate.

        Return the places that change, and their values by place, candidate and row. Those are
        NaN where a term has no value.
        """
        blocks = [block for block in self.blocks if name in block.columns]
        tiled = rows[None].repeat(len(donors), axis=0).ravel()
        taken = {
            each: sources[each][tiled] if each in sources else tiled
            for each in frozenset().union(*(block.columns for block in blocks)) - {name}
        }
        taken[name] = donors.ravel()
        values, is_lost = {}, np.zeros(len(tiled), dtype=bool)
        for node in {each.variable for block in blocks for each in block.codings}:
            first, *others = set(node.columns)
            if not others:
                values[node] = self.values[node][taken[first]]
                continue
            names = {each: self.columns[each] for each in node.columns}
            recipe = self.recipe
            evaluator = Evaluator(
                from_sources(names, taken), recipe.formula, recipe.memory
            )
            value = evaluator.variable(node)
            is_lost |= undefined_rows(without_contrast(value))
            values[node] = recipe.as_array(node, value)
        changed = np.concatenate([term_columns(b.codings, values).T for b in blocks])
        changed[:, is_lost] = np.nan
        places = np.concatenate([block.places for block in blocks])
        return places, changed.reshape(len(places), *donors.shape)
