"""The one fold loop: tune, fit and test in each round, in parallel and resumably."""

import functools
import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

from joblib import Parallel, delayed
from threadpoolctl import ThreadpoolController

from ordstat.errors import OptionError, OrdstatError
from ordstat.resampling.cases import Cases
from ordstat.resampling.checkpoint import Checkpoint
from ordstat.resampling.fingerprint import fingerprint
from ordstat.resampling.parts import Split
from ordstat.resampling.progress import with_progress
from ordstat.resampling.schemes import Round, Scheme
from ordstat.resampling.tuning import Choice, attempt

Outcome = TypeVar("Outcome", covariant=True)
_LOCK = threading.Lock()
_LIMITS: list[Any] = []


class Procedure(Protocol[Outcome]):
    """A learner with its data. It sees rows only through the splits it is handed."""

    @property
    def is_tuned(self) -> bool: ...

    def choose(self, splits: Sequence[Split]) -> Choice: ...

    def assess(self, choice: Choice, split: Split) -> Outcome: ...

    def identity(self) -> object:
        """All that its results depend on, apart from the splits."""


@dataclass(frozen=True)
class Record(Generic[Outcome]):
    """What happened in one split: an outcome, or why there is none."""

    repeat: int
    fold: int
    n_train: float
    n_test: float
    choice: Choice | None
    outcome: Outcome | None
    failure: str


@dataclass(frozen=True)
class Study(Generic[Outcome]):
    procedure: Procedure[Outcome]
    scheme: Scheme
    cases: Cases


@dataclass(frozen=True)
class _Job(Generic[Outcome]):
    # One opaque object, so that Dask sends it with the task. Arrays would be
    # scattered to a worker instead, and be lost with it.
    place: tuple[int, int]
    key: str
    procedure: Procedure[Outcome]
    round: Round
    inner: list[Split] | None


def run_studies(
    studies: Iterable[Study[Outcome]],
    n_rounds: int,
    *,
    n_jobs: int | None = None,
    checkpoint: str | Path | None = None,
) -> list[list[Record[Outcome]]]:
    """Each study's records, in its scheme's order. `n_rounds` sizes the progress bar."""
    if n_jobs is not None and (type(n_jobs) is not int or n_jobs == 0):
        raise OptionError(
            f"n_jobs must be a number of workers, or -1 for all, not {n_jobs!r}."
        )
    store = None if checkpoint is None else Checkpoint(checkpoint)
    parallel = Parallel(n_jobs, return_as="generator_unordered")
    finished: dict[tuple[int, int], list[Record[Outcome]]] = {}
    try:
        results = parallel(_jobs(studies, store))
        for place, key, records in with_progress(results, n_rounds, "Fitting"):
            finished[place] = records
            # A failure may be passing, such as a lack of memory, so it is tried again.
            if (
                store
                and key
                and not any(
                    r.failure or (r.choice and r.choice.problem) for r in records
                )
            ):
                store.save(key, records)
    except BrokenExecutor as error:
        raise OrdstatError(
            "A worker process died, perhaps for lack of memory. Lower n_jobs, and pass "
            "checkpoint= to keep the splits that finish."
        ) from error
    by_study: dict[int, list[Record[Outcome]]] = {}
    for place in sorted(finished):
        by_study.setdefault(place[0], []).extend(finished[place])
    return list(by_study.values())


def _jobs(studies: Iterable[Study[Outcome]], store: Checkpoint | None) -> Iterator[Any]:
    for number, study in enumerate(studies):
        procedure = study.procedure
        identity = store and fingerprint(procedure.identity())
        for place, round_ in enumerate(study.scheme.rounds(study.cases)):
            inner = (
                study.scheme.inner_splits(study.cases, round_)
                if procedure.is_tuned
                else None
            )
            key = fingerprint((identity, round_, inner)) if store else ""
            if saved := store.load(key) if store else None:
                yield delayed(_finished)((number, place), saved)
            else:
                yield delayed(_run)(
                    _Job((number, place), key, procedure, round_, inner)
                )


def _finished(place: tuple[int, int], records: Any) -> tuple[tuple[int, int], str, Any]:
    return place, "", records


@functools.cache
def _thread_pools() -> Any:
    return ThreadpoolController()


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, so the last of several threads lifts it."""
    with _LOCK:
        _LIMITS.append(
            None if _LIMITS else _thread_pools().limit(limits=1, user_api="blas")
        )
    try:
        yield
    finally:
        with _LOCK:
            if limit := _LIMITS.pop():
                limit.restore_original_limits()


def _run(job: _Job[Outcome]) -> tuple[tuple[int, int], str, list[Record[Outcome]]]:
    # One BLAS thread a fit: workers do not compete, and their number changes no digit.
    with _one_blas_thread():
        return job.place, job.key, list(_records(job))


def _records(job: _Job[Outcome]) -> Iterator[Record[Outcome]]:
    procedure, round_ = job.procedure, job.round
    choice, failure = (
        attempt(procedure.choose, job.inner) if job.inner else (Choice(), "")
    )
    for fold, split in enumerate(round_.splits, start=round_.first_fold):
        outcome, why = (
            attempt(procedure.assess, choice, split) if choice else (None, failure)
        )
        yield Record(
            round_.repeat, fold, split.train.size, split.test.size, choice, outcome, why
        )
