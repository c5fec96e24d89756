"""Shapes that a download holds more than once. Other copies stay: finding those is `duplicates`' job."""

import re

from pipeline.formats.archives import UNPACKERS
from pipeline.formats.readers import suffix_of

_ABC = re.compile(r"(?:.*/)?(\d{8})/\1_[0-9a-f]{24}_(?:trimesh|step|stl2?)_(\d{3})\.(obj|stl|step)")
_ABC_PREFERENCE = ("obj", "stl", "step")
_FAUST = re.compile(r"(.*)(scans|registrations)/tr_(?:scan|reg)_(\d{3})\.ply")
_IN_ARCHIVE = re.compile(f".*(?:{'|'.join(map(re.escape, UNPACKERS))})/(.*)", re.I)


def find_twins(ids: list[str], hashes: list[str]) -> dict[str, str]:
    """Maps each id that is left out to the id that it is counted under."""
    twins = _unpacked_beside(ids, hashes)
    best: dict[tuple[str, ...], tuple[int, str]] = {}
    versions = [(id, version) for id in ids if id not in twins and (version := version_of(id))]
    for id, (shape, rank) in versions:
        best[shape] = min(best.get(shape, (rank, id)), (rank, id))
    twins |= {id: best[shape][1] for id, (shape, rank) in versions if rank > best[shape][0]}
    return {id: twins.get(twin, twin) for id, twin in twins.items()}


def version_of(id: str) -> tuple[tuple[str, ...], int] | None:
    """Returns which shape of a public set this is, and the rank of its form, where 0 is preferred."""
    if abc := _ABC.fullmatch(id):
        return (abc[1], abc[2]), _ABC_PREFERENCE.index(suffix_of(id)[1:])
    if id.endswith(".ply") and (faust := _FAUST.fullmatch(id)):
        return (faust[1], faust[3]), faust[2] == "scans"
    return None


def _unpacked_beside(ids: list[str], hashes: list[str]) -> dict[str, str]:
    """Finds the members of an archive that also lie unpacked beside it, with the same content."""
    members = {id: match for id in ids if (match := _IN_ARCHIVE.fullmatch(id))}
    if not members or len(members) == len(ids):
        return {}
    hash_of, twins = dict(zip(ids, hashes)), {}
    for id, match in members.items():
        archive, path = id[: match.start(1) - 1], match[1]
        folder = archive[: archive.rfind("/") + 1]
        for twin in (folder + path, f"{archive[: -len(suffix_of(archive))]}/{path}"):
            if hash_of.get(twin) == hash_of[id]:
                twins[id] = twin
    return twins
