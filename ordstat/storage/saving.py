"""What is left out of a saved model, and what is put in its place."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ordstat.errors import OrdstatError, UnsupportedError
from ordstat.formula.sample import Sample
from ordstat.pipeline.training import Trained
from ordstat.storage.archive import write_archive
from ordstat.storage.saved import LEFT_OUT, Probe, Saved
from ordstat.storage.values import Encoder

_BY_ROW = ("data", "weights", "sampling_weights")
_PROBE_SHARES = np.array([0.25, 0.5, 0.75])


def save(path: Path, saved: Saved, *, rows: bool) -> None:
    def kept(value: Any) -> Any:
        return value if rows or isinstance(value, str | None) else LEFT_OUT

    arguments = saved.arguments | {
        name: kept(saved.arguments[name]) for name in _BY_ROW
    }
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


def probe_of(trained: Trained, sample: Sample) -> Probe | None:
    """Each column's quartiles or levels, taken apart from the other columns'."""
    columns = {}
    for name in trained.recipe.dtypes:
        distinct = sample.columns[name].drop_duplicates().sort_values()
        distinct = distinct if distinct.isna().all() else distinct.dropna()
        columns[name] = distinct.iloc[(_PROBE_SHARES * len(distinct)).astype(int)].array
    rows = pd.DataFrame(columns, range(len(_PROBE_SHARES)))
    try:
        return Probe(rows, trained.posteriors(trained.recipe.apply(rows)[1]))
    except OrdstatError:  # the formula is undefined for this mixture
        return None
