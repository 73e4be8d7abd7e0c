"""What tables and plots call each kind of outcome."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd

from ordstat.effects.outcomes import (
    Outcome,
    is_continuous,
    quantile_scale,
    scale_scores,
)
from ordstat.errors import option
from ordstat.formula.interval import is_interval
from ordstat.models.fitted_model import FittedModel
from ordstat.notes import Note
from ordstat.report.facts import with_six_digits
from ordstat.report.labels import Labels
from ordstat.tables.cells import Footnote


class OutcomeWords(NamedTuple):
    stub: str
    """The heading over the rows' names."""
    averages: str
    """The title of a table of averages."""
    noun: str
    """What a change or a difference is in."""
    axis: str


_WORDS = {
    "rank": OutcomeWords(
        "Rank", "Average probabilities", "the probability of each rank", "probability"
    ),
    "at_least": OutcomeWords(
        "At least rank",
        "Average probabilities of reaching each rank",
        "the probability of each rank or a higher one",
        "probability",
    ),
    "at_most": OutcomeWords(
        "Up to rank",
        "Average cumulative probabilities",
        "the probability of each rank or a lower one",
        "probability",
    ),
    "mean": OutcomeWords("Outcome", "Average mean rank", "the mean rank", "mean rank"),
    "quantile": OutcomeWords(
        "Quantile",
        "Quantiles of the average distribution",
        "each quantile of the average distribution",
        "quantile",
    ),
    "latent": OutcomeWords(
        "Outcome", "Average latent values", "the latent value", "latent value"
    ),
}


def words_for(outcome: Outcome, fitted: FittedModel) -> OutcomeWords:
    """A continuous outcome has values and a mean, where a scale has ranks and a mean rank."""
    words = _WORDS[outcome.kind]
    if not is_continuous(fitted):
        return words
    if outcome.kind == "mean":
        return OutcomeWords("Outcome", "Means", "the mean", "mean")
    return OutcomeWords._make(
        w.replace("rank", "value").replace("Rank", "Value") for w in words
    )


def group_name(
    group: Any, outcome: Outcome, fitted: FittedModel, labels: Labels
) -> str:
    """Name what a row is for, in a table whose headings say which outcome it is."""
    if outcome.kind == "quantile":
        return "Median" if group == 0.5 else f"{100 * group:.6g}%"
    if outcome.is_latent:
        return group_text(group, outcome, fitted, labels)
    return labels.rank(fitted, group)


def group_text(
    group: Any, outcome: Outcome, fitted: FittedModel, labels: Labels
) -> str:
    """Say in full which rank, threshold or quantile a row is for, if it is not for all."""
    if pd.isna(group):
        return ""
    if outcome.kind == "quantile":
        return "Median" if group == 0.5 else f"{100 * group:.6g}% quantile"
    rank = labels.rank(fitted, group)
    if not outcome.is_latent:
        beyond = {"at_least": " or higher", "at_most": " or lower"}
        unit = "Value" if is_continuous(fitted) else "Rank"
        return f"{unit} {rank}{beyond.get(outcome.kind, '')}"
    if fitted.formula.nominal:
        return f"At {labels.cut(fitted, group)}"
    return f"{rank} against {labels.rank(fitted, fitted.present_labels[0])}"


def noun_for(outcome: Outcome, fitted: FittedModel, labels: Labels) -> str:
    """Say what a change is in. A single rank or quantile is named."""
    if len(outcome.chosen) != 1:
        return words_for(outcome, fitted).noun
    text = group_text(outcome.groups(fitted)[0], outcome, fitted, labels)
    text = text[0].lower() + text[1:]
    if outcome.is_probability and outcome.groups(fitted)[0] == _last_reached(
        outcome, fitted
    ):
        text = text.rpartition(" or ")[0]
    return f"the probability of {text}" if outcome.is_probability else f"the {text}"


def _last_reached(outcome: Outcome, fitted: FittedModel) -> Any:
    return fitted.levels.labels[-1 if outcome.kind == "at_least" else 0]


def scale_notes(
    outcome: Outcome, fitted: FittedModel, labels: Labels
) -> Iterator[Footnote]:
    """Say what the numbers count, where that is not plain."""
    if outcome.is_by_rank and is_continuous(fitted):
        yield Note(
            "a_line_a_value",
            "This table has a line for every value.",
            "For a shorter one, pass "
            + option("outcome", "mean")
            + ", "
            + option("q", 0.5)
            + " or "
            + option("at_least")
            + ".",
            for_readers="",
        )
    if outcome.kind == "mean":
        yield scores_note(fitted, labels)
    elif outcome.kind == "quantile" and not outcome.is_a_rank(fitted):
        yield quantiles_note(fitted)


def quantiles_note(fitted: FittedModel) -> str:
    note = "Quantiles are interpolated between the observed values."
    if quantile_scale(fitted).has_open_ends:
        note += " One that lies beyond a limit is n/a, and an interval that passes it is open."
    return note


def scores_note(fitted: FittedModel, labels: Labels) -> str:
    """Say what a mean is of, unless it is of the ranks' own numbers."""
    if is_continuous(fitted) and is_interval(fitted.formula.response):
        low, *_, high = (labels.rank(fitted, rank) for rank in fitted.present_labels)
        return with_six_digits(
            f"A mean counts any value below {low} or above {high} as that one."
        )
    if fitted.levels.are_numbers:
        return ""
    ends = zip(scale_scores(fitted.levels), fitted.levels.labels, strict=True)
    first, *_, last = (
        f"{score:g} ({labels.rank(fitted, rank)})" for score, rank in ends
    )
    return f"A mean counts the ranks from {first} to {last}."
