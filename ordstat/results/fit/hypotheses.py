"""The tests of a `Fit`: of terms, of nested models, of contrasts and of parallel effects."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from ordstat.errors import (
    OptionError,
    OrdstatWarning,
    SeparationWarning,
    UnsupportedError,
    listed,
    warn,
)
from ordstat.inference.brant import BinaryFits
from ordstat.inference.contrasts import Contrasts
from ordstat.inference.embedding import n_identified
from ordstat.inference.fitted import Fitted
from ordstat.inference.nested import UNCONFIRMED, nested_test
from ordstat.inference.terms import TermTests, term_label
from ordstat.options import checked
from ordstat.pipeline.rivals import check_same_rows
from ordstat.results.fit.regression import Regression
from ordstat.results.reports.hypotheses import (
    LEVEL,
    chi_square_table,
    contrast_table,
    method_notes,
    nested_table,
    repair_note,
)
from ordstat.results.reports.labels import Labels
from ordstat.results.reports.model import formula_facts
from ordstat.tables.table import Table


class Hypotheses(Regression):
    """Tests use the likelihood ratio where it is valid, and otherwise say that they are Wald's."""

    @property
    def _terms(self) -> TermTests:
        self._need_coefficients("tests of terms")
        return TermTests(
            self._fitted, self._trained.specification.formula, self._sample
        )

    @property
    def _method_notes(self) -> list[str]:
        is_tuned = bool(set(self._hyperparameters) - {"beta"})
        return [
            *method_notes(self._fitted),
            *["The p-values do not allow for the tuning."] * is_tuned,
        ]

    def drop1(self) -> Table:
        """Test each term that no higher-order term contains, by dropping it."""
        return chi_square_table(
            "Dropping single terms", self._terms.drop1(), self._method_notes
        )

    def anova(self, *others: "Hypotheses") -> Table:
        """Test every term (type II) or, given other fits, compare the nested models.

        The fits may come in any order, but must share their rows and link.
        """
        if not others:
            tests = self._terms.type_two()
            note = "Each term is tested after all others, except those that contain it."
            return chi_square_table("Type II tests", tests, [note, *self._method_notes])
        if not all(isinstance(other, Hypotheses) for other in others):
            raise OptionError(
                "anova() takes other results of fit(), as in small.anova(large)."
            )
        for number, other in enumerate(others, start=2):
            check_same_rows("fit 1", self._sample, f"fit {number}", other._sample)
        for each in (self, *others):
            each._need_coefficients("tests of nested models")
        fits = sorted([self, *others], key=lambda each: n_identified(each._fitted))
        fitted = Fitted.with_common_errors([each._fitted for each in fits])
        tests_of_pairs = [
            nested_test(small, large) for small, large in pairwise(fitted)
        ]
        if any(UNCONFIRMED in test.caveat for test in tests_of_pairs):
            warn(OrdstatWarning(f"{UNCONFIRMED}. If in doubt, compare their AIC."))
        described = [(each._description, each._statistics) for each in fits]
        return nested_table(described, tests_of_pairs, method_notes(fitted[-1]))

    @property
    def _description(self) -> str:
        (first,), *further = formula_facts(self._trained.specification.formula)
        structure = self._fitted.structure
        tied = [f"{structure} thresholds"] * (structure != "flexible")
        return ", ".join(
            [
                str(first[1]),
                *(f"{part.lower()} {text}" for ((part, text),) in further),
                *tied,
            ]
        )

    @checked
    def wald_test(self, hypotheses: Any, *, alpha: float = 0.05) -> Table:
        """Test linear hypotheses about `params`, singly and together.

        Parameters
        ----------
        hypotheses : str, list of str, or dict of str by name
            Such as ``"temp[T.warm] = contact[T.yes]"``. Without ``=``, it is set to 0.
        """
        estimates = self._estimates
        contrasts, values = (
            Contrasts.read(hypotheses, estimates.names),
            estimates.wald(alpha).estimate,
        )
        covariance = estimates.errors.covariance
        each, joint = (
            contrasts.singly(values, covariance, alpha),
            contrasts.jointly(values, covariance),
        )
        if self.model.has_biased_slopes:
            each, joint = each.withheld(), replace(joint, statistic=np.nan, caveat="")
        return contrast_table(contrasts.labels, each, joint, alpha, estimates.note)

    def _binary_fits(self, what: str) -> BinaryFits:
        self._need_link(what)
        if self._coefficients.scale or self._fitted.penalty:
            raise UnsupportedError(
                f"A fit with scale effects or a penalty has no {what}. Check the fit without "
                "them or, with scale effects, use nominal_test()."
            )
        if len(self._coefficients.cuts) < 2 or not self._coefficients.kept.any():
            raise UnsupportedError(
                "There is nothing to check without three ranks and a slope that they share."
            )
        return BinaryFits.of(self._fitted)

    def brant(self) -> Table:
        """Brant's test of proportional odds, overall and by term.

        After nominal effects, it tests the terms that are still parallel.
        """
        if not self.model.is_cumulative_link or self._coefficients.link != "logit":
            raise UnsupportedError(
                f'{self.model.title} has no Brant test. Only "logit" does; the other '
                "cumulative links have nominal_test()."
            )
        fits, kept = (
            self._binary_fits("Brant test"),
            np.flatnonzero(self._coefficients.kept),
        )
        by_term = self._trained.recipe.columns_by_term("location")
        slopes = {
            term: np.flatnonzero(np.isin(kept, columns))
            for term, columns in by_term.items()
        }
        tests = {term: fits.test(own) for term, own in slopes.items() if len(own)}
        overall = fits.test(np.arange(len(kept)))
        failing = [term for term, test in tests.items() if test.p_value < LEVEL]
        notes = ["A small p speaks against proportional odds."]
        if fits.separated:
            notes = [
                f"The binary fit is separated at {listed(fits.separated)}, so Brant's "
                "test cannot be "
                "computed. Use the likelihood-ratio test, fit.nominal_test()."
            ]
            warn(SeparationWarning(notes[0]))
        elif overall.p_value < LEVEL and not failing:
            notes.append(
                "The overall test fails, though no single term does. Try "
                "fit.nominal_test() and fit.scale_test()."
            )
        elif failing and overall.p_value >= LEVEL:
            notes.append(
                "The overall test passes, so a single term's failure may be chance."
            )
        notes += repair_note(self._trained.specification.formula, "nominal", failing)
        notes += [
            "The covariance is a sandwich, as the fit has robust errors."
        ] * self._fitted.is_robust
        named = [
            ("Overall", overall),
            *((term_label(term), test) for term, test in tests.items()),
        ]
        return chi_square_table("Brant's test of proportional odds", named, notes)

    def nominal_test(self) -> Table:
        """Test, term by term, whether its effect differs between thresholds."""
        return self._added("nominal")

    def scale_test(self) -> Table:
        """Test, term by term, whether it changes the spread of the latent scale."""
        return self._added("scale")

    def _added(self, part: str) -> Table:
        self._need_link(f"{part} effects to test")
        if part == "nominal" and len(self._coefficients.cuts) < 2:
            raise UnsupportedError(
                "With two ranks there is one threshold, so there is nothing to test."
            )
        if self._fitted.penalty:
            raise UnsupportedError(
                f"A fit with a penalty cannot take {part} effects. Test the fit without it."
            )
        terms = self._terms
        tests = dict(terms.added(part))
        failing = [term for term, test in tests.items() if test.p_value < LEVEL]
        return chi_square_table(
            f"Tests of {part} effects",
            ((term_label(term), test) for term, test in tests.items()),
            [*self._method_notes, *repair_note(terms.formula, part, failing)],
        )

    @checked
    def plot_proportional_odds(
        self, *, alpha: float = 0.05, labels: Any = None, ax: Any = None
    ) -> Any:
        """Draw each slope from a binary fit at every threshold, over the shared slope.

        Returns
        -------
        array of Axes
            One a slope. `labels` is as in `ordstat.table`.
        """
        from ordstat.plots.coefficients import plot_by_threshold

        fits, estimates = (
            self._binary_fits("check of parallel effects"),
            self._estimates,
        )
        shared, names = (
            estimates.printable(alpha),
            Labels.of(labels, [self._trained]).by_parameter(self._trained),
        )
        frame = fits.slopes(alpha)
        places = frame["slope"].to_numpy()
        frame = frame.assign(
            term=np.array(names)[places],
            shared=shared.estimate[places],
            shared_low=shared.conf_low[places],
            shared_high=shared.conf_high[places],
        )
        return plot_by_threshold(frame, ax)
