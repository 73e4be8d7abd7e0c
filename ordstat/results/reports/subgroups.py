"""A subgroup analysis, laid out alike for its table and its forest plot."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from ordstat.effects.contrasts import Pair, contrast_name
from ordstat.effects.margins import Population
from ordstat.errors import counted, listed
from ordstat.pipeline.subgroups import Subgroups
from ordstat.results.reports.contrasts import (
    NOT_ESTIMABLE,
    rank_text,
    ratio_meaning,
    ratio_of,
)
from ordstat.results.reports.hypotheses import caveat_notes
from ordstat.results.reports.inline import (
    JOURNAL_DIGITS,
    as_ratio,
    p_cell,
    with_interval,
)
from ordstat.results.reports.labels import Labels
from ordstat.results.reports.model import (
    conditional_note,
    interval_heading,
)
from ordstat.tables.cells import Cell, Note, Number
from ordstat.tables.table import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class _Line(NamedTuple):
    kind: str
    """One of "block", "overall", "column" and "level"."""
    label: str
    cells: tuple[Cell, ...] = ()
    """The arms' counts, the effect and the p-value of interaction."""
    effect: tuple[float, ...] = (math.nan,) * 3
    """The latent difference and its interval."""


@dataclass(frozen=True)
class SubgroupReport:
    overall: pd.DataFrame
    by_column: Mapping[str, Subgroups]
    population: Population
    variable: str
    pairs: Sequence[Pair]
    better: str
    alpha: float
    labels: Labels

    def table(self) -> Table:
        lines, (control, treated) = list(self._lines()), self._arms
        frames = [
            own.effects.assign(p_interaction=own.interaction.p_value)
            for own in self.by_column.values()
        ]
        overall = self.overall.assign(p_interaction=math.nan)
        return Table(
            ("Subgroup", control, treated, self._effect_heading, "p for interaction"),
            tuple((line.label, *line.cells) for line in lines),
            title=f"Effect of {self.labels.variable(self.variable)} in subgroups",
            notes=tuple(filter(None, self._notes())),
            digits=JOURNAL_DIGITS,
            data=pd.concat([overall, *frames], ignore_index=True),
            indented=frozenset(
                i for i, line in enumerate(lines) if line.kind == "level"
            ),
            spanners=("", "N", "N", "", ""),
        )

    def plot(self, ax: "Axes | None") -> "Axes":
        from ordstat.plots.trials import plot_subgroups

        def printed(cell: Cell) -> str:
            return (
                cell
                if isinstance(cell, str)
                else cell.printed(JOURNAL_DIGITS).replace("-", "−")
            )

        rows = []
        for line in self._lines():
            control, treated, effect, p = map(printed, line.cells or [""] * 4)
            counts = control and f"{control} / {treated}"
            rows.append((line.kind, line.label, *line.effect, counts, effect, p))
        texts = [
            "N, {} /\n{}".format(*self._arms),
            self._effect_heading.replace(" (", "\n("),
            "p for\ninteraction",
        ]
        frame = pd.DataFrame(
            rows, columns=["kind", "label", "estimate", "conf_low", "conf_high", *texts]
        )
        return plot_subgroups(
            frame, texts, self._arms, ratio_of(self.population.fitted) is not None, ax
        )

    @property
    def _arms(self) -> tuple[str, str]:
        control, treated = (
            self.labels.group(self.variable, level) for level in self.pairs[0]
        )
        return control, "Treated" if self.pairs[1:] else treated

    @property
    def _effect_heading(self) -> str:
        ratio = ratio_of(self.population.fitted)
        return f"{ratio.heading if ratio else 'Latent difference'} ({interval_heading(self.alpha)})"

    def _lines(self) -> Iterator[_Line]:
        """A block for each treated arm, and for each rank or threshold with its own effect."""
        fitted, labels = self.population.fitted, self.labels
        for pair in self.pairs:
            arms = " against ".join(
                labels.group(self.variable, level) for level in pair[::-1]
            )
            for top in self.overall[
                self.overall["contrast"] == contrast_name(pair)
            ].to_dict("records"):
                rank = rank_text(top, fitted, "latent", labels)
                if heading := "; ".join(
                    filter(None, (arms if self.pairs[1:] else "", rank))
                ):
                    yield _Line("block", heading)
                yield self._line("overall", "Overall", top)
                for name, own in self.by_column.items():
                    yield _Line(
                        "column",
                        labels.variable(name),
                        ("", "", "", p_cell(own.interaction.p_value)),
                    )
                    for row in own.effects.to_dict("records"):
                        if all(
                            row.get(key) == top.get(key)
                            for key in ("contrast", "group")
                        ):
                            yield self._line(
                                "level", labels.level(name, row["level"]), row
                            )

    def _line(self, kind: str, label: str, row: Any) -> _Line:
        is_ratio = "odds_ratio" in row
        cell = with_interval(
            as_ratio(row) if is_ratio else row, is_ratio=is_ratio, dash=is_ratio
        )
        counts = (Number(row[arm], "count") for arm in ("n_control", "n_treated"))
        effect = row["estimate"], row["conf_low"], row["conf_high"]
        return _Line(kind, label, (*counts, cell, ""), effect)

    def _notes(self) -> Iterator[Note]:
        fitted, variance, labels = (
            self.population.fitted,
            self.population.variance,
            self.labels,
        )
        assert variance is not None
        ratio, arm = (
            ratio_of(fitted),
            "the treated arm" if self.pairs[1:] else self._arms[1],
        )
        yield (
            f"A {'ratio above 1' if ratio else 'positive difference'} favours {arm}: it means "
            f"{self.better} ranks of {labels.response(fitted)}. {ratio_meaning(ratio, self.better)}"
        ).strip()
        others = (
            labels.variable(n)
            for n in fitted.formula.predictor_columns
            if n != self.variable
        )
        note = "Each characteristic has its own model, with its interaction with the treatment"
        adjusted = listed(others, most=30)
        yield f"{note}, adjusted for {adjusted}." if adjusted else f"{note}."
        kinds = {"LR": "likelihood-ratio", "Wald": "Wald"}
        used = listed(
            dict.fromkeys(
                kinds[own.interaction.test] for own in self.by_column.values()
            )
        )
        yield f"Interactions have {used} tests. Nothing is adjusted for the number of subgroups."
        tests = [
            (labels.variable(name), own.interaction)
            for name, own in self.by_column.items()
        ]
        yield from caveat_notes(tests)
        for name, own in self.by_column.items():
            if own.n_missing:
                yield (
                    f"{labels.variable(name)} is missing in {counted(own.n_missing, 'row')}, "
                    "which its model leaves out."
                )
        if any(own.effects["estimate"].hasnans for own in self.by_column.values()):
            yield f"An effect shown as n/a {NOT_ESTIMABLE}."
        yield conditional_note(fitted, labels.variable)
        yield variance.full_note
