"""Recall and size over a range of beta, from posteriors that are already there."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ordstat.decision.rules import FBeta
from ordstat.errors import OptionError
from ordstat.results.run import Run

_BETAS = (0.25, 0.5, 0.75, 1, 1.25, 1.5, 2, 2.5, 3, 4)


def recall_and_size(runs: Mapping[str, Run], betas: Any) -> pd.DataFrame:
    betas = _BETAS if betas is None else betas
    if np.ndim(betas) != 1 or not len(betas):
        raise OptionError("betas must be a list of numbers, such as [0.5, 1, 2].")
    rules = [FBeta(beta) for beta in betas]
    rows = []
    for name, run in runs.items():
        for rule in rules:
            ruled = run.with_rule(rule)
            rows.append(
                (name, rule.beta, ruled.mean("mean_size"), ruled.mean("recall"))
            )
    return pd.DataFrame(rows, columns=["model", "beta", "mean_size", "recall"])
