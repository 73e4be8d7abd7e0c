"""Each format is read back by the program that users would open it in."""

import csv
import html
import json
import os
import re
import shutil
import subprocess

import docx
import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

import ordstat
from ordstat.tables.cells import Number, Span
from ordstat.tables.latex import beyond_pdflatex, escaped
from ordstat.tables.table import Table
from tests.support import flat, proportional_odds

NAMES = [
    *(
        "R&D_50%",
        "a|b",
        "<b>",
        "=1+1",
        "$x$ and $y$",
        r"\input{x}",
        "*a* _b_ `c`",
        "[a](b)",
    ),
    *(
        "-5--6",
        "@cite #1 ~2 ^",
        "&amp; Zoë",
        "</td><script>document.title='x'</script>",
    ),
]
AWKWARD = Table(
    ("=name|", "<i>Estimate", "95% CI"),
    tuple(
        (
            name,
            Number(10.0 ** (i % 3) * (-1) ** i, bold=i == 2, mark="†" * (i == 1)),
            Span.of(-1, 2),
        )
        for i, name in enumerate(NAMES)
    ),
    title="Costs_1 & <b>",
    notes=("1. 5% of $ <u>",),
)


def program(*names):
    """CI installs these programs, so there a missing one is a failure."""
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        stop = pytest.fail if os.environ.get("ORDSTAT_RENDER_TESTS") else pytest.skip
        stop(f"{names[0]} is not installed")
    return path


@pytest.fixture(scope="module")
def documents():
    data = proportional_odds(400, 70).rename(
        columns={"x": "R&D_50% " * 9, "z": "β ≥ 2"}
    )
    fit = ordstat.fit("y ~ .", data)
    rivals = {"R&D_50%": fit, "<b>": fit.update("y ~ u"), "=1+1": fit.update("y ~ g")}
    tasks = {
        ("a|b", name): ("y ~ x", proportional_odds(60, 3, i))
        for i, name in enumerate(NAMES)
    }
    learners = {
        f"a long name {i}": ordstat.models.Cumulative(penalty=i + 1) for i in range(8)
    }
    return [
        AWKWARD,
        fit.summary(),
        ordstat.table(rivals, layout="inline", thresholds=True),
        ordstat.table(rivals, layout="rows"),
        ordstat.describe(
            data, by="g", labels=dict(zip("abc", NAMES[::4], strict=True))
        ),
        fit.treatment_effects("g", at_least=9, labels={"a": NAMES[0], "b": NAMES[4]}),
        ordstat.compare(rivals).summary(),
        ordstat.evaluate(fit).summary(),
        ordstat.benchmark(tasks, learners, scheme=ordstat.Holdout(repeats=3)).summary(
            "f1"
        ),
    ]


def test_text_aligns_decimal_points_within_88_columns(documents):
    lines = [line for line in str(AWKWARD).splitlines() if "[-1.000" in line]
    assert len({re.search(r"\.000\W", line).start() for line in lines}) == 1
    assert all(len(line) <= 88 for each in documents for line in str(each).splitlines())


def test_markdown():
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    page = parser.render(AWKWARD.to_markdown())
    cells = [html.unescape(cell) for cell in re.findall(r"<td[^>]*>(.*?)</td>", page)]
    assert cells[::3] == NAMES
    assert cells[7] == "<strong>100.000</strong>"
    assert set(re.findall(r"<(\w+)", page)) == {
        "p",
        "strong",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
    }


def test_csv_keeps_numbers_and_defuses_formulas(tmp_path):
    AWKWARD.save(tmp_path / "t.csv")
    frame = pd.read_csv(tmp_path / "t.csv")
    assert list(frame) == [
        "'=name|",
        "<i>Estimate",
        "<i>Estimate mark",
        "95% CI low",
        "95% CI high",
    ]
    assert list(frame.iloc[:, 0]) == [f"'{n}" if n[0] in "=-@" else n for n in NAMES]
    assert list(frame.iloc[:3, 1]) == [1, -10, 100]


def test_no_summary_has_a_cell_that_a_spreadsheet_would_run(documents):
    for document in documents:
        for row in csv.reader(document.to_csv(caption="=A1", notes="+B2").splitlines()):
            assert all(
                np.isfinite(float(cell)) for cell in row if cell[:1] in tuple("=+-@")
            )


def test_word(documents, tmp_path):
    for number, document in enumerate(documents):
        document.save(tmp_path / f"{number}.docx", label="tab:one")
        assert docx.Document(tmp_path / f"{number}.docx").tables
    reopened = docx.Document(tmp_path / "0.docx")
    (table,) = reopened.tables
    assert [row.cells[0].text for row in table.rows] == ["=name|", *NAMES]
    assert table.cell(2, 1).text == "−10.000†"
    assert table.cell(3, 1).paragraphs[0].runs[0].bold
    assert [p.text for p in reopened.paragraphs] == ["Costs_1 & <b>", "1. 5% of $ <u>"]


@pytest.mark.parametrize("encoding", ["OT1", "T1"])
def test_latex_compiles_within_the_page_with_only_booktabs(
    documents, encoding, tmp_path
):
    for number, document in enumerate(documents):
        document.save(tmp_path / f"t{number}.tex", label=f"tab:{number}")
    inputs = "".join(
        rf"\input{{t{number}}}\clearpage" for number in range(len(documents))
    )
    fonts = r"\usepackage[T1]{fontenc}\usepackage{lmodern}" if encoding == "T1" else ""
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass{{article}}{fonts}\usepackage{{booktabs}}\begin{{document}}"
        rf"See Table \ref{{tab:2}}. {inputs}\end{{document}}"
    )
    for _ in range(2):
        command = [
            program("pdflatex"),
            "-halt-on-error",
            "-interaction=nonstopmode",
            "-no-shell-escape",
            "paper",
        ]
        run = subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, errors="replace"
        )
        assert run.returncode == 0, run.stdout[-1500:]
    assert not re.findall(r"Overfull.*|Float too large.*|undefined.*", run.stdout)
    text = subprocess.check_output(
        [program("pdftotext"), "-layout", "paper.pdf", "-"], cwd=tmp_path, text=True
    )
    assert "See Table 3." in text
    if encoding == "T1":  # the older encoding draws _ as a rule, which is not text
        assert [name for name in NAMES[:-1] if name not in flat(text)] == []


PROBE = """<script>
const point = cell => {
  const walker = document.createTreeWalker(cell, NodeFilter.SHOW_TEXT), text = walker.nextNode();
  const range = new Range(), place = text.data.indexOf(".");
  range.setStart(text, place); range.setEnd(text, place + 1);
  return range.getBoundingClientRect().left;
};
const rows = [...document.querySelectorAll("tbody tr")];
document.body.textContent = JSON.stringify({
  names: rows.map(row => row.cells[0].innerText),
  points: rows.map(row => point(row.cells[1])),
  title: document.title,
});
</script>"""


def test_html_in_a_real_browser(tmp_path):
    page = tmp_path / "table.html"
    AWKWARD.save(page)
    page.write_bytes(page.read_bytes().replace(b"</body>", PROBE.encode() + b"</body>"))
    flags = (
        "headless disable-gpu disable-quic no-first-run disable-background-networking"
    )
    flags += " disable-component-update disable-sync dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        program("chromium", "chromium-browser", "google-chrome"),
        *(f"--{f}" for f in flags.split()),
    ]
    command += [f"--user-data-dir={tmp_path / 'profile'}", page.as_uri()]
    dom = subprocess.run(
        command, capture_output=True, text=True, timeout=120, check=True
    ).stdout
    seen = json.JSONDecoder().raw_decode(html.unescape(dom[dom.index('{"names"') :]))[0]
    assert (seen["names"], seen["title"]) == (NAMES, "Costs_1 & <b>")
    assert np.ptp(seen["points"]) < 1


@pytest.mark.parametrize("suffix", ["txt", "md", "html", "tex", "csv"])
def test_digits_caption_and_notes_in_every_format(anes_fit, suffix, tmp_path):
    path, slope = tmp_path / f"table.{suffix.upper()}", anes_fit.params["selfLR"]
    anes_fit.summary().save(path, digits=5, caption="My caption", notes=["My note"])
    text = path.read_text(encoding="utf-8")
    assert re.search(rf"{slope:.5f}\D", text)
    assert "My caption" in text
    assert "My note" in text


@pytest.mark.parametrize(
    ("number", "digits", "text"),
    [
        (Number(-0.0001), 3, "0.000"),
        (Number(0.0004, "p"), 3, "<0.001"),
        (Number(0.04, "p"), 1, "0.04"),
        (Number(0.0496, "p"), 3, "0.0496"),
        (Number(0.0096, "p"), 2, "<0.01"),
        (Number(2.1e-5, error=3.3e-6), 3, "0.0000210"),
        (Number(2.1e-15, error=3.3e-16), 3, "2.10e-15"),
        (Number(np.nan), 3, "n/a"),
        (Number(1681.0, "count"), 3, "1,681"),
    ],
)
def test_rounding(number, digits, text):
    assert number.printed(digits) == text


def test_what_cannot_be_written_is_explained(tmp_path):
    for call, words in (
        (lambda: AWKWARD.save(tmp_path / "t.pdf"), ".tex, .html"),
        (lambda: AWKWARD.save(tmp_path / "no/t.tex"), "folder exists"),
        (lambda: AWKWARD.to_latex(label="a}b"), "not a LaTeX label"),
        (lambda: AWKWARD.to_text(digits=-1), "digits"),
    ):
        with pytest.raises(ordstat.OrdstatError, match=words):
            call()
    for name in ("年齢", "Wałęsa"):
        with pytest.warns(ordstat.OrdstatWarning, match="LuaLaTeX"):
            AWKWARD.to_latex(caption=name)


def test_every_character_without_a_warning_compiles(tmp_path):
    text = " ".join(
        c for c in map(chr, range(0xA1, 0x2300)) if not beyond_pdflatex(escaped(c))
    )
    assert set("éñßβ≥") < set(text)
    (tmp_path / "all.tex").write_text(
        rf"\documentclass{{article}}\begin{{document}}{escaped(text)}\end{{document}}",
        encoding="utf-8",
    )
    command = [
        program("pdflatex"),
        "-interaction=nonstopmode",
        "-no-shell-escape",
        "all",
    ]
    run = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, errors="replace"
    )
    assert re.findall(r"(?m)^!.*", run.stdout) == []


def test_a_panel_leaves_out_the_statistics_that_only_other_panels_have():
    one, two = Number(1.0), Number(2.0)
    rows = (
        ("age", one, ""),
        ("Fit",),
        ("AIC", one, ""),
        ("Rows", one, two),
        ("Predictions",),
        ("F1", one, ""),
    )
    table = Table(("Term", "a" * 45, "b" * 45), rows, rules=frozenset({1, 4}))
    first, second = (
        [line.split()[0][:4] for line in panel.splitlines()]
        for panel in table.to_text().split("\n\n")
    )
    assert first == ["Term", "age", "----", "Fit", "AIC", "Rows", "----", "Pred", "F1"]
    assert second == ["Term", "age", "----", "Fit", "Rows"]
    assert table.to_latex().count("AIC") == 1


def test_csv_writes_levels_that_are_neither_text_nor_numbers():
    data = proportional_odds().assign(
        band=pd.cut(np.arange(300), [-1, 99, 299]),
        day=pd.to_datetime(["2020-01-01", "2020-01-02"] * 150),
    )
    table = ordstat.describe(data, variables="band")
    rows = list(csv.DictReader(table.to_csv().splitlines()))
    assert [row["level"] for row in rows] == ["(-1, 99]", "(99, 299]"]
    means = ordstat.fit("y ~ 1", data).average_probabilities(by="day", outcome="mean")
    assert means.to_csv().splitlines()[1].startswith("2020-01-01")


def test_csv_names_the_rows_of_a_confusion_table():
    result = ordstat.agreement([1, 1, 2, 2, 3, 3], [1, 2, 2, 2, 3, 1])
    assert result.to_csv().endswith("First,1,2,3\n1,1,1,0\n2,0,2,0\n3,1,0,1\n")
