"""Setting one or more models up to run on identical splits."""

from collections.abc import Mapping
from typing import Any

from ordstat.errors import OrdstatWarning
from ordstat.frame.overlap import check_same_rows
from ordstat.pipeline.analysis import Analysis
from ordstat.pipeline.arguments import for_scheme
from ordstat.pipeline.clusters import leaks_in_scheme, with_clusters
from ordstat.resampling.loop import Study
from ordstat.resampling.schemes import Scheme


def rival_studies(
    analyses: Mapping[str, Analysis], scheme: Scheme, *, keep_rows: bool
) -> tuple[list[Study[Any]], Analysis, list[OrdstatWarning]]:
    """The studies, the first analysis, and warnings of any clusters that the splits cut.

    Rows are always kept for a single round, whose tests may need them.
    """
    joined = {name: for_scheme(each, scheme) for name, each in analyses.items()}
    (first, (leader, cases)), *others = joined.items()
    for name, (other, _) in others:
        check_same_rows(first, leader.frame, name, other.frame)
    rivals = [analysis for analysis, _ in joined.values()]
    cases = with_clusters(cases, scheme, rivals)
    n_rounds = scheme.n_rounds(cases)
    keep_rows = keep_rows or n_rounds == 1
    studies = [Study(a.for_folds(n_rounds, keep_rows), scheme, cases) for a in rivals]
    return studies, leader, leaks_in_scheme(cases, scheme, rivals)
