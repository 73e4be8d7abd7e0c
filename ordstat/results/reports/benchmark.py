"""A benchmark's table, in the layout of Alonso et al.'s Tables 3 to 5."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from ordstat.decision.scores import METRICS, sign_of
from ordstat.errors import counted, listed
from ordstat.inference.multiple import friedman, holm, mean_ranks
from ordstat.inference.rank_tests import signed_rank
from ordstat.results.significance import mark
from ordstat.tables.cells import Cell, Number, Phrase, PValue
from ordstat.tables.table import Table

Row = tuple[Cell, ...]


def task_table(
    means: pd.DataFrame,
    tests: pd.DataFrame,
    references: Mapping[str, str],
    metric: str,
    digits: int,
    notes: Sequence[str],
) -> Table:
    sign, complete = sign_of(metric), means.dropna()
    adjusted = tests.set_index(["group", "task", "model"])["p_adjusted"].to_dict()

    def row(name: str, scores: "pd.Series[float]", key: tuple[str, ...] = ()) -> Row:
        merit = sign * _as_printed(scores, digits)
        return name, *(
            Number(
                scores[model],
                bold=bool(merit[model] == merit.max()),
                mark=mark(adjusted.get((*key, model), 1)),
            )
            for model in scores.index
        )

    rows: list[Row] = []
    rules = set()
    groups = list(dict.fromkeys(means.index.get_level_values("group")))
    for group in groups:
        members = means.loc[group]
        rules.add(len(rows))
        rows += [(group or "Other tasks",)] * (groups != [""])
        rows += [
            row(str(task), scores, (group, str(task)))
            for task, scores in members.iterrows()
        ]
        if len(groups) > 1:
            rows.append(row("Average", pd.DataFrame(members).dropna().mean()))
    rules.add(len(rows))
    rows += [("All tasks",)] * (groups != [""])
    rows += [
        row("Average", complete.mean()),
        *_across_tasks(-sign * complete, references, digits),
    ]
    return Table(
        (METRICS[metric], *means.columns),
        tuple(rows),
        title=f"{METRICS[metric]} by task",
        notes=(*_notes(means, sign, references, digits), *notes),
        rules=frozenset(rules - {0}),
        digits=digits,
    )


def _as_printed(scores: "pd.Series[float]", digits: int) -> "pd.Series[float]":
    return scores.map(lambda value: round(float(value), digits))


def _across_tasks(
    losses: pd.DataFrame, references: Mapping[str, str], digits: int
) -> Iterator[Row]:
    if len(losses) < 2 or not references:
        return
    yield (
        "Mean rank",
        *(Number(rank, decimals=2) for rank in mean_ranks(losses.to_numpy())),
    )
    printed = losses.apply(_as_printed, digits=digits)
    outcomes = {
        model: np.sign(printed[other] - printed[model])
        for model, other in references.items()
    }
    for name, outcome in (("Wins", 1), ("Ties", 0), ("Losses", -1)):
        yield (
            name,
            *(
                Number(int((outcomes[model] == outcome).sum()), "count")
                if model in outcomes
                else ""
                for model in losses.columns
            ),
        )
    raw = [
        signed_rank(losses[a].to_numpy(), losses[b].to_numpy()).pvalue
        for a, b in references.items()
    ]
    p = dict(zip(references, holm(np.array(raw)), strict=True))
    yield (
        "Wilcoxon p",
        *(Number(p[model], "p") if model in p else "" for model in losses.columns),
    )


def _notes(
    means: pd.DataFrame, sign: int, references: Mapping[str, str], digits: int
) -> Iterator[Phrase]:
    complete = means.dropna()
    note = (
        f"The {'highest' if sign > 0 else 'lowest'} of each row, to "
        f"{counted(digits, 'decimal')}, is in bold."
    )
    if len(complete) > 1 and references:
        others = set(references.values())
        against = others.pop() if len(others) == 1 else "the reference"
        note += (
            f" Wins, ties (to {counted(digits, 'decimal')}) and losses are against "
            f"{against}, as is "
            "the Wilcoxon signed-rank test across tasks, with Holm's adjustment."
        )
    yield note
    if len(set(references.values())) > 1:
        yield f"References: {listed((f'{b} for {a}' for a, b in references.items()), most=30)}."
    if len(complete) > 1 and complete.shape[1] > 2:
        test = friedman(-sign * complete.to_numpy())
        statistic = Number(test.statistic, decimals=2)
        yield (
            "Friedman's test across tasks: chi-squared ",
            statistic,
            f" on {test.df} df, ",
            PValue(test.p_value),
            ".",
        )
    if len(complete) < len(means):
        yield (
            "Averages and tests leave out "
            f"{counted(len(means) - len(complete), 'task')} where a learner has no "
            "score."
        )
    if means.index.get_level_values("task").has_duplicates:
        yield (
            "Tasks that share a data set are not independent, so tests across them "
            "overstate the evidence."
        )
