"""Journal layouts of models, and notes that speak to readers."""

import html
import re

import docx
import numpy as np
import pandas as pd
import pytest

import ordstat
from ordstat.models import Cumulative
from tests.gaps import TABLE_GAPS
from tests.support import (
    KINDS_OF_FIT,
    assert_same_table,
    fit_of_kind,
    flat,
    grouped,
    proportional_odds,
    said,
    tuberculosis,
    two_arms,
)

FOR_THE_ANALYST = re.compile(
    r"\w\(\)|\w=[\w\"\[ .]|ordstat\.|fit\.|[a-z]Warning|Error|"
    r"(^|[.;:] )(Use|Pass|Try|Drop|Merge|Check|Look|"
    r"Consider|Choose|Bin|Give|Plan|try|name a) |with caution"
)


@pytest.fixture(scope="module")
def fit():
    data = two_arms()
    data.attrs["labels"] = {"x": "Age", "g": "Region", "y": "Pain"}
    return ordstat.fit("y ~ arm + g + x", data)


def body(table):
    """The rows as printed, with a level indented."""
    lines = table.to_markdown().replace("&emsp;", "> ").splitlines()
    return [
        [cell.strip() for cell in line.split(" | ")]
        for line in (x[1:-1] for x in lines if x.startswith("|"))
    ]


def test_unadjusted_and_adjusted_stand_side_by_side():
    fit = tuberculosis()[0]
    alone = [fit.update(f". ~ {term}") for term in ("treat", "gender")]
    table = ordstat.table(
        {"Unadjusted": alone, "Adjusted": fit},
        layout="inline",
        keep=["treat", "gender"],
    )
    assert body(table)[2:] == [
        [
            "treat (1 against 0)",
            "5.43 (2.61–11.34)",
            "<0.001",
            "14.79 (6.18–35.43)",
            "<0.001",
        ],
        ["gender", "", "", "", ""],
        ["> F", "—", "", "—", ""],
        ["> M", "1.69 (0.85–3.34)", "0.132", "1.99 (0.95–4.15)", "0.069"],
        ["Observations", "107", "", "107", ""],
    ]
    assert "Adjusted: Also adjusted for condition and cavitation." in flat(table)
    assert "Unadjusted: Each variable's estimates are from a separate model." in flat(
        table
    )


def test_labels_come_from_the_file_unless_given_and_keep_sets_the_order(fit):
    table = ordstat.table(
        fit,
        layout="inline",
        keep=["x", "g[T.c]", "arm"],
        labels={"x": "Years", "g: c": "Coast"},
    )
    names = [
        "Years",
        "Region",
        "> a",
        "> Coast",
        "arm",
        "> control",
        "> drug",
        "Observations",
    ]
    assert [row[0] for row in body(table)[2:]] == names
    assert "Age" not in flat(ordstat.table(fit, scores=False))


def test_interactions_and_splines_have_headings(fit):
    larger = fit.update("y ~ ns(x, 2) + g * arm")
    names = [
        row[0]
        for row in body(
            ordstat.table(larger, layout="inline", keep=["arm:g", "x"], statistics=[])
        )[2:]
    ]
    assert names == [
        "Region × arm",
        "> b × drug",
        "> c × drug",
        "Age (spline)",
        "> 0.68 against -0.66",
        "> Overall test",
        "> Test of nonlinearity",
    ]


@pytest.mark.parametrize("kind", KINDS_OF_FIT)
@pytest.mark.parametrize("layout", ["inline", "rows"])
def test_every_layout_has_the_stacked_numbers_and_prints_them(kind, layout):
    fit, options = (
        fit_of_kind(kind),
        {"statistics": [], "thresholds": False, "keep": ["arm", "x", "g"]},
    )
    table = ordstat.table({"m": fit}, layout=layout, **options)
    frame = table.to_frame()
    assert_same_table(
        frame,
        ordstat.table({"m": fit}, **options).to_frame(),
        missing=TABLE_GAPS,
    )
    cells = [cell for row in body(table)[2:] for cell in row[1:] if "(" in cell]
    printed = sorted(
        [float(v) for v in re.findall(r"-?[\d.]+", cell)] for cell in cells
    )
    wanted = frame.dropna(subset="conf_low")[
        ["estimate", "conf_low", "conf_high"]
    ].to_numpy()
    assert len(printed) == len(wanted)
    assert all(
        np.isclose(row, printed, rtol=0, atol=0.00501).all(axis=1).any()
        for row in wanted
    )


def test_rows_are_named_after_their_outcomes(fit):
    fits = [fit, fit.update("n ~ ."), fit.update("n ~ arm")]
    table = ordstat.table(fits, layout="rows", keep="arm", statistics=["nobs", "aic"])
    header, _, *rows = body(table)
    assert header == [
        "Outcome",
        "N",
        "AIC",
        "arm: drug: OR (95% CI)",
        "arm: drug: p",
    ]
    assert [row[:3] for row in rows] == [
        [name, "240", f"{f.aic:.1f}"]
        for name, f in zip(["Pain", "n (2)", "n (3)"], fits, strict=True)
    ]
    assert "The reference is control for arm." in flat(table)
    assert "compared" not in flat(table)


def test_options_apply_to_the_inline_layout(fit):
    def rows(**options):
        return {
            row[0]: row[1]
            for row in body(ordstat.table(fit, layout="inline", **options))
        }

    b, error = fit.params["x"], fit.bse["x"]
    assert (
        rows(estimate="coefficient", uncertainty="std_error", stars=True)["Age"]
        == rf"{b:.2f}\*\*\* ({error:.2f})"
    )
    low, high = fit.conf_int(0.1, "profile").loc["1|2"]
    assert rows(thresholds=True, alpha=0.1, method="profile")[r"1 \| 2"].endswith(
        f"({low:.2f} to {high:.2f})"
    )
    assert "F1" in rows(scores=True)
    assert "F1" not in rows()
    assert list(rows(statistics=["rps", "bic"]))[-2:] == ["BIC", "RPS"]
    assert f"{np.exp(b):.4f} (" in ordstat.table(fit, layout="inline").to_text(digits=4)


def test_small_effects_keep_the_digits_that_show_them(fit):
    days = fit.update("y ~ I(365 * x)")
    assert re.fullmatch(
        r"1\.002\d \(1\.00\d\d–1\.00\d\d\)",
        body(ordstat.table(days, layout="inline"))[2][1],
    )


def test_random_effects_are_shown_unless_keep_leaves_them_out():
    mixed = fit_of_kind("mixed")
    assert "site: SD of Intercept" in flat(ordstat.table(mixed, layout="inline"))
    assert "SD of" not in flat(ordstat.table(mixed, layout="inline", keep="arm"))
    assert "SD of" in flat(ordstat.table(mixed, layout="rows", keep=["arm", "site"]))


def test_word_and_html_have_the_spanners_and_indents(fit, tmp_path):
    table = ordstat.table({"A & <b>": fit, "B": fit}, layout="inline")
    table.save(tmp_path / "table.docx")
    rows = docx.Document(tmp_path / "table.docx").tables[0].rows
    assert [cell.text for cell in rows[0].cells] == ["", "A & <b>", "A & <b>", "B", "B"]
    indents = {
        row.cells[0].text: row.cells[0].paragraphs[0].paragraph_format.left_indent
        for row in rows
    }
    assert indents["b"] > indents["Region"] == indents["Age"] == 0
    assert re.search(r'colspan="2".{0,200}A &amp; &lt;b&gt;', table.to_html())


def test_a_wide_table_is_cut_between_models(fit):
    table = ordstat.table({f"Model {i}": fit for i in range(5)}, layout="inline")
    headers = [
        line for line in str(table).splitlines() if line.startswith("Characteristic")
    ]
    assert len(headers) > 1
    assert all(line.endswith(" p") for line in headers)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layout": "wide"}, '"inline"'),
        ({"keep": "armm"}, 'mean "arm"'),
        ({"statistics": ["AIC"]}, 'mean "aic"'),
        ({"statistics": "rps", "scores": False}, "Drop one"),
    ],
)
def test_refusals(fit, options, message):
    with pytest.raises(ordstat.OrdstatError, match=message):
        ordstat.table(fit, **options)


def test_fits_that_share_a_column_may_not_share_a_term(fit):
    fits = {
        "Each with age": [
            fit.update("y ~ arm + x"),
            fit.update("y ~ g + x", two_arms(200)),
        ]
    }
    with pytest.raises(ordstat.OrdstatError, match=r"have x.*keep="):
        ordstat.table(fits)
    assert "Observations 200–240" in flat(
        ordstat.table(fits, layout="inline", keep=["arm", "g"])
    )


def troubled():
    """Results whose notes have advice for the analyst."""
    data = proportional_odds(200).eval("copy = 2 * x\ntop = y == 4")
    separated = ordstat.fit("y ~ x + copy + top", data)
    wild = ordstat.fit(
        "y ~ x",
        data.assign(x=data.x.where(data.index > 0, -999 * np.sign(data.y[0] - 2.5))),
    )
    spread = proportional_odds(900).assign(
        y=lambda d: d.y.where((d.g != "a") | (d.y % 3 == 1), 3 * (d.y > 2) + 1)
    )
    uneven = ordstat.fit("y ~ x + g", spread)
    few = ordstat.fit("y ~ x + (1 | id)", grouped(5, 30))
    clustered = ordstat.fit("y ~ x", data, cluster="g")
    yield from (each.summary() for each in (separated, wild, few, clustered))
    yield from (
        ordstat.table([separated, wild], layout=layout)
        for layout in ("stacked", "inline", "rows")
    )
    yield from (
        uneven.brant(),
        uneven.nominal_test(),
        uneven.scale_test(),
        separated.brant(),
    )
    yield ordstat.fit("y ~ x", data, Cumulative(max_iter=1)).summary()
    yield uneven.summary()
    yield uneven.update(nominal="~ g").summary()
    yield ordstat.fit("y ~ x", data, rule=ordstat.Coverage()).summary()
    yield ordstat.fit("z ~ x", proportional_odds(260)).summary()
    yield ordstat.evaluate(separated, scheme=ordstat.CrossValidation(3)).summary()
    yield ordstat.compare({"a": separated, "b": separated.update("y ~ x")}).summary()
    yield uneven.treatment_effects("g")


@pytest.mark.slow
def test_no_python_and_no_advice_reaches_a_paper(tmp_path):
    for result in said(lambda: list(troubled()))[0]:
        assert FOR_THE_ANALYST.search(flat(result)), result
        assert FOR_THE_ANALYST.search(
            html.unescape(re.sub("<.*?>", " ", result._repr_html_()))
        )
        result.save(tmp_path / "table.docx")
        notes = [
            paragraph.text
            for paragraph in docx.Document(tmp_path / "table.docx").paragraphs
        ]
        notes += html.unescape(re.sub("<.*?>", "", result.to_html())).splitlines()
        notes += re.findall(r"{\\footnotesize (.*)\\par}", result.to_latex())
        notes += result.to_markdown().splitlines()
        assert [note for note in notes if FOR_THE_ANALYST.search(note)] == []


def test_readers_are_still_told_what_went_wrong(tmp_path):
    data = proportional_odds(200).assign(
        ward=lambda d: np.where(d.y == 4, "St. Mary", "Other")
    )
    fit, _ = said(lambda: ordstat.fit("y ~ x + ward", data))
    fit.save(tmp_path / "model")
    for own in (fit, ordstat.load(tmp_path / "model")):
        results = own.summary(), ordstat.table(own, layout="inline")
        assert re.search(
            "There is separation.*St. Mary.*no finite estimate", results[0].to_html()
        )
        assert ">An effect shown as n/a has no finite estimate" in results[1].to_html()
        assert "[T." not in results[1].to_html()
        for result in results:
            assert "firth" in flat(result)
            assert "firth" not in result.to_html()


def test_many_outcomes_stand_unadjusted_beside_adjusted(fit):
    adjusted = [fit, fit.update("n ~ .")]
    crude = [each.update(". ~ arm") for each in adjusted]
    table = ordstat.table(
        {"Crude": crude[::-1], "Adjusted": adjusted}, layout="rows", keep="arm"
    )
    header, _, *rows = body(table)
    assert header[1::3] == ["Crude, arm: drug: N", "Adjusted, arm: drug: N"]
    assert [row[0] for row in rows] == ["n", "Pain"]
    for row, *fits in zip(rows[::-1], crude, adjusted, strict=True):
        assert [cell[:4] for cell in row[2::3]] == [
            f"{np.exp(f.params.iloc[0]):.2f}" for f in fits
        ]
    found = table.to_frame().set_index(["model", "outcome", "label"]).estimate
    assert found["Adjusted", "Pain", "arm: drug"] == pytest.approx(
        np.exp(fit.params.iloc[0])
    )
    assert "Adjusted: Also adjusted for Region and Age." in flat(table)


def test_the_notes_guard_against_misreading(fit):
    labels = {"4": "Unbearable", "n: 0": "No", "n: 1": "Yes"}
    data = two_arms().eval("n = 1 * (n > 1)")
    own = ordstat.fit("y ~ arm * n + I(x > 0)", data, cluster="site")
    text = flat(ordstat.table(own, layout="inline", labels=labels | {"x": "Age"}))
    for phrase in (
        "above 1 means higher ranks of y, towards Unbearable",
        "the estimates for arm hold where n is 0; those for n hold where arm is at its ref",
        "n (Yes against No)",
        "Age > 0 False —",
        "Clusters 24",
        "cluster-robust, over 24 clusters",
    ):
        assert phrase in text


def test_a_statistic_that_no_model_has_is_not_dropped_silently():
    fit = fit_of_kind("sampled")
    with pytest.warns(ordstat.OrdstatWarning, match='"aic", but no model'):
        ordstat.table(fit, layout="rows", statistics=["nobs", "aic"])


def test_intervals_move_to_a_second_line_before_a_table_is_cut(fit):
    text = ordstat.table(dict.fromkeys("ABC", fit), layout="inline").to_text(digits=3)
    assert text.count("Characteristic") == 1
    assert re.search(r"\n  drug +\d\.\d+ .*\n +\(\d\.\d+–\d\.\d+\) ", text)


@pytest.mark.parametrize("layout", ["stacked", "inline", "rows"])
def test_bands_from_pandas_print_as_bands(layout):
    data = two_arms().assign(band=lambda d: pd.cut(d.x, [-9, 0, 1, 9]))
    text = flat(
        ordstat.table(ordstat.fit("y ~ band", data), layout=layout, scores=False)
    )
    assert "(0, 1]" in text
    assert "(-9, 0]" in text
    assert "Interval(" not in text
