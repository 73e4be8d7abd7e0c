"""Loads and uses edited copies of the saved files of every format.

Nothing may run or be written, and every failure must be ordstat's own error. For a long
search, run ``python -m tests.storage.fuzz --seconds 600 --seed 1``.
"""

import argparse
import collections
import copy
import faulthandler
import itertools
import json
import os
import random
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path

import numpy as np

import ordstat
from tests.storage import editing
from tests.storage.make_fixtures import completed, rows, with_replicates, with_visits
from tests.support import HERE

FILES = sorted((HERE / "storage").glob("format_*/*.ordstat"))
JUNK = (None, True, 0, -1, 3, 10**6, 0.5, "", "x", [], [0], {"tuple": []}, {"dict": []})
TAGGED = ({"float": "nan"}, {"array": 0}, {"known": "pd"}, {"known": "np.exp"})
ARRAY_EDITS = {
    "doubled": lambda a: a * 2,
    "shortened": lambda a: a[:-1],
    "narrowed": lambda a: a[..., :-1],
    "lengthened": lambda a: np.concatenate([a, a]),
    "emptied": lambda a: a[:0],
    "flattened": lambda a: a.ravel(),
    "nested": lambda a: a[None],
    "turned": lambda a: a.T,
    "reversed": lambda a: a[::-1],
    "negative": lambda a: -1 - a.astype(a.dtype if a.dtype != bool else int),
    "huge": lambda a: a + np.array([10**6]),  # a bare int would overflow int8
    "zero": lambda a: np.zeros_like(a),
    "undefined": lambda a: a * np.nan,
    "whole": lambda a: a.astype(int),
    "fractional": lambda a: a.astype(float),
    "flags": lambda a: a.astype(bool),
    "text": lambda a: a.astype(str),
    "pickled": lambda a: a.astype(object),
}
SIDE_EFFECTS = ("os.mkdir", "os.system", "os.remove", "subprocess.", "socket.")
_LONGEST = 60  # seconds for one file


def edit_document(document, rng, folder):
    places = list(editing.places_in(document))
    # The summary is most of a document, and would take most of the edits.
    halves = editing.records_in(document, "Summary")
    summary = {id(owner) for owner, _ in editing.places_in(halves)}
    if rng.random() < 0.85:
        places = [place for place in places if id(place[0]) not in summary]
    how = rng.choice(["junk", "junk", "drop", "copy", "copy", "tree", "text"])
    if how == "tree":
        places = [
            (o, k) for o, k in places if isinstance(o[k], dict) and "Node" in o[k]
        ]
    elif how == "text":
        places = [
            (o, k) for o, k in places if isinstance(o[k], str) and "x" in o[k]
        ] or places
    owner, key = rng.choice(places)
    if how == "drop":
        del owner[key]
    elif how == "copy":
        other, its_key = rng.choice(places)
        owner[key] = copy.deepcopy(other[its_key])
    elif how == "tree":
        owner[key] = rng.choice(list(editing.hostile_trees(folder).values()))
    elif how == "text":
        owner[key] = str(owner[key]).replace(
            "x", rng.choice(editing.hostile_texts(folder))
        )
    else:
        owner[key] = rng.choice((*JUNK, *TAGGED))
    return f"{how} at {key}"


def write_edited(source, target, rng):
    """Return what was changed."""
    members, kind = editing.members_of(source), rng.random()
    if kind < 0.03:
        content = bytearray(source.read_bytes())
        content[rng.randrange(len(content))] ^= 1 << rng.randrange(8)
        target.write_bytes(content)
        return "a bit"
    if kind < 0.05:
        manifest = json.loads(members["ordstat.json"])
        change = {rng.choice(list(manifest)): rng.choice((*JUNK, 1, 2, 4))}
        members["ordstat.json"] = json.dumps(manifest | change)
    elif kind < 0.4:
        name, array = rng.choice(list(editing.arrays_of(source).items()))
        how = rng.choice(list(ARRAY_EDITS))
        members[name] = editing.packed(ARRAY_EDITS[how](np.atleast_1d(array)))
        change = f"{name} {how}"
    else:
        document = json.loads(members["model.json"])
        change = edit_document(document, rng, target.with_name("code_ran"))
        members["model.json"] = json.dumps(document).encode()
    editing.write_members(target, members)
    return change


def uses(path, data):
    """Yield what a user might do with the file."""
    new = with_visits(with_replicates(rows(40, 2)))
    fit = ordstat.load(path)
    random = "marginal" if "|" in fit.formula else None
    yield lambda: (
        repr(fit),
        fit.levels,
        fit.aliased,
        fit.hyperparameters,
        fit.glance(),
    )
    yield lambda: (
        fit.summary().to_latex(),
        fit.summary().to_html(),
        str(fit.summary()),
    )
    yield lambda: [table.to_frame() for table in fit.summary().tables]
    yield lambda: fit.augment(new)
    yield lambda: fit.predict(new, time=4)
    yield lambda: fit.simulate(new)
    yield lambda: fit.score(new, random=random)
    yield lambda: str(fit.summary(new, random=random))
    yield lambda: str(fit.calibrate(new, random=random).summary())
    yield lambda: fit.probabilities(new, random=random)
    yield lambda: (
        fit.tidy(),
        fit.thresholds,
        fit.cov_params(),
        fit.conf_int(),
        fit.aic,
    )
    yield lambda: fit.wald_test(list(fit.params.index[:2]))
    yield lambda: (str(ordstat.table([fit])), str(ordstat.table(fit, layout="inline")))
    yield lambda: (fit.variance_components(), fit.random_effects())
    yield lambda: fit.save(path.with_name("again.ordstat"), rows="needed")
    yield lambda: fit.save(path.with_name("again.ordstat"))
    yield lambda: ordstat.load(path, data=data).margins()
    if fit.model.relative_cost == 1:
        yield lambda: ordstat.load(path, data=data).subgroups("g", ["n"])
        yield lambda: fit.update(". ~ . + u", data=data)


def faults_in(path, data):
    """Return whether it loaded, and the failures that were not ordstat's own errors."""
    faults, has_loaded = [], False
    try:
        for use in uses(path, data):
            has_loaded = True
            try:
                use()
            except ordstat.OrdstatError:
                pass
            except Exception as error:
                faults.append(error)
    except ordstat.OrdstatError:
        pass
    except Exception as error:
        faults.append(error)
    return has_loaded, faults


def watch(folder, effects):
    """Note every file that is written outside `folder`, and anything else that runs."""

    def on_event(event, arguments):
        is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if is_write or event.startswith(SIDE_EFFECTS):
            target = Path(str(arguments[0]))
            if not (target.parent == folder and "ordstat" in target.name):
                effects.append(f"{event} {target}")

    sys.addaudithook(on_event)


def search(seed, n_edits, seconds):
    tables = {False: with_visits(with_replicates(rows(70, 0))), True: completed()}
    counts, effects, end = collections.Counter(), [], time.monotonic() + seconds
    with tempfile.TemporaryDirectory() as name:
        path = Path(name) / "edited.ordstat"
        watch(path.parent, effects)
        for number in itertools.islice(itertools.count(seed * 10**6), n_edits):
            if time.monotonic() > end:
                break
            rng = random.Random(number)
            source = rng.choice(FILES)
            change = write_edited(source, path, rng)
            faulthandler.dump_traceback_later(_LONGEST, exit=True)
            has_loaded, faults = faults_in(path, tables["pooled" in source.name])
            problems = [*effects, *map(_described, faults[:1])]
            for problem in problems:
                print(
                    number, source.parent.name, source.stem, change, problem, flush=True
                )
            counts.update(edits=1, loaded=has_loaded, faults=bool(problems))
            effects.clear()
        faulthandler.cancel_dump_traceback_later()
    return counts


def _described(error):
    first, *frames = traceback.extract_tb(error.__traceback__)
    last = [first, *(f for f in frames if "ordstat" in Path(f.filename).parts)][-1]
    return f"| {Path(last.filename).name}:{last.lineno} {error!r:.90}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--edits", type=int)
    parser.add_argument("--seconds", type=float, default=float("inf"))
    options = parser.parse_args()
    sys.dont_write_bytecode = True
    faulthandler.enable()
    warnings.simplefilter("ignore")
    counts = search(options.seed, options.edits, options.seconds)
    print(json.dumps(counts))
    sys.exit(bool(counts["faults"]))
