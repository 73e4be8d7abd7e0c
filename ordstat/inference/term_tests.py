"""Tests of a formula's terms, and of a model against a smaller one inside it."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import TypeAlias

import numpy as np

from ordstat.errors import (
    ConvergenceWarning,
    CrossingWarning,
    OrdstatWarning,
    UnsupportedError,
)
from ordstat.formula.by_cut import is_shaped, without_shapes
from ordstat.formula.nesting import Restriction, not_nested
from ordstat.formula.nominal_terms import (
    adds_to,
    columns_in,
    nominal_contains,
    with_free_effects,
)
from ordstat.formula.random_terms import RandomTerm
from ordstat.formula.smooth_terms import smooth_in, straightened
from ordstat.formula.terms import Formula, Term
from ordstat.inference.inference import Inference
from ordstat.inference.variance.reference import JointTest
from ordstat.models.parametric import HasRandomEffects
from ordstat.rows.model_frame import ModelFrame
from ordstat.rows.rows import Rows
from ordstat.system.limits import MANY_RANKS

UNCONFIRMED = (
    "ordstat could not confirm that the models are nested, "
    "and the test holds only if they are"
)
_NO_GAIN_BELOW = 1e-7
_QUADRATURE_ERROR = 0.02  # of log-likelihood, between two fits with enough nodes
_LOWER_BY = 1e-4  # of log-likelihood; a separated fit stops a little short

Placed: TypeAlias = tuple[str, Term]
"""A term, and the part of the model that it is in."""

_FEWEST_ROWS_A_RANK = 20


def check_rows_a_rank(rows: Rows) -> None:
    """Refuse to test free effects at thresholds that have a few rows each."""
    n_rows = rows.weighting.frequency.sum()
    if rows.n_ranks > MANY_RANKS and n_rows < _FEWEST_ROWS_A_RANK * rows.n_ranks:
        instead = (
            "brant(), " if rows.bounds.are_exact and not rows.design.random else ""
        )
        raise UnsupportedError(
            f"With {rows.n_ranks:,} ranks in {n_rows:,.0f} rows, a test of an effect at each "
            f"threshold would often reject a true model. Use {instead}plot_residuals() or "
            "goodness_of_fit(), or compare the AIC of other links."
        )


def nested_test(small: Inference, large: Inference) -> JointTest:
    """Compare two fits by the likelihood ratio where that is valid, or else by Wald's test."""
    if small.model.nesting_key != large.model.nesting_key:
        raise not_nested(
            f"one is {small.model.title} and the other {large.model.title}"
        )
    if small.rows.design.random and not large.rows.design.random:
        raise not_nested("the smaller has a random term that the larger lacks")
    small = approximated_alike(small.centred, large.centred)
    large = large.centred
    inner, outer = small.predictor, large.predictor
    inside = outer.restriction(large.rows, inner, small.rows)
    df = max(outer.n_identified(large.rows) - inner.n_identified(small.rows), 0)
    kind = "Wald" if large.variance.why_wald else "LR"
    # With the bends integrated out, a variance has its likelihood ratio again.
    is_integrated = outer.smoothing and inside.is_on_boundary and not len(inside.rows)
    if is_integrated and not large.members:
        kind = "LR"
    if not df or large.variance.is_withheld:
        return JointTest(np.nan, df, kind)
    meet = [_has(each, CrossingWarning) for each in (small, large)]
    is_unconfirmed = not inside.is_certain
    caveats = {
        "two thresholds meet for some rows, so the test is approximate": any(meet),
        UNCONFIRMED: is_unconfirmed,
        "the test is a likelihood ratio": bool(is_integrated) and kind == "LR",
        "the degrees of freedom leave out parameters that no data could tell apart": (
            df != outer.n_free - inner.n_free
        ),
    }
    caveat = "; ".join(compress(caveats, caveats.values()))
    if kind == "Wald":
        if inside.is_on_boundary:
            reason = "a variance has no test that can be pooled"
            if not large.members:
                reason = (
                    "with smooths, a random term must be added in a step of its own"
                )
            return JointTest(np.nan, df, kind, reason)
        if meet == [False, True]:
            return JointTest(
                np.nan, df, kind, "the larger model's thresholds would cross"
            )
        gaps = inside.rows @ outer.values - inside.constants
        test = large.variance.joint(gaps, inside.rows)
        df = int(test.df) if outer.smoothing else df
        if test.caveat:
            return replace(test, df=df)
        return replace(test, df=df, caveat=caveat, is_unconfirmed=is_unconfirmed)
    if _has(small, ConvergenceWarning) or _has(large, ConvergenceWarning):
        return JointTest(np.nan, df, kind, "a fit did not converge")
    gain = _integrated(large) - _integrated(small)
    slack = _QUADRATURE_ERROR if large.rows.design.random else _LOWER_BY
    if gain < -slack - 1e-10 * abs(small.log_likelihood):
        reason = (
            "the larger model fits worse than the smaller, so it is at a local maximum "
            "or does not contain the smaller"
        )
        remedy = "try fewer scale terms, or another link"
        return JointTest(np.nan, df, kind, reason, remedy=remedy)
    test = JointTest(
        2 * max(gain, 0.0), df, kind, caveat, is_unconfirmed=is_unconfirmed
    )
    return _for_mixed(test, inside, large) if large.rows.design.random else test


def _integrated(inference: Inference) -> float:
    smoothing = inference.predictor.smoothing
    return inference.log_likelihood + (smoothing.log_integral if smoothing else 0)


def approximated_alike(small: Inference, large: Inference) -> Inference:
    """Return the smaller fit, with the larger's nodes unless both have enough.

    Otherwise the difference between two approximations would count as evidence.
    """
    inner, outer = small.predictor, large.predictor
    if not (
        isinstance(inner, HasRandomEffects) and isinstance(outer, HasRandomEffects)
    ):
        return small
    if (
        large.members
        or inner.nodes == outer.nodes
        or (inner.is_settled and outer.is_settled)
    ):
        return small
    # This refuses a fit that is not nested, whose terms might not take the nodes.
    outer.restriction(large.rows, inner, small.rows)
    model = small.model.with_options({"quadrature": outer.nodes})
    return replace(small, model=model).refit(small.rows)


def _for_mixed(test: JointTest, inside: Restriction, large: Inference) -> JointTest:
    """Allow for few groups in the fixed terms, and for a variance's boundary at zero."""
    variance, statistic = large.variance, test.statistic

    def tail(df: float) -> float:
        if not df:
            return float(statistic < _NO_GAIN_BELOW)
        return variance.reference.ratio_p_value(
            variance.covariance, inside.rows, statistic, df
        )

    if not inside.is_on_boundary:
        return replace(test, small_sample_p=tail(test.df))
    # Stram and Lee's (1994) mixture is exact for one variance, and safe for several.
    mixture = (
        "the p-value has the boundary correction, since a variance cannot be negative: it "
        f"averages those on {test.df - 1:g} and {test.df:g} df"
    )
    caveat = "; ".join(filter(None, [test.caveat, mixture]))
    p_value = (tail(test.df - 1) + tail(test.df)) / 2
    return replace(test, small_sample_p=p_value, caveat=caveat)


def _has(inference: Inference, kind: type[OrdstatWarning]) -> bool:
    return any(isinstance(problem, kind) for problem in inference.predictor.problems)


def term_label(term: Term, part: str = "location") -> str:
    label = ":".join(node.label for node in term)
    return label if part == "location" else f"{label} ({part})"


@dataclass(frozen=True)
class TermTests:
    inference: Inference
    formula: Formula
    frame: ModelFrame = field(repr=False)

    @property
    def placed(self) -> list[Placed]:
        return [
            (part, term) for part, terms in self.formula.parts.items() for term in terms
        ]

    def drop1(self) -> Iterator[tuple[str, JointTest]]:
        return (self._tested(each) for each in self.placed if not self._relatives(each))

    def type_two(self) -> Iterator[tuple[str, JointTest]]:
        return map(self._tested, self.placed)

    def interaction(self, columns: Collection[str]) -> JointTest:
        """Test all the terms in which these columns meet."""
        dropped = [
            ("location", term)
            for term in self.formula.terms
            if set(columns) <= {name for node in term for name in node.columns}
        ]
        return nested_test(self._without(dropped), self.inference)

    def random_terms(self) -> Iterator[tuple[str, JointTest]]:
        """Test each random slope that no other contains, or else the whole term."""
        for term in self.formula.random:
            others = tuple(other for other in self.formula.random if other != term)
            tested = [
                s for s in term.slopes if not any(set(s) < set(t) for t in term.slopes)
            ]
            if term.has_intercept + len(term.slopes) == 1:
                yield term.text, self._against(others)
                continue
            for slope in tested:
                rest = replace(term, slopes=tuple(s for s in term.slopes if s != slope))
                label = f"{term_label(slope)} in {term.text}"
                yield label, self._against((*others, rest))

    def _against(self, random: tuple[RandomTerm, ...]) -> JointTest:
        return nested_test(
            self._refit(replace(self.formula, random=random)), self.inference
        )

    def added(self, part: str) -> Iterator[tuple[Term, JointTest]]:
        """Test each term in turn for free nominal effects, or for scale effects.

        Those of a smooth are its straight line's.
        """
        if part == "nominal":
            check_rows_a_rank(self.inference.rows)
        formula, present = self.formula, self.formula.parts[part]
        seen = {frozenset(term) for term in present}
        dtypes = {name: column.dtype for name, column in self.frame.columns.items()}
        for term in (straightened(without_shapes(t), dtypes) for _, t in self.placed):
            if frozenset(term) in seen:
                continue
            seen.add(frozenset(term))
            if part == "nominal":
                larger = with_free_effects(formula, [term])
            else:
                larger = formula.with_terms(part, (*present, term))
            yield term, nested_test(self.inference, self._refit(larger))

    def _relatives(self, placed: Placed) -> list[Placed]:
        """Return the terms that must go before this one may."""
        others = (other for other in self.placed if other != placed)
        return [other for other in others if self._contains(other, placed)]

    def _contains(self, outer: Placed, inner: Placed) -> bool:
        outer_part, larger = outer
        part, term = inner
        formula = self.formula
        if outer_part == part == "nominal":
            return nominal_contains(larger, term, formula)
        if part == "location" and is_shaped(larger):
            return adds_to(larger, term, formula)
        if outer_part == "nominal" and smooth_in(term):  # it may have freed the line
            return columns_in(term) <= columns_in(larger)
        if not set(term) <= set(larger):
            return False
        if "scale" in (part, outer_part):
            return part == outer_part
        # A nominal term that is not in the main formula stands for its slope too.
        return part == "location" or all(set(term) != set(t) for t in formula.terms)

    def _tested(self, placed: Placed) -> tuple[str, JointTest]:
        relatives, label = self._relatives(placed), term_label(placed[1], placed[0])
        large, small = self._without(relatives), self._without([*relatives, placed])
        variance = self.inference.variance
        is_additive = variance.reference.is_chi_square and not self.formula.smooths
        if not (is_additive and variance.why_wald and relatives):
            return label, nested_test(small, large)
        # Wald's type II test is what the term adds to the statistic of its relatives.
        both, above = (nested_test(each, self.inference) for each in (small, large))
        statistic = both.statistic - (above.statistic if above.df else 0)
        test = replace(both, statistic=max(statistic, 0.0), df=both.df - above.df)
        return label, test

    def _without(self, dropped: Collection[Placed]) -> Inference:
        formula = self.formula
        for part, terms in formula.parts.items():
            formula = formula.with_terms(
                part, (t for t in terms if (part, t) not in dropped)
            )
        return self._refit(formula) if dropped else self.inference

    def _refit(self, formula: Formula) -> Inference:
        return self.inference.with_terms(*self.frame.learn(formula))
