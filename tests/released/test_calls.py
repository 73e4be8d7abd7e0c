"""A program written against a release gives the numbers that it gave then."""

import functools
import json
import re

import pytest

import ordstat
from tests.released import calls, studies
from tests.released.record import PROGRAMS, results_of
from tests.support import HERE

RECORDS = {
    path.stem: json.loads(path.read_text())
    for path in sorted((HERE / "released").glob("*.json"))
}
RECORDED = [
    (release, program)
    for release, record in RECORDS.items()
    for program in dict.fromkeys(path.partition("/")[0] for path in record)
]
# mord, libsvm and the Gaussian process stop at a tolerance, which differs between versions.
TOLERANCES = {"mord_models": 1e-3, "flexible_models": 5e-3}
CORRECTED = {
    "09afea2": (
        r".*/(penalty|alpha=20)/tidy/(statistic|p_value|conf_low|conf_high)",
        r"flexible_models/ensemble/.*",
        r"robust_errors/\w+/\d/(statistic|p_value|conf_low|conf_high)",
        r"command_line/fit .*(--robust|--cluster).*/"
        r"(tidy/(statistic|p_value|conf_low|conf_high)|glance/wald_(statistic|p_value))",
    ),
    "b184272": (),
}
"""Results that were wrong, or whose model has improved. docs/upgrading.md lists each."""
NOT_RECORDED = (
    "--scheduler",
    "compare --impute",
    "evaluate --impute",
    "contrasts --rule",
    "treatment-effects --rule",
)
"""Flags that need a running cluster, or that are always refused."""
UNRELEASED = ("--save-rows",)


def near(value, tolerance):
    is_number = isinstance(value, float)
    return pytest.approx(value, tolerance, tolerance / 100) if is_number else value


def changes(recorded, today, tolerance=1e-6):
    assert recorded
    return {
        path: (values, today.get(path))
        for path, values in recorded.items()
        if today.get(path) != [near(value, tolerance) for value in values]
    }


@functools.cache
def results_today(program):
    return results_of(PROGRAMS[program])


@pytest.mark.parametrize(("release", "program"), RECORDED)
def test_it_gives_the_recorded_results(release, program):
    recorded = {
        path: values
        for path, values in RECORDS[release].items()
        if path.startswith(f"{program}/")
        and not any(re.fullmatch(pattern, path) for pattern in CORRECTED[release])
    }
    tolerance = TOLERANCES.get(program, 1e-6)
    assert changes(recorded, results_today(program), tolerance) == {}


def test_the_upgrade_step_gives_the_first_releases_robust_tests():
    def robust_errors():
        fit, old = ordstat.fit(calls.FORMULA, calls.rows()), {"tests": "large-sample"}
        fits = {
            "sandwich": fit.robust(**old),
            "clustered": fit.robust("school", **old),
            "bootstrap": fit.robust("school", method="bootstrap", resamples=30, **old),
            "sampling_weights": fit.update(sampling_weights="w").robust(**old),
        }
        return {name: [each.tidy(), each.drop1()] for name, each in fits.items()}

    recorded = {
        path: values
        for path, values in RECORDS["09afea2"].items()
        if path.startswith("robust_errors/")
    }
    assert changes(recorded, results_of(robust_errors)) == {}


def test_the_commands_use_every_flag():
    used = {
        f"ordstat {line.split()[0]} {flag}"
        for line in (*calls.COMMANDS, *studies.COMMANDS)
        for flag in re.findall(r"--[\w-]+", f"{line} --json")
    }
    names = (HERE / "public_names.txt").read_text(encoding="utf-8").splitlines()
    flags = {name for name in names if re.match(r"ordstat [\w-]+ --", name)}
    assert {f for f in flags if not f.endswith((*NOT_RECORDED, *UNRELEASED))} == used
