"""LaTeX floats that need only booktabs and the default fonts."""

import math
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace

from ordstat.errors import OptionError, OrdstatWarning, listed, warn
from ordstat.notes import Note
from ordstat.tables.layout import Grid, Line, Page, Piece, typeset_width

# What fits a page of the article class: digits a line, in \small and in
# \footnotesize type, and lines a page in each.
_SMALL_WIDTH, _WIDTH, _GAP = 72, 79, 1.5
_SMALL_LINES, _LINES = 46, 53
_LINES_OF_FRAME = 3
_GREEK = {
    letter: unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    for letter in "αβγδεζηθικλμνξπρστυφχψω"
}
_GREEK |= {letter.upper(): _GREEK[letter].title() for letter in "γδθλξπσφψω"}
_RELATIONS = {"≤": "le", "≥": "ge", "≠": "ne", "≈": "approx", "→": "to"}
_MATHS = _GREEK | _RELATIONS | {"∞": "infty"}
_ESCAPES = (
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"$\\{name}$" for character, name in _MATHS.items()}
    | {character: f"${character}$" for character in "<>|"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"−": "$-$", "†": r"\dag{}", "‡": r"\ddag{}", "`": r"\textasciigrave{}"}
    | {'"': r"\texttt{\char34}", "«": r"$\ll$", "»": r"$\gg$", "„": ",,"}
    | {character: f"$_{digit}$" for digit, character in enumerate("₀₁₂₃₄₅₆₇₈₉")}
    | {character: f"$^{digit}$" for digit, character in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")}
)
_BEYOND_OT1 = "ÐÞðþĄąĐđĘęĦħĮįĸĿŀŉŊŋŦŧŲųſ"
_ALSO_KNOWN = "ȘșȚț–—‘’“”…€•"


def render_latex(page: Page, label: str | None = None) -> str:
    if label is not None and not re.fullmatch(r"[\w:.+/-]+", str(label), re.ASCII):
        raise OptionError(
            f'label={label!r} is not a LaTeX label. Use one such as "tab:fit".'
        )
    caption = escaped(page.title or (page.grids[0].header[0] if label else ""))
    panels = page.panels(_WIDTH, _GAP)
    is_roomy = all(_width(panel) <= _SMALL_WIDTH for panel in panels)
    size, height = ("small", _SMALL_LINES) if is_roomy else ("footnotesize", _LINES)
    panels = [part for panel in panels for part in _paged(panel, height)]
    lines = [r"% Needs \usepackage{booktabs}"]
    for number, body in enumerate(_floats(page, panels, height)):
        lines.append(r"\begin{table}[htbp]")
        if caption and number:
            lines.append(r"\addtocounter{table}{-1}")
            lines.append(rf"\caption[]{{{caption} (continued)}}")
        elif caption:
            lines.append(rf"\caption{{{caption}}}")
            if label:
                lines.append(rf"\label{{{label}}}")
        lines.append(rf"\smallskip\{size}\raggedright\setlength{{\tabcolsep}}{{3pt}}")
        lines += [*body, r"\end{table}"]
    source = "\n".join(lines) + "\n"
    if foreign := beyond_pdflatex(source):
        warn(
            OrdstatWarning(
                Note(
                    "foreign_letters",
                    f"The table holds {listed(foreign)}, which pdfLaTeX cannot set by "
                    "default.",
                    "Compile with LuaLaTeX or XeLaTeX, and a font that has them.",
                )
            )
        )
    return source


def _width(grid: Grid) -> float:
    return sum(grid.widths(typeset_width)) + _GAP * (len(grid.header) - 1)


def _stub_width(grid: Grid) -> float | None:
    """Return the width that the first column must wrap to, or None if it need not."""
    if _width(grid) <= _WIDTH:
        return None
    return grid.stub_room(grid.widths(typeset_width), _WIDTH, _GAP)


def _row_heights(grid: Grid) -> list[int]:
    room = 0.85 * (_stub_width(grid) or math.inf)  # ragged lines are not full
    return [1 + int(typeset_width(row[0].text) / room) for row in grid.rows]


def _paged(grid: Grid, page_height: int) -> Iterator[Grid]:
    """Cut a grid into runs of rows that each fit on a page."""
    room = max(page_height - _LINES_OF_FRAME - _note_height(grid.notes), 10)
    start, used, heights = 0, 2 * bool(grid.spanners), _row_heights(grid)
    for place, height in enumerate(heights):
        if used + height > room and grid.rows[place][0].text:
            # A factor's levels stay with its name, unless they alone would fill the page.
            names = (
                p for p in range(place, start, -1) if p not in (grid.indented or ())
            )
            stop = next(names, place)
            yield replace(grid.between(start, stop), notes=())
            start, used = stop, sum(heights[stop:place])
        used += height
    yield grid.between(start, len(grid.rows))


def _note_height(notes: tuple[Line, ...]) -> int:
    return sum(1 + sum(len(piece.text) for piece in note) // _WIDTH for note in notes)


def _floats(page: Page, panels: list[Grid], page_height: int) -> list[list[str]]:
    """Share the page's source out among as many floats as it needs."""
    floats: list[list[str]] = [[]]
    for line in page.facts:
        facts = (rf"\textit{{{escaped(k)}}}\enspace {_line(v)}" for k, v in line)
        floats[0].append(r"\quad ".join(facts) + r"\par")
    used = _note_height(tuple(line[0][1] for line in page.facts))
    rows = _side_by_side(panels)
    for row in rows:
        height = max(sum(_row_heights(p)) + _note_height(p.notes) for p in row)
        height += _LINES_OF_FRAME + (_note_height(page.notes) if row is rows[-1] else 0)
        if floats[-1] and used + height > page_height:
            floats, used = [*floats, []], 0
        if floats[-1]:
            floats[-1].append(r"\medskip")
        if len(row) == 1:
            floats[-1] += _tabular(row[0])
        else:
            floats[-1] += _minipage(row[0], r"\hfill") + _minipage(row[1], r"\par")
        used += height
    floats[-1] += _notes(page.notes)
    return floats


def _side_by_side(panels: list[Grid]) -> list[list[Grid]]:
    """Arrange the panels in rows. Two narrow ones may share a row."""
    rows: list[list[Grid]] = []
    for panel in panels:
        pair = [*rows[-1], panel] if rows and panel.beside else []
        if len(pair) == 2 and all(_width(each) < 0.46 * _SMALL_WIDTH for each in pair):
            rows[-1] = pair
        else:
            rows.append([panel])
    return rows


def _minipage(grid: Grid, after: str) -> list[str]:
    start = r"\begin{minipage}[t]{0.47\linewidth}\vspace{0pt}"
    return [start, *_tabular(grid), r"\end{minipage}" + after]


def _superscript(mark: str) -> str:
    return rf"\textsuperscript{{{escaped(mark)}}}" if mark else ""


def _piece(piece: Piece) -> str:
    text = escaped(piece.typeset)
    text = (rf"\textbf{{{text}}}" if piece.bold else text) + _superscript(piece.mark)
    padding = re.sub("[0-9]", "0", piece.padding)
    padding = re.sub("[†‡]", lambda mark: _superscript(mark[0]), padding)
    return rf"{text}\phantom{{{padding}}}" if padding else text


def _line(line: Line) -> str:
    return "".join(map(_piece, line))


def _notes(notes: tuple[Line, ...]) -> list[str]:
    lines = [rf"{{\footnotesize {_line(note)}\par}}" for note in notes]
    return [r"\smallskip", *lines] if lines else []


def _spanners(grid: Grid) -> list[str]:
    widths, cells, rules = grid.widths(typeset_width), [], []
    for name, columns in grid.spans():
        room = sum(widths[c] + _GAP for c in columns) - _GAP
        text, is_shared = escaped(name), len(columns) > 1
        if typeset_width(name) > room:
            side = "centering" if is_shared else "raggedleft"
            text = rf"\parbox[b]{{{room / _WIDTH:.2f}\linewidth}}{{\{side} {text}}}"
        if is_shared:
            place = "c@{}" if columns[-1] == len(widths) - 1 else "c"
            text = rf"\multicolumn{{{len(columns)}}}{{{place}}}{{{text}}}"
            rules.append(rf"\cmidrule{{{columns[0] + 1}-{columns[-1] + 1}}}")
        cells.append(text)
    return [" & ".join(cells) + r" \\", *rules]


def _tabular(grid: Grid) -> list[str]:
    columns = "".join("r" if is_numeric else "l" for is_numeric in grid.is_numeric)
    width = _stub_width(grid)

    def stub(text: str, indent: int = 0) -> str:
        if width is None:
            return rf"\quad {text}" if indent else text
        lead = r"\leftskip=1em " if indent else ""
        text = re.sub(
            r"(\\_|\$[<>|]\$|[:/=,]|(?<=\S)\(|\](?=.))", r"\1\\allowbreak{}", text
        )
        text = rf"\raggedright\hyphenpenalty=10000 {lead}{text}\strut"
        return rf"\parbox[t]{{{width / _WIDTH:.2f}\linewidth}}{{{text}}}"

    def row(first: str, others: list[str]) -> str:
        return " & ".join([first, *others]) + r" \\"

    lines = [rf"\textit{{{escaped(grid.title)}}}\par\smallskip"] if grid.title else []
    lines += [
        rf"\begin{{tabular*}}{{\linewidth}}{{@{{\extracolsep{{\fill}}}}{columns}@{{}}}}",
        r"\toprule",
        *(_spanners(grid) if grid.spanners else ()),
        row(stub(escaped(grid.header[0])), list(map(escaped, grid.header[1:]))),
        r"\midrule",
    ]
    for place, pieces in enumerate(grid.rows):
        first, *others = map(_piece, pieces)
        if place in grid.rules:
            lines.append(r"\midrule")
        if place in grid.headings:
            span = rf"\multicolumn{{{len(columns)}}}{{@{{}}l}}"
            lines.append(row(rf"{span}{{\textit{{{first}}}}}", []))
        else:
            lines.append(row(stub(first, grid.indent(place)), others))
    return [*lines, r"\bottomrule", r"\end{tabular*}\par", *_notes(grid.notes)]


def escaped(text: str) -> str:
    text = "".join(_ESCAPES.get(c, c) for c in unicodedata.normalize("NFC", text))
    text = text.replace(r" \textasciitilde{} ", r" $\sim$ ")  # as in a formula
    # "--" would become a dash, and "[" or "*" an option of the row before.
    return re.sub(r"^\s*[\[*]", r"{}\g<0>", re.sub(r"-(?=-)|'(?=')", r"\g<0>{}", text))


def beyond_pdflatex(source: str) -> list[str]:
    """Return characters that the default font encoding cannot set."""
    foreign = {c for c in source if ord(c) > 0x17F and c not in _ALSO_KNOWN}
    return sorted(foreign | set(source) & set(_BEYOND_OT1))
