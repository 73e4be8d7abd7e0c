"""What a summary says about its scheme and the hyper-parameters chosen under it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ordstat.errors import counted, shown
from ordstat.resampling.schemes import CrossTesting, CrossValidation
from ordstat.resampling.tuning import Settings
from ordstat.results.reports.model import Fact
from ordstat.results.run import Run
from ordstat.tables.cells import Cell, Number
from ordstat.tables.table import Table

_MOST_CHOICES_SHOWN = 8


def scheme_fact(run: Run, is_tuned: bool) -> Fact:
    scheme = run.scheme
    name = scheme.name(is_tuned)
    details = [name[0].upper() + name[1:]]
    if scheme.repeats > 1:
        details.append(f"repeated {scheme.repeats:,} times")
    if scheme.groups is not None:
        details.append(
            f"grouped by {scheme.groups}"
            if isinstance(scheme.groups, str)
            else "grouped"
        )
    n_train, n_test = (
        round(np.mean([getattr(r, n) for r in run.records]))
        for n in ("n_train", "n_test")
    )
    about = "" if run.is_single else "about "
    sizes = (
        f"{counted(len(run.records), 'split')} of {about}{n_train:,} training and "
        f"{n_test:,} test rows"
    )
    return "Scheme", f"{', '.join(details)}: {sizes}"


def has_tested_model(run: Run) -> bool:
    return run.is_single and not isinstance(run.scheme, CrossTesting)


def entitlement(run: Run, is_tuned: bool) -> Table:
    """What may be reported, after Korjus et al. (2016)."""
    if not is_tuned:
        settings = "Yes: they were fixed beforehand"
    elif run.scheme.tunes_once or run.is_single:
        settings = "Yes: chosen once, without the test rows"
    else:
        each = "fold" if isinstance(run.scheme, CrossValidation) else "repeat"
        settings = f"No: each {each} chose its own"
    if has_tested_model(run):
        score = "Yes: of the tested model"
        model = "Yes: the one fitted to the training rows"
    else:
        score, model = "Yes: of the procedure", "No: each split fitted its own"
    rows = ("A score", score), ("Hyper-parameters", settings), ("A tested model", model)
    return Table(("You may report", "Under this scheme"), rows)


def setting_text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    title = getattr(value, "title", None)
    return value if isinstance(value, str) else title or " ".join(shown(value).split())


def settings_text(settings: Settings) -> str:
    return (
        ", ".join(f"{name} = {setting_text(value)}" for name, value in settings.items())
        or "the defaults"
    )


def choices_table(chosen: Sequence[Settings]) -> Iterator[Table]:
    counts = Counter(map(settings_text, chosen)).most_common()
    rows: list[tuple[Cell, ...]] = [
        (text, Number(n, "count")) for text, n in counts[:_MOST_CHOICES_SHOWN]
    ]
    if others := counts[_MOST_CHOICES_SHOWN:]:
        rows.append(
            (counted(len(others), "other"), Number(sum(n for _, n in others), "count"))
        )
    if any(chosen):
        yield Table(("Hyper-parameters chosen", "Splits"), tuple(rows))


def correction_name(run: Run) -> str:
    jackknife = (
        ", on jackknife pseudo-values as the test sets overlap"
        * run.scheme.tests_overlap
    )
    return f"Nadeau and Bengio's corrected t test over the splits{jackknife}"


def interval_note(run: Run) -> str:
    if run.is_single:
        units = "rows" if run.groups is None else "groups"
        return f"The t interval is over the test {units}, for the model as fitted."
    mean = (
        "pooled over the test rows" if run.scheme.is_pooled else "means over the splits"
    )
    return f"Scores are {mean}. Intervals are from {correction_name(run)}."
