"""``ordstat.impute`` and its result."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, overload

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from ordstat.analysis.analysis import Analysis
from ordstat.analysis.imputing import chain_columns, chains_of, completed
from ordstat.analysis.misrepresented import TOLD_A_MODEL, parts_of
from ordstat.analysis.reading import Namespace, read_analysis
from ordstat.analysis.specification import Specification, options_among
from ordstat.data.frames import as_frame, column_of
from ordstat.data.imputed import imputed_in, mark_imputed
from ordstat.data.labels import variable_labels, without_non_answers
from ordstat.errors import (
    DataError,
    DataWarning,
    OptionError,
    counted,
    listed,
    option,
    shown,
    warn,
)
from ordstat.formula.scope import callers_names
from ordstat.formula.terms import Formula
from ordstat.imputation.chain import Chain, filled_table, plain_steps, run_chain
from ordstat.imputation.columns import (
    ChainColumn,
    are_worth_naming,
    left_out_note,
    read_columns,
)
from ordstat.imputation.options import Impute
from ordstat.imputation.regressors import Regressors
from ordstat.models.fitted_model import Candidate
from ordstat.notes import Note
from ordstat.report.imputation import missing_table
from ordstat.report.labels import Labels
from ordstat.rows.incomplete import IncompleteFrame
from ordstat.rows.non_answer_checks import warn_of_codes
from ordstat.surveys.survey import Survey
from ordstat.system.arrays import Ints
from ordstat.system.limits import check_memory
from ordstat.system.options import (
    DEFAULT_SEED,
    as_list,
    check_choice,
    check_count,
    check_workers,
    checked,
)
from ordstat.system.progress import with_progress
from ordstat.tables.table import Table

_MOST_PLOTTED = 12
_PLAIN_ITERATIONS = 10


@checked
def impute(
    data: Any,
    m: int = 20,
    *,
    formula: str | None = None,
    columns: Any = None,
    predictors: Any = None,
    by: str | None = None,
    delta: float | Mapping[Hashable, float] | None = None,
    iterations: int | None = None,
    model: Any = None,
    levels: Iterable[Any] | None = None,
    nominal: str | None = None,
    scale: str | None = None,
    sampling_weights: Any = None,
    cluster: Any = None,
    survey: Survey | None = None,
    seed: int = DEFAULT_SEED,
    n_jobs: int | None = None,
) -> "Imputations":
    """Fill in the missing values several times over, by chained equations.

    To analyse the data in ordstat, use ``fit(..., impute=20)`` instead. With a `formula`, this
    gives the tables that such a fit pools. Without one, the equations have main effects only
    and take the rows as independent, so `fit` refuses the tables for a model that has more.

    Parameters
    ----------
    data : table
        As in `ordstat.fit`. It should hold the outcome and every predictor of the
        analysis. Each row is one case.
    m : int
        The number of completed tables. About as many as the percentage of incomplete rows
        is enough.
    formula : str, optional
        The model that the tables must be compatible with. Its columns are filled.
    columns : str or list of str, optional
        Without a formula, the columns to fill; by default, all that have missing values.
    predictors : str or list of str, optional
        The columns to predict from. By default these are all but identifiers, dates and
        text with over 50 values, which a warning names. A predictor that is not among
        `columns` is imputed along the way, and then left as it was. With a formula, these
        are further columns, as in `Impute`, and by default there are none.
    by, delta : optional
        With a formula, the arms to impute apart and a shift of the outcomes, as in `Impute`.
    iterations : int, optional
        How many times each chain goes through the columns. Without a formula, the default is 10.
    model, levels, nominal, scale, sampling_weights, cluster, survey : optional
        With a formula, the rest of the model, as in `fit`.
    seed : int
        Fixes the draws, whatever the number of workers.
    n_jobs : int, optional
        The number of worker processes; -1 uses every core.

    Returns
    -------
    Imputations
        A sequence of `m` DataFrames, with the index, types and observed values of `data`.

    Examples
    --------
    >>> import ordstat
    >>> anes = ordstat.datasets.load("anes")[["PID", "selfLR", "age"]]
    >>> anes.loc[::4, "PID"] = None
    >>> completed = ordstat.impute(anes, m=5)
    >>> completed
    <Imputations: 5 tables of 944 rows, with PID filled>
    >>> int(completed[0]["PID"].isna().sum())
    0
    """
    of_model = {k: v for k, v in options_among(locals()).items() if v is not None}
    check_count("seed", seed, least=0)
    check_workers(n_jobs)
    if formula is not None:
        if columns is not None:
            raise OptionError(
                "With a formula, its columns and the predictors are filled. Leave out columns=."
            )
        options = Impute(
            m, predictors=predictors, by=by, delta=delta, iterations=iterations
        )
        specification = replace(Specification.of(**of_model), impute=options)
        analysis = read_analysis(specification, Namespace(callers_names()))
        candidate = analysis.plan.first
        chains = chains_of(analysis, candidate, n_jobs=n_jobs)[0]
        # One table is enough to tell which parts the model has.
        first = completed(analysis, candidate, chains[:1])
        imputations = imputations_of(first, candidate, chains)
    else:
        given = of_model.keys() - {"data", "seed"}
        given |= {
            name for name, value in (("by", by), ("delta", delta)) if value is not None
        }
        if given:
            raise OptionError(
                f"{listed(f'{name}=' for name in sorted(given))} needs the model to impute for. "
                'Pass it, as in formula="y ~ arm + age".'
            )
        iterations = _PLAIN_ITERATIONS if iterations is None else iterations
        check_count("m", m, least=1)
        check_count("iterations", iterations, least=1)
        imputations = _plainly(
            data,
            columns,
            predictors,
            iterations,
            np.random.SeedSequence(seed).spawn(m),
            n_jobs,
        )
    if not imputations._filled:
        remedy = "If codes such as -99 stand for missing values, read the file with "
        fact = (
            "No value is missing in the columns to fill, so the tables are all alike."
        )
        warn(
            DataWarning(
                Note("nothing_to_impute", fact, remedy + option("missing") + ".")
            )
        )
    return imputations


def _plainly(
    data: Any,
    columns: Any,
    predictors: Any,
    iterations: int,
    seeds: Sequence[np.random.SeedSequence],
    n_jobs: int | None,
) -> "Imputations":
    table, m = without_non_answers(as_frame(data, copy=True)), len(seeds)
    if not len(table):
        raise DataError("The data have no rows. Check any filter applied to them.")
    taking_part, left_out = read_columns(table, columns, predictors)
    if are_worth_naming(left_out, table):
        warn(DataWarning(left_out_note(left_out, table)))
    for each in taking_part:
        warn_of_codes(column_of(table, each.name), "it is taken for an answer")
    n_gaps = sum(int(each.is_missing.sum()) for each in taking_part)
    check_memory(n_gaps, m, "The imputed values", "Lower m.")
    chains = [Chain({}, {})] * m
    if any(each.is_filled and each.is_missing.any() for each in taking_part):
        regressors = Regressors.of(taking_part)
        steps = plain_steps(taking_part, regressors)
        jobs = (
            delayed(run_chain)(steps, regressors, iterations, seed) for seed in seeds
        )
        chains = list(
            with_progress(Parallel(n_jobs, return_as="generator")(jobs), m, "Imputing")
        )
    return Imputations(
        table, np.arange(len(table)), taking_part, chains, iterations, left_out
    )


def imputations_of(
    analysis: Analysis, candidate: Candidate, chains: Sequence[Chain]
) -> "Imputations":
    """Return the tables of an analysis that ``impute=`` has completed."""
    frame, impute = analysis.as_observed.frame, analysis.specification.impute
    assert isinstance(frame, IncompleteFrame)
    assert impute
    iterations = max(map(len, chains[0].trace.values()), default=0)
    told = {
        "sources": candidate.formula.columns,
        "within": [impute.by] if impute.by else [],
        "honoured": [TOLD_A_MODEL, *(part.text for part in parts_of(analysis))],
    }
    columns = chain_columns(analysis.as_observed, candidate)
    return Imputations(
        frame.data,
        frame.everyones_rows,
        columns,
        list(chains),
        iterations,
        {},
        candidate.formula,
        told,
    )


@dataclass(frozen=True, eq=False, repr=False)
class Imputations(Sequence[pd.DataFrame]):
    """The completed tables that `ordstat.impute` makes. Each is a fresh copy when it is taken.

    Examples
    --------
    >>> import ordstat
    >>> anes = ordstat.datasets.load("anes")[["PID", "selfLR"]]
    >>> anes.loc[::4, "PID"] = None
    >>> [table.shape for table in ordstat.impute(anes, m=2)]
    [(944, 2), (944, 2)]
    """

    _table: pd.DataFrame
    _rows: Ints
    """The rows of the table that took part."""
    _columns: list[ChainColumn]
    _chains: list[Chain]
    _iterations: int
    _left_out: dict[str, str]
    _formula: Formula | None = None
    _told: Mapping[str, list[str]] = field(default_factory=dict)
    """What knowing the model adds to the tables' mark."""

    def __repr__(self) -> str:
        filled = listed(each.name for each in self._filled) or "nothing"
        size = f"{counted(len(self), 'table')} of {counted(len(self._table), 'row')}"
        without = f", and without {listed(self._left_out)}" if self._left_out else ""
        return f"<Imputations: {size}, with {filled} filled{without}>"

    def __len__(self) -> int:
        return len(self._chains)

    @overload
    def __getitem__(self, index: int) -> pd.DataFrame: ...
    @overload
    def __getitem__(self, index: slice) -> list[pd.DataFrame]: ...
    def __getitem__(self, index: int | slice) -> pd.DataFrame | list[pd.DataFrame]:
        if isinstance(index, str):
            raise OptionError(
                f"These are {len(self)} tables, so pick one first, as in [0][{shown(index)}]."
            )
        if isinstance(index, slice):
            return list(map(self._completed, self._chains[index]))
        return self._completed(self._chains[index])

    def __iter__(self) -> Iterator[pd.DataFrame]:
        return map(self._completed, self._chains)

    @property
    def _filled(self) -> list[ChainColumn]:
        return [
            each for each in self._columns if each.is_filled and each.is_missing.any()
        ]

    @cached_property
    def _mark(self) -> dict[str, list[str]]:
        """What a later fit must know of the equations. It adds to any earlier imputation's."""
        used = [each for each in self._columns if each.is_predictor]
        counts = {
            str(name): column.astype(str).nunique()
            for name, column in self._table.items()
        }
        sources = [each.name for each in used]
        within = [name for name, count in counts.items() if count == 1]
        lines = [
            each
            for each in self._columns
            if len(np.unique(each.values[~each.is_missing])) > 2
        ]
        roles = {
            "filled": [each.name for each in self._filled],
            "sources": [*sources, *within, *self._told.get("within", ())],
            "numbers": [each.name for each in lines if each.kind == "number"],
            "ordered": [each.name for each in lines if each.kind == "ordered"],
            "within": within,
            "unique": [
                n
                for n, count in counts.items()
                if count == len(self._table) and n not in sources
            ],
        }
        mark = {
            role: [*names, *roles.get(role, ()), *self._told.get(role, ())]
            for role, names in imputed_in(self._table).items()
        }
        return mark | {"known": list(counts)}

    def _completed(self, chain: Chain) -> pd.DataFrame:
        table = filled_table(self._table, self._rows, self._filled, chain)
        mark_imputed(table, self._mark)
        return table

    @checked
    def summary(self, *, labels: Mapping[Any, str] | None = None) -> Table:
        """Tabulate what was missing in each column, and how it was imputed.

        Parameters
        ----------
        labels : dict, optional
            Your own words for columns, over those that the data's file had.

        Returns
        -------
        Table
            Its ``to_frame()`` has ``variable``, ``observed``, ``missing``, ``percent`` and
            ``method``.

        Examples
        --------
        >>> import ordstat
        >>> anes = ordstat.datasets.load("anes")[["PID", "selfLR"]]
        >>> anes.loc[::4, "PID"] = None
        >>> ordstat.impute(anes, m=2).summary().to_frame()
          variable  observed  missing  percent             method
        0      PID       708      236     25.0  Proportional odds
        1   selfLR       944        0      0.0
        """
        sizes = len(self), self._iterations
        return missing_table(
            self._table,
            self._columns,
            self._left_out,
            sizes,
            self._formula,
            self._labels(labels),
        )

    @checked
    def plot_chains(
        self,
        columns: Any = None,
        *,
        labels: Mapping[Any, str] | None = None,
        ax: Any = None,
    ) -> Any:
        """Draw the mean and the spread of the imputed values against the iteration.

        The chains should mingle and have no trend. If they drift, raise ``iterations``.

        Parameters
        ----------
        columns : str or list of str, optional
            The columns to draw; by default, up to 12 with the most missing values. A
            factor's levels count as 1, 2, ...
        labels : dict, optional
            Your own words for columns.
        ax : array of Axes, optional
            Where to draw, with two for each column; by default, a new figure.

        Returns
        -------
        array of Axes
            For each column, the panel of means and that of standard deviations.

        Examples
        --------
        >>> import ordstat
        >>> from matplotlib import pyplot
        >>> anes = ordstat.datasets.load("anes")[["PID", "selfLR"]]
        >>> anes.loc[::4, "PID"] = None
        >>> axes = ordstat.impute(anes, m=3).plot_chains()
        >>> len(axes[0].lines)
        3
        >>> pyplot.close(axes[0].figure)
        """
        from ordstat.report.plots import imputation

        words = self._labels(labels)
        traces = [
            (
                words.variable(each.name),
                np.array([c.trace[each.name] for c in self._chains]),
            )
            for each in self._plotted(columns)
        ]
        return imputation.plot_chains(traces, ax)

    @checked
    def plot_imputed(
        self,
        columns: Any = None,
        *,
        labels: Mapping[Any, str] | None = None,
        ax: Any = None,
    ) -> Any:
        """Draw the distribution of the imputed values beside that of the observed ones.

        They may differ, if the rows with gaps differ from the rest, but should be plausible.

        Parameters
        ----------
        columns : str or list of str, optional
            The columns to draw; by default, up to 12 with the most missing values.
        labels : dict, optional
            Your own words for columns and levels.
        ax : array of Axes, optional
            Where to draw, with one for each column; by default, a new figure.

        Returns
        -------
        array of Axes
            A panel for each column: shares of levels or of up to seven values, and otherwise
            cumulative distributions.

        Examples
        --------
        >>> import ordstat
        >>> from matplotlib import pyplot
        >>> anes = ordstat.datasets.load("anes")[["PID", "selfLR"]]
        >>> anes.loc[::4, "PID"] = None
        >>> axes = ordstat.impute(anes, m=3).plot_imputed()
        >>> axes[0].get_title()
        'PID'
        >>> pyplot.close(axes[0].figure)
        """
        from ordstat.report.plots import imputation

        words = self._labels(labels)
        distributions = [
            imputation.Distributions(
                words.variable(each.name),
                [words.level(each.name, level) for level in each.levels],
                each.values[~each.is_missing],
                np.array([each.values[c.donors[each.name]] for c in self._chains]),
            )
            for each in self._plotted(columns)
        ]
        return imputation.plot_imputed(distributions, ax)

    def _labels(self, given: Any) -> Labels:
        return Labels.of(given, [], [self._table], variable_labels(self._table))

    def _plotted(self, given: Any) -> list[ChainColumn]:
        by_name = {each.name: each for each in self._filled}
        if not by_name or (given is not None and not as_list(given)):
            raise OptionError("There is no imputed column to draw.")
        if given is None:
            most = sorted(by_name, key=lambda name: -by_name[name].is_missing.sum())
            given = [name for name in by_name if name in most[:_MOST_PLOTTED]]
        for name in as_list(given):
            check_choice("columns", name, by_name)
        return [by_name[name] for name in as_list(given)]
