"""Boosting, as ``fit`` uses it."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from ordstat.arrays import Floats
from ordstat.errors import OrdstatWarning
from ordstat.formula.design import Design
from ordstat.frame.rows import Rows
from ordstat.models.base import Predictor
from ordstat.models.boosting.booster import Boosters, boost
from ordstat.models.cells import DistinctRows, DistinctRowsModel, Standardiser
from ordstat.models.folds import inner_folds, one_cluster_warning
from ordstat.options import check_count, check_number, checked_init
from ordstat.tables.cells import Cell, Number
from ordstat.tables.table import Table


@checked_init
@dataclass(frozen=True)
class Boosting(DistinctRowsModel):
    """Boosted trees whose leaves move the probabilities of neighbouring ranks together.

    One booster is grown for each of five folds of the training rows, and they are
    averaged. The rows that they leave out choose the number of trees.

    Parameters
    ----------
    learning_rate : float
        The share of its Newton step that each tree takes. A lower rate needs more trees.
    max_iter : int
        The most trees in each booster.

    Examples
    --------
    >>> import ordstat
    >>> anes = ordstat.datasets.load("anes")
    >>> model = ordstat.models.Boosting(learning_rate=0.2)
    >>> fit = ordstat.fit("PID ~ selfLR + age", anes[::4], model)
    >>> fit.predict(anes[:1], ordstat.Point())["lower"].tolist()
    ['Strong Republican']
    """

    _: KW_ONLY
    learning_rate: float = 0.15
    max_iter: int = 500

    holds_rows_out = True

    def __post_init__(self) -> None:
        check_number("learning_rate", self.learning_rate, above=0, below=2)
        check_count("max_iter", self.max_iter, least=1)

    @property
    def title(self) -> str:
        return "Boosted ordinal trees"

    def fit_distinct(
        self, standardiser: Standardiser, distinct: DistinctRows, rows: Rows
    ) -> Predictor:
        folds = inner_folds(rows, standardiser, distinct)
        options = self.learning_rate, self.max_iter
        boosters = boost(distinct, folds, *options, rows.seed)[0]
        fitted = BoostingFit(self, standardiser, boosters)
        fitted.problems += tuple(one_cluster_warning(rows))
        return fitted


class BoostingFit(Predictor):
    def __init__(
        self, model: Boosting, standardiser: Standardiser, boosters: Boosters
    ) -> None:
        self.model, self.standardiser, self.boosters = model, standardiser, boosters
        if not boosters.has_signal:
            no_signal = OrdstatWarning(
                "On held-out folds, boosting is no better than the model without predictors. "
                "The predictors may say nothing of the ranks; compare it with a logit fit."
            )
            self.problems = (no_signal,)

    def predict_proba(self, design: Design) -> Floats:
        return self.boosters.posteriors(self.standardiser(design.matrix))

    def tables(self, rows: Rows, names: Sequence[str]) -> list[Table]:
        boosters, model = self.boosters, self.model
        counts = (Number(n, "count") for n in (boosters.n_folds, boosters.n_rounds))
        cause = "The limit on trees" if boosters.is_cut_short else "Held-out likelihood"
        line: tuple[Cell, ...] = cause, *counts, f"{model.learning_rate:g}"
        header = "Stopped by", "Boosters", "Trees in each", "Learning rate"
        return [Table(header, (line,))]
