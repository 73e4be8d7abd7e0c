import os

import pytest
from hypothesis import Phase, settings

import ordstat
from tests.spies import Spy
from tests.support import proportional_odds

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.explicit, Phase.generate],
)
settings.load_profile("seeded")
# Workers and scripts inherit this. With a thread for each core, they would slow each other.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")


@pytest.fixture
def data():
    return proportional_odds()


@pytest.fixture(scope="session")
def anes_fit():
    anes = ordstat.datasets.load("anes")
    return ordstat.fit("PID ~ selfLR + age + educ + income", anes)


@pytest.fixture
def spied():
    """The log of every `Spy`."""
    Spy.log.clear()
    return Spy.log
