"""A fit's effects as odds ratios or coefficients, for a table or a forest plot."""

from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from ordstat.arrays import Floats
from ordstat.errors import UnsupportedError
from ordstat.options import check_choice
from ordstat.results.estimates import Estimates
from ordstat.results.reports.labels import Labels

EstimateKind: TypeAlias = Literal["odds_ratio", "coefficient"]
PART_HEADINGS = {
    "location": "",
    "nominal": "Nominal effects",
    "scale": "Scale effects (logarithms)",
    "threshold": "Thresholds",
}


def as_odds_ratios(asked: EstimateKind | None, fits: list[Estimates]) -> bool:
    """By default, wherever every model has them."""
    lacking = [each for each in fits if not each.coefficients.are_log_odds]
    if asked is None:
        return not lacking
    check_choice("estimate", asked, ("odds_ratio", "coefficient"))
    if asked == "odds_ratio" and lacking:
        raise UnsupportedError(
            f"{lacking[0].trained.specification.title} has no odds ratios. Only the logit "
            'link without scale effects and the mord models do: pass estimate="coefficient".'
        )
    return asked == "odds_ratio"


def labelled_estimates(
    estimates: Estimates, ends: Floats, labels: Labels, as_odds: bool
) -> pd.DataFrame:
    """One row a line. Where ``is_ratio``, the numbers are log odds of a higher rank."""
    test, rows = estimates.printable(), []
    for line in labels.lines(estimates.trained):
        is_ratio, place = as_odds and line.part != "threshold", line.place
        row = {
            "part": line.part,
            "key": line.key,
            "label": line.label,
            "is_ratio": is_ratio,
        }
        row["is_reference"] = place is None
        if place is None:
            numbers = [0.0, *[np.nan] * 4]
        else:
            sign = -1 if is_ratio and line.part == "nominal" else 1
            row["term"] = estimates.parameters[place].name
            numbers = [
                sign * test.estimate[place],
                test.std_error[place],
                test.p_value[place],
                *sorted(sign * ends[place]),
            ]
        rows.append(
            row
            | dict(
                zip(
                    ("estimate", "std_error", "p_value", "conf_low", "conf_high"),
                    numbers,
                    strict=True,
                )
            )
        )
    return pd.DataFrame(rows)
