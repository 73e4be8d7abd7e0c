"""Telling identifiers and single rows' values from the levels and settings of a model."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.frames import column_of
from ordstat.data.ranks.levels import MOST_STEPS
from ordstat.data.spelling import by_folded_case
from ordstat.formula.factors import Factor
from ordstat.formula.syntax import Node
from ordstat.formula.vocabulary import FACTORS, builtin_name
from ordstat.interval_rules.coverage import CalibratedCoverage
from ordstat.models.fitted_model import FittedModel
from ordstat.storage.saved import Saved

MOST_CATEGORIES = 20
"""A factor or a list with no more values than this is not taken for one of individuals."""
FEWEST_SHARING = 5
"""A value that this many rows share does not point to one of them."""
_MOST_VISITS = 20  # rows for each identifier, on average
_FEW = 10  # a column with no more values, or a number no larger, is a code
_MOST_SETTINGS = 100  # knots, breaks and the like, in one list
_WITH_SETTINGS = (
    *FACTORS,
    "cut",
    "findInterval",
    "bs",
    "ns",
    "rcs",
    "s",
    "cr",
    "cc",
    "te",
    "by_cut",
)
_SEARCHES = ("isin", "eq", "ne", "startswith", "endswith", "contains")
_ENTRY = ["item", "external", "constant"]
_USUAL_CODES = {0, -1, -9, -99, -999, 99, 999, 9999}
_NUMBER_WORDS = {"no", "nr", "num", "number", "code"}
_IDENTIFIER_WORDS = (
    "id pid usubjid subjid patid caseid userid mrn nhs ssn "
    "patient pat subject subj participant respondent person record"
)


def individual_levels(fitted: FittedModel, nobs: float) -> Iterator[str]:
    """Describe each set of ranks or levels that belong to single rows, or nearly so."""
    if _is_continuous(fitted.levels.labels, nobs):
        count, name = len(fitted.levels), fitted.formula.response.label
        yield f"the {count:,} values of the continuous outcome {name}"
    recipe = fitted.recipe
    counts = {
        name: len(dtype.categories)
        for name, dtype in recipe.dtypes.items()
        if isinstance(dtype, pd.CategoricalDtype)
    }
    transforms = recipe.memory.transforms.items()
    of_calls = ((node, t.levels) for node, t in transforms if isinstance(t, Factor))
    for node, levels in (*recipe.levels.items(), *of_calls):
        name = ":".join(node.columns)
        counts[name] = max(len(levels), counts.get(name, 0))
    factors = recipe.levels_of_columns
    for name, count in counts.items():
        if count > MOST_CATEGORIES and nobs < FEWEST_SHARING * count:
            yield f"the {count:,} levels of {name}, which have a few rows each"
        elif count > _FEW and name in factors and _is_named_as_identifier(name):
            yield f"the {count:,} labels in {name}"


def calibrated_groups(saved: Saved) -> Iterator[str]:
    """Describe the labels in a rule's own groups, if they are a fit's groups or individuals."""
    rule = saved.fitted.rule
    if isinstance(rule, CalibratedCoverage) and (name := rule.group_column):
        count = len(rule.groups)
        if (
            name in _grouping_columns(saved)
            or (count > MOST_CATEGORIES and rule.n_rows < FEWEST_SHARING * count)
            or (count > _FEW and _is_named_as_identifier(name))
        ):
            yield f"the {count:,} labels in {name} that its rule was calibrated for"


def _is_continuous(labels: Collection[Any], nobs: float) -> bool:
    ranks = pd.to_numeric(pd.Series(labels, dtype=object), errors="coerce")
    if ranks.hasnans:
        return len(ranks) > MOST_CATEGORIES and nobs < FEWEST_SHARING * len(ranks)
    values = np.unique(ranks.to_numpy(float))
    steps = np.ptp(values) / np.diff(values).min(initial=np.inf)
    is_scale = round(steps) <= MOST_STEPS
    return not is_scale and (len(values) > MOST_CATEGORIES or nobs < 2 * len(values))


def identifiers_in(saved: Saved, table: pd.DataFrame | None) -> tuple[str, ...]:
    """Return the terms that name individuals or groups, and "subset" if the subset does.

    Without the `table`, a value is taken for an identifier unless it is known to be none.
    """

    def names_any(variable: Node, fewest_rows: int) -> bool:
        return _holds_data(variable, saved) or any(
            _are_identifiers(sought, name, saved, table, fewest_rows)
            for node in variable.walk()
            if (sought := _values_sought(node, saved.captured) - {""})
            for name in node.columns
        )

    terms = [v.label for v in saved.formula_variables() if names_any(v, FEWEST_SHARING)]
    # The bar is lower for a subset, since the model predicts without it.
    if any(names_any(v, _MOST_VISITS) for v in saved.subset_condition()):
        terms.append("subset")
    return tuple(dict.fromkeys(terms))


def _grouping_columns(saved: Saved) -> set[Any]:
    names: set[Any] = set(saved.fitted.formula.group_columns)
    if survey := saved.specification.survey:
        names |= set(survey.stages)
    if (cluster := saved.specification.cluster) is not None:
        names.add(
            cluster if isinstance(cluster, str) else getattr(cluster, "name", None)
        )
    return names


def _holds_data(node: Node, saved: Saved, is_setting: bool = False) -> bool:
    """Whether it has a list that is too long for a setting, or a column of some other table."""
    values = _value_of(node, saved.captured)
    if isinstance(values, pd.Series | pd.DataFrame) and not is_setting:
        return True
    if values is None:
        values = saved.fitted.recipe.memory.statistics.get(node)
    longest = _MOST_SETTINGS if is_setting else MOST_CATEGORIES
    if len(list(_flattened(values))) > longest:
        return True
    if node.kind == "item" and values is not None:
        return False  # the file keeps no other entry
    is_list = node.kind in ("keyword", "list") or builtin_name(node) == "c"
    takes_settings = builtin_name(node) in _WITH_SETTINGS or (is_setting and is_list)
    return any(_holds_data(child, saved, takes_settings) for child in node.children)


def _value_of(node: Node, captured: Mapping[str, Any]) -> Any:
    """What a constant, a list or one of the user's variables stands for, or else None."""
    if node.kind == "constant":
        return node.value
    if node.kind == "external":
        return captured.get(node.value)
    if (entry := looked_up(node, captured)) is not None:
        return captured[entry[0]][entry[1]]
    if node.kind in ("list", "dict") or builtin_name(node) == "c":
        return [
            _value_of(part, captured) for part in node.children[node.kind == "call" :]
        ]
    return None


def looked_up(node: Node, captured: Mapping[str, Any]) -> tuple[str, Any] | None:
    """Return the name and the key of an entry such as ``settings["knots"]``."""
    if [node.kind, *(part.kind for part in node.children)] != _ENTRY:
        return None
    name, key = (part.value for part in node.children)
    owner = captured.get(name)
    return (name, key) if isinstance(owner, dict | pd.Series) and key in owner else None


def _values_sought(node: Node, captured: Mapping[str, Any]) -> set[Any]:
    """The values that a comparison or a call looks for in its columns."""
    if node.kind == "operator" and node.value in ("==", "!=", "%in%"):
        parts = list(node.children)
    elif node.kind == "call":
        head, *parts = node.children
        if head.kind == "builtin":  # its other arguments are levels, labels or results
            parts = [p for p in parts if (p.kind, p.value) == ("keyword", "exclude")]
        elif head.kind == "attribute" and head.value[-1] not in _SEARCHES:
            parts = []
    else:
        return set()
    values = [_values_in(part, captured) for part in parts if not part.columns]
    return {
        v for v in _flattened(values) if isinstance(v, str | int | float | np.number)
    }


def _values_in(node: Node, captured: Mapping[str, Any]) -> Any:
    value = _value_of(node, captured)
    if node.kind in ("external", "item") and value is not None:
        return value
    return [value, *(_values_in(child, captured) for child in node.children)]


def _flattened(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping):
        value = list(value.items())
    if isinstance(value, pd.DataFrame):
        value = value.to_numpy()
    if pd.api.types.is_list_like(value):
        for each in value:
            yield from _flattened(each)
    else:
        yield value


def _are_identifiers(
    sought: set[Any],
    name: str,
    saved: Saved,
    table: pd.DataFrame | None,
    fewest_rows: int,
) -> bool:
    """Values that `fewest_rows` or more share, on average, are categories."""
    # A subset may name a column in another letter case.
    name = by_folded_case(saved.columns).get(name.casefold(), name)
    if name in _grouping_columns(saved):
        return True
    if table is None:
        is_factor = name in saved.fitted.recipe.levels_of_columns
        are_codes = all(not isinstance(v, str) and abs(v) <= _FEW for v in sought)
        return not is_factor and (_is_named_as_identifier(name) or not are_codes)
    column = column_of(table, name).dropna()
    counts = column.value_counts()
    counts = counts[counts > 0]
    if len(counts) <= _FEW:
        return False
    if _is_named_as_identifier(name):
        return True
    if len(column) >= fewest_rows * len(counts):
        return False
    if column.dtype.kind not in "iuf":
        return True
    is_measure = Node("column", name) in saved.fitted.formula.variables
    if is_measure or (column % 1 != 0).any():
        return False
    # Someone who is not in the table counts too. Over partitions, the table is a sample.
    common = set(counts.index[counts >= FEWEST_SHARING * counts.median()])
    return bool(sought - common - (_USUAL_CODES - set(counts.index)))


def _is_named_as_identifier(name: str) -> bool:
    """Nothing else tells 30 patients with 30 rows each from 30 countries."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)
    last = [word.lower() for word in words if word.lower() not in _NUMBER_WORDS][-1:]
    return not set(last).isdisjoint(_IDENTIFIER_WORDS.split())
