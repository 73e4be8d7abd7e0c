"""The model frame of several completed tables, stacked one under the other."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ordstat.data.ranks.bounds import Ranks
from ordstat.errors import DataWarning
from ordstat.formula.design import Design, Recipe
from ordstat.rows.model_frame import ModelFrame
from ordstat.system.arrays import Bools, Floats, Ints


@dataclass(frozen=True, kw_only=True)
class CompletedFrame(ModelFrame):
    """Each row has 1/m of its frequency, so an average over rows is one over the tables."""

    first: ModelFrame

    @property
    def one_table(self) -> ModelFrame:
        return self.first

    @property
    def learned_from(self) -> Floats:
        """All the tables take the first one's knots."""
        frequency = self.first.frequency
        return np.pad(frequency, (0, self.n_rows - len(frequency)))

    @property
    def table_rows(self) -> Ints:
        return np.tile(self.first.table_rows, self.n_tables)

    def to_predict(self, recipe: Recipe) -> tuple[pd.DataFrame, Bools, Design]:
        """Return one table, its rows that are always complete, and their stacked design.

        In the table, a value is missing unless all the completed tables agree on it.
        """
        table, m = self.first.data.copy(), self.n_tables
        for place in range(table.shape[1]):
            codes = pd.factorize(self.data.iloc[:, place])[0].reshape(m, -1)
            if (differs := (codes != codes[0]).any(axis=0)).any():
                table.isetitem(place, table.iloc[:, place].mask(differs))  # type: ignore[arg-type]
        usable, design = self.predictable_rows(recipe)
        always = np.asarray(usable.reshape(m, -1).all(axis=0))
        return table, always, design.take(np.flatnonzero(np.tile(always, m)[usable]))


def completed_frame(
    frames: Sequence[ModelFrame], doubts: Sequence[DataWarning]
) -> CompletedFrame:
    """Stack frames that use the same rows. Those are matched by order, and not by label."""
    first, m = frames[0], len(frames)
    places = np.tile(np.arange(len(first.rows)), m)
    data = pd.concat([each.data for each in frames])
    data.attrs = first.data.attrs
    stack = replace(
        first,
        data=data,
        rows=np.concatenate([first.rows + k * len(first.data) for k in range(m)]),
        columns={
            name: pd.concat([each.columns[name] for each in frames], ignore_index=True)
            for name in first.columns
        },
        bounds=Ranks.joined([each.bounds for each in frames]),
        weighting=first.weighting.take(places, first.frequency[places] / m),
        doubts=(*first.doubts, *doubts),
        _designs={},
    )
    return CompletedFrame(**vars(stack), first=first)
