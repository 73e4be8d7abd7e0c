"""The one loop over a scheme's splits."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from ordstat.errors import OrdstatError
from ordstat.resampling.parts import Part, Split
from ordstat.resampling.progress import with_progress
from ordstat.resampling.schemes import Cases, Scheme

Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class Record(Generic[Outcome]):
    """What happened in one split: an outcome, or why there is none."""

    repeat: int
    fold: int
    test: Part
    n_train: float
    outcome: Outcome | None
    failure: str = ""


def run_splits(
    scheme: Scheme, cases: Cases, assess: Callable[[Split], Outcome]
) -> list[Record[Outcome]]:
    records = []
    for round_ in with_progress(
        scheme.rounds(cases), scheme.n_rounds(cases), "Fitting"
    ):
        for split in round_.splits:
            outcome, failure = None, ""
            try:
                outcome = assess(split)
            except OrdstatError as error:
                failure = str(error)
            records.append(
                Record(
                    round_.repeat,
                    round_.fold,
                    split.test,
                    split.train.size,
                    outcome,
                    failure,
                )
            )
    return records
