"""Any text, made safe for LaTeX's default fonts."""

import re
import unicodedata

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


def escaped(text: str) -> str:
    text = "".join(_ESCAPES.get(c, c) for c in unicodedata.normalize("NFC", text))
    text = text.replace(r" \textasciitilde{} ", r" $\sim$ ")  # as in a formula
    # "--" would become a dash, and "[" or "*" an option of the row before.
    return re.sub(r"^\s*[\[*]", r"{}\g<0>", re.sub(r"-(?=-)|'(?=')", r"\g<0>{}", text))


def beyond_pdflatex(source: str) -> list[str]:
    """Characters that the default font encoding cannot set."""
    foreign = {c for c in source if ord(c) > 0x17F and c not in _ALSO_KNOWN}
    return sorted(foreign | set(source) & set(_BEYOND_OT1))
