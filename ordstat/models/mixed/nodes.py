"""How many quadrature nodes a model can take, and whether some are enough."""

import numpy as np

from ordstat.errors import LimitError, OptionError
from ordstat.formula.design import Design
from ordstat.formula.groups import terms_text
from ordstat.memory import check_memory
from ordstat.models.mixed.layout import Layout
from ordstat.models.mixed.likelihood import Point
from ordstat.models.mixed.search import Climb

MAX_NODES = 100
_MOST_POINTS = 20_000
_FEWEST_POINTS, _MOST_BY_DEFAULT = 9, 2_500
_LADDER = (3, 5, 7, 11, 15, 21, 31, 45, 67, MAX_NODES)
_SETTLED_WITHIN = 0.005  # of log-likelihood, and in standard errors


def nodes_to_try(asked: int | None, layout: Layout, design: Design) -> list[int]:
    """For each effect, from the fewest. The search goes through them in turn."""
    size = len(layout.index)
    terms = terms_text(design.random)
    usual = [n for n in _LADDER if _FEWEST_POINTS <= n**size <= _MOST_BY_DEFAULT]
    if asked is None:
        return usual if layout.has_small_integrals and len(usual) > 1 else [1]
    if asked > 1 and not layout.has_small_integrals:
        raise OptionError(
            f"quadrature={asked} cannot be used with {terms}. It needs one grouping, or two "
            "of which one is nested in the other. Use quadrature=1, which is Laplace's method."
        )
    if asked**size > _MOST_POINTS:
        raise LimitError(
            f"quadrature={asked} would need {asked**size:,} points for {terms}; the limit is "
            f"{_MOST_POINTS:,}. Use quadrature={int(_MOST_POINTS ** (1 / size))} or fewer."
        )
    return [*(n for n in usual[:1] if n < asked), asked]


def check_points(nodes: int, layout: Layout, n_predictors: int) -> None:
    """The rows of one outer group are integrated at once."""
    if nodes > 1:
        rows, points = np.bincount(layout.index[-1]).max(), nodes ** len(layout.index)
        check_memory(
            rows,
            n_predictors * points,
            "The largest group's nodes",
            "Use quadrature=1.",
        )


def disagreement(rough: Climb, finer: Point) -> tuple[float, bool]:
    """How many standard errors more nodes would move the estimates, and whether all is settled."""
    move = float(np.linalg.norm((finer.gradient - rough.point.gradient) @ rough.root))
    return move, max(move, abs(finer.value - rough.point.value)) < _SETTLED_WITHIN
