"""The table of which terms ``nominal="auto"`` freed, and why."""

from collections.abc import Mapping
from dataclasses import replace

from ordstat.formula.terms import Formula
from ordstat.inference.freeing import LEVEL
from ordstat.inference.term_tests import term_label
from ordstat.inference.variance.reference import JointTest
from ordstat.report.labels import Labels
from ordstat.report.term_tests import joint_table
from ordstat.tables.table import Table


def freeing_table(
    formula: Formula, tests: Mapping[str, JointTest], labels: Labels | None
) -> Table:
    freed = list(map(term_label, formula.nominal))
    kind = (
        "Wald" if any(t.test == "Wald" for t in tests.values()) else "likelihood-ratio"
    )
    method = (
        f"Terms were freed one by one while the least p of these {kind} tests was below "
        f"{LEVEL:g} over the number of terms left. Each has its last test."
    )
    has_interaction = any(len(term) > 1 for term in formula.nominal)
    table = joint_table(
        "Terms freed automatically",
        (
            (labels.variable(name) if labels else name, test)
            for name, test in tests.items()
        ),
        [method, "An interaction frees the terms inside it." * has_interaction],
    )
    is_freed = [name in freed for name in tests]
    rows = (
        (*cells, "freed" if flag else "parallel")
        for cells, flag in zip(table.rows, is_freed, strict=True)
    )
    return replace(
        table,
        header=(*table.header, "Slopes"),
        rows=tuple(rows),
        data=table.to_frame().assign(is_freed=is_freed),
    )
