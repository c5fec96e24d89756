"""The groups that `shapecluster groups` last made. Their numbers outlast every change to the run."""

from functools import cached_property

import numpy as np
import pyarrow as pa

from pipeline.clustering.whitening import unit_rows
from pipeline.datasets import store
from pipeline.retrieval import grouping
from pipeline.retrieval.arrays import ABSENT, to_numpy
from pipeline.retrieval.linking import members_of
from pipeline.retrieval.sheets import reading_csv
from pipeline.runs.layout import GROUPS, GROUPS_CSV, state_folder
from pipeline.runs.run import Run, stored_version


class SavedGroups:
    def __init__(self, run: Run) -> None:
        self._run = run

    @cached_property
    def table(self) -> pa.Table | None:
        return _read_groups(self._run)

    @property
    def numbers(self) -> np.ndarray:
        """Each row's group as users see it: the saved one, or else the one from training."""
        return to_numpy(self._run.table["cluster"] if self.table is None else self.table["group"])


def _read_groups(run: Run) -> pa.Table | None:
    """Returns a row for each shape. Release 0.3.0 kept only the CSV file, which lacks later shapes."""
    if (file := state_folder(run.location, run.version) / GROUPS).exists():
        return store.read_table(file)
    if not (run.location / GROUPS_CSV).exists() or stored_version(run.location) > 0:
        return None
    numbers = np.full((2, len(run.table)), ABSENT)
    with reading_csv(run.location / GROUPS_CSV, "groups") as rows:
        for row in rows:
            numbers[:, int(row["row"])] = int(row["group"]), int(row["subgroup"])
    return completed(run, *numbers)


def write_groups(run: Run, groups: pa.Table) -> None:
    store.write_table(state_folder(run.location, run.version) / GROUPS, groups)


def completed(run: Run, groups: np.ndarray, subgroups: np.ndarray) -> pa.Table:
    """Puts each shape whose group is `ABSENT` into the nearest group and subgroup, and describes them all."""
    descriptors, clusters, is_new = run.descriptors, run.table["cluster"].to_numpy(), groups == ABSENT
    if (groups == clusters)[~is_new].all():
        groups = clusters
    else:
        groups = _with_nearest(descriptors, np.arange(len(groups)), groups)
    subgroups = subgroups.copy()
    for group in np.unique(groups[is_new]):
        members = np.flatnonzero(groups == group)
        subgroups[members] = _with_nearest(descriptors, members, subgroups[members])
    return grouping.summarise(descriptors, groups, subgroups)


def _with_nearest(descriptors: np.ndarray, rows: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Replaces each `ABSENT` by the number whose rows have the nearest mean, or by 0 if no row has one."""
    new, *members = members_of(numbers - ABSENT)
    if not (used := [number for number, own in enumerate(members) if len(own)]):
        return np.zeros_like(numbers)
    means = unit_rows(np.stack([descriptors[rows[members[number]]].sum(axis=0) for number in used]))
    numbers = numbers.copy()
    numbers[new] = np.take(used, (descriptors[rows[new]] @ means.T).argmax(axis=1))
    return numbers
