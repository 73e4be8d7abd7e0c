"""With two, seven or eleven ranks, legends read in order and no names collide."""

import functools
import itertools

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import ordstat
from tests.support import proportional_odds

SCALES = {
    "two": ["No", "Yes"],
    "seven": list(range(1, 8)),
    "seven labels": [
        *("Strongly disagree", "Disagree", "Somewhat disagree"),
        *("Neither agree nor disagree", "Somewhat agree", "Agree", "Strongly agree"),
    ],
    "eleven": list(range(11)),
}
PLOTS = {
    "lines": lambda fit, data: fit.plot_effect("x"),
    "stacked": lambda fit, data: fit.plot_effect("g", by="side", kind="stacked"),
    "averages": lambda fit, data: fit.average_probabilities().plot(),
    "margins": lambda fit, data: fit.margins("x").plot(),
    "intervals": lambda fit, data: fit.plot_intervals(),
    "residuals": lambda fit, data: fit.plot_residuals(["g", "item"]),
    "check": lambda fit, data: fit.plot_check(),
    "shift": lambda fit, data: ordstat.plot_shift("y ~ g", data),
    "likert": lambda fit, data: ordstat.plot_likert(data, ["y", "item"], by="g"),
}
WITH_RANKS_IN_LEGEND = ("lines", "stacked", "shift", "likert")


@functools.cache
def fitted(scale):
    data = proportional_odds(400, len(SCALES[scale]))
    data["y"] = pd.Categorical.from_codes(data.y - 1, SCALES[scale], ordered=True)
    data["g"] = data.g.map({"a": "North", "b": "South East", "c": "West Midlands"})
    data = data.assign(item=data.y.array[::-1], side=data.z > 0)
    return ordstat.fit("y ~ x + g", data), data


def collide(first, second):
    boxes = [label.get_window_extent() for label in (first, second)]
    if first.get_rotation() % 90 == 0:
        return boxes[0].padded(-1).overlaps(boxes[1].padded(-1))
    lines = 1 + max(label.get_text().count("\n") for label in (first, second))
    points = (boxes[1].x1 - boxes[0].x1) * 72 / first.figure.dpi
    return (
        points * np.sin(np.radians(first.get_rotation()))
        < 0.9 * lines * first.get_size()
    )


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("plot", PLOTS)
def test_it_can_be_read(plot, scale):
    figure = np.ravel(PLOTS[plot](*fitted(scale)))[0].figure
    figure.draw_without_rendering()
    for ax in figure.axes:
        assert ax.get_window_extent().height > 0.4 * figure.dpi
        for ticks in (ax.get_xticklabels(), ax.get_yticklabels()):
            assert not any(itertools.starmap(collide, itertools.pairwise(ticks)))
    if plot in WITH_RANKS_IN_LEGEND:
        (legend,) = figure.legends
        assert legend.get_window_extent().width <= figure.bbox.width
        boxes = {
            text.get_text(): text.get_window_extent() for text in legend.get_texts()
        }
        as_read = sorted(
            boxes, key=lambda name: (-round(boxes[name].y0 / 8), boxes[name].x0)
        )
        assert as_read == list(map(str, SCALES[scale]))
    pyplot.close("all")
