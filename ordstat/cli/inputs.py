"""From flags to the data, and to the models that are fitted to them."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import ordstat
from ordstat.cli import folders
from ordstat.cli.flags import (
    Errors,
    Fitting,
    Imputing,
    Reading,
    SurveyFlags,
    given_flags,
)
from ordstat.cli.values import among, frequencies, items, number_or_text, rule
from ordstat.data.examples import EXAMPLES
from ordstat.data.files.options import ReadOptions
from ordstat.data.files.reader import Contents, read_file
from ordstat.data.frames import column_of, is_partitioned, needs_all_rows
from ordstat.data.spelling import by_folded_case, columns_spelt_as
from ordstat.data.torgo import SOURCES
from ordstat.errors import (
    DataError,
    DataWarning,
    OptionError,
    OrdstatWarning,
    listed,
    shown,
    warn,
)
from ordstat.formula.by_cut import without_shape
from ordstat.formula.interval import ends_of
from ordstat.formula.syntax import parse
from ordstat.formula.terms import has_random_terms
from ordstat.imputation.options import EVERY_COLUMN, Impute, as_impute
from ordstat.models.registry import MODELS, as_model
from ordstat.notes import Note
from ordstat.report.journal.options import LAYOUTS
from ordstat.results.fit import Fit
from ordstat.rows.transitions.options import Transitions
from ordstat.storage.saving import SavedRows, check_model
from ordstat.surveys.survey import Survey
from ordstat.system.options import check_choice

_OF_TRANSITIONS = ("subject", "time", "previous", "absorbing")
_SAVED_ROWS: dict[str, SavedRows] = {"none": False, "needed": "needed", "all": True}


def contents(
    data: str, reading: Reading, missing: Iterable[Any] = (), **further: Any
) -> Contents:
    if os.path.isdir(data):
        table = folders.read(data, reading)
        return Contents(table, table)
    if reading.scheduler:
        raise OptionError(
            f"--scheduler is for a folder of Parquet files, and {data} is not a folder. "
            "Leave it out."
        )
    if not os.path.exists(data) and data.lower() in (*EXAMPLES, *SOURCES):
        for flag in given_flags(reading):
            warn(
                OrdstatWarning(
                    Note(
                        "unused_flag",
                        f"{flag} is for a file, and does not change the example {data}.",
                    )
                )
            )
        table = ordstat.datasets.load(data)
        return Contents(table, table)
    given = {name: v for name, v in asdict(reading).items() if name != "scheduler"}
    given |= {
        "sep": "\t" if reading.sep in ("tab", "\\t") else reading.sep,
        "skip": list(map(number_or_text, items(reading.skip))),
        "missing": [*map(number_or_text, items(reading.missing)), *missing],
        "text": items(reading.text),
    }
    return read_file(data, ReadOptions(**given, **further))


def contents_for(model: Fit, data: str, reading: Reading) -> Contents:
    """Read new rows as the model's were: the same codes are missing, and labels stay text."""
    recipe = model._fit.fitted.recipe
    factors = ((without_shape(node), levels) for node, levels in recipe.levels.items())
    labels = {node.value: levels for node, levels in factors if node.kind == "column"}
    known = {
        name: labels.get(name, ())
        for name, dtype in recipe.dtypes.items()
        if pd.api.types.is_string_dtype(getattr(dtype, "categories", dtype))
        and dtype != np.dtype(object)
    }
    for grouping in recipe.groupings:
        texts = (
            str(n)
            for n, labels_of_group in grouping.levels.items()
            if isinstance(labels_of_group.iloc[0], str)
        )
        known = dict.fromkeys(texts, ()) | known
    fitted = model._fit.fitted
    for end in ends_of(fitted.formula.response):
        if end.kind == "column":
            known = _if_text(end.value, fitted.levels.labels) | known
    if name := fitted.rule.group_column:
        known = _if_text(name, getattr(fitted.rule, "groups", ())) | known
    new_rows = contents(
        data,
        reading,
        known_labels=known,
        missing=model._file.missing_codes if model._file else (),
        as_written=True,
    )
    of_groups = {
        str(n): d for g in recipe.groupings for n, d in g.levels.dtypes.items()
    }
    in_file = by_folded_case(new_rows.table.columns)
    for model_name, dtype in (of_groups | dict(recipe.dtypes)).items():
        name = in_file.get(model_name.casefold(), model_name)
        if dtype.kind == "M" and name in new_rows.table:
            try:
                new_rows.table[name] = pd.to_datetime(
                    new_rows.table[name], format="ISO8601"
                )
            except ValueError:
                raise DataError(
                    f"{name} must hold dates, written as 2026-01-31."
                ) from None
    return new_rows


def _if_text(name: str, labels: Sequence[Any]) -> dict[str, Any]:
    return {name: labels} if any(isinstance(each, str) for each in labels) else {}


def column(table: pd.DataFrame, name: str) -> "pd.Series[Any]":
    if is_partitioned(table):
        raise needs_all_rows("This")
    return column_of(columns_spelt_as(table, [name]), name)


def ranked(
    data: str, reading: Reading, names: Sequence[str], given: str | None
) -> tuple[pd.DataFrame, list[Any] | None]:
    """Read a table in which these columns hold ranks. Also return the ranks of --levels."""
    levels = items(given)
    has_words = any(isinstance(number_or_text(level), str) for level in levels)
    known = dict.fromkeys(names, levels) if has_words else {}
    table = contents(data, reading, known_labels=known).table
    # Dask's made-up rows have the columns' types, and cost no reading.
    rows: Any = table._meta_nonempty if is_partitioned(table) else table
    rows = columns_spelt_as(rows, names)
    texts = [
        rows[name]
        for name in names
        if name in rows
        and pd.api.types.infer_dtype(rows[name].to_numpy(object)) == "string"
    ]
    if texts and levels and " < " not in str(given):
        for label in pd.concat(texts).dropna().unique():
            if "," in label and label not in levels:
                raise OptionError(
                    f'The rank {shown(label)} holds a comma. Write --levels "low < middle < high".'
                )
    return table, (levels if texts else list(map(number_or_text, levels))) or None


def _rank_columns(formula: str) -> list[str]:
    """Name the response, or the columns that stand bare in its ``interval()``."""
    text = formula.partition("~")[0]
    if not text.lstrip().startswith("interval(") or not (call := parse(formula)[0]):
        return [text.strip(" `")]
    ends = (n.children[0] if n.kind == "keyword" else n for n in call.children[1:])
    return [end.value for end in ends if end.kind in ("name", "column")]


def problem(
    formula: str,
    data: str,
    fitting: Fitting,
    reading: Reading,
    sampling: SurveyFlags,
    imputing: Imputing,
    cluster: str | None,
) -> dict[str, Any]:
    """Read the data, and return the arguments of `fit` apart from the model.

    One column of clusters makes no survey, unless a flag of a design comes with it.
    """
    if os.path.isfile(formula) and "~" not in data:
        raise OptionError(
            f'{formula} is a file, but this takes a formula such as "y ~ x", then the data.'
        )
    if "~" in data and "~" not in formula:
        raise OptionError(f'The formula comes first, then the data: "{data}" {formula}')
    table, levels = ranked(data, reading, _rank_columns(formula), fitting.levels)
    options = {
        name: v
        for name, v in asdict(fitting).items()
        if name not in (*_model_options(fitting), "counts", *_OF_TRANSITIONS)
    }
    has_stages = len(items(cluster)) > 1 and cluster not in table
    if _is_survey(sampling) or has_stages:
        options |= survey_options(sampling, fitting.sampling_weights, cluster)
    elif cluster is not None:
        options["cluster"] = cluster
    return options | {
        "formula": formula,
        "data": table,
        "levels": levels,
        "weights": frequencies(fitting.weights, fitting.counts),
        "rule": rule(fitting.rule),
        "transitions": _transitions(fitting, table, _rank_columns(formula)[0]),
        "impute": _impute(imputing),
    }


def _transitions(fitting: Fitting, table: Any, response: str) -> Transitions | None:
    if all(getattr(fitting, name) is None for name in _OF_TRANSITIONS):
        return None
    if fitting.subject is None or fitting.time is None:
        raise OptionError("A model of transitions needs both --subject and --time.")
    is_read = isinstance(table, pd.DataFrame) and response in table
    ranks = table[response].dropna().unique() if is_read else ()
    absorbing = [among(item, ranks) for item in items(fitting.absorbing)]
    return Transitions(
        fitting.subject, fitting.time, previous=fitting.previous, absorbing=absorbing
    )


def _is_survey(sampling: SurveyFlags) -> bool:
    return any(value is not None for value in asdict(sampling).values())


def survey_options(
    sampling: SurveyFlags, weights: str | None, cluster: str | None
) -> dict[str, Any]:
    """Return the arguments that replace the weights, if the flags describe a design."""
    if not (_is_survey(sampling) or cluster):
        return {}
    if weights is None and (sampling.fpc or sampling.replicates):
        raise OptionError(
            "This design needs its column of weights. Add --sampling-weights."
        )

    def one_or_list(text: str | None, convert: Any = str) -> Any:
        values = list(map(convert, items(text)))
        return values if values[1:] else next(iter(values), None)

    given: dict[str, Any] = {
        "strata": sampling.strata,
        "clusters": one_or_list(cluster),
        "fpc": one_or_list(sampling.fpc),
        "lonely": sampling.lonely or "fail",
        "replicates": one_or_list(sampling.replicates),
        "method": sampling.replicate_method,
        "rho": sampling.rho,
        "scale": one_or_list(sampling.replicate_scale, number_or_text),
        "mse": sampling.mse,
        "df": sampling.survey_df,
    }
    survey = Survey(weights, **given)
    if weights is None and _is_survey(sampling):
        warn(
            DataWarning(
                Note(
                    "no_sampling_weights",
                    "The design has no --sampling-weights, so every row counts the "
                    "same.",
                )
            )
        )
    return {"survey": survey, "sampling_weights": None}


def _model_options(fitting: Fitting) -> dict[str, Any]:
    penalty: Any = fitting.penalty
    with suppress(TypeError, ValueError):  # the model says what else it may be
        penalty = float(penalty)
    return {
        "firth": fitting.firth or None,
        "quadrature": fitting.quadrature,
        "penalty": penalty,
        "l1_ratio": fitting.l1_ratio,
        "unpenalised": fitting.unpenalised,
    }


def model(name: str, fitting: Fitting) -> Any:
    options = _model_options(fitting)
    given: dict[str, Any] = {k: v for k, v in options.items() if v is not None}
    if not given:
        return name
    for option in given:
        takers = [key for key, each in MODELS.items() if option in each.option_names()]
        if name not in takers:
            needed = (
                "a cumulative link"
                if option != "quadrature"
                else "a model that takes random terms"
            )
            raise OptionError(
                f"--{option.replace('_', '-')} needs {needed}, not --model {name}. "
                f"Leave it out, or choose {listed(takers, most=12, last='or')}."
            )
    return MODELS[name].with_options(given)


def fit(
    formula: str,
    data: str,
    name: str,
    fitting: Fitting,
    errors: Errors,
    reading: Reading,
    sampling: SurveyFlags,
    imputing: Imputing,
) -> Fit:
    given = problem(formula, data, fitting, reading, sampling, imputing, errors.cluster)
    if "survey" in given and (errors.robust or errors.large_sample):
        raise OptionError(
            "A survey's errors follow its design, so leave out --robust and --large-sample."
        )
    result = ordstat.fit(model=model(name, fitting), **given)
    if errors.large_sample:
        return result.robust(errors.cluster, tests="large-sample")
    return result.robust() if errors.robust and not errors.cluster else result


def fit_for_effects(
    formula: str,
    data: str,
    name: str,
    fitting: Fitting,
    errors: Errors,
    reading: Reading,
    sampling: SurveyFlags,
    imputing: Imputing,
) -> Fit:
    if fitting.rule is not None:
        raise OptionError(
            "--rule chooses intervals of ranks, and this predicts none. Leave it out."
        )
    return fit(formula, data, name, fitting, errors, reading, sampling, imputing)


def _impute(imputing: Imputing) -> Impute | None:
    if imputing.impute is None and imputing.impute_from is not None:
        raise OptionError(
            "--impute-from is for --impute. Add --impute 20, or leave it out."
        )
    sources = (
        EVERY_COLUMN if imputing.impute_from is None else items(imputing.impute_from)
    )
    tables = as_impute(imputing.impute)
    return tables and replace(tables, predictors=sources)


def check_table_options(table: Path | None, layout: str | None) -> None:
    if layout is not None:
        check_choice("layout", layout, LAYOUTS)
    if layout and not table:
        raise OptionError(
            "--layout is for the regression table. Add --table table1.docx, or leave it out."
        )


def saved_rows(choice: str | None, target: Path | None, model: Any) -> SavedRows:
    """Read --save-rows, and refuse before a long fit what could not be saved after it."""
    if choice is not None:
        check_choice("--save-rows", choice, _SAVED_ROWS)
    rows = _SAVED_ROWS[choice or "none"]
    if target:
        check_model(as_model(model), rows)
    elif choice:
        raise OptionError(
            "--save-rows is for a saved model. Add --save model.ordstat, or leave it out."
        )
    return rows


def rivals(
    problem: dict[str, Any],
    models: Sequence[str],
    formulas: Sequence[str],
    fitting: Fitting,
) -> dict[str, Fit]:
    """Fit every model with every formula."""
    names = (name for each in models for name in items(each))
    models = list(dict.fromkeys(names)) or ["logit"]
    if len(models) == 1 and not formulas:
        raise OptionError(
            "There is nothing to compare. Give --model twice or more, or --against a "
            "second formula."
        )
    fits = {}
    for name in models:
        chosen = model(name, fitting)
        # --quadrature belongs to whichever formulas have random terms.
        is_later = not has_random_terms(problem["formula"]) and any(
            map(has_random_terms, formulas)
        )
        plain = model(name, replace(fitting, quadrature=None)) if is_later else chosen
        first = ordstat.fit(model=plain, **problem)
        others = (
            first.update(text, model=chosen if has_random_terms(text) else plain)
            for text in formulas
        )
        for each in (first, *others):
            words = [name] if len(models) > 1 else []
            fits[", ".join([*words, each.formula] if formulas else words)] = each
    return fits
