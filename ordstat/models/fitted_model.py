"""A fitted model together with its formula: all that it takes to predict a table."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np
import pandas as pd

from ordstat.data.ranks.levels import Levels, cut_names
from ordstat.formula.aliasing import Aliases
from ordstat.formula.design import Design, Recipe
from ordstat.formula.evaluation import Columns
from ordstat.formula.gaps import defined_rows, with_gaps_as_missing
from ordstat.formula.matrix import indicators
from ordstat.formula.terms import Formula, Term
from ordstat.interval_rules import posteriors
from ordstat.interval_rules.long_posteriors import Posteriors, check_table
from ordstat.interval_rules.rules import Rule
from ordstat.interval_rules.scores import log_losses
from ordstat.models.base import Model, Predictor, RankShares
from ordstat.models.chain import walk
from ordstat.models.parameters import Parameter
from ordstat.models.parametric import Parametric
from ordstat.models.pooled import fit_tables
from ordstat.resampling.parts import Part
from ordstat.rows.distribution import N_DRAWS, PredictorDistribution
from ordstat.rows.model_frame import ModelFrame
from ordstat.rows.non_answer_checks import recipe_for
from ordstat.rows.response import Response
from ordstat.rows.rows import Rows
from ordstat.rows.transitions.frame import TransitionFrame
from ordstat.rows.transitions.history import with_history
from ordstat.rows.transitions.schedule import Schedule
from ordstat.system.arrays import Bools, Floats, Ints

_ROUNDING = 1e-9
_CELLS_OF_DRAWS = 2**22

ChooseNominal: TypeAlias = Callable[[Model, Recipe, Rows], list[Term]]
"""A function that says which of a recipe's nominal terms the rows need."""


@dataclass(frozen=True)
class Candidate:
    """One formula, model and rule. A grid offers several, and a fit has the chosen one."""

    formula: Formula
    model: Model
    rule: Rule
    seed: int

    @property
    def title(self) -> str:
        return self.model.title_for(self.formula)

    @property
    def kind(self) -> str:
        """The title without the model's options."""
        return self.model.kind_for(self.formula)


@dataclass(frozen=True)
class FittedModel:
    """A model fitted to a formula, ready to predict.

    It holds no rows, unless its predictor does.
    """

    candidate: Candidate
    response: Response
    recipe: Recipe
    predictor: Predictor
    positions: Ints
    """The ranks that had training rows."""
    shares: Floats
    """Each rank's share of the training rows: the posterior without predictors."""
    aliases: Aliases | None = None
    distribution: PredictorDistribution | None = None
    """What a row's missing predictors may be, if the model was fitted with ``impute=``."""
    schedule: Schedule | None = None
    """The times and states of a model of transitions."""

    @property
    def model(self) -> Model:
        return self.candidate.model

    @property
    def formula(self) -> Formula:
        return self.candidate.formula

    @property
    def rule(self) -> Rule:
        return self.candidate.rule.on_scale(self.levels.labels)

    @property
    def seed(self) -> int:
        return self.candidate.seed

    @property
    def title(self) -> str:
        return self.candidate.title

    @property
    def levels(self) -> Levels:
        return self.response.levels

    @property
    def present_labels(self) -> list[Hashable]:
        labels = self.levels.labels
        return [labels[position] for position in self.positions.tolist()]

    @property
    def cut_names(self) -> list[str]:
        return cut_names(self.present_labels)

    @property
    def parameters(self) -> list[Parameter]:
        predictor = self.predictor
        return predictor.parameters if isinstance(predictor, Parametric) else []

    @property
    def n_uncertain(self) -> int:
        """The length of a prediction's gradient."""
        predictor = self.predictor
        if not isinstance(predictor, Parametric):
            return 0
        return len(predictor.values) + predictor.n_nuisance

    def parameter_names(self, *, for_print: bool = False) -> list[str]:
        recipe, labels = self.recipe, self.present_labels
        columns = {p: recipe.names_of(p, for_print=for_print) for p in recipe.codings}
        return [parameter.name(columns, labels) for parameter in self.parameters]

    def aliased(self) -> list[str]:
        """Return the columns that were dropped. One with nominal effects does not count."""
        if not isinstance(self.predictor, Parametric):
            return []
        kept = {(each.part, each.column) for each in self.parameters}
        nominal = self.recipe.names_of("nominal")
        return [
            name if part == "location" else f"{name} ({part})"
            for part in self.recipe.codings
            for column, name in enumerate(self.recipe.names_of(part))
            if (part, column) not in kept
            and not (part == "location" and name in nominal)
        ]

    def with_aliases(self, design: Design) -> "FittedModel":
        """Learn from the training design how the dropped columns followed from the others."""
        if not isinstance(self.predictor, Parametric):
            return self
        return replace(self, aliases=Aliases.of(design, self.predictor.columns_of))

    def row_sums(self, rows: Rows) -> list[float]:
        """Return figures by which the rows and their clusters can be known again, in any order."""
        losses = partial(_log_losses, self.predictor)
        sums = list(rows.sums_by_cluster(losses))
        if survey := rows.weighting.survey:  # its other units matter too
            weighted = (
                np.vstack([each for _, each in losses(rows)]) * rows.weights[:, None]
            )
            sums.append(float((survey.deviations(weighted) ** 2).sum()))
        return sums

    def unestimable(self, design: Design) -> Bools:
        """Flag the rows whose prediction depends on which column was dropped."""
        if self.aliases is None or not len(design):
            return np.zeros(len(design), dtype=bool)
        return self.aliases.broken_by(design)

    def with_rule(self, rule: Rule) -> "FittedModel":
        return replace(self, candidate=replace(self.candidate, rule=rule))

    def with_distribution(
        self, columns: Columns, weights: Floats, n_tables: int
    ) -> "FittedModel":
        """Learn from the completed training rows what a new row's gaps may hold."""
        learned = PredictorDistribution.of(self.recipe, columns, weights, n_tables)
        return replace(self, distribution=learned)

    def with_history(self, data: pd.DataFrame) -> pd.DataFrame:
        """Give new rows of transitions their last known states, before any are picked out."""
        return with_history(self.schedule, data) if self.schedule else data

    def design_of(
        self, data: pd.DataFrame, *, is_ahead: bool = False
    ) -> tuple[Bools, Design]:
        """Flag the new rows that it can predict, and build their design."""
        recipe, distribution = recipe_for(self.recipe, data), self.distribution
        if self.schedule:
            return self.schedule.design_of(
                recipe, self.with_history(data), is_ahead=is_ahead
            )
        if not (distribution and distribution.margins and len(data)):
            return recipe.apply(data)
        observed = with_gaps_as_missing(recipe, data)
        if not observed[distribution.names].isna().any(axis=None):
            return recipe.apply(data)
        middle = distribution.filled(observed, 1)
        has_gaps = observed[distribution.names].isna().any(axis=1).to_numpy()
        if len(rows := np.flatnonzero(has_gaps & ~defined_rows(recipe, middle))):
            # Any draw that gives the terms a value will do. Without one, the gaps stay.
            drawn = distribution.filled(observed.iloc[rows]).set_axis(
                np.tile(rows, N_DRAWS)
            )
            others = drawn[defined_rows(recipe, drawn)]
            choices = pd.concat([others, observed.iloc[rows], middle])
            middle = choices[~choices.index.duplicated()].sort_index()
        groups = data.filter(self.formula.group_columns).reset_index(drop=True)
        present, design = recipe.apply(groups.assign(**middle).set_axis(data.index))
        return present, replace(design, observed=observed[present])

    def rows_with_gaps(self, design: Design) -> Ints:
        """Return the rows of a design whose columns hold stand-ins."""
        if design.observed is None or self.distribution is None:
            return np.arange(0)
        return np.flatnonzero(
            design.observed[self.distribution.names].isna().any(axis=1)
        )

    def long_posteriors(self, design: Design) -> Posteriors:
        """Return the `posteriors`, but as a curve if there are many ranks and the model has one."""
        shifted = self.predictor.shifted(design)
        if shifted is None or len(self.rows_with_gaps(design)):
            return self.posteriors(design)
        return shifted.on_scale(self.positions, len(self.shares))

    def posteriors(self, design: Design) -> Floats:
        """Return the probability of every rank, averaged over what a row's gaps may hold.

        The ranks that were absent from training get zero.
        """
        proba, distribution = self._posteriors(design), self.distribution
        if design.observed is None or distribution is None:
            return proba
        gaps = self.rows_with_gaps(design)
        step = max(
            _CELLS_OF_DRAWS // N_DRAWS // (len(distribution.mean) + proba.shape[1]), 1
        )
        for first in range(0, len(gaps), step):
            rows = gaps[first : first + step]
            copies = distribution.filled(design.observed.iloc[rows])
            is_defined = defined_rows(self.recipe, copies)
            complete, drawn = self.recipe.apply(copies[is_defined])
            owners = np.tile(np.arange(len(rows)), N_DRAWS)[is_defined][complete]
            pairs = zip(drawn.random, design.random, strict=True)
            random = (replace(new, codes=own.codes[rows[owners]]) for new, own in pairs)
            by_draw = self._posteriors(replace(drawn, random=tuple(random)))
            sums = indicators(owners, np.ones(len(owners)), len(rows)).T @ by_draw
            proba[rows] = sums / sums.sum(axis=1, keepdims=True)
        return proba

    def _posteriors(self, design: Design) -> Floats:
        n_rows, n_ranks = len(design), len(self.shares)
        check_table(n_rows, n_ranks)
        proba = np.zeros((n_rows, n_ranks))
        for run, chunk in design.chunks(n_ranks):
            proba[run, self.positions] = self.predictor.predict_proba(chunk)
            if steps := chunk.steps:
                moves = self.predictor.predict_proba(steps.design)
                for rows, chances, _ in walk(steps, self.positions, n_ranks, moves):
                    proba[run.start + rows] = chances
        gaps = abs(proba @ np.ones(n_ranks) - 1)
        if gaps.max(initial=0) < _ROUNDING and proba.min(initial=0) >= 0:
            return proba
        return posteriors.normalised(
            proba, pd.RangeIndex(n_rows), "The model's posteriors"
        )


def _log_losses(predictor: Predictor, rows: Rows) -> Iterator[tuple[slice, Floats]]:
    for run, chunk in rows.chunks(
        1 if predictor.shifted(rows.design) else rows.n_ranks
    ):
        proba = predictor.shifted(chunk.design) or predictor.predict_proba(chunk.design)
        yield run, log_losses(proba, chunk.bounds)[:, None]


def fit_model(
    candidate: Candidate,
    frame: ModelFrame,
    part: Part | None = None,
    start: Predictor | None = None,
    groups: Ints | None = None,
    choose: ChooseNominal | None = None,
) -> tuple[FittedModel, Rows, Design]:
    """Fit to a frame or a part of it. Also return those rows, and the design of all.

    A group that the part holds several times over counts as so many groups. `groups`
    has a code for each row of the frame, for a model that holds rows out, for smooths, or to
    `choose` the nominal terms. Without that, a formula that would choose keeps them all.
    """
    formula, model = candidate.formula, candidate.model
    recipe, rows, design = frame.model_rows(formula, candidate.seed, part)
    if part is not None and design.random:
        copies = np.ceil(part.counts / frame.frequency[part.rows] - _ROUNDING)
        rows = rows.with_copies_apart(copies.astype(np.intp))
    given, needs_clusters = rows, (choose or design.curves) and not design.random
    # Counted as new rows, a resample's copies would also make any curves too rough.
    joins_copies = model.holds_rows_out or (design.curves and not design.random)
    if part is not None and groups is None and joins_copies:
        before = frame.frequency[part.rows]
        if (part.counts > before).any():
            given = rows.with_copies_joined(before)
    if groups is not None and (model.holds_rows_out or needs_clusters):
        given = rows.in_clusters(groups if part is None else groups[part.rows])
    fitted = fitted_to(candidate, frame.response, recipe, given, start, choose)
    if isinstance(frame, TransitionFrame):
        fitted = replace(fitted, schedule=frame.schedule)
    if fitted.formula.nominal != formula.nominal:
        rows = replace(
            rows, design=rows.design.with_nominal_terms(fitted.formula.nominal)
        )
        design = design.with_nominal_terms(fitted.formula.nominal)
    return fitted, rows, design


def fitted_to(
    candidate: Candidate,
    response: Response,
    recipe: Recipe,
    rows: Rows,
    start: Predictor | None = None,
    choose: ChooseNominal | None = None,
) -> FittedModel:
    predictor: Predictor
    if choose and candidate.formula.chooses_nominal:
        terms = choose(candidate.model, recipe, rows)
        recipe = recipe.with_nominal_terms(terms)
        candidate = replace(candidate, formula=recipe.formula)
        rows = replace(rows, design=rows.design.with_nominal_terms(terms))
    if rows.n_ranks == 1:
        predictor = RankShares(rows)
    elif start is None:
        predictor = fit_tables(candidate.model, rows)
    else:
        predictor = candidate.model.fit_from(rows, start)
    shares = np.zeros(len(response.levels))
    shares[rows.positions] = rows.shares
    return FittedModel(candidate, response, recipe, predictor, rows.positions, shares)
