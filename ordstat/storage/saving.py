"""What is left out of a saved model, and what is put in its place."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ordstat.errors import OrdstatError, UnsupportedError
from ordstat.frame.model_frame import ModelFrame
from ordstat.models.fitted import FittedModel
from ordstat.pipeline.arguments import BY_ROW
from ordstat.storage.archive import write_archive
from ordstat.storage.records import TAGS
from ordstat.storage.saved import LEFT_OUT, Probe, Saved
from ordstat.storage.values import Encoder

_PROBE_SHARES = np.array([0.25, 0.5, 0.75])


def check_savable(fitted: FittedModel) -> None:
    """Refuse before the summary is worked out, since that may take long."""
    if type(fitted.model) not in TAGS or type(fitted.predictor) not in TAGS:
        raise UnsupportedError(
            f"{fitted.model.title} cannot be saved without running code to load it. Use "
            "one of ordstat's own models, or pickle the fit."
        )


def save(path: Path, saved: Saved, *, rows: bool) -> None:
    def kept(value: Any) -> Any:
        return value if rows or isinstance(value, str | None) else LEFT_OUT

    by_row = saved.arguments.keys() & {"data", *BY_ROW}
    arguments = saved.arguments | {name: kept(saved.arguments[name]) for name in by_row}
    robust = saved.robust and replace(saved.robust, cluster=kept(saved.robust.cluster))
    try:
        write_archive(
            path,
            replace(
                saved,
                arguments=arguments,
                robust=robust,
                captured=_settings(saved.captured),
            ),
        )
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


def probe_of(fitted: FittedModel, frame: ModelFrame) -> Probe | None:
    """Each column's quartiles or levels, taken apart from the other columns'."""
    columns = {}
    for name in fitted.recipe.dtypes:
        distinct = frame.columns[name].drop_duplicates().sort_values()
        distinct = distinct if distinct.isna().all() else distinct.dropna()
        columns[name] = distinct.iloc[(_PROBE_SHARES * len(distinct)).astype(int)].array
    rows = pd.DataFrame(columns, range(len(_PROBE_SHARES)))
    try:
        return Probe(rows, fitted.posteriors(fitted.recipe.apply(rows)[1]))
    except OrdstatError:  # the formula is undefined for this mixture
        return None
