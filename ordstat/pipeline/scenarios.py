"""Reading ``at=`` and ``by=``, and averaging a fit's predictions under each scenario."""

import itertools
import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.columns import is_time
from ordstat.errors import LimitError, OptionError, listed, shown, warn
from ordstat.formula.factors import MAX_LEVELS, codes_of, levels_of
from ordstat.formula.sample import Sample
from ordstat.inference.margins import Population
from ordstat.inference.probabilities import Smooth, with_intervals
from ordstat.inference.wald import wald
from ordstat.models.covariance import Covariance
from ordstat.options import as_list, check_choice, check_number
from ordstat.pipeline.training import Trained
from ordstat.resampling.cases import row_values

MAX_RANKS, MAX_SCENARIOS = 200, MAX_LEVELS
RESERVED = (
    "term",
    "contrast",
    "group",
    "estimate",
    "std_error",
    "statistic",
    "p_value",
    "conf_low",
    "conf_high",
)


def column_for(name: str) -> str:
    """Where a variable's values go in a tidy frame, whose own names come first."""
    return f"{name}_" if name in RESERVED else name


def check_ranks(trained: Trained) -> None:
    if len(trained.positions) > MAX_RANKS:
        raise LimitError(
            f"Effects by rank are limited to {MAX_RANKS} ranks, not {len(trained.positions):,}. "
            "Bin the response with equal_frequency()."
        )


def with_valid_intervals(frame: pd.DataFrame, trained: Trained) -> pd.DataFrame:
    """A tidy frame, less the tests and intervals that would not hold their level."""
    if not trained.specification.model.has_biased_slopes:
        return frame
    tested = frame.columns.intersection(
        ["statistic", "p_value", "conf_low", "conf_high"]
    )
    return frame.assign(**dict.fromkeys(tested, np.nan))


@dataclass(frozen=True)
class Scenarios:
    trained: Trained
    covariance: Covariance | None
    alpha: float
    population: Population
    at: dict[str, list[Any]]
    groups: pd.DataFrame
    """One row for each combination of the ``by`` columns."""

    @classmethod
    def of(
        cls,
        trained: Trained,
        sample: Sample,
        covariance: Covariance | None,
        at: Any,
        by: Any,
        alpha: float,
    ) -> "Scenarios":
        check_ranks(trained)
        check_number("alpha", alpha, above=0, below=1)
        names = trained.specification.formula.predictor_columns
        fixed = _read_at(at, names)
        for name, values in fixed.items():
            if sample.columns[name].dtype.kind == "O" and not is_time(
                sample.columns[name]
            ):
                known = levels_of(sample.columns[name])
                if strays := [shown(value) for value in values if value not in known]:
                    raise OptionError(
                        f"at= sets {name} to {listed(strays)}, but the model knows only "
                        f"{listed(map(shown, known), most=12)}."
                    )
        codes, groups = _read_by(by, sample, fixed)
        if (count := len(groups) * math.prod(map(len, fixed.values()))) > MAX_SCENARIOS:
            raise LimitError(
                f"at= and by= make {count:,} combinations; the limit is {MAX_SCENARIOS:,}. Give "
                "fewer values, or bin a numeric column."
            )
        observed = pd.DataFrame(
            {name: sample.columns[name] for name in names}, range(len(sample.ranks))
        )
        weights = (
            sample.weights
            if sample.sampling is None
            else sample.weights * sample.sampling
        )
        population = Population(
            trained.predictor,
            covariance,
            trained.recipe,
            trained.unestimable,
            len(trained.positions),
            observed,
            sample.weights,
            weights,
            codes,
            {},
            [],
        )
        return cls(trained, covariance, alpha, population, fixed, groups)

    @property
    def keys(self) -> list[str]:
        return [*self.at, *map(str, self.groups.columns)]

    def probabilities(self, *, cumulative: bool) -> pd.DataFrame:
        labels = self.trained.present_labels[: -1 if cumulative else None]
        return self._joined(
            [
                self._frame(
                    values,
                    labels,
                    with_intervals(
                        population.average(),
                        self.covariance,
                        self.alpha,
                        cumulative=cumulative,
                    ),
                )
                for values, population in self._each()
            ]
        )

    def margins(self, variables: Any) -> pd.DataFrame:
        frames = []
        for name, pair in self._read_variables(variables).items():
            for values, population in self._each():
                effects = (
                    population.effects(name)
                    if pair is None
                    else [population.contrast(name, *pair)]
                )
                frames += [
                    self._tested(name, contrast, values, effect)
                    for contrast, effect in effects
                ]
        if not frames:
            raise OptionError(
                "There are no effects to give. Name a predictor that varies."
            )
        return self._joined(frames)

    def _tested(
        self, name: str, contrast: str, values: dict[str, Any], effect: Smooth
    ) -> pd.DataFrame:
        test = wald(
            effect.value.ravel(), effect.errors(self.covariance).ravel(), self.alpha
        )
        frame = self._frame(values, self.trained.present_labels, asdict(test))
        return pd.DataFrame({"term": name, "contrast": contrast}, frame.index).join(
            frame
        )

    def _read_variables(self, given: Any) -> dict[str, Sequence[Any] | None]:
        variables = self.trained.specification.formula.variables
        names = list(dict.fromkeys(name for node in variables for name in node.columns))
        given = names if given is None else given
        for name in as_list(given):
            check_choice("variables", name, names)
        if not isinstance(given, Mapping):
            return dict.fromkeys(as_list(given))
        pairs = {
            name: None if pair is None else as_list(pair)
            for name, pair in given.items()
        }
        if any(pair is not None and len(pair) != 2 for pair in pairs.values()):
            raise OptionError(
                'Give each variable two values to compare, as in {"age": (30, 60)}.'
            )
        return dict(pairs)

    def _each(self) -> Iterator[tuple[dict[str, Any], Population]]:
        for combination in itertools.product(*self.at.values()):
            values = dict(zip(self.at, combination, strict=True))
            yield values, self.population.at(values)

    def _frame(
        self,
        values: dict[str, Any],
        labels: Sequence[Hashable],
        numbers: dict[str, Any],
    ) -> pd.DataFrame:
        groups = self.groups.loc[self.groups.index.repeat(len(labels))]
        keys = {
            **values,
            **{str(name): column.array for name, column in groups.items()},
        }
        ranks = self.trained.response.levels.decode(
            np.tile(self.trained.positions[: len(labels)], len(self.groups))
        )
        return pd.DataFrame(
            {**{column_for(k): v for k, v in keys.items()}, "group": ranks, **numbers}
        )

    def _joined(self, frames: list[pd.DataFrame]) -> pd.DataFrame:
        for doubt in self.population.doubts[:1]:
            warn(doubt)
        return with_valid_intervals(pd.concat(frames, ignore_index=True), self.trained)


def _read_at(given: Any, names: Sequence[str]) -> dict[str, list[Any]]:
    if not isinstance(given, Mapping | None):
        raise OptionError(
            'at must be a dict of values by column, such as {"age": [30, 60]}.'
        )
    fixed = {name: as_list(values) for name, values in (given or {}).items()}
    for name, values in fixed.items():
        check_choice("at", name, names)
        if not values or not all(map(pd.api.types.is_scalar, values)):
            raise OptionError(
                f"at= needs a value, or a flat list of values, for {name}."
            )
    return fixed


def _read_by(
    given: Any, sample: Sample, fixed: Mapping[str, Any]
) -> tuple[Any, pd.DataFrame]:
    names = [] if given is None else as_list(given)
    if not all(isinstance(name, str) for name in names):
        raise OptionError("by must be the name of a column, or a list of names.")
    columns = {
        n: row_values(n, "by", sample.data, sample.rows)
        for n in names
        if n not in fixed
    }
    codes = [
        codes_of(values, levels_of(values), name) for name, values in columns.items()
    ]
    table = np.column_stack([np.zeros(len(sample.rows)), *codes])
    _, firsts, groups = np.unique(table, axis=0, return_index=True, return_inverse=True)
    named = {name: values.array[firsts] for name, values in columns.items()}
    return groups.ravel(), pd.DataFrame(named, range(len(firsts)))
