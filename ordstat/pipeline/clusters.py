"""Noticing when a fit's clusters stand on both sides of a split."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ordstat.arrays import Ints
from ordstat.data.frames import column_of
from ordstat.decision.coverage import CalibratedCoverage
from ordstat.decision.rules import Rule
from ordstat.errors import OptionError, OrdstatWarning, counted, listed, shown, warn
from ordstat.formula.groups import outermost
from ordstat.formula.syntax import column_node, parse
from ordstat.formula.terms import Formula
from ordstat.pipeline.analysis import Analysis
from ordstat.pipeline.groups import known_in_splits, question
from ordstat.resampling.cases import Cases
from ordstat.resampling.parts import Split
from ordstat.resampling.schemes import CrossTesting, Scheme
from ordstat.variance.methods import Robust


def _codes(analysis: Analysis) -> Ints | None:
    """As `Analysis.cluster_codes`, but -1 in the rows of a test table that has none."""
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


def _named(analysis: Analysis, count: int) -> str:
    if analysis.survey:
        return counted(count, "sampling unit")
    of = f" of {analysis.cluster}" if isinstance(analysis.cluster, str) else ""
    return f"{counted(count, 'cluster')}{of}"


def with_clusters(cases: Cases, scheme: Scheme, analyses: Iterable[Analysis]) -> Cases:
    """If the user's own splits keep the clusters whole, so do tuning and the tests."""
    is_given = scheme.has_own_splits or (
        scheme.own_test is not None and not isinstance(scheme, CrossTesting)
    )
    if cases.groups is None and is_given:
        for codes in map(_codes, analyses):
            if codes is None or codes.min() < 0:
                continue
            if not _n_cut(codes, _outer_splits(scheme, cases)):
                return replace(cases, groups=codes)
    return cases


def fold_groups(analysis: Analysis, cases: Cases) -> Ints | None:
    """What a model's own folds keep whole: its clusters, or else the scheme's groups."""
    codes = _codes(analysis)
    return cases.groups if codes is None else codes


def leaks_in_scheme(
    cases: Cases, scheme: Scheme, analyses: list[Analysis]
) -> list[OrdstatWarning]:
    """For models that run on the same splits. One's clusters hold for all."""
    found: list[str] = []
    is_tuned = any(analysis.plan.is_tuned for analysis in analyses)
    for analysis in analyses:
        codes = _codes(analysis)
        if codes is None:
            continue
        if analysis.mixed_design is not None:
            found += _cut_groups(analysis, codes, scheme, cases)
            continue
        column = shown(analysis.cluster) if isinstance(analysis.cluster, str) else "..."
        inner = (
            split
            for round_ in scheme.rounds(cases)
            for split in scheme.inner_splits(cases, round_)
        )
        is_grouped = cases.groups is not None and np.array_equal(cases.groups, codes)
        if not is_grouped and (count := _n_cut(codes, _outer_splits(scheme, cases))):
            found.append(
                f"The scheme puts rows of {_named(analysis, count)} on both sides of a "
                "split, which can flatter the model and narrow the intervals. Split by "
                f"cluster, as CrossValidation(groups={column}) does."
            )
        elif is_tuned and not is_grouped and (count := _n_cut(codes, inner)):
            found.append(
                f"Tuning puts rows of {_named(analysis, count)} on both sides of a split, "
                f"which favours flexible settings. Give the scheme groups={column}."
            )
        found += [str(leak) for each in analyses for leak in leaks_in_models(each)]
    return list(map(OrdstatWarning, dict.fromkeys(found)))


def _cut_groups(
    analysis: Analysis, codes: Ints, scheme: Scheme, cases: Cases
) -> Iterator[str]:
    """A scheme that names its own groups has said what it asks about."""
    assert analysis.mixed_design is not None
    if scheme.groups is None and (count := _n_cut(codes, _outer_splits(scheme, cases))):
        grouping = outermost(analysis.mixed_design.random).grouping
        if scheme.has_own_splits or scheme.own_test is not None:
            remedy = "hold out whole groups"
        elif isinstance(analysis.groups, str):
            remedy = f"give the scheme groups={shown(analysis.groups)}"
        else:
            remedy = 'pass random="marginal"'
        yield (
            f"The scheme puts rows of {counted(count, 'group')} of {grouping.text} on both "
            f"sides of a split, so the scores do not hold for a new {grouping.name}. For that, "
            f'{remedy}. For new rows of known groups, pass random="conditional".'
        )


def question_answered(
    cases: Cases, scheme: Scheme, analyses: Iterable[Analysis]
) -> str:
    """Whether the scores of models with random terms are for new groups or known ones."""
    known: dict[str, float] = {}
    for analysis in analyses:
        if (design := analysis.mixed_design) is not None:
            known |= known_in_splits(design, _outer_splits(scheme, cases))
            if analysis.random == "marginal":
                known = dict.fromkeys(known, 0.0)
            elif analysis.random == "conditional" and not any(known.values()):
                raise OptionError(
                    'random="conditional" asks about known groups, but the scheme keeps every '
                    f"{listed(known)} on one side. Leave out that option, or split within groups."
                )
    return question(known)


def leaks_in_models(analysis: Analysis) -> Iterator[OrdstatWarning]:
    """For an analysis that is known to have clusters."""
    models = (candidate.specification.model for candidate in analysis.plan.candidates)
    if title := next((model.title for model in models if model.draws_folds), None):
        yield OrdstatWarning(
            f"{title} tunes or calibrates itself on folds that put rows of a cluster on "
            "both sides, so its probabilities may be too sure. Compare it with a model "
            "that has no folds of its own."
        )


def leaks_in_fit(
    analysis: Analysis, rule: Rule, groups: Any
) -> Iterator[OrdstatWarning]:
    """For a fit with clusters, which was tuned with these `groups` and ended with `rule`."""
    yield from leaks_in_models(analysis)
    plan, codes = analysis.plan, _codes(analysis)
    is_held_out = isinstance(rule, CalibratedCoverage) and rule.is_held_out
    is_tuned = len(plan.candidates) > 1 or (plan.is_tuned and not is_held_out)
    if (
        is_tuned
        and codes is not None
        and (count := _n_cut(codes, analysis.tuning_splits(groups)))
    ):
        yield OrdstatWarning(
            f"The fit was tuned or calibrated with rows of {_named(analysis, count)} on "
            "both sides of a split. To do that again with the clusters whole, call "
            ".update() on this fit."
        )


def leaks_in_calibration(
    analysis: Analysis, calibration: pd.DataFrame | tuple[OrdstatWarning, ...]
) -> Iterable[OrdstatWarning]:
    """A loaded fit has no calibration rows, only the warnings that they gave."""
    if isinstance(calibration, tuple):
        return calibration
    return leaks_between(analysis, calibration, "calibration")


def unit_columns(arguments: Mapping[str, Any], robust: Robust | None) -> list[str]:
    """Those that name a fit's clusters or sampling units in another table too."""
    if survey := arguments.get("survey"):
        return list(survey.unit_columns)
    return [robust.cluster] if robust and isinstance(robust.cluster, str) else []


def leaks_between(
    analysis: Analysis,
    new: pd.DataFrame,
    use: str,
    calibration: pd.DataFrame | None = None,
) -> Iterator[OrdstatWarning]:
    """For rows that are meant to be held out, if they have the clusters' column."""
    names, frame = unit_columns(analysis.arguments, analysis.robust), analysis.frame
    if not names or not all(name in new for name in names):
        return

    def units(table: pd.DataFrame) -> "pd.MultiIndex":
        labels = pd.concat([column_of(table, name) for name in names], axis=1)
        return pd.MultiIndex.from_frame(labels.dropna().drop_duplicates())

    earlier = {"training": frame.data.iloc[frame.rows]}
    if calibration is not None and all(name in calibration for name in names):
        earlier["calibration"] = calibration
    for stage, known in earlier.items():
        if count := int(units(new).isin(units(known)).sum()):
            yield OrdstatWarning(
                f"Rows of {_named(analysis, count)} are on both sides: in {stage}, and in "
                f"{use}. The results do not hold for new clusters. Hold out whole clusters."
            )
            return


def warn_if_in_dot(formula: Formula, cluster: str) -> None:
    """A dot leaves weights out, so one might expect it to leave the clusters out too."""
    typed = {
        node.value for node in parse(formula.text)[1].walk() if node.kind == "name"
    }
    is_term = any(node.columns == [cluster] for term in formula.terms for node in term)
    if is_term and "." in typed and cluster not in typed:
        warn(
            OrdstatWarning(
                f"The dot in the formula makes the cluster column {cluster} a predictor. "
                f'To leave it out, write ". - {column_node(cluster).text}".'
            )
        )
