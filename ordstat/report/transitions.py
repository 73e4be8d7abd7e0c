"""What a summary and a journal's table say of a model of transitions."""

from collections.abc import Iterator

import numpy as np

from ordstat.errors import counted, listed
from ordstat.models.fitted_model import FittedModel
from ordstat.report.facts import Fact
from ordstat.rows.model_frame import ModelFrame
from ordstat.rows.transitions.frame import TransitionFrame


def transition_facts(frame: ModelFrame) -> Iterator[tuple[Fact]]:
    if not isinstance(frame, TransitionFrame):
        return
    schedule = frame.schedule
    steps = "at the visits that were due"
    if schedule.step is not None:
        steps = f"in steps of {schedule.step:.10g}"
    elif schedule.has_gap_term:
        steps = "with a term for the gap"
    parts = [
        f"{len(np.unique(frame.subjects)):,} of {schedule.transitions.subject}, from "
        f"{schedule.time} {frame.last_times.min():.10g} to {frame.times.max():.10g} {steps}"
    ]
    if frame.n_unfollowed:
        parts.append(f"{frame.n_unfollowed:,} more with only a baseline")
    if absorbing := listed(map(str, schedule.names_of(schedule.absorbing)), last="or"):
        parts.append(f"nobody leaves {absorbing}")
    if frame.n_missed:
        parts.append(f"{counted(frame.n_missed, 'missed visit')} summed over")
    yield (("Paths", "; ".join(parts)),)


def one_step_note(fitted: FittedModel) -> str:
    if fitted.schedule is None:
        return ""
    return (
        "This is a model of transitions, so its coefficients and scores are for one step from "
        "a given previous state."
    )
