"""Where each group's effects stand in the vector of all effects, and which rows they touch.

The grouping with the most groups comes first. No row has two of its groups, so its part
of the curvature is block diagonal. The rest fall into components that no row joins: one
a school if classes are nested in schools, and often just one if the groups are crossed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ordstat.errors import LimitError
from ordstat.formula.groups import NEW_GROUP, GroupDesign, terms_text
from ordstat.system.arrays import Floats, Ints
from ordstat.system.limits import check_memory

_MAX_CROSSED = 10_000


@dataclass(frozen=True)
class Pattern:
    """Which entries of the curvature can differ from zero."""

    n_groups: int
    """The number of groups in the first grouping.

    Its effects come one kind at a time, and then the rest.
    """
    per_group: int
    link_groups: Ints
    link_effects: Ints
    """With `link_groups`, the pairs of a first group and another effect that share a row."""
    component_starts: Ints
    """For each of the rest, where its component starts. Components are sorted by size."""

    @property
    def n_first(self) -> int:
        return self.n_groups * self.per_group

    @property
    def n_rest(self) -> int:
        return len(self.component_starts)

    @cached_property
    def local(self) -> Ints:
        """The place of each of the rest within its component."""
        return np.arange(self.n_rest) - self.component_starts

    @cached_property
    def runs(self) -> list[tuple[slice, int]]:
        """The runs of the rest whose components have one size, and that size."""
        sizes = np.bincount(self.component_starts)[self.component_starts]
        distinct, starts, counts = np.unique(
            sizes, return_index=True, return_counts=True
        )
        return [
            (slice(start, start + count), size)
            for size, start, count in zip(distinct, starts, counts, strict=True)
        ]

    @property
    def width(self) -> int:
        return self.runs[-1][1] if self.n_rest else 0

    @cached_property
    def link_starts(self) -> Ints:
        return np.searchsorted(self.link_groups, np.arange(self.n_groups))

    def by_rest(self, links: Floats, *, is_local: bool = False) -> Any:
        """Spread one value an effect and link into a sparse matrix of first effects by rest."""
        columns = self.local[self.link_effects] if is_local else self.link_effects
        starts = self.link_starts + len(columns) * np.arange(self.per_group)[:, None]
        return sparse.csr_array(
            (
                links.ravel(),
                np.tile(columns, len(links)),
                np.append(starts, links.size),
            ),
            (self.n_first, self.width if is_local else self.n_rest),
        )


@dataclass(frozen=True)
class Layout:
    pattern: Pattern
    order: tuple[int, ...]
    """The design's groupings, from the most groups to the fewest."""
    places: tuple[Ints, ...]
    """For each in that order, the place of every effect of every group; -1 without rows."""
    rows: Ints
    """The rows, sorted by their first group. All else here is in that order."""
    index: Ints
    """The places of each row's effects, with one column a row."""
    row_links: Ints
    """The link between each row's first group and each of its other effects."""

    @cached_property
    def sizes(self) -> Ints:
        """The number of rows in each first group."""
        return np.bincount(self.index[0])

    @cached_property
    def starts(self) -> Ints:
        return np.cumsum(self.sizes) - self.sizes

    @property
    def has_small_integrals(self) -> bool:
        """Whether there is one grouping, or one nested in another.

        Quadrature then takes all the effects, and otherwise those of the first grouping.
        """
        if len(self.places) != 2:
            return len(self.places) == 1
        return self.pattern.width == len(self.places[1])

    @cached_property
    def integrated(self) -> "Layout":
        """The layout of the effects that quadrature takes, with the rows in the same order."""
        if self.has_small_integrals:
            return self
        n_inner, none = self.pattern.per_group, np.zeros(0, dtype=np.intp)
        pattern = Pattern(self.pattern.n_groups, n_inner, none, none, none)
        order, places, index = self.order[:1], self.places[:1], self.index[:n_inner]
        return Layout(pattern, order, places, self.rows, index, none)

    def repeated(self, rows: Ints) -> "Layout":
        """Return the layout of these rows, which are all its own in order, some several times."""
        links = self.row_links.reshape(-1, len(self.rows))[:, rows].ravel()
        return replace(
            self, rows=self.rows[rows], index=self.index[:, rows], row_links=links
        )

    def by_group(self, values: Floats) -> Floats:
        """Sum the last axis within each first group."""
        return np.add.reduceat(values, self.starts, axis=-1)

    def by_row(self, values: Floats) -> Floats:
        """Give each row its first group's entry of the last axis."""
        return np.repeat(values, self.sizes, axis=-1)

    def by_effect(self, values: Floats) -> Floats:
        """Sum values that are shaped like `index` for each effect."""
        pattern, n_inner = self.pattern, self.pattern.per_group
        first = self.by_group(values[:n_inner]).ravel()
        if not pattern.n_rest:
            return first
        places = self.index[n_inner:].ravel() - pattern.n_first
        return np.concatenate([first, np.bincount(places, values[n_inner:].ravel())])

    @cached_property
    def rest_cells(self) -> Ints:
        """Where each pair of a row's other effects falls in an array of the rest by `width`."""
        pattern = self.pattern
        rest = self.index[pattern.per_group :] - pattern.n_first
        return (rest[:, None] * pattern.width + pattern.local[rest]).ravel()


def layout_of(random: Sequence[GroupDesign]) -> Layout:
    present = [np.flatnonzero(np.bincount(each.codes)) for each in random]
    order = sorted(range(len(random)), key=lambda i: -len(present[i]))
    groups, present = [random[i] for i in order], [present[i] for i in order]
    widths = [each.matrix.shape[1] for each in groups]
    counts = [len(each.grouping.levels) for each in groups]
    places = [np.full(shape, NEW_GROUP) for shape in zip(widths, counts, strict=True)]
    components = _components(groups, present)

    n_groups, n_first = len(present[0]), len(present[0]) * widths[0]
    by_component = np.argsort(components[0], kind="stable")
    places[0][:, present[0][by_component]] = np.arange(n_first).reshape(-1, n_groups)

    repeated = map(np.repeat, components[1:], widths[1:])
    of_effects = np.concatenate([np.zeros(0, dtype=np.intp), *repeated])
    positions = n_first + np.argsort(np.argsort(of_effects, kind="stable"))
    for grouping_places, levels in zip(places[1:], present[1:], strict=True):
        taken, positions = np.split(positions, [len(grouping_places) * len(levels)])
        grouping_places[:, levels] = taken.reshape(len(levels), -1).T
    in_order = np.sort(of_effects)

    rows = np.argsort(places[0][0, groups[0].codes], kind="stable")
    index = np.vstack(
        [
            p.take(each.codes[rows], axis=1)
            for p, each in zip(places, groups, strict=True)
        ]
    )
    n_rest = max(len(in_order), 1)
    pairs = index[0] * n_rest + index[widths[0] :] - n_first
    links, row_links = np.unique(pairs.ravel(), return_inverse=True)
    pattern = Pattern(
        n_groups,
        widths[0],
        links // n_rest,
        links % n_rest,
        np.searchsorted(in_order, in_order),
    )
    _check_size(pattern, groups)
    return Layout(pattern, tuple(order), tuple(places), rows, index, row_links)


def _components(groups: Sequence[GroupDesign], present: Sequence[Ints]) -> list[Ints]:
    """Number the sets of groups that rows join, from the fewest other effects to the most."""
    if len(groups) == 1:
        return [present[0]]
    from scipy.sparse.csgraph import connected_components

    starts = np.cumsum([0, *(len(each.grouping.levels) for each in groups)])
    others = np.concatenate(
        [starts[i] + groups[i].codes for i in range(1, len(groups))]
    )
    edges = np.ones(len(others)), (np.tile(groups[0].codes, len(groups) - 1), others)
    graph = sparse.csr_matrix(edges, (starts[-1], starts[-1]))
    count, labels = connected_components(graph, directed=False)
    by_grouping = [labels[starts[i] + levels] for i, levels in enumerate(present)]
    sizes = np.zeros(count)
    for components, each in zip(by_grouping[1:], groups[1:], strict=True):
        sizes += each.matrix.shape[1] * np.bincount(components, minlength=count)
    numbers = np.argsort(np.argsort(sizes, kind="stable"))
    return [numbers[components] for components in by_grouping]


def _check_size(pattern: Pattern, groups: Sequence[GroupDesign]) -> None:
    terms = terms_text(groups[1:])
    remedy = "Use fewer of its groups or slopes."
    if pattern.width > _MAX_CROSSED:
        raise LimitError(
            f"{terms} has {pattern.width:,} effects that cross those of "
            f"{groups[0].grouping.text}; the limit is {_MAX_CROSSED:,}. {remedy}"
        )
    check_memory(pattern.n_rest, pattern.width, f"The curvature of {terms}", remedy)
