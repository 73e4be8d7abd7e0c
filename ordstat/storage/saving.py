"""Writing a model: what each choice of ``rows=`` leaves out, and what is refused."""

import os
import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from ordstat import models
from ordstat.analysis.fitted_analysis import FittedAnalysis
from ordstat.analysis.specification import BY_ROW, LEFT_OUT
from ordstat.errors import DataError, OptionError, UnsupportedError, listed, shown
from ordstat.formula.syntax import Node, parse
from ordstat.formula.vocabulary import FACTORS, builtin_name
from ordstat.inference.variance.shareable import finished, without_replicates
from ordstat.models.base import Model, RankShares
from ordstat.models.fitted_model import FittedModel
from ordstat.models.likelihood.mixed.mixed_fit import MixedFit
from ordstat.models.parametric import Parametric
from ordstat.notes import Variant, Wording
from ordstat.storage.archive import is_saved_model, write_archive
from ordstat.storage.identifiers import calibrated_groups, individual_levels, looked_up
from ordstat.storage.recording import recorded
from ordstat.storage.records import TAGS
from ordstat.storage.saved import Saved
from ordstat.storage.values import Encoder
from ordstat.system.files import as_path, check_replaceable

SavedRows: TypeAlias = bool | Literal["needed"]
_ROWS_IN_MODEL: dict[type[Model], str] = {
    models.GaussianProcess: "the predictors of its training rows",
    models.SVM: "its support vectors, which are training rows with their ranks",
    models.Boosting: "values of each predictor, and trees whose leaves describe a few rows each",
    models.Ensemble: "the predictors of some training rows, and trees whose leaves describe a "
    "few rows each",
}


def save_fit(
    fit: FittedAnalysis, loaded: Saved | None, path: str | os.PathLike[str], rows: Any
) -> None:
    """Refuse first, since working out the summary may take long."""
    rows, target = read_rows(rows), as_path(path, "model.ordstat")
    _check_savable(fit.fitted, rows)
    check_target(target)
    if rows is True:
        fit.require("saving rows", "rows")
    elif rows and loaded and loaded.lacks_needed_rows:
        fit.require("rows")
    _write(target, recorded(fit, loaded), rows)


def read_rows(rows: Any) -> SavedRows:
    if isinstance(rows, bool | np.bool_):
        return bool(rows)
    if isinstance(rows, str) and rows == "needed":
        return "needed"
    raise OptionError(f'rows must be False, "needed" or True, not {shown(rows):.60}.')


def check_target(path: Path) -> None:
    """Refuse to replace anything but a saved model."""
    if check_replaceable(path) and not is_saved_model(path):
        raise DataError(
            f"{path} exists and is not a saved model, so it would be lost. Choose another "
            f"name, such as {path.stem}.ordstat, or delete the file first."
        )


def check_model(model: Model, rows: SavedRows) -> None:
    """Refuse a model that predicts from its rows, unless they are to be saved."""
    if not rows and type(model) in _ROWS_IN_MODEL:
        raise _needs_rows([_ROWS_IN_MODEL[type(model)]])


def _check_savable(fitted: FittedModel, rows: SavedRows) -> None:
    if type(fitted.model) not in TAGS or type(fitted.predictor) not in TAGS:
        raise UnsupportedError(
            f"{fitted.model.title} cannot be saved without running code to load it. Use "
            "one of ordstat's own models, or pickle the fit."
        )
    if not isinstance(fitted.predictor, RankShares):
        check_model(fitted.model, rows)


def _write(path: Path, saved: Saved, rows: SavedRows) -> None:
    saved = replace(saved, captured=_settings(saved.captured))
    wordings: tuple[Variant, ...] = ()
    if rows is not True:
        subset, saved = saved.specification.subset, _without_table(saved)
        wordings = ("without_rows",)
        if "subset" in saved.identifiers and _has_constants(subset):
            wordings += ("without_subset",)
    if rows is False:
        saved = _without_individuals(saved)
    try:
        write_archive(path, saved, wordings)
    except UnsupportedError as error:
        raise UnsupportedError(
            f"This fit cannot be saved: {error}. Use pickle, or fit without it."
        ) from None


def _has_constants(subset: object) -> bool:
    """Whether a subset's own text could spell out an identifier."""
    if not isinstance(subset, str):
        return False
    return any(node.kind == "constant" for node in parse(f"~ I({subset})")[1].walk())


def _settings(captured: Mapping[str, Any]) -> dict[str, Any]:
    """The user's own functions and objects stay behind, and are looked up again by name."""
    settings = dict(captured)
    for name, value in captured.items():
        try:
            Encoder()(value)
        except UnsupportedError:
            settings[name] = LEFT_OUT
    return settings


def _without_table(saved: Saved) -> Saved:
    """Leave out all that is known of single rows, except what the model works from."""

    def if_named(value: Any) -> Any:
        return value if isinstance(value, str | None) else LEFT_OUT

    asked, robust = saved.specification, saved.specification.robust
    by_row = {name: if_named(getattr(asked, name)) for name in ("data", *BY_ROW)}
    if "subset" in saved.identifiers:
        by_row["subset"] = LEFT_OUT
    robust = robust and replace(robust, cluster=if_named(robust.cluster))
    specification = replace(asked, robust=robust, **by_row)
    kept = replace(saved, specification=specification, value_labels={}, chains=())
    variables = *kept.formula_variables(), *kept.subset_condition()
    nodes = [node for variable in variables for node in variable.walk()]
    return _without_unused_levels(
        replace(kept, captured=_used_settings(kept.captured, nodes))
    )


def _used_settings(captured: Mapping[str, Any], nodes: list[Node]) -> dict[str, Any]:
    """The variables that the nodes name, and of a dict only the entries that they look up."""
    mentions = Counter(node.value for node in nodes if node.kind == "external")
    entries = list(filter(None, (looked_up(node, captured) for node in nodes)))
    settings = {name: value for name, value in captured.items() if name in mentions}
    for name, count in Counter(name for name, _ in entries).items():
        if count == mentions[name]:
            keys = (key for owner, key in entries if owner == name)
            settings[name] = {key: captured[name][key] for key in keys}
    return settings


def _without_unused_levels(saved: Saved) -> Saved:
    """A categorical's type also names those who are not in the fit."""
    recipe, probe = saved.fitted.recipe, saved.probe
    # Any other call may depend on a category's place among them all.
    placed = {
        name
        for variable in recipe.formula.computed
        if variable.kind != "column"
        and not (
            builtin_name(variable) in FACTORS and variable.children[1].kind == "column"
        )
        for name in variable.columns
    }
    used = {
        name: pd.CategoricalDtype(
            dtype.categories[dtype.categories.isin(levels)], dtype.ordered
        )
        for name, levels in recipe.levels_of_columns.items()
        if isinstance(dtype := recipe.dtypes.get(name), pd.CategoricalDtype)
        and name not in placed
    }
    recipe = replace(recipe, dtypes={**recipe.dtypes, **used})
    return replace(
        saved.with_fitted(replace(saved.fitted, recipe=recipe)),
        probe=probe and replace(probe, rows=probe.rows.astype(used)),
    )


def _without_individuals(saved: Saved) -> Saved:
    """Leave out leverages and groups too. Refuse if predictions need any more than that."""
    if held := list(_individuals_in(saved)):
        raise _needs_rows(held)
    fitted, variance = saved.fitted, saved.variance
    if variance and isinstance(fitted.predictor, Parametric):
        variance = without_replicates(finished(variance))
    if isinstance(fitted.predictor, MixedFit):
        groupings = tuple(each.without_labels() for each in fitted.recipe.groupings)
        fitted = replace(
            fitted,
            recipe=replace(fitted.recipe, groupings=groupings),
            predictor=fitted.predictor.without_groups(),
        )
    results = replace(saved.estimate.results, variance=variance)
    return replace(
        saved, estimate=replace(saved.estimate, fitted=fitted, results=results)
    )


def _individuals_in(saved: Saved) -> Iterator[str]:
    yield from individual_levels(saved.fitted, saved.nobs)
    yield from calibrated_groups(saved)
    for term in saved.identifiers:
        if term != "subset":
            yield f"the identifiers or other values in its term {textwrap.shorten(term, 60)}"


def _needs_rows(held: list[str]) -> UnsupportedError:
    return UnsupportedError(
        f"This model cannot predict without {listed(held)}. The file would hold "
        "them, and they can identify people. If you accept that, save it with "
        + Wording('rows="needed"', "--save-rows needed")
        + "."
    )
