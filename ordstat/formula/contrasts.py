"""R's codings of a factor: ``contr.sum`` and its kin, and matrices of one's own."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import patsy

from ordstat.formula.transforms import whole_number
from ordstat.system.arrays import Floats

_Levels = list[Hashable]


@dataclass(frozen=True)
class NamedCoding:
    """What R's ``contr.sum(n)`` and its kin give. `n` counts the levels, or lists them."""

    n: Any
    code: Callable[[_Levels], patsy.ContrastMatrix]

    def code_without_intercept(self, levels: _Levels) -> patsy.ContrastMatrix:
        if (count := len(self.n) if np.ndim(self.n) else self.n) != len(levels):
            raise ValueError(f"it is for {count} levels")
        return self.code(levels)


def _as_patsy(kind: type) -> Callable[[Any], NamedCoding]:
    return lambda n: NamedCoding(n, kind().code_without_intercept)


def _treatment(n: Any, base: Any = 1) -> NamedCoding:
    def code(levels: _Levels) -> patsy.ContrastMatrix:
        reference = levels[whole_number("base", base, 1, len(levels)) - 1]
        return patsy.Treatment(reference).code_without_intercept(levels)

    return NamedCoding(n, code)


def _successive(levels: _Levels) -> patsy.ContrastMatrix:
    matrix = patsy.Diff().code_without_intercept(levels).matrix
    return patsy.ContrastMatrix(matrix, [f"[{b}-{a}]" for a, b in pairwise(levels)])


CODINGS: dict[str, Callable[..., NamedCoding]] = {
    "contr.treatment": _treatment,
    "contr.SAS": lambda n: _treatment(n, len(n) if np.ndim(n) else n),
    "contr.sum": _as_patsy(patsy.Sum),
    "contr.poly": _as_patsy(patsy.Poly),
    "contr.helmert": _as_patsy(patsy.Helmert),
    **dict.fromkeys(
        ("contr.sdif", "MASS::contr.sdif"), lambda n: NamedCoding(n, _successive)
    ),
}


@dataclass(frozen=True)
class OwnCoding:
    """Columns of one's own. As in R, arbitrary orthogonal ones fill out the factor."""

    matrix: Floats
    names: tuple[str, ...] = ()

    def code_without_intercept(self, levels: _Levels) -> patsy.ContrastMatrix:
        size, width = self.matrix.shape
        if size != len(levels):
            raise ValueError(f"it has {size} rows")
        spanned = np.column_stack([np.ones(size), self.matrix])
        if np.linalg.matrix_rank(spanned) <= width:
            raise ValueError("a column is constant, or follows from the others")
        others = np.linalg.qr(spanned, mode="complete").Q[:, width + 1 :]
        names = enumerate(self.names or [""] * width)
        suffixes = [f"[{name or f'custom{place}'}]" for place, name in names]
        suffixes += [f"[remainder {place}]" for place in range(1, size - width)]
        return patsy.ContrastMatrix(np.hstack([self.matrix, others]), suffixes)


def cbind(*columns: Any, **named: Any) -> OwnCoding:
    matrix = np.column_stack([*columns, *named.values()]).astype(float)
    return OwnCoding(matrix, ("",) * len(columns) + tuple(named))


def matrix(data: Any, nrow: int = -1, ncol: int = -1, byrow: bool = False) -> OwnCoding:
    shape = (nrow, 1) if nrow == ncol == -1 else (nrow, ncol)
    return OwnCoding(np.reshape(data, shape, order="C" if byrow else "F").astype(float))


@dataclass(frozen=True)
class FirstColumns:
    """Some coding, cut down as by R's ``how.many``."""

    contrast: Any
    count: Any

    def code_without_intercept(self, levels: _Levels) -> patsy.ContrastMatrix:
        whole = coded(self.contrast, levels)
        count = whole_number("how.many", self.count, 1, whole.matrix.shape[1])
        if whole.column_suffixes[0].startswith("[T.") and count < len(levels) - 1:
            raise ValueError("how.many would merge levels with the reference")
        return patsy.ContrastMatrix(
            whole.matrix[:, :count], whole.column_suffixes[:count]
        )


def coded(contrast: Any, levels: _Levels) -> patsy.ContrastMatrix:
    """Return the columns that a contrast gives these levels, however it was written."""
    if isinstance(contrast, str):
        contrast = CODINGS.get(contrast, contrast)
    if any(contrast is each for each in CODINGS.values()):
        contrast = contrast(len(levels))
    contrast = patsy.Treatment if contrast is None else contrast
    contrast = contrast() if isinstance(contrast, type) else contrast
    if isinstance(contrast, patsy.ContrastMatrix):
        return contrast
    if hasattr(contrast, "code_without_intercept"):
        return contrast.code_without_intercept(levels)
    if isinstance(contrast, str) or not np.ndim(contrast):
        raise ValueError("write one such as contr.sum, contr.sdif or c(-1, 0, 1)")
    columns = np.asarray(contrast, dtype=float)
    if columns.ndim == 1:
        return OwnCoding(columns[:, None]).code_without_intercept(levels)
    # As in patsy, a list of rows is taken as it is.
    return patsy.ContrastMatrix(
        columns, [f"[custom{i}]" for i in range(columns.shape[1])]
    )
