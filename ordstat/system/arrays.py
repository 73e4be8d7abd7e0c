"""Names for the array types that the parts hand to each other."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]


def runs(firsts: Ints, lengths: Ints) -> Ints:
    """Join the runs of consecutive numbers that have these starts and lengths."""
    ends = lengths.cumsum()
    return np.asarray(
        np.arange(lengths.sum()) + np.repeat(firsts - ends + lengths, lengths)
    )
