"""Keys of a `labels=` file after a spreadsheet has had its way with them."""

import pytest

from pipeline.datasets.annotations import Annotations
from pipeline.errors import UserError
from tests.files import part, write_tree, zipped


@pytest.mark.parametrize(
    ("keys", "ids", "expected"),
    [
        ("420 10077", ["a/00420.step", "10077.step"], ["420", "10077"]),
        ("2691156", ["02691156/a/model.obj", "02691156/b/model.obj"], ["2691156"] * 2),
        ("B-100.STL GEHÄUSE", ["b-100.stl", "Gehäuse.stl"], ["B-100.STL", "GEHÄUSE"]),
        ("nuts 7", ["nuts/007.stl", "nuts/8.stl"], ["7", "nuts"]),
        ("420 a", ["0420.step", "00420.step", "a.stl"], [None, None, "a"]),
        ("420", ["420.step", "00420.step"], ["420", None]),
        ("Ab AB c", ["ab.stl", "c.stl"], [None, "c"]),
    ],
)
def test_a_retyped_key_matches_if_it_can_mean_nothing_else(tmp_path, keys, ids, expected):
    write_tree(
        tmp_path, {"a.csv": "id,label\n" + "".join(f"{key},{n}\n" for n, key in enumerate(keys.split()))}
    )
    labels = Annotations("labels", str(tmp_path / "a.csv")).of(ids)
    assert [label and keys.split()[int(label)] for label in labels] == expected


def test_keys_that_match_nothing_are_reported(build, tmp_path):
    write_tree(tmp_path, {"a.csv": "id,label\nA,bar\nb,rod\n1.2E+11,nut\n"})
    summary, _ = build({"a.off": part(1), "b.off": part(2)}, labels=str(tmp_path / "a.csv"))
    assert any("1 of its 3 keys match no shape ('1.2E+11')" in note for note in summary.notes)


def test_a_workbook_is_refused_as_one(tmp_path):
    write_tree(tmp_path, {"a.xlsx": zipped({"xl/workbook.xml": "<workbook/>"})})
    with pytest.raises(UserError, match=r"workbook of Excel .* 'CSV UTF-8'"):
        Annotations("labels", str(tmp_path / "a.xlsx"))
