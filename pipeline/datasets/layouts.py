"""Classes and splits from where files lie: the layouts of the public sets, and plain folders."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from pipeline.datasets.annotations import SPLITS, taxonomy
from pipeline.errors import UserError
from pipeline.formats.archives import UNPACKERS
from pipeline.formats.readers import MANY_CLOUDS, suffix_of, tu
from pipeline.formats.readers.rows import rows_of

Column = list[str | None]
_RANKS = {None: 0, "train": 0, "val": 1, "test": 2}


@dataclass
class Tree:
    """The shapes found, and the files beside them that describe them."""

    ids: list[str]
    stated_labels: Column
    sidecars: dict[str, bytes]
    root: str  # The source's own name, which is a synset if one synset is read.
    warnings: list[str]

    def parsed(self, pattern: str, parse: Callable[[str, bytes], dict[str, str]]) -> dict[str, str]:
        """Parses the sidecars whose names match. A damaged one loses its names, and the run goes on."""
        found: dict[str, str] = {}
        # Later files win, so that a shape in two lists is never trained on.
        named = {id: id.rpartition("/")[2].lower() for id in self.sidecars}
        for id, name in sorted(named.items(), key=lambda item: _RANKS[_split_in(item[1])]):
            if re.fullmatch(pattern, name):
                try:
                    found |= parse(name, self.sidecars[id])
                except (ValueError, LookupError, TypeError, AttributeError, UserError):
                    self.warnings.append(f"{id} could not be read, so it gives no classes or splits.")
        return found

    @cached_property
    def synset_names(self) -> dict[str, str]:
        return self.parsed(r".*taxonomy\.json", lambda _, content: taxonomy(content)) | self.parsed(
            r"synsetoffset.*", _part_categories
        )


@dataclass
class Layout:
    name: str
    labels: Column | None = None
    splits: Column | None = None


def _part_categories(name: str, content: bytes) -> dict[str, str]:
    pairs = (line.rsplit(maxsplit=1) for line in content.decode("utf-8-sig").splitlines() if line.strip())
    return {synset: category for category, synset in pairs}


def _split_in(name: str) -> str | None:
    """Returns the split that a name such as ply_data_train0.h5 mentions."""
    found = {SPLITS[word] for word in re.findall("[a-z]+", name.lower()) if word in SPLITS}
    return found.pop() if len(found) == 1 else None


def _part_splits(name: str, content: bytes) -> dict[str, str]:
    return {"/".join(path.split("/")[-2:]): _split_in(name) or "" for path in json.loads(content)}


def _core_splits(name: str, content: bytes) -> dict[str, str]:
    header, *rows = rows_of(content)
    synset, model, split = (header.index(column) for column in ("synsetId", "modelId", "split"))
    return {f"{row[synset].zfill(8)}/{row[model]}": SPLITS[row[split]] for row in rows}


_SHAPENET = re.compile(
    r"(?:.*/)?(?P<synset>\d{8})(?:\.zip)?/(?:points/)?(?P<model>[^/]+?)"
    r"(?:/models/model_normalized\.obj|/model\.obj|(?P<part>\.txt|\.pts))"
)


def shapenet(tree: Tree) -> Layout | None:
    """Recognises ShapeNetCore v1 and v2, and ShapeNet-Part."""
    labels: Column = []
    keys = []
    for id in tree.ids:
        match = _SHAPENET.fullmatch(f"{tree.root}/{id}")
        labels.append(match["synset"] if match else None)
        keys.append((bool(match["part"]), f"{match['synset']}/{match['model']}") if match else None)
    found = len(labels) - labels.count(None)
    # Without one of its sidecars, folders with eight digits may as well be part numbers.
    is_core = any(key and not key[0] for key in keys) and len(set(labels)) < found
    if found * 2 < len(labels) or not (is_core or any(label in tree.synset_names for label in set(labels))):
        return None
    if not tree.synset_names:
        tree.warnings.append("No taxonomy.json lies in the source, so the classes are named by synset id.")
    splits = tree.parsed(r"all\.csv", _core_splits), tree.parsed(r"shuffled_.*", _part_splits)
    return Layout(
        "ShapeNet's synsets and split lists" if any(splits) else "ShapeNet's synsets",
        [label and tree.synset_names.get(label, label) for label in labels],
        [key and splits[key[0]].get(key[1]) for key in keys] if any(splits) else None,
    )


_FAUST_PERSON = re.compile(r"(?:^|/)tr_(?:reg|scan)_0(\d)\d\.\w+$")


def faust(tree: Tree) -> Layout | None:
    """Recognises FAUST, whose files hold ten poses of one person after another."""
    numbers = list(map(_FAUST_PERSON.search, tree.ids))
    if not any(numbers) or not all(number or "test_scan_" in id for number, id in zip(numbers, tree.ids)):
        return None
    return Layout("FAUST's people", [number and f"person_{number[1]}" for number in numbers])


def faust_splits(ids: list[str]) -> Column:
    """Correspondence is scored on FAUST's last two people, if ten other shapes are left to train on."""
    held_out = [person is not None and person[1] in "89" for person in map(_FAUST_PERSON.search, ids)]
    if not 2 <= sum(held_out) <= len(ids) - 10:
        return [None] * len(ids)
    return ["test" if held else "train" for held in held_out]


def cloud_sets(tree: Tree) -> Layout | None:
    """Recognises files of many clouds, such as ModelNet's, with classes inside and the split in the path."""
    files = [id.rpartition("/")[0] for id in tree.ids]
    if any(suffix_of(file) not in MANY_CLOUDS for file in set(files)):
        return None
    split_of = {file: _split_in(file.rpartition("/")[2]) for file in set(files)}
    around = folders(tree) or Layout("")
    splits = [split_of[file] for file in files] if "train" in split_of.values() else around.splits
    if not any(tree.stated_labels):
        return Layout("the files' paths", around.labels, splits)
    names = tree.parsed(
        r"shape_names\.txt", lambda _, text: {str(n): row[0] for n, row in enumerate(rows_of(text))}
    )
    return Layout(
        "the files of clouds", [label and names.get(label, label) for label in tree.stated_labels], splits
    )


def graph_sets(tree: Tree) -> Layout | None:
    """Recognises TU sets. Each numbers its own classes, so among several a class takes its set's name."""
    if not any(tree.stated_labels):
        return None
    sets = [member and member[1] for member in map(tu.MEMBER.fullmatch, tree.ids)]
    if not (names := set(sets) - {None}):
        return None
    named = [label and f"{name} {label}" for name, label in zip(sets, tree.stated_labels)]
    return Layout("the graph labels", named if len(names) > 1 else tree.stated_labels)


def _folders(id: str) -> list[str]:
    """An archive counts as a folder, or as nothing if it holds a folder of its own name."""
    folders: list[str] = []
    archive = None
    for name in id.split("/")[:-1]:
        if name != archive:
            suffix = suffix_of(name)
            archive = name[: -len(suffix)] if suffix in UNPACKERS else None
            folders.append(archive or name)
    return folders


def _file_of(id: str) -> str:
    """A file of many clouds or graphs is no class: its name is more often a chunk's number."""
    file = id.rpartition("/")[0]
    return file if suffix_of(file) in MANY_CLOUDS or tu.MEMBER.fullmatch(id) else id


def folders(tree: Tree) -> Layout | None:
    """Recognises <class>/<file>, <class>/<split>/<file> and <split>/<class>/<file> below shared folders."""
    paths = [tuple(_folders(_file_of(id))) for id in tree.ids]
    distinct = set(paths)
    if len({len(path) for path in distinct}) != 1:
        return None
    levels = [{path[level] for path in distinct} for level in range(len(paths[0]))]
    varying = [level for level, names in enumerate(levels) if len(names) > 1]
    are_splits = [level for level in varying if all(name.lower() in SPLITS for name in levels[level])]
    others = [level for level in varying if level not in are_splits]
    if not are_splits and levels[-1:] == [{"train"}]:
        are_splits = [len(levels) - 1]
    if len(are_splits) > 1 or len(others) > 1:
        return None
    layout = Layout("the folders")
    if others:
        names = levels[others[0]]
        is_a_folder_a_shape = len(names) * 1.5 > len(paths) or all(_ABC.fullmatch(name) for name in names)
        if not is_a_folder_a_shape:
            layout.labels = [path[others[0]] for path in paths]
    if are_splits:
        splits: Column = [SPLITS[path[are_splits[0]].lower()] for path in paths]
        layout.splits = splits if "train" in splits else None
    elif layout.labels is None:
        return None
    elif listed := tree.parsed(
        r"modelnet.*", lambda name, text: {row[0]: _split_in(name) or "" for row in rows_of(text)}
    ):
        layout.splits = [listed.get(id.rpartition("/")[2].rpartition(".")[0]) for id in tree.ids]
    return layout


_ABC = re.compile(r"\d{8}|abc_\d{4}_\w+")
LAYOUTS = (shapenet, faust, cloud_sets, graph_sets, folders)


def infer(tree: Tree) -> Layout:
    return next((layout for find in LAYOUTS if (layout := find(tree))), Layout(""))


def forced_labels(ids: list[str]) -> Column:
    """Labels each shape by its first folder that is no split, below those that all share."""
    paths = [[name for name in _folders(id) if name.lower() not in SPLITS] for id in ids]
    level = 0
    while all(len(path) > level + 1 and path[level] == paths[0][level] for path in paths):
        level += 1
    return [path[level] if len(path) > level else None for path in paths]


def forced_splits(ids: list[str]) -> Column:
    """Takes each shape's split from its innermost folder that names one."""
    return [
        next((SPLITS[n.lower()] for n in reversed(_folders(id)) if n.lower() in SPLITS), None) for id in ids
    ]
