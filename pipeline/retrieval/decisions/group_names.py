"""The names that users give to groups. A name stays with the shapes, since `groups` numbers them anew."""

from collections.abc import Sequence

import numpy as np

from pipeline.errors import UserError
from pipeline.retrieval.collection import Collection
from pipeline.retrieval.decisions.journal import Conflict, Entry, Journal, current_rows, references

TOPIC = "names"
WITNESSES = 64  # The members that are stored with a name. It goes to the group that holds most of them.


def group_names(collection: Collection, entries: Sequence[Entry]) -> dict[int, str]:
    """Returns the latest name of each group that has one."""
    names: dict[int, str] = {}
    for entry, rows in zip(entries, current_rows(collection, entries)):
        groups = collection.group_numbers[[row for row in rows if row >= 0]]
        if len(groups) and 2 * (counts := np.bincount(groups)).max() > len(groups):
            names[int(counts.argmax())] = entry["text"]
    return {group: name for group, name in names.items() if name}


def name_group(collection: Collection, journal: Journal, by: str, group: int, name: str, seen: str) -> None:
    """Names a group, or with no text unnames it. `seen` is the name that the user was shown."""
    members = np.flatnonzero(collection.group_numbers == group)
    if len(members) == 0:
        raise UserError(f"The run has no group {group}.")
    with journal.turn():
        if (now := group_names(collection, journal.entries()).get(group, "")) != seen:
            raise Conflict(
                f"Someone has renamed this group meanwhile: it is now “{now or f'Group {group}'}”."
            )
        witnesses = np.random.default_rng(0).permutation(members)[:WITNESSES]
        journal.append(by, shapes=references(collection, witnesses), text=name)
