import numpy as np
import pytest
from matplotlib import pyplot

import ordstat
from tests.support import assert_close, two_arms


@pytest.fixture
def fit(data):
    yield ordstat.fit("y ~ x + g", data).robust()
    pyplot.close("all")


def test_effect_lines_are_the_average_probabilities(fit):
    line = fit.plot_effect("x").lines[0]
    expected = fit.average_probabilities(at={"x": line.get_xdata()}).to_frame()
    assert_close(line.get_ydata(), expected.estimate[::4])


def test_stacked_panels_fill_the_axis(fit):
    axes = fit.plot_effect("g", at={"x": [0, 1]}, kind="stacked")
    assert [ax.get_title() for ax in axes] == ["x = 0", "x = 1"]
    assert sum(bar.get_height() for bar in axes[0].patches) == pytest.approx(3)
    with pytest.raises(ordstat.OrdstatError, match="3 panels"):
        fit.plot_effect("x", by="g", ax=axes)


def test_the_forest_draws_the_robust_intervals(fit):
    ax = fit.plot_forest(labels={"g": "$ group $"})
    ax.figure.canvas.draw()
    assert ax.get_xscale() == "log"
    assert_close(
        ax.collections[0].get_segments()[0][:, 0], np.exp(fit.conf_int().loc["x"])
    )


def test_the_check_draws_each_binary_fit(fit):
    axes = fit.plot_proportional_odds()
    binary = [fit.update(f"I(y > {cut}) ~ x + g").params["x"] for cut in (1, 2, 3)]
    assert len(axes) == 3
    assert_close(axes[0].lines[-1].get_ydata(), binary)


def test_residual_panels(fit):
    axes = fit.plot_residuals(["z", "g"])
    assert [ax.get_xlabel() for ax in axes] == [
        "Expected quantile",
        "Linear predictor",
        "z",
        "g",
    ]
    assert_close(
        axes[0].lines[1].get_ydata().mean(), fit.residuals("surrogate").mean(), atol=0.2
    )


def test_a_single_outcome_draws_the_groups_in_one_panel(fit):
    ax = fit.plot_effect("x", by="g", outcome="mean")
    at = {"x": ax.lines[0].get_xdata()}
    expected = fit.average_probabilities(at=at, by="g", outcome="mean").to_frame()
    assert [line.get_label() for line in ax.lines] == ["a", "b", "c"]
    assert_close(ax.lines[1].get_ydata(), expected.estimate[expected.g == "b"])
    assert ax.get_ylabel() == "Mean rank of y"
    with pytest.raises(ordstat.OrdstatError, match="can be stacked"):
        fit.plot_effect("x", outcome="mean", kind="stacked")


@pytest.mark.parametrize(
    ("table_of", "column"),
    [
        (lambda fit: fit.margins(), "estimate"),
        (lambda fit: fit.contrasts("g", at={"x": [0, 1]}, at_least=3), "estimate"),
        (lambda fit: fit.contrasts("g", pairs="all"), "odds_ratio"),
        (lambda fit: fit.wald_test("x = 1"), "estimate"),
        (lambda fit: fit.treatment_effects("g", at_least=3), "estimate"),
    ],
)
def test_a_table_of_effects_draws_its_own_estimates(fit, table_of, column):
    table = table_of(fit)
    drawn = np.concatenate([ax.lines[1].get_xdata() for ax in np.ravel(table.plot())])
    assert_close(np.sort(drawn[~np.isnan(drawn)]), np.sort(table.to_frame()[column]))


def test_a_table_of_averages_is_drawn_along_its_first_column(fit):
    table = fit.average_probabilities(at={"x": [0, 1, 2]}, by="g", at_least=3)
    ax = table.plot()
    assert (ax.get_xlabel(), ax.get_ylabel()) == (
        "x",
        "Probability of rank 3 or higher",
    )
    assert_close(ax.lines[0].get_ydata(), table.to_frame().estimate[::3])


def test_a_curve_has_more_points_where_a_skewed_column_is_crowded():
    data = two_arms().assign(x=lambda d: np.exp(1.5 * d.x))
    ax = np.ravel(ordstat.fit("y ~ log(x)", data).plot_effect("x", outcome="mean"))[0]
    x = ax.lines[0].get_xdata()
    assert np.diff(x)[0] == pytest.approx(np.diff(x)[-1] / 4)
    assert_close(x[[0, -1]], [data.x.min(), data.x.max()])
    pyplot.close("all")
