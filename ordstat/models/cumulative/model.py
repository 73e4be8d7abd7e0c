"""The cumulative link model, as ``fit`` uses it."""

from collections.abc import Callable, Collection
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from ordstat.arrays import Floats
from ordstat.data.frames import needs_all_rows
from ordstat.errors import (
    CrossingWarning,
    OptionError,
    OrdstatWarning,
    UnsupportedError,
    listed,
    shown,
)
from ordstat.formula.design import Design, Recipe
from ordstat.formula.terms import Formula
from ordstat.frame.rows import Rows
from ordstat.models.base import Model, Predictor
from ordstat.models.cumulative.coefficients import Coefficients
from ordstat.models.cumulative.firth import FirthFit
from ordstat.models.cumulative.general_search import BARRIERS
from ordstat.models.cumulative.general_solution import (
    GeneralSetting,
    general_solution_for,
    solve_general,
)
from ordstat.models.cumulative.influence import dominating_rows
from ordstat.models.cumulative.objective import rank_order
from ordstat.models.cumulative.predictor import CumulativeLink
from ordstat.models.cumulative.solution import (
    Solution,
    in_user_units,
    objective_like,
    set_up,
    solution_for,
    solve,
)
from ordstat.models.cumulative.thresholds import STRUCTURES
from ordstat.models.mixed.nodes import MAX_NODES
from ordstat.models.mixed.predictor import MixedFit
from ordstat.models.numerics.covariance import Covariance, RootCovariance
from ordstat.models.numerics.links import LINKS
from ordstat.models.numerics.newton import Surface
from ordstat.models.parametric import HasLikelihood, HasPieces, Piecewise
from ordstat.options import check_choice, check_count, check_number, checked_init


@checked_init
@dataclass(frozen=True)
class Cumulative(HasPieces):
    """The cumulative link model, ``P(Y <= j) = F(theta_j - x'beta)``.

    Parameters
    ----------
    link : {"logit", "probit", "cloglog", "loglog", "cauchit"}
        The distribution function ``F``. The logit gives proportional odds.
    thresholds : {"flexible", "equidistant", "symmetric"}
        Whether the thresholds are free, evenly spaced, or mirrored about their centre.
    penalty : float
        A ridge penalty, for many predictors or separated data. ``penalty / 2`` times
        the sum of the squared standardised slopes is taken from the log-likelihood. That
        biases the slopes, so a penalised fit has no p-values or confidence intervals.
    firth : bool
        Reduce the estimates' bias by Firth's adjustment. They are then finite even if
        the data are separated. The fit has Wald tests and intervals, and no AIC or BIC.
        It cannot be combined with a penalty or with scale effects.
    quadrature : int, optional
        For a formula with random terms, the number of nodes of adaptive Gauss-Hermite
        quadrature for each effect, up to 100. 1 is the Laplace approximation. By default,
        nodes are added until the results settle, if there is one grouping or one nested
        in another. Other models get the Laplace approximation.
    max_iter : int
        The most steps that the search may take.

    Examples
    --------
    >>> import ordstat
    >>> separated = {"x": [1, 2, 3, 4, 5, 6], "y": [1, 1, 2, 2, 3, 3]}
    >>> model = ordstat.models.Cumulative(firth=True)
    >>> print(round(ordstat.fit("y ~ x", separated, model).params["x"], 2))
    1.72
    """

    link: str = "logit"
    _: KW_ONLY
    thresholds: str = "flexible"
    penalty: float = 0.0
    firth: bool = False
    quadrature: int | None = None
    max_iter: int = 300

    has_thresholds = True

    def __post_init__(self) -> None:
        check_choice("link", self.link, LINKS)
        check_choice("thresholds", self.thresholds, STRUCTURES)
        check_number("penalty", self.penalty, least=0)
        check_count("max_iter", self.max_iter, least=1)
        if self.quadrature is not None:
            check_count("quadrature", self.quadrature, least=1)
            if self.quadrature > MAX_NODES:
                raise OptionError(
                    f"quadrature must be at most {MAX_NODES}, not {self.quadrature}."
                )
        if not isinstance(self.firth, bool | np.bool_):
            raise OptionError(f"firth must be True or False, not {shown(self.firth)}.")
        if self.firth and self.penalty:
            raise OptionError(
                "firth=True cannot be combined with a penalty. Choose one."
            )

    @property
    def title(self) -> str:
        family = "Proportional-odds" if self.link == "logit" else "Cumulative link"
        options = [f"{self.link} link"]
        if self.thresholds != "flexible":
            options.append(f"{self.thresholds} thresholds")
        if self.penalty:
            options.append(f"ridge penalty {self.penalty:g}")
        if self.firth:
            options.append("Firth's bias reduction")
        return f"{family} model ({', '.join(options)})"

    @property
    def accepts(self) -> Collection[str]:
        usual = "offset", "nominal", "scale", "sampling"
        return usual if self.penalty or self.firth else (*usual, "random")

    @property
    def family(self) -> object:
        return Cumulative(self.link, penalty=self.penalty, firth=self.firth)

    @property
    def needs_every_rank(self) -> bool:
        return self.thresholds != "flexible"

    @property
    def binary(self) -> Model:
        return Cumulative(self.link)

    @property
    def has_biased_slopes(self) -> bool:
        return self.penalty > 0

    def title_for(self, formula: Formula) -> str:
        title = self._fixed_title(formula)
        return title.replace(" model", " mixed model", 1) if formula.random else title

    def _fixed_title(self, formula: Formula) -> str:
        if self.link == "logit" and formula.nominal and not formula.scale:
            return f"Partial p{self.title[1:]}"
        parts = listed(part for part in ("nominal", "scale") if formula.parts[part])
        options = self.title.partition(" (")[2]
        return (
            f"Cumulative link model with {parts} effects ({options}"
            if parts
            else self.title
        )

    def is_plain(self, design: Design) -> bool:
        """Whether it has only slopes and free thresholds, as the fast solver needs."""
        return self.thresholds == "flexible" and len(design.parts) == 1

    def solve(self, rows: Rows) -> Solution:
        if self.is_plain(rows.design):
            return solve(rows, self.link, self.penalty, self.max_iter)
        self._check_no_penalty()
        return solve_general(rows, self.link, self.thresholds, self.max_iter)

    def _check_no_penalty(self) -> None:
        if self.penalty:
            raise OptionError(
                "A penalty cannot be combined with nominal effects, scale effects or tied "
                "thresholds. Leave one of them out."
            )

    def check_pieces(self) -> None:
        if self.firth:
            raise needs_all_rows("Firth's bias reduction")

    def piecewise(self, sample: Rows) -> Piecewise:
        surface: Callable[[Rows], Surface]
        if self.is_plain(sample.design):
            objective, columns = set_up(sample, self.link, self.penalty)
            null, surface = objective.start(), objective_like(columns, self.link)
            to_values = in_user_units(np.eye(len(null)), columns)
            shape = Coefficients(
                0.0 * columns.kept, null[objective.n_slopes :], columns.kept, self.link
            )
            problems: tuple[OrdstatWarning, ...] = columns.problems
        else:
            self._check_no_penalty()
            setting = GeneralSetting.of(sample, self.link, self.thresholds)
            null, surface = setting.objective.start(), setting.objective_of
            to_values, shape, problems = (
                setting.to_user,
                setting.shape,
                setting.problems,
            )

        def fitted(
            values: Floats, covariance: RootCovariance, value: float, size: float
        ) -> CumulativeFit:
            found = Solution(
                shape.with_values(values), covariance, value, size, 0, problems
            )
            return CumulativeFit(self, found)

        return Piecewise(
            surface, to_values, null, shape.parameters, fitted, self.penalty
        )

    def fit(self, rows: Rows) -> "CumulativeFit | FirthFit | MixedFit":
        if rows.design.random:
            return MixedFit(self, rows)
        if self.firth:
            return FirthFit(self, rows)
        return CumulativeFit(self, self.solve(rows))

    def gains_from_start(self, design: Design) -> bool:
        is_other = self.link == "cauchit" or self.firth or design.random
        return not is_other and self.is_plain(design)

    def fit_from(self, rows: Rows, start: Predictor) -> "CumulativeFit":
        assert isinstance(start, CumulativeFit)
        solution = solve(rows, self.link, self.penalty, self.max_iter, start.values)
        return CumulativeFit(self, solution)


class CumulativeFit(CumulativeLink, HasLikelihood):
    """A cumulative link model that was fitted by maximum likelihood, with any penalty.

    A saved file leaves out the `solution`, so `restored` computes it again.
    """

    def __init__(self, model: Cumulative, solution: Solution) -> None:
        self.model, self.solution = model, solution
        self.coefficients, self.problems = solution.coefficients, solution.problems
        self.undefined = solution.covariance.undefined
        self.flat = solution.covariance.flat

    @property
    def structure(self) -> str:
        return self.model.thresholds

    def restored(self, rows: Rows) -> Self:
        if hasattr(self, "solution"):
            return self
        model, fitted, undefined = self.model, self.coefficients, self.undefined
        if model.is_plain(rows.design):
            found = solution_for(rows, model.penalty, fitted, undefined)
        else:
            touches = any(isinstance(each, CrossingWarning) for each in self.problems)
            found = general_solution_for(
                rows, self.structure, fitted, undefined is None, touches
            )
        covariance = replace(found.covariance, undefined=undefined, flat=self.flat)
        found = replace(found, coefficients=fitted, problems=self.problems)
        return type(self)(model, replace(found, covariance=covariance))

    def diagnose(self, rows: Rows) -> list[OrdstatWarning]:
        if not self.coefficients.is_parallel:
            return list(self.problems)
        return [*self.problems, *dominating_rows(rows, self.solution, self.model.solve)]

    def bread(self, rows: Rows) -> Covariance:
        return self.solution.covariance

    @property
    def covariance_note(self) -> str:
        note = (
            "Standard errors come from the penalised information, and AIC counts "
            f"{self.solution.n_parameters:.1f} effective parameters."
        )
        return note if self.model.penalty else ""

    def log_likelihood(self, rows: Rows) -> float:
        return self.solution.log_likelihood

    def n_effective(self, rows: Rows) -> float:
        return self.solution.n_parameters

    def surfaces(self, rows: Rows) -> tuple[list[Surface], Floats]:
        if self.model.is_plain(rows.design):
            objective, columns = set_up(rows, self.model.link, self.model.penalty)
            return [objective], in_user_units(np.eye(len(self.values)), columns)
        setting, barriers = self.setting(rows), [self.solution.barrier]
        if self.coefficients.nominal:
            barriers += BARRIERS
        return [
            replace(setting.objective, barrier=b) for b in barriers
        ], setting.to_user

    def rescaled_surface(
        self, rows: Rows
    ) -> Callable[[Floats], tuple[Surface, Floats]]:
        if not self.model.is_plain(rows.design):
            return super().rescaled_surface(rows)
        objective, columns = set_up(rows, self.model.link, self.model.penalty)
        order = rank_order(rows.ranks)
        to_values = in_user_units(np.eye(len(self.values)), columns)
        return lambda multipliers: (
            replace(objective, weights=objective.weights * multipliers[order]),
            to_values,
        )

    def statsmodels(
        self,
        rows: Rows,
        recipe: Recipe,
        data: pd.DataFrame,
        robust: tuple[Any, str] | None,
    ) -> Any:
        from ordstat.models.cumulative.ordered_model import CumulativeLinkModel

        if not self.model.is_plain(rows.design) or rows.weighting.sampling is not None:
            raise UnsupportedError(
                "statsmodels' OrderedModel has no nominal effects, scale effects, tied "
                "thresholds or sampling weights. For contrasts, use wald_test()."
            )
        return CumulativeLinkModel.wrapping(self, rows, recipe, data, robust)
