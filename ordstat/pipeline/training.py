"""Fitting a specification to a sample, or to part of one."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ordstat.arrays import Bools, Floats, Ints
from ordstat.decision.posteriors import normalised
from ordstat.decision.rules import Rule
from ordstat.formula.design import Design, Recipe
from ordstat.formula.sample import Response, Sample
from ordstat.inference.fitted import coefficients_of
from ordstat.levels import cut_names
from ordstat.memory import check_memory
from ordstat.models.base import Predictor, RankShares, Training
from ordstat.models.coefficients import Coefficients
from ordstat.models.estimability import Aliases
from ordstat.models.parameters import Parameter, parameter_list
from ordstat.pipeline.plan import Specification
from ordstat.resampling.parts import Part

_CELLS_A_CHUNK = 2**20


@dataclass(frozen=True)
class Trained:
    """A fitted specification. It holds no rows, unless its model does."""

    specification: Specification
    response: Response
    recipe: Recipe
    predictor: Predictor
    positions: Ints
    """The ranks that had training rows."""
    shares: Floats
    """Each rank's share of the training rows: the posterior without predictors."""
    aliases: Aliases | None = None

    @property
    def present_labels(self) -> list[Hashable]:
        return [self.response.levels.labels[position] for position in self.positions]

    @property
    def cut_names(self) -> list[str]:
        return cut_names(self.present_labels)

    @property
    def parameters(self) -> list[Parameter]:
        fitted = coefficients_of(self.specification.model, self.predictor)
        return parameter_list(fitted, self.recipe, self.cut_names)

    def unestimable(self, design: Design) -> Bools:
        if self.aliases is None or not len(design):
            return np.zeros(len(design), dtype=bool)
        return self.aliases.broken_by(design)

    def under(self, rule: Rule) -> "Trained":
        return replace(self, specification=replace(self.specification, rule=rule))

    def posteriors(self, design: Design) -> Floats:
        """One column for every rank; those absent from training are zero."""
        n_rows, n_ranks = len(design), len(self.shares)
        remedy = (
            "Predict fewer rows at a time, or bin the response with equal_frequency()."
        )
        check_memory(n_rows, n_ranks, "The table of posteriors", remedy)
        proba = np.zeros((n_rows, n_ranks))
        step = max(_CELLS_A_CHUNK // n_ranks, 1)
        for first in range(0, n_rows, step):
            rows = np.arange(first, min(first + step, n_rows))
            chunk = design if len(rows) == n_rows else design.take(rows)
            proba[first : first + step, self.positions] = self.predictor.predict_proba(
                chunk
            )
        is_ours = type(self.predictor).__module__.startswith("ordstat.")
        return (
            proba
            if is_ours
            else normalised(proba, pd.RangeIndex(n_rows), "The model's posteriors")
        )


def training_rows(
    specification: Specification, sample: Sample, part: Part | None
) -> tuple[Recipe, Training, Design]:
    """What the formula learns, what the model is given, and the whole sample's design."""
    learn_from = None if part is None else part.weights(len(sample.ranks))
    recipe, design = sample.design(specification.formula, learn_from)
    rows = slice(None) if part is None else part.rows
    training = Training.of(
        design if part is None else design.take(part.rows),
        sample.ranks[rows],
        sample.weights if part is None else part.counts,
        sample.levels.labels,
        sample.index[rows],
        specification.seed,
        sample.sampling_of(rows),
    )
    return recipe, training, design


def train(
    specification: Specification,
    sample: Sample,
    part: Part | None = None,
    near: Coefficients | None = None,
) -> tuple[Trained, Training, Design]:
    """Returns the fit, what the model was given, and the design of the whole sample."""
    recipe, training, design = training_rows(specification, sample, part)
    training = replace(training, near=near)
    is_one_rank = training.n_ranks == 1
    predictor = (
        RankShares(training) if is_one_rank else specification.model.fit(training)
    )
    shares = np.zeros(len(sample.levels))
    shares[training.positions] = training.shares
    return (
        Trained(
            specification,
            sample.response,
            recipe,
            predictor,
            training.positions,
            shares,
        ),
        training,
        design,
    )
