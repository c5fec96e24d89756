"""Tells how a path that the user names lies to the sources that a run knows."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from typing import Any

from pipeline.config import PrepareSettings
from pipeline.datasets import ledger
from pipeline.errors import UserError
from pipeline.formats.archives import printable
from pipeline.formats.kinds import Kind, kind_of
from pipeline.formats.sources import Entry
from pipeline.retrieval.catalogue import path_of
from pipeline.retrieval.sources import Source, Sources, is_within
from pipeline.storage import Location


@dataclass(frozen=True)
class Target:
    source: Source  # With the settings that the user has just given.
    below: str  # The path within the source that was named. It is empty for the whole source.
    is_new: bool
    nested: dict[str, str]  # The known sources that lie within this one, with their paths in it.

    @property
    def scope(self) -> str:
        """The start of the ids that are looked at."""
        return printable(self.below)

    def file_of(self, source: str, file: str) -> str:
        """Returns where a file of a nested source lies in this one."""
        return printable(self.nested[source]) + path_of(source, file).removeprefix(source)


def locate(
    sources: Sources, location: Location, trained: PrepareSettings, overrides: dict[str, Any]
) -> Target:
    """A folder within a known source belongs to that source, and a folder around one takes it over."""
    around = {uri: below for uri in sources.by_uri if (below := _below(location.uri, uri)) is not None}
    if around:
        uri = max(around, key=lambda uri: len(around[uri]))
        source, below = sources.by_uri[uri], around[uri]
    else:
        # A file of labels or splits named only the shapes that the run was trained on.
        labels = "none" if trained.labels == "none" else "auto"
        source, below = Source(uri=location.uri, settings=trained.model_copy(update={"labels": labels})), ""
    nested = {uri: path for uri in sources.by_uri if uri != source.uri and (path := _below(uri, source.uri))}
    target = Target(source, below, not around, nested)
    for uri, path in nested.items():
        inner, start = sources.by_uri[uri], printable(path)
        units = {start: inner.settings.units} | {f"{start}/{own}": unit for own, unit in inner.units.items()}
        removed = {target.file_of(uri, file): content for file, content in inner.removed.items()}
        source = source.model_copy(
            update={"units": source.units | units, "removed": source.removed | removed}
        )
    return with_overrides(replace(target, source=source), overrides)


def with_overrides(target: Target, overrides: dict[str, Any]) -> Target:
    """The settings are kept for later syncs. A unit holds only for the path that it was given with."""
    source, scope = target.source, target.scope
    settings = PrepareSettings.checked(source.settings.model_dump() | {"split": "none"} | overrides)
    if settings.samples != source.settings.samples:
        samples = source.settings.samples
        raise UserError(f"Added shapes have as many points as the run's others: samples={samples}.")
    units = source.units
    if "units" in overrides and scope:
        units = {own: unit for own, unit in units.items() if not is_within(own, scope)}
        units[scope], settings = settings.units, settings.model_copy(update={"units": source.settings.units})
    return replace(target, source=source.model_copy(update={"settings": settings, "units": units}))


def namesake(sources: Sources, entries: list[Entry]) -> Source | None:
    """Finds the known source that has most of its files at these paths, and so may have moved here."""
    files = sources.files.select(["source", "id"]).filter(ledger.among(sources.files["closes"], [True]))
    found = files["source"].filter(ledger.among(files["id"], [entry.id for entry in entries]))
    totals, shared = (
        {own["values"]: own["counts"] for own in column.value_counts().to_pylist()}
        for column in (files["source"], found)
    )
    likely = [uri for uri in shared if 2 * shared[uri] > totals[uri]]
    return sources.by_uri[max(likely, key=shared.__getitem__)] if likely else None


def _below(inner: str, outer: str) -> str | None:
    """Returns the path from one location down to another, unless a scan of the first would not list it."""
    for resolve in (str, _resolved):
        if resolve(inner) == resolve(outer):
            return ""
        if resolve(inner).startswith(start := resolve(outer).rstrip("/") + "/"):
            path = resolve(inner).removeprefix(start)
            return None if kind_of(f"{path}/shape.stl") is Kind.OTHER else path
    return None


def _resolved(uri: str) -> str:
    return os.path.realpath(uri) if Location(uri).is_local else uri
