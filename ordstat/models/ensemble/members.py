"""The Gaussian processes and the linear member of the ensemble."""

from ordstat.arrays import Floats
from ordstat.formula.design import Design
from ordstat.frame.rows import Rows
from ordstat.frame.weights import Weights
from ordstat.models.cells import DistinctRows
from ordstat.models.gp.model import GaussianProcess
from ordstat.models.likelihood.coefficients import Coefficients
from ordstat.models.likelihood.solve import solve
from ordstat.models.numerics.links import LINKS
from ordstat.models.regressions import Cumulative
from ordstat.models.views import NormalScores

PROCESSES = {
    f"Gaussian process, {view}": GaussianProcess(kernel, max_exact=400, inducing=300)
    for view, kernel in (
        ("standardised predictors", "matern52"),
        ("normal scores", "matern32"),
        ("decorrelated normal scores", "matern52"),
    )
}


def views(
    x: Floats, normal_scores: NormalScores, decorrelation: Floats
) -> list[Floats]:
    """Return the predictors on the scale of each process."""
    scores = normal_scores(x)
    return [x, scores, scores @ decorrelation]


def ridge_fit(distinct: DistinctRows) -> Coefficients:
    width, labels = distinct.x.shape[1], tuple(range(distinct.n_ranks))
    design = Design(distinct.x, tuple(map(str, range(width))))
    rows = Rows.of(design, distinct.ranks, Weights(distinct.weights), labels)
    return solve(rows, Cumulative(penalty=width / 3)).coefficients


def linear_posteriors(linear: Coefficients, x: Floats) -> Floats:
    return LINKS["logit"].rank_probabilities(linear.cuts, x @ linear.slopes)
