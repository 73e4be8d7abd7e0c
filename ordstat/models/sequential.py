"""Stopping-ratio and continuation-ratio models, for ranks that are reached in turn."""

from dataclasses import KW_ONLY, dataclass, replace

import numpy as np

from ordstat.arrays import Floats, Ints
from ordstat.frame.rows import Rows
from ordstat.frame.weights import Weights
from ordstat.models.family import Family, FamilyFit
from ordstat.models.numerics.links import FAR, LINKS, Link
from ordstat.models.numerics.starts import reweightings
from ordstat.models.parameters import Ratio
from ordstat.options import check_choice, checked_init

_MIRRORED = {"cloglog": "loglog", "loglog": "cloglog"}  # the others are symmetric


@checked_init
@dataclass(frozen=True)
class Sequential(Family):
    """A binary regression at each rank, among the rows that have reached it.

    Under either direction, a positive slope moves towards higher ranks.

    Parameters
    ----------
    link : {"logit", "probit", "cloglog", "loglog", "cauchit"}
        The distribution function ``F``. Stopping with "cloglog" is the
        proportional-hazards model for discrete time.
    direction : {"stopping", "continuation"}
        "stopping" is ``P(Y = j | Y >= j) = F(theta_j - x'beta)``, and "continuation" is
        ``P(Y > j | Y >= j) = F(x'beta - theta_j)``. They differ only under "cloglog" and
        "loglog".

    Examples
    --------
    >>> import ordstat
    >>> housing = ordstat.datasets.load("housing")
    >>> model = ordstat.models.Sequential("cloglog", direction="continuation")
    >>> fit = ordstat.fit("Sat ~ Cont", housing, model, weights="Freq")
    >>> fit.model.title
    'Continuation-ratio model (cloglog link)'
    >>> print(round(fit.params["Cont[T.High]"], 2))
    0.08
    """

    link: str = "logit"
    _: KW_ONLY
    direction: str = "stopping"

    def __post_init__(self) -> None:
        check_choice("link", self.link, LINKS)
        check_choice("direction", self.direction, ("stopping", "continuation"))

    @property
    def title(self) -> str:
        return f"{self.direction.capitalize()}-ratio model ({self.link} link)"

    @property
    def family(self) -> object:
        return Sequential, self._stopping

    @property
    def needs_every_rank(self) -> bool:
        return False

    @property
    def ratio(self) -> Ratio | None:
        meaning = (
            "A continuation odds ratio (OR) is for going beyond a rank, among the rows that "
            "have reached it."
        )
        ratio = Ratio("Continuation odds ratio", "Continuation OR", meaning)
        return ratio if self.link == "logit" else None

    @property
    def _stopping(self) -> Link:
        """The link of the chance of stopping."""
        is_mirrored = self.direction == "continuation"
        return LINKS[_MIRRORED.get(self.link, self.link) if is_mirrored else self.link]

    def log_probabilities(self, eta: Floats) -> Floats:
        reached = np.pad(self._stopping.log_sf(eta).cumsum(axis=1), ((0, 0), (1, 0)))
        return np.asarray(
            reached + np.pad(self._stopping.log_cdf(eta), ((0, 0), (0, 1)))
        )

    def derivatives(self, eta: Floats, ranks: Ints) -> tuple[Floats, Floats]:
        steps = np.arange(eta.shape[1])
        goes_on, has_reached = ranks[:, None] > steps, ranks[:, None] >= steps
        # Each step is a cumulative link with two ranks.
        bounds = np.where(goes_on, eta, -FAR), np.where(goes_on, FAR, eta)
        t = self._stopping.between(*(bound[has_reached] for bound in bounds))
        slopes, curvatures = np.zeros((2, *eta.shape))
        slopes[has_reached] = t.d_lower + t.d_upper
        curvatures[has_reached] = t.pull_lower + t.pull_upper
        return slopes, curvatures[:, :, None] * np.eye(len(steps))

    def null_eta(self, shares: Floats) -> Floats:
        reached = shares[::-1].cumsum()[::-1]
        return self._stopping.quantile((shares / reached)[:-1])

    def fit(self, rows: Rows) -> FamilyFit:
        start = self.start(rows)
        found = [start.maximised(rows)]
        if self.link == "cauchit":  # its likelihood can have several maxima
            for weights in reweightings(rows.design.matrix.T, rows.weights):
                tamed = start.maximised(replace(rows, weighting=Weights(weights)))
                if tamed.undefined is None:
                    found.append(start.with_values(tamed.values).maximised(rows))
        finite = [each for each in found if each.undefined is None] or found[:1]
        return (
            max(finite, key=lambda each: each.log_likelihood(rows))
            if finite[1:]
            else finite[0]
        )
