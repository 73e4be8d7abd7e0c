"""Which rows a model with dropped columns can say anything about."""

from dataclasses import dataclass

import numpy as np

from ordstat.arrays import Bools, Floats
from ordstat.formula.design import Design
from ordstat.models.base import Predictor
from ordstat.models.numerics.spans import stand_ins
from ordstat.models.parametric import Parametric

_TOLERANCE = 1e-6  # of a dropped column's spread


@dataclass(frozen=True)
class Aliases:
    """In training, ``columns @ relations`` equalled `constants`, to within `tolerances`."""

    relations: Floats
    constants: Floats
    tolerances: Floats

    @classmethod
    def of(cls, fitted: Predictor, design: Design) -> "Aliases | None":
        if not isinstance(fitted, Parametric):
            return None
        kept = np.zeros(0, dtype=bool)
        for part, own in design.parts.items():
            if part != "scale":
                mask = np.zeros(len(own.names), dtype=bool)
                mask[fitted.columns_of(part)] = True
                kept = np.append(kept, mask)
        if kept.all():
            return None
        return cls.among(np.hstack(stand_ins(design, design.part("nominal"))), kept)

    @classmethod
    def among(cls, columns: Floats, kept: Bools) -> "Aliases":
        centre, spread = columns.mean(axis=0), np.ptp(columns, axis=0)
        units = (columns[:, kept] - centre[kept]) / spread[kept]
        relations = np.eye(len(kept))[:, ~kept]
        relations[kept] = (
            -np.linalg.lstsq(units, columns[:, ~kept] - centre[~kept], rcond=None)[0]
            / spread[kept, None]
        )
        rounding = 1e-12 * abs(columns).max(axis=0) @ abs(relations)
        return cls(
            relations, centre @ relations, _TOLERANCE * spread[~kept] + rounding + 1e-12
        )

    def broken_by(self, design: Design) -> Bools:
        """For these rows a prediction depends on which column happened to be dropped."""
        nominal = design.part("nominal")
        first, others = np.split(
            self.relations, [len(self.relations) - len(nominal.names)]
        )
        gaps = abs(design.columns @ first + nominal.columns @ others - self.constants)
        return np.asarray((gaps > self.tolerances).any(axis=1))
