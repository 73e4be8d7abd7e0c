"""Results on standard output and in files."""

import json
import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ordstat.analysis.random_effects import Random
from ordstat.errors import OptionError
from ordstat.models.parametric import HasRandomEffects
from ordstat.notes import Note, in_shell
from ordstat.prediction.cross_validation import (
    cross_validated_scores,
    run_of,
    validation,
)
from ordstat.results.fit import Fit
from ordstat.storage.saving import check_target
from ordstat.tables.cells import Footnote
from ordstat.tables.printable import check_table_target
from ordstat.tables.table import Summary, Table


def check_targets(
    inputs: Sequence[str | Path],
    tables: Sequence[Path | None],
    model: Path | None = None,
    check_table: Callable[[Path], None] = check_table_target,
) -> None:
    """Check that each file can be written, and that none is an input or named twice."""
    taken = set(map(os.path.realpath, inputs))
    for target in filter(None, (*tables, model)):
        if os.path.realpath(target) in taken:
            raise OptionError(
                f"{target} is already an input or an output here, and would be lost. "
                "Choose another name."
            )
        if not os.path.isdir(target.parent):
            raise OptionError(
                f"There is no folder {target.parent}. Create it, or choose another."
            )
        taken.add(os.path.realpath(target))
        (check_target if target is model else check_table)(target)


def report(
    summary: Summary, out: Path | None, record: Mapping[str, Any] | None
) -> None:
    tables = tuple(replace(t, notes=_notes_in_shell(t.notes)) for t in summary.tables)
    summary = replace(summary, tables=tables, notes=_notes_in_shell(summary.notes))
    if out:
        summary.save(out)
    print(summary if record is None else as_json(record))


def report_table(
    table: Table, digits: int | None, out: Path | None, json: bool
) -> None:
    table = replace(table, notes=_notes_in_shell(table.notes))
    record = {"table": table.to_frame(), "notes": [str(note) for note in table.notes]}
    if out:
        table.save(out, digits=digits)
    print(as_json(record) if json else table.to_text(digits=digits))


def fit_record(
    fit: Fit, random: Random, alpha: float, has_scores: bool
) -> dict[str, Any]:
    validated = cross_validated_scores(fit._fit) if has_scores else None
    mixed, scores = {}, validated and validated["scores"]
    if isinstance(predictor := fit._fit.fitted.predictor, HasRandomEffects):
        mixed = {
            "quadrature": predictor.nodes,
            "groups": {g.name: len(g.levels) for g in fit._fit.fitted.recipe.groupings},
            "variance_components": fit.variance_components(alpha, icc=True).to_frame(),
        }
        if has_scores:
            run, rule = run_of(fit._fit, random=random)
            scores, mixed["question"] = validation(run, rule)["scores"], run.question
    return {
        "formula": fit.formula,
        "levels": fit.levels,
        "glance": fit.glance().iloc[0],
        "tidy": fit.tidy(alpha),
        **mixed,
        "cross_validated": scores,
        "warnings": list(map(in_shell, fit._fit.warnings)),
    }


def as_json(value: Any) -> str:
    return json.dumps(_plain(value), indent=2, ensure_ascii=False, allow_nan=False)


def _plain(value: Any) -> Any:
    """Convert to what JSON can hold. It has no NaN or infinity, so those are null."""
    if isinstance(value, pd.DataFrame):
        value = value.to_dict("records")
    if isinstance(value, Mapping | pd.Series):
        return {str(name): _plain(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    value = value.item() if isinstance(value, np.generic) else value
    if (
        value is pd.NA
        or value is pd.NaT
        or (isinstance(value, float) and not math.isfinite(value))
    ):
        return None
    return value if isinstance(value, str | int | float | None) else str(value)


def question_record(question: str) -> dict[str, str]:
    """Record what the scores are for, which only a model with random terms says."""
    return {"question": question} if question else {}


def _notes_in_shell(notes: Sequence[Footnote]) -> tuple[Footnote, ...]:
    return tuple(map(_note_in_shell, notes))


def _note_in_shell(note: Footnote) -> Footnote:
    if isinstance(note, Note):
        return replace(note, fact=in_shell(note.fact), remedy=in_shell(note.remedy))
    return in_shell(note) if isinstance(note, str) else note
