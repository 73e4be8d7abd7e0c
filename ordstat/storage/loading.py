"""Opening a saved model: vetting its formulas, then checking that it predicts as it did."""

import inspect
import itertools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ordstat.closures import with_present_variables
from ordstat.errors import (
    DataError,
    LimitError,
    OrdstatError,
    OrdstatWarning,
    listed,
    silenced,
    warn,
)
from ordstat.formula.scope import Captured
from ordstat.formula.syntax import Node
from ordstat.formula.terms import Formula, read_formula
from ordstat.frame.subset import read_condition
from ordstat.resampling.tuning import grid_points
from ordstat.storage.archive import NotReadableError, read_archive
from ordstat.storage.saved import LeftOut, Saved
from ordstat.storage.vetting import unknown_calls

_AGREES_WITHIN = 1e-10


def open_saved(path: Path, caller: Mapping[str, Any], *, trust: bool) -> Saved:
    captured = Captured()
    with blamed_on_file(path, passing=NotReadableError):
        saved = read_archive(path, captured)
        captured.update(saved.captured)
        if not trust:
            _vet(path, saved)
        _find_own_functions(path, captured, caller)
        _check(path, saved)
    return saved


@contextmanager
def blamed_on_file(path: Path, passing: type[OrdstatError]) -> Iterator[None]:
    try:
        yield
    except (passing, LimitError, OrdstatWarning):
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {str(error)[:200].rstrip('.')}"
        raise DataError(
            f"{path.name} is damaged ({cause}). Copy it again, or fit and save the model anew."
        ) from error


def _formulas(saved: Saved) -> Iterator[Formula]:
    """Those that prediction evaluates, and those that a refit would read."""
    fitted, arguments = saved.fitted, saved.arguments
    yield from (
        fitted.specification.formula,
        fitted.recipe.formula,
        fitted.response.formula,
    )
    columns = pd.DataFrame(columns=saved.columns)
    # Any callable will do here, since nothing is evaluated.
    names = {
        k: print if isinstance(v, LeftOut) else v for k, v in saved.captured.items()
    }
    parts = {part: arguments[part] for part in ("nominal", "scale")}
    yield (base := read_formula(arguments["formula"], columns, names, **parts))
    if isinstance(subset := arguments.get("subset"), str):
        yield read_condition(subset, columns, names)
    for point in grid_points(arguments["grid"]):
        if "formula" in point:
            yield read_formula(point["formula"], columns, names, previous=base, **parts)


def _vet(path: Path, saved: Saved) -> None:
    with silenced():
        nodes: list[Node] = [
            n for f in _formulas(saved) for n in (f.response, *f.variables, *f.offsets)
        ]
    calls = itertools.chain.from_iterable(
        unknown_calls(node, saved.captured) for node in nodes
    )
    if unknown := list(dict.fromkeys(calls)):
        raise NotReadableError(
            f"The formula in {path.name} uses {listed(unknown)}, which ordstat does not know to be "
            "harmless. If you trust the file, pass trust=True."
        )


def _find_own_functions(
    path: Path, captured: Captured, caller: Mapping[str, Any]
) -> None:
    for name in [
        name for name, value in captured.items() if isinstance(value, LeftOut)
    ]:
        if name not in caller:
            raise NotReadableError(
                f"The formula in {path.name} uses your own {name}, which a file cannot "
                "hold. Define or "
                "import it as before, then load the model in Python with trust=True."
            )
        captured[name] = (
            with_present_variables(caller[name])
            if inspect.isfunction(caller[name])
            else caller[name]
        )


def _check(path: Path, saved: Saved) -> None:
    str(saved.summary)
    if saved.probe is None:
        return
    fitted = saved.fitted
    proba = fitted.posteriors(fitted.recipe.apply(saved.probe.rows)[1])
    fitted.specification.rule.intervals(proba)
    if not np.allclose(proba, saved.probe.proba, rtol=0, atol=_AGREES_WITHIN):
        warn(
            OrdstatWarning(
                f"The model in {path.name} no longer predicts as it did when it was "
                "saved: a probability "
                f"differs by {abs(proba - saved.probe.proba).max():.2g}. If its "
                "formula calls a function of "
                "yours, check that this has not changed."
            )
        )
