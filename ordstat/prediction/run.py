"""One model's outcomes over a scheme's splits, and the tests between two models."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.weights import can_expand
from ordstat.errors import (
    OptionError,
    OrdstatError,
    OrdstatWarning,
    counted,
    listed,
    warn,
)
from ordstat.inference.wilcoxon import rank_sum, signed_rank
from ordstat.interval_rules.rules import FBeta, Rule
from ordstat.interval_rules.scores import METRICS, PROBABILITY_FLOOR, REFERRAL_METRICS
from ordstat.notes import Note
from ordstat.prediction.pooled_scores import POOLED_METRICS, scores_by_row
from ordstat.prediction.score_tests import (
    Difference,
    corrected_difference,
    pseudo_values,
    row_difference,
)
from ordstat.resampling.loop import Record, Study, run_studies
from ordstat.resampling.schemes import Scheme
from ordstat.resampling.tuning import first_error
from ordstat.system.arrays import Floats, Ints
from ordstat.tables.cells import Footnote

RANGES_SHARED = (
    "A row with a range counts as each rank in it, by the model's probabilities given that range. "
    "So its scores lean on the model"
)
RANGES_SCORED = (
    f"{RANGES_SHARED}, apart from the log loss, which is that of the whole range."
)
_BETAS = (0.25, 0.5, 0.75, 1, 1.25, 1.5, 2, 2.5, 3, 4)


@dataclass(frozen=True)
class Run:
    """The record of every split.

    Each outcome has ``scores`` and ``problems``. Tests over rows need `Predictions`.
    """

    records: Sequence[Record[Any]]
    scheme: Scheme
    groups: Ints | None = None
    heading: str = ""
    """Where a fit's test rows came from, such as "10-fold cross-validated"."""
    origin: str = ""
    """What rows that the user passed are to the fit, such as "held-out"."""
    caveats: tuple[Footnote, ...] = ()
    question: str = ""
    """What a mixed fit's scores are for, such as "a new judge"."""
    has_training_rows: bool = False
    """Whether some of the scored rows were used in fitting."""

    @cached_property
    def done(self) -> list[Record[Any]]:
        return [record for record in self.records if not record.failure]

    @property
    def outcomes(self) -> list[Any]:
        return [record.outcome for record in self.done]

    @property
    def is_single(self) -> bool:
        """Whether there is only one split, in which case tests go over its rows."""
        return len(self.records) == 1

    @property
    def retests_rows(self) -> bool:
        """Whether a row can be tested twice. Wilcoxon's test then rejects far too often."""
        return self.scheme.tests_overlap or len({r.repeat for r in self.records}) > 1

    @property
    def test_units(self) -> str:
        if not self.is_single:
            return "splits"
        return "rows" if self.groups is None else "groups"

    @property
    def metrics(self) -> list[str]:
        """The usual ones, and those of a `Referral` if that is the rule."""
        has_referrals = self.done and "referred" in self.outcomes[0].scores
        return [*METRICS, *(REFERRAL_METRICS if has_referrals else ())]

    @property
    def n_ranges(self) -> float:
        """How often a row with a range of ranks was tested."""
        return sum(getattr(outcome, "n_ranges", 0) for outcome in self.outcomes)

    def leans_on_model(self, metric: str) -> bool:
        """Tell whether ranges could let an overconfident model flatter itself in a test.

        Up to the square root of the number of rows, they move a mean by less than its error.
        """
        if not self.n_ranges or metric in ("log_loss", "mean_size", "referred"):
            return False
        repeats = len({record.repeat for record in self.done})
        n_tested = sum(record.n_test for record in self.done)
        return bool(self.n_ranges**2 > n_tested * repeats)

    def values(self, metric: str) -> Floats:
        """Return each split's score, or for one that is pooled its share in that."""
        if metric not in POOLED_METRICS or not self.done:
            return np.array(
                [each.scores[metric] for each in self.outcomes], dtype=float
            )
        pairs = zip(
            scores_by_row(metric, self.outcomes),
            self.outcomes,
            strict=True,
        )
        return np.array(
            [np.average(values, weights=each.weights) for values, each in pairs]
        )

    def mean(self, metric: str) -> float:
        return self._average(self.values(metric), metric) if self.done else np.nan

    def _average(self, values: Floats, metric: str) -> float:
        sizes = [r.n_test for r in self.done] if self.scheme.is_pooled else None
        if metric in (*POOLED_METRICS, "referred"):
            sizes = [each.weights.sum() for each in self.outcomes]
        return float(np.average(values, weights=sizes))

    def spread(self, metric: str) -> float:
        """Return the standard deviation over splits, or one split's standard error."""
        if self.is_single:
            return self.test(metric).std_error
        return float(self.values(metric).std(ddof=1)) if len(self.done) > 1 else np.nan

    def changed(self, change: Callable[[Any], Any]) -> "Run":
        """Return the same splits, with `change` applied to each outcome."""
        records = [
            replace(r, outcome=change(r.outcome)) if r.outcome else r
            for r in self.records
        ]
        return replace(self, records=records)

    def with_rule(self, rule: Rule) -> "Run":
        return self.changed(lambda predictions: predictions.with_rule(rule))

    def _units(self, metric: str) -> Floats:
        """Return the scores that a test goes over: the splits', or one split's rows'."""
        if self.is_single and self.done:
            if metric in POOLED_METRICS:
                return scores_by_row(metric, self.outcomes)[0]
            return np.asarray(self.outcomes[0].row_scores()[metric])
        return self.values(metric)

    def test(
        self, metric: str, minus: "Run | None" = None, alpha: float = 0.05
    ) -> Difference:
        """Test the mean score, or its difference from another run on the same splits."""
        test = self._test(metric, minus, alpha)
        if minus and self.leans_on_model(metric):
            return replace(test, conf_low=np.nan, conf_high=np.nan, p_value=np.nan)
        return test

    def _test(self, metric: str, minus: "Run | None", alpha: float) -> Difference:
        if not self.done:
            return Difference(*[np.nan] * 5)
        values = self._units(metric) - (minus._units(metric) if minus else 0)
        if self.is_single:
            (predictions,) = self.outcomes
            groups = None if self.groups is None else self.groups[predictions.rows]
            return row_difference(
                values, replace(predictions.weighting, cluster=groups), alpha
            )
        n_train, n_test = np.mean([(r.n_train, r.n_test) for r in self.done], axis=0)
        estimate = self._average(values, metric)
        if self.scheme.tests_overlap:
            values, others = pseudo_values(values, [r.repeat for r in self.done])
            n_train, n_test = n_train + n_test - n_test / others, n_test / others
        # Centred on the scheme's own mean, which may weight the splits.
        test = corrected_difference(
            values - values.mean() + estimate, n_test / n_train, alpha
        )
        return replace(test, estimate=estimate)

    def _unweighted_units(self, metric: str) -> Floats | None:
        values = self._units(metric)
        if not self.is_single or not self.done:
            return values if self.done else None
        (predictions,) = self.outcomes
        if predictions.weighting.sampling is not None or metric in POOLED_METRICS:
            return None
        if self.groups is not None:
            groups = np.unique(self.groups[predictions.rows], return_inverse=True)[1]
            totals = np.bincount(groups, predictions.weights * values)
            return np.asarray(totals / np.bincount(groups, predictions.weights))
        if not can_expand(predictions.weights):
            return None
        return np.repeat(values, predictions.weights.astype(np.intp))

    def wilcoxon_p(self, metric: str, other: "Run", *, paired: bool = True) -> float:
        """Unpaired, this is Alonso et al.'s test: one-sided in the direction observed."""
        a, b = self._unweighted_units(metric), other._unweighted_units(metric)
        if (
            a is None
            or b is None
            or np.isnan(a - b).any()
            or self.leans_on_model(metric)
        ):
            return np.nan
        if paired:
            return signed_rank(a, b).pvalue
        is_greater = self.mean(metric) > other.mean(metric)
        return rank_sum(a, b, "greater" if is_greater else "less").pvalue

    def frame(self) -> pd.DataFrame:
        """Tabulate the splits. Where scores are missing, ``error`` says why."""
        rows = (
            {name: getattr(r, name) for name in ("repeat", "fold", "n_train", "n_test")}
            | dict(r.outcome.scores if r.outcome else {})
            for r in self.records
        )
        errors = pd.array([r.failure or None for r in self.records], dtype="string")
        return pd.DataFrame(rows).assign(error=errors).rename_axis("split")

    def failure_note(self, name: str = "The fit") -> Note | None:
        failed = [split for split, record in enumerate(self.records) if record.failure]
        if not failed:
            return None
        return Note(
            "failed_splits",
            f"{name} failed in {len(failed)} of {counted(len(self.records), 'split')} "
            f"(numbered from 0: {listed(map(str, failed), most=12)}), which the scores "
            "leave out.",
            first_error(self.records[failed[0]].failure),
        )

    def question_note(self) -> Iterator[str]:
        if self.question:
            yield f"The scores are for {self.question}."

    def shortfall(self) -> Iterator[str]:
        """Yield a note of failed splits. Each table has it, as it may be exported alone."""
        if failed := len(self.records) - len(self.done):
            yield (
                f"This leaves out {failed} of {counted(len(self.records), 'split')}, "
                "in which a fit failed."
            )

    def range_note(self) -> Iterator[str]:
        if self.n_ranges:
            untested = " Differences are tested in that alone."
            yield RANGES_SCORED + (untested if self.leans_on_model("f1") else "")

    def announce_failures(self, name: str = "The fit") -> None:
        if not self.done:
            raise OrdstatError(
                f"{name} failed in every split. " + first_error(self.records[0].failure)
            )
        if note := self.failure_note(name):
            warn(OrdstatWarning(note))

    def failure_notes(self, name: str) -> Iterator[Footnote]:
        if note := self.failure_note(name):
            yield note
        choices = [record.choice for record in self.done if record.choice]
        if troubled := [choice.problem for choice in choices if choice.problem]:
            yield Note(
                "failed_tuning",
                f"{name} had inner fits that failed while tuning for "
                f"{counted(len(troubled), 'split')}.",
                first_error(troubled[0]),
            )

    def notes(
        self, name: str = "The fit", *, has_log_loss: bool = True
    ) -> Iterator[Footnote]:
        """Yield notes that count and name the splits which failed or gave warnings."""
        yield from self.failure_notes(name)
        yield from warning_notes(self.outcomes, name)
        if has_log_loss:
            yield from floor_notes(self.outcomes, name)


def warning_notes(outcomes: Sequence[Any], name: str) -> Iterator[Footnote]:
    if kinds := Counter(kind for outcome in outcomes for kind in outcome.problems):
        counts = listed(f"{kind} in {n:,}" for kind, n in kinds.items())
        ending = f"of {counted(len(outcomes), 'split')}; these are scored."
        troubled = sum(bool(outcome.problems) for outcome in outcomes)
        yield Note(
            "faults_in_splits",
            f"{name} gave {counts} {ending}",
            for_readers=f"{name} had a fault, such as separation or a dropped term, in "
            f"{troubled:,} {ending}",
        )


def floor_notes(outcomes: Sequence[Any], name: str) -> Iterator[str]:
    floored = sum(getattr(outcome, "n_floored", 0) for outcome in outcomes)
    if floored and any(np.isnan(outcome.scores["log_loss"]) for outcome in outcomes):
        yield (
            f"{name} has no log loss, since many test rows have a value that no training row "
            "has. The RPS serves instead."
        )
    elif floored:
        yield (
            f"{name} gave the true rank a probability below {PROBABILITY_FLOOR:g} in "
            f"{counted(floored, 'test row')}; log loss counts it as that floor."
        )


def run_all(
    studies: Collection[Study[Any]], n_jobs: int | None, checkpoint: str | Path | None
) -> list[Run]:
    """Run the studies together, with one pool of workers and one progress bar."""
    n_rounds = sum(study.scheme.n_rounds(study.cases) for study in studies)
    results = run_studies(studies, n_rounds, n_jobs=n_jobs, checkpoint=checkpoint)
    return [
        Run(records, study.scheme, study.cases.groups)
        for study, records in zip(studies, results, strict=True)
    ]


def on_common_splits(runs: Mapping[str, Run]) -> dict[str, Run]:
    """Mark a split as failed in every run if it failed in one.

    A run that failed throughout is left alone, so that the others keep their scores.
    """
    common = {name: list(run.records) for name, run in runs.items() if run.done}
    for split, records in enumerate(zip(*common.values(), strict=True)):
        if failure := next((r.failure for r in records if r.failure), ""):
            for of_run in common.values():
                of_run[split] = replace(of_run[split], outcome=None, failure=failure)
    return {**runs, **{n: replace(runs[n], records=r) for n, r in common.items()}}


def recall_and_size(runs: Mapping[str, Run], betas: Any) -> pd.DataFrame:
    """Score each run's posteriors again under a range of beta, without refitting."""
    betas = _BETAS if betas is None else betas
    if np.ndim(betas) != 1 or not len(betas):
        raise OptionError("betas must be a list of numbers, such as [0.5, 1, 2].")
    rules = [FBeta(beta) for beta in betas]
    rows = []
    for name, run in runs.items():
        for rule in rules:
            ruled = run.with_rule(rule)
            size, recall = ruled.mean("mean_size"), ruled.mean("recall")
            rows.append((name, rule.beta, size, recall))
    return pd.DataFrame(rows, columns=["model", "beta", "mean_size", "recall"])
