"""A released name or argument must keep working. public_names.txt may only grow."""

import dataclasses
import inspect
from functools import cached_property

from typer.main import get_command

import ordstat
from ordstat.cli.commands import app
from ordstat.inference.wilcoxon import WilcoxonResult
from ordstat.results.planning import TrialPlan
from ordstat.results.resampled import PermutationResult
from ordstat.tables.table import PlottedTable, Summary, Table
from tests.support import HERE

MODULES = (ordstat, ordstat.datasets, ordstat.models, ordstat.sklearn, ordstat.errors)
CLASSES = (
    ordstat.Fit,
    ordstat.Evaluation,
    ordstat.Comparison,
    ordstat.Benchmark,
    ordstat.Imputations,
    ordstat.Agreement,
    Table,
    Summary,
    PlottedTable,
    ordstat.sklearn.Assessment,
    ordstat.sklearn.IntervalClassifier,
)
# Users are handed these and never construct them, so their arguments are not public.
RESULTS = CLASSES[:-1]


def described(name, value):
    if isinstance(value, property | cached_property) or (
        isinstance(value, type) and issubclass(value, Exception)
    ):
        return name
    signature = inspect.signature(value)
    bare = [
        p.replace(annotation=p.empty)
        for p in signature.parameters.values()
        if p.name != "self"
    ]
    return f"{name}{inspect.Signature(bare)}"


def members(kind):
    for name, value in inspect.getmembers_static(kind):
        is_ours = getattr(
            getattr(value, "fget", getattr(value, "func", value)), "__module__", ""
        )
        if not name.startswith("_") and (is_ours or "").startswith("ordstat"):
            yield described(f"{kind.__name__}.{name}", value)


def public_names():
    for module in MODULES:
        for name in module.__all__:
            if (
                not inspect.ismodule(value := getattr(module, name))
                and value not in RESULTS
            ):
                yield described(f"{module.__name__}.{name}", value)
    for kind in CLASSES:
        yield from members(kind)
    if "tables" in Summary.__dataclass_fields__:
        yield "Summary.tables"
    for record in (WilcoxonResult, PermutationResult):
        yield from (
            f"{record.__name__}.{field.name}" for field in dataclasses.fields(record)
        )
    yield from (f"TrialPlan.{name}" for name in inspect.get_annotations(TrialPlan))
    yield from (
        f"TrialPlan.{name}"
        for name, value in vars(TrialPlan).items()
        if isinstance(value, property)
    )
    for name, command in get_command(app).commands.items():
        yield from (
            f"ordstat {name} {parameter.opts[0]}" for parameter in command.params
        )


def test_signatures_are_as_pinned():
    pinned = (HERE / "public_names.txt").read_text(encoding="utf-8").splitlines()
    assert sorted(public_names()) == pinned
