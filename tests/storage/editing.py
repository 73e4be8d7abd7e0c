"""Editing a saved model as a forger would, digest and all."""

import io
import json
import zipfile

import numpy as np

from ordstat.storage.archive import digest_of


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def document_of(path):
    return json.loads(members_of(path)["model.json"])


def arrays_of(path):
    members = members_of(path).items()
    return {k: np.load(io.BytesIO(v)) for k, v in members if k.endswith(".npy")}


def packed(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def write_members(path, members, *, with_digest=True):
    manifest = json.loads(members["ordstat.json"])
    if with_digest and "sha256" in manifest:
        others = (members[name] for name in sorted(members) if name != "ordstat.json")
        manifest["sha256"] = digest_of(others)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"ordstat.json": json.dumps(manifest)}).items():
            archive.writestr(name, content)


def write_with_array(path, source, name, array, *, with_digest=True):
    """Copy `source` with another array under that name."""
    members = members_of(source) | {name: packed(array)}
    write_members(path, members, with_digest=with_digest)


def write_document(path, document):
    write_members(
        path, members_of(path) | {"model.json": json.dumps(document).encode()}
    )


def places_in(value):
    """Yield each container in a document with each of its keys."""
    keys = value if isinstance(value, dict) else range(len(value))
    for key in list(keys):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places_in(value[key])


def records_in(document, tag):
    return [owner[key] for owner, key in places_in(document) if key == tag]


def node(kind, value=None, *children):
    value = {"tuple": list(value)} if isinstance(value, tuple) else value
    parts = {"kind": kind, "value": value, "children": {"tuple": list(children)}}
    return {"Node": parts | {"text": "x"}}


def hostile_trees(folder):
    """Trees that make `folder` if they are evaluated freely, by name."""
    name, x = node("constant", str(folder)), node("column", "x")
    path = ("io", "common", "os", "makedirs")
    function = node("attribute", path, node("builtin", "pd"))
    call = node("call", None, function, name)
    stored = node("attribute", path, node("constant", {"known": "pd"}))
    grouped = node("attribute", path, node("group", None, node("builtin", "pd")))
    first = node("item", None, node("list", None, function), node("constant", 0))
    return {
        "a plain call": call,
        "under a module": node("attribute", ("pi",), node("builtin", "np", call)),
        "under a column": node(
            "call", None, node("attribute", ("abs",), node("column", "x", call))
        ),
        "under a constant": node("sum", ("+", "+"), x, node("constant", 0, call)),
        "in an argument": node(
            "call", None, node("builtin", "I"), node("keyword", "x", call)
        ),
        "a stored module": node("call", None, stored, name),
        "a module in brackets": node("call", None, grouped, name),
        "out of a list": node("call", None, first, name),
        "an unknown kind": node("other", None, call),
        "a column's method": node(
            "call", None, node("attribute", ("to_csv",), x), name
        ),
    }


def hostile_texts(folder):
    name = json.dumps(str(folder))
    return [
        f"I(x + pd.io.common.os.makedirs({name}))",
        f"I(x + (pd).io.common.os.makedirs({name}))",
        f"I(x + [pd.io.common.os.makedirs][0]({name}))",
        f"I(x + (pd.io.common.os.makedirs)({name}))",
        f"I(x + os.makedirs({name}))",
        f"x.to_csv({name})",
    ]
