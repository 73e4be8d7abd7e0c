"""The front doors: ``fit`` and ``decide``."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from ordstat.decision.posteriors import read_posteriors
from ordstat.decision.rules import DEFAULT_RULE, Rule, as_rule
from ordstat.formula.scope import callers_names
from ordstat.options import DEFAULT_SEED, checked
from ordstat.pipeline.specification import pose
from ordstat.results.fit import Fit


@checked
def fit(
    formula: str,
    data: Any,
    model: Any = "logit",
    *,
    levels: Iterable[Any] | None = None,
    weights: Any = None,
    rule: Rule = DEFAULT_RULE,
    seed: int = DEFAULT_SEED,
) -> Fit:
    """Fit an ordinal model.

    Parameters
    ----------
    formula : str
        Such as ``"rating ~ temp * contact + ns(age, 3)"``, in R's spelling or
        patsy's. It may call the caller's own functions.
    data : DataFrame, polars DataFrame or dict of columns
        Rows with a missing value in a column that the formula uses are dropped.
    model : str, model or scikit-learn classifier
        A cumulative link: "logit", "probit", "cloglog", "loglog" or "cauchit". One of
        mord's: "all_threshold", "immediate_threshold", "squared_threshold",
        "ordinal_ridge" or "lad". An object from `ordstat.models`, to set options.
        Or any classifier with ``predict_proba``.
    levels : list, optional
        The ranks from lowest to highest. Needed for text, unless the response is an
        ordered categorical or every label starts with a number.
    weights : str or array, optional
        Frequencies: how many cases each row stands for.
    rule : Rule
        How a posterior becomes an interval.
    seed : int
        Fixes the summary's folds and anything random in the model.

    Returns
    -------
    Fit
    """
    problem = pose(
        callers_names(),
        formula=formula,
        data=data,
        model=model,
        levels=levels,
        weights=weights,
        rule=rule,
        seed=seed,
    )
    return Fit(problem)


@checked
def decide(proba: Any, rule: Rule = DEFAULT_RULE) -> pd.DataFrame:
    """Turn anyone's posteriors into intervals of ranks.

    Parameters
    ----------
    proba : DataFrame or array
        One row a case and one column a rank, lowest first. The ranks are named by
        the DataFrame's columns, or else 1, 2, ... A wholly missing row gives a
        missing result.
    rule : Rule

    Returns
    -------
    DataFrame
        ``lower``, ``upper``, ``n_ranks`` and ``probability``, as from `Fit.predict`.
    """
    rule = as_rule(rule)
    valid, levels, index, present = read_posteriors(proba)
    return rule.intervals(valid).to_frame(levels, index, present)
