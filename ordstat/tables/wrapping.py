"""Wrapping text at its spaces, and never inside a word."""

import re

from ordstat.tables.layout import width_of

# A name that is too long for a line may part at its own joints, and wide scripts anywhere.
_JOINTS = re.compile(
    r"(?<=[^\s][:_/])(?=[^\s:_/])|(?<=[^\s\[])(?=\[)|(?<=[\u2e80-\uffef])"
)


def wrapped(text: str, width: int, first: str = "", later: str = "") -> list[str]:
    """Return the lines, which start with these indents. A long word overruns the width."""
    lines, line, is_empty = [], first, True
    for space, word in re.findall(r"([ \t\n]*)([^ \t\n]+)", text):
        is_long = width_of(later + word) > width
        space = " " * len(space)
        for piece in filter(None, _JOINTS.split(word)) if is_long else [word]:
            if not is_empty and width_of(line + space + piece) > width:
                lines.append(line)
                line, is_empty = later, True
            line += piece if is_empty and lines else space + piece
            space, is_empty = "", False
    return lines if is_empty else [*lines, line]
