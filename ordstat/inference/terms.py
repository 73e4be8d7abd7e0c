"""Tests of a formula's terms, by fitting the formula without them or with more."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from ordstat.formula.by_cut import is_shaped, without_shapes
from ordstat.formula.design import learn_design
from ordstat.formula.random_terms import RandomTerm
from ordstat.formula.shapes import adds_to, nominal_contains, with_free_effects
from ordstat.formula.terms import Formula, Term
from ordstat.frame.model_frame import ModelFrame
from ordstat.inference.estimates import Estimates
from ordstat.inference.nested import nested_test
from ordstat.variance.joint import JointTest

Placed: TypeAlias = tuple[str, Term]
"""A term, and the part of the model that it is in."""


def term_label(term: Term, part: str = "location") -> str:
    label = ":".join(node.label for node in term)
    return label if part == "location" else f"{label} ({part})"


@dataclass(frozen=True)
class TermTests:
    fitted: Estimates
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
        """Of all the terms in which these columns meet."""
        dropped = [
            ("location", term)
            for term in self.formula.terms
            if set(columns) <= {name for node in term for name in node.columns}
        ]
        return nested_test(self._without(dropped), self.fitted)

    def random_terms(self) -> Iterator[tuple[str, JointTest]]:
        """Each random slope that no other contains, or else the whole term."""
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
            self._refit(replace(self.formula, random=random)), self.fitted
        )

    def added(self, part: str) -> Iterator[tuple[Term, JointTest]]:
        """Each term in turn, given free nominal effects or scale effects too."""
        formula, present = self.formula, self.formula.parts[part]
        seen = {frozenset(term) for term in present}
        for term in (without_shapes(term) for _, term in self.placed):
            if frozenset(term) in seen:
                continue
            seen.add(frozenset(term))
            if part == "nominal":
                larger = with_free_effects(formula, [term])
            else:
                larger = formula.with_terms(part, (*present, term))
            yield term, nested_test(self.fitted, self._refit(larger))

    def _relatives(self, placed: Placed) -> list[Placed]:
        """The terms that must go before this one may."""
        others = (other for other in self.placed if other != placed)
        return [other for other in others if self._contains(other, placed)]

    def _contains(self, outer: Placed, inner: Placed) -> bool:
        (outer_part, larger), (part, term), formula = outer, inner, self.formula
        if outer_part == part == "nominal":
            return nominal_contains(larger, term, formula)
        if part == "location" and is_shaped(larger):
            return adds_to(larger, term, formula)
        if not set(term) <= set(larger):
            return False
        if "scale" in (part, outer_part):
            return part == outer_part
        # A nominal term that is not in the main formula stands for its slope too.
        return part == "location" or all(set(term) != set(t) for t in formula.terms)

    def _tested(self, placed: Placed) -> tuple[str, JointTest]:
        relatives, label = self._relatives(placed), term_label(placed[1], placed[0])
        large, small = self._without(relatives), self._without([*relatives, placed])
        variance = self.fitted.variance
        if not (variance.reference.is_chi_square and variance.why_wald and relatives):
            return label, nested_test(small, large)
        # Wald's type II test is what the term adds to the statistic of its relatives.
        both, above = (nested_test(each, self.fitted) for each in (small, large))
        statistic = both.statistic - (above.statistic if above.df else 0)
        return label, replace(
            both, statistic=max(statistic, 0.0), df=both.df - above.df
        )

    def _without(self, dropped: Collection[Placed]) -> Estimates:
        formula = self.formula
        for part, terms in formula.parts.items():
            formula = formula.with_terms(
                part, (t for t in terms if (part, t) not in dropped)
            )
        return self._refit(formula) if dropped else self.fitted

    def _refit(self, formula: Formula) -> Estimates:
        frame = self.frame
        return self.fitted.with_design(
            learn_design(formula, frame.columns, frame.index, frame.learned_from)[1]
        )
