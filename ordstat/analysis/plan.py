"""What to fit: one candidate, or a grid of several to choose among."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ordstat.analysis.specification import Specification
from ordstat.errors import OptionError, listed, option, shown, suggestion
from ordstat.formula.design import Design
from ordstat.formula.terms import Formula, is_named, term_text
from ordstat.interval_rules.rules import FBeta, Rule, as_rule, usual_rule
from ordstat.models.base import Model
from ordstat.models.fitted_model import Candidate
from ordstat.models.likelihood.options import LikelihoodModel
from ordstat.models.likelihood.regressions import Cumulative
from ordstat.models.registry import as_model
from ordstat.resampling.tuning import Choice, Settings, grid_points
from ordstat.rows.model_frame import ModelFrame
from ordstat.system.options import check_names


@dataclass(frozen=True)
class GridPoint:
    settings: Settings
    """Its values in the grid, apart from beta."""
    candidate: Candidate
    betas: tuple[float, ...] = ()
    """These share the candidate's posteriors, so they cost no further fits."""


@dataclass(frozen=True)
class Plan:
    points: tuple[GridPoint, ...]

    @property
    def candidates(self) -> list[Candidate]:
        return [each.candidate for each in self.points]

    @property
    def first(self) -> Candidate:
        return self.points[0].candidate

    @property
    def rule(self) -> Rule:
        """The rule before tuning. A grid of beta counts as a tuned F-beta rule."""
        rule = self.first.rule
        varies = any(c.betas or c.candidate.rule != rule for c in self.points)
        return FBeta("tune") if varies else rule

    @property
    def title(self) -> str:
        """The models' title, without the options in which they differ."""
        titles = list(dict.fromkeys(c.candidate.title for c in self.points))
        families = dict.fromkeys(c.candidate.kind for c in self.points)
        if len(titles) == 1:
            return titles[0]
        return f"{listed(families, most=3, last='or')}, tuned"

    @property
    def formulas(self) -> list[Formula]:
        return list(dict.fromkeys(c.candidate.formula for c in self.points))

    @property
    def chooses_predictors(self) -> bool:
        """Whether its formulas differ in their columns, and not only in the form of those."""
        return len({frozenset(each.predictor_columns) for each in self.formulas}) > 1

    @property
    def is_tuned(self) -> bool:
        searches = bool(self.first.model.open_options())
        return len(self.points) > 1 or self.rule.needs_tuning or searches

    def mixed_design(self, frame: ModelFrame) -> Design | None:
        """Return the design of the first formula with random terms, if there is one."""
        mixed = (formula for formula in self.formulas if formula.random)
        return next((frame.design(formula)[1] for formula in mixed), None)

    def chosen(self, choice: Choice) -> Candidate:
        chosen = self.points[choice.candidate].candidate
        refined = choice.refinement
        options = {k: refined[k] for k in chosen.model.open_options() if k in refined}
        model = chosen.model.with_options(options) if options else chosen.model
        return replace(chosen, model=model, rule=refined.get("rule", chosen.rule))

    def settings(self, choice: Choice) -> Settings:
        refined = {k: v for k, v in choice.refinement.items() if k != "rule"}
        return {**self.points[choice.candidate].settings, **refined}


def make_plan(
    specification: Specification,
    base: Formula,
    reread: Callable[[str], Formula],
) -> Plan:
    """Expand the grid. `reread` reads its formulas, in which a dot stands for `base`."""
    model, seed = specification.model, specification.seed
    rule = as_rule(specification.rule)
    points: dict[object, GridPoint] = {}
    for point in grid_points(specification.grid):
        betas = (point.pop("beta"),) if "beta" in point else ()
        _check_betas(betas, rule)
        key = bool(betas), tuple((name, id(v)) for name, v in point.items())
        if twin := points.get(key):
            points[key] = replace(twin, betas=twin.betas + betas)
            continue
        options = dict(point)
        formula = reread(options.pop("formula")) if "formula" in options else base
        if formula.response != base.response:
            raise OptionError(
                f"The grid's formula {formula.text} has another response than "
                f"{base.text}. Scores of different responses cannot be compared."
            )
        chosen = as_model(options.pop("model")) if "model" in options else model
        known = ["formula", "model", "beta", *chosen.option_names()]
        check_names("The grid", options, known)
        candidate = Candidate(formula, chosen.with_options(options), rule, seed)
        points[key] = GridPoint(point, candidate, betas)
    return Plan(tuple(map(_without_lone_beta, points.values())))


def with_usual_rule(plan: Plan, specification: Specification, n_ranks: int) -> Plan:
    """Set the rule by the number of ranks, unless the user chose one or a beta."""
    rule = usual_rule(n_ranks)
    has_beta = any(each.betas or "beta" in each.settings for each in plan.points)
    if specification.rule is not None or has_beta or rule is plan.first.rule:
        return plan
    return Plan(
        tuple(
            replace(p, candidate=replace(p.candidate, rule=rule)) for p in plan.points
        )
    )


def _without_lone_beta(point: GridPoint) -> GridPoint:
    """Turn a grid with a single beta into a fixed rule, as there is nothing to tune."""
    if len(point.betas) != 1:
        return point
    (beta,) = point.betas
    candidate = replace(point.candidate, rule=FBeta(beta))
    return GridPoint({**point.settings, "beta": beta}, candidate)


def _check_betas(betas: Sequence[float], rule: Rule) -> None:
    for beta in betas:
        if not isinstance(rule, FBeta) or rule.needs_tuning or FBeta(beta).needs_tuning:
            raise OptionError(
                "A grid of beta needs numbers and the F-beta rule. Leave out rule=, or "
                'drop beta from the grid and pass rule=FBeta("tune").'
            )


def has_quadrature(model: Model) -> bool:
    return isinstance(model, LikelihoodModel) and model.quadrature is not None


def check_quadrature(plan: Plan) -> None:
    is_asked = any(has_quadrature(each.candidate.model) for each in plan.points)
    if is_asked and not any(formula.random for formula in plan.formulas):
        raise OptionError(
            option("quadrature")
            + " is for a formula with a random term, such as (1 | id). Add one, or "
            "leave the option out."
        )


def check_penalty(plan: Plan) -> None:
    """Refuse options of a penalty that would have no effect."""
    models = [
        each.model for each in plan.candidates if isinstance(each.model, Cumulative)
    ]
    has_options = any(model.l1_ratio or model.unpenalised for model in models)
    if not has_options:
        return
    if not any(model.penalty for model in models):
        raise OptionError(
            option("l1_ratio")
            + " and "
            + option("unpenalised")
            + " describe a penalty, but there is none. Add "
            + option("penalty", "tune")
            + ", or a number."
        )
    names = dict.fromkeys(name for model in models for name in model.unpenalised)
    terms = [t for each in plan.formulas for part in each.parts.values() for t in part]
    for name in names:
        if not any(is_named(term, name) for term in terms):
            texts = list(dict.fromkeys(map(term_text, terms)))
            raise OptionError(
                option("unpenalised")
                + f" has {shown(name)}, which is no term of the formula."
                + f"{suggestion(name, texts)} List any of {listed(texts, most=8)}."
            )
