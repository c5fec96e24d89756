import shutil

import numpy as np
import pytest

from pipeline.errors import UserError
from pipeline.retrieval.collection import Collection
from pipeline.retrieval.decisions.group_names import group_names, name_group
from pipeline.retrieval.decisions.journal import Conflict, Journal
from pipeline.retrieval.decisions.review_sets import review_sets
from pipeline.retrieval.decisions.reviews import Decisions, record_review
from pipeline.retrieval.duplicates import Pair


@pytest.fixture
def collection(trained_run, tmp_path):
    return Collection.open(shutil.copytree(trained_run, tmp_path / "run"))


@pytest.fixture
def journal(collection):
    return Journal(collection.run.location, "topic")


def pair(a, b, kind="copy", number=1, exported=True):
    return Pair("", "", 0.1, kind, 2.0 if "scaled" in kind else 1.0, number, a, b, np.eye(4), exported)


def test_each_kind_of_set_counts_the_closer_kinds_as_one_part():
    pairs = [pair(0, 1), pair(0, 2, exported=False), pair(1, 2, exported=False), pair(0, 3, "mirrored")]
    pairs += [pair(3, 4), pair(0, 5, "mirrored+scaled"), pair(6, 7, number=2), pair(6, 8, number=2)]
    sets = review_sets([*pairs, pair(2, 7, number=None, exported=False)], 9)
    assert [(own.kind, own.members) for own in sets] == [
        ("copy", [[6], [7], [8]]),
        ("copy", [[0], [1]]),
        ("copy", [[3], [4]]),
        ("near", [[0, 1], [2]]),
        ("near", [[2], [6, 7, 8]]),
        ("mirrored", [[0, 1, 2], [3, 4]]),
        ("resized", [[0, 1, 2, 3, 4], [5]]),
    ]
    assert sets[-1].size_ratio == sets[-1].scale(1) == 2


def test_a_decision_follows_its_shapes_into_other_sets(collection, journal):
    def decide(shapes, action, member):
        review = Decisions(collection, journal.entries(), [shapes]).of(shapes)
        record_review(collection, journal, "Ann", shapes, review.after(action, member))

    def fates(*pairs):
        sets = review_sets(pairs, len(collection))
        review = Decisions(collection, journal.entries(), sets).of(sets[0])
        return review.status, [review.fate(member) for member in range(len(sets[0].members))]

    (four,) = review_sets([pair(0, 1), pair(0, 2), pair(0, 3)], len(collection))
    decide(four, "different", 3)
    assert fates(pair(0, 1), pair(0, 3)) == ("open", ["undecided", "undecided", "not the same"])
    decide(four, "keep", 1)
    assert fates(pair(0, 1)) == ("decided", ["replace", "keep"])
    assert fates(pair(0, 1), pair(0, 9)) == ("changed", ["undecided", "keep", "undecided"])
    assert fates(pair(0, 2)) == ("changed", ["undecided"] * 2)  # Nothing is replaced by a part that has gone.
    assert fates(pair(0, 9)) == fates(pair(0, 1, "mirrored")) == ("open", ["undecided"] * 2)


def test_the_copy_that_is_kept_stands_for_its_set_among_mirror_images(collection, journal):
    copies, mirrored = sets = review_sets([pair(0, 1), pair(0, 2, "mirrored")], len(collection))
    undecided = Decisions(collection, [], sets)
    record_review(collection, journal, "Ann", copies, undecided.of(copies).after("keep", 1))
    decided = Decisions(collection, journal.entries(), sets)
    assert (undecided.representatives(mirrored), decided.representatives(mirrored)) == ([0, 2], [1, 2])
    assert decided.representatives(copies) == [0, 1]


def test_a_name_stays_with_the_shapes_when_groups_are_numbered_anew(collection, journal, monkeypatch):
    rows = np.arange(len(collection))
    monkeypatch.setattr(Collection, "group_numbers", rows % 3)
    name_group(collection, journal, "Ann", 1, "Gears", seen="")
    with pytest.raises(Conflict, match="Gears"):
        name_group(collection, journal, "Bob", 1, "Wheels", seen="")
    monkeypatch.setattr(Collection, "group_numbers", (rows + 1) % 3)
    assert group_names(collection, journal.entries()) == {2: "Gears"}
    monkeypatch.setattr(Collection, "group_numbers", rows // 10)
    assert group_names(collection, journal.entries()) == {}


def test_an_entry_of_a_later_release_is_refused(collection, journal):
    (collection.run.location / "decisions/topic/1-a.json").write_json({"format": 99})
    with pytest.raises(UserError, match="1-a"):
        journal.entries()
