"""Naming a cumulative link's parameters."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from ordstat.models.coefficients import Coefficients


class Named(Protocol):
    """A design, or the recipe for one."""

    def names_of(self, part: str) -> Sequence[str]: ...


@dataclass(frozen=True)
class Parameter:
    part: Literal["location", "threshold", "nominal", "scale"]
    column: int | None
    """In its part's design."""
    column_name: str = ""
    cut: str = ""

    def called(self, column_name: str) -> str:
        prefix = "log scale" if self.part == "scale" else self.cut
        return ":".join(filter(None, (prefix, column_name)))

    @property
    def name(self) -> str:
        return self.called(self.column_name)


def parameter_list(
    fitted: Coefficients, source: Named, cuts: Sequence[str]
) -> list[Parameter]:
    """In the order of `Coefficients.values`."""
    names = source.names_of("location")
    found = [
        Parameter("location", c, names[c]) for c in np.flatnonzero(fitted.kept).tolist()
    ]
    found += [Parameter("threshold", None, cut=cut) for cut in cuts]
    if fitted.nominal:
        names, kept = (
            source.names_of("nominal"),
            np.flatnonzero(fitted.nominal.kept).tolist(),
        )
        found += [Parameter("nominal", c, names[c], cut) for c in kept for cut in cuts]
    if fitted.scale:
        names, kept = (
            source.names_of("scale"),
            np.flatnonzero(fitted.scale.kept).tolist(),
        )
        found += [Parameter("scale", c, names[c]) for c in kept]
    return found
