"""One learner's outcomes over a scheme's splits, and the tests between two of them."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ordstat.arrays import Floats, Ints
from ordstat.data.weights import can_expand
from ordstat.decision.rules import Rule
from ordstat.decision.scores import PROBABILITY_FLOOR
from ordstat.errors import OrdstatError, OrdstatWarning, counted, listed, warn
from ordstat.inference.differences import (
    Difference,
    corrected_difference,
    pseudo_values,
    row_difference,
)
from ordstat.inference.rank_tests import rank_sum, signed_rank
from ordstat.pipeline.predictions import Predictions
from ordstat.resampling.loop import Record
from ordstat.resampling.schemes import Scheme


@dataclass(frozen=True)
class Run:
    """An outcome has ``scores`` and ``problems``. Tests over rows need `Predictions`."""

    records: Sequence[Record[Any]]
    scheme: Scheme
    groups: Ints | None = None
    heading: str = ""
    """Where a fit's test rows came from, such as "10-fold cross-validated"."""
    caveats: tuple[str, ...] = ()

    @cached_property
    def done(self) -> list[Record[Any]]:
        return [record for record in self.records if not record.failure]

    @property
    def outcomes(self) -> list[Any]:
        return [record.outcome for record in self.done]

    @property
    def is_single(self) -> bool:
        """One split, so that tests go over its rows."""
        return len(self.records) == 1

    def values(self, metric: str) -> Floats:
        return np.array(
            [outcome.scores[metric] for outcome in self.outcomes], dtype=float
        )

    def mean(self, metric: str) -> float:
        return self._average(self.values(metric)) if self.done else np.nan

    def _average(self, values: Floats) -> float:
        sizes = [record.n_test for record in self.done]
        return float(
            np.average(values, weights=sizes if self.scheme.is_pooled else None)
        )

    def spread(self, metric: str) -> float:
        """The standard deviation over splits, or one split's standard error."""
        if self.is_single:
            return self.test(metric).std_error
        return float(self.values(metric).std(ddof=1)) if len(self.done) > 1 else np.nan

    def changed(self, change: Callable[[Predictions], Predictions]) -> "Run":
        """The same fits, with other posteriors or another rule."""
        records = [
            replace(r, outcome=change(r.outcome)) if r.outcome else r
            for r in self.records
        ]
        return replace(self, records=records)

    def with_rule(self, rule: Rule) -> "Run":
        return self.changed(lambda predictions: predictions.with_rule(rule))

    def _units(self, metric: str) -> Floats:
        if self.is_single and self.done:
            return np.asarray(self.outcomes[0].row_scores()[metric])
        return self.values(metric)

    def test(self, metric: str, minus: "Run | None" = None) -> Difference:
        """The mean, or its difference from another run on the same splits."""
        if not self.done:
            return Difference(*[np.nan] * 5)
        values = self._units(metric) - (minus._units(metric) if minus else 0)
        if self.is_single:
            (own,) = self.outcomes
            groups = None if self.groups is None else self.groups[own.rows]
            return row_difference(values, replace(own.weighting, cluster=groups))
        n_train, n_test = np.mean([(r.n_train, r.n_test) for r in self.done], axis=0)
        estimate = self._average(values)
        if self.scheme.tests_overlap:
            values, others = pseudo_values(values, [r.repeat for r in self.done])
            n_train, n_test = n_train + n_test - n_test / others, n_test / others
        # Centred on the scheme's own mean, which may weight the splits.
        test = corrected_difference(values - values.mean() + estimate, n_test / n_train)
        return replace(test, estimate=estimate)

    def _unweighted_units(self, metric: str) -> Floats | None:
        values = self._units(metric)
        if not self.is_single or not self.done:
            return values if self.done else None
        (own,) = self.outcomes
        if own.weighting.sampling is not None:
            return None
        if self.groups is not None:
            groups = np.unique(self.groups[own.rows], return_inverse=True)[1]
            totals = np.bincount(groups, own.weights * values)
            return np.asarray(totals / np.bincount(groups, own.weights))
        return (
            np.repeat(values, own.weights.astype(np.intp))
            if can_expand(own.weights)
            else None
        )

    def signed_rank_p(self, metric: str, other: "Run") -> float:
        a, b = self._unweighted_units(metric), other._unweighted_units(metric)
        return np.nan if a is None or b is None else signed_rank(a, b).pvalue

    def rank_sum_p(self, metric: str, other: "Run") -> float:
        """Alonso et al.'s test: unpaired, and one-sided in the direction observed."""
        a, b = self._unweighted_units(metric), other._unweighted_units(metric)
        if a is None or b is None:
            return np.nan
        return rank_sum(
            a, b, "greater" if self.mean(metric) > other.mean(metric) else "less"
        ).pvalue

    def frame(self) -> pd.DataFrame:
        """One row a split; scores are missing where ``error`` says why."""
        rows = (
            {
                "repeat": r.repeat,
                "fold": r.fold,
                "n_train": r.n_train,
                "n_test": r.n_test,
            }
            | dict(r.outcome.scores if r.outcome else {})
            for r in self.records
        )
        errors = pd.array([r.failure or None for r in self.records], dtype="string")
        frame = pd.DataFrame(rows).assign(error=errors)
        return frame.rename_axis("split")

    def failure_note(self, name: str = "The fit") -> str:
        failed = [split for split, record in enumerate(self.records) if record.failure]
        if not failed:
            return ""
        return (
            f"{name} failed in {len(failed)} of {counted(len(self.records), 'split')} "
            f"(numbered from 0: {listed(map(str, failed), most=12)}), which the scores "
            f"leave out. The first error: {self.records[failed[0]].failure}"
        )

    def shortfall(self) -> Iterator[str]:
        """A note for each table, since one may be exported without its summary."""
        if failed := len(self.records) - len(self.done):
            yield (
                f"This leaves out {failed} of {counted(len(self.records), 'split')}, "
                "in which a fit failed."
            )

    def announce_failures(self, name: str = "The fit") -> None:
        if not self.done:
            raise OrdstatError(
                f"{name} failed in every split. The first error: {self.records[0].failure}"
            )
        if note := self.failure_note(name):
            warn(OrdstatWarning(note))

    def failure_notes(self, name: str) -> Iterator[str]:
        if note := self.failure_note(name):
            yield note
        if troubled := [
            r.choice.problem for r in self.done if r.choice and r.choice.problem
        ]:
            yield (
                f"{name} had inner fits that failed while tuning for "
                f"{counted(len(troubled), 'split')}. The first error: {troubled[0]}"
            )

    def notes(self, name: str = "The fit") -> Iterator[str]:
        """Splits that failed or ran into trouble, counted and named."""
        yield from self.failure_notes(name)
        yield from warning_notes(self.outcomes, name)
        yield from floor_notes(self.outcomes, name)


def warning_notes(outcomes: Sequence[Any], name: str) -> Iterator[str]:
    if kinds := Counter(kind for outcome in outcomes for kind in outcome.problems):
        counts = listed(f"{kind} in {n:,}" for kind, n in kinds.items())
        yield f"{name} gave {counts} of {counted(len(outcomes), 'split')}; these are scored."


def floor_notes(outcomes: Sequence[Any], name: str) -> Iterator[str]:
    if floored := sum(getattr(outcome, "n_floored", 0) for outcome in outcomes):
        yield (
            f"{name} gave the true rank a probability below {PROBABILITY_FLOOR:g} in "
            f"{counted(floored, 'test row')}; log loss counts it as that floor."
        )


def on_common_splits(runs: Sequence[Run]) -> list[Run]:
    """Each run, without any split in which one of them failed."""
    failures = [
        next(filter(None, (r.failure for r in split)), "")
        for split in zip(*(run.records for run in runs), strict=True)
    ]
    return [
        replace(
            run,
            records=[
                replace(record, outcome=None, failure=failure) if failure else record
                for record, failure in zip(run.records, failures, strict=True)
            ],
        )
        for run in runs
    ]
