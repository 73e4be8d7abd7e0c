"""R's compact vectors (ALTREP), where rdata expands them differently from R.

rdata 1.1 ends ``n:1`` two values early. For ``as.character(x)`` it writes a missing value
as text, and rounds numbers in its own way.
"""

import math
from functools import partial
from typing import Any

import numpy as np

from ordstat.data.files.source import Source

_DIGITS = 15
# R's NA is the NaN whose lower 32 bits hold this number.
_NA_BITS = 1954


def compact_expanders(parser: Any, source: Source) -> dict[bytes, Any]:
    """Return the function that expands each compact form, for the module `rdata.parser`."""
    return {
        **parser.DEFAULT_ALTREP_MAP,
        b"compact_intseq": partial(_integer_sequence, parser, source),
        b"deferred_string": partial(_numbers_as_text, parser),
        b"wrap_list": parser.DEFAULT_ALTREP_MAP[b"wrap_real"],
    }


def _node_info(parser: Any, kind: str) -> Any:
    return parser.RObjectInfo(
        type=parser.RObjectType[kind],
        object=False,
        attributes=False,
        tag=False,
        gp=0,
        reference=0,
    )


def _integer_sequence(parser: Any, source: Source, state: Any) -> tuple[Any, Any]:
    length, start, step = map(int, state.value)
    source.check_cells(length, 1)
    values = np.arange(start, start + length * step, step, dtype=np.int32)
    return _node_info(parser, "INT"), values


def _numbers_as_text(parser: Any, state: Any) -> tuple[Any, list[Any]]:
    numbers, scipen = state.value[0].value, int(state.value[1].value[0])
    texts: list[str | None]
    if numbers.dtype.kind == "i":  # a masked value is listed as None
        texts = [None if number is None else str(number) for number in numbers.tolist()]
    else:
        is_na = np.isnan(numbers) & (numbers.view(np.uint64) % 2**32 == _NA_BITS)
        texts = [
            None if is_missing else _as_character(number, scipen)
            for number, is_missing in zip(numbers.tolist(), is_na, strict=True)
        ]
    info = _node_info(parser, "CHAR")
    nodes = [parser.RObject(info, text and text.encode(), None) for text in texts]
    return _node_info(parser, "STR"), nodes


def _as_character(number: float, scipen: int) -> str:
    """Write a number as R does: to 15 digits, in the shorter of the two notations."""
    if not math.isfinite(number):
        return str(number).replace("nan", "NaN").replace("inf", "Inf")
    mantissa, exponent = f"{number:.{_DIGITS - 1}e}".split("e")
    mantissa = mantissa.rstrip("0").rstrip(".")
    decimals = len(mantissa.partition(".")[2]) - int(exponent)
    fixed, scientific = f"{number:z.{max(decimals, 0)}f}", f"{mantissa}e{exponent}"
    return fixed if len(fixed) <= len(scientific) + scipen else scientific
