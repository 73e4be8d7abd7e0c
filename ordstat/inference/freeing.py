"""``nominal="auto"``: freeing the terms whose effects differ between the thresholds."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ordstat.formula.design import Recipe
from ordstat.formula.terms import Term
from ordstat.inference.inference import Inference
from ordstat.inference.term_tests import check_rows_a_rank, nested_test, term_label
from ordstat.inference.variance.choice import Robust
from ordstat.inference.variance.reference import JointTest
from ordstat.models.base import Model
from ordstat.models.parametric import Parametric
from ordstat.models.pooled import fit_tables
from ordstat.rows.rows import Rows

LEVEL = 0.05


def terms_to_free(
    model: Model, recipe: Recipe, rows: Rows, robust: Robust | None
) -> tuple[list[Term], dict[str, JointTest]]:
    """Choose among the recipe's nominal terms, and return each one's last test too.

    The term that departs most is freed, and the others are tested again, for as long as
    Holm's rule rejects. An interaction takes the terms inside it along.
    """
    offered = recipe.formula.nominal

    def fitted(terms: Iterable[Term]) -> Inference:
        its_rows = replace(rows, design=rows.design.with_nominal_terms(terms))
        predictor = fit_tables(model, its_rows)
        assert isinstance(predictor, Parametric)
        return Inference(model, predictor, its_rows, robust)

    def with_term(term: Term) -> list[Term]:
        return [t for t in offered if t in freed or set(t) <= set(term)]

    freed: list[Term] = []
    tests: dict[Term, JointTest] = {}
    if rows.n_ranks < 3:
        return freed, {}
    check_rows_a_rank(rows)
    present = fitted(freed)
    while rest := [term for term in offered if term not in freed]:
        larger = {term: fitted(with_term(term)) for term in rest}
        tests |= {term: nested_test(present, larger[term]) for term in rest}
        best = min(rest, key=lambda term: _evidence(tests[term]))
        if not tests[best].p_value < LEVEL / len(rest):
            break
        freed, present = with_term(best), larger[best]
    return freed, {term_label(term): test for term, test in tests.items()}


def _evidence(test: JointTest) -> tuple[float, float]:
    """Order tests from the strongest, even where their p-values round to zero."""
    if np.isnan(test.p_value):
        return np.inf, 0.0
    return test.p_value, test.df - test.statistic
