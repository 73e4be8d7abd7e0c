"""The options that every model with this likelihood has, whether or not a user can set them."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import cast

import numpy as np

from ordstat.formula.design import Design
from ordstat.models.base import Model
from ordstat.models.likelihood.families import Family
from ordstat.models.parameters import Ratio
from ordstat.system.arrays import Bools


@dataclass(frozen=True)
class LikelihoodModel(Model):
    """A subclass makes an option the user's by declaring it as a field."""

    has_thresholds = True
    thresholds = "flexible"
    firth = False
    l1_ratio = 0.0
    quadrature = cast(int | None, None)  # an annotation would make it a field
    max_iter = 300

    @property
    @abstractmethod
    def family(self) -> Family: ...

    @property
    @abstractmethod
    def ratio(self) -> Ratio | None:
        """The name of ``exp(slope)``, if that has a meaning without scale effects."""

    @property
    def ridge(self) -> float:
        """The strength of the penalty on the squares of the standardised effects."""
        return 0.0

    def is_penalised(self, part: Design) -> Bools:
        """Flag the columns of one part of a design whose effects `ridge` applies to."""
        return np.full(len(part.names), self.has_biased_slopes)

    @property
    def nesting_key(self) -> object:
        return self.family
