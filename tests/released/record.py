"""The results of programs written against a release, which every later one must repeat.

To record them, put the release on the path and run
``python -m tests.released.record <commit>``. A record is never written again.
"""

import contextlib
import json
import math
import shutil
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import pyplot

import ordstat
from tests.released import calls, studies

PROGRAMS = {each.__name__: each for each in (*calls.PROGRAMS, *studies.PROGRAMS)}
_MOST_VALUES = 24


def _parts(result):
    """A result as a dict by name, a list, or one value."""
    if hasattr(result, "tables"):
        return {table.header[0]: table for table in result.tables}
    if hasattr(result, "to_latex") and not hasattr(result, "iloc"):
        result = result.to_frame()
    if hasattr(result, "get_lines"):
        return [line.get_xydata()[:3] for line in result.get_lines()]
    if isinstance(result, pd.Series) and isinstance(result.index[0], str):
        return dict(result)
    if isinstance(result, pd.DataFrame):
        return {name: list(column) for name, column in result.items()}
    return list(result) if isinstance(result, pd.Series | np.ndarray) else result


def _columns(result, path):
    parts = _parts(result)
    if isinstance(parts, list) and parts and all(isinstance(p, dict) for p in parts):
        parts = _parts(pd.DataFrame(parts))
    if isinstance(parts, list) and not all(map(pd.api.types.is_scalar, parts)):
        parts = dict(enumerate(parts[:_MOST_VALUES]))
    if isinstance(parts, dict):
        for name, part in parts.items():
            yield from _columns(part, f"{path}/{name}")
    else:
        values = parts[:_MOST_VALUES] if isinstance(parts, list) else [parts]
        yield path, list(map(_plain, values))


def _plain(value):
    if pd.isna(value):
        return None
    is_number = pd.api.types.is_number(value) and math.isfinite(value)
    return float(f"{value:.10g}") if is_number else str(value)


def results_of(program):
    """Short lists of numbers and labels, each under a path such as links/logit/tidy/term."""
    folder = tempfile.mkdtemp()
    with contextlib.chdir(folder), warnings.catch_warnings():
        warnings.simplefilter("ignore", ordstat.OrdstatWarning)
        found = dict(_columns(program(), program.__name__))
    pyplot.close("all")
    shutil.rmtree(folder)
    return found


if __name__ == "__main__":
    lines = (
        f"{json.dumps(path)}: {json.dumps(values)}"
        for program in PROGRAMS.values()
        for path, values in results_of(program).items()
    )
    record = "{\n" + ",\n".join(lines) + "\n}\n"
    with Path(__file__).with_name(f"{sys.argv[1]}.json").open("x") as file:
        file.write(record)
