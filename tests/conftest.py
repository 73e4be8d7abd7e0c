import os
import shlex
import sys
import warnings
import zlib
from collections import defaultdict
from itertools import count

import pytest
from hypothesis import Phase, settings

import ordstat
from ordstat.cli.commands import main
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
# Released files and calls are tested in full, whatever --every says.
PROMISES = "test_earlier_formats.py", "test_calls.py"


def pytest_addoption(parser):
    parser.addoption(
        "--every",
        type=int,
        default=1,
        metavar="N",
        help="above 1, run half of the tests, and every Nth case of a parametrised one",
    )


def pytest_collection_modifyitems(config, items):
    cases, kept, skipped = defaultdict(count), [], []
    for item in items:
        name, every = item.nodeid.partition("[")[0], config.option.every
        is_in_half = every == 1 or zlib.crc32(name.encode()) % 2 == 0
        is_kept = next(cases[name]) % every == 0 and is_in_half
        is_kept = is_kept or item.path.name in PROMISES
        (kept if is_kept else skipped).append(item)
    config.hook.pytest_deselected(items=skipped)
    items[:] = kept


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


@pytest.fixture
def command(monkeypatch, capsys):
    """Run a line of the command line. Return its status, output and errors."""

    def running(line):
        monkeypatch.setattr(sys, "argv", ["ordstat", *shlex.split(line)])
        with (
            warnings.catch_warnings(action="always"),
            pytest.raises(SystemExit) as stop,
        ):
            main()
        return stop.value.code, *capsys.readouterr()

    return running
