"""Held-out rows for a validation or an importance, and what its notes say of them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import pandas as pd

from ordstat.arrays import Ints
from ordstat.errors import DataWarning, OptionError, listed, warn
from ordstat.formula.terms import Formula
from ordstat.frame.weights import Weights
from ordstat.pipeline.groups import crossed_in
from ordstat.results.fit.checks import warn_of_gaps
from ordstat.results.run import Run
from ordstat.tables.cells import Note


@dataclass(frozen=True)
class NewRows:
    """Those that can be scored."""

    table: pd.DataFrame
    ranks: Ints
    weighting: Weights
    run: Run

    @classmethod
    def of(cls, run: Run, data: pd.DataFrame, is_grouped: bool) -> "NewRows":
        (found,) = run.outcomes
        warn_of_gaps(found.warnings, 0)
        codes = None if run.groups is None else pd.factorize(run.groups[found.rows])[0]
        if is_grouped and codes is None:
            warn(
                DataWarning(
                    "The fit has clusters or groups, but these rows have no column of them, so the "
                    "intervals take them as independent. If they are not, give both tables that "
                    "column, and name it in the fit."
                )
            )
        return cls(
            data.iloc[found.rows],
            found.ranks,
            replace(found.weighting, cluster=codes),
            run,
        )

    @property
    def has_training_rows(self) -> bool:
        return "apparent" in self.run.heading

    def notes(self, method: str, formula: Formula) -> Iterator[Note]:
        run, units = self.run, "rows"
        if self.weighting.cluster is not None:
            units = f"rows' {self.weighting.n_units:,} clusters"
        yield (
            f"Measured on {run.heading}. The intervals are from {method} those {units}, with "
            "the model held fixed."
        )
        yield from (
            *run.question_note(),
            *crossed_note(formula, self.table),
            *run.caveats,
        )


def check_no_workers(n_jobs: int | None) -> None:
    if n_jobs is not None:
        raise OptionError(
            "n_jobs= shares out refits, and with data= there are none. Leave it out."
        )


def crossed_note(formula: Formula, table: pd.DataFrame) -> Iterator[str]:
    if crossed := listed(crossed_in(formula, table)):
        yield (
            f"The groups of {crossed} cross those that are kept whole. The results and their "
            f"intervals are for these same groups of {crossed}, and not for others."
        )
