import functools
import types

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator

from ordstat.resampling.fingerprint import fingerprint


def module(name, source, **variables):
    made = types.ModuleType(name)
    vars(made).update(variables)
    exec(source, vars(made))
    return made


def through_modules(value):
    low = module("low", f"COLUMN = {value}")
    helper = module("helper", "def pick(x): return x[:, low.COLUMN]", low=low)
    return lambda x: helper.pick(x)


@pytest.mark.parametrize(
    "make",
    [
        through_modules,
        lambda value: functools.cache(module("m", f"def f(): return {value}").f),
        lambda value: FrozenEstimator(
            PCA(1).fit(np.random.default_rng(value).random((9, 3)))
        ),
        lambda value: functools.partial(np.roll, shift=value),
        lambda value: {"a", "b", value},
        lambda value: np.array(["a", value], dtype=object),
    ],
)
def test_equal_for_equal_things_and_only_those(make):
    assert fingerprint(make(0)) == fingerprint(make(0)) != fingerprint(make(1))
