"""A program written against a release gives the numbers that it gave then."""

import functools
import json
import re

import pytest

import ordstat
from tests.released import calls, studies
from tests.released.record import PROGRAMS, results_of
from tests.support import HERE, two_arms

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
    "b184272": (
        r"flexible_models/ensemble/.*",
        r"trials/(sample_size|power)",
        r"trials/treatment_effects/(estimate|std_error|statistic|p_value|conf_\w+)",
        r"trials/treatment_effects/(control|treated)",
        r"command_line_for_studies/treatment-effects .*/(notes|table/"
        r"(estimate|std_error|statistic|p_value|conf_\w+|df|control|treated))",
        r"command_line_for_studies/.* --impute .*",
    ),
}
"""Results that were wrong, or whose model has improved. docs/upgrading.md lists each."""
WITHHELD = (
    r"(evaluations/(compare|rank-sum|benchmark/1)|command_line\w*/compare .*/tests)"
    r"/(conf_low|conf_high|p_wilcoxon|p_corrected|p_adjusted)"
)
"""The tests of size, and of one split's recall, are now missing from these columns."""
RETESTED = r"(evaluations/(compare|benchmark/1)|.*--scheme cross-testing.*)/p_wilcoxon"
"""Wilcoxon's test is now missing where the scheme tests a row more than once."""
NOT_RECORDED = (
    "--scheduler",
    "compare --impute",
    "compare --impute-from",
    "evaluate --impute",
    "evaluate --impute-from",
    "contrasts --rule",
    "treatment-effects --rule",
)
"""Flags that need a running cluster, or that the release always refused."""
UNRELEASED = (
    "--save-rows",
    "--penalty",
    "--l1-ratio",
    "--unpenalised",
    "--subject",
    "--time",
    "--previous",
    "--absorbing",
    "--counts",
    "--metrics",
    "--unseen",
    "--extrapolate",
    "contrasts --better",
    "contrasts --at-least",
    "contrasts --q",
    "fit --alpha",
    "fit --scores",
    "treatment-effects --method",
    "treatment-effects --outcome",
    "treatment-effects --q",
)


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


def as_withheld(path, record, today):
    """The recorded values, without those that may be withheld and are."""
    if not re.fullmatch(WITHHELD, path):
        return record[path]
    if re.fullmatch(RETESTED, path):
        return [None] * len(record[path])
    metrics = record[f"{path.rpartition('/')[0]}/metric"]
    allowed = ("mean_size", "recall") if "--scheme holdout" in path else ("mean_size",)
    return [
        None if metric in allowed and new is None else old
        for metric, old, new in zip(metrics, record[path], today[path], strict=True)
    ]


@pytest.mark.parametrize(("release", "program"), RECORDED)
def test_it_gives_the_recorded_results(release, program):
    recorded = {
        path: as_withheld(path, RECORDS[release], results_today(program))
        for path in RECORDS[release]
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


def test_the_upgrade_steps_give_the_second_releases_effects_and_plans():
    def trials():
        fit, shares = ordstat.fit(studies.TRIAL, two_arms()), [0.3, 0.3, 0.4]
        return {
            "treatment_effects": fit.treatment_effects(
                "arm", at_least=3, method="model"
            ),
            "sample_size": ordstat.sample_size(shares, 2).whitehead_n,
            "power": ordstat.power(shares, 2, 200).whitehead_power,
        }

    recorded = {
        path: values
        for path, values in RECORDS["b184272"].items()
        if re.match("trials/(treatment_effects|sample_size|power)", path)
    }
    assert changes(recorded, results_of(trials)) == {}


def test_the_upgrade_step_gives_the_second_releases_effects_in_the_shell(monkeypatch):
    flag = " --method model"
    lines = [line + flag for line in studies.COMMANDS if line.startswith("treatment-")]
    monkeypatch.setattr(studies, "COMMANDS", lines)
    today = results_of(studies.command_line_for_studies)
    recorded = {
        path: values
        for path, values in RECORDS["b184272"].items()
        if re.match("command_line_for_studies/treatment-effects .*/table/", path)
        and "--impute" not in path
    }
    assert changes(recorded, {k.replace(flag, ""): v for k, v in today.items()}) == {}


def test_the_commands_use_every_flag():
    used = {
        f"ordstat {line.split()[0]} {flag}"
        for line in (*calls.COMMANDS, *studies.COMMANDS)
        for flag in re.findall(r"--[\w-]+", f"{line} --json")
    }
    names = (HERE / "public_names.txt").read_text(encoding="utf-8").splitlines()
    flags = {
        name
        for name in names
        if re.match(r"ordstat (?!agreement|calibrate)[\w-]+ --", name)
    }
    assert {f for f in flags if not f.endswith((*NOT_RECORDED, *UNRELEASED))} == used
