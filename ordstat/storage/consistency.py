"""Checking that the parts of a loaded model fit each other, so that faults show at once.

Most are tried out on made-up rows. Indices that only some rows would reach are checked
against their bounds, as is anything that sets the length of a loop.
"""

import contextlib
import itertools
import numbers
import re
from typing import Any

import numpy as np
import pandas as pd

from ordstat.analysis.estimate import SplineEffects
from ordstat.data.ranks.levels import given_labels
from ordstat.effects.by_row import outcome_frame
from ordstat.effects.outcomes import RANK
from ordstat.errors import OrdstatError, silenced
from ordstat.formula.design import Design, Recipe
from ordstat.formula.groups import NEW_GROUP
from ordstat.formula.syntax import Node
from ordstat.inference.fit_statistics import NO_STATISTICS
from ordstat.inference.variance.variance import Variance
from ordstat.interval_rules.coverage import CalibratedCoverage
from ordstat.interval_rules.losses import Losses
from ordstat.interval_rules.scores import METRICS
from ordstat.models.fitted_model import FittedModel
from ordstat.models.learners.boosting import Boosters
from ordstat.models.likelihood.coefficients import Coefficients
from ordstat.models.likelihood.linear_fit import LinearFit
from ordstat.models.likelihood.mixed.mixed_fit import MixedFit
from ordstat.models.likelihood.mixed.modes import ConditionalCovariance
from ordstat.models.likelihood.mixed.search import MAX_NODES
from ordstat.models.numerics.covariance import RootCovariance
from ordstat.models.numerics.links import LINKS
from ordstat.models.parametric import Parametric
from ordstat.rows.distribution import PredictorDistribution
from ordstat.rows.transitions.schedule import Schedule
from ordstat.storage.migrations.fixed_ensemble import FixedEnsembleFit, Tree
from ordstat.storage.saved import Saved
from ordstat.system.arrays import Ints
from ordstat.system.limits import MAX_PARAMETERS
from ordstat.tables.cells import Number

_N_ROWS = 3
_NUMBERED = re.compile(r"(\[\d+\])?")  # the suffix of a numeric term's column


def check_record(record: Any) -> None:
    """Check what concerns one record alone, as soon as it has been read."""
    match record:
        case Number():  # a mark is set in HTML and LaTeX as it is
            _require(not record.mark.strip("*"), "marks")
        case Node():
            hash(record)
            is_named = record.kind in ("column", "builtin", "external", "keyword")
            _require(isinstance(record.value, str) or not is_named, "terms")
        case RootCovariance():
            _require(record.root.dtype.kind == "f", "errors")
        case Coefficients():
            _check_coefficients(record)
        case FixedEnsembleFit():
            n_columns = int(record.standardiser.kept.sum())
            for tree in record.trees:
                _check_tree(tree, n_columns)
        case Boosters() if record.trees:
            _check_boosters(record)
        case Losses():
            width = len(record.values) if record.bar is None else 2
            _require(np.shape(record.values) == (len(record.values), width), "losses")
            _require(
                record.bar is None or 0 < record.bar < len(record.values), "losses"
            )
        case CalibratedCoverage():
            _require(bool(record.groups) == (record.asked.by is not None), "groups")
        case PredictorDistribution():
            _check_distribution(record)
        case ConditionalCovariance():
            _check_conditional(record)
        case Schedule():
            _check_schedule(record)


def check_consistent(saved: Saved) -> None:
    fitted = saved.fitted
    _check_request(saved)
    _check_results(saved)
    _check_ranks(fitted)
    if isinstance(fitted.predictor, MixedFit):
        _check_groups(fitted.predictor, fitted.recipe)
    with silenced(), np.errstate(all="ignore"):
        design = _made_up_design(fitted.recipe)
        _try_predictions(fitted, design)
        _require(bool(saved.variance) == bool(fitted.parameters), "errors")
        if saved.variance:
            _try_tests(fitted, saved.variance, design)


def _require(holds: Any, parts: str) -> None:
    if not holds:
        raise ValueError(f"its {parts} do not fit the rest")


def _are_below(places: Ints, end: int) -> bool:
    return bool(((places >= 0) & (places < end)).all())


def _check_coefficients(coefficients: Coefficients) -> None:
    blocks, values = coefficients.blocks, coefficients.values
    constraints = [b.constraint for b in blocks.members if b.constraint is not None]
    _require(
        coefficients.family.link in LINKS
        and values.shape == (blocks.size,)
        and 0 < blocks.n_cuts <= len(values)
        and all(each.shape == (blocks.n_cuts, 1) for each in constraints)
        and all(b.kept is None or b.kept.ndim == 1 for b in blocks.members)
        and not (constraints and blocks.n_coefficients > MAX_PARAMETERS),
        "estimates",
    )


def _check_distribution(distribution: PredictorDistribution) -> None:
    width = sum(each.width for each in distribution.margins)
    arrays = distribution.mean, distribution.covariance
    _require(
        distribution.mean.shape == (width,)
        and distribution.covariance.shape == (width, width)
        and all(np.isfinite(each).all() for each in arrays)
        and (np.linalg.eigvalsh(distribution.covariance) > -1e-9).all(),
        "predictors' covariances",
    )
    for each in distribution.margins:
        sizes = (0, len(each.levels)) if each.levels else (len(each.scores),)
        is_flat = (
            each.knots.ndim == each.scores.ndim == 1 and np.isfinite(each.knots).all()
        )
        _require(
            each.width and is_flat and len(each.knots) in sizes, "predictors' values"
        )


def _check_schedule(schedule: Schedule) -> None:
    ranks = schedule.states, schedule.absorbing, schedule.stranded
    _require(
        all(each.ndim == 1 and each.dtype.kind == "i" for each in ranks)
        and _are_below(np.concatenate(ranks), len(schedule.levels))
        and len(np.unique(np.concatenate(ranks))) == sum(map(len, ranks))
        and len(schedule.states),
        "states",
    )
    for times in schedule.times, schedule.by_time[schedule.time].to_numpy():
        _require(times.ndim == 1 and times.dtype.kind == "f", "visits")
        _require(np.isfinite(times).all() and (np.diff(times) > 0).all(), "visits")
    _require(np.isfinite(schedule.origin) and len(schedule.by_time), "visits")
    for gap in schedule.step, schedule.usual_gap:
        _require(gap is None or 0 < gap < np.inf, "visits")


def _check_tree(tree: Tree, n_columns: int) -> None:
    n_nodes, is_leaf = len(tree.columns), tree.children[:, 0] < 0
    onward = tree.children[~is_leaf] - np.flatnonzero(~is_leaf)[:, None]
    _require(
        tree.children.shape == (n_nodes, 2)
        and tree.columns.shape == tree.thresholds.shape == (n_nodes,)
        and len(tree.leaf_shares) == is_leaf.sum()
        and _are_below(tree.children[~is_leaf], n_nodes)
        and _are_below(tree.columns[~is_leaf], n_columns)
        and (onward > 0).all(),
        "trees",
    )


def _check_boosters(boosters: Boosters) -> None:
    trees, features = boosters.trees, boosters.features
    assert trees is not None
    n_nodes = len(trees.columns)
    _require(
        trees.children.shape == (n_nodes, 2)
        and trees.thresholds.shape == (n_nodes,)
        and len(trees.values) == (trees.children[:, 0] == trees.children[:, 1]).sum()
        and _are_below(trees.children, n_nodes)
        and _are_below(
            trees.columns, sum(features.decorrelation.shape) + len(features.signs)
        )
        and trees.depth <= n_nodes,
        "trees",
    )


def _check_conditional(covariance: ConditionalCovariance) -> None:
    """SciPy's sparse products would follow a wrong index or length out of the array."""
    n_terms, _, n_groups = covariance.residual.shape
    n_others, width = covariance.blocks.shape
    groups, n_slopes = covariance.slope_groups, len(covariance.regressors)
    _require(
        covariance.slopes.shape == (n_terms, n_slopes)
        and covariance.regressors.shape == groups.shape == (n_slopes,)
        and covariance.block_starts.shape == (n_others,)
        and _are_below(covariance.regressors, n_others)
        and _are_below(groups, n_groups)
        and (groups[1:] >= groups[:-1]).all()
        and _are_below(np.arange(n_others) - covariance.block_starts, width),
        "groups",
    )


def _check_request(saved: Saved) -> None:
    formulas = saved.fitted.formula, saved.fitted.response.formula
    # Listing all the columns raises if a term or an offset is malformed.
    _require(all(each.response.columns and each.columns for each in formulas), "terms")
    _require(saved.fitted.formula.parts == saved.fitted.recipe.formula.parts, "terms")
    model, predictor = saved.fitted.model, saved.fitted.predictor
    _require(type(getattr(predictor, "model", model)) is type(model), "estimates")
    if isinstance(predictor, LinearFit):
        family = predictor.likelihood_model.family
        _require(predictor.coefficients.family == family, "estimates")
    for name in saved.estimate.results.ranges or ():
        dtype = saved.fitted.recipe.dtypes.get(name)
        _require(getattr(dtype, "kind", "") == "f", "ranges")
    if distribution := saved.fitted.distribution:
        _require(set(distribution.names) <= set(saved.fitted.recipe.dtypes), "columns")
    for dtype in saved.fitted.recipe.dtypes.values():
        _require(
            isinstance(dtype, np.dtype | pd.api.extensions.ExtensionDtype), "columns"
        )


def _check_results(saved: Saved) -> None:
    results = saved.estimate.results
    glance, validation = results.glance, results.validation
    _require(glance and results.description and results.rows_key, "results")
    _require(results.row_sums, "results")
    assert glance
    figures = [glance["nobs"], *(glance.get(name, 0) for name in NO_STATISTICS)]
    if validation:
        _require(isinstance(validation["description"], str), "scores")
        figures += [validation["scores"][metric] for metric in METRICS]
    _require(all(isinstance(each, numbers.Real) for each in figures), "statistics")
    _require(0 < glance["nobs"] < np.inf, "statistics")
    for half in filter(None, (results.description, results.scores)):
        str(half)
        for table in half.tables:
            table.to_frame()
    if results.components is not None:
        _check_components(results.components)
    if (splines := results.splines) is not None:
        _check_splines(splines, len(saved.fitted.parameters))
    if isinstance(predictor := saved.fitted.predictor, Parametric):
        shape = (len(saved.fitted.recipe.curves),)
        _require((len(results.curve_tests),) == shape, "smooths")
        if smoothing := predictor.smoothing:
            _require(
                {
                    a.shape
                    for a in (smoothing.edf, smoothing.strengths, smoothing.dispersions)
                }
                == {shape},
                "smooths",
            )


def _check_splines(splines: SplineEffects, n_parameters: int) -> None:
    lines = splines.lines
    _require(list(lines) == SplineEffects.COLUMNS, "splines")
    _require(lines["kind"].isin(["contrast", "overall", "nonlinear"]).all(), "splines")
    _require(all(dtype.kind in "if" for dtype in lines.dtypes.iloc[1:]), "splines")
    _require(lines["place"].isin(range(n_parameters)).all(), "splines")
    for low, high in splines.compared.values():
        is_level = isinstance(low, str) or isinstance(high, str)
        _require(is_level or 1e-300 < float(high) - float(low) < 1e300, "splines")


def _check_components(components: pd.DataFrame) -> None:
    texts = ["group", "term", "kind"]
    figures = ["estimate", "std_error", "conf_low", "conf_high"]
    _require(
        list(components) == texts + figures
        and all(isinstance(cell, str) for cell in components[texts].to_numpy().flat),
        "variance components",
    )
    components[figures].astype(float, errors="raise")


def _check_ranks(fitted: FittedModel) -> None:
    n_ranks = len(given_labels(fitted.levels.labels))
    _require(
        fitted.shares.shape == (n_ranks,)
        and fitted.shares.sum() > 0
        and _are_below(fitted.positions, n_ranks)
        and (np.diff(fitted.positions) > 0).all(),
        "ranks",
    )


def _check_groups(predictor: MixedFit, recipe: Recipe) -> None:
    effects = predictor.effects
    _require(sorted(effects.order) == list(range(len(recipe.groupings))), "groups")
    _require(1 <= predictor.nodes <= MAX_NODES, "quadrature nodes")
    _require(predictor.only_integrated in (None, effects.order[0]), "groups")
    _require(effects.variances.shape == effects.cells.shape[1:], "variances")
    _require(
        all(g.has_labels == bool(effects.places) for g in recipe.groupings), "groups"
    )
    _require(all(len(g.levels) and g.names for g in recipe.groupings), "groups")
    if not effects.places:
        return
    for place, places in zip(effects.order, effects.places, strict=True):
        grouping = recipe.groupings[place]
        _require(places.shape == (len(grouping.names), len(grouping.levels)), "groups")
        _require(not grouping.absent_from(grouping.levels), "groups")
        grouping.codes_in(grouping.levels)
    every = np.sort(np.concatenate([places.ravel() for places in effects.places]))
    _require(np.array_equal(every, np.arange(len(effects.means))), "groups")
    _require(len(predictor.sensitivities) == len(effects.means), "groups")
    effects.frame(recipe.groupings)
    if effects.covariance and effects.by_quadrature is not None:
        _require(
            effects.by_quadrature.shape == effects.covariance.residual.shape, "groups"
        )


def _made_up_design(recipe: Recipe) -> Design:
    """Its rows belong to the first group, to the last, and to a new one."""
    variables: dict[Any, Any] = {
        node: pd.Series(np.zeros(_N_ROWS)) for node in recipe.formula.offsets
    }
    for part, terms in recipe.codings.items():
        coded = [tuple(coding.variable for coding in term) for term in terms]
        _require(coded == list(recipe.formula.parts[part]), "terms")
    slopes = (term for g in recipe.groupings for each in g.codings for term in each)
    for term in (*itertools.chain(*recipe.codings.values()), *slopes):
        for coding in term:
            node = coding.variable
            _require(node.text and node in recipe.formula.variables, "terms")
            if node in recipe.levels:
                levels = recipe.levels[node]
                _require(
                    getattr(coding.contrast, "shape", None)
                    == (len(levels), len(coding.suffixes)),
                    "terms",
                )
                variables[node] = pd.Series([levels[-1]] * _N_ROWS, dtype=object)
            else:
                _require(all(map(_NUMBERED.fullmatch, coding.suffixes)), "terms")
                variables[node] = pd.DataFrame(
                    np.zeros((_N_ROWS, len(coding.suffixes)))
                )
    groups = [
        np.array([0, len(g.levels) - 1, NEW_GROUP])
        if g.has_labels
        else np.full(_N_ROWS, NEW_GROUP)
        for g in recipe.groupings
    ]
    return recipe.assemble(variables, _N_ROWS, groups)


def _try_predictions(fitted: FittedModel, design: Design) -> None:
    for part in fitted.recipe.codings:
        fitted.recipe.columns_by_term(part)
    fitted.predictor.doubts(design)
    fitted.unestimable(design)
    fitted.aliased()
    # Rows of zeros may lie too far out for a model to give them probabilities.
    with contextlib.suppress(OrdstatError):
        groups = pd.Series([*getattr(fitted.rule, "groups", ()), None][:1] * _N_ROWS)
        intervals = fitted.rule.intervals_in(fitted.posteriors(design), groups)
        intervals.to_frame(
            fitted.levels, pd.RangeIndex(_N_ROWS), np.ones(_N_ROWS, bool)
        )
    if fitted.predictor.cuts is not None:
        _require(fitted.predictor.cuts.shape == (len(fitted.cut_names),), "thresholds")


def _try_tests(fitted: FittedModel, variance: Variance, design: Design) -> None:
    assert isinstance(fitted.predictor, Parametric)
    values, names = fitted.predictor.values, fitted.parameter_names()
    _require(values.dtype.kind == "f", "estimates")
    pd.DataFrame(variance.wald(values).columns() | variance.diagnostics(), names)
    table = pd.DataFrame(index=range(_N_ROWS)), np.ones(_N_ROWS, bool), design
    with contextlib.suppress(OrdstatError):  # as when it has no leverages
        variance.joint(values[:2], np.eye(min(2, len(values)), len(values)))
        outcome_frame(fitted, variance, table, RANK, 0.05)
