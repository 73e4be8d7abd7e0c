"""A fit's posteriors for rows that it did not see, as one set: held out, or cross-validated."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordstat.analysis.fitted_analysis import FittedAnalysis
from ordstat.analysis.random_effects import Random
from ordstat.data.ranks.bounds import Ranks
from ordstat.errors import DataError
from ordstat.interval_rules.long_posteriors import Posteriors
from ordstat.interval_rules.rules import Point
from ordstat.prediction.cross_validation import posteriors_of, run_of
from ordstat.prediction.new_rows import (
    check_no_weights,
    warn_if_clusters_unknown,
    warn_of_gaps,
)
from ordstat.prediction.run import Run
from ordstat.rows.rows import Weights
from ordstat.tables.cells import Footnote


class ScoredRows(NamedTuple):
    parts: list[Posteriors]
    """The posteriors, split by split."""
    bounds: Ranks
    weighting: Weights
    run: Run

    @property
    def notes(self) -> tuple[Footnote, ...]:
        return *self.run.question_note(), *self.run.shortfall(), *self.run.caveats


def scored_rows(
    fit: FittedAnalysis, data: Any, weights: Any, random: Random
) -> ScoredRows:
    if data is None:
        check_no_weights(weights)
        run = posteriors_of(fit, random)
    else:
        run = run_of(fit, data, weights, Point(), random)[0]
    run.announce_failures()
    if run.has_training_rows:
        raise DataError(
            "These rows include training rows, which would flatter the model. Pass rows that it "
            "has not seen, or leave out data= to cross-validate."
        )
    outcomes = run.outcomes
    weighting = Weights(np.concatenate([each.weighting.frequency for each in outcomes]))
    if outcomes[0].weighting.sampling is not None:
        weights = np.concatenate([each.weights for each in outcomes])
        weighting = replace(weighting, sampling=weights / weighting.frequency)
    if run.groups is not None:
        places = np.concatenate([each.rows for each in outcomes])
        weighting = replace(weighting, cluster=pd.factorize(run.groups[places])[0])
    if data is not None:
        warn_of_gaps(outcomes[0].warnings, 0)
        warn_if_clusters_unknown(fit, run.groups, "the intervals take")
    bounds = Ranks.joined([each.bounds for each in outcomes])
    return ScoredRows([each.posteriors for each in outcomes], bounds, weighting, run)
