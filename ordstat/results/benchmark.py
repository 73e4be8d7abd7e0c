"""The result of ``ordstat.benchmark``."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from ordstat.decision.scores import METRICS, sign_of
from ordstat.errors import OptionError, OrdstatWarning, counted, listed, warn
from ordstat.inference.multiple import critical_difference, mean_ranks, undistinguished
from ordstat.options import check_choice, check_count, check_number, checked
from ordstat.pipeline.shared_fits import run_tasks
from ordstat.pipeline.tasks import Task
from ordstat.results.reports.benchmark import task_table
from ordstat.results.run import Run, floor_notes, on_common_splits, warning_notes
from ordstat.results.significance import (
    TestName,
    marks_note,
    paired_tests,
    unmarked,
    unmarked_note,
)
from ordstat.tables.cells import DEFAULT_DIGITS
from ordstat.tables.table import Summary, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_KEYS = ["group", "task"]


class Benchmark:
    """Several learners on several data sets. Made by `ordstat.benchmark`."""

    def __init__(
        self,
        tasks: Sequence[Task],
        references: Mapping[str, str],
        test: TestName,
        n_jobs: int | None,
        checkpoint: str | Path | None,
    ) -> None:
        self._references, self._test = references, test
        self._tuned = [
            name
            for name, analysis in tasks[0].analyses.items()
            if analysis.plan.is_tuned
        ]
        self._own = {
            (task.group, task.name): {
                name: Run(records, study.scheme, study.cases.groups)
                for name, (study, records) in results.items()
            }
            for task, results in zip(
                tasks, run_tasks(tasks, n_jobs, checkpoint), strict=True
            )
        }
        self._runs = {key: _comparable(runs) for key, runs in self._own.items()}
        for name, run in self._named_runs():
            if note := run.failure_note(name):
                warn(OrdstatWarning(note))

    def __repr__(self) -> str:
        learners = ", ".join(next(iter(self._runs.values())))
        return f"<Benchmark: {learners} on {counted(len(self._runs), 'task')}>"

    def _named_runs(self) -> Iterator[tuple[str, Run]]:
        for (group, task), runs in self._own.items():
            for name, run in runs.items():
                yield f"{name} on {task}{f' ({group})' if group else ''}", run

    def _scheme_note(self) -> str:
        runs = (run for _, run in self._named_runs())
        schemes = dict.fromkeys(
            f"{counted(len(r.records), 'split')} ({r.scheme.name(False)})" for r in runs
        )
        tuning = (
            f" Tuned without the test rows: {listed(self._tuned, most=30)}."
            * bool(self._tuned)
        )
        return f"Each score is over {listed(schemes, last='or')}.{tuning}"

    def _outcomes(self) -> dict[str, list[Any]]:
        """Each learner's, over all tasks."""
        tasks = list(self._own.values())
        return {
            name: [o for runs in tasks for o in runs[name].outcomes]
            for name in tasks[0]
        }

    @property
    def scores(self) -> pd.DataFrame:
        """One row for each task, learner and split."""
        frames = {
            (*key, name): run.frame()
            for key, runs in self._own.items()
            for name, run in runs.items()
        }
        return pd.concat(frames, names=[*_KEYS, "model"]).reset_index()

    @checked
    def means(self, metric: str = "f1") -> pd.DataFrame:
        """One row a task and one column a learner."""
        check_choice("metric", metric, METRICS)
        rows = [
            {name: run.mean(metric) for name, run in runs.items()}
            for runs in self._runs.values()
        ]
        return pd.DataFrame(
            rows, pd.MultiIndex.from_tuples(list(self._runs), names=_KEYS)
        )

    def _tests(self, metrics: Sequence[str]) -> pd.DataFrame:
        frames = {}
        for key, runs in self._runs.items():
            pairs = {
                a: b
                for a, b in self._references.items()
                if runs[a].done and runs[b].done
            }
            frames[key] = paired_tests(runs, pairs, metrics, self._test)
        return pd.concat(frames, names=_KEYS).reset_index(_KEYS).reset_index(drop=True)

    @property
    def tests(self) -> pd.DataFrame:
        """As `Comparison.tests`, within each task."""
        return self._tests(list(METRICS))

    @checked
    def table(self, metric: str = "f1", *, digits: int = DEFAULT_DIGITS) -> Table:
        """One metric by task and learner, with the tests across tasks at its foot.

        Scores that agree to `digits` decimals are tied.
        """
        check_count("digits", digits, least=0)
        runs = [run for each in self._runs.values() for run in each.values()]
        pairs = self._references
        against = (
            next(iter(pairs.values()))
            if len(set(pairs.values())) == 1
            else "the reference"
        )
        tests = self._tests([metric])
        marks = [marks_note(runs, self._test, against)] * bool(pairs)
        if metric in unmarked(runs, self._test):
            tests, marks = tests[:0], [unmarked_note([metric])]
        troubles = [
            note for name, run in self._named_runs() for note in run.failure_notes(name)
        ]
        if any(len(run.done) < len(run.records) for run in runs):
            troubles.append(
                "Within a task, learners are scored on the splits in which none failed."
            )
        if metric == "log_loss":
            troubles += [
                note
                for name, each in self._outcomes().items()
                for note in floor_notes(each, name)
            ]
        return task_table(
            self.means(metric),
            tests,
            pairs,
            metric,
            digits,
            [self._scheme_note(), *marks, *troubles],
        )

    @checked
    def summary(
        self,
        metrics: Sequence[str] = ("f1", "recall", "mean_size", "linear_loss"),
        *,
        digits: int = DEFAULT_DIGITS,
    ) -> Summary:
        """The `table` of each metric, and any warnings that the fits gave."""
        metrics = [metrics] if isinstance(metrics, str) else metrics
        notes = (
            note
            for name, each in self._outcomes().items()
            for note in warning_notes(each, name)
        )
        return Summary(
            f"Benchmark on {counted(len(self._runs), 'task')}",
            (),
            tuple(self.table(metric, digits=digits) for metric in metrics),
            tuple(notes),
        )

    @checked
    def plot_critical_difference(
        self,
        metric: str = "f1",
        *,
        test: Literal["wilcoxon", "nemenyi"] = "wilcoxon",
        alpha: float = 0.05,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draw mean ranks, with a bar across learners that cannot be told apart.

        `test` is pairwise signed-rank tests with Holm's adjustment, or Nemenyi's
        critical difference. Either follows Friedman's test, for three or more.
        """
        from ordstat.plots.ranks import plot_critical_difference

        check_choice("test", test, ("wilcoxon", "nemenyi"))
        check_number("alpha", alpha, above=0, below=1)
        losses = -sign_of(metric) * self.means(metric).dropna()
        if min(losses.shape) < 2:
            raise OptionError(
                "This diagram needs two or more learners with scores on two or more tasks."
            )
        ranks = pd.Series(mean_ranks(losses.to_numpy()), losses.columns).sort_values(
            kind="stable"
        )
        difference = (
            critical_difference(*losses.shape, alpha) if test == "nemenyi" else None
        )
        cliques = undistinguished(losses[ranks.index].to_numpy(), alpha, difference)
        return plot_critical_difference(ranks, cliques, difference, METRICS[metric], ax)


def _comparable(runs: Mapping[str, Run]) -> dict[str, Run]:
    """On common splits, but a learner that always failed does not sink the others."""
    alive = {name: run for name, run in runs.items() if run.done}
    return {
        **runs,
        **dict(zip(alive, on_common_splits(list(alive.values())), strict=True)),
    }
