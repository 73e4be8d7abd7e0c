"""The forest plot of a table of models."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from ordstat.models.parameters import CONSTANTS
from ordstat.report.coefficients import PART_HEADINGS
from ordstat.report.estimates import interval_heading
from ordstat.report.journal.options import TableOptions
from ordstat.report.journal.selection import Record, printed_label
from ordstat.report.outcomes import noun_for


def plot_models(options: TableOptions, lines: Sequence[Record], ax: Any) -> Any:
    """Draw a mark for each model on each line. In the layout by rows, each outcome has a line."""
    from ordstat.report.plots.forests import plot_forest

    frame = pd.DataFrame(list(_points(options, lines)))
    if len(frame):
        frame["line"] = frame.groupby(["heading", "key"], sort=False).ngroup()
    measure, outcome = options.ratio or "Coefficient", options.outcome
    if outcome:
        fitted = next(options.fits())[1].fitted
        measure = f"Change in {noun_for(outcome, fitted, options.labels)}"
    if options.better == "lower" and (not outcome or outcome.is_latent):
        measure += " for lower ranks"
    label = f"{measure}, {interval_heading(options.alpha)}"
    return plot_forest(frame, label, bool(options.ratio), ax)


def _points(options: TableOptions, lines: Sequence[Record]) -> Iterator[Record]:
    effects = [
        line
        for line in lines
        if line["part"] not in (*CONSTANTS, "random") and not line["is_test"]
    ]
    terms = list(dict.fromkeys(line["key"][0] for line in effects))
    for line in sorted(effects, key=lambda line: terms.index(line["key"][0])):
        if options.layout != "rows":
            yield line | {
                "heading": PART_HEADINGS[line["part"]],
                "label": printed_label(line),
            }
        elif not line["is_reference"]:
            outcome = line.get("outcome", line["model"])
            model = line["model"] if "outcome" in line else ""
            heading = ": ".join(
                filter(None, (line["variable"], line["level"], line["section"]))
            )
            place = {"heading": heading, "label": outcome, "key": outcome}
            yield line | place | {"model": model}
