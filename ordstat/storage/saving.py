"""Writing a model: what each choice of ``rows=`` leaves out, and what is refused."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np

from ordstat import models
from ordstat.errors import DataError, OptionError, UnsupportedError, listed, shown
from ordstat.files import check_replaceable
from ordstat.models.base import Model, RankShares
from ordstat.models.fitted import FittedModel
from ordstat.models.mixed.predictor import MixedFit
from ordstat.models.parametric import Parametric
from ordstat.pipeline.arguments import BY_ROW
from ordstat.storage.archive import is_saved_model, write_archive
from ordstat.storage.identifiers import identifiers_in, individual_levels
from ordstat.storage.quotations import without_quoted_rows
from ordstat.storage.records import TAGS
from ordstat.storage.saved import LEFT_OUT, Saved
from ordstat.storage.values import Encoder
from ordstat.variance.finished import finished, without_replicates

SavedRows: TypeAlias = bool | Literal["needed"]
_ROWS_IN_MODEL: dict[type[Model], str] = {
    models.GaussianProcess: "the predictors of its training rows",
    models.SVM: "its support vectors, which are training rows with their ranks",
    models.Boosting: "values of each predictor, and trees whose leaves describe a few rows each",
    models.Ensemble: "the predictors of some training rows, and trees whose leaves describe a "
    "few rows each",
}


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


def check_savable(fitted: FittedModel, rows: SavedRows) -> None:
    """Refuse before the summary is worked out, since that may take long."""
    if type(fitted.model) not in TAGS or type(fitted.predictor) not in TAGS:
        raise UnsupportedError(
            f"{fitted.model.title} cannot be saved without running code to load it. Use "
            "one of ordstat's own models, or pickle the fit."
        )
    if not isinstance(fitted.predictor, RankShares):
        check_model(fitted.model, rows)


def save(path: Path, saved: Saved, rows: SavedRows) -> None:
    saved = replace(saved, captured=_settings(saved.captured))
    if rows is not True:
        saved = _without_table(saved)
    if rows is False:
        saved = _without_individuals(saved)
    try:
        write_archive(path, saved)
    except UnsupportedError as error:
        raise UnsupportedError(
            f"This fit cannot be saved: {error}. Use pickle, or fit without it."
        ) from None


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

    places = (
        identifiers_in(saved, None) if saved.identifiers is None else saved.identifiers
    )
    by_row = saved.arguments.keys() & {"data", *BY_ROW}
    arguments = saved.arguments | {k: if_named(saved.arguments[k]) for k in by_row}
    if "subset" in places:
        arguments["subset"] = LEFT_OUT
    robust = saved.robust
    kept = replace(
        without_quoted_rows(saved, in_subset="subset" in places),
        arguments=arguments,
        robust=robust and replace(robust, cluster=if_named(robust.cluster)),
        probe=saved.probe if saved.probe and saved.probe.is_made_up else None,
        identifiers=places,
    )
    variables = *kept.formula_variables(), *kept.subset_condition()
    used = {n.value for each in variables for n in each.walk() if n.kind == "external"}
    return replace(kept, captured={k: v for k, v in kept.captured.items() if k in used})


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
    return replace(saved, fitted=fitted, variance=variance)


def _individuals_in(saved: Saved) -> Iterator[str]:
    yield from individual_levels(saved.fitted, saved.glance["nobs"])
    if "formula" in (saved.identifiers or ()):
        yield "the identifiers, or the long list of values, that its formula names"


def _needs_rows(held: list[str]) -> UnsupportedError:
    return UnsupportedError(
        f"This model cannot predict without {listed(held)}. The file would hold them, and "
        'they can identify people. If you accept that, save it with rows="needed".'
    )
