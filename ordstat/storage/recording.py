"""Turning a fit into what a file holds, with every result that would take the rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from ordstat.analysis.analysis import Analysis
from ordstat.analysis.estimate import StoredResults
from ordstat.analysis.fitted_analysis import SAVED_ALPHA, FittedAnalysis
from ordstat.data.imputed import imputed_in
from ordstat.data.labels import value_labels
from ordstat.effects.smooths import curve_tests
from ordstat.effects.splines import spline_effects
from ordstat.errors import UnsupportedError
from ordstat.prediction.cross_validation import cross_validated_scores
from ordstat.report.summary import halves_to_save
from ordstat.storage.identifiers import identifiers_in
from ordstat.storage.probe import probe_of
from ordstat.storage.saved import Saved
from ordstat.system.fingerprint import fingerprint


def recorded(fit: FittedAnalysis, loaded: Saved | None) -> Saved:
    """`loaded` is the file that the fit came from, if any."""
    if loaded and not fit.training:
        return replace(loaded, specification=fit.specification, estimate=fit.estimate)
    analysis, specification = fit.training_or_sample.analysis, fit.specification
    frame = analysis.frame
    table = frame.data if fit.partitions else specification.table
    header = fit.partitions.partitions.empty if fit.partitions else table
    derived = list(frame.data.columns) if specification.transitions else []
    # A stored table has no note of its missing codes.
    missing_codes = frame.data.attrs.get("missing") or (loaded and loaded.missing_codes)
    saved = Saved(
        specification,
        replace(
            fit.estimate, calibration_leaks=fit.calibration_leaks, results=_results(fit)
        ),
        captured=_captured(analysis),
        columns=list(dict.fromkeys(map(str, [*header.columns, *derived]))),
        probe=probe_of(fit.fitted, frame),
        missing_codes=list(missing_codes or ()),
        is_tuned_by_cluster=np.array_equal(fit.tuning_groups, specification.cluster),
        imputed=imputed_in(frame.data),
        value_labels=value_labels(table),
        chains=analysis.chains,
    )
    return replace(
        saved, identifiers=identifiers_in(saved, frame.data if derived else table)
    )


def _results(fit: FittedAnalysis) -> StoredResults:
    description, scores = halves_to_save(fit)
    return StoredResults(
        fit.any_variance,
        fit.glance,
        fit.components(SAVED_ALPHA) if fit.fitted.formula.random else None,
        description,
        scores,
        cross_validated_scores(fit) if scores else None,
        fit.rows_key,
        fit.row_sums,
        ranges=fit.ranges,
        splines=spline_effects(fit),
        indicators=fit.indicators,
        curve_tests=curve_tests(fit),
    )


def _captured(analysis: Analysis) -> dict[str, Any]:
    """A file has one value for each name."""
    named, of_subset = analysis.variables
    for name in named.keys() & of_subset.keys():
        if fingerprint(named[name]) != fingerprint(of_subset[name]):
            raise UnsupportedError(
                f"This fit cannot be saved: {name} has one value in the formula and "
                "another in the subset. Write one of the values out."
            )
    return named | of_subset
