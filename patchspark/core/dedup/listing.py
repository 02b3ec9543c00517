"""Lists the groups by name: the table in `groups.parquet`, and the names that may be deleted."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from patchspark.core.dedup.find import SAME_BYTES
from patchspark.core.dedup.groups import Group
from patchspark.core.dedup.pictures import Pictures
from patchspark.corpus.columns import integers, numbers_in, take_rows, text_column
from patchspark.progress import some_names

GROUPS_FILE, DROP_FILE = "groups.parquet", "drop.txt"
_SCHEMA = pa.schema(
    [
        ("group", pa.int64()),
        ("image_id", pa.string()),
        ("source", pa.string()),
        ("keep", pa.bool_()),
        ("reason", pa.string()),
        ("collection", pa.string()),
        ("width", pa.int32()),
        ("height", pa.int32()),
        ("bytes", pa.int64()),
    ],
    {"patchspark.groups": "1"},
)


class Row(NamedTuple):
    """One name of one picture."""

    number: int
    source: str
    reason: str


Listed = list[Row]
"""A group: its keeper's name, and then the others."""


def list_groups(pictures: Pictures, groups: Sequence[Group]) -> list[Listed]:
    """The largest first. A picture that is in no group and has several names is one by itself."""
    grouped = {number for group in groups for number in (group.keeper, *group.copies)}
    names = _names(pictures, grouped)
    alone = [Group(number, "its plainest name", {}) for number in names if number not in grouped]
    listed = []
    for group in [*groups, *alone]:
        kept, *others = sorted(names[group.keeper], key=_plainness)
        rows = [Row(group.keeper, kept, group.merit)]
        if not pictures.against:
            rows += [Row(group.keeper, name, SAME_BYTES) for name in others]
        copies = (Row(n, name, why) for n, why in group.copies.items() for name in names[n])
        listed.append(rows + sorted(copies, key=lambda row: row.source))
    return sorted(listed, key=lambda rows: (-len(rows), rows[0].source, rows[0].number))


def _names(pictures: Pictures, wanted: set[int]) -> dict[int, list[str]]:
    """Of the wanted pictures and, within one collection, of all that have more than one."""
    found = defaultdict(list)
    for offset, selection in pictures.collections():
        names = selection.names()
        ids = selection.catalog["image_id"].combine_chunks()
        numbers = offset + numbers_in(pc.index_in(names["image_id"], ids))
        chosen = np.isin(numbers, list(wanted))
        if not pictures.against:
            chosen |= np.bincount(numbers)[numbers] > 1
        texts = take_rows(names, np.flatnonzero(chosen))["name"].to_pylist()
        for number, name in zip(numbers[chosen].tolist(), texts, strict=True):
            found[number].append(name)
    return found


def _plainness(name: str) -> tuple[bool, bool, int, str]:
    """A file that is still there beats one that has gone, and `cat.jpg` beats `cat (1).jpg`."""
    is_path = os.path.isabs(name)
    return is_path and not os.path.exists(name), is_path and os.path.islink(name), len(name), name


def groups_table(pictures: Pictures, listed: Sequence[Listed]) -> pa.Table:
    rows = [row for group in listed for row in group]
    numbers = np.array([row.number for row in rows], np.int64)
    groups = np.array([number for number, group in enumerate(listed) for _ in group], np.int64)
    own = {
        "group": integers(groups),
        "source": text_column([row.source for row in rows]),
        "keep": integers(np.diff(groups, prepend=-1)).cast(pa.bool_()),
        "reason": text_column([row.reason for row in rows]),
        "collection": text_column(
            ["corpus" if number < len(pictures.corpus) else "against" for number in numbers]
        ),
    }
    catalog = take_rows(pictures.catalog, numbers)
    columns = [own[name] if name in own else catalog[name] for name in _SCHEMA.names]
    return pa.Table.from_arrays(columns, _SCHEMA.names).cast(_SCHEMA)


def drop_list(listed: Sequence[Listed]) -> tuple[list[str], list[str]]:
    """The lines of `drop.txt`, and notices of the names that it would be unsafe to hold."""
    kept = {link for keeper, *_ in listed for link in _way_to(keeper.source)}
    lines, unsafe = [], defaultdict(list)
    for keeper, *copies in listed:
        has_gone = os.path.isabs(keeper.source) and not os.path.lexists(keeper.source)
        for _, name, _ in copies:
            if name.splitlines() != [name]:
                unsafe["they hold a line break"].append(repr(name))
            elif next(_way_to(name), None) in kept:
                unsafe["deleting them would delete a keeper"].append(name)
            elif has_gone and os.path.isabs(name) and os.path.lexists(name):
                unsafe["their keeper is not at its path"].append(name)
            else:
                lines.append(name)
    notices = [
        f"Left out of {DROP_FILE}, as {why}: {some_names(names)}." for why, names in unsafe.items()
    ]
    return lines, notices


def _way_to(name: str) -> Iterator[str]:
    """The entry that deleting a path would remove and, if that is a link, those it leads to."""
    for _ in range(40 if os.path.isabs(name) else 0):
        folder, file = os.path.split(name)
        yield (name := os.path.join(os.path.realpath(folder), file))
        if not os.path.islink(name):
            return
        name = os.path.join(os.path.dirname(name), os.readlink(name))
