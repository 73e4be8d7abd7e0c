"""What a summary says about its scheme and the hyper-parameters chosen under it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ordstat.errors import counted, shown
from ordstat.prediction.run import Run
from ordstat.report.facts import Fact, ranks_fact, rows_fact
from ordstat.resampling.schemes import CrossTesting, CrossValidation
from ordstat.resampling.tuning import Settings
from ordstat.rows.model_frame import ModelFrame
from ordstat.rows.rows import Weights
from ordstat.tables.cells import Number
from ordstat.tables.table import Table

_MOST_CHOICES_SHOWN = 8


def scheme_fact(run: Run, is_tuned: bool) -> Fact:
    scheme = run.scheme
    name = scheme.name(is_tuned)
    details = [name[0].upper() + name[1:]]
    if scheme.repeats > 1:
        details.append(f"repeated {scheme.repeats:,} times")
    if isinstance(scheme.groups, str):
        details.append(f"grouped by {scheme.groups}")
    elif scheme.groups is False:
        details.append("with any clusters cut")
    elif run.groups is not None:
        details.append("grouped")
    n_train = round(np.mean([record.n_train for record in run.records]))
    n_test = round(np.mean([record.n_test for record in run.records]))
    about = "" if run.is_single else "about "
    sizes = (
        f"{counted(len(run.records), 'split')} of {about}{n_train:,} training and "
        f"{n_test:,} test rows"
    )
    return "Scheme", f"{', '.join(details)}: {sizes}"


def data_facts(
    frame: ModelFrame, run: Run, is_tuned: bool, question: str
) -> tuple[tuple[Fact], ...]:
    """Describe the ranks, the rows, the scheme and any question, on one line each."""
    facts = [
        ranks_fact(frame.levels.names),
        rows_fact(frame.counts),
        scheme_fact(run, is_tuned),
    ]
    if question:
        facts.append(("Question", f"How well the model predicts {question}"))
    return tuple((fact,) for fact in facts)


def measured_on(run: Run) -> str:
    """Start a sentence on where the scored rows came from."""
    return f"{'Measured on' if run.is_single else 'The figures are'} {run.heading}"


def clusters_note(weighting: Weights) -> Iterator[str]:
    if weighting.cluster is not None:
        yield f"The intervals allow for {counted(weighting.n_units, 'cluster')}."


def has_tested_model(run: Run) -> bool:
    return run.is_single and not isinstance(run.scheme, CrossTesting)


def reportable_table(run: Run, is_tuned: bool) -> Table:
    """Tabulate what may be reported under the scheme, after Korjus et al. (2016)."""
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
    parts = (f"{name} = {setting_text(value)}" for name, value in settings.items())
    return ", ".join(parts) or "the defaults"


def choices_table(chosen: Sequence[Settings]) -> Iterator[Table]:
    counts = Counter(map(settings_text, chosen)).most_common()
    lines, others = counts[:_MOST_CHOICES_SHOWN], counts[_MOST_CHOICES_SHOWN:]
    if others:
        lines.append((counted(len(others), "other"), sum(n for _, n in others)))
    if any(chosen):
        rows = tuple((text, Number(n, "count")) for text, n in lines)
        yield Table(("Hyper-parameters chosen", "Splits"), rows)


def correction_name(run: Run) -> str:
    name = "Nadeau and Bengio's corrected t test over the splits"
    if run.scheme.tests_overlap:
        name += ", on jackknife pseudo-values as the test sets overlap"
    return name


def score_interval_note(run: Run) -> str:
    if run.is_single:
        return f"The t interval is over the test {run.test_units}, for the model as fitted."
    is_pooled = run.scheme.is_pooled
    mean = "pooled over the test rows" if is_pooled else "means over the splits"
    return f"Scores are {mean}. Intervals are from {correction_name(run)}."
