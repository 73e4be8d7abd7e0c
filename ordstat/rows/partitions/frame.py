"""The model frame of a Dask DataFrame, which has learned its levels and knots in passes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.frames import needs_all_rows
from ordstat.data.weights import look_like_sampling_weights, not_frequencies
from ordstat.errors import DataError, LimitError, counted, silenced
from ordstat.formula.design import Design, Recipe, learn_design
from ordstat.formula.evaluation import Memory
from ordstat.formula.interval import ends_of
from ordstat.formula.terms import Formula
from ordstat.notes import message_of
from ordstat.resampling.parts import Part
from ordstat.rows.model_frame import ModelFrame, RowCounts, key_of, model_frame
from ordstat.rows.non_answer_checks import check_predictors, check_response
from ordstat.rows.partitions.learning import Learned, learn
from ordstat.rows.partitions.rows import PartitionedRows
from ordstat.rows.partitions.selection import Reader, Selection, Source, table_changed
from ordstat.rows.partitions.table import Partitions, shared_categories, stacked
from ordstat.rows.partitions.tally import Tally, n_independent, tally
from ordstat.rows.partitions.training import (
    check_nothing_else_learned,
    deciding_variables,
)
from ordstat.rows.response import response_columns
from ordstat.rows.rows import Rows, Weights


@dataclass(frozen=True, kw_only=True)
class PartitionedFrame(ModelFrame):
    """Its table is a sample that has every level and rank. Its counts are the whole table's."""

    source: Source
    tally: Tally

    @property
    def counts(self) -> RowCounts:
        return self.tally.counts(self.source)

    @property
    def key(self) -> str:
        return key_of(self.tally.digest)

    @property
    def learned(self) -> Memory:
        return self.source.reader.recipe.memory

    def model_rows(
        self, formula: Formula, seed: int, part: Part | None = None
    ) -> tuple[Recipe, Rows, Design]:
        """The sample is weighted so that each rank or range has its weight in the whole table."""
        reader = self.source.reader
        assert part is None
        assert formula == reader.recipe.formula
        unfiltered = replace(reader, selection=replace(reader.selection, subset=None))
        used = unfiltered.used(self.data)
        weights, places = used.weighting.total, used.bounds.distinct()[1]
        wanted = self.tally.by_outcome[places] / reader.mean_sampling
        frequency = weights * wanted / np.bincount(places, weights)[places]
        sampling = None if used.weighting.sampling is None else np.ones(len(places))
        weighting = Weights(frequency, sampling)
        sample = Rows.of(
            used.design, used.bounds, weighting, self.levels.labels, seed=seed
        )
        rows = PartitionedRows(**vars(sample), source=self.source)
        return reader.recipe, rows, used.design


def partitioned_frame(
    formula: Formula,
    partitions: Partitions,
    selection: Selection,
    levels: Any,
    seed: int,
    *,
    are_counts: bool,
) -> PartitionedFrame:
    """Learn the formula from all the partitions, and count and check their rows."""
    needed = partitions.only(selection.columns(formula))
    tested = [selection.condition.response] if selection.condition else []
    categories = shared_categories(needed, formula.response, *formula.computed, *tested)
    selection = replace(selection, categories=categories)
    learned = learn(needed, selection, formula, levels, seed)
    source, sample, counts = _spanning_sample(
        partitions, selection, formula, learned, levels
    )
    _check_sample(counts, sample, selection, levels is None, are_counts)
    source = source.changed(mean_sampling=counts.by_outcome.sum() / counts.total)
    return PartitionedFrame(**vars(sample), source=source, tally=counts)


def _spanning_sample(
    partitions: Partitions,
    selection: Selection,
    formula: Formula,
    learned: Learned,
    levels: Any,
) -> tuple[Source, ModelFrame, Tally]:
    """Rows are added to the sample until its columns are no more aliased than the table's."""
    inside = replace(selection, subset=None).inside

    def frame_of(sample: pd.DataFrame) -> ModelFrame:
        counted = (inside(sample).frequency > 0).astype(float)
        return model_frame([formula], sample, counted, levels, known=learned.memory)

    with _blamed_on_sample():
        frame = frame_of(learned.sample)
        weights = inside(frame.data).frequency[frame.rows]
        # Whether a factor looks like an identifier depends on the table's size.
        weights = weights * max(learned.n_rows / len(weights), 1)
        recipe, design = learn_design(
            formula,
            frame.columns,
            frame.index,
            weights,
            check=True,
            known=learned.memory,
        )
    check_nothing_else_learned(learned.memory, formula)
    outcomes = frame.bounds.distinct()[0]
    positions = outcomes.positions(len(frame.levels))
    source = Source(partitions, Reader(selection, frame.response, recipe, positions))
    while True:
        counts, strays = tally(source, design, outcomes)
        if counts.checksum != learned.checksum:
            raise _other_rows(formula)
        if strays is None:
            return source, frame, counts
        with silenced():
            frame = frame_of(stacked([frame.data, strays]).reset_index(drop=True))
        before, design = design, recipe.apply(frame.data.iloc[frame.rows])[1]
        if n_independent(design) == n_independent(before):
            return source, frame, counts


@contextmanager
def _blamed_on_sample() -> Iterator[None]:
    """Say so of any error, since the counts and indices in it are not the table's."""
    try:
        yield
    except (DataError, LimitError) as error:
        raise type(error)("In a sample of the table: " + message_of(error)) from None


def _other_rows(formula: Formula) -> Exception:
    if deciding_variables(formula, None):
        return needs_all_rows("A formula whose missing values depend on what it learns")
    return table_changed()


def _check_sample(
    counts: Tally,
    sample: ModelFrame,
    selection: Selection,
    check_ranks: bool,
    are_counts: bool,
) -> None:
    """Refuse weights that are no frequencies, and codes that are no ranks or amounts."""
    table, formula = sample.data_in_use, sample.response.formula
    weights = replace(selection, subset=None).inside(table).frequency
    name = selection.weights
    if counts.n_fractional and not are_counts:
        sign = f"are not whole numbers, in {counted(counts.n_fractional, 'row')}"
        raise not_frequencies(sign, counts.total, name)
    if not are_counts and look_like_sampling_weights(
        weights, sample.bounds.strata, weights > 0, table, list(sample.columns)
    ):
        raise not_frequencies("are large, as a survey's often are", counts.total, name)
    if check_ranks:
        cases = counts.by_outcome * counts.total / counts.by_outcome.sum()
        outcomes, n_ranks = sample.bounds.distinct()[0], len(sample.levels)
        for end, ranks in zip(ends_of(formula.response), outcomes, strict=False):
            by_rank = np.bincount(ranks, cases, n_ranks).astype(float).round()
            check_response(end, sample.levels, by_rank, {})
    with _blamed_on_sample():
        columns = {**response_columns(formula, table), **sample.columns}
        check_predictors([formula], columns, weights, table)
