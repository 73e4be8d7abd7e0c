"""A program written against a release gives the numbers that it gave then."""

import json
import re

import pytest

from tests.released.calls import COMMANDS, PROGRAMS, results_of
from tests.support import HERE

RECORDS = sorted((HERE / "released").glob("*.json"))
# mord, libsvm and the Gaussian process stop at a tolerance, which differs between versions.
TOLERANCES = {"mord_models": 1e-3, "flexible_models": 5e-3}
CORRECTED = (
    r".*/(penalty|alpha=20)/tidy/(statistic|p_value|conf_low|conf_high)",
    r"flexible_models/ensemble/.*",
)
"""Results that were wrong, or whose model has improved. docs/upgrading.md lists each."""
RELEASED = "fit|predict|evaluate|compare"
UNRELEASED = (
    "--subset",
    "--firth",
    "--large-sample",
    "--quadrature",
    "--random",
    "--layout",
    "--label",
    "--strata",
    "--fpc",
    "--lonely",
    "--replicates",
    "--replicate-method",
    "--rho",
    "--replicate-scale",
    "--mse",
    "--no-mse",
    "--survey-df",
    "--impute",
    "--impute-from",
    "--scheduler",
    "compare --cluster",
    "evaluate --cluster",
)


def near(value, tolerance):
    is_number = isinstance(value, float)
    return pytest.approx(value, tolerance, tolerance / 100) if is_number else value


@pytest.mark.parametrize("record", RECORDS, ids=lambda path: path.stem)
@pytest.mark.parametrize("program", PROGRAMS)
def test_it_gives_the_recorded_results(program, record, monkeypatch):
    # Robust fits were recorded with the tests that are now called large-sample.
    for module in ("variance.methods", "inference.brant"):
        monkeypatch.setattr(f"ordstat.{module}.wants_small_sample", lambda *_: False)
    recorded = {
        path: values
        for path, values in json.loads(record.read_text()).items()
        if path.startswith(f"{program}/")
        and not any(re.fullmatch(pattern, path) for pattern in CORRECTED)
    }
    found, tolerance = results_of(program), TOLERANCES.get(program, 1e-6)
    changed = {
        path: (values, found.get(path))
        for path, values in recorded.items()
        if found.get(path) != [near(value, tolerance) for value in values]
    }
    assert recorded
    assert changed == {}


def test_the_commands_use_every_flag():
    used = {
        f"ordstat {line.split()[0]} {flag}"
        for line in COMMANDS
        for flag in re.findall(r"--[\w-]+", f"{line} --json")
    }
    names = (HERE / "public_names.txt").read_text(encoding="utf-8").splitlines()
    flags = {name for name in names if re.match(rf"ordstat ({RELEASED}) --", name)}
    assert {flag for flag in flags if not flag.endswith(UNRELEASED)} == used
