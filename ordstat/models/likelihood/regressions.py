"""The models that are fitted by the one likelihood, with the options that a user can set."""

from abc import abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import chain
from typing import Literal

from ordstat.errors import OptionError, listed, option
from ordstat.formula.design import Design
from ordstat.formula.terms import Formula, is_named, summands
from ordstat.models.base import Model, Predictor
from ordstat.models.likelihood.blocks import STRUCTURES
from ordstat.models.likelihood.families import (
    AdjacentFamily,
    CumulativeFamily,
    Family,
    MultinomialFamily,
    SequentialFamily,
)
from ordstat.models.likelihood.firth import FirthFit
from ordstat.models.likelihood.lasso_fit import LassoFit
from ordstat.models.likelihood.linear_fit import LikelihoodFit
from ordstat.models.likelihood.mixed.mixed_fit import MixedFit
from ordstat.models.likelihood.mixed.search import MAX_NODES
from ordstat.models.likelihood.options import LikelihoodModel
from ordstat.models.likelihood.penalty_path import cross_validated_path
from ordstat.models.likelihood.solve import solve
from ordstat.models.numerics.links import LINKS
from ordstat.models.parameters import Ratio
from ordstat.rows.rows import Rows
from ordstat.system.arrays import Bools
from ordstat.system.options import (
    as_list,
    check_choice,
    check_count,
    check_flag,
    check_number,
    checked_init,
)

_MIRRORED = {"cloglog": "loglog", "loglog": "cloglog"}  # the others are symmetric
_COST_OF_TUNING = 200


@dataclass(frozen=True)
class Regression(LikelihoodModel):
    """A model that is fitted by maximum likelihood, by Firth's method or with random effects."""

    def __post_init__(self) -> None:
        check_count("max_iter", self.max_iter, least=1)
        if self.quadrature is not None:
            check_count("quadrature", self.quadrature, least=1)
            if self.quadrature > MAX_NODES:
                raise OptionError(
                    f"quadrature must be at most {MAX_NODES}, not {self.quadrature}."
                )

    @property
    def accepts(self) -> Collection[str]:
        return "offset", "nominal", "sampling", "random", "smooth"

    @property
    @abstractmethod
    def _name(self) -> str:
        """The words before "model" in its title."""

    @property
    def _title_options(self) -> list[str]:
        return []

    @property
    def title(self) -> str:
        return self._with_options(f"{self._name} model")

    def title_for(self, formula: Formula) -> str:
        return self._with_options(self.kind_for(formula))

    def kind_for(self, formula: Formula) -> str:
        return _kind(self._name, formula)

    def _with_options(self, kind: str) -> str:
        options = self._title_options
        return f"{kind} ({', '.join(options)})" if options else kind

    def fit(self, rows: Rows) -> LikelihoodFit | FirthFit | MixedFit | LassoFit:
        if rows.design.random:
            return MixedFit(self, rows)
        if self.firth:
            return FirthFit(self, rows)
        return LikelihoodFit(self, solve(rows, self))

    def gains_from_start(self, design: Design) -> bool:
        is_other = self.family.link == "cauchit" or self.firth or self.selects_terms
        chooses = self.holds_rows_out or design.curves
        is_joint = design.random or design.steps
        return not (is_other or chooses or is_joint) and len(design.parts) == 1

    def fit_from(self, rows: Rows, start: Predictor) -> LikelihoodFit:
        assert isinstance(start, LikelihoodFit)
        return LikelihoodFit(self, solve(rows, self, start=start.values))


def _kind(name: str, formula: Formula, *, names_effects: bool = True) -> str:
    model = "mixed model" if formula.random else "model"
    model = f"additive {model}" if formula.smooths else model
    parts = listed(part for part in ("nominal", "scale") if formula.parts[part])
    effects = f" with {parts} effects" if parts and names_effects else ""
    return f"{name} {model}{effects}"


@checked_init
@dataclass(frozen=True)
class Cumulative(Regression):
    """The cumulative link model, ``P(Y <= j) = F(theta_j - x'beta)``.

    Parameters
    ----------
    link : {"logit", "probit", "cloglog", "loglog", "cauchit"}
        The distribution function ``F``. The logit gives proportional odds.
    thresholds : {"flexible", "equidistant", "symmetric"}
        Whether the thresholds are free, evenly spaced, or mirrored about their centre.
    penalty : float or "tune"
        A penalty, for many predictors or separated data. By default it is a ridge:
        ``penalty / 2`` times the sum of the squared standardised effects is taken from the
        log-likelihood. A nominal effect counts by its mean square over the thresholds. That
        biases the estimates, so a penalised fit has no p-values or confidence intervals.
        "tune" fits a path of penalties, and takes the one with the least log loss in
        10-fold cross-validation.
    l1_ratio : float
        The lasso's share of the penalty: 0 is the ridge, 1 the lasso, and anything between
        an elastic net. The lasso takes ``penalty`` times the sum of the absolute
        standardised slopes, which sets some to zero. A factor or a spline enters and leaves
        whole. glmnet's ``alpha`` is this, and its ``lambda`` is the penalty for each row.
    unpenalised : str or list of str
        The terms that the penalty leaves alone, such as the treatment. A column's name
        stands for every term of that column alone.
    firth : bool
        Reduce the estimates' bias by Firth's adjustment. They are then finite even if
        the data are separated. The fit has Wald tests and intervals, and no AIC or BIC.
        It cannot be combined with a penalty, scale effects or random terms.
    quadrature : int, optional
        For a formula with random terms, the number of nodes of adaptive Gauss-Hermite
        quadrature for each effect, up to 100. 1 is the Laplace approximation. By default,
        nodes are added until the results settle, if there is one grouping or one nested
        in another. With crossed groups or three levels, they go to the grouping with the most
        groups, and the others get the Laplace approximation.
    max_iter : int
        The most steps that the search may take.

    Examples
    --------
    >>> import ordstat
    >>> separated = {"x": [1, 2, 3, 4, 5, 6], "y": [1, 1, 2, 2, 3, 3]}
    >>> model = ordstat.models.Cumulative(firth=True)
    >>> print(round(ordstat.fit("y ~ x", separated, model).params["x"], 2))
    1.72
    >>> lasso = ordstat.models.Cumulative(penalty=100, l1_ratio=1)
    >>> fit = ordstat.fit("PID ~ selfLR + age", ordstat.datasets.load("anes"), lasso)
    >>> print(fit.params["age"])
    0.0
    """

    link: str = "logit"
    _: KW_ONLY
    thresholds: str = "flexible"
    penalty: float | Literal["tune"] = 0.0
    l1_ratio: float = 0.0
    unpenalised: str | Sequence[str] = ()
    firth: bool = False
    quadrature: int | None = None
    max_iter: int = 300

    def __post_init__(self) -> None:
        check_choice("link", self.link, LINKS)
        check_choice("thresholds", self.thresholds, STRUCTURES)
        if isinstance(self.penalty, str):
            check_choice("penalty", self.penalty, ("tune",))
        else:
            check_number("penalty", self.penalty, least=0)
        check_number("l1_ratio", self.l1_ratio, least=0, most=1)
        names = tuple(as_list(self.unpenalised))
        if not all(isinstance(name, str) for name in names):
            raise OptionError(
                f'unpenalised takes the names of terms, as in ["treatment"], not {names}.'
            )
        object.__setattr__(self, "unpenalised", tuple(chain(*map(summands, names))))
        super().__post_init__()
        check_flag("firth", self.firth)
        if self.firth and self.penalty:
            raise OptionError(
                option("firth", True)
                + " cannot be combined with a penalty. Choose one."
            )

    @property
    def _name(self) -> str:
        return "Proportional-odds" if self.link == "logit" else "Cumulative link"

    @property
    def _title_options(self) -> list[str]:
        options = [f"{self.link} link"]
        if self.thresholds != "flexible":
            options.append(f"{self.thresholds} thresholds")
        if self.penalty:
            options.append(self._penalty_text)
        if self.firth:
            options.append("Firth's bias reduction")
        return options

    @property
    def _penalty_text(self) -> str:
        kind = {0.0: "ridge", 1.0: "lasso"}.get(self.l1_ratio, "elastic-net")
        text = f"tuned {kind} penalty"
        if self.penalty != "tune":
            text = f"{kind} penalty {self.penalty:g}"
        if 0 < self.l1_ratio < 1:
            text += f" with an L1 ratio of {self.l1_ratio:g}"
        return (
            f"{text}, but not on {listed(self.unpenalised)}"
            if self.unpenalised
            else text
        )

    def fit(self, rows: Rows) -> LikelihoodFit | FirthFit | MixedFit | LassoFit:
        if self.penalty == "tune":
            path = cross_validated_path(rows, self)
            predictor = replace(self, penalty=path.best).fit(rows)
            predictor.path = path
            return predictor
        if self.selects_terms:
            return LassoFit(self, rows, self.penalty)
        return super().fit(rows)

    @property
    def family(self) -> Family:
        return CumulativeFamily(self.link)

    @property
    def ratio(self) -> Ratio | None:
        return Ratio("Odds ratio", "Odds ratio") if self.link == "logit" else None

    @property
    def ridge(self) -> float:
        return 0.0 if self.penalty == "tune" else self.penalty * (1 - self.l1_ratio)

    def is_penalised(self, part: Design) -> Bools:
        is_penalised = super().is_penalised(part)
        for term, columns in part.terms.items() if self.unpenalised else ():
            if any(is_named(term, name) for name in self.unpenalised):
                is_penalised[columns] = False
        return is_penalised

    @property
    def selects_terms(self) -> bool:
        return bool(self.penalty and self.l1_ratio)

    @property
    def holds_rows_out(self) -> bool:
        return self.penalty == "tune"

    @property
    def relative_cost(self) -> float:
        return _COST_OF_TUNING if self.holds_rows_out else 1

    @property
    def nesting_key(self) -> object:
        of_penalty = self.penalty and (self.penalty, self.l1_ratio, self.unpenalised)
        return self.family, of_penalty, self.firth

    @property
    def has_biased_slopes(self) -> bool:
        return bool(self.penalty)

    @property
    def accepts(self) -> Collection[str]:
        usual = "offset", "nominal", "scale", "sampling"
        return usual if self.firth else (*usual, "random", "smooth")

    @property
    def needs_every_rank(self) -> bool:
        return self.thresholds != "flexible"

    @property
    def binary(self) -> Model:
        return Cumulative(self.link)

    def kind_for(self, formula: Formula) -> str:
        if self.link == "logit" and formula.nominal and not formula.scale:
            return _kind("Partial proportional-odds", formula, names_effects=False)
        return _kind("Cumulative link" if formula.scale else self._name, formula)


@checked_init
@dataclass(frozen=True)
class Sequential(Regression):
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
    quadrature : int, optional
        For a formula with random terms, the number of nodes, as in `Cumulative`.
    max_iter : int
        The most steps that the search may take.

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
    quadrature: int | None = None
    max_iter: int = 300

    def __post_init__(self) -> None:
        check_choice("link", self.link, LINKS)
        check_choice("direction", self.direction, ("stopping", "continuation"))
        super().__post_init__()

    @property
    def _name(self) -> str:
        return f"{self.direction.capitalize()}-ratio"

    @property
    def _title_options(self) -> list[str]:
        return [f"{self.link} link"]

    @property
    def family(self) -> Family:
        is_mirrored = self.direction == "continuation"
        return SequentialFamily(
            _MIRRORED.get(self.link, self.link) if is_mirrored else self.link
        )

    @property
    def ratio(self) -> Ratio | None:
        meaning = (
            "A continuation odds ratio (OR) is for going beyond a rank, among the rows that "
            "have reached it."
        )
        ratio = Ratio("Continuation odds ratio", "Continuation OR", meaning)
        return ratio if self.link == "logit" else None

    @property
    def needs_every_rank(self) -> bool:
        return False


@checked_init
@dataclass(frozen=True, kw_only=True)
class Adjacent(Regression):
    """The adjacent-category logit model, ``log P(Y = j + 1) / P(Y = j) = x'beta - theta_j``.

    Parameters
    ----------
    quadrature : int, optional
        For a formula with random terms, the number of nodes, as in `Cumulative`.
    max_iter : int
        The most steps that the search may take.

    Examples
    --------
    >>> import ordstat
    >>> ratings = {"y": [1, 2, 2, 3, 1, 2, 3, 3], "dose": [0, 0, 0, 0, 1, 1, 1, 1]}
    >>> fit = ordstat.fit("y ~ dose", ratings, ordstat.models.Adjacent())
    >>> print(round(fit.params["dose"], 2))
    0.42
    """

    quadrature: int | None = None
    max_iter: int = 300

    @property
    def _name(self) -> str:
        return "Adjacent-category logit"

    @property
    def family(self) -> Family:
        return AdjacentFamily()

    @property
    def ratio(self) -> Ratio:
        meaning = "An adjacent-category odds ratio (OR) compares a rank with the one below it."
        return Ratio("Adjacent-category odds ratio", "Adjacent OR", meaning)


@dataclass(frozen=True)
class Multinomial(Regression):
    """``log P(Y = k) / P(Y = lowest) = alpha_k + x'beta_k``."""

    has_thresholds = False

    @property
    def _name(self) -> str:
        return "Multinomial logit"

    @property
    def family(self) -> Family:
        return MultinomialFamily()

    @property
    def ratio(self) -> Ratio:
        meaning = "A relative risk ratio (RRR) compares the rank that it names with the lowest."
        return Ratio("Relative risk ratio", "RRR", meaning)

    @property
    def accepts(self) -> Collection[str]:
        return ("sampling",)

    @property
    def needs_every_rank(self) -> bool:
        return False
