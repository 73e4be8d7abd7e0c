"""Noticing when a fit's clusters stand on both sides of a split."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from ordstat.arrays import Ints
from ordstat.data.frames import column_of
from ordstat.errors import OrdstatWarning, counted, shown
from ordstat.pipeline.problem import Problem
from ordstat.resampling.cases import Cases
from ordstat.resampling.parts import Split
from ordstat.resampling.schemes import CrossTesting, CrossValidation, Scheme


def _codes(problem: Problem) -> Ints | None:
    """As `Problem.cluster_codes`, but -1 in the rows of a test table that has none."""
    if not isinstance(problem.cluster, str):
        return problem.cluster_codes()
    sample = problem.sample
    return pd.factorize(column_of(sample.data, problem.cluster).iloc[sample.rows])[0]


def _n_cut(codes: Ints, splits: Iterable[Split]) -> int:
    is_cut = np.zeros(codes.max() + 2, dtype=bool)
    for split in splits:
        is_cut[np.intersect1d(codes[split.train.rows], codes[split.test.rows])] = True
    return int(is_cut[:-1].sum())


def _outer_splits(scheme: Scheme, cases: Cases) -> Iterator[Split]:
    return (split for round_ in scheme.rounds(cases) for split in round_.splits)


def _named(problem: Problem, count: int) -> str:
    of = f" of {problem.cluster}" if isinstance(problem.cluster, str) else ""
    return f"{counted(count, 'cluster')}{of}"


def with_clusters(cases: Cases, scheme: Scheme, problems: Iterable[Problem]) -> Cases:
    """If the user's own splits keep the clusters whole, so do tuning and the tests."""
    is_given = scheme.has_own_splits or (
        scheme.own_test is not None and not isinstance(scheme, CrossTesting)
    )
    if cases.groups is None and is_given:
        for codes in map(_codes, problems):
            if codes is None or codes.min() < 0:
                continue
            if not _n_cut(codes, _outer_splits(scheme, cases)):
                return replace(cases, groups=codes)
    return cases


def leaks_in_scheme(
    cases: Cases, scheme: Scheme, problems: list[Problem]
) -> list[OrdstatWarning]:
    """For models that run on the same splits. One's clusters hold for all."""
    found, is_tuned = [], any(problem.plan.is_tuned for problem in problems)
    for problem in problems:
        codes = _codes(problem)
        if codes is None:
            continue
        column = shown(problem.cluster) if isinstance(problem.cluster, str) else "..."
        inner = (
            split
            for round_ in scheme.rounds(cases)
            for split in scheme.inner_splits(cases, round_)
        )
        is_grouped = cases.groups is not None and np.array_equal(cases.groups, codes)
        if not is_grouped and (count := _n_cut(codes, _outer_splits(scheme, cases))):
            found.append(
                f"The scheme puts rows of {_named(problem, count)} on both sides of a "
                "split, which can flatter the model and narrow the intervals. Split by "
                f"cluster, as CrossValidation(groups={column}) does."
            )
        elif is_tuned and not is_grouped and (count := _n_cut(codes, inner)):
            found.append(
                f"Tuning puts rows of {_named(problem, count)} on both sides of a split, "
                f"which favours flexible settings. Give the scheme groups={column}."
            )
        found += [str(leak) for each in problems for leak in leaks_in_models(each)]
    return list(map(OrdstatWarning, dict.fromkeys(found)))


def leaks_in_models(problem: Problem) -> Iterator[OrdstatWarning]:
    """For a problem that is known to have clusters."""
    models = (candidate.specification.model for candidate in problem.plan.candidates)
    if title := next((model.title for model in models if model.draws_folds), None):
        yield OrdstatWarning(
            f"{title} tunes or calibrates itself on folds that put rows of a cluster on "
            "both sides, so its probabilities may be too sure. Compare it with a model "
            "that has no folds of its own."
        )


def leaks_in_tuning(problem: Problem, groups: object) -> Iterator[OrdstatWarning]:
    """For a fit that was tuned with these `groups` before it was given its clusters."""
    codes = _codes(problem)
    if codes is None:
        return
    scheme = CrossValidation(seed=problem.plan.first.seed, groups=groups)
    if count := _n_cut(codes, scheme.tuning_splits(problem.under(scheme)[1])):
        yield OrdstatWarning(
            f"The fit was tuned or calibrated with rows of {_named(problem, count)} on "
            "both sides of a split. To do that again with the clusters whole, call "
            ".update() on this fit."
        )


def leaks_between(
    problem: Problem,
    new: pd.DataFrame,
    use: str,
    calibration: pd.DataFrame | None = None,
) -> Iterator[OrdstatWarning]:
    """For rows that are meant to be held out, if they have the clusters' column."""
    name, sample = problem.cluster, problem.sample
    if not isinstance(name, str) or name not in new:
        return
    earlier = {"training": column_of(sample.data, name).iloc[sample.rows]}
    if calibration is not None and name in calibration:
        earlier["calibration"] = column_of(calibration, name)
    given = column_of(new, name).dropna().drop_duplicates()
    for stage, known in earlier.items():
        if count := int(given.isin(known.unique()).sum()):
            yield OrdstatWarning(
                f"Rows of {_named(problem, count)} are on both sides: in {stage}, and in "
                f"{use}. The results do not hold for new clusters. Hold out whole clusters."
            )
            return
