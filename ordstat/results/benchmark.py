"""The result of ``ordstat.benchmark``."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from ordstat.analysis.leaks import question_answered
from ordstat.errors import OptionError, OrdstatWarning, counted, listed, option, warn
from ordstat.interval_rules.scores import METRICS, sign_of
from ordstat.prediction.comparing import Tasks, shared_studies
from ordstat.prediction.paired_tests import TestName, paired_tests, untested
from ordstat.prediction.run import (
    Run,
    floor_notes,
    on_common_splits,
    run_all,
    warning_notes,
)
from ordstat.prediction.score_tests import (
    critical_difference,
    mean_ranks,
    undistinguished,
)
from ordstat.report.benchmark import task_table
from ordstat.report.paired_tests import marks_note, reference_name, untested_note
from ordstat.system.options import check_choice, check_count, check_number, checked
from ordstat.tables.cells import DEFAULT_DIGITS, Footnote
from ordstat.tables.table import Summary, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_KEYS = ["group", "task"]


class Benchmark:
    """Several learners on several data sets. Made by `ordstat.benchmark`."""

    def __init__(
        self,
        tasks: Tasks,
        references: Mapping[str, str],
        test: TestName,
        n_jobs: int | None,
        checkpoint: str | Path | None,
    ) -> None:
        self._references, self._test = references, test
        first = next(iter(tasks.values()))
        self._tuned = [n for n, study in first.items() if study.procedure.is_tuned]
        self._questions: dict[str, list[str]] = {}
        for (_, task), studies in tasks.items():
            study: Any = next(iter(studies.values()))
            if asked := question_answered(study.cases, study.scheme, [study.procedure]):
                self._questions.setdefault(asked, []).append(task)
        self._full_runs = _run_tasks(tasks, n_jobs, checkpoint)
        self._runs = {
            key: on_common_splits(runs) for key, runs in self._full_runs.items()
        }
        self._labelled = [
            (f"{name} on {task} ({group})" if group else f"{name} on {task}", run)
            for (group, task), runs in self._full_runs.items()
            for name, run in runs.items()
        ]
        for label, run in self._labelled:
            if note := run.failure_note(label):
                warn(OrdstatWarning(note))

    def __repr__(self) -> str:
        learners = ", ".join(next(iter(self._runs.values())))
        return f"<Benchmark: {learners} on {counted(len(self._runs), 'task')}>"

    def _scheme_note(self) -> str:
        schemes = dict.fromkeys(
            f"{counted(len(run.records), 'split')} ({run.scheme.name(False)})"
            for _, run in self._labelled
        )
        note = f"Each score is over {listed(schemes, last='or')}."
        if self._tuned:
            note += f" Tuned without the test rows: {listed(self._tuned, most=30)}."
        for asked, tasks in self._questions.items():
            note += f" On {listed(tasks, most=30)}, the scores are for {asked}."
        return note

    def _leans_on_model(self, metric: str) -> bool:
        return any(run.leans_on_model(metric) for _, run in self._labelled)

    def _learner_notes(
        self, describe: Callable[..., Iterator[Footnote]]
    ) -> Iterator[Footnote]:
        """Describe each learner's outcomes, gathered over all the tasks."""
        tasks = list(self._full_runs.values())
        for name in tasks[0]:
            outcomes = [each for runs in tasks for each in runs[name].outcomes]
            yield from describe(outcomes, name)

    @property
    def scores(self) -> pd.DataFrame:
        """One row for each task, learner and split."""
        frames = {
            (*key, name): run.frame()
            for key, runs in self._full_runs.items()
            for name, run in runs.items()
        }
        return pd.concat(frames, names=[*_KEYS, "model"]).reset_index()

    @checked
    def means(self, metric: str = "f1") -> pd.DataFrame:
        """Average each learner's scores over the splits of each task.

        Parameters
        ----------
        metric : {"f1", "recall", "precision", "mean_size", "linear_loss", "log_loss", "rps"}
            The score to average.

        Returns
        -------
        DataFrame
            One row a task, indexed by its group and name, and one column a learner.

        Examples
        --------
        >>> import ordstat
        >>> anes = ordstat.datasets.load("anes")
        >>> tasks = {"party": ("PID ~ selfLR", anes), "left": ("selfLR ~ PID", anes)}
        >>> scheme = ordstat.Holdout(repeats=2)
        >>> result = ordstat.benchmark(tasks, ["logit", "cloglog"], scheme=scheme)
        >>> result.means("recall").round(2)
                     logit  cloglog
        group task
              party   0.67     0.63
              left    0.75     0.68
        """
        check_choice("metric", metric, METRICS)
        rows = [
            {name: run.mean(metric) for name, run in runs.items()}
            for runs in self._runs.values()
        ]
        index = pd.MultiIndex.from_tuples(list(self._runs), names=_KEYS)
        return pd.DataFrame(rows, index)

    def _tests(self, metrics: Sequence[str]) -> pd.DataFrame:
        frames, wanted = {}, self._references.items()
        for key, runs in self._runs.items():
            pairs = {a: b for a, b in wanted if runs[a].done and runs[b].done}
            frames[key] = paired_tests(runs, pairs, metrics, self._test)
        return pd.concat(frames, names=_KEYS).reset_index(_KEYS).reset_index(drop=True)

    @property
    def tests(self) -> pd.DataFrame:
        """The tests of `Comparison.tests`, made within each task."""
        return self._tests(list(METRICS))

    @checked
    def table(self, metric: str = "f1", *, digits: int = DEFAULT_DIGITS) -> Table:
        """Tabulate one metric by task and learner, with tests across tasks at the foot.

        Parameters
        ----------
        metric : {"f1", "recall", "precision", "mean_size", "linear_loss", "log_loss", "rps"}
            The score to tabulate.
        digits : int
            The decimals to print. Scores that agree to this many are tied.

        Returns
        -------
        Table
            The best score of each row is bold. Marks show the tests within each task.

        Examples
        --------
        >>> import ordstat
        >>> anes = ordstat.datasets.load("anes")
        >>> tasks = {"party": ("PID ~ selfLR", anes), "left": ("selfLR ~ PID", anes)}
        >>> scheme = ordstat.Holdout(repeats=2)
        >>> result = ordstat.benchmark(tasks, ["logit", "cloglog"], scheme=scheme)
        >>> print(result.table("recall", digits=2))
        Recall by task
        <BLANKLINE>
        Recall       logit   cloglog
        party        •0.67      0.63
        left         •0.75      0.68
        ----------------------------
        Average      •0.71      0.66
        Mean rank     1.00      2.00
        Wins                    0
        Ties                    0
        Losses                  2
        Wilcoxon p              0.50
        • stands for bold.
        The highest of each row, to 2 decimals, is in bold. Wins, ties (to 2 decimals) and
          losses are against logit, as is the Wilcoxon signed-rank test across tasks, with
          Holm's adjustment.
        Each score is over 2 splits (holdout).
        † p < 0.05, ‡ p < 0.01 against logit, by Nadeau and Bengio's corrected t test over the
          splits, with Holm's adjustment over the models.
        """
        check_choice("metric", metric, METRICS)
        check_count("digits", digits, least=0)
        runs = [run for each in self._runs.values() for run in each.values()]
        pairs, p_values = self._references, {}
        notes: list[Footnote] = [self._scheme_note()]
        is_tested = not self._leans_on_model(metric)
        if is_tested and metric in untested(runs, self._test):
            notes.append(untested_note([metric]))
        elif is_tested and pairs:
            tests = self._tests([metric]).set_index([*_KEYS, "model"])
            p_values = tests["p_adjusted"].to_dict()
            notes.append(marks_note(runs, self._test, reference_name(pairs)))
        notes += dict.fromkeys(note for run in runs for note in run.range_note())
        for label, run in self._labelled:
            notes += run.failure_notes(label)
        if any(len(run.done) < len(run.records) for run in runs):
            notes.append(
                "Within a task, learners are scored on the splits in which none failed."
            )
        if metric == "log_loss":
            notes += self._learner_notes(floor_notes)
        return task_table(
            self.means(metric),
            p_values,
            pairs,
            metric,
            digits,
            notes,
            is_tested=is_tested,
        )

    @checked
    def summary(
        self,
        metrics: Sequence[str] = ("f1", "recall", "mean_size", "linear_loss"),
        *,
        digits: int = DEFAULT_DIGITS,
    ) -> Summary:
        """Report the `table` of each metric, and any warnings that the fits gave.

        Parameters
        ----------
        metrics : str or list of str
            The scores to tabulate, named as in `table`.
        digits : int
            The decimals to print. Scores that agree to this many are tied.

        Returns
        -------
        Summary
            It prints as text, and exports to the other formats.

        Examples
        --------
        >>> import ordstat
        >>> anes = ordstat.datasets.load("anes")
        >>> tasks = {"party": ("PID ~ selfLR", anes), "left": ("selfLR ~ PID", anes)}
        >>> scheme = ordstat.Holdout(repeats=2)
        >>> result = ordstat.benchmark(tasks, ["logit", "cloglog"], scheme=scheme)
        >>> [table.title for table in result.summary(["f1", "log_loss"]).tables]
        ['F1 by task', 'Log loss by task']
        """
        metrics = [metrics] if isinstance(metrics, str) else metrics
        title = f"Benchmark on {counted(len(self._runs), 'task')}"
        tables = tuple(self.table(metric, digits=digits) for metric in metrics)
        return Summary(title, (), tables, tuple(self._learner_notes(warning_notes)))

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

        Parameters
        ----------
        metric : {"f1", "recall", "precision", "mean_size", "linear_loss", "log_loss", "rps"}
            The score to rank the learners by.
        test : {"wilcoxon", "nemenyi"}
            Pairwise signed-rank tests with Holm's adjustment, or Nemenyi's critical
            difference. With three or more learners, Friedman's test must reject first.
        alpha : float
            The level of the tests.
        ax : matplotlib Axes, optional
            Where to draw. By default, in a new figure.

        Returns
        -------
        matplotlib Axes
            The axes that were drawn on.

        Examples
        --------
        >>> import ordstat
        >>> from matplotlib import pyplot
        >>> anes = ordstat.datasets.load("anes")
        >>> tasks = {"party": ("PID ~ selfLR", anes), "left": ("selfLR ~ PID", anes)}
        >>> scheme = ordstat.Holdout(repeats=2)
        >>> result = ordstat.benchmark(tasks, ["logit", "cloglog"], scheme=scheme)
        >>> ax = result.plot_critical_difference("log_loss")
        >>> [text.get_text() for text in ax.texts]
        ['logit (1.00)', 'cloglog (2.00)']
        >>> pyplot.close(ax.figure)
        """
        from ordstat.report.plots.comparisons import plot_critical_difference

        check_choice("test", test, ("wilcoxon", "nemenyi"))
        check_number("alpha", alpha, above=0, below=1)
        losses = -sign_of(metric) * self.means(metric).dropna()
        if min(losses.shape) < 2:
            raise OptionError(
                "This diagram needs two or more learners with scores on two or more tasks."
            )
        if self._leans_on_model(metric):
            raise OptionError(
                "With ranges of ranks, learners are tested only in the log loss. Pass "
                + option("metric", "log_loss")
                + "."
            )
        ranks = pd.Series(mean_ranks(losses.to_numpy()), losses.columns)
        ranks, difference = ranks.sort_values(kind="stable"), None
        if test == "nemenyi":
            difference = critical_difference(*losses.shape, alpha)
        cliques = undistinguished(losses[ranks.index].to_numpy(), alpha, difference)
        return plot_critical_difference(ranks, cliques, difference, METRICS[metric], ax)


def _run_tasks(
    tasks: Tasks, n_jobs: int | None, checkpoint: str | Path | None
) -> dict[tuple[str, str], dict[str, Run]]:
    """Run every learner on every task. Those that differ only in their rule share fits."""
    shared = [(key, *each) for key in tasks for each in shared_studies(tasks[key])]
    runs = run_all([study for _, _, study in shared], n_jobs, checkpoint)
    by_learner = {
        (key, name): run.changed(itemgetter(place))
        for (key, names, _), run in zip(shared, runs, strict=True)
        for place, name in enumerate(names)
    }
    return {key: {name: by_learner[key, name] for name in tasks[key]} for key in tasks}
