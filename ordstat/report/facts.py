"""The labelled facts at the head of a summary: its formula, ranks, rows and likelihood."""

import math
import re
from collections.abc import Iterator, Sequence

from ordstat.errors import counted, listed
from ordstat.formula.syntax import without_quoting
from ordstat.formula.terms import Formula, one_sided
from ordstat.notes import Wording
from ordstat.rows.model_frame import RowCounts
from ordstat.tables.cells import Number, Phrase, PValue

_MOST_RANKS_NAMED = 12
RANGES_FITTED = (
    "A range of ranks counts by the probability of all its ranks together. That assumes that the "
    "range says nothing about which of them is true."
)
Fact = tuple[str, Phrase]


def formula_facts(formula: Formula) -> Iterator[tuple[Fact]]:
    yield (("Formula", formula.label),)
    for part in ("nominal", "scale"):
        if part == "nominal" and formula.chooses_nominal:
            yield (("Nominal", "chosen by tests in each training part"),)
        elif terms := formula.parts[part]:
            yield ((part.capitalize(), without_quoting(one_sided(terms))),)


def ranks_fact(names: Sequence[str]) -> Fact:
    if len(names) <= _MOST_RANKS_NAMED:
        return "Ranks", " < ".join(names)
    some = " < ".join([*names[:3], "...", *names[-2:]])
    return "Ranks", f"{with_six_digits(some)} ({len(names):,} ranks)"


def with_six_digits(text: str) -> str:
    """Round the long decimals of a computed outcome."""

    def rounded(match: re.Match[str]) -> str:
        return f"{float(match[0]):.{max(6, len(match[1]) + 3)}g}"

    return re.sub(r"(\d+)\.\d{8,}(e[-+]\d+)?", rounded, text)


def rows_fact(counts: RowCounts, is_survey: bool = False) -> Fact:
    opening = " ("
    if counts.n_weighted is not None:
        opening = f" by frequency weight in {counts.n_weighted:,} ("
    closing = " dropped for missing values)" if counts.n_dropped else " dropped)"
    if counts.left_out:
        closing += f", counting {listed(counts.left_out)} as missing"
    if counts.n_ranges:
        closing += f", {counts.n_ranges:,.12g} with a range of ranks"
    if counts.is_sampled and not is_survey:
        closing += ", with sampling weights"
    if counts.subset:
        text, outside, n_missing = counts.subset
        condition = Wording(f" {text}".rstrip(), without_subset="")
        closing += (
            "; the subset"
            + condition
            + f" leaves out {counted(outside, 'row')} of the table"
        )
        if n_missing:
            closing += f", {n_missing:,} of them for a missing value"
    total, dropped = Number(counts.total, "count"), Number(counts.n_dropped, "count")
    return "Rows", (total, opening, dropped, closing)


def likelihood_facts(statistics: dict[str, float], is_sampled: bool) -> Iterator[Fact]:
    if not math.isnan(value := statistics["log_likelihood"]):
        yield (
            "Pseudo log-likelihood" if is_sampled else "Log-likelihood",
            (Number(value, fewer=1),),
        )
    if not math.isnan(statistics["aic"]):
        yield "AIC", (Number(statistics["aic"], fewer=1),)
    for name, p in (
        ("LR test", statistics["lr_p_value"]),
        ("Wald test", statistics["wald_p_value"]),
    ):
        if not math.isnan(p):
            yield name, (PValue(p),)
