"""One chain of equations that are compatible with a model, on rows that are imputed together.

A round draws the predictors, then the outcome, then the auxiliary columns.

- A predictor comes from its own model times the likelihood of its row's outcome. Its own model
  sees the auxiliary columns less what they owe to the outcome, which would else count twice.
- The outcome comes from the model, with the auxiliary columns added to it.
- An auxiliary column is imputed plainly.
"""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.random import Generator

from ordstat.imputation.equation import Equation
from ordstat.imputation.own_model import OwnModel
from ordstat.imputation.posterior import Mode
from ordstat.imputation.round import PredictorStep, Round
from ordstat.imputation.tilting import drawn_by_score
from ordstat.system.arrays import Floats, Ints

_CANDIDATES = 7  # beside the present value


@dataclass
class Sampler:
    plan: Round
    sources: dict[str, Ints]
    """For each column with gaps, the observed row whose value each row has at present."""
    ranks: Ints
    x: Floats
    """The regressors."""
    terms: Floats
    likelihood: Equation | None
    """The model, as the predictors are drawn under it."""
    outcomes: list[Equation]
    """For each case of a missing outcome, the model with its auxiliary columns."""
    own_models: list[OwnModel]
    modes: dict[int, Mode | None]

    @classmethod
    def of(cls, plan: Round, sources: Mapping[str, Ints], rng: Generator) -> Self:
        """Start from these sources, which give the values in the plan's own terms."""
        x, ranks, layout = (
            plan.regressors.filled_at_random(rng),
            plan.ranks,
            plan.terms.layout,
        )
        for place, column in enumerate(plan.columns):
            if column.name in sources:
                span = plan.regressors.span(place)
                x[span] = x[span][:, sources[column.name]]
        terms, observed = plan.terms.array(len(ranks)), np.flatnonzero(ranks >= 0)
        ranks = np.where(ranks < 0, rng.choice(ranks[observed], len(ranks)), ranks)
        outcomes = [
            Equation(
                replace(layout, n_parallel=layout.n_parallel + len(step.used)),
                np.vstack([x[step.used], terms]),
                observed,
            )
            for step in plan.outcome_steps
        ]
        likelihood = None
        if plan.predictor_steps:
            # Only auxiliary columns make an imputed outcome say anything of its predictors.
            if outcomes and not plan.has_auxiliaries:
                likelihood = outcomes[0]
            else:
                likelihood = Equation(layout, terms, np.arange(len(ranks)))
        own_models = [
            OwnModel(
                step.column, step.examples, step.regressors(x, terms), step.groupings
            )
            for step in plan.predictor_steps
        ]
        sources = {name: rows.copy() for name, rows in sources.items()}
        sampler = cls(
            plan, sources, ranks, x, terms, likelihood, outcomes, own_models, {}
        )
        sampler._code_outcome()
        return sampler

    def branch(self) -> Self:
        """Return a chain that goes on from here by itself."""
        shared = [self.plan, *self.plan.terms.layout.groupings]
        return copy.deepcopy(self, {id(each): each for each in shared})

    def advance(self, shifts: Floats, rng: Generator) -> Ints:
        """Go through the columns once. Return all the ranks, for each row of latent `shifts`."""
        plan = self.plan
        if self.likelihood:
            self.likelihood.draw(self.terms, self.ranks, rng)
            owed = self._owed_to_outcome(rng) if plan.has_auxiliaries else None
            for step, own in zip(plan.predictor_steps, self.own_models, strict=True):
                regressors = step.regressors(self.x, self.terms, owed)
                own.draw(regressors, self.sources[step.column.name][step.examples], rng)
                self._draw_predictor(step, own, rng)
        shifted = np.tile(self.ranks, (len(shifts), 1))
        for (rows, used), equation in zip(
            plan.outcome_steps, self.outcomes, strict=True
        ):
            columns = np.vstack([self.x[used], self.terms])
            if equation is not self.likelihood:
                equation.draw(columns, self.ranks, rng)
            wanted = np.vstack([np.zeros(len(rows)), shifts[:, rows]])
            drawn = equation.drawn_ranks(columns, rows, wanted, rng.random(len(rows)))
            self.ranks[rows], shifted[:, rows] = drawn[0], drawn[1:]
        self._code_outcome()
        for key, each in enumerate(plan.auxiliary_steps):
            self.sources[each.column.name][each.gaps] = each.run(
                self.x, self.modes, key, rng
            )
        return shifted

    def _code_outcome(self) -> None:
        if self.plan.has_auxiliaries:
            span = self.plan.regressors.span(self.plan.outcome)
            self.x[span] = self.x[span][:, self.plan.examples_of_ranks[self.ranks]]

    def _owed_to_outcome(self, rng: Generator) -> Floats:
        """Regress the auxiliary columns on all the others, and return the outcome's part."""
        plan, x, equation = self.plan, self.x, self.likelihood
        assert equation
        own = plan.regressors.span(plan.outcome)
        fixed = self.terms[: plan.terms.layout.spans[3].stop]
        given = np.vstack([x[own], *equation.shifts(self.terms), x[: own.start], fixed])
        n_outcome = len(given) - own.start - len(fixed)
        given -= given.mean(axis=1, keepdims=True)
        given /= np.linalg.norm(given, axis=1, keepdims=True).clip(min=1e-100)
        solver = np.linalg.solve(given @ given.T + 1e-9 * np.eye(len(given)), given)
        auxiliaries = x[own.stop :] - x[own.stop :].mean(axis=1, keepdims=True)
        left = auxiliaries - auxiliaries @ solver.T @ given
        # Residuals times noise move the slopes by as much as they are uncertain.
        slopes = (auxiliaries + left * rng.normal(size=x.shape[1])) @ solver[
            :n_outcome
        ].T
        owed = np.zeros_like(x)
        owed[own.stop :] = slopes @ given[:n_outcome]
        return owed

    def _draw_predictor(
        self, step: PredictorStep, own: OwnModel, rng: Generator
    ) -> None:
        units, places = step.gap_units
        if own.has_bands_of_one_value and len(own.counts) <= _CANDIDATES:
            # Every value is weighed, so the present one must not count a second time.
            every, log_p = own.every_band(units)
            donors = every[:, None].repeat(len(places), axis=1)
            log_p = np.concatenate([np.full_like(log_p[:1], -np.inf), log_p])
            self._choose(step, step.gaps, donors, step.level, rng, log_p)
        else:
            donors = own.candidates(units, _CANDIDATES, rng)[:, places]
            self._choose(step, step.gaps, donors, step.level, rng)
        # A group without any observed value would stay where it began, held by its own intercept.
        for grouping, rows in step.unobserved_groups.items():
            groups, places = np.unique(
                step.groupings[grouping].codes[rows], return_inverse=True
            )
            changes = own.other_intercepts(grouping, groups, _CANDIDATES, rng)
            donors = own.candidates(rows, _CANDIDATES, rng, changes[:, :, places])
            chosen = self._choose(step, rows, donors, grouping, rng)
            changes = np.pad(changes, ((0, 0), (1, 0), (0, 0)))
            own.move_intercepts(
                grouping, groups, changes[:, chosen, np.arange(len(groups))]
            )

    def _choose(
        self,
        step: PredictorStep,
        rows: Ints,
        donors: Ints,
        level: int | None,
        rng: Generator,
        log_prior: Floats | float = 0.0,
    ) -> Ints:
        """Choose between the present values and the donors', in proportion to the likelihood.

        With a `level`, each group of that grouping chooses as one. Donors that were not drawn
        from the own model need its `log_prior`. Return the choices, of which 0 is the present
        values.
        """
        equation, name = self.likelihood, step.column.name
        assert equation
        donors = np.concatenate([self.sources[name][None, rows], donors])
        places, values = self.plan.terms.with_donors(name, donors, rows, self.sources)
        latent, further = equation.latent_with(self.terms, rows, places, values)
        is_lost, units = np.isnan(values).any(axis=0), np.arange(len(rows))
        moves = None
        if level is not None:
            effects = equation.effects[level]
            groups, units = np.unique(effects.groups.codes[rows], return_inverse=True)
            if effects.groups.has_intercept:
                # The group's intercept has taken up its present value, and so gives way.
                change = _sums(np.nan_to_num(latent - latent[0]), units) / np.bincount(
                    units
                )
                moves = -change * effects.reliabilities[groups]
                moved = np.tile(effects.values[groups], (len(donors), 1, 1))
                moved[..., 0] += moves
                latent = latent + moves[:, units]
                log_prior = log_prior + effects.log_prior(moved)
        log_p = equation.log_likelihood(latent, further, self.ranks[rows])
        if self.outcomes and not self.plan.has_auxiliaries:
            log_p[:, self.plan.ranks[rows] < 0] = 0
        log_p[is_lost | np.isnan(log_p)] = -np.inf
        weights = (log_p if level is None else _sums(log_p, units)) + log_prior
        chosen = drawn_by_score(weights, rng.random(weights.shape[1:]))
        if moves is not None:
            effects.values[groups, 0] += moves[chosen, np.arange(len(groups))]
        picked = chosen[units], np.arange(len(rows))
        self.sources[name][rows] = donors[picked]
        self.terms[places[:, None], rows] = values[:, picked[0], picked[1]]
        self.x[step.span, rows] = self.x[step.span].take(donors[picked], axis=1)
        return np.asarray(chosen)


def _sums(values: Floats, units: Ints) -> Floats:
    """Add up each row of `values` within the units."""
    return np.array([np.bincount(units, each) for each in values])
