"""The library's messages, in the command line's own terms."""

import re
import sys
from typing import Any

_OPTIONS = (
    "levels|sampling_weights|weights|subset|cluster|nominal|scale|groups|trust|random|quadrature|"
    "at_least|at|by|pairs|adjust|average|outcome|better|control|variables|statistic|layout|"
    r"sep|decimal|encoding|sheet|header|skip|missing|text|firth|model(?==\")"
)
_QUOTED = r"""(?:"[^"]*"|'[^']*')"""
_ARGUMENT = re.compile(
    rf"""(?<![\w."])({_OPTIONS})=(\[(?:{_QUOTED}|[^\]"'])*\]|{_QUOTED}|\w+)?"""
)
_FIRTH = re.compile(r'model=ordstat\.models\.Cumulative\((?:"(\w+)", )?firth=True\)')


def with_flags(message: str) -> str:
    """``levels=["a", "b"]`` becomes ``--levels "a,b"``."""

    def as_flag(found: re.Match[str]) -> str:
        flag, value = f"--{found[1].replace('_', '-')}", found[2]
        if value in (None, "True", "[...]"):
            return flag
        if not value.startswith("["):
            return f"{flag} {value}"
        items = [
            item.strip("\"'") for item in re.findall(rf"{_QUOTED}|[^,\s\[\]]+", value)
        ]
        joined = (
            " < ".join(items)
            if found[1] == "levels" and "," in "".join(items)
            else ",".join(items)
        )
        return f'{flag} "{joined}"'

    if "in Python" in message:
        return message
    message = _FIRTH.sub(
        lambda m: f"--model {m[1]} --firth" if m[1] else "--firth", message
    )
    message = message.replace("value_labels=False", "--no-value-labels")
    return _ARGUMENT.sub(as_flag, message)


def show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"Warning: {with_flags(str(message))}", file=sys.stderr)
