"""What the results of ``evaluate`` and ``assess`` have in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ordstat.arrays import Floats
from ordstat.decision.intervals import TIE_TOLERANCE
from ordstat.errors import OrdstatWarning, UnsupportedError, counted, warn
from ordstat.options import check_count
from ordstat.resampling.cases import Cases
from ordstat.resampling.loop import Study, run_studies
from ordstat.resampling.parts import Part
from ordstat.resampling.permutation import Permutable, shuffled_studies
from ordstat.resampling.schemes import Scheme
from ordstat.resampling.tuning import Choice, Settings
from ordstat.results.reports.scheme import has_tested_model
from ordstat.results.run import Run


@dataclass(frozen=True)
class PermutationResult:
    """The outcome of a permutation test.

    Attributes
    ----------
    statistic : float
        The score on the real response.
    pvalue : float
        The share of scores at least as good, counting the real one among them.
    method : str
    null_scores : array
        The score on each shuffled response.
    """

    statistic: float
    pvalue: float
    method: str
    null_scores: Floats = field(repr=False)


class Validated(ABC):
    def __init__(
        self,
        procedure: Permutable[Any],
        scheme: Scheme,
        cases: Cases,
        n_jobs: int | None,
        checkpoint: str | Path | None,
    ) -> None:
        self._procedure, self._cases = procedure, cases
        study = Study(procedure, scheme, cases)
        (records,) = run_studies(
            [study], scheme.n_rounds(cases), n_jobs=n_jobs, checkpoint=checkpoint
        )
        self._run = Run(records, scheme, cases.groups)
        self._run.announce_failures()

    @abstractmethod
    def _settings(self, choice: Choice) -> Settings: ...

    @property
    def scheme(self) -> Scheme:
        return self._run.scheme

    @property
    def scores(self) -> pd.DataFrame:
        """One row a split. Where the fit failed, ``error`` says why."""
        return self._run.frame()

    @property
    def hyperparameters(self) -> pd.DataFrame:
        """One row a split, with the settings that it was fitted with."""
        rows = (
            {
                "repeat": r.repeat,
                "fold": r.fold,
                **(self._settings(r.choice) if r.choice else {}),
            }
            for r in self._run.records
        )
        return pd.DataFrame(rows).rename_axis("split")

    def _chosen(self) -> list[Settings]:
        return [self._settings(r.choice) for r in self._run.done if r.choice]

    def _tested(self) -> tuple[Choice, Part]:
        """What the one tested model was fitted with, and to."""
        if not has_tested_model(self._run):
            raise UnsupportedError(
                "Each split fitted its own model, so none is the tested one. Use Holdout() "
                "without repeats, or fit to all rows and report the procedure's score."
            )
        (round_,), (record,) = self.scheme.rounds(self._cases), self._run.records
        assert record.choice is not None
        return record.choice, round_.splits[0].train

    def _permutation_test(
        self,
        metric: str,
        sign: int,
        permutations: int,
        seed: int,
        n_jobs: int | None,
        checkpoint: str | Path | None,
    ) -> PermutationResult:
        check_count("permutations", permutations, least=1)
        check_count("seed", seed, least=0)
        studies, how = shuffled_studies(
            self._procedure, self.scheme, self._cases, permutations, seed
        )
        n_rounds = permutations * self.scheme.n_rounds(self._cases)
        runs = [
            Run(r, self.scheme)
            for r in run_studies(
                studies, n_rounds, n_jobs=n_jobs, checkpoint=checkpoint
            )
        ]
        if troubled := [note for run in runs if (note := run.failure_note())]:
            warn(
                OrdstatWarning(
                    f"Splits failed in {counted(len(troubled), 'permutation')}; one with no "
                    f"score counts against significance. In the first: {troubled[0]}"
                )
            )
        observed = self._run.mean(metric)
        null = np.array([run.mean(metric) for run in runs])
        worse = int((sign * null < sign * observed - TIE_TOLERANCE).sum())
        method = (
            f"{metric} against {counted(permutations, 'shuffle')} of the response {how}"
        )
        return PermutationResult(
            observed, (permutations + 1 - worse) / (permutations + 1), method, null
        )
