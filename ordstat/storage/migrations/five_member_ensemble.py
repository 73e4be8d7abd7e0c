"""The ensemble of format 3, with three processes, boosting and a ridge. It can only predict."""

from collections.abc import Sequence

from ordstat.formula.design import Design
from ordstat.models.base import Predictor
from ordstat.models.learners.boosting import Boosters
from ordstat.models.learners.distinct_rows import Standardiser
from ordstat.models.learners.ensemble import log_ratios, pooled, weights_table
from ordstat.models.learners.gaussian_process import Process
from ordstat.models.likelihood.coefficients import Coefficients
from ordstat.rows.rows import Rows
from ordstat.storage.migrations.fixed_ensemble import members_around, names_around
from ordstat.system.arrays import Floats
from ordstat.tables.table import Table


class FiveMemberFit(Predictor):
    """Only loading makes one."""

    standardiser: Standardiser
    shares: Floats
    boosters: Boosters
    processes: tuple[Process, ...]
    linear: Coefficients
    defaults: Floats
    weights: Floats
    corrections: Floats

    def predict_proba(self, design: Design) -> Floats:
        x, features = self.standardiser(design.matrix), self.boosters.features
        scores = features.normal_scores(x)
        scales = x, scores, scores @ features.decorrelation
        trees = self.boosters.posteriors(x)
        members = members_around(trees, self.processes, scales, self.linear)
        ratios = log_ratios(members, self.shares)
        return pooled(self.weights, ratios, self.shares * self.corrections)

    def tables(self, rows: Rows, names: Sequence[str]) -> list[Table]:
        members = names_around("Boosted ordinal trees")
        lines = zip(members, self.weights, self.defaults, strict=True)
        return [weights_table(lines, self.boosters, self.processes[0])]
