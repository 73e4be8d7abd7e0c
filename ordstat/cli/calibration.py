"""What the calibrate command prints."""

from typing import Any

import pandas as pd

from ordstat.errors import silenced
from ordstat.interval_rules.referral import CalibratedReferral
from ordstat.prediction.drift import Drift
from ordstat.report.summary import UNCHECKED_CALIBRATION
from ordstat.results.fit import Fit
from ordstat.tables.table import Summary, Table


def report(
    calibrated: Fit, table: pd.DataFrame, options: dict[str, Any]
) -> tuple[Summary, dict[str, Any]]:
    """Describe the rule. For a referral, also show what other thresholds would do."""
    rule, note = calibrated.rule, calibrated.rule.note
    assert note
    notes = (
        [note]
        if calibrated._fit.estimate.is_calibration_checked
        else [note, UNCHECKED_CALIBRATION]
    )
    record: dict[str, Any] = {
        "rule": rule.label,
        "notes": [each.fact for each in notes],
    }
    tables: tuple[Table, ...] = ()
    if isinstance(rule, CalibratedReferral):
        with silenced():  # calibrating gave the warnings
            fit = calibrated._fit
            drift = Drift.of(fit, options["unseen"])
            curve = calibrated.referral_curve(
                drift.readable(fit.fitted.recipe, fit.spelt(table))[1],
                weights=options["weights"],
                random=options["random"],
            )
        record |= {
            "threshold": rule.threshold,
            "referred": rule.share,
            "curve": curve.to_frame(),
        }
        tables = (curve,)
    facts = (("Formula", calibrated.formula),), (("Rule", rule.label),)
    return Summary("Calibration", facts, tables, tuple(notes)), record
