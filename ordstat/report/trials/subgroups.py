"""A subgroup analysis, laid out alike for its table and its forest plot."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from ordstat.analysis.fitted_analysis import FittedAnalysis
from ordstat.effects import contrasts
from ordstat.effects.comparisons import contrast_name
from ordstat.effects.outcomes import LATENT
from ordstat.effects.scenarios import Scenarios, scenarios_of
from ordstat.effects.trials.arms import Patients, count_patients, read_trial
from ordstat.effects.trials.subgroups import (
    Subgroups,
    subgroup_columns,
    subgroup_effects,
    subgroups_of,
)
from ordstat.effects.trials.treatment import Trial
from ordstat.errors import counted, listed, option
from ordstat.report.coefficient_names import labels_for
from ordstat.report.coefficients import (
    conditional_note,
    interval_note,
    ratio_meaning,
    ratio_of,
)
from ordstat.report.contrasts import NOT_ESTIMABLE, covariates
from ordstat.report.estimates import (
    JOURNAL_DIGITS,
    Column,
    RowBlock,
    TidyRow,
    as_ratio,
    cells_of,
    estimate_table,
    inline_column,
    number_column,
    p_column,
)
from ordstat.report.labels import Labels
from ordstat.report.outcomes import group_text
from ordstat.report.scenarios import transition_notes
from ordstat.report.term_tests import caveat_notes
from ordstat.report.trials.arms import (
    against,
    arm_names,
    averaged_note,
    dropped_note,
    favoured,
    pair_heading,
    patients_note,
)
from ordstat.system.options import Better
from ordstat.tables.cells import Cell, Footnote
from ordstat.tables.table import PlottedTable, with_plot

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NO_EFFECT = math.nan, math.nan, math.nan
_TESTS = {"LR": "likelihood-ratio", "Wald": "Wald"}


@dataclass(frozen=True)
class SubgroupReport:
    overall: pd.DataFrame
    by_column: Mapping[str, Subgroups]
    scenarios: Scenarios
    trial: Trial
    patients: Patients
    labels: Labels

    def table(self) -> PlottedTable:
        frames = [self.overall.assign(p_interaction=math.nan)]
        for effects, tests, _ in self.by_column.values():
            p_values = [tests[contrast].p_value for contrast in effects["contrast"]]
            frames.append(effects.assign(p_interaction=p_values))
        steps = transition_notes(self.scenarios, self.labels)
        table = estimate_table(
            "Subgroup",
            self._blocks(),
            self._columns(),
            title=f"Effect of {self.labels.variable(self.trial.variable)} in subgroups: "
            f"{against(self.trial, self.labels)}",
            notes=tuple(filter(None, [*self._methods(), *steps, *self._gaps()])),
            digits=JOURNAL_DIGITS,
            data=pd.concat(frames, ignore_index=True),
            spanners=("", self._counted, self._counted, "", ""),
        )
        return with_plot(table, self.plot)

    def plot(self, ax: "Axes | None") -> "Axes":
        from ordstat.report.plots.trials import plot_subgroups

        arms, columns = arm_names(self.trial, self.labels), self._columns()
        headings = [
            "{}: {}\n/ {}".format(self._counted, *arms),
            columns[2].heading.replace(" (", "\n("),
            "p for\ninteraction",
        ]
        lines: list[tuple[Any, ...]] = []
        for labels, rows, heading in self._blocks():
            assert isinstance(rows, list)
            if heading:
                lines.append(("block", heading, *_NO_EFFECT, "", "", ""))
            for label, row in zip(labels, rows, strict=True):
                control, treated, effect, p = map(_printed, cells_of(row, columns))
                counts = control and f"{control} / {treated}"
                latent = row.get("latent", _NO_EFFECT)
                lines.append((row["kind"], label, *latent, counts, effect, p))
        names = ["kind", "label", "estimate", "conf_low", "conf_high", *headings]
        frame = pd.DataFrame(lines, columns=names)
        return plot_subgroups(frame, headings, arms, "odds_ratio" in self.overall, ax)

    @property
    def _counted(self) -> str:
        """The heading of the counts. With repeated measures, rows are not patients."""
        return "Observations" if self.patients.unit else "N"

    def _columns(self) -> list[Column]:
        control, treated = arm_names(self.trial, self.labels)
        ratio = ratio_of(self.scenarios.population.fitted)
        return [
            number_column(control, "n_control", style="count"),
            number_column(treated, "n_treated", style="count"),
            inline_column(
                ratio.heading if ratio else "Latent difference", self.scenarios.alpha
            ),
            p_column("p for interaction"),
        ]

    def _blocks(self) -> Iterator[RowBlock]:
        """Yield one for each treated arm, and each rank or threshold with its own effect."""
        fitted, labels = self.scenarios.population.fitted, self.labels
        pairs = {contrast_name(pair): pair for pair in self.trial.pairs}
        for overall in self.overall.to_dict("records"):
            contrast, rank = overall["contrast"], overall.get("group")
            names, rows = ["Overall"], [_effect_row("overall", overall)]
            for name, (effects, tests, _) in self.by_column.items():
                names.append(labels.variable(name))
                rows.append({"kind": "column", "p_value": tests[contrast].p_value})
                for row in effects.to_dict("records"):
                    if (row["contrast"], row.get("group")) == (contrast, rank):
                        names.append(labels.level(name, row["level"]))
                        rows.append(_effect_row("level", row))
            arms = pair_heading(self.trial, pairs[contrast], labels)
            where = group_text(rank, LATENT, fitted, labels)
            yield RowBlock(names, rows, "; ".join(filter(None, (arms, where))))

    def _methods(self) -> Iterator[Footnote]:
        population, trial, labels = self.scenarios.population, self.trial, self.labels
        fitted, ratio = population.fitted, ratio_of(population.fitted)
        yield (
            f"A {'ratio above 1' if ratio else 'positive difference'} favours "
            f"{favoured(trial, labels)}: "
            f"it means {trial.better} ranks of {labels.response(fitted)}."
        )
        yield ratio_meaning(ratio, trial.better)
        note = "Each characteristic has its own model, with its interaction with the treatment"
        adjusted = covariates(fitted, [trial.variable], labels)
        yield f"{note}, adjusted for {adjusted}." if adjusted else f"{note}."
        yield averaged_note(trial, self.scenarios, labels)
        tests = (
            test
            for column in self.by_column.values()
            for test in column.interactions.values()
        )
        kinds = listed(dict.fromkeys(_TESTS[test.test] for test in tests))
        joint = ", each over all the ranks together" if "group" in self.overall else ""
        yield (
            f"Interactions have {kinds} tests{joint}. Nothing is adjusted for the number of "
            "subgroups."
        )
        yield conditional_note(fitted, labels.variable)
        assert population.variance is not None
        yield interval_note(population.variance)

    def _gaps(self) -> Iterator[Footnote]:
        if self.patients.unit:
            yield patients_note(self.patients, self.trial, self.labels)
        yield dropped_note(self.scenarios.population.n_dropped)
        named = {
            self.labels.variable(name): column
            for name, column in self.by_column.items()
        }
        for name, column in named.items():
            if column.n_missing:
                yield (
                    f"{name} is missing in {counted(column.n_missing, 'observation')}, which its "
                    "model leaves out."
                )
        tests = (
            (name, test)
            for name, column in named.items()
            for test in column.interactions.values()
        )
        yield from caveat_notes(list(tests))
        if any(column.effects["estimate"].hasnans for column in named.values()):
            yield f"An effect shown as n/a {NOT_ESTIMABLE}."


def _effect_row(kind: str, row: TidyRow) -> dict[Any, Any]:
    """Keep the latent difference for the plot, and drop the p-value within a subgroup."""
    return {
        **(as_ratio(row) if "odds_ratio" in row else row),
        "kind": kind,
        "is_indented": kind == "level",
        "p_value": None,
        "latent": (row["estimate"], row["conf_low"], row["conf_high"]),
    }


def _printed(cell: Cell) -> str:
    return (
        cell
        if isinstance(cell, str)
        else cell.printed(JOURNAL_DIGITS).replace("-", "−")
    )


def subgroups(
    fit: FittedAnalysis,
    variable: str,
    within: Any,
    better: Better,
    control: Any,
    alpha: float,
    given_labels: Any,
) -> SubgroupReport:
    scenarios, analysis = scenarios_of(fit, None, None, alpha, LATENT), fit.analysis
    population, fitted = scenarios.population, fit.fitted
    labels = labels_for(fit, given_labels, from_file=True).with_factors(population)
    trial = read_trial(scenarios, variable, better, control)
    fit.require("tests of interaction")
    population.check_changes([variable], "use margins() with " + option("by"))
    contrasts.check_reversible(fitted, trial.better)
    by_column = {
        name: subgroups_of(name, analysis, fitted, trial, scenarios.alpha)
        for name in subgroup_columns(within, variable, fitted, analysis.frame)
    }
    overall = subgroup_effects(scenarios, trial)
    patients = count_patients(analysis, population, trial)
    return SubgroupReport(overall, by_column, scenarios, trial, patients, labels)
