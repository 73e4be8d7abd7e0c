"""A skewed outcome with as many values as rows, and the same fits without any shortcut."""

from contextlib import contextmanager
from unittest import mock

import numpy as np
import pandas as pd

from ordstat.models.likelihood.linear_fit import LinearFit

FORMULA = "y ~ arm + x + site"


def laboratory(n=160, seed=0, spread=1.0):
    """log(y) is half the latent value. There are 32 clusters g, counts n and weights w."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"arm": rng.integers(2, size=n), "x": rng.normal(size=n)})
    data["site"] = pd.Categorical.from_codes(rng.integers(3, size=n), list("abc"))
    data["g"], data["n"] = np.arange(n) % 32, rng.integers(1, 4, n)
    data["w"] = rng.lognormal(0, 0.4, n)
    latent = 0.8 * data.arm + spread * data.x + rng.logistic(size=n)
    return data.assign(y=np.exp(latent / 2))


def with_limits(data):
    """Each site has its own lower limit, and there is an upper one."""
    limit = np.array([0.3, 0.5, 0.8])[data.site.cat.codes]
    return data.assign(
        lower=data.y.clip(upper=6).where(data.y > limit),
        upper=data.y.clip(lower=limit).where(data.y < 6),
    )


@contextmanager
def written_out():
    """Take the paths of a short scale, which write out every table and gradient."""
    with (
        mock.patch.object(LinearFit, "many_thresholds", None),
        mock.patch.object(LinearFit, "shifted", return_value=None),
        mock.patch("ordstat.models.likelihood.open_ranges.MAX_RANKS", 10**6),
    ):
        yield
