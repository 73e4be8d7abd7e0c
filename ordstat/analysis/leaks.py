"""Noticing when a fit's clusters stand on both sides of a split."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ordstat.analysis.analysis import Analysis
from ordstat.analysis.job import Job
from ordstat.analysis.random_effects import known_in_splits, question
from ordstat.analysis.specification import Specification
from ordstat.data.frames import column_of
from ordstat.errors import OptionError, OrdstatWarning, counted, listed, option
from ordstat.formula.groups import outermost
from ordstat.interval_rules.calibration import Calibrated
from ordstat.interval_rules.rules import Rule
from ordstat.notes import Note
from ordstat.resampling.cases import Cases
from ordstat.resampling.parts import Split
from ordstat.resampling.schemes import Scheme
from ordstat.system.arrays import Ints


def _codes(analysis: Analysis) -> Ints | None:
    """Number the clusters or groups, with -1 in the rows of a test table that has none."""
    if (
        design := analysis.mixed_design
    ) is not None and analysis.random != "conditional":
        return pd.factorize(outermost(design.random).codes)[0]
    if not isinstance(analysis.cluster, str):
        return analysis.cluster_codes()
    frame = analysis.frame
    return pd.factorize(column_of(frame.data, analysis.cluster).iloc[frame.rows])[0]


def _n_cut(codes: Ints, splits: Iterable[Split]) -> int:
    is_cut = np.zeros(codes.max() + 2, dtype=bool)
    for split in splits:
        is_cut[np.intersect1d(codes[split.train.rows], codes[split.test.rows])] = True
    return int(is_cut[:-1].sum())


def _outer_splits(scheme: Scheme, cases: Cases) -> Iterator[Split]:
    return (split for round_ in scheme.rounds(cases) for split in round_.splits)


def units_counted(specification: Specification, count: int) -> str:
    if specification.survey:
        return counted(count, "sampling unit")
    cluster = specification.cluster
    return counted(count, "cluster") + (
        f" of {cluster}" if isinstance(cluster, str) else ""
    )


def with_clusters(cases: Cases, scheme: Scheme, analyses: Iterable[Analysis]) -> Cases:
    """A separate test table that keeps the clusters whole lets tuning and the tests do so."""
    if cases.groups is None and scheme.groups is None and scheme.user_test is not None:
        for analysis in analyses:
            if (codes := _codes(analysis)) is None:
                continue
            # A test row without a label is a cluster of its own.
            codes = np.where(codes < 0, codes.max() + np.cumsum(codes < 0), codes)
            grouped = replace(cases, groups=codes)
            assert cases.is_test is not None
            grouped.check_groups(cases.given_split(cases.is_test), "test=")
            return grouped
    return cases


def fold_groups(analysis: Analysis, cases: Cases) -> Ints | None:
    """Return what a model's own folds keep whole: its clusters, or else the scheme's groups."""
    codes = _codes(analysis)
    return cases.groups if codes is None else codes


def leaks_in_scheme(
    cases: Cases, scheme: Scheme, analyses: list[Analysis]
) -> list[OrdstatWarning]:
    """Warn where the splits that several models share cut some model's clusters."""
    notes: list[Note] = []
    for analysis in analyses:
        if (codes := _codes(analysis)) is None:
            continue
        notes += [leak.note for each in analyses for leak in leaks_in_models(each)]
        # With random terms, the summary says which question the groups ask.
        if cases.groups is None or analysis.mixed_design is not None:
            continue
        if count := _n_cut(codes, _outer_splits(scheme, cases)):
            if any(
                rival.units is not None and scheme.groups is rival.units
                for rival in analyses
            ):
                raise OptionError(
                    "The fits have different clusters, and keeping one's whole "
                    f"puts rows of {units_counted(analysis.specification, count)} on both "
                    "sides of a split. Give them the same "
                    + option("cluster")
                    + ", or give the scheme "
                    + option("groups")
                    + " that hold both."
                )
            notes.append(
                Note(
                    "clusters_split",
                    "The scheme's groups put rows of "
                    f"{units_counted(analysis.specification, count)} on "
                    "both sides of a split, so the scores do not hold for new clusters.",
                    "For those, leave out " + option("groups") + ".",
                )
            )
    return list(map(OrdstatWarning, dict.fromkeys(notes)))


def question_answered(
    cases: Cases, scheme: Scheme, analyses: Iterable[Analysis | Job]
) -> str:
    """Say whether the scores of models with random terms are for new groups or known ones."""
    known: dict[str, float] = {}
    for analysis in analyses:
        if (design := analysis.plan.mixed_design(analysis.frame)) is not None:
            known |= known_in_splits(design, _outer_splits(scheme, cases))
            if analysis.random == "marginal":
                known = dict.fromkeys(known, 0.0)
            elif analysis.random == "conditional" and not any(known.values()):
                raise OptionError(
                    option("random", "conditional")
                    + " asks about known groups, but the scheme keeps every "
                    f"{listed(known)} on one side. Leave out that option, or split "
                    "within groups."
                )
    return question(known)


def leaks_in_models(analysis: Analysis) -> Iterator[OrdstatWarning]:
    """Warn of a model whose own folds ignore the analysis's clusters."""
    models = (candidate.model for candidate in analysis.plan.candidates)
    if title := next((model.title for model in models if model.draws_folds), None):
        yield OrdstatWarning(
            Note(
                "clusters_split_in_model",
                f"{title} tunes or calibrates itself on folds that put rows of a "
                "cluster on both sides, so its probabilities may be too sure.",
                "Compare it with a model that has no folds of its own.",
            )
        )


def tuning_cuts(analysis: Analysis, rule: Rule, groups: Any) -> int:
    """Count the clusters that were cut in tuning with these `groups`, which ended with `rule`."""
    plan, codes = analysis.plan, _codes(analysis)
    is_held_out = isinstance(rule, Calibrated) and rule.is_held_out
    is_tuned = len(plan.candidates) > 1 or (plan.is_tuned and not is_held_out)
    if codes is None or not is_tuned:
        return 0
    return _n_cut(codes, analysis.tuning_splits(groups))


def leaks_between(
    specification: Specification,
    earlier: Mapping[str, pd.DataFrame],
    new: pd.DataFrame,
    use: str,
) -> Iterator[OrdstatWarning]:
    """Warn if rows that are meant to be held out share clusters with those of an earlier stage."""
    names = specification.unit_columns
    if not names or not all(name in new for name in names):
        return
    rule = specification.rule
    if rule and rule.group_column in names:  # it is meant for known clusters
        return

    def units(table: pd.DataFrame) -> "pd.MultiIndex":
        labels = pd.concat([column_of(table, name) for name in names], axis=1)
        return pd.MultiIndex.from_frame(labels.dropna().drop_duplicates())

    for stage, known in earlier.items():
        if not all(name in known for name in names):
            continue
        if count := int(units(new).isin(units(known)).sum()):
            yield OrdstatWarning(
                Note(
                    "clusters_on_both_sides",
                    f"Rows of {units_counted(specification, count)} are on both sides: in "
                    f"{stage}, and in {use}.",
                    "The results do not hold for new clusters. Hold out whole "
                    "clusters.",
                )
            )
            return
