"""The parts of the one likelihood: families, blocks, chunks and penalties."""

from dataclasses import replace

import numpy as np
import pytest
from statsmodels.tools.numdiff import approx_fprime

import ordstat
from ordstat.data.ranks.bounds import Ranks
from ordstat.models import Cumulative, Sequential
from ordstat.models.likelihood.families import Family
from ordstat.models.likelihood.parameterisation import Parameterisation
from ordstat.models.likelihood.regressions import Multinomial
from tests.internals import predictor_of, rows_of
from tests.models.likelihood.by_hand import STEPWISE, rank_chances
from tests.support import LINKS, assert_close, proportional_odds

MODELS = {
    **{link: Cumulative(link) for link in LINKS},
    **STEPWISE,
    "stopping cauchit": Sequential("cauchit"),
    "multinomial": Multinomial(),
}
RNG = np.random.default_rng(0)
# One row for each range of five ranks, the exact ones among them.
RANGES = Ranks(*np.triu_indices(5))
EXACT = Ranks.exactly(np.arange(15) % 5)
ETA = np.sort(RNG.uniform(-1.5, 1.5, size=(4, 15)), axis=0)


def at_thresholds(family, eta, ranks):
    if (cuts := family.thresholds_of(ranks)) is None:
        return eta
    padded = np.pad(eta, ((1, 1), (0, 0)), constant_values=((-1e100, 1e100), (0, 0)))
    return np.take_along_axis(padded, cuts + 1, axis=0)


@pytest.mark.parametrize("name", [name for name in MODELS if name != "multinomial"])
def test_probabilities_are_those_of_the_definition(name):
    model = MODELS[name]
    assert_close(model.family.probabilities(ETA), rank_chances(model, ETA.T), rtol=1e-9)


@pytest.mark.parametrize("ranks", [EXACT, RANGES], ids=["exact", "ranges"])
@pytest.mark.parametrize("name", MODELS)
def test_a_rows_probability_is_the_sum_over_its_range(name, ranks):
    family, every = MODELS[name].family, np.arange(5)
    is_inside = (ranks.low[:, None] <= every) & (every <= ranks.high[:, None])
    terms = family.derivatives(at_thresholds(family, ETA, ranks), ranks)
    assert_close(np.exp(terms.log_p), (family.probabilities(ETA) * is_inside).sum(1))


@pytest.mark.parametrize("ranks", [EXACT, RANGES], ids=["exact", "ranges"])
@pytest.mark.parametrize("name", MODELS)
def test_a_rows_derivatives_match_finite_differences(name, ranks):
    family = MODELS[name].family
    eta = at_thresholds(family, ETA, ranks)
    terms = family.derivatives(eta, ranks)
    information, pull_slopes = (
        terms.information(),
        family.pull_slopes(eta, ranks, terms),
    )
    for place, step in enumerate(1e-5 * np.eye(len(eta))[..., None]):
        above, below = (family.derivatives(eta + s, ranks) for s in (step, -step))
        slope, bend, turn = (
            (a - b) / 2e-5 for a, b in zip(above[:3], below[:3], strict=True)
        )
        assert_close(terms.slopes[place], slope, rtol=1e-5, atol=1e-8)
        assert_close(information[:, place].T, -bend, rtol=1e-5, atol=1e-7)
        assert_close(pull_slopes[place], turn.sum(axis=0), rtol=1e-4, atol=1e-5)
    assert_close(terms.curvatures(), np.einsum("njj->jn", information), atol=1e-10)


@pytest.mark.parametrize("link", LINKS)
def test_the_cumulative_short_cuts_are_the_general_formulas(link):
    family, shifts = Cumulative(link).family, RNG.normal(size=(3, 15))
    eta = at_thresholds(family, ETA, RANGES)
    quick, slow = (
        family.shifted(eta, RANGES, shifts),
        Family.shifted(family, eta, RANGES, shifts),
    )
    assert_close(quick, slow, rtol=1e-7, atol=1e-10)


def objective_of(model, formula="y ~ x + g + offset(u / 3)", **options):
    data = proportional_odds(200, 5).assign(z=lambda d: d.z + 2)
    rows = rows_of(ordstat.fit(formula, data, **options))
    return Parameterisation.of(rows, model).objective(rows)


def assert_exact_derivatives(objective):
    at = objective.start() + RNG.normal(0, 0.05, objective.size)
    point = objective.at(at)
    slopes = approx_fprime(at, lambda v: objective.at(v).value, 1e-5, centered=True)
    bends = approx_fprime(at, lambda v: objective.at(v).gradient, 1e-5, centered=True)
    assert_close(point.gradient, slopes, rtol=1e-5, atol=1e-5)
    assert_close(point.information.dense(), -bends, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", ["probit", "adjacent", "continuation cloglog"])
def test_the_objective_has_exact_derivatives_on_ranges_of_ranks(name):
    objective = objective_of(MODELS[name], nominal="~ z", scale="~ g")
    ranks = objective.chunk.ranks.low
    low, high = ranks - RNG.integers(2, size=200), ranks + RNG.integers(2, size=200)
    ranged = replace(objective.chunk, ranks=Ranks(low.clip(0, 4), high.clip(0, 4)))
    assert_exact_derivatives(replace(objective, chunk=ranged))


def test_the_multinomial_objective_has_exact_derivatives():
    assert_exact_derivatives(objective_of(Multinomial(), "y ~ x + g"))


@pytest.mark.parametrize("thresholds", ["flexible", "equidistant"])
def test_the_penalised_objective_has_exact_derivatives(thresholds):
    model = Cumulative(thresholds=thresholds, penalty=40)
    assert_exact_derivatives(objective_of(model, nominal="~ g", scale="~ z"))


@pytest.mark.parametrize("penalty", [0, 10])
@pytest.mark.parametrize("link", LINKS)
def test_the_kernel_gives_what_the_general_sum_gives(link, penalty):
    quick = objective_of(Cumulative(link, penalty=penalty))
    assert quick.chunk.is_tridiagonal
    slow = replace(quick, chunk=replace(quick.chunk, is_tridiagonal=False))
    at = quick.start() + RNG.normal(0, 0.05, quick.size)
    one, other = quick.at(at), slow.at(at)
    assert one.value == pytest.approx(other.value, rel=1e-12)
    assert_close(one.gradient, other.gradient, rtol=1e-9, atol=1e-10)
    assert_close(
        one.information.dense(), other.information.dense(), rtol=1e-9, atol=1e-10
    )


@pytest.mark.parametrize("model", ["logit", "adjacent", "stopping"])
def test_short_runs_of_rows_add_up_to_the_same_fit(monkeypatch, model, data):
    whole = ordstat.fit("y ~ x + g", data, model, nominal="~ z").tidy()
    monkeypatch.setattr("ordstat.models.likelihood.objective._MOST_ROWS", 7)
    in_runs = ordstat.fit("y ~ x + g", data, model, nominal="~ z").tidy()
    assert_close(in_runs[["estimate", "std_error"]], whole[["estimate", "std_error"]])


@pytest.mark.parametrize("model", ["adjacent", "stopping", "multinomial"])
def test_a_start_from_thinned_rows_leads_to_the_same_maximum(monkeypatch, model):
    data = proportional_odds(20_000)
    quick = ordstat.fit("y ~ x + z", data, model)
    monkeypatch.setattr("ordstat.models.likelihood.search.quick_start", lambda *_: None)
    slow = ordstat.fit("y ~ x + z", data, model)
    assert_close(quick.params, slow.params, atol=1e-10)
    assert_close(quick.bse, slow.bse, rtol=1e-6)
    steps = [predictor_of(fit).solution.iterations for fit in (quick, slow)]
    assert steps[0] < steps[1]
