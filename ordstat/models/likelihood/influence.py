"""Noticing when one row, or a handful, decides the estimates."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ordstat.errors import InfluenceWarning, listed, shown
from ordstat.formula.matrix import Matrix
from ordstat.models.likelihood.coefficients import Coefficients
from ordstat.models.likelihood.objective import Chunk, Summation
from ordstat.models.likelihood.options import LikelihoodModel
from ordstat.models.likelihood.predictors import finite
from ordstat.models.likelihood.solve import Solution, solve
from ordstat.models.numerics.links import LINKS
from ordstat.models.numerics.row_likelihood import deletion_steps
from ordstat.models.parameters import names_in
from ordstat.notes import Note, Wording
from ordstat.rows.partitions.rows import PartitionedRows
from ordstat.rows.rows import Rows
from ordstat.system.arrays import Floats, Ints

# Rows dominate if the others reject the estimates by this likelihood-ratio
# statistic, which is four standard errors.
_DOMINATES_ABOVE = 16.0
_MOST_SUSPECTS = 20
_LEAST_LEVERAGE = 0.5


class _Direction(NamedTuple):
    """One way in which some columns move the rows' predictors."""

    columns: Matrix
    root: Floats
    """A root of the covariance of those columns' coefficients."""
    slope: Floats
    curvature: Floats
    """The second derivative of each row's log probability along it. `slope` is the first."""


def dominating_rows(
    rows: Rows,
    model: LikelihoodModel,
    solution: Solution,
    reported: Callable[[Rows], Coefficients] | None = None,
) -> Iterator[InfluenceWarning]:
    """Screen every row cheaply, then refit without the suspects.

    `reported` estimates the coefficients that the warning quotes, if the `solution` only
    stands in for a fit that has no likelihood of single rows.
    """
    if not _is_worth_checking(rows.sample, solution):
        return
    if isinstance(rows, PartitionedRows):
        yield from _over_partitions(rows.source.sum, rows.sample, model, solution)
        return
    suspects, weights, value = _screened(rows, solution, _LEAST_LEVERAGE)
    if not len(suspects) or (others := rows.reweighted(weights)).n_ranks < 2:
        return
    without = solve(others, model)
    if _rejects(without, value, len(suspects)):
        before, after = solution.coefficients, without.coefficients
        if reported:
            before, after = reported(rows), reported(others)
        yield from _warning(rows, suspects, before, after, solution)


def _over_partitions(
    summation: Summation, sample: Rows, model: LikelihoodModel, solution: Solution
) -> Iterator[InfluenceWarning]:
    """Find the dominating rows of a partitioned table, whose sample holds each column's extremes.

    So the table is read again only if the sample has suspects.
    """
    # Wild rows that share their leverage may lie in different partitions.
    least = _LEAST_LEVERAGE / _MOST_SUSPECTS
    singly = sample.rescaled(1 / sample.weights.clip(min=1))
    if not len(suspects := _screened(singly, solution, least)[0]):
        return

    def totals(rows: Rows) -> tuple[int, float]:
        suspects, _, value = _screened(rows, solution, least)
        return len(suspects), value

    def without_suspects(terms: Callable[[Rows], Sequence[Any]]) -> list[Any]:
        def of_others(rows: Rows) -> Sequence[Any]:
            weights = _screened(rows, solution, least)[1]
            # A partition needs at least one row, even if it has no weight.
            kept = np.flatnonzero((weights > 0) | (not weights.any()))
            return terms(rows.taken(kept, weights[kept]))

        return summation(of_others)

    count, value = summation(totals)
    others = sample.reweighted(
        sample.weights * ~np.isin(np.arange(sample.n_rows), suspects)
    )
    if not 0 < count <= _MOST_SUSPECTS or others.n_ranks < sample.n_ranks:
        return
    without = solve(others, model, summation=without_suspects)
    if _rejects(without, value, count):
        after = without.coefficients
        yield from _warning(
            sample, suspects, solution.coefficients, after, solution, count
        )


def _is_worth_checking(rows: Rows, solution: Solution) -> bool:
    coefficients = solution.coefficients
    has_effects = any(
        b.kept is not None and b.n_columns for b in coefficients.blocks.members
    )
    # The logit's scores are at most 1 and its curvature 1/2, so no row could be a suspect.
    is_bounded = (
        coefficients.family.link == "logit"
        and _MOST_SUSPECTS * solution.variance_bound < 1
    )
    # Under sampling weights a likelihood ratio means nothing.
    is_sampled = rows.weighting.sampling is not None
    has_settled = solution.is_regular or solution.covariance.flat is not None
    return has_settled and has_effects and not (is_bounded or is_sampled)


def _screened(
    rows: Rows, solution: Solution, least: float
) -> tuple[Ints, Floats, float]:
    """Return the suspects, the weights without them, and the log-likelihood under those.

    Remote rows are suspects if together they have this `least` leverage. They go whole, and
    any other suspect loses one case.
    """
    log_p, directions = _directions(rows, solution)
    gains: dict[int, float] = {}
    remote = set()
    for direction in directions:
        for row, gain, is_remote in _suspects(direction, rows.weights, least):
            gains[row] = max(gain, gains.get(row, -np.inf))
            if is_remote:
                remote.add(row)
    suspects = sorted(gains, key=gains.__getitem__, reverse=True)[:_MOST_SUSPECTS]
    weights = rows.weights.copy()
    for row in suspects:
        weights[row] = 0 if row in remote else max(weights[row] - 1, 0)
    return np.array(suspects, np.intp), weights, float(weights @ log_p)


def _rejects(without: Solution, value: float, n_suspects: int) -> bool:
    """Tell whether the other rows reject estimates that give them the likelihood `value`."""
    # What is left may be separated; only a large sample can then speak against it.
    needed = _DOMINATES_ABOVE * (1 if without.is_regular else 3)
    return 2 * (without.log_likelihood - value) >= needed + 2 * (n_suspects - 1)


def _directions(rows: Rows, solution: Solution) -> tuple[Floats, list[_Direction]]:
    """Return each row's log probability, and a direction for each set of coefficients."""
    coefficients = solution.coefficients
    predictors = coefficients.blocks.predictors(rows.design)
    expanded = coefficients.expanded
    chunk = Chunk(coefficients.family, predictors, rows.bounds, rows.weights)
    root = solution.covariance.main_root
    if (undefined := solution.covariance.undefined) is not None:
        root = np.where(undefined[:, None], 0, root)
    of_slopes, by_threshold, of_scales = predictors.split(
        coefficients.blocks.expanded(root)
    )
    sets = [(predictors.parallel, of_slopes)]
    if predictors.varying.width:
        sets += [(predictors.varying, each) for each in by_threshold[1:].swapaxes(0, 1)]
    if predictors.scale.width:
        sets.append((predictors.scale, of_scales))
    if (
        predictors.is_parallel
        and coefficients.family.is_ordered
        and rows.bounds.are_exact
    ):
        # This is the commonest case, and has a quicker way.
        link, latent = LINKS[coefficients.family.link], predictors.latent(expanded)
        terms = link.row_terms(coefficients.cuts, latent, rows.ranks)
        slope = terms.d_lower + terms.d_upper
        curvature = terms.pull_lower + terms.pull_upper
        return terms.log_p, [_Direction(*sets[0], slope, curvature)]
    log_p, *by_set = np.hstack([_along(run, expanded) for run in chunk.runs])
    triples = zip(sets, by_set[::2], by_set[1::2], strict=True)
    return log_p, [_Direction(*pair, a, b) for pair, a, b in triples if pair[0].width]


def _along(run: Chunk, coefficients: Floats) -> list[Floats]:
    """Return the log probabilities, then the slopes and curvatures of each direction."""
    predictors, cuts = run.predictors, run.cuts
    eta = predictors.at(coefficients, cuts)
    precision = predictors.precision(coefficients)
    terms = run.family.derivatives(eta, run.ranks)
    shift = terms.slopes.sum(axis=0) * precision, terms.pulls.sum(axis=0) * precision**2
    rows = [terms.log_p, *shift]
    if predictors.varying.width:
        slopes = predictors.at_every_threshold(terms.slopes * precision, cuts)
        curvatures = predictors.at_every_threshold(
            terms.curvatures() * precision**2, cuts
        )
        rows += [each for pair in zip(slopes, curvatures, strict=True) for each in pair]
    if predictors.scale.width:
        along = finite(eta)
        curvature = np.einsum("an,nab,bn->n", along, terms.information(), along)
        slope = (terms.slopes * along).sum(axis=0)
        rows += [slope, curvature - slope.clip(max=0)]  # the predictors bend, too
    return rows


def _suspects(
    direction: _Direction, weights: Floats, least: float
) -> Iterator[tuple[int, float, bool]]:
    """Yield each suspect with what its deletion would gain, and whether it is remote."""
    columns, root, slope, curvature = direction
    curvature = curvature.clip(min=0)
    mass = curvature * weights
    if not mass.any():
        return
    # This is the variance of each row's predictor, measured from their centre of mass.
    distance = columns.distances(columns.sums(mass) / mass.sum(), root)
    leverage = curvature * distance
    # Several wild rows hide each other from a deletion, but not from their distance.
    some = np.sort(distance[:: len(distance) // 1000 + 1])
    is_remote = distance > 100 * (some[(len(some) - 1) // 2] + some[len(some) // 2])
    remote = weights[is_remote]
    is_remote &= remote @ leverage[is_remote] > least and remote.sum() <= _MOST_SUSPECTS
    # No other row could gain much by its deletion.
    near = np.flatnonzero(
        (slope**2 * distance > 2) | (leverage > _LEAST_LEVERAGE) | is_remote
    )
    if not len(near):
        return
    reach, slope = np.sqrt(distance[near])[:, None], slope[near, None]
    steps = deletion_steps(reach[..., None], slope, curvature[near, None, None])[0]
    gains = np.nan_to_num(steps * slope * reach, nan=np.inf)[:, 0]
    for row, gain in zip(near.tolist(), gains.tolist(), strict=True):
        if gain > 4 or is_remote[row]:
            yield row, gain, bool(is_remote[row])


def _warning(
    rows: Rows,
    suspects: Ints,
    before: Coefficients,
    after: Coefficients,
    solution: Solution,
    count: int | None = None,
) -> Iterator[InfluenceWarning]:
    """Name the effect that moves by the most standard errors.

    Over partitions rows have no index, and the `suspects` are examples of `count` such rows.
    """
    variances = solution.covariance.variances()
    parameters = before.blocks.parameters
    has_same_ranks = before.blocks.n_cuts == after.blocks.n_cuts
    without = dict(zip(after.blocks.parameters, after.values, strict=True))
    moves = {
        place: abs(without[each] - before.values[place]) / np.sqrt(variances[place])
        for place, each in enumerate(parameters)
        if each.column is not None
        and each in without
        and np.isfinite(variances[place])
        and (has_same_ranks or each.cut is each.rank is None)
    }
    if not moves:
        return
    place = max(moves, key=moves.__getitem__)
    effect = parameters[place]
    part, column = rows.design.parts[effect.part], effect.column or 0
    values, labels = part.column(column), rows.present_labels
    cases = [
        f"({part.names[column]} = {values[row]:.6g}, "
        f"rank {' to '.join(dict.fromkeys(shown(labels[r[row]]) for r in rows.bounds))})"
        for row in suspects
    ]
    # A summary gives a free nominal effect the sign of a slope.
    is_turned = effect.part == "nominal" and effect.shape is None
    sign, kind = (-1, "slope") if is_turned else (1, "coefficient")
    one = (count or len(cases)) == 1
    if count:
        subject: str = Wording(
            f"A row {cases[0]}" if one else f"{count} rows, such as one {cases[0]},",
            without_rows="One row" if one else f"{count} rows",
        )
    else:
        named = (
            f"{shown(rows.index[r])} {case}"
            for r, case in zip(suspects, cases, strict=True)
        )
        subject = Wording(
            f"The {'row' if one else 'rows'} at index {listed(named, most=4)}",
            without_rows="One row" if one else "A few rows",
        )
    yield InfluenceWarning(
        Note(
            "influence",
            subject + f" {'dominates' if one else 'dominate'} the fit: without "
            f"{'it' if one else 'them'} the {kind} of {names_in([effect], rows)[0]} "
            f"goes from {sign * before.values[place]:.3g} "
            f"to {sign * without[effect]:.3g}.",
            "Check for a typing error or a missing-value code, and report the fit "
            "both ways if the values are real.",
        )
    )
