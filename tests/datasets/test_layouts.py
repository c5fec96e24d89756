import codecs
import io
import json

import h5py
import numpy as np
import pytest

from pipeline.datasets.layouts import Tree, infer
from pipeline.errors import UserError
from tests import files
from tests.files import CORNERS, part

TAXONOMY = json.dumps(
    [{"synsetId": "02691156", "name": "airplane,plane"}, {"synsetId": "03001627", "name": "chair"}]
)
ALL_CSV = (
    "id,synsetId,subSynsetId,modelId,split\n1,02691156,0,aa,test\n2,3001627,0,aa,train\n3,03001627,0,bb,val\n"
)


def columns(dataset):
    return [dataset.catalogue[name].to_pylist() for name in ("label", "split")]


@pytest.mark.parametrize(
    ("paths", "labels", "splits"),
    [
        ("a/1 a/2 b/1 b/2", "a a b b", None),
        ("a/train/1 a/Test/2 b/train/1 b/val/2", "a a b b", "train test train val"),
        ("top/train/a/1 top/train/b/1 top/test/a/2 top/test/b/2", "a b a b", "train train test test"),
        ("a.zip/a/1 a.zip/a/2 b.tar.gz/1 b.tar.gz/2", "a a b b", None),
        ("a/train/1 a/train/2 b/train/1", "a a b", "train train train"),
        ("a/test/1 a/test/2 b/test/1", "a a b", None),
        ("train/1 train/2 test/3", None, "train train test"),
        ("a/1 a/2 b/1 b/2 test/1 test/2", "a a b b test test", None),
        ("a/1 a/2 b/1 b/test/2", None, None),  # one stray test/
        ("1 2 test/3", None, None),
        ("a/1 a/2 b/1 b/2 3", None, None),
        ("a/1 b/1 c/1 c/2", None, None),  # a folder a shape
        ("00000001/1 00000001/2 00000002/1 00000002/2", None, None),  # ABC with two parts an id
        ("a/1 a/2", None, None),
    ],
)
def test_folders(paths, labels, splits):
    ids = [f"{path}.stl" for path in paths.split()]
    layout = infer(Tree(ids, [None] * len(ids), {}, "source", []))
    assert (layout.labels, layout.splits) == (labels and labels.split(), splits and splits.split())


@pytest.mark.parametrize(
    ("files", "stated", "labels", "splits"),
    [
        ("0.h5 1.h5", None, None, None),
        ("one_A.txt two_A.txt", None, None, None),
        ("a/0.h5 b/1.h5", None, "a a b b", None),
        ("a/train0.h5 b/test0.h5", None, "a a b b", "train train test test"),
        ("train/0.h5 test/0.h5", "7", "7 7 7 7", "train train test test"),
    ],
)
def test_a_file_of_many_shapes_is_no_class_but_its_folder_may_be(files, stated, labels, splits):
    ids = [f"{file}/{member}" for file in files.split() for member in range(2)]
    layout = infer(Tree(ids, [stated] * 4, {}, "source", []))
    assert (layout.labels, layout.splits) == (labels and labels.split(), splits and splits.split())


@pytest.mark.parametrize("model", ["models/model_normalized.obj", "model.obj"])
@pytest.mark.parametrize("is_zipped", [False, True])
def test_shapenet_core(build, model, is_zipped):
    tree = {}
    for synset, names in {"02691156": ["aa"], "03001627": ["aa", "bb", "cc"]}.items():
        members = {f"{synset}/{name}/{model}": files.obj() for name in names}
        members[f"{synset}/aa/model_source.txt"] = b"https://example.org/1/2/3"
        tree |= {f"{synset}.zip": files.zipped(members)} if is_zipped else members
    summary, dataset = build(tree)
    assert columns(dataset)[0] == ["02691156", *["03001627"] * 3]
    assert "No taxonomy.json" in summary.notes[-1]
    summary, dataset = build({"taxonomy.json": TAXONOMY, "meta/all.csv": ALL_CSV})
    assert columns(dataset) == [["airplane", "chair", "chair", "chair"], ["test", "train", "val", None]]
    assert (summary.read, summary.rejected) == (2, 0)
    assert "could not be read" in " ".join(build({"taxonomy.json": TAXONOMY[:30]})[0].notes)


def test_shapenet_files_that_lie_outside_the_source(build, tmp_path):
    files.write_tree(
        tmp_path, {"taxonomy.json": TAXONOMY, "all.csv": ALL_CSV.replace("0,aa,test", "0,cc,test")}
    )
    tree = {f"{model}/model.obj": files.obj() for model in ("02691156/cc", "03001627/bb")}
    _, dataset = build(tree, labels=str(tmp_path / "taxonomy.json"), split=str(tmp_path / "all.csv"))
    assert columns(dataset) == [["airplane", "chair"], ["test", "val"]]


def test_shapenet_part(build):
    cloud = "".join(f"{x} {y} {z} 0 0 1 12.0\n" for x, y, z in CORNERS)
    tree = {
        "04225987/a.txt": cloud,
        "04379243/b.txt": cloud,
        "synsetoffset2category.txt": "Skateboard\t04225987\nTable\t04379243",
    }
    tree |= {"train_test_split/shuffled_train_file_list.json": '["shape_data/04225987/a", "x/04379243/b"]'}
    tree |= {"train_test_split/shuffled_test_file_list.json": '["shape_data/04379243/b"]'}
    _, dataset = build({"part.zip": files.zipped({f"benchmark/{name}": text for name, text in tree.items()})})
    assert columns(dataset) == [["Skateboard", "Table"], ["train", "test"]]


def test_abc_chunks_have_no_labels_and_a_part_counts_once(build):
    def chunk(numbers, suffix, content):
        return files.seven_zipped(
            {f"{n:08}/{n:08}_{'a' * 24}_trimesh_000.{suffix}": content for n in numbers}
        )

    chunks = {
        "abc_0000_obj_v00.7z": chunk([1, 2], "obj", files.obj()),
        "abc_0000_stl2_v00.7z": chunk([2, 3], "stl", files.binary_stl()),
    }
    summary, dataset = build(chunks)
    assert [id[-3:] for id in dataset.catalogue["id"].to_pylist()] == ["obj", "obj", "stl"]
    assert (summary.ignored, columns(dataset)) == (1, [[None] * 3] * 2)
    assert build()[0].read == 0


def test_faust(build):
    tree = {f"training/registrations/tr_reg_{n:03}.ply": files.binary_ply() for n in (0, 9, 10)}
    tree |= {"training/scans/tr_scan_000.ply": files.binary_ply(), "training/scans/tr_scan_000.png": b""}
    summary, dataset = build(tree)
    assert columns(dataset) == [["person_0", "person_0", "person_1"], [None] * 3]
    assert summary.ignored == 2


def test_modelnet_hdf5(build):
    clouds = np.stack([CORNERS, CORNERS * 2, CORNERS * np.nan])
    normals = np.broadcast_to([0.0, 1, 0], clouds.shape)
    members = {
        "h5/ply_data_train0.h5": files.hdf5(data=clouds, normal=normals, label=[[1], [0], [0]]),
        "h5/ply_data_test0.h5": files.hdf5(data=clouds[:1], label=[1]),
        "h5/shape_names.txt": "airplane\nnight stand\n",
        "h5/train_files.txt": "data/ply_data_train0.h5\n",
        "h5/weights.h5": files.hdf5(kernel=[1.0]),
    }
    for source, tree in {"source/h5": members, "source/a.zip": {"a.zip": files.zipped(members)}}.items():
        _, dataset = build(tree, source=source, dataset=f"set{len(tree)}")
        assert dataset.catalogue["id"][2].as_py().endswith("ply_data_train0.h5/1")
        assert columns(dataset) == [["night stand", "night stand", "airplane"], ["test", "train", "train"]]
        assert [id.rpartition("/")[2] for id, _ in dataset.rejected()] == ["2", "weights.h5"]
        np.testing.assert_array_equal(dataset.clouds([1])[1][0], [[0, 1, 0]] * 64)


def test_an_hdf5_file_cannot_name_another_file_to_be_read(build, tmp_path):
    CORNERS.tofile(tmp_path / "outside")
    stream = io.BytesIO()
    with h5py.File(stream, "w") as file:
        file.create_dataset("data", CORNERS.shape, "f8", external=tmp_path / "outside")
    _, dataset = build({"a.h5": stream.getvalue(), "b.off": part(0)})
    assert [id for id, _ in dataset.rejected()] == ["a.h5"]


TREE = {"x/1.off": part(1), "x/test/Gehäuse.off": part(2), "y/3.off": part(3)}


def test_folders_on_request(build):
    assert columns(build(TREE)[1]) == [[None] * 3] * 2
    assert columns(build(labels="folders", split="folders")[1]) == [["x", "x", "y"], [None, "test", None]]


@pytest.mark.parametrize(
    "content",
    [
        "id,label\nx/1.off,hex bolt\nx/test/Gehäuse.off,nut\n".encode(),
        "x\\1.off\thex bolt\r\nGeha\u0308use\tnut\r\n".encode("utf-16"),
        codecs.BOM_UTF8
        + 'Parts\n\nClass;Note;File\n"hex bolt";a, b;1.off\n nut ;;Gehäuse.off\n;;\n'.encode(),
    ],
)
def test_labels_from_a_csv_file(build, tmp_path, content):
    (tmp_path / "labels.csv").write_bytes(content)
    summary, dataset = build(TREE, labels=str(tmp_path / "labels.csv"))
    assert columns(dataset)[0] == ["hex bolt", "nut", None]
    assert "1 without one" in summary.notes[0]


def test_a_class_spelt_in_two_cases_is_one(build, tmp_path):
    (tmp_path / "labels.csv").write_text("id,label\n1,Bolt\n3,BOLT\n")
    assert columns(build(TREE, labels=str(tmp_path / "labels.csv"))[1])[0] == ["Bolt", None, "Bolt"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "a CSV file that exists"),
        (b"id,split\n1,trian\n", "not train, val or test"),
        (b"id,split\n1,train\n1,test\n", "both"),
        (b"id,split\nother,train\n", "names none"),
        (b"a,b,c\n1,2,3\n", "columns id and split"),
        (b"id,split\nGeh\xe4use,train\n", "UTF-8"),
    ],
)
def test_faults_in_a_csv_file(build, tmp_path, content, cause):
    if content:
        (tmp_path / "split.csv").write_bytes(content)
    with pytest.raises(UserError, match=cause):
        build(TREE, split=str(tmp_path / "split.csv"))
