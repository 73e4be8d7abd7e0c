"""``interval(lower, upper)``: a response that gives each row a range of ranks."""

from collections.abc import Iterable

from ordstat.errors import FormulaError
from ordstat.formula.syntax import Node
from ordstat.formula.vocabulary import builtin_name

_ENDS = ("lower", "upper")


def is_interval(node: Node) -> bool:
    return builtin_name(node) == "interval"


def ends_of(response: Node) -> list[Node]:
    """Return the variables that hold a response's labels: itself, or an interval's arguments."""
    if not is_interval(response):
        return [response]
    arguments = response.children[1:]
    by_name = dict(zip(_ENDS, arguments, strict=False))
    by_name = {name: n for name, n in by_name.items() if n.kind != "keyword"}
    by_name |= {n.value: n.children[0] for n in arguments if n.kind == "keyword"}
    ends = [by_name[name] for name in _ENDS[: len(arguments)] if name in by_name]
    if len(ends) != len(arguments) or not all(end.columns for end in ends):
        raise FormulaError(
            f"{response.text} must name the columns of the two ends, as in "
            'interval(lower, upper), or one column of labels such as "2-3". A missing end '
            "is open."
        )
    return ends


def check_intervals(response: Node, others: Iterable[Node]) -> None:
    """Refuse ``interval()`` anywhere but as the whole response, and its ends as predictors."""
    ends, others = ends_of(response), list(others)
    inside = (part for node in (*ends, *others) for part in node.walk())
    for call in filter(is_interval, inside):
        raise FormulaError(
            f"{call.text} can only be the whole response, as in {call.text} ~ x. Put any "
            "other function inside its brackets."
        )
    for end in ends if is_interval(response) else ():
        if len(end.columns) == 1 and any(end.columns[0] in n.columns for n in others):
            raise FormulaError(
                f"{end.columns[0]} is part of the response {response.text}, and is also among "
                "the predictors. Remove it from the right of the ~."
            )
