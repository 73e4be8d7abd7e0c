import io
import subprocess
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import ordstat
from ordstat.models import Cumulative
from tests.support import assert_close, proportional_odds

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def drawn():
    yield
    for number in pyplot.get_fignums():
        pyplot.figure(number).savefig(io.BytesIO())
    pyplot.close("all")


def test_importing_ordstat_loads_nothing_heavy():
    check = (
        "import sys, ordstat; print({'matplotlib', 'docx', 'dask', 'sklearn'} & "
        "set(sys.modules))"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", check], text=True).strip()
        == "set()"
    )


def test_intervals_against_true_ranks():
    data = proportional_odds()
    fit = ordstat.fit("y ~ x + z", data)
    ax, predicted = fit.plot_intervals(data), fit.predict()
    bars = {(bar.get_x() + 1.5, bar.get_width()) for bar in ax.patches}
    assert bars == set(zip(predicted.lower, predicted.n_ranks, strict=True))
    assert sum(int(label.get_text()) for label in ax.get_yticklabels()) == 300
    assert "apparent" in ax.get_title()


def test_calibration_lies_on_the_diagonal_only_for_a_right_model():
    data, test = proportional_odds(3000), proportional_odds(8000, seed=1)
    gaps = []
    for penalty in (0, 2000):
        ax = ordstat.fit(
            "y ~ x + z + u", data, Cumulative(penalty=penalty)
        ).plot_calibration(test)
        gaps.append(max(abs(np.diff(line.get_xydata())).max() for line in ax.lines))
    assert gaps[0] < 0.06 < 0.15 < gaps[1]


def test_the_calibration_of_a_skewed_outcome_is_shown_where_its_rows_are():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1500)
    data = pd.DataFrame(
        {"x": x, "y": np.exp(2 + 0.5 * (x + rng.logistic(size=1500))).round()}
    )
    ax = ordstat.fit("y ~ x", data, levels=sorted(set(data.y))).plot_calibration(data)
    shares = [
        np.mean(line.get_ydata()) for line in ax.lines if len(line.get_ydata()) > 2
    ]
    sevenths = np.quantile(data.y, np.arange(1, 7) / 7)
    assert_close(shares, [(data.y <= each).mean() for each in sevenths], atol=0.01)
