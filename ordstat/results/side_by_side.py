"""Several regression models in one table."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ordstat.decision.scores import METRICS
from ordstat.errors import listed
from ordstat.models.parameters import CONSTANTS
from ordstat.results.fit.front import Fit
from ordstat.results.fit.parameters import IntervalMethod
from ordstat.results.reports.intervals import fewer_digits
from ordstat.results.reports.labels import Labels
from ordstat.results.reports.model import (
    NOMINAL_SIGN,
    interval_heading,
    ratio_cells,
)
from ordstat.results.reports.random_effects import (
    component_label,
    component_rows,
    table_notes,
)
from ordstat.results.reports.ratios import (
    PART_HEADINGS,
    EstimateKind,
    labelled_estimates,
    ratio_name,
)
from ordstat.tables.cells import Cell, Number, Span
from ordstat.tables.table import Table

_STARS = {0.001: "***", 0.01: "**", 0.05: "*"}
_STATISTICS = {
    "log_likelihood": "Log-likelihood",
    "aic": "AIC",
    "r2_mcfadden": "McFadden's R²",
}
_SCORES = ("f1", "recall", "mean_size", "linear_loss")

Row = tuple[Cell, ...]


@dataclass(frozen=True)
class SideBySide:
    """The arguments of `ordstat.table`."""

    fits: Mapping[str, Fit]
    estimate: EstimateKind | None
    shows_errors: bool
    method: IntervalMethod
    alpha: float
    labels: Any
    stars: bool
    thresholds: bool
    scores: bool

    def table(self, title: str) -> Table:
        linear = {name: fit for name, fit in self.fits.items() if fit._any_variance}
        ratio = ratio_name(self.estimate, [fit._fitted for fit in linear.values()])
        labels = Labels.of(self.labels, [fit._fitted for fit in self.fits.values()])
        frames, methods = [], {}
        for name, fit in linear.items():
            ends, methods[name] = fit._intervals(self.alpha, self.method)
            own = labelled_estimates(
                fit._fitted, fit._variance, ends, labels, bool(ratio)
            )
            frames.append(own.assign(model=name))
        lines = pd.concat(frames) if frames else pd.DataFrame(columns=["part"])
        lines = lines if self.thresholds else lines[~lines["part"].isin(CONSTANTS)]
        components = self._components(labels)
        body = [
            *self._body(lines),
            *component_rows(components, list(self.fits), self.shows_errors),
        ]
        statistics = list(self._statistics(labels))
        scores = list(self._scores())
        foot = [row for row in (*statistics, *scores) if len(row) > 1]
        return Table(
            (f"{ratio or 'Coefficient'}s", *self.fits),
            (*body, *statistics, *scores),
            title=title,
            rules=frozenset(
                {len(body), len(body) + len(statistics)}
                - {0, len(body + statistics + scores)}
            ),
            notes=tuple(self._notes(set(lines["part"]), bool(ratio), methods, labels)),
            data=self._tidy(lines, components, foot),
        )

    def _body(self, lines: pd.DataFrame) -> Iterator[Row]:
        for part, heading in PART_HEADINGS.items():
            by_term: dict[str, dict[Any, dict[str, Any]]] = {}
            for line in lines[lines["part"] == part].to_dict("records"):
                by_term.setdefault(line["key"][0], {}).setdefault(line["key"], {})[
                    line["model"]
                ] = line
            if by_term and heading:
                yield (heading,)
            # Main effects come first, whichever model brought them.
            for term in sorted(
                by_term.values(), key=lambda term: len(next(iter(term)))
            ):
                for by_model in term.values():
                    above, below = zip(
                        *(self._cells(by_model.get(name)) for name in self.fits),
                        strict=True,
                    )
                    yield (next(iter(by_model.values()))["label"], *above)
                    if any(below):
                        yield ("", *below)

    def _cells(self, line: dict[str, Any] | None) -> tuple[Cell, Cell]:
        if line is None or line["is_reference"]:
            return "" if line is None else "reference", ""
        value, error, low, high = (
            line[k] for k in ("estimate", "std_error", "conf_low", "conf_high")
        )
        number, span = (
            ratio_cells(value, error, low, high)
            if line["is_ratio"]
            else (Number(value, error=error), Span.of(low, high, error))
        )
        if self.stars and line["part"] not in CONSTANTS:
            number = replace(
                number,
                mark=next(
                    (s for level, s in _STARS.items() if line["p_value"] < level), ""
                ),
            )
        error *= number.value if line["is_ratio"] else 1
        if self.shows_errors:
            return number, Number(error, "bracketed", error=error)
        return number, "" if self.fits[line["model"]]._variance.is_withheld else span

    def _components(self, labels: Labels) -> list[dict[Any, Any]]:
        return [
            {
                **row,
                "model": name,
                "part": "random",
                "label": component_label(row, labels),
            }
            for name, fit in self.fits.items()
            if fit._fitted.formula.random
            for row in fit._components(self.alpha).to_dict("records")
        ]

    def _statistics(self, labels: Labels) -> Iterator[Row]:
        yield ("Fit",)
        yield ("Rows", *(Number(fit.nobs, "count") for fit in self.fits.values()))
        groupings = [fit._fitted.recipe.groupings for fit in self.fits.values()]
        counts = [
            {g.name: Number(len(g.levels), "count") for g in own} for own in groupings
        ]
        for name in dict.fromkeys(name for own in counts for name in own):
            yield (f"Groups of {labels(name)}", *(own.get(name, "") for own in counts))
        for key, label in _STATISTICS.items():
            values = [fit._statistics[key] for fit in self.fits.values()]
            if not all(map(math.isnan, values)):
                fewer = int(not key.startswith("r2"))
                yield (
                    label,
                    *("" if math.isnan(v) else Number(v, fewer=fewer) for v in values),
                )

    @property
    def _scored(self) -> dict[str, dict[str, Any]]:
        """Each model's cross-validation, if it is shown."""
        fits = self.fits.items() if self.scores else ()
        return {name: fit._validation for name, fit in fits if fit._validation}

    def _scores(self) -> Iterator[Row]:
        if scored := self._scored:
            yield ("Predictions",)
            for metric in _SCORES:
                means = {name: own["scores"][metric] for name, own in scored.items()}
                cells = (
                    Number(means[n], fewer=fewer_digits(metric)) if n in means else ""
                    for n in self.fits
                )
                yield (METRICS[metric], *cells)

    def _notes(
        self, parts: set[str], as_odds: bool, methods: dict[str, str], labels: Labels
    ) -> Iterator[str]:
        interval = interval_heading(self.alpha).replace("CI", "intervals")
        if self.shows_errors and parts:
            method = ", by the delta method" if as_odds else ""
            yield f"In brackets: standard errors{method}."
        elif parts:
            yield from self._grouped(
                {n: f"In brackets: {m} {interval}." for n, m in methods.items() if m}
            )
        if as_odds and parts:
            yield from self._ratio_notes(parts)
        elif "nominal" in parts:
            yield NOMINAL_SIGN
        if self.stars and any(methods.values()):
            yield "* p < 0.05, ** p < 0.01, *** p < 0.001, by Wald's test."
        yield from self._grouped(
            {n: f"{fit._fitted.specification.title}." for n, fit in self.fits.items()}
        )
        mixed = {
            name: table_notes(
                fit._fitted, fit._components(self.alpha), fit.nobs, labels
            )
            for name, fit in self.fits.items()
            if fit._fitted.formula.random
        }
        for sentences in zip(*mixed.values(), strict=True):
            yield from self._grouped(dict(zip(mixed, sentences, strict=True)))
        if mixed and not self.shows_errors:
            yield "The intervals of random effects are from the adjusted profile likelihood."
        sampled = (
            n
            for n, fit in self.fits.items()
            if fit._request.arguments["sampling_weights"] is not None
        )
        yield from self._grouped(
            dict.fromkeys(
                sampled, "With sampling weights, so the log-likelihood is a pseudo one."
            )
        )
        subsets = {n: f._request.arguments.get("subset") for n, f in self.fits.items()}
        yield from self._grouped(
            {
                name: f"Fitted to {f'the subset {own}' if isinstance(own, str) else 'a subset'}."
                for name, own in subsets.items()
                if own is not None
            }
        )
        yield from self._grouped({n: self.fits[n]._variance.full_note for n in methods})
        yield from self._grouped(
            {
                n: f"Predictions are {own['description']}"
                for n, own in self._scored.items()
            }
        )
        groups = {
            tuple(self.fits[n]._fitted.formula.group_columns) for n in self._scored
        }
        if len(groups) > 1:
            yield "The models' groups differ, so their predictions may be scored on other folds."
        responses = {
            n: f"The response is {f._fitted.formula.response.label}."
            for n, f in self.fits.items()
        }
        if len(set(responses.values())) > 1:
            yield from self._grouped(responses)
        if len({fit._rows_key for fit in self.fits.values()}) > 1:
            yield "The models differ in their rows, ranks or weights, so cannot be compared."
        for name, fit in self.fits.items():
            yield from (f"{name}: {warning}" for warning in fit._diagnoses)

    def _ratio_notes(self, parts: set[str]) -> Iterator[str]:
        ratios = {
            n: fit._parametric.ratio
            for n, fit in self.fits.items()
            if fit._any_variance
        }
        meanings = {
            name: ratio.meaning if ratio else "" for name, ratio in ratios.items()
        }
        note = "An odds ratio above 1 favours higher ranks."
        if any(meanings.values()):
            note = "A ratio above 1 favours the higher rank."
            usual = "An odds ratio is for being above each threshold."
            yield from self._grouped({n: own or usual for n, own in meanings.items()})
        constants = [f"{part}s" for part in CONSTANTS if part in parts]
        yield (
            f"{note} {listed(constants).capitalize()} are log odds."
            if constants
            else note
        )

    def _grouped(self, sentences: dict[str, str]) -> Iterator[str]:
        """Each distinct sentence once, with its models unless it holds for all."""
        for sentence in filter(None, dict.fromkeys(sentences.values())):
            names = [name for name, own in sentences.items() if own == sentence]
            yield (
                sentence
                if len(names) == len(self.fits)
                else f"{listed(names, most=30)}: {sentence}"
            )

    @np.errstate(over="ignore")
    def _tidy(
        self, lines: pd.DataFrame, components: list[dict[Any, Any]], foot: list[Row]
    ) -> pd.DataFrame:
        columns = [
            "model",
            "part",
            "term",
            "label",
            "estimate",
            "std_error",
            "p_value",
            "conf_low",
            "conf_high",
        ]
        rows = lines.to_dict("records")
        for row in (row for row in rows if row["is_ratio"]):
            row.update(
                {k: np.exp(row[k]) for k in ("estimate", "conf_low", "conf_high")}
            )
            row["std_error"] *= row["estimate"]
        rows += components
        rows += [
            {"model": name, "part": "fit", "label": label, "estimate": cell.value}
            for label, *cells in foot
            for name, cell in zip(self.fits, cells, strict=True)
            if isinstance(cell, Number)
        ]
        return pd.DataFrame(rows, columns=columns)
