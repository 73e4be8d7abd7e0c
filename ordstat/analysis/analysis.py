"""An `Analysis`: a specification that has been read, with its plan and the rows in use."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ordstat.analysis import capabilities
from ordstat.analysis.capabilities import Feature
from ordstat.analysis.plan import Plan
from ordstat.analysis.random_effects import Random
from ordstat.analysis.separate_test import is_table
from ordstat.analysis.specification import Specification
from ordstat.data.imputed import possibly_filled
from ordstat.data.spelling import check_group_labels
from ordstat.errors import OptionError, listed, option
from ordstat.formula.design import Design
from ordstat.formula.groups import lies_within, outermost
from ordstat.formula.scope import UNTRUSTED
from ordstat.formula.terms import Formula
from ordstat.imputation.chain import Chain
from ordstat.resampling.cases import Cases, row_values
from ordstat.resampling.parts import Split
from ordstat.resampling.schemes import CrossValidation, Scheme, as_scheme
from ordstat.rows.model_frame import ModelFrame, RowCounts
from ordstat.rows.partitions.frame import PartitionedFrame
from ordstat.rows.partitions.rows import PartitionedRows
from ordstat.rows.rows import Rows, one_cluster
from ordstat.rows.transitions.frame import TransitionFrame
from ordstat.surveys.design import SurveyDesign
from ordstat.system.arrays import Ints

_USUAL_FOLDS = 10


@dataclass(frozen=True)
class Analysis:
    specification: Specification
    """With private copies of what the user passed."""
    formula: Formula
    """As given, before any grid replaced it."""
    plan: Plan
    frame: ModelFrame
    subset_variables: Mapping[str, Any]
    """The user's settings and functions that the subset names."""
    survey: SurveyDesign | None = None
    random: Random = None
    """How test rows are predicted, if the model has random terms."""
    incomplete: "Analysis | None" = None
    """If ``impute=`` has completed its frame, the analysis as it was before."""
    chains: tuple[Chain, ...] = ()
    """The draws that did so."""

    @property
    def as_observed(self) -> "Analysis":
        """The analysis of the rows as they were given, which is the one to split."""
        return replace(self.incomplete, random=self.random) if self.incomplete else self

    def with_specification(self, specification: Specification) -> "Analysis":
        """Change options on which neither the rows nor the plan depend."""
        incomplete = self.incomplete and self.incomplete.with_specification(
            specification
        )
        return replace(self, specification=specification, incomplete=incomplete)

    @property
    def variables(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The user's settings and functions that the formulas name, and those of the subset."""
        formulas = (self.formula, *self.plan.formulas)
        named = {k: v for each in formulas for k, v in each.captured.items()}
        of_subset = dict(self.subset_variables)
        # Whoever loads a file decides whether to trust it.
        for each in (named, of_subset):
            each.pop(UNTRUSTED, None)
        return named, of_subset

    @property
    def cluster(self) -> Any:
        return self.specification.cluster

    @property
    def units(self) -> Any:
        """The clusters, or a survey's sampling units."""
        return self.survey.units if self.survey else self.cluster

    @property
    def counts(self) -> RowCounts:
        return self.frame.one_table.counts

    @property
    def is_pooled(self) -> bool:
        return self.frame.n_tables > 1

    @property
    def imputed_columns(self) -> list[str]:
        """The model's columns that may hold values from `impute`."""
        used = [*self.formula.response.columns, *self.frame.columns]
        return possibly_filled(self.frame.data, used)

    @property
    def was_given_imputed(self) -> bool:
        """Whether the user's own data had been filled in."""
        return self.specification.has_tables or bool(self.imputed_columns)

    @property
    def features_of_rows(self) -> dict[Feature, str]:
        features = capabilities.features_asked(self.specification)
        if self.is_pooled:
            features["pooled"] = ""
        if isinstance(self.frame, TransitionFrame) and self.frame.n_missed:
            features["missed visits"] = ""
        if imputed := self.imputed_columns:
            features["imputed"] = listed(imputed)
            if not self.is_pooled:
                features["one table"] = listed(imputed)
            if (self.frame.one_table.frequency != 1).any():
                features["repeated rows"] = ""
        return features

    def require(self, asked: Feature) -> None:
        """Raise if its rows do not allow what is asked."""
        features = self.features_of_rows | {asked: ""}
        capabilities.check(features, self.plan.first.model, about=asked)

    def with_design(self, rows: Rows, *, check: bool = False) -> Rows:
        """Return the frame's rows, with the clusters and the survey that a whole fit knows of."""
        if isinstance(rows, PartitionedRows):
            return rows.clustered_by(self.cluster)
        codes = self.cluster_codes(check=check)
        weighting = replace(rows.weighting, cluster=codes, survey=self.survey)
        is_single = self.was_given_imputed and not self.is_pooled
        return replace(rows, weighting=weighting, is_imputed_once=is_single)

    def cluster_codes(self, *, check: bool = False) -> Ints | None:
        """Number the clusters from 0. Over partitions, each pass finds them instead."""
        if self.units is None or isinstance(self.frame, PartitionedFrame):
            return None
        table, rows = self.specification.table, self.frame.table_rows
        values = row_values(self.units, "cluster", table, rows)
        if values.nunique() < 2:
            raise one_cluster()
        codes, labels = pd.factorize(values)
        if check and labels.dtype.kind == "O":
            name = self.cluster if isinstance(self.cluster, str) else "cluster"
            check_group_labels(name, labels)
        frame = self.frame
        if (
            check
            and isinstance(frame, TransitionFrame)
            and not lies_within(frame.subjects, codes)
        ):
            subject = frame.schedule.transitions.subject
            raise OptionError(
                f"Some {subject} has rows in more than one cluster. Leave out "
                + option("cluster")
                + f", which is then {subject}, or name a column that holds whole subjects."
            )
        return codes

    @property
    def mixed_design(self) -> Design | None:
        return self.plan.mixed_design(self.frame)

    @property
    def groups(self) -> Any:
        """What splits keep whole by default: a column's name, a value a row, or None."""
        design = self.mixed_design
        if design is None or self.random == "conditional":
            return self.units
        whole = outermost(design.random)
        if len(columns := whole.grouping.terms[0].group) == 1:
            return columns[0]
        codes = np.zeros(len(self.specification.table), dtype=np.intp)
        codes[self.frame.table_rows] = whole.codes
        return codes

    def scheme(self, given: object = None) -> Scheme:
        """The user's, or else the usual cross-validation. Each keeps `groups` whole by default."""
        self.require("evaluation")
        groups = self.groups
        codes = (
            self.cluster_codes()
            if self.mixed_design is None
            else self.cases(groups).groups
        )
        units = (
            np.ceil(self.frame.frequency).sum() if codes is None else codes.max() + 1
        )
        folds = int(np.clip(units, 2, _USUAL_FOLDS))
        usual = CrossValidation(folds, seed=self.plan.first.seed, groups=groups)
        scheme = as_scheme(given, usual)
        # A separate table has rows beyond these groups, so `with_clusters` finds its own.
        if scheme.groups is None and not is_table(scheme.user_test):
            return replace(scheme, groups=groups)
        return scheme

    def cases(self, groups: Any, test: Any = None) -> Cases:
        """Return what a scheme divides."""
        frame, table = self.frame, self.specification.table
        return Cases.of(
            frame.frequency, frame.bounds.strata, table, frame.table_rows, groups, test
        )

    def tuning_splits(self, groups: Any) -> list[Split]:
        """Return the splits that tune a fit to all the rows."""
        scheme = CrossValidation(seed=self.plan.first.seed, groups=groups)
        return scheme.tuning_splits(self.cases(groups))
