"""Setting several models up to run on identical splits."""

from collections.abc import Mapping

import numpy as np

from ordstat.errors import DataError, OrdstatWarning, listed, shown
from ordstat.formula.sample import Sample
from ordstat.pipeline.assessment import Scored
from ordstat.pipeline.clusters import leaks_in_scheme, with_clusters
from ordstat.pipeline.learner import Learner
from ordstat.pipeline.problem import Problem
from ordstat.resampling.loop import Study
from ordstat.resampling.schemes import Scheme


def rival_studies(
    problems: Mapping[str, Problem], scheme: Scheme, *, keep_rows: bool
) -> tuple[list[Study[Scored]], Sample, list[OrdstatWarning]]:
    """The studies, their sample, and warnings of any clusters that the splits cut.

    Rows are always kept for a single round, whose tests may need them.
    """
    posed = {name: problem.under(scheme) for name, problem in problems.items()}
    (first, (leader, cases)), *others = posed.items()
    for name, (problem, _) in others:
        check_same_rows(first, leader.sample, name, problem.sample)
    rivals = [problem for problem, _ in posed.values()]
    cases = with_clusters(cases, scheme, rivals)
    n_rounds = scheme.n_rounds(cases)
    keep_rows = keep_rows or n_rounds == 1
    studies = [Study(Learner.of(p, keep_rows, n_rounds), scheme, cases) for p in rivals]
    return studies, leader.sample, leaks_in_scheme(cases, scheme, rivals)


def check_same_rows(name: str, sample: Sample, other_name: str, other: Sample) -> None:
    both = f"{shown(name)} and {shown(other_name)}"
    if sample.levels.labels != other.levels.labels:
        ours, theirs = (listed(each.levels.names, most=12) for each in (sample, other))
        raise DataError(
            f"{both} have different ranks ({ours}, against {theirs}), so they "
            "cannot be compared. Fit both to the same response, with the same levels=."
        )
    if not sample.index.equals(other.index):
        columns = dict.fromkeys([*sample.columns, *other.columns])
        raise DataError(
            f"{both} were fitted to different rows, or rows in another order "
            f"({len(sample.rows):,} and {len(other.rows):,}). Fit both to one table, such "
            f"as data.dropna(subset=[{', '.join(map(shown, list(columns)[:20]))}])."
        )
    for what, a, b in (
        ("responses", sample.ranks, other.ranks),
        ("weights", sample.weights, other.weights),
        ("sampling weights", np.asarray(sample.sampling), np.asarray(other.sampling)),
    ):
        if not np.array_equal(a, b):
            raise DataError(
                f"{both} have different {what} in their rows. Fit both to the same {what}."
            )
