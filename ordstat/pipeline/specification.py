"""What to fit, and reading it from a user's arguments."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ordstat.data.frames import as_frame
from ordstat.data.weights import read_weights
from ordstat.decision.rules import Rule, as_rule
from ordstat.errors import FormulaError
from ordstat.formula.sample import Sample, draw_sample
from ordstat.formula.terms import Formula, read_formula
from ordstat.models.base import Model
from ordstat.models.registry import as_model
from ordstat.options import check_count


@dataclass(frozen=True)
class Specification:
    formula: Formula
    model: Model
    rule: Rule
    seed: int

    def __post_init__(self) -> None:
        if self.formula.offsets and not self.model.takes_offset:
            raise FormulaError(
                f"{self.formula.offsets[0].text} cannot be honoured by this model "
                f'({self.model.title}). Use a cumulative link such as "logit", or '
                "make it an ordinary predictor."
            )


@dataclass(frozen=True)
class Problem:
    """A specification with its sample, and the arguments that it came from."""

    specification: Specification
    sample: Sample
    arguments: Mapping[str, Any]
    """Private copies, from which `Fit.update` starts."""


def pose(
    caller: Mapping[str, Any],
    previous: Formula | None = None,
    *,
    formula: str,
    data: Any,
    model: Any,
    levels: Any,
    weights: Any,
    rule: Any,
    seed: int,
) -> Problem:
    """Check a user's arguments, and take copies that later edits cannot reach."""
    check_count("seed", seed, least=0)
    model, rule = as_model(model), as_rule(rule)
    if isinstance(data, str) and not isinstance(formula, str):
        raise FormulaError(
            'The formula comes first, then the data: fit("y ~ x", data).'
        )
    frame = as_frame(data, copy=True)
    by_name = [weights] if isinstance(weights, str) else []
    read = read_formula(
        formula, frame, caller, not_predictors=by_name, previous=previous
    )
    specification = Specification(read, model, rule, seed)
    counts = read_weights(weights, frame)
    sample = draw_sample([read], frame, counts, levels)
    sample.design(read)
    arguments = {
        "formula": read.text,
        "data": frame,
        "model": model,
        "levels": None if levels is None else sample.levels.labels,
        "weights": weights if weights is None or by_name else np.array(counts),
        "rule": rule,
        "seed": seed,
    }
    return Problem(specification, sample, arguments)
