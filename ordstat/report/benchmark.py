"""A benchmark's table, in the layout of Alonso et al.'s Tables 3 to 5."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from ordstat.errors import counted, listed
from ordstat.inference.variance.simultaneous import holm
from ordstat.inference.wilcoxon import signed_rank
from ordstat.interval_rules.scores import METRICS, sign_of
from ordstat.prediction.score_tests import friedman, mean_ranks
from ordstat.report.paired_tests import mark, reference_name
from ordstat.tables.cells import Cell, Footnote, Number, Phrase, PValue
from ordstat.tables.table import Table

Row = tuple[Cell, ...]


def task_table(
    means: pd.DataFrame,
    p_values: Mapping[Any, float],
    references: Mapping[str, str],
    metric: str,
    digits: int,
    notes: Sequence[Footnote],
    *,
    is_tested: bool,
) -> Table:
    """Lay out the means. `p_values` has those to mark, by group, task and learner."""
    sign, complete = sign_of(metric), means.dropna()
    references = references if is_tested else {}

    def row(name: str, scores: "pd.Series[float]", key: tuple[str, ...] = ()) -> Row:
        merit = sign * _as_printed(scores, digits)
        cells: list[Cell] = [name]
        for model in scores.index:
            is_best = bool(merit[model] == merit.max())
            marked = mark(p_values.get((*key, model), 1))
            cells.append(Number(scores[model], bold=is_best, mark=marked))
        return tuple(cells)

    rows: list[Row] = []
    rules = set()
    groups = list(means.index.unique("group"))
    for group in groups:
        members = means.loc[group]
        rules.add(len(rows))
        if any(groups):
            rows.append((group or "Other tasks",))
        for task, scores in members.iterrows():
            rows.append(row(str(task), scores, (group, str(task))))
        if len(groups) > 1:
            rows.append(row("Average", pd.DataFrame(members).dropna().mean()))
    rules.add(len(rows))
    if any(groups):
        rows.append(("All tasks",))
    rows.append(row("Average", complete.mean()))
    if len(complete) > 1 and references:
        rows += _across_tasks(-sign * complete, references, digits)
    return Table(
        (METRICS[metric], *means.columns),
        tuple(rows),
        title=f"{METRICS[metric]} by task",
        notes=(*_notes(means, sign, references, digits, is_tested), *notes),
        rules=frozenset(rules - {0}),
        digits=digits,
    )


def _as_printed(scores: "pd.Series[float]", digits: int) -> "pd.Series[float]":
    return scores.map(lambda value: round(float(value), digits))


def _across_tasks(
    losses: pd.DataFrame, references: Mapping[str, str], digits: int
) -> Iterator[Row]:
    models = list(losses.columns)

    def row(name: str, values: Mapping[str, Any], style: Literal["count", "p"]) -> Row:
        return name, *(Number(values[m], style) if m in values else "" for m in models)

    ranks = mean_ranks(losses.to_numpy())
    yield "Mean rank", *(Number(rank, decimals=2) for rank in ranks)
    printed = losses.apply(_as_printed, digits=digits)
    signs = {a: np.sign(printed[b] - printed[a]) for a, b in references.items()}
    for name, sign in (("Wins", 1), ("Ties", 0), ("Losses", -1)):
        yield row(name, {m: int((s == sign).sum()) for m, s in signs.items()}, "count")
    arrays = {model: losses[model].to_numpy() for model in models}
    raw = [signed_rank(arrays[a], arrays[b]).pvalue for a, b in references.items()]
    adjusted = holm(np.array(raw))
    yield row("Wilcoxon p", dict(zip(references, adjusted, strict=True)), "p")


def _notes(
    means: pd.DataFrame,
    sign: int,
    references: Mapping[str, str],
    digits: int,
    is_tested: bool,
) -> Iterator[Phrase]:
    complete = means.dropna()
    best, decimals = "highest" if sign > 0 else "lowest", counted(digits, "decimal")
    note = f"The {best} of each row, to {decimals}, is in bold."
    if len(complete) > 1 and references:
        note += (
            f" Wins, ties (to {decimals}) and losses are against {reference_name(references)}, "
            "as is the Wilcoxon signed-rank test across tasks, with Holm's adjustment."
        )
    yield note
    if len(set(references.values())) > 1:
        yield f"References: {listed((f'{b} for {a}' for a, b in references.items()), most=30)}."
    if is_tested and len(complete) > 1 and complete.shape[1] > 2:
        test = friedman(-sign * complete.to_numpy())
        opening = "Friedman's test across tasks: chi-squared "
        statistic = Number(test.statistic, decimals=2)
        yield opening, statistic, f" on {test.df} df, ", PValue(test.p_value), "."
    if len(complete) < len(means):
        left_out = counted(len(means) - len(complete), "task")
        yield f"Averages and tests leave out {left_out} where a learner has no score."
    if means.index.get_level_values("task").has_duplicates:
        yield (
            "Tasks that share a data set are not independent, so tests across them "
            "overstate the evidence."
        )
