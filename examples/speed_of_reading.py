"""Time `ordstat.read` beside the library that it calls, and compare their peak memory.

`speed.py` runs this too. The files are synthetic, and are written to a temporary folder.
"""

import argparse
import multiprocessing
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyreadstat

import ordstat

ANSWERS = ["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"]
COMMENT = "the staff were kind but slow and my ward was cold at night so I left"
RUNS = 9


def decimals(rows, rng):
    return pd.DataFrame(rng.normal(50, 10, (rows, 10)).round(4)).add_prefix("x")


def text(rows, rng):
    """Answers on a scale, an identifier, and a comment that is often left empty."""
    table = pd.DataFrame(rng.choice(ANSWERS, (rows, 8))).add_prefix("q")
    comments = (
        pd.Series(map(" ".join, rng.choice(COMMENT.split(), (rows, 6)))) + ", thanks"
    )
    table.insert(0, "id", [f"P{number}" for number in rng.permutation(rows)])
    return table.assign(comment=comments.mask(rng.random(rows) < 0.5))


def mixed(rows, rng):
    table = pd.concat(
        [text(rows, rng).iloc[:, :4], decimals(rows, rng).iloc[:, :3]], axis=1
    )
    table["x2"] = table["x2"].mask(rng.random(rows) < 0.1)
    return table.assign(
        site=rng.integers(1, 200, rows),
        age=rng.integers(18, 90, rows),
        pain=rng.integers(1, 6, rows),
    )


def write_csv(make, megabytes, path):
    rng = np.random.default_rng(0)
    row_bytes = len(make(1000, rng).to_csv(index=False)) / 1000
    make(int(megabytes * 1e6 / row_bytes), rng).to_csv(path, index=False)


def read_labelled(reader, path):
    return reader(path, apply_value_formats=True, formats_as_ordered_category=True)[0]


def files(folder, megabytes, rows):
    """Yield each file's description, its path and the peer's reader."""
    for size in megabytes:
        for make in (decimals, text, mixed):
            write_csv(make, size, folder / "table.csv")
            yield f"CSV, {make.__name__}", folder / "table.csv", pd.read_csv
    table = mixed(rows, np.random.default_rng(0))
    table[: rows // 4].to_excel(folder / "table.xlsx", index=False)
    yield "Excel", folder / "table.xlsx", partial(pd.read_excel, engine="calamine")
    labels = {"pain": dict(enumerate(ANSWERS, start=1))}
    for name, kind in (("SPSS", "sav"), ("Stata", "dta")):
        path = folder / f"table.{kind}"
        getattr(pyreadstat, f"write_{kind}")(table, path, variable_value_labels=labels)
        yield name, path, partial(read_labelled, getattr(pyreadstat, f"read_{kind}"))


def seconds(readers, path):
    """The median times of readers that take turns, so that they share the machine's load."""
    times = np.empty((RUNS, len(readers)))
    for run, place in np.ndindex(times.shape):
        start = time.perf_counter()
        readers[place](path)
        times[run, place] = time.perf_counter() - start
    return np.median(times, axis=0)


def read_when_told(reader, path, pipe):
    pipe.send(ordstat.read.__name__)  # so that importing is not measured
    pipe.recv()
    pipe.send(len(reader(path)))
    pipe.recv()


def peak_megabytes(reader, path):
    """Watch a new process from outside, since tracemalloc does not see Arrow's memory."""
    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("spawn").Process(
        target=read_when_told, args=(reader, path, theirs)
    )
    child.start()
    theirs.close()
    ours.recv()
    watched = psutil.Process(child.pid)
    before = peak = watched.memory_info().rss
    ours.send("start")
    while not ours.poll(0.001):
        peak = max(peak, watched.memory_info().rss)
    peak = max(peak, watched.memory_info().rss)
    ours.send("stop")
    child.join()
    return (peak - before) / 1e6


def compare(quick):
    print("\nread, beside pandas or pyreadstat")
    sizes = ((0.1,), 400) if quick else ((10, 100), 200_000)
    with tempfile.TemporaryDirectory() as folder:
        for name, path, peer in files(Path(folder), *sizes):
            readers = (ordstat.read, peer)
            tables = (reader(path).astype(object) for reader in readers)
            pd.testing.assert_frame_equal(*(t.mask(t.isna()) for t in tables))
            ours, theirs = seconds(readers, path)
            line = f"  {name:14}{path.stat().st_size / 1e6:5.0f} MB"
            line += f"{ours:8.3f} s{theirs:8.3f} s{ours / theirs:6.2f} x"
            if not quick:
                ours, theirs = (peak_megabytes(reader, path) for reader in readers)
                line += f"{ours:7.0f} MB{theirs:6.0f} MB{ours / theirs:6.2f} x"
            print(line, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small files only")
    compare(parser.parse_args().quick)
