import shutil

import numpy as np
import pyarrow as pa
import pytest

import pipeline
from pipeline.errors import UserError
from pipeline.retrieval.collection import Collection
from pipeline.retrieval.filters import BUILT_IN, Condition
from tests.stock import part, stocked, write_shapes

EXPORT = "Part,Material,Mass\n0042,steel,1.5\ncrank,Brass,12\ncopy,brass,12\nlater,nylon,3\n"


@pytest.fixture(scope="module")
def stock(trained_run, tmp_path_factory):
    shapes = {"x/0042.stl": part("bolt"), "x/crank.stl": part("crank"), "x/copy.obj": part("crank", 48)}
    return stocked(trained_run, tmp_path_factory.mktemp("stock"), shapes).parent


@pytest.fixture
def run(stock, tmp_path):
    shutil.copytree(stock, tmp_path, dirs_exist_ok=True)
    return tmp_path / "run"


def attach(run, content, **options):
    (file := run.with_name("export.csv")).write_bytes(
        content if isinstance(content, bytes) else content.encode()
    )
    return pipeline.attach_attributes(run, file, **options)


def attributes(run):
    facts = Collection.open(run).facts(range(len(Collection.open(run))))
    return {own["id"]: own["attributes"] for own in facts if own["attributes"]}


@pytest.mark.parametrize(
    "content",
    [
        "Part,Werkstoff\n0042,Stahl ü\n",
        "\ufeffsep=;\r\nPart;Werkstoff;\r\n42;Stahl ü;\r\n;;\r\n",
        "Part\tWerkstoff\r\nx\\0042.STL\tStahl ü\r\n".encode("utf-16"),
        'Export of 1 May,,\n,,\n,Part, Werkstoff \n,0042.stl,"Stahl ü"\n,0042.stl,Stahl ü\n',
        "Vault export,1 May\nPart,Werkstoff,Note,Owner,Cost\n0042,Stahl ü,,,\n",
    ],
)
def test_an_export_is_read_as_spreadsheets_save_it(run, content):
    attach(run, content)
    assert attributes(run) == {"x/0042.stl": {"Werkstoff": "Stahl ü"}}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("Part,Material\n", "row of titles"),
        ("Part,Material\nnothing,steel\n", "names none of the shapes"),
        ("Part,Material\n0042,steel\n0042,brass\n", "both 'steel' and 'brass'"),
        ("Part,Material\n0042,steel\ncrank,steel\ncopy,steel,hardened\n", "more cells"),
        (b"PK\3\4", "workbook"),
    ],
)
def test_a_fault_is_named_and_nothing_is_lost(run, content, cause):
    attach(run, EXPORT)
    before = attributes(run)
    with pytest.raises(UserError, match=cause):
        attach(run, content)
    assert attributes(run) == before


def test_a_later_export_updates_only_what_it_names(run):
    assert attach(run, EXPORT).unmatched == ["later"]
    attach(run, "Part,Mass,Supplier\ncrank.stl,,Acme\n")
    found = attributes(run)
    assert found["x/crank.stl"] == {"Material": "Brass", "Supplier": "Acme"}
    assert found["x/0042.stl"] == {"Material": "steel", "Mass": "1.5"}
    attach(run, "Part,Cost\ncopy,3\n", replace=True)
    assert attributes(run) == {"x/copy.obj": {"Cost": "3"}}


def test_attributes_follow_renames_and_reach_shapes_that_come_later(run):
    attach(run, EXPORT)
    source = write_shapes(run.with_name("stock"), {"later.stl": part("cube")})
    (source / "x/0042.stl").rename(source / "bolt.stl")
    pipeline.sync(run, source)
    (source / "later.stl").rename(source / "cube.stl")
    pipeline.sync(run, source)
    materials = {id: own["Material"] for id, own in attributes(run).items()}
    assert materials == {
        "bolt.stl": "steel",
        "cube.stl": "nylon",
        "x/crank.stl": "Brass",
        "x/copy.obj": "brass",
    }


def test_conditions_choose_before_the_ranking(run):
    attach(run, EXPORT)
    collection = Collection.open(run)
    for same_size in (False, True):
        matches = collection.search(part("crank"), 5, where="material=BRASS", same_size=same_size)[0].matches
        assert {match.id for match in matches} == {"x/crank.stl", "x/copy.obj"}
    (far,) = collection.search(part("crank"), 1, where=["Mass<2"])[0].matches
    assert (far.id, far.attributes["Material"], far.label) == ("x/0042.stl", "steel", None)
    assert collection.search(part("crank"), where="Mass>99")[0].matches == []
    assert [pair.b for pair in collection.find_duplicates(where="Material=brass")] == ["x/crank.stl"]
    assert collection.find_duplicates(where="id~crank") == []


def test_extents_labels_and_groups_are_conditions_too(run):
    attach(run, "Part,length,Width\n0042,long,wide\n")
    collection = Collection.open(run)
    facts = collection.facts(range(len(collection)))
    length, label = facts[7]["extents"][0], facts[7]["label"]
    for conditions, holds in {
        (f"length<={length}", f"label={label}"): lambda own: (
            own["extents"][0] <= length and own["label"] == label
        ),
        ("height>0.5in",): lambda own: own["extents"][2] > 12.7,
        ("group=1|2",): lambda own: own["group"] in (1, 2),
        ("attributes.length=long", "Width=wide"): lambda own: own["id"] == "x/0042.stl",
    }.items():
        assert collection.where(conditions).tolist() == list(map(holds, facts))
        assert 0 < collection.where(conditions).sum() < len(facts)
    groups = collection.groups(where="group=1|2")
    assert groups["group"].to_pylist() == collection.group_numbers[groups["row"].to_numpy()].tolist()


@pytest.mark.parametrize(
    ("condition", "cells", "chosen"),
    [
        ("A<10", ["9", "10", "9.5 kg", "-20", "n/a", None], [0, 2, 3]),
        ("A<10kg", ["9 kg", "9 g", "9"], [0]),
        ("A<2", ["1,250", "0,5", "1.234,5"], [0, 1]),
        ("A>1000", ["1,250", "0.5", "1,234.5", "1 200", "1.2E+04", "1'100"], [0, 2, 3, 4, 5]),
        ("A>1000", ["1.250", "12,5"], [0]),
        ("A>1000", ["$1,250.00", "1,250.00 €", "€ 12.00"], [0, 1]),
        ("A=1.5", ["1,50", "1.5", "15"], [0, 1]),
        ("A=1.4301", ["1.4301", "1.4305"], [0]),
        ("A=316", ["316", "316L"], [0]),
        ("A=12345678901234567890", ["12345678901234567890", "12345678901234567891"], [0]),
        ("A != steel", ["Steel", "brass", None], [1, 2]),
        ("A=", ["steel", None], [1]),
        ("A~STEEL", ["stainless steel", "brass"], [0]),
        ("A=.*", ["steel", ".*"], [1]),
        ("A='a=b'", ["a=b", "a"], [0]),
        ("A>=2024-03", ["2024-03-01 12:00", "2024-02-28", "soon", "01.04.2024", "2024/01/05"], [0, 3]),
        ("A (<5)=x", ["x", "y"], [0]),
    ],
)
def test_cells_are_compared_as_an_engineer_means_them(condition, cells, chosen):
    mask = Condition.parse(condition, ["A", "A (<5)"]).on_texts(pa.array(cells))
    assert np.flatnonzero(mask).tolist() == chosen


@pytest.mark.parametrize(
    ("condition", "cells", "cause"),
    [
        ("steel", [], "not a condition"),
        ("B=1", [], "Nothing is called 'B'. Filter by length"),
        ("A<steel", ["steel"], "needs a number"),
        ("A<2", ["1,250", "3"], "'1,250' may have a decimal comma"),
        ("A<2024-01-31", ["01/02/2024"], "'01/02/2024'"),
        ("A<5", ["steel", "brass"], "holds no numbers"),
    ],
)
def test_a_condition_that_cannot_be_tested_says_why(condition, cells, cause):
    with pytest.raises(UserError, match=cause):
        Condition.parse(condition, [*BUILT_IN, "A"]).on_texts(pa.array(cells, pa.string()))
