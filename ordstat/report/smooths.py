"""The table of smooth curves, and what a paper's table says of them."""

from collections.abc import Iterator
from dataclasses import replace

from ordstat.analysis.fitted_analysis import FittedAnalysis
from ordstat.effects.smooths import curve_tests
from ordstat.errors import UnsupportedError
from ordstat.formula.coding import Coding
from ordstat.formula.smooth_terms import is_smooth
from ordstat.formula.smooths import Smooth
from ordstat.models.fitted_model import FittedModel
from ordstat.models.parametric import Parametric
from ordstat.report.coefficient_names import column_label, columns_of_terms
from ordstat.report.labels import Labels
from ordstat.report.term_tests import joint_table
from ordstat.tables.cells import Number
from ordstat.tables.table import Table

_MEANING = (
    "The marginal likelihood chose each curve's effective degrees of freedom (edf), and 1 is "
    "a straight line. Wald's test of a flat curve leaves out the bends that are smoothed away."
)


def smooth_table(fit: FittedAnalysis, labels: Labels | None) -> Table:
    fitted = fit.fitted
    if not fitted.recipe.curves:
        raise UnsupportedError(
            f"{fitted.formula.text} has no smooth. Write one as s(x) in the formula."
        )
    tests, edf = curve_tests(fit), _edf(fitted)
    names = list(_names(fitted, labels) if labels else fitted.recipe.curves)
    notes = fit.variance.reference.notes
    table = joint_table(
        "Smooth terms",
        zip(names, tests, strict=True),
        [_MEANING, notes.why_withheld or notes.joint],
    )
    frame = table.to_frame().assign(term=list(fitted.recipe.curves))
    frame.insert(1, "edf", edf)
    rows = (
        (name, Number(each, fewer=1), *cells)
        for (name, *cells), each in zip(table.rows, edf, strict=True)
    )
    header = "Curve", "edf", *table.header[1:]
    return replace(table, header=header, rows=tuple(rows), data=frame)


def _edf(fitted: FittedModel) -> list[float]:
    assert isinstance(fitted.predictor, Parametric)
    smoothing = fitted.predictor.smoothing
    return smoothing.edf.tolist() if smoothing else [1.0] * len(fitted.recipe.curves)


def _names(fitted: FittedModel, labels: Labels) -> Iterator[str]:
    columns = list(columns_of_terms(fitted.recipe.codings["location"]))
    for line, *_ in fitted.recipe.curves.values():
        pieces = [
            (Coding(each.variable.children[1], [""]), "")
            if is_smooth(each.variable)
            else (each, suffix)
            for each, suffix in columns[line]
        ]
        yield column_label(labels, pieces)


def edf_note(labels: Labels, fitted: FittedModel) -> str:
    if not fitted.recipe.curves:
        return ""
    pairs = zip(_names(fitted, labels), _edf(fitted), strict=True)
    sizes = "; ".join(f"{edf:.1f} for {name}" for name, edf in pairs)
    note = f"The marginal likelihood chose the effective degrees of freedom: {sizes}."
    transforms = fitted.recipe.memory.transforms.values()
    if any(isinstance(each, Smooth) and each.levels for each in transforms):
        note += " An ordered factor's contrast is of its extremes."
    nodes = fitted.formula.variables
    if any(
        n != s and n.columns == s.columns for s in fitted.formula.smooths for n in nodes
    ):
        note += (
            " A curve whose variable is in another term too has no contrast of its own."
        )
    return note
